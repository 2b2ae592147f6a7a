import inspect
import json
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import floodbook as fb
from floodbook.catalogue import FACTORS, describe
from floodbook.io.geotiff import write_rasters
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.places import NOTEBOOKS
from floodbook.workflow.steps.factors import check_gaps, factor_facts, open_factors, study_factors
from floodbook.workflow.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


def test_settings_reach_the_factor(files):
    values = files.valley() / 7
    layer = {"path": files.raster("depth", values), "direction": "falling", "unit": "m", "simulated": True}
    study = files.study(layers={"water_table": {**layer, "kind": "continuous"}})
    factor = files.describe(study, "water_table")
    assert (factor.kind, factor.direction, factor.unit, factor.simulated) == ("continuous", "falling", "m", True)
    assert not files.describe(study, "slope").simulated
    np.testing.assert_allclose(files.read(study, "water_table"), values)


@pytest.mark.parametrize("name", ["soil", "geology"])
def test_scores_by_class_name(files, name):
    shapes = [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)]
    source = {"path": files.shapes(name, shapes, type=["Clay", "Sand"]), "field": "type"}
    study = files.study(**{name: {**source, "scores": {"clay": 5, "Sand": 1}}})
    factor, codes = files.describe(study, name), files.read(study, name)[0, [0, -1]]
    assert [(factor.labels[code], factor.scores[code]) for code in codes] == [("Clay", 5), ("Sand", 1)]
    with pytest.raises(FloodbookError, match="'caly'"):
        files.describe(files.study(**{name: {**source, "scores": {"caly": 5}}}), name)


def test_named_classes_are_not_ranked_by_the_alphabet(files):
    shapes = [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)]
    path = files.shapes("wet", shapes, level=["low", "high"], rank=[1, 2])
    layer = {"path": path, "kind": "class", "direction": "rising"}
    with pytest.raises(FloodbookError, match="have no order"):
        files.describe(files.study(layers={"wet": {**layer, "field": "level"}}), "wet")
    assert files.describe(files.study(layers={"wet": {**layer, "field": "rank"}}), "wet").direction == "rising"
    assert not files.describe(files.study(layers={"rainfall": {"path": path, "field": "level"}}), "rainfall").direction


def test_scores_of_a_measurement_are_refused(files):
    layer = {"path": files.raster("depth", files.valley()), "kind": "continuous", "scores": {1: 5}}
    with pytest.raises(FloodbookError, match="not `scores`"):
        files.describe(files.study(layers={"depth": layer}), "depth")


def test_minus_one_is_not_soil_group_a(files):
    path = files.shapes("soil", [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)], group=[-1, 2])
    with pytest.raises(FloodbookError, match=r"classes -1, .*nodata"):
        files.describe(files.study(soil_group=path), "soil_group")


def test_a_storm_in_metres_runs_off_as_in_millimetres(files):
    cover = {"path": files.raster("cover", np.full((80, 61), 82, np.uint8)), "legend": "nlcd"}
    storm = {"path": files.raster("storm", np.full((80, 61), 0.1, np.float32)), "unit": "m"}
    with pytest.warns(FloodbookWarning, match="soil_group"):
        layer, number = (
            files.read(files.study(land_cover=cover, **settings), "effective_precipitation")
            for settings in ({"layers": {"storm": storm}, "storm_mm": "storm"}, {"storm_mm": 100})
        )
    assert number.min() > 50
    np.testing.assert_allclose(layer, number, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "unit", "value", "label", "expected"),
    [
        ("rainfall", "in/yr", 40.5, "mm/year", 1028.7),
        ("rainfall", "mm/h", 40.5, "mm/h", 40.5),
        ("precipitation", "", 40.5, "mm/year", 40.5),
        ("temperature", "K", 283.65, "°C", 10.5),
        ("ndvi", "0.0001", 4050, "", 0.405),
        ("water_table", "ft", 40.5, "ft", 40.5),
    ],
)
@pytest.mark.parametrize("polygons", [False, True])
def test_a_layers_legend_gives_the_unit_of_its_values(files, name, unit, value, label, expected, polygons):
    if polygons:
        path = files.shapes(name, [shapely.box(-1, -1, 70, 90)], value=[value])
    else:
        path = files.raster(name, np.full((80, 61), value, np.float32))
    study = files.study(layers={name: {"path": path, "unit": unit}})
    assert files.describe(study, name).unit == label
    assert files.read(study, name) == pytest.approx(expected, rel=1e-5)


