"""A study's DEM, layers and stations, opened on the analysis grid."""

import pandas as pd
import xarray as xr

from floodbook.factors.routing import route
from floodbook.factors.weather import LEAST_DAYS, climate_indices, station_factors
from floodbook.grid import Grid
from floodbook.io import dem as dems
from floodbook.io.files import file_name, listing
from floodbook.io.layers import read_layer
from floodbook.io.tables import read_daily, read_stations
from floodbook.messages import FloodbookError, note
from floodbook.terrain import prepare_dem, within_catchment
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import layer_files, storms
from floodbook.workflow.study.schema import Point


def read_study_dem(study: Study, grid: Grid | None = None) -> xr.DataArray:
    """The whole DEM as its file has it, on the analysis grid or on this one."""
    grid = grid or dems.analysis_grid(study.dem, study.grid.cell_size, study.grid.crs)
    return dems.read_dem(study.dem, area=study.area, clip=False, like=grid)


def study_dem(study: Study, grid: Grid | None = None) -> tuple[xr.DataArray, xr.DataArray]:
    """The whole DEM with the sea at its surface, and the cells that have a height, lie in `area` and reach `outlet`."""
    dem, area, _ = prepare_dem(
        read_study_dem(study, grid), area=study.area, water=study.water, sea_level=study.dem.sea_level
    )
    if study.outlet:
        grid = Grid.of(dem)
        outlet = locate(study, grid, study.outlet, "outlet")
        area = within_catchment(area, route(dem.to_numpy(), grid.cell_size), outlet, study.outlet.snap_m)
    return dem, area


def locate(study: Study, grid: Grid, point: Point, setting: str) -> tuple[float, float]:
    """A setting's point in the grid's CRS. One that cannot be projected lands far off the grid."""
    return dems.locate(point.x, point.y, point.crs, grid, study.dem, setting)


def study_layer(study: Study, name: str, area: xr.DataArray) -> xr.DataArray:
    """A layer or station field over the whole grid. Its file is checked within the mask `area`."""
    if source := layer_files(study).get(name):
        return read_layer(source, area, name=name, storm=name in storms(study), margin=0)
    assert study.stations
    stations = study_stations(study, Grid.of(area))
    return station_factors(stations, xr.ones_like(area), [name], study.stations.neighbours, study.stations.power)[name]


def study_stations(study: Study, grid: Grid) -> pd.DataFrame:
    """The study's stations, with their fields and the climate indices of their daily records."""
    settings = study.stations
    assert settings
    table = read_stations(settings, grid, storms(study))
    units, simulated = table.attrs["units"], list(settings.fields) if settings.simulated else []
    if settings.daily:
        indices = climate_indices(read_daily(settings, table["station"])).drop(columns=settings.fields, errors="ignore")
        _check_matched(indices, table["station"], file_name(settings.daily), file_name(settings))
        table = table.join(indices, on="station")
        simulated += list(indices) if settings.simulated or settings.daily.simulated else []
    table.attrs = {"units": units, "simulated": simulated}
    return table


def _check_matched(indices: pd.DataFrame, stations: pd.Series, daily_file: str, stations_file: str) -> None:
    located = indices.index.isin(stations)
    if indices[located].isna().all().any():
        raise FloodbookError(
            f"No station with a full year of records in {daily_file} is in {stations_file}. "
            "Give stations the same names in both."
        )
    skipped = indices.index[~located | indices.isna().any(axis="columns")]
    if len(skipped):
        note(
            f"{len(skipped)} stations of the daily records ({listing(skipped)}) are left out of "
            f"some climate indices: they have no position, or under {LEAST_DAYS} days on record in some month."
        )
