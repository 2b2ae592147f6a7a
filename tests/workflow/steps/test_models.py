from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import floodbook as fb
from floodbook.evaluation.validation import final_fits
from floodbook.models.overlay import Baseline
from floodbook.workflow.steps import models as glue
from floodbook.workflow.steps.overlays import ahp_tables, fitted_overlays, weight_table
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import build_models

STUDY = Study(dem="dem.tif", inventory="f.tif", models={"random_forest": {"n_estimators": 10}}, tuning_trials=2)


@pytest.fixture(scope="module")
def area(make_area, valley):
    return make_area(*valley, sampling={"folds": 2})


@pytest.fixture
def step(area, monkeypatch):
    monkeypatch.setattr(glue, "open_samples", lambda run: (area.points, area.cells, area.background))
    monkeypatch.setattr(glue, "open_splits", lambda run: area.splits)
    return SimpleNamespace(number="07", study=STUDY, run=SimpleNamespace(facts={}))


def validated(models, area):
    fits = fb.validate(models, area.points, area.cells, area.splits, background=area.background)
    return fits, glue.model_maps(final_fits(fits), area.factors, "random_forest")


@pytest.fixture(scope="module")
def fitted(area):
    return validated(build_models(STUDY) | {"neighbours": KNeighborsClassifier()}, area)


def test_each_model_is_mapped_and_the_main_ensemble_has_its_spread(fitted, area):
    fits, maps = fitted
    assert list(maps) == ["random_forest", "neighbours", "uncertainty"]
    assert list(glue.titled(maps)) == ["Random forest", "neighbours"]
    for name, fit in final_fits(fits).items():
        np.testing.assert_array_equal(maps[name], fb.predict_map(fit.estimator, area.factors))


def test_the_facts_say_what_was_fitted(fitted, step):
    facts = glue.fit_facts(step, *fitted)
    assert facts["fitted in 07"]["models"] == {"random_forest": {"n_estimators": 10}, "neighbours": None}
    assert facts["model random_forest"]["tuned"] == ["max_depth"]
    assert facts["model neighbours"]["parameters"] == {"estimator": "KNeighborsClassifier()", "scaling": "standard"}
    assert glue.parameter_table(final_fits(fitted[0]))["parameters"].item().startswith("n_estimators = 10, max_depth")


def test_a_missing_model_or_maps_of_other_fits_are_not_saved(fitted, step, area):
    with pytest.raises(fb.FloodbookError, match="lists random_forest, which this notebook has not fitted"):
        glue.fit_facts(step, *validated({}, area))
    changed, _ = validated({"random_forest": RandomForestClassifier(3), "neighbours": KNeighborsClassifier()}, area)
    with pytest.raises(fb.FloodbookError, match="maps are of earlier fits"):
        glue.fit_facts(step, changed, fitted[1])


def test_lost_fits_are_made_again_only_if_the_settings_remake_them(fitted, step, area):
    def reopened(fits, maps):
        facts = glue.fit_facts(step, fits, maps)
        return glue.open_fits(SimpleNamespace(study=STUDY, facts=facts, fits=lambda number, refit: refit()))

    assert list(reopened(*validated(build_models(STUDY), area))) == ["random_forest"]
    with pytest.raises(fb.FloodbookError, match="no longer in the cache"):
        reopened(*fitted)


def test_overlays_of_any_name_give_their_weights_and_ahp_its_tables_and_facts(step, area):
    first, second = "hand", "slope"
    models = {"ahp": fb.AHP({first: {second: 3}}), "mine": fb.AHP(weights={first: 1}), "near": KNeighborsClassifier()}
    fits, maps = validated(models, area)
    overlays = fitted_overlays(final_fits(fits))
    assert weight_table(overlays).round(2).to_dict("list") == {
        "model": ["ahp", "ahp", "mine"],
        "factor": [first, second, first],
        "weight": [0.75, 0.25, 1],
    }
    matrix, pairs, consistency = ahp_tables(overlays["ahp"])
    assert matrix[second].tolist() == [3, 1] and len(pairs) == 1 and consistency["consistency_ratio"].item() == 0
    step.number = "04"
    assert glue.fit_facts(step, fits, maps)["ahp"]["given"] == 1
    assert weight_table({}) is None and ahp_tables(None) == (None, None, None)


@pytest.mark.parametrize(
    ("number", "name", "model", "taken"),
    [
        ("06", "logistic", fb.Logistic(), "notebook 05"),
        ("06", "hand", fb.Logistic(), "notebook 04"),
        ("06", "mine", fb.Logistic(), "notebook 05"),
        ("06", "uncertainty", fb.Logistic(), "spread"),
        ("07", "random_forest", KNeighborsClassifier(), "another kind"),
        ("06", "svm_rbf", fb.SVM("linear", folds=0), "another kind"),
        ("04", "gfi", Baseline("hand"), "another kind"),
    ],
)
def test_a_name_that_is_taken_is_not_saved(step, area, number, name, model, taken):
    step.number, step.run.facts["fitted in 05"] = number, {"models": {"mine": None}}
    with pytest.raises(fb.FloodbookError, match=f"{taken}.* Give yours a new name"):
        glue.fit_facts(step, *validated({name: model}, area))
