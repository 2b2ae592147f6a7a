import numpy as np
import pytest

from floodbook.factors.weather import idw, leave_one_out


@pytest.mark.parametrize(
    ("count", "neighbours", "power"), [(1, 8, 2), (5, 8, 2), (200, 8, 2), (200, 3, 1.5), (50, 1, 2)]
)
def test_equals_the_formula(count, neighbours, power):
    random = np.random.default_rng(count)
    points, values = random.uniform(0, 100, (count, 2)), random.normal(size=count)
    targets = np.mgrid[-10:110:40j, -10:110:150j].reshape(2, -1).T
    gaps = np.linalg.norm(targets[:, None] - points, axis=2)
    nearest = np.argsort(gaps, axis=1)[:, :neighbours]
    expected = np.average(values[nearest], axis=1, weights=np.take_along_axis(gaps, nearest, 1) ** -power)
    np.testing.assert_allclose(idw(points, values, targets, neighbours, power), expected, atol=1e-6)
    np.testing.assert_allclose(idw(points, values, points, neighbours, power), values, atol=1e-6)


def test_leave_one_out_sees_only_the_others():
    points = np.array([[0, 0], [1, 0], [3, 0]])
    assert leave_one_out(points, np.array([10, 20, 40]), 8, 2) == pytest.approx([22, 16, (10 / 9 + 5) / (13 / 36)])
