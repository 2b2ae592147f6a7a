"""The rivers of a DEM that the lines of a coarse map stand for."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from floodbook.factors.ways import Ways
from floodbook.tiles.cells import Cells
from floodbook.tiles.picking import places_of

STRAY_METRES = 600
"""How far a line that was traced on a grid of 500 m may lie from its river."""
AS_LOW_METRES = 3
"""A river that is found already accounts for ground nearby that lies no more than this below it."""


def snapped(ways: Ways, heights: Cells, lines: Cells) -> np.ndarray:
    """Whether each node lies on the way down from the lowest ground near the mask `lines`.

    All of a line counts, and not just where it enters, so a river is found again where a false way leaves it.
    A branch that the line's own error could explain is left out.
    """
    reach, places = max(STRAY_METRES / ways.cell_size, 1.5), places_of(lines & ~np.isnan(heights))
    places = places[np.unique(places // reach, axis=0, return_index=True)[1]]
    nearby = [np.array(nodes) for nodes in KDTree(ways.places).query_ball_point(places, reach) if nodes]
    levels, marked, heads = ways.of(heights), np.zeros(len(ways.cells), bool), []
    for nodes in sorted(nearby, key=lambda nodes: -levels[nodes].min()):
        lowest = nodes[levels[nodes].argmin()]
        if not (marked[nodes] & (levels[nodes] <= levels[lowest] + AS_LOW_METRES)).any():
            heads.append(lowest)
            marked[list(_down(ways, lowest, marked))] = True

    marked[:] = False
    lengths = ways.integral(1, marked)[1]
    for head in sorted(heads, key=lambda head: -lengths[head]):
        branch = list(_down(ways, head, marked))
        joins = not branch or marked[ways.below[branch[-1]]]
        marked[branch] = not joins or ways.lengths[branch].sum() > 2 * STRAY_METRES
    return marked


def heads_along(ways: Ways, lines: Cells, rivers: np.ndarray, guessed: np.ndarray) -> np.ndarray:
    """The `guessed` branches of snapped `rivers` that mostly keep near the lines.

    The lowest ground near a line lies downstream, so snapping alone would lose each river's first reach.
    """
    own, joins = guessed & ~rivers, ways.integral(1, rivers)[0]
    near = KDTree(places_of(lines)).query(ways.places[own])[0] * ways.cell_size <= STRAY_METRES
    return own & (np.bincount(joins[own], near - 0.75, len(own)) >= 0)[joins]


def _down(ways: Ways, node: int, marked: np.ndarray) -> Iterator[int]:
    """The nodes from this one to its outlet, or until one that is marked."""
    while not marked[node]:
        yield node
        if node == (node := ways.below[node]):
            break
