"""The level of the water within a flood's outline. Where a flooded cell meets a dry one, it lies between the two."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from floodbook.factors.coarse import Coarse
from floodbook.factors.spreading import spread
from floodbook.tiles.cells import Cells, Tile, kept, padded, shape_of, widened
from floodbook.tiles.picking import count, marked, take
from floodbook.water.patches import fit_patches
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
NO_SHORE = 1e6
"""Multiplies the error of a patch that has no reading, so that any other that overlaps it prevails."""
STRIDE = 1024
"""The width in cells of the parts in which a patch's shore is traced."""


class Shore(NamedTuple):
    """The sides of flooded cells that make up an outline."""

    squares: np.ndarray
    """Where the flooded cells lie."""
    heights: np.ndarray
    rises: np.ndarray
    """How far the ground rises or falls there in one cell."""
    sure: np.ndarray
    """Whether the outline is plainly a shore there."""


def shoreline_levels(
    dem: Cells, labels: Cells, coarse: Coarse, marks: Readings, main: Channels
) -> tuple[Levels, float]:
    """The levels in the flooded squares, and the shoreline's scatter about them in metres.

    `marks` are measured levels in flooded cells. They also show how far the outline reads too low or too high.
    """
    flooded, scatters = labels == 1, {}
    counts, sums = coarse.pool(flooded, np.add), coarse.pool(np.where(flooded, dem, np.float32(0)), np.add)

    def fit(exact: Readings, offset: float, window: Tile, field: Field) -> Levels:
        cells, shore = counts[window].flat[field.squares], find_shore(dem, labels, coarse, main, window)
        shore, ground = shore._replace(heights=shore.heights + EDGE_DEPTH + offset), sums[window].flat[field.squares]
        own = exact.within(window, coarse.shape[1])
        levels, scatter = _fit_shore(field, shore, own, ground / cells, cells.sum(), coarse)
        scatters[window[0].start, window[1].start] = scatter, len(shore.squares) + 1
        return levels if len(shore.squares) + len(own.squares) else levels._replace(error=levels.error * NO_SHORE)

    (squares,) = marked(counts > 0)
    levels = _across_open_water(fit_patches(coarse.shape, squares, partial(fit, marks[:0], 0)))
    if many := len(marks.squares):
        offset = np.median(marks.values - take(levels.level, marks.squares)) * many / (many + 2)
        levels = _across_open_water(fit_patches(coarse.shape, squares, partial(fit, marks, offset)))
    scatter, lengths = np.transpose([scatters[corner] for corner in sorted(scatters)])
    return levels, float(np.average(scatter, weights=lengths))


def _across_open_water(levels: Levels) -> Levels:
    """Water in a patch that has no shore takes its level from the others, if there are any."""
    level, blind = levels.level, levels.error > 2 * MOST_ERROR
    if count(blind) and count(levels.error <= 2 * MOST_ERROR):
        level = kept(np.where(blind, spread(np.where(blind, np.nan, level))[0], level))
    return Levels(level, np.minimum(levels.error, MOST_ERROR))


