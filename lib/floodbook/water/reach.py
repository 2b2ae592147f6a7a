"""Which ground water can reach: the cells that join a flood without crossing higher ground."""

from collections.abc import Callable, Iterable

import numpy as np
from rasterio.windows import Window
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from floodbook.grid import Grid, Reader
from floodbook.parallel import thread_map

SEED, OPEN = 2, 1
_AROUND = np.ones((3, 3), bool)


def reachable(grid: Grid, read: Reader) -> Reader:
    """The reader of the cells that join a `SEED` through `OPEN` ones, given a reader of those codes (0 is closed).

    It takes the grid's blocks only.
    """
    reached = join_blocks(grid, thread_map(read, grid.blocks()))
    return lambda window: reached(window, read(window))


def join_blocks(grid: Grid, blocks: Iterable[np.ndarray]) -> Callable[[Window, np.ndarray], np.ndarray]:
    """From the codes of all the grid's blocks in order, the function that marks the reachable cells in one's codes.

    Each block is labelled alone, and the patches are joined where they touch across its edges, at a side or a corner.
    So memory follows the edges' length.
    """
    seeds, firsts, total = [np.zeros(1, bool)], {}, 1
    rows: dict[int, np.ndarray] = {}
    columns: dict[int, np.ndarray] = {}
    for window, codes in zip(grid.blocks(), blocks, strict=True):
        patches, count = ndimage.label(codes, _AROUND)
        seeded = np.bincount(patches[codes == SEED], minlength=count + 1) > 0
        edges = patches[0], patches[-1], patches[:, 0], patches[:, -1]
        top, bottom, left, right = (np.where(edge, edge + np.int64(total), 0) for edge in edges)
        (north, south), (west, east) = window.toranges()
        for row, side, edge in (north, 1, top), (south, 0, bottom):
            rows.setdefault(row, np.zeros((2, grid.width), np.int64))[side, west:east] = edge
        for column, side, edge in (west, 1, left), (east, 0, right):
            columns.setdefault(column, np.zeros((2, grid.height), np.int64))[side, north:south] = edge
        firsts[north, west], total = total, total + len(seeded)
        seeds.append(seeded)
    seams = [*rows.values(), *columns.values()]
    pairs = np.hstack([pair for one, two in seams for pair in ([one, two], [one[1:], two[:-1]], [one[:-1], two[1:]])])
    pairs = pairs[:, pairs.all(axis=0)]
    count, bodies = connected_components(sparse.coo_array((np.ones(pairs.shape[1]), pairs), (total, total)), False)
    wet = (np.bincount(bodies[np.concatenate(seeds)], minlength=count) > 0)[bodies]
    return lambda window, codes: wet[firsts[window.row_off, window.col_off] :][ndimage.label(codes, _AROUND)[0]]
