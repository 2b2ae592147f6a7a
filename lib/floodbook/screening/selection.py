"""Which factors the models get: limits on collinearity and information, and VSURF."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import ClassifierTags, Tags, check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from floodbook._kernels.forest import grow_forest
from floodbook.catalogue import Factor, describe
from floodbook.messages import FloodbookError, progress, suggest
from floodbook.parallel import thread_map
from floodbook.screening.collinearity import (
    MOST_CLASSES,
    Collinearity,
    associations,
    bin_factors,
    factor_values,
    gain_ratios,
    written_vif,
)

STEPS = ("thresholding", "interpretation", "prediction")
# Forests, and trees in each: to rank the factors, and to judge a set of them.
FULL = (20, 500), (10, 100)
LIGHT = (6, 80), (4, 30)

TESTS = ("gain_ratio", "correlation", "vif")
FEWEST = 2
ABOVE_WATER = ("river_height", "gfi", "hand")
"""With no labels to rank the factors by, these come first: they say most of where floods reach."""
VIF_TIE = 0.9  # two factors that repeat each other have nearly the same VIF, and chance decides which is higher


class Selector(SelectorMixin, BaseEstimator):
    """A transformer that keeps the factors `kept_`, and a table's x and y."""

    kept_: list[str]

    def transform(self, X: Any) -> Any:
        """The columns that are kept. A table stays a table, with its classes and its factors' descriptions."""
        if not isinstance(X, pd.DataFrame):
            return super().transform(X)
        support = self.get_support()
        return validate_data(self, X, reset=False, skip_check_array=True).loc[:, support]

    def _training(self, X: Any, y: ArrayLike | None) -> tuple[pd.DataFrame, Any]:
        """The factors as numbers, and any labels as 0 and 1. An array's columns are named x0, x1 and so on."""
        if not isinstance(X, pd.DataFrame):
            rows = check_array(X, ensure_all_finite="allow-nan", ensure_min_samples=2, estimator=self)
            validate_data(self, rows, y, skip_check_array=True)
            X = pd.DataFrame(rows).add_prefix("x")
        else:
            validate_data(self, X, y, skip_check_array=True)
        if y is not None:
            check_consistent_length(X, y := column_or_1d(y))
            if type_of_target(y, "y", raise_unknown=True) != "binary":
                raise ValueError("Only binary classification is supported: y is 1 for flooded and 0 for dry.")
        self._columns, table = list(X), factor_values(X)
        if not (table.nunique() > 1).any():
            raise FloodbookError(
                f"None of the factors ({', '.join(map(str, table))}) varies among the samples. "
                f"Check that the layers cover the {'area' if y is None else 'inventory'}, or choose other factors."
            )
        return table, None if y is None else np.unique(y, return_inverse=True)[1]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.array([name in (*self.kept_, "x", "y") for name in self._columns])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class VSURF(Selector):
    """Keep the factors that random forests need (Genuer, Poggi and Tuleau-Malot 2015).

    Step 1 drops the factors that are noise, step 2 those that add nothing to the best few, and step 3 those that
    repeat others. In step 3 a gain must also pass three standard errors between forests; by VSURF's own bar, copies
    pass by luck. It reads the labels, so put it in a `Pipeline`, where each fold makes its own choice.

    Parameters
    ----------
    step : {"thresholding", "interpretation", "prediction"}
        The step whose set to keep. Each set lies within the one before.
    light : bool
        Grow about a tenth of the trees, as suits the repeats inside folds.
    random_state : int or None
        The seed of the forests.

    Attributes
    ----------
    kept_ : list of str
        The factors of the step's set, in the table's order.
    table_ : DataFrame
        A row for each `factor`, in order of `importance`, with its `spread` between forests and the `fitted_spread`;
        the out-of-bag `nested_error` of the factors down to it, with `nested_spread`; the `stepwise_error` once step 3
        added it; and whether it is in the `thresholding`, `interpretation` and `prediction` sets.
    threshold_ : float
        The importance under which step 1 drops a factor.

    Examples
    --------
    >>> import floodbook as fb
    >>> import numpy as np, pandas as pd
    >>> X = pd.DataFrame(np.random.default_rng(0).random((300, 4)), columns=["hand", "slope", "twi", "ndvi"])
    >>> fb.VSURF(light=True).fit(X, X.hand + X.slope < 0.8).kept_
    ['hand', 'slope']
    """

    def __init__(self, step: str = "prediction", *, light: bool = False, random_state: int | None = 0) -> None:
        self.step = step
        self.light = light
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Take all three steps on these rows; `y` is 1 for flooded and 0 for dry."""
        if self.step not in STEPS:
            raise FloodbookError(f"VSURF has no step '{self.step}'. {suggest(str(self.step), STEPS)}")
        table, flooded = self._training(X, y)
        self.table_, self.threshold_ = _three_steps(table, flooded, self.random_state, self.light)
        self.kept_ = [name for name in table if name in self.chosen(self.step)]
        return self

    def chosen(self, step: str) -> list[str]:
        """The factors of any step's set, the most important first."""
        return list(self.table_["factor"][self.table_[step]])


