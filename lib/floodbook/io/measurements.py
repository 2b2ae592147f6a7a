"""Measurements in their quantity's unit and range, and without the values that stand for missing data.

One rule finds such values, though no tag names them, in DEMs, layers and tables alike.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from floodbook.io.columns import numbers, plain
from floodbook.io.files import file_name, listing
from floodbook.io.sources import Source
from floodbook.io.units import Quantity, heading_unit
from floodbook.messages import FloodbookError, note, suggest

FILL_VALUES = (-999, -9999, -99999, -999999, -32767, -32768, -(2**31), 32767, 65535)
"""The commonest codes, which pass without remark."""
CODES = (
    *FILL_VALUES,
    *(-99, -99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99, -9998, -777, -7777, -888, -8888),
    *(99.99, 999.9, 999.99, 9999, 9999.9, 99999, 999999),
)
PIXEL_CODES = (*CODES, -3000, -128, 127, 255, 999, 2**31 - 1, 2**32 - 1)
MOST_FILLS = 3
"""More impossible values than this, other than codes, show a wrong unit."""
PATCH = 9
LEAST_GAP = 50
"""A negative value this far under all others, and further than their range, is a code whatever its digits."""


def find_fills(values: np.ndarray, codes: np.ndarray, quantity: Quantity, what: str, setting: str) -> np.ndarray:
    """Those of the `codes`, and of the `values`, that mean no data. `setting` gives the unit of `what`.

    A code does if the quantity cannot have it, or if it stands apart from the other values. Any other impossible
    value does if it stands apart, or is a patch of a negative amount; otherwise the unit is wrong, which is refused.
    """
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(found) > 3 and found[0] < 0 <= found[1] and found[1] - found[0] > max(found[-1] - found[1], LEAST_GAP):
        codes = np.append(codes, found[0])
    coded, impossible = np.isin(found, codes), quantity.impossible(found)
    others, wrong = found[~coded & ~impossible], impossible & ~coded

    def apart(value: float) -> bool:
        return stands_apart(value, counts[found == value].sum(), others)

    negative_patch = (found < 0) & (counts >= PATCH) & (quantity.low == 0) & bool(len(others))
    explained = wrong.sum() <= MOST_FILLS and all(map(apart, found[wrong & ~negative_patch]))
    if not explained and counts[wrong].sum() > quantity.strays * counts.sum():
        raise FloodbookError(
            f"{what} holds {listing(_extremes_first(found[wrong]), 3)}, but {quantity.span}. "
            f"{quantity.ask(setting)}; or, if that marks missing data, give it as `nodata`."
        )
    alone = (codes < 0) & (others >= 0).all()
    return np.append(codes[quantity.impossible(codes) | alone | list(map(apart, codes))], found[wrong])


def stands_apart(value: float, count: int, others: np.ndarray) -> bool:
    """Whether a value that occurs `count` times lies beyond the sorted, distinct others, and across a gap.

    The gap must be wider than their whole range, or for a patch of the value, clearly wider than their own gaps.
    """
    if not len(others) or (value == 255 and not others.any()):  # a mask of 0 and 255
        return False
    others, value = others.astype(float), float(value)
    gap, span = max(others[0] - value, value - others[-1]), others[-1] - others[0]
    step = np.diff(others[:11] if value < others[0] else others[-11:]).max(initial=0) or 1
    return bool(gap > max(span, 1) or (count >= PATCH and gap > max(3 * step, span / 100)))


def zero_stands_apart(values: np.ndarray, quantity: Quantity) -> bool:
    """Whether 0 looks like a fill, as it does beside rain of 1,200 to 1,440 mm."""
    count, others = int((values == 0).sum()), np.unique(values[(values != 0) & ~np.isnan(values)])
    enough = count >= PATCH or (count > 0 and len(others) >= 3)
    return not quantity.zero_is_plain and enough and stands_apart(0, count, others)


def zero_fills_edge(values: np.ndarray) -> bool:
    """Whether a solid patch of 0 reaches a raster's edge, and 0 is far commoner than 1 or -1."""
    zero = values == 0
    if zero.mean() < 0.01 or zero.sum() < 3 * max(np.sum(values == 1), np.sum(values == -1)):
        return False
    from scipy import ndimage

    solid = ndimage.binary_opening(zero, np.ones((3, 3)))
    edge = ndimage.binary_dilation(np.isnan(values), border_value=1)
    return ndimage.binary_propagation(solid & edge, mask=solid).mean() >= 0.01


