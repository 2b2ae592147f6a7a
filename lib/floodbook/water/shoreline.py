"""The level of the water within a flood's outline. Where a flooded cell meets a dry one, it lies between the two."""

import numpy as np

from floodbook.factors.coarse import Coarse
from floodbook.water.smoothing import Field, Levels, Readings, quantile, tail_weights

ROUNDS = 6
WANDER = 0.004
"""How far the level may change from one square to the next, as a gradient: 0.12 m in 30 m."""
EDGE_DEPTH = 0.1
"""Floods are not mapped to their last centimetre, so the water is about this deep at the outline."""
SLIP = 0.3
"""A reading's error, in cells along the ground's slope. So a gentle shore counts for more than a bank or a wall."""
UNSEEN_SHORE = 0.01
"""The weight of an outline that meets higher land of which the record says nothing: it may be the edge of a cloud."""
LEAST_SCATTER = 0.1
MOST_ERROR = 2.0
GROUND_WEIGHT = 1e-5
"""Holds water that has no shore in the record to its own ground."""


def shoreline_levels(dem: np.ndarray, labels: np.ndarray, coarse: Coarse, marks: Readings) -> tuple[Levels, float]:
    """The levels in the flooded squares, and the shoreline's scatter about them in metres.

    `marks` are measured levels. They also show how far the outline reads too low or too high everywhere.
    """
    flooded = labels == 1
    counts = coarse.pool(flooded, np.add)
    field = Field(counts > 0)
    ground = coarse.pool(np.where(flooded, dem, 0), np.add).flat[field.squares] / counts.flat[field.squares]
    fallback = Readings(field.squares, ground + EDGE_DEPTH, np.full(len(ground), GROUND_WEIGHT))
    cells, heights, rises, seen = shore_pairs(dem, labels)
    squares, heights = coarse.squares(cells, dem.shape[1]), heights + EDGE_DEPTH
    marks = marks[counts.flat[marks.squares] > 0]

    def fit(heights: np.ndarray, exact: Readings) -> tuple[np.ndarray, float]:
        stiffness = (WANDER * coarse.cell_size) ** -2
        scatter, (trust, slack, faith) = 0.5, np.ones((3, 1))
        for _ in range(ROUNDS):
            variances = scatter**2 + (SLIP * rises) ** 2
            shore = Readings(
                squares, heights, seen * trust / variances / coarse.step
            )  # a square's readings err together
            levels = field.solve(shore + fallback + exact.weighed(faith), stiffness * slack)
            misses = heights - levels[field.places(squares)]
            trust, slack = tail_weights(misses**2 / variances), tail_weights((field.steps @ levels) ** 2 * stiffness)
            faith = tail_weights((exact.values - levels[field.places(exact.squares)]) ** 2 * exact.weights)
            scatter = max(quantile(np.abs(misses) - rises / 2, seen, 0.75), 0) + LEAST_SCATTER
        return levels, scatter

    levels, scatter = fit(heights, marks[:0])
    if count := len(marks.squares):
        offset = np.median(marks.values - levels[field.places(marks.squares)]) * count / (count + 2)
        levels, scatter = fit(heights + offset, marks)
    errors = np.minimum(field.errors(), MOST_ERROR)
    return Levels(field.raster(levels), field.raster(errors)), float(np.hypot(scatter, SLIP * quantile(rises, seen)))


def shore_pairs(dem: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each side of the outline: the flooded cell's flat index, the height there, the rise in a cell, a weight."""
    flooded, width, wet, dry = labels == 1, dem.shape[1], [], []
    for step, before, after in ((1, np.s_[:, :-1], np.s_[:, 1:]), (width, np.s_[:-1], np.s_[1:])):
        rows, columns = np.nonzero(flooded[before] != flooded[after])
        first = rows * width + columns
        ahead = step * ~flooded.flat[first]
        wet.append(first + ahead)
        dry.append(first + step - ahead)
    inner, outer = np.concatenate(wet), np.concatenate(dry)
    kept = (labels.flat[outer] == 0) | (dem.flat[outer] > dem.flat[inner])
    inner, outer = inner[kept], outer[kept]
    low, high = dem.flat[inner].astype(float), dem.flat[outer].astype(float)
    along = np.where(np.abs(inner - outer) == 1, width, 1)
    left, right = (dem.take(inner + side * along, mode="clip") for side in (-1, 1))
    rises = np.hypot(high - low, np.nan_to_num(left - right) / 2)
    return inner, (low + high) / 2, rises, np.where(labels.flat[outer] == 0, 1, UNSEEN_SHORE)
