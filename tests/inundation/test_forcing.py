import numpy as np
import pytest

from floodbook.inundation.forcing import read_hydrograph
from floodbook.io.sources import Table
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.steps.inundation import check_simulation, simulate_study

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


def stations(valley):
    west, east = valley.place(0), valley.place(59)
    text = f"station,x,y,storm\nWest,{west['x']},{west['y']},10\nEast,{east['x']},{east['y']},90\n"
    return {"path": valley.table("stations.csv", text), "crs": "EPSG:32631", "fields": ["storm"]}


def fallen_mm(valley, flood):
    return flood.balance.set_index("hours")["rain"] / valley.area_m2 * 1000


def test_a_triangular_storm_has_its_depth_and_peaks_midway(valley):
    flood = simulate_study(valley.landscape({"rain_mm": 60, "rain_hours": 0.7, "rain_shape": "triangular"}))
    assert fallen_mm(valley, flood).iloc[-1] == pytest.approx(60, rel=1e-5)
    peak = flood.hydrographs.loc[flood.hydrographs["rain_mm_h"].idxmax()]
    assert list(peak[["hours", "rain_mm_h"]]) == pytest.approx([0.35, 2 * 60 / 0.7], rel=0.08)


def test_rain_that_outlasts_the_simulation_is_noted(valley):
    with pytest.warns(FloodbookWarning, match="before the rain does"):
        flood = simulate_study(valley.landscape({"rain_mm": 60, "rain_hours": 4}))
    assert fallen_mm(valley, flood).iloc[-1] == pytest.approx(15, rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "hours,rain_mm\n0.25,10\n0.3,0\n0.77,32.5\n",
        "Storm\n\nHours;Rain (mm)\n0;0\n0,25;10\n0,3;0\n0,77;32,5\n",
        "hours (min),rain (cm/h)\n15,4\n18,0\n46.2,6.914894\n",
    ],
)
def test_a_hyetograph_falls_as_written(valley, text):
    flood = simulate_study(valley.landscape({"hyetograph": valley.table("rain.csv", text)}))
    assert list(fallen_mm(valley, flood)[[0.25, 0.3, 0.77, 1]]) == pytest.approx([10, 10, 42.5, 42.5], rel=1e-5)


@pytest.mark.parametrize("measured", [False, True])
def test_stations_spread_their_rain_by_distance(valley, measured):
    valley.ground[:] = np.where(np.arange(60) % 2, np.nan, 10)  # strips that keep what falls on them
    table = valley.table("rain.csv", "hours,WEST,East (cm),Remarks\n0.5,5,8.5,hail\n1,5,,\n")
    rain = {"hyetograph": table} if measured else {"rain_mm": "storm"}
    landscape = valley.landscape(rain | {"infiltration": "none", "boundary": "closed"}, stations=stations(valley))
    depths = simulate_study(landscape).final_depth[10, ::2] * 1000
    assert [depths[0], depths[-1]] == pytest.approx([10, 90], abs=3)
    assert np.all(np.diff(depths) > 0)


def test_an_inflow_table_delivers_its_volume(valley):
    table = valley.table("river.csv", "hours,discharge\n0,0\n0.2,30\n0.3,-999\n0.9,0\n")
    flood = simulate_study(valley.landscape({"inflows": {"river": valley.place(0, discharge=table)}}))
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
        check_simulation(valley.landscape({"hyetograph": valley.table("rain.csv", text)}, stations=stations(valley)))


def test_an_unknown_storm_is_refused(valley):
    with pytest.raises(FloodbookError, match="Did you mean 'storm'"):
        simulate_study(valley.landscape({"rain_mm": "strom"}, stations=stations(valley)))


def test_a_hydrograph_in_other_units_is_converted(valley):
    for heading, units in ("Flow (cfs)", None), ("flow", "cfs"), ("flow", {"discharge": "cfs"}):
        table = Table(path=valley.table("river.csv", f"hours (days),{heading}\n0,0\n0.5,1000\n"), units=units)
        np.testing.assert_allclose(read_hydrograph(table), [[0, 12], [0, 28.316847]])


def test_a_storm_layer_in_metres_falls_as_millimetres(valley):
    storm = {"path": valley.raster("storm.tif", np.full(valley.grid.shape, 0.06, np.float32)), "unit": "m"}
    flood = simulate_study(valley.landscape({"rain_mm": "storm"}, layers={"storm": storm}))
    assert fallen_mm(valley, flood).iloc[-1] == pytest.approx(60, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rain_mm": 0.1}, "1 to 5,000 mm"),
        ({"soil": {"suction_m": 320}}, "suction_m"),
        ({"flooded_m": 15}, "flooded_m"),
        ({"boundary": "level", "level_m": 165}, "lowest ground is at 47.6 m"),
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
        check_simulation(valley.landscape(settings))
