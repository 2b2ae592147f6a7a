from dataclasses import replace

import numpy as np
import pytest

from floodbook.evaluation import experiments
from floodbook.evaluation.validation import Trial
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.study import Study


@pytest.fixture(scope="module")
def trial(make_area, valley):
    return make_area(valley[0], {name: valley[1][name] for name in ("hand", "slope")}, sampling={"folds": 3}).trial


def test_every_variant_and_repeat_has_the_same_test_cells_and_trains_on_none(trial, monkeypatch):
    seen, fit = [], Trial.fit
    monkeypatch.setattr(experiments, "TEST_CELLS", 500)
    monkeypatch.setattr(Trial, "fit", lambda own, *job: seen.append(job[-1]) or fit(own, *job))
    with pytest.warns(FloodbookWarning, match="140 training points"):
        variants = experiments.size_variants(trial, [20, 60, 500, 900])
    assert list(variants) == ["20 points", "60 points", "140 points"]
    outcome = experiments.run_experiment(variants, {"logistic": {}}, 2)
    for original in trial.splits:
        splits = [split for split in seen if split.name == original.name]
        assert len({rows.tobytes() for split in splits for rows in split.tests.values()}) == 1
        assert all(
            set(split.training[design]) <= set(rows) for split in splits for design, rows in original.training.items()
        )
    finals = [split.training["points"] for split in seen if split.name == "random"]
    assert sorted(map(len, finals)) == [20, 20, 60, 60, 140, 140]
    assert all(trial.rows("points", rows)[1].mean() == 0.5 for rows in finals)
    summary = outcome.summary().set_index(["variant", "split"])
    assert len(summary) == 6
    assert summary.auc_sd["20 points", "spatial"] > 0
    assert outcome.scores.equals(experiments.run_experiment(variants, {"logistic": {}}, 2).scores)


def test_designs_override_a_models_own(trial):
    outcome = experiments.run_experiment(experiments.design_variants(trial, 40), {"logistic": {"train_on": "cells"}}, 1)
    assert {variant: fit.design for (variant, _), fit in outcome.fits.items()} == {
        "all cells": "cells",
        "40 points": "points",
    }


def test_the_jackknife_finds_the_factor_that_matters(trial):
    trial = replace(trial, kept={split.name: ["hand", "slope"] for split in trial.splits})
    scores = experiments.run_experiment(experiments.jackknife_variants(trial), {"logistic": {}}, 1).scores
    auc = scores.query("split == 'spatial'").set_index("variant").auc
    np.testing.assert_allclose(auc[["all factors", "without slope", "without hand"]], [1, 1, 0.5], atol=0.07)
    with pytest.raises(FloodbookError, match="two factors"):
        experiments.jackknife_variants(replace(trial, context=trial.context.without(["slope"])))


def test_groups_that_come_to_the_same_are_run_once(trial):
    with pytest.warns(FloodbookWarning, match="'no snow' is the same as 'all'"):
        trials = experiments.group_trials(trial, {"all": [], "no snow": ["snow"], "flat": ["slope"]})
    assert {name: own.context.predictors for name, own in trials.items()} == {
        "all": ("hand", "slope"),
        "flat": ("hand",),
    }


def test_the_plan_defaults_to_the_first_trained_model():
    settings, models = experiments.plan(Study(dem="d", models=["ahp", "ebf", "ann"], experiments={}))
    assert (list(models), settings.jackknife, bool(settings.sizes)) == (["ebf"], True, True)
    settings, models = experiments.plan(
        Study(dem="d", models=["ahp", "ebf"], experiments={"models": "all", "sizes": [50]})
    )
    assert (list(models), settings.jackknife) == (["ahp", "ebf"], False)


def test_points_get_no_score_that_needs_the_share_of_floods(trial):
    variants = experiments.design_variants(replace(trial, context=replace(trial.context, extent=False)), 40)
    summary = experiments.run_experiment(variants, {"logistic": {}}, 1).summary()
    assert list(variants) == ["the whole record", "40 points"]
    assert [name for name in summary.columns[3:] if not name.endswith("_sd")] == ["auc", "tss", "balanced_accuracy"]
