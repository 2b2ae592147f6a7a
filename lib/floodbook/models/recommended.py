"""The recommended model: an ensemble on a cell's place in its valley, corrected and calibrated on inner spatial folds.

Each learner is fitted once without each of four folds, and gives a row of probabilities for each fit.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from floodbook.catalogue import Factor
from floodbook.models import RECOMMENDED_FACTORS
from floodbook.models.base import PLACE, AreaClassifier, ModelError, Seed, Table, has_places
from floodbook.models.calibration import Curve, Tail
from floodbook.models.compiled import CompiledForest
from floodbook.models.encoding import fitted_encoder
from floodbook.models.lattice import Lattice
from floodbook.models.tuning import choose_cutoff, inner_quarters, probability_cutoff
from floodbook.parallel import thread_map

MOST_ROWS = 20_000
SPARED, FEWEST_SPARED = 0.1, 30
"""No member is fitted to this share of each class of an extent, if that makes enough rows to calibrate them on."""
HEIGHT = "river_height"
WEIGHTS = (2, 1)
"""Of the forests and of the smooth models."""

TREES = 16
MOST_LEAVES = 3000
INDEPENDENT_ROWS = 300
"""Neighbouring cells repeat each other, so the ridge penalty takes any number of rows as this many at most."""
BINS = 8
LEAST_GAIN = 0.05
"""The share by which a factor must lower the held-out squared error."""


class Recommended(AreaClassifier):
    """Floodbook's own model: extremely randomised trees and ridge regression, averaged, with nothing to tune.

    It is made for river floods, from the factors in `own_factors`: heights above the rivers, and a cell's place in its
    valley. Where X has at least half of those, any other factor joins them only if it improves held-out predictions.
    Otherwise every factor of X is used.

    Each learner is fitted four times, without one fold of the training rows. The folds are spatial if X has columns x
    and y. What is predicted for the fold left out gives the cut-off, and the regional shift: the residuals, kriged.

    From an `extent` the score is a probability. It is calibrated for unseen land on the folds left out, and for land
    among the training rows (with the shift) on rows that no learner saw. Where it is small, it falls with
    `river_height`, so that it ranks dry ground for a larger flood.

    Parameters
    ----------
    regional : bool
        Whether to use the shift, which needs x and y and an `extent`. Turn it off for a model meant for another area.
    extent : bool, optional
        Whether the labels come from a map of flooded and dry land. Flood points get no calibration, and no shift, since
        they cluster where people report them. By default, whether `X.attrs["record"]` is "extent", as `sample` sets it.
    background : DataFrame, optional
        Cells drawn evenly from the whole area, whose x and y say how far the shift must reach.
        `attrs["area_cells"]` may say how many cells the area has; otherwise the rows are taken to be few of them.
    random_state : int, optional
        The seed of the trees and the draws of rows. None acts as 0.

    Attributes
    ----------
    factors_ : list of str
        The factors used.
    cutoff_ : float
        The best score from which to call a cell flooded, chosen on the held-out folds. Use it as in
        `model.susceptibility(X) >= model.cutoff_`, since `predict` gives the likelier label, as all classifiers do.
    parameters_ : dict
        Whether the `regional` shift was used.
    rows_ : int
        How many of the rows the members were fitted to.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> fb.Recommended().fit(X, y).predict(X)[[0, 7]]
    array([1, 0])
    """

    def __init__(
        self,
        regional: bool = True,
        extent: bool | None = None,
        background: Table | None = None,
        random_state: Seed = None,
    ) -> None:
        self.regional = regional
        self.extent = extent
        self.background = background
        self.random_state = random_state

    @property
    def own_factors(self) -> tuple[str, ...]:
        """The terrain factors that it is made for."""
        return RECOMMENDED_FACTORS

    @property
    def has_spread(self) -> bool:
        """Always."""
        return True

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Choose factors, fit the members, and learn the shift, calibration and cut-off from held-out rows."""
        recorded = isinstance(X, pd.DataFrame) and X.attrs.get("record") == "extent"
        self.extent_ = recorded if self.extent is None else self.extent
        return super().fit(X, y)

    def predict_spread(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """The score, and the standard deviation of what the eight members say."""
        table = self._inputs(X)
        votes = self._votes(self.encoder_.encode(table))
        return self._combined(votes, table), self._unthinned(votes).std(axis=(0, 1))

    def _fit(self, table: pd.DataFrame, labels: np.ndarray) -> None:
        flooded, places = labels == 1, table[PLACE].to_numpy() if has_places(table) else None
        if min(flooded.sum(), (~flooded).sum()) < 2:
            raise ModelError("The recommended model needs two flooded and two dry samples at least. Give it more.")
        folds = inner_quarters(places, flooded)
        spare = self.extent_ and SPARED * np.bincount(flooded).min() >= FEWEST_SPARED
        rows = _thinned(flooded, SPARED * spare, np.random.default_rng(self._seed))
        self.rows_ = len(rows)
        self.odds_ = _odds(flooded) / _odds(flooded[rows])
        own = [name for name in self.own_factors if name in self.factors_]
        if 2 * len(own) >= len(self.own_factors):
            offered = [factor for name, factor in self.descriptions_.items() if name not in own]
            self.factors_ = [*own, *helpful_factors(own, offered, table.iloc[rows], flooded[rows], folds[rows])]
        self.encoder_ = fitted_encoder(table[self.factors_])
        matrix = self.encoder_.encode(table)
        self.forests_ = Forests(matrix[rows], flooded[rows], folds[rows], self._seed)
        self.smooth_ = Smooth(matrix[rows], flooded[rows], folds[rows])
        votes = np.average(self._votes(matrix), axis=0, weights=WEIGHTS)
        held_out = self._unthinned(votes[folds, np.arange(len(table))])
        fitted = self._unthinned(_pooled(votes))
        self.lattice_: Lattice | None = None
        if self.regional and self.extent_ and places is not None:
            held_out = self._fit_shift(table, flooded, folds, held_out, fitted)
            fitted = self._shifted(fitted, table)
        self.parameters_ = {"regional": self.lattice_ is not None}
        if self.extent_:
            self._calibrate(table, flooded, rows, held_out, fitted)
            self.cutoff_ = float(self.unseen_(np.array(probability_cutoff(flooded, held_out))))
        else:
            self.cutoff_ = choose_cutoff(flooded, held_out, False)

    def _calibrate(
        self, table: pd.DataFrame, flooded: np.ndarray, rows: np.ndarray, held_out: np.ndarray, fitted: np.ndarray
    ) -> None:
        """The members know the land round their `rows` far better than any other, so each kind gets its own curve."""
        cells = getattr(self.background, "attrs", {}).get("area_cells", 1e9)
        spared = np.isin(np.arange(len(table)), rows, invert=True)
        self.unseen_ = self.recorded_ = Curve.for_unseen_land(held_out, flooded)
        if np.bincount(flooded[spared], minlength=2).min() >= FEWEST_SPARED:
            self.recorded_ = Curve.for_recorded_land(fitted, flooded, spared, cells)
        self.tail_ = Tail(self.recorded_(fitted), table[HEIGHT].to_numpy()) if HEIGHT in self.factors_ else None

    def _inputs(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(X, [*self.factors_, *(PLACE if self.lattice_ else [])])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self._combined(self._votes(self.encoder_.encode(table)), table)

    def _combined(self, votes: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        probability = self._shifted(self._unthinned(_pooled(np.average(votes, axis=0, weights=WEIGHTS))), table)
        if not self.extent_:
            return probability
        seen = self.lattice_.at(self.seen_, table[PLACE].to_numpy()) if self.lattice_ else 0
        probability = seen * self.recorded_(probability) + (1 - seen) * self.unseen_(probability)
        return self.tail_(probability, table[HEIGHT].to_numpy(), seen) if self.tail_ else probability

    def _shifted(self, probability: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        if self.lattice_ is None:
            return probability
        return self.lattice_.shifted(self.shift_, table[PLACE].to_numpy(), probability).clip(0, 1)

    def _votes(self, matrix: np.ndarray) -> np.ndarray:
        """Probabilities by learner, fold left out and row."""
        return np.stack([self.forests_(matrix), self.smooth_(matrix)])

    def _unthinned(self, votes: np.ndarray) -> np.ndarray:
        """Probabilities at the true prevalence, from those learned after the commoner class was thinned."""
        return self.odds_ * votes / (self.odds_ * votes + (1 - votes))

    def _fit_shift(
        self, table: pd.DataFrame, flooded: np.ndarray, folds: np.ndarray, held_out: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """Learn the shift, and return the held-out predictions as the other folds would have shifted them.

        Unseen land needs the shift of the held-out residuals. In the training area the trees have learned part of it
        already, so there it comes from the residuals that remain.
        """
        places, area = table[PLACE].to_numpy(), self._area(table, flooded, PLACE)[PLACE]
        self.lattice_ = lattice = Lattice(np.vstack([places, area]))
        self.seen_ = seen = lattice.covered(places)
        self.shift_ = seen * lattice.krige(places, flooded, fitted)
        self.shift_ += (1 - seen) * lattice.krige(places, flooded, held_out)
        shifted = np.empty_like(held_out)
        for fold in np.unique(folds):
            inside = folds == fold
            shift = lattice.krige(places[~inside], flooded[~inside], held_out[~inside])
            shifted[inside] = lattice.shifted(shift, places[inside], held_out[inside])
        return shifted


def _pooled(votes: np.ndarray) -> np.ndarray:
    """The folds' probabilities as one, by the geometric mean of their odds."""
    wet, dry = (np.prod(own + 1e-12, axis=0) ** (1 / len(votes)) for own in (votes, 1 - votes))
    return wet / (wet + dry)


def _odds(flooded: np.ndarray) -> float:
    return float(flooded.sum() / (~flooded).sum())


def _thinned(flooded: np.ndarray, spared: float, random: np.random.Generator) -> np.ndarray:
    """At most `MOST_ROWS` rows, of which the rarer class has a tenth if it can. A share of each class is `spared`."""
    rare, common = sorted((random.permutation(np.flatnonzero(flooded == label)) for label in (True, False)), key=len)
    rare, common = (own[: len(own) - int(spared * len(own))] for own in (rare, common))
    rare = rare[: int(MOST_ROWS * max(len(rare) / (len(rare) + len(common)), 0.1))]
    return np.sort(np.concatenate([rare, common[: MOST_ROWS - len(rare)]]))


class Forests:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), which follow bends and interactions."""

    def __init__(self, matrix: np.ndarray, flooded: np.ndarray, folds: np.ndarray, seed: int) -> None:
        def fit_without(fold: int) -> ExtraTreesClassifier:
            kept = folds != fold
            leaf = max(int(kept.sum()) // MOST_LEAVES, 1)
            forest = ExtraTreesClassifier(TREES, min_samples_leaf=leaf, max_features=0.5, random_state=seed + fold)
            return forest.fit(matrix[kept], flooded[kept].astype(int))

        self.forests = [CompiledForest(forest) for forest in thread_map(fit_without, range(folds.max() + 1))]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return np.stack([forest(matrix) for forest in self.forests]).clip(0, 1)


class Smooth:
    """Ridge logistic regression on inverse hyperbolic sines, which are linear near zero and logarithmic far from it.

    It ranks the cells that trees tie, and needs few rows. Values beyond the training range are held at its ends.
    """

    def __init__(self, matrix: np.ndarray, flooded: np.ndarray, folds: np.ndarray) -> None:
        self.limits = matrix.min(axis=0), matrix.max(axis=0)
        typical = np.median(np.abs(matrix), axis=0)
        self.units = np.where(typical > 0, typical, np.float32(1))
        curved = self._curved(matrix).astype(np.float64)
        centre, scale = curved.mean(axis=0), np.maximum(curved.std(axis=0), 1e-4)
        standard, fits = (curved - centre) / scale, []
        for fold in range(folds.max() + 1):
            kept = folds != fold
            ridge = LogisticRegression(C=min(INDEPENDENT_ROWS / kept.sum(), 1), solver="newton-cholesky")
            fits.append(ridge.fit(standard[kept], flooded[kept]))
        self.weights = np.vstack([fit.coef_ for fit in fits]) / scale
        self.intercepts = np.vstack([fit.intercept_ for fit in fits]) - self.weights @ centre[:, None]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return expit(np.einsum("kj,ij->ki", self.weights, self._curved(matrix)) + self.intercepts)

    def _curved(self, matrix: np.ndarray) -> np.ndarray:
        """The inverse hyperbolic sine by way of `np.log`, which is several times faster than `np.arcsinh`."""
        values = np.clip(matrix, *self.limits) / self.units
        return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


def helpful_factors(
    own: list[str], offered: Sequence[Factor], table: pd.DataFrame, flooded: np.ndarray, folds: np.ndarray
) -> list[str]:
    """Those offered factors that explain what `Smooth` models on the `own` ones get wrong in unseen folds.

    A factor must help overall and in most folds, so one that only tells where a cell lies is left out.
    """
    if not offered:
        return []
    matrix = fitted_encoder(table[own]).transform(table)
    probability = Smooth(matrix, flooded, folds)(matrix)[folds, np.arange(len(table))]

    def errors(bins: np.ndarray) -> np.ndarray:
        return _errors_with_offsets(bins, flooded, probability, folds)

    plain = errors(np.zeros(len(table), int))
    gains = {each.name: plain - errors(_bins(table[each.name], each.kind == "class")) for each in offered}
    least = max(LEAST_GAIN * plain.sum(), 1)
    return [name for name, gain in gains.items() if gain.sum() > least and np.mean(gain > 0) > 0.5]


def _bins(values: pd.Series, classes: bool) -> np.ndarray:
    """Each row's class or quantile bin, numbered from 0; gaps have a bin of their own."""
    codes = values if classes else np.ceil(values.rank(pct=True) * BINS)
    return np.unique(codes, return_inverse=True)[1]


def _errors_with_offsets(
    bins: np.ndarray, flooded: np.ndarray, probability: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each fold's squared error, once each bin's odds are corrected by a Newton step from the other folds."""

    def elsewhere(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((folds.max() + 1, bins.max() + 1))
        np.add.at(sums, (folds, bins), values)
        return (sums.sum(axis=0) - sums)[folds, bins]

    steps = elsewhere(flooded - probability) / (elsewhere(probability * (1 - probability)) + 2)
    raised = probability * np.exp(np.clip(steps, -2, 2))
    return np.bincount(folds, (flooded - raised / (raised + 1 - probability)) ** 2)
