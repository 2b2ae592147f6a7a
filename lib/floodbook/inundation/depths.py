"""Flood depths from the user's own hydraulic model."""

from dataclasses import replace

import numpy as np

from floodbook.grid import Grid
from floodbook.io.dem import stored_unit
from floodbook.io.measurements import open_measurements
from floodbook.io.sources import Dem
from floodbook.io.units import DEPTH
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError
from floodbook.workflow.study.schema import Depths


def read_depths(source: Depths, dem: Dem, grid: Grid, land: np.ndarray) -> np.ndarray:
    """Depths in metres on the cells of `land`. Nodata is dry within the raster's frame, and NaN beyond it."""
    raster = open_measurements(source, replace(DEPTH, assumed=stored_unit(dem)), grid)
    framed = Warped(raster, grid, "nearest", np.ones_like).read_all(bool, np.isfinite) & land
    depths = np.maximum(np.nan_to_num(Warped(raster, grid, "linear").read_all()), 0)
    if not depths[framed].any():
        raise FloodbookError(f"{raster.name} has no depth over 0 in the study area. Check its `crs` and `nodata`.")
    return np.where(framed, depths, np.nan)
