"""A user's raster on its own grid: one band of a file or of its tiles, in one unit, with NaN for missing values."""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from floodbook.grid import Grid
from floodbook.io.coordinates import DEGREES, check_degrees, settle_crs, surroundings, transformer
from floodbook.io.files import file_name, find_files, listing, locate, open_dataset
from floodbook.io.measurements import FILL_VALUES, PIXEL_CODES, stands_apart
from floodbook.io.sources import Dem, Source
from floodbook.io.units import ANY, Quantity, parse_unit, tagged_unit
from floodbook.io.warping import Pixels, Warped
from floodbook.messages import FloodbookError, note

AXES = (
    {"degrees_east", "longitude", "lon", "projection_x_coordinate", "x"},
    {"degrees_north", "latitude", "lat", "projection_y_coordinate", "y"},
)
"""How a NetCDF file's names, units and attributes mark its x and its y."""

MOST_OPEN = 64
Clean = Callable[[np.ndarray], np.ndarray]

OVERVIEW_SIDE = 1024
LEAST_SIDE = 256
PIXELS_AT_ONCE = 2**22


class Band(Pixels):
    """A file's band. The tagged nodata, the source's `nodata`, a mask band and anything beyond ±1e30 are missing."""

    def __init__(self, source: Source, path: Path) -> None:
        self.source, self.path, self._lock = source, path, threading.Lock()
        self._dataset, self._index = _open_band(source, path)
        self._address, self._options = self._dataset.name, dict[str, str]()
        dataset, index = self._dataset, self._index - 1
        self.transform, (self.height, self.width) = dataset.transform, dataset.shape
        self.nodata, self.unit = dataset.nodatavals[index], _tagged_unit(dataset, self._index)
        self.scale, self.offset = dataset.scales[index], dataset.offsets[index]
        self.has_palette = dataset.colorinterp[index] == ColorInterp.palette
        self._masked = not {MaskFlags.all_valid, MaskFlags.nodata} & set(dataset.mask_flag_enums[index])
        self.fills = [fill for fill in (self.nodata, source.nodata) if fill is not None]
        """The stored values that are missing."""
        self.by_area = False
        """Whether to multiply values by their pixel's area in km²."""
        own = dataset.crs or (DEGREES if "degrees_east" in dataset.tags().values() else None)  # NetCDF's way to say so
        if dataset.driver == "netCDF" and (transposed := _transposed(dataset, path)):
            self.transform, self._options = transposed, {"GDAL_NETCDF_BOTTOMUP": "NO"}
            self.close()
        if self.transform.is_identity or self.transform.is_degenerate:
            raise FloodbookError(
                f"{path.name} is not georeferenced. Put its world file (.tfw) beside it, or export it as a GeoTIFF."
            )
        self.crs = settle_crs(source, own)
        check_degrees(source, self.crs, self.bounds)

    def read(self, window: Window) -> np.ndarray:
        try:
            with self._lock, rasterio.Env():
                if self._dataset is None:
                    self._dataset = open_dataset(self._address, **self._options)
                stored = self._dataset.read(self._index, window=window)
                mask = self._dataset.read_masks(self._index, window=window) if self._masked else None
        except rasterio.RasterioIOError as error:
            raise FloodbookError(
                f"{self.path.name} is damaged or incomplete ({error.__cause__ or error}). Copy or export it again."
            ) from error
        with np.errstate(over="ignore", invalid="ignore"):
            values = stored.astype(np.float32, copy=False)
            missing = np.isin(values, np.array(self.fills, np.float32)) | (np.abs(values) >= 1e30)
        values[missing if mask is None else missing | (mask == 0)] = np.nan
        values = self.unpack(values)
        return values * self.pixel_km2(window).astype(np.float32) if self.by_area else values

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """What stored float32 values stand for."""
        if (self.scale, self.offset) == (1, 0):
            return stored
        return stored * np.float32(self.scale) + np.float32(self.offset)

    def close(self) -> None:
        """Let go of the file until the next read."""
        with self._lock:
            if self._dataset is not None:
                self._dataset.close()
            self._dataset = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy for a Dask worker opens the file for itself."""
        return vars(self) | {"_dataset": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def _tagged_unit(dataset: Any, band: int) -> str:
    """The band's own unit, or else one in its metadata or the file's, where scripts often put it."""
    said = [
        value
        for tags in (dataset.tags(band), dataset.tags())
        for key, value in tags.items()
        if key.casefold() in ("unit", "units")
    ]
    return next(filter(None, map(tagged_unit, [dataset.units[band - 1], *said])), "")


def _open_band(source: Source, path: Path) -> tuple[Any, int]:
    dataset, layer = open_dataset(str(path)), source.layer
    if not dataset.count:
        variables = {name.rpartition(":")[2].strip("/"): name for name in dataset.subdatasets}
        variables = {key: name for key, name in variables.items() if "bnds" not in key and "bounds" not in key}
        variable, _, band = (layer or "").partition(":")
        if len(variables) == 1 and variable.isdigit():
            variable, band = "", variable
        dataset, layer = open_dataset(_choose(source, variable or None, variables, "variables")), band or None
    return dataset, _choose_band(source, layer, dataset)


def _choose_band(source: Source, layer: str | None, dataset: Any) -> int:
    if ColorInterp.green in dataset.colorinterp and layer is None:
        raise FloodbookError(
            f"{file_name(source)} is a colour picture (RGB), not values. Export the data itself, or name a band "
            "in `layer`."
        )
    bands = [band for band in dataset.indexes if dataset.colorinterp[band - 1] != ColorInterp.alpha]
    if len(bands) == 1 or str(layer) in map(str, bands):
        return bands[0] if len(bands) == 1 else int(str(layer))
    variable = dataset.tags(1).get("NETCDF_VARNAME")
    numbered = {f"{variable}:{band}" if variable else str(band): band for band in bands}
    named = {dataset.descriptions[band - 1] or key: band for key, band in numbered.items()}
    return _choose(source, layer, named if len(named) == len(bands) else numbered, "bands")


def _choose(source: Source, layer: str | None, options: dict[str, Any], what: str) -> Any:
    if layer in options or (layer is None and len(options) == 1):
        return options[layer or next(iter(options))]
    raise FloodbookError(f"{file_name(source)} has the {what} {listing(options)}. Name one of them in `layer`.")


def _transposed(dataset: Any, path: Path) -> Affine | None:
    """The transform of a NetCDF variable's stored array if its last dimension is y, which GDAL takes for x."""
    x, y = (_coordinates(dataset, path, marks) for marks in AXES)
    if x is None or y is None or dataset.shape != (len(x), len(y)):
        return None
    if len(x) == len(y):  # only the places that GDAL gave the columns can tell
        across = (dataset.transform @ (np.arange(len(x)) + 0.5, 0))[0]
        fits_x, fits_y = (np.allclose(np.sort(across), np.sort(axis), 0, abs(x[1] - x[0]) / 10) for axis in (x, y))
        if fits_x and fits_y and not dataset.tags().get("NC_GLOBAL#Conventions", "").upper().startswith("CF"):
            raise FloodbookError(
                f"The x and y of {path.name} are the same numbers, and it does not follow the CF conventions, so "
                "nothing tells them apart. Export it as a GeoTIFF."
            )
        if not fits_y or (fits_x and dataset.transform.e < 0):  # GDAL turns a CF file north-up, unless it is transposed
            return None
    east, north = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in (x, y))
    if not (np.allclose(np.diff(x), east, 0.01) and np.allclose(np.diff(y), north, 0.01)):
        raise FloodbookError(f"The cells of {path.name} are unevenly spaced. Export it as a GeoTIFF.")
    return Affine(0, east, x[0] - east / 2, north, 0, y[0] - north / 2)


