"""Rises and return periods, as users write them. Study files are read with these, so nothing heavy is imported."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, TypeVar

from floodbook.messages import FloodbookError

Flood = TypeVar("Flood")

LEAST_RISE, HIGHEST_RISE = 0.01, 30
LONGEST_PERIOD = 100_000
USUAL_PERIODS = (2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)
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


def distinct_rises(given: Sequence[float]) -> list[float]:
    """A study's rises in order. Each names a file, and the recorded flood has its own."""
    rises = sorted(map(rise_metres, given))
    if rises[0] < LEAST_RISE:
        raise FloodbookError(
            f"A rise of {rises[0]:g} m is the recorded flood itself, which is always mapped. Give {LEAST_RISE} m or "
            "more, with a decimal point and not a comma."
        )
    if twice := [low for low, high in pairwise(rises) if f"{low:g}" == f"{high:g}"]:
        raise FloodbookError(f"The rise of {twice[0]:g} m is given twice. Keep one.")
    return rises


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


def usual_periods(given: Sequence[float]) -> list[float]:
    """These return periods, and the round ones between them.

    >>> usual_periods([30, 200])
    [30, 50, 100, 200]
    """
    return sorted({*given, *(years for years in USUAL_PERIODS if min(given) < years < max(given))})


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
