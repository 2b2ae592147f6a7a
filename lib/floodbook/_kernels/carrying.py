"""What is carried along flow: in a tile, over the seams between tiles, or down a network of rivers.

Each is a forest of nodes, in which `below` gives the node that each drains to, and an end is below itself.
"""

import numpy as np
from numba import njit

LEAST_DROP = 1e-6


@njit(cache=True, nogil=True)
def receivers(directions: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The cell below each, given how far each of the 256 codes moves."""
    below = np.empty(directions.size, np.uint32)
    for cell in range(directions.size):
        below[cell] = cell + moves[directions[cell]]
    return below


@njit(cache=True, nogil=True)
def carry_down(below: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Add each node's total to all below it. It returns the nodes in an order in which each precedes the one below."""
    waiting, order, count = np.zeros(len(below), np.uint32), np.empty(len(below), np.uint32), 0
    for index in range(len(below)):
        waiting[below[index]] += below[index] != index
    for start in range(len(below)):
        node = np.uint32(start)
        while node <= start and waiting[node] == 0:
            order[count], other = node, below[node]
            count += 1
            if other == node:
                break
            totals[other] += totals[node]
            waiting[other] -= 1
            node = other
    return order


@njit(cache=True, nogil=True)
def gather_below(below: np.ndarray, starts: np.ndarray, amounts: np.ndarray, highest: bool) -> None:
    """Give the `starts`, and the nodes on their ways, the sum or else the `highest` of the amounts down to the end.

    Their `below` becomes that end.
    """
    path, done = np.empty(len(below), np.uint32), np.zeros(len(below), np.bool_)
    for start in starts:
        node, length = np.uint32(start), 0
        while not done[node] and below[node] != node:
            path[length] = node
            node, length = np.uint32(below[node]), length + 1
        end, total = below[node], amounts[node]
        for index in range(length - 1, -1, -1):
            node = path[index]
            total = max(amounts[node], total) if highest else amounts[node] + total
            below[node], amounts[node], done[node] = end, total, True


@njit(cache=True, nogil=True)
def carve(below: np.ndarray, order: np.ndarray, heights: np.ndarray) -> None:
    for node in order:
        if below[node] != node:
            heights[below[node]] = min(heights[below[node]], heights[node] - LEAST_DROP)
