import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

from floodbook.evaluation.curves import correct_prior, reliability_table
from floodbook.evaluation.scores import HeldOut


def test_prior_correction_shifts_the_logit():
    scores = np.linspace(0, 1, 11)
    expected = expit(logit(scores) - np.log((0.95 / 0.05) * (0.4 / 0.6)))
    np.testing.assert_allclose(correct_prior(scores, 0.4, 0.05), expected)


def test_reliability_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    scores = pd.DataFrame({"a": [0, 1, *random.random(998)]}, index=np.arange(1000)[::-1])
    flooded = random.random(1000) < scores["a"].to_numpy() ** 2
    table = reliability_table(HeldOut(flooded, flooded, scores, scores > 0.5))
    np.testing.assert_allclose(
        [table["observed"], table["predicted"]], calibration_curve(flooded, scores["a"], n_bins=10)
    )
    assert table["cells"].sum() == 1000
