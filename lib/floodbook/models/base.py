"""What every estimator shares: reading factors from a table or an array, and a classifier built on one score."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from floodbook.catalogue import Factor, describe, described
from floodbook.messages import FloodbookError, note, steady_warnings

Table: TypeAlias = pd.DataFrame | ArrayLike
Seed: TypeAlias = int | np.random.RandomState | None
PLACE = ["x", "y"]
FEWEST_ROWS, FEWEST_CELLS = 10, 50
"""With fewer training rows, or cells of background, their scales are not compared."""
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


class ModelError(FloodbookError, ValueError):
    """Data or a parameter that an estimator cannot use. It is a ValueError too, as scikit-learn expects."""


class FactorReader(BaseEstimator):
    """An estimator that takes its factors from a DataFrame by name, or from an array by position.

    Every column but those in `catalogue.NOT_FACTORS` is a factor. Categoricals and text are classes.

    Attributes
    ----------
    descriptions_ : what is known of each factor in the training table. An array's are called x0, x1 and so on.
    factors_ : those that the fitted estimator reads.
    """

    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _start(self, X: Table) -> pd.DataFrame:
        """Learn the columns and settle the seed. Returns the factors as `_table` does, with any x and y."""
        rows = X if isinstance(X, pd.DataFrame) else check_array(X, ensure_all_finite=False, estimator=self)
        validate_data(self, rows, skip_check_array=True)
        frame, state = _named(rows), self.random_state or 0
        self._seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**30))
        self._columns, self._by_name = list(frame.columns), isinstance(X, pd.DataFrame)
        others = [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
        boxed = [name for name in others if frame[name].dtype == object and not _is_text(frame[name])]
        self.descriptions_ = describe(frame.assign(**{name: to_floats(frame[name]) for name in boxed}))
        self.factors_ = list(self.descriptions_)
        if not self.factors_ or not len(frame):
            raise ModelError(
                f"{type(self).__name__} was left with no {'row' if self.factors_ else 'factor'}. Give it more, or "
                "relax any screening."
            )
        self._codes: dict[str, dict[str, int]] = {}
        for name, factor in self.descriptions_.items():
            if name not in others:
                continue
            if _is_text(frame[name]):
                factor = self.descriptions_[name] = _of_text(factor, frame[name])
                self._codes[name] = {label: code for code, label in factor.labels.items()}
            elif isinstance(frame[name].dtype, pd.CategoricalDtype):
                self.descriptions_[name] = replace(factor, kind="class")
        table = self._table(frame, [*self.factors_, *(PLACE if has_places(frame) else [])])
        return described(table, self.descriptions_)

    def _table(self, X: Table, names: Iterable[str] | None = None) -> pd.DataFrame:
        """These columns, by default `factors_`, as float32 with NaN for gaps; x and y as float64."""
        check_is_fitted(self)
        names = list(self.factors_ if names is None else names)
        frame = _named(X) if isinstance(X, pd.DataFrame) else None
        if frame is None or not (self._by_name or frame.columns.isin(self._columns).any()):
            rows = check_array(X, ensure_all_finite=False, ensure_min_samples=0, estimator=self)
            validate_data(self, rows if frame is None else X, skip_check_array=True, reset=False)
            frame = pd.DataFrame(rows, None if frame is None else frame.index, self._columns, copy=False)
        if missing := [name for name in names if name not in frame]:
            raise ModelError(f"{type(self).__name__} needs columns that this table lacks: {', '.join(missing)}.")
        frame = pd.DataFrame(frame, copy=False)  # without `attrs`, which pandas would copy for each column
        return pd.DataFrame({name: self._numbers(name, frame[name]) for name in names}, frame.index, copy=False)

    def _numbers(self, name: str, column: pd.Series) -> np.ndarray:
        if column.dtype == np.float32 and name not in self._codes and name not in PLACE:
            return column.to_numpy()
        if _is_text(column) != (name in self._codes) and column.notna().any():
            was, now = ("text", "numbers") if name in self._codes else ("numbers", "text")
            raise ModelError(f"'{name}' held {was} in training, and holds {now} here. Give it in the same form.")
        if name not in self._codes and not _is_text(column):
            return to_floats(column, np.float64 if name in PLACE else np.float32)
        places, texts = pd.factorize(column)
        return np.array([*(self._codes[name].get(str(text), np.nan) for text in texts), np.nan], np.float32)[places]


class Classifier(ClassifierMixin, FactorReader, ABC):
    """A flood model. Of its two labels, the later in sorted order (1, True, "flooded" after "dry") means flooded.

    A subclass takes `random_state`, and gives `_fit` and `_score`, which get tables of plain numbers.
    """

    @abstractmethod
    def _fit(self, table: pd.DataFrame, flooded: Any) -> None:
        """Learn from rows without gaps, and their labels of 1 and 0."""

    @abstractmethod
    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's score."""

    @steady_warnings()
    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Learn from these rows, once their gaps are filled by `without_gaps`."""
        self.check_parameters()
        table = self._start(X)
        flooded = self._labels(y)
        check_consistent_length(table, flooded)
        self._fit(without_gaps(table, self._seed), flooded)
        return self

    def susceptibility(self, X: Table) -> np.ndarray:
        """Each row's score, from 0 to 1."""
        table = self._inputs(X)
        return np.clip(self._score(table), 0, 1) if len(table) else np.empty(0)

    def predict_proba(self, X: Table) -> np.ndarray:
        """Two columns: one minus the score, and the score."""
        score = self.susceptibility(X)
        return np.stack([1 - score, score]).T

    def predict(self, X: Table) -> np.ndarray:
        """The flooded label where the score is over 0.5, and the dry one elsewhere."""
        flooded = self.susceptibility(X) > 0.5
        return self.classes_[flooded.astype(int)]

    def check_parameters(self) -> None:
        """Refuse a parameter's value that is wrong whatever the data."""

    def stand_in(self) -> Self:
        """An unfitted model that ranks cells much as this fitted one does, and may be cheaper to fit."""
        return clone(self)

    @property
    def own_factors(self) -> tuple[str, ...]:
        """The factors that it should be given, whatever screening kept."""
        return ()

    @property
    def uses_labels(self) -> bool:
        """Whether the fitted model's scores owe anything to the labels."""
        return True

    @property
    def has_spread(self) -> bool:
        """Whether the fitted model has several members, whose disagreement `predict_spread` gives."""
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _inputs(self, X: Table) -> pd.DataFrame:
        return self._table(X)

    def _labels(self, y: ArrayLike | None) -> np.ndarray | None:
        name = type(self).__name__
        if y is None:
            if self.__sklearn_tags__().target_tags.required:
                raise ModelError(f"{name} requires y to be passed, but the target y is None.")
            self.classes_ = np.array([0, 1])
            return None
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(labels)
        self.classes_, flooded = np.unique(labels, return_inverse=True)
        if len(self.classes_) > 2:
            raise ModelError(f"Only binary classification is supported. y has {len(self.classes_)} labels; give two.")
        if len(self.classes_) < 2:
            raise ModelError(f"{name} needs both flooded and dry training rows, and got one class.")
        if str(self.classes_[1]).lower().startswith(("no", "un", "dry")):
            note(f"{name} takes '{self.classes_[1]}' to mean flooded. Label the flooded rows 1 and the others 0.")
        return flooded


