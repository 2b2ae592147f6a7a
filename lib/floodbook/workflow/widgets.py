"""Widgets for JupyterLab. Each draws only when it is used, so a headless run pays next to nothing for them."""

import html
import io
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from rasterio.windows import Window

from floodbook.confusion import Confusion
from floodbook.evaluation.scores import HeldOut
from floodbook.io.geotiff import read_overview
from floodbook.mapping import CLASS_KEY
from floodbook.models.ahp import priorities
from floodbook.plot.factors import factor_norm
from floodbook.plot.maps import Basemap, class_sheet, score_sheet
from floodbook.plot.style import FLOODED
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.factors import open_stack

RATIOS = {f"1/{times}": 1 / times for times in range(9, 1, -1)} | {str(times): times for times in range(1, 10)}


def comparison_editor(matrix: pd.DataFrame) -> ipywidgets.Widget:
    """Change AHP judgements pair by pair, and see the weights, the consistency and the lines for the study file."""
    matrix, pairs = matrix.copy(), list(combinations(matrix.index, 2))
    if not pairs:
        return ipywidgets.Label("One factor has no other to be compared with.")
    pair = ipywidgets.Dropdown(options=[(f"{a} against {b}", (a, b)) for a, b in pairs], description="Pair")
    times = ipywidgets.SelectionSlider(
        options=list(RATIOS), value=_ratio(matrix.loc[pairs[0]]), description="Matters ×"
    )
    result = ipywidgets.HTML()

    def judge(_: Any = None) -> None:
        first, second = pair.value
        matrix.loc[first, second], matrix.loc[second, first] = RATIOS[times.value], 1 / RATIOS[times.value]
        found = priorities(matrix)
        verdict = "consistent" if found.consistent else f"too inconsistent. {found.conflict}"
        rows = (", ".join(f"{b}: {_ratio(matrix.loc[a, b])}" for own, b in pairs if own == a) for a in matrix.index)
        lines = "".join(f"\n    {name}: {{{row}}}" for name, row in zip(matrix.index, rows, strict=True) if row)
        result.value = (
            f"<b>Consistency ratio {found.consistency_ratio:.3f}</b>: {html.escape(verdict)}"
            f"{found.weights.round(3).to_frame('weight').T.to_html()}"
            "<details><summary>For <code>models</code> in study.yml</summary>"
            f"<pre>ahp:\n  comparisons:{html.escape(lines)}</pre></details>"
        )

    pair.observe(lambda _: setattr(times, "value", _ratio(matrix.loc[pair.value])), "value")
    times.observe(judge, "value")
    judge()
    return ipywidgets.VBox([ipywidgets.HBox([pair, times]), result])


def cutoff_slider(basemap: Basemap, scores: np.ndarray, cells: HeldOut, model: str, cutoff: float) -> ipywidgets.Widget:
    """Move a model's cut-off, and see its held-out confusion matrix and the ground that it calls flooded."""
    slider = ipywidgets.FloatSlider(cutoff, min=0, max=1, step=0.01, description="Cut-off", continuous_update=False)
    table = ipywidgets.HTML()

    def draw() -> Figure:
        counts = Confusion.count(cells.flooded, cells.scores[model] >= slider.value)
        matrix = [[counts.hits, counts.misses], [counts.false_alarms, counts.correct_negatives]]
        frame = pd.DataFrame(matrix, ["flooded", "dry" if cells.extent else "other"], ["called flooded", "called dry"])
        rates = f"recall {counts.hit_rate:.3f}, specificity {1 - counts.false_positive_rate:.3f}"
        lead = f"CSI {counts.csi:.3f}, precision {counts.precision:.3f}" if cells.extent else f"TSS {counts.tss:.3f}"
        table.value = f"{frame.to_html()}{lead}, {rates}"
        return class_sheet(
            basemap, {f"Score of {slider.value:.2f} or more": scores >= slider.value}, {1: ("called flooded", FLOODED)}
        )

    return _live("Try other cut-offs", [slider], draw, table)


def map_explorer(run: Run) -> ipywidgets.Widget:
    """Zoom and pan over any map or factor of a run, read from its raster at the detail that the view needs."""
    stack = open_stack(run)
    rasters = sorted((path for path in run.outputs if path.endswith(".tif")), key=lambda path: (path[0] != "m", path))
    leading = f"maps/{run.facts.get('lead')}_classes.tif"
    layer = ipywidgets.Dropdown(
        options=rasters, value=leading if leading in rasters else rasters[0], description="Layer"
    )
    zoom = ipywidgets.SelectionSlider(options=[1, 2, 4, 8, 16, 32], description="Zoom", continuous_update=False)
    east, north = (
        ipywidgets.FloatSlider(0.5, min=0, max=1, step=0.01, description=name, continuous_update=False, readout=False)
        for name in ("West–east", "South–north")
    )

    def draw() -> Figure:
        height, width = (min(max(side // zoom.value, 8), side) for side in stack.grid.shape)
        corner = round(east.value * (stack.grid.width - width)), round((1 - north.value) * (stack.grid.height - height))
        window, name = Window(*corner, width, height), Path(layer.value).stem
        basemap = Basemap(stack.grid.part(window), read_overview(stack.paths["elevation"], 700, window))
        values = read_overview(run.folder / layer.value, 700, window)
        if name.endswith("_classes"):
            return class_sheet(basemap, {name: values}, CLASS_KEY)
        if layer.value.startswith("factors/") and (factor := stack.factors.get(name)):
            return score_sheet(
                basemap, {factor.label: values}, factor.unit, factor.colours, factor_norm(factor, values)
            )
        known = values[np.isfinite(values)]
        return score_sheet(basemap, {name: values}, "", norm=Normalize(known.min(initial=0), known.max(initial=1)))

    return _live("Open the map", [layer, zoom, east, north], draw)


def _live(prompt: str, controls: list, draw: Callable[[], Figure], *extras: ipywidgets.Widget) -> ipywidgets.Widget:
    """A button that turns into the controls, over a picture that follows them."""
    picture, button = (
        ipywidgets.Image(layout={"max_width": "760px"}),
        ipywidgets.Button(description=prompt, button_style="info"),
    )
    box = ipywidgets.VBox([button])

    def refresh(_: Any) -> None:
        buffer = io.BytesIO()
        draw().savefig(buffer, format="png", dpi=90)
        picture.value = buffer.getvalue()
        box.children = shown

    shown = [ipywidgets.HBox(controls, layout={"flex_flow": "row wrap"}), *extras, picture]
    button.on_click(refresh)
    for control in controls:
        control.observe(refresh, "value")
    return box


def _ratio(value: float) -> str:
    """The step of Saaty's scale nearest to a ratio."""
    return min(RATIOS, key=lambda text: abs(np.log(RATIOS[text] / value)))
