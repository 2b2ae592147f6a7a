import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from floodbook.models.calibration import UNLIKELY, UNSEEN, USUAL_GAIN, Curve, Tail

pytestmark = pytest.mark.filterwarnings("error")
VOTES = expit(np.random.default_rng(0).normal(0, 2, 40_000))


def drawn(probability):
    return np.random.default_rng(1).random(len(probability)) < probability


@given(st.floats(-0.7, 6), st.floats(-3, 3))
def test_a_curve_ties_no_ranks(gain, lift):
    values = Curve(gain, lift)(np.linspace(0, 1, 1001))
    assert (np.diff(values) > 0).all() and (values[0], values[-1]) == (0, 1)


def test_spared_rows_find_the_true_curve_though_the_members_know_the_others_by_heart():
    true = Curve(1.5, -0.5)
    flooded, spared = drawn(true(VOTES)), np.arange(len(VOTES)) % 2 == 0
    votes = np.where(spared, VOTES, 0.2 + 0.6 * flooded)
    large, small = (Curve.for_recorded_land(votes, flooded, spared, cells) for cells in (1e9, len(VOTES)))
    assert np.abs(large(VOTES) - true(VOTES)).max() < 0.02
    assert small.gain > large.gain + 0.2


@pytest.mark.parametrize("gain", [-0.5, 3])
def test_folds_move_the_gain_part_of_the_way_and_give_no_lift(gain):
    curve = Curve.for_unseen_land(VOTES, drawn(Curve(gain, 0.3)(VOTES)))
    assert 0.01 < (curve.gain - USUAL_GAIN) / (gain - USUAL_GAIN) < 1 and curve.lift == 0


def test_a_rare_flood_keeps_its_prevalence_and_most_of_its_ranks():
    votes = VOTES / 30
    assert Curve.for_unseen_land(votes, drawn(votes))(votes).mean() == pytest.approx(votes.mean(), rel=0.02)
    changed = Tail(votes, np.ones(len(votes)))(votes, np.ones(len(votes)), 1) != votes
    assert votes[changed].sum() / votes.sum() == pytest.approx(0.05, abs=0.001)


@pytest.mark.parametrize(("seen", "limit"), [(1, UNLIKELY), (0, UNSEEN * UNLIKELY)])
def test_the_tail_ranks_only_unlikely_cells_and_keeps_them_unlikely(seen, limit):
    votes, height = VOTES**3, np.random.default_rng(2).exponential(20, len(VOTES))
    tail, unlikely = Tail(votes, height), votes < limit
    ranked = tail(votes, height, seen)
    np.testing.assert_array_equal(ranked[~unlikely], votes[~unlikely])
    assert ranked[unlikely].max() < limit
    assert tail(votes, height, 1).mean() == pytest.approx(votes.mean())
    assert (np.diff(np.float32(tail(np.zeros(500), np.linspace(-5, 4000, 500), seen))) < 0).all()
