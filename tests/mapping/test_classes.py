import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook import mapping as classes
from floodbook.grid import Grid
from floodbook.io.geotiff import read_raster, write_raster


@pytest.fixture
def scores(tmp_path):
    def write(values, name="scores"):
        values = np.atleast_2d(values).astype(np.float32)
        write_raster(tmp_path / name, values, Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), *values.shape))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("method", "bounds", "counts"),
    [
        ("equal", [0.2, 0.4, 0.6, 0.8], [600, 300, 100, 0, 0]),
        ("quantile", [0.01, 0.1, 0.2, 0.3], [200, 200, 200, 200, 200]),
    ],
)
def test_bounds_and_areas(scores, tmp_path, method, bounds, counts):
    values = np.repeat([0, 0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.5, np.nan], 100)
    path, out = scores(values), tmp_path / "classes.tif"
    found = {"model": classes.map_bounds(path, method)}
    classes.write_classes({"model": path}, found, {"model": out})
    table = classes.class_table({"model": classes.count_codes(out)}, found, 0.01)
    np.testing.assert_allclose([table.from_score, table.to_score], [[0, *bounds], [*bounds, 1]], rtol=1e-6)
    np.testing.assert_allclose([table.area_km2, table.share], [np.divide(counts, 100), np.divide(counts, 1000)])
    np.testing.assert_array_equal(read_raster(out)[0], np.repeat([1, 2, 3, 4, 5, 255], [*counts, 100]))


def test_natural_bounds_fall_in_the_gaps(scores):
    path = scores(np.add.outer([0, 0.1, 0.2, 0.6, 0.9], [0, 0.01, 0.02]))
    np.testing.assert_allclose(classes.map_bounds(path, "natural"), [0.02, 0.12, 0.22, 0.62], rtol=1e-6)


def test_a_score_on_the_cut_off_is_a_flood_in_extent_and_agreement(scores, tmp_path):
    maps = {"a": scores([0.69, 0.7, 0.9, np.nan], "a"), "b": scores([0, 0, 0.1, np.nan], "b")}
    classes.write_extent(maps["a"], 0.7, tmp_path / "extent.tif")
    classes.write_agreement(maps, {"a": 0.7, "b": 0.1}, tmp_path / "agreement.tif")
    assert read_raster(tmp_path / "extent.tif").tolist() == [[0, 1, 1, 255]]
    np.testing.assert_array_equal(read_raster(tmp_path / "agreement.tif"), [[0, 0.5, 1, np.nan]])
