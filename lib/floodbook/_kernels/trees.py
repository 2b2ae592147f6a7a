"""Decision trees laid out so that sets of cells, held as bits, can be taken down them.

Number a tree's leaves from left to right, and let S(k) be the set of cells whose leaf is k or later. A split parts the
leaves from `first` up to `beyond` at some leaf k, so

    S(k) = S(beyond) | (S(first) & the cells above the split's threshold).

That is two operations for a whole block of cells, with no branch, wherever the cells lie. From leaf k - 1 to leaf k the
Gray code changes in one bit, so flipping S(k) in that bit's plane at every split leaves each cell's leaf spelt out in
16 planes. Transposing them gives each cell a code at which to look up its leaf's value.

A set is an LLVM vector, which becomes whatever vector instructions the machine has.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BITS = 16
LANES = 32
BLOCK = BITS * LANES
"""Cells in a set. Cell c is bit c // LANES of the 16-bit lane c % LANES."""
EVERY, NONE, ROOT = 0, 1, 2
"""The first slots for sets: all cells, no cell, and the root's S(k). A split at depth d writes slot ROOT + d."""

_intrinsic: Any = intrinsic  # its declared type counts the typing context, which callers do not pass
_VECTOR = ir.VectorType(ir.IntType(BITS), LANES)

MOST_LEAVES = 2**BITS
SPLIT = np.dtype([("threshold", "u4"), ("first", "u2"), ("beyond", "u2"), ("slot", "u2"), ("plane", "u2")], align=True)
"""A split's place among all thresholds, the two slots that it reads and the one it writes, and its bit of the code."""


class _SetType(types.Type):
    """Numba's name for one set."""


_SET = _SetType("CellSet")
register_model(_SetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda left, right: _SET if left == right == _SET else None)
    lower_builtin(operation, _SET, _SET)(lambda context, builder, _, values: getattr(builder, instruction)(*values))


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


@_intrinsic
def _load(typing: Any, sets: Any, row: Any) -> Any:
    return _SET(sets, types.intp), lambda *call: call[1].load(_address(*call), align=2, typ=_VECTOR)


@_intrinsic
def _store(typing: Any, sets: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=2)

    return types.void(sets, types.intp, value), generate


@_intrinsic
def _lanes(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(None))

    return _SET(types.uint16), generate


def empty_sets(count: int) -> np.ndarray:
    """Room for this many sets, aligned so that none straddles two cache lines."""
    room = np.zeros((count + 1) * LANES, np.uint16)
    skip = -room.ctypes.data % (2 * LANES) // 2
    return room[skip : skip + count * LANES]


