"""The same models under changed rows or factors, or trained in one area and tested in another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from floodbook.evaluation.scores import METRICS, POINT_METRICS, score_all, supported
from floodbook.evaluation.validation import Fit, fit_split, held_out
from floodbook.grid import Grid, overview
from floodbook.io.coordinates import transformer
from floodbook.mapping import classify_map, map_cells, score_method
from floodbook.messages import FloodbookError, note, progress, steady_warnings
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import distance_to
from floodbook.sampling.samples import FEWEST
from floodbook.sampling.splits import Split, is_extent, rows_of, thinned

TEST_CELLS = 20_000
MAP_SIDE = 500  # cells across one map of a sheet
REDRAWN = 0.9  # the share of the training rows that each repeat draws, so that steady models show a spread too

TRANSFER_CELLS = 60_000


@dataclass(frozen=True, eq=False)
class Variant:
    """One arm of an experiment."""

    points: pd.DataFrame
    splits: list[Split]
    train_on: str | None = None
    """`points` or `cells`, in place of each model's own design."""
    size: int | None = None
    """How many balanced points train."""


@dataclass(frozen=True)
class Outcome:
    """What an experiment found."""

    scores: pd.DataFrame
    """One row for each variant, model, repeat and split, with a column for each metric."""
    fits: dict[tuple[str, str], Fit]
    """The first repeat's fit on the random split, by variant and model: for maps."""
    curves: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]
    """The first repeat's labels and scores on the spatial split, by variant and model."""

    def summary(
        self, metrics: tuple[str, ...] = ("auc", "average_precision", "csi", "accuracy", "f1", "tss")
    ) -> pd.DataFrame:
        """The mean and standard deviation over the repeats of each metric that the record supports."""
        groups = self.scores.groupby(["variant", "model", "split"], sort=False)
        scored = self.scores.columns if "csi" in self.scores else POINT_METRICS
        table = groups[supported(metrics, scored)].agg(["mean", "std"])
        table.columns = [metric if part == "mean" else f"{metric}_sd" for metric, part in table.columns]
        return table.reset_index()

    def fits_of(self, model: str) -> dict[str, Fit]:
        """One model's `fits`, by variant."""
        return {variant: fit for (variant, name), fit in self.fits.items() if name == model}


def size_variants(points: pd.DataFrame, splits: list[Split], sizes: list[int]) -> dict[str, Variant]:
    """Balanced training sets of each size. A spatial fold that has fewer points uses all of them."""
    most = len(_compared(splits)[0].training["points"])
    if max(sizes) > most:
        note(f"There are {most:,} training points, so no larger training set is tried.")
    sizes = sorted({min(size, most) for size in sizes})
    return {f"{size} points": Variant(points, splits, "points", size) for size in sizes}


def design_variants(points: pd.DataFrame, cells: pd.DataFrame, splits: list[Split], size: int) -> dict[str, Variant]:
    """Training on all cells, against training on an inventory of a few balanced points."""
    size = min(size, len(_compared(splits)[0].training["points"]))
    everything = "all cells" if is_extent(cells) else "the whole record"
    return {everything: Variant(points, splits, "cells"), f"{size} points": Variant(points, splits, "points", size)}


def group_variants(points: pd.DataFrame, splits: list[Split], groups: Mapping[str, list[str]]) -> dict[str, Variant]:
    """A variant for each group, without the factors that it leaves out."""
    names: dict[frozenset[str], str] = {}
    for name, left_out in groups.items():
        if (same := names.setdefault(frozenset(left_out) & set(points), name)) != name:
            note(f"With these factors, the factor group '{name}' is the same as '{same}', so it is skipped.")
    return {
        name: Variant(points, [split.without(barred) for split in _compared(splits)]) for barred, name in names.items()
    }


def jackknife_variants(points: pd.DataFrame, splits: list[Split]) -> dict[str, Variant]:
    """All of the mapped models' factors, then all but each one in turn."""
    if len(names := splits[0].factors_in(points)) < 2:
        raise FloodbookError("The jackknife needs two factors or more. Add some, or set experiments.jackknife: false.")
    return group_variants(points, splits, {"all factors": []} | {f"without {name}": [name] for name in names})


