"""From a table of factors to the numbers, or the classes, that a model takes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from floodbook.breaks import classify
from floodbook.catalogue import Factor
from floodbook.models.base import (
    Classifier,
    FactorReader,
    ModelError,
    Seed,
    Table,
    check_probabilities,
    known,
    without_gaps,
)
from floodbook.models.compiled import matrix_predictor

Scaling = Literal["standard", "range"] | None

MOST_CLASSES = 24
"""A factor's commonest classes in the training rows get a column each. Rarer ones count as neutral."""
TAIL = 0.02
"""Scaled values are held within one span of the range that leaves out this share of training rows at each end."""

COMPASS = ["Flat", "North", "Northeast", "East", "Southeast", "South", "Southwest", "West", "Northwest"]


class FactorEncoder(TransformerMixin, FactorReader):
    """Turns a table of factors into the finite float32 matrix that any library's model takes.

    - A continuous factor gives one column, with gaps at the training median. Before any scaling, a `logarithmic`
      factor is taken on a signed logarithmic scale, and far outliers are drawn in.
    - A circular factor, such as aspect, gives its sine, its cosine and a mark for flat land.
    - A class factor gives a 0/1 column for each class, commonest first, so the codes themselves never matter.

    A missing direction, and a missing, unseen or rare class, take the training averages of their columns. Only
    `fit_transform`, which makes the rows that a model learns from, fills gaps with values drawn from other rows
    instead, so that the model cannot learn the label from where the gaps are.

    Parameters
    ----------
    scaling : {"standard", "range"}, optional
        Mean 0 and standard deviation 1; or the training rows from 0 to 1. By default none, as suits trees.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.

    Attributes
    ----------
    columns_, sources_ : list of str
        Each column's name, and its factor.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"slope": [2, 4, 9], "aspect": [0, 90, -1], "soil": ["clay", "sand", "clay"]})
    >>> fb.FactorEncoder().fit(X).columns_
    ['slope', 'aspect_sine', 'aspect_cosine', 'aspect_flat', 'soil: clay', 'soil: sand']
    """

    def __init__(self, scaling: Scaling = None, random_state: Seed = None) -> None:
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn medians, scales and classes from these rows. Labels are not used."""
        if self.scaling not in (None, "standard", "range"):
            raise ModelError(f"`scaling` is {self.scaling!r}. Write 'standard', 'range' or None.")
        table = self._start(X)
        self.codes_ = {name: self._code(name, table[name].to_numpy()) for name in self.factors_}
        self.columns_ = [column for code in self.codes_.values() for column in code.columns]
        self.sources_ = [name for name, code in self.codes_.items() for _ in code.columns]
        return self

    def transform(self, X: Table) -> np.ndarray:
        """The matrix, with a row for each of the table's, stored column by column."""
        return self.encode(self._table(X))

    def fit_transform(self, X: Table, y: Any = None) -> np.ndarray:
        """Fit, and give the matrix of these training rows, with their gaps filled at random."""
        return self.fit(X).encode(without_gaps(self._table(X), self._seed))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each column's name."""
        check_is_fitted(self)
        return np.array(self.columns_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """As `transform`, without its checks, for a model that has already read its table as float32."""
        columns = np.empty((len(self.columns_), len(table)), np.float32)
        first = 0
        for name, code in self.codes_.items():
            code.write(table[name].to_numpy(), columns[first : first + len(code.columns)])
            first += len(code.columns)
        return columns.T

    def _code(self, name: str, values: np.ndarray) -> "_Number | _Direction | _Classes":
        factor = self.descriptions_[name]
        if factor.kind == "circular":
            return _Direction(factor, values[np.isfinite(values)])
        if factor.kind == "class":
            return _Classes(factor, known(values))
        return _Number(factor, known(values), self.scaling)


def fitted_encoder(table: pd.DataFrame, scaling: Scaling = None) -> FactorEncoder:
    """An encoder for use inside a model, which gives arrays whatever scikit-learn is configured to give."""
    return FactorEncoder(scaling).set_output(transform="default").fit(table)


class Encoded(Classifier):
    """Any scikit-learn classifier as a flood model, such as `Encoded(KNeighborsClassifier())`.

    It is fitted on a `FactorEncoder`'s matrix, and each of its own `random_state`s that is unset takes this one.
    """

    def __init__(self, estimator: BaseEstimator, scaling: Scaling = "standard", random_state: Seed = None) -> None:
        self.estimator = estimator
        self.scaling = scaling
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Refuse an estimator that gives no probabilities."""
        check_probabilities(self.estimator)

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray) -> None:
        estimator = clone(self.estimator)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self._seed for name in unset if name.endswith("random_state")})
        self.encoder_ = fitted_encoder(table, self.scaling)
        self.estimator_ = estimator.fit(self.encoder_.encode(table), flooded)
        self.predictor_ = matrix_predictor(self.estimator_)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self.predictor_(self.encoder_.encode(table))


class _Number:
    """One continuous factor."""

    def __init__(self, factor: Factor, training: np.ndarray, scaling: Scaling) -> None:
        self.columns = [factor.name]
        self.median = np.median(training)
        self.scaled = scaling is not None
        if not self.scaled:
            return
        sizes = np.abs(training[training != 0])
        self.log_unit = np.quantile(sizes, 0.1) if factor.logarithmic and len(sizes) else None
        self._straighten(training)
        low, high = np.quantile(training, TAIL, method="higher"), np.quantile(training, 1 - TAIL, method="lower")
        if low >= high:
            low, high = training.min(), training.max()
        self.limits = (low - (high - low), high + (high - low))
        held = np.clip(training, *self.limits).astype(np.float64)
        origin, unit = (held.mean(), held.std()) if scaling == "standard" else (held.min(), np.ptp(held))
        self.origin, self.unit = np.float32(origin), np.float32(unit) or np.float32(1)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        column = out[0]
        column[:] = values
        np.copyto(column, self.median, where=~np.isfinite(column))
        if self.scaled:
            np.clip(self._straighten(column), *self.limits, out=column)
            column -= self.origin
            column /= self.unit

    def _straighten(self, values: np.ndarray) -> np.ndarray:
        """In place, sign(v) ln(1 + |v|/unit) for a logarithmic factor, which is defined at zero and below it."""
        if self.log_unit is not None:
            np.copysign(np.log(np.abs(values) + self.log_unit) - np.log(self.log_unit), values, out=values)
        return values


class _Direction:
    """One circular factor, in degrees, negative on flat land."""

    def __init__(self, factor: Factor, training: np.ndarray) -> None:
        self.columns = [f"{factor.name}_{part}" for part in ("sine", "cosine", "flat")]
        self.neutral = np.zeros((3, 1), np.float32)
        if len(training):
            parts = np.empty((3, len(training)), np.float32)
            self.write(training, parts)
            self.neutral[:, 0] = parts.mean(axis=1)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        missing, flat = ~np.isfinite(values), values < 0
        angle = np.where(missing, 0, values) * np.float32(np.pi / 180)
        np.sin(angle, out=out[0])
        np.cos(angle, out=out[1])
        out[:2] *= ~flat
        out[2] = flat
        if missing.any():
            np.copyto(out, self.neutral, where=missing)


class _Classes:
    """One factor of class codes. With no known class, it gives one constant column."""

    def __init__(self, factor: Factor, training: np.ndarray) -> None:
        codes, first, counts = np.unique(training, return_index=True, return_counts=True)
        kept = np.lexsort((first, -counts))[:MOST_CLASSES]
        self.codes = codes[kept, None].astype(np.float32)
        self.neutral = (counts[kept, None] / counts[kept].sum()).astype(np.float32)
        self.columns = [f"{factor.name}: {factor.class_name(code)}" for code in codes[kept]]

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        marks = values == self.codes
        out[:] = marks
        unknown = ~marks.any(axis=0)
        if unknown.any():
            np.copyto(out, self.neutral, where=unknown)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Ranges of a continuous factor. A missing value takes the class of the median."""

    bounds: np.ndarray
    median: float
    names: tuple[str, ...] = ()
    """In place of the ranges, where each class holds one value."""

    @property
    def labels(self) -> list[str]:
        """Each class's range, with as many digits as tell the bounds apart."""
        if self.names or not len(self.bounds):
            return list(self.names) or ["All"]
        for digits in range(3, 10):
            ends = [np.format_float_positional(bound, digits, fractional=False, trim="-") for bound in self.bounds]
            if len(set(ends)) == len(set(self.bounds)):
                break
        return [f"≤ {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}"]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        return classify(np.where(np.isfinite(values), values, np.float32(self.median)), self.bounds) - np.uint8(1)


@dataclass(frozen=True, eq=False)
class Ranges:
    """A user's ranges. A value on a bound is in the class above it, and a missing one has the index after the last."""

    bounds: np.ndarray

    @property
    def labels(self) -> list[str]:
        """Each class's range."""
        ends = [np.format_float_positional(bound, trim="-") for bound in self.bounds]
        return [f"< {ends[0]}", *(f"{low} to < {high}" for low, high in pairwise(ends)), f"≥ {ends[-1]}"]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0. Bounds are rounded as the factors are, so that 0.7 in a raster is on 0.7."""
        return np.append(self.bounds, np.nan).astype(np.float32).searchsorted(values, "right")


@dataclass(frozen=True, eq=False)
class Codes:
    """The classes of a class factor. A missing or unlisted code has the index after the last."""

    codes: np.ndarray
    """In rising order."""
    labels: list[str]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        places = self.codes.searchsorted(values)
        return np.where(np.append(self.codes, np.float32("nan"))[places] == values, places, len(self.codes))


class Compass:
    """Flat land and eight directions. A missing direction has the index after the last."""

    labels = COMPASS

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        places = np.full(256, len(COMPASS), np.uint8)
        places[1:11] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 1]  # north lies at both ends of the scale
        return places[classify(values, [-1e-6, *np.arange(22.5, 360, 45)])]


Bins = Intervals | Ranges | Codes | Compass


def codes(factor: Factor, values: np.ndarray) -> Codes:
    """A class for each code among these values."""
    found = np.unique(values[np.isfinite(values)])
    return Codes(found, [factor.class_name(code) for code in found])
