"""A run folder of manifest format 1, as Floodbook 0.1.0 wrote it for a simulated valley, without figures or cache."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from floodbook.io.geotiff import open_raster
from floodbook.messages import FloodbookError
from floodbook.runs import Run
from floodbook.workflow.apply import apply_run
from floodbook.workflow.steps.samples import open_splits


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "runs/valley"


def test_it_opens_whole(old):
    run, written = Run(old), json.loads((old / "manifest.json").read_bytes())
    assert list(run.steps) == ["01", "02", "03", "04", "05", "08"] and len(run.outputs) == 41
    assert all(map(run.has, written["files"])) and run.has("report.html")
    run.verify(written["files"])
    assert all(len(run.table(path.stem).columns) for path in old.glob("tables/*.csv"))
    assert run.table("ranking").set_index("model").auc["logistic"] == pytest.approx(0.992716, abs=1e-6)
    assert list(run.study.models) == ["logistic", "ahp"] and run.facts["lead"] == "logistic"
    assert "valley" in run._repr_html_()


def test_its_maps_are_still_those_of_the_random_split(old):
    run = Run(old)
    assert [split.name for split in open_splits(run)] == list(run.facts["kept"])
    assert open_splits(run)[0].name == "random"


def test_its_models_can_be_applied(old, tmp_path):
    applied = apply_run(old, tmp_path, tmp_path / "applied")
    maps = [open_raster(folder / "maps/logistic.tif").values.ravel() for folder in (old, applied.folder)]
    assert np.corrcoef(maps)[0, 1] > 0.95 and applied.has("report.html")
    assert not np.nan_to_num(open_raster(applied.path("logistic_difference"))).any()


@pytest.mark.parametrize("name", ["tables/samples.csv", "tables/cells.csv", "factors/hand.tif"])
def test_apply_refuses_what_no_longer_matches_the_manifest(old, tmp_path, name):
    content = bytearray((old / name).read_bytes())
    content[-3] ^= 1
    (old / name).write_bytes(content)
    with pytest.raises(FloodbookError, match=f"{Path(name).name} is missing or altered"):
        apply_run(old, tmp_path, tmp_path / "applied")
    assert not (tmp_path / "applied").exists()
