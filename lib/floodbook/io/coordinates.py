"""Where things lie: a file's CRS, why a file misses the grid, and the grid of the raster that it is read like."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import CRSError
from rasterio.windows import Window

from floodbook.grid import Grid, Reader, load
from floodbook.io.files import file_name
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note

Like = xr.DataArray | xr.Dataset | Grid
"""What gives a reader its grid. A DataArray's NaN or false cells lie outside the area."""

DEGREES = CRS("EPSG:4326")
REACH_M = 100_000
"""Shapes further than this from the grid are left out."""


def parse_crs(given: Any, setting: str) -> CRS:
    """A CRS from what a user wrote."""
    try:
        return CRS.from_user_input(given)
    except CRSError as error:
        raise FloodbookError(f"{setting}, '{given}', is not a known CRS. Give a code such as EPSG:32617.") from error


def settle_crs(source: Source, own: Any) -> CRS:
    """A source's `crs` setting, or else the file's own CRS, which must place it on the Earth."""
    given = source.crs or own
    crs = parse_crs(given, f"The `crs` of {file_name(source)}") if given else None
    if crs is None or not (crs.is_projected or crs.is_geographic) or crs.name.startswith("Undefined"):
        raise FloodbookError(
            f"{file_name(source)} has no CRS, so its place is unknown. Give it a `crs` setting, "
            f"as in {{path: {file_name(source)}, crs: EPSG:32617}}."
        )
    return crs


def assume_crs(source: Source, grid: Grid | None, x: np.ndarray, y: np.ndarray) -> CRS:
    """The CRS of a table that states none: WGS 84 for degrees, or the grid's if most of its places then lie on it."""
    if looks_like_degrees(x, y):
        return DEGREES
    if grid is None or max(near_grid(grid, x, y).mean(), near_grid(grid, y, x).mean()) < 0.5:
        return settle_crs(source, None)
    note(f"{file_name(source)} has no `crs` setting. Its places fit the grid ({grid}), so they are taken in that CRS.")
    return CRS(grid.crs)


def looks_like_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether most coordinates are small enough to be degrees."""
    return bool(np.nanmedian(np.maximum(np.abs(x), np.abs(y))) <= 360)


def local_crs(crs: CRS, x: np.ndarray, y: np.ndarray) -> CRS:
    """The points' own CRS if it is true to scale within 1% among them; else their UTM zone, or one centred on them."""
    step = len(x) // 1000 + 1
    known = np.isfinite(x + y)
    east, north = np.array(transformer(crs, DEGREES).transform(x[known][::step].tolist(), y[known][::step].tolist()))
    east, north = east[np.abs(north) <= 90], north[np.abs(north) <= 90]
    longitude, latitude = np.angle(np.exp(1j * np.radians(east)).mean(), deg=True), np.median(north)
    utm = CRS.from_epsg((32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6))
    for own in (crs.to_2d(), utm):
        if own.is_projected:
            scales = Proj(own).get_factors(east.tolist(), north.tolist())
            if np.allclose([scales.meridional_scale, scales.parallel_scale], 1, rtol=0, atol=0.01):
                return own
    return CRS(f"+proj=laea +lat_0={latitude:.2f} +lon_0={longitude:.2f} +datum=WGS84")


def near_grid(grid: Grid, x: np.ndarray, y: np.ndarray, reach_m: float = 0) -> np.ndarray:
    """Which points lie on the grid, or within a distance of its bounds."""
    (west, south, east, north), reach = grid.bounds, reach_m / grid.metres_per_unit
    return (x >= west - reach) & (x <= east + reach) & (y >= south - reach) & (y <= north + reach)


def check_degrees(source: Source, crs: CRS, bounds: Sequence[float]) -> None:
    """Refuse coordinates that are said to be degrees and cannot be."""
    if crs.is_geographic and np.abs(bounds).max() > 400:
        raise FloodbookError(
            f"{file_name(source)} is said to be in degrees ({crs_name(crs)}), but spans {_extent(bounds)}. "
            "Give its true CRS as its `crs` setting."
        )


