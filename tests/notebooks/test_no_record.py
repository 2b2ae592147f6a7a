"""Studies with no inventory, from the DEM to the report."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from scipy import stats
from sklearn.metrics import roc_auc_score

import floodbook as fb
from floodbook.messages import FloodbookError
from floodbook.places import NOTEBOOKS
from floodbook.runs import Run, run_study
from floodbook.workflow.apply import apply_run
from floodbook.workflow.steps.models import open_fits

CLAIMS = r"(?i)recorded|on record|\btrain|\bfolds?\b|\bAUC\b|held.out|hatched|applicab"
SMALL = {"sampling": {"points": 200, "folds": 2, "cells": 2000}, "evaluation": {"bootstrap": 20, "baselines": False}}


@pytest.fixture(scope="module")
def valley(make_valley, tmp_path_factory):
    sites = {"points": {"path": "sites.csv", "crs": "EPSG:32617"}}
    folder = make_valley(tmp_path_factory.mktemp("studies") / "valley", inventory=None, exposure=sites, rises_m=[1])
    (folder / "sites.csv").write_text("name,x,y\nbank,501365,3999985\nridge,500015,3999385\n")
    return folder


@pytest.fixture(scope="module")
def run(valley):
    return run_study(valley, valley.parent / "runs")


def test_a_dem_alone_gives_scores_an_extent_and_classes(run, valley, raster):
    assert list(run.steps) == ["01", "02", "03", "04", "07", "08"]
    assert run.facts["models"] == ["ahp", "entropy", "recommended"]
    dem, model = fb.read_dem(valley / "dem.tif"), fb.NoRecord()
    factors = fb.terrain_factors(dem, model.own_factors)
    expected = fb.predict_map(model.fit(factors.to_dataframe()[list(factors)]), factors)
    scores, extent, classes = (raster(run, f"maps/recommended{end}.tif") for end in ("", "_extent", "_classes"))
    assert np.allclose(scores, expected, atol=1e-6)
    assert (extent == (scores >= model.cutoff_)).all() and 0 < extent.mean() < 1
    assert (classes[extent == 1] == 5).all() and (classes[raster(valley, "flood.tif") == 1] > 1).all()
    assert (
        raster(run, "maps/freeboard_error.tif").min() > 2 and classes[raster(run, "maps/freeboard.tif") < 2].min() == 4
    )
    sites = run.table("sites").set_index("name")
    assert sites.predicted_depth["bank"] > 0 > sites.freeboard["bank"] and sites["class"]["ridge"] < 5
    assert run.table("exposure").area_km2.sum() == pytest.approx(run.facts["area_km2"])


def test_the_report_opens_by_saying_that_nothing_has_checked_the_maps(run, words_of):
    top, elsewhere = words_of(run, "summary"), fb.NoRecord.scores_elsewhere
    assert top.startswith("Nothing local has checked these maps.") and "That is unknown here" in top
    assert f"overlapped by only {elsewhere['worst_csi']:.0%}" in top and "How to check these maps" in words_of(run)
    for score in ("average_precision", "csi"):
        assert f"{elsewhere[score]:.2f} {elsewhere[f'worst_{score}']:.2f}" in words_of(run)
    assert re.search("goes without what needs one: the models logistic, .*; and the setting rises_m", words_of(run))


def test_nothing_speaks_of_a_recorded_flood_or_of_training(run, words_of):
    texts = {"report": words_of(run), "files": " ".join(run.outputs)}
    for path in run.outputs:
        if path.endswith(".svg"):
            texts[path] = " ".join(re.findall(r"<text[^>]*>([^<]*)", (run.folder / path).read_text(encoding="utf-8")))
        elif path.endswith(".csv"):
            texts[path] = (run.folder / path).read_text(encoding="utf-8")
        elif path.endswith(".tif"):
            with rasterio.open(run.folder / path) as dataset:
                texts[path] = str([dataset.descriptions, dataset.tags(), dataset.tags(1)])
    assert {path: found for path, text in texts.items() if (found := re.findall(CLAIMS, text))} == {}


def test_plain_papermill_gives_the_same_classes(valley, run, raster, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "valley")
    shutil.rmtree(copy / "cache")
    (copy / "maps/recommended_classes.tif").unlink()
    for notebook in sorted(NOTEBOOKS.glob("0[58]*.ipynb")):  # 05 has no model here, and must still run
        command = [sys.executable, "-m", "papermill", notebook, tmp_path / "out.ipynb"]
        subprocess.run([*command, "-p", "study", valley / "study.yml", "-p", "runs", tmp_path], check=True)
    assert (raster(Run(copy), "maps/recommended_classes.tif") == raster(run, "maps/recommended_classes.tif")).all()
    assert isinstance(open_fits(Run(copy))["recommended"]["all"].estimator, fb.NoRecord)


def test_an_overlay_whose_record_is_removed_keeps_no_score_and_is_classed_by_its_own(
    valley, raster, tmp_path, words_of
):
    overlay = SMALL | {"models": ["ahp"], "factors": ["hand", "slope"], "rises_m": None}
    scored = run_study(valley, tmp_path, overrides=overlay | {"inventory": "flood.tif"})
    assert "Nothing local" not in words_of(scored) and scored.has("maps/ahp_extent.tif")
    run = run_study(valley, tmp_path, overrides=overlay | {"models": ["logistic", "ahp"], "inundation": {"hours": 1}})
    kept = {path.relative_to(run.folder).as_posix() for path in run.folder.glob("*/*") if path.suffix != ".qml"}
    assert {path for path in kept if not path.startswith(("set_aside", "cache", "."))} == set(run.outputs)
    assert not (run.folder / "maps/freeboard.qml").exists()
    assert not any(map(run.has, ("maps/ahp_extent.tif", "maps/freeboard.tif", "tables/ranking.csv")))
    by_score = np.digitize(raster(run, "maps/ahp.tif"), np.float32([0.2, 0.4, 0.6, 0.8]), right=True) + 1
    assert (raster(run, "maps/ahp_classes.tif") == by_score).all()
    words = words_of(run)
    assert "no score from other areas" in words and "the model logistic" in words and "Cut-off" not in words
    assert list(run.table("depth_agreement").model) == ["ahp"] and not re.findall(CLAIMS, words)


def test_a_dozen_points_lean_on_the_model_for_no_record_and_the_report_says_so(valley, run, raster, tmp_path, words_of):
    with rasterio.open(run.folder / "maps/recommended_extent.tif") as file:
        rows, columns = np.random.default_rng(0).choice(np.argwhere(file.read(1) == 1), 12, replace=False).T
        np.savetxt(
            tmp_path / "floods.csv", np.transpose(file.xy(rows, columns)), "%.1f", ",", header="x,y", comments=""
        )
    inventory = {"path": str(tmp_path / "floods.csv"), "crs": "EPSG:32617"}
    settings = SMALL | {"inventory": inventory, "models": {"recommended": {}}, "rises_m": None}
    few = run_study(valley, tmp_path, overrides=settings)
    ours, theirs = (raster(own, "maps/recommended_extent.tif") == 1 for own in (few, run))
    assert (ours & theirs).sum() > 0.7 * (ours | theirs).sum()
    assert "flooding from main rivers" in words_of(few) and "this is partly assumed" in words_of(few)


def test_what_needs_a_record_is_refused_when_it_is_asked_for_alone(valley, run, tmp_path):
    with pytest.raises(FloodbookError, match="12_next_flood cannot run: the study has no `inventory`"):
        run_study(valley, tmp_path, only="12")
    with pytest.raises(FloodbookError, match=r"its models \(ann\) learn from one. Add one, or list `recommended`"):
        run_study(valley, tmp_path, overrides={"models": ["ann"]}, only="05")
    with pytest.raises(FloodbookError, match="learned nothing there to apply"):
        apply_run(run.folder, valley, tmp_path)


@pytest.mark.parametrize("count", [4, 15])
def test_a_handful_of_points_check_an_overlay_against_the_whole_area(count, valley, raster, tmp_path, words_of):
    with rasterio.open(valley / "flood.tif") as file:
        north = np.argwhere(file.read(1)[:40] == 1)
        rows, columns = np.random.default_rng(0).choice(north, count, replace=False).T
        np.savetxt(tmp_path / "few.csv", np.transpose(file.xy(rows, columns)), "%.1f", ",", header="x,y", comments="")
    settings = {"models": {"ahp": {"weights": {"hand": 3, "slope": 1}}}, "rises_m": None, "sampling.folds": 2}
    points = {"path": str(tmp_path / "few.csv"), "crs": "EPSG:32617"}
    run = run_study(valley, tmp_path, overrides=settings | {"inventory": points})
    scores, tested = raster(run, "maps/ahp.tif"), run.table("predictions").query("model == 'ahp'")
    tested = tested[tested.split.isin(["independent", "spatial"])]
    whole = stats.percentileofscore(scores.compressed(), scores[rows, columns], "mean").mean() / 100
    assert len(tested) > 0.95 * scores.count()
    assert roc_auc_score(tested.flooded, tested.score) == pytest.approx(whole, abs=0.005)
    by_score = np.digitize(scores, np.float32([0.2, 0.4, 0.6, 0.8]), right=True) + 1
    assert (raster(run, "maps/ahp_classes.tif") == by_score).all() and "Nothing local" not in words_of(run)
    if count < 10:
        assert f"checked against {count} flooded cells" in words_of(run) and f"AUC of {whole:.2f}" in words_of(run)
        assert run.table("check_classes").floods.sum() == len(run.table("check_floods")) == count
