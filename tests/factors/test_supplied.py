"""Layers under built-in names, and folders and stacks of them with no DEM."""

import shutil

import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
import yaml

import floodbook as fb
from floodbook.catalogue import describe
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, collected
from floodbook.workflow.check import check_plan, check_study
from floodbook.workflow.steps.factors import backdrop, factor_facts, study_factors
from floodbook.workflow.steps.supplied import refuse_other_scales
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import (
    baselines,
    check_portable,
    choose_factors,
    left_out,
    like,
    main_flood,
    needed_factors,
)


@pytest.fixture
def derived(files, hills):
    factors = study_factors(files.study(hills), ["slope", "hand", "distance_to_river", "upslope_area", "river_height"])
    return {name: raster.to_numpy() for name, raster in factors.items()}


@pytest.fixture
def folder(files, derived):
    (files.folder / "factors").mkdir()
    files.raster("factors/Slope", derived["slope"])
    files.raster("factors/Distance to river (km)", derived["distance_to_river"] / 1000)
    files.raster("factors/LULC", np.uint8(10 + 10 * (derived["slope"] > 5)))
    (files.folder / "factors" / "Slope.tif.aux.xml").write_text("<PAMDataset/>")
    return files.folder / "factors"


def loaded(files, **settings):
    (files.folder / "study.yml").write_text(yaml.safe_dump({"recipe": "quick"} | settings, sort_keys=False))
    return load_study(files.folder)


def made(study):
    return study_factors(study, needed_factors(study))


def problems(study):
    check_plan(study, findings := check_study(study))
    return findings.problems


def ranks(values):
    return np.uint8(1 + np.digitize(values, np.quantile(values, [0.2, 0.4, 0.6, 0.8])))


def stack(files, bands, names=()):
    height, width = bands[0].shape
    path = files.folder / "stack.tif"
    with rasterio.open(path, "w", "GTiff", width, height, len(bands), files.crs, files.transform, "float32") as file:
        file.write(np.float32(bands))
        file.descriptions = names or [None] * len(bands)
    return path


def test_a_layer_replaces_its_factor_and_no_other(files, hills, derived):
    study = files.study(hills, layers={"slope": files.raster("mine", derived["slope"] + 0.5)})
    factors = study_factors(study, ["slope", "twi"])
    np.testing.assert_allclose(factors["slope"], derived["slope"] + 0.5)
    np.testing.assert_array_equal(factors["twi"], files.read(files.study(hills), "twi"))
    assert (factors["slope"].units, factors["slope"].direction) == ("°", "falling")
    assert factor_facts(factors, ["slope"], study)["supplied"] == ["slope"]


@pytest.mark.parametrize(
    ("name", "unit", "store"),
    [
        ("slope", "percent", lambda values: 100 * np.tan(np.radians(values))),
        ("slope", "radians", np.radians),
        ("hand", "ft", lambda values: values / 0.3048),
    ],
)
def test_another_unit_is_asked_for_and_converted(files, hills, derived, name, unit, store):
    path = files.raster("mine", store(derived[name]))
    with pytest.raises(FloodbookError, match=f"unit: {unit}"):
        files.read(files.study(hills, layers={name: path}), name)
    study = files.study(hills, layers={name: {"path": path, "unit": unit}})
    np.testing.assert_allclose(files.read(study, name), derived[name], 1e-4)


def test_a_layer_keeps_the_values_that_its_breaks_are_written_in(files, hills, derived):
    percent = 100 * np.tan(np.radians(derived["slope"]))
    layers = {"slope": {"path": files.raster("mine", percent), "unit": "%"}}
    study = files.study(hills, layers=layers, ratings={"slope": {"breaks": [5], "ranks": [2, 1]}})
    np.testing.assert_array_equal(files.read(study, "slope"), percent)
    assert files.describe(study, "slope").unit == "%"


def test_aspect_in_radians_stays_north_on_another_grid(files):
    north = np.random.default_rng(0).uniform(-10, 10, (40, 40)) % 360
    aspect = fb.read_layers({"aspect": files.raster("aspect", np.float32(np.radians(north)))}, cell_size=40)["aspect"]
    assert aspect.max() > 350 and np.cos(np.radians(aspect)).min() > 0.98


def test_flow_accumulation_in_cells_becomes_square_kilometres(files, derived):
    path = files.raster("Flow accumulation", np.round(derived["upslope_area"] / 0.0009))
    layer = fb.read_layer(path, files.grid(derived["slope"].shape), name="upslope_area")
    np.testing.assert_allclose(layer, derived["upslope_area"], 0.002)


