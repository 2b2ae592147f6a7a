"""The area of applicability (Meyer and Pebesma 2021): ground like that which a model was trained and tested on."""

from typing import Self

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from floodbook.models.base import Context
from floodbook.models.encoding import Encoder

MOST_REFERENCES = 2048
"""A larger training set is thinned at random to this many samples, which also set the threshold."""
TILE = 32
INDEX_ROWS = 2048


class Applicability:
    """How unlike the training samples a cell is, and whether it is more so than any fold's test samples were.

    Factors are standardised and weighted by `importance`, whose index names them; a negative importance counts as
    none. The index is the distance to the nearest training sample over the mean distance between them. It is infinite
    for a missing value, for a class that training never saw, and for a weighted factor that lies beyond the training
    range by more than that range's width.

    Attributes
    ----------
    threshold_ : min(Q3 + 1.5 IQR, maximum) of the training samples' index against the samples of other folds.
    """

    def __init__(self, context: Context, importance: pd.Series) -> None:
        self.context = context
        self.importance = importance

    def fit(self, X: pd.DataFrame, folds: ArrayLike) -> Self:
        """Learn from the training rows and each one's spatial fold. With one fold, each row is left out in turn."""
        weights = self.importance.fillna(0).clip(lower=0)
        weights = weights / weights.max() if weights.any() else weights + 1
        self.encoder_ = Encoder(self.context.only(weights.index[weights > 0]), "standard")
        matrix, sources = self.encoder_.fit_transform(X), self.encoder_.sources_
        # A factor's columns are scaled together, so that many classes weigh no more than one measurement.
        spread = np.sqrt(pd.Series(matrix.var(axis=0, dtype=float)).groupby(sources).sum()).replace(0, 1)
        self.scale_ = (weights[sources] / spread[sources]).to_numpy(np.float32)
        self._learn_limits(X, weights)

        chosen = np.random.default_rng(self.context.seed).permutation(len(X))[:MOST_REFERENCES]
        self.references_, folds = matrix[chosen] * self.scale_, np.asarray(folds)[chosen]
        if len(np.unique(folds)) < 2:
            folds = np.arange(len(folds))
        distances = cdist(self.references_, self.references_)
        self.mean_distance_ = float(distances.sum() / (len(chosen) * (len(chosen) - 1))) or 1.0
        distances[folds[:, None] == folds] = np.inf
        lower, upper, highest = np.quantile(distances.min(axis=1) / self.mean_distance_, [0.25, 0.75, 1])
        self.threshold_ = float(min(upper + 1.5 * (upper - lower), highest))
        self.tiles_ = np.array(_tile(self.references_), order="C")
        return self

    def index(self, X: pd.DataFrame) -> np.ndarray:
        """Each row's dissimilarity index. For a whole map, `inside` is far quicker."""
        parts = np.array_split(self.encoder_.transform(X) * self.scale_, len(X) // INDEX_ROWS + 1)
        nearest = np.concatenate([cdist(part, self.references_).min(axis=1) for part in parts])
        return np.where(self._familiar(X), nearest / self.mean_distance_, np.inf)

    def inside(self, X: pd.DataFrame) -> np.ndarray:
        """Whether each row's index is within the threshold."""
        inside, columns = self._familiar(X), np.ascontiguousarray(self.encoder_.transform(X).T)
        reach = np.float32((self.threshold_ * self.mean_distance_) ** 2)
        lows, highs = (np.ascontiguousarray(bound(self.tiles_, axis=2).T) for bound in (np.min, np.max))
        _keep_near(columns, self.scale_, self.tiles_, lows, highs, reach, inside)
        return inside

    def _learn_limits(self, X: pd.DataFrame, weights: pd.Series) -> None:
        """The encoder fills gaps and draws in far outliers, so these are caught before it."""
        self.seen_, self.ranges_ = {}, {}
        for name, weight in weights.items():
            kind, values = self.context.factors[name].kind, X[name].dropna()
            if kind == "class":
                self.seen_[name] = values.unique()
            elif kind == "continuous" and weight > 0:
                self.ranges_[name] = 2 * values.min() - values.max(), 2 * values.max() - values.min()
            else:
                self.ranges_[name] = -np.inf, np.inf

    def _familiar(self, X: pd.DataFrame) -> np.ndarray:
        familiar = np.ones(len(X), bool)
        for name, codes in self.seen_.items():
            familiar &= np.isin(X[name].to_numpy(), codes)
        for name, (low, high) in self.ranges_.items():
            values = X[name].to_numpy()
            familiar &= (values >= low) & (values <= high)
        return familiar


def _tile(samples: np.ndarray) -> list[np.ndarray]:
    """Groups of `TILE` samples that lie close together, each stored column by column. The last is filled by repeats."""
    if len(samples) <= TILE:
        return [samples[np.arange(TILE) % len(samples)].T]
    samples = samples[np.argsort(samples[:, samples.var(axis=0).argmax()], kind="stable")]
    half = TILE * -(-len(samples) // (2 * TILE))
    return _tile(samples[:half]) + _tile(samples[half:])


@njit(cache=True, nogil=True)
def _keep_near(
    columns: np.ndarray,
    scale: np.ndarray,
    tiles: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    reach: np.float32,
    inside: np.ndarray,
) -> None:
    """Clear `inside` where no sample is within the squared distance `reach`.

    The tile that served the cell before is tried first; then only those whose bounding boxes are within reach.
    """
    count, last = len(scale), 0
    cell, gaps, distances = np.empty(count, np.float32), np.empty(len(tiles), np.float32), np.empty(TILE, np.float32)
    for row in range(len(inside)):
        if not inside[row]:
            continue
        for column in range(count):
            cell[column] = columns[column, row] * scale[column]
        if _reaches(cell, tiles, last, reach, distances):
            continue
        gaps[:] = 0
        for column in range(count):
            value = cell[column]
            for tile in range(len(tiles)):
                gap = value - min(max(value, lows[column, tile]), highs[column, tile])
                gaps[tile] += gap * gap
        inside[row] = False
        for tile in range(len(tiles)):
            if gaps[tile] <= reach and _reaches(cell, tiles, tile, reach, distances):
                inside[row], last = True, tile
                break


@njit(inline="always")
def _reaches(cell: np.ndarray, tiles: np.ndarray, tile: int, reach: np.float32, distances: np.ndarray) -> bool:
    for sample in range(TILE):
        distances[sample] = 0
    for column in range(len(cell)):
        value = cell[column]
        for sample in range(tiles.shape[2]):
            gap = value - tiles[tile, column, sample]
            distances[sample] += gap * gap
    near = False
    for sample in range(TILE):
        near |= distances[sample] <= reach
    return near
