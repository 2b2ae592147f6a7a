import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling
from rasterio.windows import Window

from floodbook.io import warping
from floodbook.io.rasters import Raster
from floodbook.io.sources import Source


def in_degrees(raster, pixel):
    rows, columns = np.indices((int(0.008 / pixel),) * 2) * pixel * 1e3
    values = np.float32(20 * np.sin(rows) + 10 * np.cos(2 * columns) + 30 * rows + 25 * columns)
    return raster(values, crs="EPSG:4326", transform=Affine(pixel, 0, 8.9993, 0, -pixel, 45.156))


@pytest.mark.parametrize(("method", "resampling"), [("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "cubic")])
def test_agrees_with_gdal(raster, grid, method, resampling):
    path = in_degrees(raster, 2e-4)
    options = {"crs": grid.crs, "transform": grid.transform, "height": 40, "width": 50, "tolerance": 1e-7}
    with rasterio.open(path) as file, WarpedVRT(file, resampling=Resampling[resampling], **options) as warped:
        expected = warped.read(1)
    np.testing.assert_allclose(warping.Warped(Raster(Source(path=path)), grid, method).read_all(), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["nearest", "majority", "linear", "cubic"])
@pytest.mark.parametrize("pixel", [2.7e-5, 2e-3])
def test_values_do_not_depend_on_the_window(raster, grid, method, pixel, monkeypatch):
    warped = warping.Warped(Raster(Source(path=in_degrees(raster, pixel))), grid, method)
    whole = warped.read(Window(-30, -30, 110, 100))
    monkeypatch.setattr(warping, "MOST_PIXELS", 500)
    np.testing.assert_array_equal(warped.read(Window(-7, 3, 45, 21)), whole[33:54, 23:68])
    assert np.isnan(whole[:, 0]).all() and np.isfinite(whole[30:70, 30:80]).all()
