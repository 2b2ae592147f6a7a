from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from floodbook.confusion import Confusion
from floodbook.evaluation.scores import POINT_METRICS
from floodbook.sampling.folds import Split
from floodbook.workflow.steps.evaluation import probabilities
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.schema import Screening

FAMILIES = {
    "hand": {},
    "entropy": {},
    "logistic": {},
    "ann": {"members": 2},
    "ebf": {},
    "svm_rbf": {},
    "ebf_svm_rbf": {},
    "random_forest": {"n_estimators": 10},
    "lightgbm": {"n_estimators": 20},
    "catboost": {"iterations": 20},
    "recommended": {},
}
NAMES = ["hand", *MODELS["recommended"].extra_factors]


def noise(random, width, shape=(120, 120)):
    field = ndimage.gaussian_filter(random.normal(size=shape), width, mode="wrap")
    return field / field.std()


@pytest.fixture(scope="module")
def trial(make_area, valley):
    random = np.random.default_rng(0)
    return make_area(valley[0], {name: noise(random, 2, valley[0].shape) for name in NAMES} | valley[1]).trial


@pytest.fixture(scope="module")
def noise_trials(make_area):
    trials = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        factors = {
            name: noise(random, width) for name, width in zip(NAMES, np.resize([0, 3, 6, 12], len(NAMES)), strict=True)
        }
        sampling = {"points": 600, "cells": 1500, "folds": 3}
        trials.append(make_area((noise(random, 3) > 0.9).astype(int), factors, seed=seed, sampling=sampling).trial)
    return trials


def test_every_family_is_covered():
    assert {MODELS[name].family for name in FAMILIES} == {model.family for model in MODELS.values()}


@pytest.mark.parametrize("name", FAMILIES)
def test_noise_scores_a_half_on_the_spatial_split(noise_trials, name):
    scores = [trial.summary(trial.validate({name: FAMILIES[name]})).loc[name] for trial in noise_trials]
    assert np.mean([own.spatial_auc for own in scores]) == pytest.approx(0.5, abs=0.07)
    if name in ("svm_rbf", "random_forest", "recommended"):
        assert min(own.random_auc for own in scores) > 0.7


def test_two_or_three_broad_patches_lose_most_of_their_flattery(make_area):
    """Some is left, since a patch has to lie in several folds."""
    scores = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        factors = {f"noise {index}": noise(random, 10) for index in range(6)}
        trial = make_area((noise(random, 10) > 1).astype(int), factors, seed=seed, sampling={"points": 600}).trial
        scores.append(trial.summary(trial.validate({"nearest": KNeighborsClassifier()})).iloc[0])
    assert min(own.random_auc for own in scores) > 0.9
    assert np.mean([own.spatial_auc for own in scores]) < 0.67


def only_training_labels(trial, split):
    """The trial with the label of every row that does not train in this split flipped."""
    tables = {}
    for design, table in trial.tables.items():
        trains = np.isin(np.arange(len(table)), split.training[design])
        tables[design] = table.assign(flooded=np.where(trains, table.flooded, 1 - table.flooded))
    return replace(trial, tables=tables, splits=[split])


@pytest.mark.parametrize("name", FAMILIES)
def test_test_labels_reach_no_fit_or_cut_off(trial, name):
    tuned = replace(trial, context=replace(trial.context, tuning_trials=2 * (name == "svm_rbf")))
    for split in trial.splits[:2]:
        fit, blind = (own.fit(name, FAMILIES[name], split) for own in (tuned, only_training_labels(tuned, split)))
        assert fit.cutoff == blind.cutoff
        np.testing.assert_equal(fit.scores, blind.scores)
    table = trial.rows("cells", split.tests["spatial"])[0]
    np.testing.assert_array_equal(fit.predict(table[table.columns[::-1]]), fit.scores["spatial"])


def test_test_labels_reach_no_screening(trial):
    settings = Screening(correlation=0.7, vif=5, gain_ratio=0.02)
    for split in trial.splits[:2]:
        seen = replace(trial, splits=[split]).screen(settings)[split.name]
        blind = only_training_labels(trial, split).screen(settings)[split.name]
        assert seen.table.equals(blind.table)
        assert len(seen.kept) < len(trial.context.predictors)
        assert trial.keeping({split.name: seen}).context_of(split).predictors == tuple(seen.kept)


