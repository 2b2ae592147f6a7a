"""What a study gives to the fit of a water surface."""

from typing import Any

from floodbook.workflow.study import Study


def surface_options(study: Study) -> dict[str, Any]:
    """The study's rivers, water and area, as arguments of `water_surface` for the DEM of `read_study_dem`."""
    maps = {name: getattr(study, name) for name in ("rivers", "water", "main_rivers", "area")}
    return maps | {"sea_level": study.dem.sea_level, "valley_cells": study.grid.valley_cells}
