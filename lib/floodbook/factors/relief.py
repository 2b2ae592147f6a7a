"""A cell's place in its valley: heights above the rivers, and relief at several scales.

Each factor is a smooth surface, or the cell's own height above one. So the surfaces are made on a coarse grid, and a
window of any factor costs one interpolation.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from floodbook.catalogue import INLAND_M
from floodbook.factors.coarse import square_cells, window_mean, window_side
from floodbook.factors.coast import coast_distance
from floodbook.factors.river_size import channel_width, valley_depth
from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import back_up, carry_up, pass_heights, shore
from floodbook.grid import Grid, Reader
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError

BYTES_PER_SQUARE, HELD_BYTES_PER_CELL = 200, 22
LEAST_RELIEF = 0.1
"""Metres added to a window's standard deviation, so that noise on level land does not pass for a hill."""
RUNOFF_METRES, RUNOFF_EXPONENT, RUNOFF_KM2 = 1.0, 0.35, 100
"""The depth of storm water below 1 km² of land, the power of upslope area by which it grows, and where it stops."""
SURGE_FALL = 0.5e-3
"""The metres of height that a surge loses with each metre that it runs inland."""
FAR_INLAND_M = 100_000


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
    """The factors of `RELIEF`, for a DEM in metres and the rivers of its coarse squares.

    `sea` marks the sea if it is known, and a `sea_level` of None says that there is none.
    """

    def __init__(
        self, dem: np.ndarray, rivers: Rivers, sea: np.ndarray | None = None, sea_level: float | None = 0
    ) -> None:
        self.sea, self.sea_level = sea, sea_level
        self.dem, self.rivers, self.coarse = dem, rivers, rivers.coarse
        self.cell_size = self.coarse.cell_size / self.coarse.step

    def reader(self, surface: np.ndarray) -> Reader:
        """A coarse surface on the full grid."""
        values = surface.astype(np.float32, copy=False)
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

    @cached_property
    def main_level(self) -> np.ndarray:
        """The surface through the main rivers' beds."""
        return self.rivers.level(self.rivers.main).astype(np.float32)

    def above_main(self, metres: float) -> Reader:
        """The mean height above the main rivers in a square of this width."""
        return self.reader(np.nan_to_num(self.coarse.average(self.coarse.mean, metres) - self.main_level))

    def spill_height(self) -> Reader:
        """How far the main rivers must rise to reach a cell, by the lowest way over the squares' mean heights."""
        heights = np.where(np.isnan(self.coarse.mean), self.rivers.heights, self.coarse.mean)
        passes = self.reader(np.nan_to_num(pass_heights(heights - self.main_level, self.rivers.main)))
        own = self.above(self.main_level)
        return lambda window: np.maximum(passes(window), own(window))

    def above_outfall(self) -> Reader:
        """Height above the square of a main river, or the outlet, that a cell drains to."""
        return self.above(carry_up(self.rivers.flow, self.rivers.main, self._floors()))

    def above_runoff(self) -> Reader:
        """Height above storm water that deepens with upslope area, and backs up behind whatever is in its way."""
        depths = RUNOFF_METRES * np.minimum(self.rivers.upslope_km2, RUNOFF_KM2) ** RUNOFF_EXPONENT
        return self.above(back_up(self.rivers.flow, self._floors() + depths))

    def _floors(self) -> np.ndarray:
        """Each square's lowest height. One with none takes the nearest, so that the rim interpolates."""
        heights = self.rivers.heights
        return heights[tuple(ndimage.distance_transform_edt(np.isnan(heights), None, False, True))]

    def slope(self, metres: float) -> Reader:
        """The slope in degrees of the mean height in a square of this width."""
        mean = np.pad(self.coarse.average(self.coarse.mean, metres), 1, "reflect", reflect_type="odd")
        gradient = np.hypot(*np.gradient(mean, self.coarse.cell_size))[1:-1, 1:-1]
        return self.reader(np.degrees(np.arctan(np.nan_to_num(gradient))))

    @cached_property
    def to_coast(self) -> np.ndarray:
        """The metres from each square to the coast."""
        return coast_distance(self.rivers, self.sea, self.sea_level)

    def above_sea(self) -> Reader:
        """Height above a surge that falls as it runs inland, up to `INLAND_M`."""
        height = self.above((self.sea_level or 0) - SURGE_FALL * self.to_coast)
        return lambda window: np.minimum(height(window), np.float32(INLAND_M))


def _mean_and_scale(heights: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    heights = heights.astype(np.float64)
    mean = window_mean(heights, side)
    return mean, np.sqrt(np.maximum(window_mean(heights**2, side) - mean**2, 0)) + LEAST_RELIEF


RELIEF: dict[str, Callable[[Relief], Reader]] = {
    "river_height": lambda relief: relief.above(relief.main_level),
    "river_height_150m": lambda relief: relief.above_main(150),
    "spill_height": Relief.spill_height,
    "main_river_hand": Relief.above_outfall,
    "tributary_height": lambda relief: relief.above_channels(relief.rivers.tributaries),
    "stream_height": lambda relief: relief.above_channels(relief.rivers.streams(10)),
    "brook_height": lambda relief: relief.above_channels(relief.rivers.streams(1)),
    "runoff_height": Relief.above_runoff,
    "sea_height": Relief.above_sea,
    "sea_distance": lambda relief: relief.reader(np.minimum(relief.to_coast, FAR_INLAND_M)),
    "main_river_distance": lambda relief: relief.reader(relief.rivers.distance(relief.rivers.main)),
    "tributary_distance": lambda relief: relief.reader(relief.rivers.distance(relief.rivers.tributaries)),
    "main_river_density": lambda relief: relief.reader(relief.main_density()),
    "dissection": lambda relief: relief.reader(relief.dissection()),
    "valley_depth": lambda relief: relief.reader(valley_depth(relief.rivers)),
    "channel_width": lambda relief: relief.reader(channel_width(relief.rivers)),
    "valley_height": lambda relief: relief.above_lowest(3000),
    "slope_500m": lambda relief: relief.slope(500),
    "position_100m": lambda relief: relief.near_position(100),
    "position_300m": lambda relief: relief.near_position(300),
    "position_3km": lambda relief: relief.position(3000),
    "position_10km": lambda relief: relief.position(10_000),
}
