"""Where the coast of a DEM is, and how far."""

import numpy as np
from scipy import ndimage

from floodbook.factors.area import DEEPEST_POLDER_M
from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import shore

SHORE_METRES = 2
"""Where a DEM ends this low, the sea is taken to lie beyond it."""
BASIN_METRES = -20
"""Ground under sea level may be a closed basin if most of it is this deep."""
EDGE_SQUARES = 5
"""The width of the window that keeps a quay beside deep water within the sea's reach."""
UNREACHED = 1e9


def coast_distance(rivers: Rivers, sea: np.ndarray | None, level: float | None) -> np.ndarray:
    """On the squares, the metres to the coast of a sea at this `level`; `UNREACHED` where it cannot reach.

    `sea` marks the sea on the full grid if it is known, and a `level` of None says that there is none. Otherwise the
    coast is the ground under that level which reaches the DEM's rim, or the rim of nearly as low ground with none.
    """
    coarse = rivers.coarse
    distances = np.full(coarse.shape, UNREACHED, np.float32)
    if level is None:
        return distances
    heights = rivers.heights - np.float32(level)
    known = np.zeros(coarse.shape, bool) if sea is None else coarse.pool(sea, np.maximum) > 0
    basins, rim = _basins(np.where(known, np.nan, heights)), shore(~np.isnan(heights))
    coast = known
    if sea is None:
        coast, low = ndimage.binary_propagation(rim & (heights <= 0), mask=heights <= 0), heights <= SHORE_METRES
        coast |= rim & low & ~ndimage.binary_propagation(coast, mask=low)
    if (coast := coast & ~basins).any():
        distances[~basins] = coarse.cell_size * ndimage.distance_transform_edt(~coast)[~basins]
    return distances


def _basins(heights: np.ndarray) -> np.ndarray:
    """The floors of lowlands that may be closed basins, such as the Dead Sea's, from heights above sea level.

    A deep sea's bed looks the same. So their edges are left to the sea, down to the depth of a polder.
    """
    bodies, count = ndimage.label(heights < 0)
    under, deep = (np.bincount(bodies[heights < limit], minlength=count + 1) for limit in (0, BASIN_METRES))
    edges = ndimage.maximum_filter(heights >= DEEPEST_POLDER_M, EDGE_SQUARES)
    return (2 * deep > under)[bodies] & ~edges
