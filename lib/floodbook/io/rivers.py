"""Maps of rivers: how large they say that each is, and the main rivers that a user gives."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.features import rasterize

from floodbook.grid import Grid, cells_of
from floodbook.io.files import file_name
from floodbook.io.sources import Mask, as_source, reading
from floodbook.io.vectors import (
    burn_shapes,
    is_raster,
    open_features,
    place_shapes,
    read_features,
    read_mask,
    read_shapes,
)
from floodbook.messages import FloodbookError, collected
from floodbook.tiles.cells import Cells, kept
from floodbook.tiles.masks import grown
from floodbook.tiles.picking import count

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def width_of_area(km2: np.ndarray) -> np.ndarray:
    """The rough width in metres of a river that drains this area."""
    return 0.7 * np.sqrt(km2)


SIZE_COLUMNS = {
    "upland_skm totdasqkm uparea upstream_area": width_of_area,
    "dscontarea uscontarea": lambda m2: width_of_area(m2 / 1e6),
    "dis_av_cms discharge": lambda m3_per_s: 7 * np.sqrt(m3_per_s),
    "ord_stra strmorder streamorde streamorder stream_order strahler": lambda order: 2.2**order,
    "width width_m": lambda metres: metres,
}
"""The columns that tell a river's size, the best first, and its rough width in metres by hydraulic geometry."""
KNOWN_SHARE = 0.8
"""The share of the rivers' length for which a column needs a value. OpenStreetMap has the widths of only a few."""


COARSE_COLUMNS = ("HYRIV_ID", "UPLAND_SKM")
"""The columns by which HydroRIVERS is known, whose lines were traced on a grid of 500 m."""


def read_coarse(path: Any, grid: Grid) -> Cells | None:
    """The widths along the lines of HydroRIVERS, which may have none here; or None for any other map."""
    if path is None or is_raster(path):
        return None
    with reading(path, Mask, {}) as source, collected(any_thread=False):  # another map is read again, with its notes
        features = open_features(source, grid)
        if not set(COARSE_COLUMNS) <= {str(name).upper() for name in features}:
            return None
        if len(features):
            features = place_shapes(read_features(source, grid), source, grid)
    km2 = features[next(name for name in features if str(name).upper() == COARSE_COLUMNS[1])]
    widths = width_of_area(pd.to_numeric(km2, errors="coerce").fillna(0).clip(0).to_numpy(float))
    return _burn_widths(features.geometry.to_numpy(), widths, grid)


def _burn_widths(shapes: np.ndarray, metres: np.ndarray, grid: Grid) -> Cells:
    largest_last = sorted(zip(shapes, np.clip(metres, 1, 255).round(), strict=True), key=lambda pair: pair[1])
    widths = np.zeros(grid.shape, np.uint8)
    return kept(rasterize(largest_last, out=widths, transform=grid.transform) if largest_last else widths)


def read_rivers(path: Any, grid: Grid) -> tuple[Cells | None, Cells | None]:
    """The cells of mapped rivers that may be main ones; and, if a column tells them apart, their widths up to 255 m.

    Where OpenStreetMap's `waterway` names rivers on the grid, its streams, ditches and canals are left out.
    HydroRIVERS gives widths alone, since its cells are not its rivers'.
    """
    if (widths := read_coarse(path, grid)) is not None:
        return None, widths
    if is_raster(path):
        return cells_of(read_mask(path, grid)), None
    with reading(path, Mask, {}) as source:
        features = place_shapes(read_features(source, grid), source, grid, every_part=True)
    features = features[features.intersects(shapely.box(*grid.bounds))]
    shapes, columns = features.geometry.to_numpy(), {str(name).lower(): features[name] for name in features}
    cells = kept(burn_shapes(shapes, grid))
    for names, width_of in SIZE_COLUMNS.items():
        for name in filter(columns.__contains__, names.split()):
            values = pd.to_numeric(columns[name], errors="coerce").to_numpy(float, na_value=np.nan)
            known, lengths = values > 0, shapely.length(shapes)
            if len(set(values[known])) > 1 and lengths[known].sum() >= KNOWN_SHARE * lengths.sum():
                return cells, _burn_widths(shapes[known], width_of(values[known]), grid)
    if "waterway" in columns and (kinds := columns["waterway"]).isin(["river"]).any():
        cells = kept(burn_shapes(shapes[~kinds.isin(["stream", "brook", "ditch", "drain", "canal"]).to_numpy()], grid))
    return cells, None


class MainRivers(NamedTuple):
    """The `cells` of all given rivers, the `lines` among them within the grid, and the cells of the other `areas`.

    Where the lines may `stray` from the DEM's rivers, only their cells are given.
    """

    cells: Cells
    lines: np.ndarray
    areas: Cells
    stray: bool = False


def read_main_rivers(path: Any, dem: xr.DataArray) -> MainRivers:
    """The main rivers that a user gives, or a refusal if they miss the DEM.

    A polygon's outline counts too, so that one narrower than a cell is not lost. Where the DEM leaves the water out,
    its banks stand in for it.
    """
    grid, name, lines = Grid.of(dem), file_name(as_source(path, Mask, {})), np.array([], object)
    if (widths := read_coarse(path, grid)) is not None:
        areas = widths > 0
    elif is_raster(path):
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
    areas, land = kept(areas), ~np.isnan(cells_of(dem))
    cells = areas | kept(burn_shapes(lines, grid))
    cells = kept(cells | (land & grown(cells & ~land)))
    if not count(cells & land):
        raise FloodbookError(
            f"No river of {name} crosses the DEM where it has heights, so it cannot be `main_rivers`. Check its `crs` "
            "and `where`, or leave it out to have the main rivers found."
        )
    return MainRivers(cells, lines, areas, widths is not None)


def write_rivers(lines: "GeoDataFrame", path: Path, layer: str | None = None) -> None:
    """Write a GeoPackage with a fixed date, so that the same lines give the same bytes and outdate no later step."""
    import pyogrio

    before = pyogrio.get_gdal_config_option("OGR_CURRENT_DATE")
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        lines.to_file(path, layer=layer, VERSION="1.2")  # which older GISs open without a warning
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": before})
