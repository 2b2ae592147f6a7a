"""From a grid of any size to a few of its values, and back. Cells are given by their flat indices."""

from functools import partial
from typing import Any

import numpy as np

from floodbook.parallel import thread_map
from floodbook.tiles.cells import Cells, Tile, each_tile, kept, made, shape_of, tiles

ENOUGH = 2**22
"""A sample of this many cells stands for all, where a percentile or a mean is wanted."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly, whatever the grid's width


def count(mask: Cells) -> int:
    """How many cells are true."""
    return int(sum(each_tile(np.count_nonzero, mask)))


def highest(values: Cells) -> Any:
    """The greatest value that is not NaN, or NaN."""
    return np.fmax.reduce(each_tile(partial(np.fmax.reduce, axis=None), values))


def lowest(values: Cells) -> Any:
    """The least value that is not NaN, or NaN."""
    return np.fmin.reduce(each_tile(partial(np.fmin.reduce, axis=None), values))


def marked(mask: Cells, *grids: Cells, most: int | None = None) -> tuple[np.ndarray, ...]:
    """A mask's cells, rising, and each grid's values there. Of more than `most`, about so many are evenly chosen."""
    share = most / max(count(mask), 1) if most and mask.size > most else 1

    def pick(tile: Tile, own: np.ndarray) -> list[np.ndarray]:
        places = np.flatnonzero(own)
        cells = places + places // own.shape[1] * (mask.shape[1] - own.shape[1])
        cells += tile[0].start * mask.shape[1] + tile[1].start
        if share < 1:
            chosen = cells.view(np.uint64) * _GOLDEN < np.uint64(share * 2**64)
            places, cells = places[chosen], cells[chosen]
        return [cells, *(grid[tile].take(places) if len(places) else np.empty(0, grid.dtype) for grid in grids)]

    columns = [np.concatenate(column) for column in zip(*each_tile(pick, mask, placed=True), strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return tuple(column[order] for column in columns)


def places_of(mask: Cells) -> np.ndarray:
    """The row and column of each of a mask's cells."""
    return np.column_stack(np.divmod(marked(mask)[0], mask.shape[1]))


def sampled(values: Cells, mask: Cells) -> np.ndarray:
    """The values in a mask, or an even sample of `ENOUGH` of them."""
    return marked(mask, values, most=ENOUGH)[1]


def inside(cells: np.ndarray, tile: Tile, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of some rising cells, of a grid this wide, lie in a tile; and their flat indices in that."""
    firsts = np.arange(tile[0].start, tile[0].stop) * width + tile[1].start
    starts, stops = np.searchsorted(cells, [firsts, firsts + shape_of(tile)[1]])
    counts = stops - starts
    chosen = np.repeat(stops - np.cumsum(counts), counts) + np.arange(counts.sum())
    return chosen, cells[chosen] - np.repeat(firsts - np.arange(len(firsts)) * shape_of(tile)[1], counts)


def take(values: Cells, cells: np.ndarray) -> np.ndarray:
    """A grid's values at some cells."""
    if isinstance(values, np.ndarray):
        return values.flat[cells]
    order, taken = np.argsort(cells, kind="stable"), np.empty(len(cells), values.dtype)
    rising = cells[order]

    def pick(tile: Tile) -> None:
        chosen, places = inside(rising, tile, values.shape[1])
        if len(chosen):
            taken[order[chosen]] = values[tile].take(places)

    list(thread_map(pick, tiles(values.shape)))
    return taken


def scattered(shape: tuple[int, ...], cells: np.ndarray, values: Any = True, fill: Any = 0) -> Cells:
    """The grid with these values at some rising cells, and `fill` elsewhere."""
    values = np.broadcast_to(values, len(cells))

    def read(tile: Tile) -> np.ndarray:
        part, (chosen, places) = np.full(shape_of(tile), fill, values.dtype), inside(cells, tile, shape[1])
        part.ravel()[places] = values[chosen]
        return part

    return kept(made(shape, read))


def constant(shape: tuple[int, ...], value: Any) -> Cells:
    """The grid that has one value everywhere."""
    return made(shape, lambda tile: np.full(shape_of(tile), value))
