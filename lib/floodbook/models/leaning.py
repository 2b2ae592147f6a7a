"""How the recommended model leans on the one for no record: where its record is a few points, or lies far away."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from floodbook.models.no_record import SHIPPED, flood_chance

MOST_WEIGHT, HALVED_AT = 0.6, 150
"""The weight of the model for no record beside a record of points, and the number of flood points that halves it."""
TRUSTED_AUC = 0.75
FAR_WEIGHT = 0.25
"""Its weight far from the land that an extent covers."""
DOUBT = 0.001
"""While they are mixed, both models are held this far from certainty, so that neither silences the other."""
CORE = 0.7
"""The share of the flood points that tells how densely they lie. The rest may be misplaced."""


def weight_beside(points: pd.DataFrame, flooded: np.ndarray) -> float:
    """The weight of the model for no record. It is 0 where the points show that it ranks them no better than chance."""
    auc, floods = roc_auc_score(flooded, flood_chance(points, SHIPPED["numbers"])), flooded.sum()
    trust = np.interp(auc + 0.4 / np.sqrt(floods), [0.5, TRUSTED_AUC], [0, 1])  # with one standard error in its favour
    return float(trust * MOST_WEIGHT / (1 + floods / HALVED_AT))


def leant(probability: np.ndarray, table: pd.DataFrame, weight: np.ndarray | float) -> np.ndarray:
    """A weighted mean of the log odds of these probabilities and of those that `NoRecord` gives the table's rows."""
    weights, mixed = np.broadcast_to(weight, len(table)), probability.copy()
    if (rows := weights > 0).any():
        both = flood_chance(table[rows], SHIPPED["numbers"]), probability[rows]
        elsewhere, own = logit(DOUBT + (1 - 2 * DOUBT) * np.array(both))
        mixed[rows] = (expit(own + weights[rows] * (elsewhere - own)) - DOUBT) / (1 - 2 * DOUBT)
    return mixed


def points_cutoff(at_floods: np.ndarray, scores: np.ndarray, area: pd.DataFrame, weight: float) -> float:
    """From held-out scores `at_floods`, and the `scores` of cells drawn evenly from the `area`.

    The points suggest the share of the area that would hold them all, were they all as dense as the `CORE` that score
    highest. That share and the one that `NoRecord` floods, or the core's if it is more, are mixed by their logarithms.
    """
    core = np.mean(scores >= np.quantile(at_floods, 1 - CORE))
    elsewhere = max(np.mean(flood_chance(area, SHIPPED["numbers"]) >= SHIPPED["cutoff"]), core)
    return float(np.quantile(scores, 1 - min(elsewhere**weight * (core / CORE) ** (1 - weight), 1)))
