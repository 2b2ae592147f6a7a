import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from rasterio.crs import CRS
from rasterio.features import rasterize
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import floodbook as fb
from floodbook import mapping
from floodbook.catalogue import Factor, describe
from floodbook.grid import Grid, load, values_at
from floodbook.io.geotiff import write_rasters
from floodbook.messages import FloodbookError, collected


def raster(values):
    values = np.atleast_2d(values).astype(np.float32)
    return Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), *values.shape).raster(values)


@pytest.fixture(params=["in memory", "lazy"])
def held(request):
    return lambda rasters: rasters.chunk(512) if request.param == "lazy" else rasters


@pytest.fixture(scope="module")
def factors():
    random, shape = np.random.default_rng(0), (6, 1100)
    layers = {"elevation": random.uniform(0, 9, shape), "slope": random.uniform(0, 9, shape)}
    layers["soil"] = random.choice([3, 11, 40], shape).astype(float)
    layers["elevation"][:, 1000:] = np.nan  # and with it a whole block
    return xr.Dataset({name: raster(values) for name, values in layers.items()})


@pytest.fixture(scope="module")
def samples(factors):
    rows, columns = np.divmod(np.arange(0, 6000, 7), 1000)
    table = values_at(factors, rows, columns).astype({"soil": int}).astype({"soil": "category"})
    return (
        table[["soil", "slope", "elevation"]],
        (table.slope + 4 * (table.soil == 11) > 6).astype(int),
        (rows, columns),
    )


def one_hot():
    classes = (OneHotEncoder(), make_column_selector(dtype_include="category"))
    return make_column_transformer(classes, remainder="passthrough")


def lightgbm():
    return LGBMClassifier(n_estimators=5, verbose=-1)


def catboost():
    return CatBoostClassifier(iterations=5, cat_features=("soil",), verbose=0, allow_writing_files=False)


MODELS = {
    "forest": lambda: RandomForestClassifier(10, random_state=0),
    "lightgbm": lightgbm,
    "catboost": catboost,
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=5),
    "one-hot": lambda: make_pipeline(one_hot(), LogisticRegression()),
    "encoder": lambda: make_pipeline(fb.FactorEncoder("standard"), LogisticRegression()),
    "stack": lambda: StackingClassifier([("a", lightgbm()), ("b", fb.EvidentialBelief())], cv=2),
    "stack of catboost": lambda: StackingClassifier([("a", catboost())], cv=2),
    "evidence": lambda: fb.EvidentialBelief(),
    "svm": lambda: fb.SVM(),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_map_at_a_sample_is_that_samples_prediction(factors, samples, held, tmp_path, name):
    X, y, cells = samples
    model = MODELS[name]().fit(X, y)
    with collected() as notes:
        fb.predict_map(model, held(factors.assign(unused=factors.slope * np.nan))).rio.to_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert Grid(file.crs, file.transform, *file.shape) == Grid.of(factors) and np.isnan(file.nodata)
        scores = file.read(1)
    np.testing.assert_array_equal(np.isnan(scores), factors.elevation.isnull())
    np.testing.assert_allclose(scores[cells], model.predict_proba(X)[:, 1], atol=1e-6)
    assert not notes


def test_a_model_that_takes_no_gaps_leaves_them_blank_and_says_so(factors, samples):
    X, y, _ = samples
    gappy = factors.assign(slope=factors.slope.where(factors.slope > 1), soil=factors.soil.where(factors.soil < 40))
    soil_only = make_column_transformer((SimpleImputer(), ["soil"]), remainder="passthrough")
    with collected() as notes:
        scores = fb.predict_map(make_pipeline(soil_only, LogisticRegression()).fit(X, y), gappy)
    np.testing.assert_array_equal(scores.isnull(), gappy.slope.isnull() | gappy.elevation.isnull())
    assert len(notes) == 1 and "blank where slope has no value" in notes[0]
    assert fb.predict_map(fb.Logistic().fit(X, y), gappy).count() == gappy.elevation.count()


def test_unnamed_columns_are_the_factors_in_order_and_odd_labels_are_named(factors, samples):
    X, y, cells = samples
    matrix = X[list(factors)].to_numpy(float)
    model = LogisticRegression().fit(matrix, np.where(y, "flood", "no flood"))
    with collected() as notes:
        scores = fb.predict_map(model, factors)
    assert "score of 'no flood'" in notes[0] and "taken to be elevation, slope, soil." in notes[1]
    np.testing.assert_allclose(scores.to_numpy()[cells], model.predict_proba(matrix)[:, 1], atol=1e-5)


