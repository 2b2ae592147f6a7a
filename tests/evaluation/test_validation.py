from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import floodbook as fb
from floodbook.confusion import Confusion
from floodbook.evaluation.scores import POINT_METRICS, SAMPLE_METRICS
from floodbook.evaluation.validation import final_fits, final_scores, fit_split, fold_tests, held_in, summary
from floodbook.messages import FloodbookError
from floodbook.sampling.splits import Split, is_extent, rows_of, unlabelled_split
from floodbook.workflow.study.models import MODELS, build_model, training_design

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
    "stacking": {"of": ["logistic", "hand"], "folds": 2},
    "recommended": {},
}
NAMES = MODELS["recommended"].extra_factors


def noise(random, width, shape=(120, 120)):
    field = ndimage.gaussian_filter(random.normal(size=shape), width, mode="wrap")
    return field / field.std()


def validated(area, name, given=None, *, points=None, cells=None, splits=None, **built):
    """The fits of one of a study's models; the area's own tables and splits unless others are given."""
    points, cells = area.points if points is None else points, area.cells if cells is None else cells
    model = build_model(name, given or {}, background=area.background, extent=is_extent(cells), seed=area.seed, **built)
    settings = {
        "background": area.background,
        "train_on": {name: training_design(name, given or {})},
        "seed": area.seed,
    }
    return fb.validate({name: model}, points, cells, splits or area.splits, **settings)


def as_points(cells):
    cells = cells.copy()
    cells.attrs["record"] = "points"
    return cells


@pytest.fixture(scope="module")
def area(make_area, valley):
    random = np.random.default_rng(0)
    return make_area(valley[0], {name: noise(random, 2, valley[0].shape) for name in NAMES} | valley[1])


@pytest.fixture(scope="module")
def noise_areas(make_area):
    areas = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        factors = {
            name: noise(random, width) for name, width in zip(NAMES, np.resize([0, 3, 6, 12], len(NAMES)), strict=True)
        }
        sampling = {"points": 600, "cells": 1500, "folds": 3}
        areas.append(make_area((noise(random, 3) > 0.9).astype(int), factors, seed=seed, sampling=sampling))
    return areas


def test_every_family_is_covered():
    assert {MODELS[name].family for name in FAMILIES} == {model.family for model in MODELS.values()}


@pytest.mark.parametrize("name", FAMILIES)
def test_noise_scores_a_half_on_the_spatial_split(noise_areas, name):
    scores = [summary(validated(area, name, FAMILIES[name]), area.cells).loc[name] for area in noise_areas]
    assert np.mean([own.spatial_auc for own in scores]) == pytest.approx(0.5, abs=0.07)
    if name in ("svm_rbf", "random_forest", "recommended"):
        assert np.mean([own.random_auc for own in scores]) > 0.7


def test_two_or_three_broad_patches_lose_most_of_their_flattery(make_area):
    """Some is left, since a patch has to lie in several folds."""
    scores = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        factors = {f"noise {index}": noise(random, 10) for index in range(6)}
        area = make_area((noise(random, 10) > 1).astype(int), factors, seed=seed, sampling={"points": 600})
        fits = fb.validate({"nearest": KNeighborsClassifier()}, area.points, area.cells, area.splits)
        scores.append(summary(fits, area.cells).iloc[0])
    assert min(own.random_auc for own in scores) > 0.9
    assert np.mean([own.spatial_auc for own in scores]) < 0.67


def only_training_labels(area, split):
    """The points and cells with the label of every row that does not train in this split flipped."""
    tables = {}
    for design, table in {"points": area.points, "cells": area.cells}.items():
        trains = np.isin(np.arange(len(table)), split.training[design])
        tables[design] = table.assign(flooded=np.where(trains, table.flooded, 1 - table.flooded))
    return tables


@pytest.mark.parametrize("name", FAMILIES)
def test_test_labels_reach_no_fit_or_cut_off(area, name):
    for split in area.splits[1:3]:
        fit, blind = (
            validated(area, name, FAMILIES[name], splits=[split], tuning_trials=2 * (name == "svm_rbf"), **tables)[
                name
            ][split.name]
            for tables in ({}, only_training_labels(area, split))
        )
        assert fit.cutoff == blind.cutoff
        np.testing.assert_equal(fit.scores, blind.scores)
    table = rows_of(area.cells, split.tests["spatial"])[0]
    np.testing.assert_array_equal(fit.predict(table[table.columns[::-1]]), fit.scores["spatial"])


