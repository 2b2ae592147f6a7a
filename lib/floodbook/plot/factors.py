"""Figures of the factors: their maps, their values, and their screening."""

from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import AsinhNorm, CenteredNorm, ListedColormap, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator

from floodbook.catalogue import Factor
from floodbook.plot.maps import Basemap, title
from floodbook.plot.style import COLOURS, PAGE_WIDTH, name_rows, panels, shorten
from floodbook.screening.collinearity import written_vif
from floodbook.screening.vsurf import Vsurf
from floodbook.workflow.study.schema import Screening

MOST_NAMED = 12

KEPT, LIMIT = COLOURS[0], COLOURS[3]
FATES = {"Kept": KEPT, "Kept, but fails a limit": COLOURS[1], "Dropped": "0.7"}
MOST_WRITTEN = 20


def factor_title(factor: Factor) -> str:
    """A factor's name with its unit, and the word simulated if it is."""
    notes = ", ".join(filter(None, [factor.unit, "simulated" * factor.simulated]))
    return f"{factor.label} ({notes})" if notes else factor.label


def factor_sheet(basemap: Basemap, factors: Mapping[str, Factor], values: Mapping[str, np.ndarray]) -> Figure:
    """A map of each factor. Colours span the 1st to the 99th percentile."""
    figure, axes = basemap.sheet(len(values), margin=0.3)
    for panel, (name, overview) in zip(axes, values.items(), strict=True):
        factor = factors[name]
        title(panel, factor_title(factor), 32)
        bar = panel.inset_axes((1.025, 0.03, 0.045, 0.94))
        if factor.kind == "class":
            _class_map(basemap, panel, bar, factor, overview)
        else:
            overview = np.where(overview < 0, np.nan, overview) if factor.kind == "circular" else overview
            norm = factor_norm(factor, overview)
            figure.colorbar(basemap.draw(panel, overview, factor.colours, norm), bar)
            low, high = bar.get_ylim()
            if factor.logarithmic:
                ticks = [float(f"{tick:.1g}") for tick in norm.inverse(np.linspace(0, 1, 5))]
            else:
                ticks = list(MaxNLocator(4).tick_values(low, high))
            ticks = [tick for tick in ticks if low <= tick <= high]
            bar.set_yticks(ticks, [f"{tick:.6g}" for tick in ticks])
            bar.yaxis.set_minor_locator(NullLocator())
        bar.tick_params(labelsize=6.5, length=2, pad=1)
    return figure


def factor_densities(groups: Mapping[str, pd.DataFrame], factors: Mapping[str, Factor]) -> Figure:
    """Each factor's distribution in each group of cells, such as flooded and dry, or one area and another."""
    figure, axes = panels(len(factors), 4 if len(factors) > 9 else 3, 1.9)
    for panel, (name, factor) in zip(axes, factors.items(), strict=True):
        columns = {group: table[name].dropna().to_numpy() for group, table in groups.items()}
        pooled = np.concatenate([*columns.values()])
        if factor.kind == "class":
            _class_shares(panel, factor, columns)
        elif len(pooled):
            norm = factor_norm(factor, pooled)
            edges = np.asarray(norm.inverse(np.linspace(0, 1, 31)))
            for group, column in columns.items():
                panel.stairs(
                    100 * np.histogram(column, edges)[0] / max(len(column), 1), edges, label=group, linewidth=1.3
                )
            if isinstance(norm, AsinhNorm):
                panel.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(norm.linear_width)))
                panel.locator_params(axis="x", numticks=4)
                panel.xaxis.set_major_formatter("{x:g}")
            else:
                panel.xaxis.set_major_locator(MaxNLocator(4))
        title(panel, factor_title(factor), 28)
        panel.tick_params(labelsize=7)
    figure.supylabel("Share of the group's cells (%)", fontsize=9)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(len(groups), 5))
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


def _class_map(basemap: Basemap, panel: Axes, bar: Axes, factor: Factor, overview: np.ndarray) -> None:
    codes, counts = np.unique(overview[np.isfinite(overview)], return_counts=True)
    named = np.sort(codes[np.argsort(-counts)[:MOST_NAMED]])
    palette = [to_hex(mpl.colormaps["Paired"](index)) for index in range(len(named))] or ["white"]
    basemap.draw_classes(panel, overview, {code: ("", colour) for code, colour in zip(named, palette, strict=False)})
    colourbar = panel.figure.colorbar(ScalarMappable(Normalize(0, len(palette)), ListedColormap(palette)), bar)
    colourbar.set_ticks(
        list(np.arange(len(named)) + 0.5), labels=[shorten(factor.class_name(code), 16) for code in named]
    )


