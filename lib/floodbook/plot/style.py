"""The one look of every figure, colour-blind-safe and sized for a printed page, and the parts that figures share."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, ParamSpec, TypeVar, cast

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from floodbook.catalogue import Factor, describe
from floodbook.messages import FloodbookError, suggest
from floodbook.plot.options import COLUMN_MM, PAGE_MM, current
from floodbook.plot.page import NARROW, PAGE_HEIGHT, Page, fitted_legend, reword

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")

# Okabe and Ito's palette, with grey for its yellow, which is too faint as a line.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#888888"]
FLOODED, DRY = COLOURS[:2]
PAGE_WIDTH = PAGE_MM / 25.4

STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # saves measuring the ticks again; so nothing may stand above an axis
    "axes.formatter.limits": (-9, 10),
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # users' names stay text, dollar signs and all
}


def styled(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Make a function draw in `STYLE`, and fix that look on the figure or axes that it returns."""

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawn:
        plt.draw_if_interactive()  # starts the backend, whose settings must outlast the context
        with mpl.rc_context(STYLE | _font()):  # type: ignore[arg-type]
            drawn = draw(*args, **kwargs)
            if isinstance(drawn, Figure | Axes):
                given = any(each is drawn for each in (*args, *kwargs.values()))
                _fix_ticks([drawn] if given else drawn.figure.axes)  # type: ignore[list-item]
                reword(drawn if given else drawn.figure, current())
        return drawn

    return in_style


def _font() -> dict[str, list[str]]:
    if (font := current().font) is None:
        return {}
    if font not in (installed := get_font_names()):
        raise FloodbookError(f"The figures' font, '{font}', is not installed. {suggest(font, installed)}")
    return {"font.family": [font, "DejaVu Sans"]}


def _fix_ticks(panels: Iterable[Axes]) -> None:
    """Ticks are made as late as drawing, when `STYLE` no longer applies."""
    for axes in panels:
        _fix_ticks(axes.child_axes)  # type: ignore[arg-type]
        for axis in (axes.xaxis, axes.yaxis):
            if "labelsize" not in axis.get_tick_params() and axis.majorTicks:
                axis.set_tick_params(labelsize=axis.majorTicks[0].label1.get_fontsize())


def page_width(wanted: float = PAGE_WIDTH) -> float:
    """A new figure's width in inches: the user's, or one column for a figure that wants little more."""
    inches = (min(current().width_mm, COLUMN_MM) if wanted < NARROW else current().width_mm) / 25.4
    return max(inches, round(inches * 300) / 300 + 1e-9)  # Matplotlib would drop a nearly whole pixel


def columns_for(count: int, columns: int) -> int:
    """How many panels stand abreast at the user's width, where `columns` would on a whole page."""
    share = min(current().width_mm / PAGE_MM, 1)
    fitting = math.ceil(columns * share) if count > 3 else max(round(min(columns, count) * share), 1)
    return min(fitting, count)


def sheet(count: int, columns: int, width: float, height: float) -> tuple[Page, list[Axes]]:
    """A new figure of exactly these columns and inches."""
    figure = cast(Page, plt.figure(figsize=(width, height), FigureClass=Page))
    cells = figure.add_gridspec(math.ceil(count / columns), columns)
    figure.panels = [figure.add_subplot(cells[index]) for index in range(count)]
    return figure, list(figure.panels)


def panels(
    count: int = 1, columns: int = 3, height: float = 2.6, width: float = PAGE_WIDTH, least: float | None = None
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels, with `columns` abreast if it is a page wide.

    Each row is `height` inches tall, or as little as `least` (by default, two thirds of that) to stay on one page.
    """
    columns = columns_for(count, columns)
    rows = math.ceil(count / columns)
    height = max(min(height, (PAGE_HEIGHT - 0.5) / rows), min(least or height * 2 / 3, height))
    return sheet(count, columns, page_width(width), height * rows)


def least_for(names: int) -> float:
    """The least height of a panel that has so many named rows."""
    return 0.55 + 0.105 * names


def panel(ax: Axes | None, height: float = 2.6, width: float = PAGE_WIDTH) -> Axes:
    """The axes given, or else those of a new figure of about this size in inches."""
    return ax or panels(1, 1, height, width)[1][0]


def legend(axes: Axes, alone: bool, side: Literal["upper", "lower", "right"] = "upper", **options: Any) -> None:
    """A legend beside axes that are alone on their figure, and within any others."""
    if alone:
        axes.figure.legend(loc=f"outside {side} center", **options)  # type: ignore[call-overload]
    else:
        axes.legend(frameon=True, edgecolor="none", **options | {"ncols": 1})


def legend_below(axes: Axes, room: float, drop: float = 0, **options: Any) -> None:
    """A panel's own legend, `drop` points under it, and at most `room` inches wide."""
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 0.2 + drop / 7}
    fitted_legend(axes.legend, current(), room, **place | options)


class Known(dict[str, Factor]):
    """The descriptions in a Dataset, a table or a mapping; and, for any other name, the catalogue's."""

    def __init__(self, factors: Any) -> None:
        given = describe(factors) if hasattr(factors, "attrs") else factors or {}
        super().__init__({name: _renamable(factor) for name, factor in given.items()})

    def __missing__(self, name: str) -> Factor:
        return _renamable(Factor.named(str(name)))


def _renamable(factor: Factor) -> Factor:
    """A factor that the user renames by its name goes under that name, which is then renamed like any other text."""
    return replace(factor, label=factor.name) if factor.name in current().labels else factor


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
    """Name the rows 0, 1, ... of panels that stand side by side, from the top down, on the first of each row."""
    names = list(names)
    for panel in axes:
        panel.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
        if panel is axes[0] or starts_row(panel):
            panel.set_yticks(range(len(names)), names)


def starts_row(axes: Axes) -> bool:
    """Whether a panel is in the first column of its sheet."""
    return bool((cell := axes.get_subplotspec()) and cell.is_first_col())


def lowest(axes: Sequence[Axes]) -> Sequence[Axes]:
    """The panels of a sheet that have none under them."""
    return axes[-sum(1 for panel in axes if (cell := panel.get_subplotspec()) and cell.is_first_row()) :]


def logarithmic_x(axes: Axes) -> None:
    """A logarithmic x axis with a few plain numbers. Matplotlib's own labels need the maths that `STYLE` turns off."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.locator_params(axis="x", numticks=4)


def shorten(text: str, width: int) -> str:
    """The text, cut with an ellipsis if it has over `width` characters and the user does not rename it."""
    return text if len(text) <= width or current().renamed(text) != text else f"{text[: width - 1]}…"
