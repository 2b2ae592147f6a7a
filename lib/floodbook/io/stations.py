"""Weather stations and their daily records."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace

import pandas as pd

from floodbook.grid import Grid
from floodbook.io import units
from floodbook.io.columns import find_column, need_column, plain
from floodbook.io.files import file_name, listing
from floodbook.io.measurements import column_unit, given_units, read_column
from floodbook.io.sources import Source, Stations
from floodbook.io.spelling import as_names, as_text, dates
from floodbook.io.tables import read_points, read_table
from floodbook.messages import FloodbookError, note

STATION = "stationid stationcode stationnumber climateid id stationname name gauge site code"
DAILY = {
    "precipitation": (units.DAILY_RAIN, "precip prcp totalprecip totalprecipitation precipitationmm precipmm"),
    "rain": (units.DAILY_RAIN, "rainfall totalrain rainmm rainfallmm"),
    "snow": (units.DAILY_SNOW, "snowfall totalsnow snowcm"),
    "snow_depth": (units.SNOW_DEPTH, "snwd snowongrnd snowonground snowdepthcm"),
    "temperature": (units.DAILY_TEMPERATURE, "meantemperature meantemp temp tmean tavg temperaturec"),
    "minimum_temperature": (units.DAILY_TEMPERATURE, "mintemperature mintemp tmin temperaturemin minimumtemperaturec"),
}
"""Each daily column's quantity, and the other names that it goes by."""
GHCN = {"prcp": "0.1 mm", "snow": "mm", "snwd": "mm", "tavg": "0.1 °C", "tmin": "0.1 °C"}
"""The units of GHCN-Daily's own files. NOAA and others use the same headings for mm and °C, and for inches and °F."""
LEAST_ROWS = 180
"""Fewer days give no index, and say too little of what is usual."""


def read_stations(stations: Stations, grid: Grid, storms: Collection[str] = ()) -> pd.DataFrame:
    """Each station's `x` and `y` in the grid's CRS, its name as `station`, and its fields, with NaN for gaps.

    The fields named in `storms` are storm depths. `attrs["units"]` has each field's unit, or "" if it states none.
    """
    table = read_points(stations, grid)
    find = need_column if stations.daily else find_column
    name = find(table, stations, "station", STATION)
    rows = pd.Series([f"row {row}" for row in table.index], table.index)
    result = table[["x", "y"]].assign(station=as_names(table[name]).fillna(rows) if name else rows)
    given, labels = given_units(table, stations, stations.fields), {}
    for field in stations.fields:
        column, quantity = need_column(table, stations, field), units.factor_quantity(field, field in storms)
        unit = column_unit(column, field, given, quantity)
        if quantity is not units.ANY and not unit:
            _refuse_ghcn([column], stations)
        result[field] = read_column(table[column], stations, quantity, unit)
        labels[field] = quantity.as_stated(unit).label(unit)
        skipped = result.station[result[field].isna()]
        if len(skipped) == len(result):
            raise FloodbookError(f"No station of {file_name(stations)} has a value of {field}. Check `fields`.")
        if len(skipped):
            note(f"Stations of {file_name(stations)} without a value of {field} are skipped: {listing(skipped)}.")
    result = result.drop_duplicates()
    if stations.daily and result.station.duplicated().any():
        raise FloodbookError(
            f"{file_name(stations)} lists {listing(result.station[result.station.duplicated()].unique())} more than "
            "once, so daily records cannot be placed. Give each station one row."
        )
    result.attrs["units"] = labels
    return result.reset_index(drop=True)


