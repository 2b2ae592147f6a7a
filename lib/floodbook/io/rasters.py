"""A user's raster on its own grid: one band of a file or of its tiles, in one unit, with NaN for missing values."""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from floodbook.grid import Grid
from floodbook.io.bands import Band, Pixels
from floodbook.io.coordinates import surroundings, transformer
from floodbook.io.files import file_name, find_files, listing, locate
from floodbook.io.gaps import FILL_VALUES, PIXEL_CODES, stands_apart
from floodbook.io.sources import Dem, Source
from floodbook.io.units import ANY, Quantity, parse_unit
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note

MOST_OPEN = 64
Clean = Callable[[np.ndarray], np.ndarray]

OVERVIEW_SIDE = 1024
LEAST_SIDE = 256
PIXELS_AT_ONCE = 2**22


class Mosaic(Pixels):
    """Tiles on the cells of the finest one in their commonest CRS. Where they overlap, the later one's data wins.

    With `counts`, values are totals for a pixel, such as people, and a larger pixel's are shared among its cells.
    """

    def __init__(self, source: Source, tiles: list[Band], counts: bool = False) -> None:
        self.source, self._tiles, self._counts = source, tiles, counts
        commonest = Counter(tile.crs for tile in tiles).most_common(1)[0][0]
        finest = min(
            (tile for tile in tiles if tile.crs == commonest), key=lambda tile: abs(tile.transform.determinant)
        )
        self.crs = finest.crs
        spans = np.array([self._span(tile, finest) for tile in tiles])
        start = spans[:, :2].min(axis=0)
        self._spans = spans - np.tile(start, 2)
        self.transform = finest.transform @ Affine.translation(*start)
        self.width, self.height = self._spans[:, 2:].max(axis=0).tolist()
        self._check_not_stacked()
        self._lock, self._open = threading.Lock(), deque[int]()
        self._warped: dict[int, Warped] = {}
        self._clean: Clean | None = None

    def clean_with(self, clean: Clean) -> None:
        """From now on, treat the tiles as measurements: clean each, and interpolate it if its pixels are not these."""
        self._clean, self._warped = clean, {}

    def read(self, window: Window) -> np.ndarray:
        start = np.array([window.col_off, window.row_off], int)
        values = np.full((window.height, window.width), np.nan, np.float32)
        firsts = np.maximum(self._spans[:, :2], start)
        ends = np.minimum(self._spans[:, 2:], start + values.shape[::-1])
        for index in np.flatnonzero((firsts < ends).all(axis=1)).tolist():
            size = ends[index] - firsts[index]
            part = self._tile(index).read(Window(*(firsts[index] - self._spans[index, :2]), *size))
            if self._counts:
                part = part * self._share(index)
            np.copyto(values[Window(*(firsts[index] - start), *size).toslices()], part, where=~np.isnan(part))
        return values

    def _tile(self, index: int) -> Warped:
        """A tile on its own span of the mosaic. Only the latest few stay open."""
        with self._lock:
            if index not in self._open:
                self._open.append(index)
                if len(self._open) > MOST_OPEN:
                    self._tiles[self._open.popleft()].close()
            if index not in self._warped:
                left, top, right, bottom = self._spans[index].tolist()
                grid = Grid(self.crs, self.transform @ Affine.translation(left, top), bottom - top, right - left)
                method = "cubic" if self._clean and not self._counts else "nearest"
                self._warped[index] = Warped(self._tiles[index], grid, method, self._clean)  # type: ignore[arg-type]
            return self._warped[index]

    def _share(self, index: int) -> np.float32:
        """A cell's area over that of the tile's pixel."""
        tile, (left, top, right, bottom) = self._tiles[index], self._spans[index]
        own = tile.pixel_km2(Window(0, tile.height / 2 - 0.5, tile.width, 1))
        return np.float32((self.pixel_km2(Window(left, (top + bottom) / 2 - 0.5, right - left, 1)) / own).item())

    def _span(self, tile: Band, finest: Band) -> np.ndarray:
        """The first column and row that a tile covers, and those past its end, counted from the finest tile."""
        x, y = tile.outline()
        if tile.crs != self.crs:
            x, y = transformer(tile.crs, self.crs).transform(x, y)
        if not np.isfinite([x, y]).all():
            raise FloodbookError(f"{tile.path.name} lies too far from the other tiles to share a CRS. Take it out.")
        if self.crs.is_geographic and np.ptp(x) < 180:  # tiles may meet at the antimeridian
            x = x - 360 * np.round((x.mean() - finest.transform.c) / 360)
        places = np.array(~finest.transform @ (x, y))
        return np.round([*places.min(axis=1), *(np.maximum(places.max(axis=1), places.min(axis=1) + 1))]).astype(int)

    def _check_not_stacked(self) -> None:
        """Rasters of much the same ground are more likely different layers than tiles."""
        boxes = shapely.box(*self._spans.T)
        one, other = shapely.STRtree(boxes).query(boxes)
        shared = shapely.area(shapely.intersection(boxes[one], boxes[other])) / shapely.area(boxes[one])
        if (shared[one != other] > 0.9).any():
            names = listing(tile.path.relative_to(locate(self.source)).as_posix() for tile in self._tiles)
            raise FloodbookError(
                f"{file_name(self.source)} holds several rasters ({names}) that cover the same ground, so they are "
                "not tiles of one. Add the name of one to `path`, or merge them first."
            )


