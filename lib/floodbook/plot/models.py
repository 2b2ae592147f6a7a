"""Figures of what a model has learned."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from floodbook.messages import FloodbookError
from floodbook.plot.style import (
    COLOURS,
    DRY,
    FLOODED,
    Known,
    draw_intervals,
    least_for,
    legend,
    logarithmic_x,
    name_rows,
    panel,
    panels,
    shorten,
    starts_row,
    styled,
)

if TYPE_CHECKING:
    from floodbook.models.encoding import FactorEncoder
    from floodbook.models.evidence import EvidentialBelief, FrequencyRatio, WeightsOfEvidence
    from floodbook.models.logistic import Logistic
    from floodbook.models.networks import NetworkEnsemble
    from floodbook.models.overlay import Overlay

MOST_CLASSES = 12
EVIDENCE = [
    ({"belief": "Belief", "disbelief": "Disbelief"}, "Mass (0 to 1)", 0),
    ({"weight_inside": "W+, inside the class", "weight_outside": "W−, outside it"}, "Log-odds", 0),
    ({"ratio": "Frequency ratio"}, "Share of floods ÷ share of area", 1),
]
"""For each evidence model: its columns and their names, their unit, and the value that says nothing."""

MOST_POINTS = 600
MOST_UNITS = 12

MOST_CURVES = 12
MOST_SWARMS = 15


@styled
def overlay_weights(models: Mapping[str, "Overlay | pd.Series"], factors: Any = None, ax: Axes | None = None) -> Axes:
    """Each factor's weight in fitted AHP and entropy overlays, or in Series of weights, given by their labels.

    Parameters
    ----------
    models : dict
        Fitted overlays or Series of weights by factor, by their names in the legend, as in `{"AHP": ahp}`.
    factors : xarray.Dataset or pandas.DataFrame, optional
        The factors, or a table from `sample`, for their names in the figure.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    models = models if isinstance(models, Mapping) else {type(models).__name__: models}
    fitted = [model for model in models.values() if not isinstance(model, pd.Series)]
    factors = Known(fitted[0].descriptions_ if factors is None and fitted else factors)
    by_label = {label: model if isinstance(model, pd.Series) else model.weights_ for label, model in models.items()}
    ranked = (weights.sort_values(ascending=False, kind="stable").index for weights in by_label.values())
    names = list(dict.fromkeys(name for own in ranked for name in own))
    axes = panel(ax, 0.6 + (0.06 + 0.1 * len(models)) * len(names))
    thickness = 0.8 / len(models)
    for place, (label, own) in enumerate(by_label.items()):
        rows = np.arange(len(names)) - 0.4 + thickness * (place + 0.5)
        weights = own.reindex(names)
        bars = axes.barh(rows, weights.fillna(0), thickness, label=label)
        axes.bar_label(bars, weights.map("{:.3f}".format, "ignore").fillna("not used"), padding=2, fontsize=7)
    axes.set_yticks(range(len(names)), [factors[name].label for name in names])
    axes.set(xlabel="Weight (each model's sum to 1)", ylim=(len(names) - 0.4, -0.6))
    axes.margins(x=0.1)
    legend(axes, ax is None, ncols=len(models))
    return axes


@styled
def class_evidence(model: "EvidentialBelief | FrequencyRatio | WeightsOfEvidence", factors: Any = None) -> Figure:
    """A panel for each factor, with the evidence of each of its classes (the twelve largest, where there are more)."""
    if not hasattr(model, "table_"):
        raise FloodbookError("Give a fitted EvidentialBelief, FrequencyRatio or WeightsOfEvidence.")
    columns, unit, neutral = next(bars for bars in EVIDENCE if set(bars[0]) <= set(model.table_))
    factors = Known(model.descriptions_ if factors is None else factors)
    groups = model.table_.groupby("factor", sort=False)
    figure, panel_axes = panels(len(groups), height=2.1, least=1.7)
    for axes, (name, classes) in zip(panel_axes, groups, strict=True):
        shown, thickness = classes.nlargest(MOST_CLASSES, "cells").sort_index(), 0.8 / len(columns)
        for place, (column, label) in enumerate(columns.items()):
            rows = np.arange(len(shown)) - 0.4 + thickness * (place + 0.5)
            axes.barh(rows, shown[column], thickness, color=(FLOODED, DRY)[place], label=label)
        axes.axvline(neutral, color="black", linewidth=0.6)
        axes.set_yticks(range(len(shown)), [shorten(text, 22) for text in shown["class"]], fontsize=7)
        factor = factors[name]
        unit_text = f" ({factor.unit})" if factor.unit and factor.kind == "continuous" else ""
        title = shorten(factor.label, 30) + unit_text
        axes.set_title(title + (f"\n{len(shown)} largest of {len(classes)}" if len(shown) < len(classes) else ""))
        axes.invert_yaxis()
        axes.sharex(panel_axes[0])
    panel_axes[0].autoscale(axis="x")  # sharing keeps the first panel's limits, which would cut the others' bars
    panel_axes[0].locator_params(axis="x", nbins=3)
    figure.supxlabel(unit)
    figure.legend(*panel_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(columns))
    return figure


