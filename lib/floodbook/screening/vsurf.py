"""Variable selection using random forests (Genuer, Poggi and Tuleau-Malot 2015)."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

from floodbook._kernels.forest import grow_forest
from floodbook.catalogue import describe
from floodbook.messages import FloodbookError, progress, suggest
from floodbook.parallel import thread_map
from floodbook.screening.base import Selector
from floodbook.screening.collinearity import MOST_CLASSES, bin_factors

STEPS = ("thresholding", "interpretation", "prediction")
# Forests, and trees in each: to rank the factors, and to judge a set of them.
FULL = (20, 500), (10, 100)
LIGHT = (6, 80), (4, 30)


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
