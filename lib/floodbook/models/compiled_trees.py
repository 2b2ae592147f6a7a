"""Fitted forests, LightGBM and XGBoost, laid out for the tree kernel.

The library itself predicts what the kernel cannot represent, such as linear leaves or categorical splits.
"""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from floodbook._kernels.trees import (
    BITS,
    BLOCK,
    MOST_LEAVES,
    ROOT,
    Layout,
    Tree,
    add_leaves,
    empty_sets,
    lay_out,
    round_down,
)
from floodbook.messages import note
from floodbook.models.base import to_floats
from floodbook.parallel import thread_map, threads

PIECE_ROWS = 16_384
"""The least work that is worth a thread's start; a multiple of every kernel's block."""

CHECKED_ROWS = 8
TOLERANCES = {4: 1e-4, 8: 1e-7}
"""How near the checked rows' sums must be to the library's, by the bytes of a number."""
FEWEST_ROWS = 48
"""The library's own trees are as quick for fewer rows than this."""

LeafFunction = Callable[[np.ndarray], np.ndarray]


def as_matrix(rows: Any) -> np.ndarray:
    """A dense matrix; float32 if it is of a table that holds nothing finer."""
    if not isinstance(rows, pd.DataFrame):
        return rows.toarray() if issparse(rows) else np.asarray(rows)
    coarse = all(dtype == np.float32 or isinstance(dtype, pd.CategoricalDtype) for dtype in rows.dtypes)
    return np.array([to_floats(column, np.float32 if coarse else np.float64) for _, column in rows.items()]).T


def spread_rows(kernel: Callable[[int, int], None], rows: int) -> None:
    """Call `kernel(start, stop)` until every row is covered."""
    step = PIECE_ROWS if threads() > 1 and rows >= 2 * PIECE_ROWS else max(rows, 1)
    list(thread_map(lambda start: kernel(start, min(start + step, rows)), range(0, rows, step)))


class CompiledForest:
    """A scikit-learn forest."""

    def __init__(self, estimator: RandomForestClassifier | ExtraTreesClassifier) -> None:
        self.trees = [member.tree_ for member in estimator.estimators_]
        plain = [Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0, 1]) for t in self.trees]
        self.layout = _layout(plain, estimator.n_features_in_)

    def __call__(self, rows: Any) -> np.ndarray:
        return self.means(as_matrix(rows), [np.asarray])[0]

    def means(self, matrix: np.ndarray, functions: Sequence[LeafFunction]) -> np.ndarray:
        """For each function of a tree's probability, its mean over the trees, all in one pass."""

        def library(rows: np.ndarray) -> np.ndarray:
            totals = np.zeros((len(functions), len(rows)))
            for tree in self.trees:
                score = tree.predict(rows)[:, 1]
                totals += [function(score) for function in functions]
            return totals

        matrix = np.asarray(matrix, np.float32)  # as scikit-learn reads it
        return _sum_leaves(self.layout, matrix, functions, library) / len(self.trees)


class CompiledBooster:
    """A LightGBM classifier."""

    def __init__(self, estimator: Any) -> None:
        self.booster = estimator.booster_
        header, *sections = map(_fields, self.booster.model_to_string().split("end of trees")[0].split("\nTree="))
        plain = header.get("objective") == "binary sigmoid:1" and "average_output" not in header
        plain = plain and all(map(_is_numerical, sections))
        self.layout = _layout([*map(_booster_tree, sections)], self.booster.num_feature()) if plain else None

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        def library(rows: np.ndarray) -> np.ndarray:
            return self.booster.predict(rows, raw_score=self.layout is not None, num_threads=1)[None]

        total = _sum_leaves(self.layout, matrix, [np.asarray], library)[0]
        return total if self.layout is None else expit(total)


class CompiledXgboost:
    """An XGBoost classifier, up to its best iteration. Leaves are summed in float32, as the library sums them."""

    def __init__(self, estimator: Any) -> None:
        self.booster, self.missing, self.layout, self.gappy = estimator.get_booster(), estimator.missing, None, None
        learner = json.loads(self.booster.save_raw("json"))["learner"]
        kind, numbers = learner["gradient_booster"], learner["learner_model_param"]
        model = kind.get("gbtree", kind)["model"]
        self.is_logistic = "trees" in model and learner["objective"]["name"] in ("binary:logistic", "reg:logistic")
        if not self.is_logistic:
            return
        rounds = getattr(estimator, "best_iteration", self.booster.num_boosted_rounds() - 1) + 1
        self.booster, self.rounds = self.booster.copy(), rounds
        self.booster.set_param("nthread", 1)
        self.categories = {
            column: _xgboost_categories(own) for column, own in enumerate(model["cats"]["enc"]) if own["values"]
        }
        trees, columns = model["trees"][: model["iteration_indptr"][rounds]], int(numbers["num_feature"])
        plain = not any(any(tree["split_type"]) or int(tree["tree_param"]["num_deleted"]) for tree in trees)
        if plain and kind["name"] == "gbtree" and pd.isna(self.missing):
            start = logit(np.array(json.loads(numbers["base_score"]), np.float32))
            first = Tree(np.array([-1]), np.array([-1]), np.zeros(1, int), np.zeros(1), start.astype(float))
            self.layout, self.gappy = (
                _layout([first, *(_xgboost_tree(tree, shift) for tree in trees)], columns + shift, np.float32)
                for shift in (0, columns)
            )

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """Rows with gaps get each column twice, with the gaps below all values and above them, for a split to pick."""
        matrix, columns = np.asarray(matrix, np.float32), matrix.shape[1]
        if self.gappy is None or not np.isnan(matrix.min(initial=0)):
            margins = _sum_leaves(self.layout, matrix, [np.asarray], lambda rows: self.margins(rows)[None])
        else:

            def library(rows: np.ndarray) -> np.ndarray:
                return self.margins(np.where(rows[:, :columns] == rows[:, columns:], rows[:, :columns], np.nan))[None]

            doubled = np.concatenate([np.fmax(matrix.T, -np.inf), np.fmin(matrix.T, np.inf)]).T
            margins = _sum_leaves(self.gappy, doubled, [np.asarray], library)
        return expit(margins[0], dtype=float)

    def margins(self, rows: Any) -> np.ndarray:
        """The library's own log-odds."""
        return self.booster.inplace_predict(
            rows, iteration_range=(0, self.rounds), predict_type="margin", missing=self.missing, validate_features=False
        )


