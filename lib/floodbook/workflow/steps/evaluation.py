"""What notebook 08 opens, what it must know of each kind of model, and the facts that the report is written from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from floodbook import mapping
from floodbook.evaluation.checks import Check
from floodbook.evaluation.curves import correct_prior, presumed_share
from floodbook.evaluation.experiments import Outcome, Variant, run_experiment
from floodbook.evaluation.scores import FEWEST_FLOODS, HeldOut, main_test
from floodbook.evaluation.validation import CUTOFF_CELLS, Fit, Fits
from floodbook.io.geotiff import open_raster
from floodbook.messages import note
from floodbook.parallel import thread_map
from floodbook.sampling.folds import distance_to
from floodbook.sampling.splits import Split, is_extent, rows_of, thinned
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.factors import open_factors
from floodbook.workflow.steps.models import label_of, model_facts, open_fits
from floodbook.workflow.steps.precision import rounded_score
from floodbook.workflow.steps.samples import dry_designs, open_samples, open_splits
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import MODELS, build_model, build_models
from floodbook.workflow.study.plan import baselines, learns, left_out, main_model

BASELINES = [name for name, model in MODELS.items() if model.family == "baseline"]


def open_inputs(run: Run) -> tuple[xr.Dataset, pd.DataFrame, pd.DataFrame, pd.DataFrame, list[Split]]:
    """The factors (None with no rasters), points, cells, background and splits of notebooks 01 to 03."""
    factors: Any = open_factors(run) if run.study.has_rasters else None
    return factors, *open_samples(run), open_splits(run)


def open_models(run: Run) -> tuple[str, Fits, dict[str, xr.DataArray]]:
    """The main model's name, the fits of notebooks 04 to 07, and their maps, with `uncertainty` if they made it."""
    fits = open_fits(run)
    names = [*fits, *["uncertainty"] * run.has("maps/uncertainty.tif")] if run.study.has_rasters else []
    return main_model(run.study), fits, {name: open_raster(run.path(name, "maps")) for name in names}


def planned_checks(study: Study) -> list[str]:
    """The study's further checks, less those that need an inventory, a trained model or rasters which it lacks."""
    possible = {"dry_designs": study.inventory and learns(study), "rates": study.has_rasters}
    return [name for name in study.evaluation.checks if study.has_record and possible.get(name, True)]


def baseline_models(study: Study) -> dict[str, Any]:
    """The untrained models that are scored beside the study's own."""
    return build_models(study, baselines(study))


def labels_of(names: Iterable[str]) -> dict[str, str]:
    """Each model's name in figures."""
    return {name: label_of(name) for name in names}


def class_labels(labels: Mapping[str, str], classes: Mapping[str, xr.DataArray]) -> dict[str, str]:
    """The labels for figures that compare class maps. One whose classes are not of its scores says so."""
    return {name: labels[name] + ", by freeboard" * bool(mapping.class_meanings(classes[name])) for name in classes}


def map_title(name: str, simulated_record: bool, method: str = "equal", flood: str | None = "recorded") -> str:
    """The title of the figure that opens the report."""
    if method == "freeboard":
        return f"Flood susceptibility: height above the {flood} flood" + " (simulated record)" * bool(simulated_record)
    return f"Flood susceptibility: {label_of(name)}" + " (trained on a simulated flood)" * bool(simulated_record)


def class_bounds(name: str, scores: xr.DataArray, method: str, cutoff: float) -> np.ndarray:
    """A map's class bounds. A baseline's scale is arbitrary, so its equal intervals lie either side of its cut-off."""
    if mapping.score_method(method) == "equal" and name in BASELINES:
        return mapping.bounds_around(cutoff)
    return mapping.class_bounds(scores, mapping.score_method(method))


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
    """The standard deviation among the maps of one model's folds."""
    folds = [fit for name, fit in fits.items() if name.startswith("fold ")]

    def spread(cells: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"uncertainty": np.std([fit.predict(cells) for fit in folds], axis=0)}

    columns = [name for fit in folds for name in fit.factors]
    return rounded_score(mapping.map_cells(spread, factors, ["uncertainty"], columns=columns)["uncertainty"])


def outside_share(applicability: xr.DataArray) -> float:
    """The share of the area that lies outside the area of applicability."""
    outside, inside = mapping.count_codes(applicability)[:2]
    return float(outside / (outside + inside))