@styled
def logistic_coefficients(model: "Logistic", ax: Axes | None = None) -> Axes:
    """Each term's estimate and 95% interval. Terms that the data do not settle are left to the table.

    Parameters
    ----------
    model : Logistic
        A fitted model. Its estimates are in log-odds, per standard deviation or against the commonest class.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = model.coefficients()[1:].dropna(subset="p").sort_values("estimate")
    axes = panel(ax, height=0.9 + 0.16 * len(table))
    rows, clear = np.arange(len(table)), (table["p"] < 0.05).to_numpy()
    for chosen, label, colour in [(clear, "p < 0.05", FLOODED), (~clear, "p ≥ 0.05", COLOURS[-1])]:
        terms = table[chosen]
        axes.errorbar(
            terms["estimate"], rows[chosen], xerr=1.96 * terms["standard_error"], fmt="o", ms=4, c=colour, label=label
        )
    axes.axvline(0, color="black", linewidth=0.6)
    labels = input_labels(model.encoder_)
    axes.set_yticks(rows, [labels[term] for term in table["term"]])
    axes.set_xlabel("Change in log-odds and 95% interval\n(per standard deviation, or against the commonest class)")
    if unsettled := len(model.used_) - len(table):
        axes.set_title(f"Not shown: {unsettled} that the data do not settle")
    legend(axes, ax is None, ncols=2)
    return axes


def input_labels(encoder: "FactorEncoder") -> dict[str, str]:
    """Each encoded column's name in figures, such as "Aspect, sine" or "Soil: clay"."""
    factors = Known(encoder.descriptions_)
    return {
        column: shorten(factors[name].label + re.sub("^_", ", ", column.removeprefix(name)), 40)
        for name, column in zip(encoder.sources_, encoder.columns_, strict=True)
    }


