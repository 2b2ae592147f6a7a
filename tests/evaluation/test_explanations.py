import numpy as np
import pandas as pd
import pytest
from sklearn import inspection
from sklearn.linear_model import LogisticRegression

from floodbook.catalogue import Factor
from floodbook.evaluation.explanations import permutation_importance, response_curves

pytestmark = pytest.mark.filterwarnings("error")
FACTORS = {
    "noise": Factor("noise", ""),
    "a": Factor("a", ""),
    "soil": Factor("soil", "", kind="class", labels={1: "clay"}),
    "aspect": Factor("aspect", "", kind="circular"),
}


@pytest.fixture(scope="module")
def fits():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(9000, 4)), columns=list(FACTORS), dtype=np.float32)
    X["soil"], X["aspect"] = np.float32(X["soil"] > 0), np.abs(X["aspect"])
    y = (2 * X["a"] + 2 * X["soil"] + random.normal(size=9000) > 4).to_numpy(int)
    model = LogisticRegression().fit(X, y)
    return [(model, X[fold::3], y[fold::3]) for fold in range(3)]


def test_importance_agrees_with_scikit_learn(fits):
    table = permutation_importance(fits, FACTORS, 0).set_index("factor")
    expected = inspection.permutation_importance(*fits[0], scoring="roc_auc", random_state=0).importances_mean
    np.testing.assert_allclose(table.loc[list(FACTORS), "importance"], expected, atol=0.02)
    assert list(table.index[:2]) == ["a", "soil"]
    assert table.loc["a", "low"] < table.loc["a", "importance"] < table.loc["a", "high"]


def test_a_fold_of_one_class_is_left_out(fits):
    model, X, y = fits[0]
    with_dry = permutation_importance([*fits, (model, X, 0 * y), (model, X[:0], y[:0])], FACTORS, 0)
    pd.testing.assert_frame_equal(with_dry, permutation_importance(fits, FACTORS, 0))


def test_response_curves_agree_with_scikit_learn(fits):
    model, X, y = fits[0]
    table = response_curves([(model, X[:100], y[:100])], FACTORS, 0)
    for name, own in table.groupby("factor"):
        expected = inspection.partial_dependence(model, X[:100], [name], custom_values={name: own["value"].to_numpy()})
        np.testing.assert_allclose(own["score"], expected["average"][0], atol=1e-6)
    assert list(table["label"][table["factor"] == "soil"]) == ["0", "clay"]
    assert (table["factor"] == "aspect").sum() == 8
