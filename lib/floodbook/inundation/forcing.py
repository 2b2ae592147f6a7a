"""The water that a study puts in: a design storm, measured rain, and rivers from outside."""

from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook.factors.weather import idw
from floodbook.grid import Grid
from floodbook.inundation.land import Domain
from floodbook.inundation.problem import Inflow, Rain
from floodbook.io.columns import find_column, need_column, plain
from floodbook.io.files import file_name
from floodbook.io.measurements import column_unit, given_units, read_column
from floodbook.io.sources import Source, Stations
from floodbook.io.spelling import holds_numbers
from floodbook.io.stations import match_stations, read_stations
from floodbook.io.tables import read_table
from floodbook.io.units import DISCHARGE, PERIOD_RAIN, TIME, parse_unit
from floodbook.messages import FloodbookError, note, suggest
from floodbook.workflow.study.plan import check_storm
from floodbook.workflow.study.schema import Inundation

USUAL_STORM_MM = 100.0
TRIANGLE = 12 - np.abs(np.arange(24) - 11.5)
RAIN_MAP_SIDE = 48
RAIN, FLOW = "rain rainfall rainfallmm", "dischargem3s flow q"  # other names of the columns


def read_rain(domain: Domain, settings: Inundation) -> Rain | None:
    """The hyetograph if there is one, else the design storm."""
    rain = _measured(domain, settings.hyetograph) if settings.hyetograph else _design_storm(domain, settings)
    if rain and rain.depths_mm[rain.hours[1:] > settings.hours + 1e-9].any():
        note(f"The simulation ends after {settings.hours:g} hours, before the rain does. Raise `inundation.hours`.")
    return rain


def read_inflows(domain: Domain, settings: Inundation) -> tuple[tuple[Inflow, ...], np.ndarray]:
    """The rivers that enter, and the mask of cells around them whose edges are closed."""
    grid, inflows, walls = domain.grid, [], np.zeros(domain.grid.shape, bool)
    rows, columns = np.indices(grid.shape, sparse=True)
    for name, river in settings.inflows.items():
        square = domain.square(river, f"inundation.inflows.{name}")
        heights = domain.ground[square]
        low_rows, low_columns = np.nonzero(heights <= np.nanquantile(heights, 0.25))
        low_rows, low_columns = low_rows + square[0].start, low_columns + square[1].start
        given = river.discharge
        if not isinstance(given, Source):
            DISCHARGE.check(given, f"inundation.inflows.{name}.discharge")
        hours, discharge = read_hydrograph(given) if isinstance(given, Source) else (np.zeros(1), np.array([given]))
        inflows.append(Inflow(low_rows * grid.width + low_columns, hours, discharge))
        reach = max(grid.shape) / 5 if river.closed_m is None else river.closed_m / grid.cell_size
        walls |= np.hypot(rows - low_rows.mean(), columns - low_columns.mean()) < reach
    return tuple(inflows), walls


