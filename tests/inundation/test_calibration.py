import numpy as np
import pytest

from floodbook.inundation.calibration import ExtentTarget, kling_gupta, nash_sutcliffe


def test_efficiencies_have_their_known_values():
    observed = np.array([1.0, 2, 3, 6])
    mean = np.full(4, 3.0)
    assert [nash_sutcliffe(observed, other) for other in (observed, mean, observed + 1)] == pytest.approx([1, 0, 5 / 7])
    expected = [1, 1 - np.sqrt(2), 1 - np.sqrt(2), 2 / 3]
    assert [kling_gupta(observed, other) for other in (observed, mean, 2 * observed, observed + 1)] == pytest.approx(
        expected
    )


def test_the_halves_cut_across_a_long_flood():
    flooded = np.zeros((10, 40), int)
    flooded[4:6, 10:30] = 1
    half = ExtentTarget(flooded, 1 - flooded, 0.1).fitted_half
    assert half[:, :20].all()
    assert not half[:, 20:].any()
    np.testing.assert_array_equal(ExtentTarget(flooded.T, 1 - flooded.T, 0.1).fitted_half, half.T)
    np.testing.assert_array_equal(ExtentTarget(flooded, 1 - flooded, 0.1, "second").fitted_half, ~half)
