"""The cells of a text table or a workbook as they are written, and the header above them."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from floodbook.io.columns import (
    KEY_NAMES,
    as_text,
    check_encoding,
    decimal_marks,
    is_value,
    plain,
    told_apart,
    trimmed,
    undecoded,
)
from floodbook.io.files import check_unzipped_size, file_name, find_files, listing
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note

TABLE_LIMIT_MB = 250
MOST_CELLS = 50_000_000
HEAD = 200
"""The separator and the header are looked for in this many rows."""
UNSPLIT = re.compile(
    r'(?<![^\t;|, \n])("[^"]*")+|^# .*|SRID=\d+;|(point|linestring|polygon|collection)[ zm]*\(.*\)',
    flags=re.IGNORECASE | re.MULTILINE,
)
"""Quoted cells, comments and shapes, in which no separator is looked for."""

SUMMARY = r"(?i)((grand |sub-?)?totals?|sum|mean|average):?"


def read_cells(source: Source) -> tuple[pd.DataFrame, str]:
    """Every cell, indexed by its row number, and the separator. Cells are text, but for a workbook's numbers."""
    path = find_files(source, "table")[0]
    if path.stat().st_size > TABLE_LIMIT_MB * 1e6:
        raise FloodbookError(
            f"{path.name} has {path.stat().st_size / 1e6:,.0f} MB, over the limit of {TABLE_LIMIT_MB} MB for a table. "
            "Keep only the rows and columns that the study needs."
        )
    if path.suffix.lower() in (".xls", ".ods"):
        raise FloodbookError(f"{path.name} is in a format that Floodbook does not read. Save it as .xlsx or .csv.")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, source), ""
        return _read_text(path, source)
    except UnicodeError as error:
        raise undecoded(source, "some of the text") from error
    except (ValueError, KeyError, OSError, SyntaxError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).strip()
        raise FloodbookError(f"{path.name} cannot be read as a table ({cause}). Save it as .xlsx or .csv.") from error


