import numpy as np
import pytest
from scipy import ndimage

from floodbook.tiles.masks import AROUND, grown, joined_to, over_bodies, shore


@pytest.mark.parametrize("seed", range(20))
def test_tiles_of_any_size_give_what_one_labelling_does(seed, tiled):
    random, corners = np.random.default_rng(seed), seed % 2 == 0
    shape = random.integers(1, 30, 2)
    mask, values = random.random(shape) < random.uniform(0.2, 0.7), random.integers(0, 9, shape)
    bodies = ndimage.label(mask, AROUND if corners else None)[0]
    with tiled(random.integers(1, 10), on_disk=seed % 4 > 1):
        sums, largest = (
            np.asarray(over_bodies(mask, values, decide=np.float32, combine=combine, corners=corners))
            for combine in (np.add, np.maximum)
        )
    np.testing.assert_array_equal(sums, ndimage.sum_labels(values, bodies, bodies) * mask)
    np.testing.assert_array_equal(largest, ndimage.maximum(values, bodies, bodies) * mask)


@pytest.mark.parametrize("turns", range(4))
def test_water_crosses_the_corner_where_four_tiles_meet(turns, tiled):
    mask, seeds = np.eye(20, dtype=bool), np.zeros((20, 20), bool)
    seeds[0, 0], mask[14, 14] = True, False
    with tiled(10):
        found = np.rot90(np.asarray(joined_to(np.rot90(seeds, turns), np.rot90(mask, turns))), -turns)
    assert found.diagonal()[:14].all() and found.sum() == 14


def test_a_mask_grows_as_in_scipy_and_has_a_shore(tiled):
    mask = np.random.default_rng(0).random((20, 23)) < 0.1
    with tiled(7):
        np.testing.assert_array_equal(grown(mask, corners=True)[:, :], ndimage.binary_dilation(mask, AROUND))
        np.testing.assert_array_equal(grown(mask, beyond=True)[:, :], ndimage.binary_dilation(mask, border_value=1))
        assert shore(np.pad(np.ones((9, 5), bool), 1))[:, :].sum() == 24
