"""From an ensemble's votes to probabilities: a curve that calibrates them, and a tail that ranks the dry ground."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

WIDTH = 1.5
"""How far a curve bends to either side of its middle, in log odds."""
USUAL_GAIN = 0.7
"""Averaging makes votes cautious, so a curve starts from this gain, and its rows must argue it away."""
FIRM, LOOSE = 0.1, 0.02
"""The penalty for leaving it: on the evidence of four folds, however many rows they have; and on that of one cell."""

UNLIKELY, MOST_FLOODS = 0.1, 0.05
"""A tail takes the probabilities under this, or under less if those would hold more than this share of the floods."""
UNSEEN = 0.01
"""On unseen land, where the votes have the recorded flood still to predict, that limit is so much lower."""


@dataclass(frozen=True)
class Curve:
    """A strictly rising map of probabilities: their log odds are steepened round a middle, and lifted.

    Unlike Platt's straight line, it leaves the slope of both ends as it was.

    >>> Curve(gain=1)(np.array([0, 0.3, 0.5, 0.7, 1])).round(2)
    array([0.  , 0.17, 0.5 , 0.83, 1.  ])
    """

    gain: float = 0.0
    """The slope in the middle, less one."""
    lift: float = 0.0
    middle: float = 0.0

    def __call__(self, probability: np.ndarray) -> np.ndarray:
        odds = logit(probability)
        return expit(odds + self.lift + self.gain * WIDTH * np.tanh((odds - self.middle) / WIDTH))

    @classmethod
    def for_unseen_land(cls, held_out: np.ndarray, flooded: np.ndarray) -> Self:
        """From spatial folds. It has no lift: that a flood stood high in one of them says nothing of other land."""
        return cls._fitted(held_out, flooded, np.ones(len(flooded)), FIRM, 0)

    @classmethod
    def for_recorded_land(cls, probability: np.ndarray, flooded: np.ndarray, spared: np.ndarray, cells: float) -> Self:
        """From rows of an area of so many `cells`. The `spared` rows, which no member saw, also stand for the rest."""
        labels = flooded.astype(int)
        counts = np.bincount(labels[spared])
        others = max(cells / len(labels) - 1, 0) * np.bincount(labels) / counts
        return cls._fitted(probability, flooded, 1 + spared * others[labels], LOOSE / counts.min(), 3)

    @classmethod
    def _fitted(
        cls, probability: np.ndarray, flooded: np.ndarray, weights: np.ndarray, penalty: float, room: float
    ) -> Self:
        """The least Brier score, as a share of the labels' variance, with a ridge penalty. Like rows are pooled.

        The usual middle is where steepening leaves the mean probability as it was, so that a rare flood does not fade
        away. The lift and the middle may move by `room`.
        """
        probability = probability.clip(1e-6, 1 - 1e-6)
        bins = np.unique(np.round(logit(probability) * 20), return_inverse=True)[1]
        totals = np.bincount(bins, weights)
        said, observed = (np.bincount(bins, weights * values) / totals for values in (probability, flooded))
        shares = totals / totals.sum() / flooded.var()
        middle = brentq(lambda middle: shares @ (cls(USUAL_GAIN, 0, middle)(said) - said), -15, 15)
        usual, bounds = np.array([USUAL_GAIN, 0, middle]), [(-0.7, 6), (-room, room), (middle - room, middle + room)]

        def loss(values: np.ndarray) -> float:
            return shares @ (cls(*values)(said) - observed) ** 2 + penalty * np.sum((values - usual) ** 2)

        return cls(*minimize(loss, usual, bounds=bounds, tol=1e-12).x.tolist())


class Tail:
    """Shares the probability of unlikely cells out anew, so that it falls with the square of height above the river.

    Trees give all dry ground 0, and what else they learn of it is where this flood stopped, not where the next will.
    Over these rows, the mean probability stays as it was.
    """

    def __init__(self, probability: np.ndarray, height: np.ndarray) -> None:
        ordered = np.sort(probability)
        self.limit = min(UNLIKELY, ordered[np.searchsorted(ordered.cumsum(), MOST_FLOODS * ordered.sum())])
        self.typical, self.level = float(np.nan_to_num(np.median(height))), 0.0
        if (unlikely := probability < self.limit).any():
            odds = self._odds(probability[unlikely], height[unlikely])
            share = np.clip(probability[unlikely].mean() / self.limit, 1e-6, 0.99)
            self.level = brentq(lambda level: expit(level + odds).mean() - share, -250, 250)

    def __call__(self, probability: np.ndarray, height: np.ndarray, seen: np.ndarray | float) -> np.ndarray:
        """The new probabilities. `seen` runs from 0 on unseen land to 1 on recorded land."""
        seen = np.maximum(seen, UNSEEN)
        tail = self.limit * seen * expit(self.level + self._odds(probability, height) - np.log(seen))
        return np.where(probability < self.limit * seen, tail, probability)

    def _odds(self, probability: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Log odds, but for the level. Among cells of nearly one height, the votes still decide."""
        return 0.4 * np.sqrt(probability) - 2 * np.arcsinh(np.nan_to_num(height.astype(float), nan=self.typical))
