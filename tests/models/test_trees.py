import pickle

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from xgboost import XGBClassifier

from floodbook.messages import FloodbookError
from floodbook.models.compiled import library_of
from floodbook.models.trees import LIBRARIES, TunedTrees
from floodbook.parallel import thread_map

pytestmark = pytest.mark.filterwarnings("error")
each_model = pytest.mark.parametrize(
    "kind", [RandomForestClassifier, LGBMClassifier, CatBoostClassifier, XGBClassifier]
)


@each_model
def test_defaults_learn_quietly_and_predict_as_the_library(kind, make_samples, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    test, truth = make_samples(1000, seed=1)
    test.loc[:9, ["hand", "aspect", "soil"]] = np.nan
    model = pickle.loads(pickle.dumps(TunedTrees(kind(n_estimators=40), trials=0).fit(*make_samples(500))))
    scores = model.predict_proba(test)
    assert roc_auc_score(truth, scores[:, 1]) > 0.87
    expected = model.estimator_.predict_proba(model.encoder_.transform(test))
    np.testing.assert_allclose(scores, expected, atol=1e-12 if expected.dtype == float else 1e-6)
    assert model.predict_proba(test[:0]).shape == (0, 2)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@each_model
def test_thirty_rows_are_enough_to_learn_from(kind, make_samples):
    test, truth = make_samples(500, seed=1)
    model = TunedTrees(kind(n_estimators=40), trials=0).fit(*make_samples(30))
    assert roc_auc_score(truth, model.susceptibility(test)) > 0.7


@each_model
def test_a_search_spares_given_values_and_ignores_the_number_of_threads(kind, make_samples):
    table, labels = make_samples(300)
    given = {
        RandomForestClassifier: {},
        LGBMClassifier: {"min_data_in_leaf": 7},
        CatBoostClassifier: {"max_depth": 3},
        XGBClassifier: {"eta": 0.2},
    }[kind]
    model = TunedTrees(kind(n_estimators=30, **given), trials=3, keep=["n_estimators", *given])
    alone = clone(model).fit(table, labels)
    for other in thread_map(lambda copy: copy.fit(table, labels), [clone(model), clone(model)]):
        np.testing.assert_allclose(other.susceptibility(table), alone.susceptibility(table), rtol=0, atol=1e-12)
    spared = {
        RandomForestClassifier: ("n_estimators", 30),
        LGBMClassifier: ("min_child_samples", 7),
        CatBoostClassifier: ("depth", 3),
        XGBClassifier: ("learning_rate", 0.2),
    }[kind]
    assert spared in alone.estimator_.get_params().items()
    assert spared[0] not in alone.search_
    assert len(alone.search_) == 3
    ranges = LIBRARIES[library_of(alone.estimator_)].ranges
    for name in set(ranges) - {spared[0]}:
        assert alone.search_[name][1:].isin(ranges[name]).all()
        chosen = alone.search_.loc[alone.search_["chosen"], name].item()
        assert alone.parameters_[name] in (chosen, None)


def test_a_tuned_forest_is_larger_where_its_trees_disagree(make_samples):
    table, labels = make_samples(200)
    model, table = TunedTrees(trials=1), table[["hand", "slope", "x", "y"]]
    clear, noisy = (clone(model).fit(table, y).parameters_["n_estimators"] for y in (table["hand"] < 7, labels))
    assert clear == 100 < noisy


def test_spread_and_agreement_are_those_of_the_trees(make_samples):
    model = TunedTrees(RandomForestClassifier(15, min_samples_leaf=3), trials=0).fit(*make_samples(300))
    table = make_samples(200, seed=1)[0]
    each = np.array([tree.predict_proba(model.encoder_.transform(table))[:, 1] for tree in model.estimator_])
    np.testing.assert_allclose(model.predict_spread(table), [each.mean(axis=0), each.std(axis=0)], atol=1e-7)
    np.testing.assert_allclose(model.predict_agreement(table), 0.5 + abs(np.sign(each - 0.5).mean(axis=0)) / 2)


@each_model
def test_mistakes_are_refused(kind, make_samples):
    table, labels = make_samples(60)
    with pytest.raises(FloodbookError, match="'n_estimaters' is not a parameter"):
        TunedTrees(kind(), keep=["n_estimaters"]).fit(table, labels)
    for trials in (0, 2):
        for count in (-5, "many"):
            with pytest.raises(FloodbookError, match=r"(n_estimators|iterations)="):
                TunedTrees(kind(n_estimators=count), trials, keep=["n_estimators"]).fit(table, labels)
    with pytest.raises(FloodbookError, match="both flooded"):
        TunedTrees(kind()).fit(table, labels * 0)


def test_other_models_and_a_boosters_spread_are_refused(make_samples):
    table, labels = make_samples(60)
    with pytest.raises(FloodbookError, match="GridSearchCV"):
        TunedTrees(SVC()).fit(table, labels)
    with pytest.raises(FloodbookError, match="Only a forest"):
        TunedTrees(LGBMClassifier(n_estimators=3), trials=0).fit(table, labels).predict_spread(table)


@each_model
def test_a_stand_in_has_few_trees_and_ranks_cells_alike(kind, make_samples):
    (table, labels), unseen = make_samples(300), make_samples(300, seed=1)[0]
    for trees, fewer in ((10, 10), (80, 40)):
        model = TunedTrees(kind(n_estimators=trees), trials=0).fit(table, labels)
        other = model.stand_in().fit(table, labels)
        assert other.parameters_["iterations" if kind is CatBoostClassifier else "n_estimators"] == fewer
        assert spearmanr(model.susceptibility(unseen), other.susceptibility(unseen)).statistic > 0.95