def _read_text(path: Path, source: Source) -> tuple[pd.DataFrame, str]:
    """Without `encoding`, bytes that are not Unicode become �, which `check_decoded` refuses where it matters."""
    check_encoding(source)
    content = path.read_bytes()
    text = content.decode(source.encoding or json.detect_encoding(content), "strict" if source.encoding else "replace")
    lines = io.StringIO(text.removeprefix("\ufeff").replace("\0", ""), newline=None).readlines()
    separator, width = _layout(lines[:HEAD])
    _escape_stray_quotes(lines, separator, width)
    # Long quoted text is left out, since a shape may be longer than the csv module's longest field.
    head = io.StringIO(re.sub(r'"[^"]{1000,}"', "_", "".join(lines[:HEAD])))
    widest = max(map(len, csv.reader(head, delimiter=separator, skipinitialspace=True)), default=0)
    cells = pd.read_csv(
        io.StringIO("".join(lines)),
        sep=separator,
        names=range(widest or 1),
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return cells.set_axis(cells.index + 1), separator


def _layout(lines: list[str]) -> tuple[str, int]:
    """The separator that cuts most lines into the same number of cells, and that number. Spaces come last."""
    bare = [line.strip(" ") for line in UNSPLIT.sub("_", "".join(lines)).split("\n")]
    fits = [
        (min(rows, 1) if separator == " " else rows, separator, width)
        for separator in "\t;|, "
        for width, rows in Counter(line.count(separator) + 1 for line in bare if separator in line).most_common(1)
    ]
    return max(fits, key=lambda fit: fit[0], default=(0, "\t", 1))[1:]


def _escape_stray_quotes(lines: list[str], separator: str, width: int) -> None:
    """Make plain text of each opening quote that is never closed, or would join lines that are rows by themselves."""
    mark = re.escape(separator)
    opening = re.compile(rf'(?:^|(?<={mark})) *"(?=(?:[^"]|"")*$)([^{mark}\n]*)')
    closing = re.compile(rf'(?:[^"]|"")*" *(?:{mark}|$)')
    unpaired = [number for number, line in enumerate(lines) if line.count('"') % 2]

    def count_values(line: str) -> int:
        cells = line.split(separator)
        return sum(is_value(cell.strip(' "\n')) for cell in cells) if len(cells) >= width else 0

    usual = [count for line in lines[:HEAD] if line.count('"') % 2 == 0 and (count := count_values(line))]
    enough = 1 if usual.count(1) > len(usual) / 2 else 2  # values, for a line to be a row
    closed = -1
    for start, end in zip(unpaired, [*unpaired[1:], len(lines)], strict=False):
        if start == closed or not opening.search(lines[start]):
            continue
        is_closed = end < len(lines) and closing.match(lines[end])
        if is_closed and sum(count_values(line) >= enough for line in lines[start : end + 1]) < 2:
            closed = end
        else:
            lines[start] = opening.sub(lambda cell: f'"""{cell[1]}"', lines[start], count=1)


def _read_workbook(path: Path, source: Source) -> pd.DataFrame:
    import openpyxl

    check_unzipped_size(path, TABLE_LIMIT_MB / 1000)
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # openpyxl's remarks on styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: _filled_cells(sheet) for sheet in book.worksheets if source.layer in (None, sheet.title)}
    tables = [name for name, columns in sheets.items() if len(columns) > 1]  # one column is a sheet of notes
    tables = tables or [name for name, columns in sheets.items() if columns] or list(sheets)[:1]
    if len(tables) != 1:
        names = listing(tables or book.sheetnames)
        raise FloodbookError(f"{path.name} has the sheets {names}. Name one of them in `layer`.")
    columns = sheets[tables[0]]
    rows = sorted(set().union(*columns.values()))
    if len(rows) * len(columns) > MOST_CELLS:
        raise FloodbookError(
            f"{path.name} has values in {len(rows):,} rows and {len(columns):,} columns, over the limit of "
            f"{MOST_CELLS:,} cells. Copy the table alone to a new workbook."
        )
    return pd.DataFrame({column: columns[column] for column in sorted(columns)}, index=rows, dtype=object)


def _filled_cells(sheet: Any) -> dict[int, dict[int, str | float]]:
    """Values by column and row. The sheet's stated size is ignored: one stray space can make it billions of cells."""
    sheet.reset_dimensions()
    columns: dict[int, dict[int, str | float]] = {}
    for row in sheet.iter_rows():
        for cell in row:
            if cell.value is not None and cell.data_type != "e" and str(cell.value).strip():
                columns.setdefault(cell.column, {})[cell.row] = _shown(cell)
    return columns


def _shown(cell: Any) -> str | float:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if cell.data_type != "n":
        return str(value)
    is_padded = isinstance(value, int) and re.fullmatch("00+", cell.number_format)  # a code, such as 01554000
    return str(value).zfill(len(cell.number_format)) if is_padded else value


def read_rows(source: Source) -> pd.DataFrame:
    """The rows under the header, indexed by their numbers in the file. A row of units joins the names: `rain (in)`."""
    cells, separator = read_cells(source)
    cells = cells.apply(trimmed).dropna(how="all").dropna(how="all", axis=1)
    if len(cells) < 2:
        raise FloodbookError(f"{file_name(source)} has no rows under a header. Check the file.")
    head = cells.head(HEAD).drop_duplicates().astype(object)
    values = head.map(is_value)
    words = head.apply(as_text).notna() & ~values
    measured = values.sum() > words[values.any(axis=1)].sum()  # the columns of numbers, dates or shapes
    headings = words.loc[:, measured].any(axis=1)
    top = _header_row(head[headings] if headings.any() else head, words, source)
    if measured.sum() > 1 and values.loc[: top - 1, measured].all(axis=1).sum() > 1:
        raise FloodbookError(
            f"{file_name(source)} has rows of values above row {top}, which looks like a header. Keep one table in it, "
            "with the names of its columns on top."
        )
    names, rows = _names(head, top), cells.loc[top + 1 :]
    rows = rows[(rows.fillna("") != head.loc[top].fillna("")).any(axis=1)]
    for number, row in head.loc[top + 1 :].iterrows():
        if not _is_caption(row, head.loc[number + 1 :], measured):
            break
        names = names.combine(row, _with_unit)
        rows = rows[(rows.fillna("") != row.fillna("")).any(axis=1)]
    table = _named(_without_remarks(rows, measured, source) if names.count() > 1 else rows, names, source)
    table.attrs["remarks"] = listing(row.dropna().iloc[0] for _, row in rows.drop(table.index)[:HEAD].iterrows())
    table.attrs["decimal_marks"] = decimal_marks(table, separator)
    table.attrs["unnamed"] = [f"column {place}" for place, name in enumerate(names, 1) if pd.isna(name)]
    return table


def _header_row(candidates: pd.DataFrame, words: pd.DataFrame, source: Source) -> int:
    """The row that names most of the columns that are looked for; or else the first with most words."""
    settings = dict(source)
    given = [*source.columns.values(), *settings.get("fields", ()), settings.get("field"), settings.get("event")]
    known = KEY_NAMES | {plain(name) for name in given if name}

    def rank(number: int) -> tuple[int, int, int]:
        found = len(known.intersection(map(plain, candidates.loc[number].dropna())))
        return found, words.loc[number].sum(), number if found else -number

    return max(candidates.index, key=rank)


def _names(head: pd.DataFrame, top: int) -> pd.Series:
    """The header's cells. In a header of two rows, each has gaps, and a name that spans both is in the upper."""
    names, upper = head.loc[top], head.reindex([top - 1]).iloc[0]
    if upper.count() > 1 and (upper.isna() & names.notna()).any():
        names = names.fillna(upper.where(head.loc[top + 1 :].notna().any()))
    return names.map(lambda name: " ".join(str(name).split()), na_action="ignore")


def _is_caption(row: pd.Series, others: pd.DataFrame, measured: pd.Series) -> bool:
    """Whether a row has only words or dashes where the others have numbers, and nothing in common with them."""
    said = row[as_text(row).notna()]
    if said.map(is_value).any() or (others[said.index] == said).any(axis=None):
        return False
    return bool(said.empty or (measured[said.index].any() and not others.empty))


def _with_unit(name: object, cell: object) -> object:
    unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", as_text(pd.Series([cell], dtype=object)).fillna("").item())
    return name if pd.isna(name) or not unit or str(name).endswith((f"({unit})", f"[{unit}]")) else f"{name} ({unit})"


def _without_remarks(rows: pd.DataFrame, measured: pd.Series, source: Source) -> pd.DataFrame:
    """Drop lone words, footnotes and totals. A whole row called Total amid the others is a place of that name."""
    alone = rows[rows.count(axis=1) == 1].stack().dropna().droplevel(1)
    rows = rows.drop(alone.index[~alone.map(is_value).astype(bool)])
    for number in rows.index[:-HEAD:-1]:
        if not _is_caption(rows.loc[number], rows.iloc[-HEAD:-1], measured):
            break
        rows = rows.iloc[:-1]
    labels = rows.iloc[:, 0].astype("str")
    summary = labels.isin([label for label in labels.dropna().unique() if re.fullmatch(SUMMARY, label)])
    whole = rows.loc[summary, measured].map(is_value).all(axis=1).reindex(rows.index, fill_value=False)
    last = summary[::-1].cummin()[::-1]
    for number, label in labels[last & whole].items():
        note(f"Row {number} of {file_name(source)}, '{label}', is taken to sum up the others, and is left out.")
    return rows[~summary | (whole & ~last)]


def _named(rows: pd.DataFrame, names: pd.Series, source: Source) -> pd.DataFrame:
    spilt = rows.loc[:, names.last_valid_index() :].iloc[:, 1:].dropna(how="all")
    if len(spilt):
        raise FloodbookError(
            f"In {file_name(source)}, row {spilt.index[0]} has more values than the header has names. Name every "
            "column, and put quotes around values that hold the separator."
        )
    rows, names = rows.loc[:, names.notna()], names.dropna()
    twice = names[names.duplicated() & ~names.str.contains("�")]
    if rows.empty or len(twice):
        fault = f"two columns named {twice.iloc[0]}" if len(rows) else "no rows under its header"
        raise FloodbookError(f"{file_name(source)} has {fault}. Correct the file.")
    return rows.set_axis(told_apart(names), axis=1)
