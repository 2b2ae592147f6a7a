"""A study's DEM, layers and stations, opened on the analysis grid."""

import pandas as pd
import xarray as xr

from floodbook.factors.routing import route
from floodbook.factors.weather import LEAST_DAYS, climate_indices, station_factors
from floodbook.grid import Grid, cells_of
from floodbook.io import dem as dems
from floodbook.io.fetching.keeping import receipt_of
from floodbook.io.files import file_name, listing
from floodbook.io.footprints import common_area
from floodbook.io.layers import read_layer
from floodbook.io.sources import Dem
from floodbook.io.tables import read_daily, read_stations
from floodbook.messages import FloodbookError, note
from floodbook.terrain import prepare_dem, within_catchment
from floodbook.workflow.steps.supplied import layer_options
from floodbook.workflow.study import Study
from floodbook.workflow.study.extent import bounding_layers, study_grid
from floodbook.workflow.study.plan import layer_files, storms
from floodbook.workflow.study.schema import Point


def dem_of(study: Study) -> Dem:
    """The study's `dem`, for what cannot do without one."""
    if study.dem is None:
        raise FloodbookError(f"This needs an elevation model, and the study '{study.name}' has no `dem`.")
    return study.dem


def open_data_table(study: Study) -> pd.DataFrame | None:
    """What was fetched for each setting that names a source of open data, and when; or None if none does."""
    receipts = {key: receipt_of(source) for key, source in study.sources().items() if source.source}
    rows = [(key, own.source, own.fetched.date(), len(own.files), own.found) for key, own in receipts.items()]
    return pd.DataFrame(rows, columns=["setting", "source", "fetched", "files", "holds"]) if rows else None


def layers_area(study: Study, grid: Grid | None = None) -> xr.DataArray:
    """The cells that a study with no DEM maps: those of its `area` where every layer that it uses has a value."""
    files = bounding_layers(study)
    options = {name: layer_options(study, name, file) for name, file in files.items()}
    return common_area(files, grid or study_grid(study), study.area, options)


def read_study_dem(study: Study, grid: Grid | None = None) -> xr.DataArray:
    """The whole DEM as its file has it, on the analysis grid or on this one."""
    return dems.read_dem(dem_of(study), area=study.area, clip=False, like=grid or study_grid(study))


def study_dem(study: Study, grid: Grid | None = None) -> tuple[xr.DataArray, xr.DataArray]:
    """The whole DEM with the sea at its surface, and the cells that have a height, lie in `area` and reach `outlet`."""
    dem, area, _ = prepare_dem(
        read_study_dem(study, grid), area=study.area, water=study.water, sea_level=dem_of(study).sea_level
    )
    if study.outlet:
        grid = Grid.of(dem)
        outlet = locate(study, grid, study.outlet, "outlet")
        area = within_catchment(area, route(cells_of(dem), grid.cell_size), outlet, study.outlet.snap_m)
    return dem, area


def locate(study: Study, grid: Grid, point: Point, setting: str) -> tuple[float, float]:
    """A setting's point in the grid's CRS. One that cannot be projected lands far off the grid."""
    return dems.locate(point.x, point.y, point.crs, grid, dem_of(study), setting)


def study_layer(study: Study, name: str, area: xr.DataArray) -> xr.DataArray:
    """A layer or station field over the whole grid. Its file is checked within the mask `area`."""
    if source := layer_files(study).get(name):
        options = layer_options(study, name, source, compared=bool(study.dem))
        return read_layer(source, area, name=name, margin=0, **options)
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
