"""Tables as CSV files that are safe in a spreadsheet and read back as they were."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")  # what starts a formula, and the escape itself
NEGATIVE = re.compile(r"-\d+([.,]\d+)?")


def write_table(frame: pd.DataFrame, path: Path) -> dict[str, str]:
    """Write the table without its index, and return the column types that `read_table` needs.

    Text that a spreadsheet would take for a formula gets a leading apostrophe. Numbers are left alone.
    """
    safe, types = frame.copy(deep=False), {}
    for position, (name, column) in enumerate(frame.items()):
        if column.dtype == "float32":
            types[str(name)] = "float32"
        elif not pd.api.types.is_numeric_dtype(column):
            cells = column.astype(object)
            safe.isetitem(position, pd.Series([_escape(cell) for cell in cells], index=frame.index, dtype=object))
            if pd.api.types.infer_dtype(cells.dropna()) == "string":
                types[str(name)] = "str"
    text = safe.to_csv(index=False, header=[_escape(str(name)) for name in frame.columns], lineterminator="\r\n")
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))  # Excel needs the mark for accents
    return types


def read_table(path: Path, types: dict[str, str]) -> pd.DataFrame:
    """Read what `write_table` wrote. Only an empty cell is missing: "NA" and "None" are text."""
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