def test_a_model_that_does_not_suit_the_factors_is_refused_at_once(factors, samples, held):
    X, y, _ = samples
    for model, message in [
        (LogisticRegression(), "not fitted"),
        (SVC().fit(X, y), "no probabilities"),
        (LogisticRegression().fit(X, np.arange(len(y)) % 3), "other labels than two"),
        (LogisticRegression().fit(X.assign(twi=1), y), "needs twi"),
        (LogisticRegression().fit(X.to_numpy(float)[:, :2], y), "2 columns"),
    ]:
        with pytest.raises(FloodbookError, match=message):
            fb.predict_map(model, held(factors))


def test_layers_are_made_in_one_pass_over_the_area(factors, held, tmp_path):
    tables = []

    def layers(table):
        tables.append(table)
        return pd.DataFrame({"east": table.x - 500_000, "steep": table.slope > 4, "unused": 0})

    maps = mapping.map_cells(layers, held(factors), ["east", "steep"], columns=["soil", "slope"])
    assert bool(maps.chunks) == bool(held(factors).chunks) == (not tables)
    write_rasters({tmp_path / name: layer for name, layer in maps.items()})
    assert sorted(map(len, tables)) == [6 * 488, 6 * 512] and list(tables[0]) == ["soil", "slope", "x", "y"]
    assert describe(tables[0])["soil"].kind == "class"
    inside = factors.elevation.notnull()
    np.testing.assert_array_equal(load(maps).steep, (factors.slope > 4).where(inside))
    np.testing.assert_array_equal(maps.east[0], (factors.x - 500_000).where(inside[0]))


def test_a_layer_that_the_model_does_not_read_does_not_widen_its_map(factors, samples):
    model = MODELS["forest"]().fit(samples[0][["slope"]], samples[1])
    own = xr.Dataset({"slope": factors.slope.where(factors.elevation.notnull()), "own": xr.ones_like(factors.slope)})
    np.testing.assert_array_equal(fb.predict_map(model, own).isnull(), own.slope.isnull())
    with pytest.raises(FloodbookError, match="the model, then a Dataset"):
        fb.predict_map(own, model)


def test_a_lazy_map_is_of_the_model_as_it_was(factors, samples):
    X, y, _ = samples
    model = LogisticRegression().fit(X, y)
    lazy, eager = fb.predict_map(model, factors.chunk(512)), fb.predict_map(model, factors)
    model.fit(X, 1 - y)
    np.testing.assert_array_equal(lazy, eager)


def test_a_declared_fill_is_a_gap(factors, samples, held):
    model, gappy = MODELS["forest"]().fit(*samples[:2]), factors.where(factors.slope > 1)
    filled = xr.Dataset({name: layer.fillna(-9999).rio.write_nodata(-9999) for name, layer in gappy.items()})
    np.testing.assert_array_equal(fb.predict_map(model, held(filled)), fb.predict_map(model, gappy))
    np.testing.assert_array_equal(fb.classify_map(filled.slope, "quantile"), fb.classify_map(gappy.slope, "quantile"))


def test_catboost_maps_gaps_and_new_codes_in_its_classes(factors, samples):
    soil = factors.soil.where(factors.soil != 3).where(factors.soil != 40, 41)
    model = CatBoostClassifier(iterations=5, cat_features=["soil"], verbose=0, allow_writing_files=False)
    assert fb.predict_map(model.fit(*samples[:2]), factors.assign(soil=soil)).count() == factors.elevation.count()


def test_without_elevation_the_area_is_where_any_factor_has_a_value():
    factors = xr.Dataset({"a": raster([1, np.nan, np.nan]), "b": raster([1, 1, np.nan])})
    area = mapping.map_cells(lambda table: {"one": 1}, factors, ["one"], columns=["a"]).one
    np.testing.assert_array_equal(area, [[1, 1, np.nan]])


@pytest.mark.parametrize(
    ("method", "bounds", "counts"),
    [
        ("equal", [0.2, 0.4, 0.6, 0.8], [600, 300, 100, 0, 0]),
        ("quantile", [0.01, 0.1, 0.2, 0.3], [200, 200, 200, 200, 200]),
        ([0, 0.1, 0.1, 0.4], [0, 0.1, 0.1, 0.4], [100, 300, 0, 500, 100]),
    ],
)
def test_bounds_and_areas(held, tmp_path, method, bounds, counts):
    values = np.repeat([0, 0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.5, np.nan], 100)
    classes = mapping.classify_map(held(raster(values)), method)
    table = mapping.class_areas({"model": classes})
    np.testing.assert_allclose([table.from_score, table.to_score], [[0, *bounds], [*bounds, 1]], rtol=1e-6)
    np.testing.assert_allclose([table.area_km2, table.share], [np.divide(counts, 10_000), np.divide(counts, 1000)])
    assert mapping.class_areas({"model": classes}, area_km2=7).area_km2.sum() == pytest.approx(7)
    write_rasters({tmp_path / "ours.tif": classes})
    classes.rio.to_raster(tmp_path / "rio.tif")
    for name in ("ours.tif", "rio.tif"):
        with rasterio.open(tmp_path / name) as file:
            assert (file.nodata, file.dtypes) == (255, ("uint8",))
            np.testing.assert_array_equal(file.read(1)[0], np.repeat([1, 2, 3, 4, 5, 255], [*counts, 100]))


