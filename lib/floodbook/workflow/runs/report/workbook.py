"""`tables.xlsx`: a run's tables, with their numbers whole and their text as text."""

import io
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd
from lxml.html import HtmlElement
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from floodbook.workflow.runs.report import tables
from floodbook.workflow.runs.report.content import UNWRITABLE
from floodbook.workflow.runs.run import Run

MOST_BYTES, MOST_OTHER_BYTES = 20_000_000, 40_000
"""The largest CSV file that gets a sheet: of a table that the report shows, and of any other."""
BOLD = Font(bold=True)


def workbook(run: Run, content: HtmlElement) -> bytes:
    """A sheet for each table but the bulkiest, after one that lists them all with their captions."""
    shown = {own.get("data-path"): own.find("figcaption") for own in content.xpath("//figure[@data-path]")}
    paths = [path for path in dict.fromkeys([*shown, *run.outputs]) if re.fullmatch(r"tables/[^/]*\.csv", path)]
    book, words, listed = Workbook(write_only=True), tables.labels(run.facts), []
    contents = book.create_sheet("Contents")
    for path in filter(run.has, paths):
        name = "only in its file"
        if (run.folder / path).stat().st_size <= (MOST_BYTES if path in shown else MOST_OTHER_BYTES):
            sheet = book.create_sheet(re.sub(r"[\\/*?:\[\]']", "_", Path(path).stem)[:29])
            _fill(sheet, tables.readable(run.table(Path(path).stem), words))
            name = sheet.title
        caption = " ".join(shown[path].xpath("text()|b/text()")) if path in shown else ""
        listed.append((name, path, " ".join(caption.split())))
    _fill(contents, pd.DataFrame(listed, columns=["sheet", "file", "caption in the report"]))
    book.properties.creator, book.properties.title = "Floodbook", content.findtext(".//h1")
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    def written(value: Any, style: str | None) -> Any:
        if pd.isna(value):
            return None
        if isinstance(value, str) or not math.isfinite(value):
            cell = WriteOnlyCell(sheet, UNWRITABLE.sub(" ", str(value)))
            cell.data_type = "s"  # and so no formula, nor the name of an error
            return cell
        if style is None:
            return value
        cell = WriteOnlyCell(sheet, value)
        cell.number_format = style
        return cell

    styles = []
    for place, (name, column) in enumerate(table.items(), 1):
        places = tables.decimals(column) if column.dtype.kind == "f" else None
        styles.append(None if places is None or column.abs().between(0, 0.001, "neither").any() else f"{0:.{places}f}")
        texts = [] if column.dtype.kind in "iufb" else column.head(200).dropna().astype(str)
        sheet.column_dimensions[get_column_letter(place)].width = min(max(9, *map(len, [str(name), *texts])) + 2, 100)
    sheet.freeze_panes = "A2"
    head = [written(str(name), None) for name in table]
    for cell in head:
        cell.font = BOLD
    sheet.append(head)
    for row in zip(*(column.tolist() for _, column in table.items()), strict=True):
        sheet.append(list(map(written, row, styles)))
