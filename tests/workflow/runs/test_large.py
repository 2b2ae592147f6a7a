"""A study that is too large for its disk, and one that is killed while it writes."""

import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
import rasterio

from floodbook.messages import FloodbookError
from floodbook.workflow.runs import room

KILLED_ONCE = """\
import os, signal, numpy as np
from pathlib import Path
from affine import Affine
from rasterio.crs import CRS
from floodbook.grid import Grid

log = Path(study).with_name("log")

def read(window):
    block = window.col_off // 512
    if block == 30 and not log.with_name("killed").exists():
        log.rename(log.with_name("killed"))
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    with log.open("a") as file:
        print(block, file=file)
    return np.full((2, 512), block)

import floodbook.parallel
floodbook.parallel.cores = lambda: 1
raster = Grid(CRS.from_epsg(32617), Affine(1, 0, 0, 0, -1, 0), 2, 40 * 512).lazy(read)
"""


def test_a_killed_step_goes_on_at_its_block(valley):
    valley.write_notebook("01", KILLED_ONCE, "step.save(maps={'blocks': raster})")
    first, second = (subprocess.run(valley.command("--only", "01"), capture_output=True, text=True) for _ in "12")
    assert "ended abruptly" in first.stderr + first.stdout and second.returncode == 0
    assert (valley.home / "log").read_text().split() == [str(block) for block in range(29, 40)]
    with rasterio.open(valley.folder / "maps" / "blocks.tif") as file:
        assert np.array_equal(file.read(1)[1], np.arange(40).repeat(512))
    assert not list(valley.folder.rglob("tiles"))


def test_a_study_that_the_disk_cannot_hold_is_refused_before_any_work(valley, monkeypatch):
    free = shutil.disk_usage(valley.home).free
    monkeypatch.setattr(room, "BYTES_PER_RASTER", free / 9 / 100)
    valley.start("01")
    monkeypatch.setattr(room, "BYTES_PER_RASTER", free / 9)
    with pytest.raises(FloodbookError, match=r"GB more for its 9 cells.* GB free.*`grid.cell_size` to \d\d+ or more"):
        valley.start("01")


def test_rasters_count_on_land_alone_and_scratch_files_by_the_squares(valley):
    need = partial(room.disk_needed, valley.start("01").study)
    assert need(["07"], 1, 100, 30) == 2 * need(["07"], 0.5, 100, 30) == 100 * room.BYTES_PER_RASTER
    assert need(["01"], 0, 100, 90) == 100 * sum(room.SCRATCH_BYTES["01"]) > 3 * need(["01"], 0, 100, 30)
