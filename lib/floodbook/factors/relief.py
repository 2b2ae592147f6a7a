"""A cell's place in its valley: heights above the rivers, and relief at several scales.

Each factor is a smooth surface, or the cell's own height above one. So the surfaces are made on a coarse grid, and a
window of any factor costs one interpolation.
"""

import math
from collections.abc import Callable

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from floodbook.catalogue import INLAND_M, USUAL_WIDTH_M
from floodbook.factors.coarse import square_cells, window_mean, window_side
from floodbook.factors.coast import sea_surface
from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import shore
from floodbook.grid import Grid, Reader
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError

BYTES_PER_SQUARE, HELD_BYTES_PER_CELL = 140, 22
LEAST_RELIEF = 0.1
"""Metres added to a window's standard deviation, so that noise on level land does not pass for a hill."""
VALLEY_METRES, LEAST_DEPTH = 3000, 0.3
"""The width of the land that a valley's depth is measured from, and the metres added so that no depth is 0."""
REACH_METRES = 20_000
"""A river's valley and width are averaged over this length, since its flood changes far more slowly than they do."""
STATED_METRES = 1500
"""The width of the window in which a river's stated size is looked for. Global maps of rivers stray by 500 m."""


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
    """The factors of `RELIEF`, for a DEM in metres and the rivers of its coarse squares."""

    def __init__(self, dem: np.ndarray, rivers: Rivers) -> None:
        self.dem, self.rivers, self.coarse = dem, rivers, rivers.coarse
        self.cell_size = self.coarse.cell_size / self.coarse.step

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
        cells = np.where(np.isnan(self.rivers.heights), np.nan, shore(self.rivers.main))  # a polygon by its banks
        return np.maximum(self.coarse.blur(cells, 3000), 0) * 1000 / self.coarse.cell_size

    def above_sea(self, sea: np.ndarray | None, level: float | None) -> Reader:
        """Height above `coast.sea_surface`, up to `INLAND_M`."""
        height = self.above(sea_surface(self.coarse, sea, level))
        return lambda window: np.minimum(height(window), np.float32(INLAND_M))

    def valley_depth(self) -> np.ndarray:
        """How far the main rivers lie below the land around them, in metres. A coast has no valley."""
        main = self.rivers.main
        depths = np.fmax(self.coarse.average(self.coarse.mean, VALLEY_METRES) - self.rivers.beds(main), 0)
        return self._from_rivers(self._along_rivers(depths + LEAST_DEPTH), LEAST_DEPTH)

    def channel_width(self, least: np.ndarray | None = None) -> np.ndarray:
        """The main rivers' width in metres: as seen, or as a map states, and no less than the squares' `least`."""
        widths, side = self._along_rivers(self.rivers.widths + USUAL_WIDTH_M), self.coarse.side(STATED_METRES)
        if self.rivers.sizes is not None:
            stated = ndimage.maximum_filter(self.rivers.sizes, side)
            widths = np.where(stated > 0, np.maximum(stated, widths - USUAL_WIDTH_M), widths)
        if least is not None:
            widths = np.maximum(widths, ndimage.maximum_filter(np.nan_to_num(least), side))
        return self._from_rivers(widths, USUAL_WIDTH_M)

    def _along_rivers(self, values: np.ndarray) -> np.ndarray:
        """The geometric mean of the values on the main rivers nearby."""
        logs = np.where(self.rivers.main & ~self.rivers.coast, np.log(values), np.nan)
        return np.exp(self.coarse.average(self.coarse.average(logs, REACH_METRES), REACH_METRES))

    def _from_rivers(self, values: np.ndarray, at_coast: float) -> np.ndarray:
        """Positive values on the main rivers, spread over the land as their levels are."""
        logs = np.log(np.where(self.rivers.coast, at_coast, values))
        return np.exp(self.coarse.spread(np.where(self.rivers.main, logs, np.nan)))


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
    "valley_depth": lambda relief: relief.reader(relief.valley_depth()),
    "channel_width": lambda relief: relief.reader(relief.channel_width()),
    "valley_height": lambda relief: relief.above_lowest(3000),
    "position_300m": lambda relief: relief.near_position(300),
    "position_3km": lambda relief: relief.position(3000),
    "position_10km": lambda relief: relief.position(10_000),
}
