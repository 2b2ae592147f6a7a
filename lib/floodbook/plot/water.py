"""Figures of a flood's water: profiles, depths and annual probabilities."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from floodbook.catalogue import listed
from floodbook.grid import Key
from floodbook.messages import FloodbookError
from floodbook.plot.basemap import PAGE_SIDE, Basemap
from floodbook.plot.style import COLOURS, FLOODED, legend, panel, styled
from floodbook.water.amounts import usual_periods

DEPTHS_M = [0, 0.5, 1, 2, 4]
DEPTH_KEY = {
    1: ("up to 0.5", "#a6d9e8"),
    2: ("0.5 to 1", "#6baed6"),
    3: ("1 to 2", "#3182bd"),
    4: ("2 to 4", "#08519c"),
    5: ("over 4", "#081d58"),
}
GROUND, WATER = "#d9cdb8", "#9ecae1"


@styled
def long_profile(table: pd.DataFrame, section: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """The ground and the water along a river, from `fb.long_profile`, with the place of a cross-`section`."""
    axes = panel(ax, 2.8)
    _draw_levels(axes, table, table["distance_m"] / 1000)
    if section is not None:
        axes.axvline(section.attrs["at_m"] / 1000, color="0.2", linewidth=0.8, linestyle="-.", label="cross-section")
    axes.set_xlabel("Distance downstream (km)")
    legend(axes, ax is None, "right")
    return axes


@styled
def cross_section(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The ground and the water across a river, from `fb.cross_section`. A higher flood is drawn where it reaches."""
    axes = panel(ax, 2.8)
    _draw_levels(axes, table, table["distance_m"])
    axes.set_xlabel("Distance from the river, looking downstream (m)")
    legend(axes, ax is None, "right")
    return axes


@styled
def flood_depth(depth: xr.DataArray, dem: xr.DataArray | None = None, ax: Axes | None = None) -> Axes:
    """A map of depths, as from `raise_flood`, in bands that are the same for every flood. Dry land is left bare."""
    basemap = Basemap(dem, 700, like=depth)
    axes = basemap.panel(ax)
    legend(axes, ax is None, "lower", **_draw_depth(axes, basemap, depth))
    axes.set_title(depth.attrs.get("long_name", "Depth"))
    basemap.frame(axes)
    return axes


@styled
def rise_sheet(depths: Mapping[float, xr.DataArray], dem: xr.DataArray | None = None) -> Figure:
    """The depths of floods, by their rises in metres; 0 is the recorded flood."""
    basemap = Basemap(dem, like=next(iter(depths.values())))
    figure, axes = basemap.sheet(len(depths))
    for ax, (metres, depth) in zip(axes, depths.items(), strict=True):
        entries = _draw_depth(ax, basemap, depth)
        ax.set_title(f"{metres:g} m higher" if metres else "No rise")
    figure.legend(loc="outside lower center", **entries)
    return figure


@styled
def annual_probability(chance: xr.DataArray, dem: xr.DataArray | None = None, ax: Axes | None = None) -> Axes:
    """The map of `fb.annual_probability`, in bands of return period."""
    if not (given := listed(chance.attrs, "return_periods")):
        raise FloodbookError("This map does not say which floods it lies between. Give that of fb.annual_probability.")
    basemap, years = Basemap(dem, PAGE_SIDE, like=chance), usual_periods(given)
    names = [f"{years[0]:g} or less", *(f"{low:g} to {high:g}" for low, high in pairwise(years))]
    colours = colormaps["viridis"](np.linspace(0.05, 0.95, len(years)))
    key: Key = {len(years) - place: (name, to_hex(colours[place])) for place, name in enumerate(names)}
    axes, codes = basemap.panel(ax), (basemap.thin(chance)[..., None] >= np.float32(1 / np.array(years))).sum(-1)
    entries = basemap.draw_classes(axes, codes, key)
    entries.append(Patch(facecolor="0.87", edgecolor="0.4", linewidth=0.4, label=f"over {years[-1]:g}: not estimated"))
    legend(axes, ax is None, "lower", handles=entries, title="Return period (years)", ncols=min(len(entries), 7))
    axes.set_title("How often the land floods")
    basemap.frame(axes)
    return axes


def _draw_depth(axes: Axes, basemap: Basemap, depth: xr.DataArray) -> dict[str, Any]:
    """Paint a depth, and return the arguments of its legend."""
    codes = np.searchsorted(DEPTHS_M, np.nan_to_num(basemap.thin(depth)))
    return {"handles": basemap.draw_classes(axes, codes, DEPTH_KEY), "title": "Depth (m)", "ncols": len(DEPTH_KEY)}


def _draw_levels(axes: Axes, table: pd.DataFrame, x: pd.Series) -> None:
    ground, level, error = table["ground_m"], table["water_level_m"], table["error_m"]
    higher = {str(name).split("_")[2]: depth for name, depth in table.filter(like="depth_rise_").items()}
    low = np.fmin(ground, level).min()
    top = level.max() + max(map(float, higher), default=0)
    span = max(top - low, 1)
    for place, (metres, depth) in reversed(list(enumerate(higher.items()))):
        colour = COLOURS[1:5][place % 4]
        axes.plot(x, level.where(_wet_and_shore(depth)) + float(metres), "-", color=colour, label=f"{metres} m higher")
    axes.plot(x, level, "--", color=FLOODED, zorder=4, linewidth=1, label="fitted level")
    axes.fill_between(x, level - error, level + error, color="0.3", alpha=0.2, lw=0, zorder=4, label="± standard error")
    axes.fill_between(x, low, level, _wet_and_shore(table["depth_m"]), color=WATER, lw=0, label="the flood")
    axes.fill_between(x, low - span, ground, facecolor=GROUND, edgecolor="#6b5b3e", lw=0.8, zorder=3, label="ground")
    axes.set(ylabel="Height (m)", ylim=(low - 0.08 * span, top + 0.3 * span))
    axes.margins(x=0)


def _wet_and_shore(depth: pd.Series) -> Any:
    """The wet rows and their neighbours, so that the water is drawn up to the ground that hides its end."""
    return (depth.rolling(3, center=True, min_periods=1).max() > 0).to_numpy()