def _three_steps(X: pd.DataFrame, y: np.ndarray, seed: int | None, light: bool) -> tuple[pd.DataFrame, float]:
    bins = np.array(list(bin_factors(X, MOST_CLASSES).values()), np.uint8)
    unordered = np.array([factor.kind != "continuous" for factor in describe(X).values()])
    flooded, random = y.astype(np.uint8), np.random.default_rng(seed)
    ranking, judging = LIGHT if light else FULL

    def grow(used: np.ndarray, forests: int, trees: int, permute: bool) -> list[tuple[float, np.ndarray]]:
        arguments = bins[used], unordered[used], flooded, trees, permute
        return list(thread_map(lambda own: grow_forest(*arguments, own), random.spawn(forests)))

    def errors(used: np.ndarray) -> list[float]:
        return [error for error, _ in grow(used, *judging, permute=False)]

    importances = np.array([importance for _, importance in grow(np.arange(len(bins)), *ranking, permute=True)])
    order = np.argsort(-importances.mean(axis=0), kind="stable")
    table = pd.DataFrame({"factor": X.columns[order]})
    table["importance"], table["spread"] = importances.mean(axis=0)[order], importances.std(axis=0, ddof=1)[order]
    table["fitted_spread"] = _pruned_tree_fit(table["spread"].to_numpy(), seed)
    threshold = float(table["fitted_spread"].min())
    above = max(int((table["importance"] >= threshold).sum()), 1)

    sizes = range(1, above + 1)
    nested = pd.DataFrame([errors(order[:size]) for size in (sizes if light else progress(sizes, "VSURF", above))])
    error, spread = nested.mean(axis=1), nested.std(axis=1)
    enough = int((error <= error.min() + spread[error.idxmin()]).idxmax()) + 1
    table["nested_error"], table["nested_spread"] = error, spread

    added = dict(error[: enough if enough == above else 1])
    if enough < above:
        step = error[enough - 1 :].diff().abs().mean()
        for rank in range(1, enough):
            tried = pd.Series(errors(order[[*added, rank]]))
            if min(added.values()) - tried.mean() > max(step, 3 * tried.sem()):
                added[rank] = tried.mean()
    table["stepwise_error"] = pd.Series(added)
    table["thresholding"], table["interpretation"] = table.index < above, table.index < enough
    table["prediction"] = table.index.isin(added)
    return table, threshold


def _pruned_tree_fit(values: np.ndarray, seed: int | None) -> np.ndarray:
    """The values as fitted against their rank by a regression tree, pruned by cross-validation."""
    if len(values) < 2:
        return values
    ranks, tree = np.arange(len(values))[:, None], DecisionTreeRegressor(random_state=seed)
    strengths = tree.cost_complexity_pruning_path(ranks, values).ccp_alphas.clip(0)[::-1]
    folds = KFold(min(len(values), 5), shuffle=True, random_state=seed)
    search = GridSearchCV(tree, {"ccp_alpha": strengths}, scoring="neg_mean_squared_error", cv=folds)
    return search.fit(ranks, values).predict(ranks)


