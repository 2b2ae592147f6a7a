"""The tables of notebook 04's overlays, and what the report says of them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from floodbook.evaluation.validation import Fit
from floodbook.messages import note
from floodbook.models.ahp import AHP, describe_judgements
from floodbook.models.overlay import Overlay


def fitted_overlays(finals: Mapping[str, Fit]) -> dict[str, Overlay]:
    """The overlays among these fits, with a note of the factors that they could not rate."""
    overlays = {name: fit.estimator for name, fit in finals.items() if isinstance(fit.estimator, Overlay)}
    if left_out := dict.fromkeys(name for model in overlays.values() for name in model.left_out_):
        note(f"The overlays leave out {', '.join(left_out)}: no flood-prone direction or class scores are known.")
    return overlays


def weight_table(overlays: Mapping[str, Overlay]) -> pd.DataFrame | None:
    """The `weight` of each `factor` in each `model`, if there is any."""
    weights = {name: model.weights_ for name, model in overlays.items()}
    return pd.concat(weights, names=["model", "factor"]).reset_index(name="weight") if weights else None


def ahp_tables(model: AHP | None) -> tuple[pd.DataFrame | None, ...]:
    """A fitted model's matrix, its pairs and its consistency, with notes on what the user did not judge."""
    if model is None:
        return None, None, None
    for text in describe_judgements(model):
        note(text)
    checks = pd.DataFrame([vars(model.priorities_)], columns=["eigenvalue", "consistency_index", "consistency_ratio"])
    return model.matrix_.reset_index(names="factor"), model.pairs_, checks


def overlay_facts(finals: Mapping[str, Fit]) -> dict[str, Any]:
    """Whose the AHP judgements were, and how consistent."""
    if "ahp" not in finals or not isinstance(ahp := finals["ahp"].estimator, AHP):
        return {}
    counts = {source: ahp.pairs_["source"].eq(source).sum() for source in ("given", "derived", "default")}
    return {"ahp": {"factors": ahp.factors_, **counts, "consistency_ratio": ahp.priorities_.consistency_ratio}}
