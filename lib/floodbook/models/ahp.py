"""The analytic hierarchy process (Saaty 1977): weights from judgements of one factor against another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from floodbook.catalogue import meant_factor
from floodbook.messages import suggest
from floodbook.models.base import ModelError, Seed, Table
from floodbook.models.overlay import Directions, Overlay
from floodbook.models.ratings import Ratings

MOST_INCONSISTENT = 0.1
MOST_LISTED = 10
RANDOM_INDEX = {3: 0.58, 4: 0.90, 5: 1.12, 6: 1.24, 7: 1.32, 8: 1.41, 9: 1.45, 10: 1.49}
TIERS = {
    6: ["river_height"],
    5: ["gfi"],
    4: ["distance_to_river"],
    3: ["hand", "slope", "elevation", "flow_distance"],
    2: ["curve_number", "effective_precipitation", "rainfall", "river_density", "tpi", "land_cover", "soil_group"],
}
"""How much each factor matters by default; all others are in tier 1. Ontario's six are where its matrix has them."""


@dataclass(frozen=True, eq=False)
class Priorities:
    """What a comparison matrix gives."""

    weights: pd.Series
    eigenvalue: float
    consistency_index: float
    consistency_ratio: float
    conflict: str
    """A sentence that names the judgement most at odds with the others; empty where all agree."""

    @property
    def consistent(self) -> bool:
        """Whether the consistency ratio is within Saaty's limit of 0.1."""
        return self.consistency_ratio <= MOST_INCONSISTENT


def default_matrix(names: Iterable[str]) -> pd.DataFrame:
    """How many times more each row's factor matters than each column's: one more than the gap between their tiers."""
    names = list(names)
    tier_of = {name: tier for tier, members in TIERS.items() for name in members}
    tiers = np.array([tier_of.get(name, 1) for name in names], float)
    gaps = tiers[:, None] - tiers
    return pd.DataFrame((1 + np.abs(gaps)) ** np.sign(gaps), names, names)


