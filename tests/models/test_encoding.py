import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

from floodbook.messages import FloodbookError
from floodbook.models.encoding import MOST_CLASSES, Encoded, FactorEncoder

pytestmark = pytest.mark.filterwarnings("error")


def test_columns_are_named_and_traced_to_their_factors(make_samples):
    table, _ = make_samples(500)
    encoder = FactorEncoder().fit(table)
    assert encoder.columns_[3:] == [
        *("aspect_sine", "aspect_cosine", "aspect_flat"),
        *("soil: sand", "soil: clay", "soil: loam"),
    ]
    assert encoder.sources_ == ["hand", "slope", "upslope_area", *["aspect"] * 3, *["soil"] * 3]
    matrix = encoder.transform(table[table.columns[::-1]])
    assert matrix.dtype == np.float32
    np.testing.assert_array_equal(matrix[:, :3], table[["hand", "slope", "upslope_area"]])


@pytest.mark.parametrize(("scaling", "scaler"), [("standard", StandardScaler), ("range", MinMaxScaler)])
def test_scaling_is_scikit_learns_on_the_training_rows(make_samples, scaling, scaler):
    train, test = (make_samples(300, seed)[0][["slope"]].clip(upper=20) for seed in (0, 1))
    matrix = FactorEncoder(scaling).fit(train).transform(test + 2)
    np.testing.assert_allclose(matrix, scaler().fit(train).transform(test + 2), atol=1e-5)


def test_directions_wrap_and_flat_land_has_none(make_samples):
    table = make_samples(4)[0].assign(aspect=[0, 360, 90, -1])
    matrix = FactorEncoder("standard").fit_transform(table[["aspect"]])
    np.testing.assert_allclose(matrix, [[0, 1, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_gaps_take_medians_and_unseen_classes_are_neutral(make_samples, gap):
    table, _ = make_samples(301)
    encoder = FactorEncoder().fit(table)
    training = encoder.transform(table)
    expected = np.r_[np.median(training[:, :3], axis=0), training[:, 3:].mean(axis=0)]
    gaps = (table[:2] * gap).assign(soil=[gap, 25])
    np.testing.assert_allclose(encoder.transform(gaps), [expected, expected], atol=1e-6)


def test_class_codes_do_not_matter_however_many(make_samples):
    random = np.random.default_rng(0)
    table, codes = make_samples(1000)[0], random.integers(0, 400, 1000)
    first, second = (
        FactorEncoder().fit_transform(table[["soil"]].assign(soil=soil))
        for soil in (codes, random.permutation(400)[codes] * 7)
    )
    assert first.shape[1] == MOST_CLASSES
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("scaling", [None, "standard", "range"])
@pytest.mark.parametrize("value", [np.nan, 0, 7.3])
def test_constant_and_empty_factors_give_finite_columns(make_samples, scaling, value):
    table, _ = make_samples(50)
    encoder = FactorEncoder(scaling).fit(table * 0 + value)
    matrix = encoder.transform(table)
    assert np.isfinite(matrix).all()
    assert scaling is None or np.abs(matrix).max() <= 1


def test_an_outlier_or_a_long_tail_does_not_squash_the_rest(make_samples):
    table, _ = make_samples(500)
    table.loc[0, "hand"] = 1e9
    matrix = FactorEncoder("standard").fit_transform(table[["hand", "upslope_area"]])
    assert (np.subtract(*np.quantile(matrix, [0.75, 0.25], axis=0)) > 1).all()
    assert np.abs(matrix).max() < 10
    assert (np.diff(matrix[np.argsort(table["upslope_area"]), 1]) >= 0).all()


def test_no_factors_are_refused(make_samples):
    with pytest.raises(FloodbookError, match="no factor"):
        FactorEncoder().fit(make_samples(10)[0][["x", "y"]])


@pytest.mark.parametrize("estimator", [LogisticRegression(), ExtraTreesClassifier(20, min_samples_leaf=3)])
def test_any_classifier_becomes_a_seeded_model(make_samples, estimator):
    (train, labels), (test, truth) = make_samples(400), make_samples(400, seed=1)
    model = Encoded(estimator)
    first, second = (clone(model).fit(train, labels).predict_proba(test) for _ in range(2))
    assert roc_auc_score(truth, first[:, 1]) > 0.85
    np.testing.assert_array_equal(first, second)


def test_a_classifier_without_probabilities_is_refused(make_samples):
    with pytest.raises(FloodbookError, match="CalibratedClassifierCV"):
        Encoded(LinearSVC()).fit(*make_samples(50))


def test_gaps_that_follow_the_label_teach_a_pipeline_nothing(make_samples):
    table, labels = make_samples(600)
    cloudy = table[["slope"]].assign(slope=np.where(labels, np.nan, table["aspect"]))
    filled = FactorEncoder().fit_transform(cloudy)[:, 0]
    assert (
        np.isin(filled, cloudy["slope"]).all()
        and abs(roc_auc_score(labels, abs(filled - np.median(filled))) - 0.5) < 0.08
    )


def test_an_unknown_scaling_is_refused(make_samples):
    with pytest.raises(FloodbookError, match="'standard', 'range' or None"):
        FactorEncoder("normal").fit(make_samples(10)[0])
