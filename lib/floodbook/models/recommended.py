"""The recommended model: an ensemble on a cell's heights above water, corrected and calibrated on inner folds."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from floodbook.models import MEMBER_FACTORS, NO_RECORD_FACTORS, RECOMMENDED_FACTORS
from floodbook.models.base import PLACE, AreaClassifier, ModelError, Seed, Table, has_places
from floodbook.models.calibration import Curve, Tail
from floodbook.models.lattice import Lattice
from floodbook.models.leaning import leant, points_cutoff, weight_elsewhere, weight_of
from floodbook.models.members import Members, helpful_factors
from floodbook.models.no_record import can_score
from floodbook.models.tuning import choose_cutoff, inner_quarters, probability_cutoff

MOST_ROWS = 20_000
AREA_ROWS = 10_000
SPARED, FEWEST_SPARED = 0.1, 30
"""No member is fitted to this share of each class of an extent, if that makes enough rows to calibrate them on."""
HEIGHT = "river_height"
WEIGHTS = (3, 2)
"""Of the forests and of the smooth models."""


class Recommended(AreaClassifier):
    """Floodbook's own model: extremely randomised trees and ridge regression, averaged, with nothing to tune.

    It is made for the factors in `own_factors`: heights above rivers, brooks and runoff, the distance to the sea, and a
    cell's place in its valley. Where X has half of those, any other factor joins them only if it improves held-out
    predictions. Otherwise every factor of X is used.

    Each learner is fitted four times, without one fold of the training rows. The folds are spatial if X has columns x
    and y. What is predicted for the fold left out gives the cut-off, and the regional shift: the residuals, kriged.

    From an `extent` the score is a probability. It is calibrated for unseen land on the folds left out, and for land
    among the training rows (with the shift) on rows that no learner saw. Where it is small, it falls with
    `river_height`, so that it ranks dry ground for a larger flood. If X has the factors of `NoRecord`, unscaled, it
    leans on that model as far as the labels bear it out: from points, the more so the fewer they are; and from an
    extent, only far from the training rows.

    Parameters
    ----------
    regional : bool
        Whether to use the shift, which needs x and y and an `extent`.
    extent : bool, optional
        Whether the labels come from a map of flooded and dry land. Flood points get no calibration, and no shift, since
        they cluster where people report them. By default, whether `X.attrs["record"]` is "extent", as `sample` sets it.
    background : DataFrame, optional
        Cells drawn evenly from the whole area. Their x and y say how far the shift must reach, and from points their
        factors set the cut-off. By default the dry rows stand in.
        `attrs["area_cells"]` may say how many cells the area has; otherwise the rows are taken to be few of them.
    random_state : int, optional
        The seed of the trees and the draws of rows. None acts as 0.
    elsewhere : bool
        Whether it is meant for another area. It then has no shift, and leans on `NoRecord` everywhere.

    Attributes
    ----------
    factors_ : list of str
        The factors used.
    cutoff_ : float
        The best score from which to call a cell flooded, chosen on the held-out folds. Use it as in
        `model.susceptibility(X) >= model.cutoff_`, since `predict` gives the likelier label, as all classifiers do.
    parameters_ : dict
        Whether the `regional` shift was used; and the `no_record_weight`, which is the most that `NoRecord` counts.
    rows_ : int
        How many of the rows the members were fitted to.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> fb.Recommended().fit(X, y).predict(X)[[0, 7]]
    array([1, 0])
    """

    def __init__(
        self,
        regional: bool = True,
        extent: bool | None = None,
        background: Table | None = None,
        random_state: Seed = None,
        elsewhere: bool = False,
    ) -> None:
        self.regional = regional
        self.extent = extent
        self.background = background
        self.random_state = random_state
        self.elsewhere = elsewhere

    @property
    def own_factors(self) -> tuple[str, ...]:
        """The terrain factors that it is made for."""
        return RECOMMENDED_FACTORS

    @property
    def has_spread(self) -> bool:
        """Always."""
        return True

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Choose factors, fit the members, and learn the shift, calibration and cut-off from held-out rows."""
        recorded = isinstance(X, pd.DataFrame) and X.attrs.get("record") == "extent"
        self.extent_ = recorded if self.extent is None else self.extent
        return super().fit(X, y)

    def predict_spread(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """The score, and the standard deviation of what the eight members say."""
        table = self._inputs(X)
        votes = self.members_(table)
        return self._combined(votes, table), self._unthinned(votes).std(axis=(0, 1))

    def _fit(self, table: pd.DataFrame, labels: np.ndarray) -> None:
        flooded, places = labels == 1, table[PLACE].to_numpy() if has_places(table) else None
        if min(flooded.sum(), (~flooded).sum()) < 2:
            raise ModelError("The recommended model needs two flooded and two dry samples at least. Give it more.")
        folds = inner_quarters(places, flooded)
        spare = self.extent_ and SPARED * np.bincount(flooded).min() >= FEWEST_SPARED
        rows = _thinned(flooded, SPARED * spare, np.random.default_rng(self._seed))
        self.rows_ = len(rows)
        self.odds_ = _odds(flooded) / _odds(flooded[rows])
        own = [name for name in MEMBER_FACTORS if name in self.factors_]
        local = self.regional and self.extent_ and not self.elsewhere
        self.brought_factors_ = 2 * len(own) >= len(MEMBER_FACTORS)
        if self.brought_factors_:
            own = [name for name in own if local or name != "aspect"]  # it only fits the record's outline to the DEM
            offered = [factor for name, factor in self.descriptions_.items() if name not in self.own_factors]
            self.factors_ = [*own, *helpful_factors(own, offered, table.iloc[rows], flooded[rows], folds[rows])]
        self.members_ = Members(table[self.factors_].iloc[rows], flooded[rows], folds[rows], self._seed)
        votes = np.average(self.members_(table), axis=0, weights=WEIGHTS)
        held_out = self._unthinned(votes[folds, np.arange(len(table))])
        fitted = self._unthinned(_pooled(votes))
        self.lattice_: Lattice | None = None
        if local and places is not None:
            held_out = self._fit_shift(table, flooded, folds, held_out, fitted)
            fitted = self._shifted(fitted, table)
        self.lean_ = self._lean(table, flooded, held_out) if can_score(table) else 0.0
        self.factors_ = list(dict.fromkeys([*self.factors_, *(NO_RECORD_FACTORS if self.lean_ else ())]))
        self.parameters_ = {"regional": self.lattice_ is not None, "no_record_weight": round(self.lean_, 2)}
        if self.extent_:
            self._calibrate(table, flooded, rows, held_out, fitted)
            self.cutoff_ = float(self.unseen_(np.array(probability_cutoff(flooded, held_out))))
        elif self.lean_:
            has_factors = set(self.factors_) <= set(getattr(self.background, "columns", ()))
            area = self._area(table, flooded) if has_factors else table[~flooded]
            area, at_floods = area.iloc[:: -(-len(area) // AREA_ROWS)], leant(held_out, table, self.lean_)[flooded]
            self.cutoff_ = points_cutoff(at_floods, self._score(area), area, self.lean_)
        else:
            self.cutoff_ = choose_cutoff(flooded, held_out, False)

    def _lean(self, table: pd.DataFrame, flooded: np.ndarray, held_out: np.ndarray) -> float:
        if self.extent_ and self.lattice_ is None:  # so it cannot tell how far a cell lies from the record
            return weight_elsewhere(table, flooded, held_out) if self.elsewhere else 0.0
        return weight_of(table, flooded, self.extent_)

    def _calibrate(
        self, table: pd.DataFrame, flooded: np.ndarray, rows: np.ndarray, held_out: np.ndarray, fitted: np.ndarray
    ) -> None:
        """The members know the land round their `rows` far better than any other, so each kind gets its own curve."""
        cells = getattr(self.background, "attrs", {}).get("area_cells", 1e9)
        spared = np.isin(np.arange(len(table)), rows, invert=True)
        self.unseen_ = self.recorded_ = Curve.for_unseen_land(held_out, flooded)
        if np.bincount(flooded[spared], minlength=2).min() >= FEWEST_SPARED:
            self.recorded_ = Curve.for_recorded_land(fitted, flooded, spared, cells)
        self.tail_ = Tail(self.recorded_(fitted), table[HEIGHT].to_numpy()) if HEIGHT in self.factors_ else None

    def _inputs(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(X, [*self.factors_, *(PLACE if self.lattice_ else [])])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self._combined(self.members_(table), table)

    def _combined(self, votes: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        probability = self._shifted(self._unthinned(_pooled(np.average(votes, axis=0, weights=WEIGHTS))), table)
        if not self.extent_:
            return leant(probability, table, self.lean_)
        seen = near = np.zeros(len(table))
        if self.lattice_:
            seen, near = (self.lattice_.at(own, table[PLACE].to_numpy()) for own in (self.seen_, self.near_))
        probability = seen * self.recorded_(probability) + (1 - seen) * self.unseen_(probability)
        if self.tail_:
            probability = self.tail_(probability, table[HEIGHT].to_numpy(), seen)
        return leant(probability, table, self.lean_ * np.round(1 - near, 9))

    def _shifted(self, probability: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        if self.lattice_ is None:
            return probability
        return self.lattice_.shifted(self.shift_, table[PLACE].to_numpy(), probability).clip(0, 1)

    def _unthinned(self, votes: np.ndarray) -> np.ndarray:
        """Probabilities at the true prevalence, from those learned after the commoner class was thinned."""
        return self.odds_ * votes / (self.odds_ * votes + (1 - votes))

    def _fit_shift(
        self, table: pd.DataFrame, flooded: np.ndarray, folds: np.ndarray, held_out: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """Learn the shift, and return the held-out predictions as the other folds would have shifted them.

        Unseen land needs the shift of the held-out residuals. In the training area the trees have learned part of it
        already, so there it comes from the residuals that remain.
        """
        places, area = table[PLACE].to_numpy(), self._area(table, flooded, PLACE)[PLACE]
        self.lattice_ = lattice = Lattice(np.vstack([places, area]))
        self.seen_ = seen = lattice.covered(places)
        self.near_ = lattice.near(places)
        self.shift_ = seen * lattice.krige(places, flooded, fitted)
        self.shift_ += (1 - seen) * lattice.krige(places, flooded, held_out)
        shifted = np.empty_like(held_out)
        for fold in np.unique(folds):
            inside = folds == fold
            shift = lattice.krige(places[~inside], flooded[~inside], held_out[~inside])
            shifted[inside] = lattice.shifted(shift, places[inside], held_out[inside])
        return shifted


def _pooled(votes: np.ndarray) -> np.ndarray:
    """The folds' probabilities as one, by the geometric mean of their odds."""
    wet, dry = (np.prod(own + 1e-12, axis=0) ** (1 / len(votes)) for own in (votes, 1 - votes))
    return wet / (wet + dry)


def _odds(flooded: np.ndarray) -> float:
    return float(flooded.sum() / (~flooded).sum())


def _thinned(flooded: np.ndarray, spared: float, random: np.random.Generator) -> np.ndarray:
    """At most `MOST_ROWS` rows, of which the rarer class has a tenth if it can. A share of each class is `spared`."""
    rare, common = sorted((random.permutation(np.flatnonzero(flooded == label)) for label in (True, False)), key=len)
    rare, common = (own[: len(own) - int(spared * len(own))] for own in (rare, common))
    rare = rare[: int(MOST_ROWS * max(len(rare) / (len(rare) + len(common)), 0.1))]
    return np.sort(np.concatenate([rare, common[: MOST_ROWS - len(rare)]]))
