"""How far factors repeat one another, and what each tells about floods."""

from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from floodbook.catalogue import Factor, describe, described

QUANTILE_CLASSES = 10
MOST_CLASSES = 64

RIDGE = 1e-11  # lets a matrix with exact copies be inverted, and leaves the other factors' VIFs as they are
EXACT = 1e8  # inflation past this is an exact dependence, short of rounding
FEWEST_IN_CLASS = 5


def factor_values(X: pd.DataFrame) -> pd.DataFrame:
    """A table's factors alone, as floats, with their descriptions. Classes that have names are numbered."""

    def numbers(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column.dtype.categories if column.dtype == "category" else column):
            return column.astype(float)
        return pd.Series(pd.factorize(column)[0], column.index, float).where(column.notna())

    factors = describe(X)
    return described(pd.DataFrame({name: numbers(X[name]) for name in factors}, X.index), factors)


def bin_factor(values: pd.Series, factor: Factor, quantiles: int = QUANTILE_CLASSES) -> np.ndarray:
    """Number each value's class, from 0 to at most 63.

    Measurements fall in quantile classes, with equal values together and gaps in the middle. Aspect falls in eight
    sectors and flat land. Class codes stay apart, but for the rarest of very many, which join the gaps.
    """
    if factor.kind == "continuous":
        share_below = ((values.rank() - 0.5) / max(values.count(), 1)).fillna(0.5)
        return (share_below.to_numpy() * quantiles).astype(np.intp)
    if factor.kind == "circular":
        values = ((values + 22.5) // 45 % 8).mask(values < 0, -1)
    return values.value_counts().index[: MOST_CLASSES - 1].get_indexer(values) + 1


def bin_factors(X: pd.DataFrame, quantiles: int = QUANTILE_CLASSES) -> dict[str, np.ndarray]:
    """The classes of each of a table's factors."""
    values = factor_values(X)
    return {name: bin_factor(values[name], factor, quantiles) for name, factor in describe(values).items()}


def gain_ratios(X: pd.DataFrame, y: ArrayLike) -> pd.Series:
    """Each factor's information gain ratio, (H(y) - H(y | class)) / H(class), on the classes of `bin_factor`."""
    ratios = {}
    for name, classes in bin_factors(X).items():
        counts = _cross_count(classes, np.asarray(y, np.intp))
        split = _entropy(counts.sum(axis=1))
        gain = split + _entropy(counts.sum(axis=0)) - _entropy(counts)
        ratios[name] = max(gain, 0) / split if split > 0 else 0.0
    return pd.Series(ratios, name="gain_ratio", dtype=float)


def cramers_v(X: pd.DataFrame) -> pd.DataFrame:
    """Cramér's V, from 0 to 1, between every two factors of any kind, on the classes of `bin_factor`."""
    binned = bin_factors(X)
    classes, matrix = list(binned.values()), np.eye(len(binned))
    for first, second in combinations(range(len(classes)), 2):
        counts = _cross_count(classes[first], classes[second])
        contingency = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1  # χ² / n
        freedom = min(counts.shape) - 1
        matrix[first, second] = matrix[second, first] = np.sqrt(max(contingency, 0) / freedom) if freedom else np.nan
    return pd.DataFrame(matrix, index=list(binned), columns=list(binned))


def _cross_count(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The contingency table, without empty rows or columns."""
    counts = np.bincount(first * MOST_CLASSES + second, minlength=MOST_CLASSES**2).reshape(MOST_CLASSES, -1)
    return counts[counts.any(axis=1)][:, counts.any(axis=0)]


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def correlations(X: pd.DataFrame, method: Literal["pearson", "spearman"] = "pearson") -> pd.DataFrame:
    """The correlation matrix of the measured factors. Class codes and aspect are not amounts: see `cramers_v`."""
    return X[[name for name, factor in describe(X).items() if factor.kind == "continuous"]].corr(method)


def associations(X: pd.DataFrame) -> pd.DataFrame:
    """The strength of every pair, from 0 to 1: Spearman's for two measurements, and otherwise Cramér's V."""
    matrix = cramers_v(X)
    measured = correlations(X, "spearman").abs()
    matrix.loc[measured.index, measured.columns] = measured
    return matrix


class Collinearity:
    """Variance inflation factors of any subset of the factors, from one pass over the samples.

    VIF = 1/(1 - R²), from a factor's regression on the others and an intercept. For a class factor (as indicators) or
    aspect (as sine and cosine), R² is the mean of its squared canonical correlations with the others: the share of
    the whole factor that they explain. Fox and Monette's (1992) GVIF multiplies the 1/(1 - r²) instead, and so is
    infinite as soon as one class repeats another layer.

    An exact combination of other factors has infinity, and a constant has NaN.
    """

    def __init__(self, X: pd.DataFrame) -> None:
        values, factors = factor_values(X), describe(X)
        bases = [_orthonormal(_columns(values[name], factor)) for name, factor in factors.items()]
        self._sources = np.repeat(list(factors), [basis.shape[1] for basis in bases])
        design = np.hstack(bases)
        self._correlation = design.T @ design

    def vif(self, names: list[str]) -> pd.Series:
        """The VIF of each of these factors, among these factors."""
        used = np.isin(self._sources, names)
        inverse = np.linalg.inv(self._correlation[np.ix_(used, used)] + RIDGE * np.eye(used.sum()))
        result = pd.Series(np.nan, index=names, name="vif")
        for name in set(self._sources[used]):
            own = self._sources[used] == name
            unexplained = (1 / np.linalg.svd(inverse[np.ix_(own, own)], compute_uv=False)).mean()
            result[name] = np.inf if unexplained < 1 / EXACT else 1 / unexplained
        return result


def written_vif(vif: float) -> str:
    """A VIF as notes and figures give it."""
    return "∞" if np.isinf(vif) else f"{vif:,.1f}"


def _columns(values: pd.Series, factor: Factor) -> np.ndarray:
    """A factor as centred numbers. Gaps and very rare classes are neutral, so sharing them is not collinearity."""
    if factor.kind == "continuous":
        columns = values.fillna(values.dropna().median()).to_frame()
    elif factor.kind == "circular":
        angle = np.radians(values.where(values >= 0))
        columns = pd.concat([np.sin(angle), np.cos(angle)], axis=1)
    else:
        common = values.where(values.map(values.value_counts()) >= FEWEST_IN_CLASS)
        columns = pd.get_dummies(common, drop_first=True, dtype=float).mask(common.isna(), axis=0)
    columns = columns.loc[:, (columns.nunique() > 1).to_numpy()]
    return (columns - columns.mean()).fillna(0).to_numpy(float)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-9 * sizes.max(initial=0)]
