"""Points, lines and polygons."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from floodbook.grid import Grid
from floodbook.io.columns import check_encoding, need_column, pick_rows, told_apart
from floodbook.io.coordinates import (
    REACH_M,
    assume_crs,
    check_degrees,
    misses_grid,
    settle_crs,
    surroundings,
    transformer,
)
from floodbook.io.files import EXTENSIONS, check_unzipped_size, file_name, find_files, form_of, listing
from floodbook.io.sheets import read_rows
from floodbook.io.sources import Source
from floodbook.io.spelling import SHAPE, as_names, unreadable
from floodbook.messages import FloodbookError, note

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

SHAPES_LIMIT_GB = 2


def read_shapes(source: Source, grid: Grid) -> "GeoDataFrame":
    """As `place_shapes`, but with every part of each feature: one river may be a polygon and the line that feeds it."""
    return place_shapes(read_features(source, grid), source, grid, every_part=True)


def holds_shapes(source: Source) -> bool:
    """Whether a source is a vector file, or a table with lines or polygons as WKT or GeoJSON."""
    if (form := form_of(source)) != "table" or "x" in source.columns:
        return form == "vector"
    table = read_rows(source)
    name = shape_column(table, source)
    return bool(name and table[name].str.contains("line|polygon", case=False).any())


def shape_column(table: pd.DataFrame, source: Source) -> str | None:
    """The column that holds shapes as text, whatever its name."""
    if "geometry" in source.columns:
        return need_column(table, source, "geometry")
    found = [name for name in table if any(SHAPE.match(str(cell)) for cell in table[name].dropna().head(20))]
    if len(found) > 1:
        raise FloodbookError(
            f"{file_name(source)} has shapes in the columns {listing(found)}. "
            f"Choose one, as in `columns: {{geometry: {found[0]}}}`."
        )
    return found[0] if found else None


def read_features(source: Source, grid: Grid | None = None) -> "GeoDataFrame":
    """The features that have a shape and meet `where`, in their own CRS. KML folders are named in `folder`.

    A table's shapes are WKT, EWKT or GeoJSON. If they are projected and name no CRS, they may be in that of `grid`.
    """
    path = find_files(source, "vector", "table")[0]
    is_table = path.suffix.lower() in EXTENSIONS["table"].split()
    features = _read_table(source, grid) if is_table else _read_file(source, path)
    blank = shapely.is_missing(features.geometry.array) | features.is_empty.to_numpy()
    if blank.all():
        raise FloodbookError(f"{file_name(source)} holds no shapes. Check the file and its `layer`.")
    if blank.any():
        note(f"{blank.sum():,} features of {file_name(source)} have no shape, and are left out.")
    features = features[~blank].set_crs(settle_crs(source, features.crs), allow_override=True)
    check_degrees(source, features.crs, features.total_bounds)
    return features


def place_shapes(features: "GeoDataFrame", source: Source, grid: Grid, every_part: bool = False) -> "GeoDataFrame":
    """The valid, flat, single-part shapes within 100 km of the grid, in its CRS. The index numbers the features.

    Lines and points that share a feature with a polygon, as clipping leaves them, go; so do points that share a line's.
    """
    shapes, around = features.geometry.to_numpy(), shapely.box(*surroundings(grid, features.crs, REACH_M))
    if features.crs.is_geographic and features.total_bounds[2] > 180:
        around = shapely.union(around, shapely.transform(around, lambda points: np.add(points, [360, 0])))
    near = shapely.intersects(shapely.envelope(shapes), around)
    shapes = shapely.make_valid(shapely.force_2d(shapes[near]), method="structure", keep_collapsed=False)
    crossing = ~shapely.contains(around, shapely.envelope(shapes))
    shapes[crossing] = shapely.intersection(shapes[crossing], around)  # a projection folds what is far away
    if features.crs != grid.crs:
        shapes = shapely.segmentize(shapes, 0.01 if features.crs.is_geographic else 1000)  # long edges bend
        shapes = shapely.transform(shapes, transformer(features.crs, grid.crs).transform, interleaved=False)
    parts, owners = shapes, np.flatnonzero(near)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():  # collections hold multi-parts
        parts, places = shapely.get_parts(parts, return_index=True)
        owners = owners[places]
    is_main = shapely.get_dimensions(parts) == shapely.get_dimensions(features.geometry.array)[owners]
    kept = ~shapely.is_empty(parts) & (is_main | every_part)
    placed = features.iloc[owners[kept]].set_geometry(list(parts[kept]), crs=grid.crs)
    if placed.empty:
        raise misses_grid(source, features.crs, features.total_bounds, grid)
    return placed


def _read_table(source: Source, grid: Grid | None) -> "GeoDataFrame":
    import geopandas

    table = pick_rows(read_rows(source), source)
    name = shape_column(table, source)
    if name is None:
        raise FloodbookError(
            f"{file_name(source)} has no shapes, as WKT or GeoJSON, in its columns {listing(table, 30)}. "
            "Export it with its geometry, or as a GeoPackage."
        )
    text = as_names(table[name]).mask(lambda text: text.str.fullmatch("(?i)na|nan|null|none"))
    shapes = np.array([_shape(cell) if isinstance(cell, str) else shapely.Point() for cell in text], object)
    if len(wrong := text[shapely.is_missing(shapes)]):
        raise unreadable(wrong.str.slice(0, 60), source, "whole WKT or GeoJSON with straight edges")
    codes = text.str.extract(r'(?i)(?:^SRID=|"crs"\s*:[^}]*EPSG:+)([1-9]\d*)')[0].dropna().unique()
    if len(codes) > 1:
        raise FloodbookError(f"The shapes of {file_name(source)} are in EPSG {listing(codes)}. Export them in one CRS.")
    x, y = shapely.get_coordinates(shapely.centroid(shapes)).T
    features = geopandas.GeoDataFrame(table.drop(columns=name), geometry=shapes)
    if len(codes):
        features = features.set_crs(settle_crs(source, f"EPSG:{codes[0]}"))
    elif len(x) and not source.crs:
        features = features.set_crs(assume_crs(source, grid, x, y))
    features.attrs = table.attrs
    return features


def _shape(text: str) -> shapely.Geometry | None:
    read = shapely.from_geojson if text.startswith("{") else shapely.from_wkt
    try:
        return read(re.sub(r"(?i)^SRID=\d+;", "", text).replace("\xa0", " "), on_invalid="fix")
    except NotImplementedError:  # curves
        return None


def _read_file(source: Source, path: Path) -> "GeoDataFrame":
    import pyogrio.errors

    _check_file(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on measured or unclosed shapes, which are mended
            return _read_layers(source, path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        mend = "Name its `encoding`, or export" if isinstance(error, UnicodeError) else "Export"
        raise FloodbookError(
            f"{file_name(source)} cannot be read as points, lines or polygons ({error}). {mend} it as a GeoPackage."
        ) from error


def _check_file(path: Path) -> None:
    if path.stat().st_size > SHAPES_LIMIT_GB * 1e9:
        raise FloodbookError(f"{path.name} is over the limit of {SHAPES_LIMIT_GB} GB for shapes. Clip it to the area.")
    if path.suffix.lower() == ".kmz" and path.read_bytes()[:2] == b"PK":
        check_unzipped_size(path, SHAPES_LIMIT_GB)
    for part in (".shx", ".dbf") if path.suffix.lower() == ".shp" else ():
        if not (path.with_suffix(part).exists() or path.with_suffix(part.upper()).exists()):
            raise FloodbookError(
                f"{path.name} lacks its {part} file. A shapefile is several files: copy them all to {path.parent}."
            )


def _read_layers(source: Source, path: Path) -> "GeoDataFrame":
    import pyogrio

    layers = {number: name for number, (name, geometry) in enumerate(pyogrio.list_layers(path)) if geometry}
    chosen = {number: name for number, name in layers.items() if source.layer in (None, name)}
    is_kml = path.suffix.lower() in (".kml", ".kmz")
    if len(chosen) > 1 and path.suffix.lower() == ".gpx":  # which always has five layers
        chosen = {n: name for n, name in chosen.items() if len(pyogrio.read_dataframe(path, layer=n, max_features=1))}
    if not chosen or (len(chosen) > 1 and not is_kml):
        names = listing(layers.values()) or "(none)"
        raise FloodbookError(f"{file_name(source)} has the layers {names}. Name one of them in `layer`.")
    if path.suffix.lower() == ".shp" and (source.encoding or pyogrio.read_info(path)["encoding"] != "UTF-8"):
        return pick_rows(_read_undeclared(source, path), source)
    parts = [pyogrio.read_dataframe(path, layer=number, on_invalid="fix") for number in chosen]
    if is_kml:
        parts = [part.assign(folder=name) for part, name in zip(parts, chosen.values(), strict=True)]
    features = pd.concat(parts, ignore_index=True)
    for name in features.columns[features.dtypes == np.dtype(object)]:  # GeoJSON's lists cannot be compared
        features[name] = features[name].map(
            lambda cell: str(cell) if isinstance(cell, np.ndarray | list | dict) else cell
        )
    return pick_rows(features, source)


def _read_undeclared(source: Source, path: Path) -> "GeoDataFrame":
    """A shapefile whose text is in `encoding`, or else in UTF-8. GDAL would guess, and drop bytes that do not fit."""
    import pyogrio

    def decode(text: str) -> str:
        return text.encode("latin-1").decode(source.encoding or "utf-8", "replace")

    check_encoding(source)
    features = pyogrio.read_dataframe(path, encoding="ISO-8859-1", on_invalid="fix")  # a character for each byte
    for name in features.select_dtypes("str"):
        features[name] = features[name].map(decode, na_action="ignore")
    return features.set_axis(told_apart(map(decode, features)), axis=1)
