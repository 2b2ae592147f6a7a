import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from floodbook.evaluation.curves import (
    boyce_curves,
    brier_table,
    correct_prior,
    rate_curves,
    reliability_table,
    threshold_counts,
    trace,
)
from floodbook.evaluation.scores import HeldOut

pytestmark = pytest.mark.filterwarnings("error")
AREA = pd.DataFrame({"map": np.linspace(0, 1, 5000)})


def test_counts_against_threshold_agree_with_scikit_learn():
    flooded = np.random.default_rng(0).random(5000) < AREA["map"].to_numpy()
    row = threshold_counts(HeldOut(flooded, flooded, AREA, AREA > 0.5)).set_index("threshold").loc[0.3]
    expected = confusion_matrix(flooded, AREA["map"] >= 0.3).ravel()
    assert list(row[["correct_negatives", "false_alarms", "misses", "hits"]]) == list(expected)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_a_thinned_curve_keeps_its_area(decimals):
    flooded = np.random.default_rng(0).random(5000) < AREA["map"].to_numpy() ** 4
    scores = AREA["map"].round(decimals).astype(np.float32)
    counts = trace(flooded, scores)
    area = np.trapezoid(counts.hit_rate, counts.false_positive_rate)
    assert area == pytest.approx(roc_auc_score(flooded, scores), abs=1e-3)


def test_rate_curves_run_against_area_so_a_perfect_map_scores_under_one():
    curves = rate_curves({"success": AREA[4000:], "prediction": AREA[::10]}, AREA)
    assert dict(curves.groupby("curve")["area_under"].first()) == pytest.approx(
        {"success": 0.9, "prediction": 0.5}, abs=0.002
    )
    success = curves[curves["curve"] == "success"]
    assert np.interp([0, 0.1, 0.2, 1], success["area_share"], success["flood_share"]) == pytest.approx(
        [0, 0.5, 1, 1], abs=0.01
    )


def test_boyce_index_follows_the_density_of_floods():
    rising = np.sqrt(AREA["map"])  # its density is twice the score
    floods = pd.DataFrame({"right": rising, "wrong": 1 - rising, "flat": 0.5})
    curves = boyce_curves(floods, pd.DataFrame({"right": AREA["map"], "wrong": AREA["map"], "flat": 0.5}))
    index = curves.groupby("model")["boyce"].first()
    assert (index["right"], index["wrong"]) == pytest.approx((1, -1))
    assert np.isnan(index["flat"])
    right = curves[curves["model"] == "right"]
    np.testing.assert_allclose(right["ratio"], 2 * right["score"], atol=0.01)


EVEN, FLOODS = np.arange(1, 2001) * 0.6180339887 % 1, np.arange(1, 61) * 0.7548776662 % 1


@pytest.mark.parametrize(
    ("area", "floods", "expected"),
    [
        (EVEN, np.sqrt(FLOODS), 0.949),
        (EVEN, FLOODS, 0.001),
        (EVEN**4, 0.7 + 0.3 * FLOODS[:12], 0.611),
        (0.2 + 0.6 * EVEN, FLOODS**0.25, 0.922),
        (EVEN.round(1), np.sqrt(FLOODS).round(1), 0.983),
        (EVEN, 1 - np.sqrt(FLOODS[:8]), -0.277),
    ],
)
def test_boyce_index_is_that_of_ecospat(area, floods, expected):
    """The values are from `ecospat.boyce(area, floods)$cor`, in ecospat 4.1.3."""
    table = boyce_curves(pd.DataFrame({"map": floods}), pd.DataFrame({"map": area}))
    assert table["boyce"][0] == pytest.approx(expected, abs=5e-4)


def test_prior_correction_shifts_the_logit():
    scores = np.linspace(0, 1, 11)
    expected = expit(logit(scores) - np.log((0.95 / 0.05) * (0.4 / 0.6)))
    np.testing.assert_allclose(correct_prior(scores, 0.4, 0.05), expected)


def test_reliability_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    scores = pd.DataFrame({"a": [0, 1, *random.random(998)]}, index=np.arange(1000)[::-1])
    flooded = random.random(1000) < scores["a"].to_numpy() ** 2
    table = reliability_table(HeldOut(flooded, flooded, scores, scores > 0.5))
    np.testing.assert_allclose(
        [table["observed"], table["predicted"]], calibration_curve(flooded, scores["a"], n_bins=10)
    )
    assert table["cells"].sum() == 1000


def test_brier_skill_runs_from_the_prevalence_to_perfect():
    flooded = np.arange(5000) % 4 == 0
    scores = AREA.assign(prior=0.25, sure=flooded * 1.0)
    table = brier_table(HeldOut(flooded, flooded, scores, scores > 0.5)).set_index("model")
    assert table.skill[["sure", "prior"]].tolist() == pytest.approx([1, 0])
    assert table.brier["map"] == pytest.approx(brier_score_loss(flooded, AREA["map"]))