def read_hydrograph(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """A table's hours and discharges. Rows with no discharge are passed over."""
    table = read_table(source)
    given, column = given_units(table, source, ["hours", "discharge"]), need_column(table, source, "discharge", FLOW)
    hours = _hours(table, source, given)
    discharge = read_column(table[column], source, DISCHARGE, column_unit(column, "discharge", given, DISCHARGE))
    known = discharge.notna()
    if not known.any():
        raise FloodbookError(f"{file_name(source)} holds no discharge. Give it in m³/s, a row for each time.")
    return hours[known].to_numpy(float), discharge[known].to_numpy(float)


def _design_storm(domain: Domain, settings: Inundation) -> Rain | None:
    study, depth = domain.landscape.study, settings.rain_mm
    hours = settings.rain_hours or settings.hours / 2
    if depth is None:
        if settings.inflows:
            return None
        depth = study.storm_mm or USUAL_STORM_MM
        storm = f"'{depth}'" if isinstance(depth, str) else f"{depth:g} mm"
        note(f"`inundation.rain_mm` is not set, so the simulation assumes a storm of {storm} in {hours:g} h.")
    if depth:
        check_storm(study, depth, "storm_mm" if settings.rain_mm is None else "inundation.rain_mm")
    pattern = _storm_map(domain, depth) if isinstance(depth, str) else float(depth)
    shares = TRIANGLE / TRIANGLE.sum() if settings.rain_shape == "triangular" else np.ones(1)
    return Rain(np.linspace(0, hours, len(shares) + 1), shares, pattern)


def _storm_map(domain: Domain, name: str) -> np.ndarray:
    depths, land = domain.mean(domain.read(name)), ~np.isnan(domain.ground)
    if np.isnan(depths[land]).all():
        raise FloodbookError(f"The storm '{name}' has no value on the DEM. Check its `crs` and `nodata`.")
    if gaps := np.isnan(depths[land]).mean():
        note(f"'{name}' has no value on {gaps:.1%} of the DEM, where the simulation takes its mean as the rain.")
    return np.nan_to_num(depths, nan=np.nanmean(depths[land]))


def _measured(domain: Domain, source: Source) -> Rain:
    table, stations = read_table(source), domain.landscape.study.stations
    given = given_units(table, source, ["hours", "rain_mm"])
    hours = _hours(table, source, given)
    if stations and not find_column(table, source, "rain_mm", RAIN):
        depths = _between_stations(table.drop(columns=hours.name), source, hours, given, stations, domain.grid)
    else:
        column = need_column(table, source, "rain_mm", RAIN)
        depths = _rain(table[column], source, hours, column_unit(column, "rain_mm", given, PERIOD_RAIN)).to_numpy()
    if np.isnan(depths).any():
        raise FloodbookError(f"{file_name(source)} has a row with no rain depth. Write 0 where it was dry.")
    later = hours.to_numpy() > 0
    if depths[~later].any():
        raise FloodbookError(f"{file_name(source)} has rain at hour 0. Give the hour at which each period ends.")
    return Rain(np.append(0.0, hours[later]), depths[later])


def _between_stations(
    table: pd.DataFrame, source: Source, hours: pd.Series, given: dict[str, str], stations: Stations, grid: Grid
) -> np.ndarray:
    """A small map for each row, by inverse distance from the stations that have a value in it."""
    places = read_stations(stations.model_copy(update={"fields": [], "units": None}), grid)
    places = places.drop_duplicates("station").set_index("station")
    names, depths = [], pd.DataFrame()
    for heading in table:  # a station's name, and perhaps a unit after it
        matches = match_stations([heading, heading.rpartition("(")[0].strip()], places.index)
        if not matches and (table[heading].isna().all() or not holds_numbers(table[heading])):
            continue  # remarks
        if not matches:
            raise FloodbookError(
                f"{file_name(source)} needs a column `rain_mm`, or columns named for stations of "
                f"{file_name(stations)}. '{heading}' is neither. {suggest(heading, places.index)}"
            )
        name, station = next(iter(matches.items()))
        unit = given.get(plain(name)) or column_unit(heading.removeprefix(name), "rain_mm", given, PERIOD_RAIN)
        names.append(station)
        depths[heading] = _rain(table[heading], source, hours, unit)
    if not names:
        need_column(table, source, "rain_mm", RAIN)
    points = places.loc[names, ["x", "y"]].to_numpy(float)
    spans = (np.arange(RAIN_MAP_SIDE) + 0.5) / RAIN_MAP_SIDE
    lattice = np.meshgrid(spans * grid.height - 0.5, spans * grid.width - 0.5, indexing="ij")
    targets = np.stack(grid.centres(*lattice), axis=-1).reshape(-1, 2)
    maps = np.full((len(depths), len(targets)), np.nan, np.float32)
    for index, row in enumerate(depths.to_numpy(float)):
        if (known := ~np.isnan(row)).any():
            maps[index] = idw(points[known], row[known], targets, stations.neighbours, stations.power)
    return maps.reshape(-1, RAIN_MAP_SIDE, RAIN_MAP_SIDE)


def _hours(table: pd.DataFrame, source: Source, given: dict[str, str]) -> pd.Series:
    column = need_column(table, source, "hours", "hour")
    named = {name: unit for name, unit in given.items() if name}  # one unit for all values is not the time's
    hours = read_column(table[column], source, TIME, column_unit(column, "hours", named, TIME))
    if len(faulty := hours[hours.isna() | (hours.diff() <= 0)]):
        raise FloodbookError(
            f"The `hours` of {file_name(source)} must rise from row to row, counted from the start, and row "
            f"{faulty.index[0]} has {'none' if faulty.isna().iloc[0] else f'{faulty.iloc[0]:g}'}."
        )
    return hours


def _rain(column: pd.Series, source: Source, hours: pd.Series, unit: str) -> pd.Series:
    """Each period's rain in mm, from its depth or from a rate such as mm/h."""
    stated = parse_unit(unit)
    if not (stated and stated.hours):
        return read_column(column, source, PERIOD_RAIN, unit)
    rates = read_column(column, source, replace(PERIOD_RAIN, hours=stated.hours), unit)
    return rates.where(hours == 0, rates * np.diff(hours, prepend=0) / stated.hours)  # rain at hour 0 is refused
