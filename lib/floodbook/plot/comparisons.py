"""Figures that compare maps and variants: class areas, exposure, experiments and transfer."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from floodbook.evaluation.curves import trace
from floodbook.evaluation.scores import METRICS, supported
from floodbook.mapping import FULL_KEY
from floodbook.plot import style
from floodbook.plot.style import COLOURS, labels_of, legend, name_rows, panels, shorten, split_name, starts_row, styled

NAMES = METRICS | {"prd": "Relative decrease in AUC (%)"}

MEASURES = {"area_km2": "Area (km²)", "population": "People", "buildings": "Buildings", "road_km": "Roads (km)"}
MOST_DISTRICTS = 15
OUTLINE: dict = {"edgecolor": "0.4", "linewidth": 0.4}


@styled
def class_shares(table: pd.DataFrame, labels: Mapping[str, str] | None = None, ax: Axes | None = None) -> Axes:
    """The share of the area in each class, as one bar for each map of a class table.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each `model` and `class` (1 to 5, and 6 for water), with its `share` of the area, from 0 to 1.
    labels : dict, optional
        Each model's name in the figure, by its name in the table.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    shares = 100 * table.pivot(index="model", columns="class", values="share").loc[table["model"].unique()].fillna(0)
    axes = style.panel(ax, height=0.6 + 0.21 * len(shares))
    names, left = [(labels or {}).get(name, name) for name in shares.index], np.zeros(len(shares))
    least = 20 / (axes.figure.bbox.width / axes.figure.dpi - 1.5)  # the share whose bar has room for its number
    for code in shares:
        name, colour = FULL_KEY[code]
        bars = axes.barh(range(len(names)), shares[code], left=left, color=colour, label=name, **OUTLINE)
        texts = [f"{share:.0f}" if share >= least else "" for share in shares[code]]
        axes.bar_label(bars, texts, label_type="center", fontsize=7, color="white" if code > 3 else "black")
        left = left + shares[code].to_numpy()
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Share of the area (%)", xlim=(0, 100), ylim=(len(shares) - 0.5, -0.5))
    legend(axes, ax is None, ncols=len(shares.columns))
    return axes


@styled
def experiment_scores(
    scores: pd.DataFrame,
    labels: Mapping[str, str] | None = None,
    variant: str = "",
    metrics: tuple[str, ...] = ("auc", "csi"),
) -> Figure:
    """Each variant's mean score and its range over the repeats, on the random split and in the folds."""
    labels = labels_of(scores["model"], labels)
    variants, models = list(scores["variant"].unique()), list(scores["model"].unique())
    metrics = tuple(supported(metrics, scores.columns))
    splits = "random", "shuffled" if "shuffled" in set(scores["split"]) else "spatial"
    figure, axes = panels(2 * len(metrics), 2, 0.8 + len(variants) * (0.12 + 0.05 * len(models)))
    for panel, (metric, split) in zip(axes, [(m, s) for m in metrics for s in splits], strict=True):
        for index, model in enumerate(models):
            own = scores[(scores["model"] == model) & (scores["split"] == split)].groupby("variant")[metric]
            low, mean, high = (own.agg(part)[variants].to_numpy() for part in ("min", "mean", "max"))
            places = np.arange(len(variants)) + (index - (len(models) - 1) / 2) * 0.7 / len(models)
            spread = np.abs([mean - low, high - mean])
            panel.errorbar(
                mean,
                places,
                xerr=spread,
                fmt="o",
                markersize=4,
                color=COLOURS[index % len(COLOURS)],
                label=labels[model],
            )
        panel.set(xlabel=f"{NAMES[metric]}, {split_name(split)}", ylim=(len(variants) - 0.5, -0.5))
        panel.set_yticks(range(len(variants)), variants if starts_row(panel) else [""] * len(variants))
        panel.grid(axis="y", linewidth=0.3)
        panel.locator_params(axis="x", nbins=5)
    for left, right in zip(axes[::2], axes[1::2], strict=True):
        limits = [*left.get_xlim(), *right.get_xlim()]
        left.set(ylabel=variant, xlim=(min(limits), max(limits)))
        right.sharex(left)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=min(len(models), 5))
    return figure


