"""How the recommended model leans on the one for no record: where its own record is a few points, or lies far away."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, roc_auc_score

from floodbook.models.base import PLACE, has_places
from floodbook.models.no_record import SHIPPED, flood_chance

MOST_WEIGHT, HALVED_AT = 0.8, 80
"""The weight of the model for no record beside a record of points, and the number of flooded places that halves it."""
PLACES_ACROSS = 64
"""Points are of one place if they share a square, of which so many span the area."""
FAR_WEIGHT, ELSEWHERE_WEIGHT = 0.25, 0.7
"""Its weight far from the land that an extent covers, and in another area."""
TRUSTED_AUC, TRUSTED_SHARE = (0.5, 0.7), (0.8, 0.95)
"""Its weight grows from none to all between these: of its AUC, and of its share of the members' average precision."""
DOUBT = 0.001
"""While they are mixed, both models are held this far from certainty, so that neither silences the other."""
CORE = 0.7
"""The share of the flood points that tells how densely they lie. The rest may be misplaced."""


def weight_of(table: pd.DataFrame, flooded: np.ndarray, extent: bool) -> float:
    """The weight of the model for no record. It is 0 where it ranks these training rows no better than chance."""
    floods = flooded.sum()
    if has_places(table) and not extent:
        places = table[PLACE].to_numpy()
        side = (np.ptp(places, axis=0).max() or 1) / PLACES_ACROSS
        floods = len(np.unique((places[flooded] - places.min(axis=0)) // side, axis=0))
    auc = roc_auc_score(flooded, _chance(table)) + 0.8 / np.sqrt(floods)  # with two standard errors in its favour
    return float(np.interp(auc, TRUSTED_AUC, [0, FAR_WEIGHT if extent else MOST_WEIGHT / (1 + floods / HALVED_AT)]))


def weight_elsewhere(table: pd.DataFrame, flooded: np.ndarray, held_out: np.ndarray) -> float:
    """Its weight in another area, if it ranks this flood about as well as the members: it knows how valleys differ."""
    theirs, ours = (average_precision_score(flooded, scores) for scores in (_chance(table), held_out))
    return float(np.interp(theirs / ours, TRUSTED_SHARE, [0, ELSEWHERE_WEIGHT * (theirs > 1.2 * flooded.mean())]))


def leant(probability: np.ndarray, table: pd.DataFrame, weight: np.ndarray | float) -> np.ndarray:
    """A weighted mean of the log odds of these probabilities and of those that `NoRecord` gives the table's rows."""
    weights, mixed = np.broadcast_to(weight, len(table)), probability.copy()
    if (rows := weights > 0).any():
        both = _chance(table[rows]), probability[rows]
        elsewhere, own = logit(DOUBT + (1 - 2 * DOUBT) * np.array(both))
        mixed[rows] = (expit(own + weights[rows] * (elsewhere - own)) - DOUBT) / (1 - 2 * DOUBT)
    return mixed


def points_cutoff(at_floods: np.ndarray, scores: np.ndarray, area: pd.DataFrame, weight: float) -> float:
    """From held-out scores `at_floods`, and the `scores` of cells drawn evenly from the `area`.

    The points suggest the share of the area that would hold them all, were they all as dense as the `CORE` that score
    highest. That is averaged with the share that `NoRecord` floods, or with the core's if that is more.
    """
    core = np.mean(scores >= np.quantile(at_floods, 1 - CORE))
    elsewhere = max(np.mean(_chance(area) >= SHIPPED["cutoff"]), core)
    return float(np.quantile(scores, 1 - min(weight * elsewhere + (1 - weight) * core / CORE, 1)))


def _chance(table: pd.DataFrame) -> np.ndarray:
    return flood_chance(table, SHIPPED["numbers"])
