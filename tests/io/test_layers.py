import numpy as np
import pytest
from affine import Affine
from shapely import Point, box

from floodbook.io.layers import read_layer
from floodbook.messages import FloodbookError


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
    assert (layer.kind, layer.class_codes, layer.class_names) == ("class", [1, 2], ["<script>", "clay"])
    np.testing.assert_array_equal(layer.to_numpy()[3, [3, 10, 25, 35]], [1, 2, 2, np.nan])
    with pytest.raises(FloodbookError, match=r"TYPE, other.*`field`"):
        read_layer(path, grid)
    with pytest.raises(FloodbookError, match="must hold polygons"):
        read_layer(shapes([Point(1, 1)], "points.gpkg", rain=[1.5]), grid)


@pytest.mark.parametrize("names", [["01554000", "1.10", "Nan"], ["01", "1.1", "1.10"], [42081010100, 42081010200, 7]])
def test_the_names_of_classes_stay_as_written(shapes, grid, names):
    path = shapes([box(left, 0, left + 10, 40) for left in (0, 10, 20)], name_=names)
    layer = read_layer(path, grid, kind="class")
    assert [layer.class_names[layer.class_codes.index(code)] for code in layer.to_numpy()[0, [5, 15, 25]]] == list(
        map(str, names)
    )


def test_whole_numbers_with_a_unit_are_measurements(raster, grid):
    path = raster(np.full(grid.shape, 800, "int16"), units=["mm"])
    assert read_layer(path, grid).kind == "continuous"
