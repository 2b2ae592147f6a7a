"""Grids that are NumPy arrays when they are small, and are read by windows when they are large.

One expression serves both: `~np.isnan(dem) & land` is an array at once, or a `Lazy` grid that costs nothing until a
window of it is read. `sweep` reads every tile, on threads or on the cluster, and keeps what comes of it.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from isal.isal_zlib import crc32
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from floodbook.messages import progress
from floodbook.parallel import SCHEDULER_VARIABLE, cluster_map, thread_map
from floodbook.tiles.scratch import Journal, TileFile, in_workspace

SIDE = 1024
MEMORY_CELLS = 2048**2
"""A grid with more cells waits on disk."""

Tile: TypeAlias = tuple[slice, slice]
Cells: TypeAlias = Any
"""A NumPy array of two dimensions, or a `Lazy` one."""
Result = TypeVar("Result")


class Lazy(NDArrayOperatorsMixin):
    """A grid whose windows `read` gives. Operators, NumPy's ufuncs and `np.where` give another."""

    def __init__(self, shape: tuple[int, ...], read: Callable[[Tile], np.ndarray], stored: bool = False) -> None:
        self.shape, self.size, self.read, self.stored = shape, math.prod(shape), read, stored

    @cached_property
    def dtype(self) -> np.dtype:
        return self[:1, :1].dtype

    def __getitem__(self, cells: Tile) -> np.ndarray:
        rows, columns = (slice(*part.indices(length)[:2]) for part, length in zip(cells, self.shape, strict=True))
        return self.read((rows, columns))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        values, parts = np.empty(self.shape, dtype or self.dtype), tiles(self.shape)
        for tile, part in zip(parts, thread_map(self.read, parts), strict=True):
            values[tile] = part
        return values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # so `a &= b` makes a new grid, and changes none
        return local(partial(ufunc, **options), *inputs) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Callable, types: Any, inputs: Sequence, options: dict) -> Any:
        cell_by_cell = function in (np.where, np.nan_to_num, np.clip, np.astype)
        return local(partial(function, **options), *inputs) if cell_by_cell else NotImplemented

    def __bool__(self) -> bool:
        raise ValueError("A grid is neither true nor false.")


def tiles(shape: tuple[int, ...], side: int | None = None) -> list[Tile]:
    """The rows and columns of the square tiles that cover a grid, row by row."""
    side = side or SIDE
    rows, columns = ([slice(first, min(first + side, length)) for first in range(0, length, side)] for length in shape)
    return [(down, across) for down in rows for across in columns]


def widened(tile: Tile, margin: int, shape: tuple[int, ...]) -> tuple[Tile, Tile]:
    """A tile with a margin, as far as the grid goes; and the tile's place within that."""
    rows, columns = (
        slice(max(part.start - margin, 0), min(part.stop + margin, length))
        for part, length in zip(tile, shape, strict=True)
    )
    return (rows, columns), within(tile, (rows, columns))


def within(tile: Tile, window: Tile) -> Tile:
    """A tile's place in a window that holds it."""
    down, across = (slice(own.start - all.start, own.stop - all.start) for own, all in zip(tile, window, strict=True))
    return down, across


def padded(values: Cells, tile: Tile, margin: int, fill: Any) -> np.ndarray:
    """A new array of a tile with a whole margin, which holds `fill` beyond the grid."""
    window = widened(tile, margin, values.shape)[0]
    full = slice(tile[0].start - margin, tile[0].stop + margin), slice(tile[1].start - margin, tile[1].stop + margin)
    own = values[window]
    around = np.empty(shape_of(full), own.dtype) if window == full else np.full(shape_of(full), fill, own.dtype)
    around[within(window, full)] = own
    return around


def shape_of(tile: Tile) -> tuple[int, int]:
    return tile[0].stop - tile[0].start, tile[1].stop - tile[1].start


def is_large(shape: tuple[int, ...]) -> bool:
    """Whether a grid waits on disk: if memory is better spared, or if a cluster is to share its tiles."""
    shared = os.environ.get(SCHEDULER_VARIABLE) and in_workspace() and max(shape) > SIDE
    return math.prod(shape) > MEMORY_CELLS or bool(shared)


def sweep(
    label: str, shape: tuple[int, ...], work: Callable[[Tile], tuple], *dtypes: DTypeLike, side: int | None = None
) -> tuple:
    """Call `work` on every tile. It gives that tile of a new grid for each of the `dtypes`, then any summaries.

    It returns those grids, and then a list of each summary.
    """
    sweeper = Sweeper(shape, *dtypes, side=side)
    summaries = sweeper.run(label, work, tiles(shape, side))
    return (*sweeper.grids, *map(list, zip(*summaries, strict=True)))


