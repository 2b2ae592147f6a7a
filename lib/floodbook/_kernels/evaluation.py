"""The loops of evaluation: scores over many bootstrap draws, a forest's SHAP values, and a search for near samples."""

import numpy as np
from numba import njit

TILE = 32
"""How many samples `keep_near` measures at once."""


@njit(cache=True, nogil=True, error_model="numpy")
def sweep_scores(
    scores: np.ndarray, flooded: np.ndarray, blocks: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go down the sorted scores once for all draws: count wrongly ordered pairs, and sum the floods' precisions."""
    draws = weights.shape[1]
    above = np.zeros((2, draws), np.int32)  # dry and flooded weight down to this cell
    before = np.zeros((2, draws), np.int32)  # the same, before the present run of equal scores
    wrong_pairs, precision_sum = np.zeros(draws), np.zeros(draws)
    pending = False
    for cell in range(len(scores)):
        last = cell + 1 == len(scores) or scores[cell + 1] != scores[cell]
        if (cell == 0 or scores[cell - 1] != scores[cell]) and (flooded[cell] or not last):
            for draw in range(draws):
                before[0, draw] = above[0, draw]
        side, block = np.intp(flooded[cell]), blocks[cell]
        for draw in range(draws):
            above[side, draw] += weights[block, draw]
        pending |= flooded[cell]
        if last and pending:
            pending = False
            for draw in range(draws):
                dry, wet = np.float64(above[0, draw]), np.float64(above[1, draw])
                gained = wet - before[1, draw]
                wrong_pairs[draw] += gained * (dry + before[0, draw]) / 2
                precision_sum[draw] += gained * wet / max(dry + wet, 1.0)
                before[1, draw] = above[1, draw]
    return wrong_pairs, precision_sum


@njit(cache=True, nogil=True, error_model="numpy")
def add_tree_shap(
    columns: np.ndarray, links: np.ndarray, numbers: np.ndarray, rules: np.ndarray, parts: np.ndarray
) -> None:
    """Add one tree's SHAP values, leaf by leaf.

    Let z be the share of training weight that passes a leaf's tests of a column, and o be 1 if the cell does. A leaf
    of value v gives column i the part v (oᵢ - zᵢ) ∫₀¹ Π (zⱼ + t (oⱼ - zⱼ)) dt, over the other columns j that it
    tests. That is a polynomial, so the Gauss-Legendre `rules` integrate it exactly.
    """
    left, right, feature = links[0], links[1], links[2]
    threshold, cover, value = numbers[0], numbers[1], numbers[2]
    count, cells = columns.shape
    parent = np.zeros(len(left), np.int64)
    tested, visitor = np.empty(count, np.int64), np.full(count, -1)
    share, passes, product = np.empty(count), np.empty((count, cells)), np.empty(cells)
    for leaf in range(len(left)):  # scikit-learn numbers a node before its children
        if left[leaf] >= 0:
            parent[left[leaf]] = parent[right[leaf]] = leaf
            continue
        node, length = leaf if value[leaf] > 0 else 0, 0
        while node:
            above = parent[node]
            column, bound, goes_left = feature[above], threshold[above], left[above] == node
            if visitor[column] != leaf:
                visitor[column], tested[length], share[column], passes[column] = leaf, column, 1.0, 1.0
                length += 1
            share[column] *= cover[node] / cover[above]
            for cell in range(cells):
                passes[column, cell] *= (columns[column, cell] <= bound) == goes_left
            node = above
        points = (length + 1) // 2
        for point in range(points):
            t = rules[points, 0, point]
            product[:] = value[leaf] * rules[points, 1, point]
            for column in tested[:length]:
                failed = share[column] * (1 - t)
                for cell in range(cells):
                    product[cell] *= failed + t * passes[column, cell]
            for column in tested[:length]:
                on_fail, on_pass = -1 / (1 - t), (1 - share[column]) / (share[column] * (1 - t) + t)
                for cell in range(cells):
                    parts[column, cell] += product[cell] * (on_fail + (on_pass - on_fail) * passes[column, cell])


@njit(cache=True, nogil=True)
def keep_near(
    columns: np.ndarray,
    scale: np.ndarray,
    tiles: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    reach: np.float32,
    inside: np.ndarray,
) -> None:
    """Clear `inside` where no sample is within the squared distance `reach`.

    The tile that served the cell before is tried first; then only those whose bounding boxes are within reach.
    """
    count, last = len(scale), 0
    cell, gaps, distances = np.empty(count, np.float32), np.empty(len(tiles), np.float32), np.empty(TILE, np.float32)
    for row in range(len(inside)):
        if not inside[row]:
            continue
        for column in range(count):
            cell[column] = columns[column, row] * scale[column]
        if _reaches(cell, tiles, last, reach, distances):
            continue
        gaps[:] = 0
        for column in range(count):
            value = cell[column]
            for tile in range(len(tiles)):
                gap = value - min(max(value, lows[column, tile]), highs[column, tile])
                gaps[tile] += gap * gap
        inside[row] = False
        for tile in range(len(tiles)):
            if gaps[tile] <= reach and _reaches(cell, tiles, tile, reach, distances):
                inside[row], last = True, tile
                break


@njit(inline="always")
def _reaches(cell: np.ndarray, tiles: np.ndarray, tile: int, reach: np.float32, distances: np.ndarray) -> bool:
    for sample in range(TILE):
        distances[sample] = 0
    for column in range(len(cell)):
        value = cell[column]
        for sample in range(tiles.shape[2]):
            gap = value - tiles[tile, column, sample]
            distances[sample] += gap * gap
    near = False
    for sample in range(TILE):
        near |= distances[sample] <= reach
    return near
