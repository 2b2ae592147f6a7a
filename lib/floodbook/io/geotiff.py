"""Floodbook's own rasters: cloud-optimised GeoTIFFs on the analysis grid."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from floodbook.catalogue import listed
from floodbook.grid import OVERVIEW, Grid, Key, on_blocks, overview_readers, with_classes
from floodbook.io.cog import NAME_TAG, Level, levels_of
from floodbook.io.writing import as_bytes, tally_block, write_together
from floodbook.messages import FloodbookError
from floodbook.tiles.cells import Tile

_tallies: dict[tuple[Path, int], np.ndarray] = {}  # of the files written here, by path and time of change


def open_raster(path: Path | str, name: str | None = None, attrs: Mapping[str, Any] | None = None) -> xr.DataArray:
    """One of Floodbook's rasters, lazily, as float32 with NaN for nodata. A class map comes with its legend."""
    path, key = Path(path).absolute(), None
    with rasterio.open(path) as dataset:
        grid = Grid(dataset.crs, dataset.transform, *dataset.shape)
        file = _File(path, path.stat().st_size, dataset.nodata, levels_of(path) if dataset.driver == "GTiff" else [])
        if dataset.dtypes[0] == "uint8":
            table = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else {}
            colours = {code: f"#{bytes(rgba[:3]).hex()}" for code, rgba in table.items() if any(rgba[:3])}
            names = dataset.tags(1)
            key = {code: (names.get(NAME_TAG.format(code), str(code)), colour) for code, colour in colours.items()}
    raster = grid.lazy(file.read, name or path.stem, local=False)
    if key is not None:
        raster = with_classes(raster, key)
    if file.levels:
        raster.encoding["stored"] = (path, file.size, raster.data.name, grid, key)
    if len(file.levels) > 1:
        overview_readers[raster.data.name] = file
    return raster.assign_attrs(attrs or {})


@dataclass(frozen=True, eq=False)
class _File:
    """A file that each read opens anew, so that any thread or worker may read it."""

    path: Path
    size: int
    nodata: float | None
    levels: list[Level]

    def read(self, window: Window) -> np.ndarray:
        _check_unchanged(self.path, self.size)
        if self.levels:
            return self._floats(self.levels[0].read(window.toslices()))
        with rasterio.open(self.path) as dataset:
            return self._floats(dataset.read(1, window=window))

    def __call__(self, cells: Tile) -> np.ndarray:
        """Every n-th cell, from the coarsest overview that holds them all."""
        _check_unchanged(self.path, self.size)
        common = np.gcd.reduce([cells[0].start, cells[1].start, cells[0].step])
        count = max(count for count in range(len(self.levels)) if not common % OVERVIEW**count)
        scale, step = OVERVIEW**count, cells[0].step // OVERVIEW**count
        rows, columns = (slice(part.start // scale, -(-part.stop // scale)) for part in cells)
        return self._floats(self.levels[count].read((rows, columns))[::step, ::step])

    def _floats(self, stored: np.ndarray) -> np.ndarray:
        values = np.require(stored, np.float32, ["C", "W"])
        if self.nodata is not None and not np.isnan(self.nodata):
            values[stored == stored.dtype.type(self.nodata)] = np.nan
        return values


def write_rasters(rasters: Mapping[Path, xr.DataArray]) -> None:
    """Write rasters in one pass for each grid, in the same bytes each time, and with every value as it is.

    Class maps (see `with_classes`), masks and bytes are written as uint8 with nodata 255, and the rest as float32.
    In a workspace, the blocks and the files that a killed run finished are not made again.
    """
    by_grid: dict[Grid, dict[Path, xr.DataArray]] = defaultdict(dict)
    for path, raster in rasters.items():
        if source := file_of(raster):
            with suppress(shutil.SameFileError):
                shutil.copyfile(source, path)
        else:
            by_grid[Grid.of(raster)][Path(path).absolute()] = raster
    for grid, own in by_grid.items():
        for path, counts in zip(own, write_together(grid, own, [*map(_key, own.values())]), strict=True):
            _tallies[path, path.stat().st_mtime_ns] = counts


def tally(raster: xr.DataArray, by_code: bool = False) -> np.ndarray:
    """How many cells have a value; or, `by_code`, how many hold each class code.

    A file that this process wrote was counted then, and is not read again.
    """
    source = file_of(raster)
    counts = _tallies.get((source, source.stat().st_mtime_ns)) if source else None
    if counts is None or (by_code and len(counts) == 1):
        blocks = on_blocks(lambda _, own: tally_block(as_bytes(own[0]) if by_code else own[0]), [raster], local=True)
        counts = np.sum(list(blocks), axis=0)
    return counts if by_code else counts.sum()


def file_of(raster: xr.DataArray) -> Path | None:
    """The file that holds just this raster, if it is as `open_raster` gave it."""
    path, size, *as_stored = raster.encoding.get("stored", (None, None))
    if not raster.chunks or as_stored != [raster.data.name, Grid.of(raster), _key(raster)]:
        return None
    _check_unchanged(path, size)
    return path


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
