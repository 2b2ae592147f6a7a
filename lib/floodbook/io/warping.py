"""A raster as seen from the analysis grid, window by window."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pyproj import CRS
from rasterio.windows import Window

from floodbook.grid import BLOCK, Grid
from floodbook.io.coordinates import DEGREES, misses_grid, transformer
from floodbook.io.sources import Source
from floodbook.messages import progress
from floodbook.parallel import thread_map
from floodbook.tiles.cells import Cells, filled, is_large

Method = Literal["nearest", "majority", "linear", "cubic"]

MOST_PIXELS = 2**23
"""A window that needs more of the raster than this is read in halves."""
COARSE = 8
"""A continuous layer whose pixels are this many cells wide reaches one pixel into its gaps."""
KNOT_SPACING = 16
MARGIN = 3


class Pixels:
    """A placed array that is read by windows."""

    source: Source
    crs: CRS
    transform: Any
    """An Affine, whose stubs do not know that it takes arrays."""
    height: int
    width: int

    def read(self, window: Window) -> np.ndarray:
        """The float32 values of a window that lies within the array, with NaN for no data. Thread-safe."""
        raise NotImplementedError

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in its own CRS."""
        x, y = self.outline(2)
        return x.min(), y.min(), x.max(), y.max()

    def outline(self, points: int = 33) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of a lattice of points that spans it from edge to edge."""
        columns, rows = np.meshgrid(np.linspace(0, self.width, points), np.linspace(0, self.height, points))
        return self.transform @ (columns.ravel(), rows.ravel())

    def pixel_km2(self, window: Window) -> np.ndarray:
        """The true area of a pixel in each row of a window, as a column."""
        rows = window.row_off + np.arange(window.height) + 0.5
        columns = np.full(rows.shape, window.col_off + window.width / 2)
        place, geod = transformer(self.crs, DEGREES).transform, DEGREES.get_geod()
        sides = []
        for right, down in (0.5, 0), (0, 0.5):
            pairs = (self.transform @ (columns + way * right, rows + way * down) for way in (-1, 1))
            ends = (place(x.tolist(), y.tolist()) for x, y in pairs)  # pyproj warns of an array with one value
            sides.append(np.array(geod.inv(*next(ends), *next(ends))))  # type: ignore[union-attr]
        (heading, _, across), (other_heading, _, along) = sides
        return (across * along * np.abs(np.sin(np.radians(heading - other_heading))) / 1e6)[:, None]


class Warped:
    """Resamples a raster. A cell's value does not depend on the window that it is read in.

    `convert` changes the raster's values before they are resampled. Except with `nearest`, a raster at least twice
    as fine as the grid is first averaged over whole pixels; `majority` is then the nearest of those means.
    """

    def __init__(
        self, raster: Pixels, grid: Grid, method: Method, convert: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        self.raster, self.grid, self.method, self._convert = raster, grid, method, convert
        self._transformer = transformer(grid.crs, raster.crs)
        self._middle = (raster.bounds[0] + raster.bounds[2]) / 2
        rows, columns = np.linspace(0, grid.height, 33), np.linspace(0, grid.width, 33)
        lattice = self._exact(rows, columns)
        low, high = lattice.min(axis=(1, 2)), lattice.max(axis=(1, 2))
        if not (np.isfinite(lattice).all() and (high > 0).all() and (low < self._size).all()):
            raise misses_grid(raster.source, raster.crs, raster.bounds, grid)
        down, across = (np.median(np.diff(lattice, axis=axis), axis=(1, 2)) for axis in (1, 2))
        self._pixels_per_cell = np.hypot(down / rows[1], across / columns[1])
        self._pooling = np.clip(self._pixels_per_cell + 0.01, 1, 1 if method == "nearest" else None).astype(int)
        self._origin = lattice[:, 0, 0].round().astype(int)
        shifts = lattice - np.meshgrid(rows, columns, indexing="ij")
        self._aligned = np.abs(shifts - self._origin[:, None, None]).max() < 1e-3

    def read(self, window: Window) -> np.ndarray:
        """The float32 values of a window of the grid, which may reach past its edges. Thread-safe."""
        start, shape = np.array([window.row_off, window.col_off], int), np.array([window.height, window.width], int)
        if self._aligned:
            return self._pixels(self._origin + start, shape)
        if shape.prod() > 1 and shape.prod() * np.maximum(self._pixels_per_cell, 1).prod() > MOST_PIXELS:
            return self._read_halves(start, shape)
        positions = (self._positions(start, shape) - self._origin[:, None]) / self._pooling[:, None]
        first = np.floor(positions.min(axis=1)).astype(int) - MARGIN
        size = np.floor(positions.max(axis=1)).astype(int) + MARGIN + 1 - first
        values = self._pooled(self._origin + first * self._pooling, size)
        rows, columns = (positions - first[:, None]).round(6)  # so that rounding noise cannot pick the pixel
        if self.method in ("nearest", "majority"):
            return values[rows.astype(int), columns.astype(int)].reshape(shape)
        from floodbook._kernels.resampling import interpolate

        if self.method == "linear" and self._pixels_per_cell.max() <= 1 / COARSE:
            values = self._fill_rim(values, self._origin + first)
        return interpolate(values, rows, columns, self.method == "cubic").reshape(shape)

    def read_all(self, dtype: type = np.float32, finish: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The whole grid, with `finish` applied to each block."""
        return self.grid.gather(lambda window: finish(self.read(window)), dtype)

    def cells(self, label: str) -> Cells:
        """The whole grid: in memory if it is small, and else on disk."""
        if not is_large(self.grid.shape):
            return self.read_all()
        blocks = self.grid.blocks()
        return filled(self.grid.shape, np.float32, BLOCK, progress(thread_map(self.read, blocks), label, len(blocks)))

    @property
    def _size(self) -> np.ndarray:
        return np.array([self.raster.height, self.raster.width])

    def _read_halves(self, start: np.ndarray, shape: np.ndarray) -> np.ndarray:
        axis = int(shape.argmax())
        half = np.eye(2, dtype=int)[axis] * (shape[axis] // 2)
        parts = (start, shape - half), (start + (shape - half) * (half > 0), np.where(half > 0, half, shape))
        return np.concatenate([self.read(Window(*corner[::-1], *size[::-1])) for corner, size in parts], axis=axis)

    def _exact(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The raster's row and column at each crossing of the grid's rows and columns, both counted from the corner."""
        x, y = self._transformer.transform(*(self.grid.transform @ tuple(np.meshgrid(columns, rows))))
        with np.errstate(invalid="ignore"):
            if self.raster.crs.is_geographic:  # longitudes may run from 0 to 360, or over the antimeridian
                x = x - 360 * np.round((x - self._middle) / 360)
            return np.array((~self.raster.transform @ (x, y))[::-1])

    def _positions(self, start: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """The raster's row and column under each cell centre: exact at knots, and a cubic through them between."""
        (rows, row_weights), (columns, column_weights) = map(_knots, start, shape)
        knots = self._exact(rows + 0.5, columns + 0.5)
        if np.abs(np.diff(knots, 2, axis=1)).max() + np.abs(np.diff(knots, 2, axis=2)).max() > 1:  # a seam or a pole
            centres = (first + np.arange(count) + 0.5 for first, count in zip(start, shape, strict=True))
            return self._exact(*centres).reshape(2, -1)
        return (row_weights @ knots @ column_weights.T).reshape(2, -1)

    def _pixels(self, start: np.ndarray, shape: np.ndarray) -> np.ndarray:
        values = np.full(shape, np.nan, np.float32)
        (top, left), (bottom, right) = np.maximum(start, 0), np.minimum(start + shape, self._size)
        if top < bottom and left < right:
            part = self.raster.read(Window(left, top, right - left, bottom - top))
            inside = np.s_[top - start[0] : bottom - start[0], left - start[1] : right - start[1]]
            values[inside] = self._convert(part) if self._convert else part
        return values

    def _pooled(self, start: np.ndarray, shape: np.ndarray) -> np.ndarray:
        values = self._pixels(start, shape * self._pooling)
        if self._pooling.max() == 1:
            return values
        groups = values.reshape(shape[0], self._pooling[0], shape[1], self._pooling[1])
        known = ~np.isnan(groups)
        counts = known.sum(axis=1).sum(axis=2)
        sums = np.where(known, groups, 0).sum(axis=1, dtype=float).sum(axis=2)
        return np.where(2 * counts >= self._pooling.prod(), sums / np.maximum(counts, 1), np.nan).astype(np.float32)

    def _fill_rim(self, values: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Give each missing pixel of the raster the mean of its neighbours, as clipping a coarse raster loses some."""
        around = np.lib.stride_tricks.sliding_window_view(np.pad(values, 1, constant_values=np.nan), (3, 3))
        with np.errstate(invalid="ignore"):
            means = np.nansum(around, axis=(2, 3)) / (~np.isnan(around)).sum(axis=(2, 3))
        rows, columns = np.indices(values.shape) + start[:, None, None]
        inside = (rows >= 0) & (rows < self.raster.height) & (columns >= 0) & (columns < self.raster.width)
        return np.where(np.isnan(values) & inside, means, values).astype(np.float32)


def _knots(first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The knots around a run of cells, and each cell's Lagrange weights on its four nearest."""
    interval, share = np.divmod((first + np.arange(count)) / KNOT_SPACING, 1)
    knots = np.arange(interval[0] - 1, interval[-1] + 3) * KNOT_SPACING
    weights = np.zeros((count, knots.size))
    nearest = (interval - interval[0]).astype(int)[:, None] + np.arange(4)
    np.put_along_axis(weights, nearest, np.vander(share, 4) @ np.linalg.inv(np.vander([-1, 0, 1, 2])), axis=1)
    return knots, weights
