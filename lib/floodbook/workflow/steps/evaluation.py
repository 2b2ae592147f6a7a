"""What notebook 08 makes from the score maps, and the facts that the report is written from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook import mapping as classes
from floodbook.evaluation.applicability import Applicability
from floodbook.evaluation.curves import correct_prior, presumed_share
from floodbook.evaluation.explanations import permutation_importance
from floodbook.evaluation.scores import HeldOut
from floodbook.evaluation.validation import CUTOFF_CELLS, Fit, Fits, Trial
from floodbook.io.geotiff import read_raster
from floodbook.io.stack import Stack
from floodbook.mapping import map_area, write_blocks
from floodbook.parallel import thread_map
from floodbook.plot.maps import class_sheet
from floodbook.sampling.folds import Split
from floodbook.workflow.runs.step import Step
from floodbook.workflow.steps.factors import PAGE_SIDE, basemap_of, new_rasters, open_map, raster_path
from floodbook.workflow.steps.models import factors_of, label_of
from floodbook.workflow.study.models import MODELS


def save_classes(step: Step, stack: Stack, names: Iterable[str]) -> pd.DataFrame:
    """Save `maps/<model>_classes.tif` for each map, and return the classes' bounds and areas."""
    maps = {name: raster_path(step.run.folder, name) for name in names}
    bounds = {name: classes.map_bounds(path, step.study.classes.method) for name, path in maps.items()}
    for name in maps:
        if step.study.classes.method == "equal" and name in MODELS and MODELS[name].family == "baseline":
            bounds[name] = classes.bounds_around(step.run.facts[f"model {name}"]["cutoff"])
    with new_rasters(step, [f"{name}_classes" for name in maps]) as written:
        paths = dict(zip(maps, written.values(), strict=True))
        classes.write_classes(maps, bounds, paths)
        counts = {name: classes.count_codes(path) for name, path in paths.items()}
    return classes.class_table(counts, bounds, stack.grid.cell_km2)


def save_extent(step: Step, name: str, fit: Fit) -> None:
    """Save `maps/<model>_extent.tif`: 1 where the map reaches its cut-off."""
    with new_rasters(step, [f"{name}_extent"]) as paths:
        classes.write_extent(raster_path(step.run.folder, name), fit.cutoff, paths[f"{name}_extent"])


def save_agreement(step: Step, finals: Mapping[str, Fit]) -> None:
    """Save `maps/agreement.tif`: the share of these models that call each cell flooded."""
    maps = {name: raster_path(step.run.folder, name) for name in finals}
    with new_rasters(step, ["agreement"]) as paths:
        classes.write_agreement(maps, {name: fit.cutoff for name, fit in finals.items()}, paths["agreement"])


def save_applicability(step: Step, stack: Stack, trial: Trial, name: str, fit: Fit) -> None:
    """Save `maps/applicability.tif`: 1 where the ground is like a model's training rows in what matters to it."""
    factors = factors_of(trial, name, fit)
    table, flooded = trial.training(fit.design)
    importance = permutation_importance([(fit.estimator, table, flooded)], factors, trial.context.seed)
    folds = trial.tables[fit.design]["fold"].to_numpy()[trial.final.training[fit.design]]
    area = Applicability(trial.context, importance.set_index("factor")["importance"]).fit(table, folds)
    with new_rasters(step, ["applicability"]) as paths:
        colours = {"applicability": classes.MASK_COLOURS}
        map_area(stack.only(factors), lambda cells: {"applicability": area.inside(cells)}, paths, colours)
        outside, inside = classes.count_codes(paths["applicability"])[:2]
    step.save_facts(outside_share=outside / (outside + inside))


def save_fold_spread(step: Step, stack: Stack, trial: Trial, name: str, fits: Mapping[str, Fit]) -> None:
    """For a model with no members of its own, save the spread among its spatial folds as `maps/uncertainty.tif`."""
    folds = [fit for fit in fits.values() if "spatial" in fit.scores]

    def spread(cells: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"uncertainty": np.std([fit.predict(cells) for fit in folds], axis=0)}

    with new_rasters(step, ["uncertainty"]) as paths:
        map_area(stack.only([*trial.context.predictors, *factors_of(trial, name, folds[0])]), spread, paths)


def flooded_shares(trial: Trial, name: str, fit: Fit, split: Split) -> tuple[float, float] | None:
    """The share of floods that a fit presumes, and that on its training ground, if its scores can be probabilities."""
    if not trial.context.extent or name not in MODELS or MODELS[name].family in ("baseline", "overlay", "evidence"):
        return None
    table, flooded = trial.rows("cells", trial.thinned(split.training["cells"], CUTOFF_CELLS))
    if name == "recommended" and fit.design == "cells":  # it undoes its own thinning
        return flooded.mean(), flooded.mean()
    return presumed_share(fit.predict(table), flooded.mean()), flooded.mean()


def probabilities(trial: Trial, fits: Fits) -> HeldOut:
    """The spatial folds' scores as probabilities, for the models whose scores can be. Each fold corrects its own."""

    def corrected(name: str) -> list[np.ndarray]:
        folds = [(fits[name][split.name], split) for split in trial.splits if "spatial" in split.tests]
        shares = [(fit, flooded_shares(trial, name, fit, split)) for fit, split in folds]
        return [correct_prior(fit.scores["spatial"], *own) for fit, own in shares if own]

    parts = zip(fits, thread_map(corrected, fits), strict=True)
    scores = pd.DataFrame({name: np.concatenate(own) for name, own in parts if own})
    cells = trial.held_out(fits)["spatial"]
    return replace(cells, scores=scores, calls=cells.calls[list(scores)])


def save_probability(step: Step, stack: Stack, trial: Trial, name: str, fit: Fit) -> None:
    """Save `maps/<model>_probability.tif`, unless the map is a probability already or cannot become one."""
    if not (shares := flooded_shares(trial, name, fit, trial.final)):
        return
    target, scores = name if shares[0] == shares[1] else f"{name}_probability", raster_path(step.run.folder, name)
    if target != name:
        with new_rasters(step, [target]) as paths:
            write_blocks(
                stack.grid, lambda window: {target: correct_prior(read_raster(scores, window), *shares)}, paths
            )
    step.save_facts(probability=target)


def save_leading_map(step: Step, stack: Stack, name: str) -> None:
    """Save the figure that opens the report: one model's classes, hatched outside its area of applicability."""
    simulated = " (trained on a simulated flood)" * bool(step.run.facts.get("simulated_record"))
    maps = {f"Flood susceptibility: {label_of(name)}{simulated}": open_map(step.run, f"{name}_classes", PAGE_SIDE)}
    outside = open_map(step.run, "applicability", PAGE_SIDE) == 0
    figure = class_sheet(basemap_of(stack, PAGE_SIDE), maps, classes.CLASS_KEY, "Susceptibility", outside)
    caption = f"Flood susceptibility in five classes, by the model {label_of(name)}, over hillshade."
    step.save_figure("susceptibility", figure, caption)
