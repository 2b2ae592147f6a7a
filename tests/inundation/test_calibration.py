import numpy as np
import pytest

from floodbook.inundation.calibration import ExtentTarget, kling_gupta, nash_sutcliffe
from floodbook.messages import FloodbookError
from floodbook.workflow.steps.inundation import simulate_study

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


def test_efficiencies_have_their_known_values():
    observed = np.array([1.0, 2, 3, 6])
    mean = np.full(4, 3.0)
    assert [nash_sutcliffe(observed, other) for other in (observed, mean, observed + 1)] == pytest.approx([1, 0, 5 / 7])
    expected = [1, 1 - np.sqrt(2), 1 - np.sqrt(2), 2 / 3]
    assert [kling_gupta(observed, other) for other in (observed, mean, 2 * observed, observed + 1)] == pytest.approx(
        expected
    )


def test_the_halves_cut_across_a_long_flood():
    flooded = np.zeros((10, 40), int)
    flooded[4:6, 10:30] = 1
    half = ExtentTarget(flooded, 1 - flooded, 0.1).fitted_half
    assert half[:, :20].all()
    assert not half[:, 20:].any()
    np.testing.assert_array_equal(ExtentTarget(flooded.T, 1 - flooded.T, 0.1).fitted_half, half.T)
    np.testing.assert_array_equal(ExtentTarget(flooded, 1 - flooded, 0.1, "second").fitted_half, ~half)


@pytest.mark.parametrize("score", ["nse", "kge"])
def test_a_hydrograph_recovers_planted_roughness_and_losses(valley, score):
    gauge, storm = valley.place(45, width_m=400), {"rain_mm": 50, "rain_hours": 0.5, "hours": 1.5}
    true = {"roughness": 0.1, "soil": {"conductivity_mm_h": 1.5}, "gauges": {"weir": gauge}}
    truth = simulate_study(valley.landscape(storm | true)).hydrographs
    observed = truth[["hours", "weir_m3_s"]].set_axis(["hours", "discharge"], axis=1)[::6].to_csv(index=False)
    gauge["observed"] = valley.table("weir.csv", observed)
    settings = storm | {"gauges": {"weir": gauge}, "calibration": {"score": score, "runs": 30}}
    trials = simulate_study(valley.landscape(settings)).calibration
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
        return simulate_study(valley.landscape(settings, inventory=valley.raster("flood.tif", record))).calibration

    record = (simulate_study(valley.landscape(river(50))).peak_depth > 0.15).astype(np.uint8)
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
        simulate_study(valley.landscape({"gauges": {"weir": gauge}, "calibration": {"score": "kge"}}))
