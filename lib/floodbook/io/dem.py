"""The analysis grid, and the DEM's heights on it."""

import math
from functools import partial

import numpy as np
import rasterio.crs
from affine import Affine
from pyproj import CRS

from floodbook.grid import Grid
from floodbook.io import gaps
from floodbook.io.coordinates import DEGREES, parse_crs, transformer
from floodbook.io.measurements import raster_fills, without
from floodbook.io.rasters import Raster
from floodbook.io.sources import Dem
from floodbook.io.units import HEIGHT
from floodbook.io.warping import Warped
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError, collected, note
from floodbook.workflow.study import Study

BYTES_PER_CELL = 45
SCALE_TOLERANCE = 0.01


def analysis_grid(study: Study) -> Grid:
    """The DEM's own grid where it is projected, north-up, square and true to scale within 1%; else a local one."""
    raster = Raster(study.dem)
    crs = _choose_crs(raster, study.grid.crs)
    x, y = transformer(raster.crs, crs).transform(*raster.outline())
    metres = crs.axis_info[0].unit_conversion_factor
    if study.grid.cell_size:
        size = study.grid.cell_size / metres
    elif crs == raster.crs.to_2d():
        own = raster.transform
        size = own.a if math.isclose(own.a, abs(own.e), rel_tol=1e-6) and not own.b else abs(own.determinant) ** 0.5
    else:
        size = float(f"{math.sqrt(math.prod(pixel_metres(raster))):.3g}") / metres
    height, width = (math.ceil(np.ptp(values) / size - 0.01) for values in (y, x))
    corner = Affine(size, 0, float(x.min()), 0, -size, float(y.max()))
    code = crs.to_authority(min_confidence=100)
    grid = Grid(rasterio.crs.CRS.from_user_input(":".join(code) if code else crs.to_wkt()), corner, height, width)
    _check_size(grid, raster.name)
    return grid


def read_dem(study: Study, grid: Grid, rough: bool = False) -> np.ndarray:
    """Heights in metres as float32, with NaN for no data. `rough` takes the nearest pixel instead of interpolating."""
    raster = Raster(study.dem, HEIGHT)
    deep = raster.overview < HEIGHT.low  # fills, or the bed of the ocean
    if len(np.setdiff1d(raster.overview[deep], raster.unpack(gaps.FILL_VALUES))):
        note(f"Values of {raster.name} under {HEIGHT.low} m are not land, and count as no data.")
    sample = np.where(deep, np.nan, raster.overview)
    fills = raster_fills(raster, sample)
    sample, untold = without(sample, fills, HEIGHT), study.dem.nodata is None
    filled, apart = untold and gaps.zero_fills_edge(sample), untold and gaps.zero_stands_apart(sample, HEIGHT)
    if filled and study.area is None:
        raise FloodbookError(
            f"{np.mean(sample == 0):.0%} of {raster.name} is exactly 0, out to its edge, which looks like sea "
            "or fill and would be mapped as flat land. Set `dem.nodata: 0`, or give the study's boundary as `area`. "
            "If it is land, set `dem.nodata: -9999`."
        )
    if apart and not filled:
        raise gaps.doubtful(0, sample, raster.name)
    zeros = _zeros_on_land(raster, study, grid) if filled else None
    if zeros is not None and apart and zeros.mean() >= 0.01:
        raise gaps.doubtful(0, sample, f"Inside `area`, {raster.name}")
    raster.clean_with(partial(without, fills=np.append(fills, np.zeros(int(filled), np.float32)), quantity=HEIGHT))
    dem = Warped(raster, grid, "nearest" if rough else "cubic").read_all()
    if zeros is not None:
        dem[zeros & np.isnan(dem)] = 0
        note(
            f"In {raster.name}, 0 is taken as no data outside `area` and along its boundary. Inside it, "
            f"{zeros.sum() * grid.cell_km2:,.2f} km² at 0 is kept as land; `dem.nodata: 0` would remove that too."
        )
    if np.isnan(dem).all():
        raise FloodbookError(f"{raster.name} has no heights: every cell is nodata. Check the file and `dem.nodata`.")
    return dem


def pixel_metres(raster: Raster) -> tuple[float, float]:
    """The ground width and height of a raster's middle pixel."""
    x, y = raster.transform @ (raster.width // 2 + np.array([0, 1, 0]), raster.height // 2 + np.array([0, 0, 1]))
    width, height = _ground_metres(raster.crs, x[[0, 0]], y[[0, 0]], x[1:], y[1:])
    return width, height


def _ground_metres(crs: CRS, x: np.ndarray, y: np.ndarray, other_x: np.ndarray, other_y: np.ndarray) -> np.ndarray:
    to_degrees = transformer(crs, DEGREES).transform
    return DEGREES.get_geod().inv(*to_degrees(x, y), *to_degrees(other_x, other_y))[2]  # type: ignore[union-attr]


def _scale_error(raster: Raster, crs: CRS) -> float:
    """How far a CRS's lengths are from those on the ground, at worst, over the raster."""
    if not crs.is_projected:
        return math.inf
    x, y = transformer(raster.crs, crs).transform(*raster.outline(3))
    step = 100 / crs.axis_info[0].unit_conversion_factor
    lengths = [_ground_metres(crs, x, y, x + step, y), _ground_metres(crs, x, y, x, y + step)]
    return float(np.nan_to_num(np.abs(np.divide(lengths, 100) - 1), nan=math.inf).max())


def _choose_crs(raster: Raster, asked: str | None) -> CRS:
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
        f"No projection is true to scale within 1% over {raster.name}. Check `dem.crs`; if that is right, "
        "clip the DEM to under 3,000 km across."
    )


def _check_size(grid: Grid, name: str) -> None:
    cells, limit = grid.height * grid.width, min(memory_bytes() // BYTES_PER_CELL, 2**31 - 1)
    if cells > limit:
        raise FloodbookError(
            f"The grid would have {cells:,} cells ({grid}) and need {cells * BYTES_PER_CELL / 1e9:,.0f} GB. The limit "
            f"on this machine is {limit:,} cells. Set `grid.cell_size` to "
            f"{math.ceil(grid.cell_size * math.sqrt(cells / limit) * 1.01)} or more, or clip {name}."
        )
    if min(grid.shape) < 3:
        raise FloodbookError(f"The grid would have only {grid}. Check `grid.cell_size` (metres) and the CRS of {name}.")


def stored_unit(dem: Dem) -> str:
    """The unit that a DEM's heights are stored in."""
    with collected(any_thread=False):  # `read_dem` has said it
        return Raster(dem, HEIGHT).unit or HEIGHT.unit


def _zeros_on_land(raster: Raster, study: Study, grid: Grid) -> np.ndarray:
    """0 is a height inside the area, except along its boundary, which never quite meets the fill."""
    from scipy import ndimage

    from floodbook.io.masks import read_area

    inside = ndimage.minimum_filter(read_area(study, grid), size=5)
    return inside & Warped(raster, grid, "nearest").read_all(bool, lambda values: values == 0)
