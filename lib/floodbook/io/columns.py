"""A table's columns: found by name, picked by `where`, and read as the names, numbers and dates that people write."""

import re
import sqlite3
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pandas as pd

from floodbook.io.files import file_name, listing
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError

BLANKS = {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<null>", "nodata", "missing"}
NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{2,3}})*[{0} '’]\d{{3}})(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][+-]?\d+)?"
NUMBERS = {mark: f"(?a:{NUMBER.format(other, mark)})" for mark, other in (".,", ",.")}
"""What a number looks like, by its decimal mark."""
ANGLE = re.compile(
    r"([NSEW+-])?\s*([\d.]+)(?:[°od:� ]\s*(?:([\d.]+)(?:['’′m:� ]\s*(?:([\d.]+)(?:[\"”s�]|''|′′)?)?)?)?)?\s*([NSEW])?"
)
"""Degrees, minutes and seconds. Their order tells them apart, so their signs need not be decoded."""
SHAPE = re.compile(
    r"(SRID=\d+;\s*)?((multi)?(point|linestring|polygon|surface|curve)|geometrycollection)[\szm]*"
    r"(\([\s(]*([\d.e+-]+\s+[\d.+-]|[a-z ]+\()| empty)"
    r'|\{.*"(coordinates|geometries)"\s*:',
    flags=re.IGNORECASE | re.DOTALL,
)
"""How a shape starts, as WKT, EWKT or GeoJSON."""
FIGURES = re.compile(r"[NSEW]?[\s+−.,-]*\d([\d\s.,:/°º�'’′\"”″+TZ-]|[eE][+-]?\d)*[NSEW]?")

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


def is_value(cell: Any) -> bool:
    """Whether a cell looks like a number, angle, date or shape, rather than a word or nothing."""
    return bool(FIGURES.fullmatch(cell) or SHAPE.match(cell)) if isinstance(cell, str) else bool(pd.notna(cell))


def trimmed(column: pd.Series) -> pd.Series:
    """Cells without the spaces around them, and NaN for empty ones. Numbers are left as they are."""
    if _has_only(column, "!-~"):
        return column.mask(column.to_numpy() == "")
    return _each(column, lambda cell: _write(cell) if isinstance(cell, str) else cell).astype(column.dtype)


def as_written(column: pd.Series) -> pd.Series:
    """A column as the text that the user wrote. Only an empty cell is missing."""
    column = column.astype("str").astype(float) if column.dtype == "float32" else column  # or 1.1 is 1.100000023
    return _each(column, _write).astype("str")


def as_names(column: pd.Series) -> pd.Series:
    """Names as they are written: 01554000, 1.10 and Nan stay so. Signs for "none", such as - and n/a, are missing."""
    text = as_written(column)
    return text.mask(text.str.casefold().isin([blank for blank in BLANKS if not blank.isalpha()]))


def as_text(column: pd.Series) -> pd.Series:
    """A column in a form for comparing: every word for "none" is missing, and 007, 7.0 and 7e+00 are all 7."""

    def shorten(text: str) -> str | None:
        if re.fullmatch(r"-?\d(\.\d+)?[eE][+-]\d\d", text):
            return _write(float(text))
        return re.sub(r"^(-?)0*(\d+)([.,]0*)?$", r"\1\2", text)

    return _each(_figures(column), shorten).astype("str")


def loosely(names: pd.Series) -> pd.Series:
    """Names in a form that is the same however one is typed: in any case, width and spacing, or with a final point."""
    return _each(names, lambda name: " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip("."))


def holds_numbers(column: pd.Series) -> bool:
    """Whether all of a column's values are numbers, with one decimal mark."""
    return _evident(column) is not None or bool(_fitting_marks(_typed_in(column)))


def decimal_marks(table: pd.DataFrame, separator: str) -> dict[str, str]:
    """The table's decimal mark, if it shows one, for each sign that a number such as 1.020 or 1,020 may hold."""
    fitting = [_fitting_marks(_typed_in(column)) for _, column in table.head(1000).items()]
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    if len(shown) == 1:
        return dict.fromkeys(NUMBERS, *shown)
    return {".": "."} if separator == "," and not shown else {}


def numbers(column: pd.Series, source: Source) -> pd.Series:
    """A column that must be numbers, as float64 with NaN for blanks. Those that may be read in two ways are refused."""
    if (values := _evident(column, source.decimal)) is not None:
        return values
    text = _typed_in(column)
    marks = [mark for mark in _fitting_marks(text) if source.decimal in (None, mark)]
    if not marks:
        wrong = {mark: text[text.map(_is_number(mark)).isna()] for mark in NUMBERS if source.decimal in (None, mark)}
        mark = min(wrong, key=lambda mark: len(wrong[mark]))
        raise unreadable(wrong[mark], source, f"a number with the decimal mark '{mark}'")
    return _parse(column, marks[0] if len(marks) == 1 else _settle_mark(text, column.attrs, source))


def coordinates(column: pd.Series, source: Source) -> pd.Series:
    """Numbers, or angles such as 53°57'30"N and 1.08 W, as degrees. 45.152 and 45,152 are both taken as degrees."""
    if (values := _evident(column, source.decimal)) is not None:
        return values
    text = _typed_in(column)
    if marks := _fitting_marks(text):
        values = _parse(column, "," if marks == [","] or (len(marks) == 2 and text.str.contains(",").any()) else ".")
        return values if values.abs().max() <= 360 or len(marks) == 1 else numbers(column, source)
    text = _figures(column)
    values = _each(text, _degrees).astype(float)
    wrong = text[text.notna() & values.isna()]
    if len(wrong):
        raise unreadable(wrong, source, "a coordinate")
    return values


def dates(column: pd.Series, source: Source) -> pd.Series:
    """Dates written in one way throughout. The dates themselves must show whether the day or the month is first."""
    text = _figures(column).str.removesuffix(".0")
    if text.dropna().str.fullmatch(r"\d{5}").all():  # a spreadsheet's day numbers
        return pd.to_datetime(text.astype(float), unit="D", origin="1899-12-30")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas' advice to name the format
        orders = (False,) if text.dropna().str.match(r"\d{4}").all() else (False, True)
        readings = [_read_dates(text, day_first) for day_first in orders]
    best = min(readings, key=lambda reading: reading.isna().sum())
    if (text.notna() & best.isna()).any():
        raise unreadable(text[text.notna() & best.isna()], source, "a date like the others")
    for reading in readings:
        if reading.count() == best.count() and not reading.equals(best):
            raise unreadable(text[reading != best].dropna(), source, "clearly day or month first (write 2020-12-31)")
    return best


def unreadable(wrong: pd.Series, source: Source, expected: str) -> FloodbookError:
    """The refusal of the first of some values."""
    if "�" in str(wrong.iloc[0]) and not source.encoding:
        return undecoded(source, f"'{wrong.iloc[0]}' in row {wrong.index[0]}")
    return FloodbookError(
        f"In {file_name(source)}, row {wrong.index[0]}, the column {wrong.name} holds '{wrong.iloc[0]}', which is not "
        f"{expected}. Correct it or leave it blank."
    )


def undecoded(source: Source, text: str) -> FloodbookError:
    """The refusal of text that is in another encoding."""
    return FloodbookError(
        f"In {file_name(source)}, {text} is not {source.encoding or 'UTF-8'}. Name the file's `encoding`, such as "
        "cp1252 (Western Europe), cp1250 (Central Europe), cp1251 (Cyrillic) or gb18030 (Chinese), or save it as UTF-8."
    )


def _has_only(column: pd.Series, characters: str) -> bool:
    """Whether a column is text in these characters alone, which one search shows for all its cells."""
    return column.dtype == "str" and not re.search(f"[^{characters}]", "".join(column.to_numpy(na_value="").tolist()))


def _evident(column: pd.Series, mark: str | None = None) -> pd.Series | None:
    """A column's numbers if they are stored as such, or written as programs do: many times quicker than `_parse`."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    column = column.mask(column.isin(["NA", "NaN", "nan", "NULL", "<Null>"]))
    marks = _fitting_marks(_typed_in(column.dropna().head(100)))
    with suppress(ValueError):
        if _has_only(column, "0-9+-") or (marks == ["."] and mark != "," and _has_only(column, "0-9.eE+-")):
            return column.astype(float)
        if marks == [","] and mark != "." and _has_only(column, "0-9,eE+-"):
            return column.str.replace(",", ".").astype(float)
    return None


def _each(column: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """Change each distinct value once, and leave gaps."""
    codes, distinct = pd.factorize(column)
    changed = np.fromiter([*map(change, distinct.tolist()), None], object)
    return pd.Series(changed[codes], column.index, object, column.name)


def _write(cell: Any) -> str | None:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).replace("\u200b", "").strip() or None
    return f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell).removesuffix(" 00:00:00")


def _plain_figures(cell: Any) -> str | None:
    text = " ".join(unicodedata.normalize("NFKC", _write(cell) or "").replace("−", "-").split())
    return None if text.casefold() in BLANKS else text


def _figures(column: pd.Series) -> pd.Series:
    """Text with plain digits, signs and spaces, and NaN for every word for "none"."""
    return _each(column, _plain_figures).astype("str")


def _typed_in(column: pd.Series) -> pd.Series:
    """The distinct values that are text, each at its first row. A workbook's own numbers need no reading."""
    distinct = column.dropna().drop_duplicates()
    return _figures(distinct[[not isinstance(cell, int | float) for cell in distinct.tolist()]]).dropna()


def _is_number(mark: str) -> Callable[[str], Any]:
    return re.compile(NUMBERS[mark]).fullmatch


def _fitting_marks(text: pd.Series) -> list[str]:
    return [mark for mark in NUMBERS if all(map(_is_number(mark), text.tolist()))]


def _settle_mark(text: pd.Series, facts: dict, source: Source) -> str:
    """The decimal mark of numbers that fit both: the table's, unless that puts 1.020 a thousandfold under 950."""
    doubtful = text[text.str.contains("[.,]")]
    if doubtful.empty:
        return "."
    sign = "," if "," in doubtful.iloc[0] else "."
    mark = facts.get("decimal_marks", {}).get(sign)
    whole = _parse(text[text.str.fullmatch(r"[1-9]\d{0,2}")], sign)
    if mark is None or (mark == sign and whole.median() > 1000**0.5 * _parse(doubtful, sign).abs().median()):
        raise FloodbookError(
            f"In {file_name(source)}, row {doubtful.index[0]}, the {'comma' if sign == ',' else 'point'} in "
            f"{doubtful.iloc[0]} ({text.name}) may mark decimals or thousands. Set its `decimal` to ',' or '.', "
            "whichever marks decimals."
        )
    return mark


def _parse(column: pd.Series, mark: str) -> pd.Series:
    grouping = str.maketrans(dict.fromkeys(".,'’ ") | {mark: "."})

    def parse(cell: Any) -> float:
        return float(cell if isinstance(cell, int | float) else (_plain_figures(cell) or "nan").translate(grouping))

    return _each(column, parse).astype(float)


def _degrees(text: str) -> float:
    found = ANGLE.fullmatch(text.replace(",", "."))
    if not found:
        return np.nan
    before, *parts, after = found.groups()
    degrees, minutes, seconds = pd.to_numeric([part or "0" for part in parts], errors="coerce")
    sign = -1 if {before, after} & {"-", "S", "W"} else 1
    is_angle = minutes < 60 and seconds <= 60 and (degrees <= 360 or not parts[1])
    return sign * (degrees + minutes / 60 + seconds / 3600) if is_angle else np.nan


def _read_dates(text: pd.Series, day_first: bool) -> pd.Series:
    """Every date read in one order; NaT where it fits only the other."""
    distinct = text.dropna().drop_duplicates()
    local = distinct.str.replace(r"(?<=\d)[T ]\d\d?:\d\d.*", "", regex=True)  # the day as written, in any time zone
    read = pd.to_datetime(local, errors="coerce", format="mixed", dayfirst=day_first)
    leading = local.str.extract(r"^(\d\d?)[-./]\d")[0].astype(float)
    read = read.mask(leading.notna() & (leading != (read.dt.day if day_first else read.dt.month)))
    return pd.to_datetime(text.map(pd.Series(read.to_numpy(), index=distinct)))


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
