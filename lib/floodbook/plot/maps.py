"""Maps over hillshade."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LightSource, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from floodbook.grid import Grid, overview_step
from floodbook.io.inventory import Record
from floodbook.plot.style import COLOURS, DRY, FLOODED, PAGE_WIDTH, panels
from floodbook.sampling.folds import Split

SCORES = "YlGnBu"
OUTSIDE = "unlike the training data: do not trust"
Key = Mapping[int, tuple[str, str]]
"""Each class code's name and colour."""

DOT: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0, "scalex": False, "scaley": False, "rasterized": True}


@dataclass(frozen=True, eq=False)
class Basemap:
    """The ground under every map. Arrays drawn on it are overviews of the same shape as `elevation`."""

    grid: Grid
    elevation: np.ndarray

    @cached_property
    def shade(self) -> np.ndarray:
        """Light from the north-west, 0.55 to 1, on ground stretched so that plains show their relief too."""
        heights = np.where(np.isnan(self.elevation), np.nanmedian(self.elevation), self.elevation)
        steep = np.quantile(np.hypot(*np.gradient(heights))[~np.isnan(self.elevation)], 0.9)
        light = LightSource(315, 45).hillshade(heights * 0.5 / (steep or 1))
        return np.minimum(0.55 + 0.45 * light / max(np.nanmedian(light), 0.1) * 0.9, 1).astype(np.float32)

    def sheet(self, count: int, columns: int = 3, margin: float = 0.75) -> tuple[Figure, list[Axes]]:
        """Panels shaped for this area, with `margin` inches in each row for a title and a colour bar."""
        shape = min(max(self.grid.height / self.grid.width, 0.3), 1.6)
        columns = min(2 if count == 4 and shape < 1.1 else columns, count)
        figure, axes = panels(count, columns, min(PAGE_WIDTH / columns * shape * 0.94, 7) + margin)
        if count <= 2:  # maps keep their shape, and the usual layout would then push their labels off the page
            figure.set_layout_engine("compressed")
        return figure, axes

    def draw(
        self, axes: Axes, values: np.ndarray, colours: Any = SCORES, norm: Normalize | None = None
    ) -> ScalarMappable:
        """Paint continuous values, by default from 0 to 1, and return what a colour bar needs."""
        scale = ScalarMappable(norm or Normalize(0, 1), colours)
        self._paint(axes, scale.to_rgba(np.ma.masked_invalid(values), bytes=True)[..., :3], ~np.isnan(values))
        return scale

    def draw_classes(self, axes: Axes, codes: np.ndarray, key: Key) -> list[Patch]:
        """Paint class codes, and return the legend's entries. Codes that are not in the key show bare ground."""
        image, known = np.zeros((*codes.shape, 3), np.uint8), np.zeros(codes.shape, bool)
        for code, (_, colour) in key.items():
            members = codes == code
            image[members] = np.array(to_rgb(colour)) * 255
            known |= members
        self._paint(axes, image, known)
        return [Patch(facecolor=colour, edgecolor="0.4", linewidth=0.4, label=name) for name, colour in key.values()]

    def hatch(self, axes: Axes, mask: np.ndarray, pitch: int = 7) -> Patch:
        """Hatch the masked cells, and return the legend's entry."""
        zoom = math.ceil(700 / max(mask.shape))
        fine = mask.repeat(zoom, 0).repeat(zoom, 1)
        stripes = np.add.outer(np.arange(fine.shape[0]), np.arange(fine.shape[1])) % pitch < pitch // 3
        image = np.zeros((*fine.shape, 4), np.uint8)
        image[fine & stripes] = (213, 94, 0, 255)
        axes.imshow(image, extent=self._extent, interpolation="none")
        return Patch(facecolor="white", edgecolor="#D55E00", hatch="////", label=OUTSIDE)

    def frame(self, axes: Axes) -> None:
        """Add coordinates and a north arrow, for a map that stands alone."""
        unit = "m" if self.grid.metres_per_unit == 1 else "ft"
        axes.set(xlabel=f"Easting ({unit}); {self.grid}", ylabel=f"Northing ({unit})")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(style="plain", useOffset=False)
        arrow: dict[str, Any] = {
            "arrowprops": {"arrowstyle": "-|>", "color": "black"},
            "bbox": _LABEL_BOX,
            "ha": "center",
        }
        axes.annotate("N", (0.96, 0.98), (0, -28), xycoords="axes fraction", textcoords="offset points", **arrow)

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        west, south, east, north = self.grid.bounds
        return west, east, south, north

    def _paint(self, axes: Axes, image: np.ndarray, known: np.ndarray) -> None:
        image = (np.where(known[..., None], image, np.uint8(235)) * self.shade[..., None]).astype(np.uint8)
        image[np.isnan(self.elevation)] = 255
        axes.imshow(image, extent=self._extent, interpolation="none")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, linewidth=0.5)
        self._scale_bar(axes)

    def _scale_bar(self, axes: Axes) -> None:
        across = self.grid.width * self.grid.cell_size
        power = 10 ** math.floor(math.log10(across / 3.5))
        length = max(step * power for step in (1, 2, 5) if step * power <= across / 3.5)
        ends: dict[str, Any] = {
            "transform": axes.transAxes,
            "solid_capstyle": "butt",
            "linestyle": "-",
            "scalex": False,
            "scaley": False,
        }
        axes.plot([0.04, 0.04 + length / across], [0.035] * 2, color="white", linewidth=4, **ends)
        axes.plot([0.04, 0.04 + length / across], [0.035] * 2, color="black", linewidth=2, **ends)
        text = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
        axes.annotate(
            text,
            (0.04, 0.035),
            (1, 5),
            xycoords="axes fraction",
            textcoords="offset points",
            fontsize=7,
            bbox=_LABEL_BOX,
        )


