import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from floodbook.water.smoothing import Field, Readings, quantile


@given(st.integers(0, 1000))
def test_ties_join_the_same_squares_as_labelling_does(seed):
    mask = np.random.default_rng(seed).random((9, 7)) < 0.45
    steps = Field(mask).steps
    count, parts = connected_components(steps.T @ steps)
    labels, expected = ndimage.label(mask, np.ones((3, 3)))
    assert count == expected == len(set(zip(parts, labels[mask], strict=True)))


def test_a_level_runs_straight_between_two_readings_round_a_hairpin():
    mask = np.zeros((3, 10), bool)
    mask[0], mask[2], mask[1, -1] = True, True, True
    field = Field(mask)
    levels = field.solve(Readings(np.array([0, 20]), np.array([20.0, 0.0]), np.full(2, 1e9)), 1)
    assert levels[:10] == pytest.approx(np.arange(20, 10, -1), abs=1e-4)
    assert levels[11:] == pytest.approx(np.arange(10), abs=1e-4)


def test_a_known_fall_carries_on_past_the_last_reading():
    field = Field(np.ones((1, 6), bool))
    levels = field.solve(Readings(np.array([2]), np.array([10.0]), np.ones(1)), 1, falls=0.5)
    assert levels == pytest.approx([11, 10.5, 10, 9.5, 9, 8.5])


def test_tiles_within_a_large_mask_give_the_same_levels(monkeypatch):
    rows, columns = np.indices((90, 110))
    mask = np.hypot(rows - 45, columns - 50) < 44
    shore = np.flatnonzero(mask & ~ndimage.binary_erosion(mask))
    readings = Readings(shore, (500 + rows / 20 + np.sin(columns / 15)).flat[shore], np.ones(len(shore)))
    exact = Field(mask).solve(readings, 1)
    monkeypatch.setattr("floodbook.water.smoothing.MANY_SQUARES", 0)
    assert 0 < np.abs(Field(mask).solve(readings, 1) - exact).max() < 0.02


def test_errors_are_those_of_a_random_walk():
    mask = np.zeros((400, 26), bool)
    mask[::2] = True
    field, starts = Field(mask), np.arange(0, 400, 2) * 26
    field.solve(Readings(starts, np.zeros(200), np.full(200, 1 / 0.3**2)), 1 / 0.1**2)
    variances = (field.errors().reshape(200, 26) ** 2).mean(axis=0)
    assert variances == pytest.approx(0.3**2 + 0.1**2 * np.arange(26), rel=0.08)


def test_a_quantile_follows_the_weights():
    assert quantile(np.array([1.0, 2, 9]), np.array([1.0, 1, 5])) == 9
    assert quantile(np.zeros(0), np.zeros(0)) == 0
