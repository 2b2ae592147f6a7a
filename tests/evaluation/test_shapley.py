import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from floodbook.catalogue import Factor
from floodbook.evaluation.explanations import shap_table, shap_values
from floodbook.models.base import Context
from floodbook.models.trees import CatBoost, LightGBM, RandomForest

FACTORS = {name: Factor(name, name) for name in "abcde"} | {"soil": Factor("soil", "soil", kind="class")}


@pytest.fixture(scope="module")
def samples():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 6)), columns=list(FACTORS), dtype=np.float32)
    X["soil"] = X["soil"].round().clip(-1, 1)
    y = (X["a"] * X["b"] + X["soil"].abs() + random.normal(0, 0.5, 300) > 0.5).to_numpy(int)
    X.loc[:5, "c"] = np.nan
    return Context(FACTORS, tuple(FACTORS), X, 300), X, y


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
    context, X, y = samples
    model = RandomForest(context.only("abcde"), n_estimators=2, min_samples_leaf=2).fit(X, y)
    trees = [member.tree_ for member in model.estimator_.estimators_]
    subsets = [frozenset(own) for size in range(6) for own in itertools.combinations(range(5), size)]
    for cell, found in zip(model.encoder_.transform(X[4:8]), shap_values(model, X[4:8])[0].to_numpy(), strict=True):
        worth = {known: np.mean([expected_score(tree, cell, known) for tree in trees]) for known in subsets}
        expected = [
            sum((worth[own | {new}] - worth[own]) / (5 * math.comb(4, len(own))) for own in subsets if new not in own)
            for new in range(5)
        ]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [RandomForest, LightGBM, CatBoost])
def test_values_add_up_to_the_score(samples, kind):
    context, X, y = samples
    model = kind(context, n_estimators=20).fit(X, y)
    parts, unit = shap_values(model, X)
    score = model.predict_proba(X)[:, 1]
    assert list(parts) == list(FACTORS)
    assert np.ptp(parts.sum(axis=1) - (score if unit == "probability" else logit(score))) < 1e-4


def test_the_table_keeps_each_value_with_its_part(samples):
    context, X, y = samples
    model = RandomForest(context, n_estimators=5).fit(X, y)
    table = shap_table([(model, X[:50], y[:50]), (model, X[50:100], y[50:100])], 0)
    values, parts = (table.pivot(index="cell", columns="factor", values=column) for column in ("value", "shap"))
    assert len(values) == 100
    np.testing.assert_allclose(shap_values(model, values)[0], parts)
