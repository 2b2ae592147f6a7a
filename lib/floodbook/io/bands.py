"""One band of one file: where it lies, and its values as the file's own tags describe them."""

import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from floodbook.io.coordinates import DEGREES, check_degrees, settle_crs, transformer
from floodbook.io.files import file_name, listing
from floodbook.io.sources import Source
from floodbook.io.units import tagged_unit
from floodbook.messages import FloodbookError
from floodbook.parallel import threads

AXES = (
    {"degrees_east", "longitude", "lon", "projection_x_coordinate", "x"},
    {"degrees_north", "latitude", "lat", "projection_y_coordinate", "y"},
)
"""How a NetCDF file's names, units and attributes mark its x and its y."""


class Pixels:
    """A placed array that is read by windows."""

    source: Source
    crs: CRS
    transform: Any
    """An Affine, whose stubs do not know that it takes arrays."""
    height: int
    width: int

    def read(self, window: Window) -> np.ndarray:
        """The float32 values of a window that lies within the array, with NaN for no data. Thread-safe."""
        raise NotImplementedError

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in its own CRS."""
        x, y = self.outline(2)
        return x.min(), y.min(), x.max(), y.max()

    def outline(self, points: int = 33) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of a lattice of points that spans it from edge to edge."""
        columns, rows = np.meshgrid(np.linspace(0, self.width, points), np.linspace(0, self.height, points))
        return self.transform @ (columns.ravel(), rows.ravel())

    def pixel_km2(self, window: Window) -> np.ndarray:
        """The ground area of a pixel in each row of a window, as a column."""
        rows = window.row_off + np.arange(window.height) + 0.5
        columns = np.full(rows.shape, window.col_off + window.width / 2)
        place, geod = transformer(self.crs, DEGREES).transform, DEGREES.get_geod()
        sides = []
        for right, down in (0.5, 0), (0, 0.5):
            pairs = (self.transform @ (columns + way * right, rows + way * down) for way in (-1, 1))
            ends = (place(x.tolist(), y.tolist()) for x, y in pairs)  # pyproj warns of an array with one value
            sides.append(np.array(geod.inv(*next(ends), *next(ends))))  # type: ignore[union-attr]
        (heading, _, across), (other_heading, _, along) = sides
        return (across * along * np.abs(np.sin(np.radians(heading - other_heading))) / 1e6)[:, None]


class Band(Pixels):
    """A file's band. The tagged nodata, the source's `nodata`, a mask band and anything beyond ±1e30 are missing."""

    def __init__(self, source: Source, path: Path) -> None:
        self.source, self.path, self._lock = source, path, threading.Lock()
        self._dataset, self._index = _open_band(source, path)
        self._options: dict[str, str] = {}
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
                if self._dataset.closed:
                    self._dataset = open_dataset(self._dataset.name, **self._options)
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
            self._dataset.close()


def open_dataset(path: str, **options: str) -> Any:
    """A rasterio dataset, or a refusal."""
    try:
        with (
            warnings.catch_warnings(),
            rasterio.Env(GTIFF_REPORT_COMPD_CS=True, GDAL_NUM_THREADS=str(threads()), **options),
        ):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            return rasterio.open(path)
    except rasterio.RasterioIOError as error:
        raise FloodbookError(
            f"{Path(path).name} cannot be read as a raster ({error}). Name the raster itself, or export it as GeoTIFF."
        ) from error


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
