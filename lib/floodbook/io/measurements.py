"""Measurements from a raster or a table's column: in their quantity's unit, in its range, and without fills."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook.grid import Grid
from floodbook.io import gaps
from floodbook.io.columns import plain
from floodbook.io.files import file_name
from floodbook.io.rasters import Raster
from floodbook.io.sources import Source
from floodbook.io.spelling import numbers
from floodbook.io.units import POPULATION, Quantity, heading_unit
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, suggest

DENSEST_KM2 = 100_000


def open_measurements(source: Source, quantity: Quantity, grid: Grid, valid: np.ndarray | None = None) -> Raster:
    """A raster whose values around the grid have been checked, and whose fills read as NaN.

    A 0 that looks like a fill counts as one if it keeps to the rim of the `valid` cells, and is refused among them.
    """
    raster = Raster(source, quantity)
    sample = raster.sample(raster.around(grid))
    fills = raster_fills(raster, sample)
    sample = without(sample, fills, raster.quantity)
    if source.nodata is None and _is_zero_a_fill(sample, raster.quantity):
        if valid is not None and has_zeros_within(raster, grid, valid):
            raise gaps.doubtful(0, sample, raster.name)
        gaps.note_fills(np.zeros(1), raster.name)
        fills = np.append(fills, np.float32(0))
    if not raster.unit:
        gaps.check_usual(sample, raster.quantity, raster.name, raster.unit_setting)
    raster.clean_with(lambda values: without(values, fills, raster.quantity))
    return raster


def open_population(source: Source, grid: Grid) -> Raster:
    """People in each pixel. Counts that would outdo the densest cities are suspected of being people per km²."""
    frame = Raster(source)
    km2 = float(np.median(frame.pixel_km2(frame.around(grid))))
    return open_measurements(source, replace(POPULATION, usual=(0, max(DENSEST_KM2 * km2, 50))), grid)


def raster_fills(raster: Raster, sample: np.ndarray) -> np.ndarray:
    """The values that mean no data, as a sample shows. A file that names its nodata has no possible value taken."""
    quantity = raster.quantity
    fills = gaps.find_fills(sample, raster.unpack(gaps.PIXEL_CODES), quantity, raster.name, raster.unit_setting)
    if all(band.fills for band in raster.bands):
        negative = raster.unpack(code for code in gaps.PIXEL_CODES if code < -128)
        possible = ~quantity.impossible(fills) & ~(np.isin(fills, negative) & (quantity.low < 0))
        unsure = fills[possible & np.isin(fills, sample)]
        if len(unsure) and quantity.high == np.inf and raster.source.nodata is None:
            raise gaps.doubtful(unsure[0], sample, raster.name)
        fills = fills[~possible]
    gaps.note_fills(np.setdiff1d(fills[np.isin(fills, sample)], raster.unpack(gaps.FILL_VALUES)), raster.name)
    return fills


def without(values: np.ndarray, fills: np.ndarray, quantity: Quantity) -> np.ndarray:
    """A copy of the values, with NaN for fills and for all that is out of range."""
    missing = quantity.impossible(values) | np.isin(values, fills[~quantity.impossible(fills)])
    return np.where(missing, np.nan, np.clip(values, quantity.low, quantity.high))


def has_zeros_within(raster: Raster, grid: Grid, valid: np.ndarray) -> bool:
    """Whether 0 lies on the valid cells, other than on their rim, which a clipped raster never quite meets."""
    from scipy import ndimage

    pixels = raster.pixel_km2(raster.around(grid))
    reach = max(2, round(1.5 * np.sqrt(np.median(pixels) / grid.cell_km2)))
    zeros = Warped(raster, grid, "nearest").read_all(bool, lambda values: values == 0)
    return bool((zeros & ndimage.minimum_filter(valid, 2 * reach + 1, mode="nearest")).any())


def given_units(table: pd.DataFrame, source: Source, names: Iterable[str]) -> dict[str, str]:
    """The source's `units` by `plain` name, with one for every column under "". It may use headings or these names."""
    given, known = dict(source).get("units") or {}, [*table, *names]
    if isinstance(given, str):
        return {"": given}
    for key in given:
        if plain(key) not in map(plain, known):
            raise FloodbookError(
                f"The `units` of {file_name(source)} name '{key}', which it lacks. {suggest(key, known)}"
            )
    return {plain(key): unit for key, unit in given.items()}


def column_unit(heading: str, name: str, given: dict[str, str], quantity: Quantity) -> str:
    """A column's unit: as given under its heading or its name, or as given for all, or as its heading says."""
    return given.get(plain(heading)) or given.get(plain(name)) or given.get("") or heading_unit(heading, quantity)


def read_column(column: pd.Series, source: Source, quantity: Quantity, unit: str, setting: str = "") -> pd.Series:
    """A column that is in `unit` ("" if none is stated) as float64 in the quantity's unit, with NaN for gaps."""
    what, setting = f"'{column.name}' of {file_name(source)}", setting or f"units: {{{column.name}: UNIT}}"
    quantity, stored = quantity.as_stated(unit), numbers(column, source)
    scale, offset, _ = quantity.need_conversion(unit, what, setting)
    values = stored.mask((stored == source.nodata) | np.isinf(stored)).to_numpy() * scale + offset
    fills = gaps.find_fills(values, np.array(gaps.CODES) * scale + offset, quantity, what, setting)
    gaps.note_fills(np.setdiff1d(stored[np.isin(values, fills)], gaps.FILL_VALUES), what)
    values = without(values, fills, quantity)
    if source.nodata is None and gaps.zero_stands_apart(values, quantity):
        raise gaps.doubtful(0, values, what)
    if not unit:
        gaps.check_usual(values, quantity, what, setting)
    return pd.Series(values, column.index, name=column.name)


def _is_zero_a_fill(sample: np.ndarray, quantity: Quantity) -> bool:
    """An amount is often 0 over wide ground. What can be negative, such as temperature or NDVI, never is."""
    signed = -np.inf < quantity.low < 0 and not quantity.zero_is_plain and (np.abs(sample) > 0).any()
    return gaps.zero_stands_apart(sample, quantity) or bool(signed and gaps.zero_fills_edge(sample))