class Raster(Pixels):
    """An open raster or mosaic of tiles. Reading is thread-safe.

    With a `quantity`, values are converted to its unit, and `measurements.open_measurements` finds their fills.
    Without, they are codes: `FILL_VALUES` are missing (the positive ones only if no nodata is given), 0 and 255 not.
    """

    def __init__(self, source: Source, quantity: Quantity | None = None) -> None:
        self.source, self.name = source, file_name(source)
        self.bands = _open_bands(source)
        self.tagged_nodata, self.has_palette = self.bands[0].nodata, self.bands[0].has_palette
        self._key = "dem.units" if isinstance(source, Dem) else "unit" if hasattr(source, "unit") else "units"
        self.unit_setting = f"{self._key}: UNIT"
        units = self._stated_units(quantity)
        self.unit = next(filter(None, units), "")
        """The unit as stated, before any conversion."""
        self.quantity = (quantity or ANY).as_stated(self.unit)
        for band, unit in zip(self.bands, units, strict=True):
            if quantity or (parse_unit(self.unit) and parse_unit(unit)):
                self._convert(band, unit)
            if not quantity or band.by_area:
                band.fills += [fill for fill in FILL_VALUES if fill < 0 or not band.fills]
        counts = self.quantity.unit == "people"
        self._pixels = self.bands[0] if len(self.bands) == 1 else Mosaic(source, self.bands, counts)
        self._clean: Clean = np.asarray
        self.crs, self.transform = self._pixels.crs, self._pixels.transform
        self.height, self.width = self._pixels.height, self._pixels.width

    def read(self, window: Window) -> np.ndarray:
        return self._clean(self._pixels.read(window))

    def unpack(self, stored: Iterable[float]) -> np.ndarray:
        """What these stored values read as, in any of the tiles."""
        codes = np.fromiter(stored, np.float32)
        return np.unique([band.unpack(codes) for band in self.bands])

    def clean_with(self, clean: Clean) -> None:
        """From now on, pass every pixel through `clean`, before any is interpolated."""
        if isinstance(self._pixels, Mosaic):
            self._pixels.clean_with(clean)
        else:
            self._clean = clean

    @cached_property
    def overview(self) -> np.ndarray:
        """Evenly spaced pixels, at most OVERVIEW_SIDE each way."""
        return self.sample(Window(0, 0, self.width, self.height))

    @cached_property
    def odd_codes(self) -> list[float]:
        """Fill codes, such as 255, that stand apart from the other values of a raster which is no mere 0 and code."""
        found, counts = np.unique(self.overview[~np.isnan(self.overview)], return_counts=True)
        coded = np.isin(found, self.unpack(PIXEL_CODES))
        pairs = zip(found[coded], counts[coded], strict=True) if found[~coded].any() else ()
        return [code for code, count in pairs if stands_apart(code, count, found[~coded])]

    def over(self, values: np.ndarray, bound: float) -> np.ndarray:
        """Where some of its values are over a bound, other than by being `odd_codes`."""
        return (values > np.float32(bound)) & ~np.isin(values, self.odd_codes)

    def sample(self, window: Window) -> np.ndarray:
        """Evenly spaced pixels of a window. GDAL would thin it from the file's overviews, which may be averages."""
        rows, columns = (
            np.linspace(0, length - 1, min(length, OVERVIEW_SIDE)).round().astype(int)
            for length in (window.height, window.width)
        )
        parts = []
        for some in np.array_split(rows, min(math.ceil(window.height * window.width / PIXELS_AT_ONCE), len(rows))):
            strip = self.read(Window(window.col_off, window.row_off + some[0], window.width, some[-1] + 1 - some[0]))
            parts.append(strip[np.ix_(some - some[0], columns)])
        return np.concatenate(parts)

    def around(self, grid: Grid) -> Window:
        """The pixels under a grid, widened to LEAST_SIDE so that even a coarse raster shows its range."""
        west, south, east, north = surroundings(grid, self.crs, 0)
        turn = 360 * round((sum(self.bounds[::2]) - west - east) / 720) if self.crs.is_geographic else 0
        corners = np.array(~self.transform @ (np.array([west, west, east, east]) + turn, np.array([south, north] * 2)))
        size = np.array([self.width, self.height])
        low, high = (np.clip(np.nan_to_num(ends), 0, size) for ends in (corners.min(axis=1), corners.max(axis=1)))
        margin = np.maximum(LEAST_SIDE - (high - low), 2) / 2
        first, end = np.maximum(low - margin, 0).astype(int), np.minimum(np.ceil(high + margin), size).astype(int)
        return Window(*first.tolist(), *(end - first).tolist())

    def _convert(self, band: Band, unit: str) -> None:
        quantity, what = self.quantity, band.path.name
        in_feet = band.crs.is_projected and band.crs.axis_info[0].unit_conversion_factor != 1
        if in_feet and quantity.unit == "m" and not (unit or quantity.assumed or quantity.factor_only):
            quantity, what = replace(quantity, assumed=None), f"{what}, whose CRS is in feet,"
        scale, offset, band.by_area = quantity.need_conversion(unit, what, self.unit_setting)
        band.scale, band.offset = band.scale * scale, band.offset * scale + offset

    def _stated_units(self, quantity: Quantity | None) -> list[str]:
        """Each band's unit. The setting overrules a tag that all share, and else speaks for bands that have none."""
        settings = dict(self.source) if quantity else {}
        given = settings.get("units") or settings.get("unit") or ""
        tags = [_vertical_unit(band) if quantity and quantity.unit == "m" else band.unit for band in self.bands]
        meanings = {(tag and parse_unit(tag)) or tag for tag in tags}
        if len(meanings) == 1:
            if given and tags[0] and parse_unit(tags[0]) not in (None, parse_unit(given)):
                note(f"{self.name} gives its unit as {tags[0]}, but `{self._key}` overrules it with {given}.")
            return [given or tag for tag in tags]
        if quantity and quantity.unit and "" in tags and not given and meanings - {"", parse_unit(quantity.unit)}:
            raise FloodbookError(
                f"Some tiles of {self.name} are in {listing(sorted(set(tags) - {''}))}, and others state no unit. "
                f"Give the unit of those others in `{self._key}`."
            )
        return [tag if tag and parse_unit(tag) else given or tag for tag in tags]


def _vertical_unit(band: Band) -> str:
    return next((axis.unit_name for axis in band.crs.axis_info if axis.direction == "up"), band.unit)


def _open_bands(source: Source) -> list[Band]:
    paths = find_files(source, "raster")
    if source.where:
        raise FloodbookError(f"{file_name(source)} is a raster, and `where` picks only shapes or rows. Remove it.")
    virtual = [path for path in paths if path.suffix.lower() == ".vrt"]
    if len(paths) == 1 or len(virtual) == 1:
        return [Band(source, (virtual or paths)[0])]
    bands = []
    for path in paths:
        bands.append(Band(source, path))
        bands[-1].close()  # there may be thousands
    return bands
