"""How well scores and calls agree with what flooded."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike

from floodbook.confusion import Confusion, ratio
from floodbook.sampling.folds import effective_blocks, independent_places

METRICS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "csi": "Critical success index",
    "accuracy": "Accuracy",
    "threshold_averaged_accuracy": "Threshold-averaged accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
    "tss": "True skill statistic",
    "balanced_accuracy": "Balanced accuracy",
    "mse": "Mean squared error of the score",
    "rmse": "Root mean squared error of the score",
}
POINT_METRICS = ("auc", "recall", "specificity", "tss", "balanced_accuracy")
"""Those that stay the same however many dry cells go with each flood. Points, which do not tell that, get no other."""
POINT_COUNTERPARTS = {"csi": "tss", "accuracy": "balanced_accuracy", "threshold_averaged_accuracy": "balanced_accuracy"}
THRESHOLDS = np.arange(101) / 100
"""The one set of thresholds over which every map's accuracy is averaged."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One split's pooled predictions, with a row for each cell and a column for each model."""

    flooded: np.ndarray
    blocks: np.ndarray
    """Each cell's spatial block: the unit that the bootstrap draws."""
    scores: pd.DataFrame
    calls: pd.DataFrame
    """Whether each model calls the cell flooded, at a cut-off chosen on training cells."""
    extent: bool = True
    """Whether the cells have the ground's own share of floods, as those of a mapped extent do and points do not."""
    folds: np.ndarray | None = None
    """The name of the split that tested each cell."""
    places: np.ndarray | None = None
    """Each cell's x and y."""

    @cached_property
    def independent(self) -> tuple[float, float]:
        """How many independent flooded places the cells amount to, and how many dry. Without `places`, blocks count."""
        flooded = np.asarray(self.flooded, bool)
        if self.places is None or flooded.all() or not flooded.any():
            return effective_blocks(self.blocks[flooded]), effective_blocks(self.blocks[~flooded])
        return independent_places(self.places, flooded)

    def metrics(self, model: str) -> dict[str, float]:
        """Every metric of one model that these cells support."""
        return score_all(self.flooded, self.scores[model], self.calls[model], self.extent)


def supported(wanted: Iterable[str], scored: Container[str]) -> list[str]:
    """The wanted metrics that were scored, with any other's counterpart for points in its place.

    >>> supported(["auc", "average_precision", "csi", "tss"], POINT_METRICS)
    ['auc', 'tss']
    """
    names = (name if name in scored else POINT_COUNTERPARTS.get(name, name) for name in wanted)
    return [name for name in dict.fromkeys(names) if name in scored]


def score_all(flooded: ArrayLike, scores: ArrayLike, calls: ArrayLike, extent: bool = True) -> dict[str, float]:
    """`METRICS` for cells of an extent, else `POINT_METRICS`. All are NaN without both flooded and dry cells."""
    one_block = np.zeros(np.size(flooded), np.intp)
    metrics = score_weighted(flooded, scores, calls, one_block, np.ones((1, 1), np.int32), extent)
    return {name: float(values[0]) for name, values in metrics.items()}


def auc(flooded: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a flooded cell outscores a dry one, with ties counted as half."""
    return score_all(flooded, scores, flooded)["auc"]


def score_weighted(
    flooded: ArrayLike, scores: ArrayLike, calls: ArrayLike, blocks: np.ndarray, weights: np.ndarray, extent: bool
) -> dict[str, np.ndarray]:
    """The metrics of `score_all` for each column of `weights`, which says how many times each block (a row) counts."""
    flooded, calls, scores = np.asarray(flooded, bool), np.asarray(calls, bool), np.asarray(scores, np.float64)
    called_share = np.searchsorted(THRESHOLDS, scores, side="right") / len(THRESHOLDS)
    outcomes = [flooded & calls, ~flooded & calls, flooded & ~calls, ~flooded & ~calls]
    errors = [(scores - flooded) ** 2, np.abs(called_share - flooded)]
    by_block = np.array([np.bincount(blocks, values, len(weights)) for values in outcomes + errors], np.float64)
    *counts, squared_error, wrong_share = by_block @ weights
    confusion = Confusion(*counts)
    floods = confusion.hits + confusion.misses
    pairs = floods * (confusion.total - floods)
    order = np.argsort(-scores)
    wrong_pairs, precision_sum = _sweep(scores[order], flooded[order], blocks[order], weights)
    mse = ratio(squared_error, confusion.total)
    metrics = {
        "auc": 1 - ratio(wrong_pairs, pairs),
        "average_precision": ratio(precision_sum, floods),
        "csi": confusion.csi,
        "accuracy": confusion.accuracy,
        "threshold_averaged_accuracy": 1 - ratio(wrong_share, confusion.total),
        "precision": confusion.precision,
        "recall": confusion.hit_rate,
        "specificity": 1 - confusion.false_positive_rate,
        "f1": confusion.f1,
        "tss": confusion.tss,
        "balanced_accuracy": (1 + confusion.tss) / 2,
        "mse": mse,
        "rmse": np.sqrt(mse),
    }
    scorable = (pairs > 0) & np.isfinite(mse)
    return {name: np.where(scorable, metrics[name], np.nan) for name in (METRICS if extent else POINT_METRICS)}


@njit(cache=True, nogil=True, error_model="numpy")
def _sweep(
    scores: np.ndarray, flooded: np.ndarray, blocks: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go down the sorted scores once for all draws: count wrongly ordered pairs, and sum the floods' precisions."""
    draws = weights.shape[1]
    above = np.zeros((2, draws), np.int32)  # dry and flooded weight down to this cell
    before = np.zeros((2, draws), np.int32)  # the same, before the present run of equal scores
    wrong_pairs, precision_sum = np.zeros(draws), np.zeros(draws)
    pending = False
    for cell in range(len(scores)):
        last = cell + 1 == len(scores) or scores[cell + 1] != scores[cell]
        if (cell == 0 or scores[cell - 1] != scores[cell]) and (flooded[cell] or not last):
            for draw in range(draws):
                before[0, draw] = above[0, draw]
        side, block = np.intp(flooded[cell]), blocks[cell]
        for draw in range(draws):
            above[side, draw] += weights[block, draw]
        pending |= flooded[cell]
        if last and pending:
            pending = False
            for draw in range(draws):
                dry, wet = np.float64(above[0, draw]), np.float64(above[1, draw])
                gained = wet - before[1, draw]
                wrong_pairs[draw] += gained * (dry + before[0, draw]) / 2
                precision_sum[draw] += gained * wet / max(dry + wet, 1.0)
                before[1, draw] = above[1, draw]
    return wrong_pairs, precision_sum


def confusion_table(held_out: HeldOut) -> pd.DataFrame:
    """Each model's confusion matrix, as a row."""
    return pd.DataFrame(
        {"model": model, **vars(Confusion.count(held_out.flooded, calls))} for model, calls in held_out.calls.items()
    )


def relative_decrease(auc_all: Any, auc_without: Any) -> Any:
    """The jackknife's percentage of relative decrease (PRD), which divides by the AUC without the factor.

    >>> round(relative_decrease(92.11, 83.88), 2)
    9.81
    """
    return 100 * (auc_all - auc_without) / auc_without
