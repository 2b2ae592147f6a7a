"""Logistic regression, with its coefficients' errors."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression

from floodbook.models.base import Classifier, Seed
from floodbook.models.encoding import fitted_encoder

FREE_VARIANCE, HELD_VARIANCE = 1e5, 100.0
"""Of two ridges: one too weak to move a coefficient that the data settle, and one that holds those that they do not."""


class Logistic(Classifier):
    """Logistic regression: the log-odds of flooding as a linear function of the standardised factors.

    Unlike scikit-learn's, it has no penalty unless the data need one, and `coefficients` gives errors and p-values.
    The score is the chance of flooding at the training rows' share of floods.

    Parameters
    ----------
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.

    Attributes
    ----------
    encoder_ : FactorEncoder
        What makes its terms from the factors.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> fb.Logistic().fit(X, y).coefficients().term.tolist()
    ['intercept', 'hand', 'slope']
    """

    def __init__(self, random_state: Seed = None) -> None:
        self.random_state = random_state

    def _fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        """Fit by Newton's method, without the columns that add nothing to the others."""
        self.encoder_ = fitted_encoder(X, "standard")
        matrix = self.encoder_.encode(X).astype(np.float64)
        self.remarks_ = self._reasons_to_leave_out(matrix)
        self.used_ = np.flatnonzero(self.remarks_ == "")
        design = np.c_[np.ones(len(X)), matrix[:, self.used_]]
        self.estimates_, self.covariance_ = _estimate(design, y, np.full(design.shape[1], FREE_VARIANCE))
        self.held_ = np.diag(self.covariance_) > HELD_VARIANCE  # the data settle these less than that ridge would
        if self.held_.any():
            self.estimates_, self.covariance_ = _estimate(design, y, np.where(self.held_, HELD_VARIANCE, FREE_VARIANCE))

    def _score(self, X: pd.DataFrame) -> np.ndarray:
        matrix = self.encoder_.encode(X)
        log_odds = np.full(len(X), self.estimates_[0], np.float32)
        for column, estimate in zip(self.used_, self.estimates_[1:].tolist(), strict=True):
            log_odds += estimate * matrix[:, column]
        return expit(log_odds, dtype=np.float64)

    def coefficients(self) -> pd.DataFrame:
        """A row for each term: `factor`, `term`, `estimate`, `standard_error`, `z`, `p`, `odds_ratio`, `remark`.

        An estimate is the change in log-odds for one standard deviation of a continuous factor, or against the
        commonest class. The errors assume independent rows, so they are too small where neighbouring cells are alike.
        A term that the ridge holds in place, because it separates flooded from dry rows, gets no test.
        """
        error, held = np.sqrt(np.diag(self.covariance_)), self.held_
        z = np.where(held, np.nan, self.estimates_ / error)
        columns = {"estimate": self.estimates_, "standard_error": error, "z": z, "p": 2 * ndtr(-np.abs(z))}
        fitted = pd.DataFrame(columns | {"odds_ratio": np.exp(self.estimates_)}, np.r_[0, self.used_ + 1])
        terms = {"factor": ["intercept", *self.encoder_.sources_], "term": ["intercept", *self.encoder_.columns_]}
        table = pd.DataFrame(terms).join(fitted).assign(remark=["", *self.remarks_])
        table.loc[fitted.index[held], "remark"] = "not settled: the data (nearly) separate floods from dry land"
        return table

    def _reasons_to_leave_out(self, matrix: np.ndarray) -> np.ndarray:
        """For each column, why it is left out, or an empty text."""
        sources = self.encoder_.sources_
        reasons = np.full(len(sources), "", object)
        reasons[[sources.index(name) for name in set(sources) if self.descriptions_[name].kind == "class"]] = (
            "reference class"
        )
        remainder = np.cov(matrix, rowvar=False).reshape(len(sources), -1)
        for column in np.flatnonzero(reasons == ""):
            if remainder[column, column] < 1e-8:
                reasons[column] = "left out: constant, or a combination of earlier terms"
            else:  # take what this column explains out of the others
                remainder = remainder - np.outer(remainder[column], remainder[column]) / remainder[column, column]
        return reasons


def _estimate(design: np.ndarray, y: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and their covariance, under a normal prior of these variances."""
    scales = np.sqrt(variances / FREE_VARIANCE)
    ridge = LogisticRegression(C=FREE_VARIANCE, fit_intercept=False, solver="newton-cholesky", tol=1e-10, max_iter=200)
    estimates = ridge.fit(design * scales, y).coef_[0] * scales
    chance = expit(design @ estimates)
    return estimates, np.linalg.inv((design.T * (chance * (1 - chance))) @ design + np.diag(1 / variances))