class FactorScreen(Selector):
    """Drop the factors that repeat others, or that tell little about floods, by each limit in turn.

    A factor that does not vary always goes, and no limit takes the last two. A limit of None is off. It reads the
    labels, so put it in a `Pipeline`, where each fold makes its own choice. Only `gain_ratio` and `vsurf` need them:
    with no `y`, the heights above water (`river_height`, `gfi`, `hand`) count as the most informative, and then
    each column in turn.

    Parameters
    ----------
    vif : float or None
        Factors whose variance inflation factor passes this go, one at a time. 10 is usual, and 5 strict.
    correlation : float or None
        Of a pair whose Spearman correlation (Cramér's V for classes) passes this, the less informative goes.
    gain_ratio : float or None
        Factors with a lower information gain ratio, from 0 to 1, go.
    vsurf : {"thresholding", "interpretation", "prediction"} or None
        Keep the set of this step of `VSURF`, which comes last.
    order : sequence of str
        The order of "gain_ratio", "correlation" and "vif". Any left out follow, in that order.
    keep : sequence of str
        Factors that no limit drops.
    vif_keep : sequence of str or "all"
        Further factors that `vif` does not drop.
    drop : bool
        With False, the limits are only reported.
    light, random_state
        Passed to `VSURF`.

    Attributes
    ----------
    kept_ : list of str
        The factors to use, in the table's order.
    table_ : DataFrame
        Each `factor`'s `vif` before screening and `final_vif` after, its `gain_ratio`, whether it is `kept`, and the
        `reason` against it: why it went, or the limits that it fails though it stays.
    vsurf_ : VSURF or None
        The fitted selector, if `vsurf` asked for one.

    Examples
    --------
    >>> import floodbook as fb
    >>> import numpy as np, pandas as pd
    >>> X = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["hand", "slope", "twi"])
    >>> X["slope_percent"] = 100 * X.slope
    >>> screen = fb.FactorScreen(vif=5).fit(X, X.hand < 0.3)
    >>> list(screen.transform(X))
    ['hand', 'slope', 'twi']
    >>> screen.reasons(kept=False)
    {'slope_percent': 'VIF ∞ before screening is over 5'}
    """

    def __init__(
        self,
        vif: float | None = 10,
        *,
        correlation: float | None = None,
        gain_ratio: float | None = None,
        vsurf: str | None = None,
        order: Sequence[str] = (),
        keep: Sequence[str] = (),
        vif_keep: Sequence[str] | Literal["all"] = (),
        drop: bool = True,
        light: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.vif = vif
        self.correlation = correlation
        self.gain_ratio = gain_ratio
        self.vsurf = vsurf
        self.order = order
        self.keep = keep
        self.vif_keep = vif_keep
        self.drop = drop
        self.light = light
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.gain_ratio is not None or self.vsurf is not None
        return tags

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Choose factors from these rows alone; `y` is 1 for flooded and 0 for dry."""
        table, flooded = self._training(X, y)
        varying = table.loc[:, table.nunique() > 1]
        gains = pd.Series(np.nan, table.columns) if flooded is None else gain_ratios(table, flooded)
        collinearity = Collinearity(varying)
        before = collinearity.vif(list(varying))
        strengths = associations(varying) if self.correlation else pd.DataFrame()
        sieve = _Sieve(describe(varying), gains[list(varying)])
        self.vsurf_: VSURF | None = None
        for test, limit in self.limits().items():
            sieve.spared = self.spared(test, varying)
            if test == "gain_ratio":
                sieve.by_gain(limit)
            elif test == "correlation":
                classes = {name: len(np.unique(own)) for name, own in bin_factors(varying).items()}
                sieve.by_correlation(strengths, classes, limit)
            elif test == "vif":
                sieve.by_vif(collinearity, before, limit)
            else:
                self.vsurf_ = VSURF(limit, light=self.light, random_state=self.random_state)
                sieve.by_vsurf(self.vsurf_.fit(varying[sieve.left], flooded))

        self.kept_ = [name for name in varying if name in sieve.left]
        after = collinearity.vif(self.kept_)
        reasons = {name: "constant" if table[name].count() else "no values" for name in table if name not in varying}
        for name in self.kept_:
            others = strengths.loc[name, self.kept_].drop(name) if self.correlation else pd.Series()
            failed = [
                _low_gain(gains[name], self.gain_ratio),
                _high_correlation(others, self.correlation),
                _high_vif(after[name], self.vif, "after"),
                _unchosen(name, self.vsurf_),
            ]
            reasons[name] = ", and ".join(filter(None, failed))
        columns = {"vif": before, "final_vif": after, "gain_ratio": gains, "kept": table.columns.isin(self.kept_)}
        columns["reason"] = pd.Series(reasons | sieve.reasons)
        self.table_ = pd.DataFrame(columns, table.columns).reset_index(names="factor")
        return self

    def limits(self) -> dict[str, Any]:
        """The limits that are set, in the order that they apply."""
        for test in self.order:
            if test not in TESTS:
                raise FloodbookError(f"order: screening has no limit '{test}'. {suggest(test, TESTS)}")
        limits = {test: getattr(self, test) for test in (*self.order, *TESTS, "vsurf")}
        return {test: limit for test, limit in limits.items() if limit is not None}

    def spared(self, test: str, names: Iterable[str]) -> list[str]:
        """Those of these factors that a test, such as `vif`, may not drop."""
        further = self.vif_keep if test == "vif" else ()
        named = [name for own in (self.keep, further) for name in ([own] if isinstance(own, str) else own)]
        return [name for name in names if not self.drop or further == "all" or name in named]

    def reasons(self, kept: bool) -> dict[str, str]:
        """The reason against each dropped factor, or against each kept one that fails a limit."""
        return {row.factor: row.reason for row in self.table_.itertuples() if row.reason and row.kept == kept}


class _Sieve:
    """The factors still in, the most informative first, and why the others went."""

    def __init__(self, factors: dict[str, Factor], gains: pd.Series) -> None:
        self.factors, self.gains = factors, gains
        self.left: list[str] = list(gains.round(12).sort_values(ascending=False, kind="stable").index)
        if gains.isna().all():
            self.left.sort(key=lambda name: (*ABOVE_WATER, name).index(name))
        self.spared: list[str] = []
        self.reasons: dict[str, str] = {}

    def drop(self, name: str, reason: str) -> None:
        if reason and name not in self.spared and len(self.left) > FEWEST:
            self.left.remove(name)
            self.reasons[name] = reason

    def by_gain(self, limit: float) -> None:
        for name in self.left[::-1]:
            self.drop(name, _low_gain(self.gains[name], limit))

    def by_correlation(self, strengths: pd.DataFrame, classes: dict[str, int], limit: float) -> None:
        """A factor goes only for its likeness to one that stays: a spared one, or a more informative one.

        Cramér's V is 1 when a mask repeats one class of many. So a class factor goes only if V is still over the limit
        when measured against all of its own classes; otherwise the coarser factor, which it holds, goes.
        """
        ranked = sorted(self.left, key=lambda name: name not in self.spared)
        for place, name in enumerate(ranked):
            for other in strengths.loc[name, ranked[:place]].sort_values(ascending=False, kind="stable").index:
                if name in self.left and other in self.left and strengths.loc[name, other] > limit:
                    whole = strengths.loc[name, other] * np.sqrt((classes[other] - 1) / max(classes[name] - 1, 1))
                    holds_it = self.factors[name].kind == "class" and whole <= limit
                    goes, stays = (other, name) if holds_it else (name, other)
                    self.drop(goes, _high_correlation(strengths.loc[goes, [stays]], limit))

    def by_vif(self, collinearity: Collinearity, before: pd.Series, limit: float) -> None:
        """The highest goes, or the least informative of those within a tenth of it; then all are worked out anew.

        The most informative factor of all stays, and the one that inflates it most goes in its place. If that is a
        class factor, which may hold far more than it explains, it goes only for a VIF of its own.
        """
        best, settled = self.left[0], list(self.spared)
        while len(self.left) > FEWEST:
            vif = collinearity.vif(self.left).drop(settled, errors="ignore")
            if not vif.max() > limit:
                break
            name = vif.index[(vif > limit) & (vif >= VIF_TIE * vif.max())][-1]
            if name != best:
                self.drop(name, _high_vif(before[name], limit, "before"))
                continue
            rest = {other: [own for own in self.left if own != other] for other in self.left[:0:-1]}
            cause = min(rest, key=lambda other: collinearity.vif(rest[other])[best])
            if cause in self.spared or self.factors[cause].kind == "class":
                settled.append(best)
            else:
                inflated = _high_vif(before[best], limit, "before")
                rank = "preferred" if np.isnan(self.gains[best]) else "most informative"
                self.drop(cause, f"repeats {best}, the {rank} factor, whose {inflated}")

    def by_vsurf(self, vsurf: VSURF) -> None:
        for name in vsurf.table_["factor"][::-1]:
            self.drop(name, _unchosen(name, vsurf))


def _low_gain(gain: float, limit: float | None) -> str:
    return f"gain ratio {gain:.3f} is under {limit:g}" if limit and gain < limit else ""


def _high_correlation(strengths: pd.Series, limit: float | None) -> str:
    over = limit and strengths.max() > limit
    return f"correlation {strengths.max():.2f} with {strengths.idxmax()} is over {limit:g}" if over else ""


def _high_vif(vif: float, limit: float | None, when: str) -> str:
    return f"VIF {written_vif(vif)} {when} screening is over {limit:g}" if limit and vif > limit else ""


def _unchosen(name: str, vsurf: VSURF | None) -> str:
    return f"not in VSURF's {vsurf.step} set" if vsurf and name not in vsurf.kept_ else ""
