"""What lies in each class of a map: land, people, buildings and roads, and the user's own sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from floodbook.catalogue import Factor
from floodbook.factors.distance import line_pieces
from floodbook.grid import Grid, each_block, same_grid, values_at
from floodbook.io.coordinates import DEGREES, transformer
from floodbook.io.files import file_name, form_of
from floodbook.io.geotiff import class_key
from floodbook.io.layers import read_layer, read_population
from floodbook.io.sources import Mask, Source, reading
from floodbook.io.tables import read_points, read_sites
from floodbook.io.vectors import read_shapes
from floodbook.mapping import CLASS_NAMES, class_meanings, named_classes
from floodbook.messages import FloodbookError, note

WHOLE_AREA, NO_DISTRICT = "whole area", "in no district"
NO_CODE = 2**25  # past every district's code


def exposure_table(
    classes: xr.DataArray, *, population: Any = None, buildings: Any = None, roads: Any = None, districts: Any = None
) -> pd.DataFrame:
    """The area, people, buildings and length of road in each class of a map.

    Parameters
    ----------
    classes : DataArray
        A map of classes, as from `classify_map` or `classify_freeboard`.
    population : path, optional
        A raster of people in each pixel. They are spread evenly within it, so totals are kept on any grid.
    buildings : path or GeoDataFrame, optional
        Footprints or points. A building counts once, at a point inside it.
    roads : path or GeoDataFrame, optional
        Lines.
    districts : path or GeoDataFrame, optional
        Polygons with one column of names, or a raster of codes.

    Returns
    -------
    DataFrame
        The columns `district`, `class` and `area_km2`; and `population`, `buildings` and `road_km`, as far as they
        were given. The first rows are those of the `whole area`, and each district's follow. Classes of freeboard
        add their `name` and their `meaning` in metres.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> fifths = fb.classify_map(1 - dem / dem.max(), "quantile")
    >>> table = fb.exposure_table(fifths)
    >>> (table.area_km2 / table.area_km2.sum()).round(1).tolist()
    [0.2, 0.2, 0.2, 0.2, 0.2]
    """
    grid, zones = Grid.of(classes), {"class": classes}
    if districts is not None:
        zones["district"] = read_layer(districts, grid, kind="class", name="district")
    rasters = zones if population is None else zones | {"population": read_population(population, classes)}
    blocks = each_block(list(rasters.values()))
    parts = (_by_zone(dict(zip(rasters, map(np.ravel, own), strict=True)) | {"area_km2": 1}) for _, own in blocks)
    sums = pd.concat(parts).groupby(["district", "class"]).sum()
    table = pd.DataFrame({"area_km2": sums.pop("area_km2") * grid.cell_km2, **sums})

    def tally(rows: np.ndarray, columns: np.ndarray, amounts: Any) -> pd.Series:
        found = values_at(xr.Dataset(zones), rows, columns)[list(zones)]
        return _by_zone(dict(found, amount=amounts))["amount"].reindex(table.index, fill_value=0)

    if buildings is not None:
        table["buildings"] = tally(*_building_cells(buildings, grid), 1)
    if roads is not None and len(lines := _road_lines(roads, grid)):
        rows, columns, lengths = line_pieces(lines, grid)
        table["road_km"] = tally(rows, columns, lengths * grid.cell_size / 1000)

    by_district = [(WHOLE_AREA, table)]
    if districts is not None:
        names = Factor.named("district", zones["district"].attrs).labels | {NO_CODE: NO_DISTRICT}
        by_district += [(names.get(code, str(code)), own) for code, own in table.groupby("district")]
    codes = sorted({*CLASS_NAMES, *table.index.unique("class")})
    by_class = [own.groupby("class").sum().reindex(codes, fill_value=0) for _, own in by_district]
    table = pd.concat(by_class, keys=[name for name, _ in by_district], names=["district", "class"]).reset_index()
    return named_classes(table, classes) if class_meanings(classes) else table


def site_scores(path: Source, maps: Mapping[str, xr.DataArray]) -> pd.DataFrame:
    """The sites of a file with their own columns, as written; their degrees; each map's value; and their x and y.

    Values are blank off the map. The map `class` gets a `class_name` too, and `trust` is given in words. A column of
    the user's that has one of these names, and other values, gains `_given`.
    """
    grid = same_grid(*maps.values())
    sites = read_sites(path, grid)
    x, y = sites.pop("x").to_numpy(), sites.pop("y").to_numpy()
    rows, columns = grid.cells(x, y)
    on_grid = grid.contains(rows, columns)
    scores = np.full((len(sites), len(maps)), np.nan, np.float32)
    scores[on_grid] = values_at(xr.Dataset(maps), rows[on_grid], columns[on_grid])[list(maps)]
    if blank := int((np.isnan(scores).all(axis=1) & np.isfinite(x)).sum()):
        note(f"{blank:,} of the sites in {file_name(path)} lie off the map, and have no score.")
    degrees = np.round(transformer(grid.crs, DEGREES).transform(x.tolist(), y.tolist()), 7)
    added: dict[str, Any] = dict(zip(("longitude", "latitude"), np.where(np.isfinite(x), degrees, np.nan), strict=True))
    for name, values in pd.DataFrame(scores, columns=list(maps)).items():
        words = {code: word.partition(": ")[0] for code, (word, _) in class_key(maps[str(name)]).items()}
        added[str(name)] = values.map(words) if name == "trust" else values.astype("Int64") if words else values
        added |= {"class_name": values.map(words)} if name == "class" and words else {}
    added |= {"x": x, "y": y}
    sites = sites.rename(columns={"x (own)": "x", "y (own)": "y"})
    for name in {"longitude", "latitude", "x", "y"}.intersection(sites):
        own = pd.to_numeric(sites[name], errors="coerce")
        if own.count() == sites[name].count() and np.allclose(own, added[name], rtol=0, atol=1e-6, equal_nan=True):
            added[name] = own
            del sites[name]
    return sites.join(pd.DataFrame(added), suffixes=("_given", ""))


def _by_zone(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The other columns, summed by district and class over the cells that have a class."""
    cells = pd.DataFrame({"district": np.nan, **columns}).dropna(subset="class").fillna({"district": NO_CODE})
    if (cells["class"] % 1).any():
        raise FloodbookError("Exposure is summed by class, but this map holds scores. Pass it to classify_map first.")
    return cells.astype({"district": int, "class": int}).groupby(["district", "class"]).sum()


def _building_cells(buildings: Any, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    with reading(buildings, Source, {}) as source:
        if form_of(source) == "table":
            x, y = read_points(source, grid)[["x", "y"]].to_numpy().T
        else:
            shapes = read_shapes(source, grid, every_part=False)
            one_each = shapes[~shapes.index.duplicated() | (shapes.geom_type == "Point")]
            x, y = shapely.get_coordinates(one_each.representative_point()).T
    rows, columns = grid.cells(x, y)
    on_grid = grid.contains(rows, columns)
    return rows[on_grid], columns[on_grid]


def _road_lines(roads: Any, grid: Grid) -> np.ndarray:
    with reading(roads, Mask, {}) as source:
        shapes = np.empty(0, object) if form_of(source) == "raster" else read_shapes(source, grid).to_numpy()
    lines = shapes[shapely.get_dimensions(shapes) == 1]
    if not len(lines):
        note(f"{file_name(source)} holds no lines, so the length of road in each class is not given.")
    return lines
