"""Where the coast of a DEM is, and how far."""

import numpy as np
from scipy import ndimage

from floodbook.factors.area import DEEPEST_POLDER_M
from floodbook.factors.distance import distance_to
from floodbook.factors.rivers import Rivers
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.masks import joined_to, over_bodies, shore
from floodbook.tiles.picking import constant, count

SHORE_METRES = 2
"""Where a DEM ends this low, the sea is taken to lie beyond it."""
BASIN_METRES = -20
"""Ground under sea level may be a closed basin if most of it is this deep."""
EDGE_SQUARES = 5
"""The width of the window that keeps a quay beside deep water within the sea's reach."""
UNREACHED = 1e9


def coast_distance(rivers: Rivers, sea: Cells | None, level: float | None) -> Cells:
    """On the squares, the metres to the coast of a sea at this `level`; `UNREACHED` where it cannot reach.

    `sea` marks the sea on the full grid if it is known, and a `level` of None says that there is none. Otherwise the
    coast is the ground under that level which reaches the DEM's rim, or the rim of nearly as low ground with none.
    """
    coarse = rivers.coarse
    unreached = constant(coarse.shape, np.float32(UNREACHED))
    if level is None:
        return unreached
    heights, coast = rivers.heights - np.float32(level), coarse.holds(sea)
    basins, rim = _basins(np.where(coast, np.nan, heights)), shore(~np.isnan(heights))
    if sea is None:
        coast, low = joined_to(rim, heights <= 0, corners=False), heights <= SHORE_METRES
        coast = coast | (rim & low & ~joined_to(coast, low, corners=False))
    coast = kept(coast & ~basins)
    return kept(np.where(basins, unreached, distance_to(coast, coarse.cell_size))) if count(coast) else unreached


def _basins(heights: Cells) -> Cells:
    """The floors of lowlands that may be closed basins, such as the Dead Sea's, from heights above sea level.

    A deep sea's bed looks the same. So their edges are left to the sea, down to the depth of a polder.
    """
    low = heights < 0
    closed = over_bodies(low, low, heights < BASIN_METRES, decide=lambda under, deep: 2 * deep > under, corners=False)
    shallow = heights >= DEEPEST_POLDER_M
    return closed & ~local(lambda own: ndimage.maximum_filter(own, EDGE_SQUARES), shallow, margin=EDGE_SQUARES // 2)
