"""Rises and return periods, as users write them. Study files are read with these, so nothing heavy is imported."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

from floodbook.messages import FloodbookError

Flood = TypeVar("Flood")

HIGHEST_RISE = 30
LONGEST_PERIOD = 100_000
_YEARS = re.compile(r"(?:(?:rp|t|h?q|1[ -]in)[ _-]?)?(-?\d*\.?\d+)[ _-]?(?:y|yrs?|years?)?", re.IGNORECASE)


def rise_metres(given: Any) -> float:
    """A rise that a flood could make, in metres."""
    if isinstance(given, bool) or not isinstance(given, Real) or not float(given) >= 0:
        raise FloodbookError(
            f"A rise is one number of metres above the recorded flood, such as 0.5, not {given!r:.40}."
        )
    if float(given) > HIGHEST_RISE:
        raise FloodbookError(
            f"A rise of {given:g} m is over the limit of {HIGHEST_RISE} m. Give the metres to add to the recorded "
            "flood, not centimetres or a water level."
        )
    return float(given)


def by_years(floods: Mapping[Any, Flood]) -> dict[float, Flood]:
    """Two or more floods by their return periods in years, the most frequent first.

    >>> by_years({"100-year": "large", 2.5: "small"})
    {2.5: 'small', 100.0: 'large'}
    """
    if not isinstance(floods, Mapping) or len(floods) < 2:
        raise FloodbookError(
            "Annual probabilities lie between two or more floods, each under its return period in years, as in "
            "{10: ..., 100: ...}. One flood alone can only be raised by some metres."
        )
    found: dict[float, Flood] = {}
    for key, flood in floods.items():
        if (years := _years(key)) in found:
            raise FloodbookError(f"The return period of {years:g} years is given twice. Keep one.")
        found[years] = flood
    return {years: found[years] for years in sorted(found)}


def _years(key: Any) -> float:
    written = _YEARS.fullmatch(str(key).strip())
    if not written:
        raise FloodbookError(
            f"'{key!s:.40}' is not a return period. Write the years as a plain number, such as 100 for the 1% flood."
        )
    years = float(written[1])
    if not 1 < years <= LONGEST_PERIOD:
        meant = f" If {years:g} is an annual probability, write {1 / years:g}." if 0 < years < 1 else ""
        raise FloodbookError(f"A return period is over 1 year and at most {LONGEST_PERIOD:,}, not {key!s:.40}.{meant}")
    return years
