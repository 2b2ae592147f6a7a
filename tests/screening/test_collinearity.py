import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.stats.outliers_influence import variance_inflation_factor

from floodbook.catalogue import Factor
from floodbook.screening.collinearity import (
    Collinearity,
    associations,
    bin_factor,
    correlations,
    cramers_v,
    gain_ratios,
)

pytestmark = pytest.mark.filterwarnings("error")


def vif(X):
    return Collinearity(X).vif(list(X))


def test_correlations_agree_with_scipy_and_leave_out_codes(planted):
    X, _ = planted
    X["c"] = np.exp(-X["a"] + X["b"])
    for method, expected in [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)]:
        matrix = correlations(X, method)
        assert matrix.loc["a", "c"] == pytest.approx(expected(X["a"], X["c"]).statistic, abs=1e-6)
        assert not {"soil", "aspect"} & set(matrix)
    assert associations(X).loc["a", "c"] == -matrix.loc["a", "c"]


def test_vif_agrees_with_statsmodels_with_an_intercept(planted):
    X = planted[0][["a", "b", "noise_0"]] + 500
    X["c"] = X["a"] - X["b"] + 0.2 * planted[0]["noise_1"]
    design = X.assign(intercept=1).to_numpy(float)
    np.testing.assert_allclose(vif(X), [variance_inflation_factor(design, n) for n in range(4)], rtol=1e-6)


def test_a_class_factors_vif_follows_from_its_canonical_correlations_whatever_the_codes(planted):
    X = planted[0][["a", "b", "soil"]].copy()
    X["a"] += 4 * (X["soil"] == 21)
    canonical = CanCorr(pd.get_dummies(X["soil"], drop_first=True, dtype=float), X[["a", "b"]].astype(float)).cancorr
    expected = 1 / (1 - (canonical**2).sum() / 3)
    assert vif(X)["soil"] == pytest.approx(expected)
    assert vif(X.assign(soil=X["soil"] * 7 % 13))["soil"] == pytest.approx(expected)


def test_one_repeated_class_of_four_is_a_third_of_the_factor(planted):
    X = planted[0][["soil"]].assign(wetland=lambda X: 1.0 * (X["soil"] == 90))
    assert vif(X).tolist() == pytest.approx([1.5, np.inf], rel=1e-4)


def test_aspect_is_collinear_with_its_cosine(planted):
    X = planted[0][["aspect", "a"]].assign(northness=lambda X: np.cos(np.radians(X["aspect"])) + 0.05 * X["a"] ** 2)
    assert vif(X)["northness"] > 50


def test_copies_and_constants_do_not_disturb_the_rest(planted):
    X, _ = planted
    result = vif(X.assign(copy=3 * X["a"] + 1, level=0.1, empty=np.nan, rock=5))
    assert np.isinf(result[["a", "copy"]]).all()
    assert result[["level", "empty", "rock"]].isna().all()
    np.testing.assert_allclose(result[X.columns[1:]], vif(X)[1:], rtol=1e-4)


def test_shared_gaps_and_a_shared_stray_class_are_not_collinearity(planted):
    X, _ = planted
    X["rock"] = np.arange(len(X)) % 3.0
    X.loc[:200, ["soil", "rock", "a"]] = np.nan
    X.loc[300, ["soil", "rock"]] = 99
    assert vif(X).max() < 1.1


def test_gain_ratio_of_quinlans_weather_table():
    outlook = pd.DataFrame({"soil": np.repeat([1.0, 2, 3], [5, 4, 5])})
    play = [1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0]
    assert gain_ratios(outlook, play)["soil"] == pytest.approx(0.156, abs=0.001)


def test_gain_ratio_agrees_with_scikit_learn_on_deciles(planted):
    X, y = planted
    expected = mutual_info_score(pd.qcut(X["a"], 10, labels=False), y) / np.log(10)
    assert gain_ratios(X, y)["a"] == pytest.approx(expected)


def test_cramers_v_agrees_with_scipy(planted):
    X, y = planted
    X["rock"] = (X["soil"] > 30) + y
    expected = stats.contingency.association(pd.crosstab(X["soil"], X["rock"]))
    assert cramers_v(X).loc["rock", "soil"] == pytest.approx(expected)


def test_north_is_one_sector_and_flat_land_another():
    classes = bin_factor(pd.Series([359, 1, -1, np.nan, 180]), Factor("aspect", "", kind="circular"))
    assert classes[0] == classes[1]
    assert len(set(classes)) == 4


@pytest.mark.parametrize("common", [0, 1])
def test_a_rare_value_keeps_its_own_class(common):
    assert len(set(bin_factor(pd.Series([common] * 99 + [1 - common]), Factor("a", "")))) == 2


def test_very_many_classes_are_pooled():
    assert set(bin_factor(pd.Series(np.arange(500.0)), Factor("soil", "", kind="class"))) == set(range(64))