_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}


def title(axes: Axes, text: str, width: int = 38) -> None:
    """A panel's title, wrapped to fit."""
    axes.set_title(textwrap.fill(text, width, max_lines=2), fontsize=9)


def score_sheet(
    basemap: Basemap,
    maps: Mapping[str, np.ndarray],
    label: str = "Susceptibility score",
    colours: str = SCORES,
    norm: Normalize | None = None,
) -> Figure:
    """Continuous maps, by title, that share one colour bar."""
    figure, axes = basemap.sheet(len(maps), 3 if len(maps) < 10 else 4, margin=0.5)
    for panel, (name, values) in zip(axes, maps.items(), strict=True):
        scale = basemap.draw(panel, values, colours, norm)
        title(panel, name)
    if len(maps) == 1:
        basemap.frame(axes[0])
    figure.colorbar(scale, ax=axes, label=label, fraction=0.025, pad=0.015, aspect=30)
    return figure


def class_sheet(
    basemap: Basemap, maps: Mapping[str, np.ndarray], key: Key, label: str = "", outside: np.ndarray | None = None
) -> Figure:
    """Class maps, by title, that share one legend. Cells in the mask `outside` are hatched."""
    figure, axes = basemap.sheet(len(maps), 3 if len(maps) < 10 else 4, margin=0.55)
    for panel, (name, codes) in zip(axes, maps.items(), strict=True):
        entries = basemap.draw_classes(panel, codes, key)
        if outside is not None:
            entries.append(basemap.hatch(panel, outside, 7 if len(maps) == 1 else 15))
        title(panel, name, 90 if len(maps) == 1 else 38)
    if len(maps) == 1:
        basemap.frame(axes[0])
    figure.legend(handles=entries, title=label, loc="outside lower center", ncols=min(len(entries), 6))
    return figure


def trust_sheet(basemap: Basemap, uncertainty: np.ndarray, agreement: np.ndarray, applicability: np.ndarray) -> Figure:
    """One model's uncertainty, hatched outside its area of applicability, beside the agreement between models."""
    figure, (left, right) = basemap.sheet(2, margin=1.7)
    bar: dict[str, Any] = {"location": "bottom", "shrink": 0.8, "aspect": 30, "pad": 0.02}
    scale = basemap.draw(left, uncertainty, "Purples", Normalize(0, max(float(np.nanmax(uncertainty)), 0.01)))
    figure.colorbar(scale, ax=left, label="Standard deviation of the score", **bar)
    figure.colorbar(basemap.draw(right, agreement), ax=right, label="Share of models that call it flooded", **bar)
    figure.legend(handles=[basemap.hatch(left, applicability == 0, 12)], loc="outside lower center")
    title(left, "Uncertainty")
    title(right, "Agreement")
    return figure


def record_map(basemap: Basemap, record: Record, heading: str) -> Figure:
    """Flooded, dry and unknown ground. Flooded sites are drawn as dots, which no thinning of the grid can lose."""
    every, sites = overview_step(basemap.grid, max(basemap.elevation.shape)), record.kind == "presence"
    others = {0: ("background" if sites else "dry", "#f6dfae"), 2: ("unknown, or permanent water", "#ebebeb")}
    figure = class_sheet(basemap, {heading: record.labels[::every, ::every]}, {1: ("flooded", FLOODED)} | others)
    if sites:
        figure.axes[0].plot(*basemap.grid.centres(*np.nonzero(record.labels == 1)), "o", color=FLOODED, ms=3, **DOT)
    return figure


def split_maps(basemap: Basemap, tables: dict[str, pd.DataFrame], splits: list[Split]) -> Figure:
    """The points by label and by side of the random split, the spatial folds, and one fold with its buffer."""
    figure, axes = basemap.sheet(4, 2, margin=0.65)
    points, cells = tables["points"], tables["cells"]
    fold = splits[1]
    trains = np.isin(np.arange(len(cells)), fold.training["cells"])
    groups = {
        "Balanced points": {
            "dry": (points[points.flooded == 0], DRY),
            "flooded": (points[points.flooded == 1], FLOODED),
        },
        "Random split of the points": {
            side: (points[points.split == side], colour)
            for side, colour in (("train", COLOURS[2]), ("test", COLOURS[3]))
        },
        "Spatial folds of the cells": {
            str(number): (members, COLOURS[(number - 1) % len(COLOURS)])
            for number, members in cells[cells.fold > 0].groupby("fold")
        },
        f"Testing {fold.name}": {
            "train": (cells[trains], COLOURS[2]),
            "buffer": (cells[~trains & (cells.fold > 1)], "0.6"),
            "test": (cells.iloc[fold.tests["spatial"]], COLOURS[3]),
        },
    }
    for panel, (heading, parts) in zip(axes, groups.items(), strict=True):
        basemap.draw(panel, np.full(basemap.elevation.shape, np.nan))
        step = -(-sum(len(members) for members, _ in parts.values()) // 12_000)
        for name, (members, colour) in parts.items():
            panel.plot(
                members.x[::step], members.y[::step], "o", color=colour, label=name, markersize=2.4, zorder=1, **DOT
            )
        panel.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), ncols=7, markerscale=2.5, columnspacing=0.8, handletextpad=0
        )
        title(panel, heading)
    return figure
