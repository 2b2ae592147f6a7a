"""Transfer: train in one watershed or study area, and test in every other."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.evaluation.scores import score_all
from floodbook.evaluation.validation import Fit, fit_split
from floodbook.grid import Grid
from floodbook.io.coordinates import transformer
from floodbook.messages import note, progress
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import distance_to
from floodbook.sampling.samples import FEWEST
from floodbook.sampling.splits import Split, is_extent, rows_of, thinned

TEST_CELLS = 60_000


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
            table, flooded = rows_of(own, thinned(own, rows, TEST_CELLS, seed))
            scores = fit.predict(table)
            names = {"model": name, "trained_on": source, "tested_on": target}
            scored.append(names | score_all(flooded == 1, scores, scores >= fit.cutoff, is_extent(own)))
        return scored

    return pd.DataFrame([row for rows in progress(cluster_map(run, jobs), "Transfer", len(jobs)) for row in rows])
