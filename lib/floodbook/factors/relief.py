"""A cell's place in its valley: the main rivers, heights above the rivers, and relief at several scales.

Upslope area alone cannot find them: a great river that enters from outside has none where it enters, and falls to
pieces if water may leave anywhere on the rim. So water leaves only at a few outlets, and a river is recognised where
it enters by its gentle gradient, since gradient falls as a river grows (Flint's law).

Each factor is a smooth surface, or the cell's own height above one. So the surfaces are made on a coarse grid, and a
window of any factor costs one interpolation.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from rasterio.windows import Window
from scipy import fft, ndimage

from floodbook._kernels.flow import OUTLET, OUTSIDE, grow, neighbour_steps
from floodbook.factors.routing import accumulate, bridge_holes, carry_up, follow, shore
from floodbook.grid import Grid, Reader
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError

SQUARE_CELLS, SQUARE_METRES = 3, (15, 100)
COLUMNS_AT_ONCE = 256

BARRIER_METRES = (3.0, 15.0)
"""The bounds on how high a bridge, a weir or an error in the DEM may be, and not divide a river in two."""
MAIN_KM2 = (50.0, 250.0)
"""The upslope area that a river needs to rank beside one that crosses the DEM, and the area that always suffices."""
TRIBUTARY_KM2 = 100.0
AS_GENTLE, TRIBUTARY_GRADIENT = 1.25, 4.0
"""How many times steeper than another a river may be, to rank with it or as its large tributary."""
BRIDGE_METRES = 150

BYTES_PER_SQUARE, HELD_BYTES_PER_CELL = 140, 22
LEAST_RELIEF = 0.1
"""Metres added to a window's standard deviation, so that noise on level land does not pass for a hill."""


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

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Interpolate from all values that are not NaN, weighted by the inverse cube of distance.

        Along a line of values, such as a river, the cube keeps the nearest reach in charge. Both sums are
        convolutions, so their cost does not depend on the number of values.
        """
        known, centre = ~np.isnan(values), np.nanmean(values, dtype=np.float64)
        weighted = self._convolve(np.where(known, values - centre, 0))
        weighted /= self._convolve(known)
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


class Rivers:
    """The rivers of a coarse DEM, as masks. `mapped` marks the full grid's mapped rivers and permanent water.

    Attributes
    ----------
    main : rivers that cross the DEM, and those with a quarter of the largest upslope area, within `MAIN_KM2`.
        A map guides their course and removes those it lacks, but makes no small stream a main river.
        The shore of the `sea` is one too.
    tributaries : the main rivers, the gentle rivers that enter the DEM to join them, and lesser large ones.
    upslope_km2 : the area within the DEM that drains through each cell.
    """

    def __init__(self, coarse: Coarse, mapped: np.ndarray | None = None, sea: np.ndarray | None = None) -> None:
        self.coarse = coarse
        self.heights = bridge_holes(coarse.lowest)[1:-1, 1:-1]
        land = ~np.isnan(self.heights)
        drawn = np.zeros_like(land) if mapped is None else coarse.pool(mapped, np.maximum) > 0
        bottom, self.lowland, middle = np.percentile(self.heights[land], [1, 25, 50])
        self.barrier = float(np.clip((middle - bottom) / 4, *BARRIER_METRES))
        self._route(self.heights - np.float32(self.barrier / 2) * drawn)

        quarter = self.upslope_km2.max() / 4
        crossing, gradient = self._crossing(self.upslope_km2 >= quarter, drawn)
        least = MAIN_KM2[0] if crossing.any() or sea is not None else 0
        large = self.upslope_km2 >= np.clip(quarter, least, MAIN_KM2[1])
        self.main: np.ndarray = _confirmed(crossing | large, drawn)
        if sea is not None:
            wet = coarse.pool(sea, np.maximum) > 0
            coast = wet & ndimage.binary_dilation(land & ~wet)
            self.main = (self.main & ~wet) | (coast if coast.any() else wet)
        self.tributaries: np.ndarray = (
            self.main | self._joining(TRIBUTARY_GRADIENT * gradient) | (self.upslope_km2 >= min(quarter, TRIBUTARY_KM2))
        )

    def streams(self, area_km2: float) -> np.ndarray:
        """The main rivers, and every stream with this upslope area."""
        return self.main | (self.upslope_km2 >= area_km2)

    def level(self, channels: np.ndarray) -> np.ndarray:
        """A surface through the levels of these channels, in metres, from which bridges have been removed."""
        side = self.coarse.side(BRIDGE_METRES)
        eroded = ndimage.minimum_filter(np.where(channels, self.heights, np.inf), side)
        opened = ndimage.maximum_filter(np.where(channels, eroded, -np.inf), side)
        return self.coarse.spread(np.where(channels, opened, np.nan))

    def distance(self, channels: np.ndarray) -> np.ndarray:
        """The straight distance to these channels, in metres."""
        return ndimage.distance_transform_edt(~channels) * self.coarse.cell_size

    def _route(self, surface: np.ndarray) -> None:
        """Route water to a few outlets, and mark the rim's notches, where a river could enter."""
        bordered = np.pad(surface, 1, constant_values=np.nan)
        directions, passes = np.full(bordered.shape, OUTSIDE, np.uint8), bordered.copy()
        rim, steps = shore(~np.isnan(surface)), neighbour_steps(bordered.shape[1])
        self.notches = rim & (surface == ndimage.minimum_filter(np.where(rim, surface, np.inf), 3))
        grow(bordered.ravel(), np.flatnonzero(np.pad(rim, 1)), self.barrier, steps, directions.ravel(), passes.ravel())
        self.flow = follow(directions[1:-1, 1:-1].copy(), ~np.isnan(surface), self.coarse.cell_size)
        self.surface, self.passes = surface, passes[1:-1, 1:-1]
        self.upslope_km2 = self.flow.upslope / self.flow.cells_in(1)

    def _crossing(self, large: np.ndarray, drawn: np.ndarray) -> tuple[np.ndarray, float]:
        """The rivers that cross the DEM, and their gradient.

        Such a river enters in the lowland or where one is mapped, runs far to an outlet, and is not much steeper than
        the `large` rivers that the DEM itself feeds.
        """
        entries, ends, lengths, gradients = self._to_outlets(self.notches)
        low = self.passes.flat[entries] <= np.maximum(self.lowland, self.surface.flat[ends] + self.barrier)
        far = lengths >= np.sqrt(len(self.flow.order)) * self.coarse.cell_size / 3
        likely = far & (low | drawn.flat[entries]) & (gradients <= AS_GENTLE * self._to_outlets(large)[-1].min())
        if not likely.any():
            return np.zeros_like(drawn), 0.0
        gentlest = float(gradients[likely].min())
        return self._courses(entries[likely], ends[likely], gradients[likely], AS_GENTLE * gentlest), gentlest

    def _joining(self, steepest: float) -> np.ndarray:
        """Rivers that run from the rim to a main river, at no more than this gradient."""
        entries, ends = self._mouths(self.notches & ~self.main, self.main)
        entries, ends = entries[self.main.flat[ends]], ends[self.main.flat[ends]]
        gradients = self._drops(entries, ends) / self.distance(self.main).flat[entries]
        return self._courses(entries, ends, gradients, steepest)

    def _to_outlets(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A mask's cells, their outlets, the straight distances between them, and the gradients over those."""
        starts, ends = self._mouths(cells, self.flow.directions == OUTLET)
        apart = np.subtract(np.unravel_index(starts, cells.shape), np.unravel_index(ends, cells.shape))
        lengths = np.maximum(np.hypot(*apart), 1) * self.coarse.cell_size
        return starts, ends, lengths, self._drops(starts, ends) / lengths

    def _mouths(self, cells: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mask's cells, and the stop or outlet that each drains to, as flat indices."""
        ends = np.flatnonzero(stops | (self.flow.directions == OUTLET))
        numbers = np.zeros(stops.shape, np.float32)
        numbers.flat[ends] = np.arange(len(ends))
        return np.flatnonzero(cells), ends[carry_up(self.flow, stops, numbers)[cells].astype(int)]

    def _drops(self, entries: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The fall from each way's highest point. Adding a barrier makes the longer of two level ways the gentler."""
        return np.maximum(self.passes.flat[entries] - self.surface.flat[ends], 0) + self.barrier

    def _courses(self, entries: np.ndarray, ends: np.ndarray, gradients: np.ndarray, steepest: float) -> np.ndarray:
        """The way down from the gentlest entry of each end, unless even that is too steep."""
        order = np.argsort(gradients, kind="stable")
        gentlest = order[np.unique(ends[order], return_index=True)[1]]
        springs = np.zeros(self.surface.shape, bool)
        springs.flat[entries[gentlest[gradients[gentlest] <= steepest]]] = True
        return accumulate(self.flow, springs) > 0


def _confirmed(found: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The found networks that run beside mapped water for a quarter of their length; all, if the map shows none."""
    networks, count = ndimage.label(found, np.ones((3, 3)))
    numbers = np.arange(1, count + 1)
    shown = numbers[ndimage.mean(ndimage.maximum_filter(drawn, 5), networks, numbers) >= 0.25]
    return np.isin(networks, shown) if len(shown) else found


def valley_cells(grid: Grid, asked: int | None = None) -> int:
    """The width in cells of the squares that the surfaces are made on, or a refusal if memory is too short for them."""
    step, cells = asked or square_cells(grid.cell_size), grid.height * grid.width
    room = max(memory_bytes() - cells * HELD_BYTES_PER_CELL, 1)
    enough = math.ceil(math.sqrt(cells * BYTES_PER_SQUARE / room))
    if enough > step:
        raise FloodbookError(
            f"The factors of a cell's place in the valley need about {cells * BYTES_PER_SQUARE / step**2 / 1e9:,.1f} "
            f"GB for {grid}, and {room / 1e9:,.1f} GB is left. Set `valley_cells` to {enough} (in a study, "
            "`grid.valley_cells`), or clip the DEM."
        )
    return step


class Relief:
    """The factors of `RELIEF`, for a DEM in metres. `mapped` marks mapped rivers and permanent water.

    `step` and `corner` lay out the coarse squares; see `Coarse`. By default the cell size alone settles their width.
    """

    def __init__(
        self,
        dem: np.ndarray,
        cell_size: float,
        mapped: np.ndarray | None = None,
        sea: np.ndarray | None = None,
        step: int | None = None,
        corner: tuple[int, int] = (0, 0),
    ) -> None:
        self.dem, self.cell_size = dem, cell_size
        self.coarse = Coarse(dem, cell_size, step or square_cells(cell_size), corner)
        self.rivers = Rivers(self.coarse, mapped, sea)

    def reader(self, surface: np.ndarray) -> Reader:
        """A coarse surface on the full grid."""
        values = surface.astype(np.float32)
        return lambda window: self.coarse.enlarge(values, window)

    def above(self, surface: np.ndarray) -> Reader:
        """Each cell's height above a coarse surface."""
        level = self.reader(surface)
        return lambda window: self.dem[window.toslices()] - level(window)

    def above_channels(self, channels: np.ndarray) -> Reader:
        """Height above a surface through these channels. Unlike HAND, it has no steps at divides."""
        return self.above(self.rivers.level(channels))

    def above_lowest(self, metres: float) -> Reader:
        """Height above the lowest point in a square of this width."""
        lowest = np.nan_to_num(self.coarse.lowest, nan=np.nanmax(self.coarse.lowest))
        return self.above(ndimage.minimum_filter(lowest, self.coarse.side(metres)))

    def position(self, metres: float) -> Reader:
        """Height above the mean of a square of this width, in standard deviations of that square."""
        mean, scale = _mean_and_scale(self.coarse.mean, self.coarse.side(metres))
        height, deviation = self.above(mean), self.reader(scale)
        return lambda window: height(window) / deviation(window)

    def near_position(self, metres: float) -> Reader:
        """As `position`, from the DEM's own cells, since a narrow window holds few squares."""
        reach = window_side(metres, self.cell_size) // 2

        def read(window: Window) -> np.ndarray:
            (top, bottom), (left, right) = window.toranges()
            around = self.dem[max(top - reach, 0) : bottom + reach, max(left - reach, 0) : right + reach]
            mean, scale = _mean_and_scale(around, 2 * reach + 1)
            inner = Window(min(left, reach), min(top, reach), window.width, window.height)
            return ((around - mean) / scale)[inner.toslices()].astype(np.float32)

        return read

    def dissection(self) -> np.ndarray:
        """The mean distance of heights from their mean over 700 m, blurred over 1.5 km. Plains have little."""
        heights = self.coarse.mean
        return self.coarse.blur(np.abs(heights - self.coarse.average(heights, 700)), 1500)

    def main_density(self) -> np.ndarray:
        """Kilometres of main river per km², blurred over 3 km. It is greatest beside winding, sluggish reaches."""
        cells = np.where(np.isnan(self.rivers.heights), np.nan, self.rivers.main)
        return np.maximum(self.coarse.blur(cells, 3000), 0) * 1000 / self.coarse.cell_size


def _mean_and_scale(heights: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    heights = heights.astype(np.float64)
    mean = window_mean(heights, side)
    return mean, np.sqrt(np.maximum(window_mean(heights**2, side) - mean**2, 0)) + LEAST_RELIEF


RELIEF: dict[str, Callable[[Relief], Reader]] = {
    "river_height": lambda relief: relief.above_channels(relief.rivers.main),
    "tributary_height": lambda relief: relief.above_channels(relief.rivers.tributaries),
    "stream_height": lambda relief: relief.above_channels(relief.rivers.streams(10)),
    "brook_height": lambda relief: relief.above_channels(relief.rivers.streams(1)),
    "main_river_distance": lambda relief: relief.reader(relief.rivers.distance(relief.rivers.main)),
    "tributary_distance": lambda relief: relief.reader(relief.rivers.distance(relief.rivers.tributaries)),
    "main_river_density": lambda relief: relief.reader(relief.main_density()),
    "dissection": lambda relief: relief.reader(relief.dissection()),
    "valley_height": lambda relief: relief.above_lowest(3000),
    "position_300m": lambda relief: relief.near_position(300),
    "position_3km": lambda relief: relief.position(3000),
    "position_10km": lambda relief: relief.position(10_000),
}
