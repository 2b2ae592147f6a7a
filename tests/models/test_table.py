import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from floodbook.catalogue import Factor
from floodbook.messages import FloodbookError
from floodbook.models.base import Classifier
from floodbook.workflow.study.models import MODELS, build_model, check_models, training_design

PLAIN = ["hand", "ahp", "entropy", "logistic", "ann", "ebf", "frequency_ratio", "weights_of_evidence"]


@pytest.mark.parametrize("name", MODELS)
def test_every_entry_builds_a_classifier(name, context):
    assert isinstance(clone(build_model(name, {"train_on": "cells"}, context)), Classifier)


def test_training_designs():
    assert [training_design(name, {}) for name in ("ann", "recommended")] == ["points", "cells"]
    assert training_design("ann", {"train_on": "cells"}) == "cells"


def test_all_mistakes_are_listed_at_once():
    with pytest.raises(FloodbookError, match=r"(?s)mean 'random_forest'.*mean 'members'.*'kernel' is not"):
        check_models({"randomforest": {}, "ann": {"member": 3}, "svm_rbf": {"kernel": "linear"}})
    with pytest.raises(FloodbookError, match="points or cells"):
        check_models({"ann": {"train_on": "all"}})


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("random_forest", {"n_estimators": "many"}, "must be an int"),
        ("lightgbm", {"eta": "0,1"}, "learning_rate must be one number"),
        ("catboost", {"n_estimators": [100, 200]}, "iterations must be one number"),
        ("ebf_svm_rbf", {"C": -1}, "'C' parameter"),
        ("ann", {"members": 0}, "members is 0"),
        ("ahp", {"comparisons": {"a": {"b": 9, "c": "1/9"}, "b": {"c": 9}}}, "contradict"),
    ],
)
def test_wrong_values_are_refused_before_any_fit(name, parameters, message):
    with pytest.raises(FloodbookError, match=message):
        check_models({name: parameters})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", PLAIN)
def test_models_keep_the_contract_through_gaps_and_useless_factors(name, make_samples, context):
    def spoiled(table):
        table = table.assign(constant=np.float32(3), empty=np.float32("nan"), no_class=np.float32("nan"))
        return table.mask(np.random.default_rng(0).random(table.shape) < 0.03)

    extra = [Factor(each, each, direction="rising") for each in ("constant", "empty")]
    factors = context.factors | {each.name: each for each in [*extra, Factor("no_class", "", kind="class")]}
    context = replace(context, factors=factors, background=spoiled(context.background)).only(factors)
    (table, labels), (unseen, truth) = make_samples(600), make_samples(700, seed=1)
    unseen = spoiled(unseen)
    unseen.loc[:3, ["hand", "soil", "aspect"]] = np.float32([[np.inf], [-np.inf], [77], [1e30]]).repeat(3, axis=1)
    model = build_model(name, {}, context).fit(spoiled(table), labels)
    scores = model.susceptibility(unseen)
    assert scores.min() >= 0 and scores.max() <= 1 + 1e-6
    assert roc_auc_score(truth, scores) > {"entropy": 0.55, "ebf": 0.7}.get(name, 0.8)
    shuffled = unseen.iloc[:0:-3, ::-1]
    assert np.array_equal(pickle.loads(pickle.dumps(model)).susceptibility(shuffled), scores[:0:-3])
