"""The analytic hierarchy process (Saaty 1977): weights from judgements of one factor against another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from floodbook.messages import FloodbookError, suggest
from floodbook.models.base import Context
from floodbook.models.overlay import Overlay, is_rated, rated_factors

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
        raise FloodbookError("models.ahp.comparisons must list pairs, such as {hand: {slope: 3, twi: 1/2}}.")
    names = list(dict.fromkeys(name for first, row in comparisons.items() for name in (first, *row)))
    matrix = pd.DataFrame(np.where(np.eye(len(names)), 1, np.nan), names, names)
    for first, row in comparisons.items():
        for second, written in row.items():
            value, earlier = _judgement(first, second, written), matrix.loc[first, second]
            if abs(np.log(value / earlier)) > 0.05:  # 0.33 may stand for 1/3
                raise FloodbookError(
                    f"models.ahp: {first} against {second} is {written}, but must be {_written(earlier)}: a factor "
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
        raise FloodbookError(
            f"models.ahp: no judgement links these groups of factors: {'; '.join(map(', '.join, groups))}. "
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
        raise FloodbookError(f"models.ahp: {first} against {second} is '{written}'. Write a number from 1/9 to 9.")
    return value


def _written(value: float) -> str:
    return f"{value:.2g}" if value >= 1 else f"1/{1 / value:.2g}"


class Ahp(Overlay):
    """The overlay weighted by pairwise judgements: the default ones, or the user's, and never a mix.

    With the user's, it weighs exactly the factors judged, whatever screening kept.

    Parameters
    ----------
    comparisons : pairs, such as `{hand: {slope: 3, twi: 1/2}}` for "HAND matters 3 times as much as slope, and half as
        much as TWI". Pairs left out are derived by `complete`.
    matrix, order : or a whole matrix, as a list of rows, and the factor of each row.

    Attributes
    ----------
    matrix_ : the comparisons of the factors used.
    pairs_ : a row for each pair: `factor`, `against`, `times`, and its `source`: `given`, `derived` or `default`.
    priorities_ : their weights and consistency.
    """

    def __init__(
        self,
        context: Context,
        comparisons: Mapping[str, Mapping[str, Any]] | None = None,
        matrix: Sequence[Sequence[Any]] | None = None,
        order: Sequence[str] | None = None,
    ) -> None:
        self.context = context
        self.comparisons = comparisons
        self.matrix = matrix
        self.order = order

    def check_values(self) -> None:
        """Judge the user's matrix as it was written, so that screening can neither excuse it nor spoil it."""
        given = judgements(self._pairs())
        if not given.empty and not (found := priorities(given)).consistent:
            raise FloodbookError(
                f"models.ahp: the comparisons contradict one another (consistency ratio {found.consistency_ratio:.3f}; "
                f"the limit is {MOST_INCONSISTENT}). {found.conflict} Change it and run again."
            )

    def _factors(self) -> list[str]:
        judged = list(judgements(self._pairs()).index)
        if not judged:
            return super()._factors()
        lacking = set(judged) - set(self.context.factors) if self.context.elsewhere else set()
        if not (names := [name for name in judged if name not in self.context.barred | lacking]):
            raise FloodbookError(f"models.ahp: every judged factor ({', '.join(judged)}) is left out here. Judge more.")
        for name in names:
            self._check_factor(name)
        return names

    def _weights(self, names: list[str]) -> pd.Series:
        self.check_values()
        given = judgements(self._pairs())
        self.matrix_ = default_matrix(names) if given.empty else complete(given).loc[names, names]
        self.priorities_ = priorities(self.matrix_)
        pairs = list(combinations(names, 2))
        self.pairs_ = pd.DataFrame(pairs, columns=["factor", "against"]).assign(
            times=[self.matrix_.loc[pair] for pair in pairs],
            source="default" if given.empty else ["derived" if pd.isna(given.loc[pair]) else "given" for pair in pairs],
        )
        return self.priorities_.weights

    def _pairs(self) -> Mapping[str, Mapping[str, Any]]:
        if self.matrix is None and self.order is None:
            return self.comparisons or {}
        if self.comparisons:
            raise FloodbookError("models.ahp: give either `comparisons`, or `matrix` with `order`, but not both.")
        rows, order = np.array(self.matrix, object), np.array(self.order, object)
        if order.ndim != 1 or rows.shape != (len(set(map(str, order))),) * 2 or len(rows) != len(order):
            raise FloodbookError(
                "models.ahp: `order` must list each factor once, and `matrix` must have a row and a column for each."
            )
        return {first: dict(zip(order, row, strict=True)) for first, row in zip(order, rows, strict=True)}

    def _check_factor(self, name: str) -> None:
        if name not in self.context.factors:
            nearest = suggest(str(name), self.context.factors)
            raise FloodbookError(f"models.ahp: '{name}' is not one of this study's factors. {nearest}")
        if not is_rated(factor := self.context.factors[name]):
            setting = "`scores` for its classes" if factor.kind == "class" else "a `direction`"
            raise FloodbookError(
                f"models.ahp judges '{name}', but nothing says which of its values are flood-prone, so it cannot be "
                f"rated. If it is a layer of yours, give it {setting}; or take it out of the judgements."
            )


def describe_judgements(model: Ahp) -> list[str]:
    """Sentences on whatever a fitted model's weights rest on that the user did not give."""
    pairs, said = model.pairs_, []
    if (pairs["source"] == "default").any():
        said.append(
            "The AHP weights come from Floodbook's default judgements, which are not those of an expert on this area. "
            "Give your own in `models.ahp.comparisons`."
        )
    derived = pairs[pairs["source"] == "derived"]
    if len(derived):
        listed = [f"{row.factor} against {row.against} {_written(row.times)}" for row in derived.itertuples()]
        more = f"; and {len(listed) - MOST_LISTED} more in tables/ahp_pairs.csv" * (len(listed) > MOST_LISTED)
        said.append(
            f"You judged {len(pairs) - len(derived)} of AHP's {len(pairs)} pairs. The rest were derived from those, "
            f"which flatters the consistency ratio: {'; '.join(listed[:MOST_LISTED])}{more}."
        )
    if unjudged := [name for name in rated_factors(model.context) if name not in model.factors_]:
        said.append(f"AHP weighs only the factors that you judged, and so leaves out {', '.join(unjudged)}.")
    return said
