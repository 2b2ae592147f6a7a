"""A DEM in squares of a few cells, on which smooth surfaces are made and from which they are enlarged."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy import ndimage

from floodbook.tiles.cells import Cells, Lazy, Tile, kept, local, made, padded, shape_of
from floodbook.tiles.picking import constant

STRIP_CELLS = 2**20


def window_side(metres: float, cell_size: float) -> int:
    """A window's width in cells: odd, and at least 3."""
    return max(int(metres / cell_size) | 1, 3)


def window_mean(values: np.ndarray, side: int) -> np.ndarray:
    """The float64 mean of the values that are not NaN in a square window around each."""
    known = ~np.isnan(values)
    total = ndimage.uniform_filter(np.where(known, values, 0), side, np.float64, "constant")
    share = ndimage.uniform_filter(known, side, np.float64, "constant")
    share[share < 0.5 / side**2] = np.nan
    return np.divide(total, share, out=total)


class Coarse:
    """The `lowest` and `mean` heights in squares of `step` by `step` cells, NaN where a square has none.

    `corner` is the DEM's first row and column, counted from its CRS's origin. The squares are laid out from there,
    so every crop of a DEM has the same ones.
    """

    def __init__(self, dem: Cells, cell_size: float, step: int = 1, corner: tuple[int, int] = (0, 0)) -> None:
        self.step, self.cell_size = step, cell_size * step
        self.dem = dem
        self._skipped = [first % step for first in corner]
        self._starts = [
            np.arange(-skipped, length, step).clip(0) for skipped, length in zip(self._skipped, dem.shape, strict=True)
        ]
        self.shape = len(self._starts[0]), len(self._starts[1])
        self.lowest = self.pool(dem, np.fmin)
        known = self.pool(~np.isnan(dem), np.add)
        self.mean = kept(self.pool(np.nan_to_num(dem), np.add) / np.where(known > 0, known, np.float32(np.nan)))

    def pool(self, values: Cells, combine: np.ufunc) -> Cells:
        """Each square's values, combined into one float32. `np.maximum` may be given none under 0."""
        step, fill = self.step, np.nan if combine in (np.fmin, np.fmax) else 0

        def strip(squares: Tile) -> np.ndarray:
            cells = padded(values, self.cells(squares), 0, fill)
            rows = reduce(partial(combine, dtype=np.float32), (cells[first::step] for first in range(step)))
            return reduce(combine, (rows[:, first::step] for first in range(step))).astype(np.float32)

        def read(tile: Tile) -> np.ndarray:
            rows, (top, bottom) = max(STRIP_CELLS // (step**2 * shape_of(tile)[1]), 1), (tile[0].start, tile[0].stop)
            return np.vstack(
                [strip((slice(row, min(row + rows, bottom)), tile[1])) for row in range(top, bottom, rows)]
            )

        return kept(made(self.shape, read), "Squares")

    def holds(self, mask: Cells | None) -> Cells:
        """The squares that hold any of a mask's cells."""
        return constant(self.shape, False) if mask is None else kept(self.pool(mask, np.maximum) > 0)

    def cells(self, squares: Tile) -> Tile:
        """The full grid's rows and columns in some squares. They may reach past its edges."""
        rows, columns = (
            slice(own.start * self.step - skipped, own.stop * self.step - skipped)
            for own, skipped in zip(squares, self._skipped, strict=True)
        )
        return rows, columns

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The full grid's rows and columns, as fractions, at the centres of these squares."""
        down, across = ((edges[:-1] + edges[1:] - 1) / 2 for edges in map(np.append, self._starts, self.dem.shape))
        return down[rows], across[columns]

    def squares(self, cells: np.ndarray, width: int) -> np.ndarray:
        """The flat index of the square that holds each flat index of a full grid of this width."""
        rows, columns = np.divmod(cells, width)
        return (rows + self._skipped[0]) // self.step * self.shape[1] + (columns + self._skipped[1]) // self.step

    def side(self, metres: float) -> int:
        """A window's width in squares."""
        return window_side(metres, self.cell_size)

    def filtered(self, function: Callable[[np.ndarray, int], np.ndarray], values: Cells, metres: float) -> Cells:
        """What a filter gives, from its values and its window's side, in a square window of this width."""
        side = self.side(metres)
        return local(lambda own: function(own, side), values, margin=side // 2)

    def average(self, values: Cells, metres: float) -> Cells:
        """The mean of the values that are not NaN in a square window of this width."""
        return self.filtered(window_mean, values, metres)

    def blur(self, values: Cells, metres: float) -> Cells:
        """A nearly Gaussian mean whose standard deviation is `metres`: three square windows in turn."""
        for _ in range(3):
            values = self.average(values, 2 * metres)
        return values

    def enlarge(self, surface: Cells) -> Cells:
        """A coarse surface on the full grid, as float32, by bilinear interpolation."""
        return Lazy(self.dem.shape, partial(self._enlarged, kept(np.astype(surface, np.float32, copy=False))))

    def _enlarged(self, surface: Cells, cells: Tile) -> np.ndarray:
        if self.step == 1:
            return surface[cells].copy()
        above, below, down = self._between(cells[0], 0)
        left, right, across = self._between(cells[1], 1)
        band = surface[above[0] : below[-1] + 1, left[0] : right[-1] + 1]
        band = band.take(left - left[0], 1) * (1 - across) + band.take(right - left[0], 1) * across
        return band[above - above[0]] * (1 - down[:, None]) + band[below - above[0]] * down[:, None]

    def _between(self, cells: slice, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres = np.arange(cells.start, cells.stop) + self._skipped[axis] + 0.5
        places = np.clip(centres / self.step - 0.5, 0, self.shape[axis] - 1)
        return np.floor(places).astype(int), np.ceil(places).astype(int), (places % 1).astype(np.float32)
