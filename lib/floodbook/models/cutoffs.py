"""Choosing a model's cut-off on training rows that were held out of its fitting."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from floodbook.confusion import Confusion, best_cutoff
from floodbook.models.base import PLACE, Classifier
from floodbook.models.tuning import inner_quarters

SLACK = 0.02
"""A curve's flat peak wanders from sample to sample; the middle of the stretch within this share of it stays put."""
Rows = tuple[pd.DataFrame, np.ndarray]
"""Factors with x and y, and the labels."""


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
    cells : the rows of the training area on which the cut-off is judged.
    background : unlabelled cells drawn evenly from the area.
    extent : whether `cells` have the area's own share of floods.
    """
    (table, labels), (judged, flooded) = training, cells
    places = table[PLACE].to_numpy(float)
    halves = _halves(places, labels == 1)
    sides = halves[KDTree(places).query(judged[PLACE].to_numpy(float))[1]]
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


def _halves(places: np.ndarray, flooded: np.ndarray) -> np.ndarray:
    """Alternate quarters; or alternate rows, if a half would lack flooded or dry ones."""
    halves = inner_quarters(places, flooded) % 2
    if np.bincount(2 * halves + flooded, minlength=4).min() == 0:
        halves[np.argsort(flooded, kind="stable")] = np.arange(len(flooded)) % 2
    return halves
