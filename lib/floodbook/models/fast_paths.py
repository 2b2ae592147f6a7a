"""Fitted forests, LightGBM boosters and SVMs as functions of a matrix, over the kernels.

The library itself predicts rows with NaN, and trees that the kernel cannot represent: those with linear leaves,
categorical splits or another objective.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.svm import SVC

from floodbook._kernels.svm import GROUP, POLYNOMIAL, RBF, SIGMOID, write_margins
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
from floodbook.parallel import thread_map, threads

PIECE_ROWS = 16_384
"""The least work that is worth a thread's start; a multiple of every kernel's block."""

CHECKED_ROWS = 8
FEWEST_ROWS = 48
"""The library's own trees are as quick for fewer rows than this."""

KINDS = {"rbf": RBF, "sigmoid": SIGMOID, "poly": POLYNOMIAL}

LeafFunction = Callable[[np.ndarray], np.ndarray]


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

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self.means(matrix, [np.asarray])[0]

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


def _layout(trees: list[Tree], columns: int) -> Layout | None:
    return lay_out(trees, columns) if max(len(tree.left) // 2 for tree in trees) < MOST_LEAVES - ROOT else None


def _sum_leaves(
    layout: Layout | None,
    matrix: np.ndarray,
    functions: Sequence[LeafFunction],
    library: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Each function of the leaves, summed over the trees: by the kernel where it can, and otherwise by the library."""
    totals = np.zeros((len(functions), len(matrix)))

    def by_library(start: int, stop: int) -> None:
        totals[:, start:stop] = library(matrix[start:stop])

    if layout is not None and matrix.shape[1] != len(layout.column_starts) - 1:
        raise ValueError(f"The trees were fitted on {len(layout.column_starts) - 1} columns, not {matrix.shape[1]}.")
    if layout is not None and len(matrix) >= FEWEST_ROWS:
        rounded, doubtful = _rounded(layout, matrix)
        _run_kernel(layout, rounded, np.array([function(layout.leaves) for function in functions], float), totals)
        if np.isnan(matrix.min()):
            doubtful |= np.isnan(matrix).any(axis=1)
        if doubtful.any():
            totals[:, doubtful] = library(matrix[doubtful])
        checked = np.linspace(0, len(matrix) - 1, CHECKED_ROWS).astype(int)
        if np.allclose(totals[:, checked], library(matrix[checked]), rtol=0, atol=1e-7):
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


class CompiledSvm:
    """A two-class `SVC`'s `decision_function`.

    Every kernel is a function of offset + weights · row; for the radial one, the row also holds its own squared length.
    A linear model collapses to one vector. A row's result does not depend on the others.
    """

    def __init__(self, svc: SVC) -> None:
        vectors, self.coefficients, self.intercept = svc.support_vectors_, svc.dual_coef_[0], svc.intercept_[0]
        self.kind, self.degree, self.columns = KINDS.get(svc.kernel, POLYNOMIAL), svc.degree, svc.n_features_in_
        gamma = svc._gamma  # the number that "scale" or "auto" came to
        if svc.kernel == "linear":
            weights, offsets = (self.coefficients[:, None] * vectors).sum(axis=0, keepdims=True), np.zeros(1)
            self.coefficients, self.degree = np.ones(1), 1
        elif self.kind == RBF:
            weights = gamma * np.c_[2 * vectors, -np.ones(len(vectors))]
            offsets = -gamma * (vectors**2).sum(axis=1)
        else:
            weights, offsets = gamma * vectors, np.full(len(vectors), svc.coef0)
        self.weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % GROUP)]).astype(np.float32)
        self.offsets, self.coefficients = offsets.astype(np.float32), self.coefficients.copy()

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        if matrix.shape[1] != self.columns:
            raise ValueError(f"The machine was fitted on {self.columns} columns, not {matrix.shape[1]}.")
        columns, margins = np.ascontiguousarray(matrix.T, np.float32), np.empty(len(matrix))
        model = (self.weights, self.offsets, self.coefficients, self.kind, self.degree)
        spread_rows(lambda start, stop: write_margins(columns, *model, margins, start, stop), len(matrix))
        return margins + self.intercept
