"""The stage, or the flood's height above the channel, along each river and brook. Unrecorded reaches borrow theirs."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from floodbook.factors.rivers import Rivers
from floodbook.water.smoothing import Field, Levels, Readings, tail_weights

REACH_METRES = 3000
"""The distance along a river over which a recorded stage gives way to the typical one."""
BESIDE_METRES = 300
BED_WIDTH, BED_HEIGHT = 150, 0.3
STAGE_ERROR = 0.3


class Stages(NamedTuple):
    """What a record says of one size of river: its stage in some reaches, and the typical one."""

    readings: Readings
    typical: float


def stage_spread(typical: float) -> float:
    """The standard deviation of a river's stages about its typical one, in metres."""
    return 0.2 * typical + 0.3


class Channels:
    """The squares of one size of river, and the heights of their bed, which are taken to be `lowest` at least."""

    def __init__(self, rivers: Rivers, mask: np.ndarray, lowest: float) -> None:
        self.mask, self.field, self.beds = mask, Field(mask), rivers.beds(mask).clip(lowest)
        self._ground, self._cell_size = rivers.heights, rivers.coarse.cell_size
        self._tree = KDTree(np.argwhere(mask))

    def nearest(self, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The channel's square that is nearest to each of these, and the distance to it in metres."""
        gaps, places = self._tree.query(np.column_stack(np.unravel_index(squares, self.mask.shape)))
        return self.field.squares[places], gaps * self._cell_size

    def above(self, levels: Readings) -> Readings:
        """Heights anywhere, as stages of the nearest reach."""
        nearest = self.nearest(levels.squares)[0]
        return Readings(nearest, levels.values - self.beds.flat[nearest], levels.weights)

    def on_bed(self, squares: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Whether ground of these heights, in these squares, is the bed of the nearest reach."""
        nearest, gaps = self.nearest(squares)
        return (gaps <= BED_WIDTH) & (np.abs(heights - self.beds.flat[nearest]) <= BED_HEIGHT)

    def stages(self, level: np.ndarray) -> Readings:
        """What each flooded square says of the nearest reach's stage. A pond on a terrace says next to nothing."""
        squares = np.flatnonzero(~np.isnan(level))
        nearest, gaps = self.nearest(squares)
        floors = self.beds.flat[nearest], self._ground.flat[squares]
        stages, depths = (np.maximum(level.flat[squares] - floor, 0.01) for floor in floors)
        says = np.minimum(depths / stages, 1) ** 4 * np.exp(-gaps / BESIDE_METRES)
        return Readings(nearest, stages, says / STAGE_ERROR**2)

    def profile(self, known: Stages, spread: float) -> Levels:
        """The level along the channels. Away from the readings it comes back to the typical stage, within `spread`."""
        (stages, typical), steps = known, REACH_METRES / self._cell_size
        count = len(self.field.squares)
        usual = Readings(self.field.squares, np.full(count, typical), np.full(count, 1 / (2 * steps * spread**2)))
        places, fitted = self.field.places(stages.squares), np.full(count, typical)
        for scale in spread, spread / 2, spread / 3:
            trust = tail_weights(((stages.values - fitted[places]) / scale) ** 2)
            fitted = self.field.solve(usual + stages.weighed(trust), steps / (2 * spread**2))
        return Levels(self.beds + self.field.raster(np.maximum(fitted, 0)), self.field.raster(self.field.errors()))
