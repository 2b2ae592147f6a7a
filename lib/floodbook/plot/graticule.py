"""Meridians, parallels and true north on a projected grid."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from pyproj import Transformer

from floodbook.grid import Grid

SPACING = 0.75  # the fewest inches from one label to the next


class Graticule(NamedTuple):
    """Lines in the grid's CRS, and the label of each that meets the bottom edge, by x, or the left one, by y."""

    lines: list[np.ndarray]
    bottom: dict[float, str]
    left: dict[float, str]


@lru_cache(8)
def to_degrees(crs: str) -> Transformer:
    """From a CRS to WGS 84 longitudes and latitudes."""
    return Transformer.from_crs(crs, 4326, always_xy=True)


def graticule(grid: Grid, inches: float) -> Graticule:
    """The graticule at round decimal degrees, as close as suits a map that is `inches` wide."""
    degrees, (x0, y0, x1, y1) = to_degrees(grid.crs.to_wkt()), grid.bounds
    west, south, east, north = degrees.transform_bounds(x0, y0, x1, y1)
    if not np.isfinite([west, south, east, north]).all():
        return Graticule([], {}, {})
    east += 360 * (east < west)
    scale = inches / (x1 - x0)
    turned = abs(north_at(grid, (x0 + x1) / 2, (y0 + y1) / 2)[0]) > math.sqrt(0.5) and east - west < 360
    sides = [inches, (y1 - y0) * scale][:: -1 if turned else 1]
    longitudes, latitudes = _span(west, east), np.clip(_span(south, north), -90, 90)
    meridians = {label: (at, latitudes) for label, at in _round_values(west, east, sides[0], "EW").items()}
    parallels = {label: (longitudes, at) for label, at in _round_values(south, north, sides[1], "NS").items()}
    families = [
        {label: _projected(degrees, *line) for label, line in family.items()}
        for family in (meridians, parallels)[:: -1 if turned else 1]
    ]
    return Graticule(
        [line for family in families for line in family.values()],
        _crossings(families[0], 0, y0, (x0, x1), scale),
        _crossings(families[1], 1, x0, (y0, y1), scale),
    )


def north_at(grid: Grid, x: float, y: float) -> np.ndarray:
    """The direction of true north at a place, as a step of length 1 in x and y."""
    degrees = to_degrees(grid.crs.to_wkt())
    longitude, latitude = degrees.transform(x, y)
    ends = _projected(degrees, longitude, np.clip(latitude + np.array([-1e-4, 1e-4]), -90, 90))
    step = ends[1] - ends[0]
    return step / np.hypot(*step)


def _projected(degrees: Transformer, longitudes: ArrayLike, latitudes: ArrayLike) -> np.ndarray:
    longitudes, latitudes = np.broadcast_arrays(longitudes, latitudes)
    return np.column_stack(degrees.transform(longitudes, latitudes, direction="INVERSE"))


def _span(low: float, high: float) -> np.ndarray:
    return low + (high - low) * np.linspace(-0.02, 1.02, 120)


def _round_values(low: float, high: float, inches: float, sides: str) -> dict[str, float]:
    """Round degrees between two others, by their labels."""
    steps = [1.5, 3, 6, 9] if high - low > 60 else [1, 2, 5, 10]
    ticks = MaxNLocator(int(np.clip(inches / SPACING + 1, 2, 7)), steps=steps, min_n_ticks=1).tick_values(low, high)
    values = np.array([tick for tick in ticks if low <= tick <= high])
    signed = np.round((values + 180) % 360 - 180, 7)
    digits = next(digits for digits in range(8) if (np.round(signed, digits) == signed).all())
    labels = (f"{abs(value):.{digits}f}°" + sides[int(value < 0)] * bool(value % 180) for value in signed)
    return dict(zip(labels, values, strict=True))


def _crossings(
    lines: dict[str, np.ndarray], along: int, edge: float, ends: tuple[float, float], scale: float
) -> dict[float, str]:
    """Where lines cross an edge, less any whose label would touch the last one or stand out past a corner."""
    found = []
    for label, line in lines.items():
        beyond = line[:, 1 - along] - edge
        for at in np.flatnonzero((beyond[:-1] < 0) != (beyond[1:] < 0)):
            share = beyond[at] / (beyond[at] - beyond[at + 1])
            found.append((float(line[at, along] + share * (line[at + 1, along] - line[at, along])), label))
    kept, free = {}, ends[0] - 0.04 / scale
    for place, label in sorted(found):
        half = 0.03 * len(label) / scale
        if free <= place - half and place + half <= ends[1] + 0.04 / scale:
            kept[place], free = label, place + half + 0.08 / scale
    return kept
