"""The depths or water levels that an inventory holds, as depths in metres."""

from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.grid import Grid, Reader, cells_of, masked
from floodbook.io.coordinates import cells, raster_like
from floodbook.io.files import file_name, form_of
from floodbook.io.marks import Reading, metres_per, misfit, read_marks, stated_kind
from floodbook.io.rasters import Raster
from floodbook.io.sources import Above, Inventory, reading
from floodbook.io.vectors import read_mask
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note
from floodbook.parallel import thread_map
from floodbook.tiles.cells import Cells

UNITS = ("m", "ft", "cm", "mm")
LAGS = (4, 8, 16, 32)
"""Flooded cells are compared with those this many cells to the east and south."""
SAMPLE, FEWEST_PAIRS = 20_000, 200
SHORE = {"depth": 2.0, "level": 0.5}
"""How near to 0 the least depths must come. Levels are flat in any unit and datum, so only this tells theirs."""
DEEPEST = 100


def read_depths(
    path: Any,
    like: xr.DataArray,
    *,
    depth: str | bool | None = None,
    level: str | bool | None = None,
    units: str | None = None,
    water: Any = None,
    **settings: Any,
) -> xr.DataArray | None:
    """Read the depths, water levels or high-water marks in a record of floods, as `water_surface` takes them.

    Values are used only if the keywords, the headings or the DEM settle both what they are and their unit. A note
    says what was taken, or why it was left out. Keywords that do not fit the file are refused.

    Parameters
    ----------
    path : str, Path or GeoDataFrame
        A raster, or points in a vector file or a table. Polygons hold no measurements.
    like : xarray.DataArray
        The DEM, in metres, from `read_dem`.
    depth, level : str or bool, optional
        The column of depths above the ground, or of water levels in the DEM's datum; True for a raster of them.
        ``depth=False`` reads neither.
    units : str, optional
        Their unit, such as ``"m"``, ``"ft"`` or ``"cm"``.
    water : str, Path, GeoDataFrame or xarray.DataArray, optional
        Permanent water, where nothing is read.
    **settings
        As for `read_inventory`. Only flooded cells and points count, and of several events, the highest.

    Returns
    -------
    xarray.DataArray or None
        Float32 metres above the DEM, and NaN where nothing was measured; lazy if it is large. A level that lies under
        the DEM gives a negative depth. The attribute `origin` says what was read. None if nothing was.

    Examples
    --------
    >>> import floodbook as fb, geopandas
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> places = geopandas.points_from_xy(dem.x[[20, 30]], dem.y[[20, 30]], crs=dem.rio.crs)
    >>> marks = geopandas.GeoDataFrame({"Depth (cm)": [50, 125]}, geometry=places)
    >>> float(fb.read_depths(marks, like=dem).max())
    1.25
    """
    with reading(path, Inventory, settings | {"depth": depth, "level": level, "units": units}, "water") as inventory:
        if inventory.depth is False and not inventory.level:
            return None
        if not isinstance(like, xr.DataArray) or like.dtype == bool:
            raise FloodbookError("Depths are checked against the ground, so `like` must be the DEM, from fb.read_dem.")
        dem, name = masked(like), file_name(inventory)
        lakes = np.broadcast_to(False, dem.shape) if water is None else read_mask(water, Grid.of(dem)).to_numpy()
        found = (_read_raster if form_of(inventory) == "raster" else read_marks)(inventory, dem, lakes)
        if isinstance(found, Reading):
            note(f"The water surface uses {found.origin}.")
            facts = {"long_name": "Measured depth", "units": "m", "origin": found.origin}
            return raster_like(like, found.depths, "depth", facts)
        if stated_kind(inventory) or inventory.units:
            raise FloodbookError(
                found or f"{name} holds no depths or water levels. Remove `depth`, `level` and `units`."
            )
        if found:
            note(inventory.worded(f"No depths are taken from {name}. {found} To use none, set `depth: false`."))
        return None


