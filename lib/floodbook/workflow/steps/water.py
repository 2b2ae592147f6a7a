"""What a study gives to the fit of a water surface."""

from typing import Any

import geopandas
import numpy as np
import xarray as xr

from floodbook.grid import Grid, map_blocks
from floodbook.io.depths import read_depths
from floodbook.io.sources import Inventory
from floodbook.io.vectors import read_mask
from floodbook.mapping import count_codes, mask_map, within
from floodbook.messages import note
from floodbook.terrain import prepare_dem
from floodbook.water.surface import LAYERS, water_surface
from floodbook.workflow.runs.run import RIVERS, Run
from floodbook.workflow.steps.inundation import settings_of, simulate_study, simulation_dem
from floodbook.workflow.steps.layers import dem_of, read_study_dem
from floodbook.workflow.steps.precision import rounded_metres
from floodbook.workflow.steps.samples import study_inventory
from floodbook.workflow.study import Study

LEVEL_ERROR_M = 2.0
"""The standard error of a flood level that is predicted from the terrain alone. docs/no-record.md measures it."""


def surface_options(study: Study) -> dict[str, Any]:
    """The study's rivers, water and area, as arguments of `water_surface` for the DEM of `read_study_dem`."""
    maps = {name: getattr(study, name) for name in ("rivers", "water", "main_rivers", "area")}
    return maps | {"sea_level": dem_of(study).sea_level, "valley_cells": study.grid.valley_cells}


def surface_record(study: Study, dem: xr.DataArray) -> dict[str, xr.DataArray | None]:
    """The study's `flood` and any measured `depths`, in the area of `dem` but outside the hold-out area."""
    record = {"flood": study_inventory(study, dem), "depths": study_depths(study, dem)}
    if study.evaluation.holdout:
        dem = without(dem, read_mask(study.evaluation.holdout, Grid.of(dem)))
    return {name: None if raster is None else within(raster, dem) for name, raster in record.items()}


def surface_within(surface: xr.Dataset, dem: xr.DataArray) -> xr.Dataset:
    """A water surface in the area of `dem`, which an `outlet` makes smaller than the one that was fitted."""
    return xr.Dataset(
        {name: rounded_metres(within(raster, dem)) for name, raster in surface.items()}, attrs=surface.attrs
    )


def predicted_surface(
    study: Study,
    extent: xr.DataArray,
    water: xr.DataArray | None,
    rivers: geopandas.GeoDataFrame | None,
    error_m: float = 0,
) -> xr.Dataset:
    """The surface of the flood that a model predicts on land; or, if it predicts none, that of the main rivers.

    `error_m` is the standard error of the prediction's level, which joins that of the fit.
    """
    flood = extent if water is None else without(extent, water)
    if no_flood := not count_codes(flood)[1]:
        flood = read_mask(rivers, Grid.of(extent))
    surface = water_surface(read_study_dem(study), flood, **surface_options(study))
    fitted = surface["freeboard_error"]
    surface["freeboard_error"] = fitted.copy(data=np.hypot(fitted.data, np.float32(error_m)))
    return surface_within(surface.assign_attrs(no_flood=no_flood, level_error_m=error_m), extent)


def surface_maps(surface: xr.Dataset | None, flood: str | None) -> dict[str, xr.DataArray]:
    """A surface's maps by the names of their files, which say whether its `flood` is "recorded" or "predicted"."""
    if surface is None or flood is None:
        return {}
    return {
        name.replace("recorded", flood): surface[name].assign_attrs(long_name=label.replace("recorded", flood))
        for name, label in LAYERS.items()
    }


def without(raster: xr.DataArray, mask: xr.DataArray) -> xr.DataArray:
    """A raster with NaN where a mask is 1."""
    return map_blocks(lambda _, values, marks: [np.where(marks > 0, np.nan, values)], [raster, mask], ["rest"])["rest"]


def permanent_water(study: Study, dem: xr.DataArray) -> xr.DataArray | None:
    """1 on the study's `water` and on the sea, in the area of `dem`; None if it has neither."""
    grid = Grid.of(dem)
    masks = [read_mask(study.water, grid).to_numpy()] if study.water else []
    if study.dem and study.dem.sea_level != "none" and dem.min() <= (study.dem.sea_level or 0):
        whole = read_study_dem(study, grid)
        sea = prepare_dem(whole, area=study.area, water=study.water, sea_level=study.dem.sea_level)[2]
        masks += [] if sea is None else [np.asarray(sea)]
    return mask_map(within(grid.raster(np.any(masks, axis=0), "water"), dem)) if masks else None


def open_rivers(run: Run) -> geopandas.GeoDataFrame | None:
    """The main rivers that notebook 01 saved, if it did."""
    return geopandas.read_file(run.folder / RIVERS) if run.has(RIVERS) else None


def study_depths(study: Study, dem: xr.DataArray, inventory: Inventory | None = None) -> xr.DataArray | None:
    """`read_depths` for this inventory or the study's own, or else the simulated flood's; None if it holds none."""
    record = inventory or study.inventory
    if record != "simulation":
        return None if record is None else read_depths(record, dem, water=study.water)
    depths = simulate_study(study, *simulation_dem(study)).peak_depth
    flooded = depths.to_numpy() > settings_of(study).flooded_m
    if study.water:
        flooded &= ~read_mask(study.water, dem).to_numpy()
    note("The water surface uses the simulation's peak depths, which are not measurements.")
    return depths.where(flooded).assign_attrs(origin="the simulation's peak depths")
