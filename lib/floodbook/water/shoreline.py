"""The level of the water within a flood's outline. Where a flooded cell meets a dry one, it lies between the two."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from floodbook.factors.coarse import Coarse
from floodbook.water.smoothing import Field, Levels, Readings, quantile, tail_weights
from floodbook.water.stages import Channels

ROUNDS, LOOSE_ROUNDS, LOOSE = 7, 2, 0.03
"""The first rounds have a small share of the stiffness, so that the surface finds the fall of a steep valley."""
WANDER, WANDER_METRES = 0.004, 30
"""How far the level may stray from the valley's fall, as a gradient over squares of at least this width."""
FALL_METRES, FALL_SQUARES, LEAST_FALL = 500, 17, 1.5
"""The least window in which a valley's fall is measured, and the drop across it that could be noise."""
EDGE_DEPTH = 0.1
"""Floods are not mapped to their last centimetre, so the water is about this deep at the outline."""
THIN_DEPTH = 1.0
"""A flood one or two cells wide need not stand halfway up its valley's sides, so it reads no deeper than this."""
SLIP = 0.3
"""A reading's error, in cells along the ground's slope. So a gentle shore counts for more than a bank or a wall."""
DOUBTFUL = 0.01
"""The weight of an outline that may be no shore: the ground beyond it is lower or unknown, or is the main river's bed.
It rises where there is little else to go by."""
LEAST_SCATTER, MOST_ERROR = 0.1, 3.0
GROUND_WEIGHT = 1e-5
"""Holds water that has no shore in the record to its own ground."""


class Shore(NamedTuple):
    """The sides of flooded cells that make up an outline."""

    cells: np.ndarray
    """The flooded cells' flat indices."""
    heights: np.ndarray
    rises: np.ndarray
    """How far the ground rises or falls there in one cell."""
    weights: np.ndarray


def shoreline_levels(
    dem: np.ndarray, labels: np.ndarray, coarse: Coarse, marks: Readings, main: Channels
) -> tuple[Levels, float]:
    """The levels in the flooded squares, and the shoreline's scatter about them in metres.

    `marks` are measured levels in flooded cells. They also show how far the outline reads too low or too high.
    """
    flooded, shore = labels == 1, find_shore(dem, labels, coarse, main)
    counts = coarse.pool(flooded, np.add)
    field, squares = Field(counts > 0), coarse.squares(shore.cells, dem.shape[1])
    ground = coarse.pool(np.where(flooded, dem, 0), np.add).flat[field.squares] / counts.flat[field.squares]
    fallback = Readings(field.squares, ground + EDGE_DEPTH, np.full(len(ground), GROUND_WEIGHT))
    stiffness = 1 / (WANDER**2 * coarse.cell_size * max(coarse.cell_size, WANDER_METRES))
    width = 2 * counts.sum() / max(len(squares), 1) * coarse.cell_size / coarse.step
    window = max(FALL_METRES, FALL_SQUARES * coarse.cell_size, 2 * width)
    on_shore = field.places(squares)

    def fit(heights: np.ndarray, exact: Readings) -> tuple[np.ndarray, float]:
        scatter, (trust, faith, slack), falls = 0.5, np.ones((3, 1)), np.zeros(1)
        for done in range(1, ROUNDS + 1):
            variances = scatter**2 + (SLIP * shore.rises) ** 2
            weights = shore.weights * trust / variances / coarse.step  # a square's readings err together
            readings = Readings(squares, heights, weights) + exact.weighed(faith) + fallback
            levels = field.solve(readings, stiffness * (slack if done > LOOSE_ROUNDS else LOOSE), falls)
            drops = field.steps @ levels
            if LOOSE_ROUNDS <= done < ROUNDS:
                falls = _valley_falls(field, drops, tail_weights((drops - falls) ** 2 * stiffness), window, coarse)
            misses = heights - levels[on_shore]
            trust = tail_weights(misses**2 / variances)
            faith = tail_weights((exact.values - levels[field.places(exact.squares)]) ** 2 * exact.weights)
            slack = tail_weights((drops - falls) ** 2 * stiffness)
            scatter = max(quantile(np.abs(misses) - shore.rises / 2, shore.weights, 0.75), 0) + LEAST_SCATTER
        return levels, scatter

    levels, scatter = fit(shore.heights + EDGE_DEPTH, marks[:0])
    if count := len(marks.squares):
        offset = np.median(marks.values - levels[field.places(marks.squares)]) * count / (count + 2)
        levels, scatter = fit(shore.heights + EDGE_DEPTH + offset, marks)
    scatter = float(np.hypot(scatter, SLIP * quantile(shore.rises, shore.weights)))
    return Levels(field.raster(levels), field.raster(field.errors().clip(max=MOST_ERROR))), min(scatter, MOST_ERROR)


def find_shore(dem: np.ndarray, labels: np.ndarray, coarse: Coarse, main: Channels) -> Shore:
    """The outline of the flooded cells, but for where it meets nodata or falls away into unknown land."""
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
    around = inner - along, inner + along, 2 * inner - outer, 2 * outer - inner
    left, right, behind, beyond = (dem.take(cells, mode="clip") for cells in around)
    sure = (labels.flat[outer] == 0) & (high >= low) & ~(beyond < behind)
    sure &= ~main.on_bed(coarse.squares(inner, width), high)
    rises = np.hypot(high - low, np.nan_to_num(left - right) / 2)
    doubtful = min(DOUBTFUL * len(sure) / max(sure.sum(), 1), 1)
    thin = (labels.take([inner + cells * (inner - outer) for cells in (1, 2)], mode="clip") == 0).any(axis=0)
    return Shore(
        inner,
        low + np.minimum((high - low) / 2, np.where(thin, THIN_DEPTH, np.inf)),
        rises,
        np.where(sure, 1, doubtful),
    )


def _valley_falls(field: Field, drops: np.ndarray, weights: np.ndarray, metres: float, coarse: Coarse) -> np.ndarray:
    """The drop across each tie that follows from the water's mean gradient in a window, where that is clear.

    The `weights` keep a steep brook from tilting the river that it joins.
    """
    means = []
    for side in 0, 1:
        sums, own = [], field.sides == side
        for values in weights * drops, weights:
            layer = np.zeros(field.shape, np.float32)
            layer.flat[field.starts[own]] = values[own]
            sums.append(ndimage.uniform_filter(layer, coarse.side(metres), mode="constant").flat[field.starts])
        means.append(sums[0] / np.maximum(sums[1], 1e-9))
    east, south = means
    clear = (east**2 + south**2) / (east**2 + south**2 + (LEAST_FALL * coarse.cell_size / metres) ** 2)
    return clear * np.choose(field.sides, [east, south, south + east, south - east])
