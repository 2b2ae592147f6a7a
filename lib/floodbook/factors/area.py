"""The cells that are mapped: the DEM that they lie on, rasters over them, and the sea that bounds them."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

import numpy as np
import xarray as xr
from pyproj import Proj
from rasterio.windows import Window
from scipy import ndimage

from floodbook.catalogue import FACTORS, Factor
from floodbook.grid import Grid, Reader, cells_of
from floodbook.messages import FloodbookError, note, suggest
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.masks import grown, joined_to, over_bodies, shore
from floodbook.tiles.picking import count, highest, lowest, sampled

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


class Area:
    """The cells where a raster is neither NaN nor False. Factors are NaN elsewhere."""

    def __init__(self, like: xr.DataArray) -> None:
        self.grid = Grid.of(like)
        self.valid = cells_of(like if like.dtype == bool else like.notnull())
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


def held(values: Cells) -> Reader:
    """The reader of a whole grid. A large array waits on disk, so that many factors need no more memory."""
    values = kept(values) if isinstance(values, np.ndarray) else values
    return lambda window: values[window.toslices()]


def whole_dem(dem: xr.DataArray, unit_of: Callable[[str], str] = str) -> tuple[xr.DataArray, Cells | None]:
    """A DEM as float32, with NaN for no data and any `surroundings` filled in; and the area within those.

    One whose heights or lengths may not be metres is refused. `unit_of` reads its `units`, where they are spelt freely.
    """
    if not isinstance(dem, xr.DataArray):
        raise FloodbookError(f"The DEM must be a raster, not a {type(dem).__name__}. Read it with fb.read_dem(path).")
    dem = dem.squeeze([name for name, size in dem.sizes.items() if size == 1 and name not in ("y", "x")], drop=True)
    _check_metres(dem, unit_of(dem.attrs.get("units") or ""))
    dem = dem.transpose("y", "x")
    with np.errstate(over="ignore"):
        heights = cells_of(dem.astype(np.float32, copy=False))
        for fill in (dem.attrs[key] for key in FILLS if key in dem.attrs):
            heights = np.where(heights == np.float32(fill), np.float32(np.nan), heights)
    low, high, area = lowest(heights), highest(heights), None
    if np.isnan(low):
        raise FloodbookError("The DEM has no heights: every cell is nodata.")
    if low < HEIGHTS_M[0] or high > HEIGHTS_M[1]:
        raise FloodbookError(
            f"The DEM runs from {low:,.6g} to {high:,.6g}, which are not heights of land in metres. Set fill values to "
            "NaN, or read it with fb.read_dem(path)."
        )
    if "surroundings" in dem.coords:
        area = ~np.isnan(heights)
        heights = _surrounded(heights, area, cells_of(dem["surroundings"]))
    dem = dem.drop_vars("surroundings", errors="ignore").copy(deep=False, data=Grid.of(dem).of_cells(kept(heights)))
    dem.attrs = {key: value for key, value in dem.attrs.items() if key not in FILLS}
    return dem, area


def _surrounded(heights: Cells, area: Cells, as_read: Cells) -> Cells:
    """The area's heights, set in the DEM as it was read. A levee may be added, but arithmetic would leave a cliff."""
    rim = shore(area) & ~np.isnan(as_read)
    if 2 * count(rim & (heights != as_read)) > count(rim):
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


def _open_bodies(dem: Cells, mask: Cells) -> Cells:
    """The mask's bodies that are large and reach the DEM's rim."""
    rim, least = grown(np.isnan(dem), beyond=True), min(LEAST_CELLS, dem.size / 100)
    return over_bodies(mask, rim, mask, decide=lambda on_rim, cells: (on_rim > 0) & (cells >= least), corners=False)


def level_sea(dem: Cells, area: Cells | None = None) -> Cells | None:
    """The mask of the sea in a DEM that gives it exactly 0, or None. Land that lies lower stays land.

    It notes how much of any `area` that is.
    """
    sea = _open_bodies(dem, dem == 0)
    if (share := 0 if area is None else count(sea & area) / count(area)) == 1:
        raise FloodbookError("All of the area is sea. Check that longitude comes before latitude.")
    if share:
        note(f"{100 * share:.3g}% of the area is sea, at exactly 0 m in the DEM, and is not mapped.")
    return sea if count(sea) else None


def find_sea(dem: Cells, land: Cells | None, level: float | None, name: str) -> Cells | None:
    """The mask of the sea in a DEM that holds its bed, or None. `name` is what messages call the DEM.

    The sea is what lies under `level` that is not `land` and reaches the DEM's rim. Without a `level` it is 0, and
    a low region that carries on into the land, as a polder does across a district's boundary, is not sea.
    """
    surface = np.float32(level or 0)
    low = dem < surface
    sea = _open_bodies(dem, low if land is None else low & ~land)
    if land is None and level is None:
        if count(sea & (dem < DEEPEST_POLDER_M)):
            note(
                f"{name} falls to {lowest(dem):,.0f} m, and all of it is mapped as land. If that is the sea's bed, "
                "the main rivers and the heights above them may be wrong on land too: give the land as `area`, or set "
                "`sea_level` to 0 (in a study, `dem.sea_level: 0`)."
            )
        return None
    if land is not None:
        inland = local(
            partial(ndimage.minimum_filter, size=2 * SHORE_CELLS + 1, mode="nearest"), land, margin=SHORE_CELLS
        )
        polders = joined_to(inland, low & land, corners=False)
        if level is None:
            sea = sea & ~_carry_on_inland(dem, sea, land, polders, name)
        sea = joined_to(sea, sea | (low & land & ~polders), corners=False)
    if not (wet := count(sea)):
        return None
    percent, deepest = 100 * wet / count(~np.isnan(dem)), lowest(np.where(sea, dem, np.inf))
    note(
        f"{percent:.2g}% of {name}, down to {deepest:,.1f} m, is taken as the sea, and heights are measured "
        f"from its surface at {surface:g} m. If it is land, set `sea_level` to 'none' (in a study, under `dem`)."
    )
    return sea


def _carry_on_inland(dem: Cells, doubted: Cells, land: Cells, polders: Cells, name: str) -> Cells:
    """The `doubted` bodies that mostly meet land that is low too. One much deeper than that land is refused."""
    beside = (grown(mask, corners=True) for mask in (land, polders))
    carries_on = over_bodies(doubted, *beside, decide=lambda any_land, low: 2 * low > any_land, corners=False)
    if count(carries_on):
        outside, inside = np.median(sampled(dem, carries_on)), np.percentile(sampled(dem, polders), 5)
        if outside < inside - DEEPER_M:
            raise FloodbookError(
                f"In {name}, land at {inside:,.1f} m runs without a shore into a deep at {outside:,.1f} m, which may "
                "be the sea's bed. If it is, set `sea_level` to 0 (in a study, `dem.sea_level: 0`); if it is land, "
                "to 'none'."
            )
    return carries_on
