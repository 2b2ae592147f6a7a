"""`terrain_factors`, alone and as a study calls it."""

import cloudpickle
import geopandas
import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.catalogue import FACTORS, describe
from floodbook.factors import routing
from floodbook.grid import Grid
from floodbook.messages import FloodbookError
from floodbook.workflow.steps.factors import study_factors

OF_THE_DEM = [name for name, factor in FACTORS.items() if not factor.needs and not factor.simulated]
pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_valid_cell_of_awkward_land_gets_every_factor(files, hills):
    dem = np.round(hills - 200)
    dem[:12, :30] = dem[40:44, 50:55] = dem[:, 100] = np.nan
    dem[5, 5] = dem[60:80, 10:60] = -2
    factors = fb.terrain_factors(files.grid(dem.shape).raster(dem), OF_THE_DEM)
    assert describe(factors) == {name: FACTORS[name] for name in OF_THE_DEM}
    for name, raster in factors.items():
        assert raster.dtype == np.float32
        assert np.array_equal(np.isfinite(raster), np.isfinite(dem)), name


def test_large_factors_are_lazy_and_their_chunks_leave_no_seams(files, hills, monkeypatch):
    hills = np.pad(hills, ((0, 440), (0, 420)), "reflect")
    hills[510:515, 30:35] = np.nan
    random = np.random.default_rng(0)
    cover = {"path": files.raster("cover", random.choice(np.uint8([22, 41, 82]), hills.shape)), "legend": "nlcd"}
    x, y = files.place(*random.integers(0, 500, (2, 30)))
    sites = files.table("sites", pd.DataFrame({"x": x, "y": y, "storm": random.uniform(50, 90, 30)}))
    stations = {"path": sites, "crs": files.crs, "fields": ["storm"]}
    study = files.study(hills, land_cover=cover, stations=stations, storm_mm="storm")
    names = [*OF_THE_DEM, "forest_cover", "storm", "effective_precipitation"]
    with monkeypatch.context() as patch:
        patch.setattr(Grid, "blocks", lambda grid, side=0: [grid.whole])
        whole = study_factors(study, names)
    monkeypatch.setattr("floodbook.factors.area.LARGE_CELLS", 1000)
    lazy = study_factors(study, names)
    assert not whole.chunks
    assert all(raster.chunks == ((512, 18), (512, 18)) for raster in lazy.values())
    for name in names:
        np.testing.assert_allclose(lazy[name], whole[name], 1e-6, 1e-6, err_msg=name)
    np.testing.assert_array_equal(cloudpickle.loads(cloudpickle.dumps(lazy.hand)), whole.hand)


def test_water_is_routed_once(files, monkeypatch):
    routed, route = [], routing.route
    monkeypatch.setattr(routing, "route", lambda *given: routed.append(given) or route(*given))
    monkeypatch.setattr("floodbook.factors.area.LARGE_CELLS", 1000)
    factors = fb.terrain_factors(files.grid().raster(files.valley()), OF_THE_DEM, outlet=files.place(30, 70))
    assert factors.compute().hand[50, 32] == pytest.approx(6)
    assert len(routed) == 1


def test_wetness_and_direction_on_a_plane(files):
    study = files.study(np.float32(500 - 3 * np.indices((20, 20))[0]))
    assert files.read(study, "twi")[0, 5] == pytest.approx(5.704, abs=1e-3)
    assert files.read(study, "spi")[9, 5] == pytest.approx(30)
    assert files.read(study, "log_spi")[9, 5] == pytest.approx(np.log(30))
    assert files.read(study, "upslope_area")[9, 5] == pytest.approx(0.009)
    assert files.read(study, "flow_direction")[[9, -1], 5].tolist() == [4, 0]


def test_water_is_routed_before_the_area_is_cut_out(files):
    area, names = files.shapes("area", [shapely.box(33.5, 49.5, 50.5, 70.5)]), ["hand", "twi", "slope"]
    path = files.raster("dem", files.valley())
    dem, clipped = fb.read_dem(path), fb.read_dem(path, area=area)
    assert clipped.count() == 17 * 21
    expected = fb.terrain_factors(dem, names).where(clipped.notnull().values).to_array()
    for factors in (
        fb.terrain_factors(clipped, names),
        fb.terrain_factors(dem, names, area=area),
        fb.terrain_factors(dem, names, area=clipped.notnull()),
        study_factors(files.study(area=area), names)[names],
    ):
        np.testing.assert_array_equal(factors.to_array(), expected)
        assert "surroundings" not in factors.coords


def test_a_clipped_dem_may_gain_a_levee_but_not_a_cliff_along_its_boundary(files):
    area = files.shapes("area", [shapely.box(33.5, 49.5, 50.5, 70.5)])
    dem = fb.read_dem(files.raster("dem", files.valley()), area=area)
    levee = dem + 2 * (dem.x == dem.x[40])
    np.testing.assert_array_equal(fb.terrain_factors(levee, "elevation").elevation, levee)
    for changed in dem + 100, dem * 0.3048, dem[55:] + 1:
        for function in fb.terrain_factors, fb.simulate_flood:
            with pytest.raises(FloodbookError, match="leaves a cliff"):
                function(changed)


