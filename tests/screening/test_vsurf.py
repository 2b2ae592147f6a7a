import pandas as pd
import pytest

from floodbook import parallel
from floodbook.screening.selection import VSURF

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("light", [False, True])
def test_planted_factors_are_recovered_among_noise_and_copies(planted, light):
    X, y = planted
    X["a_copy"] = 2 * X["a"]
    X["faint"] = 0.3 * X["b"] + X["noise_0"]  # tells of floods, but nothing that `b` does not
    result = VSURF(light=light).fit(X, y)
    assert set(result.chosen("thresholding")) >= {"a", "a_copy", "b", "soil"}
    assert set(result.chosen("interpretation")) == {"a", "a_copy", "b", "soil"}
    assert {name.removesuffix("_copy") for name in result.chosen("prediction")} == {"a", "b", "soil"}
    assert light or len(result.chosen("prediction")) == 3


def test_the_result_does_not_depend_on_threads(planted, monkeypatch):
    X, y = planted
    spread = VSURF(light=True).fit(X[:200], y[:200])
    monkeypatch.setattr(parallel, "threads", lambda: 1)
    pd.testing.assert_frame_equal(VSURF(light=True).fit(X[:200], y[:200]).table_, spread.table_)
