import numpy as np
import pandas as pd

from floodbook.models.base import without_gaps


def test_gaps_take_known_values_and_nothing_else_changes():
    rows = pd.DataFrame({"cover": [11, np.nan, 41, np.nan], "slope": [1.0, 2, 3, 4], "empty": np.nan})
    filled = without_gaps(rows, seed=0)
    assert set(filled.cover) == {11, 41} and filled.cover[[0, 2]].tolist() == [11, 41] and rows.cover.count() == 2
    assert filled.drop(columns="cover").equals(rows.drop(columns="cover"))
