import itertools
import math

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn import inspection
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from floodbook.catalogue import Factor, described
from floodbook.evaluation.explanations import permutation_importance, response_curves, shap_table, shap_values
from floodbook.models.trees import TunedTrees

pytestmark = pytest.mark.filterwarnings("error")
FACTORS = {
    "noise": Factor("noise", ""),
    "a": Factor("a", ""),
    "soil": Factor("soil", "", kind="class", labels={1: "clay"}),
    "aspect": Factor("aspect", "", kind="circular"),
}
NAMES = [*"abcde", "soil"]


@pytest.fixture(scope="module")
def fits():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(9000, 4)), columns=list(FACTORS), dtype=np.float32)
    X["soil"], X["aspect"] = np.float32(X["soil"] > 0), np.abs(X["aspect"])
    y = (2 * X["a"] + 2 * X["soil"] + random.normal(size=9000) > 4).to_numpy(int)
    X = described(X, FACTORS)
    model = LogisticRegression().fit(X, y)
    return [(model, X[fold::3], y[fold::3]) for fold in range(3)]


def test_importance_agrees_with_scikit_learn(fits):
    table = permutation_importance(fits).set_index("factor")
    expected = inspection.permutation_importance(*fits[0], scoring="roc_auc", random_state=0).importances_mean
    np.testing.assert_allclose(table.loc[list(FACTORS), "importance"], expected, atol=0.02)
    assert list(table.index[:2]) == ["a", "soil"]
    assert table.loc["a", "low"] < table.loc["a", "importance"] < table.loc["a", "high"]


def test_a_fold_of_one_class_is_left_out(fits):
    model, X, y = fits[0]
    with_dry = permutation_importance([*fits, (model, X, 0 * y), (model, X[:0], y[:0])])
    pd.testing.assert_frame_equal(with_dry, permutation_importance(fits))


def test_response_curves_agree_with_scikit_learn(fits):
    model, X, y = fits[0]
    table = response_curves([(model, X[:100], y[:100])])
    for name, own in table.groupby("factor"):
        expected = inspection.partial_dependence(model, X[:100], [name], custom_values={name: own["value"].to_numpy()})
        np.testing.assert_allclose(own["score"], expected["average"][0], atol=1e-6)
    assert list(table["label"][table["factor"] == "soil"]) == ["0", "clay"]
    assert (table["factor"] == "aspect").sum() == 8


@pytest.mark.parametrize("names", [{0: 3, 1: 7}, {0: "sand", 1: "clay"}])
def test_a_library_that_takes_categories_gets_them_back(fits, names):
    _, X, y = fits[0]
    X = X.assign(soil=X["soil"].map(names).astype("category"))
    folds = [(LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y), X, y)]
    assert list(permutation_importance(folds)["factor"][:2]) == ["a", "soil"]
    response = response_curves(folds, ["soil"]).set_index("value")["score"]
    assert response[names[1]] > response[names[0]]


def trees_of(estimator):
    return TunedTrees(estimator, trials=0)


@pytest.fixture(scope="module")
def samples():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 6)), columns=NAMES, dtype=np.float32)
    X["soil"] = X["soil"].round().clip(-1, 1)
    y = (X["a"] * X["b"] + X["soil"].abs() + random.normal(0, 0.5, 300) > 0.5).to_numpy(int)
    X.loc[:5, "c"] = np.nan
    return X, y


def expected_score(tree, cell, known, node=0):
    """A tree's score when only some columns are known: the definition that TreeSHAP speeds up."""
    children = [tree.children_left[node], tree.children_right[node]]
    if children[0] < 0:
        return tree.value[node, 0, 1]
    if tree.feature[node] in known:
        return expected_score(tree, cell, known, children[int(cell[tree.feature[node]] > tree.threshold[node])])
    scores = [expected_score(tree, cell, known, child) for child in children]
    return np.average(scores, weights=tree.weighted_n_node_samples[children])


def test_forest_values_are_the_shapley_values_over_all_subsets(samples):
    X, y = samples
    model = trees_of(RandomForestClassifier(2, min_samples_leaf=2)).fit(X[list("abcde")], y)
    trees = [member.tree_ for member in model.estimator_.estimators_]
    subsets = [frozenset(own) for size in range(6) for own in itertools.combinations(range(5), size)]
    for cell, found in zip(model.encoder_.transform(X[4:8]), shap_values(model, X[4:8])[0].to_numpy(), strict=True):
        worth = {known: np.mean([expected_score(tree, cell, known) for tree in trees]) for known in subsets}
        expected = [
            sum((worth[own | {new}] - worth[own]) / (5 * math.comb(4, len(own))) for own in subsets if new not in own)
            for new in range(5)
        ]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("kind", [RandomForestClassifier, LGBMClassifier, CatBoostClassifier, XGBClassifier])
def test_values_add_up_to_the_score(samples, kind):
    X, y = samples
    model = trees_of(kind(n_estimators=20)).fit(X, y)
    parts, unit = shap_values(model, X)
    score = model.predict_proba(X)[:, 1]
    assert list(parts) == NAMES
    assert np.ptp(parts.sum(axis=1) - (score if unit == "probability" else logit(score))) < 1e-4


def test_the_table_keeps_each_value_with_its_part(samples):
    X, y = samples
    model = trees_of(RandomForestClassifier(5)).fit(X, y)
    table = shap_table([(model, X[:50], y[:50]), (model, X[50:100], y[50:100])])
    values, parts = (table.pivot(index="cell", columns="factor", values=column) for column in ("value", "shap"))
    assert len(values) == 100
    np.testing.assert_allclose(shap_values(model, values)[0], parts)
