"""Whole studies as users run them: plain papermill, a real flood, points, hostile names, apply and a cluster."""

import json
import re
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster, SchedulerPlugin

from floodbook.grid import Grid
from floodbook.io.vectors import burn_shapes
from floodbook.messages import FloodbookError
from floodbook.places import NOTEBOOKS
from floodbook.runs import Run, run_study
from floodbook.workflow import apply
from floodbook.workflow.apply import apply_run
from floodbook.workflow.steps.factors import open_factors, study_factors

SMALL = {
    "sampling": {"points": 400, "folds": 2, "cells": 4000},
    "evaluation": {"bootstrap": 20, "baselines": False},
    "models": {"logistic": {}, "lightgbm": {}},
    "factors": ["elevation", "slope", "hand", "distance_to_river", "rainfall"],
    "screening": {"vif": None},
}


@pytest.fixture(scope="module")
def valley(make_valley, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    make_valley(folder / "upland", seed=1, base=900, west=600_000, **SMALL)
    transfer = {"studies": ["../upland"]}
    return make_valley(folder / "valley", transfer=transfer, **SMALL)


@pytest.fixture(scope="module")
def run(valley):
    return run_study(valley, valley.parent / "runs")


def test_york_holds_on_unseen_ground(shared_data, raster, tmp_path, words_of):
    run = run_study("york", tmp_path, "quick", {"models": {"recommended": {}}})
    assert run.table("ranking").set_index("model").auc["recommended"] >= 0.97
    assert raster(run, "maps/hand_classes.tif")[raster(run, "maps/hand.tif") > run.facts["cutoffs"]["hand"]].min() == 4
    said = f"{words_of(run, 'summary')} {words_of(run, 'planners')}"
    assert "simulated" not in said and "The model found flooding from main rivers" in said
    assert "The flood record says nothing of 27% of the area" in said


def test_a_record_of_southern_york_does_not_call_the_north_safe(shared_data, raster, tmp_path):
    outlines = geopandas.read_file(shared_data / "york/york_validation_innercity.shp")
    west, south, east, north = outlines.total_bounds
    cut = south + (north - south) / 3
    outlines.clip((west, south, east, cut)).to_file(tmp_path / "floods.gpkg")
    (tmp_path / "study.yml").write_text(f"dem: {shared_data / 'york/20mDTM.tif'}\ninventory: floods.gpkg")
    run = run_study(tmp_path, tmp_path / "runs", "quick", {"models": {"recommended": {}}})
    assert run.table("cells").y.max() < cut + 500
    floodplain = burn_shapes(outlines.clip((west, cut, east, north)).geometry, Grid.of(open_factors(run)))
    very_low = raster(run, "maps/recommended_classes.tif")[floodplain] == 1
    assert very_low.mean() < 0.05


def test_plain_papermill_gives_the_runners_maps(valley, run, raster, tmp_path):
    for notebook in sorted(NOTEBOOKS.glob("0[1235678]*.ipynb")):  # 06 has no model here, and must still run
        command = [sys.executable, "-m", "papermill", notebook, tmp_path / "out.ipynb"]
        subprocess.run([*command, "-p", "study", valley / "study.yml", "-p", "runs", tmp_path], check=True)
    for name in ("lightgbm", "logistic_classes", "freeboard"):
        assert (raster(Run(tmp_path / "valley"), f"maps/{name}.tif") == raster(run, f"maps/{name}.tif")).all()


class KillsAWorker(SchedulerPlugin):
    """Kills the first worker that is given a task."""

    killed = None

    def transition(self, key, start, finish, *args, **more):
        if finish == "processing" and not self.killed:
            self.killed = self.scheduler.tasks[key].processing_on.pid
            psutil.Process(self.killed).kill()


def test_a_cluster_gives_the_same_maps_though_a_worker_is_killed(valley, run, raster, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:
        killer = KillsAWorker()
        killer.scheduler = cluster.scheduler
        cluster.scheduler.add_plugin(killer)
        remote = run_study(valley, tmp_path, overrides={"transfer": None}, scheduler=cluster.scheduler_address)
        assert killer.killed and cluster.scheduler.n_tasks > 10
    for name in ("logistic", "lightgbm", "lightgbm_classes", "logistic_classes", "applicability", "uncertainty"):
        assert (raster(remote, f"maps/{name}.tif") == raster(run, f"maps/{name}.tif")).all()
    pd.testing.assert_frame_equal(remote.table("metrics"), run.table("metrics"))


def test_models_transfer_to_a_valley_800_metres_higher(run, words_of):
    across = run.table("transfer").query("trained_on != tested_on")
    assert set(across.trained_on) == {"valley", "upland"}
    assert across.csi.min() > 0.5
    shown = across[across.model.map(run.facts["labels"]) == run.facts["transfer_model"]]
    assert f"a mean AUC of {shown.auc.mean():.3f} over 2 pairs, and {shown.auc.min():.3f} at worst" in words_of(run)
    assert "dem of upland, where models were trained" in words_of(run)


def test_apply_maps_an_area_with_no_inventory(valley, run, raster, tmp_path, words_of):
    upland = valley.parent / "upland"
    applied = apply_run(run.folder, upland, tmp_path, {"inventory": None})
    called, flooded = raster(applied, "maps/logistic_extent.tif") == 1, raster(upland, "flood.tif") == 1
    assert (called & flooded).sum() / (called | flooded).sum() > 0.5
    said = words_of(applied, "summary")
    assert said.startswith("These models were trained elsewhere, on the floods of valley")
    assert "That is unknown. No flood has tested the model here" in said and "the main model predicts here" in said
    assert "dem of valley, where models were trained" in words_of(applied)
    assert raster(applied, "maps/trust.tif").min() == 2 and applied.has("summary.pdf")


def test_a_wetter_scenario_raises_the_scores_and_leaves_the_run_alone(valley, run, raster, words_of):
    applied = apply_run(run.folder, valley, run.folder.parent, {"layers.rainfall.path": "wetter.tif"})
    change = raster(applied, "maps/logistic_difference.tif")
    assert applied.folder != run.folder and run.has("report.html")
    said = words_of(applied, "summary")
    assert said.startswith("This is a scenario.") and "No flood has tested this scenario" in said
    today, then = (900e-6 * (raster(own, "maps/logistic_extent.tif") == 1).sum() for own in (run, applied))
    assert f"calls {then:.2f} km² of land flooded, against {today:.2f} km² today" in said and then > today
    assert "differs from today in: Rainfall" in said and "Do not compare these classes" in said
    assert not any("other way" in text for text in applied.steps["apply"].notes)
    assert change.min() >= 0 and change.max() > 0.1
    assert np.allclose(change, raster(applied, "maps/logistic.tif") - raster(run, "maps/logistic.tif"))
    assert any("differs from the run in: rainfall (100%" in text for text in applied.steps["apply"].notes)
    other = apply_run(run.folder, valley, run.folder.parent)
    assert other.folder != applied.folder and (raster(applied, "maps/logistic_difference.tif") == change).all()
    assert apply_run(run.folder, valley, run.folder.parent).folder == other.folder


def test_apply_scores_nothing_on_the_training_ground(valley, run, tmp_path):
    applied = apply_run(run.folder, valley, tmp_path, {"grid.cell_size": 40})
    assert not applied.has("tables/transfer.csv")
    assert any("100% of this area's record" in text for text in applied.steps["apply"].notes)
    assert apply_run(run.folder, valley.parent / "upland", tmp_path).table("transfer").auc.min() > 0.8


def test_a_model_that_runs_against_a_scenarios_direction_is_named(valley, tmp_path):
    backwards = {"layers.rainfall.direction": "falling", "transfer": None, "models": {"logistic": {}}}
    run = run_study(valley, tmp_path, overrides=backwards)
    applied = apply_run(run.folder, valley, tmp_path, {"layers.rainfall.path": "wetter.tif"})
    assert any("less likely" in text and "Logistic regression" in text for text in applied.steps["apply"].notes)


def test_a_scenario_is_not_lost_on_a_factor_that_screening_dropped(valley, raster, tmp_path):
    strict = {"screening.gain_ratio": 0.15, "transfer": None, "models": {"logistic": {}}}
    run = run_study(valley, tmp_path, overrides=strict)
    assert "rainfall" not in run.facts["kept"]["all"]
    applied = apply_run(run.folder, valley, tmp_path, {"layers.rainfall.path": "wetter.tif"})
    assert raster(applied, "maps/logistic_difference.tif").max() > 0.1


def as_of(release, run, folder):
    """A copy of the run that says that this release made it."""
    manifest = json.loads((shutil.copytree(run.folder, folder / release) / "manifest.json").read_bytes())
    manifest["packages"]["floodbook"] = release
    (folder / release / "manifest.json").write_text(json.dumps(manifest))
    return folder / release


def test_a_scenario_on_an_earlier_release_holds_only_what_was_changed(valley, run, raster, tmp_path, monkeypatch):
    def measured_anew(*given):
        made = study_factors(*given)
        return made.assign(hand=made.hand.copy(data=made.hand.data + 3))

    monkeypatch.setattr(apply, "study_factors", measured_anew)
    moved = shutil.copytree(valley, tmp_path / "moved")
    shutil.copy(moved / "wetter.tif", moved / "rain.tif")
    applied = apply_run(as_of("0.3.0", run, tmp_path), moved, tmp_path / "runs", {"transfer": None})
    change = raster(applied, "maps/logistic_difference.tif")
    assert change.min() >= 0 and change.max() > 0.1
    assert "The scenario differs from the run in: rainfall (100% of the area)." in applied.steps["apply"].notes


@pytest.mark.parametrize(
    ("release", "change"), [("0.3.0", {"grid.valley_cells": 7}), ("0.1.0", {"layers.rainfall.path": "wetter.tif"})]
)
def test_a_scenario_that_cannot_be_told_from_an_upgrade_is_refused(valley, run, tmp_path, release, change):
    with pytest.raises(FloodbookError, match=f"Floodbook {release}.*Run that study again"):
        apply_run(as_of(release, run, tmp_path), valley, tmp_path / "runs", change)


def test_apply_notes_an_earlier_release_and_the_settings_that_it_leaves(valley, run, tmp_path):
    applied = apply_run(as_of("0.3.0", run, tmp_path), valley.parent / "upland", tmp_path, {"rises_m": [1]})
    notes = " ".join(applied.steps["apply"].notes)
    assert "Floodbook 0.3.0" in notes and "to `floodbook run`: `rises_m`." in notes


def test_apply_refuses_an_unfinished_run(valley, tmp_path):
    unfinished = run_study(valley, tmp_path, only="01")
    with pytest.raises(FloodbookError, match="not a finished run"):
        apply_run(unfinished.folder, valley, tmp_path)


def test_flood_points_and_hostile_names(make_valley, raster, tmp_path, words_of):
    name, layer = "../<script>alert(1)</script> {é}", "=1+1 <b>$x$"
    layers = {layer: {"path": "rain.tif", "kind": "continuous", "direction": "rising"}}
    inventory = {"path": "floods.csv", "crs": "EPSG:32617"}
    settings = SMALL | {"factors": ["slope", "hand", layer], "models": {"random_forest": {"n_estimators": 20}}}
    folder = make_valley(tmp_path / "points", name=name, layers=layers, inventory=inventory, **settings)
    rows, columns = np.argwhere(raster(folder, "flood.tif") == 1)[::20].T
    pd.DataFrame({"x": 500_015 + 30 * columns, "y": 3_999_985 - 30 * rows}).to_csv(folder / "floods.csv", index=False)
    run = run_study(folder, tmp_path / "runs")
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert run.folder.parent == tmp_path / "runs"
    assert str(tmp_path) not in page
    assert "<script>alert" not in page and "<b>$x$" not in page and "&lt;script&gt;" in page
    said = words_of(run, "summary")
    assert re.search(r"found \S+ of the flooded places, and also flagged \S+ of the land around them", said)
    assert "did flood" not in said
    assert "scores, not probabilities" in page and run.table("boyce").boyce.item() > 0
    classes = raster(run, "maps/random_forest_classes.tif")
    assert (classes[rows, columns] == 5).all() and (classes[raster(folder, "flood.tif") == 1] >= 4).mean() > 0.9
    assert (classes == 1).mean() > 0.2 and "The water level comes from flooded points" in page
    tables = [path.read_text(encoding="utf-8") for path in (run.folder / "tables").glob("*.csv")]
    figures = [path.read_text(encoding="utf-8") for path in (run.folder / "figures").glob("*.svg")]
    for text in (words_of(run), *tables, *figures):
        text = re.sub(r'"data:[^"]*"', "", text)
        assert not re.search(r"(?i)precision\b|\bcsi\b|critical success|brier", text.replace("geometricPrecision", ""))
    assert "\n'=1+1" in (run.folder / "tables" / "factors.csv").read_text(encoding="utf-8-sig")