class Sweeper:
    """New `grids`, whose tiles may be written more than once."""

    def __init__(self, shape: tuple[int, ...], *dtypes: DTypeLike, side: int | None = None) -> None:
        self._large = is_large(shape)
        self._shared = self._large and in_workspace()
        self._stores: list[Any] = [
            TileFile(shape, dtype, side or SIDE) if self._large else np.empty(shape, dtype) for dtype in dtypes
        ]
        self.grids = [_reading(own) if self._large else own for own in self._stores]

    def run(self, label: str, work: Callable[[Tile], tuple], chosen: Sequence[Tile]) -> list[tuple]:
        """Write these tiles, but for those that a killed run finished, and give what else `work` gives for each."""
        task = partial(_write, work, self._stores, self._shared)
        if not self._shared:
            return [rest for _, rest in progress(thread_map(task, chosen), label, len(chosen))]
        journal = Journal()
        for grid in self.grids:
            vars(grid).setdefault("journals", []).append(journal)  # which is of use for as long as they are
        done = list(self._finished(journal, task, chosen))
        journal.keep(len(done))
        for record in progress(cluster_map(task, chosen[len(done) :]), label, len(chosen), len(done)):
            journal.append(record)
            done.append(record)
        return [rest for _, rest in done]

    def _finished(self, journal: Journal, task: Callable, chosen: Sequence[Tile]) -> Iterator[tuple]:
        """The records of the tiles that are on disk as they were written; none if the last now comes out otherwise."""
        if self._stores and 0 < len(journal) <= len(chosen) and task(chosen[len(journal) - 1])[0] == journal[-1][0]:
            for index, tile in enumerate(chosen[: len(journal)]):
                if (record := journal[index])[0] != [crc32(store[tile].data) for store in self._stores]:
                    return
                yield record


def _write(work: Callable[[Tile], tuple], stores: list, checked: bool, tile: Tile) -> tuple[list[int], tuple]:
    made, checks = work(tile), []
    for store, values in zip(stores, made, strict=False):
        store[tile] = values = np.ascontiguousarray(values, store.dtype) if checked else values
        checks += [crc32(values.data)] if checked else []
    return checks, made[len(stores) :]


def made(shape: tuple[int, ...], read: Callable[[Tile], np.ndarray], side: int | None = None) -> Cells:
    """The grid whose windows `read` gives: an array if it is small, and else lazy."""
    if is_large(shape):
        return Lazy(shape, read)
    parts = tiles(shape, side)
    values = list(thread_map(read, parts))
    whole = np.empty(shape, values[0].dtype)
    for tile, part in zip(parts, values, strict=True):
        whole[tile] = part
    return whole


def kept(values: Cells, label: str = "Tiles", side: int | None = None) -> Cells:
    """The grid, worked out now so that reading it is quick: on disk if it is large, and else in memory."""
    if not is_large(values.shape):
        return np.asarray(values)
    if isinstance(values, Lazy):
        return (
            values if values.stored else sweep(label, values.shape, partial(_cut, values), values.dtype, side=side)[0]
        )
    return filled(values.shape, values.dtype, SIDE, (values[tile] for tile in tiles(values.shape)))


def filled(shape: tuple[int, ...], dtype: DTypeLike, side: int, parts: Iterable[np.ndarray]) -> Lazy:
    """The grid on disk whose tiles of this side are given, row by row."""
    store = TileFile(shape, dtype, side)
    for tile, part in zip(tiles(shape, side), parts, strict=True):
        store[tile] = part
    return _reading(store)


def _reading(store: TileFile) -> Lazy:
    return Lazy(store.shape, lambda tile: store[tile], stored=True)  # no bound method: it may pickle as an array


def _cut(values: Cells, tile: Tile) -> tuple[np.ndarray]:
    return (values[tile],)


def local(function: Callable[..., np.ndarray], *inputs: Any, margin: int = 0) -> Cells:
    """What a function of arrays gives, where each cell depends on those within `margin` of it at most.

    One with a wide margin is `kept` at once, since a small window of it would cost as much as a large one.
    """
    shape, side = _shape(inputs), SIDE * max(-(-3 * margin // SIDE), 1)

    def read(tile: Tile) -> np.ndarray:
        window, own = widened(tile, margin, shape)
        return function(*_windows(inputs, window))[own]

    values = Lazy(shape, read) if any(isinstance(each, Lazy) for each in inputs) else made(shape, read, side)
    return kept(values, side=side) if margin > 4 else values


def each_tile(function: Callable[..., Result], *inputs: Any, placed: bool = False) -> list[Result]:
    """What a function gives for the arrays in each tile of some grids; after the tile itself, if `placed`."""
    parts = tiles(_shape(inputs))
    results = thread_map(lambda tile: function(*[tile] * placed, *_windows(inputs, tile)), parts)
    return list(progress(results, "Tiles", len(parts)))


def _shape(inputs: Sequence) -> tuple[int, ...]:
    return next(each.shape for each in inputs if _is_grid(each))


def _is_grid(value: Any) -> bool:
    return isinstance(value, Lazy | np.ndarray) and len(value.shape) == 2


def _windows(inputs: Sequence, window: Tile) -> list:
    return [each[window] if _is_grid(each) else each for each in inputs]
