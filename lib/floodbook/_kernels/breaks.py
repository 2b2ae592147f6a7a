"""The inner loop of natural breaks."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def best_partitions(positions: np.ndarray, sums: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For up to k classes ending at each cut: the greatest Σ sum²/size, and the cut where the last class starts.

    The best start never falls as the end rises, so each round of ends is searched between its settled neighbours.
    """
    cuts = len(positions)
    gains = np.zeros((count + 1, cuts))
    starts = np.zeros((count + 1, cuts), np.int64)
    for classes in range(1, count + 1):
        stride = 1
        while 2 * stride < cuts:
            stride *= 2
        while stride:
            for end in range(stride, cuts, 2 * stride):
                last = end - 1 if classes > 1 else 0
                if end + stride < cuts:
                    last = min(last, starts[classes, end + stride])
                best, best_start = -1.0, 0
                for start in range(starts[classes, end - stride], last + 1):
                    total = sums[end] - sums[start]
                    gain = gains[classes - 1, start] + total * total / (positions[end] - positions[start])
                    if gain > best:
                        best, best_start = gain, start
                gains[classes, end], starts[classes, end] = best, best_start
            stride //= 2
    return gains, starts