def read_daily(stations: Stations, known: Iterable[str] = ()) -> pd.DataFrame:
    """One row for each `station` and `date`, with the columns of DAILY that are there, and NaN for gaps.

    Stations that match one of the `known` names take that name.
    """
    source = stations.daily
    if source is None:
        raise FloodbookError("The climate indices need daily records. Name their table in `stations.daily`.")
    table = read_table(source)
    names = as_names(table[need_column(table, source, "station", STATION)])
    names = names.map(match_stations(names.dropna().unique(), known)).astype("str").fillna(names)
    result = pd.DataFrame({"station": names, "date": _days(table, source)})
    found = {name: column for name in DAILY if (column := _daily_column(table, source, name))}
    given = given_units(table, source, found)
    stated = {name: column_unit(column, name, given, DAILY[name][0]) for name, column in found.items()}
    _refuse_ghcn([found[name] for name, unit in stated.items() if not unit], source, list(table))
    for name, column in found.items():
        result[name] = _daily_values(table[column], source, DAILY[name][0], stated[name])
    if not found:
        raise FloodbookError(
            f"{file_name(source)} has none of the columns {listing(DAILY)}. Say which of {listing(table, 30)} are "
            "meant, as in `columns: {precipitation: NAME}`."
        )
    unplaced = result.station.isna() | result.date.isna()
    if unplaced.all():
        raise FloodbookError(f"No row of {file_name(source)} has both a station and a date. Fill them in.")
    if unplaced.any():
        note(f"{unplaced.sum():,} rows of {file_name(source)} have no station or no date, and are left out.")
    result = result[~unplaced].drop_duplicates()
    twice = result[result.duplicated(["station", "date"])]
    if len(twice):
        raise FloodbookError(
            f"In {file_name(source)}, row {twice.index[0]} gives {twice.station.iloc[0]} a second, different record "
            f"for {twice.date.iloc[0]:%Y-%m-%d}. Give each station one row a day."
        )
    return result.reset_index(drop=True)


def match_stations(names: Iterable[str], stations: Iterable[str]) -> dict[str, str]:
    """The station that each name means: the one so written, else the only one that is loosely the same.

    Case, a final point and leading zeros may differ, since a spreadsheet drops those from one file and not the other.
    """

    def loose(name: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("0").rstrip(".")

    stations = list(stations)
    bare = pd.Series(stations, list(map(loose, stations)))
    known = dict(bare[~bare.index.duplicated(keep=False)].items())
    matches = {name: name if name in stations else known.get(loose(name)) for name in names}
    return {name: station for name, station in matches.items() if station}


def _daily_column(table: pd.DataFrame, source: Source, name: str) -> str | None:
    """The column under any of its names, which a unit may follow, as in `rain_in`."""
    quantity, others = DAILY[name]
    stems = {column: column.removesuffix(units.heading_unit(column, quantity)) for column in table}
    suffixed = [plain(column) for column, stem in stems.items() if plain(stem) in (plain(name), *others.split())]
    return find_column(table, source, name, " ".join([others, *suffixed]))


def _refuse_ghcn(unstated: list[str], source: Source, columns: Collection[str] = ()) -> None:
    """Among columns that are headed as GHCN-Daily's are, none may leave its unit unsaid."""
    doubted = [column for column in unstated if plain(column) in GHCN]
    capitals = {"STATION", "TMIN", "TMAX", "TAVG"}.intersection(columns)
    if doubted and ({"prcp", "snwd"} & set(map(plain, columns or unstated)) or len(capitals) > 1):
        own = ", ".join(f"{column}: {GHCN[plain(column)]}" for column in doubted)
        raise FloodbookError(
            f"{file_name(source)} has the headings {listing(doubted)}, which are published in tenths of mm and °C, in "
            f"mm and °C, and in inches and °F. Give their units: for GHCN-Daily's own files, `units: {{{own}}}`."
        )


def _daily_values(column: pd.Series, source: Source, quantity: units.Quantity, unit: str) -> pd.Series:
    if quantity.low == 0:
        column = column.replace(["T", "Tr", "trace", "Trace"], "0")
    if len(column) < LEAST_ROWS:
        quantity = replace(quantity, usual=units.ANY.usual)
    return read_column(column, source, quantity, unit)


def _days(table: pd.DataFrame, source: Source) -> pd.Series:
    parts = [find_column(table, source, part) for part in ("year", "month", "day")]
    if all(parts) and not find_column(table, source, "date", "datetime"):
        year, month, day = (as_text(table[part]) for part in parts)
        return dates((year + "-" + month + "-" + day).rename("date"), source)
    return dates(table[need_column(table, source, "date", "datetime localdate day time")], source)
