"""The named roads, rivers, districts and sites by which a reader finds a place on a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely

from floodbook.grid import Grid
from floodbook.io.columns import as_names, plain
from floodbook.io.coordinates import Like, grid_of
from floodbook.io.files import file_name, form_of
from floodbook.io.rivers import write_rivers
from floodbook.io.sources import Layer, Mask, Source, reading
from floodbook.io.tables import read_sites
from floodbook.io.vectors import holds_shapes, place_shapes, read_features
from floodbook.messages import collected, note

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

NAMES = "name nom nombre nome naam nama tên название имя 名称 名前 이름 الاسم नाम ชื่อ"
OTHER_NAMES = "site place label title street road river ref id"


def read_landmarks(
    like: Like, *, rivers: Any = None, roads: Any = None, railways: Any = None, districts: Any = None, sites: Any = None
) -> "GeoDataFrame":
    """Read the lines and points that show a map's reader where they are, with their names.

    Names come from a column called `name` or the like, or from the one that a source's `columns: {name: ...}` gives.
    A raster is passed over.

    Parameters
    ----------
    like : xarray.DataArray
        A raster on the analysis grid, such as the DEM. Shapes are cut to its bounds.
    rivers, roads, railways, districts : str, Path or GeoDataFrame, optional
        Lines, or polygons, whose outlines are taken.
    sites : str, Path or GeoDataFrame, optional
        Points or a table of them; or lines and polygons, whose outlines are taken.

    Returns
    -------
    geopandas.GeoDataFrame
        The `kind` ("river", "road", "railway", "district", "site" or "site outline"), the `name`, which may be "",
        and the `geometry`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> landmarks = fb.read_landmarks(dem, roads=fb.demo_file("roads.geojson"), railways=fb.demo_file("railway.shp"))
    >>> sorted(set(landmarks.kind))
    ['railway', 'road']
    """
    from geopandas import GeoDataFrame

    grid, tables = grid_of(like), [pd.DataFrame({"kind": [], "name": [], "geometry": []}, dtype=object)]
    given = {"district": districts, "river": rivers, "railway": railways, "road": roads, "site": sites}
    for kind, path in given.items():
        if path is not None:
            with reading(path, {"district": Layer, "site": Source}.get(kind, Mask), {}) as source:
                tables += [] if form_of(source) == "raster" else [_landmarks(kind, source, grid)]
    return GeoDataFrame(pd.concat(tables, ignore_index=True), crs=grid.crs)


def write_landmarks(landmarks: "GeoDataFrame", path: Path) -> None:
    """Write a GeoPackage with a layer for each kind."""
    for kind, own in landmarks.groupby("kind", sort=False):
        write_rivers(own.reset_index(drop=True), path, layer=kind)


def name_column(table: pd.DataFrame, chosen: str | None = None) -> str | None:
    """The column that is `chosen`, or else the one that most likely holds names.

    >>> name_column(pd.DataFrame(columns=["FID", "ref", "FULLNAME"]))
    'FULLNAME'
    """
    columns = {plain(column): column for column in reversed(table.columns)}
    partly = (key for key in reversed(columns) if any(word in key for word in ("name", *NAMES.split()[9:])))
    wanted = [plain(chosen or "name"), *NAMES.split(), *partly, *OTHER_NAMES.split()]
    return next((columns[key] for key in wanted if key in columns), None)


def _landmarks(kind: str, source: Source, grid: Grid) -> pd.DataFrame:
    with collected(any_thread=False):  # whatever uses the file in the study says all this
        if kind == "site" and not holds_shapes(source):
            table = read_sites(source, grid).dropna(subset="x")
            table["geometry"] = shapely.points(table.pop("x"), table.pop("y"))
        else:
            table = place_shapes(read_features(source, grid), source, grid)
    column = name_column(table, source.columns.get("name") or getattr(source, "field", None))
    column = column or (table.columns[0] if kind == "site" and table.shape[1] > 1 else None)
    names = as_names(table[column]).fillna("").to_numpy(object) if column else np.full(len(table), "", object)
    if (garbled := np.array(["�" in name for name in names], bool)).any():
        note(f"{garbled.sum():,} names in {file_name(source)} are not UTF-8, so maps omit them. Give its `encoding`.")
    shapes = np.asarray(table["geometry"], object)
    shapes = np.where(shapely.get_dimensions(shapes) == 2, shapely.boundary(shapes), shapes)
    parts, owners = shapely.get_parts(shapely.clip_by_rect(shapes, *grid.bounds), return_index=True)
    is_line = shapely.get_dimensions(parts) == 1
    kinds = np.where(is_line, "site outline", kind) if kind == "site" else kind
    found = pd.DataFrame({"kind": kinds, "name": np.where(garbled, "", names)[owners], "geometry": parts})
    return found[~shapely.is_empty(parts) & (is_line | (kind == "site"))]
