"""`check` refuses what a run would."""

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook.grid import Grid
from floodbook.io.geotiff import write_rasters
from floodbook.messages import FloodbookError
from floodbook.workflow.cli.checking import check_and_print

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 60, 60)
ROWS, COLUMNS = np.indices(GRID.shape)
HEIGHT = (np.abs(COLUMNS - 30) + ROWS / 50).astype(np.float32)


@pytest.fixture
def check(tmp_path):
    write_rasters({tmp_path / "dem.tif": GRID.raster(100 + HEIGHT)})
    write_rasters({tmp_path / "flood.tif": GRID.raster(np.uint8(HEIGHT < 8))})

    def call(settings):
        (tmp_path / "study.yml").write_text(f"dem: dem.tif\n{settings}")
        check_and_print(str(tmp_path), None, [])

    return call


@pytest.mark.parametrize(("count", "spacing", "cells"), [(5, 100, 5), (40, 0.1, 1)])
def test_too_few_points(check, tmp_path, count, spacing, cells):
    (tmp_path / "floods.csv").write_text("x,y\n" + "".join(f"500305,{4_999_995 - spacing * n}\n" for n in range(count)))
    with pytest.raises(FloodbookError, match=f"has {cells} flooded .* at least 10"):
        check("inventory: floods.csv")


@pytest.mark.parametrize("setting", ["sampling: {fold_buffer_m: 5000}", "sampling: {dry: buffered, buffer_m: 900}"])
def test_a_design_that_does_not_fit(check, setting):
    with pytest.raises(FloodbookError, match=r"Lower sampling\.\w*buffer_m"):
        check(f"inventory: flood.tif\n{setting}")


def test_a_leak(check, tmp_path, capsys):
    write_rasters({tmp_path / "depth.tif": GRID.raster(np.maximum(8 - HEIGHT, 0))})
    with pytest.raises(FloodbookError, match=r"layers\.depth.*leak"):
        check("inventory: flood.tif\nlayers: {depth: {path: depth.tif, direction: rising}}")
    check("inventory: flood.tif\nlayers: {low: {path: dem.tif, direction: falling}}")
    assert "No problems found" in capsys.readouterr().out


def test_a_simulations_table(check, tmp_path):
    (tmp_path / "storm.csv").write_text("when,colour\n1,red\n2,blue\n")
    with pytest.raises(FloodbookError, match=r"storm\.csv has no column"):
        check("inundation: {hyetograph: storm.csv}")
