"""Tables from CSV files and workbooks, and what they hold: points, weather stations and curve numbers."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

from floodbook.grid import Grid
from floodbook.io import units
from floodbook.io.columns import (
    EASTINGS,
    LATITUDES,
    LONGITUDES,
    NORTHINGS,
    as_names,
    as_text,
    as_written,
    check_decoded,
    coordinates,
    dates,
    find_column,
    match_column,
    need_column,
    numbers,
    pick_rows,
    plain,
)
from floodbook.io.coordinates import (
    REACH_M,
    Like,
    assume_crs,
    check_degrees,
    grid_of,
    misses_grid,
    near_grid,
    settle_crs,
    transformer,
)
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.measurements import column_unit, given_units, read_column
from floodbook.io.sheets import read_rows
from floodbook.io.sources import Source, Stations, as_source
from floodbook.io.units import CURVE_NUMBER
from floodbook.io.vectors import read_features, shape_column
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


def read_table(source: Source) -> pd.DataFrame:
    """A table's rows that meet `where`, indexed by their row numbers in the file.

    Cells are as the user wrote them, since only the caller knows whether 1.10 is a number or a name: read each column
    with `numbers`, `dates` or `as_names`.
    """
    return pick_rows(read_rows(source), source)


def read_points(source: Source, like: Like, whole: bool = False) -> pd.DataFrame:
    """Points from a table or a vector file: `x` and `y` in the grid's CRS, then the other columns.

    Points off the grid are kept, unless all of them are over 100 km from it. Rows without a place, and the
    columns of coordinates, are dropped, unless the table is wanted `whole`.
    """
    grid = grid_of(like)
    is_table = form_of(source) == "table"
    table, x, y, crs = _table_points(source, grid, whole) if is_table else _vector_points(source, grid, whole)
    east, north = onto_grid(source, grid, x, y, crs)
    placed = np.isfinite(east) & np.isfinite(north)
    if not placed.all():
        fate = "are not on the map" if whole else "are left out"
        note(f"{(~placed).sum():,} rows of {file_name(source)} have no usable coordinates, and {fate}.")
    points = pd.DataFrame({"x": east, "y": north}, index=table.index)[placed]
    points = pd.concat([points, table.rename(columns={"x": "x (own)", "y": "y (own)"})], axis=1)
    points = points.loc[table.index if whole else table.index[placed]]
    points.attrs = table.attrs
    return points


def onto_grid(source: Source, grid: Grid, x: np.ndarray, y: np.ndarray, crs: CRS) -> tuple[np.ndarray, np.ndarray]:
    """Points in the grid's CRS. They are refused if all lie far from it, or if they fit it better when exchanged."""
    move = transformer(crs, grid.crs).transform  # given lists, as pyproj warns of an array with one value
    (east, north), swapped = np.array([move(x.tolist(), y.tolist()), move(y.tolist(), x.tolist())])
    if not near_grid(grid, east, north, REACH_M).any():
        raise misses_grid(source, crs, (np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)), grid)
    exchanged = near_grid(grid, swapped[0], swapped[1]).sum()
    if exchanged > 2 * near_grid(grid, east, north).sum():
        raise FloodbookError(
            f"{exchanged:,} points of {file_name(source)} would fit the DEM if x and y (longitude and latitude) were "
            "exchanged. Correct the file, or name the right columns, as in `columns: {x: NAME, y: NAME}`."
        )
    return east, north


def read_sites(source: Source, like: Like) -> pd.DataFrame:
    """As `read_points`, with every row, and every column as the text that the user wrote, to be shown again."""
    sites = read_points(source, like, whole=True).reset_index(drop=True)
    check_decoded(sites, source)
    if remarks := sites.attrs.get("remarks"):  # a site with nothing but a name looks the same as a footnote
        note(f"These rows of {file_name(source)} have no coordinates, and are left out as remarks: {remarks}.")
    return sites.apply(lambda column: column if column.name in ("x", "y") else as_written(column))


