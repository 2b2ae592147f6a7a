"""Depths and high-water marks at points: which column holds them, in which unit, and which of them count."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.windows import Window

from floodbook.grid import Grid, values_at
from floodbook.io.columns import as_names, need_column
from floodbook.io.coordinates import cells
from floodbook.io.files import file_name, listing
from floodbook.io.labels import label_rows, words_of
from floodbook.io.measurements import read_column
from floodbook.io.sources import Inventory
from floodbook.io.tables import read_points
from floodbook.io.units import ANY, DEPTH, heading_unit
from floodbook.io.vectors import holds_shapes, place_shapes, read_features
from floodbook.messages import FloodbookError, collected

# Headings are matched as words, without their unit.
_OF = r"((max|maximum|peak|high|measured|observed|flood|inundation|water|hwm) ?)"
HEADINGS = {
    "depth": rf"{_OF}*depth( max| of (flood|water))?|height above (gnd|ground)",
    "level": rf"{_OF}*(wsel?|wsel?ev)|{_OF}*(flood|water|hwm) ?(surface ?)?(elev|elevation|level|height)|hwm",
}
SURELY_LEVEL = r"wse|elev|surface"
"""Other levels may be measured from the ground, as a "water level" of 1.5 m often is."""
LIKELY = r"dept|\bwse|\bhwm\b|(flood|water) ?(level|height|mark|surface)"
EVENT = r"(flood )?(event( name| id)?|year)"

USUAL, SHALLOW, POSSIBLE = (-0.5, 20), 5, (-5, 30)
"""In metres above the DEM: where the median mark lies, the most that the lowest tenth reach, and where any can lie."""
NEAR_M, NEIGHBOURS, LOWER_M = 1000, 16, 0.2


class Reading(NamedTuple):
    """Depths in metres on the grid, and where they came from."""

    depths: Any
    origin: str


def stated_kind(inventory: Inventory) -> str:
    """What the settings say that the values are: "depth", "level" or ""."""
    return "depth" if inventory.depth else "level" if inventory.level else ""


def metres_per(unit: str) -> float:
    """The size of a unit of length, or 0 for any other text."""
    return (DEPTH.conversion(unit) or (0,))[0]


def misfit(depths: np.ndarray, kind: str) -> str:
    """Why these heights above the DEM are not a flood's, or "". Some part of every flood is shallow."""
    low, usual = np.quantile(depths, [0.1, 0.5], method="lower")
    if USUAL[0] <= usual <= USUAL[1] and (low <= SHALLOW or kind == "depth"):
        return ""
    fix = "Check `units`" + ", and that they are in the DEM's vertical datum" * (kind == "level")
    return f"lie about {abs(usual):,.1f} m {'above' if usual > 0 else 'under'} the DEM. {fix}."


def read_marks(inventory: Inventory, dem: xr.DataArray, lakes: np.ndarray) -> Reading | str:
    """The depths at an inventory's points; else why they are in doubt, or "" if it plainly has none."""
    grid, name = Grid.of(dem), file_name(inventory)
    table, x, y = _read_rows(inventory, grid)
    if np.isnan(x).all():
        why = f"{name} holds only polygons, which are not measurements. Remove `depth`, `level` and `units`."
        return why if stated_kind(inventory) else ""
    if not (headings := _headings(table, inventory)):
        likely = [column for column in table if re.search(LIKELY, words_of(column))]
        return f"If {listing(likely)} holds depths or water levels, name it in `depth` or `level`." * bool(likely)
    with collected(any_thread=False):  # `read_inventory` says which column is the label
        others = table if inventory.field or inventory.where else table.drop(columns=list(headings))
        flooded = label_rows(others, inventory, are_points=not np.isnan(x).any()) == 1
    rows, columns = grid.cells(x, y)
    used, ground = flooded & grid.contains(rows, columns), np.full(len(table), np.nan)
    used[used] = ~lakes[rows[used], columns[used]]
    ground[used] = values_at(dem.rename("ground"), rows[used], columns[used])["ground"]

    settled, doubts = {}, []
    for heading, kind in headings.items():
        try:
            settled[heading] = _in_metres(table[heading], kind, ground, inventory)
        except FloodbookError as error:
            doubts.append(str(error))
    if not settled:
        return " ".join(doubts)
    heading, *rivals = settled
    kind, (depths, unit) = headings[heading], settled[heading]
    if kind in map(headings.get, rivals):
        return f"Several columns of {name} may hold {kind}s: {listing(settled)}. Choose one, as in `{kind}: {heading}`."

    marks = pd.DataFrame({"row": rows, "column": columns, "depth": depths, "level": ground + depths})
    marks["event"] = _events(table, inventory)
    marks = marks[marks.depth.notna()]
    possible = marks[marks.depth.between(*POSSIBLE)]
    kept = possible[~possible.event.isin(_lower_events(possible, grid.cell_size))]
    left = {"too far from the ground": len(marks) - len(possible), "of lower floods": len(possible) - len(kept)}
    origin = (
        f"{len(kept):,} {kind}s from the column {heading} of {name}, read in {unit}"
        + " and in the DEM's datum" * (kind == "level")
        + f" (typically {kept.depth.median():.2f} m above the ground)"
        + "".join(f", and leaves out {count:,} {why}" for why, count in left.items() if count)
    )
    highest = kept.groupby(["row", "column"], as_index=False).depth.max()

    def read(window: Window) -> np.ndarray:
        part, down, across = grid.part(window), highest.row - window.row_off, highest.column - window.col_off
        values, own = np.full(part.shape, np.nan), part.contains(down.to_numpy(), across.to_numpy())
        values[down[own], across[own]] = highest.depth[own].replace(0, 0.001)  # a mark at the very shore is not dry
        return values

    return Reading(cells(read, grid), origin)


