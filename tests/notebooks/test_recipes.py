"""The five published studies on a small simulated valley, with smaller budgets than their own."""

import html

import numpy as np
import pytest

from floodbook.breaks import class_breaks, classify
from floodbook.runs import run_study
from floodbook.workflow.study.papers import paper_of

SMALLER = {"sampling": {"points": 300, "folds": 2, "cells": 3000}, "evaluation": {"bootstrap": 20, "baselines": False}}
ONCE = {"experiments.repeats": 1}
CLASSES = {"brisbane": "quantile", "nigeria": "quantile", "vietnam": "natural"}
RECIPES = {
    "ontario": (
        ONCE | {"models.ann.members": 4, "experiments.design_points": 100, "transfer.watersheds": 2},
        ["weights", "ann_importance", "thresholds", "experiment_designs", "transfer", "transfer_points"],
    ),
    "canada": (
        ONCE | {"models.random_forest.n_estimators": 30, "experiments.groups": {"dry": ["rainfall"], "all": []}},
        ["vsurf", "experiment_groups"],
    ),
    "brisbane": (ONCE | {"tuning_trials": 2}, ["ebf_classes", "rates", "jackknife", "svm_parameters"]),
    "nigeria": ({}, ["pearson", "logistic_coefficients", "ann_importance", "ann_factor_shares"]),
    "vietnam": (
        ONCE | {"tuning_trials": 2, "experiments.sizes": [30, 200], "inundation.hours": 1},
        ["spearman", "confusion", "experiment_sizes", "experiment_sizes_classes"],
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_makes_its_papers_results(recipe, make_valley, raster, tmp_path):
    overrides, tables = RECIPES[recipe]
    if recipe == "canada":
        overrides = overrides | {"factors": ["elevation", "slope", "tpi", "twi", "distance_to_river", "rainfall"]}
    run = run_study(make_valley(tmp_path / "valley"), tmp_path, recipe, SMALLER | overrides)
    assert run.folder.name == f"valley-{recipe}"
    assert all(len(run.table(name)) for name in tables)
    assert run.table("ranking").set_index("model").auc[run.facts["lead"]] > 0.85
    assert run.has("report.html") and raster(run, "maps/uncertainty.tif").max() > 0.01
    assert run.has("maps/flood_depth.tif") == (recipe == "vietnam")
    page = html.unescape((run.folder / "report.html").read_text(encoding="utf-8"))
    assert paper_of(recipe).reference in page and paper_of(recipe).departures[0].here in page
    assert ("(tuned)" in page) == (recipe in ("brisbane", "vietnam"))
    scores, method = raster(run, f"maps/{run.facts['lead']}.tif").data, CLASSES.get(recipe, "equal")
    bounds = np.asarray(class_breaks([0, 1] if method == "equal" else scores, 5, method), float)
    assert (raster(run, f"maps/{run.facts['lead']}_classes.tif") == classify(scores, bounds)).all()
    assert run.has("maps/freeboard.tif") and "m higher could reach" not in page and "Least like it" in page
    if recipe == "ontario":
        assert run.facts["probability"] == "ann_probability"
