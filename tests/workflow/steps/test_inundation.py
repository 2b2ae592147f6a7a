import numpy as np
import pytest
from affine import Affine
from pydantic import ValidationError
from pyproj import Transformer
from rasterio.crs import CRS

from floodbook.catalogue import describe
from floodbook.grid import Grid
from floodbook.inundation import solver
from floodbook.io.geotiff import write_rasters
from floodbook.io.legends import LEGENDS
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.steps import inundation
from floodbook.workflow.steps.inundation import (
    ROUGHNESS,
    check_simulation,
    reference_depth,
    shared_origin,
    simulate_study,
    simulated_depth,
    simulated_inventory,
    study_land,
)
from floodbook.workflow.steps.layers import study_dem
from floodbook.workflow.steps.water import study_depths
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import Inundation

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
SEALED = {"rain_mm": 100, "rain_hours": 1, "infiltration": "none", "boundary": "closed", "channels": False}


class Valley:
    """A valley of 21 by 60 cells of 20 m, whose floor (row 10) falls eastward."""

    grid = Grid(CRS.from_epsg(32631), Affine(20, 0, 500_000, 0, -20, 5_000_000), 21, 60)
    area_m2 = 21 * 60 * 400

    def __init__(self, folder):
        self.folder = folder
        rows, columns = np.indices(self.grid.shape)
        self.heights = (50 + 0.3 * np.abs(rows - 10) - 0.04 * columns).astype(np.float32)

    def raster(self, name, values):
        write_rasters({self.folder / name: self.grid.raster(values)})
        return str(self.folder / name)

    def table(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def place(self, column, row=10, **more):
        x, y = self.grid.centres(row, column)
        return {"x": float(x), "y": float(y), **more}

    def study(self, inundation, **settings):
        dem = self.raster("dem.tif", self.heights)
        return Study(dem=dem, inundation={"hours": 1} | inundation, **settings)


@pytest.fixture
def valley(tmp_path):
    return Valley(tmp_path)


def simulate(study):
    return simulate_study(study, *study_dem(study))


def stations(valley):
    west, east = valley.place(0), valley.place(59)
    text = f"station,x,y,storm\nWest,{west['x']},{west['y']},10\nEast,{east['x']},{east['y']},90\n"
    return {"path": valley.table("stations.csv", text), "crs": "EPSG:32631", "fields": ["storm"]}


def fallen_mm(valley, flood):
    return flood.balance.set_index("hours")["rain"] / valley.area_m2 * 1000


def test_the_defaults_run_and_say_what_they_assume(valley):
    with pytest.warns(FloodbookWarning) as notes:
        flood = simulate(valley.study({"hours": 12}, streams={"area_km2": 0.05}))
    assert "100 mm in 6 h" in str(notes[0].message)
    assert "Manning's n of 0.06" in str(notes[1].message)
    shares = flood.final_balance().set_index("term")["percent"]
    assert (shares[["outflow", "soil", "channels"]] > 0).all()
    assert abs(shares["error"]) < 1e-4


@pytest.mark.parametrize("cell_size", [None, 60])
def test_closed_edges_hold_the_rain_on_the_analysis_grid(valley, cell_size):
    valley.heights[3:6, 30:33] = np.nan
    flood = simulate(valley.study(SEALED | {"cell_size": cell_size}))
    assert np.array_equal(np.isnan(flood.final_depth), np.isnan(valley.heights))
    assert np.nanmean(flood.final_depth, dtype=float) == pytest.approx(0.1, rel=1e-6)
    assert 0 < np.nanmin(flood.peak_depth) < 0.02


def test_water_runs_over_the_whole_dem_and_is_reported_for_the_area(valley):
    whole = simulate(valley.study(SEALED))
    part = simulate(valley.study(SEALED, outlet=valley.place(30, snap_m=20)))
    inside = part.peak_depth.notnull()
    assert 0.3 < inside.mean() < 0.7
    np.testing.assert_array_equal(part.peak_depth, whole.peak_depth.where(inside))
    assert part.hydrographs["catchment_m3_s"].max() > 1


def test_a_run_is_shared_until_its_settings_or_land_change(valley, monkeypatch):
    runs, times = [], solver._record_times
    monkeypatch.setattr(solver, "_record_times", lambda problem: runs.append(problem) or times(problem))
    first, again = (simulate(valley.study({"rain_mm": 33})) for _ in range(2))
    np.testing.assert_array_equal(first.peak_depth, again.peak_depth)
    assert len(runs) == 1
    simulate(valley.study({"rain_mm": 34}))
    valley.heights[4, 4] += 1
    simulate(valley.study({"rain_mm": 34}))
    assert len(runs) == 3


def test_a_river_that_enters_at_an_open_edge_crosses_the_area(valley):
    place = valley.place(0)
    x, y = Transformer.from_crs(32631, 4326, always_xy=True).transform(place["x"], place["y"])
    river = {"x": x, "y": y, "crs": "EPSG:4326", "discharge": 25}
    settings = {"hours": 3, "inflows": {"river": river}, "gauges": {"bridge": valley.place(40, width_m=400)}}
    flood = simulate(valley.study(settings | {"infiltration": "none"}))
    assert flood.balance["rain"].max() == 0
    assert list(flood.hydrographs.iloc[-1][["bridge_m3_s", "outlet_m3_s"]]) == pytest.approx([25, 25], rel=0.01)
    assert np.all(np.diff(flood.arrival_hours[10, 5::10]) > 0)


def test_a_place_off_the_dem_is_refused(valley):
    with pytest.raises(FloodbookError, match=r"gauges.bridge.*off the DEM"):
        simulate(valley.study({"gauges": {"bridge": valley.place(-40)}}))


def test_too_large_a_job_is_refused_with_a_cell_size_that_fits(valley, monkeypatch):
    study = valley.study({"hours": 100}, grid={"cell_size": 0.25})
    monkeypatch.delattr(inundation, "study_dem")  # no height is read first
    with pytest.raises(FloodbookError, match=r"too large.*`cell_size` to 2 "):
        simulated_inventory(study)


def test_the_simulated_flood_serves_as_inventory_and_factor_with_a_note(valley):
    study = valley.study(SEALED | {"flooded_m": 0.4})
    depth = simulate(study).peak_depth
    with pytest.warns(FloodbookWarning, match="not validation"):
        inventory = simulated_inventory(study)
    np.testing.assert_array_equal(inventory, depth > 0.4)
    assert inventory.dtype == np.float32 and inventory.attrs["record"] == "extent"
    with pytest.warns(FloodbookWarning, match="not validation"):
        factor = simulated_depth(study, *study_dem(study))
    np.testing.assert_array_equal(factor, depth)
    assert describe(factor.to_dataset())["simulated_depth"].simulated


def test_a_simulation_with_no_flood_is_no_inventory(valley):
    with pytest.raises(FloodbookError, match="0 cells deeper"):
        simulated_inventory(valley.study({"rain_mm": 1}))


def test_a_simulation_fitted_to_the_inventory_is_neither_factor_nor_inventory(valley):
    record = valley.raster("flood.tif", (valley.heights < 49).astype(np.uint8))
    study = valley.study({"calibration": {}}, inventory=record)
    with pytest.raises(FloodbookError, match="leak"):
        simulated_depth(study, *study_dem(study))
    with pytest.raises(FloodbookError, match="observed extent"):
        simulated_inventory(valley.study({"calibration": {}}, inventory="simulation"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"boundary": "level"}, "go together"),
        ({"level_m": 3}, "go together"),
        ({"hyetograph": "rain.csv", "rain_mm": 5}, "not both"),
        ({"calibration": {"score": "nse"}}, "needs a gauge"),
        ({"gauges": {"outlet": {"x": 0, "y": 0}}}, "rename"),
        ({"rain_mm": -5}, "greater than or equal to 0"),
    ],
)
def test_contradictory_settings_are_refused(settings, said):
    with pytest.raises(ValidationError, match=said):
        Inundation(**settings)


