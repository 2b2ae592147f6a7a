from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import floodbook as fb
from floodbook.catalogue import Factor, describe
from floodbook.evaluation import experiments
from floodbook.evaluation.experiments import (
    fit_areas,
    near_training,
    portable,
    redrawn,
    transfer_matrix,
    watershed_samples,
)
from floodbook.evaluation.validation import fit_split
from floodbook.mapping import coded_like
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.sampling.samples import tables_with_factors
from floodbook.sampling.splits import random_split
from floodbook.workflow.study.models import build_model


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
    for original in area.splits[1:]:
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


def tables(area):
    return area.points, area.cells, area.background


def transferred(areas, names, shared):
    models = {area: {name: build_model(name, {}, elsewhere=True) for name in names} for area in areas}
    splits = {area: portable(random_split(*own[:2]), shared, shared, False) for area, own in areas.items()}
    fits = fit_areas(models, areas, splits)
    scores = transfer_matrix(fits, areas)
    return scores.set_index(["model", "trained_on", "tested_on"]).sort_index(), fits


def test_scaling_and_cut_off_come_from_the_training_area(make_area, valley):
    labels, hand = valley[0], valley[1]["hand"]
    areas = {"low": tables(make_area(labels, {"hand": hand})), "high": tables(make_area(labels, {"hand": hand + 10}))}
    scores, fits = transferred(areas, ["logistic"], ["hand"])
    assert scores.csi["logistic", "low", "low"] > 0.8
    assert scores.csi["logistic", "low", "high"] == 0  # scaled by its own spread, the high area would look the same
    assert scores.auc["logistic", "low", "high"] > 0.95
    alone = transferred({"low": areas["low"]}, ["logistic"], ["hand"])[1]["low"]["logistic"]
    assert alone.cutoff == fits["low"]["logistic"].cutoff
    np.testing.assert_equal(alone.scores, fits["low"]["logistic"].scores)


def test_classes_are_matched_by_name_in_both_directions(make_area, valley):
    def area(codes):
        labels = dict(zip(codes, ["sand", "clay", f"rock {codes[2]}"], strict=True))
        soil = Factor("soil", "Soil", kind="class", labels=labels, scores=dict(zip(codes, [1, 9, 1], strict=True)))
        values = np.take(codes, np.where(valley[1]["distance_to_river"] > 600, 2, valley[0]))
        return make_area(valley[0], {"soil": values, "slope": valley[1]["slope"]}, [soil])

    home, away = area([1, 2, 3]), area([2, 1, 7])
    aligned = tables_with_factors(tables(away), coded_like(away.factors, describe(home.factors)))
    models = ["logistic", "ebf", "lightgbm", "ahp"]
    auc = transferred({"home": tables(home), "away": aligned}, models, ["soil", "slope"])[0].auc
    assert auc.drop("ahp").min() > 0.9
    assert auc["ahp"].min() > 0.7  # it gives the meaningless slope a weight too
    unaligned = transferred({"home": tables(home), "away": tables(away)}, ["logistic"], ["soil", "slope"])[0]
    assert unaligned.auc["logistic", "home", "away"] < 0.1


def test_elevation_and_unshared_factors_are_barred(make_area, valley):
    split, names = replace(make_area(*valley).splits[0], factors=["slope"]), list(valley[1])
    with pytest.warns(FloodbookWarning, match="go without: distance_to_river"):
        own = portable(split, names, {"elevation", "hand", "slope"}, False)
    assert (own.factors, own.barred) == (["hand", "slope"], {"elevation", "distance_to_river"})
    assert portable(split, names, names, True).factors == names


def test_each_watershed_has_only_its_own_rows(make_area, valley):
    area, (rows, columns) = make_area(*valley), np.indices(valley[0].shape)
    watersheds = np.where(columns - rows > 50, 3, 1 + (rows >= 40))
    with pytest.warns(FloodbookWarning, match="Watershed 3"):
        areas = watershed_samples(*tables(area), area.grid.raster(watersheds))
    assert list(areas) == ["watershed 1", "watershed 2"]
    for number, own in enumerate(areas.values(), 1):
        assert own[2].attrs["area_cells"] == (watersheds == number).sum()
        assert all((watersheds[area.grid.cells(table.x, table.y)] == number).all() for table in own)
    assert area.background.attrs["area_cells"] == watersheds.size
    scores = transferred(areas, ["logistic"], list(valley[1]))[0]
    assert len(scores) == 4
    assert scores.auc.min() > 0.95


def test_a_few_points_are_all_that_a_model_from_points_learns_from(make_area, valley):
    area = make_area(*valley)
    cells = area.cells
    flipped = cells.assign(flooded=cells["flooded"].where(cells["split"] == "test", 1 - cells["flooded"]))
    fit, blind = (
        fit_split(fb.Logistic(), area.points, own, redrawn(area.splits[1], area.points, own, 40))
        for own in (cells, flipped)
    )
    assert len(fit.split.training["points"]) == 40
    assert fit.cutoff == blind.cutoff  # no training cell had a say
    assert transfer_matrix({"home": {"logistic": fit}}, {"home": tables(area)}).auc.item() > 0.95


def test_an_area_of_points_is_tested_only_by_what_points_support(make_area, valley):
    area = make_area(*valley)
    cells = area.cells.copy()
    cells.attrs["record"] = "points"
    areas = {"extent": tables(area), "points": (area.points, cells, area.background)}
    counts = transferred(areas, ["logistic"], list(valley[1]))[0].groupby("tested_on")[["auc", "csi"]].count()
    assert counts.to_dict("list") == {"auc": [2, 2], "csi": [2, 0]}


def test_cells_within_the_buffer_of_training_rows_are_not_unseen(make_area, valley):
    area = make_area(*valley, crs="EPSG:2272", sampling={"fold_buffer_m": 15, "cells": 9000})
    last = area.cells.iloc[area.splits[0].training["cells"]].nlargest(1, "x")
    beyond = pd.DataFrame({"x": last.x.item() + np.array([14, 16]) / 0.3048, "y": last.y.item()})
    near = near_training(area.points, area.cells, area.splits[0], area.grid, beyond, area.grid)
    assert near.tolist() == [True, False]


def test_one_area_of_points_decides_the_metrics_of_a_transfer(area):
    cells = area.cells.copy()
    cells.attrs["record"] = "points"
    areas = {"extent": experiments.Tables(*tables(area))}
    assert experiments.shared_metrics(["auc", "csi"], areas) == ["auc", "csi"]
    areas["points"] = areas["extent"]._replace(cells=cells)
    assert experiments.shared_metrics(["auc", "csi"], areas) == ["auc", "tss"]
