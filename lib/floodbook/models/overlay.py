"""Maps that need no record of floods: the weighted overlay, entropy's weights, and one factor alone."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.utils import Tags

from floodbook.breaks import class_breaks
from floodbook.catalogue import Factor
from floodbook.messages import note, suggest
from floodbook.models.base import AreaClassifier, ModelError, Seed, Table, known
from floodbook.models.encoding import Bins, Intervals, codes

Directions = Mapping[str, str | Mapping[int | str, float]]

CLASSES = 5

SCALES = {"hand": (5.0, -2.0), "river_height": (5.0, -2.0), "gfi": (-1.0, 0.5)}
"""For each factor, the value that scores 0.5, and the step from it to the value that scores 0.75."""


def is_rated(factor: Factor) -> bool:
    """Whether an overlay can use a factor: it has a flood-prone direction, or scores for its classes."""
    return bool(factor.direction or factor.scores)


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


def _directed(factor: Factor, direction: Any) -> Factor:
    if isinstance(direction, Mapping):
        codes: Any = {label: code for code, label in factor.labels.items()}
        if unknown := [key for key in direction if isinstance(key, str) and key not in codes]:
            raise ModelError(f"`directions`: {factor.name} has no class '{unknown[0]}'. {suggest(unknown[0], codes)}")
        return replace(factor, scores={codes.get(key, key): score for key, score in direction.items()})
    if direction in ("rising", "falling"):
        return replace(factor, direction=direction, scores={})
    raise ModelError(f"`directions`: {factor.name} is {direction!r}. Write rising, falling, or a score for each class.")


def _learned(factor: Factor, values: pd.Series, flooded: np.ndarray) -> Factor:
    """A class scores its share of floods; any other factor but a circular one points to where the floods rank."""
    if factor.kind == "class":
        return replace(factor, scores=pd.Series(flooded).groupby(values.to_numpy()).mean().to_dict())
    ranks = values.rank()
    rising = ranks[flooded == 1].mean() > ranks[flooded == 0].mean()
    return factor if factor.kind == "circular" else replace(factor, direction="rising" if rising else "falling")


class _Unlabelled(AreaClassifier):
    """A model that can be fitted without `y`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.classifier_tags.poor_score = True  # its scores are not fitted to the labels
        return tags

    def _note_swapped_labels(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        """Its score is of flooding whatever the labels are, and "flood" sorts before "no flood"."""
        if flooded is not None and self.classes_.tolist() != [0, 1]:
            scores = self._score(table)
            if scores[flooded == 1].mean() < scores[flooded == 0].mean():
                note(
                    f"{type(self).__name__} takes '{self.classes_[1]}' to mean flooded, but those rows look the drier. "
                    "Label the flooded rows 1 and the others 0."
                )


class Overlay(_Unlabelled):
    """The weighted mean of the factors' ratings, which run from 0 (least flood-prone) to 1.

    A continuous factor is rated 0, 1/4, 1/2, 3/4 or 1 by its natural-breaks class over the area. A class factor is
    rated by its scores, and a class without one takes the area's average.
    """

    directions: Directions | None

    @abstractmethod
    def _weights(self, area: pd.DataFrame) -> pd.Series:
        """The weights of `factors_`, once they are rated."""

    @property
    def uses_labels(self) -> bool:
        """Only if it learned its directions, or had the dry rows stand for the area."""
        return self.learned_ or self.background is None

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        self._direct(table, flooded)
        self.left_out_ = [name for name, factor in self.descriptions_.items() if not is_rated(factor)]
        self.factors_ = self._factors()
        if not self.factors_:
            raise ModelError(
                f"{type(self).__name__} needs a factor with a flood-prone direction or class scores, and none has "
                "either. Add a factor such as hand, or give a layer its `direction` or `scores`."
            )
        area = self._area(table, flooded)
        self.bins_: dict[str, Bins] = {}
        self.ratings_: dict[str, np.ndarray] = {}
        parts = [self._rate(self.descriptions_[name], area[name].to_numpy()) for name in self.factors_]
        self.table_ = pd.concat(parts, ignore_index=True)
        self.weights_ = self._weights(area).rename("weight").rename_axis("factor")
        self._note_swapped_labels(table, flooded)

    def _direct(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        """Put the given directions in the factors' descriptions; or, if there are none at all, those of the labels."""
        factors = self.descriptions_
        for name, direction in (self.directions or {}).items():
            if name not in factors:
                raise ModelError(f"`directions`: '{name}' is not one of the factors. {suggest(str(name), factors)}")
            factors[name] = _directed(factors[name], direction)
        self.learned_ = False
        if self.directions is None and flooded is not None and not any(map(is_rated, factors.values())):
            note(
                f"No factor has a known flood-prone direction, so {type(self).__name__} learned them from the labels. "
                "Pass `directions` to give your own."
            )
            self.descriptions_ = {name: _learned(factor, table[name], flooded) for name, factor in factors.items()}
            self.learned_ = True

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(sum(weight * self._rating(table, name) for name, weight in self.weights_.items()))

    def _factors(self) -> list[str]:
        return [name for name, factor in self.descriptions_.items() if is_rated(factor)]

    def _rating(self, table: pd.DataFrame, name: str) -> np.ndarray:
        return self.ratings_[name].take(self.bins_[name].index(table[name].to_numpy()))

    def _rate(self, factor: Factor, values: np.ndarray) -> pd.DataFrame:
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
    """An overlay that weighs most the factors whose flood-prone values are concentrated in few cells (Shannon 1948).

    Each factor is rated from 0 to 1 in five natural-breaks classes, and the score is the weighted mean. It needs no y.

    Parameters
    ----------
    directions : dict, optional
        For any factor, whether flooding grows likelier as it is "rising" or "falling", or a score for each of its
        classes: `{"ndvi": "falling", "soil": {1: 5, 2: 1}}`. These overrule what the factors' attributes and names
        tell. If it is None and no factor has a direction, as in a bare array, they are learned from `y`, with a note.
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.

    Attributes
    ----------
    weights_ : Series
        The weight of each factor used. They sum to 1.
    table_ : DataFrame
        A row for each class: `factor`, `class`, `rating`, `area_share`.
    left_out_ : list of str
        The factors that have neither a direction nor class scores.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> fb.Entropy().fit(X).weights_.round(2).to_dict()
    {'hand': 0.47, 'slope': 0.53}
    """

    def __init__(
        self, directions: Directions | None = None, background: Table | None = None, random_state: Seed = None
    ) -> None:
        self.directions = directions
        self.background = background
        self.random_state = random_state

    def _weights(self, area: pd.DataFrame) -> pd.Series:
        return entropy_weights(pd.DataFrame({name: self._scaled(area, name) for name in self.factors_}))

    def _scaled(self, area: pd.DataFrame, name: str) -> np.ndarray:
        """The area's values, from 0 to 1 in the flood-prone direction."""
        factor = self.descriptions_[name]
        if factor.scores:
            return unit_range(self._rating(area, name))
        values = np.asarray(area[name], np.float64)
        values = evened(factor, np.where(np.isfinite(values), values, np.median(known(values))))
        return unit_range(values if factor.direction == "rising" else -values)


class Baseline(_Unlabelled):
    """One factor of `SCALES` on a fixed scale from 0 to 1. Only its ranking has meaning; gaps take the median."""

    def __init__(self, factor: str = "hand", background: Table | None = None, random_state: Seed = None) -> None:
        self.factor = factor
        self.background = background
        self.random_state = random_state

    @property
    def own_factors(self) -> tuple[str, ...]:
        """Its one factor."""
        return (self.factor,)

    @property
    def uses_labels(self) -> bool:
        """Never."""
        return False

    def check_parameters(self) -> None:
        """Refuse a factor that has no scale."""
        if self.factor not in SCALES:
            raise ModelError(f"'{self.factor}' is not a baseline. {suggest(self.factor, SCALES)}")

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        if self.factor not in self.factors_:
            raise ModelError(f"This baseline needs the factor {self.factor}, which the table lacks.")
        self.factors_ = [self.factor]
        area = table if self.background is None else self._area(table, flooded)
        self.median_ = float(np.median(known(area[self.factor].to_numpy())))
        self._note_swapped_labels(table, flooded)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """(1 + z/(1 + |z|))/2, whose long tails, unlike a logistic curve's, keep far values apart in float32."""
        middle, step = SCALES[self.factor]
        values = np.asarray(table[self.factor], np.float64)
        z = (np.where(np.isfinite(values), values, self.median_) - middle) / step
        return (1 + z / (1 + np.abs(z))) / 2
