"""Points, lines and polygons, and the cells that they or a raster's values mark."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import ArrayLike
from pyproj import CRS
from rasterio.features import rasterize

from floodbook.grid import Grid, same_grid
from floodbook.io.columns import SHAPE, as_names, check_encoding, need_column, pick_rows, told_apart, unreadable
from floodbook.io.coordinates import (
    REACH_M,
    Like,
    area_of,
    assume_crs,
    check_degrees,
    grid_of,
    misses_grid,
    raster_like,
    settle_crs,
    surroundings,
    transformer,
)
from floodbook.io.files import EXTENSIONS, check_unzipped_size, file_name, find_files, form_of, listing
from floodbook.io.rasters import Raster
from floodbook.io.sheets import read_rows
from floodbook.io.sources import Above, Mask, Source, as_source, reading
from floodbook.messages import FloodbookError, note

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

SHAPES_LIMIT_GB = 2


def read_shapes(
    path: Any, like: Like, *, where: str | None = None, every_part: bool = True, **settings: Any
) -> "GeoSeries":
    """Read points, lines or polygons into the CRS of a raster.

    Parameters
    ----------
    path : str, Path or GeoDataFrame
        A vector file, a table with WKT or GeoJSON, or a zip or URL of one.
    like : xarray.DataArray
        A raster on the analysis grid, such as the DEM. Shapes over 100 km from it are left out.
    where : str, optional
        An SQL condition that picks features, such as ``"name = 'Ouse'"``.
    every_part : bool
        Whether to keep the lines and points that share a feature with a polygon, as a river may.
    **settings
        `crs` where the file has none or a wrong one, `layer` where it has several, and `encoding`.

    Returns
    -------
    geopandas.GeoSeries
        Valid, flat shapes of one part each. The index numbers the features that they came from.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> roads = fb.read_shapes(fb.demo_file("roads.geojson"), like=dem)
    >>> set(roads.geom_type), roads.crs == dem.rio.crs
    ({'LineString'}, True)
    """
    with reading(path, Mask, settings | {"where": where}, "every_part") as source:
        if form_of(source) == "raster":
            raise FloodbookError(f"{file_name(source)} is a raster, not shapes. Read it with fb.read_mask.")
        if source.values:
            raise FloodbookError(
                f"`values` is for rasters, and {file_name(source)} holds shapes. Pick them with `where`."
            )
        grid = grid_of(like)
        return place_shapes(read_features(source, grid), source, grid, every_part).geometry


def read_mask(path: Any, like: Like, *, values: Any = None, where: str | None = None, **settings: Any) -> xr.DataArray:
    """Read the cells that shapes or a raster mark, such as rivers or permanent water.

    Parameters
    ----------
    path : str, Path, GeoDataFrame or xarray.DataArray
        Shapes mark the cells on their lines and points, and those whose centres lie in their polygons. A raster marks
        those among its `values`. A mask that lies on the grid already is checked and returned.
    like : xarray.DataArray
        A raster on the analysis grid, such as the DEM.
    values : list or dict, optional
        A raster's values that count, or ``{"above": 75}``. A raster of 0 and one other value needs none.
    where : str, optional
        An SQL condition that picks features.
    **settings
        `crs` and `nodata` where the file lacks them, `layer` where it has several, and `encoding`.

    Returns
    -------
    xarray.DataArray
        True or false in every cell of the grid, even where `like` is NaN.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> forest = fb.read_mask(fb.demo_file("land_cover.tif"), like=dem, values=[41, 42])
    >>> forest.dtype, forest.shape == dem.shape
    (dtype('bool'), True)
    """
    with reading(path, Mask, settings | {"values": values, "where": where}) as source:
        grid = grid_of(like)
        if form_of(source) == "raster":
            return raster_like(like, _marked_cells(source, grid), "mask")
        return raster_like(like, burn_shapes(read_shapes(source, grid), grid), "mask")


def read_area(path: Any, like: Like) -> xr.DataArray:
    """As `read_mask`, for a study's boundary: shapes must be polygons, and what lies beyond the grid is noted."""
    with reading(path, Mask, {}) as source:
        if form_of(source) == "raster":
            return read_mask(source, like)
        return raster_like(like, read_cover(source, grid_of(like), whole=True), "area")


