import numpy as np
import pandas as pd
import pytest
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.inundation.domain import Domain, cut_barriers
from floodbook.messages import FloodbookWarning

GRID = Grid(CRS.from_epsg(32631), Affine(20, 0, 500_000, 0, -20, 5_000_000), 21, 60)
ROWS, COLUMNS = np.indices(GRID.shape)
DEM = GRID.raster(
    np.float32(50 + 0.3 * np.abs(ROWS - 10) - 0.04 * COLUMNS), "elevation"
)  # a valley that falls eastward
AREA_M2 = 21 * 60 * 400
SEALED = {"infiltration": "none", "boundary": "closed", "channels": False}
HEAD = {"x": 500_010, "y": 4_999_790}


def fallen_mm(flood):
    return flood.balance.set_index("hours")["rain"] / AREA_M2 * 1000


@pytest.mark.parametrize("cell_size", [None, 60])
@pytest.mark.filterwarnings("ignore:The flood is simulated on cells of 60 m")
def test_the_result_lies_on_the_dems_grid(cell_size):
    flood = fb.simulate_flood(DEM.chunk(8), 100, 1, cell_size=cell_size, **SEALED)
    for raster in (flood.peak_depth, flood.final_depth, flood.arrival_hours):
        assert Grid.of(raster) == GRID and raster.dtype == np.float32
    assert float(flood.final_depth.mean()) == pytest.approx(0.1, rel=1e-5)
    assert flood.frames.dims == ("hours", "y", "x") and Grid.of(flood.frames[0]).bounds == GRID.bounds
    assert float(flood.frames.sel(hours=1).max()) == pytest.approx(float(flood.final_depth.max()), rel=1e-3)


def test_water_runs_over_the_surroundings_of_an_area():
    area = GRID.raster(COLUMNS > 30)
    clipped = DEM.where(area).assign_coords(surroundings=DEM.where(~area).variable)
    whole, part = (fb.simulate_flood(dem, 100, 1, **SEALED).peak_depth for dem in (DEM, clipped))
    np.testing.assert_array_equal(part, whole.where(area))


def test_the_sea_of_a_dem_is_an_edge_and_holds_no_water_back():
    shore = COLUMNS >= 30
    dems = DEM.where(~shore, 0).assign_attrs(sea=0), DEM.where(~shore)
    with_sea, cut = (fb.simulate_flood(dem, 100, 1, channels=False).peak_depth for dem in dems)
    np.testing.assert_array_equal(with_sea, cut)


def test_a_triangular_storm_has_its_depth_and_peaks_midway():
    flood = fb.simulate_flood(DEM, 60, 1, rain_hours=0.7, rain_shape="triangular")
    assert fallen_mm(flood).iloc[-1] == pytest.approx(60, rel=1e-5)
    peak = flood.hydrographs.loc[flood.hydrographs["rain_mm_h"].idxmax()]
    assert list(peak[["hours", "rain_mm_h"]]) == pytest.approx([0.35, 2 * 60 / 0.7], rel=0.08)


def test_rain_that_outlasts_the_simulation_is_noted():
    with pytest.warns(FloodbookWarning, match="before the rain does"):
        flood = fb.simulate_flood(DEM, 60, 1, rain_hours=4)
    assert fallen_mm(flood).iloc[-1] == pytest.approx(15, rel=1e-5)


def test_measured_rain_falls_as_written():
    flood = fb.simulate_flood(DEM, pd.Series({0.25: 10, 0.5: 0, 0.75: 30}), 1)
    assert list(fallen_mm(flood)[[0.25, 0.5, 0.75, 1]]) == pytest.approx([10, 10, 40, 40], rel=1e-5)


def test_gaps_in_a_raster_take_its_mean_with_a_note():
    storm = GRID.raster(np.where(COLUMNS < 30, np.float32(40), np.nan), "storm")
    with pytest.warns(FloodbookWarning, match="'storm' has no value on 50.0%"):
        assert fallen_mm(fb.simulate_flood(DEM, storm, 1)).iloc[-1] == pytest.approx(40, rel=1e-5)


def test_a_gentler_edge_slope_backs_the_river_up():
    river = {"river": HEAD | {"discharge": 25}}
    free, slow = (fb.simulate_flood(DEM, hours=2, inflows=river, edge_slope=slope) for slope in (None, 1e-4))
    assert free.balance["rain"].max() == 0
    assert slow.final_depth[10, -1] > 1.4 * free.final_depth[10, -1]


