"""The analysis grid, the DEM's heights on it, and the rasters that were derived from the DEM elsewhere."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import rasterio.crs
import xarray as xr
from affine import Affine
from pydantic import Field
from pyproj import CRS
from rasterio.windows import Window

from floodbook.catalogue import FACTORS
from floodbook.grid import Grid, fitting_cell_size, on_blocks, overview_step, square_cells
from floodbook.io.coordinates import DEGREES, Like, area_of, grid_of, parse_crs, raster_like, transformer
from floodbook.io.files import file_name
from floodbook.io.layers import open_measurements, raster_fills, zeros_within
from floodbook.io.measurements import FILL_VALUES, doubtful, without, zero_fills_edge, zero_stands_apart
from floodbook.io.rasters import Raster
from floodbook.io.sources import Dem, Measurements, Settings, Source, as_source, checked, reading
from floodbook.io.units import DEPTH, HAND, HEIGHT, UPSLOPE_AREA, Quantity
from floodbook.io.vectors import read_area
from floodbook.io.warping import Warped
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError, collected, note
from floodbook.tiles.cells import Cells, kept
from floodbook.tiles.picking import count

BYTES_PER_CELL, BYTES_PER_SQUARE = 6, 18
"""The memory that a study needs: for its masks and its record, which are held whole; and for its network of streams."""
LAZY_CELLS = 2**26
SCALE_TOLERANCE = 0.01
PATCH_CELLS = 8


class _Cells(Settings):
    cell_size: float | None = Field(None, gt=0)


def read_dem(
    path: Any,
    *,
    units: str | None = None,
    cell_size: float | None = None,
    crs: Any = None,
    area: Any = None,
    nodata: float | None = None,
    file_crs: Any = None,
    clip: bool = True,
    like: Like | None = None,
    **settings: Any,
) -> xr.DataArray:
    """Read an elevation model onto the analysis grid, in metres.

    The grid is the file's own where that is projected, north-up, square and true to scale within 1%. Any other file
    is interpolated onto the local UTM zone, or an equal-area projection if it is too wide for one.

    Parameters
    ----------
    path : str or Path
        A raster, a folder of tiles, or a zip or URL of these.
    units : str, optional
        The unit of the file's heights, such as ``"ft"`` or ``"cm"``. By default its tag's, else metres; a file whose
        CRS is in feet must state one.
    cell_size : float, optional
        The side of the grid's cells in metres, by default that of the file's pixels.
    crs : str, int or CRS, optional
        The projection of the grid, which must be true to scale there.
    area : str, Path or GeoDataFrame, optional
        The boundary of the study area, as polygons or a raster of 1 and 0.
    nodata : float, optional
        A value that means "no data", where the file does not say so.
    file_crs : str, int or CRS, optional
        The CRS of the file, where it has none or a wrong one.
    clip : bool
        Whether heights outside `area` are NaN. If not, `area` only tells a fill of 0 from land at 0.
    like : xarray.DataArray, optional
        A raster whose grid to take, in place of `cell_size` and `crs`.
    **settings
        `layer` where the file has several bands or variables, `sha256`, and ``sea=0`` where it gives the sea exactly
        that height. `terrain_factors` then leaves the sea out, and measures heights from it.

    Returns
    -------
    xarray.DataArray
        Float32 heights in metres, with NaN for no data. Those outside `area` travel as the coordinate `surroundings`,
        so that `terrain_factors` can route the water that flows in from there. Over 67 million cells it is lazy, and
        waits in a scratch file: change it with `where` or by indexing, since `.values` is then a copy.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> dem.dims, dem.units, dem.rio.resolution()
    (('y', 'x'), 'm', (300.0, -300.0))
    """
    if "sea_level" in settings:
        raise FloodbookError("'sea_level' is a keyword of fb.terrain_factors, which levels the sea.")
    if like is not None and (cell_size or crs):
        raise FloodbookError("`like` gives the grid its cell size and CRS. Leave it out, or `cell_size` and `crs`.")
    settings |= {"units": units, "nodata": nodata, "crs": file_crs}
    cell_size = checked(_Cells, {"cell_size": cell_size}).cell_size
    with reading(path, Dem, settings, "cell_size area file_crs clip like") as source:
        like = analysis_grid(source, cell_size, crs) if like is None else like
        grid = grid_of(like)
        inside = cache(lambda: read_area(area, grid).to_numpy())
        raster = Raster(source, HEIGHT)
        heights = _heights(raster, grid, None if area is None else inside)
    facts = replace(FACTORS["elevation"], simulated=source.simulated).attrs
    facts |= {"file": raster.name, "stored_units": raster.unit or HEIGHT.unit}
    if source.sea is not None:
        sea = kept(raster.marks(grid, lambda values: values == 0))  # which interpolation blurs along the shore
        heights, facts["sea"] = kept(np.where(sea, np.float32(0), heights)), 0

    def data(values: Cells) -> Any:
        return grid.of_cells(values) if values.size > LAZY_CELLS else np.asarray(values)

    if area is None or not clip:
        return raster_like(like, data(heights), "elevation", facts)
    clipped = np.where(inside(), heights, np.float32(np.nan))
    if not count(~np.isnan(clipped)):
        raise FloodbookError(f"{file_name(source)} has no heights inside `area`. Check that they overlap.")
    return raster_like(like, data(clipped), "elevation", facts).assign_coords(surroundings=(("y", "x"), data(heights)))


def analysis_grid(source: Source, cell_size: float | None = None, crs: Any = None) -> Grid:
    """The DEM's own grid where it is projected, north-up, square and true to scale within 1%; else a local one."""
    raster = Raster(source)
    crs = _choose_crs(raster, crs)
    x, y = transformer(raster.crs, crs).transform(*raster.outline())
    metres = crs.axis_info[0].unit_conversion_factor
    if cell_size:
        size = cell_size / metres
    elif crs == raster.crs.to_2d():
        own = raster.transform
        size = own.a if math.isclose(own.a, abs(own.e), rel_tol=1e-6) and not own.b else abs(own.determinant) ** 0.5
    else:
        size = float(f"{math.sqrt(math.prod(pixel_metres(raster))):.3g}") / metres
    height, width = (math.ceil(np.ptp(values) / size - 0.01) for values in (y, x))
    corner = Affine(size, 0, float(x.min()), 0, -size, float(y.max()))
    code = crs.to_authority(min_confidence=100)
    grid = Grid(rasterio.crs.CRS.from_user_input(":".join(code) if code else crs.to_wkt()), corner, height, width)
    check_cells(height * width, grid.cell_size, raster.name)
    if min(grid.shape) < 3:
        raise FloodbookError(
            f"The grid would have only {grid}. Check `grid.cell_size` (metres) and the CRS of {raster.name}."
        )
    return grid