def is_raster(path: Any) -> bool:
    """Whether something that `read_mask` takes is cells, and not shapes."""
    return form_of(as_source(path, Mask, {})) == "raster"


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


def read_features(source: Source, grid: Grid | None = None, whole: bool = False) -> "GeoDataFrame":
    """The features that have a shape and meet `where`, in their own CRS. KML folders are named in `folder`.

    A table's shapes are WKT, EWKT or GeoJSON. If they are projected and name no CRS, they may be in that of `grid`.
    If the file is wanted `whole`, features with no shape stay.
    """
    features = open_features(source, grid)
    blank = shapely.is_missing(features.geometry.array) | features.is_empty.to_numpy()
    if blank.all():
        raise FloodbookError(f"{file_name(source)} holds no shapes. Check the file and its `layer`.")
    if blank.any() and not whole:
        note(f"{blank.sum():,} features of {file_name(source)} have no shape, and are left out.")
    features = features[~blank | whole].set_crs(settle_crs(source, features.crs), allow_override=True)
    check_degrees(source, features.crs, features.total_bounds)
    return features


def open_features(source: Source, grid: Grid | None = None) -> "GeoDataFrame":
    """The features that meet `where` as the file has them, with or without a shape or a CRS."""
    if source.data is not None:
        return _read_frame(source)
    path = find_files(source, "vector", "table")[0]
    return _read_table(source, grid) if path.suffix.lower() in EXTENSIONS["table"].split() else _read_file(source, path)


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


def _read_frame(source: Source) -> "GeoDataFrame":
    features = source.data.to_frame("geometry") if source.data.ndim == 1 else source.data
    if features.active_geometry_name != "geometry":
        features = features.drop(columns="geometry", errors="ignore").rename_geometry("geometry")
    return pick_rows(_comparable(features.reset_index(drop=True).rename(columns=str)), source)


def _comparable(features: "GeoDataFrame") -> "GeoDataFrame":
    """The features with text for lists, which GeoJSON may hold."""
    for name in features.columns[features.dtypes == np.dtype(object)]:
        features[name] = features[name].map(
            lambda cell: str(cell) if isinstance(cell, np.ndarray | list | dict) else cell
        )
    return features


def _read_table(source: Source, grid: Grid | None) -> "GeoDataFrame":
    import geopandas

    table = pick_rows(read_rows(source), source)
    name = shape_column(table, source)
    if name is None:
        raise FloodbookError(
            f"{file_name(source)} has no shapes, as WKT or GeoJSON, in its columns {listing(table, 30)}. "
            "Export it with its geometry, or as a GeoPackage."
        )
    shapes, crs = table_shapes(table[name], source)
    x, y = shapely.get_coordinates(shapely.centroid(shapes)).T
    features = geopandas.GeoDataFrame(table.drop(columns=name), geometry=shapes)
    if crs:
        features = features.set_crs(crs)
    elif len(x) and not source.crs:
        features = features.set_crs(assume_crs(source, grid, x, y))
    features.attrs = table.attrs
    return features


def table_shapes(column: pd.Series, source: Source) -> tuple[np.ndarray, CRS | None]:
    """The shapes of a column of WKT, EWKT or GeoJSON, empty for a blank, and their CRS if they name one."""
    text = as_names(column).mask(lambda text: text.str.fullmatch("(?i)na|nan|null|none"))
    bare = text.fillna("POINT EMPTY").str.replace(r"(?i)^SRID=\d+;|\xa0", " ", regex=True)
    shapes, is_json = np.full(len(bare), None), bare.str.startswith("{")
    is_wkt = ~is_json & ~bare.str.contains("(?i)curve|circular|surface")  # Shapely has no curves
    for rows, read in ((is_json, shapely.from_geojson), (is_wkt, shapely.from_wkt)):
        shapes[rows] = read(bare[rows].to_numpy(object), on_invalid="fix")
    if len(wrong := text[shapely.is_missing(shapes)]):
        raise unreadable(wrong.str.slice(0, 60), source, "whole WKT or GeoJSON with straight edges")
    codes = text.str.extract(r'(?i)(?:^SRID=|"crs"\s*:[^}]*EPSG:+)([1-9]\d*)')[0].dropna().unique()
    if len(codes) > 1:
        raise FloodbookError(f"The shapes of {file_name(source)} are in EPSG {listing(codes)}. Export them in one CRS.")
    return shapes, settle_crs(source, f"EPSG:{codes[0]}") if len(codes) else None