@steady_warnings()
def run_experiment(
    variants: Mapping[str, Variant],
    models: Mapping[str, Any],
    cells: pd.DataFrame,
    *,
    background: pd.DataFrame | None = None,
    train_on: Mapping[str, str] | None = None,
    repeats: int = 3,
    seed: int = 0,
) -> Outcome:
    """Fit each model to each variant, on the random and the spatial split, as `validate` does.

    Each repeat draws its own training rows, and moves every model's seed on by one. The test cells never change.
    """
    jobs = [(label, name, repeat) for label in variants for name in models for repeat in range(repeats)]

    def run(job: tuple[str, str, int]) -> tuple[list[dict], Fit | None, tuple[np.ndarray, np.ndarray]]:
        label, name, repeat = job
        variant, model = variants[label], _reseeded(models[name], repeat)
        design = variant.train_on or (train_on or {}).get(name, "points")
        fits = [
            fit_split(model, variant.points, cells, split, background=background, design=design, seed=seed + repeat)
            for split in _repeat(variant, cells, repeat, seed)
        ]
        pooled = held_out({name: {fit.split.name: fit for fit in fits}}, cells)
        rows = [
            {"variant": label, "model": name, "repeat": repeat, "split": split} | own.metrics(name)
            for split, own in pooled.items()
        ]
        spatial = pooled["spatial"]
        return rows, None if repeat else fits[0], (spatial.flooded, spatial.scores[name].to_numpy())

    scores, fits, curves = [], {}, {}
    for job, (rows, fit, curve) in zip(jobs, progress(cluster_map(run, jobs), "Experiment", len(jobs)), strict=True):
        scores += rows
        if fit:
            fits[job[:2]], curves[job[:2]] = fit, curve
    return Outcome(pd.DataFrame(scores), fits, curves)


def class_maps(
    fits: Mapping[str, Fit], factors: xr.Dataset, method: str = "equal", water: xr.DataArray | None = None
) -> dict[str, xr.DataArray]:
    """Each fit's five classes, at the cells of an overview: enough to compare them by eye and by area."""
    names = dict.fromkeys(["elevation", *(name for fit in fits.values() for name in fit.factors)])
    small = overview(factors[[name for name in names if name in factors]], MAP_SIDE)
    scores = map_cells(lambda table: {title: fit.predict(table) for title, fit in fits.items()}, small, list(fits))
    water = None if water is None else overview(water, MAP_SIDE)
    return {title: classify_map(scores[title], score_method(method), water=water) for title in fits}