def judgements(comparisons: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """The matrix of pairs such as `{"hand": {"slope": 3, "twi": "1/2"}}`, with NaN for the pairs not judged."""
    if not isinstance(comparisons, Mapping) or not all(isinstance(row, Mapping) for row in comparisons.values()):
        raise ModelError("AHP: `comparisons` must list pairs, such as {hand: {slope: 3, twi: 1/2}}.")
    names = list(dict.fromkeys(name for first, row in comparisons.items() for name in (first, *row)))
    matrix = pd.DataFrame(np.where(np.eye(len(names)), 1, np.nan), names, names)
    for first, row in comparisons.items():
        for second, written in row.items():
            value, earlier = _judgement(first, second, written), matrix.loc[first, second]
            if abs(np.log(value / earlier)) > 0.05:  # 0.33 may stand for 1/3
                raise ModelError(
                    f"AHP: {first} against {second} is {written}, but must be {_written(earlier)}: a factor "
                    "against itself is 1, and a pair taken the other way round is the reciprocal."
                )
            if np.isnan(earlier) or value > 1:
                matrix.loc[first, second], matrix.loc[second, first] = value, 1 / value
    return matrix


def complete(matrix: pd.DataFrame) -> pd.DataFrame:
    """Fill the pairs not judged with the ratios that the judgements imply, by logarithmic least squares.

    Judgements that fall into groups with none between them imply nothing of one group against another, and are refused.
    """
    judged = matrix.notna().to_numpy()
    count, group = connected_components(judged, directed=False)
    if count > 1:
        groups = [matrix.index[group == number].astype(str) for number in range(count)]
        raise ModelError(
            f"AHP: no judgement links these groups of factors: {'; '.join(map(', '.join, groups))}. "
            f"Judge one of each against one of another, such as {groups[0][0]} against {groups[1][0]}."
        )
    levels = np.linalg.solve(np.diag(judged.sum(axis=1)) - judged + 1, np.log(matrix.fillna(1).to_numpy()).sum(axis=1))
    return matrix.where(judged, np.exp(levels[:, None] - levels))


def priorities(matrix: pd.DataFrame) -> Priorities:
    """The principal eigenvector of a reciprocal matrix, and its consistency, however poor. NaN is a pair not judged.

    The random index is Saaty's up to ten factors, and Alonso and Lamata's (2006) fit beyond.
    """
    full, count = complete(matrix), len(matrix)
    values, vectors = np.linalg.eig(full.to_numpy(float))
    eigenvalue, vector = float(values.real.max()), vectors[:, values.real.argmax()].real
    weights = pd.Series(vector / vector.sum(), matrix.index)
    if count < 3 or eigenvalue - count < 1e-9:
        return Priorities(weights, eigenvalue, 0.0, 0.0, "")
    index = (eigenvalue - count) / (count - 1)
    random_index = RANDOM_INDEX.get(count, (1.7699 * count - 4.3513) / (count - 1))
    return Priorities(weights, eigenvalue, index, index / random_index, _conflict(full, matrix.notna().to_numpy()))


def _conflict(matrix: pd.DataFrame, judged: np.ndarray) -> str:
    """Compare each judgement with the mean of the paths through a third factor. Of equals, name the strongest."""
    direct, count = np.log(matrix.to_numpy(float)), len(matrix)
    totals = direct.sum(axis=1)
    indirect = (totals[:, None] - totals - 2 * direct) / (count - 2)
    gaps = np.where(judged, np.abs(direct - indirect) + 1e-6 * direct, -np.inf)
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    implied = np.clip(np.exp(indirect[row, column]), 1 / 9, 9)
    return (
        f"The judgement that conflicts most is {matrix.index[row]} against {matrix.index[column]}: it is "
        f"{_written(matrix.iloc[row, column])}, where the others imply about {_written(implied)}."
    )


def _judgement(first: str, second: str, written: Any) -> float:
    try:
        value = float(Fraction(str(written).replace(" ", "")))
    except (ValueError, ZeroDivisionError):
        value = np.nan
    if not 0.11 <= value <= 9:
        raise ModelError(f"AHP: {first} against {second} is '{written}'. Write a number from 1/9 to 9.")
    return value


def _written(value: float) -> str:
    return f"{value:.2g}" if value >= 1 else f"1/{1 / value:.2g}"


class AHP(Overlay):
    """An overlay weighted by pairwise judgements: the analytic hierarchy process (Saaty 1977).

    Each factor is ranked by `ratings`, or else 1 to 5 in natural-breaks classes. The score is the weighted sum of the
    ranks, from 0 at the lowest sum that they allow to 1 at the highest. It needs no y.

    Give one of `comparisons`, `matrix` and `weights`, and exactly those factors are weighed; or none, for Floodbook's
    default judgements of every factor. Judgements with a consistency ratio over 0.1 are refused.

    Parameters
    ----------
    comparisons : dict, optional
        Pairs, such as `{"hand": {"slope": 3, "twi": "1/2"}}` for "HAND matters 3 times as much as slope, and half as
        much as TWI". Pairs left out are derived from those given.
    matrix : DataFrame or list of lists, optional
        How many times more each row's factor matters than each column's, from 1/9 to 9, as from `read_judgements`.
    order : list of str, optional
        The factor of each row, where `matrix` is not a DataFrame.
    weights : dict, optional
        Each factor's weight, on any scale, such as `{"hand": 60, "slope": 40}`.
    ratings : dict, optional
        Your own classes and ranks, by factor: `{"slope": {"breaks": [2, 5], "ranks": [5, 3, 1]}}`, where a value on a
        break is in the class above it; `{"soil": {"ranks": {"clay": 5, "sand": 1}}}`, by code or name; or
        `{"zone": "as_is"}` for values that are ranks already. Higher is more flood-prone.
    directions : dict or "learn", optional
        For any factor, whether flooding grows likelier as it is "rising" or "falling", or a score for each of its
        classes: `{"ndvi": "falling", "soil": {1: 5, 2: 1}}`. These overrule what the factors' attributes and names
        tell. "learn" takes any that are unknown from `y`. So does None, with a note, if all are, as in a bare array.
    skip_absent : bool
        Whether to go without a judged or rated factor that X lacks, instead of refusing.
    background : DataFrame, optional
        Unlabelled cells drawn evenly from the whole area, with the columns of X and on their scale. Without it, the
        dry training rows stand for the area.
    random_state : int, optional
        The seed of the draws that fill gaps. None acts as 0.

    Attributes
    ----------
    weights_ : Series
        The weight of each factor used. They sum to 1.
    table_ : DataFrame
        A row for each class: `factor`, `class`, `rank`, that as a `rating` from 0 to 1, and `area_share`.
    left_out_ : list of str
        The factors that have no ranks, direction or class scores.
    matrix_ : DataFrame
        The comparisons of the factors used.
    pairs_ : DataFrame
        A row for each pair: `factor`, `against`, `times`, and its `source`: `given`, `derived` or `default`.
    priorities_ : Priorities
        The matrix's `eigenvalue`, `consistency_index` and `consistency_ratio`.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> fb.AHP({"hand": {"slope": 3}}).fit(X).weights_.round(2).to_dict()
    {'hand': 0.75, 'slope': 0.25}
    >>> ratings = {"hand": {"breaks": [2, 10], "ranks": [5, 3, 1]}, "slope": {"breaks": [5], "ranks": [5, 1]}}
    >>> fb.AHP(weights={"HAND": 60, "Slope": 40}, ratings=ratings).fit(X).susceptibility(X).round(2)
    array([1. , 1. , 0.7, 0.3, 0.7, 0. , 0. , 0. ])
    """

    def __init__(
        self,
        comparisons: Mapping[str, Mapping[str, Any]] | None = None,
        *,
        matrix: pd.DataFrame | Sequence[Sequence[Any]] | None = None,
        order: Sequence[str] | None = None,
        weights: Mapping[str, float] | None = None,
        ratings: Ratings | None = None,
        directions: Directions | None = None,
        skip_absent: bool = False,
        background: Table | None = None,
        random_state: Seed = None,
    ) -> None:
        self.comparisons = comparisons
        self.matrix = matrix
        self.order = order
        self.weights = weights
        self.ratings = ratings
        self.directions = directions
        self.skip_absent = skip_absent
        self.background = background
        self.random_state = random_state

    @property
    def own_factors(self) -> tuple[str, ...]:
        """The factors that the user judged."""
        return tuple(self._given().index)

    def check_parameters(self) -> None:
        """Judge the user's matrix as it was written, so that screening can neither excuse it nor spoil it."""
        given = self._given()
        if not given.empty and not (found := priorities(given)).consistent:
            raise ModelError(
                f"AHP: the comparisons contradict one another (consistency ratio {found.consistency_ratio:.3f}; "
                f"the limit is {MOST_INCONSISTENT}). {found.conflict} Change it and run again."
            )

    def _factors(self) -> list[str]:
        if not (judged := list(self._matched().index)):
            return super()._factors()
        if not (names := [name for name in judged if name in self.descriptions_ or not self.skip_absent]):
            raise ModelError(f"AHP: every judged factor ({', '.join(judged)}) is left out here. Judge more.")
        for name in names:
            self._check_factor(name)
        return names

    def _weights(self, area: pd.DataFrame) -> pd.Series:
        given, names = self._matched(), self.factors_
        self.matrix_ = default_matrix(names) if given.empty else complete(given).loc[names, names]
        self.priorities_ = priorities(self.matrix_)
        pairs = list(combinations(names, 2))
        self.pairs_ = pd.DataFrame(pairs, columns=["factor", "against"]).assign(
            times=[self.matrix_.loc[pair] for pair in pairs],
            source="default" if given.empty else ["derived" if pd.isna(given.loc[pair]) else "given" for pair in pairs],
        )
        return self.priorities_.weights

    def _given(self) -> pd.DataFrame:
        """The user's judgements as a matrix, with NaN for the pairs not judged. It is empty if there are none."""
        whole = self.matrix is not None or self.order is not None
        if bool(self.comparisons) + whole + (self.weights is not None) > 1:
            raise ModelError("AHP: give `comparisons`, or `matrix` with `order`, or `weights`, but only one of them.")
        if self.weights is not None:
            return _ratios(self.weights)
        return judgements(_pairs(self.matrix, self.order) if whole else self.comparisons or {})

    def _matched(self) -> pd.DataFrame:
        """The judgements, with the factors spelt as the table spells them."""
        given = self._given()
        names = pd.Index([meant_factor(str(name), self.descriptions_) or name for name in given.index])
        if names.has_duplicates:
            raise ModelError(f"AHP: {names[names.duplicated()][0]} is judged under two names. Keep one.")
        return given.set_axis(names).set_axis(names, axis=1)

    def _check_factor(self, name: str) -> None:
        if name not in self.descriptions_:
            raise ModelError(f"AHP: '{name}' is not one of the factors. {suggest(str(name), self.descriptions_)}")
        if name in self.left_out_:
            setting = "`scores` for its classes" if self.descriptions_[name].kind == "class" else "a `direction`"
            raise ModelError(
                f"AHP judges '{name}', but nothing says which of its values are flood-prone, so it cannot be rated. "
                f"Give it ranks under `ratings` or, if it is a layer of yours, {setting}; or take it out of the "
                "judgements."
            )


def _pairs(matrix: Any, order: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    if isinstance(matrix, pd.DataFrame) and set(matrix.index) == set(matrix.columns):
        pairs = matrix.to_dict("index")
        return {first: {name: row[name] for name in pairs if pd.notna(row[name])} for first, row in pairs.items()}
    rows, names = np.array(matrix, object), np.array(order, object)
    if names.ndim != 1 or rows.shape != (len(set(map(str, names))),) * 2 or len(rows) != len(names):
        raise ModelError("AHP: `order` must list each factor once, and `matrix` must have a row and a column for each.")
    return {first: dict(zip(names, row, strict=True)) for first, row in zip(names, rows, strict=True)}


def _ratios(weights: Mapping[str, float]) -> pd.DataFrame:
    """The consistent matrix that has these weights, without the factors of no weight."""
    written = pd.Series(weights if isinstance(weights, Mapping | pd.Series) else {}).astype(str)
    in_percent = written.str.endswith("%").all()
    sizes = pd.to_numeric(written.str.rstrip("% ") if in_percent else written, errors="coerce")
    if not (sizes.between(0, np.inf, "left").all() and sizes.any()):
        raise ModelError("AHP: `weights` must give each factor a number from 0 up, such as {'hand': 60, 'slope': 40}.")
    sizes = sizes[sizes > 0]
    return pd.DataFrame(np.divide.outer(sizes.to_numpy(), sizes.to_numpy()), sizes.index, sizes.index)


def describe_judgements(model: AHP) -> list[str]:
    """Sentences on whatever a fitted model's weights rest on that the user did not give."""
    pairs, said = model.pairs_, []
    if (pairs["source"] == "default").any():
        said.append(
            "The AHP weights come from Floodbook's default judgements, which are not those of an expert on this area. "
            "Give your own as `models.ahp.matrix`, `comparisons` or `weights`."
        )
    given, defaults = pairs[pairs["source"] == "given"], default_matrix(model.factors_)
    same = sum(np.isclose(row.times, defaults.loc[row.factor, row.against]) for row in given.itertuples())
    if model.comparisons and same:
        said.append(f"The study's AHP judgements repeat Floodbook's defaults in {same} of {len(given)} pairs.")
    derived = pairs[pairs["source"] == "derived"]
    if len(derived):
        listed = [f"{row.factor} against {row.against} {_written(row.times)}" for row in derived.itertuples()]
        more = f"; and {len(listed) - MOST_LISTED} more in tables/ahp_pairs.csv" * (len(listed) > MOST_LISTED)
        said.append(
            f"You judged {len(pairs) - len(derived)} of AHP's {len(pairs)} pairs. The rest were derived from those, "
            f"which flatters the consistency ratio: {'; '.join(listed[:MOST_LISTED])}{more}."
        )
    if unjudged := [name for name in model.descriptions_ if name not in (*model.factors_, *model.left_out_)]:
        said.append(f"AHP weighs only the factors that you judged, and so leaves out {', '.join(unjudged)}.")
    return said
