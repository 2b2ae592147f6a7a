"""Models made from each factor class's count of floods and of cells: EBF, frequency ratio, weights of evidence."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from floodbook.breaks import class_breaks
from floodbook.catalogue import Factor
from floodbook.models.base import Seed, Table, known
from floodbook.models.encoding import Bins, Compass, Intervals, codes
from floodbook.models.ratings import RatedClassifier, Ratings

QUANTILE_CLASSES = 10
NEAR_CERTAINTY = 0.01
DRY_PER_FLOOD = 19
"""Without a background, floods are taken to cover a twentieth of the area, whatever their share of the sample."""


def class_masses(cells: np.ndarray, floods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The belief and disbelief of each of a factor's classes, after Carranza and Hale (2003).

    Where the two would pass 1 together, both are scaled down so that uncertainty is 0. One class alone says nothing.
    """
    if len(cells) < 2 or not floods.any():
        return np.zeros(len(cells)), np.zeros(len(cells))
    inside, outside = _likelihood_ratios(cells, floods)
    belief, disbelief = inside / inside.sum(), outside / outside.sum()
    total = np.maximum(belief + disbelief, 1)
    return belief / total, disbelief / total


def combine(masses: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Belief, disbelief and uncertainty from several (belief, disbelief) pairs, by Dempster's rule.

    Evidence in total conflict, which the rule leaves undefined, gives total uncertainty.
    """
    # The rule multiplies these three, so that it need only be normalised once.
    maybe_flooded = maybe_dry = either = np.ones(1)
    for belief, disbelief in masses:
        maybe_flooded = maybe_flooded * (1 - disbelief)
        maybe_dry = maybe_dry * (1 - belief)
        either = either * np.maximum(1 - belief - disbelief, 0)
    agreement = maybe_flooded + maybe_dry - either
    conflict = agreement <= 0
    agreement[conflict] = 1
    flooded, dry = np.maximum(maybe_flooded - either, 0), np.maximum(maybe_dry - either, 0)
    return flooded / agreement, dry / agreement, np.where(conflict, 1, either / agreement)


def _likelihood_ratios(cells: np.ndarray, floods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of floods over the share of other cells: inside each class, and outside it."""
    flood_share, other_share = floods / floods.sum(), (cells - floods) / (cells - floods).sum()
    return flood_share / other_share, (1 - flood_share) / (1 - other_share)


def _steadied(cells: np.ndarray, floods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counts with one more flood in each class, and as many more cells as the area has for each flood."""
    return cells + max(cells.sum() / max(floods.sum(), 1), 2), floods + 1


def _bins(factor: Factor, background: np.ndarray, training: np.ndarray) -> Bins:
    """The Brisbane study's classes: ten quantiles, but nine for aspect and three for a curvature."""
    if factor.kind == "class":
        return codes(factor, training)
    if factor.kind == "circular":
        return Compass()
    values = known(background)
    if factor.name.endswith("curvature"):  # the third of the area nearest zero counts as flat, whatever the unit
        flat = np.float32(class_breaks(np.abs(values), 3, "quantile")[0])
        bounds = np.array([-flat if flat else -1e-9, flat])
    else:
        bounds = np.unique(class_breaks(values, QUANTILE_CLASSES, "quantile"))
    return Intervals(bounds[bounds < values.max()], float(np.median(known(training))))


class Evidence(RatedClassifier):
    """Counts the training floods and the area's cells in each class of each factor."""

    def __init__(
        self,
        background: Table | None = None,
        random_state: Seed = None,
        *,
        ratings: Ratings | None = None,
        skip_absent: bool = False,
    ) -> None:
        self.ratings = ratings
        self.skip_absent = skip_absent
        self.background = background
        self.random_state = random_state

    @abstractmethod
    def _weigh(self, cells: np.ndarray, floods: np.ndarray) -> dict[str, np.ndarray]:
        """The model's own columns, for one factor's classes."""

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray) -> None:
        self.bins_: dict[str, Bins] = {}
        self.lookups_: dict[str, dict[str, np.ndarray]] = {}
        area = self._area(table, flooded)
        parts = [self._fit_factor(name, table, flooded == 1, area) for name in self.factors_]
        self.table_ = pd.concat(parts, ignore_index=True)

    def _fit_factor(self, name: str, table: pd.DataFrame, flooded: np.ndarray, area: pd.DataFrame) -> pd.DataFrame:
        factor, training, background = self.descriptions_[name], table[name].to_numpy(), area[name].to_numpy()
        rating = self.rated_.get(name)
        bins = rating.bins(factor, self._seen(name, table, area)) if rating else _bins(factor, background, training)
        self.bins_[name] = bins

        def count(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins.index(values), minlength=len(bins.labels))[: len(bins.labels)]

        rows, floods = count(training), count(training[flooded])
        if self.background is None:
            cells = floods + count(background) * np.ceil(DRY_PER_FLOOD * flooded.sum() / len(area))
        else:
            cells = np.maximum(np.rint(count(background) * area.attrs.get("area_cells", len(area)) / len(area)), rows)
        present = np.flatnonzero(cells)
        rows, floods, cells = rows[present], floods[present], cells[present]
        columns = self._weigh(cells, floods)
        self.lookups_[name] = {}
        for column, values in columns.items():
            neutral = values @ rows / max(rows.sum(), 1)
            self.lookups_[name][column] = np.full(len(bins.labels) + 1, neutral)
            self.lookups_[name][column][present] = values
        counts = {"factor": name, "class": np.array(bins.labels)[present], "cells": cells.astype(int), "floods": floods}
        shares = {"area_share": cells / max(cells.sum(), 1), "flood_share": floods / max(floods.sum(), 1)}
        return pd.DataFrame(counts | shares | columns)

    def _look_up(self, X: pd.DataFrame, *columns: str) -> Iterator[list[np.ndarray]]:
        """For each factor in turn, these columns at each row's class."""
        for name, bins in self.bins_.items():
            index = bins.index(X[name].to_numpy()).astype(np.intp)
            yield [self.lookups_[name][column].take(index) for column in columns]

    def _scaled_sum(self, X: pd.DataFrame, column: str) -> np.ndarray:
        """The sum of a column over the factors, from 0 at the lowest possible sum to 1 at the highest."""
        lowest, highest = (sum(end(each[column]) for each in self.lookups_.values()) for end in (min, max))
        if highest - lowest < 1e-9:
            return np.full(len(X), 0.5)
        return (np.asarray(sum(values for (values,) in self._look_up(X, column))) - lowest) / (highest - lowest)


class EvidentialBelief(Evidence):
    """The evidential belief function (EBF). Its score is the belief of all factors, combined by Dempster's rule.

    Factors are cut into ten quantile classes (nine for aspect, and three for a curvature), as by Shafapour Tehrany
    et al. (2019). A class that holds every flood, or only floods, would be certain and overrule all other factors. So
    each class of such a factor is given one more flood, at the area's average rate, before it is weighed.

    Parameters
    ----------
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area. `attrs["area_cells"]` may say how many cells the area has.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.
    ratings : dict, optional
        Your own classes, by factor, such as `{"slope": {"breaks": [2, 5, 15]}}`. A value on a break is in the class
        above it. Any `ranks` are for the overlays, and have no say here.
    skip_absent : bool
        Whether to go without a rated factor that X lacks, instead of refusing.

    Attributes
    ----------
    table_ : DataFrame
        A row for each class of each factor: its `cells` and `floods`, their shares, and
        `belief`, `disbelief`, `uncertainty` and `plausibility`.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> masses = fb.EvidentialBelief().fit(X, y).masses(X)
    >>> bool(masses.belief[0] > masses.belief[7])
    True
    """

    def _weigh(self, cells: np.ndarray, floods: np.ndarray) -> dict[str, np.ndarray]:
        if (floods == floods.sum()).any() or (floods == cells).any():
            cells, floods = _steadied(cells, floods)
        belief, disbelief = class_masses(cells, floods)
        return _four_masses(belief, disbelief, np.maximum(1 - belief - disbelief, 0))

    def beliefs(self, X: Table) -> np.ndarray:
        """Each factor recoded to its class's belief: a float32 matrix with a column for each factor."""
        return np.array([belief for (belief,) in self._look_up(self._table(X), "belief")], np.float32).T

    def masses(self, X: Table) -> pd.DataFrame:
        """Each row's `belief`, `disbelief`, `uncertainty` and `plausibility`, with all factors combined."""
        table = self._table(X)
        return pd.DataFrame(_four_masses(*self._combined(table)), index=table.index)

    def _score(self, X: pd.DataFrame) -> np.ndarray:
        """The combined belief. Above 0.99 it nears 1 more slowly, so that float32 can still rank the floodplain."""
        belief, disbelief, uncertainty = self._combined(X)
        doubt = np.clip(disbelief + uncertainty, 1e-300, NEAR_CERTAINTY)
        return np.where(doubt < NEAR_CERTAINTY, 1 - NEAR_CERTAINTY / (1 + np.log(NEAR_CERTAINTY / doubt)), belief)

    def _combined(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return combine((belief, disbelief) for belief, disbelief in self._look_up(X, "belief", "disbelief"))


def _four_masses(belief: np.ndarray, disbelief: np.ndarray, uncertainty: np.ndarray) -> dict[str, np.ndarray]:
    return {"belief": belief, "disbelief": disbelief, "uncertainty": uncertainty, "plausibility": 1 - disbelief}


class FrequencyRatio(Evidence):
    """The sum over the factors of each class's share of the floods over its share of the area.

    Classes are those of `EvidentialBelief`. The score runs from 0 at the lowest possible sum to 1 at the highest.

    Parameters
    ----------
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area. `attrs["area_cells"]` may say how many cells the area has.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.
    ratings : dict, optional
        Your own classes, by factor, such as `{"slope": {"breaks": [2, 5, 15]}}`. A value on a break is in the class
        above it. Any `ranks` are for the overlays, and have no say here.
    skip_absent : bool
        Whether to go without a rated factor that X lacks, instead of refusing.

    Attributes
    ----------
    table_ : DataFrame
        A row for each class of each factor: its `cells` and `floods`, their shares, and
        `ratio`.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> fb.FrequencyRatio().fit(X, y).susceptibility(X)[[0, 7]].round(2)
    array([1., 0.])
    """

    def _weigh(self, cells: np.ndarray, floods: np.ndarray) -> dict[str, np.ndarray]:
        return {"ratio": floods / max(floods.sum(), 1) / (cells / cells.sum())}

    def _score(self, X: pd.DataFrame) -> np.ndarray:
        return self._scaled_sum(X, "ratio")


class WeightsOfEvidence(Evidence):
    """The sum over the factors of each class's weight W+, the change that it makes to the log-odds of flooding.

    A class with no floods, or only floods, would have an infinite weight. So each class of such a factor is given one
    more flood, at the area's average rate, before it is weighed. The score runs from 0 at the lowest possible sum to 1
    at the highest. It is not turned into a probability, which would hold only if the factors were independent.

    Parameters
    ----------
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area. `attrs["area_cells"]` may say how many cells the area has.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.
    ratings : dict, optional
        Your own classes, by factor, such as `{"slope": {"breaks": [2, 5, 15]}}`. A value on a break is in the class
        above it. Any `ranks` are for the overlays, and have no say here.
    skip_absent : bool
        Whether to go without a rated factor that X lacks, instead of refusing.

    Attributes
    ----------
    table_ : DataFrame
        A row for each class of each factor: its `cells` and `floods`, their shares, and
        `weight_inside`, `weight_outside` and their `contrast`.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> table = fb.WeightsOfEvidence().fit(X, y).table_
    >>> table.loc[table.contrast.idxmax(), ["factor", "class"]].tolist()
    ['hand', '≤ 8']
    """

    def _weigh(self, cells: np.ndarray, floods: np.ndarray) -> dict[str, np.ndarray]:
        if (floods == 0).any() or (floods == cells).any():
            cells, floods = _steadied(cells, floods)
        inside, outside = np.log(_likelihood_ratios(cells, floods)) if len(cells) > 1 else np.zeros((2, len(cells)))
        return {"weight_inside": inside, "weight_outside": outside, "contrast": inside - outside}

    def _score(self, X: pd.DataFrame) -> np.ndarray:
        return self._scaled_sum(X, "weight_inside")
