import numpy as np
import pytest
import shapely

from floodbook.factors.landscape import Landscape
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.study import Study


def test_settings_reach_the_factor(ground):
    values = ground.valley() / 7
    layer = {"path": ground.raster("depth", values), "direction": "falling", "unit": "m", "simulated": True}
    landscape = ground.landscape(layers={"water_table": {**layer, "kind": "continuous"}})
    factor = landscape.describe("water_table")
    assert (factor.kind, factor.direction, factor.unit, factor.simulated) == ("continuous", "falling", "m", True)
    assert not landscape.describe("slope").simulated
    np.testing.assert_allclose(ground.read(landscape, "water_table"), values)


@pytest.mark.parametrize("name", ["soil", "geology"])
def test_scores_by_class_name(ground, name):
    shapes = [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)]
    source = {"path": ground.shapes(name, shapes, type=["Clay", "Sand"]), "field": "type"}
    landscape = ground.landscape(**{name: {**source, "scores": {"clay": 5, "Sand": 1}}})
    factor, codes = landscape.describe(name), ground.read(landscape, name)[0, [0, -1]]
    assert [(factor.labels[code], factor.scores[code]) for code in codes] == [("Clay", 5), ("Sand", 1)]
    with pytest.raises(FloodbookError, match="'caly'"):
        ground.landscape(**{name: {**source, "scores": {"caly": 5}}}).describe(name)


def test_named_classes_are_not_ranked_by_the_alphabet(ground):
    shapes = [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)]
    path = ground.shapes("wet", shapes, level=["low", "high"], rank=[1, 2])
    layer = {"path": path, "kind": "class", "direction": "rising"}
    with pytest.raises(FloodbookError, match="have no order"):
        ground.landscape(layers={"wet": {**layer, "field": "level"}}).describe("wet")
    assert ground.landscape(layers={"wet": {**layer, "field": "rank"}}).describe("wet").direction == "rising"
    assert not ground.landscape(layers={"rainfall": {"path": path, "field": "level"}}).describe("rainfall").direction


def test_scores_of_a_measurement_are_refused(ground):
    layer = {"path": ground.raster("depth", ground.valley()), "kind": "continuous", "scores": {1: 5}}
    with pytest.raises(FloodbookError, match="not `scores`"):
        ground.landscape(layers={"depth": layer}).describe("depth")


def test_minus_one_is_not_soil_group_a(ground):
    path = ground.shapes("soil", [shapely.box(-1, -1, 30, 90), shapely.box(30, -1, 70, 90)], group=[-1, 2])
    with pytest.raises(FloodbookError, match=r"classes -1, .*nodata"):
        ground.landscape(soil_group=path).describe("soil_group")


def test_a_storm_in_metres_runs_off_as_in_millimetres(ground):
    cover = {"path": ground.raster("cover", np.full((80, 61), 82, np.uint8)), "legend": "nlcd"}
    storm = {"path": ground.raster("storm", np.full((80, 61), 0.1, np.float32)), "unit": "m"}
    with pytest.warns(FloodbookWarning, match="soil_group"):
        layer, number = (
            ground.read(ground.landscape(land_cover=cover, **settings), "effective_precipitation")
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
def test_a_layers_legend_gives_the_unit_of_its_values(ground, name, unit, value, label, expected, polygons):
    if polygons:
        path = ground.shapes(name, [shapely.box(-1, -1, 70, 90)], value=[value])
    else:
        path = ground.raster(name, np.full((80, 61), value, np.float32))
    landscape = ground.landscape(layers={name: {"path": path, "unit": unit}})
    assert landscape.describe(name).unit == label
    assert ground.read(landscape, name) == pytest.approx(expected, rel=1e-5)


def test_precomputed_hand_has_a_unit_and_no_fill(ground):
    hand = np.float32(3 * np.abs(np.indices((80, 61))[1] - 30))
    in_feet = {"path": ground.raster("feet", hand / 0.3048)}
    landscape = ground.landscape(precomputed={"hand": in_feet | {"units": "ft"}})
    np.testing.assert_allclose(ground.read(landscape, "hand"), hand, atol=1e-4)
    study = Study(dem={"path": landscape.study.dem.path, "units": "ft"}, precomputed={"hand": in_feet})
    with pytest.raises(FloodbookError, match="`units: ft`"):
        ground.read(Landscape(study), "hand")
    hand[:20] = 0
    with pytest.raises(FloodbookError, match="whole hillsides"):
        ground.read(ground.landscape(precomputed={"hand": ground.raster("clipped", hand)}), "hand")