def _class_shares(panel: Axes, factor: Factor, columns: dict[str, np.ndarray]) -> None:
    shares = pd.DataFrame({group: pd.Series(column).value_counts(normalize=True) for group, column in columns.items()})
    shares = 100 * shares.loc[shares.sum(axis=1).nlargest(8).index].sort_index().fillna(0)
    for index, group in enumerate(shares):
        panel.bar(
            np.arange(len(shares)) + index / (len(columns) + 1), shares[group], 1 / (len(columns) + 1), label=group
        )
    panel.set_xticks(
        range(len(shares)), [shorten(factor.class_name(code), 16) for code in shares.index], rotation=40, ha="right"
    )


def correlation_map(matrix: pd.DataFrame, factors: Mapping[str, Factor], label: str) -> Figure:
    """The lower triangle of a matrix of correlations or of Cramér's V; `label` names the measure."""
    import seaborn

    count = len(matrix)
    width = min(3.5 + 0.42 * count, PAGE_WIDTH)
    figure, (axes,) = panels(1, height=0.88 * width, width=width)
    if count < 2:
        axes.text(0.5, 0.5, f"{label} needs two measured factors.", ha="center")
        axes.set_axis_off()
        return figure
    names = [factors[name].label for name in matrix]
    triangle = matrix.mask(np.triu(np.ones(matrix.shape, bool))).iloc[1:, :-1]
    written = {"annot": count <= MOST_WRITTEN, "fmt": ".2f", "annot_kws": {"size": 7, "in_layout": False}}
    bar = {"label": label, "shrink": 0.6}
    # seaborn draws the whole figure to see whether tick labels collide, so these are set afterwards
    unnamed = {"xticklabels": False, "yticklabels": False}
    seaborn.heatmap(triangle, vmin=-1, vmax=1, cmap="RdBu_r", ax=axes, cbar_kws=bar, **written, **unnamed)
    places, size = np.arange(count - 1) + 0.5, 8 if count <= MOST_WRITTEN else 7
    axes.set_xticks(places, names[:-1], rotation=50, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(places, names[1:], size=size)
    return figure


def screening_bars(table: pd.DataFrame, factors: Mapping[str, Factor], settings: Screening) -> Figure:
    """Each factor's VIF before and after screening, and its information gain ratio, from a `Selection`'s table."""
    table = table.sort_values("gain_ratio", ascending=False)
    figure, (before, after, gain) = panels(3, height=1.4 + 0.21 * len(table))
    fates = np.select(
        [~table["kept"], table["reason"].fillna("") == ""], ["Dropped", "Kept"], "Kept, but fails a limit"
    )
    places, colours = np.arange(len(table)), [FATES[fate] for fate in fates]
    edge = 2 * max([settings.vif or 10, *table["vif"][np.isfinite(table["vif"])]])
    for axes, column, when in ((before, "vif", "before"), (after, "final_vif", "after")):
        bars = axes.barh(places, table[column].clip(upper=edge).fillna(0), color=colours)
        labels = ["" if np.isnan(vif) else written_vif(vif) for vif in table[column]]
        axes.bar_label(bars, labels, padding=2, fontsize=7)
        axes.set(xscale="log", xlim=(0.8, edge**1.25), xlabel=f"VIF {when} screening")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
    gain.barh(places, table["gain_ratio"], color=colours)
    gain.set_xlabel("Information gain ratio")
    gain.locator_params(axis="x", nbins=4)
    name_rows([before, after, gain], [factors[name].label for name in table["factor"]])
    handles: list = [Patch(color=colour, label=fate) for fate, colour in FATES.items() if fate in fates]
    limits = [
        axes.axvline(limit, color=LIMIT, linestyle="--", label="Limit", zorder=0)
        for axes, limit in ((before, settings.vif), (after, settings.vif), (gain, settings.gain_ratio))
        if limit is not None
    ]
    figure.legend(handles=handles + limits[:1], loc="outside upper center", ncols=4)
    return figure


def vsurf_steps(vsurf: Vsurf, factors: Mapping[str, Factor]) -> Figure:
    """VSURF's four plots: importance, its spread, and the out-of-bag error in steps 2 and 3."""
    table = vsurf.table.assign(label=[factors[name].label for name in vsurf.table["factor"]])
    figure, (mean, spread, nested, stepwise) = panels(4, 2, max(1.2 + 0.125 * len(table), 2.6))
    _profile(mean, table, "importance", "Step 1: importance", "Mean rise in error when shuffled")
    _profile(spread, table, "spread", "Step 1: its spread", "Standard deviation between forests")
    spread.plot(table["fitted_spread"], table.index, color=COLOURS[2], drawstyle="steps", label="Pruned tree")
    for axes in (mean, spread):
        axes.axvline(vsurf.threshold, color=LIMIT, linestyle="--", label="Threshold")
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
    axes.tick_params(axis="y", labelsize=7)
    axes.locator_params(axis="x", nbins=5)
