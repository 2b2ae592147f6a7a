"""What really ran, as the facts from which the report writes its summary and methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from floodbook.evaluation.intervals import FEWEST_FLOODS
from floodbook.evaluation.scores import HeldOut
from floodbook.evaluation.validation import Fit, Trial
from floodbook.sampling.folds import distance_to
from floodbook.workflow.study.models import MODELS


def model_facts(trial: Trial, name: str, fit: Fit, factors: list[str]) -> dict[str, Any]:
    """A mapped model's method, its factors, the rows that it was given and fitted to, and its parameters."""
    model, listed = fit.estimator, MODELS.get(name)
    table, flooded = trial.rows(fit.design, trial.final.training[fit.design])
    given = {key: value for key, value in model.get_params(deep=False).items() if value is not None}
    hidden = {"context", *(listed.fixed if listed else ())}
    parameters = {key: value for key, value in getattr(model, "parameters_", given).items() if key not in hidden}
    return {
        "method": getattr(model, "method", listed.method if listed else "A classifier of the user's own."),
        "reference": getattr(model, "reference", listed.reference if listed else ""),
        "factors": factors,
        "gaps": any(rows[factors].isna().any(axis=None) for rows in (table, trial.context.background)),
        "trained": listed.trained if listed else True,
        "extent": trial.context.extent,
        "design": fit.design,
        "rows": len(table),
        "floods": flooded.sum(),
        "fitted_rows": getattr(model, "rows_", len(table)),
        "parameters": {key: parameter_text(value) for key, value in parameters.items()},
        "tuned": [key for key in parameters if key in getattr(model, "search_", ())],
        "cutoff": fit.cutoff,
    }


def parameter_text(value: Any) -> str:
    """A parameter's value, to four figures if it is a float."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def score_facts(trial: Trial, held_out: Mapping[str, HeldOut], lead: str, metres_per_unit: float) -> dict[str, Any]:
    """How many cells made each test, how many independent floods the spatial one had, and the main model's scores."""
    spatial = held_out["spatial"]
    facts = {
        "cells": {test: len(cells.flooded) for test, cells in held_out.items()},
        "independent_floods": spatial.independent[0],
        "fewest_floods": FEWEST_FLOODS,
        "lead": spatial.metrics(lead),
    }
    if "holdout" in held_out:
        trained = np.vstack([trial.rows(design, rows)[0][["x", "y"]] for design, rows in trial.final.training.items()])
        facts["holdout_gap_m"] = distance_to(trained, np.asarray(held_out["holdout"].places)).min() * metres_per_unit
    return facts


def split_caption(split: str, cells: HeldOut) -> str:
    """What a table of one split's scores does and does not show."""
    tested = {
        "spatial": "Scores pooled over the spatial folds, each tested by models that never saw it.",
        "random": "Scores on the random split. Its test cells lie among the training cells, so it tends to flatter.",
        "holdout": "Scores of the mapped models in the hold-out area, which trained nothing.",
        "independent": "Scores of the mapped models on the independent inventory, less any training cells. It tests "
        "them on another record, but not on unseen ground where the two records overlap.",
        "event": "Scores with each flood event left out in turn. The other events' cells lie beside its own, so this "
        "tests another flood and not unseen ground.",
    }
    points = " Balanced accuracy is the accuracy among equal numbers of floods and other points, not over the map."
    return tested[split] + ("" if cells.extent else points)