def test_test_labels_reach_no_screening(area):
    from floodbook.workflow.steps.samples import screen_splits

    screen = fb.FactorScreen(correlation=0.7, vif=5, gain_ratio=0.02)
    for split in area.splits[1:3]:
        seen, blind = (
            screen_splits(screen, points, [split])[split.name]
            for points in (area.points, only_training_labels(area, split)["points"])
        )
        assert seen.table_.equals(blind.table_)
        assert len(seen.kept_) < len(area.predictors)


def test_the_mapped_fit_has_every_row_and_gives_no_held_out_score(area):
    fits = fb.validate({"logistic": fb.Logistic()}, area.points, area.cells, area.splits)
    mapped, tested = final_fits(fits)["logistic"], fits["logistic"]["random"]
    whole = fb.Logistic().fit(area.points[mapped.factors], area.points.flooded)
    np.testing.assert_allclose(mapped.predict(area.cells), whole.susceptibility(area.cells), atol=1e-4)
    assert not mapped.scores and mapped.mark != tested.mark
    at_test = final_scores({"logistic": tested}, area.cells, area.background)[1]["logistic"]
    np.testing.assert_array_equal(at_test, tested.predict(area.cells.query("split == 'test' and flooded == 1")))
    with pytest.raises(fb.FloodbookError, match="have seen these test floods"):
        final_scores(final_fits(fits), area.cells, area.background)


def test_a_model_gets_the_splits_factors_and_its_own_but_none_that_is_barred(area):
    split = replace(area.splits[0], factors=["slope", "distance_to_river"])

    def factors(name, split):
        return final_fits(validated(area, name, splits=[split]))[name].factors

    assert factors("logistic", split) == ["slope", "distance_to_river"]
    assert factors("hand", split.without(["hand"])) == ["hand"]
    assert {"elevation", "river_height"} <= set(factors("recommended", split))
    assert "elevation" not in factors("recommended", split.without(["elevation"]))
    with pytest.raises(FloodbookError, match="Did you mean 'slope'"):
        factors("logistic", replace(split, factors=["slop"]))


def test_pooled_scores_match_scikit_learn_and_a_classifier_of_your_own_works(area):
    models = {"logistic": fb.Logistic(), "bayes": GaussianNB()}
    fits = fb.validate(models, area.points, area.cells, area.splits)
    tests = fb.held_out(fits, area.cells) | {"train": held_in(fits, area.points, area.cells)[0]}
    metrics = fb.score_table(tests, 20).query("metric == 'auc'").set_index(["model", "split"]).value
    for name, own in fits.items():
        folds = fold_tests(own, area.cells)
        assert len({id(estimator) for estimator, _, _ in folds}) == 5
        scores = np.concatenate([estimator.predict_proba(table)[:, 1] for estimator, table, _ in folds])
        expected = roc_auc_score(np.concatenate([flooded for _, _, flooded in folds]), scores.astype(np.float32))
        assert metrics[name, "spatial"] == pytest.approx(expected)
        assert min(metrics[name, split] for split in ("train", "random", "spatial")) > 0.9
    assert not any(name.endswith("_") for model in models.values() for name in vars(model))


def test_a_script_needs_only_its_samples_and_gets_what_scikit_learn_does(area):
    samples = fb.sample(area.factors[["hand", "slope"]], area.flood, 300)
    for folds, test in ((fb.SpatialFolds(samples), "spatial"), (StratifiedKFold(3), "random")):
        fits = fb.validate({"logistic": fb.Logistic()}, samples, splits=folds)
        X, y = samples[["hand", "slope"]], samples.flooded
        expected = cross_val_predict(fb.Logistic(), X, y, cv=folds, method="predict_proba")[:, 1]
        order, pooled = np.concatenate([rows for _, rows in folds.split(X, y)]), fb.held_out(fits, samples)
        np.testing.assert_allclose(pooled[test].scores.logistic, expected[order], atol=1e-6)
        assert set(fb.score_table(pooled, 20).metric) == {*POINT_METRICS, *SAMPLE_METRICS}
        assert list(summary(fits, samples)) == [f"{test}_auc", f"{test}_tss"]
    assert len(final_fits(fits)["logistic"].split.training["points"]) == 300
    with pytest.raises(FloodbookError, match="different rows"):
        fb.held_out(fits | fb.validate({"ebf": fb.EvidentialBelief()}, samples), samples)


