"""The demo through every notebook, with every exercise's solution run after it."""

import re

import lxml.html
import nbformat
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from floodbook.grid import Grid
from floodbook.places import NOTEBOOKS
from floodbook.runs import Run, run_study
from floodbook.water.surface import LAYERS
from floodbook.workflow.runs.report.page import render_report
from floodbook.workflow.runs.steps import NAMES
from floodbook.workflow.steps.factors import open_factors
from floodbook.workflow.steps.models import open_fits

ALL = sorted(NOTEBOOKS.glob("*.ipynb"))
SMALLER = {
    "grid.cell_size": 200,
    "sampling": {"points": 500, "cells": 6000, "folds": 3},
    "evaluation.checks": ["importance", "response", "shap", "dry_designs", "thresholds", "rates", "densities"],
    "exposure.polygons": True,
    "experiments": {"sizes": [30, 300], "repeats": 2},
    "transfer": {"watersheds": 2, "models": ["logistic", "recommended"]},
    "inundation": {"hours": 2},
}


def with_solutions(path):
    notebook = nbformat.read(path, 4)
    folded = (re.search(r"<details>.*```python\n(.*?)```", cell.source, re.S) for cell in notebook.cells)
    solutions = [nbformat.v4.new_code_cell(found[1]) for found in folded if found]
    notebook.cells += solutions
    return notebook, len(solutions)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    for path in ALL:
        nbformat.write(with_solutions(path)[0], folder / path.name)
    return run_study("demo", folder / "runs", overrides=SMALLER, notebooks=folder)


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_a_notebook_is_ready_to_teach_from(path):
    notebook, solutions = with_solutions(path)
    assert solutions == 3
    assert "?" in notebook.cells[0].source and "Time" in notebook.cells[0].source
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in notebook.cells) == 1
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_every_step_runs_with_no_stray_warning(run):
    assert list(run.steps) == list(NAMES)
    for name in NAMES.values():
        outputs = [
            out
            for cell in nbformat.read(run.folder / "notebooks" / f"{name}.ipynb", 4).cells
            for out in cell.get("outputs", [])
        ]
        assert [out.text for out in outputs if "Warning" in out.get("text", "")] == []


@pytest.mark.parametrize("name", NAMES.values())
def test_a_cell_that_draws_shows_a_picture_and_not_its_name(run, name):
    cells = [own for own in nbformat.read(run.folder / "notebooks" / f"{name}.ipynb", 4).cells if "outputs" in own]
    shown = [[out.data for out in cell.outputs if "data" in out] for cell in cells]
    texts = [data.get("text/plain", "") for own in shown for data in own if "image/png" not in data]
    assert [text for text in texts if re.search("<Figure|<Axes|<matplotlib", text)] == []
    for cell, own in zip(cells[-3:], shown[-3:], strict=True):  # the solutions
        assert own or cell.outputs
        assert any("image/png" in data for data in own) == bool(re.search(r"\bplot\b|\bplt\.", cell.source))


def test_the_first_notebooks_exercises(run):
    notebook, count = with_solutions(ALL[0])
    names = {"run": run}
    for cell in notebook.cells[-count:]:
        exec(cell.source, names)
    assert set(names["areas"].name) == {"very low", "low", "moderate", "high", "very high"}


def test_every_model_maps_every_cell(run, raster):
    outside = raster(run, "factors/elevation.tif").mask
    for name in [*run.study.models, "hand", "gfi", "river_height"]:
        scores, classes = raster(run, f"maps/{name}.tif"), raster(run, f"maps/{name}_classes.tif")
        assert (scores.mask == outside).all() and (classes.mask == outside).all()
        assert scores.min() >= 0 and scores.max() <= 1
        if name == "recommended":
            assert ((classes == 5) == (raster(run, "maps/freeboard.tif") < 0)).all()
            assert classes[raster(run, "maps/recommended_extent.tif") == 1].min() >= 4
        elif name in run.study.models:
            assert (classes == np.digitize(scores, np.float32([0.2, 0.4, 0.6, 0.8]), right=True) + 1).all()
        else:
            assert ((classes >= 4) == (scores > np.float32(run.facts["cutoffs"][name]))).all()
    for name in ("uncertainty", "agreement", "applicability", "recommended_extent", *LAYERS):
        assert (raster(run, f"maps/{name}.tif").mask == outside).all()


def test_the_maps_are_fitted_to_every_point_and_the_random_scores_are_not(run, raster):
    points, fits = run.table("samples"), open_fits(run)
    places = Grid.of(open_factors(run)).cells(points.x, points.y)
    auc = run.table("metrics").query("metric == 'auc'").set_index(["split", "model"]).value
    for name in (name for name, own in fits.items() if own["all"].design == "points"):
        mapped = roc_auc_score(points.flooded, raster(run, f"maps/{name}.tif")[places])
        assert mapped == pytest.approx(auc["train", name], abs=1e-5)
        assert len(fits[name]["random"].split.training["points"]) == pytest.approx(0.7 * len(points), abs=2)


