"""What land cover and soil do to rain: shares of cover, curve numbers and runoff."""

from collections.abc import Mapping, Sequence

import numpy as np

from floodbook.catalogue import look_up

SHARE_METRES = 300
ASSUMED_GROUP = 3


def share_reach(cell_size: float) -> int:
    """How many cells the square of `cover_share` reaches from its centre."""
    return max(round(SHARE_METRES / cell_size / 2), 1)


def cover_share(codes: np.ndarray, percents: Mapping[int, float], reach: int) -> np.ndarray:
    """The mean of each class's whole percentage over the classified cells of a square around each cell.

    `codes` has `reach` more cells on each side than the result.
    """
    values = look_up(codes, percents)
    totals, counts = (_square_sums(array, 2 * reach + 1) for array in (np.nan_to_num(values), ~np.isnan(values)))
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)


def curve_number(codes: np.ndarray, numbers: Mapping[int, Sequence[float]], groups: np.ndarray | None) -> np.ndarray:
    """Each cell's curve number, from its class's four `numbers` for the soil `groups` A to D, coded 1 to 4.

    A cell with no soil group counts as group C.
    """
    columns = [{code: row[group] for code, row in numbers.items()} for group in range(4)]
    values = look_up(codes, columns[ASSUMED_GROUP - 1])
    if groups is not None:
        for group, column in enumerate(columns, 1):
            values[groups == group] = look_up(codes[groups == group], column)
    return values


def effective_precipitation(storm_mm: np.ndarray | float, curve_number: np.ndarray) -> np.ndarray:
    """The runoff of a storm in mm, which is 0 until the soil has taken a fifth of its storage (USDA TR-55)."""
    storage = 25400 / curve_number - 254
    excess = np.maximum(storm_mm - 0.2 * storage, 0)
    return excess**2 / np.maximum(excess + storage, 1e-9)


def _square_sums(values: np.ndarray, side: int) -> np.ndarray:
    """The sum of whole numbers over each square that fits in the array; exact, so windows leave no seams."""
    sums = np.pad(values.astype(np.int64), (1, 0)).cumsum(axis=0).cumsum(axis=1)
    return sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
