"""The area of applicability (Meyer and Pebesma 2021): land like that which a model was trained and tested on."""

from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from floodbook._kernels.evaluation import TILE, keep_near
from floodbook.catalogue import describe
from floodbook.mapping import map_cells, mask_map
from floodbook.messages import FloodbookError, suggest
from floodbook.models.encoding import FactorEncoder

MOST_REFERENCES = 2048
"""A larger training set is thinned at random to this many samples, which also set the threshold."""
INDEX_ROWS = 2048


class AreaOfApplicability(BaseEstimator):
    """How unlike the training samples a cell is, and whether it is more so than any fold's test samples were.

    A model's scores hold only inside this area (Meyer and Pebesma 2021). Factors are standardised and weighted, and
    the index is the distance to the nearest training sample over the mean distance between them. It is infinite for a
    missing value, for a class that training never saw, and for a weighted factor that lies beyond the training range
    by more than that range's width. `index` gives it for a table, `inside` says whether it is within the threshold,
    and `map` says so for every cell of a Dataset of factors.

    Parameters
    ----------
    importance : Series or dict, optional
        The factors to judge by, each with its weight, as from `permutation_importance`. A negative weight counts as
        none. By default, all of the table's factors weigh the same.
    random_state : int or None
        The seed with which a training set of over 2,048 samples is thinned.

    Attributes
    ----------
    factors_ : list of str
        The columns that it reads.
    threshold_ : float
        min(Q3 + 1.5 IQR, maximum) of the training samples' index against the samples of other folds.

    Examples
    --------
    >>> import floodbook as fb
    >>> import numpy as np, pandas as pd
    >>> lowland = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (200, 2)), columns=["hand", "slope"])
    >>> area = fb.AreaOfApplicability().fit(lowland)
    >>> area.inside(pd.DataFrame({"hand": [5, 80], "slope": [5, 30]}))
    array([ True, False])
    """

    def __init__(self, importance: pd.Series | dict[str, float] | None = None, random_state: int | None = 0) -> None:
        self.importance = importance
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: None = None, *, folds: ArrayLike | None = None) -> Self:
        """Learn from the training rows and each one's spatial fold. Without folds, each row is left out in turn."""
        factors = describe(X)
        weights = pd.Series(dict.fromkeys(factors, 1) if self.importance is None else self.importance, dtype=float)
        for name in weights.index.difference(list(factors)):
            raise FloodbookError(f"importance: '{name}' is not a factor of the table. {suggest(str(name), factors)}")
        weights = weights.fillna(0).clip(lower=0)
        weights = weights / weights.max() if weights.any() else weights + 1
        self.factors_, self.weighted_ = list(weights.index), list(weights.index[weights > 0])
        self.encoder_ = FactorEncoder(scaling="standard").fit(X[self.weighted_])
        matrix, sources = self._encode(X), self.encoder_.sources_
        # A factor's columns are scaled together, so that many classes weigh no more than one measurement.
        spread = np.sqrt(pd.Series(matrix.var(axis=0, dtype=float)).groupby(sources).sum()).replace(0, 1)
        self.scale_ = (weights[sources] / spread[sources]).to_numpy(np.float32)
        self._learn_limits(X, weights)

        chosen = np.random.default_rng(self.random_state).permutation(len(X))[:MOST_REFERENCES]
        self.references_ = matrix[chosen] * self.scale_
        folds = chosen if folds is None or len(np.unique(np.asarray(folds)[chosen])) < 2 else np.asarray(folds)[chosen]
        distances = cdist(self.references_, self.references_)
        self.mean_distance_ = float(distances.sum() / (len(chosen) * (len(chosen) - 1))) or 1.0
        distances[folds[:, None] == folds] = np.inf
        lower, upper, highest = np.quantile(distances.min(axis=1) / self.mean_distance_, [0.25, 0.75, 1])
        self.threshold_ = float(min(upper + 1.5 * (upper - lower), highest))
        self.tiles_ = np.array(_tile(self.references_), order="C")
        return self

    def index(self, X: pd.DataFrame) -> np.ndarray:
        """Each row's dissimilarity index. For many rows, `inside` is far quicker."""
        parts = np.array_split(self._encode(X) * self.scale_, len(X) // INDEX_ROWS + 1)
        nearest = np.concatenate([cdist(part, self.references_).min(axis=1) for part in parts])
        return np.where(self._familiar(X), nearest / self.mean_distance_, np.inf)

    def inside(self, X: pd.DataFrame) -> np.ndarray:
        """Whether each row's index is within the threshold."""
        inside, columns = self._familiar(X), np.ascontiguousarray(self._encode(X).T)
        reach = np.float32((self.threshold_ * self.mean_distance_) ** 2)
        lows, highs = (np.ascontiguousarray(bound(self.tiles_, axis=2).T) for bound in (np.min, np.max))
        keep_near(columns, self.scale_, self.tiles_, lows, highs, reach, inside)
        return inside

    def map(self, factors: xr.Dataset) -> xr.DataArray:
        """A raster of 1 inside the area of applicability, and 0 outside. It is lazy if the factors are."""
        name = "applicability"
        return mask_map(
            map_cells(lambda cells: {name: self.inside(cells)}, factors, [name], columns=self.factors_)[name]
        )

    def _encode(self, X: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.encoder_.transform(X[self.weighted_]))

    def _learn_limits(self, X: pd.DataFrame, weights: pd.Series) -> None:
        """The encoder fills gaps and draws in far outliers, so these are caught before it."""
        self.seen_, self.ranges_, factors = {}, {}, describe(X)
        for name, weight in weights.items():
            kind, values = factors[name].kind, X[name].dropna()
            if kind == "class":
                self.seen_[name] = np.asarray(values.unique())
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
