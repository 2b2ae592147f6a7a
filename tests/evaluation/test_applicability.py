import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise_distances

from floodbook.catalogue import Factor, described
from floodbook.evaluation.applicability import AreaOfApplicability
from floodbook.messages import FloodbookError

pytestmark = pytest.mark.filterwarnings("error")
KINDS = {"a": "continuous", "b": "continuous", "soil": "class", "aspect": "circular"}
FACTORS = {name: Factor(name, name, kind=kind) for name, kind in KINDS.items()}


def table(count, seed=0, reach=1):
    random = np.random.default_rng(seed)
    measured = {"a": random.uniform(-reach, reach, count), "b": 100 * random.uniform(-reach, reach, count)}
    others = {"soil": random.choice([3, 70], count), "aspect": random.uniform(0, 360, count)}
    return described(pd.DataFrame(measured | others, dtype=np.float32), FACTORS)


def fitted(X, folds=None, **importance):
    return AreaOfApplicability(importance).fit(X, folds=X["b"] // 50 if folds is None else folds)


def test_index_and_threshold_follow_the_papers_definition():
    X, cells = table(300), table(200, 1, 1.5)
    model = fitted(X, a=3, b=1)
    train, test = (((own - X.mean()) / X.std())[["a", "b"]] * [3, 1] for own in (X, cells))
    between = pairwise_distances(train)
    mean = between[np.triu_indices(300, 1)].mean()
    np.testing.assert_allclose(model.index(cells), pairwise_distances(test, train).min(axis=1) / mean, atol=1e-5)
    folds = (X["b"] // 50).to_numpy()
    own = np.array([row[folds != fold].min() for row, fold in zip(between, folds, strict=True)]) / mean
    lower, upper = np.percentile(own, [25, 75])
    assert model.threshold_ == pytest.approx(min(upper + 1.5 * (upper - lower), own.max()), rel=1e-4)


@given(st.sampled_from([5, 32, 33, 100, 500, 700, 2100]), st.integers(0, 99))
def test_the_quick_search_agrees_with_the_full_one(count, seed):
    model = fitted(table(count, seed), np.arange(count) % 5, a=1, b=0.5, soil=0.2, aspect=0.1)
    cells = table(500, seed + 1, 2)
    np.testing.assert_array_equal(model.inside(cells), model.index(cells) <= model.threshold_)


def test_gaps_unseen_classes_and_far_values_are_outside():
    X = table(300)
    model = pickle.loads(pickle.dumps(fitted(X, a=1, b=0.01, soil=0, aspect=-0.1)))
    assert model.inside(X).all()
    for change in [{"a": np.nan}, {"aspect": np.nan}, {"soil": np.nan}, {"soil": 4}, {"a": 2}, {"b": 1e4}]:
        assert not model.inside(X.assign(**change)).any()
    assert len(model.inside(X[:0])) == len(model.index(X[:0])) == 0


def test_no_importance_means_equal_weights_and_one_fold_leaves_each_row_out():
    X = table(100)
    assert fitted(X, np.zeros(100), a=np.nan, b=-1).threshold_ == fitted(X, np.arange(100), a=2, b=2).threshold_


def test_by_default_all_factors_weigh_the_same_and_categories_match_a_maps_codes():
    X, cells = table(100), table(200, 1, 1.5)
    model = AreaOfApplicability().fit(X.astype({"soil": int}).astype({"soil": "category"}).assign(x=1, flooded=0))
    expected = fitted(X, np.arange(100), **dict.fromkeys(X, 1))
    assert model.factors_ == list(X) and 0 < model.inside(cells).mean() < 1
    np.testing.assert_array_equal(model.index(cells), expected.index(cells))


def test_a_weight_for_an_unknown_factor_is_refused():
    with pytest.raises(FloodbookError, match="Did you mean 'soil'"):
        fitted(table(10), soils=1)
