"""A cell's place in its valley: heights above the rivers, and relief at several scales.

Each factor is a smooth surface, or the cell's own height above one. So the surfaces are made on a coarse grid, and a
window of any factor costs one interpolation.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import ndimage

from floodbook.catalogue import INLAND_M
from floodbook.factors.coarse import window_mean, window_side
from floodbook.factors.coast import coast_distance
from floodbook.factors.river_size import channel_width, valley_depth
from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import back_up, carry_up, pass_heights
from floodbook.tiles.cells import Cells, Lazy, Tile, kept, local, widened
from floodbook.tiles.masks import shore
from floodbook.tiles.picking import highest

LEAST_RELIEF = 0.1
"""Metres added to a window's standard deviation, so that noise on level land does not pass for a hill."""
RUNOFF_METRES, RUNOFF_EXPONENT, RUNOFF_KM2 = 1.0, 0.35, 100
"""The depth of storm water below 1 km² of land, the power of upslope area by which it grows, and where it stops."""
SURGE_FALL = 0.5e-3
"""The metres of height that a surge loses with each metre that it runs inland."""
FAR_INLAND_M = 100_000


class Relief:
    """The factors of `RELIEF`, for a DEM in metres and the rivers of its coarse squares.

    `sea` marks the sea if it is known, and a `sea_level` of None says that there is none.
    """

    def __init__(self, dem: Cells, rivers: Rivers, sea: Cells | None = None, sea_level: float | None = 0) -> None:
        self.sea, self.sea_level = sea, sea_level
        self.dem, self.rivers, self.coarse = dem, rivers, rivers.coarse
        self.cell_size = self.coarse.cell_size / self.coarse.step

    def above(self, surface: Cells) -> Cells:
        """Each cell's height above a coarse surface."""
        return self.dem - self.coarse.enlarge(surface)

    def above_channels(self, channels: Cells) -> Cells:
        """Height above a surface through these channels. Unlike HAND, it has no steps at divides."""
        return self.above(self.rivers.level(channels))

    def above_lowest(self, metres: float) -> Cells:
        """Height above the lowest point in a square of this width."""
        lowest = np.nan_to_num(self.coarse.lowest, nan=highest(self.coarse.lowest))
        return self.above(self.coarse.filtered(ndimage.minimum_filter, lowest, metres))

    def position(self, metres: float) -> Cells:
        """Height above the mean of a square of this width, in standard deviations of that square."""
        heights = np.astype(self.coarse.mean, np.float64)
        mean, square = (self.coarse.average(values, metres) for values in (heights, heights**2))
        return self.above(mean) / self.coarse.enlarge(_scale(mean, square))

    def near_position(self, metres: float) -> Cells:
        """As `position`, from the DEM's own cells, since a narrow window holds few squares."""
        dem, side = self.dem, window_side(metres, self.cell_size)

        def read(tile: Tile) -> np.ndarray:
            window, own = widened(tile, side // 2, dem.shape)
            heights = dem[window].astype(np.float64)
            mean, square = (window_mean(values, side)[own] for values in (heights, heights**2))
            return ((heights[own] - mean) / _scale(mean, square)).astype(np.float32)

        return Lazy(dem.shape, read)

    def dissection(self) -> Cells:
        """The mean distance of heights from their mean over 700 m, blurred over 1.5 km. Plains have little."""
        heights = self.coarse.mean
        return self.coarse.blur(np.abs(heights - self.coarse.average(heights, 700)), 1500)

    def main_density(self) -> Cells:
        """Kilometres of main river per km², blurred over 3 km. It is greatest beside winding, sluggish reaches."""
        cells = np.where(np.isnan(self.rivers.heights), np.nan, shore(self.rivers.main))  # a polygon by its banks
        return np.maximum(self.coarse.blur(cells, 3000), 0) * 1000 / self.coarse.cell_size

    @cached_property
    def main_level(self) -> Cells:
        """The surface through the main rivers' beds."""
        return self.rivers.level(self.rivers.main)

    def above_main(self, metres: float) -> Cells:
        """The mean height above the main rivers in a square of this width."""
        return self.coarse.enlarge(np.nan_to_num(self.coarse.average(self.coarse.mean, metres) - self.main_level))

    def spill_height(self) -> Cells:
        """How far the main rivers must rise to reach a cell, by the lowest way over the squares' mean heights."""
        heights = np.where(np.isnan(self.coarse.mean), self.rivers.heights, self.coarse.mean)
        passes = self.coarse.enlarge(np.nan_to_num(pass_heights(heights - self.main_level, self.rivers.main)))
        return np.maximum(passes, self.above(self.main_level))

    def above_outfall(self) -> Cells:
        """Height above the square of a main river, or the outlet, that a cell drains to."""
        return self.above(carry_up(self.rivers.flow, self.rivers.main, self._floors))

    def above_runoff(self) -> Cells:
        """Height above storm water that deepens with upslope area, and backs up behind whatever is in its way."""
        depths = RUNOFF_METRES * np.minimum(self.rivers.upslope_km2, RUNOFF_KM2) ** RUNOFF_EXPONENT
        return self.above(back_up(self.rivers.flow, self._floors + depths))

    @cached_property
    def _floors(self) -> Cells:
        """Each square's lowest height. One with none takes the lowest beside it, so that the rim interpolates."""

        def with_rim(heights: np.ndarray) -> np.ndarray:
            beside = ndimage.minimum_filter(np.nan_to_num(heights, nan=np.inf), 3)
            return np.where(np.isnan(heights), np.nan_to_num(beside, posinf=0), heights)

        return kept(local(with_rim, self.rivers.heights, margin=1))

    def slope(self, metres: float) -> Cells:
        """The slope in degrees of the mean height in a square of this width."""
        size = self.coarse.cell_size

        def degrees(mean: np.ndarray) -> np.ndarray:
            gradient = np.hypot(*np.gradient(np.pad(mean, 1, "reflect", reflect_type="odd"), size))[1:-1, 1:-1]
            return np.degrees(np.arctan(np.nan_to_num(gradient)))

        return self.coarse.enlarge(local(degrees, self.coarse.average(self.coarse.mean, metres), margin=1))

    @cached_property
    def to_coast(self) -> Cells:
        """The metres from each square to the coast."""
        return coast_distance(self.rivers, self.sea, self.sea_level)

    def above_sea(self) -> Cells:
        """Height above a surge that falls as it runs inland, up to `INLAND_M`."""
        return np.minimum(self.above((self.sea_level or 0) - SURGE_FALL * self.to_coast), np.float32(INLAND_M))


def _scale(mean: Cells, square: Cells) -> Cells:
    """The standard deviation, from the mean and the mean square."""
    return np.sqrt(np.maximum(square - mean**2, 0)) + LEAST_RELIEF


RELIEF: dict[str, Callable[[Relief], Cells]] = {
    "river_height": lambda relief: relief.above(relief.main_level),
    "river_height_150m": lambda relief: relief.above_main(150),
    "spill_height": Relief.spill_height,
    "main_river_hand": Relief.above_outfall,
    "tributary_height": lambda relief: relief.above_channels(relief.rivers.tributaries),
    "stream_height": lambda relief: relief.above_channels(relief.rivers.streams(10)),
    "brook_height": lambda relief: relief.above_channels(relief.rivers.streams(1)),
    "runoff_height": Relief.above_runoff,
    "sea_height": Relief.above_sea,
    "sea_distance": lambda relief: relief.coarse.enlarge(np.minimum(relief.to_coast, FAR_INLAND_M)),
    "main_river_distance": lambda relief: relief.coarse.enlarge(relief.rivers.distance(relief.rivers.main)),
    "tributary_distance": lambda relief: relief.coarse.enlarge(relief.rivers.distance(relief.rivers.tributaries)),
    "main_river_density": lambda relief: relief.coarse.enlarge(relief.main_density()),
    "dissection": lambda relief: relief.coarse.enlarge(relief.dissection()),
    "valley_depth": lambda relief: relief.coarse.enlarge(valley_depth(relief.rivers)),
    "channel_width": lambda relief: relief.coarse.enlarge(channel_width(relief.rivers)),
    "valley_height": lambda relief: relief.above_lowest(3000),
    "slope_500m": lambda relief: relief.slope(500),
    "position_100m": lambda relief: relief.near_position(100),
    "position_300m": lambda relief: relief.near_position(300),
    "position_3km": lambda relief: relief.position(3000),
    "position_10km": lambda relief: relief.position(10_000),
}
