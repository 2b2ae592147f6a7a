"""The user's own classes of a factor and their ranks, matched to a table's factors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from floodbook.breaks import AS_IS, rating_fault
from floodbook.catalogue import MOST_RANKS, RANK, SCORE, Factor, bracketed, meant_factor
from floodbook.messages import note, suggest
from floodbook.models.base import AreaClassifier, ModelError, Table, known, to_floats
from floodbook.models.encoding import COMPASS, Bins, Codes, Compass, Ranges, codes

Ratings = Mapping[str, Mapping[str, Any] | str]

TOP_RANK = 20
"""A factor with more values than this is not one of ranks."""
LOPSIDED = 0.95
"""Breaks that leave this share of the area in one class are likely in another unit."""
UNITS = {
    "degrees": r"°|º|deg(rees?)?",
    "percent": r"%|per ?cent(age| rise)?",
    "radians": r"rad(ians?)?",
    "m": r"m|met(re|er)s?|m ?a\.?s\.?l\.?",
    "km": r"km|kilomet(re|er)s?",
    "cm": r"cm",
    "mm": r"mm",
    "feet": r"ft|feet",
    "inches": r"in|inch(es)?",
    "miles": r"mi(les)?",
    "km²": r"km[2²]|sq\.? ?km",
    "m²": r"m[2²]",
    "cells": r"cells|pixels",
    "km/km²": r"km ?/ ?km[2²]",
    "m/km²": r"m ?/ ?km[2²]",
}
POINTS = dict(zip(("n", "ne", "e", "se", "s", "sw", "w", "nw"), map(str.lower, COMPASS[1:]), strict=True))


@dataclass(frozen=True, eq=False)
class Rating:
    """A factor's `breaks` and `ranks`, as the user gave them."""

    breaks: Any = None
    ranks: Any = None

    def bins(self, factor: Factor, values: np.ndarray) -> Bins:
        """Its classes, for a factor that has these values in the area."""
        if self.breaks is None:
            if factor.kind == "circular" and self.ranks != AS_IS:
                return Compass()
            found = np.unique(values[np.isfinite(values)])
            if factor.kind != "class" and (len(found) > max(TOP_RANK, len(self.ranks)) or (found % 1).any()):
                raise ModelError(
                    f"`ratings`: {factor.name} holds measurements, from {found[0]:.4g} to {found[-1]:.4g}, so it needs "
                    "`breaks` and a list of `ranks`. If it is a layer of codes or ranks, give it `kind: class`."
                )
            own = [] if factor.labels == Factor.named(factor.name).labels else list(factor.labels)
            return codes(factor, np.append(found, own).astype(np.float32))
        if factor.kind == "class":
            raise ModelError(
                f"`ratings`: {factor.name} holds classes, so it takes no `breaks`. Give `ranks` by code or name, such "
                "as {11: 5, 41: 1}."
            )
        if _is_reclassified(factor, values[np.isfinite(values)], max(self.breaks)):
            raise ModelError(
                f"`ratings`: {factor.name} holds {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, which look like "
                "ranks or scores, and not the measurements that its `breaks` are for. Rate ranks `as_is`, or by value, "
                "as in `ranks: {1: 5, 2: 3}`; or if it is measured, give its `unit`."
            )
        return Ranges(np.array(self.breaks, float))

    def ranked(self, factor: Factor, values: np.ndarray) -> tuple[Bins, np.ndarray, np.ndarray]:
        """Its classes, the rank of each, and all the ranks given, which may be of classes that the area lacks."""
        bins = self.bins(factor, values)
        if isinstance(self.ranks, str):
            return _as_they_are(factor, bins)
        if not isinstance(self.ranks, Mapping):
            return bins, np.array(self.ranks, float), np.array(self.ranks, float)
        given = {_key(name, bins): float(rank) for name, rank in self.ranks.items()}
        if len(given) < len(self.ranks):
            raise ModelError(f"`ratings`: {factor.name} ranks one class under two spellings. Keep one.")
        named = {_key(label, bins) for label in bins.labels}
        by_code = {int(key): rank for key, rank in given.items() if re.fullmatch(r"-?\d+", key) and key not in named}
        if isinstance(bins, Codes):  # a code that is rare, or only in another area, keeps its rank
            bins = codes(factor, np.append(bins.codes, list(by_code)).astype(np.float32))
        numbers: Any = bins.codes.astype(int) if isinstance(bins, Codes) else bins.labels
        classes = list(zip(numbers, bins.labels, strict=True))
        ranks = np.array([given.get(_key(name, bins), by_code.get(code, np.nan)) for code, name in classes])
        if lacking := list(compress(classes, np.isnan(ranks))):
            names = ", ".join(name if str(code) == name else f"{name} ({code})" for code, name in lacking)
            raise ModelError(f"`ratings`: {factor.name} has classes with no rank: {names}. Add them to its `ranks`.")
        return bins, ranks, np.array(list(given.values()))


