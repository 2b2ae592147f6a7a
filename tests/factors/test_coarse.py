import numpy as np
import pytest
from rasterio.windows import Window
from scipy import ndimage
from scipy.spatial.distance import cdist

from floodbook.factors.relief import Coarse


@pytest.fixture(scope="module")
def plane():
    rows, columns = np.indices((1100, 1001), np.float32)
    return 0.25 * rows + 0.5 * columns


def test_squares_hold_the_lowest_and_mean_of_their_known_cells(plane):
    dem = plane.copy()
    dem[0, 0] = dem[3:6, 3:6] = np.nan
    coarse = Coarse(dem, 10, 3)
    assert (coarse.step, coarse.cell_size, coarse.shape) == (3, 30, (367, 334))
    for square, cells in ((0, 0), dem[:3, :3]), ((-1, -1), dem[1098:, 999:]):
        assert coarse.lowest[square] == np.nanmin(cells)
        assert coarse.mean[square] == pytest.approx(np.nanmean(cells))
    assert np.isnan([coarse.lowest[1, 1], coarse.mean[1, 1]]).all()


@pytest.mark.parametrize("corner", [(0, 0), (-7, 4)])
def test_enlarging_restores_a_plane_whatever_the_window(plane, corner):
    coarse = Coarse(plane, 10, 3, corner)
    whole = coarse.enlarge(coarse.mean, Window(0, 0, 1001, 1100))
    np.testing.assert_allclose(whole[4:-4, 4:-4], plane[4:-4, 4:-4], atol=1e-3)
    for window in Window(500, 511, 77, 100), Window(1000, 1099, 1, 1):
        np.testing.assert_array_equal(coarse.enlarge(coarse.mean, window), whole[window.toslices()])


def test_average_skips_gaps_and_the_outside(hills):
    hills[np.random.default_rng(0).random(hills.shape) < 0.2] = np.nan
    expected = ndimage.generic_filter(hills[:30, :30], np.nanmean, 7, mode="constant", cval=np.nan)
    np.testing.assert_allclose(Coarse(hills, 30).average(hills[:30, :30], 210), expected, rtol=1e-6)


def test_spread_equals_inverse_distance_weighting(hills):
    known = np.random.default_rng(0).random(hills.shape) < 0.002
    weights = (cdist(np.argwhere(np.ones_like(known)), np.argwhere(known), "sqeuclidean") + 0.5) ** -1.5
    spread = Coarse(hills, 30).spread(np.where(known, hills, np.nan))
    np.testing.assert_allclose(spread.ravel(), weights @ hills[known] / weights.sum(axis=1), atol=1e-4)
