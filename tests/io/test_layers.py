import json

import cloudpickle
import geopandas
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from shapely import Point, box

import floodbook as fb
from floodbook.catalogue import describe
from floodbook.io.layers import read_layer, read_population
from floodbook.messages import FloodbookError, FloodbookWarning


@pytest.mark.parametrize("scale", [0.3, 1, 2.7])
def test_classes_keep_their_own_codes(raster, grid, scale):
    codes = np.random.default_rng(0).choice(np.uint8([11, 42, 95]), (200, 200))
    path = raster(codes, transform=grid.transform @ Affine(scale, 0, -0.4, 0, scale, -0.3))
    assert set(read_layer(path, grid, kind="class").to_numpy().flat) == {11, 42, 95}


def test_a_coarse_clipped_layer_covers_the_area(raster, grid):
    path = raster([[800, np.nan], [900, 1000]], transform=grid.transform @ Affine.scale(25))
    values = read_layer(path, grid, kind="continuous").to_numpy()
    assert values.min() == 800 and values.max() <= 1000


def test_uncovered_ground_is_missing_and_a_miss_is_refused(raster, shapes, grid, hill):
    for source in (raster(hill[:, :20]), shapes([box(0, 0, 20, 40)], depth=[1.5])):
        values = read_layer(source, grid).to_numpy()
        assert np.isfinite(values[:, :20]).all() and np.isnan(values[:, 20:]).all()
    far = raster(hill, transform=grid.transform @ Affine.translation(100, 0))
    for path in (far, shapes([box(100, 0, 150, 40)], depth=[1.5])):
        with pytest.raises(FloodbookError, match=r"x 501000 to 501500.*DEM spans x 500000 to 500500"):
            read_layer(path, grid)


def test_kind_is_settled_or_refused(raster, grid, hill):
    assert read_layer(raster(hill), grid).kind == "continuous"
    with pytest.raises(FloodbookError, match="class codes"):
        read_layer(raster(hill), grid, kind="class")
    codes = raster(hill // 50)
    with pytest.raises(FloodbookError, match="`kind`"):
        read_layer(codes, grid)
    assert read_layer(codes, grid, scores={2: 1}).kind == "class"


def test_polygon_classes(shapes, grid):
    boxes = [box(2, 2, 4, 4), box(0, 0, 20, 40), box(20, 0, 30, 40), box(30, 0, 40, 40)]
    path = shapes(boxes, TYPE=["<script>", "clay", " Clay", None], other=[1, 2, 3, 4])
    layer = read_layer(path, grid, field="type")
    assert (layer.kind, layer.class_codes, json.loads(layer.class_names)) == ("class", [1, 2], ["<script>", "clay"])
    np.testing.assert_array_equal(layer.to_numpy()[3, [3, 10, 25, 35]], [1, 2, 2, np.nan])
    with pytest.raises(FloodbookError, match=r"TYPE, other.*`field`"):
        read_layer(path, grid)
    with pytest.raises(FloodbookError, match="must hold polygons"):
        read_layer(shapes([Point(1, 1)], "points.gpkg", rain=[1.5]), grid)


@pytest.mark.parametrize("names", [["01554000", "1.10", "Nan"], ["01", "1.1", "1.10"], [42081010100, 42081010200, 7]])
def test_the_names_of_classes_stay_as_written(shapes, grid, names):
    path = shapes([box(left, 0, left + 10, 40) for left in (0, 10, 20)], name_=names)
    layer = read_layer(path, grid, kind="class")
    assert [
        json.loads(layer.class_names)[layer.class_codes.index(code)] for code in layer.to_numpy()[0, [5, 15, 25]]
    ] == list(map(str, names))


def test_whole_numbers_with_a_unit_are_measurements(raster, grid):
    path = raster(np.full(grid.shape, 800, "int16"), units=["mm"])
    assert read_layer(path, grid).kind == "continuous"


@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[3:30:3, 4:40:3]])
def test_a_layer_aligns_with_the_dem_to_the_last_digit(raster, grid, hill, part):
    hill[:7] = np.nan
    dem = fb.read_dem(raster(hill, transform=grid.transform @ Affine(0.971, 0, 0.013, 0, 0.971, 0.017)))[part]
    factors = dem.to_dataset()
    factors["ndvi"] = fb.read_layer(raster(np.full(grid.shape, 0.5), "scene.tif"), like=dem)
    np.testing.assert_array_equal(factors.ndvi, np.where(dem.isnull(), np.nan, 0.5))
    assert describe(factors)["ndvi"].label == "NDVI" and factors.ndvi.dtype == np.float32


def test_a_large_layer_is_lazy_and_the_same(raster, grid, hill, monkeypatch):
    path, dem = raster(hill, "rainfall.tif", units=["cm"]), fb.read_dem(raster(hill), cell_size=0.6)
    dem[:600] = np.nan
    small = fb.read_layer(path, dem)
    monkeypatch.setattr("floodbook.grid.SMALL", 1000)
    large = fb.read_layer(path, dem)
    assert small.chunks is None and large.chunks == ((512, 155), (512, 322))
    assert large.identical(small) and large.units == "mm" and large.max() == pytest.approx(10 * hill.max())


