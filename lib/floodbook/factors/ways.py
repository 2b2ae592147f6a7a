"""The few cells of a flow that a river could take, as a tree."""

from typing import Any

import numpy as np

from floodbook._kernels.channels import mark_below, sum_below
from floodbook._kernels.flow import STEP_LENGTHS
from floodbook.factors.routing import Flow, accumulate


class Ways:
    """The ways down from the mask `springs`. A node is a place in the arrays, and comes before the one `below` it.

    Attributes
    ----------
    cells, places : each node's flat index in the grid, and its row and column.
    lengths : the metres from each node to the one below it.
    outlets : the last node on each node's way.
    side : the side in metres of a square as large as the land.
    """

    def __init__(self, flow: Flow, springs: np.ndarray) -> None:
        self.shape, self.cell_size = springs.shape, flow.cell_size
        self.side = np.sqrt(len(flow.order)) * flow.cell_size
        self.cells = flow.order[(accumulate(flow, springs) > 0).ravel()[flow.order]]
        self.places = np.column_stack(np.unravel_index(self.cells, self.shape))
        directions, nodes = flow.directions.flat[self.cells], np.argsort(self.cells)
        self.below = nodes[np.searchsorted(self.cells[nodes], self.cells + np.append(flow.steps, 0)[directions])]
        self.lengths = np.append(STEP_LENGTHS, 1)[directions] * flow.cell_size
        self.outlets = self.integral(1, np.zeros(len(self.cells), bool))[0]

    def of(self, values: np.ndarray) -> np.ndarray:
        """A grid's value at each node."""
        return values.flat[self.cells]

    def mask(self, marked: np.ndarray) -> np.ndarray:
        """The marked nodes, on the grid."""
        mask = np.zeros(self.shape, bool)
        mask.flat[self.cells[marked]] = True
        return mask

    def down_from(self, heads: Any) -> np.ndarray:
        """Whether each node is one of these nodes, or lies below one."""
        marked = np.zeros(len(self.cells), bool)
        marked[heads] = True
        mark_below(self.below, marked)
        return marked

    def integral(self, values: np.ndarray | float, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first stop or outlet below each node, and the sum of the values times the metres on the way to it."""
        return sum_below(self.below, values * self.lengths, stops)