@styled
def training_curves(model: "NetworkEnsemble", ax: Axes | None = None) -> Axes:
    """Every member's loss on its training rows and on the validation rows, with the epoch whose weights it kept.

    Parameters
    ----------
    model : NetworkEnsemble
        A fitted ensemble.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    history = model.history_
    axes = panel(ax, height=2.8)
    members = [rows for _, rows in history.groupby("member")]
    for column, label, colour in [("training_loss", "Training", FLOODED), ("validation_loss", "Validation", DRY)]:
        lines = [rows[["epoch", column]].to_numpy() for rows in members]
        faint = max(len(members) ** -0.3, 0.2)
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.9, alpha=faint))
        axes.plot([], [], "-", color=colour, label=label)
    last = history[history["rows"] == history["rows"].max()]
    kept = last.loc[last.groupby("member")["validation_loss"].idxmin()]
    axes.plot(kept["epoch"], kept["validation_loss"], "k.", markersize=4, linestyle="", label="Lowest validation loss")
    if (stages := history["rows"].unique()).size > 1:
        axes.set_title(f"Trained on {', then '.join(f'{rows:,}' for rows in stages)} rows")
    axes.set(xlabel="Epoch", ylabel="Cross-entropy", xlim=(0, None), ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    legend(axes, ax is None, ncols=3)
    return axes


@styled
def connection_importance(model: "NetworkEnsemble") -> Figure:
    """Olden's importance of each input and, for an ensemble, its spread and CNPS consistency, in the order of rank."""
    table, several = model.importance(), model.members > 1
    figure, (axes, *beside) = panels(1 + several, height=0.7 + 0.16 * len(table), least=least_for(len(table)))
    rows, labels = np.arange(len(table)), input_labels(model.encoder_)
    axes.barh(rows, table["importance"], color=np.where(table["importance"] > 0, FLOODED, DRY))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(rows, [labels[name] for name in table["input"]])
    axes.set(xlabel="Product of connection weights (Olden)", ylim=(len(table) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=4)
    keys = [Line2D([], [], color=colour, linewidth=6) for colour in (FLOODED, DRY, "black")]
    keys[-1].set_linewidth(1)
    names = ["Raises the score", "Lowers it", "Middle 90% of members"]
    figure.legend(keys[: 2 + several], names[: 2 + several], loc="outside upper center", ncols=3)
    for other in beside:
        axes.hlines(rows, table["low"], table["high"], color="black", linewidth=1)
        other.hlines(rows, 0.5, table["consistency"], color="0.8", linewidth=1)
        other.plot(table["consistency"], rows, "ko", markersize=4, linestyle="")
        named = [f"{labels[name]}: " * starts_row(other) for name in table["input"]]
        other.set_yticks(rows, [f"{name}{rank}" for name, rank in zip(named, table["rank"], strict=True)])
        other.set(xlabel="Share of members that agree in sign", ylabel="CNPS rank", xlim=(0.48, 1.02))
        other.set_ylim(axes.get_ylim())
    return figure


@styled
def factor_shares(model: "NetworkEnsemble", ax: Axes | None = None) -> Axes:
    """Each factor's share of Olden's importance, summed over its inputs."""
    table = model.factor_shares()
    axes = panel(ax, height=0.6 + 0.18 * len(table))
    rows = np.arange(len(table))
    axes.bar_label(axes.barh(rows, 100 * table["share"], color=FLOODED), fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(rows, [Known(model.descriptions_)[name].label for name in table["factor"]])
    axes.set(xlabel="Share of Olden's importance (%)", ylim=(len(table) - 0.4, -0.6))
    axes.margins(x=0.08)
    return axes


@styled
def generalised_weights(model: "NetworkEnsemble", X: pd.DataFrame) -> Figure:
    """For each continuous factor, its generalised weight against its value, at some of these rows.

    Points near zero mean no effect; a level band, a linear one; a wide scatter, one that depends on other factors.
    """
    shown = X.sample(min(len(X), MOST_POINTS), random_state=0)
    weights, factors = model.generalised_weights(shown), Known(model.descriptions_)
    names = [name for name in weights if name in factors]
    sources = dict(zip(weights, model.encoder_.sources_, strict=True))
    names, labels = names or list(weights), input_labels(model.encoder_)
    figure, panel_axes = panels(len(names), columns=4, height=1.7 if len(names) > 4 else 2.2)
    for axes, name in zip(panel_axes, names, strict=True):
        factor = factors[sources[name]]
        values = shown[factor.name]
        axes.plot(values, weights[name], ".", markersize=2.5, alpha=0.5, linestyle="", rasterized=True)
        axes.axhline(0, color="black", linewidth=0.6)
        if factor.logarithmic and values.min() > 0:
            logarithmic_x(axes)
        axes.set_xlabel(labels[name] + (f" ({factor.unit})" if factor.unit else ""))
        axes.sharey(panel_axes[0])
    panel_axes[0].autoscale(axis="y")
    figure.supylabel("Change in log-odds per standard deviation")
    return figure


@styled
def network_diagram(model: "NetworkEnsemble", ax: Axes | None = None) -> Axes:
    """The first member's connections, thicker where stronger. A wide hidden layer shows its first twelve units."""
    sizes, labels = model.ensemble_.sizes, list(input_labels(model.encoder_).values())
    drawn = [sizes[0], *(min(size, MOST_UNITS) for size in sizes[1:])]
    heights = [(np.arange(count) + 0.5) / count for count in drawn]
    axes = panel(ax, height=0.8 + 0.16 * max(drawn))
    for layer, (weights, _) in enumerate(model.ensemble_.layers()):
        shown = weights[0, : drawn[layer + 1], : drawn[layer]].ravel()
        lines = [[(layer, start), (layer + 1, end)] for end in heights[layer + 1] for start in heights[layer]]
        colours, widths = np.where(shown > 0, FLOODED, DRY).tolist(), 2 * (shown / np.abs(shown).max()) ** 2
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths + 0.1, alpha=0.8))
    for layer, units in enumerate(heights):
        axes.plot(np.full(len(units), layer), units, "o", linestyle="", color="black", markerfacecolor="white")
    axes.set_yticks(heights[0], labels)
    axes.set_xticks(range(len(sizes)), [f"{sizes[0]} inputs", *(f"{size} units" for size in sizes[1:-1]), "Score"])
    axes.set(ylim=(1, 0), frame_on=False)
    axes.tick_params(length=0)
    axes.locator_params(axis="x", nbins=4)
    keys = [Line2D([], [], color=colour) for colour in (FLOODED, DRY)]
    legend(axes, ax is None, handles=keys, labels=["Positive weight", "Negative weight"], ncols=2)
    return axes


