"""Interpolation from all the known values of a grid, by their weights over the cube of distance.

Along a line of values, such as a river, the cube keeps the nearest reach in charge. The sums are convolutions, so their
cost does not depend on the number of values. The kernel is split in two, as in multilevel summation (Skeel, Tezcan and
Hardy 2002): a sharp part that ends within a tile's margin, and a smooth one that a small lattice can carry.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import fft, sparse

from floodbook.tiles.cells import Cells, Tile, each_tile, sweep, widened
from floodbook.tiles.picking import highest

REACH, SPACING = 96, 6
"""The cells within which the sharp part ends, and those between the lattice's nodes."""


def spread(*layers: Cells, weights: Cells | float = 1.0) -> list[Cells]:
    """Each layer's values, as float32, carried over the whole grid. All are NaN where the first is."""
    shape, centres = layers[0].shape, [np.float64(highest(layer)) for layer in layers]

    def sources(tile: Tile) -> np.ndarray:
        values = [layer[tile] for layer in layers]
        known, own = ~np.isnan(values[0]), weights if np.isscalar(weights) else weights[tile]  # type: ignore[index]
        terms = [*((value - centre) * own for value, centre in zip(values, centres, strict=True)), own]
        return np.array([np.where(known, term, 0) for term in terms], np.float64)

    def deposit(tile: Tile, _: np.ndarray) -> tuple[Tile, list[np.ndarray]]:
        (rows, down), (columns, across) = map(_shares, tile)
        return (rows, columns), [down.T @ layer @ across for layer in sources(tile)]

    lattice = np.zeros((len(layers) + 1, *((length - 1) // SPACING + 2 for length in shape)))
    for nodes, sums in each_tile(deposit, layers[0], placed=True):
        lattice[:, *nodes] += sums
    for layer in lattice:
        layer[:] = _convolved(layer, _smooth, SPACING, layer.shape)

    def finish(tile: Tile) -> tuple:
        (rows, down), (columns, across), (window, own) = *map(_shares, tile), widened(tile, REACH, shape)
        sums, near = [down @ (layer[rows, columns] @ across.T) for layer in lattice], sources(window)
        for total, layer in zip(sums, near if near[-1].any() else (), strict=False):
            total += _convolved(layer, _sharp, 1, (REACH, REACH))[own]
        return tuple(total / sums[-1] + centre for total, centre in zip(sums, centres, strict=False))

    return list(sweep("Surfaces", shape, finish, *[np.float32] * len(layers)))


def _shares(cells: slice) -> tuple[slice, sparse.csr_array]:
    """The lattice's nodes around some rows or columns, and the share of each cell that each node has."""
    nodes, beyond = np.divmod(np.arange(cells.start, cells.stop), SPACING)
    shares = np.column_stack([SPACING - beyond, beyond]) / SPACING
    places = np.column_stack([nodes, nodes + 1]) - nodes[0]
    return slice(nodes[0], nodes[-1] + 2), sparse.csr_array(
        (shares.ravel(), places.ravel(), 2 * np.arange(len(nodes) + 1))
    )


def _smooth(squares: np.ndarray) -> np.ndarray:
    """The inverse cube, for squared distances; within `REACH`, the parabola that goes on from it."""
    short = (squares + 0.5) / REACH**2 - 1
    return np.where(short < 0, (1 - 1.5 * short + 1.875 * short**2) / REACH**3, (squares + 0.5) ** -1.5)


def _sharp(squares: np.ndarray) -> np.ndarray:
    return (squares + 0.5) ** -1.5 - _smooth(squares)


def _convolved(layer: np.ndarray, kernel: Callable, spacing: int, reach: tuple[int, ...]) -> np.ndarray:
    """A layer's convolution with a kernel that need go no farther than so many rows and columns."""
    halves = [
        fft.next_fast_len(-(-(length + more) // 2), real=True) for length, more in zip(layer.shape, reach, strict=True)
    ]
    (height, width), quarter = layer.shape, _spectrum(kernel, spacing, *halves)
    spectrum = fft.fft(fft.rfft(layer, 2 * halves[1]), 2 * halves[0], 0, overwrite_x=True)
    spectrum[: len(quarter)] *= quarter
    spectrum[len(quarter) :] *= quarter[-2:0:-1]
    return fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True)[:height], 2 * halves[1])[:, :width]


@lru_cache(10)
def _spectrum(kernel: Callable, spacing: int, rows: int, columns: int) -> np.ndarray:
    """A quarter of a kernel's spectrum, on a grid of twice these rows and columns. The rest mirrors it."""
    down, across = (spacing * np.arange(length + 1.0) for length in (rows, columns))
    return fft.dctn(kernel(down[:, None] ** 2 + across**2), type=1, overwrite_x=True)
