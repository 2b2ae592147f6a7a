"""A random forest that gives only what VSURF needs: out-of-bag error and permutation importance.

VSURF grows tens of thousands of trees. Here each factor has at most 64 bins, so a split is a count into a histogram
and is stored as one 64-bit mask of the bins that go right. Trees are Breiman's: bootstrap samples, the Gini index,
√p candidate factors at each node, grown until pure. Class factors are split into two sets of classes.
"""

from typing import Any

import numpy as np
from numba import boolean, njit
from numba.extending import intrinsic

ONE = np.uint64(1)
FLOOD = 1 << 32  # a weight holds a count of samples in its low half, and of flooded ones in its high half
LEAF = -1


@njit(cache=True, nogil=True)
def grow_forest(
    bins: np.ndarray, unordered: np.ndarray, y: np.ndarray, trees: int, permute: bool, random: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The out-of-bag error and, with `permute`, each factor's unscaled permutation importance.

    `bins` is uint8 with a row for each factor, `unordered` marks the class factors, and `y` is uint8.
    """
    count, samples = bins.shape
    importance, lead, judged = np.zeros(count), np.zeros(samples, np.int64), np.zeros(samples, np.bool_)
    rows, weights = np.empty(samples, np.uint32), np.empty(samples, np.int64)
    tree = np.empty(2 * samples, np.int64), np.empty(2 * samples, np.uint64), np.empty(2 * samples, np.int64)
    called = np.empty(samples, np.uint8)
    for _ in range(trees):
        in_bag = _draw(y, rows, weights, random)
        _grow(bins, unordered, weights, rows, in_bag, tree, called, random)
        for row in rows[in_bag:]:
            lead[row] += 2 * np.int64(called[row]) - 1
            judged[row] = True
        if permute:
            _permute(bins, y, rows[in_bag:], tree, called, importance, random)
    wrong, total = 0.0, 0
    for row in range(samples):
        if judged[row]:
            wrong += 0.5 if lead[row] == 0 else 1.0 * ((lead[row] > 0) != (y[row] > 0))
            total += 1
    for factor in range(count):
        importance[factor] /= trees
    return wrong / max(total, 1), importance


@njit(cache=True, nogil=True)
def _draw(y: np.ndarray, rows: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> int:
    """Draw a bootstrap sample into `weights`, put its rows first in `rows`, and say how many they are."""
    samples = len(y)
    weights[:] = 0
    for _ in range(samples):
        row = int(random.random() * samples)
        weights[row] += 1 + FLOOD * np.int64(y[row])
    in_bag = 0
    for row in range(samples):
        rows[row] = rows[in_bag]
        rows[in_bag] = row
        in_bag += weights[row] > 0
    return in_bag


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    bins: np.ndarray,
    unordered: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    in_bag: int,
    tree: tuple[np.ndarray, np.ndarray, np.ndarray],
    called: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Grow one tree, taking the out-of-bag rows down it too, and put their classes in `called`.

    A node is its factor, its mask and its left child, beside which lies the right. A leaf has its class as child.
    """
    factors, masks, children = tree
    count = len(bins)
    candidates, tries = np.arange(count), int(np.sqrt(count))
    histogram, present = np.zeros(64, np.int64), np.zeros(64, np.int64)
    total = 0
    for row in rows[:in_bag]:
        total += weights[row]
    waiting, nodes = [(0, 0, in_bag, in_bag, len(rows), total)], 1
    while waiting:
        node, start, end, out_start, out_end, total = waiting.pop()
        size, floods = total % FLOOD, total // FLOOD
        best, best_left, factors[node] = 0.0, 0, LEAF
        for tried in range(count if 0 < floods < size else 0):
            if tried >= tries and factors[node] != LEAF:
                break
            pick = tried + int(random.random() * (count - tried))
            candidates[tried], candidates[pick] = candidates[pick], candidates[tried]
            factor, seen = candidates[tried], np.uint64(0)
            for place in range(np.uint64(start), np.uint64(end)):
                row = rows[place]
                histogram[bins[factor, row]] += weights[row]
                seen |= ONE << bins[factor, row]
            purity, mask, left = _split(histogram, present, seen, unordered[factor], total)
            if purity > best:
                best, best_left, factors[node], masks[node] = purity, left, factor, mask
        if factors[node] == LEAF:
            children[node] = 2 * floods + (random.random() < 0.5) > size
            for place in range(out_start, out_end):
                called[rows[place]] = children[node]
            continue
        middle = _partition(bins, factors[node], masks[node], rows, start, end)
        out_middle = _partition(bins, factors[node], masks[node], rows, out_start, out_end)
        children[node] = nodes
        waiting.append((nodes, start, middle, out_start, out_middle, best_left))
        waiting.append((nodes + 1, middle, end, out_middle, out_end, total - best_left))
        nodes += 2


@njit(inline="always", error_model="numpy")
def _split(
    histogram: np.ndarray, present: np.ndarray, seen: np.uint64, unordered: bool, total: int
) -> tuple[float, np.uint64, int]:
    """The best split's purity (0 if there is none), its mask and its left weight. This empties the histogram."""
    count = 0
    while seen:
        place, code = count, np.int64(_trailing_zeros(seen))  # type: ignore[call-arg]
        while unordered and place and _share(histogram[present[place - 1]]) > _share(histogram[code]):
            present[place] = present[place - 1]  # classes go in order of their share of floods
            place -= 1
        present[place] = code
        seen &= seen - ONE
        count += 1
    best, best_place, best_left, left = 0.0, 0, 0, 0
    for place in range(count - 1):
        left += histogram[present[place]]
        histogram[present[place]] = 0
        right = total - left
        purity = (left >> 32) * _share(left) + (right >> 32) * _share(right)
        if purity > best:
            best, best_place, best_left = purity, place, left
    histogram[present[count - 1]] = 0
    mask = ~np.uint64(1) << np.uint64((present[best_place] + present[best_place + 1] - 1) // 2 & 63)
    if unordered:
        mask = np.uint64(0)
        for place in range(best_place + 1, count):
            mask |= ONE << np.uint64(present[place])
    return best, mask, best_left


@intrinsic
def _trailing_zeros(_: Any, word: Any) -> Any:
    """The place of a word's lowest set bit, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return word(word), generate


@njit(inline="always", error_model="numpy")
def _share(weight: int) -> float:
    return (weight >> 32) / (weight & (FLOOD - 1))


@njit(inline="always")
def _partition(bins: np.ndarray, factor: int, mask: np.uint64, rows: np.ndarray, start: int, end: int) -> int:
    """Put the rows that go left first, with no branch to mispredict, and say where the others start."""
    middle = np.uint64(start)
    for place in range(np.uint64(start), np.uint64(end)):
        row = rows[place]
        rows[place] = rows[middle]
        rows[middle] = row
        middle += ~mask >> bins[factor, row] & ONE
    return int(np.int64(middle))


@njit(cache=True, nogil=True, error_model="numpy")
def _permute(
    bins: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    tree: tuple[np.ndarray, np.ndarray, np.ndarray],
    called: np.ndarray,
    importance: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Add the rise in this tree's error when each factor is shuffled among the out-of-bag rows.

    A row is followed only from the node where its donor's value first sends it the other way.
    """
    factors, masks, children = tree
    donors, turned = rows.copy(), np.full(len(bins), -1)
    for place in range(len(rows)):
        pick = place + int(random.random() * (len(rows) - place))
        donors[place], donors[pick] = donors[pick], donors[place]
        row, donor, node = rows[place], donors[place], 0
        while factors[node] != LEAF:
            factor = factors[node]
            way = np.int64(masks[node] >> bins[factor, row] & ONE)
            if turned[factor] != place and way != np.int64(masks[node] >> bins[factor, donor] & ONE):
                turned[factor] = place
                other = children[node] + 1 - way
                while factors[other] != LEAF:
                    code = bins[factors[other], donor if factors[other] == factor else row]
                    other = children[other] + np.int64(masks[other] >> code & ONE)
                importance[factor] += (1.0 * (children[other] != y[row]) - (called[row] != y[row])) / len(rows)
            node = children[node] + way
