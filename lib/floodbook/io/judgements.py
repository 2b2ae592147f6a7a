"""A matrix of AHP judgements, found among the other cells of a spreadsheet."""

import calendar
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import combinations, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from floodbook.catalogue import FACTORS, FAMILIAR, meant_factor
from floodbook.io.sources import Source, reading
from floodbook.messages import FloodbookError

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 20_000
EMPTY = re.compile(r"[-–—.·x×*]*|0([.,]0*)?|n/?a", re.IGNORECASE)
SUMMARY = re.compile(r"(?i)\b(sums?|totals?|weights?|priorit(y|ies)|eigen\w*|consistency|lambda)\b|^[Σ∑λ]")
NUMBERING = re.compile(r"^\(?[A-Z]?\d+\s?[.):-]\s*(?=[^\W\d])")
MONTHS = {name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name}
SCALE = [*range(1, 10), *(1 / times for times in range(2, 10))]
ROUNDING = 0.007
"""A decimal this near to 1/3, 1/6, 1/7 and so on stands for that fraction."""


class _Block(NamedTuple):
    """Where a matrix may lie: its first row and column, and each factor's column in the order of the rows."""

    top: int
    left: int
    columns: list[int]

    @property
    def rows(self) -> range:
        return range(self.top, self.top + len(self.columns))


def read_judgements(path: str | Path | Source, factors: Iterable[str] | None = None, **settings: Any) -> "pd.DataFrame":
    """Read a matrix of pairwise judgements for `AHP` from a CSV file or an Excel workbook.

    Each cell says how many times more its row's factor matters than its column's. Either half may be empty. A cell may
    hold 3, 1/3, 0.33, 0,33, a formula, or the date that Excel makes of 1/3. Titles, sums, weights and a normalised
    table are passed over, and the columns may be headed by abbreviations or numbers.

    Parameters
    ----------
    path : str or Path
        The file.
    factors : list of str, optional
        The names that the file's stand for, as "Distance to river" does for `distance_to_river`. By default, the
        built-in ones. A name that matches none is left as it is written.
    **settings
        `layer` for one of several sheets, and `encoding`.

    Returns
    -------
    pandas.DataFrame
        The whole reciprocal matrix, with a row and a column for each factor.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pathlib, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> file = pathlib.Path(folder.name, "judgements.csv")
    >>> _ = file.write_text(";Slope;Distance to river\\nSlope;1;0,33\\nDistance to river;;1\\n")
    >>> fb.read_judgements(file).round(2)
                       slope  distance_to_river
    slope                1.0               0.33
    distance_to_river    3.0               1.00
    >>> folder.cleanup()
    """
    import pandas as pd

    from floodbook.io.columns import check_decoded
    from floodbook.io.files import file_name

    with reading(path, Source, settings, "factors") as source:
        cells, file = _cells(source), file_name(source)
        numbers = np.vectorize(_number, otypes=[float])(cells)
        block = _only_block(cells, numbers, file)
        written = _names(cells, block)
        check_decoded(pd.DataFrame({"factor": written}), source)
        matrix = _reciprocal(cells[block.rows][:, block.columns], written, file)
    known = [*FACTORS, *FAMILIAR] if factors is None else list(factors)
    names = pd.Index([meant_factor(name, known) or name for name in written])
    if names.has_duplicates:
        raise FloodbookError(f"{file} has two rows for {names[names.duplicated()][0]}. Keep one, or rename the other.")
    return pd.DataFrame(matrix, names, names)


def _cells(source: Source) -> np.ndarray:
    """The cells as plain text, without empty rows and columns, and with an empty border."""
    from floodbook.io.columns import trimmed
    from floodbook.io.files import file_name
    from floodbook.io.sheets import read_cells

    cells, separator = read_cells(source)
    if not separator:
        cells = cells.combine_first(_typed_fractions(source))
    cells = cells.apply(trimmed).dropna(how="all").dropna(how="all", axis=1)
    if cells.size > MOST_CELLS:
        raise FloodbookError(f"{file_name(source)} is too large for a matrix of judgements. Save the matrix alone.")
    text = cells.fillna("").map(lambda cell: " ".join(str(cell).split()))
    return np.pad(text.to_numpy(object), 1, constant_values="")


