import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.grid import Grid, load, overview, with_classes
from floodbook.io import geotiff
from floodbook.io.geotiff import open_raster, tally, write_rasters
from floodbook.messages import FloodbookError

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 1100, 530)
PAIR = GRID.part(Window(0, 0, 2, 1))
FULL_DISK = """
import resource, sys
from pathlib import Path
from floodbook.io import geotiff

whole = Path(sys.argv[1])
size, raster = whole.stat().st_size, geotiff.open_raster(whole).compute()
for limit in (2 * size, size - 1, size // 2, 100, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        geotiff.write_rasters({whole.with_stem(str(limit)): raster})
        print("written")
    except Exception as error:
        print("full" if "is full" in str(error) or "too large" in str(error) else error)
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    values = np.random.default_rng(0).random(GRID.shape, np.float32)
    values[:40, :40] = np.nan
    path = tmp_path_factory.mktemp("rasters") / "values.tif"
    write_rasters({path: GRID.raster(values)})
    return path, values


def test_values_and_grid_come_back(written):
    path, values = written
    raster = open_raster(path)
    assert (raster.name, raster.chunks, Grid.of(raster)) == ("values", ((512, 512, 76), (512, 18)), GRID)
    np.testing.assert_array_equal(raster, values)
    with rasterio.open(path) as file:
        assert (np.isnan(file.nodata), file.profile["tiled"], file.profile["compress"]) == (True, True, "deflate")


def test_the_bytes_are_the_same_however_a_raster_is_held(written, tmp_path):
    raster = open_raster(written[0])
    forms = {"copied": raster, "lazy": raster + 0, "strips": raster.chunk(y=77, x=-1), "turned": load(raster).T}
    write_rasters({tmp_path / name: form for name, form in forms.items()})
    assert {(tmp_path / name).read_bytes() for name in forms} == {written[0].read_bytes()}


def test_a_changed_raster_is_not_copied_from_its_file(written, tmp_path):
    raster, values = open_raster(written[0]), written[1]
    forms = {"doubled": raster.copy(data=raster.data * 2), "cut": raster[5:, 7:], "moved": raster.rio.write_crs(32633)}
    write_rasters({tmp_path / name: form for name, form in forms.items()})
    np.testing.assert_array_equal(open_raster(tmp_path / "doubled"), values * 2)
    assert Grid.of(open_raster(tmp_path / "cut")) == GRID.part(Window(7, 5, 523, 1095))
    assert open_raster(tmp_path / "moved").rio.crs == 32633


def test_classes_carry_colours_and_nodata(tmp_path):
    path, classes = tmp_path / "classes.tif", with_classes(PAIR.raster(np.uint8([[1, 255]])), {1: ("wet", "#0a141e")})
    write_rasters({path: classes})
    with rasterio.open(path) as file:
        assert (file.nodata, file.colormap(1)[1], file.read(1).tolist()) == (255, (10, 20, 30, 255), [[1, 255]])
    np.testing.assert_array_equal(open_raster(path), [[1, np.nan]])
    assert open_raster(path).attrs == {"class_codes": [1], "class_names": '["wet"]', "class_colours": '["#0a141e"]'}
    for wrong in (classes / 2, classes * 300, -classes):
        with pytest.raises(FloodbookError, match="whole numbers"):
            write_rasters({path: wrong})


def test_a_file_is_counted_as_it_is_written(written, tmp_path, monkeypatch):
    scores, values = open_raster(written[0]), written[1]
    write_rasters({tmp_path / "classes.tif": with_classes(scores // 0.5, {0: ("", "#111111"), 1: ("", "#222222")})})
    classes, halves = open_raster(tmp_path / "classes.tif"), [(values < 0.5).sum(), (values >= 0.5).sum()]
    assert (tally(scores[40:]), tally(scores, by_code=True)[0]) == (values[40:].size, sum(halves))
    assert tally(1 - classes, by_code=True)[:2].tolist() == halves[::-1]
    monkeypatch.delattr(geotiff, "on_blocks")
    assert tally(scores) == tally(classes) == values.size - 40 * 40
    assert tally(classes, by_code=True)[:3].tolist() == [*halves, 0]


def test_a_file_that_was_replaced_is_not_read_as_the_old_one(tmp_path):
    path = tmp_path / "map.tif"
    write_rasters({path: PAIR.raster(np.float32([[1, 2]]))})
    opened = open_raster(path)
    write_rasters({path: GRID.raster(np.ones(GRID.shape))})
    with pytest.raises(FloodbookError, match="replaced or removed"):
        load(opened)


def test_a_full_disk_raises_wherever_it_fills(written):
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, written[0]], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["written"] + ["full"] * 4


@pytest.mark.parametrize("shape", [(1, 1), (512, 512), (3, 513), (1030, 1021), (2101, 2003)])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_gdal_reads_every_level_as_a_cloud_optimised_file(tmp_path, shape, dtype):
    values, path = dtype(200 * np.random.default_rng(0).random(shape)), tmp_path / "map.tif"
    write_rasters({path: GRID.part(Window(0, 0, *shape[::-1])).raster(values)})
    with rasterio.open(path) as file, tifffile.TiffFile(path) as tiff:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        np.testing.assert_array_equal(file.read(1), values)
        offsets = [offset for page in reversed(tiff.pages) for offset in page.dataoffsets]
        assert tiff.pages[-1].offset < offsets[0] and offsets == sorted(offsets) and max(tiff.pages[-1].shape) <= 512
        for level in range(len(tiff.pages) - 1):
            with rasterio.open(path, overview_level=level) as coarse:
                np.testing.assert_array_equal(coarse.read(1), values[:: 4 ** (level + 1), :: 4 ** (level + 1)])
    np.testing.assert_array_equal(open_raster(path), values)


@pytest.mark.parametrize(("step", "window"), [(4, None), (12, Window(8, 24, 333, 1001)), (8, Window(1, 0, 99, 99))])
def test_a_files_overviews_give_the_same_cells_as_its_full_grid(written, step, window):
    raster = open_raster(written[0])
    assert overview(raster, step=step, window=window).identical(overview(load(raster), step=step, window=window))


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}])
def test_a_file_that_gdal_wrote_is_read(written, tmp_path, layout):
    rasterio.shutil.copy(written[0], tmp_path / "plain.tif", driver="GTiff", **layout)
    np.testing.assert_array_equal(open_raster(tmp_path / "plain.tif"), written[1])