def test_trained_models_hold_on_unseen_ground(run):
    ranking = run.table("ranking").set_index("model")
    assert (ranking.auc[["recommended", "logistic", "ann", "svm_rbf", "random_forest"]] > 0.85).all()
    assert (ranking.low <= ranking.auc).all() and (ranking.auc <= ranking.high).all()
    assert {"train", "random", "spatial"} == set(run.table("metrics").split)


def test_the_recorded_flood_is_very_high(run, raster):
    flooded = run.table("cells").query("flooded == 1")
    places = Grid.of(open_factors(run)).cells(flooded.x, flooded.y)
    assert (raster(run, "maps/recommended_classes.tif")[places] == 5).all()
    assert (raster(run, "maps/recorded_depth.tif")[places] > 0).all()


def test_class_areas_add_up(run):
    assert run.table("class_areas").groupby("model").area_km2.sum().to_numpy() == pytest.approx(run.facts["area_km2"])


def test_the_report_is_whole_and_calls_the_flood_simulated(run, words_of):
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    figures = {path for path in run.outputs if path.endswith((".png", ".gif"))} - {"figures/full_page_map.png"}
    tree = lxml.html.fromstring(page)
    assert set(tree.xpath("//figure[.//img]/figcaption/code/text()")) == figures and len(figures) > 40
    assert all(address.startswith(("data:", "#")) for address in tree.xpath("//@src | //@href"))
    assert words_of(run, "summary").startswith("The flood record is simulated") and run.facts["verdict"] in page
    assert len(tree.xpath("//figure[@data-path='tables/ebf_classes.csv']//tbody/tr")) == len(run.table("ebf_classes"))


def test_the_report_of_experiments_gives_their_range(run, words_of):
    sizes = run.table("experiment_sizes").query("split == 'spatial'")
    few, many = sizes[sizes.model == sizes.model.iloc[0]].sort_values("auc").itertuples()
    said = words_of(run).partition("By the number of training points, the mean AUC of")[2][:150]
    assert f"from {few.auc:.3f} ({few.variant}) to {many.auc:.3f} ({many.variant})" in said


def test_the_report_of_a_simulation_says_what_was_simulated_and_not_fitted(run, words_of):
    said, agreement = words_of(run, "planners"), run.table("depth_agreement").set_index("model")
    assert "A flood was simulated for 2 h" in said and "It was not fitted to any observation" in said
    assert f"The main model calls flooded {agreement.hit_rate['recommended']:.0%} of the land that floods" in said


def methods_of(page):
    """Each model's entry in the methods, by its label."""
    return dict(re.findall(r"<li><i>(.*?)</i>(.*?)</li>", " ".join(page.split())))


def test_the_methods_say_what_each_model_was_fitted_to(run):
    entries = methods_of((run.folder / "report.html").read_text(encoding="utf-8"))
    fits, labels = open_fits(run), {each["name"]: each["label"] for each in run.facts["factors"]}
    for name, table, rows in (("recommended", "cells", "cells"), ("logistic", "samples", "points")):
        entry, trained = entries[run.facts["labels"][name]], run.table(table)
        listed = re.search(r"Factors: (.*?)\. Trained", entry)[1].replace(" (simulated)", "").split("; ")
        assert listed == [labels[own] for own in fits[name]["all"].estimator.factors_]
        assert f"Trained on {len(trained):,} {rows}, of which {trained.flooded.sum():,} were flooded" in entry
    assert "(the main map)" in entries["Recommended"] and "n_estimators = 100" in entries["Random forest"]
    assert "Trained on" not in entries["AHP"]


def test_there_is_one_brier_score(run):
    assert "brier" not in set(run.table("metrics").metric)
    mse = run.table("scores_spatial").set_index("model").mse["recommended"]
    assert run.table("calibration").set_index("model").brier["recommended"] == pytest.approx(mse, rel=1e-4)


def test_a_run_without_the_later_facts_is_reported_as_it_ran(run, monkeypatch):
    later = ("model ", "scoring", "screening", "ahp", "record_")
    facts = {name: value for name, value in run.facts.items() if not name.startswith(later)}
    monkeypatch.setattr(Run, "facts", facts | {"hit_rate": 0.75, "precision": 0.5})
    page = render_report(run)
    assert len(methods_of(page)) == len(facts["scored"])
    assert "catches 75% of the" in page and "middle 95% of" in page and "Wilson" not in page


def test_lost_fits_are_made_again(run):
    (cached,) = (run.folder / "cache").glob("fits_06*")
    cached.unlink()
    assert open_fits(run)["svm_rbf"]["all"].cutoff == run.facts["cutoffs"]["svm_rbf"]
