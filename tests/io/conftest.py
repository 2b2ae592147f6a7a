import geopandas
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS

from floodbook.grid import Grid

WEST, NORTH, UTM = 500_000, 5_000_000, "EPSG:32632"
CELLS = Affine(10, 0, WEST, 0, -10, NORTH)


@pytest.fixture
def grid():
    """40 x 50 cells of 10 m."""
    return Grid(CRS.from_user_input(UTM), CELLS, 40, 50)


@pytest.fixture
def raster(tmp_path):
    """Write a raster, by default with the corner and cells of `grid`."""

    def write(values, name="raster.tif", transform=CELLS, crs=UTM, driver="GTiff", nodata=None, **tags):
        bands, path = np.asarray(values).reshape(-1, *np.shape(values)[-2:]), tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with rasterio.open(
            path, "w", driver, crs=crs, transform=transform, dtype=bands.dtype, nodata=nodata, **size
        ) as file:
            file.write(bands)
            for key, value in tags.items():
                setattr(file, key, value)
        return path

    return write


@pytest.fixture
def shapes(tmp_path):
    """Write shapes that are given in cells of `grid`: x is the column and y the row."""

    def write(geometries, name="shapes.gpkg", crs=UTM, layer=None, **columns):
        placed = geopandas.GeoSeries(geometries, crs=UTM)
        known = [shape is not None for shape in geometries]
        placed[known] = placed[known].affine_transform(CELLS.to_shapely())
        geopandas.GeoDataFrame(columns, geometry=placed).to_crs(crs).to_file(tmp_path / name, layer=layer)
        return tmp_path / name

    return write


@pytest.fixture
def text(tmp_path):
    def write(content, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def hill():
    """Heights on `grid`, all different."""
    return (100 + np.arange(2000).reshape(40, 50) / 8).astype("float32")