def test_a_legend_gives_names_and_scores(raster, grid):
    codes = np.tile(np.repeat(np.uint8([11, 41, 0, 82, 7]), 10), (40, 1))
    path, area = raster(codes), grid.raster(codes != 7)
    cover = fb.read_layer(path, area, legend="nlcd", scores={"crops": 4})
    factor = describe(cover.to_dataset())["raster"]
    assert factor.labels == {11: "Open water", 41: "Deciduous forest", 82: "Crops"}
    assert factor.scores == {11: 5, 41: 1, 82: 4} and cover.codes == [11, 41, 82]
    np.testing.assert_array_equal(cover[0, ::10], [11, 41, np.nan, 82, np.nan])
    with pytest.raises(FloodbookError, match=r"classes 7, which are not in the legend 'nlcd'\. Correct `legend`"):
        fb.read_layer(path, grid, legend="nlcd")


def test_soil_groups_from_a_geodataframe(shapes, grid):
    soils = geopandas.read_file(shapes([box(0, 0, 20, 40), box(20, 0, 50, 40)], group=["b", "A/D"]))
    groups = fb.read_layer(soils.to_crs(4326), grid, name="soil_group")
    assert groups[5, [5, 30]].to_numpy().tolist() == groups.codes == [2, 4]


def test_a_margin_reaches_past_the_area_and_the_grid(raster, grid, hill):
    inner = grid.raster(hill > 300)[5:-5, 5:-5]
    np.testing.assert_array_equal(fb.read_layer(raster(hill), inner, margin=5), hill)
    with pytest.raises(FloodbookError, match="whole number"):
        fb.read_layer(raster(hill), inner, margin=1.5)


@pytest.mark.parametrize("cell_size", [0.6, 25])
def test_people_are_kept_on_any_grid(raster, hill, cell_size):
    dem, people = fb.read_dem(raster(hill), cell_size=cell_size), raster(hill / 100, "people.tif")
    assert read_population(people, dem).sum() == pytest.approx(hill.sum() / 100, rel=1e-4)
    with pytest.warns(FloodbookWarning, match="covers 50% of the area"):
        read_population(raster(hill[:20] / 100, "half.tif"), dem)


def test_scores_may_be_keyed_by_a_rasters_own_values(raster, grid):
    path = raster(np.tile(np.uint8([3, 7]), (40, 25)))
    codes = np.unique(fb.read_layer(path, grid, kind="class"))
    layer = fb.read_layer(path, grid, scores=dict(zip(codes, np.array([5, 1]), strict=True)))
    assert describe(layer.to_dataset())["raster"].scores == {3: 5, 7: 1}


def test_shapes_are_not_a_dem(shapes):
    with pytest.raises(FloodbookError, match="not by a GeoDataFrame"):
        fb.read_dem(geopandas.read_file(shapes([box(0, 0, 20, 40)])))


@pytest.mark.parametrize("names", [["Löß, sandy"], ["clay", 'the "Moss"']])
def test_classes_keep_their_names_and_scores_through_netcdf(shapes, grid, tmp_path, names):
    path = shapes([box(0, 0, 20, 40), box(20, 0, 50, 40)][: len(names)], name="rock.gpkg", rock=names)
    factors = fb.read_layer(path, grid, name="rock", scores={names[0]: 2}).to_dataset()
    factors.to_netcdf(tmp_path / "factors.nc")
    saved = xr.load_dataset(tmp_path / "factors.nc", decode_coords="all")
    assert describe(saved) == describe(factors) and list(describe(saved)["rock"].labels.values()) == names


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_like_may_be_as_rioxarray_opens_it_and_units_is_unit(raster, hill):
    path = raster(hill)
    with rioxarray.open_rasterio(path) as like:
        np.testing.assert_allclose(fb.read_layer(path, like, name="rainfall", units="cm"), 10 * hill)


def test_lazy_layers_can_be_sent_to_dask_workers(raster, shapes, grid, hill, tmp_path, monkeypatch):
    monkeypatch.setattr("floodbook.grid.SMALL", 1000)
    raster(hill[:, :25], "tiles/west.tif")
    raster(hill[:, 25:], "tiles/east.tif", transform=grid.transform @ Affine.translation(25, 0))
    layers = [fb.read_layer(path, grid) for path in (raster(hill), tmp_path / "tiles")]
    layers.append(fb.read_layer(shapes([box(0, 0, 20, 40)], group=["b"]), grid, name="soil_group"))
    for layer in [*layers, read_population(raster(hill / 100, "people.tif"), grid)]:
        assert layer.chunks and cloudpickle.loads(cloudpickle.dumps(layer)).identical(layer)
