"""What every estimator promises, in scikit-learn's own tools and on awkward tables."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from lightgbm import LGBMClassifier
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, StackingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import floodbook as fb
from floodbook.catalogue import Factor, describe, described
from floodbook.models.base import without_gaps
from floodbook.models.overlay import Baseline

pytestmark = pytest.mark.filterwarnings("ignore:No factor has a known")

MODELS = [
    *(fb.AHP(), fb.Entropy(), fb.EvidentialBelief(), fb.FrequencyRatio(), fb.WeightsOfEvidence(), fb.Logistic()),
    *(fb.NetworkEnsemble(members=2), fb.Recommended(), fb.SVM(), fb.SVM(beliefs=True)),
    fb.TunedTrees(RandomForestClassifier(10), trials=2, keep=["n_estimators"]),
    fb.TunedTrees(LGBMClassifier(n_estimators=10), trials=0),
    fb.Stacking({"ebf": fb.EvidentialBelief(), "logistic": fb.Logistic()}, folds=2),
]


def name_of(model):
    return type(model).__name__


each_model = pytest.mark.parametrize("model", MODELS, ids=name_of)


def least_auc(model):
    return {"Entropy": 0.55, "EvidentialBelief": 0.7}.get(name_of(model), 0.78)


@parametrize_with_checks([*MODELS, fb.FactorEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", list(dict.fromkeys(map(type, MODELS))))
def test_no_argument_is_needed(kind, make_samples):
    table, labels = make_samples(80)
    assert kind().fit(table, labels).predict_proba(table).shape == (80, 2)


@each_model
def test_in_a_pipeline_a_search_a_stack_and_cross_validation(model, make_samples):
    table, labels = make_samples(160)
    X = table[["hand", "slope"]]
    scaled = make_pipeline(StandardScaler(), model)
    assert cross_val_score(scaled, X, labels, cv=2, scoring="roc_auc", error_score="raise").mean() > 0.7
    search = GridSearchCV(model, {"random_state": [1, 2]}, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(X, labels).best_score_ > 0.7
    stack = StackingClassifier([("ours", model), ("line", fb.Logistic())], cv=2).fit(X, labels)
    assert roc_auc_score(labels, stack.predict_proba(X)[:, 1]) > 0.8
    with config_context(transform_output="pandas"):
        assert clone(scaled).fit(X, labels)[-1].descriptions_["hand"].direction == "falling"


@each_model
def test_classes_and_labels_may_take_any_form(model, make_samples):
    table, labels = make_samples(150)
    table.loc[::9, "soil"] = np.nan
    expected = clone(model).fit(table, labels).susceptibility(table)
    coded = table.assign(soil=table["soil"].astype("Int64").astype("category"), hand=table["hand"].astype("Float64"))
    fitted = clone(model).fit(coded, pd.Series(np.where(labels, "wet", "dry")))
    assert set(fitted.predict(coded)) <= {"wet", "dry"}
    for rows in (coded, table):
        np.testing.assert_allclose(fitted.susceptibility(rows), expected, atol=1e-9)
    named = table.assign(soil=table["soil"].map({10: "sand", 20: "clay", 30: "loam"}))
    np.testing.assert_allclose(clone(model).fit(named, labels == 1).susceptibility(named), expected, atol=1e-9)
    with pytest.raises(fb.FloodbookError, match="'soil' held numbers in training"):
        fitted.predict(named)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", [*MODELS, Baseline()], ids=name_of)
def test_gaps_useless_factors_and_shuffled_columns_do_no_harm(model, make_samples, background):
    def spoiled(table):
        table = table.assign(constant=np.float32(3), empty=np.float32("nan"), no_class=np.float32("nan"))
        gaps = (np.random.default_rng(0).random(table.shape) < 0.03) & ~table.columns.isin(["x", "y"])
        extra = {name: Factor(name, name, direction="rising") for name in ("constant", "empty")}
        return described(table.mask(gaps), describe(table) | extra | {"no_class": Factor("no_class", "", kind="class")})

    (table, labels), (unseen, truth) = make_samples(600), make_samples(700, seed=1)
    unseen = spoiled(unseen)
    unseen.loc[:3, ["hand", "soil", "aspect"]] = np.float32([[np.inf], [-np.inf], [77], [1e30]]).repeat(3, axis=1)
    model = clone(model).set_params(**{"background": spoiled(background)} if "background" in model.get_params() else {})
    scores = model.fit(spoiled(table), labels).susceptibility(unseen)
    assert scores.min() >= 0 and scores.max() <= 1 and roc_auc_score(truth, scores) > least_auc(model)
    shuffled = pickle.loads(pickle.dumps(model)).susceptibility(unseen.iloc[:0:-3, ::-1])
    np.testing.assert_allclose(shuffled, scores[:0:-3], rtol=0, atol=1e-12)
    with pytest.raises(fb.FloodbookError, match="lacks: hand"):
        model.predict_proba(unseen.drop(columns="hand"))


def test_columns_are_matched_by_position_only_with_a_warning(make_samples):
    table, labels = make_samples(100)
    X = table[["hand", "slope"]]
    named, bare = fb.Logistic().fit(X, labels), fb.Logistic().fit(X.to_numpy(), labels)
    expected = named.susceptibility(X)
    for model, rows in ((named, X.to_numpy()), (bare, X)):
        with pytest.warns(UserWarning, match="feature names"):
            np.testing.assert_array_equal(model.susceptibility(rows), expected)
    numbered = pd.DataFrame(X.to_numpy())
    for model in (bare, fb.Logistic().fit(numbered, labels)):
        np.testing.assert_array_equal(model.susceptibility(numbered[[1, 0]]), expected)
    with pytest.raises(fb.FloodbookError, match="two columns named 'hand'"):
        named.predict(table[["hand", "slope", "hand"]])


def test_places_and_labels_in_the_table_are_never_factors(make_samples):
    table, labels = make_samples(100)
    assert fb.Logistic().fit(table.assign(flooded=labels, fold=1), labels).factors_ == list(table.columns[:-2])


def test_a_model_cannot_learn_the_label_from_where_the_gaps_are(make_samples):
    table, labels = make_samples(600)
    cloudy = pd.DataFrame({"greenness": np.where(labels, np.nan, table["slope"])})
    scores = fb.EvidentialBelief().fit(cloudy, labels).susceptibility(pd.DataFrame({"greenness": [np.nan, *range(15)]}))
    assert scores.max() < 0.2


def test_gaps_take_known_values_and_nothing_else_changes():
    rows = pd.DataFrame({"cover": [11, np.nan, 41, np.nan], "slope": [1.0, 2, 3, 4], "empty": np.nan})
    filled = without_gaps(rows, seed=0)
    assert set(filled.cover) == {11, 41} and filled.cover[[0, 2]].tolist() == [11, 41] and rows.cover.count() == 2
    assert filled.drop(columns="cover").equals(rows.drop(columns="cover"))
    assert without_gaps(rows.astype("category"), seed=0).cover.equals(filled.cover.astype("category"))


def test_clones_share_the_background_which_must_have_the_form_of_the_rows(make_samples, background):
    model, (table, labels) = fb.FrequencyRatio(background), make_samples(100)
    assert clone(make_pipeline(model))[0].background is background and repr(model) == "FrequencyRatio()"
    with pytest.raises(fb.FloodbookError, match="form of X"):
        make_pipeline(StandardScaler(), model).fit(table, labels)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler()], ids=name_of)
@pytest.mark.parametrize(
    "model", [fb.AHP(), fb.FrequencyRatio(), fb.SVM(beliefs=True), fb.Recommended(extent=True), Baseline()], ids=name_of
)
def test_a_background_that_the_pipeline_did_not_scale_is_refused(model, scaler, make_samples, background):
    (table, labels), names = make_samples(200), ["hand", "slope", "x", "y"]
    pipeline = make_pipeline(clone(scaler), clone(model).set_params(background=background[names]))
    with pytest.raises(fb.FloodbookError, match="does not transform `background`"):
        pipeline.set_output(transform="pandas").fit(table[names], labels)
    pipeline[-1].set_params(background=pipeline[0].transform(background[names]))
    pipeline.fit(table[names], labels)


@pytest.mark.filterwarnings("error")
def test_rows_from_a_corner_of_the_area_or_of_rare_floods_are_on_its_scale(make_samples, background):
    table, labels = make_samples(600)
    corner = (table["hand"] < 4).to_numpy()
    fb.FrequencyRatio(background).fit(table[corner], labels[corner])
    fb.FrequencyRatio(background).fit(table.assign(hand=np.where(labels, -5, table["hand"])).round(1), labels)


def test_rows_that_span_little_of_the_area_in_any_factor_are_noted(make_samples, background):
    (table, labels), names = make_samples(200), ["hand", "slope"]
    with pytest.warns(UserWarning, match="on one scale"):
        make_pipeline(FunctionTransformer(np.log1p), fb.FrequencyRatio(background)).fit(table[names], labels)


def test_forests_grown_on_threads_leave_the_warning_filters_alone(make_samples):
    table, labels = make_samples(200)
    forest, interval = fb.TunedTrees(RandomForestClassifier(30), trials=0), sys.getswitchinterval()
    fb.Recommended().fit(table, labels)  # imports may add filters
    sys.setswitchinterval(1e-5)
    try:
        with warnings.catch_warnings(record=True) as heard:
            before = list(warnings.filters)
            for _ in range(5):
                forest.fit(table, labels)
                fb.Recommended().fit(table, labels)
            assert warnings.filters == before
    finally:
        sys.setswitchinterval(interval)
    assert not [each for each in heard if "delayed" in str(each.message)]


@pytest.mark.parametrize("dry", ["non-flood", "Not flooded", "unflooded", "dry"])
def test_a_dry_label_that_sorts_last_is_noted(dry, make_samples):
    table, labels = make_samples(60)
    with pytest.warns(UserWarning, match=f"takes '{dry}' to mean flooded"):
        fb.FrequencyRatio().fit(table, np.where(labels, "Flood", dry))


def test_a_regressor_is_not_told_to_be_calibrated():
    with pytest.raises(fb.FloodbookError, match="Use a classifier"):
        fb.predict_map(RandomForestRegressor(), xr.Dataset())
