"""The cells that are mapped: rasters over them, and the sea that bounds them."""

import tempfile
import weakref
from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window
from scipy import ndimage

from floodbook.catalogue import Factor
from floodbook.grid import Grid, Reader, load
from floodbook.messages import FloodbookError, note
from floodbook.places import cache_folder

LARGE_CELLS = 2**20
"""Over this many cells, factors are lazy. It is less than `grid.SMALL`, since dozens of them are made at once."""

SHORE_CELLS = 2
"""How far a drawn coast may stray into the sea."""
LEAST_CELLS = 100
"""Smaller patches under sea level are a DEM's noise."""
DEEPER_M = 2
DEEPEST_POLDER_M = -8
_AROUND = np.ones((3, 3), bool)


class Area:
    """The cells where a raster is neither NaN nor False. Factors are NaN elsewhere."""

    def __init__(self, like: xr.DataArray) -> None:
        self.grid = Grid.of(like)
        self.valid = load(like if like.dtype == bool else like.notnull()).to_numpy()
        self._places = {"y": like["y"].to_numpy(), "x": like["x"].to_numpy()}

    def raster(self, read: Reader, factor: Factor) -> xr.DataArray:
        """A factor from the reader of its windows: in memory on a small grid, and lazy on a large one."""

        def inside(window: Window) -> np.ndarray:
            valid = self.valid[window.toslices()]
            values = np.full(valid.shape, np.nan, np.float32)
            if valid.any():
                np.copyto(values, read(window), where=valid)
            return values

        make = self.grid.lazy if self.valid.size > LARGE_CELLS else self.grid.from_blocks
        return make(inside, factor.name, factor.attrs).assign_coords(self._places)


def held(values: np.ndarray) -> Reader:
    """The reader of a whole grid. A large one waits in a scratch file, so that many factors need no more memory."""
    kept = _OnDisk(values) if values.size > LARGE_CELLS else values
    return lambda window: kept[window.toslices()]


class _OnDisk:
    """An array in a nameless file, which goes with this object. It pickles as a plain array."""

    def __init__(self, values: np.ndarray) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)  # the system's temporary folder may lie in memory
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        self._dtype, self._shape = values.dtype, values.shape
        weakref.finalize(self, self._file.close)
        self._file.write(np.ascontiguousarray(values).data)
        self._file.flush()

    def __getitem__(self, cells: Any) -> np.ndarray:
        return np.array(np.memmap(self._file, self._dtype, "r", shape=self._shape)[cells])

    def __reduce__(self) -> tuple:
        return np.asarray, (self[:],)


def find_sea(dem: np.ndarray, land: np.ndarray | None, level: float | None, name: str) -> np.ndarray | None:
    """The mask of the sea in a DEM that holds its bed, or None. `name` is what messages call the DEM.

    The sea is what lies under `level` that is not `land` and reaches the DEM's rim. Without a `level` it is 0, and
    a low region that carries on into the land, as a polder does across a district's boundary, is not sea.
    """
    surface = np.float32(level or 0)
    low = dem < surface
    rim = ndimage.binary_dilation(np.isnan(dem), border_value=1)
    bodies, count = ndimage.label(low if land is None else low & ~land)
    is_sea = np.bincount(bodies[rim], minlength=count + 1) > 0
    is_sea &= np.bincount(bodies[low], minlength=count + 1) >= min(LEAST_CELLS, dem.size / 100)
    is_sea[0] = False
    if land is None and level is None:
        if (dem[is_sea[bodies]] < DEEPEST_POLDER_M).any():
            note(
                f"{name} falls to {np.nanmin(dem):,.0f} m, and all of it is mapped as land. If that is the sea's bed, "
                "give the land as `area`, or set `sea_level` to 0 (in a study, `dem.sea_level: 0`)."
            )
        return None
    fringe = np.zeros_like(low)
    if land is not None:
        inland = ndimage.minimum_filter(land, 2 * SHORE_CELLS + 1, mode="nearest")
        polders = ndimage.binary_propagation(low & inland, mask=low & land)
        fringe = low & land & ~polders
        if level is None:
            is_sea &= ~_carry_on_inland(dem, bodies, is_sea, land, polders, name)
    sea = ndimage.binary_propagation(is_sea[bodies], mask=is_sea[bodies] | fringe)
    if not sea.any():
        return None
    percent = 100 * sea.sum() / np.count_nonzero(~np.isnan(dem))
    note(
        f"{percent:.2g}% of {name}, down to {dem[sea].min():,.1f} m, is taken as the sea, and heights are measured "
        f"from its surface at {surface:g} m. If it is land, set `sea_level` to 'none' (in a study, under `dem`)."
    )
    return sea


def _carry_on_inland(
    dem: np.ndarray, bodies: np.ndarray, doubted: np.ndarray, land: np.ndarray, polders: np.ndarray, name: str
) -> np.ndarray:
    """For each body, whether it mostly meets land that is low too. One much deeper than that land is refused."""
    meets_land, meets_low = (
        np.bincount(bodies[ndimage.binary_dilation(mask, _AROUND)], minlength=len(doubted)) for mask in (land, polders)
    )
    carries_on = doubted & (2 * meets_low > meets_land)
    if carries_on.any():
        outside, inside = np.median(dem[carries_on[bodies]]), np.percentile(dem[polders], 5)
        if outside < inside - DEEPER_M:
            raise FloodbookError(
                f"In {name}, land at {inside:,.1f} m runs without a shore into a deep at {outside:,.1f} m, which may "
                "be the sea's bed. If it is, set `sea_level` to 0 (in a study, `dem.sea_level: 0`); if it is land, "
                "to 'none'."
            )
    return carries_on
