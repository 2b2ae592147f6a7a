"""Height above the sea, on simulated coasts and basins of 30 m cells."""

import numpy as np
import pytest

from floodbook.catalogue import INLAND_M
from floodbook.terrain import terrain_factors

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
EAST = np.indices((60, 240))[1] - 59.5  # cells from the shore


def sea_height(files, dem, **options):
    return terrain_factors(files.grid(dem.shape).raster(np.float32(dem)), ["sea_height"], **options).sea_height.values


@pytest.mark.parametrize("bed", [0.05 * EAST, 2 * EAST, np.nan], ids=["shallow", "deep", "nodata"])
def test_land_stands_above_the_sea_by_its_height_and_half_a_metre_a_kilometre(files, bed):
    dem = np.where(EAST > 0, 1 + 0.5 * EAST, bed)
    expected = dem + 0.5 * EAST * 0.03
    np.testing.assert_allclose(sea_height(files, dem)[:, 60:200], expected[:, 60:200], atol=0.1)


def test_the_distance_to_the_sea_is_to_its_shore_and_is_far_where_there_is_none(files):
    coast, inland = (
        terrain_factors(files.grid(EAST.shape).raster(np.float32(0.1 * EAST + lift)), ["sea_distance"]).sea_distance
        for lift in (0, 50)
    )
    np.testing.assert_allclose(coast[:, 60:], 30 * EAST[:, 60:], atol=50)
    np.testing.assert_allclose(inland, 100_000, rtol=1e-6)


def test_a_stated_level_is_the_seas(files):
    dem = 0.1 * EAST
    np.testing.assert_allclose(
        sea_height(files, dem + 70, sea_level=70)[:, 60:], sea_height(files, dem)[:, 60:], atol=0.05
    )


@pytest.mark.parametrize(
    ("dem", "options"),
    [(5 + 0.1 * np.abs(EAST), {}), (0.1 * EAST, {"sea_level": "none"}), (0.1 * EAST - 200, {})],
    ids=["inland", "no sea", "basin"],
)
def test_land_without_a_coast_is_out_of_the_seas_reach(files, dem, options):
    assert (sea_height(files, dem, **options) == INLAND_M).all()


def test_the_floor_of_a_deep_basin_is_out_of_reach_and_a_polder_is_not(files):
    assert (sea_height(files, 2 * EAST)[:, :45] == INLAND_M).all()
    assert sea_height(files, np.where(np.abs(EAST) < 3, 6, -4))[30, 150] == pytest.approx(-4, abs=0.1)


def test_a_pit_under_sea_level_makes_no_coast(files):
    dem = np.full(EAST.shape, 30)
    dem[20:40, 100:140] = -5
    assert (sea_height(files, dem) == INLAND_M).all()
