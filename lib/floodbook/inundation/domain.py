"""The simulation's grid, and how rasters, rain, rivers and channels are put on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from floodbook._kernels.flow import OUTLET
from floodbook._kernels.inundation import COURANT
from floodbook.factors.area import level_sea, whole_dem
from floodbook.factors.routing import route
from floodbook.factors.weather import idw
from floodbook.grid import Grid, load, same_grid
from floodbook.inundation.problem import Channels, Inflow, Rain
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError, note

BYTES_PER_CELL = 52
"""For each cell of the DEM, with the rasters that are brought back to its grid."""
MOST_CELLS = 20_000_000
MOST_CELL_STEPS = 10**12
USUAL_SPEED = 7.0  # m/s: that of a wave in 5 m of water
WIDEST = 0.9  # of a cell
BARRIER_METRES = 1000
RAIN_MAP_SIDE = 48
TRIANGLE = 12 - np.abs(np.arange(24) - 11.5)
RAIN_SHAPES = {"uniform": np.ones(1), "triangular": TRIANGLE / TRIANGLE.sum()}

RANGES = {
    "hours": (1e-6, 2160, "hours"),
    "rain_hours": (1e-6, 100_000, "hours"),
    "rain_mm": (0, 5000, "mm"),
    "discharge": (0, 400_000, "m³/s"),
    "roughness": (0.005, 2, "s/m^⅓"),
    "channel_roughness": (0.005, 2, "s/m^⅓"),
    "edge_slope": (1e-12, 1, "m/m"),
    "stream_area_km2": (1e-12, math.inf, "km²"),
    "runs": (4, 1000, "simulations"),
    "flooded_m": (0, 5, "m"),
    "conductivity_mm_h": (0, math.inf, "mm/h"),
    "lateral_mm_h": (0, math.inf, "mm/h"),
    "suction_m": (0, 5, "m"),
    "thickness_m": (0, 50, "m"),
} | dict.fromkeys(["porosity", "saturation", "pervious"], (0, 1, "as a share"))
"""What each amount can be. Any other value is in other units, or a mistake."""


def check_amount(name: str, values: object) -> None:
    """Refuse a number, or any of an array's, that is out of the range of the last part of its dotted name."""
    low, high, unit = RANGES[name.rpartition(".")[2]]
    values = np.asarray(values)
    if (wrong := values[~((low <= values) & (values <= high))]).size:
        raise FloodbookError(
            f"The simulation's `{name}` {'holds' if values.ndim else 'is'} {wrong[0]:g}, but it runs from "
            f"{round(low, 3):g} to {high:,g} {unit}. Check its unit."
        )