def _heights(raster: Raster, grid: Grid, area: Callable[[], np.ndarray] | None) -> Cells:
    source = raster.source
    deep = raster.overview < HEIGHT.low  # fills, or the bed of the ocean
    if len(np.setdiff1d(raster.overview[deep], raster.unpack(FILL_VALUES))):
        note(f"Values of {raster.name} under {HEIGHT.low} m are not land, and count as no data.")
    sample = np.where(deep, np.nan, raster.overview)
    fills = raster_fills(raster, sample)
    sample, untold = without(sample, fills, HEIGHT), source.nodata is None and getattr(source, "sea", None) is None
    filled, apart = untold and zero_fills_edge(sample), untold and zero_stands_apart(sample, HEIGHT)
    if filled and area is None:
        raise FloodbookError(
            f"{np.mean(sample == 0):.0%} of {raster.name} is exactly 0, out to its edge, which looks like sea "
            "or fill and would be mapped as flat land. Set `dem.nodata: 0`, or give the study's boundary as `area`. "
            "If it is the sea, set `dem.sea: 0`. If it is land, set `dem.nodata: -9999`."
        )
    if apart and not filled:
        raise doubtful(0, sample, raster.name)
    zeros = zeros_within(raster, grid, area(), rim=2) if filled and area else None
    if zeros is not None and apart and zeros.mean() >= 0.01:
        raise doubtful(0, sample, f"Inside `area`, {raster.name}")
    raster.clean_with(partial(without, fills=np.append(fills, np.zeros(int(filled), np.float32)), quantity=HEIGHT))
    dem = Warped(raster, grid, "cubic").cells("Reading the DEM")
    if zeros is not None:
        dem = kept(np.where(zeros & np.isnan(dem), np.float32(0), dem))
        text = (
            f"In {raster.name}, 0 is taken as no data outside `area` and along its boundary. Inside it, "
            f"{zeros.sum() * grid.cell_km2:,.2f} km² at 0 is kept as land; `dem.nodata: 0` would remove that too."
        )
        note(source.worded(text))
    if not count(~np.isnan(dem)):
        raise FloodbookError(f"{raster.name} has no heights: every cell is nodata. Check the file and `dem.nodata`.")
    return dem


