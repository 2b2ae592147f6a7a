"""What a study asks of notebooks 09 and 10: its experiments, its models, and the areas to transfer between."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from floodbook import plot
from floodbook.evaluation.experiments import (
    Outcome,
    Tables,
    Variant,
    class_maps,
    near_training,
    note_cell_sizes,
    portable,
    watershed_samples,
)
from floodbook.factors.routing import route
from floodbook.factors.streams import split_watersheds
from floodbook.grid import NO_CLASS, Grid, cells_of, with_classes
from floodbook.mapping import class_areas, coded_like
from floodbook.messages import FloodbookError, collected, note
from floodbook.plot.style import COLOURS
from floodbook.sampling.samples import sample_background, tables_with_factors
from floodbook.sampling.splits import Split, is_extent, random_split
from floodbook.screening.selection import FactorScreen
from floodbook.tiles.cells import kept
from floodbook.workflow.runs.step import Step
from floodbook.workflow.steps.factors import backdrop, check_gaps, open_factors, study_factors
from floodbook.workflow.steps.layers import study_dem
from floodbook.workflow.steps.samples import (
    open_samples,
    refuse_leaks,
    screen_splits,
    study_inventory,
    study_samples,
)
from floodbook.workflow.steps.supplied import refuse_other_scales
from floodbook.workflow.steps.water import permanent_water
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import MODELS, build_models
from floodbook.workflow.study.plan import check_portable, choose_factors, like, needed_factors, pick_models
from floodbook.workflow.study.schema import Experiments, Transfer

WATERSHEDS = 3


def planned_experiments(study: Study) -> tuple[Experiments, list[str]]:
    """The experiments that a study asks for, or else sizes and the jackknife; and the models to run them on."""
    settings = study.experiments or Experiments()
    if not (settings.sizes or settings.design_points or settings.groups or settings.jackknife):
        settings = settings.model_copy(update={"sizes": [30, 100, 300, 1000], "jackknife": True})
    first = [name for name in study.models if MODELS[name].trained][:1] or list(study.models)[:1]
    return settings, list(pick_models(study, settings.models or first, "experiments.models"))


def planned_transfer(study: Study) -> tuple[Transfer, list[str]]:
    """The transfer that a study asks for, or else one between its watersheds; and the models to transfer."""
    settings = study.transfer or Transfer()
    if not (settings.watersheds or settings.studies):
        settings = settings.model_copy(update={"watersheds": WATERSHEDS})
    return settings, list(pick_models(study, settings.models, "transfer.models"))


def untuned_models(study: Study, names: Iterable[str], cells: pd.DataFrame) -> dict[str, Any]:
    """Some of the study's models with its parameters and seed, but with no search for better ones."""
    return build_models(study, names, extent=is_extent(cells), tuning_trials=0)


def screened(study: Study, points: pd.DataFrame, splits: list[Split]) -> tuple[list[Split], FactorScreen]:
    """The splits with those of their factors that the study's screening keeps, and the first one's fitted screen."""
    screens = screen_splits(FactorScreen(**study.screening.model_dump(), random_state=study.seed), points, splits)
    return [replace(split, factors=screens[split.name].kept_) for split in splits], screens[splits[0].name]


def screen_variants(
    study: Study, groups: Mapping[str, Variant], factors: xr.Dataset
) -> tuple[dict[str, Variant], dict[str, Any]]:
    """Each group of factors screened afresh; and each screening's table and VSURF figure, by the group's number."""
    variants, results = {}, {}
    for number, (name, group) in enumerate(groups.items(), 1):
        splits, screen = screened(study, group.points, group.splits)
        variants[name], results[f"group_{number}_screening"] = replace(group, splits=splits), screen.table_
        if vsurf := screen.vsurf_:
            results[f"group_{number}_vsurf"] = plot.vsurf_steps(vsurf.table_, vsurf.threshold_, factors)
    return variants, results