def by_hour(name: str, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The hours and the amounts of a series over time."""
    check_amount(name, values)
    hours = values.index
    if not (len(hours) and hours.dtype.kind in "iuf" and hours.min() >= 0 and (np.diff(hours) > 0).all()):
        raise FloodbookError(f"The index of `{name}` must be hours from the simulation's start, rising.")
    return hours.to_numpy(float), values.to_numpy(float)


@dataclass(frozen=True)
class Place:
    """A square around a point on a river, in the grid's CRS."""

    x: float
    y: float
    width_m: float = 200


@dataclass(frozen=True, kw_only=True)
class Gauge(Place):
    """Where a hydrograph is recorded."""

    observed: pd.Series | None = None


@dataclass(frozen=True, kw_only=True)
class River(Place):
    """Where water enters from outside."""

    discharge: float | pd.Series
    closed_m: float | None = None


def simulation_step(grid: Grid, cell_size: float | None, hours: float) -> int:
    """How many of the grid's cells lie along one of the simulation's. Too many cells or `hours` in all are refused."""

    def size(step: int) -> tuple[int, float]:
        cells = math.prod(grid.coarser(step).shape)
        return cells, cells * hours * 3600 * USUAL_SPEED / (COURANT * step * grid.cell_size)

    enough = step = min(max(round((cell_size or 0) / grid.cell_size), 1), max(grid.shape))
    while (needed := size(enough))[0] > MOST_CELLS or needed[1] > MOST_CELL_STEPS:
        enough += 1
    if enough > step:
        cells, work = size(step)
        raise FloodbookError(
            f"The simulation is too large: {cells:,} cells (the limit is {MOST_CELLS:,}) and about {work:.1e} cell "
            f"updates (the limit is {MOST_CELL_STEPS:.0e}). Set the simulation's `cell_size` to "
            f"{math.ceil(enough * grid.cell_size)} or more; fewer `hours` or calibration `runs` also cut the updates."
        )
    return step


class Domain:
    """The whole DEM on the simulation's grid, and the way to and from the DEM's own."""

    def __init__(self, dem: xr.DataArray, area: xr.DataArray | None, cell_size: float | None, hours: float) -> None:
        self.dem, self.fine = dem, same_grid(dem, area)
        self.step = simulation_step(self.fine, cell_size, hours)
        self.grid = self.fine.coarser(self.step)
        if self.step > 1 or (cell_size and not math.isclose(cell_size, self.fine.cell_size, rel_tol=0.01)):
            note(
                f"The flood is simulated on cells of {self.grid.cell_size:.4g} m, the nearest multiple of the "
                f"analysis grid's {self.fine.cell_size:.4g} m to the simulation's `cell_size`. Finer detail is lost."
            )
        if (needed := dem.size * BYTES_PER_CELL) > memory_bytes():
            raise FloodbookError(
                f"The simulation holds the whole DEM, and needs about {needed / 1e9:,.0f} GB for {self.fine}. This "
                f"machine has {memory_bytes() / 1e9:,.0f} GB. Clip the DEM, or read it with a larger cell size."
            )
        whole, own = whole_dem(dem)
        heights, own = whole.to_numpy(), own if own is None else np.asarray(own)
        if "sea" in dem.attrs and (sea := level_sea(heights)) is not None:
            heights = np.where(np.asarray(sea), np.float32(np.nan), heights)  # so that the shore is an edge
        self.area = (~np.isnan(heights) if own is None else own) & (True if area is None else self.read(area) == 1)
        if not self.area.any():
            raise FloodbookError("No cell of the DEM has a height inside `area`. Check that they overlap.")
        self.ground = self.mean(heights)

    def read(self, raster: xr.DataArray) -> np.ndarray:
        """The values of a raster on the DEM's grid."""
        same_grid(self.dem, raster)
        return load(raster).to_numpy()

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of the DEM's grid's values within each cell."""
        for axis, length in enumerate(values.shape):
            values = np.add.reduceat(values, np.arange(0, length, self.step), axis)
        return values

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of those that are not NaN."""
        if self.step == 1:
            return values
        counts = self.total(~np.isnan(values))
        return (self.total(np.nan_to_num(values)) / np.where(counts, counts, np.nan)).astype(np.float32)

    def amounts(self, name: str, given: float | xr.DataArray) -> np.ndarray | float:
        """A number as it is, or a raster's mean in each cell. Its gaps take its mean over the DEM."""
        if not isinstance(given, xr.DataArray):
            check_amount(name, given)
            return float(given)
        values = self.read(given)
        check_amount(name, values[~np.isnan(values)].round(5))
        values, land, label = self.mean(values), ~np.isnan(self.ground), given.name or name
        gaps = np.isnan(values[land]).mean()
        if gaps == 1:
            raise FloodbookError(f"'{label}' has no value on the DEM. Check its `crs` and `nodata`.")
        if gaps:
            note(f"'{label}' has no value on {gaps:.1%} of the DEM, where the simulation takes its mean as `{name}`.")
        return np.nan_to_num(values, nan=np.nanmean(values[land]))

    def raster(self, values: np.ndarray, name: str, label: str, unit: str) -> xr.DataArray:
        """The simulation's values on the DEM's grid, with NaN outside the area."""
        repeated = values[np.ix_(*(np.arange(length) // self.step for length in self.fine.shape))]
        attrs = {"long_name": label, "units": unit, "direction": "rising" if unit == "m" else "", "simulated": 1}
        return self.fine.raster(np.where(self.area, repeated, np.nan), name, attrs)

    def square(self, place: Place, name: str) -> tuple[slice, slice]:
        """The rows and columns of a place."""
        reach = int(place.width_m / 2 / self.grid.cell_size)
        rows, columns = (
            slice(*np.clip([index - reach, index + reach + 1], 0, length).tolist())
            for index, length in zip(self.grid.cells(place.x, place.y), self.grid.shape, strict=True)
        )
        if np.isnan(self.ground[rows, columns]).all():
            raise FloodbookError(
                f"The simulation's `{name}` lies off the DEM, at {place.x:.9g}, {place.y:.9g} on a grid of "
                f"{self.fine}. Check its CRS, and that x is the easting or longitude."
            )
        return rows, columns

    def rain(self, given: float | xr.DataArray | pd.Series | Rain, hours: float, shape: str) -> Rain:
        """Measured rain as it is, or a design storm of this depth, duration and shape."""
        if isinstance(given, Rain):
            return given
        if isinstance(given, pd.Series):
            return measured_rain(*by_hour("rain_mm", given))
        depth, shares = self.amounts("rain_mm", given), RAIN_SHAPES[shape]
        return Rain(np.linspace(0, hours, len(shares) + 1), shares, depth)

    def inflows(self, rivers: Mapping[str, River]) -> tuple[tuple[Inflow, ...], np.ndarray]:
        """The rivers, each shared among its square's lowest cells, and the mask around them whose edges are closed."""
        grid, inflows, walls = self.grid, [], np.zeros(self.grid.shape, bool)
        rows, columns = np.indices(grid.shape, sparse=True)
        for name, river in rivers.items():
            square = self.square(river, f"inflows.{name}")
            heights = self.ground[square]
            low_rows, low_columns = np.nonzero(heights <= np.nanquantile(heights, 0.25))
            low_rows, low_columns = low_rows + square[0].start, low_columns + square[1].start
            hydrograph = by_hour(f"inflows.{name}.discharge", pd.Series(river.discharge))
            inflows.append(Inflow(low_rows * grid.width + low_columns, *hydrograph))
            reach = max(grid.shape) / 5 if river.closed_m is None else river.closed_m / grid.cell_size
            walls |= np.hypot(rows - low_rows.mean(), columns - low_columns.mean()) < reach
        return tuple(inflows), walls

    def channels(self, stream_area_km2: float, roughness: float) -> Channels:
        """A channel along each stream of the DEM, sized from its upslope area as in the Vietnam study."""
        grid, flow = self.grid, route(self.ground, self.grid.cell_size)
        upslope = np.asarray(flow.upslope)
        streams = (upslope >= flow.cells_in(stream_area_km2)) & ~np.isnan(self.ground)
        cells = np.flatnonzero(streams)
        directions, area_km2 = np.asarray(flow.directions).flat[cells], upslope.flat[cells] * grid.cell_km2
        below = cells + np.append(flow.steps, 0)[directions]
        receivers = np.where((directions < OUTLET) & streams.flat[below], below, -1)
        width = np.minimum(5 * area_km2**0.35, WIDEST * grid.cell_size)
        following = np.where(receivers < 0, np.arange(len(cells)), np.searchsorted(cells, receivers))
        ground = self.ground.flat[cells]
        bed = cut_barriers(ground - 0.95 * area_km2**0.2, following, round(BARRIER_METRES / grid.cell_size))
        return Channels(cells, receivers, width, ground - bed, roughness)


def cut_barriers(bed: np.ndarray, following: np.ndarray, reach: int) -> np.ndarray:
    """Lower each bed that has lower ones within `reach` cells both upstream and downstream, to the higher of those.

    So a stream passes an embankment, or a gorge that the DEM blurs, while a quarry digs no trench below itself.
    """
    upstream, downstream = bed.copy(), bed
    for _ in range(reach):
        np.minimum.at(upstream, following, upstream.copy())
        downstream = np.minimum(bed, downstream[following])
    return np.maximum(upstream, downstream)


def measured_rain(hours: np.ndarray, depths_mm: np.ndarray) -> Rain:
    """Rain from the hour at which each period ends, and its depth or its map of depths."""
    if depths_mm[hours == 0].any():
        raise FloodbookError("`rain_mm` has rain at hour 0. Give the hour at which each period ends.")
    return Rain(np.append(0.0, hours[hours > 0]), depths_mm[hours > 0])


def rain_between_stations(
    depths_mm: pd.DataFrame, points: np.ndarray, grid: Grid, neighbours: int, power: float
) -> Rain:
    """Rain by inverse distance from the stations that have a value in each period.

    `depths_mm` has a row for each period's last hour, and a column for each of the `points`, which are rows of x and y.
    """
    spans = (np.arange(RAIN_MAP_SIDE) + 0.5) / RAIN_MAP_SIDE
    lattice = np.meshgrid(spans * grid.height - 0.5, spans * grid.width - 0.5, indexing="ij")
    targets = np.stack(grid.centres(*lattice), axis=-1).reshape(-1, 2)
    rows = depths_mm.to_numpy(float)
    maps = [
        idw(points[known], row[known], targets, neighbours, power)
        for row, known in zip(rows, ~np.isnan(rows), strict=True)
    ]
    return measured_rain(depths_mm.index.to_numpy(float), np.reshape(maps, (-1, RAIN_MAP_SIDE, RAIN_MAP_SIDE)))
