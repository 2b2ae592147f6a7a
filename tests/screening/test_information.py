import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from floodbook.catalogue import Factor
from floodbook.screening.collinearity import bin_factor, cramers_v, gain_ratios

pytestmark = pytest.mark.filterwarnings("error")


def test_gain_ratio_of_quinlans_weather_table(describe):
    outlook = pd.DataFrame({"soil": np.repeat([1.0, 2, 3], [5, 4, 5])})
    play = [1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0]
    assert gain_ratios(outlook, play, describe(outlook))["soil"] == pytest.approx(0.156, abs=0.001)


def test_gain_ratio_agrees_with_scikit_learn_on_deciles(planted, describe):
    X, y = planted
    expected = mutual_info_score(pd.qcut(X["a"], 10, labels=False), y) / np.log(10)
    assert gain_ratios(X, y, describe(X))["a"] == pytest.approx(expected)


def test_cramers_v_agrees_with_scipy(planted, describe):
    X, y = planted
    X["rock"] = (X["soil"] > 30) + y
    expected = stats.contingency.association(pd.crosstab(X["soil"], X["rock"]))
    assert cramers_v(X, describe(X)).loc["rock", "soil"] == pytest.approx(expected)


def test_north_is_one_sector_and_flat_ground_another():
    classes = bin_factor(pd.Series([359, 1, -1, np.nan, 180]), Factor("aspect", "", kind="circular"))
    assert classes[0] == classes[1]
    assert len(set(classes)) == 4


@pytest.mark.parametrize("common", [0, 1])
def test_a_rare_value_keeps_its_own_class(common):
    assert len(set(bin_factor(pd.Series([common] * 99 + [1 - common]), Factor("a", "")))) == 2


def test_very_many_classes_are_pooled():
    assert set(bin_factor(pd.Series(np.arange(500.0)), Factor("soil", "", kind="class"))) == set(range(64))
