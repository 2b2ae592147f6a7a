"""The models in order of their spatial scores, and whether any beats the untrained baselines."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook.evaluation.intervals import COMPARED, paired_differences
from floodbook.evaluation.scores import HeldOut, score_all, supported
from floodbook.workflow.study.models import MODELS


def fold_table(held_out: HeldOut) -> pd.DataFrame:
    """Each model's scores within each fold, with how many `floods` were tested there."""
    rows = []
    for fold, inside in pd.Series(held_out.folds).groupby(held_out.folds, sort=False).indices.items():
        flooded, scores, calls = held_out.flooded[inside], held_out.scores.iloc[inside], held_out.calls.iloc[inside]
        for model in scores:
            metrics = score_all(flooded, scores[model], calls[model], held_out.extent)
            rows.append({"model": model, "fold": fold, "floods": np.count_nonzero(flooded)} | metrics)
    return pd.DataFrame(rows)


def rank_models(metrics: pd.DataFrame, labels: Mapping[str, str], folds: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each model's main spatial scores, and its AUC on the random split.

    The pooled AUC comes with its interval and, given a `fold_table`, with that of its worst and its best fold.
    """
    table = metrics.set_index(["split", "metric", "model"]).sort_index()
    auc = table.loc["spatial", "auc"]
    ranking = pd.DataFrame({"label": pd.Series(labels), "auc": auc["value"], "low": auc["low"], "high": auc["high"]})
    if folds is not None:
        ranking = ranking.join(folds.groupby("model")["auc"].agg(worst_fold="min", best_fold="max"))
    for metric in supported(COMPARED[1:], set(metrics.loc[metrics["split"] == "spatial", "metric"])):
        ranking[metric] = table.loc["spatial", metric]["value"]
    ranking["random_auc"] = table.loc["random", "auc"]["value"]
    return ranking.sort_values("auc", ascending=False, kind="stable").rename_axis("model").reset_index()


def baseline_verdict(ranking: pd.DataFrame, spatial: HeldOut, draws: int, seed: int) -> str:
    """In plain words, whether the models do better on unseen ground than the best untrained baseline.

    They are judged by average precision, or from points by AUC, with allowance for how many were tried.
    """
    table = ranking.set_index("model")
    untrained = [name for name in table.index if name in MODELS and MODELS[name].family == "baseline"]
    if len(untrained) in (0, len(table)):
        return ""
    metric, words = ("average_precision", "average precision") if spatial.extent else ("auc", "AUC")
    best = table.loc[untrained, metric].idxmax()
    baseline = f"the best untrained baseline, {table.label[best]} ({words} {table[metric][best]:.3f})"
    compared = replace(spatial, scores=spatial.scores[[best, *table.index.drop(untrained)]])
    gaps = paired_differences(compared, best, draws, seed).set_index("model")
    gaps = gaps[(gaps["metric"] == metric) & (gaps["difference"] > 0)]
    ahead, clear = (", ".join(table.label[names]) for names in (gaps.index, gaps.index[gaps["clear"]]))
    if clear:
        return f"On unseen ground, these models clearly beat {baseline}: {clear}."
    if ahead:
        return f"No model clearly beats {baseline}, on unseen ground. These lead, but perhaps by chance: {ahead}."
    return f"No model beats {baseline}, on unseen ground. Training shows no gain here over that baseline's map."


def brier_table(probabilities: HeldOut) -> pd.DataFrame:
    """Each model's Brier score, and its skill: 1 is perfect, and 0 is no better than always saying the prevalence."""
    flooded = probabilities.flooded
    brier = probabilities.scores.sub(flooded.astype(float), axis=0).pow(2).mean().sort_values()
    return pd.DataFrame({"brier": brier, "skill": 1 - brier / flooded.var()}).reset_index(names="model")
