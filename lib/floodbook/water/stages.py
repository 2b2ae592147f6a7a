"""The stage, or the flood's height above the channel, along each river and brook. Unrecorded reaches borrow theirs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from floodbook.factors.rivers import Rivers
from floodbook.parallel import threads
from floodbook.tiles.cells import Cells, Tile
from floodbook.tiles.picking import ENOUGH, count, marked
from floodbook.water.patches import fit_patches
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
    """The `squares` of one size of river, and the heights of their `beds`, which are taken to be `lowest` at least."""

    def __init__(self, rivers: Rivers, mask: Cells, lowest: float) -> None:
        self.shape, self._beds = mask.shape, np.maximum(rivers.beds(mask), np.float32(lowest))
        self.squares, self.beds = marked(mask, self._beds)
        self._ground, self._cell_size = rivers.heights, rivers.coarse.cell_size

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack(np.divmod(self.squares, self.shape[1])))

    def _nearest(self, squares: np.ndarray, metres: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """The place of the channel's square that is nearest to each of these, and the gap: infinite beyond `metres`."""
        places = np.column_stack(np.divmod(squares, self.shape[1]))
        gaps, nearest = self._tree.query(places, distance_upper_bound=metres / self._cell_size + 1, workers=threads())
        return nearest.clip(max=len(self.squares) - 1), gaps * self._cell_size

    def above(self, levels: Readings) -> Readings:
        """Heights anywhere, as stages of the nearest reach."""
        nearest = self._nearest(levels.squares)[0]
        return Readings(self.squares[nearest], levels.values - self.beds[nearest], levels.weights)

    def on_bed(self, squares: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Whether ground of these heights, in these squares, is the bed of the nearest reach."""
        distinct, which = np.unique(squares, return_inverse=True)
        nearest, gaps = self._nearest(distinct, BED_WIDTH)
        return (gaps <= BED_WIDTH)[which] & (np.abs(heights - self.beds[nearest][which]) <= BED_HEIGHT)

    def stages(self, level: Cells) -> Readings:
        """What each flooded square says of the nearest reach's stage. A pond on a terrace says next to nothing."""
        wet = ~np.isnan(level)
        squares, levels, ground = marked(wet, level, self._ground, most=ENOUGH)
        nearest, gaps = self._nearest(squares, 30 * BESIDE_METRES)
        stages, depths = (np.maximum(levels - floor, 0.01) for floor in (self.beds[nearest], ground))
        says = np.minimum(depths / stages, 1) ** 4 * np.exp(-gaps / BESIDE_METRES) * count(wet) / len(squares)
        return Readings(self.squares[nearest], stages, says / STAGE_ERROR**2)[says > 0]

    def profile(self, known: Stages, spread: float) -> Levels:
        """The level along the channels. Away from the readings it comes back to the typical stage, within `spread`."""
        typical, steps = known.typical, REACH_METRES / self._cell_size

        def fit(window: Tile, field: Field) -> Levels:
            stages, fitted = known.readings.within(window, self.shape[1]), np.full(len(field.squares), typical)
            usual = Readings(field.squares, fitted, np.full(len(fitted), 1 / (2 * steps * spread**2)))
            places = field.places(stages.squares)
            for scale in (spread, spread / 2, spread / 3) if len(places) else (spread,):
                trust = tail_weights(((stages.values - fitted[places]) / scale) ** 2)
                fitted = field.solve(usual + stages.weighed(trust), steps / (2 * spread**2))
            return Levels(np.maximum(fitted, 0), field.errors())

        stage, error = fit_patches(self.shape, self.squares, fit)
        return Levels(self._beds + stage, error)
