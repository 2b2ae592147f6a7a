"""Maps to explore, and judgements to edit, in JupyterLab. A headless run pays next to nothing for them."""

import copy
import html
import io
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets
import numpy as np
import xarray as xr
from matplotlib import pyplot as plt

from floodbook import plot
from floodbook.grid import overview
from floodbook.mapping import predict_map
from floodbook.messages import FloodbookError
from floodbook.models.ahp import AHP, MOST_INCONSISTENT, judgements, priorities
from floodbook.workflow.runs.job import Job
from floodbook.workflow.runs.step import Step
from floodbook.workflow.study import Study
from floodbook.workflow.study.editing import write_settings

if TYPE_CHECKING:
    import xarray as xr

    from floodbook.evaluation.scores import HeldOut
    from floodbook.workflow.runs.run import Run

Comparisons = dict[str, dict[str, Any]]

SCALE = [*range(9, 0, -1), *(f"1/{times}" for times in range(2, 10))]
MAP_SIDE = 400
STYLE = """<style>
.ahp-matrix { gap: 1px; margin-right: 8px; overflow: visible; }
.ahp-matrix > * { margin: 0; width: auto; min-width: 0; height: 22px; }
.ahp-matrix .widget-html-content { font-size: 11px; line-height: 22px; min-width: 0; }
.ahp-matrix .widget-dropdown > select { appearance: none; background-image: none; padding: 0; min-width: 0;
  height: 22px; font-size: 11px; text-align: center; cursor: pointer; }
.ahp-matrix .ahp-changed > select { background-color: #E69F0066; font-weight: bold; }
.ahp-matrix > .ahp-head { height: auto; align-self: end; }
.ahp-head span { writing-mode: vertical-rl; transform: rotate(180deg); max-height: 130px; margin: auto; }
.ahp-matrix span { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.ahp-beside .widget-html-content { line-height: 1.4; }
</style>"""


def cutoff_slider(
    scores: "xr.DataArray", dem: "xr.DataArray", held_out: "HeldOut", model: str, cutoff: float
) -> ipywidgets.Widget:
    """Move a model's cut-off, and see its held-out confusion matrix and the land that it calls flooded."""
    import pandas as pd

    from floodbook import plot
    from floodbook.confusion import Confusion
    from floodbook.grid import load, overview
    from floodbook.plot.basemap import SHEET_SIDE
    from floodbook.plot.style import FLOODED

    slider = ipywidgets.FloatSlider(cutoff, min=0, max=1, step=0.01, description="Cut-off", continuous_update=False)
    thinned = cache(lambda: overview(scores, SHEET_SIDE))

    def draw() -> tuple[Any, str]:
        load(scores[:1, :1])  # refuses a map that a later run has replaced
        counts = Confusion.count(held_out.flooded, held_out.scores[model] >= slider.value)
        matrix = [[counts.hits, counts.misses], [counts.false_alarms, counts.correct_negatives]]
        table = pd.DataFrame(
            matrix, ["flooded", "dry" if held_out.extent else "other"], ["called flooded", "called dry"]
        )
        main = f"CSI {counts.csi:.3f}, precision {counts.precision:.3f}" if held_out.extent else f"TSS {counts.tss:.3f}"
        rates = f"true positive rate {counts.hit_rate:.3f}, false positive rate {counts.false_positive_rate:.3f}"
        called = {f"Score of {slider.value:.2f} or more": thinned() >= slider.value}
        return plot.class_sheet(called, dem, {1: ("called flooded", FLOODED)}), f"{table.to_html()}{main}, {rates}"

    return _live("Try other cut-offs", [slider], draw)


