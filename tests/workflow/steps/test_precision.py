import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook.grid import Grid
from floodbook.workflow.steps import precision

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), 1, 20_000)
RANDOM = np.random.default_rng(0)
TINY = 10 ** RANDOM.uniform(-12, -1, 6000)


def rounded(function, *parts):
    values = np.sort(np.resize(np.hstack([np.nan, 0, *parts]), GRID.width).astype(np.float32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision, "SMALL", 0)
        result = function(GRID.raster(values[None], "map", {"units": "m"}))
    found, known = result.to_numpy()[0], ~np.isnan(values)
    assert (result.name, result.units, result.dtype) == ("map", "m", np.float32)
    assert np.array_equal(np.isnan(found), ~known) and len(set(found[known])) < len(set(values[known])) / 3
    return values[known], found[known]


def test_a_factor_stays_on_its_side_of_a_ratings_breaks():
    breaks = np.float32([-4.7, -2, -0.1, 0, 0.3, 0.7, 1.1, 2.5, 9.9, 15, 30, 750, 2500])
    values, found = rounded(
        precision.rounded_factor,
        breaks,
        RANDOM.uniform(-5, 40, 9000),
        np.outer(breaks, RANDOM.normal(1, 0.01, 800)).ravel(),
    )
    np.testing.assert_allclose(found, values, rtol=0.008)
    assert np.array_equal(np.digitize(found, breaks), np.digitize(values, breaks))


def test_no_score_falls_and_the_tails_keep_their_order():
    values, found = rounded(precision.rounded_score, 1, TINY, 1 - TINY, RANDOM.random(7000))
    assert (found >= values).all() and (np.diff(found) >= 0).all() and (found[0], found[-1]) == (0, 1)
    assert (found - values <= np.minimum(0.004, np.minimum(values, 1 - values) / 8)).all()


def test_no_cell_changes_from_wet_to_dry():
    values, found = rounded(precision.rounded_metres, TINY[:999], -TINY[:999], RANDOM.uniform(-9, 9, 17_000))
    assert np.array_equal(np.sign(found), np.sign(values)) and np.abs(found - values).max() < 0.004


def test_a_small_grid_is_kept_as_it_is():
    raster = GRID.raster(np.float32(RANDOM.random(GRID.shape)))
    assert precision.rounded_score(raster) is raster
