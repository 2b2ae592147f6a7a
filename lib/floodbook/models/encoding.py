"""From a table of named factors to the matrix of numbers that a library's model takes."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone

from floodbook.catalogue import Factor
from floodbook.messages import FloodbookError
from floodbook.models.base import Classifier, Context

Scaling = Literal["standard", "range"] | None

MOST_CLASSES = 24
"""A factor's commonest classes in the training rows get a column each. Rarer ones count as neutral."""
TAIL = 0.02
"""Scaled values are held within one span of the range that leaves out this share of training rows at each end."""


class Encoder(TransformerMixin, BaseEstimator):
    """Turns the columns `context.predictors` into a finite float32 matrix, stored column by column.

    - A continuous factor gives one column, with gaps at the training median. `scaling` is `standard` (mean 0,
      standard deviation 1), `range` (training rows from 0 to 1) or None (values as they are, for trees). Before
      scaling, a `logarithmic` factor is taken on a signed logarithmic scale, and far outliers are drawn in.
    - A circular factor gives its sine, its cosine and a mark for flat ground.
    - A class factor gives a 0/1 column for each class, commonest first, so the codes themselves never matter.

    A missing direction, and a missing, unseen or rare class, take the training averages of their columns.
    All is learned from the rows given to `fit`; labels are not used. For other factors, pass `context.only(names)`.

    Attributes
    ----------
    columns_ : each column's name.
    sources_ : each column's factor.
    """

    def __init__(self, context: Context, scaling: Scaling = None) -> None:
        self.context = context
        self.scaling = scaling

    def fit(self, X: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        """Learn medians, scales and classes from these rows."""
        if not self.context.predictors:
            raise FloodbookError("factors: a model was left with no factor. Add one, or relax `screening`.")
        self.codes_ = {name: self._code(name, _values(X, name)) for name in self.context.predictors}
        self.columns_ = [column for code in self.codes_.values() for column in code.columns]
        self.sources_ = [name for name, code in self.codes_.items() for _ in code.columns]
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """The matrix, with a row for each of the table's."""
        columns = np.empty((len(self.columns_), len(X)), np.float32)
        first = 0
        for name, code in self.codes_.items():
            code.write(_values(X, name), columns[first : first + len(code.columns)])
            first += len(code.columns)
        return columns.T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each column's name."""
        return np.array(self.columns_, dtype=object)

    def _code(self, name: str, values: np.ndarray) -> "_Number | _Direction | _Classes":
        factor, known = self.context.factors[name], values[np.isfinite(values)]
        if factor.kind == "class":
            return _Classes(factor, known)
        return _Direction(factor, known) if factor.kind == "circular" else _Number(factor, known, self.scaling)


class Encoded(Classifier):
    """Any scikit-learn classifier as a flood model, such as `Encoded(context, KNeighborsClassifier())`.

    It is fitted on the `Encoder`'s matrix, and every `random_state` left unset takes the study's seed.
    """

    def __init__(self, context: Context, estimator: BaseEstimator, scaling: Scaling = "standard") -> None:
        self.context = context
        self.estimator = estimator
        self.scaling = scaling

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Fit the encoder and a copy of the estimator."""
        if not hasattr(self.estimator, "predict_proba"):
            raise FloodbookError(
                f"{type(self.estimator).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV."
            )
        estimator = clone(self.estimator)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.context.seed for name in unset if name.endswith("random_state")})
        self.encoder_ = Encoder(self.context, self.scaling)
        self.estimator_ = estimator.fit(self.encoder_.fit_transform(X), y)
        return self

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """The estimator's probability of flooding."""
        return self.estimator_.predict_proba(self.encoder_.transform(X))[:, 1]


def _values(X: pd.DataFrame, name: str) -> np.ndarray:
    return np.asarray(X[name], dtype=np.float32)


class _Number:
    """One continuous factor."""

    def __init__(self, factor: Factor, known: np.ndarray, scaling: Scaling) -> None:
        self.columns = [factor.name]
        known = known.copy() if len(known) else np.zeros(1, np.float32)
        self.median = np.median(known)
        self.scaled = scaling is not None
        if not self.scaled:
            return
        sizes = np.abs(known[known != 0])
        self.log_unit = np.quantile(sizes, 0.1) if factor.logarithmic and len(sizes) else None
        self._straighten(known)
        low, high = np.quantile(known, TAIL, method="higher"), np.quantile(known, 1 - TAIL, method="lower")
        if low >= high:
            low, high = known.min(), known.max()
        self.limits = (low - (high - low), high + (high - low))
        held = np.clip(known, *self.limits).astype(np.float64)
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
    """One circular factor, in degrees, negative on flat ground."""

    def __init__(self, factor: Factor, known: np.ndarray) -> None:
        self.columns = [f"{factor.name}_{part}" for part in ("sine", "cosine", "flat")]
        self.neutral = np.zeros((3, 1), np.float32)
        if len(known):
            parts = np.empty((3, len(known)), np.float32)
            self.write(known, parts)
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

    def __init__(self, factor: Factor, known: np.ndarray) -> None:
        codes, first, counts = np.unique(known if len(known) else [0], return_index=True, return_counts=True)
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
