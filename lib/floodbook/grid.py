"""The analysis grid (north-up, square cells, in metres), and how rasters on it are made and read block by block."""

import json
import math
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, DTypeLike
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.messages import FloodbookError
from floodbook.parallel import compute, compute_groups, thread_map
from floodbook.tiles.cells import MEMORY_CELLS, Cells, filled, is_large, kept

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

BLOCK = 512
OVERVIEW = 4  # how many times coarser each of a file's overviews is than the last
SMALL = MEMORY_CELLS  # the most cells of a raster that is made in memory
SQUARE_CELLS, SQUARE_METRES = 3, (15, 100)
NO_CLASS = 255  # nodata, where classes are stored as bytes

Rasters = TypeVar("Rasters", "xr.DataArray", "xr.Dataset")
Reader = Callable[[Window], np.ndarray]
Result = TypeVar("Result")
Key = Mapping[int, tuple[str, str]]
"""Each class code's name and `#rrggbb` colour."""

# By the name of a Dask array: the lazy grid behind it, and the reader of the overviews of its file.
_backing: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
overview_readers: weakref.WeakValueDictionary[str, Callable] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Grid:
    """Where the cells lie. `cell_size` is in metres, even where the CRS (and so x and y) is in feet."""

    crs: CRS
    transform: Affine
    height: int
    width: int

    @classmethod
    def of(cls, raster: "xr.DataArray | xr.Dataset") -> "Grid":
        """The grid that a raster lies on. One on which slopes and areas would come out wrong is refused."""
        import rioxarray  # noqa: F401 (adds .rio)

        crs = raster.rio.crs if hasattr(raster, "rio") and set(raster.dims) == {"y", "x"} else None
        if crs and crs.is_projected and {"y", "x"} <= set(raster.coords) and min(raster.sizes.values()):
            x, y = raster["x"].to_numpy(), raster["y"].to_numpy()
            text = raster.coords[raster.rio.grid_mapping].attrs.get("GeoTransform", "0 0 0 0 0 0")
            stored = Affine.from_gdal(*map(float, text.split()))  # exact, but slicing outdates it
            measured = (x[-1] - x[0] + y[0] - y[-1]) / max(len(x) + len(y) - 2, 1)
            cut = [Affine(size, 0, x[0] - size / 2, 0, -size, y[0] + size / 2) for size in (stored.a, measured)]
            for transform in (stored, *cut):
                grid = cls(crs, transform, len(y), len(x))
                centres = np.concatenate(grid.centres(np.arange(len(y)), np.arange(len(x))))
                if transform.a > 0 and np.allclose(centres, np.concatenate([x, y]), rtol=0, atol=transform.a / 1000):
                    return grid
        raise FloodbookError(
            "A raster needs the dimensions y and x, square cells, north at the top and a projected CRS. "
            "Read it with fb.read_dem(path), or with fb.read_layer(path, like=dem)."
        )

    def raster(self, values: Any, name: str | None = None, attrs: dict[str, Any] | None = None) -> "xr.DataArray":
        """A NumPy or Dask array of this shape as a raster with its CRS. Missing floats are NaN."""
        import xarray as xr

        raster = xr.DataArray(values, _coordinates(self), ("y", "x"), name, attrs)
        raster.encoding = {"grid_mapping": "spatial_ref"} | ({"_FillValue": np.nan} if raster.dtype.kind == "f" else {})
        return raster

    def lazy(
        self,
        read: Reader,
        name: str | None = None,
        attrs: dict[str, Any] | None = None,
        *,
        dtype: DTypeLike = np.float32,
        local: bool = True,
    ) -> "xr.DataArray":
        """A raster whose chunks `read` gives when they are needed. `local` keeps work on it off a cluster."""
        import dask

        with dask.annotate(local=local):
            return self.raster(_chunked(self, read, [], dtype), name, attrs)

    def of_cells(self, values: Cells) -> Any:
        """A raster's data: an array as it is, and a lazy grid as a Dask array, which `cells_of` turns back."""
        if _in_memory(values):
            return values
        data = self.lazy(partial(_cut, values), dtype=values.dtype).data
        _backing[data.name] = values
        return data

    def gather(self, read: Reader, dtype: DTypeLike = np.float32) -> np.ndarray:
        """What `read` gives for each block, as one array in memory."""
        return _filled(self, [dtype], thread_map(lambda window: [read(window)], self.blocks()))[0]

    def from_blocks(
        self,
        read: Reader,
        name: str | None = None,
        attrs: dict[str, Any] | None = None,
        *,
        dtype: DTypeLike = np.float32,
    ) -> "xr.DataArray":
        """A raster of what `read` gives for each block: in memory if it is small, and else lazy."""
        if self.height * self.width > SMALL:
            return self.lazy(read, name, attrs, dtype=dtype)
        return self.raster(self.gather(read, dtype), name, attrs)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def metres_per_unit(self) -> float:
        return float(self.crs.linear_units_factor[1])

    @property
    def cell_size(self) -> float:
        return self.transform.a * self.metres_per_unit

    @property
    def cell_km2(self) -> float:
        return self.cell_size**2 / 1e6

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        west, north, size = self.transform.c, self.transform.f, self.transform.a
        return west, north - size * self.height, west + size * self.width, north

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def blocks(self, side: int = BLOCK) -> list[Window]:
        """Square windows that cover the grid, row by row."""
        return [
            Window(column, row, min(side, self.width - column), min(side, self.height - row))
            for row in range(0, self.height, side)
            for column in range(0, self.width, side)
        ]

    def part(self, window: Window) -> "Grid":
        """The grid of a window, which may reach past the edges."""
        size = self.transform.a
        west, north = self.transform.c + size * window.col_off, self.transform.f - size * window.row_off
        return Grid(self.crs, Affine(size, 0, west, 0, -size, north), int(window.height), int(window.width))

    def coarser(self, step: int) -> "Grid":
        """The grid whose cells are squares of `step` × `step` of these, from the same corner."""
        return Grid(self.crs, self.transform @ Affine.scale(step), -(-self.height // step), -(-self.width // step))

    def centres(self, rows: ArrayLike, columns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of cell centres."""
        size = self.transform.a
        return self.transform.c + size * (np.asarray(columns) + 0.5), self.transform.f - size * (np.asarray(rows) + 0.5)

    def cells(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The row and column under each point; see `contains` for those off the grid."""
        rows = np.floor((self.transform.f - np.asarray(y)) / self.transform.a)
        columns = np.floor((np.asarray(x) - self.transform.c) / self.transform.a)
        rows, columns = np.nan_to_num([rows, columns], nan=-1).clip(-(2**31), 2**31).astype(np.int64)
        return rows, columns

    def contains(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)

    def __str__(self) -> str:
        crs = ":".join(self.crs.to_authority() or ()) or self.crs.to_wkt().split('"')[1]
        return f"{self.height:,} × {self.width:,} cells of {self.cell_size:.4g} m in {crs}"


def square_cells(cell_size: float) -> int:
    """How many cells wide the squares of a valley's surfaces are: three, as far as that keeps them near 15 to 100 m."""
    return max(round(float(np.clip(SQUARE_CELLS * cell_size, *SQUARE_METRES)) / cell_size), 1)


def fitting_cell_size(need: Callable[[float, float], float], cells: float, cell_size: float, room: float) -> int:
    """A larger cell size, in whole metres, at which the same area would `need(cells, cell_size)` less than `room`."""
    sizes = (math.ceil(cell_size * 1.02**count) for count in range(1, 999))
    return next((size for size in sizes if need(cells * (cell_size / size) ** 2, size) < 0.98 * room), 10**6)


def same_grid(*rasters: "xr.DataArray | xr.Dataset | None") -> Grid:
    """The one grid that these rasters lie on. Rasters on different grids are refused."""
    grid, *others = (Grid.of(raster) for raster in rasters if raster is not None)
    for other in others:
        aligned = np.allclose(grid.bounds, other.bounds, rtol=0, atol=grid.transform.a / 1000)
        if not (aligned and other.shape == grid.shape and other.crs == grid.crs):
            first, second = (f"{each}, from x {each.bounds[0]:.1f}, y {each.bounds[3]:.1f}" for each in (grid, other))
            raise FloodbookError(
                f"The rasters lie on different grids: {first}; and {second}. "
                "Read each with fb.read_layer(path, like=dem), from the same DEM."
            )
    return grid


def masked(raster: "xr.DataArray") -> "xr.DataArray":
    """The raster with NaN in place of any value that it declares to be nodata."""
    fills = [raster.attrs[key] for key in ("_FillValue", "missing_value", "nodata") if key in raster.attrs]
    if not fills:
        return raster
    with np.errstate(over="ignore"):
        raster = raster.astype(np.float32)
        return raster.where(~raster.isin(np.hstack(fills).astype(np.float32)))


def each_block(
    rasters: Sequence["xr.DataArray"], *, windows: Sequence[Window] | None = None, local: bool = False
) -> Iterator[tuple[Window, list[np.ndarray]]]:
    """Yield each of the grid's blocks, or those in `windows`, with every raster's values there. Do not change these."""
    return on_blocks(lambda window, values: (window, values), rasters, windows=windows, local=local)


def on_blocks(
    function: Callable[[Window, list[np.ndarray]], Result],
    rasters: Sequence["xr.DataArray"],
    *,
    windows: Sequence[Window] | None = None,
    local: bool = False,
) -> Iterator[Result]:
    """Yield what a function makes of each item of `each_block`, on the thread or the worker that computed it."""
    chosen, arrays = same_grid(*rasters).blocks() if windows is None else windows, _arrays(rasters)
    lazy = [array for array in arrays if not _in_memory(array)]
    held = [array if _in_memory(array) else None for array in arrays]
    keys = [[(array.name, window.row_off // BLOCK, window.col_off // BLOCK) for array in lazy] for window in chosen]

    def finish(index: int, values: Sequence = ()) -> Result:
        made, window = iter(values), chosen[index]
        return function(window, [next(made) if array is None else _cut(array, window) for array in held])

    if not (lazy and chosen):
        return thread_map(finish, range(len(chosen)))
    return compute_groups(lazy, keys, finish, local or len(lazy) < len(arrays))


def map_blocks(
    function: Callable[..., Sequence[np.ndarray]], rasters: Sequence["xr.DataArray"], names: Sequence[str]
) -> dict[str, "xr.DataArray"]:
    """The float32 rasters whose blocks `function(window, *blocks)` gives: lazy if any of `rasters` is."""
    grid, arrays = same_grid(*rasters), _arrays([masked(raster) for raster in rasters])
    if any(raster.chunks for raster in rasters):
        # dask.array.from_array would copy the arrays that are in memory
        lazy = [_chunked(grid, partial(_cut, each), [], each.dtype) if _in_memory(each) else each for each in arrays]
        together = _chunked(grid, function, lazy, object)  # each chunk is a list of blocks, which a stack would copy
        maps = [_chunked(grid, partial(_pick, place), [together], np.float32) for place in range(len(names))]
    else:
        blocks = thread_map(lambda window: function(window, *(_cut(each, window) for each in arrays)), grid.blocks())
        maps = _filled(grid, [np.float32] * len(names), blocks)
    places = {axis: rasters[0][axis].variable for axis in "yx"}  # xarray aligns rasters only if no digit differs
    return {name: grid.raster(values, name).assign_coords(places) for name, values in zip(names, maps, strict=True)}


def values_at(rasters: "xr.DataArray | xr.Dataset", rows: ArrayLike, columns: ArrayLike) -> "pd.DataFrame":
    """A table of the values, x and y of some cells, in the order given. Only the chunks that hold one are read."""
    import pandas as pd

    grid, layers, rows, columns = Grid.of(rasters), _layers(rasters), np.asarray(rows), np.asarray(columns)
    if not grid.contains(rows, columns).all():
        raise IndexError("Some of the cells lie off the grid.")
    owners = pd.Series(rows // BLOCK * -(-grid.width // BLOCK) + columns // BLOCK)
    members, blocks = owners.groupby(owners).indices, grid.blocks()
    table = {name: np.empty(len(rows), layer.dtype) for name, layer in layers.items()}
    read = each_block([*layers.values()], windows=[blocks[owner] for owner in members], local=True)
    for own, (window, values) in zip(members.values(), read, strict=True):
        places = (rows[own] - window.row_off) * window.width + columns[own] - window.col_off
        for column, block in zip(table.values(), values, strict=True):
            column[own] = block.take(places)
    return pd.DataFrame(table | dict(zip("xy", grid.centres(rows, columns), strict=True)), copy=False)


def overview_step(grid: Grid, side: int) -> int:
    """How many cells one cell of an overview spans, so that its longer edge is at most `side`.

    A long step is one that a file's own overviews can serve.
    """
    step = -(-max(grid.shape) // side)
    return step if step <= 1.5 * OVERVIEW else -(-step // OVERVIEW) * OVERVIEW


def overview(rasters: Rasters, side: int = 900, *, step: int | None = None, window: Window | None = None) -> Rasters:
    """Every n-th cell, in memory, of all or a `window`: that of a `step`, or so that no edge has over `side` cells."""
    grid, rasters = Grid.of(rasters), rasters.transpose("y", "x")
    window = window or grid.whole
    step = step or overview_step(grid.part(window), side)
    cells = tuple(slice(own.start, own.stop, step) for own in window.toslices())
    thin = rasters.isel(dict(zip("yx", cells, strict=True)))
    if step == 1:
        return load(thin)
    layers = _layers(rasters)
    readers = {
        name: read for name, own in layers.items() if own.chunks and (read := overview_readers.get(own.data.name))
    }
    if len(readers) == len(layers) > 0 and not math.gcd(step, window.row_off, window.col_off) % OVERVIEW:
        arrays = list(thread_map(lambda read: read(cells), readers.values()))
        data: Any = dict(zip(readers, arrays, strict=True)) if hasattr(rasters, "data_vars") else arrays[0]
        return thin.copy(data=data)
    return (compute(thin)[0] if _is_lazy(thin) else thin).copy()  # a view would keep the whole raster in memory


def pooled(raster: "xr.DataArray", step: int, join: np.ufunc) -> np.ndarray:
    """Each square of `step` × `step` cells as one value, by `np.fmax` or `np.fmin`: unlike an overview, of all."""
    values = np.full(Grid.of(raster).coarser(step).shape, np.nan, np.float32)
    for window, (block,) in each_block([masked(raster)], local=True):
        (row, above), (column, left) = divmod(window.row_off, step), divmod(window.col_off, step)
        margins = (above, -(above + window.height) % step), (left, -(left + window.width) % step)
        block = np.pad(block, margins, mode="edge")
        block = join.reduce(block.reshape(-1, step, block.shape[1]), axis=1).T
        block = join.reduce(np.ascontiguousarray(block).reshape(-1, step, block.shape[1]), axis=1).T
        target = values[row : row + block.shape[0], column : column + block.shape[1]]
        join(target, block, out=target)
    return values


def load(rasters: Rasters) -> Rasters:
    """The rasters in memory, filled block by block. `compute` would hold them twice."""
    grid, rasters = Grid.of(rasters), rasters.transpose("y", "x")
    if not _is_lazy(rasters):
        return rasters
    layers: dict[Any, xr.DataArray] = _layers(rasters)
    blocks = (values for _, values in each_block([*layers.values()], windows=grid.blocks(), local=True))
    arrays = _filled(grid, [layer.dtype for layer in layers.values()], blocks)
    data: Any = dict(zip(layers, arrays, strict=True)) if hasattr(rasters, "data_vars") else arrays[0]
    return rasters.copy(deep=False, data=data)


def cells_of(raster: "xr.DataArray") -> Cells:
    """A raster's values as a grid of tiles: in memory if it is small, and else on disk."""
    if not raster.chunks:
        return kept(raster.transpose("y", "x").to_numpy())
    stored = _backing.get(raster.data.name)
    return cells_from(np.asarray, [raster], raster.dtype) if stored is None else stored


def cells_from(function: Callable[..., np.ndarray], rasters: Sequence["xr.DataArray"], dtype: DTypeLike) -> Cells:
    """The grid of tiles that a function gives for the blocks of some rasters."""
    grid, blocks = same_grid(*rasters), on_blocks(lambda _, values: function(*values), rasters, local=True)
    if is_large(grid.shape):
        return filled(grid.shape, dtype, BLOCK, blocks)
    return _filled(grid, [dtype], ([block] for block in blocks))[0]


def with_classes(raster: "xr.DataArray", key: Key) -> "xr.DataArray":
    """The raster as a class map: float32 codes that carry their names and colours, and are written as bytes."""
    codes = raster.astype(np.float32, copy=False).copy(deep=False)
    if raster.dtype == np.uint8:
        codes = codes.where(raster != NO_CLASS)
    names, colours = (json.dumps([entry[part] for entry in key.values()]) for part in (0, 1))
    codes.encoding = {"grid_mapping": raster.rio.grid_mapping, "dtype": "uint8", "_FillValue": NO_CLASS}
    return codes.assign_attrs(class_codes=[int(code) for code in key], class_names=names, class_colours=colours)


@lru_cache(16)  # a run's many files lie on one grid
def _coordinates(grid: Grid) -> "xr.Coordinates":
    import rioxarray  # noqa: F401 (adds .rio)
    import xarray as xr

    x, y = grid.centres(np.arange(grid.height), np.arange(grid.width))
    return xr.Dataset(coords={"y": y, "x": x}).rio.write_crs(grid.crs).rio.write_transform(grid.transform).coords


def _layers(rasters: "xr.DataArray | xr.Dataset") -> dict[Any, "xr.DataArray"]:
    import xarray as xr

    return dict(rasters.data_vars) if isinstance(rasters, xr.Dataset) else {rasters.name or "value": rasters}


def _is_lazy(rasters: "xr.DataArray | xr.Dataset") -> bool:
    return any(layer.chunks for layer in _layers(rasters).values())  # Dataset.chunks refuses layers chunked unalike


def _arrays(rasters: Sequence["xr.DataArray"]) -> list:
    """The NumPy or Dask array of each raster, with the grid's blocks for chunks."""
    arrays = [raster.variable.transpose("y", "x").data for raster in rasters]
    return [array if _in_memory(array) else array.rechunk(BLOCK) for array in arrays]


def _in_memory(array: Any) -> bool:
    return isinstance(array, np.ndarray)


def _cut(array: np.ndarray, window: Window) -> np.ndarray:
    return array[window.toslices()]


def _pick(place: int, _: Window, blocks: Sequence[np.ndarray]) -> np.ndarray:
    return blocks[place]


def _filled(grid: Grid, dtypes: Sequence[DTypeLike], blocks: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Whole arrays, from their values in each of the grid's blocks."""
    arrays = [np.empty(grid.shape, dtype) for dtype in dtypes]
    for window, values in zip(grid.blocks(), blocks, strict=True):
        for array, block in zip(arrays, values, strict=True):
            array[window.toslices()] = block
    return arrays


def _chunked(grid: Grid, function: Callable, inputs: Sequence, dtype: DTypeLike) -> Any:
    """The Dask array whose chunks `function(window, *inputs' chunks)` gives."""
    import dask.array as da

    def chunk(number: np.ndarray, *blocks: Any) -> Any:
        row, column = divmod(number.item(), len(widths))
        values = function(Window(column * BLOCK, row * BLOCK, widths[column], heights[row]), *blocks)
        return values if dtype is object else np.asarray(values, dtype)

    heights, widths = da.core.normalize_chunks(BLOCK, grid.shape)
    numbers = da.from_array(np.arange(len(heights) * len(widths)).reshape(len(heights), -1), chunks=1)
    # Given no name, Dask pickles and hashes `function`, with any model in it. Older `map_blocks` do so even with one.
    return da.blockwise(
        chunk,
        "yx",
        *(part for array in (numbers, *inputs) for part in (array, "yx")),
        name=f"blocks-{uuid.uuid4().hex}",
        adjust_chunks={"y": heights, "x": widths},
        align_arrays=False,
        meta=np.empty((0, 0), dtype),
    )