@pytest.mark.parametrize("rescale", [lambda values: 6 - ranks(values), lambda values: 1 - values / values.max()])
def test_rescaled_layers_take_the_direction_that_the_dem_shows_or_ask(files, hills, derived, rescale):
    name = "distance_to_river"
    layers = {name: files.raster("near", rescale(derived[name]))}
    factor = files.describe(files.study(hills, layers=layers), name)
    assert factor.direction == "rising" and factor.unit in ("rank", "rescaled")
    with pytest.raises(FloodbookError, match="direction: rising"):
        files.read(Study(layers=layers), name)
    assert files.describe(Study(layers={name: {"path": layers[name], "direction": "rising"}}), name) == factor
    assert (
        files.describe(Study(layers=layers, ratings={name: {"breaks": [0.5], "ranks": [1, 2]}}), name).direction is None
    )


def test_ranks_that_the_dem_does_not_explain_are_refused(files, hills):
    noise = np.random.default_rng(0).integers(1, 6, hills.shape, np.uint8) * 10
    with pytest.raises(FloodbookError, match="ranks or scores"):
        files.read(files.study(hills, layers={"slope": files.raster("mine", noise)}), "slope")


def test_the_shipped_model_is_given_only_metres(files, hills, derived):
    layers = {"river_height": files.raster("mine", ranks(derived["river_height"]))}
    with pytest.raises(FloodbookError, match="in metres"):
        files.read(files.study(hills, layers=layers, models=["recommended"]), "river_height")


def test_ranks_that_run_the_other_way_make_no_baseline(files, hills, derived):
    hand, settings = files.raster("mine", 6 - ranks(derived["hand"])), {"inventory": "flood.tif", "models": ["ahp"]}
    with pytest.raises(FloodbookError, match="cannot be the baseline"):
        files.read(files.study(hills, layers={"hand": hand}, **settings), "hand")
    assert "hand" not in baselines(files.study(layers={"hand": {"path": hand, "direction": "rising"}}, **settings))
    assert baselines(Study(layers={"hand": hand}, **settings)) == ["hand"]


def test_elevation_cannot_stand_beside_a_dem(files, hills):
    with pytest.raises(FloodbookError, match="Make that file the `dem`"):
        choose_factors(files.study(hills, layers={"elevation": files.raster("other", hills)}))


def test_a_supplied_helper_that_copies_the_flood_is_a_leak(files, hills):
    flood = np.uint8(hills < np.quantile(hills, 0.3))
    hand = {"path": files.raster("hand", np.float32(np.where(flood, 0, 1 + hills % 7))), "unit": "m"}
    study = files.study(
        hills, inventory=files.raster("flood", flood), layers={"hand": hand}, factors=["slope"], models=["logistic"]
    )
    assert [problem for problem in problems(study) if problem.startswith("layers.hand") and "leak" in problem]


def test_a_folder_needs_no_dem_and_its_inventory_is_no_factor(files, folder, derived):
    files.raster("factors/flood", np.uint8(derived["hand"] + np.indices(derived["hand"].shape)[1] % 9 < 6))
    settings = {"layers": "factors", "layers.landuse": {"scores": {10: 5, 20: 1}}, "inventory": "factors/flood.tif"}
    study = loaded(files, **settings, recipe="vietnam")
    factors = made(study)
    assert sorted(factors) == sorted(choose_factors(study)) == ["distance_to_river", "land_cover", "slope"]
    np.testing.assert_allclose(factors["distance_to_river"], derived["distance_to_river"], 1e-5)
    assert describe(factors)["land_cover"].scores == {10: 5, 20: 1}
    assert Grid.of(factors) == files.grid(derived["slope"].shape)
    assert (baselines(study), main_flood(study), problems(study)) == ([], None, [])


def test_a_zip_a_stack_and_netcdf_give_what_the_folder_gives(files, folder):
    expected = fb.read_layers(folder)
    names, bands = list(expected), [raster.to_numpy() for raster in expected.values()]
    plain = xr.Dataset({name: (("y", "x"), band) for name, band in zip(names, bands, strict=True)}, expected.coords)
    plain.rio.write_crs(files.crs).to_netcdf(files.folder / "all.nc")
    for read in (
        fb.read_layers(shutil.make_archive(str(folder), "zip", files.folder, "factors")),
        fb.read_layers(stack(files, bands, names)),
        fb.read_layers(stack(files, bands), names=names),
        fb.read_layers(files.folder / "all.nc"),
    ):
        xr.testing.assert_allclose(read.reset_coords(drop=True), expected.reset_coords(drop=True))
    with pytest.raises(FloodbookError, match=r"names: \["):
        fb.read_layers(files.folder / "stack.tif")


