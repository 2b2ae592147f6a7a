from dataclasses import replace

import numpy as np
import pytest

from floodbook.catalogue import Factor
from floodbook.evaluation.transfer import portable, transfer_from_points, transfer_matrix, watershed_trials
from floodbook.messages import FloodbookWarning
from floodbook.workflow.steps.samples import build_trial
from floodbook.workflow.study.schema import Screening


def transferred(areas, models, shared):
    trials = {name: portable(trial, shared, False, Screening()) for name, trial in areas.items()}
    scores, fits = transfer_matrix(trials, {name: {} for name in models})
    return scores.set_index(["model", "trained_on", "tested_on"]).sort_index(), fits


def test_scaling_and_cut_off_come_from_the_training_area(make_area, valley):
    labels, hand = valley[0], valley[1]["hand"]
    areas = {"low": make_area(labels, {"hand": hand}).trial, "high": make_area(labels, {"hand": hand + 10}).trial}
    scores, fits = transferred(areas, ["logistic"], {"hand"})
    assert scores.csi["logistic", "low", "low"] > 0.8
    assert scores.csi["logistic", "low", "high"] == 0  # scaled by its own spread, the high area would look the same
    assert scores.auc["logistic", "low", "high"] > 0.95
    alone = transferred({"low": areas["low"]}, ["logistic"], {"hand"})[1]["low", "logistic"]
    assert alone.cutoff == fits["low", "logistic"].cutoff
    np.testing.assert_equal(alone.scores, fits["low", "logistic"].scores)


def test_classes_are_matched_by_name_in_both_directions(make_area, valley):
    def area(codes):
        labels = dict(zip(codes, ["sand", "clay", f"rock {codes[2]}"], strict=True))
        soil = Factor("soil", "Soil", kind="class", labels=labels, scores=dict(zip(codes, [1, 9, 1], strict=True)))
        values = np.take(codes, np.where(valley[1]["distance_to_river"] > 600, 2, valley[0]))
        return make_area(valley[0], {"soil": values, "slope": valley[1]["slope"]}, [soil])

    home, away = area([1, 2, 3]), area([2, 1, 7])
    aligned = build_trial(away.study, away.stack.coded_like(home.stack.factors), ["soil", "slope"], away.samples)
    models = ["logistic", "ebf", "lightgbm", "ahp"]
    auc = transferred({"home": home.trial, "away": aligned}, models, {"soil", "slope"})[0].auc
    assert auc.drop("ahp").min() > 0.9
    assert auc["ahp"].min() > 0.7  # it gives the meaningless slope a weight too
    unaligned = transferred({"home": home.trial, "away": away.trial}, ["logistic"], {"soil", "slope"})[0]
    assert unaligned.auc["logistic", "home", "away"] < 0.1


def test_elevation_and_unshared_factors_are_barred(make_area, valley):
    trial = make_area(*valley).trial
    with pytest.warns(FloodbookWarning, match="go without: distance_to_river"):
        own = portable(trial, {"elevation", "hand", "slope"}, False, Screening(vif=None))
    assert own.context_of(own.final).predictors == ("hand", "slope")
    kept = portable(replace(trial, kept={"random": ["slope"]}), set(valley[1]), True, Screening(vif=None))
    assert kept.context_of(kept.final).predictors == tuple(valley[1])


def test_each_watershed_has_only_its_own_rows(make_area, valley):
    area, (rows, columns) = make_area(*valley), np.indices(valley[0].shape)
    watersheds = np.where(columns - rows > 50, 3, 1 + (rows >= 40))
    with pytest.warns(FloodbookWarning, match="Watershed 3"):
        trials = watershed_trials(area.trial, watersheds, area.grid)
    assert list(trials) == ["watershed 1", "watershed 2"]
    for number, trial in enumerate(trials.values(), 1):
        assert trial.context.area_cells == (watersheds == number).sum()
        for table in (*trial.tables.values(), trial.context.background):
            assert (watersheds[area.grid.cells(table.x, table.y)] == number).all()
    scores = transferred(trials, ["logistic"], set(valley[1]))[0]
    assert len(scores) == 4
    assert scores.auc.min() > 0.95


def test_a_few_points_are_all_that_a_model_from_points_learns_from(make_area, valley):
    trial = make_area(*valley).trial
    cells = trial.tables["cells"]
    flipped = cells.assign(flooded=cells["flooded"].where(cells["split"] == "test", 1 - cells["flooded"]))
    areas = {"home": trial, "flipped": replace(trial, tables=trial.tables | {"cells": flipped})}
    scores = transfer_from_points(areas, {"logistic": {"train_on": "cells"}}, 40).query("tested_on == trained_on")
    assert scores["points"].tolist() == [40, 40]
    assert scores["auc"].min() > 0.95 and scores["csi"].nunique() == 1  # no training cell had a say


def test_an_area_of_points_is_tested_only_by_what_points_support(make_area, valley):
    trial = make_area(*valley).trial
    areas = {"extent": trial, "points": replace(trial, context=replace(trial.context, extent=False))}
    counts = transfer_matrix(areas, {"logistic": {}})[0].groupby("tested_on")[["auc", "csi"]].count()
    assert counts.to_dict("list") == {"auc": [2, 2], "csi": [2, 0]}