def _coordinates(dataset: Any, path: Path, marks: set[str]) -> np.ndarray | None:
    for key, value in dataset.tags().items():
        name, _, attribute = key.rpartition("#")
        said = value if attribute in ("units", "standard_name", "axis") else ""
        if name and marks & {name.casefold(), said.casefold()}:
            with open_dataset(f'NETCDF:"{path}":{name}') as axis:
                if axis.height == 1 and axis.width > 1:
                    return axis.read(1)[0].astype(float)
    return None


class Mosaic(Pixels):
    """Tiles on the cells of the finest one in their commonest CRS. Where they overlap, the later one's data wins.

    With `counts`, values are totals for a pixel, such as people, and a larger pixel's are shared among its cells.
    """

    _lock = threading.Lock()  # one for all, so that a mosaic can be pickled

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
        self._open = deque[int]()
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

    def unstacked(self) -> "Mosaic":
        """Itself, or a refusal: rasters of much the same area are more likely different layers than tiles."""
        boxes = shapely.box(*self._spans.T)
        one, other = shapely.STRtree(boxes).query(boxes)
        shared = shapely.area(shapely.intersection(boxes[one], boxes[other])) / shapely.area(boxes[one])
        if (shared[one != other] > 0.9).any():
            names = listing(tile.path.relative_to(locate(self.source)).as_posix() for tile in self._tiles)
            raise FloodbookError(
                f"{file_name(self.source)} holds several rasters ({names}) that cover the same area, so they are "
                "not tiles of one. Add the name of one to `path`, or merge them first."
            )
        return self


class Raster(Pixels):
    """An open raster or mosaic of tiles. Reading is thread-safe.

    With a `quantity`, values are converted to its unit, and `layers.open_measurements` finds their fills.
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
        self._pixels = self.bands[0] if len(self.bands) == 1 else Mosaic(source, self.bands, counts).unstacked()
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

    def marks(self, grid: Grid, test: Callable[[np.ndarray], np.ndarray] = np.isfinite) -> np.ndarray:
        """The cells of a grid whose nearest pixel passes a test; by default, those where it has data."""
        return Warped(self, grid, "nearest").read_all(bool, test)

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

    def usual_km2(self, grid: Grid) -> float:
        """The true area of its pixels around a grid."""
        return float(np.median(self.pixel_km2(self.around(grid))))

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
                text = f"{self.name} gives its unit as {tags[0]}, but `{self._key}` overrules it with {given}."
                note(self.source.worded(text))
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