@styled
def importance_dots(table: pd.DataFrame, factors: Any = None, ax: Axes | None = None) -> Axes:
    """Each factor's `permutation_importance`, with its range over the folds.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each `factor`, with its `importance`, `low` and `high`, as falls in AUC.
    factors : xarray.Dataset or pandas.DataFrame, optional
        The factors, or a table from `sample`, for their names in the figure.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factors = Known(factors)
    axes = panel(ax, height=0.7 + 0.17 * len(table))
    axes.axvline(0, color="black", linewidth=0.8)
    draw_intervals(axes, table, "importance", color=COLOURS[0])
    name_rows([axes], [factors[name].label for name in table["factor"]])
    axes.grid(axis="y", color="0.92")
    axes.set(xlabel="Fall in held-out AUC when shuffled (mean and range of folds)", axisbelow=True)
    return axes


@styled
def response_plots(table: pd.DataFrame, factors: Any = None) -> Figure:
    """The twelve `response_curves` that move the score most, on one scale, with their range over the folds."""
    factors = Known(factors)
    curves = table.groupby("factor", sort=False)
    names = (curves["score"].max() - curves["score"].min()).nlargest(MOST_CURVES).index
    figure, sheet = panels(len(names), 4, 2.1)
    for axes, name in zip(sheet, names, strict=True):
        factor, own = factors[name], curves.get_group(name)
        axes.sharey(sheet[0])
        if factor.kind == "continuous":
            axes.fill_between(own["value"], own["low"], own["high"], color=COLOURS[0], alpha=0.2, linewidth=0)
            axes.plot(own["value"], own["score"], ".-", color=COLOURS[0], markersize=4)
            if factor.logarithmic and own["value"].min() > 0:
                logarithmic_x(axes)
            else:
                axes.locator_params(axis="x", nbins=4)
                axes.xaxis.set_major_formatter("{x:g}")
        else:
            places = range(len(own))
            axes.vlines(places, own["low"], own["high"], color=COLOURS[0], alpha=0.3, linewidth=3)
            axes.plot(places, own["score"], "o", color=COLOURS[0], markersize=3)
            axes.set_xticks(places, [shorten(label, 14) for label in own["label"]], rotation=90, size=7)
        unit = f" ({factor.unit})" if factor.unit and factor.kind == "continuous" else ""
        axes.set_title(factor.label + unit)
    figure.supylabel("Mean score (and range of folds)")
    return figure


@styled
def shap_summary(table: pd.DataFrame, factors: Any = None, ax: Axes | None = None) -> Axes:
    """A dot for each cell of a `shap_table`, for the fifteen factors with the largest mean effect.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each cell and `factor`, with the factor's `value`, its `shap` value, and the `unit` of that.
    factors : xarray.Dataset or pandas.DataFrame, optional
        The factors, or a table from `sample`, for their names in the figure.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factors = Known(factors)
    sizes = table["shap"].abs().groupby(table["factor"]).mean().nlargest(MOST_SWARMS)
    table = table[table["factor"].isin(sizes.index)]
    measured = table["factor"].map(lambda name: factors[name].kind == "continuous")
    ranks = 100 * table["value"].where(measured).groupby(table["factor"]).rank(pct=True)
    places = sizes.index.get_indexer(table["factor"]) + np.random.default_rng(0).uniform(-0.3, 0.3, len(table))
    axes = panel(ax, height=max(0.8 + 0.25 * len(sizes), 2.6))
    colours = colormaps["viridis"].with_extremes(bad="0.65")
    dots = axes.scatter(
        table["shap"], places, 6, ranks, cmap=colours, vmin=0, vmax=100, lw=0, plotnonfinite=True, rasterized=True
    )
    axes.axvline(0, color="black", linewidth=0.8)
    name_rows([axes], [factors[name].label for name in sizes.index])
    axes.set_xlabel(f"SHAP value: the factor's part in a cell's score ({table['unit'].iloc[0]})")
    axes.figure.colorbar(
        dots, ax=axes, label="Percentile of the factor's value\n(grey: a class, direction or gap)", aspect=30
    )
    return axes
