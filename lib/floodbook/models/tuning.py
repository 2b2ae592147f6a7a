"""Choosing parameters and cut-offs inside a model's own training rows, on folds that lie apart."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import qmc
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from floodbook.confusion import Confusion, best_cutoff
from floodbook.models.base import PLACE, Classifier, ModelError, has_places
from floodbook.parallel import thread_map

Fold = tuple[np.ndarray, np.ndarray]
"""The positions of the rows to train on and of those held out."""
Parameters = dict[str, Any]

FEWEST_HELD_OUT = 3
"""A spatial fold must hold at least this many rows of each label."""
QUARTERS = 4

SLACK = 0.02
"""A curve's flat peak wanders from sample to sample; the middle of the stretch within this share of it stays put."""
Rows = tuple[pd.DataFrame, np.ndarray]
"""Factors with any x and y, and the labels."""


def check_trials(trials: int) -> None:
    """Refuse a number of trials that is not a count."""
    if not isinstance(trials, Integral) or trials < 0:
        raise ModelError(f"`trials` is {trials!r}. Write a whole number, or 0 for no search.")


def check_by(estimator: BaseEstimator) -> None:
    """Have one of scikit-learn's estimators judge its parameters, which its `fit` does before it reads any data."""
    try:
        estimator.fit(np.empty((0, 1)), np.empty(0))
    except ValueError as error:
        if any(repr(name) in str(error) for name in estimator.get_params()):  # otherwise it is the lack of rows
            raise ModelError(f"{estimator!r} cannot be fitted. {error}") from error


def inner_folds(X: pd.DataFrame, y: np.ndarray, count: int, seed: int) -> list[Fold]:
    """The `block_folds`, or else random ones. With one row of a label there are none."""
    rarer = np.bincount(y, minlength=2).min()
    if (folds := block_folds(X, y, count)) or rarer < 2:
        return folds
    return list(StratifiedKFold(min(count, rarer), shuffle=True, random_state=seed).split(y, y))


def block_folds(X: pd.DataFrame, y: np.ndarray, count: int) -> list[Fold]:
    """Folds of whole blocks; or none, if X has no x and y or a fold would be short of flooded or dry rows.

    The area is cut into `count` × `count` blocks with equal numbers of floods, dealt out as a Latin square.
    """
    if has_places(X) and np.bincount(y, minlength=2).min() >= count * count:
        fold = np.add(*np.divmod(equal_flood_blocks(X[PLACE].to_numpy(), y, count), count)) % count
        if np.bincount(2 * fold + y, minlength=2 * count).min() >= FEWEST_HELD_OUT:
            return [(np.flatnonzero(fold != index), np.flatnonzero(fold == index)) for index in range(count)]
    return []