@njit(cache=True, nogil=True)
def _sets_above(
    values: np.ndarray, thresholds: np.ndarray, ranks: np.ndarray, sets: np.ndarray, first: int, rows: np.ndarray
) -> int:
    """Write in `rows`, for each of a column's sorted thresholds, which of `sets` holds the cells above it.

    Neighbouring thresholds with no cell between them share a set. The sets start at `first`; returns where they end.
    """
    ranks[:] = 0
    width = len(thresholds)
    while width > 1:  # every cell's binary search takes a step together; the last threshold is infinite
        half = np.uint32(width // 2)
        for cell in range(len(values)):
            ranks[cell] += half * np.uint32(thresholds[np.uint32(ranks[cell] + half - 1)] < values[cell])
        width -= width // 2
    rows[:] = 0
    for cell in range(len(values)):
        rows[ranks[cell]] = 1
    last = first
    for rank in range(len(rows)):
        last += rows[rank]
        rows[rank] = last
    for row in range(first, last + 1):
        _store(sets, row, _lanes(0))
    for cell in range(len(values)):
        sets[np.uint64((rows[ranks[cell]] - 1) * LANES + cell % LANES)] |= 1 << (cell // LANES)
    for row in range(last - 1, first - 1, -1):
        _store(sets, row, _load(sets, row) | _load(sets, row + 1))
    return last + 1


@njit(inline="always")
def _swap_bits(planes: np.ndarray, step: int, mask: int) -> None:
    """One of the four stages that transpose 16 × 16 bits in every lane (Warren, Hacker's Delight, section 7-3)."""
    for pair in range(BITS // 2):
        row = pair // step * 2 * step + pair % step
        low, high = _load(planes, row), _load(planes, row + step)
        moved = ((low >> _lanes(step)) ^ high) & _lanes(mask)
        _store(planes, row, low ^ (moved << _lanes(step)))
        _store(planes, row + step, high ^ moved)


@njit(cache=True, nogil=True)
def _find_leaves(splits: np.ndarray, rows: np.ndarray, above: np.ndarray, slots: np.ndarray, codes: np.ndarray) -> None:
    """Write the Gray code of each cell's leaf in one tree."""
    for plane in range(BITS):
        _store(codes, plane, _lanes(0))
    for index in range(len(splits)):
        split = splits[index]
        later = _load(slots, split.beyond) | (_load(slots, split.first) & _load(above, rows[split.threshold]))
        plane = split.plane
        _store(slots, split.slot, later)
        _store(codes, plane, _load(codes, plane) ^ later)
    _swap_bits(codes, 8, 0x00FF)
    _swap_bits(codes, 4, 0x0F0F)
    _swap_bits(codes, 2, 0x3333)
    _swap_bits(codes, 1, 0x5555)


@njit(cache=True, nogil=True)
def add_leaves(
    columns: np.ndarray,
    trees: Any,
    values: np.ndarray,
    totals: np.ndarray,
    above: np.ndarray,
    slots: np.ndarray,
    codes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to each row of `totals` the same row of `values` at each cell's leaf, tree by tree, for a range of cells.

    `trees` is a `Layout`. `above`, `slots` and `codes` are room from `empty_sets`.
    """
    rows = np.empty(len(trees.thresholds), np.uint32)
    ranks = np.empty(BLOCK, np.uint32)
    _store(slots, EVERY, _lanes(0xFFFF))
    for begin in range(start, stop, BLOCK):
        end, used = min(begin + BLOCK, stop), 0
        for column in range(len(trees.column_starts) - 1):
            own = slice(trees.column_starts[column], trees.column_starts[column + 1])
            used = _sets_above(columns[column, begin:end], trees.thresholds[own], ranks, above, used, rows[own])
        for tree in range(len(trees.split_starts) - 1):
            _find_leaves(
                trees.splits[trees.split_starts[tree] : trees.split_starts[tree + 1]], rows, above, slots, codes
            )
            for output in range(len(values)):
                leaves, total = values[output, trees.leaf_starts[tree] :], totals[output, begin:end]
                for cell in range(len(total)):
                    total[cell] += leaves[codes[cell]]


class Tree(NamedTuple):
    """One tree, by node, with the root first. A cell goes left where its value is at most the threshold."""

    left: np.ndarray
    """Negative at a leaf."""
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    value: np.ndarray


class Layout(NamedTuple):
    """All trees' splits and leaves, end to end. Each `..._starts` has one entry more, which marks the end."""

    thresholds: np.ndarray
    """Each column's distinct thresholds in order, and then infinity."""
    column_starts: np.ndarray
    splits: np.ndarray
    """Parents before their children."""
    split_starts: np.ndarray
    leaves: np.ndarray
    """Values, at the Gray code of each leaf's number."""
    leaf_starts: np.ndarray


def lay_out(trees: list[Tree], columns: int) -> Layout:
    """Lay out trees of up to `MOST_LEAVES` leaves that split a float32 matrix with this many columns."""
    nodes, splits, leaves = [], [], []
    for tree in trees:
        count = len(tree.left) // 2
        nodes.append(np.empty(count, np.int64))
        splits.append(np.zeros(count, SPLIT))
        leaves.append(np.zeros(1 << count.bit_length()))
        left, right = tree.left.astype(np.int64), tree.right.astype(np.int64)
        _walk(left, right, tree.value.copy(), nodes[-1], splits[-1], leaves[-1])
    column = np.concatenate([tree.column[order] for tree, order in zip(trees, nodes, strict=True)])
    threshold = round_down(np.concatenate([tree.threshold[order] for tree, order in zip(trees, nodes, strict=True)]))
    joined, thresholds, start = np.concatenate(splits, dtype=SPLIT), [], 0
    for index in range(columns):
        own = np.flatnonzero(column == index)
        distinct, ranks = np.unique(np.append(threshold[own], np.float32(np.inf)), return_inverse=True)
        joined["threshold"][own] = start + ranks[:-1]
        thresholds.append(distinct)
        start += len(distinct)
    return Layout(
        np.concatenate(thresholds),
        _starts(thresholds),
        joined,
        _starts(splits),
        np.concatenate(leaves),
        _starts(leaves),
    )


def _starts(parts: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, parts)])


def round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 thresholds that part float32 values exactly as these float64 ones do."""
    largest = np.finfo(np.float32).max
    nearest = np.clip(thresholds, -largest, largest).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -largest), nearest)


@njit(cache=True, nogil=True)
def _walk(
    left: np.ndarray, right: np.ndarray, value: np.ndarray, nodes: np.ndarray, splits: np.ndarray, leaves: np.ndarray
) -> None:
    """Fill in one tree's splits, their nodes and its leaves, depth first and from left to right."""
    waiting = [(0, EVERY, NONE, ROOT, -1)]
    split = leaf = 0
    while waiting:
        node, first, beyond, slot, parent = waiting.pop()
        if parent >= 0:  # a right child, whose first leaf is the one at which its parent splits
            while not leaf >> splits[parent].plane & 1:
                splits[parent].plane += 1
        if left[node] < 0:
            leaves[leaf ^ (leaf >> 1)] = value[node]
            leaf += 1
            continue
        nodes[split] = node
        splits[split].first, splits[split].beyond, splits[split].slot = first, beyond, slot
        waiting.append((right[node], slot, beyond, slot + 1, split))
        waiting.append((left[node], first, slot, slot + 1, -1))
        split += 1