def crs_name(crs: CRS) -> str:
    """A short name, such as EPSG:27700."""
    unnamed = crs.name == "unknown" and crs.coordinate_operation
    return ":".join(crs.to_authority(min_confidence=90) or ()) or (unnamed.method_name if unnamed else crs.name)


@cache
def transformer(start: Any, end: Any) -> Transformer:
    """The thread-safe transformation of x and y, in that order, from one CRS to another."""
    return Transformer.from_crs(CRS(start).to_2d(), CRS(end).to_2d(), always_xy=True)


def surroundings(grid: Grid, crs: Any, reach_m: float) -> tuple[float, float, float, float]:
    """The bounds, in another CRS, of the grid and a margin. Across the antimeridian, every longitude."""
    bounds = np.add(grid.bounds, np.array([-1, -1, 1, 1]) * reach_m / grid.metres_per_unit)
    west, south, east, north = transformer(grid.crs, crs).transform_bounds(*bounds)
    return (west, south, east, north) if west < east else (-180, south, 180, north)


def misses_grid(source: Source, crs: CRS, bounds: Sequence[float], grid: Grid) -> FloodbookError:
    """The refusal of a file that lies elsewhere, with both extents."""
    west, south, east, north = around = surroundings(grid, crs, 0)
    exchanged = bounds[1] <= east and bounds[3] >= west and bounds[0] <= north and bounds[2] >= south
    fix = "It would fit if x and y (longitude and latitude) were exchanged." if exchanged else "Check its `crs`."
    return FloodbookError(
        f"{file_name(source)} has nothing on the DEM: it spans {_extent(bounds)}, and the DEM spans {_extent(around)}, "
        f"both in {crs_name(crs)}. {fix}"
    )


def grid_of(like: Like) -> Grid:
    """The grid to read onto."""
    return like if isinstance(like, Grid) else Grid.of(_flat(like))


def area_of(like: Like) -> np.ndarray:
    """Which cells lie in the area. Those of a Dataset have an elevation, or if it has none, any factor."""
    if isinstance(like, xr.Dataset):
        marks = [like["elevation"]] if "elevation" in like else like.values()
        return reduce(np.logical_or, map(area_of, marks)) if len(marks) else area_of(grid_of(like))
    if isinstance(like, Grid):
        return np.ones(like.shape, bool)
    like = _flat(like)
    return load(like if like.dtype == bool else like.notnull()).transpose("y", "x").to_numpy()


def _flat(like: Any) -> Any:
    """A raster without the dimension that rioxarray gives to a file's single band."""
    return like.squeeze("band", drop=True) if getattr(like, "sizes", {}).get("band") == 1 else like


def raster_like(like: Like, values: Any, name: str, attrs: dict[str, Any] | None = None) -> xr.DataArray:
    """The values as a raster with the very coordinates of `like`, which xarray aligns only if no digit differs."""
    raster = grid_of(like).raster(values, name, attrs)
    return raster if isinstance(like, Grid) else raster.assign_coords(x=like["x"].variable, y=like["y"].variable)


def cells(read: Reader, grid: Grid, dtype: type = np.float32, area: np.ndarray | None = None) -> Any:
    """The whole grid, with NaN outside the `area`: in memory if it is small, and else as a Dask array."""

    def within(window: Window) -> np.ndarray:
        inside = True if area is None else area[window.toslices()]
        return np.where(inside, read(window), np.nan) if np.any(inside) else np.full(grid.part(window).shape, np.nan)

    return grid.from_blocks(within, dtype=dtype).data


def _extent(bounds: Sequence[float]) -> str:
    return "x {0:.8g} to {2:.8g}, y {1:.8g} to {3:.8g}".format(*bounds)