def redrawn(split: Split, points: pd.DataFrame, cells: pd.DataFrame, size: int | None, seed: Any = 0) -> Split:
    """The split with most of its training rows; or with only `size` balanced points, which are then all that is known.

    `seed` may be a NumPy generator.
    """
    random = np.random.default_rng(seed)

    def draw(table: pd.DataFrame, rows: np.ndarray, count: int | None) -> np.ndarray:
        flooded = table["flooded"].to_numpy(bool)[rows]
        classes = [random.permutation(rows[members]) for members in (flooded, ~flooded)]
        kept = [own[: -(-count // 2) if count else round(REDRAWN * len(own))] for own in classes]
        return np.sort(np.concatenate(kept))

    few, most = draw(points, split.training["points"], size), draw(cells, split.training["cells"], None)
    return replace(split, training={"points": few, "cells": most[:0] if size else most})


def _compared(splits: list[Split]) -> list[Split]:
    """The splits on which variants are compared: the random one, then the spatial folds."""
    return [split for split in splits if "random" in split.tests or "spatial" in split.tests]


def _repeat(variant: Variant, cells: pd.DataFrame, repeat: int, seed: int) -> list[Split]:
    """The variant's random split and spatial folds, with this repeat's training rows."""
    random, splits = np.random.default_rng([seed, repeat]), []
    folds = sum("spatial" in split.tests for split in variant.splits)
    for split in _compared(variant.splits):
        test, most = ("spatial", TEST_CELLS // folds) if "spatial" in split.tests else ("random", TEST_CELLS)
        tests = {test: thinned(cells, split.tests[test], most, seed)}
        splits.append(replace(redrawn(split, variant.points, cells, variant.size, random), tests=tests))
    return splits


def _reseeded(estimator: Any, by: int) -> Any:
    """A copy whose seeds, and those of any estimators within it, have moved on."""
    seeds = {
        name: value + by
        for name, value in estimator.get_params().items()
        if name.endswith(("random_state", "random_seed")) and isinstance(value, int)
    }
    return clone(estimator).set_params(**seeds)


class Tables(NamedTuple):
    """An area's samples."""

    points: pd.DataFrame
    cells: pd.DataFrame
    background: pd.DataFrame


def watershed_samples(
    points: pd.DataFrame, cells: pd.DataFrame, background: pd.DataFrame, watersheds: xr.DataArray
) -> dict[str, Tables]:
    """The rows of each watershed that has enough of both classes. They are numbered from 1 in the raster."""
    grid, numbers, areas = Grid.of(watersheds), watersheds.to_numpy(), {}

    def within(table: pd.DataFrame, number: int) -> pd.DataFrame:
        return table[numbers[grid.cells(table["x"], table["y"])] == number]

    for number in range(1, int(np.nanmax(numbers)) + 1):
        labelled = [within(table[table["fold"] > 0], number) for table in (points, cells)]
        counts = [np.bincount(table["flooded"][table["split"] == "train"], minlength=2) for table in labelled]
        if np.min(counts) < FEWEST:
            note(f"Watershed {number} has under {FEWEST} flooded or dry samples, so it is left out of the transfer.")
            continue
        unlabelled = within(background, number)
        unlabelled.attrs["area_cells"] = int(np.count_nonzero(numbers == number))
        areas[f"watershed {number}"] = Tables(labelled[0], labelled[1], unlabelled)
    return areas


def note_cell_sizes(source: Grid, target: Grid) -> None:
    """Say so if two areas' cells differ enough to change what slope, curvature and wetness mean."""
    if not 2 / 3 <= target.cell_size / source.cell_size <= 3 / 2:
        note(
            f"The cells here are {target.cell_size:.3g} m, against {source.cell_size:.3g} m in the other area, and "
            "slope, curvature and wetness depend on that. Give both the same grid.cell_size for a fair transfer."
        )


def near_training(
    points: pd.DataFrame, cells: pd.DataFrame, split: Split, home: Grid, table: pd.DataFrame, grid: Grid
) -> np.ndarray:
    """Which cells of a table on another grid lie within the folds' buffer of a split's training rows."""
    tables = {"points": points, "cells": cells}
    trained = np.vstack([tables[design][["x", "y"]].to_numpy()[rows] for design, rows in split.training.items()])
    places = np.column_stack(transformer(grid.crs, home.crs).transform(table["x"].to_numpy(), table["y"].to_numpy()))
    reach = max(cells.attrs["buffer_m"] / home.metres_per_unit, 2 * home.transform.a)
    return distance_to(np.nan_to_num(places, posinf=1e15), trained, reach) < reach


def portable(split: Split, predictors: Collection[str], available: Collection[str], keep_elevation: bool) -> Split:
    """The split with all of the predictors that mean the same in another area, to be screened afresh."""
    if missing := [name for name in predictors if name not in available]:
        note(f"These factors are not in every area, so the transferred models go without: {', '.join(missing)}.")
    return replace(split, factors=list(predictors)).without([*missing, *([] if keep_elevation else ["elevation"])])


def shared_metrics(wanted: list[str], areas: Mapping[str, Tables]) -> list[str]:
    """The wanted metrics, with their counterparts for points in their place if any area's record is of points."""
    return supported(wanted, METRICS if all(is_extent(area.cells) for area in areas.values()) else POINT_METRICS)


@steady_warnings()
def fit_areas(
    models: Mapping[str, Mapping[str, Any]],
    areas: Mapping[str, Tables],
    splits: Mapping[str, Split],
    train_on: Mapping[str, str] | None = None,
    seed: int = 0,
) -> dict[str, dict[str, Fit]]:
    """Fit each area's models to its own split, as `validate` does. Both are by area and then by model."""
    jobs = [(area, name) for area in areas for name in models[area]]

    def run(job: tuple[str, str]) -> Fit:
        area, name = job
        (points, cells, background), design = areas[area], (train_on or {}).get(name, "points")
        return fit_split(
            models[area][name], points, cells, splits[area], background=background, design=design, seed=seed
        )

    fits = dict(zip(jobs, progress(cluster_map(run, jobs), "Fitting", len(jobs)), strict=True))
    return {area: {name: fits[area, name] for name in models[area]} for area in areas}


def transfer_matrix(fits: Mapping[str, Mapping[str, Fit]], areas: Mapping[str, Tables], seed: int = 0) -> pd.DataFrame:
    """Score each area's fits, by area and then by model, on each area's cells.

    Scaling, screening and the cut-off all come from the training area. In its own area a model is scored on the
    random split's test cells, which flatters it.
    """
    jobs = [(source, name) for source, own in fits.items() for name in own]

    def run(job: tuple[str, str]) -> list[dict]:
        source, name = job
        fit, scored = fits[source][name], []
        for target, (_, own, _) in areas.items():
            rows = fit.split.tests["random"] if target == source else np.flatnonzero(own["fold"])
            table, flooded = rows_of(own, thinned(own, rows, TRANSFER_CELLS, seed))
            scores = fit.predict(table)
            names = {"model": name, "trained_on": source, "tested_on": target}
            scored.append(names | score_all(flooded == 1, scores, scores >= fit.cutoff, is_extent(own)))
        return scored

    return pd.DataFrame([row for rows in progress(cluster_map(run, jobs), "Transfer", len(jobs)) for row in rows])
