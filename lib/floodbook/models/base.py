"""What every model shares: scikit-learn's classifier interface, built on one score."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from floodbook.catalogue import Factor
from floodbook.messages import FloodbookError, suggest


@dataclass(frozen=True, eq=False)
class Context:
    """The unlabelled facts that every model is built with."""

    factors: dict[str, Factor]
    """Every factor that has a column in the tables."""
    predictors: tuple[str, ...]
    """The factors that the model should use, in order."""
    background: pd.DataFrame
    """Cells drawn evenly from the whole area (all of them, in a small one), with no labels."""
    area_cells: int
    """How many cells the area has."""
    seed: int = 0
    tuning_trials: int = 0
    extent: bool = True
    """Whether the inventory maps flooded and dry ground, so that cells drawn from it have the true prevalence."""
    elsewhere: bool = False
    """Whether the model will be used on other ground, where what it learned of `x` and `y` would mislead."""
    barred: frozenset[str] = frozenset()
    """Factors that even a model which brings its own must not use: `elevation`, in a transfer."""

    def only(self, names: Iterable[str]) -> "Context":
        """The same context with other predictors."""
        return replace(self, predictors=tuple(name for name in names if name not in self.barred))

    def without(self, names: Iterable[str]) -> "Context":
        """The same context with these factors barred from every model."""
        return replace(self, barred=self.barred | set(names)).only(self.predictors)

    def __repr__(self) -> str:
        return f"Context({', '.join(self.predictors)})"

    def __sklearn_clone__(self) -> "Context":
        return self


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """A flood model over a table of named factors.

    A subclass takes `context` and its own parameters in `__init__`, and gives `fit` and `susceptibility`.
    """

    classes_ = np.array([0, 1])

    @abstractmethod
    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Learn from these rows alone; `y` is 1 for flooded and 0 for dry."""

    @abstractmethod
    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """Each row's score, from 0 to 1."""

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Two columns: one minus the score, and the score."""
        score = np.clip(self.susceptibility(X), 0, 1)
        return np.stack([1 - score, score]).T

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """1 where the score reaches the model's `cutoff_`, or 0.5 if it has none."""
        return (self.susceptibility(X) >= getattr(self, "cutoff_", 0.5)).astype(int)

    @classmethod
    def parameter_names(cls) -> list[str]:
        """The names that a study may set for this model."""
        return [name for name in inspect.signature(cls).parameters if name != "context"]

    def check_values(self) -> None:
        """Refuse a parameter's value that is wrong whatever the data. It must not use the context."""

    @classmethod
    def check_parameters(cls, names: Iterable[str]) -> None:
        """Refuse a name that this model does not know, and offer the nearest."""
        for name in names:
            if name not in (known := cls.parameter_names()):
                raise FloodbookError(f"models: {cls.__name__} has no parameter '{name}'. {suggest(name, known)}")


class LibraryClassifier(Classifier):
    """A model that takes another library's parameters, under that library's names, and keeps only those given."""

    def __init__(self, context: Context, **parameters: Any) -> None:
        self.check_parameters(parameters)
        self.context = context
        self.given = parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The context and the parameters that were given."""
        return {"context": self.context, **self.given}

    def set_params(self, **parameters: Any) -> Self:
        """Change the context or any of the library's parameters."""
        self.context = parameters.pop("context", self.context)
        self.check_parameters(parameters)
        self.given = self.given | parameters
        return self

    def _check_by(self, estimator: BaseEstimator) -> None:
        """Have one of scikit-learn's estimators judge its parameters, which its `fit` does before it reads any data."""
        try:
            estimator.fit(np.empty((0, 1)), np.empty(0))
        except ValueError as error:
            if any(repr(name) in str(error) for name in self.given):  # otherwise it is the lack of rows
                raise FloodbookError(f"models: {self!r} cannot be fitted. {error}") from error

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


def without_gaps(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Training rows in which each gap takes its factor's value from another row, drawn without regard to the labels.

    Clouds, shadows and masks often follow a flood. Any one filler, such as the median, would let a model learn the
    label from where the gaps are; values drawn at random leave it nothing to find. When predicting, a gap then takes
    a typical value, which means to the model what it does anywhere else.
    """
    random, filled = np.random.default_rng(seed), {}
    for name, column in rows.items():
        if 0 < (gaps := column.isna().to_numpy()).sum() < len(gaps):
            filled[name] = values = column.to_numpy(copy=True)
            values[gaps] = random.choice(values[~gaps], gaps.sum())
    return rows.assign(**filled) if filled else rows
