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
from floodbook.catalogue import RANK, Factor
from floodbook.messages import note, suggest
from floodbook.models.base import AreaClassifier, ModelError, Seed, Table, known
from floodbook.models.encoding import Bins, Intervals, Ranges, codes
from floodbook.models.ratings import RatedClassifier, Ratings

Directions = Mapping[str, str | Mapping[int | str, float]] | str

LEARN = "learn"
CLASSES = 5
USUAL_RANKS = (1.0, 5.0)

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


class Overlay(_Unlabelled, RatedClassifier):
    """The weighted sum of the factors' ranks, from 0 at the lowest sum that they allow to 1 at the highest.

    Without `ratings`, a continuous factor is ranked 1 to 5 by its natural-breaks class over the area, and a class
    factor by its scores. If the user's ranks pass 1 or 5, these are stretched to the same scale. A gap in a rated or
    class factor takes the area's average rank, and in any other the median's.
    """

    directions: Directions | None

    @abstractmethod
    def _weights(self, area: pd.DataFrame) -> pd.Series:
        """The weights of `factors_`, once they are rated."""

    @property
    def uses_labels(self) -> bool:
        """Only if it learned its directions, or had the dry rows stand for the area."""
        return bool(self.learned_) or self.background is None

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        self._direct(table, flooded)
        self.left_out_ = [
            name for name, factor in self.descriptions_.items() if not (is_rated(factor) or self.has_ranks(name))
        ]
        self.factors_ = self._factors()
        if not self.factors_:
            raise ModelError(
                f"{type(self).__name__} needs a factor with a flood-prone direction or class scores, and none has "
                "either. Add a factor such as hand, or give a layer `ratings`, a `direction` or `scores`."
            )
        area = self._area(table, flooded)
        self.table_ = self._rate(table, area)
        self.weights_ = self._weights(area).rename("weight").rename_axis("factor")
        self._note_swapped_labels(table, flooded)

    def _direct(self, table: pd.DataFrame, flooded: np.ndarray | None) -> None:
        """Put the given directions in the factors' descriptions, and any that are to be learned from the labels."""
        factors, given = self.descriptions_, self.directions
        if not isinstance(given, Mapping | None) and given != LEARN:
            raise ModelError(
                f"`directions` is {given!r}. Give them by factor, such as {{ndvi: falling}}, or '{LEARN}'."
            )
        for name, direction in given.items() if isinstance(given, Mapping) else ():
            if name not in factors:
                raise ModelError(f"`directions`: '{name}' is not one of the factors. {suggest(str(name), factors)}")
            factors[name] = _directed(factors[name], direction)
        unknown = [name for name, factor in factors.items() if not (is_rated(factor) or self.has_ranks(name))]
        self.learned_: list[str] = []
        if flooded is None or not (given == LEARN or (given is None and len(unknown) == len(factors))):
            return
        if given is None:
            note(
                f"No factor has a known flood-prone direction, so {type(self).__name__} learned them from the labels. "
                "Pass `directions` to give your own."
            )
        factors |= {name: _learned(factors[name], table[name], flooded) for name in unknown}
        self.learned_ = [name for name in unknown if is_rated(factors[name])]

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        weights = list(self.weights_.items())
        lowest, highest = (sum(weight * self.ends_[name][end] for name, weight in weights) for end in (0, 1))
        total = np.asarray(sum(weight * self._rating(table, name) for name, weight in weights))
        return (total - lowest) / (highest - lowest or 1)

    def _factors(self) -> list[str]:
        return [name for name in self.descriptions_ if name not in self.left_out_]

    def has_ranks(self, name: str) -> bool:
        """Whether the user ranked a factor's classes."""
        return name in self.rated_ and self.rated_[name].ranks is not None

    def _rating(self, table: pd.DataFrame, name: str) -> np.ndarray:
        return self.ratings_[name].take(self.bins_[name].index(table[name].to_numpy()))

    def _rate(self, table: pd.DataFrame, area: pd.DataFrame) -> pd.DataFrame:
        """Class and rank every factor. All share `scale_`, whose ends are the ratings 0 and 1."""
        values = {name: area[name].to_numpy() for name in self.factors_}
        given = {
            name: self.rated_[name].ranked(self.descriptions_[name], self._seen(name, table, area))
            for name in filter(self.has_ranks, self.factors_)
        }
        as_is = {name: own for name, own in given.items() if isinstance(self.rated_[name].ranks, str)}
        given |= {name: (*own[:2], np.concatenate([each[2] for each in as_is.values()])) for name, own in as_is.items()}
        allowed = np.concatenate([ranks for _, _, ranks in given.values()] or [np.array(USUAL_RANKS)])
        usual = USUAL_RANKS[0] <= allowed.min() and allowed.max() <= USUAL_RANKS[1]
        low, high = self.scale_ = USUAL_RANKS if usual or not np.ptp(allowed) else (allowed.min(), allowed.max())
        self.bins_: dict[str, Bins] = {}
        self.ratings_: dict[str, np.ndarray] = {}
        self.ends_: dict[str, tuple[float, float]] = {}
        parts = []
        for name in self.factors_:
            if name in given:
                bins, ratings, ends = given[name][0], *((ranks - low) / (high - low) for ranks in given[name][1:])
            else:
                bins, ratings, ends = *self._by_direction(self.descriptions_[name], values[name]), np.array([0, 1])
            cells = np.bincount(bins.index(values[name]), minlength=len(ratings))[: len(ratings)]
            average = ratings @ cells / max(cells.sum(), 1)
            self.bins_[name], self.ends_[name] = bins, (float(ends.min()), float(ends.max()))
            # The user's round ranks and weights often sum to a map class's very bound, which float32 would miss.
            self.ratings_[name] = np.append(ratings, average).astype(np.float64 if given else np.float32)
            rows = {"factor": name, "class": bins.labels, "rating": ratings, "area_share": cells / len(area)}
            parts.append(pd.DataFrame(rows).assign(rank=self.ranks(name)[:-1])[(cells > 0) | isinstance(bins, Ranges)])
        return pd.concat(parts, ignore_index=True)

    def ranks(self, name: str) -> np.ndarray:
        """The rank of each of a factor's classes, and last the area's average."""
        low, high = self.scale_
        return (low + self.ratings_[name].astype(np.float64) * (high - low)).round(6)

    def _by_direction(self, factor: Factor, values: np.ndarray) -> tuple[Bins, np.ndarray]:
        """The classes of a factor that the user did not rank, and their ratings."""
        bins: Bins
        if factor.name in self.rated_:
            bins = self.rated_[factor.name].bins(factor, values)
        elif factor.scores:
            ratings = unit_range(np.array([score for _, score in sorted(factor.scores.items())], float))
            return codes(factor, np.array(list(factor.scores), np.float32)), ratings
        elif factor.unit == RANK:
            ranks = np.unique(known(values)).astype(np.float64)
            bins = Intervals(ranks[:-1], float(np.median(known(values))), tuple(f"{rank:g}" for rank in ranks))
            return bins, unit_range(ranks if factor.direction == "rising" else -ranks)
        else:
            bins = _natural_classes(factor, known(values))
        return bins, np.linspace(0, 1, len(bins.labels))[:: 1 if factor.direction == "rising" else -1]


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

    Each factor is ranked by `ratings`, or else 1 to 5 in natural-breaks classes. The score is the weighted sum of the
    ranks, from 0 at the lowest sum that they allow to 1 at the highest. It needs no y.

    Parameters
    ----------
    directions : dict or "learn", optional
        For any factor, whether flooding grows likelier as it is "rising" or "falling", or a score for each of its
        classes: `{"ndvi": "falling", "soil": {1: 5, 2: 1}}`. These overrule what the factors' attributes and names
        tell. "learn" takes any that are unknown from `y`. So does None, with a note, if all are, as in a bare array.
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.
    ratings : dict, optional
        Your own classes and ranks, by factor: `{"slope": {"breaks": [2, 5], "ranks": [5, 3, 1]}}`, where a value on a
        break is in the class above it; `{"soil": {"ranks": {"clay": 5, "sand": 1}}}`, by code or name; or
        `{"zone": "as_is"}` for values that are ranks already. Higher is more flood-prone.
    skip_absent : bool
        Whether to go without a rated factor that X lacks, instead of refusing.

    Attributes
    ----------
    weights_ : Series
        The weight of each factor used. They sum to 1.
    table_ : DataFrame
        A row for each class: `factor`, `class`, `rank`, that as a `rating` from 0 to 1, and `area_share`.
    left_out_ : list of str
        The factors that have no ranks, direction or class scores.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> fb.Entropy().fit(X).weights_.round(2).to_dict()
    {'hand': 0.47, 'slope': 0.53}
    """

    def __init__(
        self,
        directions: Directions | None = None,
        background: Table | None = None,
        random_state: Seed = None,
        *,
        ratings: Ratings | None = None,
        skip_absent: bool = False,
    ) -> None:
        self.ratings = ratings
        self.skip_absent = skip_absent
        self.directions = directions
        self.background = background
        self.random_state = random_state

    def _weights(self, area: pd.DataFrame) -> pd.Series:
        return entropy_weights(pd.DataFrame({name: self._scaled(area, name) for name in self.factors_}))

    def _scaled(self, area: pd.DataFrame, name: str) -> np.ndarray:
        """The area's values, from 0 to 1 in the flood-prone direction."""
        factor = self.descriptions_[name]
        if factor.scores or name in self.rated_:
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
