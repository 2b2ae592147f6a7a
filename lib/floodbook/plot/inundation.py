"""Figures of a simulated flood: depths, hydrographs, the water balance, calibration and an animation."""

import io

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from floodbook.evaluation.depths import depth_bounds
from floodbook.inundation.simulation import Simulation
from floodbook.plot.basemap import Basemap
from floodbook.plot.options import current
from floodbook.plot.page import add_credit, reword
from floodbook.plot.style import COLOURS, legend, panel, panels, styled

DEPTH_COLOURS = ListedColormap(["#9ecae1", "#4292c6", "#2166ac", "#08306b"])
STORES = {"outflow": "left the area", "soil": "in the soil", "channels": "in channels", "surface": "on the land"}
SCORES = {"csi": "CSI, fitted half", "csi_other_half": "CSI, other half", "nse": "NSE", "kge": "KGE"}
HOURS = "Time (hours)"


@styled
def depth_maps(flood: Simulation, dem: xr.DataArray) -> Figure:
    """A simulated flood's peak and final depth. Land under less water than counts as a flood is left bare."""
    basemap = Basemap(dem)
    figure, axes = basemap.sheet(2, below=0.4)
    for ax, depth in zip(axes, (flood.peak_depth, flood.final_depth), strict=True):
        scale = _draw_depth(ax, basemap, depth, flood.flooded_m)
        ax.set_title(f"{depth.attrs['long_name']}, simulated")
    figure.colorbar(scale, ax=axes, label="Depth (m)", location="bottom", shrink=0.6, aspect=30, pad=0.02)
    return figure


@styled
def arrival_map(flood: Simulation, dem: xr.DataArray, ax: Axes | None = None) -> Axes:
    """When each cell of a simulated flood first flooded."""
    basemap = Basemap(dem)
    ax, latest = (
        basemap.panel(ax, 0.65),
        np.nanmax(flood.arrival_hours.to_numpy(), initial=flood.balance["hours"].iloc[1]),
    )
    scale = basemap.draw(ax, basemap.thin(flood.arrival_hours), "plasma", Normalize(0, latest))
    basemap.frame(ax)
    ax.figure.colorbar(scale, ax=ax, label="Arrival of the simulated flood (hours)", fraction=0.025, aspect=30)
    return ax


@styled
def hydrographs(flood: Simulation) -> Figure:
    """The rain, and under it the discharge into the area, out of it and at each gauge."""
    table = flood.hydrographs
    figure, (rain, flow) = panels(2, 1, 1.9)
    flow.get_gridspec().set_height_ratios([1, 3])  # type: ignore[union-attr]
    rain.fill_between(table["hours"], table["rain_mm_h"], step="pre", color=COLOURS[5], linewidth=0)
    rain.set(ylabel="Rain (mm/h)", ylim=(0, None))
    rain.sharex(flow)
    labels = {"inflow": "into the area", "outlet": "out of the area"}
    for column in table.filter(regex="_m3_s$"):
        name = column.removesuffix("_m3_s")
        if name != "inflow" or table[column].any():
            (line,) = flow.plot(table["hours"], table[column], label=labels.get(name, f"at {name}"))
        if name in flood.observed:
            flow.plot(flood.observed[name], "o", markersize=3, color=line.get_color(), label=f"observed at {name}")
    flow.set(xlabel=HOURS, ylabel="Discharge (m³/s)", xlim=(0, table["hours"].iloc[-1]))
    figure.legend(loc="outside lower center", ncols=5)
    return figure


@styled
def water_balance(flood: Simulation, ax: Axes | None = None) -> Axes:
    """Where a simulation's water is at each time, stacked, under the line of all the water that has come."""
    table, alone, ax = flood.balance.set_index("hours") / 1e6, ax is None, panel(ax)
    ax.stackplot(table.index, table[list(STORES)].clip(lower=0).T, labels=STORES.values(), colors=COLOURS[3::-1])
    supplied = table[["initial", "rain", "inflow"]].sum(axis=1) - table["outflow"].clip(upper=0)
    ax.plot(supplied, "--", color="black", label="all that came")
    ax.set(xlabel=HOURS, ylabel="Volume (million m³)", xlim=(0, table.index[-1]))
    legend(ax, alone, "lower", ncols=5)
    return ax


@styled
def calibration_runs(runs: pd.DataFrame) -> Figure:
    """The scores of each run of a simulation's calibration against each multiplier, with a line at the chosen one."""
    multipliers = runs.columns.drop(["run", "chosen", *SCORES], errors="ignore")
    figure, axes = panels(len(multipliers), height=2.4)
    for ax, name in zip(axes, multipliers, strict=True):
        for score, marker in zip(runs.columns.intersection(list(SCORES)), "ox", strict=True):
            ax.plot(runs[name], runs[score], marker, label=SCORES[score])
        ax.axvline(runs.loc[runs["chosen"], name].item(), color="0.4", linewidth=0.8, label="chosen")
        ax.set(xlabel=f"Multiplier of {name}", ylabel="Score", xscale="log", xlim=(0.22, 4.5))
        ax.set_xticks([0.25, 0.5, 1, 2, 4], ["¼", "½", "1", "2", "4"])
        ax.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def flood_animation(flood: Simulation, dem: xr.DataArray) -> bytes:
    """A simulated flood's rise and fall as a small looping GIF, for a file or for `IPython.display.Image`."""
    basemap = Basemap(dem)
    pictures: list[Image.Image] = []
    height = 5.2 * np.clip(basemap.grid.height / basemap.grid.width, 0.4, 1.2)
    figure = Figure((6, height), 90)  # unknown to pyplot, which would show its last frame
    foot = add_credit(figure) / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, foot, 1, 1 - foot))
    canvas, ax = FigureCanvasAgg(figure), figure.add_subplot()
    for frame in flood.frames:
        for artist in (*ax.images, *ax.lines, *ax.texts):
            artist.remove()
        scale = _draw_depth(ax, basemap, frame, flood.flooded_m)
        ax.set_title(f"Simulated depth at hour {frame['hours'].item():.2f}")
        if not pictures:
            figure.colorbar(scale, ax=ax, label="Depth (m)", fraction=0.04, shrink=0.7)
        reword(figure, current())
        canvas.draw()
        figure.set_layout_engine("none")
        pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    # One palette lets the GIF store only what changes from frame to frame.
    palette = pictures[len(pictures) // 2].quantize(96, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=250, loop=0)
    return gif.getvalue()


def _draw_depth(ax: Axes, basemap: Basemap, depth: xr.DataArray, flooded_m: float) -> ScalarMappable:
    values, norm = basemap.thin(depth), BoundaryNorm(depth_bounds(flooded_m), DEPTH_COLOURS.N, extend="max")
    return basemap.draw(ax, np.where(values > flooded_m, values, np.nan), DEPTH_COLOURS, norm)
