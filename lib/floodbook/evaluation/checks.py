"""Checking finished maps against a record that had no part in them, however few its floods."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.evaluation.scores import HeldOut, score_table
from floodbook.grid import Grid, values_at
from floodbook.mapping import CLASS_NAMES
from floodbook.messages import FloodbookError
from floodbook.sampling.samples import draw, labels_of, on_grid

FLOODS, OTHERS = 10_000, 50_000
"""The most cells of each that are read."""
BLOCKS_ACROSS = 12


class Check(NamedTuple):
    """What `check_maps` found."""

    scores: pd.DataFrame
    classes: pd.DataFrame | None
    cells: pd.DataFrame


def check_maps(
    maps: Mapping[str, xr.DataArray] | xr.Dataset,
    flood: xr.DataArray,
    classes: xr.DataArray | None = None,
    *,
    draws: int = 200,
    seed: int = 0,
) -> Check:
    """Check maps against floods that had no part in making them, even a handful of points.

    The floods are compared with all land that the record calls dry or background, of which 50,000 cells are read. To
    compare flood points with the whole area, read them with `mapped=dem.notnull()`.

    Parameters
    ----------
    maps : Dataset or dict of DataArray
        Scores on one grid, by name. Higher is more flood-prone.
    flood : DataArray
        1, 0 and NaN on that grid, as from `read_inventory`.
    classes : DataArray, optional
        A map of the classes 1 to 5, as from `classify_map`.
    draws, seed : int
        For the intervals, which count all floods within a square a twelfth as wide as the area as about one.

    Returns
    -------
    scores : DataFrame
        For each `model`, the `auc`, which is the share of the other land that a flood outscores on average, and its
        95% interval from `low` to `high`.
    classes : DataFrame or None
        For each `class`, its `name`, `land_share`, `floods`, `flood_share`, and the `ratio` of the two shares.
    cells : DataFrame
        The cells that were read: `x`, `y`, `flooded`, any `class`, and each map's score.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> low_ground = -fb.terrain_factors(dem, ["hand"]).hand
    >>> print(fb.check_maps({"hand": low_ground}, flood).scores.auc[0] > 0.7)
    True
    """
    grid, random = Grid.of(flood), np.random.default_rng(seed)
    rasters = {name: on_grid(raster, grid, f"The map {name}") for name, raster in maps.items()}
    rasters |= {} if classes is None else {"class": on_grid(classes, grid, "The map of classes")}
    labels, names = labels_of(flood), list(maps)
    drawn = np.concatenate([draw(labels == 1, FLOODS, random), draw(labels == 0, OTHERS, random)])
    rows, columns = np.divmod(drawn, grid.width)
    cells = values_at(xr.Dataset(rasters), rows, columns).assign(flooded=labels.flat[drawn].astype(int))
    cells = cells[["x", "y", "flooded", *rasters]].dropna(subset=names)
    if cells["flooded"].nunique() < 2:
        raise FloodbookError("The maps have no score at the floods, or none on any other land of the record.")
    side = -(-max(grid.shape) // BLOCKS_ACROSS)
    blocks, flooded = (rows // side * BLOCKS_ACROSS + columns // side)[cells.index], cells["flooded"].to_numpy(bool)
    held = HeldOut(flooded, blocks, cells[names], cells[names] > 0, extent=False)
    table = score_table({"independent": held}, draws, seed).query("metric == 'auc'").rename(columns={"value": "auc"})
    scores = table[["model", "auc", "low", "high"]].reset_index(drop=True)
    return Check(scores, None if classes is None else _by_class(cells), cells.reset_index(drop=True))


def _by_class(cells: pd.DataFrame) -> pd.DataFrame:
    counts = pd.crosstab(cells["class"], cells["flooded"]).reindex(sorted(CLASS_NAMES, reverse=True), fill_value=0)
    shares = counts / counts.sum()
    table = pd.DataFrame({"name": CLASS_NAMES, "land_share": shares[0], "floods": counts[1], "flood_share": shares[1]})
    return (
        table.loc[counts.index]
        .assign(ratio=shares[1] / shares[0].replace(0, np.nan))
        .rename_axis("class")
        .reset_index()
    )
