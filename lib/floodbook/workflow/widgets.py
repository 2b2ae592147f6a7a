"""Maps to explore in JupyterLab. Nothing is drawn until someone asks, so a headless run pays next to nothing."""

import html
import io
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import ipywidgets
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt

from floodbook import plot
from floodbook.confusion import Confusion
from floodbook.grid import Grid, load, overview
from floodbook.mapping import within
from floodbook.messages import FloodbookError
from floodbook.plot.basemap import SHEET_SIDE
from floodbook.plot.style import FLOODED
from floodbook.water.rises import raise_flood
from floodbook.workflow.runs.run import Run

if TYPE_CHECKING:
    from floodbook.evaluation.scores import HeldOut


def cutoff_slider(
    scores: xr.DataArray, dem: xr.DataArray, held_out: "HeldOut", model: str, cutoff: float
) -> ipywidgets.Widget:
    """Move a model's cut-off, and see its held-out confusion matrix and the land that it calls flooded."""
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


def rise_slider(surface: xr.Dataset, dem: xr.DataArray, land: xr.DataArray) -> ipywidgets.Widget:
    """Raise a flood, and see its depth over `dem`, and how much it covers of the cells where `land` is not NaN."""
    slider = ipywidgets.FloatSlider(1, min=0, max=10, step=0.1, description="Rise (m)", continuous_update=False)

    def land_km2(depth: xr.DataArray) -> float:
        return int((within(depth, land) > 0).sum()) * Grid.of(dem).cell_km2

    recorded_km2 = cache(lambda: land_km2(surface["recorded_depth"]))

    def draw() -> tuple[Any, str]:
        depth = within(raise_flood(surface, round(slider.value, 2)), dem)
        text = f"{land_km2(depth):,.2f} km² of land floods, against {recorded_km2():,.2f} km² in the recorded flood."
        return plot.flood_depth(depth, dem).figure, text

    return _live("Raise the flood", [slider], draw)


def map_explorer(run: Run) -> ipywidgets.Widget:
    """The report's map, with every map and factor of the run as a layer, and every cell as you zoom in."""
    from floodbook.webmap.widget import MapWidget
    from floodbook.workflow.runs.report.maps import run_map

    return MapWidget(partial(run_map, run, every=True))


def _live(prompt: str, controls: list, draw: Callable[[], tuple[Any, str]]) -> ipywidgets.Widget:
    """A button that opens the controls, over the text and the figure that `draw` gives at each change."""
    button, text = ipywidgets.Button(description=prompt, button_style="info"), ipywidgets.HTML()
    picture = ipywidgets.Image(layout={"max_width": "760px"})
    box, row = ipywidgets.VBox([button]), ipywidgets.HBox([*controls, button], layout={"flex_flow": "row wrap"})

    def refresh(_: Any) -> None:
        button.disabled = True
        try:
            with plt.ioff():
                figure, text.value = draw()
            picture.value, box.children = png(figure, dpi=90), [row, text, picture]
        except FloodbookError as error:
            text.value, box.children = html.escape(str(error)), [row, text]
        finally:
            button.description, button.disabled = "Refresh", False

    button.on_click(refresh)
    for control in controls:
        control.observe(refresh, "value")
    return box


def png(figure: Any, dpi: int) -> bytes:
    """A figure's pixels for a widget. It is closed, so that it does not show under a cell too."""
    plt.close(figure)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()
