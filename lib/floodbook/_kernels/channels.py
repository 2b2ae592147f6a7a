"""The width of a channel between its banks, and the ways down a drainage network that gather the most evidence."""

import math

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def measure_widths(
    heights: np.ndarray, tops: np.ndarray, lefts: np.ndarray, side: int, stages: np.ndarray, reach: float
) -> np.ndarray:
    """For each square and rising stage, the width in cells of water that stands so high above the square's lowest cell.

    It is the shortest of four sections that have a bank on both sides, and infinite if none has within `reach` cells.
    """
    widths, section = np.full((len(tops), len(stages)), np.inf, np.float32), np.empty(len(stages))
    for index in range(len(tops)):
        bed, row, column = np.inf, 0, 0
        for down in range(max(tops[index], 0), min(tops[index] + side, heights.shape[0])):
            for across in range(max(lefts[index], 0), min(lefts[index] + side, heights.shape[1])):
                if heights[down, across] < bed:
                    bed, row, column = heights[down, across], down, across
        for down, across in (0, 1), (1, 0), (1, 1), (1, -1):
            section[:] = 0
            for sign in -1, 1:
                _add_bank(heights, row, column, sign * down, sign * across, stages, reach, section)
            for stage in range(len(stages)):
                widths[index, stage] = min(widths[index, stage], section[stage])
    return widths


@njit(cache=True, nogil=True)
def _add_bank(
    heights: np.ndarray, row: int, column: int, down: int, across: int, stages: np.ndarray, reach: float, to: np.ndarray
) -> None:
    """Add the distance at which the ground passes each stage. Strides lengthen, so a plain costs few of them."""
    bed, length = np.float64(heights[row, column]), math.hypot(down, across)
    cells, stage, last, lowest = 0, 0, 0.0, 0.0
    while stage < len(stages) and cells * length < reach:
        stride = 1 + cells // 16
        y, x = row + (cells + stride) * down, column + (cells + stride) * across
        if not (0 <= y < heights.shape[0] and 0 <= x < heights.shape[1]) or np.isnan(heights[y, x]):
            break
        rise = heights[y, x] - bed
        lowest = min(lowest, rise)
        while stage < len(stages) and max(rise, -lowest) > stages[stage]:
            spills = -lowest > stages[stage]
            to[stage] += np.inf if spills else length * (cells + stride * (stages[stage] - last) / (rise - last))
            stage += 1
        cells, last = cells + stride, rise
    to[stage:] = np.inf


@njit(cache=True, nogil=True)
def best_runs(below: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the head and the sum of the run down to it with the greatest sum of `gains` (Kadane's method).

    Each node comes before the one `below` it, and an outlet is below itself.
    """
    heads, sums = np.arange(len(below)), np.zeros(len(below))
    for node, other in enumerate(below):
        sums[node] += gains[node]
        if other != node and sums[node] > sums[other]:
            sums[other], heads[other] = sums[node], heads[node]
    return heads, sums


@njit(cache=True, nogil=True)
def sum_below(below: np.ndarray, values: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the first stop or outlet on its way down, and the sum of `values` before that."""
    ends, sums = np.arange(len(below)), np.zeros(len(below))
    for node in range(len(below) - 1, -1, -1):
        if below[node] != node and not stops[node]:
            ends[node], sums[node] = ends[below[node]], sums[below[node]] + values[node]
    return ends, sums


@njit(cache=True, nogil=True)
def mark_below(below: np.ndarray, marked: np.ndarray) -> None:
    for node, other in enumerate(below):
        marked[other] |= marked[node]
