"""The form that a run folder's tables take."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")  # what starts a formula, and the escape itself
NEGATIVE = re.compile(r"-\d+([.,]\d+)?")
QUOTED = re.compile(r'[",\r\n]')
ROWS_AT_ONCE = 20_000


def write_table(frame: "pd.DataFrame", path: Path) -> dict[str, str]:
    """Write the table without its index, and return the column types that `read_table` needs.

    Text that a spreadsheet would take for a formula gets a leading apostrophe. Numbers are left alone.
    Predictions run to millions of rows, on which `to_csv` is slow, so each distinct value is made into text just once.
    """
    import numpy as np
    import pandas as pd

    types, columns = {}, []
    for position, (name, column) in enumerate(frame.items(), 1):
        mixed = column.dtype == object  # where 1, 1.0 and True would be taken for one value
        codes, values = (np.arange(len(column)), pd.Index(column, object)) if mixed else column.factorize()
        if column.dtype == "float32":
            types[str(name)] = "float32"
        elif not pd.api.types.is_numeric_dtype(column) and values.dropna().astype(object).inferred_type == "string":
            types[str(name)] = "str"
        blank = '""' if frame.shape[1] == 1 else ""  # an empty line would be skipped
        columns.append((codes, _fields(values, blank, "," if position < frame.shape[1] else "\r\n")))
    header = ",".join(_field(str(name)) for name in frame.columns) + "\r\n"
    plain = header.isascii() and all("".join(fields.tolist()).isascii() for _, fields in columns)
    with path.open("w", encoding="ascii" if plain else "utf-8-sig", newline="") as file:  # Excel needs the mark
        file.write(header)
        for start in range(0, len(frame) if columns else 0, ROWS_AT_ONCE):
            rows = np.column_stack([fields[codes[start : start + ROWS_AT_ONCE]] for codes, fields in columns])
            file.write("".join(rows.ravel().tolist()))
    return types


def read_table(path: Path, types: dict[str, str]) -> "pd.DataFrame":
    """Read what `write_table` wrote. Only an empty cell is missing: "NA" and "None" are text."""
    import pandas as pd

    try:
        frame = pd.read_csv(
            path,
            dtype={_escape(name): kind for name, kind in types.items()},
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    for name, column in frame.items():
        if isinstance(column.dtype, pd.StringDtype):
            frame[name] = column.str.removeprefix("'")
    return frame.rename(columns=lambda name: name.removeprefix("'"))


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(ESCAPED) and not NEGATIVE.fullmatch(cell) else cell


def _field(cell: Any) -> str:
    text = str(_escape(cell))
    return '"' + text.replace('"', '""') + '"' if QUOTED.search(text) else text


def _fields(values: "pd.Index", blank: str, end: str) -> "np.ndarray":
    """Each value as text with its separator; and last, where the code -1 finds it, a missing one."""
    import numpy as np

    if values.dtype == "float64" and len(values):
        texts = (to_json(values.tolist())[1:-1].decode().replace(",", end + " ") + end).split(" ")
    else:
        cells = values.astype(str) if values.dtype.kind == "M" else values.array
        texts = [
            (blank if gap else _field(cell) or blank) + end for cell, gap in zip(cells, values.isna(), strict=True)
        ]
    return np.array([*texts, blank + end], object)
