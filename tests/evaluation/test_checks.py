"""Checking finished maps against a few floods."""

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from scipy.stats import percentileofscore

import floodbook as fb
from floodbook.grid import Grid

GRID = Grid(CRS.from_epsg(32617), Affine(30, 0, 500_000, 0, -30, 4_000_000), 120, 120)


def record(cells):
    labels = np.zeros(GRID.shape, np.float32)
    labels.flat[cells] = 1
    return GRID.raster(labels)


@pytest.mark.parametrize("count", [1, 5, 30])
def test_the_auc_is_the_floods_mean_rank_in_the_whole_area(count):
    random = np.random.default_rng(count)
    scores, cells = random.integers(20, size=GRID.shape) / 20, random.choice(120 * 120, count, False)
    classes = fb.classify_map(GRID.raster(scores), [0.19, 0.39, 0.59, 0.79])
    check = fb.check_maps({"map": GRID.raster(scores)}, record(cells), classes)
    ranks = percentileofscore(np.delete(scores, cells), scores.flat[cells], "mean") / 100
    row = check.scores.iloc[0]
    assert row.auc == pytest.approx(ranks.mean()) and row.low <= row.auc <= row.high
    table = check.classes.set_index("class")
    assert table.floods[5] == (scores.flat[cells] >= 0.8).sum() and table.floods.sum() == count
    assert table.land_share.to_numpy() == pytest.approx(0.2, abs=0.02)


def test_floods_in_one_spot_prove_less_than_as_many_apart():
    rows, columns = np.arange(12) * 10 + 3, np.arange(12) * 10 + 3

    def low(cells):
        scores = np.random.default_rng(0).random(GRID.shape) * 0.9
        scores.flat[cells] = 1
        return fb.check_maps({"map": GRID.raster(scores)}, record(cells)).scores.low[0]

    assert low(np.arange(6) + np.array([[0], [120]])) < 0.5 < 0.8 < low(rows * 120 + columns)


def test_a_useless_map_is_seldom_called_better_than_chance():
    random, wrong = np.random.default_rng(0), 0
    scores = GRID.raster(np.add.outer(np.arange(120.0), np.arange(120.0)) / 240)
    for _ in range(40):
        flood = record(random.choice(120 * 120, 6, False))
        wrong += fb.check_maps({"map": scores}, flood, draws=20).scores.low[0] > 0.5
    assert wrong <= 2
