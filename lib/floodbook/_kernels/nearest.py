"""The nearest segment to each cell, and inverse-distance weights over the nearest points.

For segments, the grid is halved again and again, and each part keeps only those that can be nearest somewhere in it
(the filter of Kanungo et al. 2002). A segment is a row of column, row, column, row and a value, with cell centres at
whole numbers.
"""

import numpy as np
from numba import njit

LEAF_CELLS = 128


@njit(cache=True, nogil=True)
def measure(segments: np.ndarray, wanted: np.ndarray, values: bool) -> np.ndarray:
    """The distance in cells to the nearest segment; or with `values`, its value, and the least of those equally near.

    It may be left NaN where it is not `wanted`.
    """
    found = np.full(wanted.shape, np.nan, np.float32)
    parts = [(0, wanted.shape[0], 0, wanted.shape[1], segments)]
    while parts:
        top, bottom, left, right, near = parts.pop()
        if not _any(wanted, top, bottom, left, right):
            continue
        height, width = bottom - top, right - left
        near = _contenders(near, (left + right - 1) / 2, (top + bottom - 1) / 2, (width - 1) / 2, (height - 1) / 2)
        if height * width <= LEAF_CELLS:
            _nearest(near, found, top, bottom, left, right, values)
        elif height >= width:
            parts.append((top, top + height // 2, left, right, near))
            parts.append((top + height // 2, bottom, left, right, near))
        else:
            parts.append((top, bottom, left, left + width // 2, near))
            parts.append((top, bottom, left + width // 2, right, near))
    return found


@njit(cache=True, nogil=True)
def _any(mask: np.ndarray, top: int, bottom: int, left: int, right: int) -> bool:
    for row in range(top, bottom):
        found, own = 0, mask[row, left:right]
        for column in range(right - left):
            found |= own[column]
        if found:
            return True
    return False


@njit(cache=True, nogil=True)
def _contenders(segments: np.ndarray, x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    """Drop the segments that are farther from all of a box than the segment's end that is nearest to its centre."""
    least, best_x, best_y = np.inf, 0.0, 0.0
    for index in range(len(segments)):
        end_x, end_y = segments[index, 0] - x, segments[index, 1] - y
        if end_x**2 + end_y**2 < least:
            least, best_x, best_y = end_x**2 + end_y**2, end_x, end_y
    kept, count = np.empty(len(segments), np.int32), 0
    for index in range(len(segments)):
        margin = np.inf  # the least, over the box, by which an end's squared distance passes the best's
        for end in (0, 2):
            end_x, end_y = segments[index, end] - x, segments[index, end + 1] - y
            swing = half_width * abs(end_x - best_x) + half_height * abs(end_y - best_y)
            margin = min(margin, end_x**2 + end_y**2 - least - 2 * swing)
        sag = ((segments[index, 2] - segments[index, 0]) ** 2 + (segments[index, 3] - segments[index, 1]) ** 2) / 4
        kept[count] = index
        count += margin <= sag
    near = np.empty((count, 5))
    for index in range(count):
        for part in range(5):
            near[index, part] = segments[kept[index], part]
    return near


@njit(cache=True, nogil=True, fastmath=True)
def _nearest(
    segments: np.ndarray, found: np.ndarray, top: int, bottom: int, left: int, right: int, values: bool
) -> None:
    width, count, zero, one = right - left, (bottom - top) * (right - left), np.float32(0), np.float32(1)
    xs, ys = np.empty(count, np.float32), np.empty(count, np.float32)
    squares, chosen = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(bottom - top):
        for column in range(width):
            cell = row * width + column
            xs[cell], ys[cell], squares[cell], chosen[cell] = column, row, 1e30, 0
    for index in range(len(segments)):
        x, y = np.float32(segments[index, 0] - left), np.float32(segments[index, 1] - top)
        run_x = np.float32(segments[index, 2] - segments[index, 0])
        run_y = np.float32(segments[index, 3] - segments[index, 1])
        scale, value = one / max(run_x * run_x + run_y * run_y, np.float32(1e-20)), np.float32(segments[index, 4])
        for cell in range(count):
            along = min(max(((xs[cell] - x) * run_x + (ys[cell] - y) * run_y) * scale, zero), one)
            gap_x, gap_y = xs[cell] - x - along * run_x, ys[cell] - y - along * run_y
            square = gap_x * gap_x + gap_y * gap_y
            nearer = (square < squares[cell]) | ((square == squares[cell]) & (value < chosen[cell]))
            squares[cell], chosen[cell] = min(squares[cell], square), value if nearer else chosen[cell]
    for row in range(bottom - top):
        for column in range(width):
            cell = row * width + column
            found[top + row, left + column] = chosen[cell] if values else np.sqrt(squares[cell])


@njit(cache=True, nogil=True, error_model="numpy")
def weigh(
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    candidates: np.ndarray,
    bounds: np.ndarray,
    run: int,
    neighbours: int,
    power: float,
    leave_out: bool,
) -> np.ndarray:
    """The estimate at each target. Each `run` of targets has its own `candidates`, between its `bounds`."""
    estimates, squares = np.empty(len(targets), np.float32), np.empty(len(points))
    for target in range(len(targets)):
        # The run's nearest points are kept at the front of its candidates, in order, for the next target.
        first = bounds[target // run]
        for index in range(bounds[target // run + 1] - first):
            point = candidates[first + index]
            square = (points[point, 0] - targets[target, 0]) ** 2 + (points[point, 1] - targets[target, 1]) ** 2
            square = np.inf if leave_out and point == target else square
            place = index
            while place > 0:
                before = min(place, neighbours) - 1
                if square > squares[before] or (square == squares[before] and point > candidates[first + before]):
                    break
                squares[place], candidates[first + place] = squares[before], candidates[first + before]
                place = before
            squares[place], candidates[first + place] = square, point
        total = weights = 0.0
        for index in range(neighbours):
            ratio = squares[0] / squares[index] if squares[index] > 0 else 1.0
            weight = ratio if power == 2 else ratio ** (power / 2)
            total += weight * values[candidates[first + index]]
            weights += weight
        estimates[target] = total / weights
    return estimates