def test_a_fixed_level_fills_the_valley_without_a_surge():
    flood = fb.simulate_flood(DEM, 0, 6, **SEALED | {"boundary": "level", "level_m": 49})
    np.testing.assert_allclose(flood.peak_depth, (49 - DEM).clip(0), atol=0.06)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"rain_mm": -5}, "`rain_mm` is -5"),
        ({"rain_mm": pd.Series([5.0, 6.0])}, "rain at hour 0"),
        ({"rain_mm": pd.Series({2: 5, 1: 6})}, "rising"),
        ({"rain_mm": pd.Series({1: 5, 2: np.nan})}, "holds nan"),
        ({"rain_mm": pd.Series([5, 6], pd.date_range("2020", periods=2))}, "must be hours"),
        ({"rain_mm": DEM * np.nan}, "no value on the DEM"),
        ({"hours": 0}, "`hours` is 0"),
        ({"roughness": DEM}, "`roughness` holds 53"),
        ({"roughness": DEM[1:] / 1000}, "grid"),
        ({"area": DEM < 0}, "No cell"),
        ({"boundary": "close"}, "Did you mean 'closed'"),
        ({"level_m": 49}, "go together"),
        ({"soil": {"saturation": 60}}, "`soil.saturation` is 60"),
        ({"soil": {"porosty": 0.3}}, "Did you mean 'porosity'"),
        ({"inflows": {"river": HEAD}}, "needs `discharge`"),
        ({"gauges": {"outlet": HEAD}}, "rename"),
        ({"gauges": {"bridge": {"x": 3.0, "y": 45.1}}}, "off the DEM"),
        ({"calibration": {}}, "observed extent"),
        ({"calibration": {"score": "nse"}}, "needs a gauge"),
        ({"calibration": {"multipliers": ["rain"]}}, "no multiplier 'rain'"),
        ({"calibration": {"runs": 1}}, "`calibration.runs` is 1"),
    ],
)
def test_mistaken_arguments_are_refused(arguments, said):
    with pytest.raises(fb.FloodbookError, match=said):
        fb.simulate_flood(DEM, **arguments)


def test_channels_grow_with_their_upslope_area():
    channels = Domain(DEM, None, None, 1).channels(0.1, 0.03)
    assert set(channels.cells // 60) == {10}
    assert list(channels.receivers) == [*channels.cells[1:], -1]
    area_km2 = AREA_M2 / 1e6
    assert [channels.width_m[-1], channels.depth_m[-1]] == pytest.approx(
        [5 * area_km2**0.35, 0.95 * area_km2**0.2], rel=1e-4
    )


@pytest.mark.parametrize(
    ("bed", "cut"), [([9, 8, 15, 14, 6, 5], [9, 8, 8, 8, 6, 5]), ([9, -20, 8, 7, 6, 5], [9, -20, 6, 5, 6, 5])]
)
def test_an_embankment_is_cut_and_a_quarry_digs_no_trench(bed, cut):
    assert list(cut_barriers(np.array(bed, float), np.array([1, 2, 3, 4, 5, 5]), 2)) == cut


@pytest.mark.parametrize(
    ("dem", "message"),
    [
        (DEM.where(COLUMNS != 30, -9999), "Set fill values to NaN"),
        (DEM.assign_attrs(units="ft"), "convert it to metres"),
        (DEM.assign_attrs(scale_factor=0.1), "packed"),
        (DEM.rio.write_crs(3857), "not true to scale"),
    ],
)
def test_a_dem_that_is_not_in_metres_is_refused(dem, message):
    with pytest.raises(fb.FloodbookError, match=message):
        fb.simulate_flood(dem, 50, 0.2)


def test_a_tagged_fill_is_no_pit():
    tagged, masked = DEM.where(COLUMNS != 30, -9999).assign_attrs(_FillValue=-9999), DEM.where(COLUMNS != 30)
    np.testing.assert_array_equal(*(fb.simulate_flood(dem, 50, 0.2).peak_depth for dem in (tagged, masked)))


def test_rasters_may_have_x_before_y():
    dem = DEM[:, :21]
    rain, area = dem * 0 + 5 * ROWS[:, :21], dem > 51
    usual = fb.simulate_flood(dem, rain, 0.2, area=area)
    np.testing.assert_array_equal(fb.simulate_flood(dem.T, rain.T, 0.2, area=area.T).peak_depth, usual.peak_depth)


def test_a_calibration_on_no_flood_is_refused():
    with pytest.raises(fb.FloodbookError, match="needs a flood"):
        fb.simulate_flood(DEM, 50, 0.2, calibration={"flood": DEM * 0})


def test_a_mistyped_keyword_gets_a_suggestion():
    with pytest.raises(fb.FloodbookError, match="Did you mean 'rain_mm'"):
        fb.simulate_flood(DEM, rain=50)
