"""The ground and the water along a river, and across it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from floodbook.grid import Grid, same_grid, square_cells, values_at
from floodbook.messages import FloodbookError
from floodbook.water.rises import layers_of

Rises = Mapping[float, xr.DataArray] | None

MOST_POINTS = 1500
WIDEST_M = 10_000
BEND_M = 250
"""A section is square to the river's course over this distance on either side, so that a small bend cannot turn it."""
CLEAR_M = 3
"""A section runs on past where the ground stands this far above its highest flood."""


def long_profile(surface: xr.Dataset, rivers: Any, rises: Rises = None) -> pd.DataFrame:
    """The ground and a flood's level along a river, going downstream.

    Parameters
    ----------
    surface : xarray.Dataset
        From `water_surface`.
    rivers : GeoDataFrame or LineString
        From `main_rivers`, or a line in the surface's CRS. Of several, the one with most flooding along it is taken.
    rises : dict of xarray.DataArray, optional
        Depths from `raise_flood`, by their metres.

    Returns
    -------
    pandas.DataFrame
        `distance_m`, `x`, `y`, `ground_m`, `water_level_m`, its standard `error_m`, the recorded `depth_m`, and each
        `depth_rise_<metres>_m`. Each row is the lowest cell close to the line. A DEM seldom holds a river's bed, so
        the ground there is usually the river's everyday surface.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> surface = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    >>> levels = fb.long_profile(surface, fb.main_rivers(dem)).water_level_m
    >>> bool(levels.iloc[0] > levels.iloc[-1])
    True
    """
    grid, line = Grid.of(surface), _required_course(surface, rivers)
    along, side = _stations(line, grid), square_cells(grid.cell_size)
    shifts = np.indices((2 * (side // 2) + 1,) * 2).reshape(2, -1).T - side // 2
    places = (_points(line, along)[:, None] + grid.transform.a * shifts).reshape(-1, 2)
    table = _read(surface, rises, places, along.repeat(len(shifts)))
    return table.sort_values(["distance_m", "ground_m"]).drop_duplicates("distance_m", ignore_index=True)


def cross_section(
    surface: xr.Dataset, rivers: Any, rises: Rises = None, *, at_m: float | None = None, width_m: float | None = None
) -> pd.DataFrame:
    """The ground and a flood's level across a river, from the left bank to the right as you look downstream.

    Parameters
    ----------
    surface, rivers, rises
        As for `long_profile`.
    at_m : float, optional
        Where to cut, as a `distance_m` of the long profile. By default, in the middle of the flooded length.
    width_m : float, optional
        The section's whole width. By default it runs to high ground on both sides, within 5 km of the river.

    Returns
    -------
    pandas.DataFrame
        The columns of `long_profile`, with `distance_m` measured from the river. Its `attrs` hold `at_m`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> surface = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    >>> fb.cross_section(surface, fb.main_rivers(dem), at_m=3000, width_m=1200).distance_m.tolist()
    [-600.0, -300.0, 0.0, 300.0, 600.0]
    """
    grid, line = Grid.of(surface), _required_course(surface, rivers)
    unit = grid.metres_per_unit
    if at_m is None:
        along = _along(surface, line)
        wet = along["distance_m"][along["depth_m"] > 0]
        at_m = float((wet if len(wet) else along["distance_m"]).quantile(0.5, "nearest"))
    if not 0 <= at_m <= line.length * unit or not (width_m is None or 0 < width_m < np.inf):
        raise FloodbookError(f"A section needs `at_m` from 0 to {line.length * unit:,.0f}, and a `width_m` over 0.")
    bend = max(BEND_M, 3 * grid.cell_size)
    above, centre, below = _points(line, np.clip([at_m - bend, at_m, at_m + bend], 0, None) / unit)
    heading = np.arctan2(*(below - above))
    half = int((width_m or WIDEST_M) / 2 / grid.cell_size + 1e-6)
    across = grid.transform.a * np.arange(-half, half + 1)
    table = _read(surface, rises, centre + np.outer(across, [np.cos(heading), -np.sin(heading)]), across)
    kept = table["ground_m"].notna()
    if width_m is None:
        high = table["distance_m"][table["ground_m"] > table["water_level_m"] + max(rises or [0]) + CLEAR_M]
        banks = np.nan_to_num([high[high < 0].max(), high[high > 0].min()], nan=WIDEST_M)
        margin = 0.1 * np.abs(banks).min() + 3 * grid.cell_size
        kept &= table["distance_m"].between(-abs(banks[0]) - margin, banks[1] + margin)
    table = table[kept.cummax() & kept[::-1].cummax()].reset_index(drop=True)
    table.attrs["at_m"] = at_m
    return table


def flooded_course(surface: xr.Dataset, rivers: Any) -> shapely.LineString | None:
    """The river with most flooding along it, cut to the area and running downstream; None if none crosses the area."""
    layers_of(surface)
    grid = Grid.of(surface)
    shapes = rivers.to_crs(grid.crs).geometry.to_numpy() if hasattr(rivers, "to_crs") else [rivers]
    if not all(isinstance(shape, shapely.LineString | shapely.MultiLineString) for shape in shapes):
        raise FloodbookError("A profile follows lines, such as those of fb.main_rivers(dem).")
    joined = shapely.line_merge(shapely.multilinestrings(shapely.get_parts(shapes))) if len(shapes) else None
    lines = shapely.get_parts(shapely.clip_by_rect(shapely.get_parts(joined), *grid.bounds))
    courses = [table for line in lines if len(table := _along(surface, line)) > 1]
    if not courses:
        return None
    best = max(courses, key=lambda table: ((table["depth_m"] > 0).sum(), len(table)))
    rising = np.cov(best["distance_m"], best["water_level_m"])[0, 1] > 0
    return shapely.LineString(best[["x", "y"]].to_numpy()[:: -1 if rising else 1])


def _required_course(surface: xr.Dataset, rivers: Any) -> shapely.LineString:
    if (line := flooded_course(surface, rivers)) is None:
        raise FloodbookError("None of these lines crosses the water surface's area. Check their CRS.")
    return line


def _stations(line: shapely.LineString, grid: Grid) -> np.ndarray:
    """Even distances along a line in its own units, about a cell apart."""
    return np.linspace(0, line.length, min(round(line.length / grid.transform.a) + 1, MOST_POINTS))


def _points(line: shapely.LineString, distances: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.line_interpolate_point(line, distances))


def _along(surface: xr.Dataset, line: shapely.LineString) -> pd.DataFrame:
    """The rows of those points on a line that lie in the area."""
    stations = _stations(line, Grid.of(surface))
    return _read(surface, None, _points(line, stations), stations).dropna()


def _read(surface: xr.Dataset, rises: Rises, places: np.ndarray, distances: np.ndarray) -> pd.DataFrame:
    """The table of some places, at distances in the CRS's units. It is NaN outside the area."""
    higher = {f"depth_rise_{metres:g}_m": depth for metres, depth in (rises or {}).items()}
    grid = same_grid(surface, *higher.values())
    rows, columns = grid.cells(*places.T)
    (inside,) = np.nonzero(grid.contains(rows, columns))
    found = values_at(surface.assign(higher), rows[inside], columns[inside]).set_index(inside)
    table = pd.DataFrame({"distance_m": distances * grid.metres_per_unit, "x": places[:, 0], "y": places[:, 1]})
    return table.assign(
        ground_m=found["water_level"] + found["freeboard"],
        water_level_m=found["water_level"],
        error_m=found["freeboard_error"],
        depth_m=found["recorded_depth"],
        **found[list(higher)],
    )
