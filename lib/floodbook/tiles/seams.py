"""The cells along the edges of tiles, through which alone one tile bears on another."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from floodbook.tiles.cells import Tile, shape_of, tiles


@lru_cache(16)
def outline(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of an array's outermost cells."""
    rim = np.ones((height, width), bool)
    rim[1:-1, 1:-1] = False
    rows, columns = np.nonzero(rim)
    return rows, columns


class Seams:
    """The outermost cells of all the tiles of a grid, as nodes: those of the first tile, then of the next, and so on.

    `cells` holds their flat indices.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.tiles = shape, tiles(shape)
        own = [self.flat(tile, *outline(*shape_of(tile))) for tile in self.tiles]
        self.cells, ends = np.concatenate(own), np.cumsum([len(each) for each in own])
        self._nodes = {
            (rows.start, columns.start): slice(end - len(each), end)
            for (rows, columns), each, end in zip(self.tiles, own, ends, strict=True)
        }
        self._order = np.argsort(self.cells, kind="stable")
        self._rising = self.cells[self._order]

    def flat(self, tile: Tile, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The grid's flat indices of a tile's rows and columns."""
        return (rows + np.int64(tile[0].start)) * self.shape[1] + columns + tile[1].start

    def of(self, tile: Tile) -> slice:
        """A tile's nodes."""
        return self._nodes[tile[0].start, tile[1].start]

    def nodes(self, cells: np.ndarray) -> np.ndarray:
        """The nodes of some flat indices."""
        return self._order[np.searchsorted(self._rising, cells)]

    def around(self, tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes that touch a tile from outside, and their rows and columns in the tile, from -1."""
        height, width = shape_of(tile)
        rows, columns = (place - 1 for place in outline(height + 2, width + 2))
        down, across = rows + tile[0].start, columns + tile[1].start
        on = (down >= 0) & (down < self.shape[0]) & (across >= 0) & (across < self.shape[1])
        return self.nodes(self.flat(tile, rows[on], columns[on])), rows[on], columns[on]

    def pairs(self, steps: Iterable[tuple[int, int]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each step down and across, the nodes from which it leads into another tile, and those that it reaches."""
        side = max(shape_of(self.tiles[0]))
        rows, columns = (place.astype(np.int32) for place in np.divmod(self._rising, self.shape[1]))
        for down, across in steps:
            crosses = ((rows + down) // side != rows // side) | ((columns + across) // side != columns // side)
            crosses &= (rows + down < self.shape[0]) & (columns + across >= 0) & (columns + across < self.shape[1])
            yield self._order[crosses], self.nodes(self._rising[crosses] + down * self.shape[1] + across)
