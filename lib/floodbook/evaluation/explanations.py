"""What a model leans on, judged on cells that it never saw: importance, response curves and SHAP values."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

from floodbook.catalogue import Factor
from floodbook.evaluation.scores import auc
from floodbook.messages import progress
from floodbook.parallel import thread_map, threads

Fold = tuple[Any, pd.DataFrame, np.ndarray]
"""A fitted estimator, with held-out rows and their labels."""

ROWS_PER_CLASS = 500
SHUFFLES = 2
RESPONSE_ROWS = 120
RESPONSE_POINTS = 15
COMPASS = dict(zip([*range(0, 360, 45), -1], ["N", "NE", "E", "SE", "S", "SW", "W", "NW", "flat"], strict=True))

ROWS = 400


def permutation_importance(fits: Sequence[Fold], factors: Iterable[str], seed: int) -> pd.DataFrame:
    """How far AUC falls when each factor is shuffled among a fold's held-out cells, the most important first.

    AUC does not depend on prevalence, so at most 500 flooded and 500 dry cells are scored in each fold; their
    shuffled values come from all of its cells. `importance` is the mean over folds, and `low` and `high` the range.
    Factors that repeat each other share their importance, and a fold of one class gives none.
    """
    names = list(factors)

    def falls(fold: Fold) -> np.ndarray:
        estimator, X, flooded = fold[0], fold[1], np.asarray(fold[2], bool)
        if flooded.all() or not flooded.any():
            return np.full(len(names), np.nan)
        random = np.random.default_rng(seed)
        sides = [random.permutation(np.flatnonzero(side))[:ROWS_PER_CLASS] for side in (flooded, ~flooded)]
        rows = np.concatenate(sides)
        donors = [random.integers(len(X), size=len(rows)) for _ in range(SHUFFLES)]
        changes = [(name, X[name].to_numpy()[donor]) for name in names for donor in donors]
        as_is = (names[0], X[names[0]].to_numpy()[rows])
        aucs = np.array([auc(flooded[rows], own) for own in _scores_with(estimator, X.iloc[rows], [as_is, *changes])])
        return (aucs[0] - aucs[1:]).reshape(len(names), SHUFFLES).mean(axis=1)

    by_fold = list(progress(thread_map(falls, fits), "Importance", len(fits)))
    table = pd.DataFrame({"factor": names, **_over_folds(by_fold, "importance")})
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def response_curves(fits: Sequence[Fold], factors: dict[str, Factor], seed: int) -> pd.DataFrame:
    """Partial dependence: the mean score of held-out cells when one factor is set to each `value` in turn.

    Values are quantiles of the cells and of the floods among them, the commonest classes, or compass points; the
    last two have a `label`. `score` is the mean over folds, and `low` and `high` the range.
    """
    pooled = pd.concat([X[list(factors)] for _, X, _ in fits], ignore_index=True)
    flooded = np.concatenate([np.asarray(y, bool) for _, _, y in fits])
    settings = [
        (name, value, label)
        for name, factor in factors.items()
        for value, label in _values_to_try(pooled[name], flooded, factor).items()
    ]

    def means(fold: Fold) -> np.ndarray:
        estimator, X, _ = fold
        rows = X.sample(min(len(X), RESPONSE_ROWS), random_state=seed)
        return _scores_with(estimator, rows, [(name, value) for name, value, _ in settings]).mean(axis=1)

    by_fold = list(progress(thread_map(means, [fold for fold in fits if len(fold[1])]), "Response curves", len(fits)))
    return pd.DataFrame(settings, columns=["factor", "value", "label"]).assign(**_over_folds(by_fold, "score"))


def _values_to_try(values: pd.Series, flooded: np.ndarray, factor: Factor) -> dict[Any, str]:
    if factor.kind == "circular":
        return {angle: label for angle, label in COMPASS.items() if angle >= 0 or (values < 0).any()}
    if factor.kind == "class":
        commonest = values.value_counts().index[:RESPONSE_POINTS]
        return {code: factor.class_name(code) for code in sorted(commonest)}
    # Floods are often a thin slice of a factor's range, and that is where the curve bends.
    shares = np.linspace(0.02, 0.98, RESPONSE_POINTS)
    levels = pd.concat([values.quantile(shares[::2], "nearest"), values[flooded].quantile(shares[1::2], "nearest")])
    return dict.fromkeys(sorted(levels.dropna()), "")


def _scores_with(estimator: Any, X: pd.DataFrame, changes: list[tuple[str, Any]]) -> np.ndarray:
    """The rows' scores under each change of one column, from a single call of the model."""
    columns = {name: np.tile(values.to_numpy(), (len(changes), 1)) for name, values in X.items()}
    for place, (name, values) in enumerate(changes):
        columns[name][place] = values
    stacked = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, copy=False)
    return estimator.predict_proba(stacked)[:, 1].reshape(len(changes), len(X))


def _over_folds(by_fold: list[np.ndarray], name: str) -> dict[str, pd.Series]:
    table = pd.DataFrame(by_fold)
    return {name: table.mean(), "low": table.min(), "high": table.max()}


