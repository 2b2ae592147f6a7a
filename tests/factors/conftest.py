"""Small studies written to disk, as a user would bring them."""

import geopandas
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS

from floodbook.catalogue import describe
from floodbook.grid import Grid
from floodbook.workflow.steps.factors import study_factors
from floodbook.workflow.study import Study


class Files:
    """Writes files on a grid of 30 m cells. Shapes are given in cells: x is the column, y the row, centres whole."""

    crs = "EPSG:32617"
    transform = Affine(30, 0, 500_000, 0, -30, 4_000_000)

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def valley(rows=80, columns=61):
        """A V that falls 0.3 m a row to the south, with sides that rise 3 m a column from the middle one."""
        row, column = np.indices((rows, columns))
        return np.float32(100 - 0.3 * row + 3 * np.abs(column - columns // 2))

    def place(self, column, row):
        return self.transform @ (column + 0.5, row + 0.5)

    def raster(self, name, values, nodata=None):
        path, (height, width) = self.folder / f"{name}.tif", values.shape
        nodata = np.nan if nodata is None and values.dtype.kind == "f" else nodata
        with rasterio.open(
            path, "w", "GTiff", width, height, 1, self.crs, self.transform, values.dtype, nodata
        ) as file:
            file.write(values, 1)
        return str(path)

    def shapes(self, name, shapes, **columns):
        placed = geopandas.GeoSeries(shapes, crs=self.crs).affine_transform([30, 0, 0, -30, *self.place(0, 0)])
        geopandas.GeoDataFrame(columns, geometry=placed).to_file(self.folder / f"{name}.gpkg")
        return str(self.folder / f"{name}.gpkg")

    def table(self, name, frame):
        frame.to_csv(self.folder / f"{name}.csv", index=False)
        return str(self.folder / f"{name}.csv")

    def study(self, dem=None, **settings):
        return Study(dem=self.raster("dem", self.valley() if dem is None else dem), **settings)

    def grid(self, shape=(80, 61)):
        return Grid(CRS.from_string(self.crs), self.transform, *shape)

    @staticmethod
    def read(study, name):
        return study_factors(study, [name])[name].to_numpy()

    @staticmethod
    def describe(study, name):
        return describe(study_factors(study, [name]))[name]


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def hills():
    """Rough land with pits and no flats."""
    from scipy import ndimage

    noise = np.random.default_rng(0).normal(size=(2, 90, 110))
    return np.float32(200 + 300 * ndimage.gaussian_filter(noise[0], 6) + 0.3 * noise[1])
