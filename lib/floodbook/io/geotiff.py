"""Floodbook's own rasters: tiled, compressed GeoTIFFs on the analysis grid."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import DTypeLike
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.windows import Window

from floodbook.grid import BLOCK, Grid
from floodbook.parallel import threads

NO_CLASS = 255
CACHE_BYTES = 2**26  # GDAL's own tile cache would grow to a twentieth of the machine's memory
Colours = dict[int, str]


@contextmanager
def create_raster(path: Path, grid: Grid, dtype: DTypeLike, colours: Colours | None = None) -> Iterator[DatasetWriter]:
    """Open a float32 raster (nodata NaN) or a uint8 one (nodata 255, with `#rrggbb` colours) for writing."""
    floating = np.dtype(dtype).kind == "f"
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"}
    packing = {"compress": "deflate", "zlevel": 1, "num_threads": threads()}
    place = {"crs": grid.crs, "transform": grid.transform, "height": grid.height, "width": grid.width}
    values = {"count": 1, "dtype": "float32" if floating else "uint8", "nodata": np.nan if floating else NO_CLASS}
    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
            rasterio.open(path, "w", driver="GTiff", **layout, **packing, **place, **values) as dataset,
        ):
            if colours:
                dataset.write_colormap(1, {code: (*bytes.fromhex(rgb[1:]), 255) for code, rgb in colours.items()})
            yield dataset
    except RasterioIOError:
        if path.exists():
            _check_complete(path)  # for a plainer message than GDAL's
        raise
    _check_complete(path)


def write_raster(path: Path, array: np.ndarray, grid: Grid, colours: Colours | None = None) -> None:
    """Write a whole array."""
    with create_raster(path, grid, array.dtype, colours) as dataset:
        dataset.write(array.astype(dataset.dtypes[0], copy=False), 1)


def read_raster(path: Path, window: Window | None = None) -> np.ndarray:
    """A raster's values as stored. Each call opens the file, so any thread or worker may make it."""
    with rasterio.open(path) as dataset:
        return dataset.read(1, window=window)


def overview_step(grid: Grid, side: int) -> int:
    """How many cells one cell of an overview spans, so that its longer edge is at most `side`."""
    return -(-max(grid.shape) // side)


def read_overview(path: Path, side: int = 900, window: Window | None = None) -> np.ndarray:
    """Every n-th cell, as float32 with NaN for nodata: a picture of a raster or a window, at most `side` across."""
    grid = raster_grid(path)
    window = window or grid.whole
    step = overview_step(grid.part(window), side)
    overview = np.empty((-(-window.height // step), -(-window.width // step)), np.float32)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(path, num_threads=threads()) as dataset:
        for top in range(0, window.height, BLOCK):
            strip = Window(window.col_off, window.row_off + top, window.width, min(BLOCK, window.height - top))
            rows = dataset.read(1, window=strip)[-top % step :: step, ::step]
            overview[-(-top // step) :][: len(rows)] = rows
        overview[overview == dataset.nodata] = np.nan
    return overview


def raster_grid(path: Path) -> Grid:
    """The grid that one of Floodbook's rasters lies on."""
    with rasterio.open(path) as dataset:
        return Grid(dataset.crs, dataset.transform, dataset.height, dataset.width)


def _check_complete(path: Path) -> None:
    """GDAL only logs some failed writes, as on a full disk: look for every tile, and unpack the last one written."""
    with suppress(RasterioIOError), rasterio.open(path) as dataset:
        ends = {window: _tile_end(dataset, *place) for place, window in dataset.block_windows(1)}
        last = max(ends, key=ends.__getitem__)
        if ends[last] <= path.stat().st_size:
            dataset.read(1, window=last)
            return
    raise OSError(f"{path} could not be written whole. Is the disk full?")


def _tile_end(dataset: DatasetReader, row: int, column: int) -> float:
    """Where a tile ends in its file; at infinity if it is missing."""
    offset, size = (dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1) for item in ("OFFSET", "SIZE"))
    return int(offset) + int(size) if offset and size and int(size) else np.inf
