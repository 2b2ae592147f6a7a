import numpy as np
import pytest
from shapely import box

from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.steps.layers import study_dem
from floodbook.workflow.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
COLUMNS = np.indices((60, 90))[1]


def coast():
    """Simulated land: the sea's bed falls westward to -14 m, and land rises from 1 m at column 30."""
    return np.float32(np.where(COLUMNS < 30, -2 - 12 * (29 - COLUMNS) / 29, 1 + 0.01 * (COLUMNS - 30)))


def coastal(files, dem, first_column=30, sea_level=None, setting="area"):
    shape = box(first_column - 0.5, -1, 95, 65) if setting == "area" else box(-1, -1, first_column - 0.5, 65)
    settings = {setting: files.shapes("shape", [shape])} if setting else {}
    return Study(dem={"path": files.raster("dem", dem), "sea_level": sea_level}, **settings)


@pytest.mark.parametrize("settings", [{}, {"first_column": 28}, {"setting": "water"}, {"setting": "", "sea_level": 0}])
@pytest.mark.parametrize("name", ["hand", "river_height", "valley_height"])
def test_heights_are_measured_from_the_seas_surface(files, settings, name):
    with pytest.warns(FloodbookWarning, match="down to -14.0 m, is taken as the sea"):
        values = files.read(coastal(files, coast(), **settings), name)
    assert values[30, 30] == pytest.approx(1, abs=0.1)
    assert np.isnan(values[30, 10]) == (settings.get("setting") != "water")


def test_a_polder_behind_a_dike_stays_land_and_lowers_no_shore(files):
    dem = coast()
    dem[:, 32:] = -4 + 0.01 * (COLUMNS[:, 32:] - 32)
    polder = coastal(files, dem)
    np.testing.assert_array_equal(files.read(polder, "elevation")[:, 30:], dem[:, 30:])
    assert (study_dem(polder)[0][:, :30] == 0).all()


def test_a_polder_that_crosses_the_areas_boundary_is_not_sea(files):
    dem = np.float32(-5 + 0.02 * COLUMNS)
    np.testing.assert_array_equal(study_dem(coastal(files, dem))[0].values, dem)


def test_low_land_that_runs_into_a_deep_is_questioned(files):
    dem = np.where(COLUMNS < 30, coast(), np.float32(-1))
    with pytest.raises(FloodbookError, match=r"`dem\.sea_level: 0`"):
        _ = study_dem(coastal(files, dem))[0].values
    assert study_dem(coastal(files, dem, sea_level=0))[0].values[0, [0, 40]].tolist() == [0, -1]
    np.testing.assert_array_equal(study_dem(coastal(files, dem, sea_level="none"))[0].values, dem)


def test_a_sea_may_lie_at_another_level(files):
    assert files.read(coastal(files, coast() - 28, sea_level=-28), "hand")[30, 30] == pytest.approx(1)


def test_a_hollow_inland_or_a_speck_is_not_sea(files):
    dem = np.abs(coast())
    dem[20:30, 10:20] = dem[:2, :2] = -30
    np.testing.assert_array_equal(study_dem(coastal(files, dem))[0].values, dem)