def test_mistaken_calls_are_refused(area):
    with pytest.raises(FloodbookError, match="Give each model a name"):
        fb.validate(fb.Logistic(), area.points)
    with pytest.raises(FloodbookError, match="A splitter divides one table"):
        fb.validate({"logistic": fb.Logistic()}, area.points, area.cells)
    with pytest.raises(FloodbookError, match="Did you mean 'cells'"):
        fb.validate({"logistic": fb.Logistic()}, area.points, area.cells, area.splits, train_on={"logistic": "cell"})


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
def test_a_cut_off_is_nearly_the_best_on_unseen_cells(area, model, extent):
    """With the points as the only cells, a cut-off from the memoriser's own rows would be 0.5, and call nothing."""
    points, cells, split = area.points, area.cells, replace(area.splits[1], factors=["hand", "slope"])
    if not extent:
        trained, tested = points.iloc[split.training["points"]], as_points(cells.iloc[split.tests["random"]])
        points = cells = pd.concat([trained, tested])
        rows = np.arange(len(trained))
        split = Split(
            "random", {"points": rows, "cells": rows}, {"random": np.arange(len(rows), len(cells))}, split.factors
        )
    if model == "memoriser":
        fit = fit_split(Memoriser(), points, cells, split, background=area.background)
    else:
        fit = validated(area, model, points=points, cells=cells, splits=[split])[model]["random"]
    flooded, scores = rows_of(cells, split.tests["random"])[1], fit.scores["random"]
    reached = getattr(Confusion.at(flooded, scores, np.append(fit.cutoff, scores)), "csi" if extent else "tss")
    assert reached[0] > 0.88 * reached.max()


def test_gaps_that_follow_the_flood_tell_a_model_nothing(make_area):
    random = np.random.default_rng(0)
    labels = (noise(random, 3) > 0.5).astype(int)
    holed = np.where((labels == 1) & (random.random(labels.shape) < 0.7), np.nan, noise(random, 0))
    area = make_area(labels, {"holed": holed}, sampling={"points": 1000, "folds": 3})
    assert summary(validated(area, "lightgbm"), area.cells).spatial_auc.item() == pytest.approx(0.5, abs=0.12)


def test_balanced_points_are_scored_without_a_prevalence_on_every_split(area):
    fits, cells = validated(area, "logistic"), as_points(area.cells)
    assert set(fb.score_table(fb.held_out(fits, cells), 20).metric) == {*POINT_METRICS, *SAMPLE_METRICS}
    assert [own.extent for own in held_in(fits, area.points, area.cells)] == [False]
    assert list(summary(fits, cells)) == ["random_auc", "spatial_auc", "random_tss", "spatial_tss"]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("ann", {"members": 2, "train_on": "cells", "smote": True}),
        ("lightgbm", {"n_estimators": 20, "train_on": "cells", "class_weight": "balanced"}),
        ("logistic", {}),
    ],
)
def test_probabilities_add_up_to_the_floods_however_training_was_skewed(make_area, name, given):
    from floodbook.workflow.steps.evaluation import probabilities

    random = np.random.default_rng(0)
    hand = noise(random, 1)
    labels = (hand + random.normal(size=hand.shape) < -2.2).astype(int)
    area = make_area(labels, {"hand": hand}, sampling={"points": 600, "cells": 4000, "folds": 2})
    fits = validated(area, name, given)
    spatial = fb.held_out(fits, area.cells)["spatial"]
    assert spatial.scores[name].mean() > 2 * labels.mean()
    assert probabilities(fits, spatial, area.cells, 0).scores[name].mean() == pytest.approx(labels.mean(), rel=0.2)


def test_a_number_is_so_many_spatial_folds_and_other_rows_are_not_pooled(make_area, valley):
    area = make_area(*valley)
    samples = fb.sample(area.factors, area.flood, 200)
    fits = fb.validate({"logistic": fb.Logistic()}, samples, splits=3)
    assert list(fits["logistic"]) == ["all", "fold 1", "fold 2", "fold 3"]
    assert list(fb.held_out(fits, samples.copy())) == ["spatial"]
    for other in (samples.sort_values("x"), samples[:100]):
        with pytest.raises(FloodbookError, match="not in the same order"):
            fb.held_out(fits, other)


def test_unlabelled_rows_fit_only_the_models_that_need_no_labels(area):
    rows, splits = area.background, [unlabelled_split(area.background, area.predictors)]
    fit = fb.validate({"ahp": fb.AHP()}, rows, rows, splits, background=rows)["ahp"]["all"]
    assert np.allclose(fit.predict(rows), fb.AHP().fit(rows[area.predictors]).susceptibility(rows)) and not fit.scores
    for learner in fb.Logistic(), GaussianNB():
        with pytest.raises(FloodbookError, match=f"{type(learner).__name__} learns from a record of floods"):
            fb.validate({"learner": learner}, rows, rows, splits)