def test_the_band_that_is_the_inventory_is_no_factor(files, derived):
    stack(files, [derived["slope"], derived["hand"] < 1], ["slope", "flood"])
    assert list(loaded(files, layers="stack.tif", inventory={"path": "stack.tif", "layer": 2}).layers) == ["slope"]


def test_tiles_are_one_factor(files, folder, derived):
    (folder / "hand").mkdir()
    for number, half in enumerate(np.split(derived["hand"], 2)):
        files.transform = type(files).transform @ files.transform.translation(0, number * len(half))
        files.raster(f"factors/hand/part{number}", half)
    np.testing.assert_array_equal(fb.read_layers(folder)["hand"], derived["hand"])
    with pytest.raises(FloodbookError, match="tiles of one factor"):
        fb.read_layers(folder / "hand")


def test_the_area_is_where_every_layer_has_a_value(files, folder, derived):
    columns = np.indices(derived["hand"].shape)[1]
    files.raster("factors/hand", np.where(columns < 88, derived["hand"], np.nan))
    with collected() as notes:
        factors = made(loaded(files, layers="factors"))
    for raster in (*factors.values(), backdrop(factors)):
        np.testing.assert_array_equal(raster.notnull(), columns < 88)
    assert any("hand lacks 20.0%" in text for text in notes)
    with pytest.raises(FloodbookError, match="hand lacks"):
        made(loaded(files, layers="factors", area=files.shapes("east", [shapely.box(85, 0, 109, 89)])))
    assert backdrop(made(loaded(files, layers={"path": "factors", "hand": None}))).notnull().all()


def test_land_that_every_band_fills_with_zero_is_outside(files, derived):
    inside, names = np.indices(derived["hand"].shape)[1] < 70, ["slope", "hand", "elevation"]
    factors = fb.read_layers(stack(files, [derived[name] * inside for name in names], names))
    np.testing.assert_array_equal(factors["hand"], np.where(inside, derived["hand"], np.nan))


def test_layers_in_degrees_get_a_metric_grid(files, derived):
    files.crs, files.transform = "EPSG:4326", files.transform.from_gdal(10, 0.0005, 0, 60, 0, -0.0005)
    grid = Grid.of(fb.read_layers({"slope": files.raster("slope", derived["slope"])}))
    assert grid.crs == "EPSG:32632" and grid.cell_size == pytest.approx(39.4, abs=0.2)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"outlet": {"x": 1, "y": 2}}, "`outlet`"),
        ({"precomputed": {"hand": "hand.tif"}}, "`precomputed.hand`"),
        ({"rises_m": [1]}, "`rises_m`"),
        ({"transfer": {"watersheds": 3}}, "`transfer.watersheds`"),
        ({"factors": ["slope", "twi"]}, "'twi' needs `dem`"),
    ],
)
def test_what_needs_a_dem_is_refused_by_name(files, settings, named):
    with pytest.raises(FloodbookError, match=named):
        needed_factors(loaded(files, layers={"slope": "slope.tif"}, **settings))


def test_with_no_record_and_no_dem_the_shipped_model_is_left_out(files):
    assert "no `dem`" in left_out(loaded(files, layers={"slope": "slope.tif"}))


def test_another_study_gives_only_the_factors_that_the_models_learned(files, folder):
    source, other = files.study(models=["recommended"]), loaded(files, layers="factors")
    assert choose_factors(like(other, source, ["twi", "slope"])) == ["slope"]
    with pytest.raises(FloodbookError, match="recommended read"):
        check_portable(source, other, source.models)


@pytest.mark.parametrize(("more", "said"), [({"crss": 4326}, "Did you mean 'crs'"), ({"lope": {}}, "'slope'")])
def test_a_mistyped_setting_of_a_folder_is_refused(files, folder, more, said):
    with pytest.raises(FloodbookError, match=said):
        loaded(files, layers={"path": "factors"} | more)


def test_models_are_not_given_a_factor_on_another_scale(files, hills, derived):
    home = study_factors(files.study(hills), ["slope"])
    path = files.raster("mine", derived["slope"])
    refuse_other_scales(fb.read_layers({"slope": path}, unit="degrees"), home)
    with pytest.raises(FloodbookError, match="no stated unit"):
        refuse_other_scales(fb.read_layers({"slope": path}), home)