def map_explorer(run: "Run") -> ipywidgets.Widget:
    """Zoom and pan over any map or factor of a run, read from its folder as it is at each move."""
    layer = ipywidgets.Dropdown(description="Layer")
    zoom = ipywidgets.SelectionSlider(options=[1, 2, 4, 8, 16, 32], description="Zoom", continuous_update=False)
    east, north = (
        ipywidgets.FloatSlider(0.5, min=0, max=1, step=0.01, description=name, continuous_update=False, readout=False)
        for name in ("West–east", "South–north")
    )

    def draw() -> tuple[Any, str]:
        from matplotlib.colors import Normalize

        from floodbook import plot
        from floodbook.grid import overview
        from floodbook.io.geotiff import open_raster
        from floodbook.workflow.steps.factors import open_factors

        paths = sorted((path for path in run.outputs if path.endswith(".tif")), key=lambda path: (path[0] != "m", path))
        if "factors" not in run.facts:
            raise FloodbookError("This run has no current maps or factors. Run notebook 01, then press Refresh.")
        chosen = next(
            path for path in (layer.value, f"maps/{run.facts.get('lead')}_classes.tif", *paths) if path in paths
        )
        layer.options = paths
        layer.value = chosen
        factors = open_factors(run)
        height, width = (min(max(side // zoom.value, 8), side) for side in factors["elevation"].shape)
        top = round((1 - north.value) * (factors.sizes["y"] - height))
        left = round(east.value * (factors.sizes["x"] - width))
        view = {"y": slice(top, top + height), "x": slice(left, left + width)}
        dem = factors["elevation"].isel(view)
        by_path = {run.path(str(name), "factors"): raster for name, raster in factors.items()}
        if run.folder / chosen in by_path:
            return plot.layer(by_path[run.folder / chosen].isel(view), dem).figure, ""
        raster = overview(open_raster(run.folder / chosen, "map").isel(view), 700)
        scale = Normalize(float(raster.fillna(0).min().clip(max=0)), float(raster.fillna(0).max().clip(min=1)))
        return plot.layer(raster, dem, title=Path(chosen).stem, cmap="YlGnBu", norm=scale).figure, ""

    return _live("Open the map", [layer, zoom, east, north], draw)


def _live(prompt: str, controls: list, draw: Callable[[], tuple[Any, str]]) -> ipywidgets.Widget:
    """A button that opens the controls, over the text and the figure that `draw` gives at each change."""
    button, text = ipywidgets.Button(description=prompt, button_style="info"), ipywidgets.HTML()
    picture = ipywidgets.Image(layout={"max_width": "760px"})
    box, row = ipywidgets.VBox([button]), ipywidgets.HBox([*controls, button], layout={"flex_flow": "row wrap"})

    def refresh(_: Any) -> None:
        from matplotlib import pyplot as plt

        if button.disabled:  # `draw` is setting a control
            return
        button.disabled = True
        try:
            with plt.ioff():
                figure, text.value = draw()
            plt.close(figure)
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
            picture.value, box.children = buffer.getvalue(), [row, text, picture]
        except FloodbookError as error:
            text.value, box.children = html.escape(str(error)), [row, text]
        finally:
            button.description, button.disabled = "Refresh", False

    button.on_click(refresh)
    for control in controls:
        control.observe(refresh, "value")
    return box


def ahp_editor(step: Step, ahp: AHP | None, factors: xr.Dataset) -> ipywidgets.Widget | None:
    """An editor of a fitted model's judgements, which can keep them in the step's study. A headless run has none."""
    if ahp is None or step.headless:
        return None
    if len(ahp.factors_) < 2:
        return ipywidgets.Label("One factor has no other to be compared with.")
    return Editor(ahp, factors, lambda comparisons: keep_judgements(step.job, comparisons))


def keep_judgements(job: Job, comparisons: Comparisons) -> str:
    """Make these the study's AHP judgements, and return HTML that says so. Its other models stay as they are."""
    job = job.own()
    if overruling := [key for key in job.changes() if f"{key}.".startswith("models.ahp.") or key == "models"]:
        raise FloodbookError(f"The override of {overruling[0]} would replace these judgements. Remove it first.")
    replaced = [key for key in ("matrix", "order", "weights") if job.study.models.get("ahp", {}).get(key) is not None]

    def holds(study: Study) -> bool:
        return bool(study.models["ahp"]["comparisons"] == comparisons)

    changes = {f"models.ahp.{key}": None for key in replaced} | {"models.ahp.comparisons": comparisons}
    write_settings(job.file, changes, holds, job.recipe)
    return (
        f"Kept in <code>{html.escape(str(job.file))}</code>. To make the maps with them, run notebook 00 or "
        "<code>floodbook run</code>. To go on here, run notebook 03, whose screening spares judged factors, and then "
        "this one from the top."
    )


class Editor(ipywidgets.HBox):
    """The upper half of the matrix as menus, with the weights, the consistency and the map that they give."""

    def __init__(self, ahp: AHP, factors: xr.Dataset, keep: Callable[[Comparisons], str]) -> None:
        self._model, self._keep = copy.copy(ahp), keep
        self._factors = overview(factors[list(dict.fromkeys([*ahp.factors_, "elevation"]))], MAP_SIDE)
        names = ahp.factors_
        self.menus = {
            (first, second): self._menu(first, second, ahp.matrix_.loc[first, second])
            for row, first in enumerate(names)
            for second in names[row + 1 :]
        }
        self._weights = {name: ipywidgets.HTML() for name in names}
        self.verdict, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        self.picture = ipywidgets.Image(layout={"width": "100%", "margin": "0"})
        self.button = ipywidgets.Button(description="Keep in the study", button_style="primary")
        self.button.on_click(self._on_keep)
        parts = [self.picture, self.verdict, self.button, self.status]
        beside = ipywidgets.VBox(parts, layout={"flex": "1 1 200px", "max_width": "480px"}).add_class("ahp-beside")
        layout = {"flex_flow": "row wrap", "align_items": "flex-start"}
        super().__init__([ipywidgets.HTML(STYLE), self._matrix(names), beside], layout=layout)
        self._refresh()

    @property
    def comparisons(self) -> Comparisons:
        """The judgements as they stand, in the form that `AHP` and the study file take."""
        rows: Comparisons = {}
        for (first, second), menu in self.menus.items():
            rows.setdefault(first, {})[second] = menu.value
        return rows

    def _menu(self, first: str, second: str, times: float) -> ipywidgets.Dropdown:
        """Saaty's scale, with the present value too if it lies between two steps."""
        size = float(f"{min(max(times, 1 / times), 9):.3g}")
        whole = int(size) if size.is_integer() else None
        value = (whole or size) if times >= 1 or size == 1 else f"1/{whole}" if whole else round(1 / size, 3)
        options = SCALE if value in SCALE else [value, *SCALE]
        tip = f"How many times more {first} matters than {second}"
        menu = ipywidgets.Dropdown(options=[(str(option), option) for option in options], value=value, tooltip=tip)

        def changed(_: Any) -> None:
            (menu.remove_class if menu.value == value else menu.add_class)("ahp-changed")
            self._refresh()

        menu.observe(changed, "value")
        return menu

    def _matrix(self, names: list[str]) -> ipywidgets.GridBox:
        heads = [_text(name).add_class("ahp-head") for name in names[1:]]
        cells = [ipywidgets.HTML(), *heads, ipywidgets.HTML("weight", layout={"align_self": "flex-end"})]
        for row, name in enumerate(names):
            label = _text(name)  # it reaches over the lower half, to the row's first menu
            label.layout.grid_area = f"auto / span {row + 1}"
            cells += [label, *(self.menus[name, other] for other in names[row + 1 :]), self._weights[name]]
        columns = f"70px repeat({len(names) - 1}, minmax(0, 1fr)) 50px"
        layout = {"grid_template_columns": columns, "width": f"{100 + 26 * len(names)}px", "max_width": "100%"}
        return ipywidgets.GridBox(cells, layout=layout).add_class("ahp-matrix")

    def _refresh(self) -> None:
        found = priorities(judgements(self.comparisons))
        for name, weight in found.weights.items():
            share = f"{np.round(100 * weight / found.weights.max())}%"
            bar = f"background:linear-gradient(to right,#56B4E988 {share},transparent {share});padding-left:4px"
            self._weights[name].value = f'<span style="{bar}">{weight:.3f}</span>'
        verdict = f"within the limit of {MOST_INCONSISTENT}." if found.consistent else f"too high. {found.conflict}"
        self.verdict.value = f"<b>Consistency ratio {found.consistency_ratio:.3f}</b>: {html.escape(verdict)}"
        self.button.disabled = not found.consistent
        self.status.value = f"Not kept yet. Keeping makes all {len(self.menus)} judgements yours, changed or not."
        self._model.weights_ = found.weights
        self.scores = predict_map(self._model, self._factors)
        figure: Any = plot.susceptibility(self.scores, self._factors.elevation, title="AHP").figure
        buffer = io.BytesIO()
        plt.close(figure)
        figure.savefig(buffer, format="png", dpi=72)
        self.picture.value = buffer.getvalue()

    def _on_keep(self, _: Any) -> None:
        try:
            self.status.value = self._keep(self.comparisons)
        except FloodbookError as error:
            self.status.value = f"<b>Not kept.</b> {html.escape(str(error))}"


def _text(name: str) -> ipywidgets.HTML:
    text = html.escape(name)
    return ipywidgets.HTML(f'<span title="{text}" style="text-align:right;padding-right:4px">{text}</span>')
