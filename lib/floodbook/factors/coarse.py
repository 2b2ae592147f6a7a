"""A DEM in squares of a few cells, on which smooth surfaces are made and from which they are enlarged."""

from functools import cached_property

import numpy as np
from rasterio.windows import Window
from scipy import fft, ndimage

SQUARE_CELLS, SQUARE_METRES = 3, (15, 100)
COLUMNS_AT_ONCE = 256


def square_cells(cell_size: float) -> int:
    """How many cells a square is wide: three, as far as that keeps it near 15 to 100 m. The extent has no say."""
    return max(round(float(np.clip(SQUARE_CELLS * cell_size, *SQUARE_METRES)) / cell_size), 1)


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

    def __init__(self, dem: np.ndarray, cell_size: float, step: int = 1, corner: tuple[int, int] = (0, 0)) -> None:
        self.step, self.cell_size = step, cell_size * step
        self.dem = dem
        self._skipped = [first % step for first in corner]
        self._starts = [
            np.arange(-skipped, length, step).clip(0) for skipped, length in zip(self._skipped, dem.shape, strict=True)
        ]
        self.shape = len(self._starts[0]), len(self._starts[1])
        self.lowest = self.pool(dem, np.fmin)
        known = self.pool(~np.isnan(dem), np.add)
        self.mean = self.pool(np.nan_to_num(dem), np.add) / np.where(known, known, np.nan)

    def pool(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Each square's values, combined into one float32."""
        for axis in 1, 0:
            values = combine.reduceat(values, self._starts[axis], axis, np.float32)
        return values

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

    def average(self, values: np.ndarray, metres: float) -> np.ndarray:
        """The mean of the values that are not NaN in a square window of this width."""
        return window_mean(values, self.side(metres))

    def blur(self, values: np.ndarray, metres: float) -> np.ndarray:
        """A nearly Gaussian mean whose standard deviation is `metres`: three square windows in turn."""
        for _ in range(3):
            values = self.average(values, 2 * metres)
        return values

    def spread(self, values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
        """Interpolate from all values that are not NaN, by their `weights` over the cube of distance.

        Along a line of values, such as a river, the cube keeps the nearest reach in charge. Both sums are
        convolutions, so their cost does not depend on the number of values.
        """
        known, centre = ~np.isnan(values), np.nanmean(values, dtype=np.float64)
        weighted = self._convolve(np.where(known, (values - centre) * weights, 0))
        weighted /= self._convolve(np.where(known, weights, 0))
        return np.add(weighted, centre, out=weighted)

    @cached_property
    def _kernel(self) -> np.ndarray:
        """A quarter of the spectrum of the inverse cube, on a grid twice as wide. The rest mirrors it."""
        down, across = (np.arange(fft.next_fast_len(length, real=True) + 1.0) for length in self.shape)
        return fft.dctn((down[:, None] ** 2 + across**2 + 0.5) ** -1.5, type=1, overwrite_x=True)

    def _convolve(self, layer: np.ndarray) -> np.ndarray:
        """The convolution with the inverse cube, a few columns at a time, so that the padded grid is never held."""
        height, width = (2 * (length - 1) for length in self._kernel.shape)
        spectrum = fft.rfft(layer.astype(np.float64, copy=False), width)
        for first in range(0, spectrum.shape[1], COLUMNS_AT_ONCE):
            part, half = (array[:, first : first + COLUMNS_AT_ONCE] for array in (spectrum, self._kernel))
            part[:] = fft.ifft(fft.fft(part, height, 0) * np.vstack([half, half[-2:0:-1]]), axis=0)[: len(part)]
        return fft.irfft(spectrum, width, overwrite_x=True)[:, : self.shape[1]].copy()

    def enlarge(self, surface: np.ndarray, window: Window) -> np.ndarray:
        """A coarse surface on a window of the full grid, by bilinear interpolation."""
        if self.step == 1:
            return surface[window.toslices()].copy()
        rows, columns = window.toslices()
        above, below, down = self._between(rows, 0)
        left, right, across = self._between(columns, 1)
        band = surface[above[0] : below[-1] + 1]
        band = band[:, left] * (1 - across) + band[:, right] * across
        return band[above - above[0]] * (1 - down[:, None]) + band[below - above[0]] * down[:, None]

    def _between(self, cells: slice, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres = np.arange(cells.start, cells.stop) + self._skipped[axis] + 0.5
        places = np.clip(centres / self.step - 0.5, 0, self.shape[axis] - 1)
        return np.floor(places).astype(int), np.ceil(places).astype(int), (places % 1).astype(np.float32)
