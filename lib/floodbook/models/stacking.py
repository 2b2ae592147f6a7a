"""Stacked generalisation (Wolpert 1992), with weights that are learned on inner spatial folds."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from floodbook.messages import note
from floodbook.models.base import PLACE, AreaClassifier, Classifier, ModelError, Seed, Table, has_places
from floodbook.models.encoding import Encoded
from floodbook.models.logistic import Logistic
from floodbook.models.overlay import Baseline
from floodbook.models.svm import SVM
from floodbook.models.trees import TunedTrees
from floodbook.models.tuning import block_folds, inner_folds
from floodbook.parallel import thread_map

MARGIN = 0.005
"""Scores are drawn this far in from 0 and 1, where a forest's would have infinite log-odds."""
LEAST_WEIGHT = 0.01
"""The members share this weight if none shows skill, so that the stack still ranks cells as they do."""


class Stacking(AreaClassifier):
    """Several models, combined by a logistic regression on the log-odds that they give to rows they never saw.

    Each member is fitted, and tuned, once on all rows. With those parameters it is fitted again without each inner
    fold, and scores it. The folds are spatial if X has columns x and y, which are never factors. On random folds, as
    in scikit-learn's `StackingClassifier`, the member that best remembers its neighbours would get the most weight.
    Weights have a ridge penalty and are never negative (Breiman 1996).

    Parameters
    ----------
    estimators : dict, or list of (name, estimator), optional
        Two or more classifiers. One that is not Floodbook's gets its factors standardised and its classes as 0/1
        columns. By default, a random forest, an SVM with the RBF kernel and a logistic regression.
    folds : int
        How many inner folds; fewer, if only that keeps them spatial.
    shared_factors : list of str, optional
        The columns that every member gets; by default, all. Any other goes only to a member that is made for it, as
        `Recommended` is for its own factors. `validate` gives those of each split.
    background : DataFrame, optional
        Unlabelled cells of the whole area, for the members that take one and have none.
    random_state : int, optional
        The seed of any random folds, and of members that have none. None acts as 0.

    Attributes
    ----------
    estimators_ : dict
        The members by name, fitted to all rows.
    weights_ : Series
        Each member's coefficient. One of 0 is not asked for its scores.
    intercept_ : float
        The regression's constant.
    inner_auc_ : Series
        Each member's AUC, pooled over the inner folds.
    folds_ : int
        How many inner folds there were. With a single row of one label there are none, and the weights are equal.
    spatial_ : bool
        Whether they were spatial. They are random without x and y, or where blocks would lack flooded or dry rows.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> stack = fb.Stacking({"ebf": fb.EvidentialBelief(), "logistic": fb.Logistic()})
    >>> stack = stack.fit(samples[["x", "y", "slope", "hand"]], samples.flooded)
    >>> stack.spatial_, stack.factors_, list(stack.weights_.index)
    (True, ['slope', 'hand'], ['ebf', 'logistic'])
    """

    def __init__(
        self,
        estimators: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        *,
        folds: int = 5,
        shared_factors: Collection[str] | None = None,
        background: Table | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.folds = folds
        self.shared_factors = shared_factors
        self.background = background
        self.random_state = random_state

    @property
    def own_factors(self) -> tuple[str, ...]:
        """Those of its members."""
        return tuple(dict.fromkeys(name for member in self._members().values() for name in member.own_factors))

    def check_parameters(self) -> None:
        """Refuse fewer than two folds or members, and what a member would."""
        if not isinstance(self.folds, Integral) or self.folds < 2:
            raise ModelError(f"`folds` is {self.folds!r}. Write a whole number of 2 or more.")
        for member in self._members().values():
            member.check_parameters()

    def stand_in(self) -> Self:
        """A stack that keeps this fitted one's weights, so that fitting it takes one quick fit of each member."""
        return _Reweighed(self)

    def _members(self) -> dict[str, Classifier]:
        if self.estimators is None:
            return {"random_forest": TunedTrees(trials=0), "svm_rbf": SVM(), "logistic": Logistic()}
        try:
            members = dict(self.estimators)
        except (TypeError, ValueError):
            raise ModelError('Give each member a name, as in Stacking({"svm": SVM(), "line": Logistic()}).') from None
        if len(members) < max(len(list(self.estimators)), 2):
            raise ModelError("A stack needs two members or more, each under a name of its own.")
        return {name: own if isinstance(own, Classifier) else Encoded(own) for name, own in members.items()}

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray) -> None:
        members = {name: self._ready(own, table, flooded) for name, own in self._members().items()}
        for name, member in list(members.items()):
            if isinstance(member, Baseline) and member.factor not in table and len(members) > 1:
                note(f"The stack goes without its member {name} where the factors lack {member.factor}.")
                del members[name]
        self.estimators_ = {name: own.fit(self._read_by(own, table), flooded) for name, own in members.items()}
        blocks = next(filter(None, (block_folds(table, flooded, count) for count in range(self.folds, 1, -1))), [])
        folds = blocks or inner_folds(table, flooded, self.folds, self._seed)
        self.spatial_, self.folds_ = bool(blocks), len(folds)

        def held_out(member: Classifier) -> np.ndarray:
            if not (member.uses_labels and folds):
                return member.susceptibility(table)
            scores = np.empty(len(table))
            again = thread_map(lambda fold: self._refit(member, table.iloc[fold[0]], flooded[fold[0]]), folds)
            for (_, rows), fitted in zip(folds, again, strict=True):
                scores[rows] = fitted.susceptibility(table.iloc[rows])
            return scores

        scores = pd.DataFrame({name: held_out(member) for name, member in members.items()})
        self.inner_auc_ = scores.apply(lambda own: roc_auc_score(flooded, own) if folds else np.nan)
        equal = np.full(len(members), 1 / len(members)), 0.0
        weights, self.intercept_ = _weigh(_log_odds(scores.to_numpy()), flooded) if folds else equal
        self.weights_ = pd.Series(weights, list(members))
        self.factors_ = [name for name in self.factors_ if any(name in own.factors_ for own in members.values())]

    def _ready(self, member: Classifier, table: pd.DataFrame, flooded: np.ndarray) -> Classifier:
        """A copy of a member, with the stack's seed and background if it has none."""
        member = clone(member)
        unset = {name for name, value in member.get_params(deep=False).items() if value is None}
        if "background" in unset and self.background is not None and getattr(member, "beliefs", True):
            names = [
                name for name in self._read_by(member, table) if name in getattr(self.background, "columns", table)
            ]
            member.set_params(background=self._area(table, flooded, names))
        return member.set_params(random_state=self._seed) if "random_state" in unset else member

    def _read_by(self, member: Classifier, table: pd.DataFrame) -> pd.DataFrame:
        if self.shared_factors is None:
            return table
        return table[[name for name in table if name in (*self.shared_factors, *member.own_factors, *PLACE)]]

    def _refit(self, member: Classifier, table: pd.DataFrame, flooded: np.ndarray, quick: bool = False) -> Classifier:
        """A fitted member's like on other rows, without its search, and with scores on the same scale."""
        if quick or isinstance(member, SVM):
            other = member.stand_in()
        else:
            other = member.settled() if isinstance(member, TunedTrees) else clone(member)
        other.fit(self._read_by(member, table), flooded)
        if isinstance(member, SVM) and isinstance(other, SVM):  # which spares it inner folds of its own
            other.platt_ = member.platt_
        return other

    def _inputs(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(X, [*self.factors_, *_places_in(X)])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        total = np.full(len(table), self.intercept_)
        for name, weight in self.weights_[self.weights_ > 0].items():
            total += weight * _log_odds(self.estimators_[name].susceptibility(table))
        return expit(total)


class _Reweighed(Classifier):
    """A fitted stack's weights, over quick fits of its members to other rows."""

    def __init__(self, stack: Stacking) -> None:
        self.stack = stack
        self.random_state = stack.random_state

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray) -> None:
        members = {name: own for name, own in self.stack.estimators_.items() if self.stack.weights_[name]}
        self.stack_ = copy(self.stack)
        self.stack_.estimators_ = {name: self.stack._refit(own, table, flooded, True) for name, own in members.items()}

    def _inputs(self, X: Table) -> pd.DataFrame:
        return self._table(X, [*self.factors_, *_places_in(X)])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self.stack_._score(table)


def _places_in(X: Table) -> list[str]:
    """Any x and y, which a member with a regional correction needs."""
    return PLACE if isinstance(X, pd.DataFrame) and has_places(X) else []


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(MARGIN + (1 - 2 * MARGIN) * scores.astype(float))


def _weigh(log_odds: np.ndarray, flooded: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and the intercept of a logistic regression, with a ridge of C = 1 on the standardised columns."""
    mean, spread = log_odds.mean(axis=0), np.maximum(log_odds.std(axis=0), 1e-6)
    design = np.c_[(log_odds - mean) / spread, np.ones(len(flooded))]

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds, held = design @ line, np.r_[line[:-1], 0]
        return np.sum(np.logaddexp(0, odds) - flooded * odds) + held @ held / 2, (expit(odds) - flooded) @ design + held

    bounds = [*[(0, None)] * len(mean), (None, None)]
    line = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-12).x
    weights = line[:-1] / spread if line[:-1].any() else np.full(len(mean), LEAST_WEIGHT / len(mean))
    return weights, float(line[-1] - weights @ mean)
