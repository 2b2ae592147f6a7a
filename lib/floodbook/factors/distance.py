"""Exact distance from every cell's centre to lines, polygons or marked cells.

A segment is a row of column, row, column, row, with cell centres at whole numbers. Masks take the same kernel as lines,
since SciPy's distance transform needs the whole grid at once.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from rasterio.features import rasterize

from floodbook._kernels.nearest import measure
from floodbook.grid import Grid
from floodbook.messages import FloodbookError
from floodbook.tiles.cells import Cells, Tile, each_tile, kept, made, shape_of
from floodbook.tiles.masks import shore

RUN = 512
"""Segments are indexed by the bounds of runs of this many, which lie close together in the order that they come in."""


class Nearest:
    """What is nearest to each cell of a grid among some segments, or points of column and row, with any `values`."""

    def __init__(self, shape: tuple[int, ...], segments: np.ndarray, values: np.ndarray | None = None) -> None:
        self.shape, self._segments, self._values = shape, segments, values
        starts = np.arange(0, len(segments), RUN)
        low, high = (join.reduceat(segments, starts).astype(float) for join in (np.minimum, np.maximum))
        self._low, self._high = np.minimum(low[:, :2], low[:, -2:]), np.maximum(high[:, :2], high[:, -2:])

    @classmethod
    def of(cls, mask: Cells, values: Cells | None = None) -> "Nearest":
        """The centres of a mask's outer cells, with a grid's values there."""

        def pick(tile: Tile, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rows, columns = np.divmod(np.flatnonzero(own).astype(np.int32), own.shape[1])
            found = values[tile][rows, columns] if values is not None and len(rows) else []
            return np.column_stack([columns + tile[1].start, rows + tile[0].start]), np.asarray(found, np.float32)

        points, found = map(np.concatenate, zip(*each_tile(pick, shore(mask), placed=True), strict=True))
        return cls(mask.shape, points, None if values is None else found)

    def __len__(self) -> int:
        return len(self._segments)

    def distance(self, wanted: Cells) -> Cells:
        """The distance in cells, as float32, at the `wanted` cells, and NaN elsewhere or if there is nothing."""
        return made(self.shape, partial(self._measure, wanted, False))

    def value(self, wanted: Cells) -> Cells:
        """As `distance`, but the value of what is nearest; the least, of those that are equally near."""
        return made(self.shape, partial(self._measure, wanted, True))

    def _measure(self, wanted: Cells, values: bool, tile: Tile) -> np.ndarray:
        own = np.ascontiguousarray(wanted[tile])
        if not (len(self) and own.any()):
            return np.full(shape_of(tile), np.nan, np.float32)
        first, last = np.array([[tile[1].start, tile[0].start], [tile[1].stop - 1, tile[0].stop - 1]])
        points = self._segments[::RUN, :2]
        farthest = (np.maximum(points - first, last - points) ** 2).sum(axis=1).min()
        near = (np.maximum(self._low - last, first - self._high).clip(0) ** 2).sum(axis=1) <= farthest
        chosen = (RUN * np.flatnonzero(near)[:, None] + np.arange(RUN)).ravel()
        chosen = chosen[chosen < len(self)]
        segments, ends = np.zeros((len(chosen), 5)), self._segments.take(chosen, axis=0)
        segments[:, :2], segments[:, 2:4] = ends[:, :2] - first, ends[:, -2:] - first
        if values and self._values is not None:
            segments[:, 4] = self._values[chosen]
        return np.where(own, measure(segments, own, values), np.float32(np.nan))


def distance_to(mask: Cells, cell_size: float) -> Cells:
    """Float32 metres to the nearest of a mask's cells."""
    return np.where(mask, np.float32(0), Nearest.of(mask).distance(~mask) * np.float32(cell_size))


def nearest_value(mask: Cells, values: Cells, wanted: Cells) -> Cells:
    """The float32 value of the mask's nearest cell at the `wanted` cells outside it, and NaN elsewhere."""
    return Nearest.of(mask, values).value(wanted)


@dataclass(frozen=True, eq=False)
class Features:
    """Mapped rivers, roads or railways: the `cells` that they mark, and their exact `shapes` if they have any."""

    name: str
    """What messages call them."""
    shapes: np.ndarray | None = None
    cells: Cells | None = None

    def distance(self, grid: Grid, also: Cells | None = None) -> Cells:
        """Metres to the nearest feature, on the grid or off it, or to the mask `also` if nearer; 0 inside polygons."""
        if self.shapes is None:
            nearest, inside = Nearest.of(self.cells), self.cells
        else:
            nearest = Nearest(grid.shape, shape_segments(self.shapes, grid))
            inside = kept(_within_polygons(self.shapes, grid))
        if not len(nearest):
            raise FloodbookError(f"{self.name} marks no cell to measure a distance to. Mark them with 1, not 0.")
        assert inside is not None
        metres = np.where(inside, np.float32(0), nearest.distance(~inside) * np.float32(grid.cell_size))
        return metres if also is None else np.fmin(metres, distance_to(also, grid.cell_size))


def _within_polygons(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    near = shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds))
    polygons = shapes[near & (shapely.get_dimensions(shapes) == 2)]
    return rasterize(polygons, grid.shape, transform=grid.transform, dtype="uint8").view(bool)


def shape_segments(shapes: np.ndarray, grid: Grid, longest_cells: float = 4) -> np.ndarray:
    """The segments of single points, lines and polygons' outlines, on the grid or off. Those on it are cut short."""
    polygons = shapely.get_dimensions(shapes) == 2
    shapes = np.concatenate([shapes[~polygons], shapely.get_rings(shapes[polygons])])
    near = shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds)) & (shapely.length(shapes) > 0)
    shapes[near] = shapely.segmentize(shapes[near], longest_cells * grid.transform.a)
    places, owners = shapely.get_coordinates(shapes, return_index=True)
    places = np.column_stack(~grid.transform @ tuple(places.T)) - 0.5
    joined = owners[:-1] == owners[1:]
    alone = np.bincount(owners)[owners] == 1
    return np.vstack([np.hstack([places[:-1][joined], places[1:][joined]]), np.tile(places[alone], 2)])


def line_pieces(shapes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and length in cells of each piece, at most half a cell long, of lines or outlines on the grid."""
    segments = shape_segments(shapes, grid, longest_cells=0.5)
    columns, rows = np.round((segments[:, :2] + segments[:, 2:]) / 2).astype(np.int64).T
    on = grid.contains(rows, columns)
    return rows[on], columns[on], np.hypot(*(segments[on, 2:] - segments[on, :2]).T)