def _typed_fractions(source: Source) -> "pd.DataFrame":
    """A workbook's formulas such as =1/3, by row and column. One that a script wrote holds no result for them."""
    import openpyxl
    import pandas as pd

    from floodbook.io.files import find_files

    found: dict[int, dict[int, str]] = {}
    with find_files(source, "table")[0].open("rb") as file:
        sheets = openpyxl.load_workbook(file, read_only=True, keep_links=False).worksheets
        for sheet in (each for each in sheets if len(sheets) == 1 or each.title == source.layer):
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
                if re.fullmatch(r"=[\d/. ]+", str(cell.value)):
                    found.setdefault(cell.column, {})[cell.row] = cell.value
    return pd.DataFrame(found, dtype=object)


def _number(cell: str) -> float:
    """A cell's judgement, or NaN. Excel makes 3 January or 1 March of 1/3, by its language."""
    text = unicodedata.normalize("NFKC", cell).replace("⁄", "/").replace(",", ".").strip("='’ ").lower()
    if ratio := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d\d?)?)(?: ?[/:] ?(\d*\.?\d+))?", text):
        value = float(ratio[1]) / (float(ratio[2] or 1) or np.nan)
        fraction = 1 / min(range(1, 10), key=lambda times: abs(value - 1 / times))
        return fraction if not ratio[2] and abs(value - fraction) < ROUNDING else value
    parts = [MONTHS.get(part[:3], part) for part in re.split(r"[-/. ]+", text.rstrip("."))]
    if len(parts) == 3:
        parts = parts[1:] if len(parts[0]) == 4 else parts[:2]
    elif not re.search("[a-z]", text):
        return np.nan
    day_and_month = sorted(int(part) for part in parts if part.isdecimal() and int(part))
    return 1 / day_and_month[1] if len(parts) == len(day_and_month) == 2 and day_and_month[0] == 1 else np.nan


def _key(name: str) -> str:
    name = NUMBERING.sub("", name)
    return meant_factor(name) or name.casefold()


def _is_name(cell: str) -> bool:
    return bool(cell) and not SUMMARY.search(cell)


def _on_scale(values: np.ndarray) -> bool:
    return bool(np.isin(values, SCALE).all())


def _sums_up(numbers: np.ndarray, rows: range, columns: list[int]) -> bool:
    """Whether the row under these holds their columns' sums, or weights, whatever it is called."""
    under, given = numbers[rows.stop, columns], numbers[rows][:, columns]
    whole = np.where(given > 0, given, 1 / np.where(given > 0, given, np.nan).T)
    is_sums = any(np.allclose(under, np.nansum(each, axis=0), atol=0.1) for each in (given, whole))
    return not _on_scale(under) and bool(is_sums or np.isclose(under.sum(), [1, 100], rtol=0.02).any())


def _blocks(cells: np.ndarray, numbers: np.ndarray) -> Iterator[_Block]:
    """Each square of two factors or more under headings and beside names, with ones or nothing on its diagonal."""
    empty = np.vectorize(lambda cell: bool(EMPTY.fullmatch(cell)), otypes=[bool])(cells)
    named = np.vectorize(_is_name, otypes=[bool])(cells)
    ones = numbers == 1
    corners = named[:-1, 1:] & named[1:, :-1] & (empty | ~np.isnan(numbers))[1:, 1:]
    for top, left in np.argwhere(corners) + 1:
        headings = list(takewhile(_is_name, cells[top - 1, left:]))
        labels, keys = [*map(_key, takewhile(_is_name, cells[top:, left - 1]))], [*map(_key, headings)]
        columns: list[int] = []
        for place, label in enumerate(labels[: len(keys)]):
            column = left + (keys.index(label) if keys.count(label) == 1 else place)
            diagonal = ones if ones[top, [*columns, column][0]] else empty
            if (
                not diagonal[top + place, column]
                or column in columns
                or _sums_up(numbers, range(top, top + place), columns)
            ):
                break
            columns.append(column)
        block = _Block(top, left, columns)
        edges = numbers[top - 1, columns], numbers[block.rows, left - 1]
        framed = all(np.isnan(edge).all() or (edge == np.arange(len(edge)) + 1).all() for edge in edges)
        is_filled = len(columns) > 1 and (numbers[block.rows][:, columns] > 0).any()
        corner = cells[top - 1, left - 1]  # a factor there makes the headings its judgements
        if framed and is_filled and not (corner and (meant_factor(corner) or corner in cells[top - 2, left:])):
            yield block