class AreaClassifier(Classifier):
    """A model that may be given `background`: unlabelled cells drawn evenly from the whole area."""

    background: Table | None

    def _area(self, table: pd.DataFrame, flooded: np.ndarray | None, names: list[str] | None = None) -> pd.DataFrame:
        """The background. Without one the dry rows stand for the area, since a sample holds far too many floods."""
        dry = table if flooded is None else table[flooded == 0]
        if self.background is None:
            return dry
        if isinstance(self.background, pd.DataFrame) != self._by_name:
            raise ModelError("`background` must have the form of X: both DataFrames or both arrays, on one scale.")
        area = self._table(self.background, names)
        measured = [name for name in area if name in PLACE or self.descriptions_[name].kind != "class"]
        _check_scale(table, dry, area[measured])
        if isinstance(self.background, pd.DataFrame):
            area.attrs["area_cells"] = self.background.attrs.get("area_cells", len(area))
        return area

    def __sklearn_clone__(self) -> Self:
        """The background is large and never changed, so clones share it."""
        return BaseEstimator.__sklearn_clone__(self._bare()).set_params(background=self.background)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return BaseEstimator.__repr__(self._bare(), N_CHAR_MAX)

    def _bare(self) -> Self:
        return copy(self).set_params(background=None)


def _check_scale(rows: pd.DataFrame, dry: pd.DataFrame, area: pd.DataFrame) -> None:
    """Refuse a background that is plainly on another scale than these rows of the same area.

    The dry rows must lie within the background's range, though rare floods may not. The background may well pass the
    rows' range, if they come from a corner of the area; but not if they end at exactly 1, as a scaler leaves them.
    """
    narrow = []
    for name in area:
        own, whole = known(rows[name].to_numpy()), known(area[name].to_numpy())
        if len(own) < FEWEST_ROWS or len(whole) < FEWEST_CELLS:
            continue
        rounding = 0.01 * np.ptp(np.quantile(own, [0.05, 0.95]))
        strays = np.sum((dry[name] < whole.min() - rounding) | (dry[name] > whole.max() + rounding))
        shrunk = np.isclose(np.abs(own).max(), 1) and len(np.unique(own)) > 5 and np.mean(np.abs(whole) > 1.5) > 0.1
        if strays > max(0.15 * len(dry), 5) or shrunk:
            raise ModelError(
                f"'{name}' runs from {own.min():.4g} to {own.max():.4g} in X, but from {whole.min():.4g} to "
                f"{whole.max():.4g} in `background`, so they are not of one area on one scale. A Pipeline does "
                "not transform `background`: leave out the scaler, or transform both in the same way."
            )
        narrow.append(name not in PLACE and np.mean((whole < own.min()) | (whole > own.max())) > 0.5)
    if len(narrow) > 1 and all(narrow):
        note("In every factor, most of the area lies outside the training rows' range. Are both on one scale?")


