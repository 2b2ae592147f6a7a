"""Interpolation that stops at missing cells.

GDAL's warper widens its kernel when cells are not square, which stripes the slope of a plane, and flattens the last
half cell before an edge. This kernel reproduces a plane exactly, rim included.
"""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def interpolate(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, cubic: bool) -> np.ndarray:
    """Values at fractional positions, where (0.5, 0.5) is the first cell's centre; NaN on a missing cell.

    Bilinear, or cubic convolution (Keys 1981) held between its two nearest values, so that it digs no pits.
    """
    result = np.full(rows.size, np.nan, np.float32)
    line = np.empty(4)
    for point in range(rows.size):
        row, column = rows[point], columns[point]
        if not (2 <= row < values.shape[0] - 2 and 2 <= column < values.shape[1] - 2):
            continue
        if np.isnan(values[int(row), int(column)]):
            continue
        top, left = int(row - 0.5), int(column - 0.5)
        for step in range(4):
            at = top - 1 + step
            a, b = np.float64(values[at, left - 1]), np.float64(values[at, left])
            c, d = np.float64(values[at, left + 1]), np.float64(values[at, left + 2])
            line[step] = _between(a, b, c, d, column - 0.5 - left, cubic)
        result[point] = _between(line[0], line[1], line[2], line[3], row - 0.5 - top, cubic)
    return result


@njit(cache=True, nogil=True)
def _between(a: float, b: float, c: float, d: float, share: float, cubic: bool) -> float:
    """The value `share` of the way from b to c. The cubic continues the slope over a gap; the linear stays level."""
    if np.isnan(b):
        b = 2 * c - d if cubic and not np.isnan(d) else c
    if np.isnan(c):
        c = 2 * b - a if cubic and not np.isnan(a) else b
    if not cubic or np.isnan(a) or np.isnan(d):
        return b + share * (c - b)
    value = b + 0.5 * share * (c - a + share * (2 * a - 5 * b + 4 * c - d + share * (3 * (b - c) + d - a)))
    return min(max(value, min(b, c)), max(b, c))
