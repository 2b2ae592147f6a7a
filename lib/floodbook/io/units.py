"""Units as people write them, and the quantities that Floodbook interprets, each with its unit and its range."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from floodbook.messages import FloodbookError

if TYPE_CHECKING:  # a run with nothing to do does not import it
    import numpy as np

_METRE = "(met(er|re|ro)s?|mètres?)"
_SIZES: dict[str, Mapping[str, float]] = {
    "length": {
        f"m|{_METRE}": 1,
        f"dm|deci{_METRE}": 0.1,
        f"cm|centi{_METRE}": 0.01,
        f"mm|milli{_METRE}|kg/m2": 0.001,  # a kilogram of water covers a square metre a millimetre deep
        f"km|kilo{_METRE}": 1000,
        "(us|intl|international)?(survey)?(ft|foot|feet)(us|intl|international)?": 0.3048,
        "in|inch(es)?": 0.0254,
    },
    "area": {f"m2|sq(uare)?(m|{_METRE})": 1e-6, "ha|hectares?": 0.01, f"km2|sq(uare)?(km|kilo{_METRE})": 1}
    | {"mi2|sq(uare)?mi(les?)?": 2.589988110336, "acres?": 0.0040468564224},
    "time": {"s|sec(ond)?s?": 1 / 3600, "min(ute)?s?": 1 / 60, "h|hrs?|hours?": 1, "d|days?|24h": 24}
    | {"a|y|yr|years?|annum": 8766},
    "discharge": {
        f"m3/s(ec)?|cumecs?|cms|cubic{_METRE}/second": 1,
        "cfs|cusecs?|ft3/s(ec)?|cubicfeet/second": 0.3048**3,
    }
    | {"l/s(ec)?": 0.001, "m3/h": 1 / 3600, "m3/d(ay)?": 1 / 86400, "ml/d(ay)?": 1 / 86.4},
    "temperature": {"(deg(rees?)?|o)?(c|celsius)": 1, "(deg(rees?)?)?(k|kelvin)": 1}
    | {"(deg(rees?)?|o)?(f|fahrenheit)": 5 / 9},
    "people": {"(people|persons?|pop|population|inhabitants|count)?(/(pixel|cell))?(?<=.)": 1},
    "cells": {"cells?|pixels?": 1},
    "ratio": {"|ndvi|index": 1},
}
"""Each dimension's units, as patterns, with their sizes in metres, km², hours, m³/s or °C."""
_DATUM = r"\s*\b(above|of water|water equiv|a\.?m?\.?s\.?l|a?od\b|ahd|nap|ngf|nhn|n[ag]vd|egm).*|(?<=^m)(am?sl|aod)$"
_NO_UNIT = {"", "-", "1", "none", "unknown", "unspecified", "undefined", "unitless", "dimensionless", "n/a"}


@dataclass(frozen=True)
class Unit:
    """A value v in this unit is `size` × v + `zero` in its dimension's first unit."""

    dimension: str
    size: float
    zero: float = 0
    hours: float | None = None
    """The period of a rate, such as 24 for mm/day."""


@cache
def parse_unit(text: str) -> Unit | None:
    """The unit that a text names, or None. A power of ten may come first, as in `0.1 mm` or `tenths of mm`.

    >>> parse_unit("0.1 mm").size, parse_unit("kg m-2 day-1").hours, parse_unit("furlongs")
    (0.0001, 24, None)
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").strip("()[] ")
    text = re.sub(r"^(tenths|1/10\b)( of( an?\b)?)?", "0.1", re.sub(_DATUM, "", text))
    text = re.sub(r"^(.*)/10(0*)$", r"0.\g<2>1\1", text)
    power, rest = re.fullmatch(r"(0\.0*1|1e-?\d\d?|10*)?(.*)", text, flags=re.DOTALL).groups()  # type: ignore[union-attr]
    rest = re.sub(r"[ .]([a-z]+)[*^]*-(\d)", r"/\1\2", rest.replace(" per ", "/"))
    rest = re.sub(r"[\s_°*^()-]|(?<=[a-z])1$|\.", "", rest)
    amount, _, per = rest.rpartition("/")
    unit, top, bottom = _simple(rest), _simple(amount), _simple(per)
    if not unit and top and bottom:
        if (top.dimension, bottom.dimension) == ("length", "time"):
            unit = replace(top, hours=bottom.size)
        elif top.dimension in ("people", "ratio") and bottom.dimension == "area":
            unit = Unit("density", 1 / bottom.size)
    return unit and replace(unit, size=unit.size * float(power or 1))


def _simple(text: str) -> Unit | None:
    for dimension, sizes in _SIZES.items():
        for pattern, size in sizes.items():
            if re.fullmatch(pattern, text):
                return Unit(dimension, size, -273.15 if "kelvin" in pattern else -160 / 9 if "fahr" in pattern else 0)
    return None


def tagged_unit(tag: str | None) -> str:
    """A file's tag, or "" if it only says that there is no unit."""
    return "" if (tag or "").strip().casefold() in _NO_UNIT else str(tag).strip()


