import numpy as np
import pytest
from pydantic import ValidationError
from pyproj import Transformer

from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.steps import inundation as scenario
from floodbook.workflow.steps.inundation import simulate_study, simulated_record
from floodbook.workflow.study.schema import Inundation

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
SEALED = {"rain_mm": 100, "rain_hours": 1, "infiltration": "none", "boundary": "closed", "channels": False}


def test_the_defaults_run_and_say_what_they_assume(valley):
    with pytest.warns(FloodbookWarning) as notes:
        flood = simulate_study(valley.landscape({"hours": 12}, streams={"area_km2": 0.05}))
    assert "100 mm in 6 h" in str(notes[0].message)
    assert "Manning's n of 0.06" in str(notes[1].message)
    shares = flood.final_balance().set_index("term")["percent"]
    assert (shares[["outflow", "soil", "channels"]] > 0).all()
    assert abs(shares["error"]) < 1e-4


@pytest.mark.parametrize("cell_size", [None, 60])
def test_closed_edges_hold_the_rain_on_the_analysis_grid(valley, cell_size):
    valley.ground[3:6, 30:33] = np.nan
    flood = simulate_study(valley.landscape(SEALED | {"cell_size": cell_size}))
    assert np.array_equal(np.isnan(flood.final_depth), np.isnan(valley.ground))
    assert np.nanmean(flood.final_depth, dtype=float) == pytest.approx(0.1, rel=1e-6)
    assert 0 < np.nanmin(flood.peak_depth) < 0.02


def test_water_runs_over_the_whole_dem_and_is_reported_for_the_area(valley):
    whole = simulate_study(valley.landscape(SEALED))
    part = simulate_study(valley.landscape(SEALED, outlet=valley.place(30, snap_m=20)))
    inside = ~np.isnan(part.peak_depth)
    assert 0.3 < inside.mean() < 0.7
    np.testing.assert_array_equal(part.peak_depth[inside], whole.peak_depth[inside])
    assert part.hydrographs["catchment_m3_s"].max() > 1


def test_a_run_is_shared_until_its_settings_or_ground_change(valley, monkeypatch):
    runs, solve = [], scenario.solve
    monkeypatch.setattr(scenario, "solve", lambda problem: runs.append(problem) or solve(problem))
    first, again = (simulate_study(valley.landscape({"rain_mm": 33})) for _ in range(2))
    np.testing.assert_array_equal(first.peak_depth, again.peak_depth)
    assert len(runs) == 1
    simulate_study(valley.landscape({"rain_mm": 34}))
    valley.ground[4, 4] += 1
    simulate_study(valley.landscape({"rain_mm": 34}))
    assert len(runs) == 3


def test_a_river_that_enters_at_an_open_edge_crosses_the_area(valley):
    place = valley.place(0)
    x, y = Transformer.from_crs(32631, 4326, always_xy=True).transform(place["x"], place["y"])
    river = {"x": x, "y": y, "crs": "EPSG:4326", "discharge": 25}
    settings = {"hours": 3, "inflows": {"river": river}, "gauges": {"bridge": valley.place(40, width_m=400)}}
    flood = simulate_study(valley.landscape(settings | {"infiltration": "none"}))
    assert flood.balance["rain"].max() == 0
    assert list(flood.hydrographs.iloc[-1][["bridge_m3_s", "outlet_m3_s"]]) == pytest.approx([25, 25], rel=0.01)
    assert np.all(np.diff(flood.arrival_hours[10, 5::10]) > 0)


def test_a_gentler_edge_slope_backs_the_river_up(valley):
    settings = {"hours": 2, "inflows": {"river": valley.place(0, discharge=25)}}
    free, slow = (simulate_study(valley.landscape(settings | {"edge_slope": slope})) for slope in (None, 1e-4))
    assert slow.final_depth[10, -1] > 1.4 * free.final_depth[10, -1]


def test_a_fixed_level_fills_the_valley_without_a_surge(valley):
    flood = simulate_study(valley.landscape(SEALED | {"rain_mm": 0, "hours": 6, "boundary": "level", "level_m": 49}))
    np.testing.assert_allclose(flood.peak_depth, (49 - valley.ground).clip(0), atol=0.06)


def test_a_place_off_the_dem_is_refused(valley):
    with pytest.raises(FloodbookError, match=r"inundation.gauges.bridge.*off the DEM"):
        simulate_study(valley.landscape({"gauges": {"bridge": valley.place(-40)}}))


def test_too_large_a_job_is_refused_with_a_cell_size_that_fits(valley):
    landscape = valley.landscape({"hours": 100}, grid={"cell_size": 0.25})
    with pytest.raises(FloodbookError, match=r"too large.*`inundation.cell_size` to 2 "):
        simulate_study(landscape)
    assert "dem" not in vars(landscape)


def test_the_simulated_flood_serves_as_inventory_and_factor_with_a_note(valley):
    landscape = valley.landscape(SEALED | {"flooded_m": 0.4})
    depth = simulate_study(landscape).peak_depth
    with pytest.warns(FloodbookWarning, match="not validation"):
        record = simulated_record(landscape)
    np.testing.assert_array_equal(record.labels, depth > 0.4)
    with pytest.warns(FloodbookWarning, match="not validation"):
        np.testing.assert_array_equal(landscape.read("simulated_depth", landscape.grid.whole), depth)
    assert landscape.describe("simulated_depth").simulated


def test_a_simulation_with_no_flood_is_no_inventory(valley):
    with pytest.raises(FloodbookError, match="0 cells deeper"):
        simulated_record(valley.landscape({"rain_mm": 1}))


def test_a_simulation_fitted_to_the_inventory_is_neither_factor_nor_inventory(valley):
    record = valley.raster("flood.tif", (valley.ground < 49).astype(np.uint8))
    with pytest.raises(FloodbookError, match="leak"):
        valley.landscape({"calibration": {}}, inventory=record).prepare(["simulated_depth"])
    with pytest.raises(FloodbookError, match="observed extent"):
        simulated_record(valley.landscape({"calibration": {}}, inventory="simulation"))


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