def _read_rows(inventory: Inventory, grid: Grid) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The columns, and the x and y of each row that is a point."""
    with collected(any_thread=False):  # `read_inventory` says what is dropped and assumed
        if holds_shapes(inventory):
            placed = place_shapes(read_features(inventory, grid), inventory, grid).reset_index(drop=True)
            shapes = placed.geometry.to_numpy()
            return placed.drop(columns="geometry"), shapely.get_x(shapes), shapely.get_y(shapes)
        points = read_points(inventory, grid)
    return points.drop(columns=["x", "y"]), points.x.to_numpy(), points.y.to_numpy()


def _unit_of(heading: str) -> str:
    return heading_unit(str(heading), DEPTH) or heading_unit(words_of(heading), DEPTH)


def _headings(table: pd.DataFrame, inventory: Inventory) -> dict[str, str]:
    """The kind of each column that may hold the measurements. Depths come first, since they need no datum."""
    stated = stated_kind(inventory)
    if isinstance(given := inventory.depth or inventory.level, str):
        return {need_column(table, inventory, given): stated}
    stems = {own: re.sub(rf"( in)? {words_of(_unit_of(own))}$", "", words_of(own)) for own in table}
    if any(stem.startswith("hwm") for stem in stems.values()):  # elsewhere, `elev_ft` is the ground's height
        stems = {own: re.sub("^elev", "water elev", stem) for own, stem in stems.items()}
    kinds = [stated] if stated else [kind for kind in HEADINGS if getattr(inventory, kind) is None]
    return {own: kind for kind in kinds for own, stem in stems.items() if re.fullmatch(HEADINGS[kind], stem)}


def _in_metres(column: pd.Series, kind: str, ground: np.ndarray, inventory: Inventory) -> tuple[np.ndarray, str]:
    """A column as heights above the ground, and its unit. The DEM can show the unit of levels, but not of depths."""
    heading, what = str(column.name), f"The column {column.name} of {file_name(inventory)}"
    own = _unit_of(heading)
    if inventory.units and metres_per(own) not in (0, metres_per(inventory.units)):
        raise FloodbookError(f"{what} is headed {own}, but `units` says {inventory.units}. Correct one of them.")
    values = read_column(column, inventory, replace(ANY, zero_is_plain=True), "").to_numpy()
    values = np.where(np.isnan(ground) | (values == 0) | ((values < 0) & (kind == "depth")), np.nan, values)
    known = ~np.isnan(values)
    if not known.any():
        raise FloodbookError(f"{what} has no value but 0 at any flooded point on the DEM.")
    units = [inventory.units or own] if inventory.units or own else ["m", "ft"]
    readings = {unit: values * metres_per(unit) - ground * (kind == "level") for unit in units if metres_per(unit)}
    faults = {unit: misfit(depths[known], kind) for unit, depths in readings.items()}
    fitting = [unit for unit, fault in faults.items() if not fault]
    if not readings or len(fitting) > 1 or (kind == "depth" and len(units) > 1):
        raise FloodbookError(f"{what} does not show its unit. Give it, as in `units: m`.")
    other = f" If they are measured from the ground, set `depth: {heading}`." * (kind == "level")
    if not fitting:
        raise FloodbookError(f"{what} does not fit: as {kind}s in {units[0]}, its values {faults[units[0]]}{other}")
    unit, sure = fitting[0], kind == "depth" or inventory.level or re.search(SURELY_LEVEL, words_of(heading))
    if not sure and np.nanmedian(values) * metres_per(unit) < USUAL[1]:
        raise FloodbookError(f"{what} may hold levels in the DEM's datum; if so, set `level: {heading}`.{other}")
    return readings[unit], unit


def _events(table: pd.DataFrame, inventory: Inventory) -> np.ndarray:
    """A code for each row's flood, or -1."""
    named = inventory.event or next((own for own in table if re.fullmatch(EVENT, words_of(own))), None)
    if named is None:
        return np.full(len(table), -1)
    return pd.factorize(as_names(table[need_column(table, inventory, named)]).str.casefold())[0]


def _lower_events(marks: pd.DataFrame, cell_size: float) -> list[int]:
    """The events whose marks stand lower than another's where the two meet. They would drag the surface down."""
    from scipy.spatial import KDTree

    marks = marks[marks.event >= 0]
    if marks.event.nunique() < 2:
        return []
    places, event, level = marks[["row", "column"]] * cell_size, marks.event.to_numpy(), marks.level.to_numpy()
    distances, near = KDTree(places).query(places, NEIGHBOURS, distance_upper_bound=NEAR_M)
    met = np.isfinite(distances)
    pairs = np.array([np.nonzero(met)[0], near[met]])
    own, other = np.hstack([pairs, pairs[::-1]])
    gaps = pd.Series(level[own] - level[other]).groupby([event[own], event[other]]).median()
    worst = gaps.groupby(level=0).min()
    return worst.index[worst < worst.max() - LOWER_M].tolist()