@dataclass(frozen=True)
class Quantity:
    """Something measured: the unit that Floodbook works in, and the values that it can have in that unit."""

    name: str
    unit: str
    low: float = -math.inf
    high: float = math.inf
    example: str = "UNIT"
    """Another unit that it often comes in, for messages."""
    usual: tuple[float, float] = (-math.inf, math.inf)
    """Where no unit is stated, the mean of the values other than 0 must lie here, or another unit is suspected."""
    hours: float | None = None
    """The period that an amount covers, so that a day's rain may be given in mm/day."""
    assumed: str | None = ""
    """The unit of values that state none, if it is not `unit`. None if they must state one."""
    factor_only: bool = False
    """Whether only the models see it, so that values in a unit that cannot be converted may keep that unit."""
    strays: float = 0
    """The share of values that may be out of range, as a sensor's errors are, and count as missing."""
    zero_is_plain: bool = False
    """Whether 0 is so everyday a value that it is never suspected of being a fill."""

    def conversion(self, stated: str) -> tuple[float, float, bool] | None:
        """The scale and offset from a unit to this one, and whether to multiply by a pixel's km² too; or None."""
        own, other = parse_unit(self.unit), parse_unit(stated)
        if stated == self.unit:
            return 1, 0, False
        if not (own and other) or other.hours not in (None, own.hours, self.hours):
            return None
        by_area = (other.dimension, own.dimension) in (("cells", "area"), ("density", "people"))
        if other.dimension != own.dimension and not by_area:
            return None
        return other.size / own.size, (other.zero - own.zero) / own.size, by_area

    def as_stated(self, stated: str) -> "Quantity":
        """This quantity, or else a factor that keeps the stated unit and has no range."""
        if not (self.factor_only and stated):
            return self
        return self if self.unit and self.conversion(stated) else replace(ANY, unit=stated)

    def need_conversion(self, stated: str, what: str, setting: str) -> tuple[float, float, bool]:
        """As `conversion`, for the values of `what`; a refusal names the `setting` that gives their unit."""
        if not stated and self.assumed is None:
            raise FloodbookError(f"{what} may give {self.name} in {self.unit} or in another unit. {self.ask(setting)}.")
        if found := self.conversion(stated or self.assumed or self.unit):
            return found
        raise FloodbookError(
            f"{what} is in '{stated or self.assumed}', which Floodbook cannot convert to {self.name} in {self.unit}. "
            f"{self.ask(setting)}, or convert it."
        )

    def ask(self, setting: str) -> str:
        """The request for a unit, given a setting such as `dem.units: UNIT`.

        >>> HEIGHT.ask("dem.units: UNIT")
        'Give its unit, as in `dem.units: ft`'
        """
        return f"Give its unit, as in `{self.example.join(setting.rsplit('UNIT', 1))}`"

    def label(self, stated: str) -> str:
        """What legends call the unit, once values are converted from the stated one."""
        unit = parse_unit(stated)
        if not stated or self.conversion(stated) == (1, 0, False):
            return stated
        return "" if self is NDVI else self.unit + "/year" * bool(unit and unit.hours)

    def impossible(self, values: "np.ndarray") -> "np.ndarray":
        """Where values are out of range, by more than a model's rounding."""
        slack = 1e-6 * min(self.high - self.low, 10_000)
        return (values < self.low - slack) | (values > self.high + slack)

    @property
    def span(self) -> str:
        """The range, for a message."""
        return (
            f"{self.name} runs from {self.low:,g} to {self.high:,.0f} {self.unit if self is not NDVI else ''}".strip()
        )


