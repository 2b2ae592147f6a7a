"""A raster's legend: the classes or the bands that it is coloured by, the same at every zoom and in QGIS."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from floodbook.catalogue import Factor, listed
from floodbook.grid import overview
from floodbook.io.geotiff import class_key
from floodbook.plot.basemap import SCORES
from floodbook.plot.factors import class_colours, factor_norm
from floodbook.plot.maps import FREEBOARD
from floodbook.plot.water import DEPTH_KEY, DEPTHS_M
from floodbook.water.amounts import usual_periods

FREEBOARDS_M = [-2, -1, 0, 0.5, 1, 2, 5, 10]
SAMPLE_SIDE = 600
MOST_CLASSES = 254


class Entry(NamedTuple):
    """A class and its code, or a band and its greatest value. With no colour, it is left bare."""

    value: float
    colour: str | None
    label: str


@dataclass(frozen=True)
class Legend:
    """How a raster is shown."""

    entries: list[Entry]
    unit: str = ""
    classes: bool = False
    digits: int = 0
    """The decimals that its values deserve."""
    worded: bool = False
    """Whether a place is told by its entry's label, and not by its number."""
    blank: str = "no value"
    worst: int = 0
    """1 if the greatest of several cells is the worst, -1 if the least is, and 0 if neither."""


def legend_of(raster: xr.DataArray) -> Legend:
    """The legend that a raster's name and attributes call for. Only a factor's depends on its values."""
    name, factor = str(raster.name or ""), Factor.named(str(raster.name or ""), raster.attrs)
    if key := class_key(raster):
        entries = [Entry(code, colour, label) for code, (label, colour) in key.items()]
        ranked = name.endswith(("classes", "extent", "trust"))
        return Legend(entries, classes=True, worded=True, worst=-1 if name == "applicability" else int(ranked))
    if name == "freeboard":
        colours = [to_hex(FREEBOARD(share)) for share in (0, 0.2, 0.45, 0.51, 0.6, 0.7, 0.82, 0.95)]
        return Legend(_bands(FREEBOARDS_M, [*colours, None]), "m", digits=2, worst=-1)
    if name == "freeboard_error":
        return Legend(_bands([0.1, 0.25, 0.5, 1, 2], _ramp("Purples", 6)), "m", digits=2, worst=1)
    if re.fullmatch(r"(recorded|predicted|flood|final)_depth|depth_rise_.*", name):
        dry = raster.attrs.get("flooded_m", 0)
        deep = (Entry(DEPTHS_M[code] if code < 5 else math.inf, own[1], own[0]) for code, own in DEPTH_KEY.items())
        wet = (entry for entry in deep if entry.value > dry)
        return Legend([Entry(dry, None, f"up to {dry:g}: not a flood" if dry else "dry"), *wet], "m", digits=2, worst=1)
    if given := listed(raster.attrs, "return_periods"):
        return _chances(usual_periods(given))
    if name in ("susceptibility", "agreement"):
        return Legend(_bands(list(np.arange(1, 10) / 10), _ramp(SCORES, 10)), digits=3, worst=1)
    if percentiles := listed(raster.attrs, "percentiles"):  # the 1st, 50th and 99th, which spare a pass over the cells
        return _of_values(factor, np.interp(np.linspace(0, 100, 301), [1, 50, 99], percentiles))
    return _of_values(factor, overview(raster, SAMPLE_SIDE).to_numpy().astype(np.float32).ravel())


def _chances(years: list[float]) -> Legend:
    labels = [f"1 in {years[0]:g} or more", *(f"1 in {high:g} to 1 in {low:g}" for low, high in pairwise(years))]
    tops = [math.inf, *(0.9999 / each for each in years[:-1])]
    entries = list(map(Entry, tops, _ramp("viridis", len(years)), labels))[::-1]
    return Legend(entries, digits=7, worded=True, blank=f"under 1 in {years[-1]:g}: not estimated", worst=1)


def _of_values(factor: Factor, values: np.ndarray) -> Legend:
    values = values[np.isfinite(values)]
    if factor.kind == "class" or (len(values) and np.isin(values, (0, 1)).all()):
        codes = sorted({*np.unique(values).astype(int).tolist(), *factor.labels})[:MOST_CLASSES]
        entries = list(map(Entry, codes, class_colours(factor, codes), map(factor.class_name, codes)))
        return Legend(entries, classes=True, worded=True)
    if factor.kind == "circular":
        bands = _bands(list(range(45, 360, 45)), _ramp(factor.colours, 8))
        return Legend([Entry(-0.5, "#d9d9d9", "flat"), *bands], factor.unit)
    norm = factor_norm(factor, values)
    if factor.logarithmic:
        bounds = sorted({float(f"{tick:.1g}") for tick in norm.inverse(np.linspace(0, 1, 9)[1:])})
    else:
        ticks = MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(float(norm.vmin or 0), float(norm.vmax or 0))[1:-1]
        bounds = sorted({float(f"{tick:.7g}") + 0 for tick in np.round(ticks, 12)}) or [0]
    finest = min(np.diff(bounds), default=1)
    digits = min(2 - math.floor(math.log10(finest)), 8 - math.ceil(math.log10(np.abs(values).max(initial=1e-9))))
    return Legend(_bands(bounds, _ramp(factor.colours, len(bounds) + 1)), factor.unit, digits=digits)


def _ramp(name: str, count: int) -> list[str | None]:
    return [to_hex(colour) for colour in colormaps[name]((np.arange(count) + 0.5) / count)]


def _bands(bounds: list[float], colours: list[str | None]) -> list[Entry]:
    """The bands between some bounds, and beyond each end.

    >>> [entry.label for entry in _bands([-1, 2500], ["a", "b", "c"])]
    ['up to −1', '−1 to 2,500', 'over 2,500']
    """
    words = [f"{bound:,.9g}".replace("-", "−") for bound in bounds]
    labels = [f"up to {words[0]}", *(f"{low} to {high}" for low, high in pairwise(words)), f"over {words[-1]}"]
    return list(map(Entry, [*map(float, bounds), math.inf], colours, labels))