def _layout(trees: list[Tree], columns: int, dtype: type = np.float64) -> Layout | None:
    if max(len(tree.left) // 2 for tree in trees) >= MOST_LEAVES - ROOT:
        return None
    layout = lay_out(trees, columns)
    return layout._replace(leaves=layout.leaves.astype(dtype))


def _sum_leaves(
    layout: Layout | None,
    matrix: np.ndarray,
    functions: Sequence[LeafFunction],
    library: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Each function of the leaves, summed over the trees: by the kernel where it can, and otherwise by the library."""
    totals = np.zeros((len(functions), len(matrix)), float if layout is None else layout.leaves.dtype)

    def by_library(start: int, stop: int) -> None:
        totals[:, start:stop] = library(matrix[start:stop])

    if layout is not None and matrix.shape[1] != len(layout.column_starts) - 1:
        raise ValueError(f"The trees were fitted on {len(layout.column_starts) - 1} columns, not {matrix.shape[1]}.")
    if layout is not None and len(matrix) >= FEWEST_ROWS:
        rounded, doubtful = _rounded(layout, matrix)
        _run_kernel(
            layout, rounded, np.array([function(layout.leaves) for function in functions], totals.dtype), totals
        )
        if np.isnan(matrix.min()):
            doubtful |= np.isnan(matrix).any(axis=1)
        if doubtful.any():
            totals[:, doubtful] = library(matrix[doubtful])
        checked = np.linspace(0, len(matrix) - 1, CHECKED_ROWS).astype(int)
        if np.allclose(totals[:, checked], library(matrix[checked]), rtol=0, atol=TOLERANCES[totals.itemsize]):
            return totals
        note("The fast tree predictor disagreed with the library's, so the library's slower one was used.")
    spread_rows(by_library, len(matrix))
    return totals


def _rounded(layout: Layout, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix as float32, and the rows with a value so near a threshold that this may have changed its side."""
    doubtful = np.zeros(len(matrix), bool)
    if matrix.dtype == np.float32:
        return matrix, doubtful
    rounded = round_down(matrix)
    for column, thresholds in enumerate(np.split(layout.thresholds, layout.column_starts[1:-1])):
        doubtful |= (rounded[:, column] != matrix[:, column]) & np.isin(rounded[:, column], thresholds)
    return rounded, doubtful


def _run_kernel(layout: Layout, matrix: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    columns = np.require(matrix.T, requirements=["C", "W"])
    sets = int(np.minimum(np.diff(layout.column_starts), BLOCK).sum()) + len(columns)
    slots = int(layout.splits["slot"].max(initial=ROOT)) + 1

    def kernel(start: int, stop: int) -> None:
        add_leaves(columns, layout, values, totals, empty_sets(sets), empty_sets(slots), empty_sets(BITS), start, stop)

    spread_rows(kernel, len(matrix))


def _fields(section: str) -> dict[str, str]:
    """One section of LightGBM's model text."""
    return dict(line.partition("=")[::2] for line in section.splitlines())


def _is_numerical(tree: dict[str, str]) -> bool:
    """Whether leaves are constants, and no split is categorical (bit 0) or takes zero for missing (bit 2)."""
    return tree["is_linear"] == "0" and not any(int(kind) & 0b101 for kind in tree["decision_type"].split())


def _booster_tree(tree: dict[str, str]) -> Tree:
    """LightGBM numbers its splits from 0 up and its leaves from -1 down; here the leaves follow the splits."""
    left, right, column = (np.array(tree[key].split(), int) for key in ("left_child", "right_child", "split_feature"))
    threshold, leaves = (np.array(tree[key].split(), float) for key in ("threshold", "leaf_value"))
    left, right = (np.r_[np.where(side < 0, len(side) + ~side, side), [-1] * len(leaves)] for side in (left, right))
    return Tree(left, right, column, threshold, np.r_[np.zeros(len(column)), leaves])


def _xgboost_tree(tree: dict[str, Any], shift: int) -> Tree:
    """XGBoost goes left strictly below a threshold. A split that sends gaps right reads `shift` columns on."""
    numbers = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    column = np.array(tree["split_indices"]) + shift * (1 - np.array(tree["default_left"]))
    below = np.nextafter(numbers, np.float32(-np.inf)).astype(float)
    return Tree(np.array(tree["left_children"]), np.array(tree["right_children"]), column, below, numbers.astype(float))


def _xgboost_categories(saved: dict[str, Any]) -> pd.Index:
    """A column's categories in training: numbers, or the bytes of texts with their offsets."""
    if "offsets" not in saved:
        return pd.Index(saved["values"])
    text = bytes(value % 256 for value in saved["values"])
    return pd.Index([text[start:stop].decode() for start, stop in pairwise(saved["offsets"])])
