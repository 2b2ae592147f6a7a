"""The one look of every figure, colour-blind-safe and sized for a printed page, and the parts that figures share."""

import math
from collections.abc import Iterable, Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, with grey for its yellow, which is too faint as a line.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#888888"]
FLOODED, DRY = COLOURS[:2]
PAGE_WIDTH = 9.0

STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # users' names stay text, dollar signs and all
    "svg.fonttype": "none",
}
mpl.rcParams.update(STYLE)  # type: ignore[arg-type]


def panels(
    count: int = 1, columns: int = 3, height: float = 3.0, width: float = PAGE_WIDTH
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each row `height` inches tall. It is unknown to pyplot, so it never leaks."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    cells = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(cells[index]) for index in range(count)]


def draw_intervals(
    axes: Axes, rows: pd.DataFrame, column: str, offset: float = 0, *, color: str, marker: str = "o", label: str = ""
) -> None:
    """A dot at each row's `column`, on a line from its `low` to its `high`."""
    places = np.arange(len(rows)) + offset
    axes.hlines(places, rows["low"], rows["high"], color=color, linewidth=1.2)
    axes.plot(rows[column], places, linestyle="none", color=color, marker=marker, markersize=4, label=label)


def name_rows(axes: Sequence[Axes], names: Iterable[str]) -> None:
    """Name the rows 0, 1, ... of panels that stand side by side, from the top down, on the first of them."""
    names = list(names)
    for panel in axes:
        panel.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
    axes[0].set_yticks(range(len(names)), names)


def logarithmic_x(axes: Axes) -> None:
    """A logarithmic x axis with a few plain numbers. Matplotlib's own labels need the maths that `STYLE` turns off."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.locator_params(axis="x", numticks=4)


def shorten(text: str, width: int) -> str:
    """The text, cut with an ellipsis if it has over `width` characters."""
    return text if len(text) <= width else f"{text[: width - 1]}…"
