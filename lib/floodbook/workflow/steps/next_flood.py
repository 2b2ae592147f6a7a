"""A study's higher floods and return periods, and what each reaches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from rasterio.windows import Window

from floodbook.evaluation.exposure import exposure_table
from floodbook.grid import map_blocks
from floodbook.io.inventory import read_inventory
from floodbook.messages import note
from floodbook.water.amounts import usual_periods
from floodbook.water.profiles import flooded_course
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.water import open_rivers, permanent_water, study_depths, without
from floodbook.workflow.study import Study

RISES_M = [0.5, 1.0, 2.0]


def planned_rises(study: Study) -> list[float]:
    """The rises that a study asks for, or else the usual ones if it has no return periods either."""
    return study.rises_m or ([] if study.return_periods else RISES_M)


def period_floods(study: Study, dem: xr.DataArray) -> dict[str, dict[str, xr.DataArray | None]]:
    """The `flood` and any `depths` of each of the study's `return_periods`, by its years."""
    return {
        years: {"flood": read_inventory(file, dem, water=study.water), "depths": study_depths(study, dem, file)}
        for years, file in (study.return_periods or {}).items()
    }


def profile_river(run: Run, surface: xr.Dataset) -> Any:
    """The line of the main river with most flooding along it, or None if none crosses the area."""
    rivers = open_rivers(run)
    line = None if rivers is None else flooded_course(surface, rivers)
    if line is None:
        note("No main river crosses the study's area, so no long profile or cross-section is drawn.")
    return line


def study_dry_land(study: Study, dem: xr.DataArray) -> xr.DataArray:
    """The DEM without the study's permanent water and the sea."""
    water = permanent_water(study, dem)
    return dem if water is None else without(dem, water)


def rise_table(study: Study, depths: Mapping[float, xr.DataArray], land: xr.DataArray) -> pd.DataFrame:
    """The land, people, buildings and roads that each flood reaches, by its rise, where `land` is not NaN."""
    rises = sorted(depths)
    table = _reached(study, [depths[metres] for metres in rises], land)
    table.insert(0, "rise_m", np.array(rises, float))
    return table


def period_table(study: Study, chance: xr.DataArray, land: xr.DataArray) -> pd.DataFrame:
    """As `rise_table`, for the floods that were `given`, and the usual return periods between them."""
    given = chance.attrs["return_periods"]
    years = np.array(usual_periods(given))
    periods = pd.DataFrame({"years": years, "annual_probability": 1 / years, "given": np.isin(years, given)})
    return periods.join(_reached(study, [chance >= np.float32(1 / each) for each in years], land))


def _reached(study: Study, floods: list[xr.DataArray], land: xr.DataArray) -> pd.DataFrame:
    """A row for each flood, where each lies within the next. A cell's class is the first flood that covers it."""

    def first_flood(_: Window, heights: np.ndarray, *blocks: np.ndarray) -> list[np.ndarray]:
        return [np.where(np.isnan(heights), np.nan, 1 + sum(~(flood > 0) for flood in blocks))]

    classes = map_blocks(first_flood, [land, *floods], ["first"])["first"]
    given = study.exposure
    table = exposure_table(classes, population=given.population, buildings=given.buildings, roads=study.roads)
    sums = table.drop(columns="district").set_index("class").reindex(range(1, len(floods) + 1), fill_value=0)
    return sums.cumsum().reset_index(drop=True)


def next_flood_facts(study: Study, surface: xr.Dataset, rises: list[float], chance: xr.DataArray | None) -> dict:
    """What the report says of this step."""
    return {
        "next_flood": {
            "rises_m": rises,
            "years": [] if chance is None else chance.attrs["return_periods"],
            "simulated": study.simulated_record,
            "simulated_periods": any(flood.simulated for flood in (study.return_periods or {}).values()),
            "holdout": study.evaluation.holdout is not None,
            "evidence": surface.attrs["evidence"],
        }
    }
