"""The recommended model: an ensemble on a cell's place in its valley, checked and corrected on inner spatial folds.

Each is fitted once without each district of the training ground, and gives a row of probabilities for each fit.

Levees, backwater and errors in the DEM shift a flood over whole districts. A model's residuals on training cells show
those shifts, and simple kriging carries them a short way into unseen ground, fading to nothing beyond.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from floodbook.messages import FloodbookError
from floodbook.models.base import Classifier, Context
from floodbook.models.compiled import compile_trees
from floodbook.models.cutoffs import choose_cutoff, probability_cutoff
from floodbook.models.encoding import Encoder
from floodbook.models.tuning import two_labels
from floodbook.parallel import thread_map
from floodbook.sampling.folds import inner_districts
from floodbook.workflow.study.models import MODELS

MOST_ROWS = 20_000
WEIGHTS = (2, 1)
"""Of the forests and of the smooth models."""

TREES = 16
MOST_LEAVES = 3000
INDEPENDENT_ROWS = 300
"""Neighbouring cells repeat each other, so the ridge penalty takes any number of rows as this many at most."""
BINS = 8
LEAST_GAIN = 0.05
"""The share by which a factor must lower the held-out squared error."""

SQUARES = 32
"""Residuals are pooled in squares, this many along the area's longer side."""
REACH = 3.0
"""The distance, in squares, at which two shifts' correlation has fallen to 0.4."""
NUGGET = 0.3
"""The variance that belongs to one square alone, as a share of the shifts' variance."""
STEPS = 2
"""The shift is tabulated this many times along a square's side."""


