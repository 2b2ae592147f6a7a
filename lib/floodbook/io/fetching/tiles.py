"""The one reader of every source's rasters: which bytes a box needs, whether a file is as it should be, its pixels."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from affine import Affine
from pyproj import CRS
from rasterio.windows import Window

from floodbook.io.boxes import Box, overlap
from floodbook.io.coordinates import DEGREES, crs_name, transformer
from floodbook.io.files import find_files, listing
from floodbook.io.open_data import Layout
from floodbook.io.sources import Source
from floodbook.io.warping import Pixels
from floodbook.io.web import Range, Remote, UnavailableError
from floodbook.messages import FloodbookError

SLACK = 2
"""By how many pixels a tile may fall short of its square, since some have their centres on its edges."""
OVERRUN = 1.1
"""How many times its square's area a tile may cover."""


@dataclass(frozen=True)
class Tile:
    """A file that a source may have."""

    url: str
    layout: Layout
    square: tuple[float, ...] | None = None
    """What it must cover, in the CRS of its layout."""
    listed: Callable[[], bool] | None = lambda: True
    """Whether it must exist. With None, nothing says, and a 404 means that it does not."""
    instead: "Tile | None" = None
    """What stands in for it, if it does not exist."""
    layer: tuple[str, ...] = ()
    """Which of the source's layers it is part of, where several are combined."""
    metres: int | None = None


def bounds_in(crs: Any, box: Box) -> list[tuple[float, ...]]:
    """The bounds in a CRS of each piece of a box. A lattice is projected, since a projection may be cut within it."""
    if CRS(crs).is_geographic:
        return list(box.pieces())
    lattices = (np.meshgrid(np.linspace(*piece[::2], 65), np.linspace(*piece[1::2], 65)) for piece in box.pieces())
    places = (transformer(DEGREES, crs).transform(*lattice) for lattice in lattices)
    return [(x.min(), y.min(), x.max(), y.max()) for x, y in places]


def find(tile: Tile, box: Box, patience: float) -> "Found | None":
    """The tile or its stand-in on the server, or None if the source has neither. Any other fault is a refusal."""
    try:
        return Found(tile, Remote(tile.url, patience), box)
    except UnavailableError as error:
        unlisted = error.status in (403, 404) and tile.listed and not _is_listed(tile.listed, error)
        if unlisted or (error.status == 404 and not tile.listed):
            return find(tile.instead, box, patience) if tile.instead else None
        raise


def _is_listed(listed: Callable[[], bool], fault: FloodbookError) -> bool:
    try:
        return listed()
    except FloodbookError as error:
        raise FloodbookError(f"{fault} Nor can its source say whether it exists: {error}") from None


