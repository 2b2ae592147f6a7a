"""A flood's level over a whole area, on the coarse squares of its rivers: from its shoreline or its points."""

from typing import Any, NamedTuple

import numpy as np

from floodbook.factors.rivers import Rivers
from floodbook.messages import note
from floodbook.tiles.cells import Cells, kept
from floodbook.tiles.picking import ENOUGH, constant, count, marked, sampled, take
from floodbook.water.land import beyond_ridges, over_land, without_levees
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

    within: Cells
    """In the squares that an outline shows flooded, and NaN elsewhere."""
    around: Levels
    """In every square. The errors include the DEM's."""
    apart: Cells
    """The squares that a ridge parts from the flood."""
    facts: dict[str, Any]


def fit_levels(
    dem: Cells, labels: Cells, depths: Cells | None, rivers: Rivers, water: Cells, outline: bool, tidal: bool
) -> Fit:
    """The levels of a record: 1, 0 and -1 for unknown, as an `outline` or as points, with `depths` where measured.

    `water` marks the squares of permanent water, which no record labels. If `tidal`, a channel whose bed lies under 0 m
    is an arm of the sea, and its stage is measured from 0 m.
    """
    coarse, lowest = rivers.coarse, 0 if tidal else -np.inf
    main, brooks = (Channels(rivers, mask, lowest) for mask in (rivers.main, _brooks(rivers)))

    def heights_of(mask: Cells, heights: Cells = dem) -> Readings:
        cells, values = marked(mask, heights, most=MOST_POINTS)
        return Readings(coarse.squares(cells, dem.shape[1]), values.astype(float), np.full(len(cells), MARK_ERROR**-2))

    marks = under = Readings(np.zeros(0, int), np.zeros(0), np.zeros(0))
    if depths is not None:
        marks, under = (heights_of(~np.isnan(depths), heights) for heights in (dem + depths, dem))
    flooded = coarse.holds(labels == 1)
    if outline:
        flood, scatter = shoreline_levels(dem, labels, coarse, marks, main)
        of_main, of_brooks = _outline_stages(main, brooks, flood.level, coarse.holds(labels == 0) & ~flooded)
    else:
        flood = Levels(*[constant(coarse.shape, np.float32(np.nan))] * 2)
        scatter = min(coarse.cell_size / coarse.step / CELLS_PER_ERROR, 2)
        points = heights_of(labels == 1), heights_of(labels == 0)
        of_main, of_brooks = point_stages(main, brooks, *points, marks, under)
    of_main = of_main._replace(typical=max(of_main.typical, of_brooks.typical))
    spread = stage_spread(of_main.typical) if of_main.typical >= LEAST_STAGE else UNKNOWN_STAGE

    wet, along_main = ~np.isnan(flood.level), main.profile(of_main, spread)
    waters = Levels(*(kept(np.where(wet, own, river)) for own, river in zip(flood, along_main, strict=True)))
    deep = np.maximum(np.where(wet, waters.level - rivers.heights, np.float32(of_main.typical)), EDGE_DEPTH)
    along_brooks, ridges = brooks.profile(of_brooks, stage_spread(of_brooks.typical)).level, without_levees(rivers)
    level, error = over_land(rivers, waters, deep, along_brooks - WITHIN_BANKS * (of_brooks.typical == 0), ridges)
    level = kept(np.where(wet, flood.level, level))
    if not outline:
        scatter = max(scatter, _shortfall(points[0], level))

    scatter, depth = max(scatter, LEAST_DEM_ERROR), level - np.maximum(coarse.mean, np.float32(lowest))
    depth = sampled(depth, (depth > 0) & (wet | water if outline else True))
    facts = {
        "evidence": "outline" if outline else "points",
        "marks": 0 if depths is None else count(~np.isnan(depths)),
        "stage_m": of_main.typical,
        "brook_stage_m": of_brooks.typical,
        "borrowed": count(along_main.error > 0.7 * spread) / len(main.squares),
        "mean_depth_m": float(depth.mean()) if len(depth) else 0.0,
        "scatter_m": scatter,
    }
    return Fit(flood.level, Levels(level, np.hypot(error, scatter)), beyond_ridges(ridges, level, flooded), facts)


def _brooks(rivers: Rivers) -> Cells:
    """The streams that are not main rivers; or, where there are none, those."""
    brooks = kept((rivers.streams(BROOK_KM2) | rivers.tributaries) & ~rivers.main)
    return brooks if count(brooks) else rivers.main


def _outline_stages(main: Channels, brooks: Channels, level: Cells, dry: Cells) -> tuple[Stages, Stages]:
    """A brook that stayed dry has a stage of 0, and one under a main river's water tells nothing of brooks."""
    of_main = main.stages(level)
    typical = quantile(of_main.values, of_main.weights) if of_main.weights.sum() > 1 else 0.0
    every = -(-len(brooks.squares) // ENOUGH)
    squares, beds = brooks.squares[::every], brooks.beds[::every]
    flooded = Readings(squares, np.where(take(dry, squares), 0, take(level, squares) - beds), np.ones(len(squares)))
    beds = main.above(Readings(squares, beds, flooded.weights)).values
    own = flooded[~np.isnan(flooded.values) & (beds > typical)]
    return Stages(of_main, typical), Stages(own[:0], max(quantile(own.values, own.weights), 0))


def _shortfall(flooded: Readings, level: Cells) -> float:
    """How far the level falls short of a quarter of the flooded points, as an error of the fit."""
    gaps = flooded.values - take(level, flooded.squares)
    if (share := np.mean(gaps > 1)) > 0.25:
        note(
            f"{share:.0%} of the flooded points lie over 1 m above the water surface that fits them best, so "
            "freeboard means little there. They may have flooded from rain, or from a river that is not a main river."
        )
    return min(float(np.quantile(gaps, 0.75)), MOST_ERROR)