def test_pooled_scores_match_scikit_learn_and_a_classifier_of_your_own_works(trial):
    fits = trial.validate({"logistic": {}, "bayes": GaussianNB()})
    metrics = trial.metrics(fits, 20).query("metric == 'auc'").set_index(["model", "split"]).value
    for name, own in fits.items():
        folds = trial.folds(own)
        assert len({id(estimator) for estimator, _, _ in folds}) == 5
        scores = np.concatenate([estimator.predict_proba(table)[:, 1] for estimator, table, _ in folds])
        expected = roc_auc_score(np.concatenate([flooded for _, _, flooded in folds]), scores.astype(np.float32))
        assert metrics[name, "spatial"] == pytest.approx(expected)
        assert min(metrics[name, split] for split in ("train", "random", "spatial")) > 0.9


class Memoriser(ClassifierMixin, BaseEstimator):
    """Knows its training rows by heart, with scores beyond any that it gives to a row that it has not seen."""

    def fit(self, X, y):
        self.line_, self.nearest_ = LogisticRegression().fit(X, y), KNeighborsClassifier(1).fit(X, y)
        return self

    def predict_proba(self, X):
        seen = self.nearest_.kneighbors(X)[0] == 0
        score = np.where(seen[:, 0], self.nearest_.predict(X), 0.1 + 0.2 * self.line_.predict_proba(X)[:, 1])
        return np.column_stack([1 - score, score])


@pytest.mark.parametrize("extent", [True, False])
@pytest.mark.parametrize("model", ["hand", "logistic", "recommended", "memoriser"])
def test_a_cut_off_is_nearly_the_best_on_unseen_cells(trial, model, extent):
    """With the points as the only cells, a cut-off from the memoriser's own rows would be 0.5, and call nothing."""
    trial = replace(trial, context=replace(trial.context, extent=extent).only(["hand", "slope"]))
    if not extent:
        tested = trial.tables["cells"].iloc[trial.final.tests["random"]]
        points = trial.tables["points"].iloc[trial.final.training["points"]]
        table, rows = pd.concat([points, tested]), np.arange(len(points))
        split = Split("random", {"points": rows, "cells": rows}, {"random": np.arange(len(points), len(table))})
        trial = replace(trial, tables={"points": table, "cells": table}, splits=[split])
    fit = trial.fit(model, Memoriser() if model == "memoriser" else {}, trial.final)
    flooded, scores = trial.rows("cells", trial.final.tests["random"])[1], fit.scores["random"]
    reached = getattr(Confusion.at(flooded, scores, np.append(fit.cutoff, scores)), "csi" if extent else "tss")
    assert reached[0] > 0.88 * reached.max()


def test_gaps_that_follow_the_flood_tell_a_model_nothing(make_area):
    random = np.random.default_rng(0)
    labels = (noise(random, 3) > 0.5).astype(int)
    holed = np.where((labels == 1) & (random.random(labels.shape) < 0.7), np.nan, noise(random, 0))
    trial = make_area(labels, {"holed": holed}, sampling={"points": 1000, "folds": 3}).trial
    assert trial.summary(trial.validate({"lightgbm": {}})).spatial_auc.item() == pytest.approx(0.5, abs=0.12)


def test_balanced_points_are_scored_without_a_prevalence_on_every_split(trial):
    points = replace(trial, context=replace(trial.context, extent=False))
    fits = trial.validate({"logistic": {}})
    assert set(points.metrics(fits, 20).metric) == set(POINT_METRICS)
    assert set(trial.metrics(fits, 20).query("split == 'train'").metric) == set(POINT_METRICS)
    assert list(points.summary(fits)) == ["random_auc", "spatial_auc", "random_tss", "spatial_tss"]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("ann", {"members": 2, "train_on": "cells", "smote": True}),
        ("lightgbm", {"n_estimators": 20, "train_on": "cells", "class_weight": "balanced"}),
        ("logistic", {}),
    ],
)
def test_probabilities_add_up_to_the_floods_however_training_was_skewed(make_area, name, given):
    random = np.random.default_rng(0)
    hand = noise(random, 1)
    labels = (hand + random.normal(size=hand.shape) < -2.2).astype(int)
    trial = make_area(labels, {"hand": hand}, sampling={"points": 600, "cells": 4000, "folds": 2}).trial
    fits = trial.validate({name: given})
    chances = probabilities(trial, fits)
    assert trial.held_out(fits)["spatial"].scores[name].mean() > 2 * labels.mean()
    assert chances.scores[name].mean() == pytest.approx(labels.mean(), rel=0.2)
