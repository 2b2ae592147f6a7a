import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.models import svm
from floodbook.models.compiled import CompiledSvm
from floodbook.models.svm import SVM, platt_scale

pytestmark = pytest.mark.filterwarnings("error")


def library_scores(model, table):
    slope, intercept = model.platt_
    return expit(slope * model.estimator_.decision_function(model.encoder_.transform(table)) + intercept)


@pytest.mark.parametrize("columns", [1, 5, 6, 13])
@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "poly", "degree": 3, "gamma": 0.05},
        {"kernel": "poly", "degree": 5, "gamma": 0.02},
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": 3.0},
        {"kernel": "sigmoid", "coef0": -0.5},
        {"kernel": "sigmoid", "gamma": 30.0},
    ],
)
def test_margins_equal_scikit_learns(parameters, columns):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(700, columns)).astype(np.float32)
    svc = SVC(**{"gamma": 0.1} | parameters).fit(matrix[:150], matrix[:150, 0] > random.logistic(size=150))
    margins = CompiledSvm(svc)(matrix)
    np.testing.assert_allclose(margins, svc.decision_function(matrix), atol=5e-5)
    np.testing.assert_array_equal(CompiledSvm(svc)(matrix[301:304]), margins[301:304])


@pytest.mark.parametrize("beliefs", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf", "sigmoid"])
def test_every_kernel_learns_and_is_calibrated(beliefs, kernel, background, make_samples):
    test, truth = make_samples(2000, seed=1)
    test.loc[:9, ["hand", "aspect", "soil"]] = np.nan
    model = pickle.loads(
        pickle.dumps(clone(SVM(kernel, beliefs=beliefs, background=background)).fit(*make_samples(500)))
    )
    scores = model.predict_proba(test)[:, 1]
    assert isinstance(model.predictor_, CompiledSvm)
    assert ("gamma" in model.parameters_) == (kernel != "linear")
    np.testing.assert_allclose(scores, library_scores(model, test), atol=1e-4)
    assert roc_auc_score(truth, scores) > 0.86
    assert scores[scores > 0.7].mean() == pytest.approx(truth[scores > 0.7].mean(), abs=0.06)


def test_memorised_noise_does_not_make_confident_scores(make_samples):
    table, labels = make_samples(300)[0], np.random.default_rng(0).integers(0, 2, 300)
    scores = SVM(C=1000, gamma=1).fit(table, labels).susceptibility(table)
    assert roc_auc_score(labels, scores) > 0.99
    assert np.abs(scores - 0.5).max() < 0.25


def test_platt_scaling_recovers_a_known_line_and_never_turns_the_ranking_round():
    random = np.random.default_rng(0)
    margins, weights = random.normal(size=20_000), np.ones(20_000)
    labels = (random.random(20_000) < expit(2 * margins - 1)).astype(int)
    assert platt_scale(margins, labels, weights) == pytest.approx((2, -1), abs=0.08)
    assert platt_scale(-margins, labels, weights)[0] > 0


def test_the_folds_best_parameters_are_averaged_and_given_ones_kept(make_samples):
    table, labels = make_samples(300)
    model = SVM(trials=6).fit(table, labels)
    assert model.search_["folds_won"].sum() == 5
    for name in ("C", "gamma"):
        mean = np.prod(model.search_[name] ** (model.search_["folds_won"] / 5))
        assert model.estimator_.get_params()[name] == pytest.approx(mean)
    model.set_params(C=7).fit(table, labels)
    assert model.estimator_.C == 7
    assert "C" not in model.search_


def test_the_polynomials_degree_is_tuned_unless_given(make_samples):
    table = make_samples(400)[0][["hand", "x", "y"]]
    rings = ((table["hand"] - 8).abs() < 3).to_numpy(int)  # which no straight line can part
    model = SVM(trials=8, kernel="polynomial").fit(table, rings)
    search = model.search_
    assert search["degree"].nunique() == 7 and search["auc"][search["degree"] == 1].max() < 0.8 < search["auc"].max()
    assert model.estimator_.degree == round(np.prod(search["degree"] ** (search["folds_won"] / 5))) > 1
    assert "degree" not in model.set_params(degree=2).fit(table, rings).search_


@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_named_gammas_mean_what_they_do_in_scikit_learn(gamma, make_samples):
    table, labels = make_samples(100)
    model = SVM(C=1, gamma=gamma).fit(table, labels)
    matrix = model.encoder_.transform(table)
    expected = SVC(gamma=gamma).fit(matrix, labels).decision_function(matrix)
    np.testing.assert_allclose(model.predictor_(matrix), expected, atol=5e-3)


def test_a_large_sample_is_cut_down_but_keeps_its_prevalence(make_samples, monkeypatch):
    monkeypatch.setattr(svm, "MOST_ROWS", 500)
    table, labels = make_samples(8000)
    labels = labels * (table["hand"] < 2).to_numpy()
    with pytest.warns(FloodbookWarning, match="random 500"):
        model = SVM().fit(table, labels)
    assert model.estimator_.shape_fit_[0] == model.rows_ == 500
    assert model.susceptibility(table).mean() == pytest.approx(labels.mean(), abs=0.02)


def test_a_machine_too_fine_for_float32_is_left_to_scikit_learn(make_samples):
    table, labels = make_samples(100)
    model = SVM(C=1e5, gamma=1e-5).fit(table, labels)
    assert not isinstance(model.predictor_, CompiledSvm)
    np.testing.assert_allclose(model.susceptibility(table), library_scores(model, table))


@pytest.mark.parametrize("floods", [1, 2, 20])
def test_few_floods_and_constant_factors_give_finite_scores(floods, make_samples):
    table, labels = make_samples(40)[0], np.arange(40) < floods
    for training in (table, table * 0):
        assert np.isfinite(SVM(trials=2).fit(training, labels).susceptibility(table)).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernel": "sigmod"}, "Did you mean 'sigmoid'"),
        ({"options": {"tool": 1}}, "Did you mean 'tol'"),
        ({"trials": -1}, "whole number"),
        ({"C": -1}, "cannot be fitted"),
        ({"kernel": "linear", "C": 1e9}, "does not converge"),
    ],
)
def test_mistakes_are_refused(parameters, message, make_samples):
    with pytest.raises(FloodbookError, match=message):
        SVM(**parameters).fit(*make_samples(100))


def test_a_stand_in_is_the_tuned_machine_without_its_search(make_samples):
    table, labels = make_samples(200)
    model = SVM(beliefs=True, trials=3, kernel="polynomial").fit(table, labels)
    other = model.stand_in().fit(table, labels)
    assert other.search_.empty and other.parameters_ == model.parameters_
    np.testing.assert_array_equal(other.estimator_.dual_coef_, model.estimator_.dual_coef_)
