"""Scores as curves: against the threshold, the share of the area, and the share that flooded."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit

from floodbook.confusion import Confusion
from floodbook.evaluation.scores import THRESHOLDS, HeldOut, auc

CURVE_POINTS = 200
RELIABILITY_BINS = 10


def threshold_counts(held_out: HeldOut) -> pd.DataFrame:
    """Each model's confusion counts, and the rates made of them, at the thresholds 0, 0.01, ... 1."""
    tables = []
    for model, scores in held_out.scores.items():
        confusion = Confusion.at(held_out.flooded, scores, THRESHOLDS)
        names = ["hit_rate", "false_positive_rate", *(["accuracy", "csi"] if held_out.extent else ["tss"])]
        rates = {name: getattr(confusion, name) for name in names}
        tables.append(pd.DataFrame({"model": model, "threshold": THRESHOLDS, **vars(confusion), **rates}))
    return pd.concat(tables, ignore_index=True)


def trace(flooded: ArrayLike, scores: ArrayLike) -> Confusion:
    """The counts at falling cut-offs, from calling nothing to calling everything: enough to draw a smooth curve."""
    flooded, scores = np.asarray(flooded, bool), np.asarray(scores)
    shares = np.linspace(0, 1, CURVE_POINTS)
    sides = [np.sort(side) for side in (scores[flooded], scores[~flooded]) if len(side)]
    levels = np.concatenate([[np.inf], *(side[(shares * (len(side) - 1)).astype(int)] for side in sides)])
    cutoffs = np.unique([levels, np.nextafter(levels, np.inf)])  # both ends of each run of equal scores
    return Confusion.at(flooded, scores, cutoffs[::-1])


def rate_curves(floods: dict[str, pd.DataFrame], background: pd.DataFrame) -> pd.DataFrame:
    """The share of floods caught against the share of the area, taken from the highest score down.

    These are not ROC curves: the area includes the floods, so even a perfect map scores under 1.

    Parameters
    ----------
    floods
        Each model's scores (a column) at flooded cells, by the curve's name: `success` for the floods that
        trained it, and `prediction` for those held out.
    background
        The same fitted models' scores at cells drawn evenly from the whole area.

    Returns
    -------
    The columns model, curve, area_share, flood_share and area_under (the same along a curve).
    """
    tables = []
    for curve, flood_scores in floods.items():
        is_flood = np.arange(len(flood_scores) + len(background)) < len(flood_scores)
        for model in flood_scores:
            scores = np.concatenate([flood_scores[model], background[model]])
            counts = trace(is_flood, scores)
            shares = {"area_share": counts.false_positive_rate, "flood_share": counts.hit_rate}
            table = pd.DataFrame({"model": model, "curve": curve, **shares, "area_under": auc(is_flood, scores)})
            tables.append(table.drop_duplicates())
    return pd.concat(tables, ignore_index=True)


def boyce_curves(floods: pd.DataFrame, background: pd.DataFrame) -> pd.DataFrame:
    """The continuous Boyce index (Hirzel and others 2006), as R's `ecospat.boyce` gives it by default.

    A window a tenth of the area's range of scores wide moves along them in 100 steps. In each place, `ratio` is its
    share of the floods over its share of the area. `boyce` is Spearman's correlation of that with `score`, counting a
    run of equal ratios once: 1 where floods grow steadily denser as the score rises, and near 0 for a map that knows
    nothing. The arguments hold each model's scores at held-out floods and at cells drawn evenly from the area.
    """
    tables = []
    for model in floods:
        wet, area = np.sort(floods[model].to_numpy(float)), np.sort(background[model].to_numpy(float))
        width = (area[-1] - area[0]) / 10
        lows = np.linspace(min(wet[0], area[0]), max(wet[-1], area[-1]) - width, 101)[:-1]  # ecospat's last is empty
        flood_share, area_share = (
            (np.searchsorted(side, lows + width, side="right") - np.searchsorted(side, lows)) / len(side)
            for side in (wet, area)
        )
        table = pd.DataFrame({"score": lows + width / 2, "ratio": pd.Series(flood_share) / area_share})
        known = table.dropna().round({"ratio": 10})
        steps = known[known["ratio"] != known["ratio"].shift(-1, fill_value=1)]  # as in ecospat, a last 1 goes too
        tables.append(table.assign(boyce=steps.rank().corr().loc["score", "ratio"]))
    return pd.concat(tables, keys=list(floods), names=["model"]).reset_index("model").reset_index(drop=True)


def correct_prior(scores: np.ndarray, sample_share: float, true_share: float) -> np.ndarray:
    """Turn the scores of a model trained on a share s of floods into probabilities where the true share is t.

    This subtracts ln(((1 - t)/t) (s/(1 - s))) from the logit, and keeps the order of the scores.

    >>> correct_prior(np.array([0.0, 0.5, 1.0]), 0.5, 0.1).round(3)
    array([0. , 0.1, 1. ])
    """
    excess_odds = float((1 - true_share) / true_share * sample_share / (1 - sample_share))
    return scores / (scores + (1 - scores) * excess_odds)


def presumed_share(scores: np.ndarray, true_share: float) -> float:
    """The share of floods that a model takes for granted, from its scores at cells with a known share of them.

    It is the s with which `correct_prior` makes their mean the true share. So it takes in whatever skewed the
    training: balanced points, SMOTE, class weights, or dry points that were kept away from floods.

    >>> round(presumed_share(np.array([0.5, 0.5]), 0.1), 3)
    0.5
    """
    log_odds = logit(np.clip(scores.astype(float), 1e-6, 1 - 1e-6))
    shift = brentq(lambda shift: expit(log_odds - shift).mean() - true_share, -40, 40)
    return float(expit(logit(true_share) + shift))


def reliability_table(held_out: HeldOut) -> pd.DataFrame:
    """For each model and tenth of the range 0 to 1: the mean score, the share that flooded, and how many cells."""
    tables = []
    for model, scores in held_out.scores.items():
        cells = pd.DataFrame({"predicted": scores.to_numpy(float), "observed": np.asarray(held_out.flooded, float)})
        bins = cells.groupby(np.minimum(np.floor(cells["predicted"] * RELIABILITY_BINS), RELIABILITY_BINS - 1))
        tables.append(pd.DataFrame({"model": model, **bins.mean(), "cells": bins.size()}))
    return pd.concat(tables, ignore_index=True)


def brier_table(probabilities: HeldOut) -> pd.DataFrame:
    """Each model's Brier score, and its skill: 1 is perfect, and 0 is no better than always saying the prevalence."""
    flooded = probabilities.flooded
    brier = probabilities.scores.sub(flooded.astype(float), axis=0).pow(2).mean().sort_values()
    return pd.DataFrame({"brier": brier, "skill": 1 - brier / flooded.var()}).reset_index(names="model")
