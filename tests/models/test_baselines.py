import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import Factor
from floodbook.models.base import Context
from floodbook.workflow.study.models import build_model


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hand", np.arange(3000, 0, -0.01)),
        ("river_height", np.arange(3000, -100, -0.01)),
        ("gfi", np.arange(-15, 10, 0.001)),
    ],
)
def test_the_ranking_survives_float32(name, values):
    table = pd.DataFrame({name: values}, dtype=np.float32)
    model = build_model(name, {}, Context({name: Factor(name, name)}, (), table, len(table))).fit(table, None)
    scores = np.float32(model.predict_proba(table)[:, 1])
    assert (np.diff(scores) > 0).all() and 0 < scores[0] < 0.1 and 0.8 < scores[-1] < 1
