from dataclasses import dataclass

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from scipy import ndimage

from floodbook.grid import BLOCK, Grid
from floodbook.water.reach import OPEN, SEED, reachable


@dataclass(frozen=True)
class Tiled(Grid):
    side: int = BLOCK

    def blocks(self):
        return super().blocks(self.side)


def reached(codes, side=BLOCK):
    grid = Tiled(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), *codes.shape, side)
    read, found = reachable(grid, lambda window: codes[window.toslices()]), np.zeros(codes.shape, bool)
    for window in grid.blocks():
        found[window.toslices()] = read(window)
    return found


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30), st.integers(1, 9), st.floats(0.2, 0.6))
def test_blocks_of_any_size_give_what_one_labelling_does(seed, height, width, side, share):
    codes = np.random.default_rng(seed).choice([0, OPEN, SEED], (height, width), p=[0.99 - share, share, 0.01])
    patches = ndimage.label(codes, np.ones((3, 3)))[0]
    assert (reached(codes, side) == np.isin(patches, patches[codes == SEED])).all()


@pytest.mark.parametrize("turns", range(4))
def test_water_crosses_the_corner_where_four_blocks_meet(turns):
    codes = np.eye(2 * BLOCK, dtype=np.uint8)
    codes[0, 0], codes[700, 700] = SEED, 0
    found = np.rot90(reached(np.rot90(codes, turns)), -turns)
    assert found.diagonal()[:700].all() and found.sum() == 700


def test_nothing_is_reached_without_a_seed():
    assert not reached(np.full((9, 9), OPEN), 4).any()
