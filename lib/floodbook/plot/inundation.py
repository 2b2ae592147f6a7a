"""Figures of a simulated flood: depths, hydrographs, the water balance, calibration and an animation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from floodbook.inundation.problem import Simulation
from floodbook.plot.maps import Basemap, title
from floodbook.plot.style import COLOURS, panels

DEPTH_COLOURS = ListedColormap(["#9ecae1", "#4292c6", "#2166ac", "#08306b"])
STORES = {"outflow": "left the area", "soil": "in the soil", "channels": "in channels", "surface": "on the ground"}
SCORES = {"csi": "CSI, fitted half", "csi_other_half": "CSI, other half", "nse": "NSE", "kge": "KGE"}
HOURS = "Time (hours)"


def _nearest(values: np.ndarray, basemap: Basemap) -> np.ndarray:
    """Values of any resolution, stretched over the basemap."""
    picks = (np.arange(new) * old // new for new, old in zip(basemap.elevation.shape, values.shape, strict=True))
    return values[np.ix_(*picks)].astype(np.float32)


def _depth_scale(bounds: np.ndarray) -> BoundaryNorm:
    return BoundaryNorm(bounds, DEPTH_COLOURS.N, extend="max")


def _flooded(depth: np.ndarray, basemap: Basemap, bounds: np.ndarray) -> np.ndarray:
    depth = _nearest(depth, basemap)
    return np.where(depth > bounds[0], depth, np.nan)


def depth_maps(basemap: Basemap, simulation: Simulation, bounds: np.ndarray) -> Figure:
    """The peak and final depth. Ground under less water than the first of the four bounds is left bare."""
    figure, axes = basemap.sheet(2)
    for panel, name, depth in zip(
        axes, ("Peak", "Final"), (simulation.peak_depth, simulation.final_depth), strict=True
    ):
        scale = basemap.draw(panel, _flooded(depth, basemap, bounds), DEPTH_COLOURS, _depth_scale(bounds))
        title(panel, f"{name} depth, simulated")
    figure.colorbar(scale, ax=axes, label="Depth (m)", location="bottom", shrink=0.4, aspect=30, pad=0.02)
    return figure


def arrival_map(basemap: Basemap, simulation: Simulation) -> Figure:
    """When each cell first flooded."""
    figure, (axes,) = basemap.sheet(1)
    latest = np.nanmax(simulation.arrival_hours, initial=simulation.balance["hours"].iloc[1])
    scale = basemap.draw(axes, _nearest(simulation.arrival_hours, basemap), "plasma", Normalize(0, latest))
    basemap.frame(axes)
    figure.colorbar(scale, ax=axes, label="Arrival of the simulated flood (hours)", fraction=0.025, aspect=30)
    return figure


def hydrographs(simulation: Simulation, observed: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """The rain, and under it the discharge into the area, out of it and at each gauge."""
    table = simulation.hydrographs
    figure, (rain, flow) = panels(2, 1, 2.2)
    flow.get_gridspec().set_height_ratios([1, 3])  # type: ignore[union-attr]
    rain.fill_between(table["hours"], table["rain_mm_h"], step="pre", color=COLOURS[5], linewidth=0)
    rain.set(ylabel="Rain (mm/h)", ylim=(0, None))
    rain.sharex(flow)
    labels = {"inflow": "into the area", "outlet": "out of the area"}
    for column in table.filter(regex="_m3_s$"):
        name = column.removesuffix("_m3_s")
        if name != "inflow" or table[column].any():
            (line,) = flow.plot(table["hours"], table[column], label=labels.get(name, f"at {name}"))
        if name in observed:
            flow.plot(*observed[name], "o", markersize=3, color=line.get_color(), label=f"observed at {name}")
    flow.set(xlabel=HOURS, ylabel="Discharge (m³/s)", xlim=(0, table["hours"].iloc[-1]))
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def water_balance(simulation: Simulation) -> Figure:
    """Where the water is at each time, stacked, under the line of all the water that has come."""
    table = simulation.balance.set_index("hours") / 1e6
    figure, (axes,) = panels(1, height=3.2)
    axes.stackplot(table.index, table[list(STORES)].clip(lower=0).T, labels=STORES.values(), colors=COLOURS[3::-1])
    supplied = table[["initial", "rain", "inflow"]].sum(axis=1) - table["outflow"].clip(upper=0)
    axes.plot(supplied, "--", color="black", label="all that came")
    axes.set(xlabel=HOURS, ylabel="Volume (million m³)", xlim=(0, table.index[-1]))
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def calibration_trials(trials: pd.DataFrame) -> Figure:
    """Each trial's scores against each multiplier, with a line at the chosen one."""
    multipliers = trials.columns.drop(["run", "chosen", *SCORES], errors="ignore")
    figure, axes = panels(len(multipliers), height=3.2)
    for panel, name in zip(axes, multipliers, strict=True):
        for score, marker in zip(trials.columns.intersection(list(SCORES)), "ox", strict=True):
            panel.plot(trials[name], trials[score], marker, label=SCORES[score])
        panel.axvline(trials.loc[trials["chosen"], name].item(), color="0.4", linewidth=0.8, label="chosen")
        panel.set(xlabel=f"Multiplier of {name}", ylabel="Score", xscale="log", xlim=(0.22, 4.5))
        panel.set_xticks([0.25, 0.5, 1, 2, 4], ["¼", "½", "1", "2", "4"])
        panel.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def write_animation(path: Path, basemap: Basemap, simulation: Simulation, bounds: np.ndarray) -> None:
    """Write the flood's rise and fall as a small looping GIF."""
    figure, (axes,) = panels(1, height=5.2 * np.clip(basemap.grid.height / basemap.grid.width, 0.4, 1.2), width=6)
    canvas, scale, pictures = FigureCanvasAgg(figure), ScalarMappable(_depth_scale(bounds), DEPTH_COLOURS), []
    figure.set_dpi(90)
    figure.colorbar(scale, ax=axes, label="Depth (m)", fraction=0.04, shrink=0.7)
    for hour, depth in simulation.frames.items():
        for artist in (*axes.images, *axes.lines, *axes.texts):
            artist.remove()
        basemap.draw(axes, _flooded(depth, basemap, bounds), DEPTH_COLOURS, _depth_scale(bounds))
        title(axes, f"Simulated depth at hour {hour:.2f}")
        canvas.draw()
        figure.set_layout_engine("none")
        pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    # One palette lets the GIF store only what changes from frame to frame.
    palette = pictures[len(pictures) // 2].quantize(96, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=250, loop=0)