def compare_dry_designs(
    study: Study, factors: xr.Dataset, cells: pd.DataFrame, background: pd.DataFrame, splits: list[Split]
) -> Outcome:
    """An untuned LightGBM, trained twice under each design of dry points, and tested on the study's cells."""
    variants = {name: Variant(*own) for name, own in dry_designs(study, factors, cells, splits).items()}
    models = {"lightgbm": build_model("lightgbm", {}, seed=study.seed)}
    return run_experiment(variants, models, cells, background=background, repeats=2, seed=study.seed)


def by_kind(*results: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Named results as the `tables`, `figures` and `maps` of `Step.save`.

    A name may hold a table, a figure or a map, a tuple of one of each, None, or a dict of further results.
    """
    kinds: dict[str, dict[str, Any]] = {"tables": {}, "figures": {}, "maps": {}}
    for name, result in (item for own in results for item in (own or {}).items()):
        for part in result if isinstance(result, tuple) else [result]:
            if isinstance(part, dict):
                kinds = {kind: kinds[kind] | own for kind, own in by_kind(part).items()}
            elif isinstance(part, pd.DataFrame | pd.Series):
                kinds["tables"][name] = part
            elif part is not None:
                kinds["maps" if isinstance(part, xr.DataArray) else "figures"][name] = part
    return kinds


def score_facts(
    main: str, finals: Mapping[str, Fit], held_out: Mapping[str, HeldOut], points: pd.DataFrame, cells: pd.DataFrame
) -> dict[str, Any]:
    """The models and their cut-offs, the size of each test, and the main model's spatial scores."""
    spatial, training = held_out[main_test(held_out)], finals[main].split.training
    scoring = {
        "cells": {test: len(own.flooded) for test, own in held_out.items()},
        "independent_floods": spatial.independent[0],
        "fewest_floods": FEWEST_FLOODS,
        "lead": spatial.metrics(main),
    }
    if "holdout" in held_out:
        trained = np.vstack([points[["x", "y"]].iloc[training["points"]], cells[["x", "y"]].iloc[training["cells"]]])
        gap = distance_to(trained, np.asarray(held_out["holdout"].places)).min()
        scoring["holdout_gap_m"] = gap * cells.attrs["metres_per_unit"]
    return _model_facts(main, finals) | {"scoring": scoring, "folds_kind": "spatial" if "x" in cells else "random"}


def unscored_facts(study: Study, finals: Mapping[str, Fit]) -> dict[str, Any]:
    """With no record: the models and their cut-offs, and what the recommended one scored in other areas.

    It notes what the study asks for and must go without.
    """
    if text := left_out(study):
        note(text)
    elsewhere = finals["recommended"].estimator.scores_elsewhere if "recommended" in finals else None
    return _model_facts(main_model(study), finals) | {"unchecked": True, "scores_elsewhere": elsewhere}


def check_results(check: Check, labels: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """The tables of `check_maps`, by the names of their files."""
    cells = check.cells.assign(split="independent")
    predictions = cells.melt(["split", "x", "y", "flooded"], list(labels), "model", "score")
    return {
        "check_scores": pd.DataFrame(labels.items(), columns=["model", "label"]).merge(check.scores),
        "check_classes": check.classes,
        "check_floods": check.cells[check.cells["flooded"] == 1].drop(columns="flooded"),
        "predictions": predictions[["model", "split", "x", "y", "flooded", "score"]],
    }


def check_facts(study: Study, seen: xr.DataArray, check: Check) -> dict[str, Any]:
    """What the report says of the record that checked a study's maps."""
    flooded, inventory = check.cells["flooded"], study.evaluation.inventory
    assert inventory
    sizes = {"floods": flooded.sum(), "others": len(flooded) - flooded.sum()}
    return sizes | {"kind": seen.attrs["record"], "mapped": bool(inventory.mapped), "simulated": inventory.simulated}


def _model_facts(main: str, finals: Mapping[str, Fit]) -> dict[str, Any]:
    cutoffs = {name: fit.cutoff for name, fit in finals.items()}
    return {"lead": main, "scored": list(finals), "models": list(finals), "cutoffs": cutoffs}


def method_facts(
    finals: Mapping[str, Fit], points: pd.DataFrame, cells: pd.DataFrame, background: pd.DataFrame
) -> dict[str, Any]:
    """What the report's methods say of each of these mapped fits."""
    facts = {}
    for name, fit in finals.items():
        rows = (points if fit.design == "points" else cells).iloc[fit.split.training[fit.design]]
        facts[f"model {name}"] = model_facts(name, fit, rows, background, is_extent(cells))
    return facts
