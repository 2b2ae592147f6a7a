"""The main map of a simulated valley with a mapped river, a levee, ponds on its sides and a hold-out area."""

import html

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from floodbook import workflow
from floodbook.mapping import flood_extent
from floodbook.runs import run_study
from floodbook.water.surface import LAYERS
from floodbook.workflow import apply
from floodbook.workflow.apply import apply_run
from floodbook.workflow.study.loading import load_study

ROWS, COLUMNS = np.mgrid[:110, :90]
ABOVE = 0.4 * np.abs(COLUMNS - 45)
RIVER = COLUMNS == 45
PROTECTED = (ROWS > 40) & (ROWS < 60) & (COLUMNS > 48) & (ABOVE < 3.5)
LEVEE = (ROWS >= 40) & (ROWS <= 60) & (COLUMNS >= 48) & (ABOVE < 6) & ((COLUMNS == 48) | (ROWS % 20 == 0))
PONDS = (ROWS % 20 == 10) & (COLUMNS % 60 == 15) & (ROWS < 90)
FLOOD = ((ABOVE < 3.8) & ~PROTECTED & ~LEVEE) | PONDS
HELD = ROWS >= 100
SETTINGS = {
    "sampling": {"points": 300, "folds": 2, "cells": 3000},
    "evaluation": {"bootstrap": 20, "holdout": "held.tif"},
    "models": {"logistic": {}},
    "factors": ["slope", "hand", "distance_to_river"],
    "water": "river.tif",
    "classes": {"freeboard_m": [1, 2, 5]},
    "exposure": {"polygons": True, "points": {"path": "sites.csv", "crs": "EPSG:32617"}},
}


@pytest.fixture(scope="module")
def valley(make_valley, tmp_path_factory):
    folder = make_valley(tmp_path_factory.mktemp("studies") / "levee", **SETTINGS)
    with rasterio.open(folder / "dem.tif") as dem:
        profile = dem.profile
    heights = 100 + np.where(LEVEE, 6, ABOVE) - 0.03 * ROWS
    for name, values in {"dem": heights, "flood": FLOOD, "river": RIVER, "held": HELD}.items():
        with rasterio.open(folder / f"{name}.tif", "w", **profile) as file:
            file.write(values.astype(np.float32), 1)
    x = 500_015 + 30 * np.array([45, 40, 5, 900])
    sites = pd.DataFrame({"name": ["weir", "mill", "chapel", "far"], "x": x, "y": 3_999_985 - 30 * 20})
    sites.to_csv(folder / "sites.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(valley):
    return run_study(valley, valley.parent / "runs")


def text_of(run):
    return " ".join(html.unescape((run.folder / "report.html").read_text(encoding="utf-8")).split())


def test_the_flood_its_ponds_and_the_land_behind_the_levee_are_very_high(run, raster):
    classes = raster(run, "maps/logistic_classes.tif")
    assert (classes[(FLOOD | PROTECTED) & ~RIVER & ~HELD] == 5).all()
    assert raster(run, "maps/logistic.tif")[PONDS].max() < 0.2
    assert raster(run, "maps/recorded_depth.tif")[PROTECTED].max() == 0


def test_the_classes_follow_the_true_height_above_the_water(run, raster):
    classes, rise = raster(run, "maps/logistic_classes.tif"), ABOVE - 3.8
    assert (classes[(rise < 0.9) & ~LEVEE & ~RIVER] >= 4).all() and (classes[rise < 4.9] >= 2).all()
    assert (classes[rise > 7] == 1).mean() > 0.8
    assert np.median(np.abs(raster(run, "maps/freeboard.tif") - rise)[ABOVE < 6].data) < 0.3


def test_permanent_water_is_class_6_everywhere(run, raster):
    for name in run.facts["models"]:
        assert ((raster(run, f"maps/{name}_classes.tif") == 6) == RIVER).all()
    areas, polygons = run.table("class_areas"), geopandas.read_file(run.folder / "maps/logistic_classes.gpkg")
    assert areas.groupby("model").share.sum().to_numpy() == pytest.approx(1)
    for table in areas, run.table("exposure"), polygons:
        assert table[table.name == "permanent water"].area_km2.to_numpy() == pytest.approx(110 * 0.0009)


def test_every_legend_says_the_metres(run):
    low = "2 to 5 m above the flood"
    polygons = geopandas.read_file(run.folder / "maps/logistic_classes.gpkg")
    for table in run.table("class_areas").query("model == 'logistic'"), run.table("exposure"), polygons:
        assert set(table[table.name == "low"].meaning) == {low}
    with rasterio.open(run.folder / "maps/logistic_classes.tif") as file:
        assert file.tags(1)["CLASS_2"] == f"low: {low}"
    main, sheet = ((run.folder / f"figures/{name}.svg").read_text("utf-8") for name in ("susceptibility", "classes"))
    assert all(text in main for text in (low, "How much higher", "permanent water", "main river"))
    assert low not in sheet and "by freeboard" in sheet
    said = "2 to 5 m higher could", "not return periods", "do not test the water level", "found from the elevation"
    assert all(text in text_of(run) for text in said)


def test_sites_get_their_class_freeboard_and_depth(run):
    sites = run.table("sites").set_index("name")
    assert sites["class"].fillna(0).tolist() == [6, 5, 1, 0]
    assert sites.loc["mill", ["freeboard", "recorded_depth"]].tolist() == pytest.approx([-1.8, 1.8], abs=0.3)


def test_the_surface_is_blind_to_the_holdout_area(run):
    flood = workflow.surface_record(run.study, workflow.open_factors(run)["elevation"])["flood"]
    assert (flood.isnull() == (HELD | RIVER)).all() and flood.record == "extent"


def test_the_sea_on_the_areas_edge_is_permanent_water(make_valley, tmp_path):
    folder = make_valley(tmp_path, area="land.gpkg")
    with rasterio.open(folder / "dem.tif", "r+") as dem:
        dem.write((COLUMNS - 19.5).astype(np.float32), 1)
    land = shapely.box(500_000 + 30 * 19, 3_996_700, 502_700, 4_000_000)
    geopandas.GeoSeries([land], crs="EPSG:32617").to_file(folder / "land.gpkg")
    study = load_study(folder)
    water = workflow.permanent_water(study, workflow.read_study_dem(study).where(COLUMNS >= 19))
    assert ((water == 1) == (COLUMNS == 19)).all()


def test_a_scenario_is_classed_by_its_predicted_flood(valley, run, raster, tmp_path):
    applied = apply_run(run.folder, valley, tmp_path)
    classes = raster(applied, "maps/logistic_classes.tif")
    assert (classes[RIVER] == 6).all() and (classes[ABOVE < 6] >= 2).all() and (classes == 1).mean() > 0.3
    assert applied.facts["freeboard_m"] == [1, 2, 5] and "flood that the main model predicts" in text_of(applied)
    assert all(applied.has(f"maps/{name.replace('recorded', 'predicted')}.tif") for name in LAYERS)


def test_with_no_predicted_flood_the_classes_rise_from_the_river(valley, run, raster, tmp_path, monkeypatch):
    monkeypatch.setattr(apply.mapping, "flood_extent", lambda scores, _: flood_extent(scores, 2))
    applied = apply_run(run.folder, valley, tmp_path)
    classes = raster(applied, "maps/logistic_classes.tif")
    assert (classes[(ABOVE < 4) & ~LEVEE] >= 2).all() and (classes[ABOVE > 8] == 1).mean() > 0.8
    assert "predicts no flood" in text_of(applied)
