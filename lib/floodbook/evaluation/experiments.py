"""Experiments: the same models under changed training rows or factors, scored on the same cells, over several seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from floodbook.evaluation.scores import supported
from floodbook.evaluation.validation import Fit, fit_split, held_out
from floodbook.grid import overview
from floodbook.mapping import classify_map, map_cells
from floodbook.messages import FloodbookError, note, progress
from floodbook.parallel import cluster_map
from floodbook.sampling.splits import Split, is_extent, thinned

TEST_CELLS = 20_000
MAP_SIDE = 500  # cells across one map of a sheet
REDRAWN = 0.9  # the share of the training rows that each repeat draws, so that steady models show a spread too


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
        table = groups[supported(metrics, self.scores.columns)].agg(["mean", "std"])
        table.columns = [metric if part == "mean" else f"{metric}_sd" for metric, part in table.columns]
        return table.reset_index()

    def fits_of(self, model: str) -> dict[str, Fit]:
        """One model's `fits`, by variant."""
        return {variant: fit for (variant, name), fit in self.fits.items() if name == model}


def size_variants(points: pd.DataFrame, splits: list[Split], sizes: list[int]) -> dict[str, Variant]:
    """Balanced training sets of each size. A spatial fold that has fewer points uses all of them."""
    most = len(splits[0].training["points"])
    if max(sizes) > most:
        note(f"There are {most:,} training points, so no larger training set is tried.")
    sizes = sorted({min(size, most) for size in sizes})
    return {f"{size} points": Variant(points, splits, "points", size) for size in sizes}


def design_variants(points: pd.DataFrame, cells: pd.DataFrame, splits: list[Split], size: int) -> dict[str, Variant]:
    """Training on all cells, against training on an inventory of a few balanced points."""
    size = min(size, len(splits[0].training["points"]))
    everything = "all cells" if is_extent(cells) else "the whole record"
    return {everything: Variant(points, splits, "cells"), f"{size} points": Variant(points, splits, "points", size)}


def group_variants(points: pd.DataFrame, splits: list[Split], groups: Mapping[str, list[str]]) -> dict[str, Variant]:
    """A variant for each group, without the factors that it leaves out."""
    names: dict[frozenset[str], str] = {}
    for name, left_out in groups.items():
        if (same := names.setdefault(frozenset(left_out) & set(points), name)) != name:
            note(f"With these factors, the factor group '{name}' is the same as '{same}', so it is skipped.")
    return {name: Variant(points, [split.without(barred) for split in splits]) for barred, name in names.items()}


def jackknife_variants(points: pd.DataFrame, splits: list[Split]) -> dict[str, Variant]:
    """All of the first split's factors, then all but each one in turn."""
    if len(names := splits[0].factors_in(points)) < 2:
        raise FloodbookError("The jackknife needs two factors or more. Add some, or set experiments.jackknife: false.")
    return group_variants(points, splits, {"all factors": []} | {f"without {name}": [name] for name in names})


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


def class_maps(fits: Mapping[str, Fit], factors: xr.Dataset, method: str = "equal") -> dict[str, xr.DataArray]:
    """Each fit's five classes, at the cells of an overview: enough to compare them by eye and by area."""
    names = dict.fromkeys(["elevation", *(name for fit in fits.values() for name in fit.factors)])
    small = overview(factors[[name for name in names if name in factors]], MAP_SIDE)
    scores = map_cells(lambda table: {title: fit.predict(table) for title, fit in fits.items()}, small, list(fits))
    return {title: classify_map(scores[title], method) for title in fits}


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


def _repeat(variant: Variant, cells: pd.DataFrame, repeat: int, seed: int) -> list[Split]:
    """The variant's random split and spatial folds, with this repeat's training rows."""
    random, splits = np.random.default_rng([seed, repeat]), []
    folds = sum("spatial" in split.tests for split in variant.splits)
    for split in variant.splits[: 1 + folds]:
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