def test_precomputed_hand_has_a_unit_and_no_fill(files):
    hand = np.float32(3 * np.abs(np.indices((80, 61))[1] - 30))
    in_feet = {"path": files.raster("feet", hand / 0.3048)}
    study = files.study(precomputed={"hand": in_feet | {"units": "ft"}})
    np.testing.assert_allclose(files.read(study, "hand"), hand, atol=1e-4)
    study = Study(dem={"path": study.dem.path, "units": "ft"}, precomputed={"hand": in_feet})
    with pytest.raises(FloodbookError, match="`units: ft`"):
        files.read(study, "hand")
    hand[:20] = 0
    with pytest.raises(FloodbookError, match="whole hillsides"):
        files.read(files.study(precomputed={"hand": files.raster("clipped", hand)}), "hand")


def test_gaps_are_noted_and_an_empty_factor_is_refused(files):
    factors = study_factors(files.study(), ["slope"])
    factors.slope[:20] = np.nan
    with pytest.warns(FloodbookWarning, match=r"slope \(25%\)"):
        assert check_gaps(factors) == 80 * 61
    factors.slope[:] = np.nan
    with pytest.raises(FloodbookError, match="slope has no value"):
        check_gaps(factors)


def test_saved_factors_open_with_their_values_and_descriptions(files):
    cover = {"path": files.raster("cover", np.full((80, 61), 41, np.uint8)), "legend": "nlcd", "simulated": True}
    made = study_factors(files.study(land_cover=cover), ["land_cover", "twi"])
    facts = json.loads(json.dumps(factor_facts(made, ["twi"])))
    run = SimpleNamespace(facts=facts, path=lambda name, kind: files.folder / f"{kind} {name}.tif")
    write_rasters({run.path(name, "factors"): raster for name, raster in made.items()})
    opened = open_factors(run)
    assert opened.twi.chunks
    assert describe(opened) == describe(made)
    np.testing.assert_array_equal(opened.to_array(), made.to_array())


def everything(files):
    """Settings that give every input of the factors, none of them at its default."""
    rows, columns = np.indices((80, 61))
    x, y = files.place(np.array([5, 50, 30, 12]), np.array([5, 10, 70, 40]))
    sites = files.table("sites", pd.DataFrame({"x": x, "y": y, "storm": [60, 70, 90, 120]}))
    numbers = pd.DataFrame({"code": [41, 82], "A": 50, "B": 60, "C": 70, "D": 80})
    lines = {"rivers": 31, "main_rivers": 28, "roads": 10, "railways": 50}
    return {name: files.shapes(name, [shapely.LineString([(at, -5), (at, 90)])]) for name, at in lines.items()} | {
        "water": files.shapes("water", [shapely.box(27, 40, 34, 50)]),
        "area": files.shapes("area", [shapely.box(4, 4, 56, 76)]),
        "outlet": dict(zip("xy", files.place(30, 60), strict=True), snap_m=100),
        "grid": {"cell_size": 40, "valley_cells": 3, "crs": "EPSG:26917"},
        "streams": {"area_km2": 0.3},
        "land_cover": {"path": files.raster("cover", np.uint8(np.where(columns < 30, 41, 82))), "legend": "nlcd"},
        "soil_group": files.raster("groups", np.uint8(1 + rows // 20)),
        "curve_numbers": files.table("numbers", numbers),
        "layers": {"rain": {"path": files.raster("rain", files.valley() / 1000), "unit": "m"}},
        "stations": {"path": sites, "crs": files.crs, "fields": ["storm"], "neighbours": 3, "power": 1},
        "factors": [name for name in FACTORS if name not in ("soil", "geology", "simulated_depth")] + ["layers"],
    }


@pytest.mark.parametrize("storm", ["rain", "storm", 80])
def test_notebook_01_makes_the_factors_that_study_factors_does(files, monkeypatch, storm):
    study, calls = files.study(**everything(files), storm_mm=storm), []
    if storm == 80:
        given = {"upslope_area": files.raster("km2", files.valley() / 900), "hand": files.raster("m", files.valley())}
        dem = {"path": study.dem.path, "sea_level": 78}
        study = Study(dem=dem, **everything(files), storm_mm=storm, precomputed=given, routing="mfd")
    options = set(inspect.signature(fb.terrain_factors).parameters) - {"dem", "names"}

    def watched(*arguments, real=fb.terrain_factors, **keywords):
        calls.append(keywords)
        return real(*arguments, **keywords)

    monkeypatch.setattr(fb, "terrain_factors", watched)
    monkeypatch.setattr("floodbook.workflow.steps.factors.terrain_factors", watched)
    monkeypatch.setattr("floodbook.runs.start", lambda *_: SimpleNamespace(study=study, cache=lambda made: made))
    variables = {}
    for cell in nbformat.read(next(NOTEBOOKS.glob("01_*.ipynb")), 4).cells:
        if cell.cell_type == "code" and "factors" not in variables:
            exec(cell.source, variables)
    xr.testing.assert_identical(variables["factors"], study_factors(study, variables["needed"]))
    assert variables["facts"]["flow"] == {"routing": study.routing, "stream_area_km2": 0.3}
    assert calls[0] == calls[1]
    assert set(calls[0]) == options
