"""What lies in each class of a map: land, people, buildings and roads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from floodbook.catalogue import Factor
from floodbook.factors.distance import line_pieces
from floodbook.grid import Grid, each_block, values_at
from floodbook.io.files import file_name, form_of
from floodbook.io.layers import overlapping_sets, read_layer, read_population
from floodbook.io.sources import Mask, Source, reading
from floodbook.io.tables import read_points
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
        Polygons with one column of names, or a raster of codes. Land that lies in two districts counts in both.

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
    grid, things = Grid.of(classes), {}
    people = {} if population is None else {"population": read_population(population, classes)}
    if buildings is not None:
        things["buildings"] = *_building_cells(buildings, grid), 1
    if roads is not None and len(lines := _road_lines(roads, grid)):
        rows, columns, lengths = line_pieces(lines, grid)
        things["road_km"] = rows, columns, lengths * grid.cell_size / 1000

    named = _by_district(classes, districts, people, things)
    by_district = [(WHOLE_AREA, whole := pd.concat(named.values()))]
    if districts is not None:
        for apart in overlapping_sets(districts, grid):  # a cell holds one district, so each set is summed alone
            own = _by_district(classes, apart, people, things)
            named |= {name: sums for name, sums in own.items() if name != NO_DISTRICT}
        by_district += sorted(named.items(), key=lambda item: item[0] == NO_DISTRICT)
    codes = sorted({*CLASS_NAMES, *whole.index.unique("class")})
    by_class = [own.groupby("class").sum().reindex(codes, fill_value=0) for _, own in by_district]
    table = pd.concat(by_class, keys=[name for name, _ in by_district], names=["district", "class"]).reset_index()
    return named_classes(table, classes) if class_meanings(classes) else table


def _by_district(
    classes: xr.DataArray, districts: Any, people: dict[str, xr.DataArray], things: dict[str, Any]
) -> dict[str, pd.DataFrame]:
    """Each district's sums by class. `things` have rows, columns and amounts."""
    grid, zones, names = Grid.of(classes), {"class": classes}, {NO_CODE: NO_DISTRICT}
    if districts is not None:
        zones["district"] = read_layer(districts, grid, kind="class", name="district")
        names |= Factor.named("district", zones["district"].attrs).labels
    rasters = zones | people
    blocks = each_block(list(rasters.values()))
    parts = (_by_zone(dict(zip(rasters, map(np.ravel, own), strict=True)) | {"area_km2": 1}) for _, own in blocks)
    sums = pd.concat(parts).groupby(["district", "class"]).sum()
    table = pd.DataFrame({"area_km2": sums.pop("area_km2") * grid.cell_km2, **sums})
    for name, (rows, columns, amounts) in things.items():
        found = values_at(xr.Dataset(zones), rows, columns)[list(zones)]
        table[name] = _by_zone(dict(found, amount=amounts))["amount"].reindex(table.index, fill_value=0)
    by_code = table.index.get_level_values("district")
    return dict(list(table.groupby(by_code.map(lambda code: names.get(code, str(code))), sort=False)))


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
