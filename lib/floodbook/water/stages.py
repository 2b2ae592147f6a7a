"""The stage, or the flood's height above the channel, along each river and brook. Unrecorded reaches borrow theirs."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import xlogy

from floodbook.factors.rivers import Rivers
from floodbook.water.shoreline import Levels
from floodbook.water.smoothing import Field, Readings, tail_weights

REACH_METRES = 2000
"""The distance along a river over which a recorded stage gives way to the typical one."""
SPREAD, LEAST_SPREAD = 0.25, 0.3
"""How far stages stray from the typical one: a share of it, plus so many metres."""
BESIDE_METRES = 300
CANDIDATES = 100


class Channels:
    """The squares of one size of river, with the height of their bed."""

    def __init__(self, rivers: Rivers, mask: np.ndarray) -> None:
        self.field, self.cell_size = Field(mask), rivers.coarse.cell_size
        self.beds = rivers.beds(mask)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack(np.unravel_index(self.field.squares, self.field.shape)))

    def nearest(self, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The channel's square that is nearest to each of these, and the distance to it in metres."""
        gaps, places = self._tree.query(np.column_stack(np.unravel_index(squares, self.field.shape)))
        return self.field.squares[places], gaps * self.cell_size

    def stages(self, level: np.ndarray, ground: np.ndarray) -> Readings:
        """What each flooded square says of its nearest channel's stage. A pond on a terrace says next to nothing."""
        squares = np.flatnonzero(~np.isnan(level))
        nearest, gaps = self.nearest(squares)
        stages, depths = (np.maximum(level.flat[squares] - bed, 0.01) for bed in (self.beds.flat[nearest], ground.flat[squares]))
        return Readings(nearest, stages, np.minimum(depths / stages, 1) ** 4 * np.exp(-gaps / BESIDE_METRES))

    def profile(self, stages: Readings, typical: float) -> Levels:
        """The level along the channels. It follows the `stages`, and comes back to the `typical` one away from them."""
        spread, steps = SPREAD * typical + LEAST_SPREAD, REACH_METRES / self.cell_size
        count = len(self.field.squares)
        usual = Readings(self.field.squares, np.full(count, typical), np.full(count, 1 / (2 * steps * spread**2)))
        trust = 1.0
        for _ in range(3):
            fitted = self.field.solve(usual + stages.weighed(trust), steps / (2 * spread**2))
            trust = tail_weights(((stages.values - fitted[self.field.places(stages.squares)]) / spread) ** 2 * 16)
        return Levels(self.beds + self.field.raster(fitted), self.field.raster(self.field.errors()))


def median(stages: Readings) -> float:
    """The weighted median, or 0 of nothing."""
    if not stages.weights.sum():
        return 0.0
    return float(np.quantile(stages.values, 0.5, weights=stages.weights, method="inverted_cdf"))


def stages_of_points(heights: np.ndarray, flooded: np.ndarray) -> tuple[float, float]:
    """The stages of the main rivers and of the brooks that best part flooded points from the others.

    `heights` has each point's height above those two. Land under either stage floods at one rate, and the rest at a
    lower one, which allows for misplaced points. The pair of stages is the likeliest.
    """
    shares = np.linspace(0, 1, CANDIDATES)
    bounds = [np.unique(np.append(0, np.quantile(own[flooded], shares, method="higher").clip(0))) for own in heights]
    places = [np.searchsorted(candidates, own) for candidates, own in zip(bounds, heights, strict=True)]

    def above(chosen: np.ndarray | slice) -> np.ndarray:
        counts = np.zeros([len(candidates) + 1 for candidates in bounds])
        np.add.at(counts, tuple(own[chosen] for own in places), 1)
        return counts[:0:-1, :0:-1].cumsum(0).cumsum(1)[::-1, ::-1]

    def likelihood(floods: np.ndarray, cells: np.ndarray) -> np.ndarray:
        rate = floods / np.maximum(cells, 1)
        return xlogy(floods, rate) + xlogy(cells - floods, 1 - rate)

    missed, outside = above(flooded), above(slice(None))
    caught, inside = flooded.sum() - missed, len(flooded) - outside
    fits = np.where(caught * outside > missed * inside, likelihood(caught, inside) + likelihood(missed, outside), -np.inf)
    fits[1:] -= 2  # a stage must earn its place, as by Akaike's criterion
    fits[:, 1:] -= 2
    main, brooks = np.unravel_index(np.argmax(fits), fits.shape)
    return float(bounds[0][main]), float(bounds[1][brooks])