def _read(ratings: Ratings | None) -> dict[str, Rating]:
    """Each factor's rating, once its form is checked."""
    if not isinstance(ratings or {}, Mapping):
        raise ModelError("`ratings` must be given by factor, such as {'slope': {'breaks': [5], 'ranks': [2, 1]}}.")
    read = {}
    for name, given in (ratings or {}).items():
        parts = dict(given) if isinstance(given, Mapping) else {"ranks": given}
        if unknown := [key for key in parts if key not in ("breaks", "ranks")]:
            raise ModelError(f"`ratings`: {name} has '{unknown[0]}', where it takes `breaks` and `ranks`.")
        if fault := rating_fault(parts.get("breaks"), parts.get("ranks")):
            raise ModelError(f"`ratings`: {name}: {fault}")
        read[name] = Rating(**parts)
    return read


def check_ratings(ratings: Ratings, factors: Mapping[Any, Any]) -> None:
    """Refuse, before any model is fitted, the ratings that do not fit these rasters."""
    for written, rating in _read(ratings).items():
        if name := meant_factor(str(written), factors):
            factor = Factor.named(name, factors[name].attrs)
            _check_unit(str(written), factor)
            (rating.bins if rating.ranks is None else rating.ranked)(factor, known(np.ravel(factors[name])))


def _check_unit(written: str, factor: Factor) -> None:
    """Refuse a name such as "Slope (%)" for a factor in degrees."""
    stated, own = (
        next((unit for unit, spellings in UNITS.items() if re.fullmatch(spellings, text.strip(), re.IGNORECASE)), "")
        for text in (bracketed(written), factor.unit)
    )
    if stated and own and stated != own:
        raise ModelError(
            f"`ratings`: '{written}' is in {stated}, but the factor is in {own}. Give its breaks in {own}."
        )


class RatedClassifier(AreaClassifier):
    """A model that takes `ratings`. Once its table is read, `rated_` holds those of the table's factors."""

    ratings: Ratings | None
    skip_absent: bool

    def _start(self, X: Table) -> pd.DataFrame:
        """A rated factor may be absent if a selector took it away, which the background or the attributes show."""
        table = super()._start(X)
        offered = {
            *self.factors_,
            *getattr(X, "attrs", {}).get("factors", ()),
            *getattr(self.background, "columns", ()),
        }
        self.rated_: dict[str, Rating] = {}
        for written, rating in _read(self.ratings).items():
            name = meant_factor(str(written), map(str, offered))
            if name in self.rated_:
                raise ModelError(f"`ratings`: {name} is rated twice, once as '{written}'. Keep one.")
            if name is None and not self.skip_absent:
                hint = suggest(str(written), self.factors_)
                raise ModelError(f"`ratings`: '{written}' is not one of the factors. {hint}")
            if name in self.factors_:
                _check_unit(str(written), self.descriptions_[name])
                self.rated_[name] = rating
        return table

    def note_other_units(self, area: pd.DataFrame) -> None:
        """Point out breaks that leave nearly all of these rows in one class."""
        for name, rating in self.rated_.items():
            if rating.breaks is not None and name in area and self.descriptions_[name].kind != "class":
                _note_other_unit(
                    self.descriptions_[name], Ranges(np.array(rating.breaks, float)), known(to_floats(area[name]))
                )

    def _area(self, table: pd.DataFrame, flooded: np.ndarray | None, names: list[str] | None = None) -> pd.DataFrame:
        area = super()._area(table, flooded, names)
        if self.background is not None or flooded is None:  # dry rows alone may well lie in one class
            self.note_other_units(area)
        return area

    def _seen(self, name: str, table: pd.DataFrame, area: pd.DataFrame) -> np.ndarray:
        """A rated factor's values in the area. Those of classes include the training rows', which may be rare."""
        values = area[name].to_numpy()
        return np.append(values, table[name]) if self.rated_[name].breaks is None else values