def doubtful(value: float, values: np.ndarray, what: str) -> FloodbookError:
    """The refusal of a value that may be a measurement or a fill."""
    others = values[(values != value) & ~np.isnan(values)]
    return FloodbookError(
        f"{what} holds exactly {value:g} beside values of {others.min():,.5g} to {others.max():,.5g}, which looks like "
        f"a fill for missing data. If it is, give the file `nodata: {value:g}`; if it is measured, `nodata: -9999`."
    )


def note_fills(fills: np.ndarray, what: str) -> None:
    """Name the values that were found and dropped."""
    if len(fills):
        note(f"In {what}, values that cannot be measurements count as no data: {listing(_extremes_first(fills), 3)}.")


def check_usual(values: np.ndarray, quantity: Quantity, what: str, setting: str) -> None:
    """Refuse values that state no unit, and are possible but unlikely in the one assumed."""
    some = values[(values != 0) & ~np.isnan(values)]
    if some.size and not quantity.usual[0] <= some.mean(dtype=float) <= quantity.usual[1]:
        raise FloodbookError(
            f"{what} states no unit, and its mean (leaving out 0) of {some.mean(dtype=float):,.4g} is unlikely for "
            f"{quantity.name} in {quantity.unit}. {quantity.ask(setting)}, even if it is {quantity.unit}."
        )


def _extremes_first(values: np.ndarray) -> list[float]:
    return sorted(values.astype(float).tolist(), key=abs, reverse=True)


def without(values: np.ndarray, fills: np.ndarray, quantity: Quantity) -> np.ndarray:
    """A copy of the values, with NaN for fills and for all that is out of range."""
    missing = quantity.impossible(values) | np.isin(values, fills[~quantity.impossible(fills)])
    return np.where(missing, np.nan, np.clip(values, quantity.low, quantity.high))


def given_units(table: pd.DataFrame, source: Source, names: Iterable[str]) -> dict[str, str]:
    """The source's `units` by `plain` name, with one for every column under "". It may use headings or these names."""
    given, known = dict(source).get("units") or {}, [*table, *names]
    if isinstance(given, str):
        return {"": given}
    for key in given:
        if plain(key) not in map(plain, known):
            raise FloodbookError(
                f"The `units` of {file_name(source)} name '{key}', which it lacks. {suggest(key, known)}"
            )
    return {plain(key): unit for key, unit in given.items()}


def column_unit(heading: str, name: str, given: dict[str, str], quantity: Quantity) -> str:
    """A column's unit: as given under its heading or its name, or as given for all, or as its heading says."""
    return given.get(plain(heading)) or given.get(plain(name)) or given.get("") or heading_unit(heading, quantity)


def read_column(column: pd.Series, source: Source, quantity: Quantity, unit: str, setting: str = "") -> pd.Series:
    """A column that is in `unit` ("" if none is stated) as float64 in the quantity's unit, with NaN for gaps."""
    what, setting = f"'{column.name}' of {file_name(source)}", setting or f"units: {{{column.name}: UNIT}}"
    quantity, stored = quantity.as_stated(unit), numbers(column, source)
    scale, offset, _ = quantity.need_conversion(unit, what, setting)
    values = stored.mask((stored == source.nodata) | np.isinf(stored)).to_numpy() * scale + offset
    fills = find_fills(values, np.array(CODES) * scale + offset, quantity, what, setting)
    note_fills(np.setdiff1d(stored[np.isin(values, fills)], FILL_VALUES), what)
    values = without(values, fills, quantity)
    if source.nodata is None and zero_stands_apart(values, quantity):
        raise doubtful(0, values, what)
    if not unit:
        check_usual(values, quantity, what, setting)
    return pd.Series(values, column.index, name=column.name)