def check_probabilities(estimator: Any) -> None:
    """Refuse an estimator that has no `predict_proba`."""
    if not hasattr(estimator, "predict_proba"):
        fix = "Wrap it in CalibratedClassifierCV" if hasattr(estimator, "decision_function") else "Use a classifier"
        raise ModelError(f"{type(estimator).__name__} gives no probabilities. {fix}.")


def has_places(table: pd.DataFrame) -> bool:
    """Whether a table says where its rows lie."""
    return all(name in table for name in PLACE)


def to_floats(column: pd.Series, dtype: type = np.float32) -> np.ndarray:
    """A column of numbers, or a categorical of them, with NaN for gaps."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.append(column.cat.categories, np.nan).astype(dtype)[column.array.codes]
    return np.asarray(column, dtype) if column.dtype == np.float32 else column.to_numpy(dtype, na_value=np.nan)


def known(values: np.ndarray) -> np.ndarray:
    """The values that are not missing, or a single zero where all are."""
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1, np.float32)


def without_gaps(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Training rows in which each gap takes its factor's value from another row, drawn without regard to the labels.

    Clouds, shadows and masks often follow a flood. Any one filler, such as the median, would let a model learn the
    label from where the gaps are; values drawn at random leave it nothing to find. When predicting, a gap then takes
    a typical value, which means to the model what it does anywhere else.
    """
    random, filled = np.random.default_rng(seed), {}
    for name, column in pd.DataFrame(rows, copy=False).items():  # without `attrs`, which each column would copy
        if 0 < (gaps := pd.isna(column.array)).sum() < len(gaps):
            donors = np.arange(len(gaps))
            donors[gaps] = random.choice(donors[~gaps], gaps.sum())
            filled[name] = column.array.take(donors)
    return rows.assign(**filled) if filled else rows


def _named(X: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """A table whose columns have names. Numbered ones become x0, x1 and so on."""
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)
    if frame.columns.has_duplicates:
        raise ModelError(f"The table has two columns named '{frame.columns[frame.columns.duplicated()][0]}'.")
    names = [name if isinstance(name, str) else f"x{name}" for name in frame.columns]
    return frame if names == list(frame.columns) else frame.set_axis(names, axis=1)


def _is_text(column: pd.Series) -> bool:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return values.dtype.kind not in "iufb" and pd.api.types.infer_dtype(values) not in _NUMBERS


def _of_text(factor: Factor, column: pd.Series) -> Factor:
    """Known class names keep their codes and scores. Any others are numbered, which says nothing of their order."""
    texts = sorted(map(str, column.dropna().unique()))
    if set(texts) <= set(factor.labels.values()):
        return replace(factor, kind="class", direction=None)
    return replace(factor, kind="class", direction=None, labels=dict(enumerate(texts)), scores={})
