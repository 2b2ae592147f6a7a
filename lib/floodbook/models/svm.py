"""Support vector machines with four kernels, on factors or their evidential beliefs (Shafapour Tehrany et al. 2019)."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from floodbook.messages import note, suggest
from floodbook.models.base import ModelError, Seed, Table
from floodbook.models.compiled import SVM_TOLERANCE, CompiledSvm
from floodbook.models.encoding import fitted_encoder
from floodbook.models.evidence import EvidentialBelief
from floodbook.models.ratings import RatedClassifier, Ratings
from floodbook.models.tuning import Fold, Parameters, check_by, check_trials, draw_candidates, inner_folds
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

MOST_ROWS = 4000
"""Fitting time grows with the square of the rows, and mapping time with their number, so more are subsampled."""
SEARCH_ROWS = 1000
"""The search makes most of the fits, so each of those gets only so many of its fold's training rows."""
STEPS_PER_ROW = 300
"""A solver that needs more steps than this is taken not to converge."""
NAMED = ("kernel", "C", "gamma", "degree", "coef0")
"""The parameters of `SVC` that have an argument of their own."""


class SVM(RatedClassifier):
    """A support vector machine on standardised factors, or on their evidential beliefs, that maps quickly.

    It is scikit-learn's `SVC`. Scores are a rising logistic function of the margin (Platt 1999), fitted to margins from
    inner folds, which are spatial if X has columns x and y. Beyond 4,000 training rows a subsample is fitted, and
    scores keep the whole sample's share of floods.

    Parameters
    ----------
    kernel : {"rbf", "linear", "polynomial", "sigmoid"}
        The shape of the boundary.
    C, gamma, degree, coef0 : optional
        As in `SVC`. Each kernel has its own defaults. A value that is given is never tuned.
    options : dict, optional
        Any other arguments of `SVC`, such as `class_weight`.
    beliefs : bool
        Whether to recode each factor to its class's `EvidentialBelief` first. That is learned afresh in every fold.
    trials : int
        How many sets of C, gamma and degree to try. Each inner fold picks its best, from fits to at most 1,000 rows,
        and their geometric means are used.
    folds : int
        How many inner folds. With 0, the scores only rank cells.
    background, ratings, skip_absent : optional
        As in `EvidentialBelief`, for `beliefs`.
    random_state : int, optional
        The seed of the folds and the search. None acts as 0.

    Attributes
    ----------
    estimator_ : SVC
        The fitted machine, over the matrix that `encoder_` makes.
    parameters_ : dict
        Its parameters.
    search_ : DataFrame
        Each trial's parameters, mean `auc` and `folds_won`; empty without a search.
    platt_ : tuple
        The slope and intercept that turn a margin into log-odds.
    rows_ : int
        How many rows it was fitted to.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> fb.SVM("linear").fit(X, y).parameters_
    {'C': 0.5, 'kernel': 'linear'}
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        C: float | None = None,
        gamma: float | str | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        options: Mapping[str, Any] | None = None,
        beliefs: bool = False,
        trials: int = 0,
        folds: int = 5,
        background: Table | None = None,
        ratings: Ratings | None = None,
        skip_absent: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.options = options
        self.beliefs = beliefs
        self.trials = trials
        self.folds = folds
        self.background = background
        self.ratings = ratings
        self.skip_absent = skip_absent
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Refuse what `SVC` would."""
        check_trials(self.trials)
        if not isinstance(self.kernel, str) or self.kernel not in KERNELS:
            raise ModelError(f"'{self.kernel}' is not an SVM kernel. {suggest(str(self.kernel), KERNELS)}")
        known = set(SVC().get_params()) - {"probability", *NAMED}
        if unknown := [name for name in self.options or {} if name not in known]:
            raise ModelError(f"'{unknown[0]}' is not one of an SVM's `options`. {suggest(str(unknown[0]), known)}")
        check_by(SVC(**self._given() | {"kernel": "rbf"}))

    def stand_in(self) -> Self:
        """An unfitted machine with this fitted one's parameters and no inner folds, for ranking cells only."""
        return clone(self).set_params(folds=0, **{key: self.parameters_.get(key) for key in NAMED})

    def _fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        X, y, weights = _subsample(X, y, self._seed)
        self.rows_ = len(y)
        area = self._area(X, y) if self.beliefs and self.background is not None else None
        ratings = {name: vars(rating) for name, rating in self.rated_.items()}

        def encoder(rows: pd.DataFrame, labels: np.ndarray) -> Any:
            return _Beliefs(rows, labels, area, ratings) if self.beliefs else fitted_encoder(rows, "standard")

        folds = inner_folds(X, y, self.folds, self._seed) if self.folds else []
        matrices = [encoder(X.iloc[train], y[train]).encode(X) for train, _ in folds]
        self.encoder_ = encoder(X, y)
        matrix = self.encoder_.encode(X)
        self.parameters_ = self._starting_parameters(matrix)
        self.search_ = pd.DataFrame()
        if self.trials and folds:
            self._tune(matrices, y, folds)
        self.estimator_ = self._machine(self.parameters_, matrix, y)
        if self.estimator_.fit_status_:
            raise ModelError(f"{self!r} does not converge. Lower C or gamma, or raise max_iter.")
        margins = np.zeros(len(y)) if folds else self.estimator_.decision_function(matrix)
        for (_, held_out), held_margins in zip(
            folds, self._held_out(self.parameters_, matrices, y, folds), strict=True
        ):
            margins[held_out] = held_margins
        self.platt_ = platt_scale(margins, y, weights)
        self.predictor_ = self._predictor(matrix[:: max(len(y) // 200, 1)])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self._scale(self.predictor_(self.encoder_.encode(table)))

    def _given(self) -> Parameters:
        named = {name: value for name in NAMED if (value := getattr(self, name)) is not None}
        return named | dict(self.options or {})

    def _scale(self, margins: np.ndarray) -> np.ndarray:
        return expit(self.platt_[0] * margins + self.platt_[1])

    def _starting_parameters(self, matrix: np.ndarray) -> Parameters:
        """The defaults under the given parameters, with `gamma` as a number where the kernel has one."""
        name, given = self.kernel, self._given()
        defaults, columns = DEFAULTS[KERNELS[name]], matrix.shape[1]
        if name == "linear":
            return defaults | {key: value for key, value in given.items() if key != "gamma"}
        gamma = given.get("gamma", defaults["gamma"] / (float(matrix.var(axis=0).sum()) or 1))
        named = {"scale": 1 / (columns * float(matrix.var()) or 1), "auto": 1 / columns}
        return defaults | given | {"kernel": KERNELS[name], "gamma": named.get(str(gamma), gamma)}

    def _tune(self, matrices: list[np.ndarray], y: np.ndarray, folds: list[Fold]) -> None:
        tunable = {"linear": ["C"], "poly": ["C", "gamma", "degree"]}.get(self.parameters_["kernel"], ["C", "gamma"])
        free = [name for name in tunable if name not in self._given()]
        if not free:
            return
        ranges = {
            name: DEGREES if name == "degree" else [self.parameters_[name] * factor for factor in SEARCH_FACTORS]
            for name in free
        }
        candidates = draw_candidates(self.parameters_, ranges, self.trials, self._seed)
        scores = np.empty((len(candidates), len(folds)))
        folds = [(train[_some(y[train], SEARCH_ROWS, self._seed)], held_out) for train, held_out in folds]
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
            return CompiledSvm(self._machine(parameters, matrix[train], y[train]))(matrix[held_out])

        return list(thread_map(margins, range(len(folds))))

    def _machine(self, parameters: Parameters, matrix: np.ndarray, y: np.ndarray) -> SVC:
        limits = {"max_iter": STEPS_PER_ROW * max(len(y), 1000), "random_state": self._seed}
        # `fit` reads `fit_status_` instead. The filter stays, since `catch_warnings` is not thread-safe.
        warnings.filterwarnings("ignore", rf"Solver terminated early \(max_iter={(limits | parameters)['max_iter']}\)")
        try:
            return SVC(**limits | parameters).fit(matrix, y)
        except ValueError as error:
            raise ModelError(f"{self!r} cannot be fitted. Check its parameters. {error}") from error

    def _predictor(self, rows: np.ndarray) -> Any:
        """The fast predictor, unless float32 is too coarse for this machine, as it is with a very large C."""
        fast, library = CompiledSvm(self.estimator_), self.estimator_.decision_function
        return fast if np.abs(self._scale(fast(rows)) - self._scale(library(rows))).max() <= SVM_TOLERANCE else library


class _Beliefs:
    """Factors as their beliefs, centred. All share one scale, so that a factor of weak evidence stays weak."""

    def __init__(self, X: pd.DataFrame, y: np.ndarray, background: pd.DataFrame | None, ratings: Ratings) -> None:
        self.ebf_ = EvidentialBelief(background, ratings=ratings).fit(X, y)
        self.ebf_.set_params(background=None)  # too large to keep
        beliefs = self.ebf_.beliefs(X)
        self.mean_, self.unit_ = beliefs.mean(axis=0), np.sqrt(beliefs.var(axis=0).mean()) or np.float32(1)

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        return (self.ebf_.beliefs(X) - self.mean_) / self.unit_

    transform = encode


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
    rows = _some(y, MOST_ROWS, seed)
    return X.iloc[rows], y[rows], (np.bincount(y) / np.bincount(y[rows]))[y[rows]]


def _some(y: np.ndarray, most: int, seed: int) -> np.ndarray:
    """The positions of at most so many labels, as balanced as they can be."""
    counts, random = np.bincount(y), np.random.default_rng(seed)
    sizes = np.minimum(counts, most - min(counts.min(), most // 2))
    drawn = [random.choice(np.flatnonzero(y == label), size, replace=False) for label, size in enumerate(sizes)]
    return np.sort(np.concatenate(drawn))
