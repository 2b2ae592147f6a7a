"""Support vector machines with four kernels, on factors or their evidential beliefs (Shafapour Tehrany et al. 2019)."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from floodbook.messages import FloodbookError, note, suggest
from floodbook.models.base import Context, LibraryClassifier
from floodbook.models.compiled import CompiledSvm
from floodbook.models.encoding import Encoder
from floodbook.models.evidence import Ebf
from floodbook.models.tuning import Fold, Parameters, draw_candidates, inner_folds, two_labels
from floodbook.parallel import thread_map

KERNELS = {"linear": "linear", "polynomial": "poly", "poly": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
DEFAULTS: dict[str, Parameters] = {
    "linear": {"C": 0.5},
    "poly": {"C": 1.0, "gamma": 0.5, "degree": 3, "coef0": 1.0},
    "rbf": {"C": 2.0, "gamma": 0.5},
    "sigmoid": {"C": 4.0, "gamma": 0.1, "coef0": 0.0},
}
"""Here `gamma` is in units of 1 / the columns' total variance. A larger one leaves the sigmoid kernel indefinite."""
SEARCH_FACTORS = [2 ** (step / 2) for step in range(-6, 5)]
"""The search tries C and gamma from an eighth to four times their defaults."""
DEGREES = range(1, 8)
"""The polynomial's degrees that it tries: those that the paper's folds chose."""

FOLDS = 5
MOST_ROWS = 4000
"""Fitting time grows with the square of the rows, and mapping time with their number, so more are subsampled."""
STEPS_PER_ROW = 300
"""A solver that needs more steps than this is taken not to converge."""
TOLERANCE = 2.5e-5
"""The fast predictor is used only if its scores on training rows are this near to scikit-learn's."""


