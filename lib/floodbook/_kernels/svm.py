"""The margins of a support vector machine over many cells, in float32."""

import math

import numpy as np
from numba import njit

BLOCK = 256
GROUP = 6
"""How many columns are multiplied in one sweep of a block."""
RBF, SIGMOID, POLYNOMIAL = range(3)

_INVERSE_FACTORIALS = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
_ONE, _TWO = np.float32(1), np.float32(2)


@njit(inline="always")
def _exp(x: np.float32) -> np.float32:
    """exp(x) to float32's precision, as 2ⁿ times a series, in a form that the compiler vectorises."""
    x = min(max(x, np.float32(-80)), np.float32(80))
    n = np.rint(x * np.float32(1 / math.log(2)))
    rest = x - n * np.float32(0.693359375) - n * np.float32(math.log(2) - 0.693359375)  # the first product is exact
    series = _INVERSE_FACTORIALS[0]
    for term in _INVERSE_FACTORIALS[1:]:
        series = series * rest + term
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def write_margins(
    columns: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    coefficients: np.ndarray,
    kind: int,
    degree: int,
    margins: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the margins of a range of cells, less the intercept, a cache-sized block at a time."""
    block = np.zeros((weights.shape[1], BLOCK), np.float32)
    inner, power, total = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32), np.empty(BLOCK)
    for begin in range(start, stop, BLOCK):
        count = min(BLOCK, stop - begin)
        _fill_block(columns, begin, count, kind == RBF, block)
        total[:] = 0
        for vector in range(len(weights)):
            inner[:] = offsets[vector]
            for column in range(0, len(block), GROUP):
                _add_products(weights[vector, column:], block[column:], inner)
            coefficient = coefficients[vector]
            if kind == RBF:
                for cell in range(BLOCK):
                    power[cell] = _exp(inner[cell])
            elif kind == SIGMOID:
                for cell in range(BLOCK):
                    power[cell] = _ONE - _TWO / (_exp(_TWO * inner[cell]) + _ONE)
            elif degree == 3:  # the usual degree, in one sweep
                for cell in range(BLOCK):
                    power[cell] = inner[cell] * inner[cell] * inner[cell]
            else:
                power[:] = 1
                for _ in range(degree):
                    for cell in range(BLOCK):
                        power[cell] *= inner[cell]
            for cell in range(BLOCK):
                total[cell] += coefficient * power[cell]
        for cell in range(count):
            margins[begin + cell] = total[cell]


@njit(inline="always")
def _fill_block(columns: np.ndarray, begin: int, count: int, with_length: bool, block: np.ndarray) -> None:
    """Copy some cells' columns, and after them, if asked, their squared length."""
    if with_length:
        block[len(columns)] = 0
    for column in range(len(columns)):
        values = columns[column, begin:]
        for cell in range(count):
            block[column, cell] = values[cell]
        if with_length:
            for cell in range(count):
                block[len(columns), cell] += values[cell] * values[cell]


@njit(inline="always")
def _add_products(weights: np.ndarray, rows: np.ndarray, inner: np.ndarray) -> None:
    """Add the first `GROUP` rows, weighted."""
    a, b, c, d, e, f = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for cell in range(BLOCK):
        part = inner[cell] + a * rows[0, cell] + b * rows[1, cell] + c * rows[2, cell]
        inner[cell] = part + d * rows[3, cell] + e * rows[4, cell] + f * rows[5, cell]
