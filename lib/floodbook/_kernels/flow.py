"""Passes along D8 directions, and the least-cost search for a DEM's main rivers. Arrays are flattened."""

import heapq

import numpy as np
from numba import njit

from floodbook._kernels.drainage import OUTLET, OUTSIDE

LEAST_DROP = 1e-6


@njit(cache=True, nogil=True)
def sort_and_count(directions: np.ndarray, steps: np.ndarray, upslope: np.ndarray) -> np.ndarray:
    waiting = np.zeros(directions.size, np.uint8)
    for cell in range(directions.size):
        if directions[cell] < OUTLET:
            waiting[cell + steps[directions[cell]]] += 1
    order, count = np.empty(directions.size, np.int32), 0
    for start in range(directions.size):
        cell = start
        while cell <= start and waiting[cell] == 0 and directions[cell] != OUTSIDE:
            order[count] = cell
            count += 1
            if directions[cell] == OUTLET:
                break
            below = cell + steps[directions[cell]]
            upslope[below] += upslope[cell]
            waiting[below] -= 1
            cell = below
    return order[:count]


@njit(cache=True, nogil=True)
def carry_down(directions: np.ndarray, order: np.ndarray, steps: np.ndarray, totals: np.ndarray) -> None:
    for cell in order:
        if directions[cell] < OUTLET:
            totals[cell + steps[directions[cell]]] += totals[cell]


@njit(cache=True, nogil=True)
def carry_up(
    directions: np.ndarray, order: np.ndarray, steps: np.ndarray, stops: np.ndarray, values: np.ndarray, add: np.ndarray
) -> None:
    for cell in order[::-1]:
        way = directions[cell]
        if way < OUTLET and not stops[cell]:
            values[cell] = values[cell + steps[way]] + add[way]


@njit(cache=True, nogil=True)
def carve(directions: np.ndarray, order: np.ndarray, steps: np.ndarray, heights: np.ndarray) -> None:
    for cell in order:
        if directions[cell] < OUTLET:
            below = cell + steps[directions[cell]]
            heights[below] = min(heights[below], heights[cell] - LEAST_DROP)


@njit(cache=True, nogil=True)
def grow(
    heights: np.ndarray, rim: np.ndarray, barrier: float, steps: np.ndarray, directions: np.ndarray, passes: np.ndarray
) -> None:
    """Grow drainage uphill, lowest cell first, so that it follows channels through their pits (a least-cost search).

    A rim cell becomes an outlet only if no other outlet's drainage reaches it before rising `barrier` above it.
    `passes` becomes the highest point on each cell's way out.
    """
    waiting = [(np.float64(heights[cell]) + barrier, 0, cell) for cell in rim]
    heapq.heapify(waiting)
    turn = 0
    while waiting:
        _, reached, cell = heapq.heappop(waiting)
        if not reached:
            if directions[cell] != OUTSIDE:
                continue
            directions[cell] = OUTLET
        for way in (0, 2, 4, 6, 1, 3, 5, 7):
            other = cell + steps[way]
            if directions[other] == OUTSIDE and not np.isnan(heights[other]):
                directions[other], passes[other] = (way + 4) % 8, max(passes[other], passes[cell])
                turn += 1
                heapq.heappush(waiting, (np.float64(heights[other]), turn, other))
