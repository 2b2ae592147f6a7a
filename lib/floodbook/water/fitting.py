"""A flood's level over a whole area, on the coarse squares of its rivers.

The level within the flood comes from its shoreline, and that of each channel from its stage. All other land takes the
higher of two levels: that of the water which it drains to, and one interpolated from the waters around it. The second
is what puts the land behind a levee under the river's level, however its ditches run.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from floodbook._kernels.flow import OUTSIDE, grow, neighbour_steps
from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import carry_up
from floodbook.water.points import point_stages
from floodbook.water.shoreline import EDGE_DEPTH, shoreline_levels
from floodbook.water.smoothing import Levels, Readings, quantile
from floodbook.water.stages import Channels, Stages, stage_spread

BROOK_KM2 = 1.0
MARK_ERROR = 0.15
LEAST_DEM_ERROR = 0.15
CELLS_PER_ERROR = 30
"""With no shoreline to show the DEM's error, a cell is taken to be this many times as wide: 1 m for 30 m."""
LEAST_STAGE, UNKNOWN_STAGE = 0.25, 2.0
"""A record in which the main rivers hardly rose says little of their floods, so their level gets this error."""
LEVEE_METRES = 150
POND_SHARE = 0.05
MOST_POINTS = 100_000


class Fit(NamedTuple):
    """The levels of a flood."""

    within: np.ndarray
    """In the squares that an outline shows flooded, and NaN elsewhere."""
    around: Levels
    """In every square. The errors include the DEM's."""
    facts: dict[str, Any]


def fit_levels(
    dem: np.ndarray,
    labels: np.ndarray,
    depths: np.ndarray,
    rivers: Rivers,
    water: np.ndarray,
    outline: bool,
    tidal: bool,
) -> Fit:
    """The levels of a record: 1, 0 and -1 for unknown, as an `outline` or as points, with `depths` where measured.

    `water` marks the squares of permanent water, which no record labels. If `tidal`, a channel whose bed lies under 0 m
    is an arm of the sea, and its stage is measured from 0 m.
    """
    coarse, lowest = rivers.coarse, 0 if tidal else -np.inf
    main, brooks = (Channels(rivers, mask, lowest) for mask in (rivers.main, _brooks(rivers)))

    def heights_of(mask: np.ndarray, extra: np.ndarray | None = None) -> Readings:
        cells = _some(mask)
        heights = dem.flat[cells].astype(float) + (0 if extra is None else extra.flat[cells])
        return Readings(coarse.squares(cells, dem.shape[1]), heights, np.full(len(cells), MARK_ERROR**-2))

    marks = heights_of(~np.isnan(depths), depths)
    if outline:
        dry = (coarse.pool(labels == 0, np.add) > 0) & (coarse.pool(labels == 1, np.add) == 0)
        flood, scatter = shoreline_levels(dem, labels, coarse, marks)
        of_main, of_brooks = _outline_stages(main, brooks, flood.level, dry)
    else:
        flood = Levels(*np.full((2, *coarse.shape), np.nan, np.float32))
        scatter = min(coarse.cell_size / coarse.step / CELLS_PER_ERROR, 2)
        points = heights_of(labels == 1), heights_of(labels == 0)
        of_main, of_brooks = point_stages(main, brooks, *points, marks, heights_of(~np.isnan(depths)))
    of_main = of_main._replace(typical=max(of_main.typical, of_brooks.typical))
    spread = stage_spread(of_main.typical) if of_main.typical >= LEAST_STAGE else UNKNOWN_STAGE

    wet, along_main = ~np.isnan(flood.level), main.profile(of_main, spread)
    level, error = (np.where(wet, own, river) for own, river in zip(flood, along_main, strict=True))
    sources = _without_ponds(~np.isnan(level), main.mask | brooks.mask)
    weights = np.where(wet, level - rivers.heights, of_main.typical).clip(EDGE_DEPTH)  # deep water counts for more
    beside, error, deep = (coarse.spread(np.where(sources, own, np.nan), weights) for own in (level, error, weights))
    beside = _within_valleys(rivers, beside.astype(np.float32), sources)
    along_brooks = np.maximum(
        brooks.profile(of_brooks, stage_spread(of_brooks.typical)).level, _drained_to(rivers, level, beside)
    )
    level = np.where(np.isnan(level), along_brooks, level)
    drained = _drained_to(rivers, level, beside)
    level = np.where(wet, level, drained + _credible(beside - drained, deep))

    scatter, depth = max(scatter, LEAST_DEM_ERROR), (level - coarse.mean.clip(lowest))[wet | water if outline else ...]
    facts = {
        "evidence": "outline" if outline else "points",
        "marks": int(np.count_nonzero(~np.isnan(depths))),
        "stage_m": of_main.typical,
        "brook_stage_m": of_brooks.typical,
        "borrowed": float(np.mean(along_main.error[main.mask] > 0.7 * spread)),
        "mean_depth_m": float(depth[depth > 0].mean()) if (depth > 0).any() else 0.0,
        "scatter_m": scatter,
    }
    return Fit(flood.level, Levels(level, np.hypot(error, scatter).astype(np.float32)), facts)


