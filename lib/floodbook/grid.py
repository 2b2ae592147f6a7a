"""The analysis grid: north-up, square cells, in metres."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.messages import FloodbookError

if TYPE_CHECKING:
    import xarray as xr

BLOCK = 512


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
        if crs and crs.is_projected and min(raster.sizes.values()) > 1:
            x, y = raster["x"].to_numpy(), raster["y"].to_numpy()
            size = (x[-1] - x[0]) / (len(x) - 1)
            stored = raster.coords[raster.rio.grid_mapping].attrs.get("GeoTransform", "0 0 0 0 0 0")
            measured = Affine(size, 0, x[0] - size / 2, 0, -size, y[0] + size / 2)
            for transform in (
                Affine.from_gdal(*map(float, stored.split())),
                measured,
            ):  # slicing outdates the first
                grid = cls(crs, transform, len(y), len(x))
                centres = np.concatenate(grid.centres(np.arange(len(y)), np.arange(len(x))))
                if size > 0 and np.allclose(centres, np.concatenate([x, y]), rtol=0, atol=size / 1000):
                    return grid
        raise FloodbookError(
            "A raster needs the dimensions y and x, square cells, north at the top and a projected CRS. "
            "Read it with fb.read_dem(path), or with fb.read_layer(path, like=dem)."
        )

    def raster(self, values: Any, name: str | None = None, attrs: dict[str, Any] | None = None) -> "xr.DataArray":
        """A NumPy or Dask array of this shape as a raster with its CRS. Missing floats are NaN."""
        import xarray as xr

        raster = xr.DataArray(values, self._coordinates, ("y", "x"), name, attrs)
        raster.encoding = {"grid_mapping": "spatial_ref"} | ({"_FillValue": np.nan} if raster.dtype.kind == "f" else {})
        return raster

    @cached_property
    def _coordinates(self) -> "xr.Coordinates":
        import rioxarray  # noqa: F401 (adds .rio)
        import xarray as xr

        x, y = self.centres(np.arange(self.height), np.arange(self.width))
        return xr.Dataset(coords={"y": y, "x": x}).rio.write_crs(self.crs).rio.write_transform(self.transform).coords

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

    def gather(self, read: Callable[[Window], np.ndarray]) -> np.ndarray:
        """One float32 array from what `read` gives for each block."""
        values = np.empty(self.shape, np.float32)
        for window in self.blocks():
            values[window.toslices()] = read(window)
        return values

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
