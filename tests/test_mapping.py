import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize

from floodbook import mapping
from floodbook.catalogue import describe
from floodbook.grid import Grid, load
from floodbook.io.geotiff import write_rasters
from floodbook.messages import FloodbookError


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
