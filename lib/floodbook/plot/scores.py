"""Figures of the models' scores: rankings, confusion matrices and curves.

Give `labels` with the best model first. The best six get lines of their own, which are then the same in every figure,
and the rest are grey. The untrained baselines, named `hand`, `gfi` and `river_height`, get black lines.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from floodbook.confusion import ratio
from floodbook.evaluation.curves import trace
from floodbook.evaluation.scores import COMPARED, METRICS, HeldOut, supported
from floodbook.models.overlay import SCALES
from floodbook.plot import style
from floodbook.plot.style import (
    COLOURS,
    DRY,
    FLOODED,
    draw_intervals,
    labels_of,
    least_for,
    legend,
    lowest,
    name_rows,
    panels,
    split_name,
    starts_row,
    styled,
)

SPLIT_MARKS = {"spatial": (COLOURS[0], "o"), "shuffled": (COLOURS[0], "o"), "random": (COLOURS[1], "D")}
OTHER_MARKS = list(zip(COLOURS[2:], "s^vP*X", strict=True))

COLOURED = 6
CHANCE: dict[str, Any] = {"color": "0.5", "linewidth": 0.7, "linestyle": (0, (6, 4)), "zorder": 0}
FEWEST_CELLS = 20
Labels = Mapping[str, str] | None
Curves = Mapping[str, tuple[Any, Any]]


@styled
def ranking_dots(table: pd.DataFrame, labels: Labels = None, metrics: Sequence[str] = COMPARED) -> Figure:
    """Each model's held-out scores from `score_table`, split beside split, in the order of `labels`."""
    labels = labels_of(table["model"], labels)
    models = [model for model in labels if model in set(table["model"])]
    splits = [split for split in table["split"].unique() if split != "train"]
    others, metrics = iter(OTHER_MARKS), supported(metrics, set(table.loc[table["split"] == splits[0], "metric"]))
    height = 0.7 + len(models) * (0.07 + 0.07 * len(splits))
    figure, axes = panels(len(metrics), len(metrics), height, least=least_for(len(models)))
    for place, split in enumerate(splits):
        colour, marker = SPLIT_MARKS.get(split) or next(others)
        offset = (place - (len(splits) - 1) / 2) * 0.7 / len(splits)
        for panel, metric in zip(axes, metrics, strict=True):
            rows = table[(table["split"] == split) & (table["metric"] == metric)].set_index("model").reindex(models)
            draw_intervals(panel, rows, "value", offset, color=colour, marker=marker, label=split_name(split))
            panel.set_xlabel(METRICS[metric])
    _band_rows(axes, [labels[model] for model in models])
    title = "Lines are 95% intervals"
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, title=title)
    return figure


@styled
def difference_dots(table: pd.DataFrame, labels: Labels = None) -> Figure:
    """Each model's scores less the reference's, from `paired_differences`, in the order of `labels`."""
    labels = labels_of([*table["model"], *table["reference"]], labels)
    models = [model for model in labels if model in set(table["model"])]
    metrics = table["metric"].unique()
    figure, axes = panels(len(metrics), height=0.7 + 0.18 * len(models), least=least_for(len(models)))
    for panel, metric in zip(axes, metrics, strict=True):
        rows = table[table["metric"] == metric].set_index("model").reindex(models)
        clear = rows["clear"]
        draw_intervals(panel, rows.where(clear), "difference", color=COLOURS[0], label="A clear difference")
        draw_intervals(panel, rows.mask(clear), "difference", color="0.55", marker="D", label="No clear difference")
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set_xlabel(METRICS[metric])
    _band_rows(axes, [labels[model] for model in models])
    title = "".join(f"Difference from the reference: {labels[reference]}" for reference in table["reference"].unique())
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, title=title)
    return figure