@pytest.mark.parametrize(
    "text",
    [
        "hours,rain_mm\n0.25,10\n0.3,0\n0.77,32.5\n",
        "Storm\n\nHours;Rain (mm)\n0;0\n0,25;10\n0,3;0\n0,77;32,5\n",
        "hours (min),rain (cm/h)\n15,4\n18,0\n46.2,6.914894\n",
    ],
)
def test_a_hyetograph_falls_as_written(valley, text):
    flood = simulate(valley.study({"hyetograph": valley.table("rain.csv", text)}))
    assert list(fallen_mm(valley, flood)[[0.25, 0.3, 0.77, 1]]) == pytest.approx([10, 10, 42.5, 42.5], rel=1e-5)


@pytest.mark.parametrize("measured", [False, True])
def test_stations_spread_their_rain_by_distance(valley, measured):
    valley.heights[:] = np.where(np.arange(60) % 2, np.nan, 10)  # strips that keep what falls on them
    table = valley.table("rain.csv", "hours,WEST,East (cm),Remarks\n0.5,5,8.5,hail\n1,5,,\n")
    rain = {"hyetograph": table} if measured else {"rain_mm": "storm"}
    study = valley.study(rain | {"infiltration": "none", "boundary": "closed"}, stations=stations(valley))
    depths = simulate(study).final_depth[10, ::2] * 1000
    assert [depths[0], depths[-1]] == pytest.approx([10, 90], abs=3)
    assert np.all(np.diff(depths) > 0)