def test_rivers_may_be_a_path_a_geodataframe_or_a_mask(files):
    dem, path = files.grid().raster(files.valley()), files.shapes("river", [shapely.LineString([(20, -9), (20, 99)])])
    for rivers in path, geopandas.read_file(path).to_crs(4326), fb.read_mask(path, dem):
        factors = fb.terrain_factors(dem, ["hand", "distance_to_river"], rivers=rivers)
        assert factors.to_array().values[:, 40, 18] == pytest.approx([6, 60], abs=0.01)


@pytest.mark.parametrize(("dtype", "fill"), [("float64", -9999), ("int16", -32768), ("uint8", 0), ("float32", -3.4e38)])
def test_a_users_own_raster_with_an_unmasked_fill(files, dtype, fill):
    heights = np.round(files.valley())
    heights[:5, :5] = np.nan
    expected = fb.terrain_factors(files.grid().raster(heights))
    path = files.raster("own", np.nan_to_num(heights, nan=fill).astype(dtype), fill)
    for options in {}, {"masked": True}, {"chunks": 30}:
        with rioxarray.open_rasterio(path, **options) as own:
            factors = fb.terrain_factors(own)
        np.testing.assert_array_equal(factors.to_array(), expected.to_array())
        assert factors.rio.crs == own.rio.crs
        assert factors.x.equals(own.x)


def test_the_users_dem_is_left_as_it_is(files):
    heights = files.valley() - 100
    dem = files.grid().raster(heights.copy())
    assert fb.terrain_factors(dem, "elevation", sea_level=0).elevation.min() >= 0
    np.testing.assert_array_equal(dem, heights)


def test_heights_on_a_grid_in_feet_must_say_that_they_are_metres():
    grid = Grid(CRS.from_epsg(2274), Affine(100, 0, 2e6, 0, -100, 6e5), 20, 20)
    dem = grid.raster(30.48 * np.indices(grid.shape)[0])
    for attrs in {}, {"units": "ft"}:
        with pytest.raises(FloodbookError, match="convert it to metres"):
            fb.terrain_factors(dem.assign_attrs(attrs), ["slope"])
    for unit in "metre", "m a.s.l.":
        assert fb.terrain_factors(dem.assign_attrs(units=unit), ["slope"]).slope[9, 9] == pytest.approx(45, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda dem: dem.where(dem > 80, -9999), {}, "Set fill values to NaN"),
        (lambda dem: dem * np.nan, {}, "no heights"),
        (lambda dem: dem.assign_attrs(scale_factor=0.1), {}, "packed"),
        (lambda dem: dem.rio.write_crs(3857), {}, "not true to scale"),
        (lambda dem: dem.rio.write_crs(4326), {}, "projected CRS"),
        (lambda dem: "dem.tif", {}, "not a str"),
        (lambda dem: dem, {"names": ["slop"]}, "Did you mean 'slope'"),
        (lambda dem: dem, {"names": ["curve_number"]}, "fb.cover_factors"),
        (lambda dem: dem, {"names": ["distance_to_road"]}, "needs `roads`"),
        (lambda dem: dem, {"routing": "d9"}, "`routing` must be"),
        (lambda dem: dem, {"valley_cells": 2.5}, "a whole number over 0"),
        (lambda dem: dem, {"stream_area_km2": -1}, "over 0, not -1"),
        (lambda dem: dem, {"snap_m": -90}, "0 or more"),
        (lambda dem: dem, {"sea_level": "auto"}, "`sea_level` must be"),
        (lambda dem: dem, {"sea_level": 500}, "under the `sea_level`"),
    ],
)
def test_refusals(files, change, options, message):
    with pytest.raises(FloodbookError, match=message):
        fb.terrain_factors(change(files.grid().raster(files.valley())), **options)


def test_precomputed_rasters_replace_routing(files, monkeypatch):
    monkeypatch.delattr(routing, "drain")
    area, hand = np.full((80, 61), 0.09, np.float32), files.valley() / 10
    area[:, 10] = 5
    given = {"upslope_area": files.raster("area", area), "hand": files.raster("hand", hand)}
    study = files.study(precomputed=given)
    np.testing.assert_allclose(files.read(study, "hand"), hand)
    assert files.read(study, "twi")[40, 50] == pytest.approx(np.log(3000 / np.hypot(0.1, 0.01)), abs=1e-4)
    assert files.read(study, "distance_to_river")[40, 12] == 60


def test_an_upslope_area_in_cells_is_refused(files, hills):
    cells = np.float32(routing.route(hills, 30).upslope)
    with pytest.raises(FloodbookError, match="count cells"):
        files.read(files.study(hills, precomputed={"upslope_area": files.raster("cells", cells - 1)}), "hand")
    study = files.study(hills, precomputed={"upslope_area": files.raster("km2", cells * 0.0009)})
    assert 0 < np.mean(files.read(study, "distance_to_river") == 0) < 0.05


def test_what_comes_of_simulated_files_is_simulated(files):
    cover = {"path": files.raster("cover", np.full((80, 61), 41, np.uint8)), "legend": "nlcd", "simulated": True}
    study = files.study(land_cover=cover, storm_mm=50)
    for name in "land_cover", "forest_cover", "curve_number", "effective_precipitation":
        assert files.describe(study, name).simulated
    assert not files.describe(study, "hand").simulated
