import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook.factors.landscape import Landscape
from floodbook.grid import Grid
from floodbook.io.geotiff import write_raster
from floodbook.workflow.study import Study


class Valley:
    """A valley of 21 by 60 cells of 20 m, whose floor (row 10) falls eastward."""

    grid = Grid(CRS.from_epsg(32631), Affine(20, 0, 500_000, 0, -20, 5_000_000), 21, 60)
    area_m2 = 21 * 60 * 400

    def __init__(self, folder):
        self.folder = folder
        rows, columns = np.indices(self.grid.shape)
        self.ground = (50 + 0.3 * np.abs(rows - 10) - 0.04 * columns).astype(np.float32)

    def raster(self, name, values):
        write_raster(self.folder / name, values, self.grid)
        return str(self.folder / name)

    def table(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def place(self, column, row=10, **more):
        x, y = self.grid.centres(row, column)
        return {"x": float(x), "y": float(y), **more}

    def landscape(self, inundation, **settings):
        dem = self.raster("dem.tif", self.ground)
        return Landscape(Study(dem=dem, inundation={"hours": 1} | inundation, **settings))


@pytest.fixture
def valley(tmp_path):
    return Valley(tmp_path)