def compare_maps(name: str, outcome: Outcome | None, factors: xr.Dataset, step: Step) -> dict[str, Any]:
    """Draw an experiment's first model's map in each variant as `<name>_maps`, and its shares as `<name>_classes`."""
    if outcome is None:
        return {}
    water = permanent_water(step.study, backdrop(factors))
    maps = class_maps(outcome.fits_of(outcome.scores["model"][0]), factors, step.study.classes.method, water)
    areas = class_areas(maps, area_km2=step.run.facts["area_km2"])
    return {
        f"{name}_maps": plot.class_sheet(maps, backdrop(factors), label="Susceptibility"),
        f"{name}_classes": (areas.rename(columns={"model": "variant"}), plot.class_shares(areas)),
    }


def study_watersheds(study: Study, count: int) -> xr.DataArray:
    """The study's area, split along its divides into a class map of `count` watersheds."""
    if count >= NO_CLASS:
        raise FloodbookError(f"transfer.watersheds must be under {NO_CLASS}.")
    dem, area = study_dem(study)
    grid = Grid.of(dem)
    numbers = split_watersheds(route(cells_of(dem), grid.cell_size), cells_of(area), count)
    key = {number: (str(number), COLOURS[(number - 1) % 6]) for number in range(1, count + 1)}
    codes = kept(np.astype(np.where(numbers > 0, numbers, NO_CLASS), np.uint8))
    return with_classes(grid.raster(grid.of_cells(codes), "watersheds"), key)


def open_areas(
    step: Step, watersheds: xr.DataArray | None, others: Iterable[str]
) -> tuple[dict[str, Tables], list[str]]:
    """The points, cells and background of each area by its name, and the factors that all of them have.

    The areas are the study's watersheds, or else its whole area, and then the `others`, sampled as it was.
    """
    run, study = step.run, step.study
    home, shared = open_samples(run), run.facts["predictors"]
    areas = {study.name: Tables(*home)} if watersheds is None else watershed_samples(*home, watersheds)
    for path in others:
        with collected() as notes:
            other = like(load_study(path), study, run.facts["predictors"])
            for pair in (study, other), (other, study):
                check_portable(*pair, planned_transfer(study)[1])
            name = other.name if other.name not in areas else f"{other.name} ({len(areas) + 1})"
            factors = step.cache(study_factors(other, needed_factors(other)))
            areas[name], own = _sample_other(other, factors, open_factors(run), *home[:2]), choose_factors(other)
        shared = [factor for factor in shared if factor in own]
        for text in notes:
            note(f"In {name}: {text}")
    if not areas:
        raise FloodbookError("No watershed has enough flooded and dry samples to train on. Lower transfer.watersheds.")
    return areas, shared


def area_splits(step: Step, areas: Mapping[str, Tables], shared: list[str], keep_elevation: bool) -> dict[str, Split]:
    """Each area's random split, with those of the `shared` factors that screening keeps at its training points."""
    splits = {}
    for name, (points, cells, _) in areas.items():
        split = portable(random_split(points, cells), step.run.facts["predictors"], shared, keep_elevation)
        (splits[name],), _ = screened(step.study, points, [split])
    return splits


def area_models(study: Study, names: list[str], areas: Mapping[str, Tables]) -> dict[str, dict[str, Any]]:
    """Unfitted models that learn nothing of x and y, by area and then by name."""
    return {
        name: build_models(study, names, background=area.background, extent=is_extent(area.cells), elsewhere=True)
        for name, area in areas.items()
    }


def _sample_other(
    study: Study, factors: xr.Dataset, home: xr.Dataset, points: pd.DataFrame, cells: pd.DataFrame
) -> Tables:
    """Another study's samples, with its classes numbered as at home, where the `points` and `cells` were drawn."""
    check_gaps(factors)
    refuse_other_scales(factors, home)
    note_cell_sizes(Grid.of(home), Grid.of(factors))
    drawn = study_samples(study, study_inventory(study, backdrop(factors)), factors.get("distance_to_river"))
    near = near_training(points, cells, random_split(points, cells), Grid.of(home), drawn[1], Grid.of(factors))
    if (share := near.mean()) > 0.01:
        note(f"{share:.0%} of its cells lie in or beside this study's training area, so are not unseen.")
    unlabelled = sample_background(factors, seed=study.seed)
    tables = Tables(*tables_with_factors([*drawn, unlabelled], coded_like(factors, home)))
    refuse_leaks(tables.cells, study)
    return tables