def _only_block(cells: np.ndarray, numbers: np.ndarray, file: str) -> _Block:
    """The matrix, unless there is none, or another, or it seems to go on past a row that does not fit."""
    blocks = list(_blocks(cells, numbers))
    if not blocks:
        raise FloodbookError(
            f"{file} holds no matrix of judgements. Name the factors in a row and, in the same order, in a column, "
            "with 1 where a factor meets itself. It must not be normalised, its headings must stand over their own "
            "columns, after a corner cell, and decimal commas need semicolons between the cells."
        )
    block = max(blocks, key=lambda each: len(each.columns))
    rows, columns = block.rows, block.columns
    for other in blocks:
        apart = other.top > rows.stop or other.rows.stop < block.top or not set(other.columns) & set(columns)
        own, others = (numbers[each.rows][:, each.columns] for each in (block, other))
        if apart and len(others) > 2 and not (own.shape == others.shape and np.allclose(own, others, equal_nan=True)):
            raise FloodbookError(f"{file} holds more than one matrix of judgements. Keep one on a sheet of its own.")
    beside = block.left + len(columns)
    label, heading, under = cells[rows.stop, block.left - 1], cells[block.top - 1, beside], numbers[rows.stop, columns]
    has_column = _is_name(heading) and (_on_scale(numbers[rows, beside]) or not np.isnan(numbers[rows.stop, beside]))
    row_left = _is_name(label) and (has_column or not np.isnan(under).any()) and not _sums_up(numbers, rows, columns)
    if row_left or meant_factor(heading):
        raise FloodbookError(
            f"In {file}, '{label if row_left else heading}' does not fit the matrix. Give every factor a row and a "
            "column, in the same order, with 1 where it meets itself."
        )
    return block


def _names(cells: np.ndarray, block: _Block) -> list[str]:
    """The factors' names: of the columns beside the matrix and the headings, those that are spelt out best."""
    lines = [cells[block.rows, column] for column in range(block.left - 1, max(block.left - 3, 0), -1)]
    names = [[NUMBERING.sub("", name) for name in line] for line in (*lines, cells[block.top - 1, block.columns])]

    def fullness(line: list[str]) -> tuple[int, int]:
        return sum(bool(meant_factor(name)) for name in line), len(re.findall(r"[^\W\d]", "".join(line)))

    return max((line for line in names if all(line)), key=fullness)


def _reciprocal(cells: np.ndarray, names: list[str], file: str) -> np.ndarray:
    """The whole matrix, from whichever of each pair's two cells is filled. The greater is the less rounded."""
    matrix = np.eye(len(names))
    for pair in combinations(range(len(names)), 2):
        given = {place: _number(cells[place]) for place in (pair, pair[::-1]) if not EMPTY.fullmatch(cells[place])}
        said = {place: f"{names[place[0]]} against {names[place[1]]} is '{cells[place]}'" for place in given}
        if not given:
            raise FloodbookError(
                f"{file} has no judgement of {names[pair[0]]} against {names[pair[1]]}. Fill it in; if it is a "
                "formula, open the workbook and save it. To leave pairs out, give `comparisons` instead."
            )
        greater = max(given, key=lambda place: given[place])
        for place, value in given.items():
            exact = given[greater] if place == greater else 1 / given[greater]
            is_rounded = value in (0.1, 0.2, 0.3) and place != greater and abs(exact - value) < 0.051
            if not (1 / 9 <= value <= 9 or is_rounded):
                raise FloodbookError(f"In {file}, {said[place]}. Write a number from 1/9 to 9.")
            if abs(np.log(value / exact)) > 0.05 and not is_rounded:
                raise FloodbookError(f"In {file}, {' and '.join(said.values())}. One must be the other's reciprocal.")
        matrix[greater], matrix[greater[::-1]] = given[greater], 1 / given[greater]
    return matrix
