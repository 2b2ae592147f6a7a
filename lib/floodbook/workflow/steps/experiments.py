"""The areas and maps of notebooks 09 and 10."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from floodbook.breaks import classify
from floodbook.evaluation.experiments import Outcome
from floodbook.evaluation.transfer import near_training, note_cell_sizes, watershed_trials
from floodbook.evaluation.validation import Fit, Trial
from floodbook.factors.landscape import Landscape
from floodbook.factors.streams import split_watersheds
from floodbook.io.geotiff import NO_CLASS, write_raster
from floodbook.io.stack import Stack
from floodbook.mapping import CLASS_KEY, bounds_of, class_table
from floodbook.messages import FloodbookError, collected, note
from floodbook.plot.comparisons import class_shares
from floodbook.plot.maps import class_sheet
from floodbook.plot.style import COLOURS
from floodbook.sampling.samples import draw_samples, read_record
from floodbook.workflow.runs.step import Step
from floodbook.workflow.steps.factors import (
    SHEET_SIDE,
    basemap_of,
    new_rasters,
    open_map,
    open_stack,
    raster_path,
    write_factors,
)
from floodbook.workflow.steps.models import label_of
from floodbook.workflow.steps.samples import build_trial
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import choose_factors, leading_model, like, needed_factors
from floodbook.workflow.study.schema import Transfer

WATERSHEDS = 3


def save_fit_maps(step: Step, fits: Mapping[str, Fit], name: str, caption: str) -> None:
    """Save a sheet with each fit's five classes, and their shares of the area as a figure and a table."""
    stack = open_stack(step.run)
    inside, cells = stack.lattice(SHEET_SIDE)
    maps, bounds, counts = {}, {}, {}
    for title, fit in fits.items():
        scores = fit.predict(cells)
        bounds[title] = bounds_of(scores, step.study.classes.method)
        maps[title] = np.zeros(inside.shape, np.uint8)
        maps[title][inside] = classify(scores, bounds[title])
        counts[title] = np.bincount(maps[title][inside], minlength=len(CLASS_KEY) + 1)
    areas = class_table(counts, bounds, step.run.facts["area_km2"] / len(cells))
    step.save_figure(f"{name}_maps", class_sheet(basemap_of(stack), maps, CLASS_KEY, "Susceptibility"), f"{caption}.")
    step.save_figure(f"{name}_classes", class_shares(areas), f"{caption}: the share of the area in each class.")
    step.save_table(f"{name}_classes", areas.rename(columns={"model": "variant"}))


def save_variant_maps(step: Step, outcome: Outcome, name: str, caption: str) -> None:
    """Map every variant of an experiment, for its first model."""
    model = outcome.scores["model"].iloc[0]
    fits = {variant: fit for (variant, own), fit in outcome.fits.items() if own == model}
    save_fit_maps(step, fits, f"experiment_{name}", f"{label_of(model)}'s map, {caption}")


def open_areas(step: Step, trial: Trial, settings: Transfer) -> dict[str, Trial]:
    """Each area's samples, by its name: this study's watersheds or its whole area, then the other studies."""
    if settings.watersheds or not settings.studies:
        areas = _watersheds(step, trial, settings.watersheds or WATERSHEDS)
    else:
        areas = {step.study.name: trial}
    for path in settings.studies:
        with collected() as notes:
            other = like(load_study(path), step.study, trial.context.predictors)
            name = other.name if other.name not in areas else f"{other.name} ({len(areas) + 1})"
            areas[name] = _other_trial(other, open_stack(step.run), trial)
        for text in notes:
            step.note(f"In {name}: {text}")
    if not areas:
        raise FloodbookError("No watershed has enough flooded and dry samples to train on. Lower transfer.watersheds.")
    return areas


def save_transfer_maps(step: Step, fits: dict[tuple[str, str], Fit]) -> None:
    """Map this study's area with the leading model, or else the first, as trained in each area."""
    names = [name for _, name in fits]
    model = leading_model(step.study) if leading_model(step.study) in names else names[0]
    own = {f"trained on {area}": fit for (area, name), fit in fits.items() if name == model}
    save_fit_maps(step, own, "transfer", f"{label_of(model)}'s map of {step.study.name}, by training area")


def _watersheds(step: Step, trial: Trial, count: int) -> dict[str, Trial]:
    if count >= NO_CLASS:
        raise FloodbookError(f"transfer.watersheds must be under {NO_CLASS}.")
    stack, numbers = open_stack(step.run), split_watersheds(Landscape(step.study), count)
    key = {number: (str(number), COLOURS[(number - 1) % 6]) for number in range(1, numbers.max() + 1)}
    with new_rasters(step, ["watersheds"]) as paths:
        codes = np.where(numbers > 0, numbers, NO_CLASS).astype(np.uint8)
        write_raster(paths["watersheds"], codes, stack.grid, {number: colour for number, (_, colour) in key.items()})
    figure = class_sheet(basemap_of(stack), {"Watersheds": open_map(step.run, "watersheds")}, key)
    step.save_figure("watersheds", figure, "The watersheds that models are transferred between.")
    return watershed_trials(trial, numbers, stack.grid)


def _other_trial(study: Study, own: Stack, home: Trial) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: raster_path(Path(folder), name, "") for name in needed_factors(study)}
        stack = write_factors(Landscape(study), paths).coded_like(own.factors)
        note_cell_sizes(own.grid, stack.grid)
        samples = draw_samples(study, stack, read_record(study, stack))
        if (share := near_training(home, own.grid, samples.cells, stack.grid).mean()) > 0.01:
            note(f"{share:.0%} of its cells lie on or beside this study's training ground, so are not unseen ground.")
        return build_trial(study, stack, choose_factors(study), samples)