@styled
def confusion_matrices(table: pd.DataFrame, labels: Labels = None, extent: bool = True) -> Figure:
    """Each row of a `confusion_table`, shaded by the share of the cells that truly were flooded, or dry."""
    labels = labels_of(table["model"], labels)
    counts = table.set_index("model")[["hits", "misses", "false_alarms", "correct_negatives"]]
    models = [model for model in labels if model in counts.index]
    figure, axes = panels(len(models), 5, 1.35 if len(models) > 5 else 1.9, 1 + 2.2 * len(models))
    for panel, model in zip(axes, models, strict=True):
        matrix = counts.loc[model].to_numpy().reshape(2, 2)
        shares = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
        panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(matrix):
            text, colour = f"{count:,}\n{shares[row, column]:.0%}", "white" if shares[row, column] > 0.6 else "black"
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=7, in_layout=False)
        panel.set(ylim=(2, 0), xticks=[], yticks=[], frame_on=False)
        panel.set_title(labels[model])
        if starts_row(panel):
            panel.set_yticks([0.5, 1.5], ["flooded", "dry" if extent else "other"], rotation=90, va="center")
        if panel in lowest(axes):
            panel.set_xticks([0.5, 1.5], ["flooded", "dry"])
    figure.supxlabel("Called by the model (cells, and share of the row)")
    figure.supylabel("Recorded")
    return figure


def _band_rows(axes: list[Axes], names: list[str]) -> None:
    for panel in axes:
        for row in range(0, len(names), 2):
            panel.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
        panel.locator_params(axis="x", nbins=5)
    name_rows(axes, names)


@styled
def roc_and_precision(held_out: Mapping[str, HeldOut], labels: Labels = None) -> Figure:
    """ROC curves, with a column for each split; and under them, for cells of an extent, precision-recall curves."""
    labels = labels_of(next(iter(held_out.values())).scores, labels)
    extent, columns = all(cells.extent for cells in held_out.values()), len(held_out)
    figure, axes = panels((1 + extent) * columns, columns, 3, 3.5 * columns)
    for column, (split, cells) in enumerate(held_out.items()):
        roc, counts = axes[column], {model: trace(cells.flooded, scores) for model, scores in cells.scores.items()}
        _lines(roc, {model: (own.false_positive_rate, own.hit_rate) for model, own in counts.items()}, labels)
        roc.plot([0, 1], [0, 1], label="Chance", **CHANCE)
        negatives = "False positive rate" if extent else "False positive rate, among the other points"
        _unit_square(roc, f"ROC, {split_name(split)}", negatives, "True positive rate")
        if extent:
            panel = axes[columns + column]
            _lines(panel, {model: (own.hit_rate, own.precision) for model, own in counts.items()}, labels, "steps-pre")
            panel.axhline(np.mean(cells.flooded), **CHANCE)
            _unit_square(
                panel, f"Precision and recall, {split_name(split)}", "Recall (true positive rate)", "Precision"
            )
    _legend(figure, axes[0])
    return figure


@styled
def threshold_curves(table: pd.DataFrame, labels: Labels = None) -> Figure:
    """The confusion counts and their rates against the threshold, from `threshold_counts`."""
    labels = labels_of(table["model"], labels)
    titles = {
        "hits": "Hits (cells)",
        "false_alarms": "False alarms (cells)",
        "misses": "Misses (cells)",
        "correct_negatives": "Correct negatives (cells)",
        "hit_rate": "True positive rate",
        "false_positive_rate": "False positive rate",
        "accuracy": "Accuracy",
        "csi": "Critical success index",
        "tss": "True skill statistic",
    }
    titles = {column: title for column, title in titles.items() if column in table}
    figure, axes = panels(len(titles), 4, 1.9)
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        _lines(panel, _by_model(table, "threshold", column), labels)
        panel.set(xlabel="Threshold", title=title, xticks=[0, 0.5, 1])
        panel.yaxis.set_major_formatter("{x:,.10g}")
    _legend(figure, axes[0])
    return figure


