"""Figures of the factors' values, and of their screening."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, CenteredNorm, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from floodbook.catalogue import Factor
from floodbook.plot.options import current
from floodbook.plot.style import COLOURS, Known, least_for, name_rows, page_width, panel, panels, shorten, styled

KEPT, LIMIT = COLOURS[0], COLOURS[3]
FATES = {"Kept": KEPT, "Kept, but fails a limit": COLOURS[1], "Dropped": "0.7"}
COVERS = {
    "wetland|marsh|swamp|mangrove": "cool",
    "water": "Blues",
    "forest|tree|wood": "Greens",
    "developed|built|urban|residential": "Reds",
    "crop|pasture|farm|paddy|agric": "Wistia",
    "grass|shrub|scrub|herbaceous": "summer",
    "bar(e|ren)|snow": "Greys",
}
"""The colour map of each kind of land cover, by the words in its classes' names."""
WRITTEN_INCHES = 0.3  # the width of a cell that holds a correlation


def factor_title(factor: Factor) -> str:
    """A factor's name with its unit, and the word simulated if it is."""
    notes = ", ".join(filter(None, [factor.unit, "simulated" * factor.simulated]))
    return f"{factor.label} ({notes})" if notes else factor.label


@styled
def factor_densities(groups: Mapping[str, pd.DataFrame], factors: Any = None) -> Figure:
    """Each factor's distribution in each group of cells, such as flooded and dry, or one area and another.

    `factors` are those to show, and may be a list of names. By default, they are all that the tables share.
    """
    known = Known(next(iter(groups.values())) if factors is None or isinstance(factors, list | tuple) else factors)
    names = factors if isinstance(factors, list | tuple) else known
    factors = {name: known[name] for name in names if all(name in table for table in groups.values())}
    figure, sheet = panels(len(factors), 4 if len(factors) > 9 else 3, 1.6)
    for axes, (name, factor) in zip(sheet, factors.items(), strict=True):
        columns = {group: table[name].dropna().to_numpy() for group, table in groups.items()}
        pooled = np.concatenate([*columns.values()])
        if factor.kind == "class":
            _class_shares(axes, factor, columns)
        elif len(pooled):
            norm = factor_norm(factor, pooled)
            edges = np.asarray(norm.inverse(np.linspace(0, 1, 31)))
            for group, column in columns.items():
                axes.stairs(
                    100 * np.histogram(column, edges)[0] / max(len(column), 1), edges, label=group, linewidth=1.3
                )
            if isinstance(norm, AsinhNorm):
                axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(norm.linear_width)))
                powers = [tick for tick in axes.get_xticks() if edges[0] - norm.linear_width <= tick <= edges[-1]]
                axes.set_xticks(powers[:: len(powers) // 4 + 1 + (len(powers) > 5)])
                axes.xaxis.set_major_formatter("{x:g}")
            else:
                axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_title(factor_title(factor))
    figure.supylabel("Share of the group's cells (%)")
    figure.legend(*sheet[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(len(groups), 5))
    return figure


def factor_norm(factor: Factor, values: np.ndarray) -> Normalize:
    """A colour scale for a factor's values: logarithmic, centred on zero or plain, without the far tails."""
    known = values[np.isfinite(values)][::3]
    if factor.kind == "circular" or not len(known):
        return Normalize(0, 360 if len(known) else 1)
    low, high = (float(end) for end in np.quantile(known, [0.01, 0.999 if factor.logarithmic else 0.99]))
    if high <= low:
        return Normalize(float(known.min()) - 0.5, float(known.max()) + 0.5)
    if factor.logarithmic:
        return AsinhNorm(float(np.quantile(np.abs(known[known != 0]), 0.25)), low, high)
    return CenteredNorm(halfrange=max(-low, high)) if 0.4 < -low / (high or 1) < 2.5 else Normalize(low, high)


def class_colours(factor: Factor, codes: Sequence[int]) -> list[str]:
    """A colour for each class: a shade that suits the cover which it is named for, or else the next of a palette."""
    names = [factor.class_name(code).casefold() for code in codes]
    ramps = [next((ramp for words, ramp in COVERS.items() if re.search(words, name)), None) for name in names]
    palette = [colour for name in ("Paired", "tab20b", "tab20c") for colour in colormaps[name].colors]  # type: ignore[attr-defined]
    if 2 * sum(map(bool, ramps)) <= len(ramps):
        return [to_hex(palette[place % len(palette)]) for place in range(len(codes))]
    shades = ((ramps[:place].count(ramp) + 1) / (ramps.count(ramp) + 1) for place, ramp in enumerate(ramps))
    return [to_hex(colormaps[ramp or "Purples"](0.15 + 0.75 * own)) for ramp, own in zip(ramps, shades, strict=True)]


def _class_shares(axes: Axes, factor: Factor, columns: dict[str, np.ndarray]) -> None:
    shares = pd.DataFrame({group: pd.Series(column).value_counts(normalize=True) for group, column in columns.items()})
    shares = 100 * shares.loc[shares.sum(axis=1).nlargest(8).index].sort_index().fillna(0)
    for index, group in enumerate(shares):
        axes.bar(
            np.arange(len(shares)) + index / (len(columns) + 1), shares[group], 1 / (len(columns) + 1), label=group
        )
    names, slant = [shorten(factor.class_name(code), 16) for code in shares.index], 40 if len(shares) < 6 else 65
    axes.set_xticks(range(len(shares)), names, rotation=slant, ha="right", va="center", rotation_mode="anchor")


@styled
def correlation_map(
    matrix: pd.DataFrame, factors: Any = None, label: str = "Correlation", ax: Axes | None = None
) -> Axes:
    """The lower triangle of a matrix of correlations or of Cramér's V; `label` names the measure.

    Parameters
    ----------
    matrix : pandas.DataFrame
        A square matrix from -1 to 1, such as `X.corr()`. The values are written in where they fit.
    factors : xarray.Dataset or pandas.DataFrame, optional
        The factors, or a table from `sample`, for their names in the figure.
    label : str, optional
        The title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    import seaborn

    count = len(matrix)
    width = page_width(2.5 + 0.42 * count)
    axes, factors = panel(ax, max(min(0.85 * width, 2 + 0.35 * count), 1.3 + 0.12 * count), width), Known(factors)
    if count < 2:
        axes.text(0.5, 0.5, f"{label} needs two measured factors.", ha="center")
        axes.set_axis_off()
        return axes
    names = [factors[name].label for name in matrix]
    longest = max(len(current().renamed(name)) for name in names)
    cell = (width - min(0.25 + 0.052 * longest, 0.6 * width)) / (count - 1)
    triangle = matrix.mask(np.triu(np.ones(matrix.shape, bool))).iloc[1:, :-1]
    written = {
        "annot": cell >= WRITTEN_INCHES,
        "fmt": ".2f",
        "annot_kws": {"size": 6.5, "in_layout": False},
    }
    bar = axes.inset_axes((0.72, 0.5, 0.03, 0.48)) if count > 5 else None  # in the empty half
    unnamed = {"xticklabels": False, "yticklabels": False}
    axes.figure.set_visible(False)  # or seaborn draws it all, to see whether tick labels collide
    seaborn.heatmap(triangle, vmin=-1, vmax=1, cmap="RdBu_r", ax=axes, cbar_ax=bar, **written, **unnamed)
    axes.figure.set_visible(True)
    places, size = np.arange(count - 1) + 0.5, 7 if count <= 20 else 6.5
    slant, step = 50 if cell > 0.18 else 90, math.ceil(0.095 / cell)  # columns are in the rows' order
    axes.set_xticks(
        places[::step], names[:-1:step], rotation=slant, ha="right", va="center", rotation_mode="anchor", size=size
    )
    axes.set_yticks(places, names[1:], size=size)
    axes.set_title(label)
    return axes


@styled
def screening_bars(
    table: pd.DataFrame, factors: Any = None, *, vif: float | None = None, gain_ratio: float | None = None
) -> Figure:
    """Each factor's VIF before and after screening, and any information gain ratio, from `FactorScreen.table_`.

    `vif` and `gain_ratio` are the limits to mark.
    """
    from floodbook.screening.collinearity import written_vif

    table, factors = table.sort_values("gain_ratio", ascending=False), Known(factors)
    figure, (before, after, *gains) = panels(
        2 + table["gain_ratio"].notna().any(), height=0.8 + 0.17 * len(table), least=least_for(len(table))
    )
    fates = np.select(
        [~table["kept"], table["reason"].fillna("") == ""], ["Dropped", "Kept"], "Kept, but fails a limit"
    )
    places, colours = np.arange(len(table)), [FATES[fate] for fate in fates]
    edge = 2 * max([vif or 10, *table["vif"][np.isfinite(table["vif"])]])
    for axes, column, when in ((before, "vif", "before"), (after, "final_vif", "after")):
        bars = axes.barh(places, table[column].clip(upper=edge).fillna(0), color=colours)
        labels = ["" if np.isnan(value) else written_vif(value) for value in table[column]]
        axes.bar_label(bars, labels, padding=2, fontsize=7)
        axes.set(xscale="log", xlim=(0.8, edge**1.25), xlabel=f"VIF {when} screening")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
    for gain in gains:
        gain.barh(places, table["gain_ratio"], color=colours)
        gain.set_xlabel("Information gain ratio")
        gain.locator_params(axis="x", nbins=4)
    name_rows([before, after, *gains], [factors[name].label for name in table["factor"]])
    handles: list = [Patch(color=colour, label=fate) for fate, colour in FATES.items() if fate in fates]
    limits = [
        axes.axvline(limit, color=LIMIT, linestyle="--", label="Limit", zorder=0)
        for axes, limit in zip((before, after, *gains), (vif, vif, gain_ratio), strict=False)
        if limit is not None
    ]
    figure.legend(handles=handles + limits[:1], loc="outside upper center", ncols=4)
    return figure


@styled
def vsurf_steps(table: pd.DataFrame, threshold: float, factors: Any = None) -> Figure:
    """From `VSURF.table_` and `threshold_`: importance, its spread, and the out-of-bag error in steps 2 and 3."""
    factors = Known(factors)
    table = table.assign(label=[factors[name].label for name in table["factor"]])
    figure, (mean, spread, nested, stepwise) = panels(
        4, 2, max(0.8 + 0.115 * len(table), 2), least=least_for(len(table))
    )
    _profile(mean, table, "importance", "Step 1: importance", "Mean rise in error when shuffled")
    _profile(spread, table, "spread", "Step 1: its spread", "Standard deviation between forests")
    spread.plot(table["fitted_spread"], table.index, color=COLOURS[2], drawstyle="steps", label="Pruned tree")
    for axes in (mean, spread):
        axes.axvline(threshold, color=LIMIT, linestyle="--", label="Threshold")
    ranked = table[table["thresholding"]]
    _profile(nested, ranked, "nested_error", "Step 2: interpretation", "Out-of-bag error, with all factors above")
    nested.errorbar(ranked["nested_error"], ranked.index, xerr=ranked["nested_spread"], fmt="none", color=KEPT)
    nested.axhline(table["interpretation"].sum() - 0.5, color=LIMIT, linestyle="--", label="End of the set")
    added = table[table["prediction"]]
    _profile(stepwise, added, "stepwise_error", "Step 3: prediction", "Out-of-bag error, with all factors above")
    for axes in (mean, spread, nested):
        axes.legend(loc="lower right")
    return figure


def _profile(axes: Axes, table: pd.DataFrame, column: str, title: str, label: str) -> None:
    axes.plot(table[column], range(len(table)), "o-", color=KEPT, markersize=3, linewidth=1)
    axes.set(title=title, xlabel=label)
    name_rows([axes], table["label"])
    axes.locator_params(axis="x", nbins=5)
