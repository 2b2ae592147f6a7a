"""Susceptibility maps against flood depths, simulated here or by another hydraulic model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.confusion import Confusion
from floodbook.grid import same_grid, with_classes
from floodbook.mapping import WATER, class_areas, count_codes

OUTCOMES = {0: ("both dry", "#f0f0f0"), 1: ("false alarm", "#E69F00"), 2: ("miss", "#CC79A7"), 3: ("hit", "#0072B2")}


def depth_bounds(flooded_m: float = 0.15) -> np.ndarray:
    """The four depths in metres that part five classes: the least that is a flood, then the next of 0.5, 1, 2, 4..."""
    ladder = 0.5 * 2.0 ** np.arange(64)
    return np.append(flooded_m, ladder[ladder > flooded_m][:3])


def flood_outcomes(scores: xr.DataArray, cutoff: float, depth: xr.DataArray, flooded_m: float = 0.15) -> xr.DataArray:
    """Each cell's code in `OUTCOMES`, for a map that calls a flood where its score reaches the cut-off.

    `depth` is in metres, and is a flood above `flooded_m`. Cells that either raster lacks are NaN.
    """
    grid = same_grid(scores, depth)
    codes = np.float32(2) * (depth.data > np.float64(flooded_m)) + (scores.data >= cutoff)
    return with_classes(grid.raster(np.where(np.isnan(scores.data + depth.data), np.nan, codes)), OUTCOMES)


def depth_agreement(
    maps: Mapping[str, xr.DataArray], cutoffs: Mapping[str, float], depth: xr.DataArray, flooded_m: float = 0.15
) -> pd.DataFrame:
    """Each score map's CSI, hit rate, false-alarm ratio, bias and counts at its cut-off, against depths in metres."""
    rows = []
    for name, scores in maps.items():
        dry, false_alarms, misses, hits = count_codes(flood_outcomes(scores, cutoffs[name], depth, flooded_m))[:4]
        counts = Confusion(hits, false_alarms, misses, dry)
        ratios = {key: float(getattr(counts, key)) for key in ("csi", "hit_rate", "false_alarm_ratio", "bias")}
        rows.append({"model": name, "cutoff": cutoffs[name], **ratios, **vars(counts)})
    return pd.DataFrame(rows)


def depth_class_areas(
    class_maps: Mapping[str, xr.DataArray], depth: xr.DataArray, bounds: Sequence[float]
) -> pd.DataFrame:
    """The area in each class of each map where there is a depth, and last, as `flood_depth`, in each class of depth.

    What the maps call permanent water is that among the depths too.
    """
    grid = same_grid(depth, *class_maps.values())
    codes = {name: classes.data for name, classes in class_maps.items()}
    deeper = sum((depth.data > np.float64(bound) for bound in bounds), np.float32(1))
    codes["flood_depth"] = np.where(sum(own == WATER for own in codes.values()) > 0, np.float32(WATER), deeper)
    compared = {name: grid.raster(np.where(np.isnan(depth.data), np.nan, own)) for name, own in codes.items()}
    return class_areas(compared)[["model", "class", "name", "area_km2", "share"]]
