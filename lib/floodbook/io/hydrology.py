"""Measured rain and discharge, as tables by the hour from a simulation's start."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook.io.columns import find_column, holds_numbers, need_column, plain
from floodbook.io.files import file_name
from floodbook.io.measurements import column_unit, given_units, read_column
from floodbook.io.sources import Source
from floodbook.io.tables import match_stations, read_table
from floodbook.io.units import DISCHARGE, PERIOD_RAIN, TIME, parse_unit
from floodbook.messages import FloodbookError, suggest

RAIN, FLOW = "rain rainfall rainfallmm", "dischargem3s flow q"  # other names of the columns


def read_hydrograph(source: Source) -> pd.Series:
    """Discharges in m³/s, by hour. Rows with no discharge are passed over."""
    table = read_table(source)
    given, column = given_units(table, source, ["hours", "discharge"]), need_column(table, source, "discharge", FLOW)
    hours = _hours(table, source, given)
    discharge = read_column(table[column], source, DISCHARGE, column_unit(column, "discharge", given, DISCHARGE))
    if discharge.isna().all():
        raise FloodbookError(f"{file_name(source)} holds no discharge. Give it in m³/s, a row for each time.")
    return pd.Series(discharge.to_numpy(float), pd.Index(hours, float, name="hours"), name="discharge").dropna()


def read_hyetograph(source: Source, stations: Collection[str] = ()) -> pd.Series | pd.DataFrame:
    """Rain in mm, by the hour at which each period ends: one series, or a column for each of some `stations`."""
    table = read_table(source)
    given = given_units(table, source, ["hours", "rain_mm"])
    hours, depths = _hours(table, source, given), None
    if len(stations) and not find_column(table, source, "rain_mm", RAIN):
        depths = _station_rain(table.drop(columns=hours.name), source, hours, given, stations)
    if depths is None:
        column = need_column(table, source, "rain_mm", RAIN)
        depths = _rain(table[column], source, hours, column_unit(column, "rain_mm", given, PERIOD_RAIN))
    rows = pd.DataFrame(depths)
    if rows.isna().all(axis=1).any():
        raise FloodbookError(f"{file_name(source)} has a row with no rain depth. Write 0 where it was dry.")
    if rows[hours == 0].any(axis=None):
        raise FloodbookError(f"{file_name(source)} has rain at hour 0. Give the hour at which each period ends.")
    return depths.set_axis(pd.Index(hours, float, name="hours"))


def _station_rain(
    table: pd.DataFrame, source: Source, hours: pd.Series, given: dict[str, str], stations: Collection[str]
) -> pd.DataFrame | None:
    columns = []
    for heading in table:  # a station's name, and perhaps a unit after it
        matches = match_stations([heading, heading.rpartition("(")[0].strip()], stations)
        if not matches and (table[heading].isna().all() or not holds_numbers(table[heading])):
            continue  # remarks
        if not matches:
            raise FloodbookError(
                f"{file_name(source)} needs a column `rain_mm`, or columns named for the `stations`. "
                f"'{heading}' is neither. {suggest(heading, stations)}"
            )
        name, station = next(iter(matches.items()))
        unit = given.get(plain(name)) or column_unit(heading.removeprefix(name), "rain_mm", given, PERIOD_RAIN)
        columns.append(_rain(table[heading], source, hours, unit).rename(station))
    return pd.concat(columns, axis=1) if columns else None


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