@styled
def experiment_curves(
    curves: Mapping[tuple[str, str], tuple[np.ndarray, np.ndarray]], labels: Mapping[str, str] | None = None
) -> Figure:
    """For each variant and model on the spatial split: the ROC curve, and how its scores are distributed."""
    labels = labels_of((model for _, model in curves), labels)
    figure, (roc, density) = panels(2, height=3)
    edges = np.linspace(0, 1, 26)
    for (variant, model), (flooded, scores) in curves.items():
        counts = trace(flooded, scores)
        (line,) = roc.plot(counts.false_positive_rate, counts.hit_rate, label=f"{labels[model]}, {variant}")
        shares = 100 * np.histogram(scores, edges)[0] / len(scores)
        density.stairs(shares, edges, color=line.get_color(), linestyle=line.get_linestyle(), linewidth=1.3)
    roc.set(xlabel="False positive rate", ylabel="True positive rate")
    density.set(xlabel="Score", ylabel="Share of the test cells (%)", yscale="symlog", ylim=(0, 100))
    density.yaxis.set_major_formatter("{x:g}")
    figure.legend(*roc.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled
def transfer_grids(scores: pd.DataFrame, labels: Mapping[str, str] | None = None, metric: str = "auc") -> Figure:
    """For each model, one metric by training area (rows) and test area (columns)."""
    labels = labels_of(scores["model"], labels)
    areas, models = list(scores["trained_on"].unique()), list(scores["model"].unique())
    figure, axes = panels(len(models), 3 if len(areas) < 6 else 2, 1.3 + 0.3 * len(areas))
    for panel, model in zip(axes, models, strict=True):
        grid = (
            scores[scores["model"] == model]
            .pivot(index="trained_on", columns="tested_on", values=metric)
            .loc[areas, areas]
        )
        image = panel.imshow(grid, cmap="cividis", vmin=0.5 if metric == "auc" else 0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(grid.to_numpy()):
            colour = "black" if value > np.mean(image.get_clim()) else "white"
            panel.text(
                column,
                row,
                "" if np.isnan(value) else f"{value:.2f}",
                ha="center",
                va="center",
                color=colour,
                fontsize=7,
            )
        panel.set_xticks(range(len(areas)), areas, rotation=30, ha="right")
        panel.set_yticks(range(len(areas)), areas)
        panel.set(title=labels[model], xlabel="Tested on", ylabel="Trained on")
    figure.colorbar(image, ax=axes, label=NAMES[metric], fraction=0.025)
    return figure


@styled
def exposure_bars(table: pd.DataFrame) -> Figure:
    """An `exposure_table`: the whole area by class and, below, the fifteen districts with most high-class land."""
    measures = [name for name in MEASURES if name in table]
    key = {code: FULL_KEY[code] for code in table["class"].unique()}
    whole, districts = table[: len(key)], table[len(key) :]
    high = districts[districts["class"].isin([4, 5])]
    names = high.groupby("district")["area_km2"].sum().nlargest(MOST_DISTRICTS).index
    rows, width = 2 if len(names) else 1, 1 + 3 * len(measures)
    figure, axes = panels(rows * len(measures), len(measures), max(1.7, 0.8 + 0.13 * len(names)), width)
    for panel, measure in zip(axes, measures, strict=False):
        bars = panel.barh(range(len(whole)), whole[measure], color=[colour for _, colour in key.values()], **OUTLINE)
        panel.bar_label(bars, fmt=_amount, padding=2, fontsize=7)
        panel.set_xlim(0, 1.35 * whole[measure].max() or 1)
    name_rows(axes[: len(measures)], [name for name, _ in key.values()])
    axes[0].set_ylabel("Whole area")
    for panel, measure in zip(axes[len(measures) :], measures, strict=False):
        amounts = districts.pivot_table(measure, "district", "class", "sum").loc[names].iloc[:, ::-1]
        starts = amounts.cumsum(axis=1) - amounts
        for code, own in amounts.items():
            panel.barh(range(len(names)), own, left=starts[code], color=key[code][1], **OUTLINE)
    if len(names):
        name_rows(axes[len(measures) :], [shorten(str(name), 28) for name in names])
        keys = [Patch(facecolor=colour, label=name, **OUTLINE) for name, colour in key.values()]
        figure.legend(handles=keys[::-1], loc="outside lower center", ncols=len(keys))
    for panel, measure in zip(axes, measures * rows, strict=True):
        panel.set_xlabel(MEASURES[measure])
        panel.locator_params(axis="x", nbins=3)
        panel.xaxis.set_major_formatter("{x:,.10g}")
    return figure


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
