"""`project.qgs`, and a style beside each raster, from the legends of the web map."""

from pathlib import Path
from typing import Any

from pyproj import CRS

from floodbook.grid import Grid
from floodbook.plot.courses import LANDMARKS as LOOKS
from floodbook.webmap.page import Layer
from floodbook.workflow.runs.folder import PROJECT, STYLE
from floodbook.workflow.runs.report.content import render, templates
from floodbook.workflow.runs.report.maps import TRUST, notices
from floodbook.workflow.runs.run import LANDMARKS, RIVERS, Run, raster_name


def qgis_files(run: Run, layers: dict[str, Layer]) -> dict[str, str]:
    """Each file's text by its path. The main map is shown, under its doubtful land and its landmarks."""
    if not layers:
        return {}
    first = next(iter(layers))
    grid, macros = Grid.of(layers[first].raster), templates().get_template("qgis.xml").module
    files = {
        Path(path).with_suffix(STYLE).as_posix(): render("style.qml", macros=macros, legend=layer.legend)
        for path, layer in layers.items()
    }
    crs = CRS(grid.crs)
    return files | {
        PROJECT: render(
            "project.qgs",
            macros=macros,
            title=f"{run.study.name}: flood susceptibility",
            credit=" · ".join(notices(run)),
            crs={"wkt": crs.to_wkt(), "id": ":".join(crs.to_authority(min_confidence=100) or ()), "name": crs.name},
            unit="meters" if grid.metres_per_unit == 1 else "feet",
            bounds=grid.bounds,
            shapes=_shapes(run),
            layers=layers,
            first=first,
            trust=layers.get(TRUST),
            dem=next((path for path in layers if path == raster_name("elevation", "factors")), None),
            stretch=1 / grid.metres_per_unit,
        )
    }


def _shapes(run: Run) -> list[dict[str, Any]]:
    """The layers of shapes, from the top down."""
    import pyogrio

    sources = {"main river": RIVERS} if run.has(RIVERS) else {}
    for kind in pyogrio.list_layers(run.folder / LANDMARKS)[:, 0] if run.has(LANDMARKS) else ():
        sources[kind] = f"{LANDMARKS}|layername={kind}"
    return [{"kind": kind, "source": sources[kind], "look": LOOKS[kind]} for kind in reversed(LOOKS) if kind in sources]
