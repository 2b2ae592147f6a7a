"""Where large grids wait: in nameless files, or in a step's workspace, which outlives a run that is killed."""

import errno
import itertools
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import DTypeLike

from floodbook.messages import FloodbookError
from floodbook.places import cache_folder

_workspaces: dict[int, Iterator[Path]] = {}  # by thread, the paths that are yet to be used


@contextmanager
def workspace(folder: Path) -> Iterator[None]:
    """Keep this thread's scratch files in a folder, numbered in turn, so that the same work finds them again.

    The caller vouches that whatever is in it was left by the same work, and that any Dask workers can see it.
    """
    thread = threading.get_ident()
    folder.mkdir(parents=True, exist_ok=True)
    _workspaces[thread] = (folder / str(number) for number in itertools.count())
    try:
        yield
    finally:
        del _workspaces[thread]


def in_workspace() -> bool:
    return threading.get_ident() in _workspaces


def next_path() -> Path | None:
    """The next path in this thread's workspace, if it has one. What is put there lasts as long as the workspace."""
    return next(_workspaces[threading.get_ident()]) if in_workspace() else None


class Scratch:
    """A file that goes with this object. It has a `path` only in a workspace, where it may hold an earlier run's."""

    def __init__(self) -> None:
        self.path, self._lock, self._file = next_path(), threading.Lock(), None
        if self.path:
            self.path.touch()
            weakref.finalize(self, self.path.unlink, missing_ok=True).atexit = False
        else:
            cache_folder().mkdir(parents=True, exist_ok=True)  # the system's temporary folder may lie in memory
            self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)  # a full disk would fail to flush it again

    @contextmanager
    def opened(self, offset: int = 0) -> Iterator[IO[bytes]]:
        """The file, for this thread alone."""
        try:
            with self.path.open("r+b") if self.path else self._lock as opened:
                file: Any = self._file or opened
                file.seek(offset)
                yield file
                file.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            place = self.path.parent if self.path else f"{cache_folder()} (FLOODBOOK_CACHE)"
            raise FloodbookError(
                f"The disk of {place} is full. Free some space and run again; finished steps are kept."
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_file": None}  # a worker's copy deletes nothing


class Journal:
    """Records that are added in turn. Those that an earlier run wrote whole are still there."""

    def __init__(self) -> None:
        self._scratch, self._starts = Scratch(), [0]
        with self._scratch.opened() as file:
            while len(head := file.read(8)) == 8:
                size, check = np.frombuffer(head, "<u4")
                if not size or crc32(file.read(size)) != check:
                    break
                self._starts.append(file.tell())
        self.keep(len(self))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        with self._scratch.opened(self._starts[index] + 8) as file:
            return pickle.loads(file.read(self._starts[index + 1] - self._starts[index] - 8))

    @property
    def size(self) -> int:
        """In bytes."""
        return self._starts[-1]

    def append(self, record: Any) -> None:
        data = pickle.dumps(record)
        with self._scratch.opened(self._starts[-1]) as file:
            file.writelines([np.array([len(data), crc32(data)], "<u4").tobytes(), data])
        self._starts.append(self._starts[-1] + 8 + len(data))

    def keep(self, count: int) -> None:
        """Forget all but the first records."""
        del self._starts[count + 1 :]
        with self._scratch.opened() as file:
            file.truncate(self._starts[-1])


class TileFile:
    """A grid in a scratch file, one square tile after another. Any thread or worker may write a tile, or read."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, side: int) -> None:
        self.shape, self.dtype, self._side, self.scratch = shape, np.dtype(dtype), side, Scratch()
        self._tile = min(side, shape[0]), min(side, shape[1])
        self._layout = -(-shape[0] // side), -(-shape[1] // side), *self._tile
        with self.scratch.opened() as file:
            file.truncate(int(np.prod(self._layout)) * self.dtype.itemsize)

    def __getitem__(self, cells: tuple[slice, slice]) -> np.ndarray:
        with self.scratch.opened() as file:  # mapped for this read alone, so that its pages leave the process again
            tiles = np.memmap(file, self.dtype, "r", shape=self._layout).view(np.ndarray)
        values = np.empty([part.stop - part.start for part in cells], self.dtype)
        for (row, down, top), (column, across, left) in itertools.product(*map(self._parts, cells)):
            values[top, left] = tiles[row, column, down, across]
        return values

    def __setitem__(self, cells: tuple[slice, slice], values: np.ndarray) -> None:
        """Write one whole tile. A mapped file would end the process if the disk were full."""
        place = cells[0].start // self._side * self._layout[1] + cells[1].start // self._side
        if lacking := self._tile[1] - values.shape[1]:
            values = np.pad(values, ((0, 0), (0, lacking)))
        with self.scratch.opened(place * self._tile[0] * self._tile[1] * self.dtype.itemsize) as file:
            file.write(np.ascontiguousarray(values, self.dtype).data)

    def __reduce__(self) -> Any:
        """One that has no name pickles as a plain array."""
        if self.scratch.path:
            return object.__new__, (TileFile,), vars(self)
        return np.asarray, (self[slice(0, self.shape[0]), slice(0, self.shape[1])],)

    def _parts(self, cells: slice) -> Iterator[tuple[int, slice, slice]]:
        """Each tile that a run of rows or columns crosses, and the part's place in the tile and in the run."""
        for tile in range(cells.start // self._side, -(-cells.stop // self._side)):
            first = tile * self._side
            start, stop = max(cells.start, first), min(cells.stop, first + self._side)
            yield tile, slice(start - first, stop - first), slice(start - cells.start, stop - cells.start)
