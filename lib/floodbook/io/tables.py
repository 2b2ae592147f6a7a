"""Tables from CSV files and workbooks, and the points in them."""

import numpy as np
import pandas as pd
from pyproj import CRS

from floodbook.grid import Grid
from floodbook.io.columns import (
    EASTINGS,
    LATITUDES,
    LONGITUDES,
    NORTHINGS,
    check_decoded,
    match_column,
    need_column,
    pick_rows,
)
from floodbook.io.coordinates import REACH_M, assume_crs, check_degrees, misses_grid, near_grid, settle_crs, transformer
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.sheets import read_rows
from floodbook.io.sources import Source
from floodbook.io.spelling import as_written, coordinates
from floodbook.io.vectors import read_features, shape_column
from floodbook.messages import FloodbookError, note


def read_table(source: Source) -> pd.DataFrame:
    """A table's rows that meet `where`, indexed by their row numbers in the file.

    Cells are as the user wrote them, since only the caller knows whether 1.10 is a number or a name: read each column
    with `numbers`, `dates` or `as_names`.
    """
    return pick_rows(read_rows(source), source)


def read_points(source: Source, grid: Grid) -> pd.DataFrame:
    """Points from a table or a vector file: `x` and `y` in the grid's CRS, then the other columns.

    Points off the grid are kept, unless all of them are over 100 km from it. Rows without a place are dropped.
    """
    table, x, y, crs = _table_points(source, grid) if form_of(source) == "table" else _vector_points(source, grid)
    move = transformer(crs, grid.crs).transform  # given lists, as pyproj warns of an array with one value
    (east, north), swapped = np.array([move(x.tolist(), y.tolist()), move(y.tolist(), x.tolist())])
    if not near_grid(grid, east, north, REACH_M).any():
        raise misses_grid(source, crs, (np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)), grid)
    exchanged = near_grid(grid, swapped[0], swapped[1]).sum()
    if exchanged > 2 * near_grid(grid, east, north).sum():
        raise FloodbookError(
            f"{exchanged:,} points of {file_name(source)} would fit the DEM if x and y (longitude and latitude) were "
            "exchanged. Correct the file, or name the right columns, as in `columns: {x: NAME, y: NAME}`."
        )
    placed = np.isfinite(east) & np.isfinite(north)
    if not placed.all():
        note(f"{(~placed).sum():,} rows of {file_name(source)} have no usable coordinates, and are left out.")
    points = pd.DataFrame({"x": east, "y": north}, index=table.index)
    points = pd.concat([points, table.rename(columns={"x": "x (own)", "y": "y (own)"})], axis=1)[placed]
    points.attrs = table.attrs
    return points


def read_sites(source: Source, grid: Grid) -> pd.DataFrame:
    """As `read_points`, with every other column as the text that the user wrote, to be shown again."""
    sites = read_points(source, grid).reset_index(drop=True)
    check_decoded(sites, source)
    return sites.apply(lambda column: column if column.name in ("x", "y") else as_written(column))


def _vector_points(source: Source, grid: Grid) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, CRS]:
    """Points, with a point inside each line or polygon."""
    features = read_features(source, grid).reset_index(drop=True)
    features = pd.concat(
        [features[features.geom_type != "MultiPoint"], features[features.geom_type == "MultiPoint"].explode()]
    )
    features = features.sort_index(kind="stable").reset_index(drop=True)
    places = features.representative_point()
    return features.drop(columns="geometry"), places.x.to_numpy(), places.y.to_numpy(), features.crs


def _table_points(source: Source, grid: Grid) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, CRS]:
    table = read_table(source)
    crs = settle_crs(source, None) if source.crs else None
    pairs = [(LONGITUDES, LATITUDES), (EASTINGS, NORTHINGS)][:: -1 if crs and crs.is_projected else 1]
    if "x" in source.columns or "y" in source.columns:
        names = [need_column(table, source, "x", pairs[0][0]), need_column(table, source, "y", pairs[0][1])]
    else:
        found = [[match_column(table, source, aliases.split()[0], aliases) for aliases in pair] for pair in pairs]
        names = next(([east, north] for east, north in found if east and north), [])
    if "geometry" in source.columns or (not names and shape_column(table, source)):
        return _vector_points(source, grid)
    if not names:
        check_decoded(table.head(0), source)
        raise FloodbookError(
            f"{file_name(source)} has no coordinates among its columns {listing(table, 30)}. "
            "Name them, as in `columns: {x: NAME, y: NAME}`, or give each row's shape as WKT or GeoJSON."
        )
    x, y = (coordinates(table[name], source).replace([-999, -9999], np.nan).to_numpy() for name in names)
    if np.isnan(x + y).all():
        raise FloodbookError(f"The columns {listing(names)} of {file_name(source)} hold no coordinates. Fill them in.")
    crs = crs or assume_crs(source, grid, x, y)
    check_degrees(source, crs, [np.nanmedian(x), np.nanmedian(y)] * 2)
    return table.drop(columns=names), x, y, crs
