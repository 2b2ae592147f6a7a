import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import Factor
from floodbook.models.base import Context
from floodbook.models.overlay import Entropy, entropy_weights

WEIGHTS = [0.1830, 0.6766, 0.1404]


def test_known_weights():
    scaled = pd.DataFrame({"a": [0, 1 / 3, 2 / 3, 1], "b": [0, 0, 0, 1], "c": [0, 1, 1, 1]})
    assert entropy_weights(scaled).tolist() == pytest.approx(WEIGHTS, abs=5e-5)


def test_factors_are_scaled_in_their_direction_and_a_constant_one_has_no_weight():
    area = pd.DataFrame({"a": [2, 3, 4, 5], "b": [9, 9, 9, 4], "c": [7, 3, 3, 3], "d": 5}, dtype=np.float32)
    factors = {
        "a": Factor("a", "A", direction="rising"),
        "b": Factor("b", "B", direction="falling"),
        "c": Factor("c", "C", kind="class", scores={7: 2, 3: 5}),
        "d": Factor("d", "D", direction="rising"),
    }
    model = Entropy(Context(factors, tuple(factors), area, 4)).fit(area)
    assert model.weights_.tolist() == pytest.approx([*WEIGHTS, 0], abs=5e-5)
    assert model.susceptibility(area)[[0, -1]] == pytest.approx([0, 1], abs=1e-6)


def test_all_constant_factors_share_the_weight():
    assert entropy_weights(pd.DataFrame({"a": [0, 0], "b": [1, 1]})).tolist() == [0.5, 0.5]


def test_a_long_tailed_factor_fills_all_five_classes(context):
    model = Entropy(context.only(["upslope_area", "soil"])).fit(context.background)
    assert model.table_.query("factor == 'upslope_area'")["area_share"].min() > 0.03
    assert model.weights_["upslope_area"] < 0.5
