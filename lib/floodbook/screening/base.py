"""What the selectors share: scikit-learn's interface, and a table's factors as numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from floodbook.catalogue import describe, described
from floodbook.messages import FloodbookError


def factor_values(X: pd.DataFrame) -> pd.DataFrame:
    """A table's factors alone, as floats, with their descriptions. Classes that have names are numbered."""

    def numbers(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column.dtype.categories if column.dtype == "category" else column):
            return column.astype(float)
        return pd.Series(pd.factorize(column)[0], column.index, float).where(column.notna())

    factors = describe(X)
    return described(pd.DataFrame({name: numbers(X[name]) for name in factors}, X.index), factors)


class Selector(SelectorMixin, BaseEstimator):
    """A transformer that keeps the factors `kept_`, and a table's x and y."""

    kept_: list[str]

    def transform(self, X: Any) -> Any:
        """The columns that are kept. A table stays a table, with its classes and its factors' descriptions."""
        if not isinstance(X, pd.DataFrame):
            return super().transform(X)
        support = self.get_support()
        return validate_data(self, X, reset=False, skip_check_array=True).loc[:, support]

    def _training(self, X: Any, y: ArrayLike | None) -> tuple[pd.DataFrame, np.ndarray]:
        """The factors as numbers, and the labels as 0 and 1. An array's columns are named x0, x1 and so on."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2)
            X = pd.DataFrame(X).add_prefix("x")
        check_consistent_length(X, y := column_or_1d(y))
        if type_of_target(y, "y", raise_unknown=True) != "binary":
            raise ValueError("Only binary classification is supported: y is 1 for flooded and 0 for dry.")
        self._columns, table = list(X), factor_values(X)
        if not (table.nunique() > 1).any():
            raise FloodbookError(
                f"None of the factors ({', '.join(map(str, table))}) varies among the training samples. "
                "Check that the layers cover the inventory, or choose other factors."
            )
        return table, np.unique(y, return_inverse=True)[1]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.array([name in (*self.kept_, "x", "y") for name in self._columns])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
