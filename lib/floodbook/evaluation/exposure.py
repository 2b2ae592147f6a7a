"""What lies in each class of a map: land, people, buildings and roads, and the user's own sites."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from floodbook.factors.distance import line_pieces
from floodbook.grid import BLOCK, Grid
from floodbook.io.coordinates import misses_grid, surroundings, transformer
from floodbook.io.files import file_name, form_of
from floodbook.io.geotiff import NO_CLASS, overview_step, read_overview, read_raster
from floodbook.io.layers import OpenLayer, open_layer
from floodbook.io.measurements import open_population
from floodbook.io.sources import Source
from floodbook.io.tables import read_points, read_sites
from floodbook.io.vectors import place_shapes, read_features, read_shapes
from floodbook.mapping import CLASS_NAMES
from floodbook.messages import FloodbookError, note, progress
from floodbook.parallel import thread_map
from floodbook.workflow.study.schema import Study

WHOLE_AREA, NO_DISTRICT = "whole area", "in no district"
NO_CODE = 2**25  # past every district's code
COVER_SIDE = 300

Points = tuple[np.ndarray, np.ndarray, np.ndarray]
"""x and y in the grid's CRS, and the amount at each."""


def exposure_table(study: Study, grid: Grid, classes_path: Path) -> pd.DataFrame:
    """Area, people, buildings and road length in each class, as far as the study has them.

    The first five rows are the `whole area`'s; each district's follow. People are spread evenly within each pixel of
    their raster, so totals are kept on any grid. A building counts once, at a point inside it.
    """
    exposure = study.exposure
    zones = _Zones(grid, classes_path, open_layer(exposure.districts, grid, "class") if exposure.districts else None)
    sums = {"area_km2": _total(zones.cells, grid.blocks()) * grid.cell_km2}
    if exposure.population:
        people = _People(exposure.population, grid, classes_path)
        sums["population"] = _total(lambda corner: zones.tally(*people.points(corner)), people.corners)
    if exposure.buildings:
        sums["buildings"] = zones.tally(*_buildings(exposure.buildings, grid)).astype(int)
    if study.roads and (roads := _roads(study.roads, grid)):
        sums["road_km"] = zones.tally(*roads)

    land = sums["area_km2"].index
    table = pd.DataFrame({name: own.reindex(land, fill_value=0) for name, own in sums.items()})
    districts, classes = np.divmod(land.to_numpy(), NO_CLASS)
    parts = [(WHOLE_AREA, np.full(len(land), True))]
    if zones.districts:
        names = zones.districts.labels | {NO_CODE: NO_DISTRICT}
        parts += [(names.get(code, str(code)), districts == code) for code in np.unique(districts)]
    by_class = [table[rows].groupby(classes[rows]).sum().reindex(list(CLASS_NAMES), fill_value=0) for _, rows in parts]
    return pd.concat(by_class, keys=[name for name, _ in parts], names=["district", "class"]).reset_index()


def site_scores(study: Study, grid: Grid, maps: Mapping[str, Path]) -> pd.DataFrame:
    """The sites of `exposure.points` with their own columns, as written, and each map's value, blank off the map."""
    if study.exposure.points is None:
        raise FloodbookError("The study has no sites to score. Name their file in `exposure.points`.")
    sites = read_sites(study.exposure.points, grid)
    scores = np.full((len(sites), len(maps)), np.nan, np.float32)
    for window, members, cells in _by_block(grid, sites["x"].to_numpy(), sites["y"].to_numpy()):
        for column, path in enumerate(maps.values()):
            values = read_raster(path, window)[cells]
            scores[members, column] = np.where(values == NO_CLASS, np.nan, values) if values.itemsize == 1 else values
    if blank := int(np.isnan(scores).all(axis=1).sum()):
        note(f"{blank:,} of the sites in {file_name(study.exposure.points)} lie off the map, and have no score.")
    return sites.join(pd.DataFrame(scores, columns=list(maps)), suffixes=("_given", ""))


class _Zones:
    """Sums by zone, which is a district's code times 255, plus the class."""

    def __init__(self, grid: Grid, classes_path: Path, districts: OpenLayer | None) -> None:
        self.grid, self.classes_path, self.districts = grid, classes_path, districts

    def cells(self, window: Window) -> pd.Series:
        return pd.Series(self._read(window).ravel()).value_counts(sort=False)

    def tally(self, x: np.ndarray, y: np.ndarray, amounts: np.ndarray) -> pd.Series:
        zones = np.full(len(x), np.nan)
        for window, members, cells in _by_block(self.grid, x, y):
            zones[members] = self._read(window)[cells]
        return pd.Series(amounts, dtype=float).groupby(zones).sum()

    def _read(self, window: Window) -> np.ndarray:
        classes = read_raster(self.classes_path, window)
        codes = np.nan_to_num(self.districts.read(window).astype(float), nan=NO_CODE) if self.districts else 0.0
        return np.where(classes == NO_CLASS, np.nan, codes * NO_CLASS + classes)


