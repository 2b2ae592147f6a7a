"""The blocks of a cloud-optimised GeoTIFF, which are packed wherever they are computed, and joined at the end.

GDAL's own writer takes only a finished raster, which would have to be written and read once more, and could not go on
after a run is killed. It still lays out the file: the blocks are added to an empty one of its making.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
import tifffile
from isal import isal_zlib
from rasterio.io import MemoryFile

from floodbook.grid import BLOCK, NO_CLASS, OVERVIEW, Grid, Key
from floodbook.parallel import thread_map
from floodbook.tiles.cells import Tile, padded, tiles

NAME_TAG = "CLASS_{}"


@dataclass(frozen=True)
class Codec:
    """How square blocks of uint8 or float32 values are stored: deflated, and as differences if `predicted`."""

    dtype: type
    predicted: bool = False

    @property
    def nodata(self) -> float:
        return NO_CLASS if self.dtype is np.uint8 else np.nan

    def pack(self, values: np.ndarray, side: int = BLOCK) -> bytes:
        """A block's bytes. One at the grid's edge is filled out."""
        whole = values.shape == (side, side)
        block = np.ascontiguousarray(values) if whole else padded(values, (slice(0, side),) * 2, 0, self.nodata)
        if self.predicted:
            from floodbook._kernels.packing import differences

            block = differences(block.view(np.uint32))
        return isal_zlib.compress(block.data, 1)

    def unpack(self, data: bytes, side: int = BLOCK) -> np.ndarray:
        """The whole block, which may be read-only."""
        raw = isal_zlib.decompress(data, bufsize=side * side * np.dtype(self.dtype).itemsize)
        if not self.predicted:
            return np.frombuffer(raw, self.dtype).reshape(side, side)
        from floodbook._kernels.packing import restored

        return restored(np.frombuffer(raw, np.uint8).reshape(side, -1)).view(np.float32)


@dataclass(frozen=True, eq=False)
class Level:
    """The full grid of a file, or one of its overviews."""

    path: Path
    codec: Codec
    places: np.ndarray
    """The offset and the size of each block, by its row and column."""

    def read(self, window: Tile) -> np.ndarray:
        """The values as they are stored, which may be read-only."""
        rows, columns = (range(part.start // BLOCK, -(-part.stop // BLOCK)) for part in window)
        with self.path.open("rb") as file:
            blocks = [[self._block(file, row, column, window) for column in columns] for row in rows]
        return blocks[0][0] if len(rows) == len(columns) == 1 else np.block(blocks)

    def _block(self, file: IO[bytes], row: int, column: int, window: Tile) -> np.ndarray:
        """The part of a block that lies in a window."""
        file.seek(self.places[row, column, 0])
        down, across = (
            slice(max(part.start - BLOCK * place, 0), part.stop - BLOCK * place)
            for part, place in zip(window, (row, column), strict=True)
        )
        return self.codec.unpack(file.read(self.places[row, column, 1]))[down, across]


def levels_of(path: Path) -> list[Level]:
    """The levels of a file as Floodbook writes it, the full grid first; none if it is stored in another way."""
    with tifffile.TiffFile(path) as file:
        pages, levels = [page.aspage() for page in file.pages], list[Level]()
    for count, page in enumerate(pages):
        form = page.tile, page.compression, page.predictor in (1, 3), page.dtype in ("u1", "f4"), file.byteorder
        shape = tuple(-(-length // OVERVIEW**count) for length in pages[0].shape)
        if form != ((BLOCK, BLOCK), 8, True, True, "<") or page.shape != shape or not all(page.databytecounts):
            break
        places = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(-(-shape[0] // BLOCK), -1, 2)
        levels.append(Level(path, Codec(np.dtype(page.dtype).type, page.predictor == 3), places))
    return levels


def write_cog(
    path: Path, grid: Grid, codec: Codec, key: Key | None, blocks: Iterable[bytes], size: int, thinned: np.ndarray
) -> None:
    """Join packed blocks, of at most `size` bytes in all, and the overviews of `thinned`: every `OVERVIEW`-th cell."""
    overviews = list(_pyramid(thinned)) if max(grid.shape) > BLOCK else []
    packed = [list(thread_map(codec.pack, [level[tile] for tile in tiles(level.shape, BLOCK)])) for level in overviews]
    size += sum(len(block) for level in packed for block in level)
    header = _empty(grid, codec, key, [level.shape for level in overviews], big=size > 4e9)
    with tifffile.TiffFile(io.BytesIO(header)) as empty:
        tags = [[page.aspage().tags[name] for name in ("TileOffsets", "TileByteCounts")] for page in empty.pages]
    with path.open("wb") as file:
        file.write(header)
        for own, level in reversed(list(zip(tags, [blocks, *packed], strict=True))):
            places = []
            for block in level:  # between the two marks that GDAL's header announces
                places.append((file.tell() + 4, len(block)))
                file.writelines([struct.pack("<I", len(block)), block, block[-4:]])
            for tag, numbers in zip(own, zip(*places, strict=True), strict=True):
                file.seek(tag.valueoffset)
                file.write(struct.pack(f"<{tag.count}{tag.dataformat[-1]}", *numbers))
            file.seek(0, io.SEEK_END)


def _pyramid(level: np.ndarray) -> Iterator[np.ndarray]:
    yield level
    if max(level.shape) > BLOCK:
        yield from _pyramid(level[::OVERVIEW, ::OVERVIEW])


def _empty(grid: Grid, codec: Codec, key: Key | None, overviews: list[tuple[int, ...]], big: bool) -> bytes:
    """GDAL's file for a grid with no values, and with overviews of these shapes."""
    place = {"crs": grid.crs, "transform": grid.transform, "height": grid.height, "width": grid.width}
    with MemoryFile(ext="vrt") as source:
        with source.open(driver="VRT", count=1, dtype=codec.dtype, nodata=codec.nodata, **place) as dataset:
            if key:
                dataset.write_colormap(1, {code: (*bytes.fromhex(rgb[1:]), 255) for code, (_, rgb) in key.items()})
                dataset.update_tags(1, **{NAME_TAG.format(code): name for code, (name, _) in key.items()})
        whole = ElementTree.fromstring(source.read())
    blank, band = ElementTree.fromstring(ElementTree.tostring(whole)), whole.findall("VRTRasterBand")[0]
    for height, width in overviews:
        blank.attrib.update(rasterXSize=str(width), rasterYSize=str(height))
        entry = ElementTree.SubElement(band, "Overview")
        ElementTree.SubElement(entry, "SourceFilename").text = ElementTree.tostring(blank, "unicode")
    options = {"compress": "deflate", "predictor": codec.predicted, "blocksize": BLOCK, "bigtiff": big}
    with MemoryFile(ElementTree.tostring(whole), ext="vrt") as source, MemoryFile() as target:
        rasterio.shutil.copy(
            source.name, target.name, driver="COG", sparse_ok=True, overviews="force_use_existing", **options
        )
        return bytes(target.read())