def _read_raster(inventory: Inventory, dem: xr.DataArray, lakes: np.ndarray) -> Reading | str:
    """A raster's depths; else why they are in doubt, or "" if it plainly has none."""
    raster, grid, kind = Raster(inventory), Grid.of(dem), stated_kind(inventory)
    rule, unit = inventory.flooded or Above(above=0), inventory.units or raster.unit
    if isinstance(inventory.depth or inventory.level, str):
        return f"{raster.name} is a raster, which has no columns. Set `{kind}: true`."
    if not isinstance(rule, Above):
        return ""
    distinct = np.unique(raster.overview[raster.over(raster.overview, rule.above)])
    if len(distinct) < 2 and not kind:
        return ""
    codes = [code for code in inventory.dry or () if not isinstance(code, str)]
    flooded = Warped(
        raster, grid, "majority", lambda own: np.where(raster.over(own, rule.above) & ~np.isin(own, codes), own, np.nan)
    )

    def read(window: Window) -> np.ndarray:
        return np.where(lakes[window.toslices()], np.nan, flooded.read(window))

    heights = cells_of(dem)
    values, ground = _pairs(read, heights, grid)
    if not values.size:
        return ""
    shown = [
        (own, other)
        for own, shallow in SHORE.items()
        for other, size in zip(UNITS, map(metres_per, UNITS), strict=True)
        if _is_water(values * size - ground * (own == "level"), ground, distinct * size, shallow)
    ]
    if shown:
        own, other = shown[0]
        if kind not in ("", own) or metres_per(unit or other) != metres_per(other) or getattr(inventory, own) is False:
            return f"The DEM shows {raster.name} to hold {own}s in {other}. Set `{own}: true` and `units: {other}`."
        kind, unit = own, other
    if not (kind and metres_per(unit)):
        return (
            f"The DEM does not show what {raster.name} measures, or in which unit. Set `depth: true` or `level: true`, "
            "and a unit such as `units: m`."
        )
    size = metres_per(unit)
    if not shown and (fault := misfit(values[0] * size - ground[0] * (kind == "level"), kind)):
        return f"As {kind}s in {unit}, the values of {raster.name} {fault}"

    def in_metres(window: Window) -> np.ndarray:
        depths = read(window) * size - heights[window.toslices()] * (kind == "level")
        return np.where(np.abs(depths) <= DEEPEST, depths, np.nan)

    origin = f"the {kind}s in {raster.name}, read in {unit}" + ", which the DEM bears out" * bool(shown)
    return Reading(cells(in_metres, grid), origin)


def _pairs(read: Reader, heights: Cells, grid: Grid) -> np.ndarray:
    """The values and the heights of some flooded cells: theirs in the first row, their neighbours' in the others."""
    steps = np.array([(0, 0), *((0, lag) for lag in LAGS), *((lag, 0) for lag in LAGS)])
    quota = max(SAMPLE // len(grid.blocks()), FEWEST_PAIRS)

    def sample(window: Window) -> np.ndarray:
        both = np.pad(
            [read(window), heights[window.toslices()]], [(0, 0), *[(0, max(LAGS))] * 2], constant_values=np.nan
        )
        places = np.argwhere(~np.isnan(both.sum(axis=0)))
        places = places[:: len(places) // quota + 1] + steps[:, None]
        return both[:, places[..., 0], places[..., 1]]

    return np.concatenate(list(thread_map(sample, grid.blocks())), axis=2)


def _is_water(depths: np.ndarray, ground: np.ndarray, distinct: np.ndarray, shallow: float) -> bool:
    """Whether these may be depths: shallow or deep, they fall a metre as the ground rises one, to 0 at the shore.

    Counts and classes can do so by chance, but in coarse steps; and shares can, but they stop at 1 m or 100 cm.
    """
    falls, rises, means = depths[0] - depths[1:], ground[1:] - ground[0], (depths[0] + depths[1:]) / 2
    known, (shore, usual) = ~np.isnan(falls) & (rises != 0), np.quantile(depths[0], [0.02, 0.5])

    def is_level(pairs: np.ndarray, least: float) -> bool:
        if pairs.sum() < FEWEST_PAIRS:
            return False
        steep = pairs & (np.abs(rises) >= np.quantile(np.abs(rises[pairs]), 0.75))
        slopes = falls[steep] / rises[steep]
        return bool(least < np.median(slopes) < 1.15 and np.mean(np.abs(slopes - 1) < 0.5) > 0.5)

    is_fine = len(distinct) > 1 and np.median(np.diff(distinct)) < 0.11 and distinct[-1] > 1
    halves = {0.6: known & (means < usual), 0.85: known & (means >= usual)}  # the DEM's errors blur shallow water
    return bool(is_fine and abs(shore) < min(usual / 2, shallow) and all(map(is_level, halves.values(), halves)))