class _People:
    """A population raster as points: each pixel is cut into equal parts no wider than a cell of the grid."""

    def __init__(self, source: Source, grid: Grid, classes_path: Path) -> None:
        self.raster = raster = open_population(source, grid)
        self.to_grid = transformer(raster.crs, grid.crs).transform
        self._check_cover(grid, classes_path)
        west, south, east, north = surroundings(grid, raster.crs, grid.cell_size)
        box = np.array(~raster.transform @ (np.array([west, west, east, east]), np.array([south, north] * 2)))
        x, y = self.to_grid(*(raster.transform @ tuple(box.mean(axis=1)[:, None] + [[0, 1, 0], [0, 0, 1]])))
        self.parts = np.ceil(np.hypot(x[1:] - x[0], y[1:] - y[0]) / grid.transform.a - 1e-6).astype(int)
        first = np.floor(box.min(axis=1).clip(0) * self.parts).astype(int)
        self.end = np.ceil(np.minimum(box.max(axis=1), [raster.width, raster.height]) * self.parts).astype(int)
        self.corners = list(product(*map(partial(np.arange, step=BLOCK), first, self.end)))

    def points(self, corner: tuple[int, int]) -> Points:
        """The peopled parts of one block of parts."""
        columns, rows = (
            (np.arange(first, min(first + BLOCK, end)) + 0.5) / parts
            for first, end, parts in zip(corner, self.end, self.parts, strict=True)
        )
        left, top = int(columns[0]), int(rows[0])
        pixels = self.raster.read(Window(left, top, int(columns[-1]) + 1 - left, int(rows[-1]) + 1 - top))
        people = pixels[np.ix_(rows.astype(int) - top, columns.astype(int) - left)].astype(float) / self.parts.prod()
        down, across = np.nonzero(people > 0)
        x, y = self.to_grid(*(self.raster.transform @ (columns[across], rows[down])))
        return x, y, people[down, across]

    def _check_cover(self, grid: Grid, classes_path: Path) -> None:
        raster, step = self.raster, overview_step(grid, COVER_SIDE)
        rows, columns = np.nonzero(np.isfinite(read_overview(classes_path, COVER_SIDE)))
        x, y = transformer(grid.crs, raster.crs).transform(*grid.centres(rows * step, columns * step))
        across, down = ~raster.transform @ (x, y)
        covered = np.mean((across >= 0) & (across <= raster.width) & (down >= 0) & (down <= raster.height))
        if not covered:
            raise misses_grid(raster.source, raster.crs, raster.bounds, grid)
        if covered < 0.99:
            note(f"{raster.name} covers {covered:.0%} of the area. People in the rest are not counted.")


def _buildings(source: Source, grid: Grid) -> Points:
    if form_of(source) == "table":
        x, y = read_points(source, grid)[["x", "y"]].to_numpy().T
    else:
        shapes = place_shapes(read_features(source, grid), source, grid).geometry
        one_each = shapes[~shapes.index.duplicated() | (shapes.geom_type == "Point")]
        x, y = shapely.get_coordinates(one_each.representative_point()).T
    return x, y, np.ones(len(x))


def _roads(source: Source, grid: Grid) -> Points | None:
    """The cells and lengths (km) of short pieces of road."""
    shapes = read_shapes(source, grid).geometry.to_numpy() if form_of(source) != "raster" else np.empty(0, object)
    lines = shapes[shapely.get_dimensions(shapes) == 1]
    if not len(lines):
        note(f"{file_name(source)} holds no lines, so the length of road in each class is not given.")
        return None
    rows, columns, lengths = line_pieces(lines, grid)
    return *grid.centres(rows, columns), lengths * grid.cell_size / 1000


def _total(count: Callable, pieces: list) -> pd.Series:
    sums = pd.concat(progress(thread_map(count, pieces), "Exposure", len(pieces))).groupby(level=0).sum()
    return sums.set_axis(sums.index.astype(int))


def _by_block(grid: Grid, x: np.ndarray, y: np.ndarray) -> Iterator[tuple[Window, np.ndarray, tuple]]:
    """For each block that holds points: the window around them, which points they are, and their cells in it."""
    rows, columns = grid.cells(x, y)
    on_grid = np.flatnonzero(grid.contains(rows, columns))
    for _, group in pd.Series(on_grid).groupby(rows[on_grid] // BLOCK * grid.width + columns[on_grid] // BLOCK):
        members = group.to_numpy()
        top, left = rows[members].min(), columns[members].min()
        down, across = rows[members] - top, columns[members] - left
        yield Window(left, top, across.max() + 1, down.max() + 1), members, (down, across)