def _read_file(source: Source, path: Path) -> "GeoDataFrame":
    import pyogrio.errors

    _check_file(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on measured or unclosed shapes, which are fixed
            return _read_layers(source, path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        fix = "Name its `encoding`, or export" if isinstance(error, UnicodeError) else "Export"
        raise FloodbookError(
            f"{file_name(source)} cannot be read as points, lines or polygons ({error}). {fix} it as a GeoPackage."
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
    return pick_rows(_comparable(pd.concat(parts, ignore_index=True)), source)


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


def burn_shapes(shapes: ArrayLike, grid: Grid) -> np.ndarray:
    """The cells on lines or points, or with their centres in polygons, all in the grid's CRS."""
    shapes = np.asarray(shapes)
    shapes = shapes[shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds))]
    if not shapes.size:
        return np.zeros(grid.shape, bool)
    return rasterize(shapes, grid.shape, transform=grid.transform, dtype="uint8").view(bool)


def read_cover(source: Mask, grid: Grid, whole: bool = False) -> np.ndarray:
    """The cells inside polygons, or where a raster has data or `values`. `whole` notes what lies beyond the grid."""
    if form_of(source) == "raster":
        if source.values or source.data is not None:
            return _marked_cells(source, grid)
        return Raster(source).marks(grid)
    shapes = read_shapes(source, grid)
    polygons = shapes[shapes.geom_type == "Polygon"]
    if polygons.empty:
        raise FloodbookError(f"{file_name(source)} must hold polygons, but has only lines or points. Convert them.")
    cells = burn_shapes(polygons, grid)
    if not cells.any():
        raise misses_grid(source, shapes.crs, shapes.total_bounds, grid)
    beyond = 1 - polygons.clip_by_rect(*grid.bounds).area.sum() / polygons.area.sum()
    if whole and beyond > 0.01:
        note(f"At least {beyond:.0%} of {file_name(source)} lies beyond the DEM, and is not mapped.")
    return cells


def values_found(values: np.ndarray) -> str:
    """A raster's values, for a message."""
    found = np.unique(values[~np.isnan(values)]).tolist()
    text = f"values from {found[0]:g} to {found[-1]:g}" if len(found) > 20 else f"the values {listing(found, 20)}"
    return (text + (" and nodata" if np.isnan(values).any() else "")) if found else "only nodata"


def _marked_cells(source: Mask, grid: Grid) -> np.ndarray:
    """The cells among a raster's `values`. Without those, it must hold one value beside 0."""
    if (mask := source.data) is not None:
        if mask.dtype != bool or source.values:
            raise FloodbookError("A mask must be true or false in each cell. Make one as in `raster == 1`.")
        same_grid(grid.raster(np.broadcast_to(False, grid.shape)), mask)
        return area_of(mask)
    raster, rule, seen = Raster(source), source.values, set[float]()

    def marked(values: np.ndarray) -> np.ndarray:
        if isinstance(rule, Above):
            return raster.over(values, rule.above)
        if rule:
            return np.isin(values, np.array(rule, np.float32))
        cells = np.abs(values) > 0
        seen.update((values[cells].min(), values[cells].max()) if cells.any() else ())
        if len(seen) > 1:
            raise FloodbookError(
                f"{raster.name} holds {values_found(np.append(raster.overview, values))}. Say which of them count, as "
                "in `values: [1]` or `values: {above: 75}`."
            )
        return cells

    cells = raster.marks(grid, marked)
    if rule and not cells.any():
        note(f"No cell of {raster.name} on the DEM is among its `values`. It holds {values_found(raster.overview)}.")
    return cells
