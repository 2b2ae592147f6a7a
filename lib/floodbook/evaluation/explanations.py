"""What a model leans on, judged on cells that it never saw: importance, response curves and SHAP values."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from floodbook._kernels.evaluation import add_tree_shap
from floodbook.catalogue import Factor, describe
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
SHAP_ROWS = 400


def permutation_importance(folds: Sequence[Fold], factors: Iterable[str] | None = None, seed: int = 0) -> pd.DataFrame:
    """How far AUC falls when each factor is shuffled among a fold's held-out cells.

    AUC does not depend on prevalence, so at most 500 flooded and 500 dry cells are scored in each fold; their
    shuffled values come from all of its cells. Factors that repeat each other share their importance, and a fold of
    one class gives none.

    Parameters
    ----------
    folds : sequence of (estimator, DataFrame, labels)
        Each fold's fitted model, with rows that it never saw and their labels: 1 for flooded and 0 for dry.
    factors : iterable of str, optional
        The columns to shuffle. By default, all of the tables' factors.
    seed : int
        The seed of the shuffles.

    Returns
    -------
    DataFrame
        A row for each `factor`, the most important first. `importance` is the mean loss of AUC over the folds, and
        `low` and `high` are its range.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> X, y = samples[list(factors)], samples.flooded
    >>> folds = [
    ...     (fb.Logistic().fit(X.iloc[train], y.iloc[train]), X.iloc[test], y.iloc[test])
    ...     for train, test in fb.SpatialFolds(samples).split(X)
    ... ]
    >>> list(fb.permutation_importance(folds).factor)
    ['hand', 'slope']
    """
    names = list(describe(folds[0][1]) if factors is None else factors)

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

    by_fold = list(progress(thread_map(falls, folds), "Importance", len(folds)))
    table = pd.DataFrame({"factor": names, **_over_folds(by_fold, "importance")})
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def response_curves(folds: Sequence[Fold], factors: Iterable[str] | None = None, seed: int = 0) -> pd.DataFrame:
    """Partial dependence: the mean score of held-out cells when one factor is set to each `value` in turn.

    Values are quantiles of the cells and of the floods among them, the commonest classes, or compass points; the
    last two have a `label`. `score` is the mean over folds, and `low` and `high` the range.
    """
    known = describe(folds[0][1])
    names = list(known if factors is None else factors)
    pooled = {name: pd.Series(np.concatenate([X[name].to_numpy() for _, X, _ in folds])) for name in names}
    flooded = np.concatenate([np.asarray(y, bool) for _, _, y in folds])
    settings = [
        (name, value, label)
        for name in names
        for value, label in _values_to_try(pooled[name], flooded, known[name]).items()
    ]

    def means(fold: Fold) -> np.ndarray:
        estimator, X, _ = fold
        rows = X.sample(min(len(X), RESPONSE_ROWS), random_state=seed)
        return _scores_with(estimator, rows, [(name, value) for name, value, _ in settings]).mean(axis=1)

    by_fold = list(progress(thread_map(means, [fold for fold in folds if len(fold[1])]), "Response curves", len(folds)))
    return pd.DataFrame(settings, columns=["factor", "value", "label"]).assign(**_over_folds(by_fold, "score"))


def _values_to_try(values: pd.Series, flooded: np.ndarray, factor: Factor) -> dict[Any, str]:
    if factor.kind == "circular":
        return {angle: label for angle, label in COMPASS.items() if angle >= 0 or (values < 0).any()}
    if factor.kind == "class":
        commonest = values.value_counts().index[:RESPONSE_POINTS]
        return {code: code if isinstance(code, str) else factor.class_name(code) for code in sorted(commonest)}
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
    stacked = stacked.astype({name: kind for name, kind in X.dtypes.items() if kind == "category"})
    stacked.attrs = X.attrs
    return estimator.predict_proba(stacked)[:, 1].reshape(len(changes), len(X))


def _over_folds(by_fold: list[np.ndarray], name: str) -> dict[str, pd.Series]:
    table = pd.DataFrame(by_fold)
    return {name: table.mean(), "low": table.min(), "high": table.max()}


def shap_table(folds: Sequence[Fold], seed: int = 0) -> pd.DataFrame:
    """SHAP values of about 400 held-out cells, half of them flooded, shared among the folds.

    There is a row for each `cell` and `factor`, with the factor's `value`, its `shap` and the `unit` of that.
    """

    def explain(fold: Fold) -> pd.DataFrame:
        model, X, flooded = fold
        shuffled = X.reset_index(drop=True).sample(frac=1, random_state=seed)
        rows = shuffled.groupby(np.asarray(flooded)[shuffled.index]).head(-(-SHAP_ROWS // (2 * len(folds))))
        parts, unit = shap_values(model, rows)
        return pd.DataFrame({"value": rows[parts.columns].stack(), "shap": parts.stack(), "unit": unit})

    tables = list(progress(thread_map(explain, [fold for fold in folds if len(fold[1])]), "SHAP", len(folds)))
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
    elif hasattr(estimator, "get_booster"):
        from xgboost import DMatrix

        parts = estimator.get_booster().predict(
            DMatrix(matrix, missing=estimator.missing, nthread=1), pred_contribs=True
        )[:, :-1]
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
        add_tree_shap(columns, links, numbers, rules, parts)
    return parts.T / len(trees)
