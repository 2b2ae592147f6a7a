"""Maps that need no record of floods: the weighted overlay, entropy's weights, and one factor alone."""

from abc import abstractmethod
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import entr

from floodbook.breaks import class_breaks
from floodbook.catalogue import Factor
from floodbook.messages import FloodbookError
from floodbook.models.base import Classifier, Context
from floodbook.models.binning import Bins, Intervals, codes, known

CLASSES = 5

SCALES = {"hand": (5.0, -2.0), "river_height": (5.0, -2.0), "gfi": (-1.0, 0.5)}
"""For each factor, the value that scores 0.5, and the step from it to the value that scores 0.75."""


def is_rated(factor: Factor) -> bool:
    """Whether an overlay can use a factor: it has a flood-prone direction, or scores for its classes."""
    return bool(factor.direction or factor.scores)


def rated_factors(context: Context) -> list[str]:
    """The predictors that an overlay can use."""
    return [name for name in context.predictors if is_rated(context.factors[name])]


def unit_range(values: np.ndarray) -> np.ndarray:
    """The values scaled from 0 at the lowest to 1 at the highest; all 0 where they are equal."""
    return (values - values.min()) / (np.ptp(values) or 1)


def evened(factor: Factor, values: np.ndarray) -> np.ndarray:
    """Values that span orders of magnitude, on a logarithmic scale that is defined at zero; others as they are.

    Otherwise a few river cells would fill four of the five classes, and take nearly all of entropy's weight.
    """
    sizes = np.abs(values[values != 0])
    return np.arcsinh(values / np.quantile(sizes, 0.1)) if factor.logarithmic and len(sizes) else values


def _natural_classes(factor: Factor, values: np.ndarray) -> Intervals:
    even = evened(factor, values)
    bounds = [values[even <= bound].max() for bound in class_breaks(even, CLASSES, "natural")]
    return Intervals(np.array(bounds, np.float64), float(np.median(values)))


class Overlay(Classifier):
    """The weighted mean of the factors' ratings, which run from 0 (least flood-prone) to 1. No label is used.

    A continuous factor is rated 0, 1/4, 1/2, 3/4 or 1 by its natural-breaks class over the area. A class factor is
    rated by its scores, and a class without one takes the area's average.

    Attributes
    ----------
    factors_, weights_ : the factors used, and their weights, which sum to 1.
    left_out_ : the predictors that have neither a direction nor scores.
    table_ : a row for each class: `factor`, `class`, `rating`, `area_share`.
    """

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def _weights(self, names: list[str]) -> pd.Series:
        """The weights of these factors, once they are rated."""

    def fit(self, X: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        """Rate and weigh the factors from the unlabelled background. The rows given are not needed."""
        names = self.factors_ = self._factors()
        if not names:
            raise FloodbookError(
                f"models: {type(self).__name__} needs a factor with a flood-prone direction or class scores, and "
                "none has either. Add a factor such as hand, or give a layer `direction` or `scores`."
            )
        self.left_out_ = [name for name in self.context.predictors if not is_rated(self.context.factors[name])]
        self.bins_: dict[str, Bins] = {}
        self.ratings_: dict[str, np.ndarray] = {}
        self.table_ = pd.concat([self._rate(self.context.factors[name]) for name in names], ignore_index=True)
        self.weights_ = self._weights(names).rename("weight").rename_axis("factor")
        return self

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """The weighted mean rating."""
        return np.asarray(sum(weight * self._rating(X, name) for name, weight in self.weights_.items()))

    def _factors(self) -> list[str]:
        return rated_factors(self.context)

    def _rating(self, X: pd.DataFrame, name: str) -> np.ndarray:
        return self.ratings_[name].take(self.bins_[name].index(np.asarray(X[name], np.float32)))

    def _rate(self, factor: Factor) -> pd.DataFrame:
        values = np.asarray(self.context.background[factor.name], np.float32)
        bins: Bins
        if factor.scores:
            bins = codes(factor, np.array(list(factor.scores), np.float32))
            ratings = unit_range(np.array([score for _, score in sorted(factor.scores.items())], float))
        else:
            bins = _natural_classes(factor, known(values))
            ratings = np.linspace(0, 1, CLASSES)[:: 1 if factor.direction == "rising" else -1]
        cells = np.bincount(bins.index(values), minlength=len(ratings))[: len(ratings)]
        self.bins_[factor.name] = bins
        self.ratings_[factor.name] = np.append(ratings, ratings @ cells / max(cells.sum(), 1)).astype(np.float32)
        table = {"factor": factor.name, "class": bins.labels, "rating": ratings, "area_share": cells / len(values)}
        return pd.DataFrame(table)[cells > 0]


def entropy_weights(scaled: pd.DataFrame) -> pd.Series:
    """Weights in proportion to each column's diversity, 1 - E, where E = -Σ p ln p / ln(rows) and p = a / Σ a.

    The values a run from 0 to 1. A constant column has no weight, unless all are constant.
    """
    diversity = pd.Series(0.0, scaled.columns)
    for name, values in scaled.astype(np.float64).items():
        if values.max() > values.min():
            diversity[name] = 1 - entr(values.to_numpy() / values.sum()).sum() / np.log(len(values))
    return diversity / diversity.sum() if diversity.any() else diversity + 1 / len(diversity)


class Entropy(Overlay):
    """Weighs most the factors whose flood-prone values are concentrated in few cells."""

    def _weights(self, names: list[str]) -> pd.Series:
        return entropy_weights(pd.DataFrame({name: self._scaled(name) for name in names}))

    def _scaled(self, name: str) -> np.ndarray:
        """The area's values, from 0 to 1 in the flood-prone direction."""
        factor, background = self.context.factors[name], self.context.background
        if factor.scores:
            return unit_range(self._rating(background, name))
        values = np.asarray(background[name], np.float64)
        values = evened(factor, np.where(np.isfinite(values), values, np.median(known(values))))
        return unit_range(values if factor.direction == "rising" else -values)


class Baseline(Classifier):
    """One factor on a fixed scale from 0 to 1. Only its ranking has meaning; no label is used."""

    def __init__(self, context: Context, factor: str) -> None:
        self.context = context
        self.factor = factor

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Note the area's median, which fills gaps."""
        self.median_ = float(np.median(known(np.asarray(self.context.background[self.factor]))))
        return self

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """(1 + z/(1 + |z|))/2, whose long tails, unlike a logistic curve's, keep far values apart in float32."""
        middle, step = SCALES[self.factor]
        values = np.asarray(X[self.factor], np.float64)
        z = (np.where(np.isfinite(values), values, self.median_) - middle) / step
        return (1 + z / (1 + np.abs(z))) / 2
