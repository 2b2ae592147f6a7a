import sys

import numpy as np
import pytest
from sklearn.base import clone

from floodbook.messages import FloodbookError
from floodbook.models.base import Classifier
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import (
    MODELS,
    _synonyms,
    build_model,
    build_models,
    check_models,
    class_arguments,
    given_names,
    model_in,
    training_design,
)

ROWS = np.random.default_rng(0).random((60, 2))


@pytest.mark.parametrize("name", MODELS)
def test_every_entry_builds_a_classifier(name):
    assert isinstance(clone(build_model(name, {"train_on": "cells"})), Classifier)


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
        ("xgboost", {"subsample": "80%"}, "subsample must be one number"),
        ("stacking", {"of": "logistic"}, "two or more different"),
        ("stacking", {"of": ["logistic", "logistic"]}, "two or more different"),
        ("stacking", {"of": ["logistic", "randomforest"]}, "mean 'random_forest'"),
        ("stacking", {"of": ["logistic", "stacking"]}, "Leave it out"),
        ("stacking", {"folds": "five"}, "2 or more"),
        ("ann", {"members": 0}, "members is 0"),
        ("ahp", {"comparisons": {"a": {"b": 9, "c": "1/9"}, "b": {"c": 9}}}, "contradict"),
    ],
)
def test_wrong_values_are_refused_before_any_fit(name, parameters, message):
    with pytest.raises(FloodbookError, match=message):
        check_models({name: parameters})


def test_lightgbms_synonyms_are_its_own():
    from lightgbm import Dataset, train

    def settings(parameters):
        rows = Dataset(np.eye(2), [0, 1])
        booster = train({"objective": "binary", "verbosity": -1, "num_threads": 1} | parameters, rows, 1)
        return booster.model_to_string().partition("parameters:")[2]

    values = {"n_estimators": 2, "num_leaves": 7, "min_child_samples": 7, "random_state": 7, "max_bin": 7}
    values |= dict.fromkeys(["learning_rate", "colsample_bytree", "subsample", "reg_alpha", "reg_lambda"], 0.7)
    for name, value in values.items():
        others = [other for other, own in _synonyms("lightgbm").items() if own == name]
        meant = {settings({other: value}) for other in (name, *others)}
        assert len(meant) == 1 and meant != {settings({})}, name


@pytest.mark.parametrize(("model", "name"), [("lightgbm", "path_smooth"), ("catboost", "colsample_bylevel")])
def test_a_librarys_rarer_names_are_known_and_a_synonym_may_not_contradict(model, name):
    fitted = build_model(model, {"n_estimators": 3, "eta": 0.3, name: 0.5}, tuning_trials=2).fit(ROWS, ROWS[:, 0] > 0.5)
    assert {(name, 0.5), ("learning_rate", 0.3)} <= fitted.parameters_.items()
    with pytest.raises(FloodbookError, match=f"Did you mean '{name}'"):
        check_models({model: {name[:-1]: 0.5}})
    with pytest.raises(FloodbookError, match="learning_rate under two names"):
        check_models({model: {"eta": 0.3, "learning_rate": 0.1}})


def test_a_missing_libomp_is_named_in_one_line(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('dlopen: Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(FloodbookError, match=r"^LightGBM needs .* `brew install libomp`\.$"):
        class_arguments("lightgbm", {})


def test_a_studys_parameters_lie_over_the_defaults():
    listed = {"random_forest": {"max_depth": 4, "train_on": "cells"}, "ebf_svm_rbf": {"C": 3, "tol": 0.1}}
    study = Study(dem="dem.tif", inventory="f.tif", seed=7, tuning_trials=2, models=listed)
    assert {name: class_arguments(name, given, study.seed) for name, given in study.models.items()} == {
        "random_forest": {"n_estimators": 200, "max_depth": 4, "random_state": 7},
        "ebf_svm_rbf": {"kernel": "rbf", "beliefs": True, "C": 3, "options": {"tol": 0.1}, "random_state": 7},
    }
    assert given_names(study)["random_forest"] == build_models(study)["random_forest"].keep == ["max_depth"]


def test_a_model_for_another_area_uses_no_position_and_may_lack_factors():
    assert build_model("recommended", {"regional": True}, elsewhere=True).elsewhere
    assert build_model("ahp", {}, elsewhere=True).skip_absent and not build_model("ahp", {}).skip_absent


def test_a_studys_overlay_never_learns_its_directions():
    with pytest.raises(FloodbookError, match="flood-prone direction"):
        build_model("entropy", {}).fit(ROWS, ROWS[:, 0] > 0.5)


def test_a_stacks_members_take_the_studys_parameters_and_bring_their_factors():
    models = {"stacking": {"of": ["xgboost", "hand", "recommended"], "folds": 3}, "xgboost": {"eta": 0.2, "lambda": 5}}
    study = Study(name="a", dem="dem.tif", inventory="flood.tif", models=models, tuning_trials=4)
    stack = build_models(study, elsewhere=True)["stacking"]
    booster, recommended = stack.estimators["xgboost"], stack.estimators["recommended"]
    assert (booster.estimator.learning_rate, booster.estimator.reg_lambda, booster.trials) == (0.2, 5, 4)
    assert stack.folds == 3 and recommended.elsewhere and not recommended.extent
    assert set(model_in(study, "stacking").extra_factors) == set(stack.own_factors) > {"hand"}
