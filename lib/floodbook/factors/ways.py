"""The few cells of a flow that a river could take, as a tree."""

from typing import Any

import numpy as np

from floodbook._kernels.channels import mark_below, sum_below
from floodbook._kernels.flow import STEP_LENGTHS
from floodbook.factors.routing import Flow, accumulate
from floodbook.tiles.cells import Cells
from floodbook.tiles.picking import count, marked, scattered, take


class Ways:
    """The ways down from the mask `springs`. A node is a place in the arrays, and comes before the one `below` it.

    Attributes
    ----------
    cells, places : each node's flat index in the grid, and its row and column.
    lengths : the metres from each node to the one below it.
    outlets : the last node on each node's way.
    side : the side in metres of a square as large as the land.
    """

    def __init__(self, flow: Flow, springs: Cells) -> None:
        self.shape, self.cell_size = springs.shape, flow.cell_size
        self.side = np.sqrt(count(flow.sources)) * flow.cell_size
        self._rising, upslope, directions = marked(accumulate(flow, springs) > 0, flow.upslope, flow.directions)
        order = np.argsort(upslope, kind="stable")
        self.cells, self._nodes = self._rising[order], np.empty_like(order)
        self._nodes[order] = np.arange(len(order))
        self.places = np.column_stack(np.unravel_index(self.cells, self.shape))
        below = self._rising + np.append(flow.steps, 0)[directions]
        self.below = self._nodes[np.searchsorted(self._rising, below)[order]]
        self.lengths = np.append(STEP_LENGTHS, 1)[directions[order]] * flow.cell_size
        self.outlets = self.integral(1, np.zeros(len(self.cells), bool))[0]

    def of(self, values: Cells) -> np.ndarray:
        """A grid's value at each node."""
        taken = take(values, self._rising)
        placed = np.empty_like(taken)
        placed[self._nodes] = taken
        return placed

    def grid(self, values: np.ndarray) -> Cells:
        """The nodes' values on the grid, with 0 or False elsewhere."""
        return scattered(self.shape, self._rising, values[self._nodes])

    def down_from(self, heads: Any) -> np.ndarray:
        """Whether each node is one of these nodes, or lies below one."""
        reached = np.zeros(len(self.cells), bool)
        reached[heads] = True
        mark_below(self.below, reached)
        return reached

    def integral(self, values: np.ndarray | float, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first stop or outlet below each node, and the sum of the values times the metres on the way to it."""
        return sum_below(self.below, values * self.lengths, stops)
