"""The learners of the recommended model, and its choice of further factors.

Each learner is fitted once without each of four folds, and gives a row of probabilities for each fit.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.optimize import lsq_linear
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier

from floodbook.catalogue import Factor
from floodbook.models.compiled_trees import CompiledForest
from floodbook.models.encoding import FactorEncoder, fitted_encoder
from floodbook.parallel import thread_map

TREES = 20
MOST_LEAVES = 3000
INDEPENDENT_ROWS = 1200
"""Neighbouring cells repeat each other, so the ridge penalty takes any number of rows as this many at most."""
BINS = 8
LEAST_GAIN = 0.05
"""The share by which a factor must lower the held-out squared error."""
SIGNS = {"rising": 1, "falling": -1, None: 0}
NEWTON_STEPS = 25


class Members:
    """Forests and smooth models on the factors of a table.

    The forests also get the level of the main river, which tells its reaches apart. In place of aspect, the smooth
    models get the ground's fall to the east and north, which makes up for a record that lies a little off the DEM.
    """

    def __init__(self, table: pd.DataFrame, flooded: np.ndarray, folds: np.ndarray, seed: int) -> None:
        self.tilted = {"slope", "aspect"} <= set(table)
        self.encoder = fitted_encoder(table.drop(columns=["aspect"] * self.tilted))
        sources = self.encoder.sources_
        self.levels = [sources.index(name) for name in ("elevation", "river_height") if name in sources]
        for_forests, for_smooth = self._matrices(table)
        self.forests = Forests(for_forests, flooded, folds, seed)
        self.smooth = Smooth(for_smooth, flooded, folds, signs_of(self.encoder) + [0, 0] * self.tilted)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Probabilities by learner, fold left out and row."""
        for_forests, for_smooth = self._matrices(table)
        return np.stack([self.forests(for_forests), self.smooth(for_smooth)])

    def _matrices(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        matrix = for_forests = for_smooth = self.encoder.encode(table)
        if len(self.levels) == 2:
            for_forests = np.vstack([matrix.T, np.subtract(*matrix.T[self.levels])]).T
        if self.tilted:
            slope, aspect = (np.nan_to_num(table[name].to_numpy(), posinf=0, neginf=0) for name in ("slope", "aspect"))
            slope, angle = slope * np.isfinite(table["aspect"].to_numpy()), np.radians(aspect)
            for_smooth = np.vstack([matrix.T, slope * np.sin(angle), slope * np.cos(angle)]).T
        return for_forests, for_smooth


def signs_of(encoder: FactorEncoder) -> list[int]:
    """For each column, 1 or -1 if flooding can only rise or fall with it, and else 0."""
    factors = [encoder.descriptions_[name] for name in encoder.sources_]
    return [SIGNS[factor.direction] * (factor.kind == "continuous") for factor in factors]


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

    It ranks the cells that trees tie, and needs few rows. Each weight keeps to its column's sign, so higher ground is
    never likelier to flood. Values beyond the training range are held at its ends.
    """

    def __init__(self, matrix: np.ndarray, flooded: np.ndarray, folds: np.ndarray, signs: Sequence[int]) -> None:
        self.limits = matrix.min(axis=0), matrix.max(axis=0)
        typical = np.median(np.abs(matrix), axis=0)
        self.units = np.where(typical > 0, typical, np.float32(1))
        curved = self._curved(matrix).astype(np.float64)
        centre, scale = curved.mean(axis=0), np.maximum(curved.std(axis=0), 1e-4)
        standard, kept = (curved - centre) / scale, [folds != fold for fold in range(folds.max() + 1)]
        fits = np.vstack(
            [signed_ridge(standard[rows], flooded[rows], signs, max(rows.sum() / INDEPENDENT_ROWS, 1)) for rows in kept]
        )
        self.weights = fits[:, 1:] / scale
        self.intercepts = fits[:, :1] - self.weights @ centre[:, None]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return expit(np.einsum("kj,ij->ki", self.weights, self._curved(matrix)) + self.intercepts)

    def _curved(self, matrix: np.ndarray) -> np.ndarray:
        """The inverse hyperbolic sine by way of `np.log`, which is several times faster than `np.arcsinh`."""
        values = np.clip(matrix, *self.limits) / self.units
        return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


def signed_ridge(matrix: np.ndarray, flooded: np.ndarray, signs: Sequence[int], penalty: float) -> np.ndarray:
    """The intercept and weights of a ridge logistic regression, by Newton's method within the bounds of the `signs`."""
    design, sign = np.column_stack([np.ones(len(matrix)), matrix]), np.array([0, *signs])
    ridge, weights = np.diag([1e-6, *[penalty] * len(signs)]), np.zeros(len(sign))
    bounds = np.where(sign > 0, 0, -np.inf), np.where(sign < 0, 0, np.inf)
    for _ in range(NEWTON_STEPS):
        probability = expit(design @ weights)
        curvature = (design.T * probability * (1 - probability)) @ design
        root = linalg.cholesky(curvature + ridge)
        pull = linalg.solve_triangular(root, curvature @ weights + (flooded - probability) @ design, "T")
        weights, before = lsq_linear(root, pull, bounds, "bvls").x, weights
        if np.allclose(weights, before, atol=1e-5):
            break
    return weights


def helpful_factors(
    own: list[str], offered: Sequence[Factor], table: pd.DataFrame, flooded: np.ndarray, folds: np.ndarray
) -> list[str]:
    """Those offered factors that explain what `Smooth` models on the `own` ones get wrong in unseen folds.

    A factor must help overall and in most folds, so one that only tells where a cell lies is left out.
    """
    if not offered:
        return []
    encoder = fitted_encoder(table[own])
    matrix = encoder.transform(table)
    probability = Smooth(matrix, flooded, folds, signs_of(encoder))(matrix)[folds, np.arange(len(table))]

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
