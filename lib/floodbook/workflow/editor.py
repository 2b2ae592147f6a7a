"""The editor of AHP judgements, in JupyterLab."""

import copy
import html
from collections.abc import Callable
from typing import Any

import ipywidgets
import xarray as xr

from floodbook import plot
from floodbook.grid import overview
from floodbook.mapping import predict_map
from floodbook.messages import FloodbookError
from floodbook.models.ahp import AHP, MOST_INCONSISTENT, judgements, priorities
from floodbook.workflow.runs.job import Job
from floodbook.workflow.runs.step import Step
from floodbook.workflow.steps.factors import backdrop
from floodbook.workflow.study import Study
from floodbook.workflow.study.editing import write_settings
from floodbook.workflow.widgets import png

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
.ahp-below .widget-html-content { line-height: 1.4; }
</style>"""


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
        self._factors = overview(factors[ahp.factors_].assign(elevation=backdrop(factors)), MAP_SIDE)
        names = ahp.factors_
        whole = len(ahp.own_factors) <= len(names)  # else a pair may be derived through a factor that is not here
        self.menus = {
            (pair.factor, pair.against): self._menu(
                pair.factor, pair.against, None if whole and pair.source == "derived" else _on_scale(pair.times)
            )
            for pair in ahp.pairs_.itertuples()
        }
        self._weights = {name: ipywidgets.HTML() for name in names}
        self.verdict, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        self.picture = ipywidgets.Image(layout={"width": "100%", "margin": "0"})
        self.button = ipywidgets.Button(description="Keep in the study", button_style="primary")
        self.button.on_click(self._on_keep)
        below = ipywidgets.VBox([self.verdict, self.button, self.status]).add_class("ahp-below")
        width = {"width": f"{max(100 + 26 * len(names), 320)}px", "max_width": "100%"}
        left = ipywidgets.VBox([ipywidgets.HTML(STYLE), self._matrix(names), below], layout=width)
        beside = ipywidgets.VBox([self.picture], layout={"flex": "1 1 200px", "max_width": "480px"})
        super().__init__([left, beside], layout={"flex_flow": "row wrap", "align_items": "flex-start"})
        self._refresh()

    @property
    def comparisons(self) -> Comparisons:
        """The judgements as they stand, in the form that `AHP` and the study file take."""
        rows: Comparisons = {}
        for (first, second), menu in self.menus.items():
            if menu.value is not None:
                rows.setdefault(first, {})[second] = menu.value
        return rows

    def _menu(self, first: str, second: str, value: Any) -> ipywidgets.Dropdown:
        """Saaty's scale, with the present value too if it lies between two steps, or is None for a derived pair."""
        options = [(str(option or "·"), option) for option in (SCALE if value in SCALE else [value, *SCALE])]
        tip = f"How many times more {first} matters than {second}" + (". A dot follows from the others" * (not value))
        menu = ipywidgets.Dropdown(options=options, index=options.index((str(value or "·"), value)), tooltip=tip)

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
        return ipywidgets.GridBox(cells, layout={"grid_template_columns": columns}).add_class("ahp-matrix")

    def _refresh(self) -> None:
        found = priorities(judgements(self.comparisons))
        for name, weight in found.weights.items():
            share = f"{round(100 * weight / found.weights.max())}%"
            bar = f"background:linear-gradient(to right,#56B4E988 {share},transparent {share});padding-left:4px"
            self._weights[name].value = f'<span style="{bar}">{weight:.3f}</span>'
        verdict = f"within the limit of {MOST_INCONSISTENT}." if found.consistent else f"too high. {found.conflict}"
        self.verdict.value = f"<b>Consistency ratio {found.consistency_ratio:.3f}</b>: {html.escape(verdict)}"
        self.button.disabled = not found.consistent
        self.status.value = "Not kept yet."
        self._model.weights_ = found.weights
        self.scores = predict_map(self._model, self._factors)
        self.picture.value = png(plot.susceptibility(self.scores, self._factors.elevation, title="AHP").figure, dpi=72)

    def _on_keep(self, _: Any) -> None:
        try:
            self.status.value = self._keep(self.comparisons)
        except FloodbookError as error:
            self.status.value = f"<b>Not kept.</b> {html.escape(str(error))}"


def _on_scale(times: float) -> float | str:
    """A judgement as a user would write it, such as 3, 2.5 or "1/3"."""
    size = float(f"{min(max(times, 1 / times), 9):.3g}")
    if size.is_integer():
        return int(size) if times >= 1 or size == 1 else f"1/{size:.0f}"
    return size if times >= 1 else round(1 / size, 3)


def _text(name: str) -> ipywidgets.HTML:
    text = html.escape(name)
    return ipywidgets.HTML(f'<span title="{text}" style="text-align:right;padding-right:4px">{text}</span>')