def _vector_points(source: Source, grid: Grid, whole: bool) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, CRS]:
    """Points, with a point inside each line or polygon. Unless the rows are wanted `whole`, multi-points are split."""
    features = read_features(source, grid, whole).reset_index(drop=True)
    split = (features.geom_type == "MultiPoint") & (not whole)
    features = pd.concat([features[~split], features[split].explode()]).sort_index(kind="stable").reset_index(drop=True)
    places = features.representative_point()
    return features.drop(columns="geometry"), places.x.to_numpy(), places.y.to_numpy(), features.crs


def coordinate_columns(table: pd.DataFrame, source: Source) -> list[str]:
    """The columns of x and y, or none. Of two pairs, the one that suits the source's `crs`."""
    is_projected = source.crs and settle_crs(source, None).is_projected
    pairs = [(LONGITUDES, LATITUDES), (EASTINGS, NORTHINGS)][:: -1 if is_projected else 1]
    if "x" in source.columns or "y" in source.columns:
        return [need_column(table, source, "x", pairs[0][0]), need_column(table, source, "y", pairs[0][1])]
    found = ([match_column(table, source, aliases.split()[0], aliases) for aliases in pair] for pair in pairs)
    return next(([east, north] for east, north in found if east and north), [])


def _table_points(source: Source, grid: Grid, whole: bool) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, CRS]:
    table = read_table(source)
    names = coordinate_columns(table, source)
    if "geometry" in source.columns or (not names and shape_column(table, source)):
        return _vector_points(source, grid, whole)
    if not names:
        check_decoded(table.head(0), source)
        raise FloodbookError(
            f"{file_name(source)} has no coordinates among its columns {listing(table, 30)}. "
            "Name them, as in `columns: {x: NAME, y: NAME}`, or give each row's shape as WKT or GeoJSON."
        )
    x, y = (coordinates(table[name], source).replace([-999, -9999], np.nan).to_numpy() for name in names)
    if np.isnan(x + y).all():
        raise FloodbookError(f"The columns {listing(names)} of {file_name(source)} hold no coordinates. Fill them in.")
    crs = settle_crs(source, None) if source.crs else assume_crs(source, grid, x, y)
    check_degrees(source, crs, [np.nanmedian(x), np.nanmedian(y)] * 2)
    return table if whole else table.drop(columns=names), x, y, crs


def read_stations(stations: Stations, like: Like, storms: Collection[str] = ()) -> pd.DataFrame:
    """Each station's `x` and `y` in the grid's CRS, its name as `station`, and its fields, with NaN for gaps.

    The fields named in `storms` are storm depths. `attrs["units"]` has each field's unit, or "" if it states none.
    """
    table = read_points(stations, like)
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


def read_curve_numbers(path: Source | str | Path) -> dict[str, tuple]:
    """Each row's curve numbers for soil groups A to D, by its code or class name in lower case."""
    source = as_source(path, Source, {})
    table = read_table(source)
    code, *groups = (need_column(table, source, name) for name in ("code", *"ABCD"))
    codes, values = (
        as_names(table[code]).str.casefold(),
        pd.concat([numbers(table[name], source) for name in groups], axis=1),
    )
    codes = codes.mask(codes.str.fullmatch(r"\d+(\.0+)?"), as_text(table[code]))  # 011 and 11.0 are a raster's 11
    faulty = ~((values > CURVE_NUMBER.low) & (values <= CURVE_NUMBER.high)).all(axis="columns") | codes.duplicated()
    if faulty.any():
        raise FloodbookError(
            f"{file_name(source)} is faulty at the codes {', '.join(map(str, codes[faulty]))}. "
            f"Give each code one row, of four curve numbers over {CURVE_NUMBER.low} and up to {CURVE_NUMBER.high}."
        )
    if values.to_numpy().mean() <= CURVE_NUMBER.usual[0]:
        raise FloodbookError(f"The curve numbers of {file_name(source)} look like fractions. Give 0.77 as 77.")
    return dict(zip(codes, values.itertuples(index=False, name=None), strict=True))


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
