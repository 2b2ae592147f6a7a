"""What goes with a study's main map: the record behind its trust, its landmarks, and its full page for print."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from floodbook import plot
from floodbook.grid import Grid
from floodbook.io.landmarks import read_landmarks, write_landmarks
from floodbook.messages import collected
from floodbook.workflow.runs.figures import printed
from floodbook.workflow.runs.run import LANDMARKS, PAGE_MAP
from floodbook.workflow.steps.samples import study_inventory
from floodbook.workflow.study import Study

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

PAGES_MM = (186, 200), (273, 140)
"""The width of the figure and the height of its map, on A4 either way up."""


def study_record(study: Study, dem: xr.DataArray) -> xr.DataArray | bool:
    """The record that tests a study's maps, as `trust_map` takes it."""
    if not study.inventory or study.inventory == "simulation":  # which reaches every cell
        return study.has_record
    with collected(any_thread=False):  # notebook 02 has said all this
        return study_inventory(study, dem)


def study_landmarks(study: Study, dem: xr.DataArray, facts: dict[str, Any]) -> "GeoDataFrame":
    """The study's rivers, roads, railways, districts and sites. HydroRIVERS' lines lie too far astray to draw."""
    rivers = study.main_rivers if facts.get("flow", {}).get("coarse_rivers") else study.rivers or study.main_rivers
    places = {"districts": study.exposure.districts, "sites": study.exposure.points}
    rivers = None if rivers and rivers.source else rivers
    return read_landmarks(dem, rivers=rivers, roads=study.roads, railways=study.railways, **places)


def map_files(
    classes: xr.DataArray, dem: xr.DataArray, landmarks: "GeoDataFrame", **drawn: Any
) -> dict[str, Callable[[Path], object] | None]:
    """The writers of the landmarks and of the full-page map. `drawn` is passed to `plot.susceptibility`."""
    rows, columns = Grid.of(classes).shape
    width, height = max(PAGES_MM, key=lambda page: min((page[0] - 10) / columns, page[1] / rows))
    with plot.settings(width_mm=width, map_height_mm=height):
        axes = plot.susceptibility(classes, dem, landmarks=landmarks, **drawn)
    picture = printed(axes.figure)  # type: ignore[arg-type]
    return {
        LANDMARKS: partial(write_landmarks, landmarks) if len(landmarks) else None,
        PAGE_MAP: lambda path: path.write_bytes(picture.result()),
    }
