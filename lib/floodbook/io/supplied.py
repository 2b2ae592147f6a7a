"""A user's layer under a built-in factor's name: which unit it is in, and whether it still runs the same way."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floodbook.catalogue import FACTORS, MOST_RANKS, RANK, SCORE, Factor
from floodbook.io.files import file_name, listing
from floodbook.io.sources import LandCover
from floodbook.io.units import ANY, CURVE_NUMBER, HEIGHT, UPSLOPE_AREA, Quantity, factor_quantity
from floodbook.messages import FloodbookError

LEAST_PIXELS = 400
"""With fewer, having few values shows nothing."""
STRETCHES = (5, 9, 10, 100, 255)
OWN_SCALE = ("ndvi", "hillshade", "forest_cover", "impervious_cover", *(name for name in FACTORS if "position" in name))
"""Factors that run between round numbers as they are."""
STEPPED = ("curve_number", "effective_precipitation", "rainfall", "channel_width", "valley_depth")
"""Factors that may have only a few values as they are."""
SMALL = ("river_density", "main_river_density", "upslope_area")
"""Factors that may stay under 1 as they are."""
EITHER_SIGN = ("plan_curvature", "profile_curvature")
"""Factors whose sign differs from one GIS to the next."""
CHECKED = (*FACTORS, "ndvi", "rainfall")

Convert = Callable[[np.ndarray], np.ndarray]
ANGLES: dict[str, tuple[float, Convert]] = {
    "°|deg(rees?)?": (360, np.asarray),
    "rad(ians?)?": (2 * np.pi, np.degrees),
    "%|pct|per ?cent(age| rise)?": (1e6, lambda values: np.degrees(np.arctan(values / 100))),
    "m/m|ratio|gradient|tan(gent)?": (1e4, lambda values: np.degrees(np.arctan(values))),
}
"""The units of a slope, each with its greatest value and the way to degrees."""
LENGTH = Quantity("a length", "m", -1e7, 1e7, "ft", zero_is_plain=True)


class Reading(NamedTuple):
    """How to read a layer: as this factor, in this quantity, and through `convert`."""

    source: LandCover
    factor: Factor
    quantity: Quantity
    convert: Convert = np.asarray


def rescaling(name: str, values: np.ndarray) -> str:
    """`RANK` or `SCORE` if a sample of a factor's values looks reclassified or stretched, and else "".

    >>> [rescaling("slope", np.array(values)) for values in ([1, 2, 5], [0, 0.3, 1], [0, 0.3, 41])]
    ['rank', 'rescaled', '']
    """
    found = np.unique(values[~np.isnan(values)])
    if found.size < 2:
        return ""
    whole, low, high = not (found % 1).any(), found[0], found[-1]
    few = found.size <= MOST_RANKS and values.size >= LEAST_PIXELS and name not in (*OWN_SCALE, *STEPPED)
    if whole and (few or 0 <= low < high <= MOST_RANKS):
        return RANK
    within_one = low >= 0 and 0.99 * (name in SMALL) <= high <= 1.001
    stretched = within_one or (low in (0, 1) and np.isclose(high, STRETCHES, 1e-5).any())
    return SCORE if (few or stretched) and name not in OWN_SCALE else ""


def reading_of(source: LandCover, factor: Factor, values: np.ndarray, tag: str, convert: bool, ask: bool) -> Reading:
    """How to read a layer that has a built-in factor's name, from a sample of its stored `values` and its unit's `tag`.

    It has that factor's unit only if it states one that converts, and its direction only if it is not rescaled. With
    `ask`, a rescaled one must then state its own.
    """
    own = replace(factor, unit="", kind="continuous", direction=source.direction, logarithmic=False)
    scale = "" if source.unit else rescaling(factor.name, values)
    if factor.name not in FACTORS and (source.kind == "class" or not scale):
        return Reading(source, factor, factor_quantity(factor.name))
    if source.kind == "class" or source.scores or not values.size:
        return Reading(source, replace(own, kind="class"), ANY)
    if scale:
        if ask and factor.direction and not source.direction:
            raise unknown_direction(factor.name, file_name(source), values)
        kind = source.kind or ("class" if scale == RANK else "continuous")
        return Reading(source.model_copy(update={"kind": kind}), replace(own, unit=scale), ANY)
    source, stated = source.model_copy(update={"kind": "continuous"}), source.unit or tag
    factor = replace(factor, unit="", direction=source.direction if factor.name in EITHER_SIGN else factor.direction)
    if not convert:
        return Reading(source, replace(factor, unit=stated), ANY)
    if factor.kind == "circular" and not stated:
        stated = "radians" if np.nanmax(values) <= 2.001 * np.pi else "°"
    if FACTORS[factor.name].unit == "°":
        return _angles(source, factor, stated)
    if factor.name == "upslope_area" and not stated:
        source = source.model_copy(update={"unit": (stated := _area_unit(source, values))})
    quantity = {"elevation": HEIGHT, "upslope_area": UPSLOPE_AREA, "curve_number": CURVE_NUMBER}.get(
        factor.name, LENGTH if FACTORS[factor.name].unit == "m" and factor.name != "spi" else ANY
    )
    return Reading(source, replace(factor, unit=stated and (quantity.unit or stated)), quantity)


def unknown_direction(name: str, file: str, values: np.ndarray) -> FloodbookError:
    """The refusal of ranks or scores that may run either way."""
    found = np.unique(values[~np.isnan(values)]).tolist()
    held = listing(found) if len(found) <= MOST_RANKS else f"{found[0]:.3g} to {found[-1]:.3g}"
    return FloodbookError(
        f"{file} holds {held}, which looks like ranks or scores, and not {name} as measured. If so, give it "
        "`direction: rising` where its high values are the flood-prone ones, or else `direction: falling`. "
        "If it is measured, give its `unit`."
    )


def angle_unit(text: str) -> tuple[float, Convert] | None:
    """The entry of `ANGLES` for a unit."""
    return next((entry for pattern, entry in ANGLES.items() if re.fullmatch(pattern, text.casefold().strip())), None)


def _angles(source: LandCover, factor: Factor, stated: str) -> Reading:
    if found := angle_unit(stated or "°"):
        low, high = (-1, found[0]) if factor.kind == "circular" else (0, found[0] / 4)
        quantity = Quantity(factor.name, stated or "°", low, high, "percent", zero_is_plain=True)
        return Reading(
            source,
            replace(factor, unit=stated and "°"),
            quantity,
            lambda values: np.where(values < 0, -1, found[1](values)),
        )
    raise FloodbookError(
        f"{file_name(source)} is in '{stated}', which is no unit of {factor.name}. Set its `unit` to degrees, percent, "
        "radians or m/m."
    )


def _area_unit(source: LandCover, values: np.ndarray) -> str:
    """Most cells drain only a few others, so the median tells a count of cells from km²."""
    values = values[values >= 0]
    if values.size and np.median(values) < 100 and not (values % 1).any():
        return "cells"
    if values.size and 0 < values.min() <= np.median(values) < 0.2:
        return "km²"
    raise FloodbookError(f"{file_name(source)} may count cells, m² or km². {UPSLOPE_AREA.ask('unit: UNIT')}.")
