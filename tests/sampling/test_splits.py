import numpy as np
import pytest

from floodbook.messages import collected
from floodbook.sampling.folds import near_holdout

PLACES = np.column_stack([np.arange(1.0, 101), np.zeros(100)])
EVERY = [np.ones(100, bool)]


@pytest.mark.parametrize(("buffer", "left_out", "noted"), [(0, 0, False), (20.5, 20, False), (500, 59, True)])
def test_the_hold_outs_buffer_leaves_two_fifths_to_train(buffer, left_out, noted):
    with collected() as notes:
        near = near_holdout(PLACES, EVERY, np.zeros((1, 2)), buffer)
    assert near.tolist() == [True] * left_out + [False] * (100 - left_out)
    assert bool(notes) == noted
