"""A figure of a fixed width, whose words are renamed, lettered and wrapped to fit as it is laid out."""

import math
import re
import string
import textwrap
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, FuncFormatter

from floodbook.plot.fonts import fallbacks
from floodbook.plot.options import Options, current

PAGE_HEIGHT = 240 / 25.4  # sizes are in inches
EDGE = 0.05
NARROW = 5.0
CREDIT_POINTS = 5.5


class Page(Figure):
    """A figure that keeps the options and the style that it was made in, and whose legends fit across it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.options = current()
        self.panels: list[Axes] = []
        self.foot = 0.0
        """The inches that small print takes."""
        self._fonts: Any = {name: mpl.rcParams[name] for name in _FONTS}
        self.set_layout_engine(Layout())

    @property
    def lettered(self) -> list[Axes]:
        """The panels whose titles begin with a letter."""
        return self.panels if self.options.letters and len(self.panels) > 1 else []

    def legend(self, *args: Any, **kwargs: Any) -> Legend:
        """As Matplotlib's, in no more columns than fit. The figure grows to hold one that is above or below it."""
        width, height = self.get_size_inches()
        if kwargs.get("loc") == "outside right center" and width < NARROW:
            kwargs |= {"loc": "outside lower center", "ncols": 3}
        if str(kwargs.get("loc")).startswith("outside lower"):
            kwargs["borderaxespad"] = (
                0.3 + self.foot * 72 / FontProperties(size=self._fonts["legend.fontsize"]).get_size()
            )
        with mpl.rc_context(self._fonts):
            legend = fitted_legend(super().legend, self.options, width - 3 * EDGE, *args, **kwargs)
        if str(kwargs.get("loc")).startswith(("outside lower", "outside upper")):
            grown = height + legend.get_window_extent().height / self.dpi + EDGE
            self.set_figheight(grown if grown > 1.1 * PAGE_HEIGHT else min(grown, PAGE_HEIGHT))
        return legend


_FONTS: Any = ("font.family", "font.size", "legend.fontsize", "legend.frameon", "text.parse_math")


class Layout(ConstrainedLayoutEngine):
    """Constrained layout, which makes no room for the length of a title or a label. So those are wrapped."""

    def execute(self, fig: Any) -> None:
        reword(fig, fig.options)
        _wrap_labels(fig, laid_out=False)
        self._arrange(fig)
        first, width = fig.panels[0], fig.get_figwidth()
        spare = first.get_position(original=True).width - max(first.get_position().width, 1.2 / width)
        spare *= first.get_gridspec().ncols * (spare * width > 0.3 and len(fig.axes) > 1)
        if spare:  # maps that the page's height keeps narrow stand together, by their colour bar
            self._arrange(fig, spare)
        if _wrap_labels(fig, laid_out=True):
            self._arrange(fig, spare)

    def _arrange(self, page: Page, spare: float = 0) -> None:
        """Margins are measured round maps that fill their cells, and centred titles: else they come out wrong."""
        aspects = [axes.get_aspect() for axes in page.panels]
        for axes in page.panels:
            axes.set_aspect("auto")
            axes.title.set(x=0.5, horizontalalignment="center")
        foot = page.foot / page.get_figheight()
        self.set(rect=(spare / 2, foot, 1 - spare, 1 - foot))
        super().execute(page)
        for axes, aspect in zip(page.panels, aspects, strict=True):
            axes.set_aspect(aspect)
        for axes in page.lettered:
            axes.title.set(x=0, horizontalalignment="left")


def add_credit(figure: Figure) -> float:
    """Print the `credit` that is in force along a figure's foot, and give the inches by which the figure grows."""
    if not (credit := current().credit):
        return 0
    font = FontProperties(size=CREDIT_POINTS)
    lines = _wrapped(credit, font, 0.92 * figure.get_figwidth() - EDGE)  # hinting widens such small letters
    text = Text(EDGE, EDGE, lines, color="0.25", va="bottom", fontproperties=font, linespacing=1.1, parse_math=False)
    text.set(transform=figure.dpi_scale_trans, in_layout=False, gid="credit")
    _show(figure.add_artist(text), lines)  # so that no label renames it
    foot = 1.5 * EDGE + 1.25 * len(lines.splitlines()) * CREDIT_POINTS / 72
    figure.set_figheight(figure.get_figheight() + foot)
    return foot