def test_an_inflow_table_delivers_its_volume(valley):
    table = valley.table("river.csv", "hours,discharge\n0,0\n0.2,30\n0.3,-999\n0.9,0\n")
    flood = simulate(valley.study({"inflows": {"river": valley.place(0, discharge=table)}}))
    assert flood.balance["inflow"].iloc[-1] == pytest.approx(30 * 0.9 * 3600 / 2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("hours,rain_mm\n1,5\n1,6\n", "must rise.*row 3 has 1"),
        ("hours,rain_mm\n0,5\n1,6\n", "rain at hour 0"),
        ("hours,rain_mm\n1,5\n2,\n", "no rain depth"),
        ("hours,rain_mm\n1,-5\n", "runs from 0"),
        ("hours,rain_mm\n1,heavy\n2,3\n3,1\n", "heavy"),
        ("hours,rain (pints)\n1,5\n", "cannot convert"),
        ("hours,rain (mm/h)\n0,5\n1,6\n", "rain at hour 0"),
        ("minutes,rain_mm\n1,5\n", "no column 'hours'"),
        ("hours,Wets\n1,5\n", "'Wets' is neither"),
    ],
)
def test_a_faulty_hyetograph_is_refused(valley, text, said):
    with pytest.raises(FloodbookError, match=said):
        check_simulation(valley.study({"hyetograph": valley.table("rain.csv", text)}, stations=stations(valley)))


def test_an_unknown_storm_is_refused(valley):
    with pytest.raises(FloodbookError, match="Did you mean 'storm'"):
        simulate(valley.study({"rain_mm": "strom"}, stations=stations(valley)))


def test_a_storm_layer_in_metres_falls_as_millimetres(valley):
    storm = {"path": valley.raster("storm.tif", np.full(valley.grid.shape, 0.06, np.float32)), "unit": "m"}
    flood = simulate(valley.study({"rain_mm": "storm"}, layers={"storm": storm}))
    assert fallen_mm(valley, flood).iloc[-1] == pytest.approx(60, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rain_mm": 0.1}, "1 to 5,000 mm"),
        ({"soil": {"suction_m": 320}}, "suction_m"),
        ({"flooded_m": 15}, "flooded_m"),
        ({"boundary": "level", "level_m": 165}, "lowest land is at 47.6 m"),
        ({"gauges": {"bridge": {"x": 0, "y": 0}}}, "off the DEM"),
        ({"inflows": {"river": {"x": 500_010, "y": 4_999_790, "discharge": 5e5}}}, "discharge"),
        ({"gauges": {"bridge": {"x": 500_010, "y": 4_999_790, "observed": "hours,stage\n0,1\n1,2\n"}}}, "'discharge'"),
        ({"calibration": {"multipliers": ["inflow"]}}, "parts that are off"),
        ({"calibration": {}}, "observed extent"),
        ({"hours": 2000, "calibration": {"runs": 1000}}, "too large"),
    ],
)
def test_the_check_refuses_what_the_run_would(valley, settings, said):
    for gauge in settings.get("gauges", {}).values():
        if "observed" in gauge:
            gauge["observed"] = valley.table("gauge.csv", gauge["observed"])
    with pytest.raises(FloodbookError, match=said):
        check_simulation(valley.study(settings))


def test_every_built_in_cover_has_a_roughness():
    known = {kind for kinds in ROUGHNESS.values() for kind in kinds}
    assert {cover.kind for legend in LEGENDS.values() for _, cover in legend.values()} <= known


def test_cover_and_soil_group_set_roughness_and_conductivity(valley):
    cover, groups = np.full((2, *valley.grid.shape), [[[41]], [[1]]], np.uint8)
    cover[:, 20:], cover[:, 40:], groups[10:] = 81, 23, 4
    layers = {"land_cover": {"path": valley.raster("cover.tif", cover), "legend": "nlcd"}}
    study = valley.study({}, soil_group=valley.raster("groups.tif", groups), **layers)
    roughness, soil = study_land(study, study_dem(study)[1])
    conductivity = soil["conductivity_mm_h"] * soil["pervious"]
    np.testing.assert_allclose(roughness[0, ::20], [0.12, 0.04, 0.12])
    np.testing.assert_allclose(conductivity[::20, ::20], [[10, 10, 3.5], [0.6, 0.6, 0.21]], rtol=1e-6)