class Found:
    """A tile that exists. `ranges` are the bytes that the box needs: those of its blocks, where they can be had."""

    def __init__(self, tile: Tile, remote: Remote, box: Box) -> None:
        self.tile, self.remote, self.box = tile, remote, box
        self.zipped = remote.path.suffix == ".zip"
        self.ranges = self._blocks() if remote.ranged and not self.zipped else remote.whole()

    def file(self, form: Any) -> Path:
        """The local file, unpacked."""
        if not self.zipped:
            return self.remote.path
        try:
            return find_files(Source(path=str(self.remote.path)), form)[0]
        except FloodbookError as error:
            raise self.surprise(
                f"it is no whole zip of a {form} ({error.__cause__ or 'it holds other files'})"
            ) from None

    def parts(self) -> list["Part"]:
        """Its window in each piece of the box that it meets."""
        path = self.file("raster")
        try:
            with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as dataset:
                crs = self._check(dataset)
                windows = [self._window(dataset, wanted) for wanted in bounds_in(crs, self.box)]
                return [Part(self, path, dataset, crs, window) for window in windows if window]
        except rasterio.RasterioIOError:
            raise self.surprise("it cannot be read as a GeoTIFF") from None

    def surprise(self, what: str) -> FloodbookError:
        """The refusal of this file, whose bytes the next try fetches anew."""
        self.remote.discard()
        return FloodbookError(f"{self.tile.url} is not what that source should give: {what}.")

    def _blocks(self) -> list[Range]:
        """tifffile reads the header through the network, so that GDAL finds it in the local file."""
        try:
            with tifffile.TiffFile(self.remote, name="tile") as tiff:  # type: ignore[arg-type]
                page: Any = next(iter(list(tiff.pages)))
                for tag in page.tags.values():
                    self.remote.seek(tag.valueoffset)
                    self.remote.read(tag.valuebytecount)
                shape = page.chunked
                starts, counts = (np.reshape(each, shape[:2]) for each in (page.dataoffsets, page.databytecounts))
        except Exception as error:
            raise self.remote.failure or self.surprise(f"it is no GeoTIFF of one band ({error})") from None
        if self.remote.failure:
            raise self.remote.failure
        ranges: list[Range] = []
        for part in self.parts():
            sides = zip(part.window.toranges(), page.chunks, strict=False)
            blocks = tuple(slice(first // side, -(-end // side)) for (first, end), side in sides)
            firsts = starts[blocks].ravel()
            ranges += zip(firsts.tolist(), (firsts + counts[blocks].ravel()).tolist(), strict=True)
        return ranges

    def _check(self, dataset: Any) -> CRS:
        layout, place = self.tile.layout, dataset.transform
        if dataset.count != 1 or dataset.dtypes[0] not in layout.types:
            raise self.surprise(f"it holds {listing(dataset.dtypes)}, and not one band of {layout.types[0]}")
        if not dataset.crs or place.b or place.d or place.a <= 0 or place.e >= 0:
            raise self.surprise("it has no CRS, or north is not at its top")
        crs = CRS(dataset.crs)
        here, there = (transformer(DEGREES, each).transform(*self.box.middle) for each in (crs, layout.crs or crs))
        if not math.dist(here, there) < place.a:
            raise self.surprise(f"its CRS is {crs_name(crs)}, and not {crs_name(CRS(layout.crs or crs))}")
        if layout.pixel and not math.isclose(-place.e, layout.pixel, rel_tol=0.01):
            raise self.surprise(f"its pixels measure {-place.e:.4g}, and not {layout.pixel:.4g}")
        if not layout.scaled and (dataset.scales[0], dataset.offsets[0]) != (1, 0):
            raise self.surprise(f"it has a scale of {dataset.scales[0]:g} and an offset of {dataset.offsets[0]:g}")
        if dataset.nodata not in (None, layout.nodata) and _possible(np.array(dataset.nodata), layout):
            raise self.surprise(f"its nodata is {dataset.nodata:g}, which is one of that source's values")
        return crs

    def _window(self, dataset: Any, wanted: Sequence[float]) -> Window | None:
        due = self.tile.square and overlap(self.tile.square, wanted)
        short = due and (np.abs(_corners(dataset.transform, due) - _clipped(dataset, due)) > SLACK).any()
        if short or (self.tile.square and _area(dataset.bounds) > OVERRUN * _area(self.tile.square)):
            raise self.surprise(f"it spans {listing(dataset.bounds)}, which is not the place that its name gives")
        (left, right), (top, bottom) = _clipped(dataset, wanted)
        if not (left < right and top < bottom):
            return None
        left, top = (max(math.floor(edge) - SLACK, 0) for edge in (left, top))
        right, bottom = min(math.ceil(right) + SLACK, dataset.width), min(math.ceil(bottom) + SLACK, dataset.height)
        return Window(left, top, right - left, bottom - top)


def _area(bounds: Sequence[float]) -> float:
    return (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])


def _corners(place: Any, bounds: Sequence[float]) -> np.ndarray:
    """The columns, and the rows, of the edges of some bounds."""
    west, south, east, north = bounds
    return np.array(~place @ (np.array([west, east]), np.array([north, south])))


def _clipped(dataset: Any, bounds: Sequence[float]) -> np.ndarray:
    return _corners(dataset.transform, bounds).clip(0, [[dataset.width], [dataset.height]])


def _possible(values: np.ndarray, layout: Layout) -> np.ndarray:
    return np.isin(values, layout.codes) if layout.codes else (values >= layout.low) & (values <= layout.high)


class Part(Pixels):
    """A window of a tile. Every pixel that is read is checked."""

    def __init__(self, found: Found, path: Path, dataset: Any, crs: CRS, window: Window) -> None:
        self.found, self.path, self.crs, self.window = found, path, crs, window
        self.source = Source(path=str(path))
        self.transform = dataset.transform @ Affine.translation(window.col_off, window.row_off)
        self.height, self.width = window.height, window.width

    def read(self, window: Window) -> np.ndarray:
        layout, own = self.found.tile.layout, self.window
        try:
            with rasterio.open(self.path, driver="GTiff") as dataset:
                at = Window(own.col_off + window.col_off, own.row_off + window.row_off, window.width, window.height)
                stored, tagged = dataset.read(1, window=at), dataset.nodata
                values = stored.astype(np.float32) * np.float32(dataset.scales[0]) + np.float32(dataset.offsets[0])
        except rasterio.RasterioIOError:
            raise self.found.surprise("its pixels are damaged") from None
        missing = np.zeros(stored.shape, bool)
        if layout.nodata is not None:
            missing = (stored == layout.nodata) | (stored == tagged) | (np.isnan(values) & (tagged != tagged))
        if (odd := ~(missing | _possible(values, layout))).any():
            usual = listing(layout.codes) or f"{layout.low:g} to {layout.high:g}"
            raise self.found.surprise(f"it holds {listing(np.unique(values[odd]).tolist(), 3)}, and not {usual}")
        values[missing] = np.nan
        return values

    def close(self) -> None:
        """Nothing stays open between reads."""
