"""Maps of rivers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely
import xarray as xr
from scipy import ndimage

from floodbook.grid import Grid
from floodbook.io.files import file_name
from floodbook.io.sources import Mask, as_source
from floodbook.io.vectors import burn_shapes, is_raster, read_mask, read_shapes
from floodbook.messages import FloodbookError

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


class MainRivers(NamedTuple):
    """The `cells` of all given rivers, the `lines` among them within the grid, and the cells of the other `areas`."""

    cells: np.ndarray
    lines: np.ndarray
    areas: np.ndarray


def read_main_rivers(path: Any, dem: xr.DataArray) -> MainRivers:
    """The main rivers that a user gives, or a refusal if they miss the DEM.

    A polygon's outline counts too, so that one narrower than a cell is not lost. Where the DEM leaves the water out,
    its banks stand in for it.
    """
    grid, name, lines = Grid.of(dem), file_name(as_source(path, Mask, {})), np.array([], object)
    if is_raster(path):
        areas = read_mask(path, grid).to_numpy()
    else:
        shapes = read_shapes(path, grid).to_numpy()
        dimensions = shapely.get_dimensions(shapes)
        if not dimensions.any():
            raise FloodbookError(f"`main_rivers` must be lines or polygons, but {name} has only points.")
        polygons = shapes[dimensions == 2]
        areas = burn_shapes(np.append(polygons, shapely.boundary(polygons)), grid)
        parts = shapely.get_parts(shapely.intersection(shapes[dimensions == 1], shapely.box(*grid.bounds)))
        lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(parts[shapely.length(parts) > 0])))
    cells, land = areas | burn_shapes(lines, grid), dem.notnull().to_numpy()
    if (missing := cells & ~land).any():
        cells |= land & ndimage.binary_dilation(missing)
    if not (cells & land).any():
        raise FloodbookError(
            f"No river of {name} crosses the DEM where it has heights, so it cannot be `main_rivers`. Check its `crs` "
            "and `where`, or leave it out to have the main rivers found."
        )
    return MainRivers(cells, lines, areas)


def write_rivers(lines: "GeoDataFrame", path: Path) -> None:
    """Write a GeoPackage with a fixed date, so that the same lines give the same bytes and outdate no later step."""
    import pyogrio

    before = pyogrio.get_gdal_config_option("OGR_CURRENT_DATE")
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        lines.to_file(path)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": before})