def _brooks(rivers: Rivers) -> np.ndarray:
    """The streams that are not main rivers; or, where there are none, those."""
    brooks = (rivers.streams(BROOK_KM2) | rivers.tributaries) & ~rivers.main
    return brooks if brooks.any() else rivers.main


def _some(mask: np.ndarray) -> np.ndarray:
    """The flat indices of a mask's cells, or of an even share of them."""
    share = -(-np.count_nonzero(mask) // MOST_POINTS) or 1
    starts = range(0, mask.size, 2**22)
    return np.concatenate([start + np.flatnonzero(mask.flat[start : start + 2**22])[::share] for start in starts])


def _outline_stages(main: Channels, brooks: Channels, level: np.ndarray, dry: np.ndarray) -> tuple[Stages, Stages]:
    """A brook that stayed dry has a stage of 0, and one under a main river's water tells nothing of brooks."""
    of_main = main.stages(level)
    typical = quantile(of_main.values, of_main.weights) if of_main.weights.sum() > 1 else 0.0
    squares = brooks.field.squares
    flooded = Readings(squares, np.where(dry, 0, level - brooks.beds).flat[squares], np.ones(len(squares)))
    beds = main.above(Readings(squares, brooks.beds.flat[squares], flooded.weights)).values
    own = flooded[~np.isnan(flooded.values) & (beds > typical)]
    return Stages(of_main, typical), Stages(own[:0], max(quantile(own.values, own.weights), 0))


def _without_ponds(water: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The bodies of water that are large or lie on a channel. A pond on a hill is no threat to the slopes below."""
    bodies, count = ndimage.label(water, np.ones((3, 3)))
    on_channel = np.bincount(bodies[channels], minlength=count + 1) > 0
    return water & (on_channel | (np.bincount(bodies.ravel()) > POND_SHARE * water.sum()))[bodies]


def _within_valleys(rivers: Rivers, level: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A level, lowered behind each ridge until water from the sources would have to rise as far as its pass.

    A levee or an embankment is too narrow to count as a ridge.
    """
    side = rivers.coarse.side(LEVEE_METRES)
    ground = ndimage.grey_opening(np.nan_to_num(rivers.heights, nan=np.nanmax(rivers.heights)), side)
    rises = np.pad(np.where(np.isnan(rivers.heights), np.nan, ground - level), 1, constant_values=np.nan)
    seeds, passes = np.flatnonzero(np.pad(sources, 1)), rises.copy()
    ways = np.full(rises.size, OUTSIDE, np.uint8)
    grow(rises.ravel(), seeds, 0.0, neighbour_steps(rises.shape[1]), ways, passes.ravel())
    passes = passes[1:-1, 1:-1]
    return np.where(passes > 0, np.minimum(ground - passes, level), level)


def _credible(gaps: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """How much of a gap up to the level of the waters around counts: at most half their depth, plus a metre.

    A far greater gap is no threat from beside, but a stream on the hills above, so it counts for nothing.
    """
    most = depths / 2 + 1
    return np.minimum(gaps, 3 * most - gaps).clip(0, most)


def _drained_to(rivers: Rivers, level: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The first level that each square meets on its way downhill."""
    known = ~np.isnan(level)
    return carry_up(rivers.flow, known, np.where(known, level, otherwise).astype(np.float32))
