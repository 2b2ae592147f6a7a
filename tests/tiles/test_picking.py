import numpy as np
import pytest

from floodbook.tiles import picking
from floodbook.tiles.cells import Lazy, kept, local
from floodbook.tiles.picking import count, highest, marked, scattered, take


@pytest.fixture
def values():
    grid = np.float32(np.random.default_rng(0).random((45, 52)))
    return np.where(grid < 0.1, np.float32(np.nan), grid)


def test_a_lazy_grid_takes_numpys_expressions(values, tiled):
    def expression(own):
        mask = ~np.isnan(own)
        mask &= own > 0.5
        return np.where(mask, 1 - own, np.nan_to_num(own) ** 2)

    with tiled(16):
        lazy = expression(kept(values))
        assert isinstance(lazy, Lazy) and lazy.dtype == np.float32
        np.testing.assert_array_equal(lazy[3:40, 15:], expression(values)[3:40, 15:])
        assert (count(lazy > 0.2), highest(kept(values))) == ((expression(values) > 0.2).sum(), np.nanmax(values))
        rolled = local(lambda own: np.roll(own, (2, -2), (0, 1)), lazy, margin=2)
        np.testing.assert_array_equal(rolled[2:, :-2], expression(values)[:-2, 2:])


def test_cells_are_picked_and_put_back(values, tiled):
    with tiled(16):
        cells, found = marked(kept(values) > 0.7, values)
        assert np.array_equal(cells, np.flatnonzero(values > 0.7))
        assert np.array_equal(take(kept(values), cells[::-1]), found[::-1])
        assert np.array_equal(scattered(values.shape, cells, found)[:, :], np.where(values > 0.7, values, 0))


def test_a_sample_is_even_and_the_same_in_any_tiles(tiled):
    mask = np.ones((200, 250), bool)
    (cells,) = marked(mask, most=5000)
    with tiled(33):
        assert np.array_equal(marked(mask, most=5000)[0], cells)
    assert np.bincount(cells % 250 // 50 + 5 * (cells // 250 // 50)) == pytest.approx([250] * 20, rel=0.05)


def test_indices_pass_two_to_the_32(monkeypatch):
    monkeypatch.setattr(picking, "kept", lambda grid: grid)
    shape, cells = (70_000, 70_000), np.array([5, 2**31 + 7, 2**32 + 11])
    grid = scattered(shape, cells, np.int8([1, 2, 3]))
    assert take(grid, cells[::-1]).tolist() == [3, 2, 1]
    assert grid[61_356:61_357, 47_307:47_308].item() == 3