class Recommended(Classifier):
    """Forests and smooth models, each fitted without one of four districts of the training ground, and averaged.

    What each predicts for the district that it never saw gives the cut-off and, where the inventory is an extent,
    the regional shift of `floodbook.models.recommended`. A model meant for other ground has no shift, and so does not
    use position to predict. Flood points get no shift either: they cluster where people report them.

    Attributes
    ----------
    factors_ : its own factors, then those of the study that improved held-out predictions.
    parameters_ : whether the `regional` shift was used.
    rows_ : how many of the rows the members were fitted to.
    cutoff_ : the score from which a cell is called flooded, chosen on the held-out districts.
    """

    def __init__(self, context: Context, regional: bool = True) -> None:
        self.context = context
        self.regional = regional

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Choose factors, fit the members, and learn the shift and the cut-off from their held-out predictions."""
        context, flooded, places = self.context, two_labels(y) == 1, _places(X)
        if min(flooded.sum(), (~flooded).sum()) < 2:
            raise FloodbookError("The recommended model needs two flooded and two dry samples at least. Give it more.")
        districts = inner_districts(places, flooded)
        rows = _thinned(flooded, np.random.default_rng(context.seed))
        self.rows_ = len(rows)
        self.odds_ = _odds(flooded) / _odds(flooded[rows])
        own = context.only(MODELS["recommended"].extra_factors)
        offered = [name for name in context.predictors if name not in own.predictors]
        self.factors_ = [*own.predictors, *helpful_factors(own, offered, X.iloc[rows], flooded[rows], districts[rows])]
        self.encoder_ = Encoder(context.only(self.factors_))
        matrix = self.encoder_.fit_transform(X)
        self.forests_ = Forests(matrix[rows], flooded[rows], districts[rows], context.seed)
        self.smooth_ = Smooth(matrix[rows], flooded[rows], districts[rows])
        votes = np.average(self._votes(matrix), axis=0, weights=WEIGHTS)
        held_out = self._unthinned(votes[districts, np.arange(len(X))])
        self.lattice_: Lattice | None = None
        if self.regional and context.extent and not context.elsewhere:
            held_out = self._fit_shift(places, flooded, districts, held_out, self._unthinned(votes.mean(axis=0)))
        self.parameters_ = {"regional": self.lattice_ is not None}
        self.cutoff_ = (
            probability_cutoff(flooded, held_out) if context.extent else choose_cutoff(flooded, held_out, False)
        )
        return self

    @property
    def method(self) -> str:
        """What was fitted, for the report."""
        shift = (
            " Those predictions' residuals were kriged into a regional correction, so the map leans towards the "
            "recorded flood near training ground."
        )
        return (
            "Extremely randomised trees and ridge logistic regression were each fitted four times, without one part of "
            "the training rows, and averaged. It brings its own factors, which are made for river floods; one of the "
            "study's joined them only if it improved predictions for the parts left out."
        ) + (shift if self.lattice_ else "")

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """The probability of flooding, or a score where the inventory is of points."""
        return self.predict_spread(X)[0]

    def predict_spread(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The probability, and the standard deviation of what the eight members say."""
        votes = self._votes(self.encoder_.transform(X))
        probability = self._unthinned(np.average(votes.mean(axis=1), axis=0, weights=WEIGHTS))
        if self.lattice_:
            probability = self.lattice_.shifted(self.shift_, _places(X), probability)
        return probability, self._unthinned(votes).std(axis=(0, 1))

    def _votes(self, matrix: np.ndarray) -> np.ndarray:
        """Probabilities by learner, district left out and row."""
        return np.stack([self.forests_(matrix), self.smooth_(matrix)])

    def _unthinned(self, votes: np.ndarray) -> np.ndarray:
        """Probabilities at the true prevalence, from those learned after the commoner class was thinned."""
        return self.odds_ * votes / (self.odds_ * votes + (1 - votes))

    def _fit_shift(
        self, places: np.ndarray, flooded: np.ndarray, districts: np.ndarray, held_out: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """Learn the shift, and return the held-out predictions as the other districts would have shifted them.

        Unseen ground needs the shift of the held-out residuals. On training ground the trees have learned part of it
        already, so there it comes from the residuals that remain.
        """
        self.lattice_ = lattice = Lattice(np.vstack([places, _places(self.context.background)]))
        seen = lattice.covered(places)
        self.shift_ = seen * lattice.krige(places, flooded, fitted)
        self.shift_ += (1 - seen) * lattice.krige(places, flooded, held_out)
        shifted = np.empty_like(held_out)
        for district in np.unique(districts):
            inside = districts == district
            shift = lattice.krige(places[~inside], flooded[~inside], held_out[~inside])
            shifted[inside] = lattice.shifted(shift, places[inside], held_out[inside])
        return shifted


def _places(table: pd.DataFrame) -> np.ndarray:
    return np.array([table["x"], table["y"]], np.float64).T


def _odds(flooded: np.ndarray) -> float:
    return float(flooded.sum() / (~flooded).sum())


def _thinned(flooded: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """At most `MOST_ROWS` rows, of which the rarer class has a tenth if it can."""
    rare, common = sorted((random.permutation(np.flatnonzero(flooded == label)) for label in (True, False)), key=len)
    rare = rare[: int(MOST_ROWS * max(len(rare) / len(flooded), 0.1))]
    return np.sort(np.concatenate([rare, common[: MOST_ROWS - len(rare)]]))


class Forests:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), which follow bends and interactions."""

    def __init__(self, matrix: np.ndarray, flooded: np.ndarray, districts: np.ndarray, seed: int) -> None:
        def fit_without(district: int) -> ExtraTreesClassifier:
            kept = districts != district
            leaf = max(int(kept.sum()) // MOST_LEAVES, 1)
            forest = ExtraTreesClassifier(TREES, min_samples_leaf=leaf, max_features=0.5, random_state=seed + district)
            return forest.fit(matrix[kept], flooded[kept].astype(int))

        self.forests = [compile_trees(forest) for forest in thread_map(fit_without, range(districts.max() + 1))]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return np.stack([forest(matrix) for forest in self.forests]).clip(0, 1)


class Smooth:
    """Ridge logistic regression on inverse hyperbolic sines, which are linear near zero and logarithmic far from it.

    It ranks the cells that trees tie, and needs few rows. Values beyond the training range are held at its ends.
    """

    def __init__(self, matrix: np.ndarray, flooded: np.ndarray, districts: np.ndarray) -> None:
        self.limits = matrix.min(axis=0), matrix.max(axis=0)
        typical = np.median(np.abs(matrix), axis=0)
        self.units = np.where(typical > 0, typical, np.float32(1))
        curved = self._curved(matrix).astype(np.float64)
        centre, scale = curved.mean(axis=0), np.maximum(curved.std(axis=0), 1e-4)
        standard, fits = (curved - centre) / scale, []
        for district in range(districts.max() + 1):
            kept = districts != district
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
    own: Context, offered: Sequence[str], table: pd.DataFrame, flooded: np.ndarray, districts: np.ndarray
) -> list[str]:
    """Those offered factors that explain what `Smooth` models on `own.predictors` get wrong in unseen districts.

    A factor must help overall and in most districts, so one that only tells where a cell lies is left out.
    """
    if not offered:
        return []
    matrix = Encoder(own).fit_transform(table)
    probability = Smooth(matrix, flooded, districts)(matrix)[districts, np.arange(len(table))]

    def errors(bins: np.ndarray) -> np.ndarray:
        return _errors_with_offsets(bins, flooded, probability, districts)

    plain = errors(np.zeros(len(table), int))
    gains = {name: plain - errors(_bins(table[name], own.factors[name].kind == "class")) for name in offered}
    least = max(LEAST_GAIN * plain.sum(), 1)
    return [name for name, gain in gains.items() if gain.sum() > least and np.mean(gain > 0) > 0.5]


def _bins(values: pd.Series, classes: bool) -> np.ndarray:
    """Each row's class or quantile bin, numbered from 0; gaps have a bin of their own."""
    codes = values if classes else np.ceil(values.rank(pct=True) * BINS)
    return np.unique(codes, return_inverse=True)[1]


def _errors_with_offsets(
    bins: np.ndarray, flooded: np.ndarray, probability: np.ndarray, districts: np.ndarray
) -> np.ndarray:
    """Each district's squared error, once each bin's odds are corrected by a Newton step from the other districts."""

    def elsewhere(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((districts.max() + 1, bins.max() + 1))
        np.add.at(sums, (districts, bins), values)
        return (sums.sum(axis=0) - sums)[districts, bins]

    steps = elsewhere(flooded - probability) / (elsewhere(probability * (1 - probability)) + 2)
    raised = probability * np.exp(np.clip(steps, -2, 2))
    return np.bincount(districts, (flooded - raised / (raised + 1 - probability)) ** 2)


class Lattice:
    """Squares over the area that holds these places (rows of x and y)."""

    def __init__(self, places: np.ndarray) -> None:
        self.corner, sides = places.min(axis=0), np.ptp(places, axis=0)
        self.side = (sides.max() or 1.0) / SQUARES
        self.shape = tuple(np.ceil(sides / self.side * STEPS).astype(int) + 1)

    def krige(self, places: np.ndarray, flooded: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """A table of the shift that these cells' Pearson residuals suggest."""
        points, leverage = self._scaled(places), _leverage(probability)
        _, squares = np.unique(points.astype(int) @ [SQUARES + 1, 1], return_inverse=True)
        weights = leverage**2 + 1e-12
        totals = np.bincount(squares, weights)
        centres = np.column_stack([np.bincount(squares, axis * weights) / totals for axis in points.T])
        shifts = np.bincount(squares, leverage * (flooded - probability)) / totals
        covariance = _correlation(centres, centres) + np.diag(NUGGET + 1 / totals)
        amounts = linalg.cho_solve(linalg.cho_factor(covariance), shifts)
        nodes = np.indices(self.shape).reshape(2, -1).T / STEPS
        return (_correlation(nodes, centres) @ amounts).reshape(self.shape)

    def covered(self, places: np.ndarray) -> np.ndarray:
        """A table of how far these places surround each node, from 0 to 1."""
        held = np.zeros(self.shape)
        held[tuple(np.rint(self._scaled(places) * STEPS).astype(int).T)] = 1
        return ndimage.uniform_filter(held, 3)

    def shifted(self, table: np.ndarray, places: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """Probabilities after the shift. It moves doubtful cells most, and leaves a hilltop dry."""
        shift = ndimage.map_coordinates(table, self._scaled(places).T * STEPS, order=1, mode="grid-constant")
        change = shift * _leverage(probability)
        room = np.where(change > 0, 1 - probability, probability)
        return probability + change * room / (np.hypot(room, change) + 1e-30)

    def _scaled(self, places: np.ndarray) -> np.ndarray:
        return (places - self.corner) / self.side


def _leverage(probability: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(probability * (1 - probability))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Matérn's function of smoothness 3/2."""
    distance = cdist(first, second) * (2 / REACH)
    return (1 + distance) * np.exp(-distance)
