"""What land cover and soil do to rain: shares of cover, curve numbers and runoff."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from rasterio.windows import Window

from floodbook.io.columns import need_column
from floodbook.io.files import file_name
from floodbook.io.layers import FactorLayer, look_up
from floodbook.io.sources import Source
from floodbook.io.spelling import as_names, as_text, numbers
from floodbook.io.tables import read_table
from floodbook.io.units import CURVE_NUMBER
from floodbook.messages import FloodbookError, note

SHARE_METRES = 300
ASSUMED_GROUP = 3
GROUPS = ["A", "B", "C", "D"]


def cover_share(cover: FactorLayer, percents: Mapping[int, int], window: Window, cell_size: float) -> np.ndarray:
    """The mean of each class's percentage over the classified cells of a square around each cell."""
    reach = max(round(SHARE_METRES / cell_size / 2), 1)
    around = Window(window.col_off - reach, window.row_off - reach, window.width + 2 * reach, window.height + 2 * reach)
    values = look_up(cover.read(around), percents)
    totals, counts = (_square_sums(array, 2 * reach + 1) for array in (np.nan_to_num(values), ~np.isnan(values)))
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)


class CurveNumbers:
    """The curve number of each cell, from the user's table and, for classes that it lacks, the built-in legend."""

    def __init__(self, cover: FactorLayer, soil_group: FactorLayer | None, table: Source | None) -> None:
        self._cover, self._soil_group = cover, soil_group
        rows: dict[int, tuple] = {code: kind.curve_numbers for code, (_, kind) in cover.legend.items()}
        if table:
            given = _read_curve_numbers(table)
            names = {code: cover.labels.get(code, str(code)) for code in cover.codes}
            rows |= {code: given[str(code)] for code in cover.legend if str(code) in given}
            keys = {code: re.sub(r"^0+(?=\d+$)", "", name).casefold() for code, name in names.items()}
            rows |= {code: given[key] for code, key in keys.items() if key in given}
            if lacking := ", ".join(name for code, name in names.items() if code not in rows):
                raise FloodbookError(
                    f"{file_name(table)} has no curve numbers for the land-cover codes {lacking}. Add them."
                )
        self._columns = [{code: row[group] for code, row in rows.items()} for group in range(len(GROUPS))]
        if not soil_group:
            note("The study has no `soil_group`, so curve numbers assume group C, slow infiltration, everywhere.")

    def read(self, window: Window) -> np.ndarray:
        """Curve numbers over a window. A cell with no soil group counts as group C."""
        codes = self._cover.read(window)
        values = look_up(codes, self._columns[ASSUMED_GROUP - 1])
        if self._soil_group:
            groups = self._soil_group.read(window)
            for group, column in enumerate(self._columns, 1):
                values[groups == group] = look_up(codes[groups == group], column)
        return values


def effective_precipitation(storm_mm: np.ndarray | float, curve_number: np.ndarray) -> np.ndarray:
    """The runoff of a storm in mm, which is 0 until the ground has taken a fifth of its storage (USDA TR-55)."""
    storage = 25400 / curve_number - 254
    excess = np.maximum(storm_mm - 0.2 * storage, 0)
    return excess**2 / np.maximum(excess + storage, 1e-9)


def _read_curve_numbers(source: Source) -> dict[str, tuple]:
    """Each row's four numbers, by its code or class name in lower case."""
    table = read_table(source)
    code, *groups = (need_column(table, source, name) for name in ("code", *GROUPS))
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


def _square_sums(values: np.ndarray, side: int) -> np.ndarray:
    """The sum of whole numbers over each square that fits in the array; exact, so windows leave no seams."""
    sums = np.pad(values.astype(np.int64), (1, 0)).cumsum(axis=0).cumsum(axis=1)
    return sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
