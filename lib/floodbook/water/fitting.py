"""A flood's level over a whole area, on the coarse squares of its rivers: from its shoreline or its points."""

from typing import Any, NamedTuple

import numpy as np

from floodbook.factors.rivers import Rivers
from floodbook.messages import note
from floodbook.water.land import over_land
from floodbook.water.points import point_stages
from floodbook.water.shoreline import EDGE_DEPTH, MOST_ERROR, shoreline_levels
from floodbook.water.smoothing import Levels, Readings, quantile
from floodbook.water.stages import Channels, Stages, stage_spread

BROOK_KM2 = 1.0
MARK_ERROR = 0.15
LEAST_DEM_ERROR = 0.15
CELLS_PER_ERROR = 30
"""With no shoreline to show the DEM's error, a cell is taken to be this many times as wide: 1 m for 30 m."""
LEAST_STAGE, UNKNOWN_STAGE = 0.25, 2.0
"""A record in which the main rivers hardly rose says little of their floods, so their level gets this error."""
WITHIN_BANKS = 0.5
"""A DEM seldom shows a brook's channel. Where most stayed within their banks, their water lay this far under it."""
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
        flood, scatter = shoreline_levels(dem, labels, coarse, marks, main)
        of_main, of_brooks = _outline_stages(main, brooks, flood.level, dry)
    else:
        flood = Levels(*np.full((2, *coarse.shape), np.nan, np.float32))
        scatter = min(coarse.cell_size / coarse.step / CELLS_PER_ERROR, 2)
        points = heights_of(labels == 1), heights_of(labels == 0)
        of_main, of_brooks = point_stages(main, brooks, *points, marks, heights_of(~np.isnan(depths)))
    of_main = of_main._replace(typical=max(of_main.typical, of_brooks.typical))
    spread = stage_spread(of_main.typical) if of_main.typical >= LEAST_STAGE else UNKNOWN_STAGE

    wet, along_main = ~np.isnan(flood.level), main.profile(of_main, spread)
    waters = Levels(*(np.where(wet, own, river) for own, river in zip(flood, along_main, strict=True)))
    deep = np.where(wet, waters.level - rivers.heights, of_main.typical).clip(EDGE_DEPTH)
    along_brooks = brooks.profile(of_brooks, stage_spread(of_brooks.typical)).level
    level, error = over_land(rivers, waters, deep, along_brooks - WITHIN_BANKS * (of_brooks.typical == 0))
    level = np.where(wet, flood.level, level)
    if not outline:
        scatter = max(scatter, _shortfall(points[0], level))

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


def _shortfall(flooded: Readings, level: np.ndarray) -> float:
    """How far the level falls short of a quarter of the flooded points, as an error of the fit."""
    gaps = flooded.values - level.flat[flooded.squares]
    if (share := np.mean(gaps > 1)) > 0.25:
        note(
            f"{share:.0%} of the flooded points lie over 1 m above the water surface that fits them best, so "
            "freeboard means little there. They may have flooded from rain, or from a river that is not a main river."
        )
    return min(float(np.quantile(gaps, 0.75)), MOST_ERROR)
