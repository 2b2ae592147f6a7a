import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import floodbook as fb
from floodbook.evaluation import experiments
from floodbook.evaluation.validation import fit_split
from floodbook.messages import FloodbookError, FloodbookWarning


@pytest.fixture(scope="module")
def area(make_area, valley):
    return make_area(valley[0], {name: valley[1][name] for name in ("hand", "slope")}, sampling={"folds": 3})


def run(variants, cells, repeats=1, **settings):
    return experiments.run_experiment(variants, {"logistic": fb.Logistic()}, cells, repeats=repeats, **settings)


def test_every_variant_and_repeat_has_the_same_test_cells_and_trains_on_none(area, monkeypatch):
    seen = []
    monkeypatch.setattr(experiments, "TEST_CELLS", 500)
    monkeypatch.setattr(experiments, "fit_split", lambda *job, **rest: seen.append(job[-1]) or fit_split(*job, **rest))
    with pytest.warns(FloodbookWarning, match="140 training points"):
        variants = experiments.size_variants(area.points, area.splits, [20, 60, 500, 900])
    assert list(variants) == ["20 points", "60 points", "140 points"]
    outcome = run(variants, area.cells, 2)
    for original in area.splits:
        splits = [split for split in seen if split.name == original.name]
        assert len({rows.tobytes() for split in splits for rows in split.tests.values()}) == 1
        assert all(
            set(split.training[design]) <= set(rows) for split in splits for design, rows in original.training.items()
        )
    finals = [split.training["points"] for split in seen if split.name == "random"]
    assert sorted(map(len, finals)) == [20, 20, 60, 60, 140, 140]
    assert all(area.points.flooded.iloc[rows].mean() == 0.5 for rows in finals)
    summary = outcome.summary().set_index(["variant", "split"])
    assert len(summary) == 6
    assert summary.auc_sd["20 points", "spatial"] > 0
    assert outcome.scores.equals(run(variants, area.cells, 2).scores)


@pytest.mark.parametrize("seed", [None, 7])
def test_each_repeat_has_a_seed_of_its_own(area, monkeypatch, seed):
    monkeypatch.setattr(experiments, "REDRAWN", 1)
    variants, models = (
        {"all": experiments.Variant(area.points, area.splits)},
        {"trees": ExtraTreesClassifier(3, random_state=seed)},
    )
    scores = experiments.run_experiment(variants, models, area.cells, repeats=3).scores
    assert scores.auc.nunique() == 6


def test_designs_override_a_models_own(area):
    variants = experiments.design_variants(area.points, area.cells, area.splits, 40)
    fits = run(variants, area.cells, train_on={"logistic": "cells"}).fits_of("logistic")
    assert {variant: fit.design for variant, fit in fits.items()} == {"all cells": "cells", "40 points": "points"}
    assert not len(fits["40 points"].split.training["cells"])
    maps = experiments.class_maps(fits, area.factors)
    assert maps["all cells"].equals(fb.classify_map(fb.predict_map(fits["all cells"].estimator, area.factors)))


def test_the_jackknife_finds_the_factor_that_matters(area):
    scores = run(experiments.jackknife_variants(area.points, area.splits), area.cells).scores
    auc = scores.query("split == 'spatial'").set_index("variant").auc
    np.testing.assert_allclose(auc[["all factors", "without slope", "without hand"]], [1, 1, 0.5], atol=0.07)
    with pytest.raises(FloodbookError, match="two factors"):
        experiments.jackknife_variants(area.points, [split.without(["slope"]) for split in area.splits])


def test_groups_that_come_to_the_same_are_run_once(area):
    groups = {"all": [], "no snow": ["snow"], "flat": ["slope"]}
    with pytest.warns(FloodbookWarning, match="'no snow' is the same as 'all'"):
        variants = experiments.group_variants(area.points, area.splits, groups)
    assert {name: own.splits[1].factors for name, own in variants.items()} == {
        "all": ["hand", "slope"],
        "flat": ["hand"],
    }


def test_the_plan_defaults_to_the_first_trained_model():
    from floodbook.workflow.steps.experiments import planned_experiments
    from floodbook.workflow.study import Study

    settings, models = planned_experiments(Study(dem="d", models=["ahp", "ebf", "ann"], experiments={}))
    assert (models, settings.jackknife, bool(settings.sizes)) == (["ebf"], True, True)
    study = Study(dem="d", models=["ahp", "ebf"], experiments={"models": "all", "sizes": [50]})
    settings, models = planned_experiments(study)
    assert (models, settings.jackknife) == (["ahp", "ebf"], False)


def test_points_get_no_score_that_needs_the_share_of_floods(area):
    cells = area.cells.copy()
    cells.attrs["record"] = "points"
    variants = experiments.design_variants(area.points, cells, area.splits, 40)
    summary = run(variants, cells).summary()
    assert list(variants) == ["the whole record", "40 points"]
    assert [name for name in summary.columns[3:] if not name.endswith("_sd")] == ["auc", "tss", "balanced_accuracy"]
