"""Where the rows of a table of samples lie, if it says so."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from floodbook.io.columns import as_text, coordinates
from floodbook.io.coordinates import (
    DEGREES,
    Like,
    assume_crs,
    check_degrees,
    grid_of,
    local_crs,
    looks_like_degrees,
    settle_crs,
    transformer,
)
from floodbook.io.files import file_name, form_of
from floodbook.io.labels import words_of
from floodbook.io.measurements import FILL_VALUES
from floodbook.io.sources import Source
from floodbook.io.tables import coordinate_columns, onto_grid, read_table
from floodbook.io.vectors import open_features, shape_column, table_shapes
from floodbook.messages import FloodbookError, note

_AROUND = r"(point|near|coord\w*|cent\w+|utm|wgs|gps|geo|map|proj\w*|pixel|grid|decimal|deg\w*|dd|m|\d+\w?)"
EAST_NAME, NORTH_NAME = (
    rf"({_AROUND} ?)*({names})( ?{_AROUND})*"
    for names in ("x|lon|lng|long|longitude?|east|eastings?|rechtswert", "y|lat|latitude?|north|northings?|hochwert")
)
"""Headings of coordinates, as words."""
R_NAMES = ["coords.x1", "coords.x2"]
"""As R's sp writes them."""


class Shapes(NamedTuple):
    """Each row's shape, which may be missing, and the CRS that the file states."""

    shapes: np.ndarray
    crs: CRS | None


class Places(NamedTuple):
    """Where each row lies."""

    points: pd.DataFrame | None
    """`x` and `y`, with NaN for a row that has no place; None if no row has one."""
    crs: CRS | None
    """None for plain metres."""
    columns: list[str]
    """The headings that they were read from."""


def read_attributes(source: Source) -> tuple[pd.DataFrame, Shapes | None]:
    """A table's rows or a file's features under their numbers, from 1, and their shapes if any has one."""
    form = form_of(source)
    if form == "raster":
        raise FloodbookError(f"{file_name(source)} is a raster, not a table of samples. Give it as the `inventory`.")
    if form == "table":
        table = read_table(source)
        if not (name := shape_column(table, source)):
            return table, None
        table, found = table.drop(columns=name), Shapes(*table_shapes(table[name], source))
    else:
        features = open_features(source)
        table = pd.DataFrame(features.drop(columns="geometry")).set_axis(features.index + 1).rename(columns=str.strip)
        found = Shapes(features.geometry.to_numpy(), features.crs)
    if not shapely.get_num_coordinates(found.shapes).any():  # Earth Engine's export, unless it is asked for them
        return table, None
    return table, found if form == "table" else found._replace(crs=settle_crs(source, found.crs))


def find_places(
    table: pd.DataFrame, shapes: Shapes | None, source: Source, like: Like | None, factors: Collection[str]
) -> Places:
    """The rows' places in the CRS of `like`, or else in one that is true to scale. `factors` are no coordinates."""
    table = table.drop(columns=[name for name in table if name in factors or is_indicator(table[name])])
    by_shapes = shapes and (shapes.crs or "geometry" in source.columns) and not {"x", "y"} & set(source.columns)
    names = [] if by_shapes else _pair(table, source)
    if names:
        x, y = (coordinates(table[name], source).to_numpy() for name in names)
    elif shapes:
        points = shapely.point_on_surface(shapes.shapes)
        points[shapely.is_empty(points)] = None
        x, y = shapely.get_x(points), shapely.get_y(points)
    else:
        return Places(None, None, [])
    fills = [fill for fill in (*FILL_VALUES, source.nodata) if fill and fill < 0]
    lost = ~np.isfinite(x + y) | np.isin(x, fills) | np.isin(y, fills) | ((x == 0) & (y == 0))
    if lost.all():
        return Places(None, None, [])
    x, y = np.where(lost, np.nan, [x, y])
    own = shapes.crs if shapes and not names else None
    x, y, crs = _projected(x, y, settle_crs(source, own) if source.crs or own else None, source, like)
    points = pd.DataFrame({"x": x, "y": y}, table.index)
    return Places(points.where(np.isfinite(points).all(axis=1)), crs, names)


def is_indicator(column: pd.Series) -> bool:
    """Whether a column holds only 0 and 1, as North and East do where they are classes of aspect."""
    return bool(as_text(column.dropna().head(100)).isin(["0", "1"]).all())


def _pair(table: pd.DataFrame, source: Source) -> list[str]:
    """The columns of coordinates under their usual headings, or else the first that are headed like them."""
    if names := coordinate_columns(table, source):
        return names
    if set(R_NAMES) <= set(table):
        return R_NAMES
    found = [[name for name in table if re.fullmatch(axis, words_of(name))] for axis in (EAST_NAME, NORTH_NAME)]
    found = [[name for name in names if "near" not in words_of(name)] for names in found]  # ArcGIS's nearest feature
    return [names[0] for names in found] if all(found) and len(found[0]) == len(found[1]) else []


def _projected(
    x: np.ndarray, y: np.ndarray, crs: CRS | None, source: Source, like: Like | None
) -> tuple[np.ndarray, np.ndarray, CRS | None]:
    grid = None if like is None else grid_of(like)
    if not (crs or grid or looks_like_degrees(x, y)):
        note(f"{file_name(source)} has no `crs` setting, so its coordinates are taken as metres.")
        return x, y, None
    crs = crs or assume_crs(source, grid, x, y)
    middle = [np.nanmedian(x), np.nanmedian(y)]
    check_degrees(source, crs, middle * 2)
    if grid:
        return *onto_grid(source, grid, x, y, crs), CRS(grid.crs)
    if not abs(transformer(crs, DEGREES).transform(*middle)[1]) <= 90:
        raise FloodbookError(
            f"The points of {file_name(source)}, around x {middle[0]:.8g}, y {middle[1]:.8g}, are not on the Earth. "
            "Check its `crs`, and whether x and y (longitude and latitude) are exchanged."
        )
    local = local_crs(crs, x, y)
    return *transformer(crs, local).transform(x, y), local