def test_permanent_water_is_a_sixth_class_that_moves_no_bound(held):
    scores, water = held(raster([0.1, 0.3, 0.5, 0.7, 0.9, np.nan])), raster([1, 0, 0, 0, 0, 1]) == 1
    classes = fb.classify_map(scores, "quantile", water=water)
    np.testing.assert_array_equal(classes[0], [6, 2, 3, 4, 5, np.nan])
    table = mapping.class_areas({"model": classes}).set_index("name")
    assert table.share.tolist() == [0, *[0.2] * 5]
    assert table.loc["permanent water", ["from_score", "to_score"]].isna().all()


def test_classes_take_another_areas_codes_with_their_names_and_scores(held):
    own = Factor("soil", "Soil", kind="class", labels={0: "sand", 1: "clay", 2: "peat", 3: "sand"}, scores={0: 1, 1: 9})
    other = Factor("soil", "Soil", kind="class", labels={0: "clay", 3: "sand", 4: "sand"})
    factors = held(xr.Dataset({"soil": raster([0, 1, 2, 3, np.nan, 7]).assign_attrs(own.attrs)}))
    coded = mapping.coded_like(factors, {"soil": other})
    sand, clay, peat, same, gap, unnamed = coded.soil.to_numpy()[0]
    assert (sand, clay, same, peat >= mapping.FOREIGN_CODES, np.isnan(gap), unnamed) == (4, 0, 3, True, True, 7)
    assert describe(coded)["soil"].labels == {4: "sand", 0: "clay", peat: "peat", 3: "sand"}
    assert describe(coded)["soil"].scores == {4: 1, 0: 9}
    assert Grid.of(coded.soil) == Grid.of(factors)


def test_a_map_of_part_of_a_grid_aligns_with_it():
    part = Grid(CRS.from_epsg(32632), Affine(83.3, 0, 731_234.1, 0, -83.3, 4e6), 90, 90).raster(np.eye(90))[7:, 13:]
    xr.align(mapping.classify_map(part), part, join="exact")


def test_natural_bounds_fall_in_the_gaps():
    scores = raster(np.add.outer([0, 0.1, 0.2, 0.6, 0.9], [0, 0.01, 0.02]))
    np.testing.assert_allclose(mapping.class_bounds(scores, "natural"), [0.02, 0.12, 0.22, 0.62], rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "message"),
    [("equal", "lie outside"), ("jenks", "not a way"), ([1, 2], "four rising"), ([4, 3, 2, 1], "four rising")],
)
def test_classes_that_would_mislead_are_refused(method, message):
    with pytest.raises(FloodbookError, match=message):
        mapping.classify_map(raster([0, 30, 100]), method)


def test_a_score_on_the_cut_off_is_a_flood_in_extent_and_agreement(held):
    maps = {"a": held(raster([0.69, 0.7, 0.9, np.nan])), "b": raster([0, 0, 0.1, np.nan])}
    np.testing.assert_array_equal(mapping.flood_extent(maps["a"], 0.7), [[0, 1, 1, np.nan]])
    np.testing.assert_array_equal(mapping.agreement(maps, {"a": 0.7, "b": 0.1}), [[0, 0.5, 1, np.nan]])
    with pytest.raises(FloodbookError, match="different grids"):
        mapping.agreement(maps | {"b": maps["b"].assign_coords(y=[0.0])}, {"a": 0.7, "b": 0.1})


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_polygons_redraw_the_raster_and_replace_an_older_file(held, tmp_path):
    grid = Grid(CRS.from_epsg(2272), Affine(30, 0, 2e6, 0, -30, 3e5), 6, 4200)
    classes = np.random.default_rng(0).choice(np.float32([1, 3, 5, np.nan]), (6, 42)).repeat(100, axis=1)
    classes[:, :2100] = np.nan
    for _ in range(2):
        mapping.write_class_polygons(held(grid.raster(classes)), tmp_path / "classes.gpkg")
    patches = gpd.read_file(tmp_path / "classes.gpkg")
    drawn = rasterize(zip(patches.geometry, patches["class"], strict=True), grid.shape, 0, transform=grid.transform)
    np.testing.assert_array_equal(drawn, np.nan_to_num(classes))
    assert patches["area_km2"].sum() == pytest.approx((classes > 0).sum() * grid.cell_km2)
    assert patches.is_valid.all()
    assert patches.crs == grid.crs
