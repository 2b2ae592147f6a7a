import numpy as np
import pytest
import shapely
from scipy import ndimage
from scipy.spatial.distance import cdist

from floodbook.factors.distance import distance_to, nearest_value


@pytest.mark.parametrize("share", [0.0001, 0.01, 0.6])
def test_equals_scipy_on_masks(share):
    mask = np.random.default_rng(1).random((70, 1100)) < share
    ours = distance_to(mask, 30)
    np.testing.assert_allclose(ours, 30 * ndimage.distance_transform_edt(~mask), rtol=1e-6)


def test_the_nearest_value_is_the_least_of_those_equally_near(tiled):
    random = np.random.default_rng(0)
    mask, values = random.random((60, 70)) < 0.3, np.float32(random.random((60, 70)))
    mask[10:50, 20:60] = False
    gaps = cdist(np.argwhere(~mask), np.argwhere(mask), "sqeuclidean")
    expected = np.where(gaps == gaps.min(axis=1, keepdims=True), values[mask], 9).min(axis=1)
    with tiled(16):
        found = np.asarray(nearest_value(mask, values, ~mask))
    assert np.array_equal(found[~mask], expected) and np.isnan(found[mask]).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("setting", ["roads", "railways"])
def test_equals_shapely_with_features_off_the_grid(files, seed, setting):
    random = np.random.default_rng(seed)
    shapes = [
        shapely.MultiLineString(list(random.uniform(-20, 100, (2, 3, 2)))),
        shapely.LineString([(-3, -500), (-2, 500)]),
        shapely.Point(random.uniform(0, 60, 2)).buffer(12).difference(shapely.Point(30, 40).buffer(9)),
    ]
    study = files.study(**{setting: files.shapes("ways", shapes)})
    rows, columns = np.indices((80, 61))
    expected = 30 * shapely.distance(shapely.points(columns, rows), shapely.GeometryCollection(shapes))
    np.testing.assert_allclose(files.read(study, f"distance_to_{setting[:-1]}"), expected, atol=1e-3)
