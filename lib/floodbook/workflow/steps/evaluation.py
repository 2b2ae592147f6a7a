"""What notebook 08 opens, what it must know of each kind of model, and the facts that the report is written from."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from floodbook import mapping
from floodbook.breaks import Method
from floodbook.evaluation.applicability import AreaOfApplicability
from floodbook.evaluation.curves import correct_prior, presumed_share
from floodbook.evaluation.experiments import Outcome, Variant, run_experiment
from floodbook.evaluation.explanations import permutation_importance
from floodbook.evaluation.scores import FEWEST_FLOODS, HeldOut
from floodbook.evaluation.validation import CUTOFF_CELLS, Fit, Fits
from floodbook.parallel import thread_map
from floodbook.sampling.folds import distance_to
from floodbook.sampling.splits import Split, is_extent, rows_of, thinned
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.experiments import untuned_models
from floodbook.workflow.steps.factors import open_factors, open_map
from floodbook.workflow.steps.models import label_of, model_facts, open_fits
from floodbook.workflow.steps.samples import dry_designs, open_samples, open_splits
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import MODELS, build_models
from floodbook.workflow.study.plan import baselines


def open_inputs(run: Run) -> tuple[xr.Dataset, pd.DataFrame, pd.DataFrame, pd.DataFrame, list[Split]]:
    """The factors, the points, the cells, the background and the splits of notebooks 01 to 03."""
    return open_factors(run), *open_samples(run), open_splits(run)


def open_models(run: Run) -> tuple[Fits, dict[str, xr.DataArray]]:
    """The fits of notebooks 04 to 07, and their maps; with the main model's `uncertainty`, if it has its own."""
    fits = open_fits(run)
    names = [*fits, *["uncertainty"] * run.has("maps/uncertainty.tif")]
    return fits, {name: open_map(run, name) for name in names}


def is_baseline(name: str) -> bool:
    """Whether a model ranks cells by one untrained factor."""
    return name in MODELS and MODELS[name].family == "baseline"


def class_bounds(name: str, scores: xr.DataArray, method: Method, cutoff: float) -> np.ndarray:
    """A map's class bounds. A baseline's scale is arbitrary, so its equal intervals lie either side of its cut-off."""
    if method == "equal" and is_baseline(name):
        return mapping.bounds_around(cutoff)
    return mapping.class_bounds(scores, method)


def flooded_shares(name: str, fit: Fit, cells: pd.DataFrame, seed: int) -> tuple[float, float] | None:
    """The share of floods that a fit presumes, and that of its training cells, if its scores can be probabilities."""
    if not is_extent(cells) or name not in MODELS or MODELS[name].family in ("baseline", "overlay", "evidence"):
        return None
    table, flooded = rows_of(cells, thinned(cells, fit.split.training["cells"], CUTOFF_CELLS, seed))
    if name == "recommended" and fit.design == "cells":  # it undoes its own thinning
        return flooded.mean(), flooded.mean()
    return presumed_share(fit.predict(table), flooded.mean()), flooded.mean()


def probabilities(fits: Fits, spatial: HeldOut, cells: pd.DataFrame, seed: int) -> HeldOut | None:
    """The spatial folds' scores as probabilities, for the models whose scores can be. Each fold corrects its own."""

    def corrected(name: str) -> list[np.ndarray]:
        folds = [fit for fit in fits[name].values() if "spatial" in fit.scores]
        shares = [(fit, flooded_shares(name, fit, cells, seed)) for fit in folds]
        return [correct_prior(fit.scores["spatial"], *own) for fit, own in shares if own]

    parts = zip(fits, thread_map(corrected, fits), strict=True)
    scores = pd.DataFrame({name: np.concatenate(own) for name, own in parts if own})
    return replace(spatial, scores=scores, calls=spatial.calls[list(scores)]) if len(scores) else None


def fold_spread(fits: Mapping[str, Fit], factors: xr.Dataset) -> xr.DataArray:
    """The standard deviation among the maps of one model's spatial folds."""
    folds = [fit for fit in fits.values() if "spatial" in fit.scores]

    def spread(cells: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"uncertainty": np.std([fit.predict(cells) for fit in folds], axis=0)}

    columns = list(dict.fromkeys(name for fit in folds for name in fit.factors))
    return mapping.map_cells(spread, factors, ["uncertainty"], columns=columns)["uncertainty"]