def fitted_legend(make: Callable[..., Legend], options: Options, room: float, *args: Any, **kwargs: Any) -> Legend:
    """The legend that `make` gives, renamed, and no wider than `room` inches."""
    kwargs = {"columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5, "borderaxespad": 0.3} | kwargs
    while True:
        legend = make(*args, **kwargs)
        reword(legend, options)
        for text in (legend.get_title(), *legend.get_texts()):
            _wrap(text, room - 0.4)
        count = len(legend.get_texts())
        columns = min(kwargs.get("ncols", 1), count)
        if columns <= 1 or (width := legend.get_window_extent().width / legend.figure.dpi) <= room:
            return legend
        legend.remove()
        most = max(min(columns - 1, round(columns * room / width)), 1)
        kwargs["ncols"] = math.ceil(count / math.ceil(count / most))


def reword(within: Artist, options: Options) -> None:
    """Rename each text that has not been yet. Users' words stay text, even on axes of their own."""
    for text in _texts(within, options):
        if text.get_text() != getattr(text, "_shown", ""):
            _show(text, options.renamed(text.get_text()), whole=True)
            if "$" in text.get_text():
                text.set_parse_math(False)


def _texts(artist: Artist, options: Options) -> Iterator[Text]:
    """The texts in a figure, axes or legend. Ticks are made late, so their names are renamed at their source."""
    if isinstance(artist, Text):
        yield artist
    elif isinstance(artist, mpl.axis.Axis):
        yield artist.label
        _rename_ticks(artist, options)
    elif isinstance(artist, Legend):
        yield from (artist.get_title(), *artist.get_texts())
    else:
        for child in artist.get_children():
            yield from _texts(child, options)


def _rename_ticks(axis: Any, options: Options) -> None:
    names, places = axis.get_major_formatter(), axis.get_major_locator()
    if isinstance(names, FuncFormatter) and isinstance(places, FixedLocator) and not hasattr(names, "renamed"):
        room, font = 0.55 * axis.figure.bbox.width / axis.figure.dpi, axis.majorTicks[0].label1.get_fontproperties()
        given = [str(name) for name in names.format_ticks(list(places()))]
        if (shown := [_wrapped(options.renamed(name), font, room) for name in given]) != given:
            axis.set_ticklabels(shown)
        axis.get_major_formatter().renamed = True
        if (families := _families("".join(shown), font)) != font.get_family():
            axis.set_tick_params(labelfontfamily=families)
        for tick in axis.majorTicks:
            tick.label1.set_parse_math(False)


def _show(text: Any, shown: str, whole: bool = False) -> None:
    """Set a text, and remember it, with the `whole` one from which it is wrapped anew at each layout."""
    text.set_text(shown)
    text.set_fontfamily(_families(shown, text.get_fontproperties()))
    text._shown = shown
    if whole:
        text._whole = shown


def _wrap_labels(page: Page, laid_out: bool) -> bool:
    """Letter the panels, wrap every title and axis label, and say whether any now has another number of lines.

    Until the page is `laid_out`, a panel is taken to fill its cell.
    """
    width, height = page.get_size_inches()
    rows, columns = page.panels[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
    changed = [_wrap(text, (height if text.get_rotation() == 90 else width) - 2 * EDGE) for text in page.texts]
    for axes in page.axes if laid_out else page.panels:
        box = axes.get_position().bounds if laid_out else (0, 0, 1 / columns, 1 / rows)
        left, bottom, across, tall = np.multiply(box, [width, height, width, height])
        is_panel = axes in page.panels
        wide = _room(
            left, across, width, across + 0.12 if is_panel and columns > 1 else width / columns - 0.2 * (columns > 1)
        )
        high = _room(bottom, tall, height, tall + 0.25 if is_panel and rows > 1 else height)
        changed += [_wrap(axes.xaxis.label, wide), _wrap(axes.yaxis.label, high)]
        letter = ""
        if axes in page.lettered:
            place = page.panels.index(axes)
            letter = f"({string.ascii_lowercase[place % 26] * (1 + place // 26)}) "
            if laid_out:  # it may run on to the next title
                after = page.panels[place + 1 : place + 2] if (place + 1) % columns else []
                wide = (after[0].get_position().x0 * width - 0.1 if after else width - EDGE) - left
        changed.append(_wrap(axes.title, wide, letter))
    return any(changed)


def _room(start: float, length: float, page: float, most: float) -> float:
    """The longest text that can be centred on a side of a panel."""
    middle = start + length / 2
    return min(2 * (min(middle, page - middle) - EDGE), most)


def _wrap(text: Text, room: float, before: str = "") -> bool:
    lines, whole = text.get_text().count("\n"), getattr(text, "_whole", "") if text.get_text() else ""
    _show(text, _wrapped((before + whole).strip(), text.get_fontproperties(), room))
    text._whole = whole  # type: ignore[attr-defined]
    return text.get_text().count("\n") != lines


def _wrapped(text: str, font: FontProperties, room: float) -> str:
    """The text in lines of at most `room` inches. Units and words are kept whole, unless one is far too long."""
    lines = []
    for line in text.split("\n"):
        parts, letters = [line], len(line)
        tied = re.sub(r"\([^()]{,9}\)", lambda unit: unit[0].replace(" ", "\xa0"), line)
        while letters > 6 and (longest := max(_inches(part, font) for part in parts)) > room:
            letters = max(min(letters - 1, int(letters * room / longest) + 3), 6)
            parts = textwrap.wrap(tied, letters, break_long_words=max(map(len, line.split())) > 1.5 * letters)
        lines += parts
    return "\n".join(lines)


def _families(text: str, font: FontProperties) -> list[str]:
    return list(dict.fromkeys([*font.get_family(), *fallbacks(text)]))


def _inches(text: str, font: FontProperties) -> float:
    return _ems(text, tuple(_families(text, font))) * font.get_size_in_points() / 72


@lru_cache(4096)
def _ems(text: str, family: Any) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(family=list(family), size=1), False)[0]
