"""Studies of a ready table of samples, from the file to the report."""

import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import yaml
from sklearn import metrics

import floodbook as fb
from floodbook.messages import FloodbookError
from floodbook.runs import run_study
from floodbook.workflow.steps.models import open_fits
from floodbook.workflow.study.loading import load_study

SMALL = {"recipe": "quick", "sampling": {"folds": 3}, "evaluation": {"bootstrap": 20}}


def study(folder, name, **settings):
    (folder / f"{name}.yml").write_text(yaml.safe_dump(SMALL | settings, sort_keys=False))
    return folder / f"{name}.yml"


@pytest.fixture(scope="module")
def valley(make_valley, tmp_path_factory):
    """A simulated valley's rasters, and a table that was taken from them, with the floods first."""
    folder = make_valley(tmp_path_factory.mktemp("table"))
    dem = fb.read_dem(folder / "dem.tif")
    factors = fb.terrain_factors(dem, ["slope", "hand"]).assign(rain=fb.read_layer(folder / "rain.tif", like=dem))
    factors = factors.rename(slope="Slope", hand="Height")
    for name in factors:
        factors[name].rio.to_raster(folder / f"{name}.tif")
    rows = fb.sample(factors, fb.read_inventory(folder / "flood.tif", like=dem), points=400)
    rows = rows.rename(columns={"flooded": "Flood"}).rename_axis("number")
    rows.to_csv(folder / "placed.csv")
    rows.drop(columns=["x", "y"]).to_csv(folder / "bare.csv")
    return folder


def test_a_table_with_no_coordinates_is_scored_and_said_to_flatter(valley, words_of):
    models = ["ahp", "entropy", "logistic", "ebf", "random_forest", "recommended"]
    checks = {"bootstrap": 20, "checks": ["importance", "rates", "dry_designs"]}
    run = run_study(study(valley, "bare", table="bare.csv", models=models, evaluation=checks), valley / "runs")
    assert run.facts["predictors"] == ["Slope", "Height", "rain"] and "01" not in run.steps
    assert set(run.table("metrics").split) == {"random", "shuffled", "train"}
    assert sorted(run.table("ranking").model) == sorted(models) and run.table("ranking").auc.min() > 0.7
    assert not list(run.folder.rglob("*.tif")) and run.has("figures/importance.png")
    said = words_of(run)
    assert "These scores flatter the models" in said and "number (an identifier)" in said
    summary = words_of(run, "summary")
    assert "Tested on rows of the table" in summary and "There is no map, since the study has no rasters" in summary
    assert run.has("summary.pdf") and run.has("tables.xlsx") and not run.has("project.qgs")
    assert "spatial" not in said and "unseen area" not in said

    before = open_fits(run)["random_forest"]["fold 2"].scores["shuffled"]
    shutil.rmtree(run.folder / "cache")
    assert np.array_equal(open_fits(run)["random_forest"]["fold 2"].scores["shuffled"], before)


def test_layers_of_the_same_names_are_mapped_as_the_table_is_scored(valley, words_of):
    layers = {name: f"{name}.tif" for name in ("Slope", "Height", "rain")}
    run = run_study(study(valley, "placed", table="placed.csv", layers=layers, models=["lightgbm"]), valley / "runs")
    assert run.table("table_agreement").agreement.min() > 0.999
    rows = run.table("predictions")
    trained = rows[rows.split == "train"]
    with rasterio.open(run.path("lightgbm")) as scores:
        assert np.allclose(np.ravel([*scores.sample(zip(trained.x, trained.y, strict=True))]), trained.score, atol=1e-6)
    given = run.table("metrics").set_index(["split", "metric"]).value
    for split, own in rows.groupby("split"):
        assert given[split, "auc"] == pytest.approx(metrics.roc_auc_score(own.flooded, own.score))
        assert given[split, "kappa"] == pytest.approx(metrics.cohen_kappa_score(own.flooded, own.called))
        assert given[split, "mcc"] == pytest.approx(metrics.matthews_corrcoef(own.flooded, own.called))
    assert "spatial" in set(rows.split) and "These scores flatter" not in words_of(run)
    assert run.has("maps/lightgbm_classes.tif") and run.has("maps/applicability.tif")


def test_a_raster_that_is_not_the_tables_is_refused_before_any_model(valley):
    layers = {"Slope": "Slope.tif", "Height": "Height.tif", "rain": "dem.tif"}
    with pytest.raises(FloodbookError, match="rain"):
        run_study(study(valley, "wrong", table="placed.csv", layers=layers), valley / "runs")
    assert not list((valley / "runs/wrong").rglob("maps/*.tif"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"inventory": "flood.tif"}, "Keep one"),
        ({"area": "area.shp"}, "`area` needs a map"),
        ({"experiments": {"jackknife": True}}, "`experiments` needs an `inventory`"),
    ],
)
def test_what_a_table_cannot_do_is_refused_by_name(tmp_path, settings, said):
    with pytest.raises(FloodbookError, match=said):
        load_study(study(tmp_path, "idle", table="samples.csv", **settings))


def test_a_column_that_gives_the_label_away_is_refused(valley):
    rows = pd.read_csv(valley / "bare.csv")
    wet = (rows.Flood == 1) ^ rows.index.isin([0, 1, 399])
    rows.assign(wetness=wet * np.random.default_rng(0).uniform(1, 3, len(rows))).to_csv(valley / "leaky.csv")
    with pytest.raises(FloodbookError, match=r"wetness .*leak"):
        run_study(study(valley, "leaky", table="leaky.csv"), valley / "runs")


def test_the_red_river_table_runs_as_it_is(shared_data, tmp_path):
    path = shared_data / "red-river/Red_River_Flood_Samples.csv"
    run = run_study(study(tmp_path, "red", table=str(path), models=["random_forest"]), tmp_path)
    row = run.table("ranking").iloc[0]
    assert 0.89 < row.random_auc < 0.92 and row.auc < row.random_auc
    assert not {"FID", "POINT_X", "POINT_Y"} & set(run.facts["predictors"])
