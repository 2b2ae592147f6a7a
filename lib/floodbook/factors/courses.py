"""The lines down the middle of a mask of rivers."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from floodbook.tiles.cells import Cells
from floodbook.tiles.masks import shore
from floodbook.tiles.picking import marked, places_of

BRANCH_WIDTHS = 2
"""A branch is longer than this many widths of the river that it joins. A shorter one is a bay in its bank."""


def centre_lines(mask: Cells, downstream: Cells | None = None) -> list[np.ndarray]:
    """The rows and columns along each river of a mask, from its head to its mouth or to the longer one that it joins.

    A connected body's mouth is where `downstream` is greatest, or else at one of its ends. Every cell takes the way
    there that keeps furthest from the banks, and the long ways are the rivers.
    """
    cells = places_of(mask)
    if not len(cells):
        return []
    widths = 1 + 2 * KDTree(places_of(shore(mask))).query(cells)[0]
    one, other = KDTree(cells).query_pairs(1.5, output_type="ndarray").T
    lengths = np.hypot(*(cells[one] - cells[other]).T)
    costs = sparse.csr_matrix((lengths / (widths[one] * widths[other]), (one, other)), (len(cells),) * 2)
    bodies = connected_components(costs, False)[1]
    mouths = _greatest(bodies, np.zeros(len(cells)) if downstream is None else marked(mask, downstream)[1])
    if downstream is None:
        mouths = _greatest(bodies, dijkstra(costs, False, mouths, min_only=True))
    far, below, _ = dijkstra(costs, False, mouths, return_predecessors=True, min_only=True)

    seen, drawn, lines = np.zeros(len(cells), bool), np.zeros(len(cells), bool), []
    for head in np.argsort(-far, kind="stable"):
        way = [head]
        while not seen[way[-1]] and below[way[-1]] >= 0:
            way.append(below[way[-1]])
        if not seen[way[-1]] or (drawn[way[-1]] and len(way) > BRANCH_WIDTHS * (widths[way[-1]] + 1)):
            drawn[way] = True
            lines.append(cells[way])
        seen[way] = True
    return [line for line in lines if len(line) > 1]


def _greatest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each group's greatest value."""
    order = np.argsort(-values, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
