"""The one look of every figure, colour-blind-safe and sized for a printed page, and the parts that figures share."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from floodbook.catalogue import Factor, describe

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")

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
}


def styled(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Make a function draw in `STYLE`, and fix that look on the figure or axes that it returns."""

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawn:
        plt.draw_if_interactive()  # starts the backend, whose settings must outlast the context
        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            drawn = draw(*args, **kwargs)
            if isinstance(drawn, Figure | Axes):
                given = any(each is drawn for each in (*args, *kwargs.values()))
                _fix_text([drawn] if given else drawn.figure.axes)  # type: ignore[list-item]
        return drawn

    return in_style


def _fix_text(panels: Iterable[Axes]) -> None:
    """Ticks are made as late as drawing, and the text of a user's own axes was made before `STYLE` applied."""
    for axes in panels:
        _fix_text(axes.child_axes)  # type: ignore[arg-type]
        texts = [axes.title]
        for axis in (axes.xaxis, axes.yaxis):
            labels = [tick.label1 for tick in axis.majorTicks]
            if "labelsize" not in axis.get_tick_params() and labels:
                axis.set_tick_params(labelsize=labels[0].get_fontsize())
            texts += [axis.label, *labels]
        for text in texts:
            if "$" in text.get_text():
                text.set_parse_math(False)


def panels(
    count: int = 1, columns: int = 3, height: float = 3.0, width: float = PAGE_WIDTH
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels, each row `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(width, height * rows), layout="constrained")
    cells = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(cells[index]) for index in range(count)]


def panel(ax: Axes | None, height: float = 3.0, width: float = PAGE_WIDTH) -> Axes:
    """The axes given, or else those of a new figure of this size in inches."""
    return ax or panels(1, 1, height, width)[1][0]


def legend(axes: Axes, alone: bool, side: Literal["upper", "lower", "right"] = "upper", **options: Any) -> None:
    """A legend beside axes that are alone on their figure, and within any others."""
    if alone:
        axes.figure.legend(loc=f"outside {side} center", **options)  # type: ignore[call-overload]
    else:
        axes.legend(frameon=True, edgecolor="none", **options | {"ncols": 1})


class Known(dict[str, Factor]):
    """The descriptions in a Dataset, a table or a mapping; and, for any other name, the catalogue's."""

    def __init__(self, factors: Any) -> None:
        super().__init__(describe(factors) if hasattr(factors, "attrs") else factors or {})

    def __missing__(self, name: str) -> Factor:
        return Factor.named(str(name))


def labels_of(models: Iterable[str], labels: Mapping[str, str] | None) -> Mapping[str, str]:
    """The labels given, or else the models' own names."""
    return {name: name for name in models} if labels is None else labels


def split_name(split: str) -> str:
    """A test's name in figures. `shuffled` stands in for `spatial` where samples have no coordinates."""
    return "random folds" if split == "shuffled" else f"{split} split"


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