ANY = Quantity("a measurement", "", factor_only=True)
HEIGHT = Quantity("height", "m", -500, 9000, "ft")
HAND = Quantity("HAND", "m", -500, 5000, "ft", usual=(-math.inf, 1000), zero_is_plain=True)
UPSLOPE_AREA = Quantity("upslope area", "km²", 0, 7e6, "cells", zero_is_plain=True)
DEPTH = Quantity("flood depth", "m", -500, 300, "cm", usual=(-math.inf, 30), zero_is_plain=True)
POPULATION = Quantity("population", "people", 0, 5e7, "people/km2", zero_is_plain=True)
STORM = Quantity("a storm's depth", "mm", 0, 5000, "m", usual=(1, 1000))
PERIOD_RAIN = Quantity("a period's rain", "mm", 0, 2000, "in", zero_is_plain=True)
DISCHARGE = Quantity("discharge", "m³/s", 0, 400_000, "cfs", zero_is_plain=True)
TIME = Quantity("time from the start", "hours", 0, 100_000, "min", zero_is_plain=True)
CURVE_NUMBER = Quantity("a curve number", "", 0, 100, usual=(1, 100))

RAINFALL = Quantity("rainfall", "mm", 0, 27_000, "0.1 mm", hours=8766, factor_only=True)
TEMPERATURE = Quantity("temperature", "°C", -90, 70, "K", usual=(-math.inf, 45), factor_only=True)
SNOW = Quantity("snow", "cm", 0, 4000, "mm", hours=8766, factor_only=True)
NDVI = Quantity("NDVI", "NDVI", -1, 1, "0.0001", factor_only=True, strays=0.05)
FACTOR_QUANTITIES = {"temperature": TEMPERATURE, "snow": SNOW, "ndvi": NDVI}
FACTOR_QUANTITIES |= dict.fromkeys(["rainfall", "rain", "precipitation"], RAINFALL)
"""What a layer or station field of one of these names measures."""

DAILY_RAIN = Quantity("a day's precipitation", "mm", 0, 2000, "0.1 mm", usual=(0.8, 35), hours=24, zero_is_plain=True)
DAILY_SNOW = Quantity("a day's snow", "cm", 0, 300, "mm", usual=(0, 20), hours=24, zero_is_plain=True)
SNOW_DEPTH = Quantity("snow depth", "cm", 0, 1200, "mm", usual=(0, 120), zero_is_plain=True)
DAILY_TEMPERATURE = Quantity("air temperature", "°C", -90, 60, "°F", usual=(-math.inf, 33), zero_is_plain=True)


def factor_quantity(name: str, is_storm: bool = False) -> Quantity:
    """What a layer or station field measures."""
    return STORM if is_storm else FACTOR_QUANTITIES.get(name.casefold(), ANY)


def heading_unit(heading: str, quantity: Quantity) -> str:
    """The unit in a column's heading: in brackets, or as its last words. "" if it has none.

    >>> [heading_unit(heading, DAILY_RAIN) for heading in ("rain (24 h, in)", "rain_mm", "rain (2020)", "rain (pints)")]
    ['in', 'mm', '', 'pints']
    """
    groups = re.findall(r"[(\[]([^)\]]*)[)\]]", heading)
    bracketed = [part.strip() for group in groups for part in re.split("[,;]", group) if re.search(r"[^\W\d]", part)]
    endings = [heading[gap.end() :] for gap in re.finditer(r"^|[\s_,]+", heading) if not groups]
    fitting = [text for text in (*bracketed, *endings) if quantity.unit and text and _same_kind(text, quantity)]
    return next(iter(fitting or bracketed), "")


def _same_kind(text: str, quantity: Quantity) -> bool:
    own, other = parse_unit(quantity.unit), parse_unit(text)
    return bool(own and other and own.dimension == other.dimension)
