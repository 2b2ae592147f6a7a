"""The cells that are mapped: the DEM that they lie on, rasters over them, and the sea that bounds them."""

import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import xarray as xr
from pyproj import Proj
from rasterio.windows import Window
from scipy import ndimage

from floodbook.catalogue import FACTORS, Factor
from floodbook.factors.routing import shore
from floodbook.grid import Grid, Reader, load
from floodbook.messages import FloodbookError, note, suggest
from floodbook.places import cache_folder

LARGE_CELLS = 2**20
"""Over this many cells, factors are lazy. It is less than `grid.SMALL`, since dozens of them are made at once."""

HEIGHTS_M = (-600, 10_000)
SCALE_ERROR = 0.06
FILLS = ("_FillValue", "missing_value", "nodata")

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


def known_names(names: Iterable[str], known: Collection[str]) -> list[str]:
    """The names as a list, or a refusal of one that is not among those `known` to the caller."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            makers = "Those of a DEM come from fb.terrain_factors, and those of land cover from fb.cover_factors."
            hint = makers if name in FACTORS else suggest(name, known)
            raise FloodbookError(f"'{name}' is not a factor that can be made here. {hint}")
    return names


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


def whole_dem(dem: xr.DataArray, unit_of: Callable[[str], str] = str) -> tuple[xr.DataArray, np.ndarray | None]:
    """A DEM in memory as float32, with NaN for no data and any `surroundings` filled in; and the area within those.

    One whose heights or lengths may not be metres is refused. `unit_of` reads its `units`, where they are spelt freely.
    """
    if not isinstance(dem, xr.DataArray):
        raise FloodbookError(f"The DEM must be a raster, not a {type(dem).__name__}. Read it with fb.read_dem(path).")
    dem = dem.squeeze([name for name, size in dem.sizes.items() if size == 1 and name not in ("y", "x")], drop=True)
    _check_metres(dem, unit_of(dem.attrs.get("units") or ""))
    dem = load(dem)
    with np.errstate(over="ignore"):
        heights = np.ascontiguousarray(dem.to_numpy(), np.float32)
        for fill in (dem.attrs[key] for key in FILLS if key in dem.attrs):
            heights = np.where(heights == np.float32(fill), np.float32(np.nan), heights)
    if np.isnan(heights).all():
        raise FloodbookError("The DEM has no heights: every cell is nodata.")
    low, high, area = np.nanmin(heights), np.nanmax(heights), None
    if low < HEIGHTS_M[0] or high > HEIGHTS_M[1]:
        raise FloodbookError(
            f"The DEM runs from {low:,.6g} to {high:,.6g}, which are not heights of land in metres. Set fill values to "
            "NaN, or read it with fb.read_dem(path)."
        )
    if "surroundings" in dem.coords:
        area = ~np.isnan(heights)
        heights = _surrounded(heights, area, dem["surroundings"].to_numpy())
    dem = dem.drop_vars("surroundings", errors="ignore").copy(deep=False, data=heights)
    dem.attrs = {key: value for key, value in dem.attrs.items() if key not in FILLS}
    return dem, area


def _surrounded(heights: np.ndarray, area: np.ndarray, as_read: np.ndarray) -> np.ndarray:
    """The area's heights, set in the DEM as it was read. A levee may be added, but arithmetic would leave a cliff."""
    rim = shore(area) & ~np.isnan(as_read)
    if 2 * np.count_nonzero(heights[rim] != as_read[rim]) > np.count_nonzero(rim):
        raise FloodbookError(
            "The DEM was changed after it was read with `area`, but its `surroundings` were not, which leaves a cliff "
            "along the boundary. Read it without `area`, change it, and give `area` here instead."
        )
    return np.where(area, heights, as_read)


def _check_metres(dem: xr.DataArray, unit: str) -> None:
    grid = Grid.of(dem)
    if (unit.casefold() not in ("m", "metre", "meter", "metres", "meters")) if unit else grid.metres_per_unit != 1:
        doubt = f"are in '{unit}'" if unit else "state no unit, and its CRS is not in metres"
        raise FloodbookError(
            f"The DEM's heights {doubt}. Read it with fb.read_dem(path, units=...), or convert it to metres and set "
            "dem.attrs['units'] = 'm'."
        )
    if (dem.attrs.get("scale_factor", 1), dem.attrs.get("add_offset", 0)) != (1, 0):
        raise FloodbookError("The DEM's heights are packed with a scale or an offset. Read it with fb.read_dem(path).")
    projection = Proj(grid.crs.to_wkt())
    scales = projection.get_factors(*projection(*grid.centres(grid.height / 2, grid.width / 2), inverse=True))
    if not max(abs(scales.meridional_scale - 1), abs(scales.parallel_scale - 1)) <= SCALE_ERROR:
        raise FloodbookError(
            "The DEM's projection is not true to scale where it lies, so slopes and areas would be wrong. Read it "
            "with fb.read_dem(path), which chooses one that is."
        )


def _open_bodies(dem: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask's bodies by number, and for each whether it is large and reaches the DEM's rim."""
    rim = ndimage.binary_dilation(np.isnan(dem), border_value=1)
    bodies, count = ndimage.label(mask)
    is_open = np.bincount(bodies[rim], minlength=count + 1) > 0
    is_open &= np.bincount(bodies[mask], minlength=count + 1) >= min(LEAST_CELLS, dem.size / 100)
    is_open[0] = False
    return bodies, is_open


def level_sea(dem: np.ndarray, area: np.ndarray | None = None) -> np.ndarray | None:
    """The mask of the sea in a DEM that gives it exactly 0, or None. Land that lies lower stays land.

    It notes how much of any `area` that is.
    """
    bodies, is_sea = _open_bodies(dem, dem == 0)
    sea = is_sea[bodies]
    if (share := 0 if area is None else sea[area].mean()) == 1:
        raise FloodbookError("All of the area is sea. Check that longitude comes before latitude.")
    if share:
        note(f"{100 * share:.3g}% of the area is sea, at exactly 0 m in the DEM, and is not mapped.")
    return sea if is_sea.any() else None


def find_sea(dem: np.ndarray, land: np.ndarray | None, level: float | None, name: str) -> np.ndarray | None:
    """The mask of the sea in a DEM that holds its bed, or None. `name` is what messages call the DEM.

    The sea is what lies under `level` that is not `land` and reaches the DEM's rim. Without a `level` it is 0, and
    a low region that carries on into the land, as a polder does across a district's boundary, is not sea.
    """
    surface = np.float32(level or 0)
    low = dem < surface
    bodies, is_sea = _open_bodies(dem, low if land is None else low & ~land)
    if land is None and level is None:
        if (dem[is_sea[bodies]] < DEEPEST_POLDER_M).any():
            note(
                f"{name} falls to {np.nanmin(dem):,.0f} m, and all of it is mapped as land. If that is the sea's bed, "
                "the main rivers and the heights above them may be wrong on land too: give the land as `area`, or set "
                "`sea_level` to 0 (in a study, `dem.sea_level: 0`)."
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
