"""Variable selection using random forests (Genuer, Poggi and Tuleau-Malot 2015)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from floodbook._kernels.forest import grow_forest
from floodbook.catalogue import Factor
from floodbook.messages import progress
from floodbook.parallel import thread_map
from floodbook.screening.collinearity import MOST_CLASSES, bin_factor

# Forests, and trees in each: to rank the factors, and to judge a set of them.
FULL = (20, 500), (10, 100)
LIGHT = (6, 80), (4, 30)


@dataclass(frozen=True, eq=False)
class Vsurf:
    """What VSURF found."""

    table: pd.DataFrame
    """A row for each factor, in order of `importance`, with its `spread` between forests and the `fitted_spread`;
    the out-of-bag `nested_error` of the factors down to it, with `nested_spread`; the `stepwise_error` once step 3
    added it; and whether it is in the `thresholding`, `interpretation` and `prediction` sets."""
    threshold: float
    """The importance under which step 1 drops a factor."""

    def chosen(self, step: str) -> list[str]:
        """The factors of a step's set, the most important first."""
        return list(self.table["factor"][self.table[step]])


def run_vsurf(X: pd.DataFrame, y: ArrayLike, factors: dict[str, Factor], seed: int, light: bool = False) -> Vsurf:
    """Drop factors that are noise, then those that add nothing to the best few, then those that repeat others.

    In step 3 a gain must also pass three standard errors between forests; by VSURF's own bar, copies pass by luck.
    `light` grows about a tenth of the trees, for the repeats inside folds.
    """
    bins = np.array([bin_factor(X[name], factor, MOST_CLASSES) for name, factor in factors.items()], np.uint8)
    unordered = np.array([factor.kind != "continuous" for factor in factors.values()])
    flooded, random = np.array(y, np.uint8), np.random.default_rng(seed)
    ranking, judging = LIGHT if light else FULL

    def grow(used: np.ndarray, forests: int, trees: int, permute: bool) -> list[tuple[float, np.ndarray]]:
        arguments = bins[used], unordered[used], flooded, trees, permute
        return list(thread_map(lambda own: grow_forest(*arguments, own), random.spawn(forests)))

    def errors(used: np.ndarray) -> list[float]:
        return [error for error, _ in grow(used, *judging, permute=False)]

    importances = np.array([importance for _, importance in grow(np.arange(len(bins)), *ranking, permute=True)])
    order = np.argsort(-importances.mean(axis=0), kind="stable")
    table = pd.DataFrame({"factor": np.array(list(factors))[order]})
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
            trial = pd.Series(errors(order[[*added, rank]]))
            if min(added.values()) - trial.mean() > max(step, 3 * trial.sem()):
                added[rank] = trial.mean()
    table["stepwise_error"] = pd.Series(added)
    table["thresholding"], table["interpretation"] = table.index < above, table.index < enough
    table["prediction"] = table.index.isin(added)
    return Vsurf(table, threshold)


def _pruned_tree_fit(values: np.ndarray, seed: int) -> np.ndarray:
    """The values as fitted against their rank by a regression tree, pruned by cross-validation."""
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.tree import DecisionTreeRegressor

    if len(values) < 2:
        return values
    ranks, tree = np.arange(len(values))[:, None], DecisionTreeRegressor(random_state=seed)
    strengths = tree.cost_complexity_pruning_path(ranks, values).ccp_alphas.clip(0)[::-1]
    folds = KFold(min(len(values), 5), shuffle=True, random_state=seed)
    search = GridSearchCV(tree, {"ccp_alpha": strengths}, scoring="neg_mean_squared_error", cv=folds)
    return search.fit(ranks, values).predict(ranks)