class Svm(LibraryClassifier):
    """scikit-learn's `SVC` on standardised factors, with `kernel` one of linear, polynomial, rbf and sigmoid.

    Scores are a rising logistic function of the margin (Platt 1999), fitted to margins from five inner spatial folds.
    With `context.tuning_trials`, each of those folds picks its best C, gamma and degree, and their geometric means are
    used. Beyond `MOST_ROWS` training rows a subsample is fitted, and scores keep the whole sample's share of floods.

    Attributes
    ----------
    encoder_, estimator_, parameters_ : the fitted transformer, the fitted `SVC`, and its parameters.
    search_ : each trial's parameters, mean `auc` and `folds_won`; empty without a search.
    platt_ : the slope and intercept that turn a margin into log-odds.
    rows_ : how many rows it was fitted to.
    """

    cross_validated = True
    """Whether `fit` uses inner folds, which a stand-in does not."""

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Those of `SVC`, but for `probability`, which is always on."""
        return [name for name in SVC().get_params() if name != "probability"]

    def check_values(self) -> None:
        """Refuse what `SVC` would."""
        self._check_by(SVC(**self.given | {"kernel": "rbf"}))

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Tune if there is a budget, and fit the machine and its scale."""
        X, y, weights = _subsample(X, two_labels(y), self.context.seed)
        self.rows_ = len(y)
        folds = inner_folds(X, y, FOLDS, self.context.seed) if self.cross_validated else []
        matrices = [self._encoder().fit(X.iloc[train], y[train]).transform(X) for train, _ in folds]
        self.encoder_ = self._encoder().fit(X, y)
        matrix = self.encoder_.transform(X)
        self.parameters_ = self._starting_parameters(matrix)
        self.search_ = pd.DataFrame()
        if self.context.tuning_trials and folds:
            self._tune(matrices, y, folds)
        self.estimator_ = self._fit(self.parameters_, matrix, y)
        if self.estimator_.fit_status_:
            raise FloodbookError(f"models: {self!r} does not converge. Lower C or gamma, or raise max_iter.")
        margins = np.zeros(len(y)) if folds else self.estimator_.decision_function(matrix)
        for (_, held_out), held_margins in zip(
            folds, self._held_out(self.parameters_, matrices, y, folds), strict=True
        ):
            margins[held_out] = held_margins
        self.platt_ = platt_scale(margins, y, weights)
        self.predictor_ = self._predictor(matrix[:: max(len(y) // 200, 1)])
        return self

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """The scaled margin."""
        return self._scale(self.predictor_(self.encoder_.transform(X))) if len(X) else np.empty(0)

    def stand_in(self) -> Self:
        """An unfitted machine with this fitted one's parameters and no inner folds, for ranking cells only."""
        model = type(self)(self.context, **self.parameters_)
        model.cross_validated = False
        return model

    def _encoder(self) -> Any:
        return Encoder(self.context, "standard")

    def _scale(self, margins: np.ndarray) -> np.ndarray:
        return expit(self.platt_[0] * margins + self.platt_[1])

    def _starting_parameters(self, matrix: np.ndarray) -> Parameters:
        """The defaults under the given parameters, with `gamma` as a number where the kernel has one."""
        name = str(self.given.get("kernel", "rbf"))
        if name not in KERNELS:
            raise FloodbookError(f"models: '{name}' is not an SVM kernel. {suggest(name, KERNELS)}")
        defaults, columns = DEFAULTS[KERNELS[name]], matrix.shape[1]
        if name == "linear":
            return defaults | {key: value for key, value in self.given.items() if key != "gamma"}
        gamma = self.given.get("gamma", defaults["gamma"] / (float(matrix.var(axis=0).sum()) or 1))
        named = {"scale": 1 / (columns * float(matrix.var()) or 1), "auto": 1 / columns}
        return defaults | self.given | {"kernel": KERNELS[name], "gamma": named.get(str(gamma), gamma)}

    def _tune(self, matrices: list[np.ndarray], y: np.ndarray, folds: list[Fold]) -> None:
        tunable = {"linear": ["C"], "poly": ["C", "gamma", "degree"]}.get(self.parameters_["kernel"], ["C", "gamma"])
        free = [name for name in tunable if name not in self.given]
        if not free:
            return
        ranges = {
            name: DEGREES if name == "degree" else [self.parameters_[name] * factor for factor in SEARCH_FACTORS]
            for name in free
        }
        candidates = draw_candidates(self.parameters_, ranges, self.context.tuning_trials, self.context.seed)
        scores = np.empty((len(candidates), len(folds)))
        for trial, candidate in enumerate(candidates):
            margins = self._held_out(self.parameters_ | candidate, matrices, y, folds)
            scores[trial] = [roc_auc_score(y[fold[1]], margin) for fold, margin in zip(folds, margins, strict=True)]
        winners = scores.argmax(axis=0)
        won = np.bincount(winners, minlength=len(candidates))
        self.search_ = pd.DataFrame(candidates).assign(auc=scores.mean(axis=1), folds_won=won)
        self.parameters_ |= np.exp(np.log(self.search_.loc[winners, free]).mean()).to_dict()
        if "degree" in free:
            self.parameters_["degree"] = round(self.parameters_["degree"])

    def _held_out(
        self, parameters: Parameters, matrices: list[np.ndarray], y: np.ndarray, folds: list[Fold]
    ) -> list[np.ndarray]:
        """Each fold's margins, from a machine and an encoder that saw none of its rows."""

        def margins(index: int) -> np.ndarray:
            matrix, (train, held_out) = matrices[index], folds[index]
            return CompiledSvm(self._fit(parameters, matrix[train], y[train]))(matrix[held_out])

        return list(thread_map(margins, range(len(folds))))

    def _fit(self, parameters: Parameters, matrix: np.ndarray, y: np.ndarray) -> SVC:
        limits = {"max_iter": STEPS_PER_ROW * max(len(y), 1000), "random_state": self.context.seed}
        # `fit` reads `fit_status_` instead. The filter stays, since `catch_warnings` is not thread-safe.
        warnings.filterwarnings("ignore", rf"Solver terminated early \(max_iter={(limits | parameters)['max_iter']}\)")
        try:
            return SVC(**limits | parameters).fit(matrix, y)
        except ValueError as error:
            raise FloodbookError(f"models: {self!r} cannot be fitted. Check its parameters. {error}") from error

    def _predictor(self, rows: np.ndarray) -> Any:
        """The fast predictor, unless float32 is too coarse for this machine, as it is with a very large C."""
        fast, library = CompiledSvm(self.estimator_), self.estimator_.decision_function
        return fast if np.abs(self._scale(fast(rows)) - self._scale(library(rows))).max() <= TOLERANCE else library


class EbfSvm(Svm):
    """An `Svm` on each factor recoded to its class's belief. The beliefs are learned afresh in every fit and fold."""

    def _encoder(self) -> Any:
        return _Beliefs(self.context)


class _Beliefs:
    """Factors as their beliefs, centred. All share one scale, so that a factor of weak evidence stays weak."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        self.ebf_ = Ebf(self.context).fit(X, y)
        beliefs = self.ebf_.beliefs(X)
        self.mean_, self.unit_ = beliefs.mean(axis=0), np.sqrt(beliefs.var(axis=0).mean()) or np.float32(1)
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return (self.ebf_.beliefs(X) - self.mean_) / self.unit_


def platt_scale(margins: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and intercept from margin to log-odds, by Platt's (1999) smoothed targets.

    The slope stays positive, so that scores rank cells as the machine does even where the margins show no skill.
    """
    dry, flooded = np.bincount(y)
    targets = np.where(y == 1, (flooded + 1) / (flooded + 2), 1 / (dry + 2))
    unit = margins.std() or 1.0
    design, shares = np.c_[margins / unit, np.ones(len(y))], weights / weights.sum()

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ line
        return shares @ (np.logaddexp(0, odds) - targets * odds), (shares * (expit(odds) - targets)) @ design

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)], tol=1e-10).x
    return float(slope / unit), float(intercept)


def _subsample(X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """At most `MOST_ROWS` rows, as balanced as they can be, and how many of the given rows each stands for."""
    if len(y) <= MOST_ROWS:
        return X, y, np.ones(len(y))
    note(f"SVMs were fitted to a random {MOST_ROWS:,} of their training rows, as their cost grows with the square.")
    counts, random = np.bincount(y), np.random.default_rng(seed)
    sizes = np.minimum(counts, MOST_ROWS - min(counts.min(), MOST_ROWS // 2))
    drawn = [random.choice(np.flatnonzero(y == label), size, replace=False) for label, size in enumerate(sizes)]
    rows = np.sort(np.concatenate(drawn))
    return X.iloc[rows], y[rows], (counts / sizes)[y[rows]]