def equal_flood_blocks(places: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Each row's block, of `count` strips from west to east that are each cut in `count`, by their floods."""
    strip = _equal_flood_bins(places[:, 0], y, count)
    blocks = count * strip
    for index in np.unique(strip):
        inside = strip == index
        blocks[inside] += _equal_flood_bins(places[inside, 1], y[inside], count)
    return blocks


def _equal_flood_bins(position: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    edges = np.quantile(position[y == 1] if y.any() else position, np.arange(1, count) / count)
    return np.searchsorted(edges, position)


def inner_quarters(places: np.ndarray | None, flooded: np.ndarray) -> np.ndarray:
    """Each row's fold, of four with equal shares of the flood, from cutting it in two across its longest axis, twice.

    Without places, or where that leaves too little to train on, as with a few points, rows are dealt out in turn.
    """
    folds = np.zeros(len(flooded), int)
    if places is not None and flooded.sum() >= 2 * QUARTERS:
        for _ in range(2):
            halves = folds * 2
            for fold in np.unique(folds[flooded]):
                inside = folds == fold
                centred = places[inside] - places[inside & flooded].mean(axis=0)
                floods = centred[flooded[inside]]
                along = centred @ np.linalg.eigh(floods.T @ floods)[1][:, -1]
                halves[inside] += along > np.median(along[flooded[inside]])
            folds = halves
    shares = [np.bincount(folds[flooded == label], minlength=QUARTERS) / np.sum(flooded == label) for label in (1, 0)]
    if shares[0].min() == 0 or np.max(shares) > 0.97:
        folds[np.argsort(flooded, kind="stable")] = np.arange(len(flooded)) % QUARTERS
    return folds


def draw_candidates(
    defaults: Parameters, ranges: Mapping[str, Sequence[Any]], trials: int, seed: int
) -> list[Parameters]:
    """The defaults, then the rest of `trials` spread over the ranges as a Latin hypercube, without repeats."""
    candidates = [{name: defaults[name] for name in ranges}]
    for point in qmc.LatinHypercube(len(ranges), rng=seed).random(trials - 1):
        pairs = zip(ranges.items(), point, strict=True)
        candidate = {name: values[int(share * len(values))] for (name, values), share in pairs}
        if candidate not in candidates:
            candidates.append(candidate)
    return candidates


def halving_search(
    predict: Callable[[Parameters, Fold], np.ndarray], candidates: list[Parameters], y: np.ndarray, folds: list[Fold]
) -> pd.DataFrame:
    """Successive halving: after each fold, only the better half of the candidates goes on to the next.

    `predict` fits a candidate and scores the fold's held-out rows. The first candidate, the defaults, stays to the end
    and wins ties. Returns a row per trial: its parameters, the `folds` that it saw, their mean `auc`, and `chosen`.
    """
    scores = np.full((len(candidates), len(folds)), np.nan)
    running = list(range(len(candidates)))
    for index, fold in enumerate(folds):

        def score(trial: int, fold: Fold = fold) -> float:
            return roc_auc_score(y[fold[1]], predict(candidates[trial], fold))

        scores[running, index] = list(thread_map(score, running))
        ranked = sorted(running, key=lambda trial: -np.nanmean(scores[trial]))
        running = sorted({0, *ranked[: max(len(ranked) // 2, 1)]})
    return pd.DataFrame(candidates).assign(
        folds=np.isfinite(scores).sum(axis=1),
        auc=np.nanmean(scores, axis=1),
        chosen=np.arange(len(candidates)) == ranked[0],
    )


def choose_cutoff(flooded: np.ndarray, scores: np.ndarray, extent: bool) -> float:
    """For held-out scores: the best CSI; or from points, which give no prevalence, the best TSS."""
    return best_cutoff(flooded, scores, "csi" if extent else "tss", SLACK)


def probability_cutoff(flooded: np.ndarray, probability: np.ndarray) -> float:
    """The cut-off with the best CSI, for held-out probabilities at the true prevalence.

    Calling a cell flooded raises CSI if its odds exceed that CSI, so the best cut-off is CSI / (1 + CSI). This varies
    less from sample to sample than the place of the curve's peak does.
    """
    best = Confusion.at(flooded, probability, np.unique(probability)).csi.max()
    return float(best / (1 + best))


def cross_fitted_cutoff(
    model: Classifier, training: Rows, cells: Rows, background: pd.DataFrame, extent: bool
) -> float:
    """The cut-off of a fitted model, from stand-ins that each train on half of its rows and score the other half.

    A stand-in's scores are not on the model's own scale, so what carries over is the share of the area called flooded.

    Parameters
    ----------
    training : the rows that the model was fitted to.
    cells : the rows of the training area on which the cut-off is judged. Without x and y nothing tells which half
        a cell belongs to, so the training rows themselves serve.
    background : unlabelled cells drawn evenly from the area.
    extent : whether `cells` have the area's own share of floods.
    """
    (table, labels), (judged, flooded) = training, cells
    if has_places(table):
        places = table[PLACE].to_numpy(float)
        halves = _halves(places, labels == 1)
        sides = halves[KDTree(places).query(judged[PLACE].to_numpy(float))[1]]
    else:
        halves = sides = _halves(None, labels == 1)
        judged, flooded = training
    ranks = np.empty(len(judged))
    for half in np.unique(sides):
        fitted = model.stand_in().fit(table[halves != half], labels[halves != half])
        area, scores = np.sort(fitted.susceptibility(background)), fitted.susceptibility(judged[sides == half])
        ranks[sides == half] = (area.searchsorted(scores) + area.searchsorted(scores, "right")) / (2 * len(area))
    return score_at_share(model.susceptibility(background), choose_cutoff(flooded == 1, ranks, extent))


def score_at_share(scores: np.ndarray, share: float) -> float:
    """The cut-off that leaves as nearly this share of the scores below it as their ties allow.

    >>> score_at_share(np.array([0, 0, 0, 0, 0.5]), 0.6)
    0.25
    """
    levels, below = np.unique(np.sort(scores), return_index=True)
    nearest = int(np.abs(below / len(scores) - share).argmin())
    return float((levels[max(nearest - 1, 0)] + levels[nearest]) / 2)


def _halves(places: np.ndarray | None, flooded: np.ndarray) -> np.ndarray:
    """Alternate quarters; or alternate rows, if a half would lack flooded or dry ones."""
    halves = inner_quarters(places, flooded) % 2
    if np.bincount(2 * halves + flooded, minlength=4).min() == 0:
        halves[np.argsort(flooded, kind="stable")] = np.arange(len(flooded)) % 2
    return halves
