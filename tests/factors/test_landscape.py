import numpy as np
import pandas as pd
import pytest
import shapely

from floodbook.catalogue import FACTORS
from floodbook.factors.landscape import groups
from floodbook.factors.makers import LOCAL
from floodbook.messages import FloodbookError

OF_THE_DEM = [name for name, factor in FACTORS.items() if not factor.needs and not factor.simulated]
pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_valid_cell_of_awkward_ground_gets_every_factor(ground, hills):
    dem = np.round(hills - 200)
    dem[:12, :30] = dem[40:44, 50:55] = dem[:, 100] = np.nan
    dem[5, 5] = dem[60:80, 10:60] = -2
    landscape = ground.landscape(dem)
    assert sorted(name for group in groups(OF_THE_DEM) for name in group) == sorted(OF_THE_DEM)
    for name in OF_THE_DEM:
        values = ground.read(landscape, name)
        assert values.dtype == np.float32
        assert np.array_equal(np.isfinite(values), np.isfinite(dem)), name
        landscape.release()


def test_windows_leave_no_seams(ground, hills):
    hills[30:35, 30:35] = np.nan
    random = np.random.default_rng(0)
    cover = {"path": ground.raster("cover", random.choice(np.uint8([22, 41, 82]), hills.shape)), "legend": "nlcd"}
    x, y = ground.place(*random.integers(0, 90, (2, 30)))
    sites = ground.table("sites", pd.DataFrame({"x": x, "y": y, "storm": random.uniform(50, 90, 30)}))
    stations = {"path": sites, "crs": ground.crs, "fields": ["storm"]}
    landscape = ground.landscape(hills, land_cover=cover, stations=stations, storm_mm="storm")
    for name in [*(name for name in LOCAL if name in OF_THE_DEM), "forest_cover", "storm", "effective_precipitation"]:
        whole = ground.read(landscape, name)
        for window in landscape.grid.blocks(44):
            np.testing.assert_allclose(landscape.read(name, window), whole[window.toslices()], 1e-6, err_msg=name)


def test_wetness_and_direction_on_a_plane(ground):
    landscape = ground.landscape(np.float32(500 - 3 * np.indices((20, 20))[0]))
    assert ground.read(landscape, "twi")[0, 5] == pytest.approx(5.704, abs=1e-3)
    assert ground.read(landscape, "spi")[9, 5] == pytest.approx(30)
    assert ground.read(landscape, "log_spi")[9, 5] == pytest.approx(np.log(30))
    assert ground.read(landscape, "upslope_area")[9, 5] == pytest.approx(0.009)
    assert ground.read(landscape, "flow_direction")[[9, -1], 5].tolist() == [4, 0]


def test_water_is_routed_before_the_area_is_cut_out(ground):
    clipped = ground.landscape(area=ground.shapes("area", [shapely.box(33.5, 49.5, 50.5, 70.5)]))
    assert clipped.valid.sum() == 17 * 21
    for name in "hand", "twi", "slope":
        expected = np.where(clipped.valid, ground.read(ground.landscape(), name), np.nan)
        np.testing.assert_array_equal(ground.read(clipped, name), expected)


def test_precomputed_rasters_replace_routing(ground):
    area, hand = np.full((80, 61), 0.09, np.float32), ground.valley() / 10
    area[:, 10] = 5
    given = {"upslope_area": ground.raster("area", area), "hand": ground.raster("hand", hand)}
    landscape = ground.landscape(precomputed=given)
    np.testing.assert_allclose(ground.read(landscape, "hand"), hand)
    assert ground.read(landscape, "twi")[40, 50] == pytest.approx(np.log(3000 / np.hypot(0.1, 0.01)), abs=1e-4)
    assert ground.read(landscape, "distance_to_river")[40, 12] == 60
    assert "flow" not in vars(landscape)


def test_an_upslope_area_in_cells_is_refused(ground, hills):
    cells = np.float32(ground.landscape(hills).flow.upslope)
    with pytest.raises(FloodbookError, match="count cells"):
        ground.read(ground.landscape(hills, precomputed={"upslope_area": ground.raster("cells", cells - 1)}), "hand")
    landscape = ground.landscape(hills, precomputed={"upslope_area": ground.raster("km2", cells * 0.0009)})
    assert 0 < landscape.streams.mean() < 0.05


def test_what_comes_of_simulated_files_is_simulated(ground):
    cover = {"path": ground.raster("cover", np.full((80, 61), 41, np.uint8)), "legend": "nlcd", "simulated": True}
    landscape = ground.landscape(land_cover=cover, storm_mm=50)
    for name in "land_cover", "forest_cover", "curve_number", "effective_precipitation":
        assert landscape.describe(name).simulated
    assert not landscape.describe("hand").simulated
