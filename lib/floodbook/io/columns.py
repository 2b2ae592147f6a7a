"""Finding columns by name, and picking rows by `where`."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing

import pandas as pd

from floodbook.io.files import file_name, listing
from floodbook.io.sources import Source
from floodbook.io.spelling import as_names, as_written, holds_numbers, numbers, undecoded
from floodbook.messages import FloodbookError

LONGITUDES = "longitude lon long lng londd longdd longitudedd decimallongitude longitud"
LATITUDES = "latitude lat latdd latitudedd decimallatitude latitud"
EASTINGS = "x pointx easting eastings east xcoord xcoordinate coordx utmx utme"
NORTHINGS = "y pointy northing northings north ycoord ycoordinate coordy utmy utmn"
OTHER_KEYS = (
    "wkt wktgeom geo geom thegeom geometry shape flooded "
    "station date year month day hours hour discharge flow q rain rainmm code a b c d"
)
KEY_NAMES = {name for names in (LONGITUDES, LATITUDES, EASTINGS, NORTHINGS, OTHER_KEYS) for name in names.split()}
"""The plain names by which a header is known."""


def plain(name: object) -> str:
    """A column's name without case, punctuation or a unit in brackets.

    >>> plain(" Snow_Depth (cm)")
    'snowdepth'
    """
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", str(name))).casefold()


def match_column(table: pd.DataFrame, source: Source, name: str, others: str = "") -> str | None:
    """The column called `name`, in any spelling, or else by the first of the space-separated `others` that is there."""
    if name in source.columns:
        name, others = source.columns[name], ""
    for wanted in (plain(name), *others.split()):
        found = [name] if name in table else [column for column in table if plain(column) == wanted]
        if len(found) > 1:
            raise FloodbookError(
                f"{file_name(source)} has several columns that may be {name}: {listing(found)}. "
                f"Choose one, as in `columns: {{{name}: {found[0]}}}`."
            )
        if found:
            return found[0]
    return None


def find_column(table: pd.DataFrame, source: Source, name: str, others: str = "") -> str | None:
    """As `match_column`, for a column whose text will be used, and so must have been decoded."""
    found = match_column(table, source, name, others)
    check_decoded(table[[found] if found else []], source)
    return found


def need_column(table: pd.DataFrame, source: Source, name: str, others: str = "") -> str:
    """As `find_column`, but refuse a table that lacks it."""
    found = find_column(table, source, name, others)
    if found is None:
        check_decoded(table.head(0), source)
        raise FloodbookError(
            f"{file_name(source)} has no column '{source.columns.get(name, name)}'. It has {listing(table, 30)}. "
            f"Correct the name, or say which is meant, as in `columns: {{{name}: NAME}}`."
        )
    return found


def check_encoding(source: Source) -> None:
    """Refuse an `encoding` that Python does not know."""
    try:
        "a".encode(source.encoding or "utf-8")
    except (LookupError, ValueError) as error:
        raise FloodbookError(
            f"The `encoding` of {file_name(source)}, '{source.encoding}', is not known. Give one such as cp1252."
        ) from error


def check_decoded(table: pd.DataFrame, source: Source) -> None:
    """Refuse columns whose names or values were not UTF-8, unless the source names its `encoding`."""
    for name, column in () if source.encoding else table.items():
        texts = [name] if pd.api.types.is_numeric_dtype(column) else [name, *column.unique().tolist()]
        if garbled := next((text for text in texts if isinstance(text, str) and "�" in text), None):
            raise undecoded(source, f"'{garbled:.60}'")


def told_apart(names: Iterable[str]) -> list[str]:
    """Columns' names, made distinct where they look alike only because they were not decoded."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "�"
        distinct.append(name)
    return distinct


def pick_rows(table: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The rows that meet the source's `where`, which SQLite evaluates on a copy in memory."""
    if not source.where:
        return table
    # SQLite would take a misspelt "NAME" for text, but refuses a misspelt `NAME`.
    condition = re.sub(r'"([^"]*)"(?=\s*([=!<>]|(in|not|like|is|between)\b))', r"`\1`", source.where, flags=re.I)
    condition = unicodedata.normalize("NFC", condition)
    outline = re.sub(r"'[^']*'", "''", condition)
    unitless = pd.Series({name: name.partition(" (")[0] for name in table}).drop_duplicates(keep=False)
    names = {short: name for name, short in unitless.items()} | {name: name for name in table}
    named = {
        name: _compared(table[column], name, outline, source)
        for name, column in names.items()
        if name != "geometry" and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", outline, flags=re.I)
    }
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            pd.DataFrame(named | {"row_": range(len(table))}).to_sql("rows", database, index=False)
            rows = [row for (row,) in database.execute(f"SELECT row_ FROM rows WHERE ({condition}\n) ORDER BY 1")]
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        check_decoded(table.head(0), source)
        raise FloodbookError(
            f"The `where` of {file_name(source)} is not understood ({error}). Write a condition such as "
            f"ZONE = 'A' on its columns: {listing(table, 30)}."
        ) from error
    if not rows:
        values = "".join(f" {name} holds {listing(column.dropna().unique())}." for name, column in named.items())
        raise FloodbookError(f"Nothing in {file_name(source)} meets its `where`, {source.where}.{values}")
    return table.iloc[rows]


def _compared(column: pd.Series, name: str, condition: str, source: Source) -> pd.Series:
    """A column as a condition means it: as written where it is matched with quoted text, else numbers if it can be."""
    if not (pd.api.types.is_object_dtype(column) or pd.api.types.is_string_dtype(column)):
        return column
    check_decoded(column.to_frame(), source)
    named = rf"(?<!\w){re.escape(name)}[`\]]?"
    if re.search(rf"""{named}[\s\d,)]*(==?|!=|<>|\b(not\s+)?(in|like|glob))[\s(]*['"]""", condition, flags=re.I):
        return as_written(column) if column.dtype == object else column.str.normalize("NFC")
    is_ranked = re.search(rf"{named}\s*([<>]=?|between)\s*[\d.+-]", condition, flags=re.I)
    return numbers(column, source) if is_ranked or holds_numbers(column) else as_names(column)
