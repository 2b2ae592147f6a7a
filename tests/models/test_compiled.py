import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRFClassifier

import floodbook as fb
from floodbook.models import compiled, compiled_trees
from floodbook.models.compiled import columns_of, predictor

pytestmark = pytest.mark.filterwarnings("error::floodbook.messages.FloodbookWarning", "ignore::FutureWarning")

NAMES = ["hand", "slope", "soil"]
FOREST = RandomForestClassifier(8, random_state=0)
BOOSTER = LGBMClassifier(n_estimators=10, verbosity=-1, n_jobs=1)
QUIET = {"iterations": 10, "verbose": False, "allow_writing_files": False}


@pytest.fixture
def kernel_calls(monkeypatch):
    calls = []
    for module, name in ((compiled_trees, "add_leaves"), (compiled, "write_margins")):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, kernel=kernel: calls.append(kernel(*given)))
    return calls


def as_sampled(table):
    return table[NAMES].assign(soil=table["soil"].astype("Int64").astype("category"))


def assert_as_the_library(model, cells, expected, tolerance=1e-9):
    scores = pickle.loads(pickle.dumps(predictor(model)))(cells[cells.columns[::-1]])
    np.testing.assert_allclose(scores, expected[:, 1], rtol=0, atol=tolerance)
    assert predictor(model)(cells[:0]).shape == (0,)


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        ExtraTreesClassifier(8, random_state=0),
        BOOSTER,
        make_pipeline(StandardScaler(), BOOSTER),
        make_pipeline(fb.FactorEncoder(), "passthrough", FOREST),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough"), FOREST),
        GridSearchCV(make_pipeline(StandardScaler(), FOREST), {"randomforestclassifier__max_depth": [2, 9]}, cv=2),
    ],
)
def test_trees_take_the_kernel_and_equal_their_library_through_gaps(model, make_samples, kernel_calls):
    (table, labels), cells = make_samples(300), make_samples(500, seed=1)[0]
    cells.loc[::7, "hand"] = np.nan
    model = clone(model).fit(table[NAMES], labels)
    assert_as_the_library(model, cells, model.predict_proba(cells[NAMES]))
    assert kernel_calls and columns_of(model) == NAMES


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        BOOSTER,
        CatBoostClassifier(cat_features=("soil",), **QUIET),
        HistGradientBoostingClassifier(max_iter=10),
        VotingClassifier([("booster", BOOSTER), ("forest", FOREST)], voting="soft"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_of_categoricals_reads_plain_codes_of_only_some_classes(model, make_samples):
    (table, labels), cells = make_samples(400), make_samples(500, seed=1)[0].query("soil != 10")
    cells.loc[::7, "hand"], cells.loc[::11, "soil"] = np.nan, 77
    model = clone(model).fit(as_sampled(table), labels)
    for rows in (cells, as_sampled(cells)):
        assert_as_the_library(model, rows, model.predict_proba(as_sampled(cells)))
    assert np.isfinite(predictor(model)(cells.assign(soil=np.float32("nan")))).all()


@pytest.mark.parametrize(
    "model",
    [
        CatBoostClassifier(**QUIET),
        StackingClassifier([("booster", CatBoostClassifier(**QUIET))], cv=2),
        CalibratedClassifierCV(CatBoostClassifier(**QUIET), cv=2),
        LogisticRegression(),
        StackingClassifier([("booster", XGBClassifier(n_estimators=10, n_jobs=1))], cv=2),
        CalibratedClassifierCV(XGBClassifier(n_estimators=10, n_jobs=1), cv=2),
        VotingClassifier([("booster", BOOSTER)], voting="soft"),
        make_sampling_pipeline(RandomOverSampler(), FOREST),
        GridSearchCV(fb.Logistic(), {"random_state": [0]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_of_plain_codes(model, make_samples):
    (table, labels), cells = make_samples(200), make_samples(300, seed=1)[0]
    model = clone(model).fit(table[NAMES], labels)
    assert_as_the_library(model, cells, model.predict_proba(cells[NAMES]), 1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("calibrated", [False, True])
def test_an_svc_takes_the_kernel_and_equals_its_library(kernel, calibrated, make_samples, monkeypatch):
    (table, labels), cells = make_samples(300), make_samples(20_000, seed=1)[0]
    svc = CalibratedClassifierCV(SVC(kernel=kernel), cv=2) if calibrated else SVC(kernel=kernel, probability=True)
    model = make_pipeline(StandardScaler(), svc).fit(table[NAMES], labels)
    expected, asked, library = model.predict_proba(cells[NAMES]), [], svc.predict_proba
    assert_as_the_library(model, cells, expected, 5e-5)
    monkeypatch.setattr(type(svc), "predict_proba", lambda self, rows: asked.append(len(rows)) or library(rows))
    predictor(model)(cells)
    assert sum(asked) < 1000


def test_an_svc_too_fine_for_float32_or_given_gaps_is_left_to_its_library(make_samples):
    table, labels = make_samples(300)
    far = table[NAMES] + np.float32(3000)
    model = SVC(probability=True, gamma=0.1).fit(far, labels)
    assert_as_the_library(model, far, model.predict_proba(far))
    with pytest.raises(ValueError, match="NaN"):
        predictor(model)(far.mask(far > 3020))


@pytest.mark.parametrize("model", [FOREST, BOOSTER, CatBoostClassifier(**QUIET), fb.Logistic()], ids=str)
def test_columns_go_by_name_or_else_in_order_and_are_counted(model, make_samples):
    table, labels = make_samples(200)
    spaced = table[NAMES].rename(columns={"hand": "my height"})
    named = clone(model).fit(spaced, labels)
    assert_as_the_library(named, spaced, named.predict_proba(spaced))
    with pytest.raises(fb.FloodbookError, match="lacks: slope"):
        predictor(named)(spaced.drop(columns="slope"))
    bare = clone(model).fit(spaced.to_numpy(), labels)
    assert columns_of(bare) is None
    assert predictor(bare)(table[[*NAMES, "x", "y"]]) == pytest.approx(bare.predict_proba(spaced.to_numpy())[:, 1])
    with pytest.raises(fb.FloodbookError, match="3 columns without names"):
        predictor(bare)(table)


def test_what_cannot_be_mapped_is_refused():
    rows = pd.DataFrame({"hand": np.arange(6.0)})
    three = clone(FOREST).fit(rows, [0, 1, 2] * 2)
    for model, words in ((SVC(), "no probabilities"), (FOREST, "not fitted"), (three, "other labels than two")):
        with pytest.raises(fb.FloodbookError, match=words):
            predictor(model)


def test_lightgbm_with_a_tree_for_each_of_two_classes_gives_its_own_scores(make_samples):
    table, labels = make_samples(200)
    X = table[["hand", "slope"]]
    model = LGBMClassifier(objective="multiclass", num_class=2, n_estimators=3, n_jobs=1, verbosity=-1).fit(X, labels)
    np.testing.assert_array_equal(predictor(model)(X), model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    ("kind", "given", "fast"),
    [
        (XGBClassifier, {}, True),
        (XGBClassifier, {"base_score": 0.1, "scale_pos_weight": 3, "grow_policy": "lossguide", "max_depth": 0}, True),
        (XGBClassifier, {"early_stopping_rounds": 2, "learning_rate": 1, "num_parallel_tree": 2}, True),
        (XGBClassifier, {"tree_method": "exact"}, True),
        (XGBRFClassifier, {}, True),
        (XGBClassifier, {"tree_method": "exact", "gamma": 3}, False),
        (XGBClassifier, {"booster": "dart", "rate_drop": 0.3}, False),
        (XGBClassifier, {"booster": "gblinear"}, False),
        (XGBClassifier, {"missing": 20}, False),
        (XGBClassifier, {"objective": "binary:hinge"}, False),
    ],
    ids=str,
)
def test_xgboost_equals_its_library_on_thresholds_and_through_gaps(kind, given, fast, make_samples, kernel_calls):
    (table, labels), (cells, truth) = make_samples(400), make_samples(600, seed=1)
    table, cells = (own[NAMES].astype(float).round(1) for own in (table, cells))  # so cells lie on thresholds
    table.loc[(table.index % 3 == 0) & (labels == 1), "hand"] = table.loc[table.index % 3 > labels, "slope"] = np.nan
    model = kind(n_estimators=20, n_jobs=1, **given).fit(table, labels, eval_set=[(cells, truth)], verbose=False)
    assert getattr(model, "best_iteration", 0) < 17
    for rows in (cells, cells.mask(np.random.default_rng(0).random(cells.shape) < 0.2), cells[:5]):
        assert_as_the_library(model, rows, model.predict_proba(rows), 1e-6)
    assert len(kernel_calls) == 2 * fast


def test_xgboost_reads_categoricals_and_sparse_columns_as_it_was_taught(make_samples):
    (table, labels), cells = make_samples(400), make_samples(500, seed=1)[0].query("soil != 10")[NAMES]
    booster, taught = (
        XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True),
        table[NAMES].astype({"soil": int}),
    )
    taught["soil"] = taught.soil.astype("category")
    cells.loc[::11, "soil"] = 77
    known = cells.assign(soil=cells.soil.replace(77, np.nan).astype("Int64").astype(taught.soil.dtype))
    model = clone(booster).fit(taught, labels)
    for rows in (cells, as_sampled(cells)):
        assert_as_the_library(model, rows, model.predict_proba(known), 1e-6)
    taught, known = (
        own.assign(soil=own.soil.cat.rename_categories(["sand", "clay", "loam"])) for own in (taught, known)
    )
    model = clone(booster).fit(taught, labels)
    assert_as_the_library(model, known, model.predict_proba(known), 1e-6)
    columns = make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough", sparse_threshold=1)
    model = make_pipeline(columns, booster).fit(table[NAMES], labels)
    assert_as_the_library(model, table, model.predict_proba(table[NAMES]), 1e-6)