def _is_reclassified(factor: Factor, values: np.ndarray, top_break: float) -> bool:
    """Whether a factor is known to be ranks, or looks like ranks or scores and stops far short of its breaks."""
    if factor.unit == RANK or not len(values):
        return factor.unit == RANK
    like_ranks = not factor.unit and 0 <= values.min() < values.max() <= MOST_RANKS and not (values % 1).any()
    return bool((like_ranks or factor.unit == SCORE) and top_break > 1.5 * values.max())


def _key(name: Any, bins: Bins) -> str:
    """A class's code or name, in the form that its spellings share."""
    key = " ".join(str(name).casefold().split()).removesuffix(".0")
    return POINTS.get(key, key.replace("-", "").replace(" ", "")) if isinstance(bins, Compass) else key


def _as_they_are(factor: Factor, found: Any) -> tuple[Bins, np.ndarray, np.ndarray]:
    """A class for every rank, since the rarest may not be among those `found`. A 0 is too often a gap to be taken."""
    ranks = np.arange(1.0, TOP_RANK + 1)
    if not found.labels or not set(found.labels) <= {f"{code:.0f}" for code in np.intersect1d(found.codes, ranks)}:
        raise ModelError(
            f"`ratings`: the values of {factor.name} ({', '.join(found.labels[:TOP_RANK])}) are not all ranks from 1 "
            f"to {TOP_RANK}, so they cannot be used `{AS_IS}`. If one stands for no data, make it the layer's "
            "`nodata`; or else give each its rank, such as `ranks: {0: 1, 10: 5}`."
        )
    gaps = np.diff(found.codes)
    if len(gaps) > 1 and gaps[-1] > max(3, 2 * gaps[:-1].max()):
        raise ModelError(
            f"`ratings`: {factor.name} holds {found.labels[-1]}, far above its other ranks. If that stands for no "
            "data, make it the layer's `nodata`; or else give each value its rank, such as `ranks: {1: 1, 15: 5}`."
        )
    if factor.direction == "falling" and factor != Factor.named(factor.name):
        turned = ", ".join(f"{code:g}: {found.codes[0] + found.codes[-1] - code:g}" for code in found.codes)
        raise ModelError(
            f"`ratings`: the low values of {factor.name} are the flood-prone ones, by its `direction` or beside the "
            f"DEM, but `{AS_IS}` takes the high ones. Write `ranks: {{{turned}}}`; or else `direction: rising`."
        )
    return codes(factor, ranks.astype(np.float32)), ranks, found.codes.astype(float)


def _note_other_unit(factor: Factor, bins: Ranges, values: np.ndarray) -> None:
    shares = np.bincount(bins.index(values), minlength=len(bins.labels)) / len(values)
    only_ends = len(shares) > 3 and not shares[1:-1].any()
    if shares.max() >= LOPSIDED or only_ends:
        unit = f" {factor.unit}" if factor.unit else ""
        note(
            f"The `ratings` of {factor.name} put {shares.max():.0%} of the area in one class "
            f"({bins.labels[shares.argmax()]}), so it tells few places apart. Its values run from {values.min():.4g} "
            f"to {values.max():.4g}{unit}: check that the breaks are in that unit."
        )
