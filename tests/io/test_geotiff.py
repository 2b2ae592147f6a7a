import subprocess
import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.grid import Grid
from floodbook.io.geotiff import raster_grid, read_overview, read_raster, write_raster

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 1100, 530)
FULL_DISK = """
import resource, sys
from pathlib import Path
from floodbook.io import geotiff

whole = Path(sys.argv[1])
size, values, grid = whole.stat().st_size, geotiff.read_raster(whole), geotiff.raster_grid(whole)
for limit in (size, size - 1, size - 5000, size - 9000, size - 100_000, size // 2, 100, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    for count in (1, 2):
        geotiff.threads = lambda: count
        try:
            geotiff.write_raster(whole.with_stem(f"{limit}-{count}"), values, grid)
            print("written")
        except OSError as error:
            print("full" if "disk full" in str(error) else error)
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    values = np.random.default_rng(0).random(GRID.shape, np.float32)
    values[:40, :40] = np.nan
    path = tmp_path_factory.mktemp("rasters") / "values.tif"
    write_raster(path, values, GRID)
    return path, values


def test_values_and_grid_come_back(written):
    path, values = written
    np.testing.assert_array_equal(read_raster(path), values)
    np.testing.assert_array_equal(read_raster(path, Window(500, 3, 30, 600)), values[3:603, 500:])
    assert raster_grid(path) == GRID
    with rasterio.open(path) as raster:
        assert (np.isnan(raster.nodata), raster.profile["tiled"], raster.profile["compress"]) == (True, True, "deflate")


@pytest.mark.parametrize(("side", "step"), [(2000, 1), (400, 3), (160, 7), (2, 550)])
def test_an_overview_is_every_nth_cell(written, side, step):
    path, values = written
    np.testing.assert_array_equal(read_overview(path, side), values[::step, ::step])
    np.testing.assert_array_equal(read_overview(path, 200, Window(7, 9, 50, 600)), values[9:609:3, 7:57:3])


def test_classes_carry_colours_and_nodata(tmp_path):
    path = tmp_path / "classes.tif"
    write_raster(path, np.array([[1, 255]], np.uint8), GRID.part(Window(0, 0, 2, 1)), {1: "#0a141e"})
    with rasterio.open(path) as raster:
        assert (raster.nodata, raster.colormap(1)[1]) == (255, (10, 20, 30, 255))
    np.testing.assert_array_equal(read_overview(path), [[1, np.nan]])


def test_a_full_disk_raises_wherever_it_fills(written):
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, written[0]], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["written"] * 2 + ["full"] * 14
