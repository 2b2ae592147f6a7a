import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize

from floodbook.grid import Grid
from floodbook.io.geotiff import write_raster
from floodbook.mapping import write_class_polygons


@pytest.mark.filterwarnings("error")
def test_polygons_redraw_the_raster_and_replace_an_older_file(tmp_path):
    grid = Grid(CRS.from_epsg(2272), Affine(30, 0, 2e6, 0, -30, 3e5), 6, 4200)
    classes = np.random.default_rng(0).choice(np.uint8([1, 3, 5, 255]), (6, 42)).repeat(100, axis=1)
    classes[:, :2100] = 255
    write_raster(tmp_path / "classes.tif", classes, grid)
    for _ in range(2):
        write_class_polygons(tmp_path / "classes.tif", tmp_path / "classes.gpkg")
    patches = gpd.read_file(tmp_path / "classes.gpkg")
    drawn = rasterize(zip(patches.geometry, patches["class"], strict=True), grid.shape, 255, transform=grid.transform)
    np.testing.assert_array_equal(drawn, classes)
    assert patches["area_km2"].sum() == pytest.approx((classes < 255).sum() * grid.cell_km2)
    assert patches.is_valid.all()
    assert patches.crs == grid.crs
