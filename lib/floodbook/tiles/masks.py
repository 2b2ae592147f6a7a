"""The shores and the connected bodies of a mask of any size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from floodbook.tiles.cells import Cells, Tile, local, sweep
from floodbook.tiles.seams import Seams, outline

AROUND = np.ones((3, 3), bool)


def over_bodies(
    mask: Cells, *values: Cells, decide: Callable, combine: np.ufunc = np.add, corners: bool = True
) -> Cells:
    """Give each connected body of a mask one value, and the other cells 0.

    Each of the `values` is combined over a body, from 0, and `decide` turns those totals into the bodies' values.
    Cells are connected by their sides, and their `corners` too.
    """
    structure, seams = AROUND if corners else None, Seams(mask.shape)

    def measure(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        own = mask[tile]
        bodies, count = ndimage.label(own, structure)
        inside, totals = bodies[own], np.zeros((len(values), count + 1))
        for total, grid in zip(totals, values if count else (), strict=False):
            combine.at(total, inside, grid[tile][own].astype(float))
        return bodies, totals

    def on_edges(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        bodies, totals = measure(tile)
        numbers, edges = np.unique(bodies[outline(*bodies.shape)], return_inverse=True)
        return np.where(numbers[edges], edges, -1), totals[:, numbers]

    def paint(tile: Tile) -> tuple[np.ndarray]:
        bodies, totals = measure(tile)
        if joined:
            totals[:, bodies[outline(*bodies.shape)]] = joined[0][:, joined[1][seams.of(tile)]]
        table = decide(*totals)
        table[0] = 0
        return (table[bodies],)

    joined = len(seams.tiles) > 1 and _join(seams, combine, corners, *sweep("Connected areas", mask.shape, on_edges))
    return sweep("Connected areas", mask.shape, paint, decide(*np.zeros((len(values), 1))).dtype)[0]


def _join(seams: Seams, combine: np.ufunc, corners: bool, numbers: list[np.ndarray], parts: list[np.ndarray]) -> Any:
    """The totals of the bodies that reach a tile's edge, and each node's body, from each tile's own."""
    firsts = np.cumsum([0, *(totals.shape[1] for totals in parts)])
    pieces = np.concatenate([np.where(own < 0, -1, own + first) for own, first in zip(numbers, firsts, strict=False)])
    pairs = np.hstack([pieces[np.array(pair)] for pair in seams.pairs([(0, 1), (1, 0), *[(1, 1), (1, -1)] * corners])])
    pairs = pairs[:, (pairs >= 0).all(axis=0)]
    count, bodies = connected_components(sparse.coo_array((np.ones(pairs.shape[1]), pairs), (firsts[-1],) * 2), False)
    totals = np.zeros((len(parts[0]), count))
    for total, own in zip(totals, np.hstack(parts), strict=True):
        combine.at(total, bodies, own)
    return totals, bodies[pieces]


def joined_to(seeds: Cells, mask: Cells, corners: bool = True) -> Cells:
    """The cells of a mask that are connected, within it, to one of the `seeds` in it."""
    return over_bodies(mask, seeds, decide=lambda seeded: seeded > 0, corners=corners)


def grown(mask: Cells, corners: bool = False, beyond: bool = False) -> Cells:
    """A mask with the cells that touch it. With `beyond`, what lies past the grid's edge counts as in it."""
    return local(partial(touching, corners=corners, beyond=beyond), mask, margin=1)


def shore(mask: Cells) -> Cells:
    """The cells of a mask that lie on the grid's edge or have a side outside the mask."""
    return local(lambda own: own & touching(~own, beyond=True), mask, margin=1)


def touching(mask: np.ndarray, corners: bool = False, beyond: bool = False) -> np.ndarray:
    """As `grown`, for one array."""
    around = np.pad(mask, 1, constant_values=beyond)
    rows = around[:-2] | around[1:-1] | around[2:]
    beside = rows if corners else around[1:-1]
    return rows[:, 1:-1] | beside[:, :-2] | beside[:, 2:]
