"""Exact distance from every cell's centre to lines, polygons or marked cells.

A segment is a row of column, row, column, row, with cell centres at whole numbers. Masks take the same kernel as lines,
since SciPy's distance transform needs over four times the memory and uses one core.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.windows import Window

from floodbook._kernels.nearest import measure
from floodbook.factors.routing import shore
from floodbook.grid import Grid
from floodbook.messages import FloodbookError
from floodbook.parallel import thread_map

PART = 1024


@dataclass(frozen=True, eq=False)
class Features:
    """Mapped rivers, roads or railways: the `cells` that they mark, and their exact `shapes` if they have any."""

    name: str
    """What messages call them."""
    shapes: np.ndarray | None = None
    cells: np.ndarray | None = None

    def distance(self, grid: Grid, also: np.ndarray | None = None) -> np.ndarray:
        """Metres to the nearest feature, on the grid or off it, or to the mask `also` if nearer; 0 inside polygons."""
        if self.shapes is None:
            assert self.cells is not None
            segments, inside = cell_segments(self.cells), self.cells
        else:
            segments, inside = shape_segments(self.shapes, grid), _within_polygons(self.shapes, grid)
        if not len(segments):
            raise FloodbookError(f"{self.name} marks no cell to measure a distance to. Mark them with 1, not 0.")
        if also is not None:
            segments, inside = np.vstack([segments, cell_segments(also)]), inside | also
        return distance_to(segments, inside, grid)


def _within_polygons(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    near = shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds))
    polygons = shapes[near & (shapely.get_dimensions(shapes) == 2)]
    return rasterize(polygons, grid.shape, transform=grid.transform, dtype="uint8").view(bool)


def distance_to(segments: np.ndarray, inside: np.ndarray, grid: Grid) -> np.ndarray:
    """Float32 metres to the nearest of one or more segments, and 0 in the mask `inside`."""
    distances = np.empty(grid.shape, np.float32)

    def fill(window: Window) -> None:
        (top, bottom), (left, right) = window.toranges()
        measure(segments, distances, top, bottom, left, right, grid.cell_size)

    list(thread_map(fill, grid.blocks(PART)))
    distances[inside] = 0
    return distances


def cell_segments(mask: np.ndarray) -> np.ndarray:
    """The centres of a mask's outer cells, as segments of no length."""
    rows, columns = np.nonzero(shore(mask))
    return np.column_stack([columns, rows, columns, rows]).astype(np.float64)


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