def shap_table(fits: Sequence[Fold], seed: int) -> pd.DataFrame:
    """SHAP values of about 400 held-out cells, half of them flooded, shared among the folds.

    There is a row for each `cell` and `factor`, with the factor's `value`, its `shap` and the `unit` of that.
    """

    def explain(fold: Fold) -> pd.DataFrame:
        model, X, flooded = fold
        shuffled = X.reset_index(drop=True).sample(frac=1, random_state=seed)
        rows = shuffled.groupby(np.asarray(flooded)[shuffled.index]).head(-(-ROWS // (2 * len(fits))))
        parts, unit = shap_values(model, rows)
        return pd.DataFrame({"value": rows[parts.columns].stack(), "shap": parts.stack(), "unit": unit})

    tables = list(progress(thread_map(explain, [fold for fold in fits if len(fold[1])]), "SHAP", len(fits)))
    table = pd.concat(tables, keys=range(len(tables)), names=["fold", "cell", "factor"]).reset_index()
    table["cell"] = table.groupby(["fold", "cell"], sort=False).ngroup()
    return table.drop(columns="fold")


def shap_values(model: Any, X: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Exact path-dependent SHAP values of a fitted tree model, a column for each factor, and their unit.

    A row sums to the cell's score less the average one: as a probability for a forest, in log-odds for a booster.
    """
    matrix, estimator, unit = model.encoder_.transform(X), model.estimator_, "log-odds"
    if hasattr(estimator, "booster_"):
        parts = estimator.booster_.predict(matrix, pred_contrib=True, num_threads=threads())[:, :-1]
    elif hasattr(estimator, "estimators_"):
        parts, unit = _forest_shap(estimator, matrix), "probability"
    else:
        from catboost import Pool

        parts = estimator.get_feature_importance(
            Pool(matrix, thread_count=threads()), type="ShapValues", thread_count=threads()
        )[:, :-1]
    by_column = pd.DataFrame(parts.T, index=model.encoder_.sources_, columns=X.index)
    return by_column.groupby(level=0, sort=False).sum().T, unit


def _forest_shap(forest: Any, matrix: np.ndarray) -> np.ndarray:
    trees = [member.tree_ for member in forest.estimators_]
    longest = min(max(tree.max_depth for tree in trees), matrix.shape[1])
    rules = np.zeros((longest // 2 + 2, 2, longest // 2 + 1))
    for count in range(1, len(rules)):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    columns = np.ascontiguousarray(matrix.T, np.float64)
    parts = np.zeros_like(columns)
    for tree in trees:
        links = np.array([tree.children_left, tree.children_right, tree.feature])
        numbers = np.array([tree.threshold, tree.weighted_n_node_samples, tree.value[:, 0, 1]])
        _add_tree(columns, links, numbers, rules, parts)
    return parts.T / len(trees)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_tree(
    columns: np.ndarray, links: np.ndarray, numbers: np.ndarray, rules: np.ndarray, parts: np.ndarray
) -> None:
    """Add one tree's SHAP values, leaf by leaf.

    Let z be the share of training weight that passes a leaf's tests of a column, and o be 1 if the cell does. A leaf
    of value v gives column i the part v (oᵢ - zᵢ) ∫₀¹ Π (zⱼ + t (oⱼ - zⱼ)) dt, over the other columns j that it
    tests. That is a polynomial, so the Gauss-Legendre `rules` integrate it exactly.
    """
    left, right, feature = links[0], links[1], links[2]
    threshold, cover, value = numbers[0], numbers[1], numbers[2]
    count, cells = columns.shape
    parent = np.zeros(len(left), np.int64)
    tested, visitor = np.empty(count, np.int64), np.full(count, -1)
    share, passes, product = np.empty(count), np.empty((count, cells)), np.empty(cells)
    for leaf in range(len(left)):  # scikit-learn numbers a node before its children
        if left[leaf] >= 0:
            parent[left[leaf]] = parent[right[leaf]] = leaf
            continue
        node, length = leaf if value[leaf] > 0 else 0, 0
        while node:
            above = parent[node]
            column, bound, goes_left = feature[above], threshold[above], left[above] == node
            if visitor[column] != leaf:
                visitor[column], tested[length], share[column], passes[column] = leaf, column, 1.0, 1.0
                length += 1
            share[column] *= cover[node] / cover[above]
            for cell in range(cells):
                passes[column, cell] *= (columns[column, cell] <= bound) == goes_left
            node = above
        points = (length + 1) // 2
        for point in range(points):
            t = rules[points, 0, point]
            product[:] = value[leaf] * rules[points, 1, point]
            for column in tested[:length]:
                failed = share[column] * (1 - t)
                for cell in range(cells):
                    product[cell] *= failed + t * passes[column, cell]
            for column in tested[:length]:
                on_fail, on_pass = -1 / (1 - t), (1 - share[column]) / (share[column] * (1 - t) + t)
                for cell in range(cells):
                    parts[column, cell] += product[cell] * (on_fail + (on_pass - on_fail) * passes[column, cell])
