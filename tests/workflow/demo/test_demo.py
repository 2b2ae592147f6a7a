import runpy
import subprocess
import sys

import numpy as np
import pytest

from floodbook.confusion import Confusion, best_cutoff
from floodbook.factors.routing import route
from floodbook.factors.streams import split_watersheds
from floodbook.factors.weather import INDICES
from floodbook.grid import Grid
from floodbook.io.geotiff import open_raster
from floodbook.places import STUDIES
from floodbook.workflow.check import check_study
from floodbook.workflow.demo import STAMP, ensure_demo
from floodbook.workflow.steps.factors import study_factors
from floodbook.workflow.steps.layers import study_dem, study_stations
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import own_factors

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


@pytest.fixture(scope="module")
def study():
    return load_study(STUDIES / "demo")


@pytest.fixture(scope="module")
def dem(study):
    return study_dem(study)[0]


@pytest.fixture(scope="module")
def flooded():
    return open_raster(STUDIES / "demo" / "flood.tif").to_numpy() == 1


def test_two_processes_generate_the_same_demo_once(tmp_path, monkeypatch):
    usual = ensure_demo()
    monkeypatch.setenv("FLOODBOOK_CACHE", str(tmp_path))
    code = "from floodbook.workflow.demo import ensure_demo; print((ensure_demo() / 'dem.tif').stat().st_mtime_ns)"
    both = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(2)]
    written = [int(process.communicate()[0]) for process in both]
    assert written == [(ensure_demo() / "dem.tif").stat().st_mtime_ns] * 2
    for name in ("land_cover.tif", "daily.csv", "roads.geojson"):
        assert (tmp_path / "demo" / name).read_bytes() == (usual / name).read_bytes()


def test_a_missing_file_or_an_older_generator_is_fixed():
    folder = ensure_demo()
    stamp = (folder / STAMP).read_text()
    (folder / "ndvi.tif").unlink()
    assert (ensure_demo() / "ndvi.tif").exists()
    (folder / STAMP).write_text("older" + stamp)
    assert (ensure_demo() / STAMP).read_text() == stamp


def test_every_input_is_sound_and_all_but_the_dem_are_called_simulated(study):
    findings = check_study(study)
    assert findings.problems == findings.notes == []
    assert [name for name, source in study.sources().items() if not source.simulated] == ["dem"]


def test_the_land_is_the_right_way_up(dem):
    """The mountains stand in the south, west of the lowland that drains off the south-east corner."""
    height, width = dem.shape
    summit, lowest = (np.divmod(pick(dem.to_numpy()), width) for pick in (np.nanargmax, np.nanargmin))
    assert summit[0] > height / 2 < lowest[0]
    assert summit[1] < lowest[1] > width / 2


def test_all_eight_climate_indices_vary(study, dem):
    assert set(INDICES) <= set(own_factors(study))
    assert (study_stations(study, Grid.of(dem))[list(INDICES)].nunique() > 4).all()


def test_the_shipped_flood_is_the_solvers(tmp_path, flooded):
    runpy.run_path(STUDIES / "demo" / "make_flood.py")["write_flood"](tmp_path / "flood.tif")
    assert Confusion.count(flooded, open_raster(tmp_path / "flood.tif") == 1).csi > 0.99


def test_the_flood_reaches_every_watershed_and_is_no_threshold_of_one_factor(study, dem, flooded):
    valid = dem.notnull().to_numpy()
    watersheds = split_watersheds(route(dem.to_numpy(), Grid.of(dem).cell_size), valid, 4)
    assert all(0.05 < flooded[watersheds == number].mean() < 0.12 for number in range(1, 5))
    truth = flooded[valid][::7]
    signs = {"elevation": -1, "slope": -1, "hand": -1, "twi": 1, "upslope_area": 1}
    for name, factor in study_factors(study, signs).items():
        scores = signs[name] * factor.to_numpy()[valid][::7]
        assert Confusion.count(truth, scores >= best_cutoff(truth, scores)).csi < 0.7
