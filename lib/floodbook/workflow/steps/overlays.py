"""The tables of notebook 04's overlays, and what the report says of them and of the user's ratings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from floodbook.catalogue import RANK
from floodbook.evaluation.overlays import GAP, rating_table
from floodbook.evaluation.validation import Fit
from floodbook.messages import note
from floodbook.models.ahp import AHP, describe_judgements
from floodbook.models.evidence import Evidence
from floodbook.models.overlay import USUAL_RANKS, Overlay
from floodbook.workflow.study.models import MODELS

_WEIGHTS = {
    "given": "The weights were given directly, and scaled to sum to 1.",
    "judged": "The weights are the principal eigenvector of a pairwise comparison matrix whose consistency ratio is at "
    "most 0.1.",
    "entropy": "The weights are in proportion to one minus each factor's normalised Shannon entropy over the area.",
}


def fitted_overlays(finals: Mapping[str, Fit]) -> dict[str, Overlay]:
    """The overlays among these fits, with a note of the factors that they could not rate."""
    overlays = _overlays(finals)
    if left_out := dict.fromkeys(name for model in overlays.values() for name in model.left_out_):
        note(
            f"The overlays leave out {', '.join(left_out)}: no flood-prone direction, ranks or class scores are known."
        )
    return overlays


def main_overlay(overlays: Mapping[str, Overlay]) -> Overlay | None:
    """The overlay whose ranks and weights the report shows: AHP, or else the first."""
    return overlays.get("ahp") or next(iter(overlays.values()), None)


def weight_table(overlays: Mapping[str, Overlay]) -> pd.DataFrame | None:
    """The `weight` of each `factor` in each `model`, if there is any."""
    weights = {name: model.weights_ for name, model in overlays.items()}
    return pd.concat(weights, names=["model", "factor"]).reset_index(name="weight") if weights else None


def noted_ratings(model: Overlay | None, area: xr.Dataset | pd.DataFrame) -> pd.DataFrame | None:
    """An overlay's `rating_table`, with notes on the ranks that the user did not give."""
    if model is None:
        return None
    table = rating_table(model, area)
    if isinstance(area, pd.DataFrame):
        model.note_other_units(area)
    gaps = table[table["class"].eq(GAP) & table["factor"].isin(list(model.rated_))]
    if listed := [
        f"{row.factor} ({100 * row.share:.2g}% of the area, rank {row.rank:.3g})" for row in gaps.itertuples()
    ]:
        note(f"Where a rated factor has no value it takes its average rank, which may be too low: {', '.join(listed)}.")
    if model.rated_ and (others := [name for name in model.factors_ if not model.has_ranks(name)]):
        note(
            f"`ratings` gives no ranks for {', '.join(others)}. Floodbook ranked their classes from "
            f"{model.scale_[0]:g} to {model.scale_[1]:g}{', as you did the others' * (model.scale_ != USUAL_RANKS)}."
        )
    return table


def ahp_tables(model: AHP | None) -> tuple[pd.DataFrame | None, ...]:
    """A fitted model's matrix, its pairs and its consistency, with notes on what the user did not judge.

    One that was given its weights has none of them.
    """
    for text in describe_judgements(model) if model else ():
        note(text)
    if model is None or model.weights is not None:
        return None, None, None
    checks = pd.DataFrame([vars(model.priorities_)], columns=["eigenvalue", "consistency_index", "consistency_ratio"])
    return model.matrix_.reset_index(names="factor"), model.pairs_, checks


def overlay_facts(finals: Mapping[str, Fit]) -> dict[str, Any]:
    """Whose classes, ranks and weights each model took; which overlay the report shows; and AHP's consistency."""
    facts: dict[str, Any] = {}
    for name, fit in finals.items():
        model = fit.estimator
        # The report has these models' ratings, matrix and weights as tables.
        own: dict[str, Any] = {"parameters": {}} if isinstance(model, Overlay | Evidence) else {}
        if isinstance(model, Overlay):
            facts[f"model {name}"] = own | {"method": _overlay_method(model)}
        elif name in MODELS and getattr(model, "rated_", None):
            rated = f"The study's own ratings set the classes of {_labels(model, list(model.rated_))}."
            facts[f"model {name}"] = own | {"method": f"{MODELS[name].method} {rated}"}
    overlays = _overlays(finals)
    for name, model in overlays.items():
        if model is main_overlay(overlays):
            facts["overlay"] = {"model": name, "rated": [*filter(model.has_ranks, model.factors_)]}
    if isinstance(ahp := overlays.get("ahp"), AHP) and ahp.weights is None:
        counts = {source: ahp.pairs_["source"].eq(source).sum() for source in ("given", "derived", "default")}
        facts["ahp"] = {"factors": ahp.factors_, **counts, "consistency_ratio": ahp.priorities_.consistency_ratio}
    return facts


def _overlays(finals: Mapping[str, Fit]) -> dict[str, Overlay]:
    return {name: fit.estimator for name, fit in finals.items() if isinstance(fit.estimator, Overlay)}


def _labels(model: Any, names: list[str]) -> str:
    return "; ".join(model.descriptions_[name].label for name in names)


def _overlay_method(model: Overlay) -> str:
    scale = f"from {model.scale_[0]:g} to {model.scale_[1]:g}"
    groups: dict[str, list[str]] = {}
    for name in model.factors_:
        factor = model.descriptions_[name]
        if model.has_ranks(name):
            way = "classed and ranked by the study's own ratings"
        elif name in model.rated_:
            way = f"cut at the study's own breaks, and ranked {scale} in the flood-prone direction"
        elif factor.scores:
            way = f"ranked {scale} by the scores of the classes"
        elif factor.unit == RANK:
            way = f"ranked already, and stretched {scale} in the flood-prone direction"
        else:
            way = (
                f"cut into five natural-breaks classes{' on a logarithmic scale' * factor.logarithmic}, and ranked "
                f"{scale} in the flood-prone direction"
            )
        groups.setdefault(way, []).append(name)
    ways = [
        f"These factors were {way}: {_labels(model, names)}." if len(groups) > 1 else f"Each factor was {way}."
        for way, names in groups.items()
    ]
    if learned := [name for name in model.factors_ if name in model.learned_]:
        ways.append(f"The training rows showed which values are flood-prone for: {_labels(model, learned)}.")
    weights = "entropy" if not isinstance(model, AHP) else "judged" if model.weights is None else "given"
    return (
        f"{' '.join(ways)} {_WEIGHTS[weights]} The score is the weighted sum of the ranks, rescaled from 0 at the "
        "lowest sum that they allow to 1 at the highest."
    )
