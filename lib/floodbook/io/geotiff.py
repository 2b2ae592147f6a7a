"""Floodbook's own rasters: tiled, compressed GeoTIFFs on the analysis grid."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.windows import Window

from floodbook.catalogue import listed
from floodbook.grid import BLOCK, NO_CLASS, Grid, Key, each_block, with_classes
from floodbook.messages import FloodbookError, progress
from floodbook.parallel import threads

CACHE_BYTES = 2**26  # GDAL's own tile cache would grow to a twentieth of the machine's memory
NAME_TAG = "CLASS_{}"

_tallies: dict[tuple[Path, int], np.ndarray] = {}  # of the files written here, by path and time of change


def open_raster(path: Path | str, name: str | None = None, attrs: Mapping[str, Any] | None = None) -> xr.DataArray:
    """One of Floodbook's rasters, lazily, as float32 with NaN for nodata. A class map comes with its legend."""
    path, key = Path(path).absolute(), None
    with rasterio.open(path) as dataset:
        grid, tiled = Grid(dataset.crs, dataset.transform, *dataset.shape), dataset.block_shapes == [(BLOCK, BLOCK)]
        if dataset.dtypes[0] == "uint8":
            table = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else {}
            colours = {code: f"#{bytes(rgba[:3]).hex()}" for code, rgba in table.items() if any(rgba[:3])}
            names = dataset.tags(1)
            key = {code: (names.get(NAME_TAG.format(code), str(code)), colour) for code, colour in colours.items()}
    size = path.stat().st_size
    raster = grid.lazy(partial(_read, path, size), name or path.stem, local=False)
    if key is not None:
        raster = with_classes(raster, key)
    if tiled:
        raster.encoding["stored"] = (path, size, raster.data.name, grid, key)
    return raster.assign_attrs(attrs or {})


def write_rasters(rasters: Mapping[Path, xr.DataArray]) -> None:
    """Write rasters in one pass for each grid, in the same bytes each time.

    Class maps (see `with_classes`), masks and bytes are written as uint8 with nodata 255, and the rest as float32.
    """
    by_grid: dict[Grid, dict[Path, xr.DataArray]] = defaultdict(dict)
    for path, raster in rasters.items():
        if source := file_of(raster):
            with suppress(shutil.SameFileError):
                shutil.copyfile(source, path)
        else:
            by_grid[Grid.of(raster)][Path(path).absolute()] = raster
    for grid, own in by_grid.items():
        tallies: dict[Path, Any] = dict.fromkeys(own, 0)
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as stack:
            files = {path: stack.enter_context(_create(path, grid, _key(raster))) for path, raster in own.items()}
            blocks = each_block([*own.values()], windows=grid.blocks())
            for window, values in progress(blocks, "Writing rasters", len(grid.blocks())):
                for (path, file), block in zip(files.items(), values, strict=True):
                    file.write(stored := _stored(block, file), 1, window=window)
                    tallies[path] += _tally(stored)
        _tallies.update({(path, path.stat().st_mtime_ns): counts for path, counts in tallies.items()})


def tally(raster: xr.DataArray, by_code: bool = False) -> np.ndarray:
    """How many cells have a value; or, `by_code`, how many hold each class code.

    A file that this process wrote was counted then, and is not read again.
    """
    source = file_of(raster)
    counts = _tallies.get((source, source.stat().st_mtime_ns)) if source else None
    if counts is None or (by_code and len(counts) == 1):
        blocks = (block for _, (block,) in each_block([raster], local=True))
        counts = np.sum([_tally(as_bytes(block) if by_code else block) for block in blocks], axis=0)
    return counts if by_code else counts.sum()


def as_bytes(codes: np.ndarray) -> np.ndarray:
    """Class codes as uint8, with 255 for NaN."""
    return np.fmin(codes, NO_CLASS).astype(np.uint8)


def _tally(block: np.ndarray) -> np.ndarray:
    if block.dtype == np.uint8:
        return np.bincount(block.ravel(), minlength=NO_CLASS)[:NO_CLASS]
    return np.array([np.count_nonzero(np.isfinite(block))])


def file_of(raster: xr.DataArray) -> Path | None:
    """The file that holds just this raster, if it is as `open_raster` gave it."""
    path, size, *as_stored = raster.encoding.get("stored", (None, None))
    if not raster.chunks or as_stored != [raster.data.name, Grid.of(raster), _key(raster)]:
        return None
    _check_unchanged(path, size)
    return path


def _read(path: Path, size: int, window: Window) -> np.ndarray:
    """Each call opens the file, so any thread or worker may make it."""
    _check_unchanged(path, size)
    with rasterio.open(path) as dataset:
        stored, nodata = dataset.read(1, window=window), dataset.nodata
    values = stored.astype(np.float32, copy=False)
    if nodata is not None and not np.isnan(nodata):
        values[stored == stored.dtype.type(nodata)] = np.nan
    return values


def _check_unchanged(path: Path, size: int) -> None:
    if not path.exists() or path.stat().st_size != size:
        raise FloodbookError(
            f"{path} has been replaced or removed since it was opened, or a Dask worker cannot see it. "
            "Open it again: in a notebook, run the cells from the top."
        )


def class_key(raster: xr.DataArray) -> Key:
    """The name and colour of each code of a class map; nothing for any other raster."""
    codes, names, colours = (listed(raster.attrs, f"class_{part}") for part in ("codes", "names", "colours"))
    return dict(zip(codes, zip(names or map(str, codes), map(str.lower, colours), strict=False), strict=False))


def _key(raster: xr.DataArray) -> Key | None:
    """The legend, which may be empty, of a raster that is written as bytes."""
    if "class_colours" in raster.attrs:
        return class_key(raster)
    return {} if raster.dtype in (bool, np.uint8) else None


def _stored(block: np.ndarray, file: DatasetWriter) -> np.ndarray:
    if file.dtypes[0] == "float32" or block.dtype in (bool, np.uint8):
        return block.astype(file.dtypes[0], copy=False)
    filled = np.fmin(block, NO_CLASS)
    codes = filled.astype(np.uint8)
    if (codes != filled).any() or np.fmax.reduce(block, None) >= NO_CLASS:
        raise FloodbookError(
            f"{Path(file.name).name} is marked as a class map, but holds values other than whole numbers from 0 to "
            f"{NO_CLASS - 1}. If it is not one, call its drop_attrs() first."
        )
    return codes


@contextmanager
def _create(path: Path, grid: Grid, key: Key | None) -> Iterator[DatasetWriter]:
    floating = key is None
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"}
    packing = {"compress": "deflate", "zlevel": 1, "num_threads": threads()}
    place = {"crs": grid.crs, "transform": grid.transform, "height": grid.height, "width": grid.width}
    values = {"count": 1, "dtype": "float32" if floating else "uint8", "nodata": np.nan if floating else NO_CLASS}
    try:
        with rasterio.open(path, "w", driver="GTiff", **layout, **packing, **place, **values) as dataset:
            if key:
                dataset.write_colormap(1, {code: (*bytes.fromhex(rgb[1:]), 255) for code, (_, rgb) in key.items()})
                dataset.update_tags(1, **{NAME_TAG.format(code): name for code, (name, _) in key.items()})
            yield dataset
    except RasterioIOError:
        if path.exists():
            _check_complete(path)  # for a plainer message than GDAL's
        raise
    _check_complete(path)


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
