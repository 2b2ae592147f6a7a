import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from floodbook.confusion import Confusion, best_cutoff
from floodbook.evaluation.scores import (
    METRICS,
    THRESHOLDS,
    HeldOut,
    confusion_table,
    relative_decrease,
    score_all,
    score_weighted,
)

pytestmark = pytest.mark.filterwarnings("error")


def cells(seed, decimals, count=300):
    random = np.random.default_rng(seed)
    flooded = random.random(count) < 0.3
    return flooded, (0.3 * flooded + 0.7 * random.random(count)).round(decimals)


@given(st.integers(0, 999), st.sampled_from([0, 1, 2, 9]))
def test_metrics_agree_with_scikit_learn_whatever_the_ties(seed, decimals):
    flooded, scores = cells(seed, decimals)
    calls = scores >= 0.5
    expected = {
        "auc": metrics.roc_auc_score(flooded, scores),
        "average_precision": metrics.average_precision_score(flooded, scores),
        "csi": metrics.jaccard_score(flooded, calls),
        "accuracy": metrics.accuracy_score(flooded, calls),
        "threshold_averaged_accuracy": np.mean([(scores >= cutoff) == flooded for cutoff in THRESHOLDS]),
        "precision": metrics.precision_score(flooded, calls),
        "recall": metrics.recall_score(flooded, calls),
        "specificity": metrics.recall_score(~flooded, ~calls),
        "f1": metrics.f1_score(flooded, calls),
        "tss": metrics.balanced_accuracy_score(flooded, calls, adjusted=True),
        "balanced_accuracy": metrics.balanced_accuracy_score(flooded, calls),
        "mse": metrics.mean_squared_error(flooded, scores),
        "rmse": metrics.root_mean_squared_error(flooded, scores),
    }
    assert score_all(flooded, scores, calls) == pytest.approx(expected)
    assert list(expected) == list(METRICS)


@given(st.integers(0, 999), st.sampled_from([1, 2, 9]))
def test_weighting_a_block_is_repeating_its_cells(seed, decimals):
    flooded, scores = cells(seed, decimals)
    blocks = np.arange(len(scores)) % 12
    weights = np.random.default_rng(seed).integers(0, 4, (12, 3), dtype=np.int32)
    weighted = score_weighted(flooded, scores, scores > 0.5, blocks, weights, extent=True)
    for draw in range(3):
        rows = np.repeat(np.arange(len(scores)), weights[blocks, draw])
        repeated = score_all(flooded[rows], scores[rows], scores[rows] > 0.5)
        assert {name: values[draw] for name, values in weighted.items()} == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("flooded", "scores"), [([0, 0], [0.1, 0.9]), ([1, 1], [0.1, 0.9]), ([], []), ([0, 1], [0.1, np.nan])]
)
def test_one_class_or_a_missing_score_gives_nan(flooded, scores):
    assert np.isnan(list(score_all(flooded, scores, flooded).values())).all()


def test_accuracy_averaged_over_a_maps_own_values_is_near_a_half():
    flooded, scores = cells(0, 9, 20_000)
    result = score_all(flooded, pd.Series(scores).rank(pct=True), flooded)
    share = flooded.mean()
    expected = 0.5 + 2 * share * (1 - share) * (result["auc"] - 0.5)
    assert result["threshold_averaged_accuracy"] == pytest.approx(expected, abs=0.003)


@given(st.integers(0, 999), st.sampled_from([0, 1, 9]))
def test_no_cutoff_beats_the_best(seed, decimals):
    flooded, scores = cells(seed, decimals, 80)
    best = max(Confusion.count(flooded, scores >= cutoff).csi for cutoff in scores)
    assert Confusion.count(flooded, scores >= best_cutoff(flooded, scores)).csi == best


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cutoff_parts_neighbouring_floats(dtype):
    scores = np.array([0.5, np.nextafter(dtype(0.5), dtype(1))], dtype)
    assert list(scores >= best_cutoff([0, 1], scores)) == [False, True]


def test_cutoff_lies_in_the_middle_of_a_gap():
    assert best_cutoff([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]) == pytest.approx(0.5)


def test_confusion_counts_and_forecasters_scores():
    flooded, calls = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [6, 4, 2, 8], axis=1)
    confusion = Confusion.count(flooded, calls)
    assert (confusion.csi, confusion.hit_rate, confusion.false_alarm_ratio, confusion.bias) == (0.5, 0.75, 0.4, 1.25)
    table = confusion_table(HeldOut(flooded, flooded, pd.DataFrame({"a": calls}), pd.DataFrame({"a": calls})))
    assert table.to_numpy().tolist() == [["a", 6, 4, 2, 8]]


def test_brisbane_jackknife_check_value():
    assert relative_decrease(92.11, 83.88) == pytest.approx(9.81, abs=0.005)


@given(st.integers(0, 999))
def test_points_get_exactly_the_metrics_that_more_dry_points_leave_alone(seed):
    flooded, scores = cells(seed, 2)
    rows = np.repeat(np.arange(len(flooded)), np.where(flooded, 1, 7))
    few, many = (score_all(flooded[own], scores[own], scores[own] > 0.5) for own in (slice(None), rows))
    steady = {name: value for name, value in few.items() if value == pytest.approx(many[name], abs=1e-9)}
    assert score_all(flooded, scores, scores > 0.5, extent=False) == steady