@pytest.mark.parametrize("score", ["nse", "kge"])
def test_a_hydrograph_recovers_planted_roughness_and_losses(valley, score):
    gauge, storm = valley.place(45, width_m=400), {"rain_mm": 50, "rain_hours": 0.5, "hours": 1.5}
    true = {"roughness": 0.1, "soil": {"conductivity_mm_h": 1.5}, "gauges": {"weir": gauge}}
    truth = simulate(valley.study(storm | true)).hydrographs
    observed = truth[["hours", "weir_m3_s"]].set_axis(["hours", "discharge"], axis=1)[::6].to_csv(index=False)
    gauge["observed"] = valley.table("weir.csv", observed)
    settings = storm | {"gauges": {"weir": gauge}, "calibration": {"score": score, "runs": 30}}
    trials = simulate(valley.study(settings)).calibration
    best = trials.query("chosen").iloc[0]
    assert len(trials) <= 30
    assert best[score] == trials[score].max() > 0.97 > trials[score].iloc[0]
    assert 0.06 * best["roughness"] == pytest.approx(0.1, rel=0.2)
    assert 3 * best["losses"] == pytest.approx(1.5, abs=1)


def test_an_extent_is_fitted_on_one_half_and_the_other_steers_nothing(valley):
    def river(discharge, **more):
        return {"inflows": {"river": valley.place(0, discharge=discharge)}, "infiltration": "none", **more}

    def fit(record):
        settings = river(20, calibration={"multipliers": ["inflow", "losses"], "runs": 8})
        return simulate(valley.study(settings, inventory=valley.raster("flood.tif", record))).calibration

    record = (simulate(valley.study(river(50))).peak_depth.to_numpy() > 0.15).astype(np.uint8)
    trials = fit(record)
    assert len(trials) <= 8
    assert "losses" not in trials
    assert trials.query("chosen")["csi_other_half"].item() > 0.9 > trials["csi_other_half"].iloc[0]
    record[:, 35:] = np.roll(record[:, 35:], 3, axis=0)
    moved = fit(record)
    assert moved[["inflow", "csi"]].equals(trials[["inflow", "csi"]])
    assert moved["csi_other_half"].max() < 0.8


def test_observations_outside_the_simulated_time_are_refused(valley):
    gauge = valley.place(45, observed=valley.table("weir.csv", "hours,discharge\n100,3\n101,4\n"))
    with pytest.raises(FloodbookError, match="vary within the 1 simulated hours"):
        simulate(valley.study({"gauges": {"weir": gauge}, "calibration": {"score": "kge"}}))


def test_own_depths_in_feet_are_dry_on_nodata_and_unknown_beyond_their_frame(valley):
    metres = np.maximum(50 - valley.heights, 0)
    feet = valley.grid.raster(np.where(metres > 0, metres / 0.3048, np.nan))[:, :36]
    write_rasters({valley.folder / "own.tif": feet})
    study = valley.study({"depth": {"path": valley.folder / "own.tif", "units": "ft"}})
    with pytest.warns(FloodbookWarning, match="40% of the area"):
        depth = reference_depth(study, valley.grid.raster(0 * metres))
    np.testing.assert_allclose(depth[:, :36], metres[:, :36], atol=1e-5)
    assert depth[:, 36:].isnull().all()


@pytest.mark.parametrize(
    ("settings", "shared"),
    [
        ({"inventory": "flood.tif"}, False),
        ({"inventory": "simulation"}, True),
        ({"inventory": {"path": "flood.tif", "simulated": True}}, True),
        ({"inventory": "flood.tif", "factors": ["slope", "simulated_depth"]}, True),
        ({"inventory": "flood.tif", "inundation": {"calibration": {}}}, True),
        ({"inventory": "flood.tif", "inundation": {"depth": "flood.tif"}}, True),
        ({"inventory": "simulation", "inundation": {"depth": "hec_ras.tif"}}, False),
    ],
)
def test_agreement_with_what_trained_the_maps_is_recognised(settings, shared):
    assert bool(shared_origin(Study(dem="dem.tif", **settings))) == shared


def test_such_agreement_is_noted_and_captioned_and_leaves_water_out(valley):
    river = np.indices(valley.grid.shape)[0] == 10
    study = valley.study({}, inventory="simulation", water=valley.raster("water.tif", river.astype(np.uint8)))
    with pytest.warns(FloodbookWarning, match="not validation"):
        depth = reference_depth(study, valley.grid.raster(valley.heights))
    assert "not validation" in depth.attrs["reference"]["caveat"]
    np.testing.assert_array_equal(depth.isnull(), river)


def test_a_simulated_inventory_gives_its_depths_where_it_flooded(valley):
    study = valley.study(SEALED | {"hours": 1}, inventory="simulation")
    dem, area = study_dem(study)
    expected = simulate_study(study, dem, area).peak_depth.where(simulated_inventory(study) == 1)
    assert expected.notnull().any()
    np.testing.assert_array_equal(study_depths(study, dem), expected)