def _fit_shore(
    field: Field, shore: Shore, marks: Readings, ground: np.ndarray, cells: float, coarse: Coarse
) -> tuple[Levels, float]:
    """The levels of a field, whose `cells` in all have this mean `ground` in each square; and the scatter."""
    squares, doubtful = shore.squares, min(DOUBTFUL * len(shore.sure) / max(shore.sure.sum(), 1), 1)
    fallback = Readings(field.squares, ground + EDGE_DEPTH, np.full(len(ground), GROUND_WEIGHT))
    stiffness = 1 / (WANDER**2 * coarse.cell_size * max(coarse.cell_size, WANDER_METRES))
    width = 2 * cells / max(len(squares), 1) * coarse.cell_size / coarse.step
    window = max(FALL_METRES, FALL_SQUARES * coarse.cell_size, 2 * width)
    on_shore, worth = field.places(squares), np.where(shore.sure, 1, doubtful)

    scatter, (trust, faith, slack), falls = 0.5, np.ones((3, 1)), np.zeros(1)
    for done in range(1, ROUNDS + 1):
        variances = scatter**2 + (SLIP * shore.rises) ** 2
        weights = worth * trust / variances / coarse.step  # a square's readings err together
        readings = Readings(squares, shore.heights, weights) + marks.weighed(faith) + fallback
        levels = field.solve(readings, stiffness * (slack if done > LOOSE_ROUNDS else LOOSE), falls)
        drops = field.steps @ levels
        if LOOSE_ROUNDS <= done < ROUNDS:
            falls = _valley_falls(field, drops, tail_weights((drops - falls) ** 2 * stiffness), window, coarse)
        misses = shore.heights - levels[on_shore]
        trust = tail_weights(misses**2 / variances)
        faith = tail_weights((marks.values - levels[field.places(marks.squares)]) ** 2 * marks.weights)
        slack = tail_weights((drops - falls) ** 2 * stiffness)
        scatter = max(quantile(np.abs(misses) - shore.rises / 2, worth, 0.75), 0) + LEAST_SCATTER
    scatter = float(np.hypot(scatter, SLIP * quantile(shore.rises, worth)))
    return Levels(levels, field.errors().clip(max=MOST_ERROR)), min(scatter, MOST_ERROR)


def find_shore(dem: Cells, labels: Cells, coarse: Coarse, main: Channels, squares: Tile) -> Shore:
    """The outline of the flooded cells in a window of squares, by which it is placed."""
    (rows, columns), parts = widened(coarse.cells(squares), 0, dem.shape)[0], []
    for top, left in product(range(rows.start, rows.stop, STRIDE), range(columns.start, columns.stop, STRIDE)):
        tile = slice(top, min(top + STRIDE, rows.stop)), slice(left, min(left + STRIDE, columns.stop))
        cells, *rest = _outline(padded(dem, tile, 2, np.nan), padded(labels, tile, 2, -1))
        below, beside = np.divmod(cells, shape_of(tile)[1] + 4)
        parts.append((coarse.squares((below + top - 2) * dem.shape[1] + beside + left - 2, dem.shape[1]), *rest))
    own, heights, rises, sure, banks = map(np.concatenate, zip(*parts, strict=True))
    below, beside = np.divmod(own, coarse.shape[1])
    places = (below - squares[0].start) * shape_of(squares)[1] + beside - squares[1].start
    return Shore(places, heights, rises, sure & ~main.on_bed(own, banks))


def _outline(dem: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sides of the flooded cells within a margin of 2, but for those that meet nodata or fall into unknown land.

    It gives each one's flooded cell, then the rest of a `Shore`, and the height beyond it.
    """
    flooded, width, wet, dry = labels == 1, dem.shape[1], [], []
    own = np.zeros(dem.shape, bool)
    own[2:-2, 2:-2] = flooded[2:-2, 2:-2]
    for step in 1, -1, width, -width:
        wet.append(np.flatnonzero(own & ~np.roll(flooded, -step)))
        dry.append(wet[-1] + step)
    inner, outer = np.concatenate(wet), np.concatenate(dry)
    kept = (labels.flat[outer] == 0) | (dem.flat[outer] > dem.flat[inner])
    inner, outer = inner[kept], outer[kept]
    low, high = dem.flat[inner].astype(float), dem.flat[outer].astype(float)
    along = np.where(np.abs(inner - outer) == 1, width, 1)
    around = inner - along, inner + along, 2 * inner - outer, 2 * outer - inner
    left, right, behind, beyond = map(dem.take, around)
    sure = (labels.flat[outer] == 0) & (high >= low) & ~(beyond < behind)
    rises = np.hypot(high - low, np.nan_to_num(left - right) / 2)
    thin = (labels.take([inner + cells * (inner - outer) for cells in (1, 2)]) == 0).any(axis=0)
    return inner, low + np.minimum((high - low) / 2, np.where(thin, THIN_DEPTH, np.inf)), rises, sure, high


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
