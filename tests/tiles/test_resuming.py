"""Work that stops part of the way. Its files are copied aside at that moment, as a kill would leave them."""

import shutil

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook.grid import Grid
from floodbook.io.geotiff import open_raster, tally, write_rasters
from floodbook.io.writing import write_cog
from floodbook.tiles.cells import sweep
from floodbook.tiles.scratch import workspace

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), 20, 4000)
VALUES = np.float32(np.random.default_rng(0).random(GRID.shape))


class Work:
    """Reads 8 tiles of 512 columns, and lists those that it is asked for."""

    def __init__(self, folder):
        self.folder, self.asked, self.stop_at, self.values = folder, [], None, VALUES

    def read(self, tile):
        if tile[1].start // 512 == self.stop_at:
            self.stop()
        self.asked.append(tile[1].start // 512)
        return self.values[tile]

    def stop(self):
        self.stop_at = None
        shutil.copytree(self.folder / "first", self.folder / "second")

    def swept(self, name):
        self.asked.clear()
        with workspace(self.folder / name):
            grid, sums = sweep("", GRID.shape, lambda tile: (own := self.read(tile), own.sum()), np.float32)
            assert np.array_equal(grid[:, :], self.values) and sum(sums) == pytest.approx(self.values.sum())

    def written(self, name):
        self.asked.clear()
        raster, paths = (
            GRID.lazy(lambda window: self.read(window.toslices())),
            [self.folder / f"{name}{n}" for n in "ab"],
        )
        with workspace(self.folder / name):
            write_rasters(dict(zip(paths, (raster, -raster), strict=True)))
        assert np.array_equal(open_raster(paths[1]), -self.values) and tally(open_raster(paths[0])) == VALUES.size
        return [path.read_bytes() for path in paths]


@pytest.fixture
def work(tmp_path, tiled):
    with tiled(512, threads=1):
        yield Work(tmp_path)


@pytest.fixture(params=["swept", "written"])
def stopped(work, request):
    """The work, and how to do it again, after a stop at the sixth tile."""
    work.stop_at = 5
    again = getattr(work, request.param)
    return work, again("first"), again


def test_it_goes_on_from_its_tile_after_checking_the_last(stopped):
    work, whole, again = stopped
    assert again("second") == whole
    assert work.asked == [4, 5, 6, 7]


def test_it_starts_again_if_the_values_have_changed(stopped):
    work, _, again = stopped
    work.values = VALUES + 1
    again("second")
    assert work.asked == [4, *range(8)]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:99] + bytes(99) + data[198:], bytes.upper]
)
def test_what_a_power_cut_has_damaged_is_made_again(stopped, damage):
    work, whole, again = stopped
    for path in (work.folder / "second").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert again("second") == whole


def test_a_finished_file_is_kept_unless_it_is_damaged(work, monkeypatch):
    whole, joined = work.written("first"), []
    work.stop()
    (work.folder / "second" / "1").write_bytes(whole[0][:-1])
    monkeypatch.setattr(
        "floodbook.io.writing.write_cog", lambda *given: joined.append(given[0].name) or write_cog(*given)
    )
    assert work.written("second") == whole
    assert joined == ["seconda"]
