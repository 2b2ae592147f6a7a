"""Hits, misses and false alarms at a cut-off, and the cut-off that does best."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def ratio(top: Any, bottom: Any) -> Any:
    """Divide numbers or arrays, with NaN wherever the divisor is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


@dataclass(frozen=True)
class Confusion:
    """The four counts of a confusion matrix, as numbers or as arrays, and the scores made of them."""

    hits: Any
    false_alarms: Any
    misses: Any
    correct_negatives: Any

    @classmethod
    def count(cls, flooded: ArrayLike, calls: ArrayLike) -> "Confusion":
        """Compare two masks of one shape."""
        flooded, calls = np.asarray(flooded, bool), np.asarray(calls, bool)
        hits, floods, called = (int(np.count_nonzero(mask)) for mask in (flooded & calls, flooded, calls))
        return cls(hits, called - hits, floods - hits, flooded.size - floods - called + hits)

    @classmethod
    def at(cls, flooded: ArrayLike, scores: ArrayLike, cutoffs: np.ndarray) -> "Confusion":
        """The counts at each cut-off, where a cell is called flooded if its score is at least the cut-off."""
        flooded, scores = np.asarray(flooded, bool), np.asarray(scores)
        wet, dry = np.sort(scores[flooded]), np.sort(scores[~flooded])
        misses, correct_negatives = np.searchsorted(wet, cutoffs), np.searchsorted(dry, cutoffs)
        return cls(len(wet) - misses, len(dry) - correct_negatives, misses, correct_negatives)

    @property
    def total(self) -> Any:
        return self.hits + self.false_alarms + self.misses + self.correct_negatives

    @property
    def accuracy(self) -> Any:
        return ratio(self.hits + self.correct_negatives, self.total)

    @property
    def csi(self) -> Any:
        """The critical success index: the overlap of the called and the flooded area, over their union."""
        return ratio(self.hits, self.hits + self.false_alarms + self.misses)

    @property
    def hit_rate(self) -> Any:
        """The true positive rate, recall or sensitivity: the share of floods that are called."""
        return ratio(self.hits, self.hits + self.misses)

    @property
    def false_positive_rate(self) -> Any:
        """The share of dry land that is called flooded: 1 - specificity."""
        return ratio(self.false_alarms, self.false_alarms + self.correct_negatives)

    @property
    def precision(self) -> Any:
        return ratio(self.hits, self.hits + self.false_alarms)

    @property
    def false_alarm_ratio(self) -> Any:
        """The share of calls that are wrong."""
        return 1 - self.precision

    @property
    def bias(self) -> Any:
        """Called area over flooded area."""
        return ratio(self.hits + self.false_alarms, self.hits + self.misses)

    @property
    def f1(self) -> Any:
        return ratio(2 * self.hits, 2 * self.hits + self.false_alarms + self.misses)

    @property
    def tss(self) -> Any:
        """The true skill statistic: sensitivity + specificity - 1."""
        return self.hit_rate - self.false_positive_rate

    @property
    def kappa(self) -> Any:
        """Cohen's kappa: the share of the errors expected by chance that the calls avoid."""
        floods, called = self.hits + self.misses, self.hits + self.false_alarms
        by_chance = ratio(floods * (self.total - called) + called * (self.total - floods), self.total)
        return 1 - ratio(self.misses + self.false_alarms, by_chance)

    @property
    def mcc(self) -> Any:
        """Matthews' correlation of calls and labels; 0 where either is all of one kind."""
        floods, called = self.hits + self.misses, self.hits + self.false_alarms
        spread = np.sqrt(1.0 * floods * (self.total - floods) * called * (self.total - called))
        return np.nan_to_num(ratio(self.hits * self.correct_negatives - self.false_alarms * self.misses, spread))

    @property
    def balanced(self) -> "Confusion":
        """The matrix with flooded and dry cells weighted alike."""
        return Confusion(self.hit_rate, self.false_positive_rate, 1 - self.hit_rate, 1 - self.false_positive_rate)


def best_cutoff(flooded: ArrayLike, scores: ArrayLike, metric: str = "csi", slack: float = 0) -> float:
    """The cut-off, midway between two scores, at which the calls `scores >= cutoff` have the highest `csi` or `tss`.

    Of those that come within the share `slack` of the highest, it is the one nearest the middle of their range.

    >>> best_cutoff([0, 0, 1, 1], [0.0, 0.25, 0.75, 1.0])
    0.5
    """
    levels = np.unique(np.asarray(scores))
    below = np.concatenate([levels[:1], levels[:-1]])
    middles = (below + levels) / 2
    values = getattr(Confusion.at(flooded, scores, levels), metric)
    good = np.where(middles > below, middles, levels)[values >= values.max() * (1 - slack)]
    return float(good[np.abs(good - (good[0] + good[-1]) / 2).argmin()])
