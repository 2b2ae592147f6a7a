"""One pass over the blocks of some rasters, which ends in their files, and goes on where a killed one stopped."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.checksums import Checksum
from floodbook.grid import BLOCK, NO_CLASS, OVERVIEW, SMALL, Grid, Key, on_blocks
from floodbook.io.cog import Codec, write_cog
from floodbook.messages import FloodbookError, progress
from floodbook.parallel import thread_map
from floodbook.tiles.cells import is_large
from floodbook.tiles.scratch import Journal, next_path


class _Block(NamedTuple):
    """A raster's block as it is stored, its share of the first overview, and its `tally`."""

    packed: bytes
    thinned: bytes
    counts: list[int]

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.packed).hexdigest()


class _Target:
    """A file in the making. In a workspace it takes up a killed run's `blocks`, or the file that those became."""

    def __init__(self, path: Path, grid: Grid, raster: xr.DataArray, key: Key | None) -> None:
        self.path, self.grid, self.raster, self.key = path, grid, raster, key
        self.codec = Codec(np.float32, raster.size > SMALL) if key is None else Codec(np.uint8)
        self.blocks, self.counts = Journal(), np.zeros(0)
        self._link = next_path() if is_large(grid.shape) else None

    def recover(self) -> bool:
        """Take the file that a killed run finished, if it is whole and its last block comes out the same now."""
        if not (self._link and self._link.exists()):
            return False
        with suppress(OSError, ValueError):
            *marks, counts = json.loads(self._link.with_suffix(".json").read_bytes())
            (last,) = next(_packed([self], self.grid.blocks()[-1:]))
            if marks == [last.checksum, Checksum.of(self._link).sha256]:
                self.path.hardlink_to(self._link)
                self.counts = np.array(counts)
                return True
        self._link.unlink()
        return False

    def finish(self) -> None:
        """Join the blocks into the file, and let them go."""
        coarse, side, blocks, counts = self.grid.coarser(OVERVIEW), BLOCK // OVERVIEW, self.blocks, []
        thinned: np.ndarray = np.empty(coarse.shape, self.codec.dtype)
        for index, window in enumerate(coarse.blocks(side)):
            block = blocks[index]
            thinned[window.toslices()] = self.codec.unpack(block.thinned, side)[: window.height, : window.width]
            counts.append(block.counts)
        self.counts, packed = np.sum(counts, axis=0), (blocks[index].packed for index in range(len(blocks)))
        self.path.unlink(missing_ok=True)
        write_cog(self.path, self.grid, self.codec, self.key, packed, blocks.size, thinned)
        if self._link:
            with suppress(OSError):  # a disk with no links
                self._link.hardlink_to(self.path)
                receipt = [blocks[-1].checksum, Checksum.of(self.path).sha256, self.counts.tolist()]
                self._link.with_suffix(".json").write_text(json.dumps(receipt))
        blocks.keep(0)


def write_together(grid: Grid, rasters: dict[Path, xr.DataArray], keys: list[Key | None]) -> list[np.ndarray]:
    """Write rasters of one grid, as bytes if they have a key, and give the tally of each."""
    targets = [_Target(path, grid, raster, key) for (path, raster), key in zip(rasters.items(), keys, strict=True)]
    if waiting := [target for target in targets if not target.recover()]:
        windows, done = grid.blocks(), min(len(target.blocks) for target in waiting)
        if done and list(_packed(waiting, windows[done - 1 : done])) != [[own.blocks[done - 1] for own in waiting]]:
            done = 0  # the rasters are not those of the killed run
        for target in waiting:
            target.blocks.keep(done)
        for blocks in progress(_packed(waiting, windows[done:]), "Writing rasters", len(windows), done):
            for target, block in zip(waiting, blocks, strict=True):
                target.blocks.append(block)
        list(progress(thread_map(_Target.finish, waiting), "Overviews", len(waiting)))
    return [target.counts for target in targets]


def _packed(targets: list[_Target], windows: list[Window]) -> Iterator[list[_Block]]:
    forms = [(target.path.name, target.codec) for target in targets]

    def pack(_: Window, blocks: list[np.ndarray]) -> list[_Block]:
        return [_block(codec, _stored(name, codec, block)) for (name, codec), block in zip(forms, blocks, strict=True)]

    return on_blocks(pack, [target.raster for target in targets], windows=windows)


def _block(codec: Codec, values: np.ndarray) -> _Block:
    thinned = codec.pack(values[::OVERVIEW, ::OVERVIEW], BLOCK // OVERVIEW)
    return _Block(codec.pack(values), thinned, tally_block(values).tolist())


def as_bytes(codes: np.ndarray) -> np.ndarray:
    """Class codes as uint8, with 255 for NaN."""
    return np.fmin(codes, NO_CLASS).astype(np.uint8)


def tally_block(block: np.ndarray) -> np.ndarray:
    if block.dtype == np.uint8:
        return np.bincount(block.ravel(), minlength=NO_CLASS)[:NO_CLASS]
    return np.array([np.count_nonzero(np.isfinite(block))])


def _stored(name: str, codec: Codec, block: np.ndarray) -> np.ndarray:
    if codec.dtype is np.float32 or block.dtype in (bool, np.uint8):
        return block.astype(codec.dtype, copy=False)
    filled = np.fmin(block, NO_CLASS)
    codes = filled.astype(np.uint8)
    if (codes != filled).any() or np.fmax.reduce(block, None) >= NO_CLASS:
        raise FloodbookError(
            f"{name} is marked as a class map, but holds values other than whole numbers from 0 to "
            f"{NO_CLASS - 1}. If it is not one, call its drop_attrs() first."
        )
    return codes