def pixel_metres(raster: Raster) -> tuple[float, float]:
    """The true width and height of a raster's middle pixel."""
    x, y = raster.transform @ (raster.width // 2 + np.array([0, 1, 0]), raster.height // 2 + np.array([0, 0, 1]))
    width, height = _true_metres(raster.crs, x[[0, 0]], y[[0, 0]], x[1:], y[1:])
    return width, height


def _true_metres(crs: CRS, x: np.ndarray, y: np.ndarray, other_x: np.ndarray, other_y: np.ndarray) -> np.ndarray:
    to_degrees = transformer(crs, DEGREES).transform
    return DEGREES.get_geod().inv(*to_degrees(x, y), *to_degrees(other_x, other_y))[2]  # type: ignore[union-attr]


def _scale_error(raster: Raster, crs: CRS) -> float:
    """How far a CRS's lengths are from true ones, at worst, over the raster."""
    if not crs.is_projected:
        return math.inf
    x, y = transformer(raster.crs, crs).transform(*raster.outline(3))
    step = 100 / crs.axis_info[0].unit_conversion_factor
    lengths = [_true_metres(crs, x, y, x + step, y), _true_metres(crs, x, y, x, y + step)]
    return float(np.nan_to_num(np.abs(np.divide(lengths, 100) - 1), nan=math.inf).max())


def _choose_crs(raster: Raster, asked: Any) -> CRS:
    if asked:
        crs = parse_crs(asked, "`grid.crs`").to_2d()
        if _scale_error(raster, crs) > 5 * SCALE_TOLERANCE:
            raise FloodbookError(
                f"`grid.crs`, {asked}, is not a projection whose lengths are true where {raster.name} lies, so slopes "
                "and areas would be wrong. Remove the setting, or give a local projection."
            )
        return crs
    if _scale_error(raster, raster.crs) <= SCALE_TOLERANCE:
        return raster.crs.to_2d()
    middle = raster.transform @ (raster.width / 2, raster.height / 2)
    longitude, latitude = transformer(raster.crs, DEGREES).transform(*middle)
    if abs(latitude) <= 90:
        utm = f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"
        for crs in map(CRS, (utm, f"+proj=laea +lat_0={latitude:.2f} +lon_0={longitude:.2f} +datum=WGS84")):
            if _scale_error(raster, crs) <= SCALE_TOLERANCE:
                return crs
    raise FloodbookError(
        f"No projection is true to scale within 1% over {raster.name}. Check its `crs`; if that is right, "
        "clip it to under 3,000 km across."
    )


def check_cells(cells: int, cell_size: float, name: str) -> None:
    """Refuse a grid that this machine cannot hold. `name` is what gives it its extent."""
    if (needed := _memory_needed(cells, cell_size)) > (memory := memory_bytes()):
        raise FloodbookError(
            f"The grid would have {cells:,} cells of {cell_size:.4g} m and need {needed / 1e9:,.0f} GB. The limit on "
            f"this machine is {int(cells * memory / needed):,} cells. Set `grid.cell_size` to "
            f"{fitting_cell_size(_memory_needed, cells, cell_size, memory)} or more, or clip {name}."
        )


def _memory_needed(cells: float, cell_size: float) -> float:
    return cells * (BYTES_PER_CELL + BYTES_PER_SQUARE / square_cells(cell_size) ** 2)


def land_share(source: Dem, grid: Grid, area: Any = None) -> float:
    """Roughly the share of a grid's cells that have a height and lie in `area`."""
    share = np.mean(~np.isnan(Raster(source).overview))
    return min(share, 1 if area is None else read_area(area, grid.coarser(overview_step(grid, 500))).to_numpy().mean())


def locate(x: float, y: float, crs: Any, like: Like, dem_source: Dem, setting: str = "outlet") -> tuple[float, float]:
    """A point in `crs`, by default the DEM file's, in the grid's CRS. It lands far off if it has no place there."""
    own = parse_crs(crs, f"`{setting}.crs`") if crs else Raster(dem_source).crs
    x, y = np.nan_to_num(transformer(own, grid_of(like).crs).transform(x, y), posinf=-1e15)
    return x, y


def read_hand(path: Any, like: xr.DataArray) -> xr.DataArray:
    """HAND in metres over the whole grid of the DEM `like`. Beside a DEM stored otherwise, it must state its own."""
    metric = HAND.conversion(like.attrs.get("stored_units", "m")) == (1, 0, False)
    source, quantity = as_source(path, Measurements, {}), HAND if metric else replace(HAND, assumed=None)
    return raster_like(
        like, grid_of(like).of_cells(_precomputed(source, like, quantity, least=0)), "hand", FACTORS["hand"].attrs
    )


def read_upslope_area(path: Any, like: xr.DataArray) -> xr.DataArray:
    """Upslope area in km², and at least one cell, over the whole grid of the DEM `like`."""
    source, cell_km2 = as_source(path, Measurements, {}), grid_of(like).cell_km2
    area = _precomputed(source, like, UPSLOPE_AREA, least=cell_km2)
    if count(area >= max(1, 20 * cell_km2)) > count(area >= 0) / 2:
        raise FloodbookError(
            f"By {file_name(source)}, most cells drain 1 km² or more, so it seems to count cells or m². "
            "Set `precomputed.upslope_area.units` to cells or m2."
        )
    return raster_like(like, grid_of(like).of_cells(area), "upslope_area", FACTORS["upslope_area"].attrs)


def _precomputed(source: Measurements, dem: xr.DataArray, quantity: Quantity, least: float) -> Cells:
    """A raster that stands in for routing, with no value under `least`. Only level water is 0 over a wide area."""
    grid = grid_of(dem)
    values = Warped(open_measurements(source, quantity, grid), grid, "linear").cells(f"Reading {file_name(source)}")

    def zero_patches(window: Window, blocks: list[np.ndarray]) -> tuple[int, int, int]:
        """How many patches a block has; how many of them are all 0; and how many of those are not level."""
        height, width = (length // PATCH_CELLS for length in blocks[0].shape)
        heights, own = (
            each[: height * PATCH_CELLS, : width * PATCH_CELLS].reshape(height, PATCH_CELLS, width, PATCH_CELLS)
            for each in (blocks[0], values[window.toslices()])
        )
        zero = ((own == 0) & ~np.isnan(heights)).all(axis=(1, 3))
        return zero.size, zero.sum(), (np.ptp(heights.swapaxes(1, 2)[zero], axis=(1, 2)) > 2).sum()

    if source.nodata is None:
        patches, zero, sloping = np.sum(list(on_blocks(zero_patches, [dem], local=True)), axis=0)
        if sloping > max(zero / 2, patches / 100):
            raise FloodbookError(
                f"{file_name(source)} is 0 over whole hillsides, which looks like a fill for missing data. If it "
                "is, export it with a nodata value; if it is meant, give the file `nodata: -9999`."
            )
    return np.maximum(values, np.float32(least))


def read_modelled_depths(source: Measurements, like: Like, dem_source: Dem) -> xr.DataArray:
    """A hydraulic model's depths in metres. Nodata is dry within the raster's frame, and NaN beyond it or the area."""
    grid = grid_of(like)
    with collected(any_thread=False):  # `read_dem` has noted how it settles the unit
        dem_unit = Raster(dem_source, HEIGHT).unit or HEIGHT.unit
    raster = open_measurements(source, replace(DEPTH, assumed=dem_unit), grid)
    framed = Warped(raster, grid, "nearest", np.ones_like).read_all(bool, np.isfinite) & area_of(like)
    depths = np.maximum(np.nan_to_num(Warped(raster, grid, "linear").read_all()), 0)
    if not depths[framed].any():
        raise FloodbookError(f"{raster.name} has no depth over 0 in the study area. Check its `crs` and `nodata`.")
    return raster_like(like, np.where(framed, depths, np.nan), "depth", {"long_name": "Flood depth", "units": "m"})