@styled
def score_densities(held_out: HeldOut, labels: Labels = None) -> Figure:
    """How each model's scores are spread over flooded cells and over dry ones."""
    labels = labels_of(held_out.scores, labels)
    models, edges = [model for model in labels if model in held_out.scores], np.linspace(0, 1, 26)
    flooded = np.asarray(held_out.flooded, bool)
    figure, axes = panels(len(models), 5, 1.25 if len(models) > 5 else 2)
    for panel, model in zip(axes, models, strict=True):
        for side, colour, name in (
            (flooded, FLOODED, "Flooded"),
            (~flooded, DRY, "Dry" if held_out.extent else "Other"),
        ):
            counts = np.histogram(held_out.scores[model].to_numpy()[side], edges)[0]
            panel.stairs(100 * counts / max(side.sum(), 1), edges, fill=True, alpha=0.6, color=colour, label=name)
        panel.set_title(labels[model])
        panel.set_xticks([0, 0.5, 1])
        panel.locator_params(axis="y", nbins=3)
    figure.supxlabel("Score")
    figure.supylabel("Share of each kind of cell (%)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


@styled
def rate_plots(table: pd.DataFrame, labels: Labels = None) -> Figure:
    """Success and prediction rate curves, from `rate_curves`, with the areas under them."""
    labels = labels_of(table["model"], labels)
    figure, axes = panels(table["curve"].nunique(), height=3.4)
    for panel, (curve, own) in zip(axes, table.groupby("curve", sort=False), strict=True):
        _lines(panel, _by_model(own, "area_share", "flood_share"), _with_values(labels, own, "area_under"))
        panel.plot([0, 1], [0, 1], label="Chance", **CHANCE)
        _unit_square(panel, f"{curve} rate".capitalize(), "Share of the area, highest scores first", "Share of floods")
        panel.legend(loc="lower right", title="Area under the curve", frameon=True, edgecolor="none")
    return figure


@styled
def reliability_plot(table: pd.DataFrame, labels: Labels = None) -> Figure:
    """How often cells flooded against their mean score, from `reliability_table`. Bins under 20 cells are left out."""
    labels = labels_of(table["model"], labels)
    figure, (observed, cells) = panels(2, height=3.1)
    _lines(observed, _by_model(table[table["cells"] >= FEWEST_CELLS], "predicted", "observed"), labels, marker=".")
    observed.plot([0, 1], [0, 1], label="Perfect calibration", **CHANCE)
    _unit_square(observed, "Reliability", "Mean prediction", "Share of cells that flooded")
    _lines(cells, _by_model(table, "predicted", "cells"), labels, marker=".")
    cells.set(title="Cells behind each point", xlabel="Mean prediction", ylabel="Cells", yscale="log")
    cells.set_ylim(1, 10 * table["cells"].max())
    cells.yaxis.set_major_formatter("{x:,.0f}")
    cells.yaxis.set_minor_formatter("")
    _legend(figure, observed)
    return figure


@styled
def boyce_plot(table: pd.DataFrame, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """The density of floods against the score, from `boyce_curves`, with each Boyce index.

    Parameters
    ----------
    table : pandas.DataFrame
        For each `model`, its `boyce` index and, at each `score`, the `ratio` of the share of floods to that of area.
    labels : dict, optional
        Each model's name in the figure, by its name in the table.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labels = labels_of(table["model"], labels)
    axes = style.panel(ax, height=3)
    _lines(axes, _by_model(table[np.isfinite(table["ratio"])], "score", "ratio"), _with_values(labels, table, "boyce"))
    axes.axhline(1, label="Chance", **CHANCE)
    axes.set(xlabel="Score", ylabel="Share of floods over share of area", xlim=(0, 1))
    legend(axes, ax is None, "right", title="Boyce index")
    return axes


def _lines(
    axes: Axes, curves: Curves, labels: Mapping[str, str], drawstyle: str = "default", marker: str = "none"
) -> None:
    styles = _styles(labels)
    for model, look in styles.items():
        if model in curves:
            axes.plot(*curves[model], label=labels[model], drawstyle=drawstyle, marker=marker, **look)
    rest = [model for model in curves if model in labels and model not in styles]
    for model in rest:
        label = f"{len(rest)} more" if model == rest[0] else None
        axes.plot(*curves[model], "-", color="0.78", linewidth=0.6, zorder=1, drawstyle=drawstyle, label=label)


def _styles(models: Iterable[str]) -> dict[str, dict[str, Any]]:
    baselines = [model for model in models if model in SCALES]
    best = [model for model in models if model not in baselines][:COLOURED]
    styles: dict[str, dict[str, Any]] = {
        model: {"color": COLOURS[rank], "linestyle": "-", "zorder": 3 - rank / 10} for rank, model in enumerate(best)
    }
    for model, dashes in zip(baselines, ["--", ":", "-."], strict=False):
        styles[model] = {"color": "black", "linestyle": dashes, "linewidth": 1}
    return styles


def _by_model(table: pd.DataFrame, x: str, y: str) -> Curves:
    return {model: (own[x].to_numpy(), own[y].to_numpy()) for model, own in table.groupby("model", sort=False)}


def _with_values(labels: Mapping[str, str], table: pd.DataFrame, column: str) -> dict[str, str]:
    values = table.groupby("model")[column].first().dropna()
    return {model: f"{label}: {values[model]:.3f}" if model in values else label for model, label in labels.items()}


def _unit_square(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
