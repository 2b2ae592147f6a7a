"""Factors from weather stations: climate indices, and interpolation by inverse distance (Shepard 1968)."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numba import njit
from rasterio.windows import Window
from scipy.spatial import KDTree

from floodbook.grid import Grid
from floodbook.io.files import file_name, listing
from floodbook.io.sources import Stations
from floodbook.io.stations import read_daily, read_stations
from floodbook.messages import FloodbookError, note

if TYPE_CHECKING:
    from floodbook.factors.landscape import Landscape

LEAST_DAYS = 15
"""A station needs this many records, over all its years, in each month that an index covers."""
MONTH_DAYS = pd.Series([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], index=range(1, 13))

RUN = 32


@dataclass(frozen=True)
class Index:
    """A yearly total or mean of what each day adds, from the first of `columns` that the records have."""

    columns: tuple[str, ...]
    of_day: Callable[[pd.Series], pd.Series] = lambda values: values
    months: tuple[int, ...] = tuple(range(1, 13))
    mean: bool = False


INDICES = {
    "precipitation": Index(("precipitation",)),
    "temperature": Index(("temperature",), mean=True),
    "snow": Index(("snow",)),
    "days_rain_10mm": Index(("rain", "precipitation"), lambda rain: rain > 10),
    "days_rain_25mm": Index(("rain", "precipitation"), lambda rain: rain > 25),
    "days_frost": Index(("minimum_temperature",), lambda minimum: minimum < -10),
    "days_deep_snow": Index(("snow_depth",), lambda depth: depth > 50),
    "days_spring_thaw": Index(("minimum_temperature",), lambda minimum: minimum > 0, months=(3, 4, 5)),
}


def climate_indices(daily: pd.DataFrame) -> pd.DataFrame:
    """The indices that the records allow, by station; NaN where a station's record is too thin.

    Each calendar month is averaged over the days on record before the months are put together, so gaps and
    incomplete years bias nothing. Rain and precipitation are in mm, snow in cm and temperatures in °C.
    """
    table = pd.DataFrame(index=pd.Index(daily["station"].unique(), name="station"))
    for name, index in INDICES.items():
        column = next((column for column in index.columns if column in daily and daily[column].notna().any()), None)
        if column:
            table[name] = _yearly(daily.dropna(subset=column), column, index)
    return table.dropna(axis="columns", how="all")


def _yearly(daily: pd.DataFrame, column: str, index: Index) -> pd.Series:
    by_month = index.of_day(daily[column]).astype(float).groupby([daily["station"], daily["date"].dt.month])
    means = by_month.mean().where(by_month.size() >= LEAST_DAYS, np.nan).unstack().reindex(columns=index.months)
    days = MONTH_DAYS[list(index.months)]
    return (means * days).sum(axis="columns", skipna=False) / (days.sum() if index.mean else 1)


def idw(points: np.ndarray, values: np.ndarray, targets: np.ndarray, neighbours: int, power: float) -> np.ndarray:
    """Float32 estimates at `targets` from the `neighbours` nearest `points`; both are rows of x and y.

    Targets that follow one another should lie together, as a grid's cells do: each run of them shares one search.
    """
    return _estimate(points, values, targets, min(neighbours, len(points)), power, leave_out=False)


def leave_one_out(points: np.ndarray, values: np.ndarray, neighbours: int, power: float) -> np.ndarray:
    """The estimate at each of two or more points from the others."""
    return _estimate(points, values, points, min(neighbours, len(points) - 1), power, leave_out=True)


def _estimate(
    points: np.ndarray, values: np.ndarray, targets: np.ndarray, neighbours: int, power: float, leave_out: bool
) -> np.ndarray:
    points, values, targets = (np.array(array, np.float64, order="C") for array in (points, values, targets))
    if not len(targets):
        return np.empty(0, np.float32)
    run, tree = 1 if leave_out else RUN, KDTree(points)
    starts = np.arange(0, len(targets), run)
    low, high = np.minimum.reduceat(targets, starts), np.maximum.reduceat(targets, starts)
    centres = (low + high) / 2
    reach = tree.query(centres, [neighbours + leave_out])[0][:, 0] + np.hypot(*(high - low).T)
    found = tree.query_ball_point(centres, reach * (1 + 1e-9))
    candidates = np.fromiter(itertools.chain.from_iterable(found), np.int64)
    bounds = np.cumsum([0, *map(len, found)])
    return _weigh(points, values, targets, candidates, bounds, run, neighbours, float(power), leave_out)


@njit(cache=True, nogil=True, error_model="numpy")
def _weigh(
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    candidates: np.ndarray,
    bounds: np.ndarray,
    run: int,
    neighbours: int,
    power: float,
    leave_out: bool,
) -> np.ndarray:
    estimates, squares = np.empty(len(targets), np.float32), np.empty(len(points))
    for target in range(len(targets)):
        # The run's nearest points are kept at the front of its candidates, in order, for the next target.
        first = bounds[target // run]
        for index in range(bounds[target // run + 1] - first):
            point = candidates[first + index]
            square = (points[point, 0] - targets[target, 0]) ** 2 + (points[point, 1] - targets[target, 1]) ** 2
            square = np.inf if leave_out and point == target else square
            place = index
            while place > 0:
                before = min(place, neighbours) - 1
                if square > squares[before] or (square == squares[before] and point > candidates[first + before]):
                    break
                squares[place], candidates[first + place] = squares[before], candidates[first + before]
                place = before
            squares[place], candidates[first + place] = square, point
        total = weights = 0.0
        for index in range(neighbours):
            ratio = squares[0] / squares[index] if squares[index] > 0 else 1.0
            weight = ratio if power == 2 else ratio ** (power / 2)
            total += weight * values[candidates[first + index]]
            weights += weight
        estimates[target] = total / weights
    return estimates


class Weather:
    """A study's stations, with their fields and the indices of their daily records."""

    def __init__(self, stations: Stations, grid: Grid, storms: Collection[str] = ()) -> None:
        self._settings, self._grid = stations, grid
        self.table = read_stations(stations, grid, storms)
        self.units: dict[str, str] = self.table.attrs["units"]
        self.names = list(stations.fields)
        if stations.daily:
            daily = read_daily(stations, self.table["station"])
            indices = climate_indices(daily).drop(columns=self.names, errors="ignore")
            self.table = self.table.join(self._match(indices, file_name(stations.daily)), on="station")
            self.names += list(indices)

    def read(self, name: str, window: Window) -> np.ndarray:
        """One field over a window, by inverse distance."""
        part = self._grid.part(window)
        targets = np.stack(part.centres(*np.indices(part.shape)), axis=-1).reshape(-1, 2)
        return idw(*self._known(name), targets, self._settings.neighbours, self._settings.power).reshape(part.shape)

    def errors(self, name: str) -> dict[str, float]:
        """How well each station is estimated from the others, in the field's unit."""
        points, values = self._known(name)
        misses = np.array([np.nan])
        if len(values) > 1:
            misses = leave_one_out(points, values, self._settings.neighbours, self._settings.power) - values
        sizes = {"bias": misses.mean(), "mae": np.abs(misses).mean(), "rmse": np.sqrt(np.mean(misses**2))}
        return {"stations": len(values), "mean": values.mean(), "deviation": values.std(), **sizes}

    def _known(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        known = self.table.dropna(subset=name)
        return known[["x", "y"]].to_numpy(float), known[name].to_numpy(float)

    def _match(self, indices: pd.DataFrame, daily: str) -> pd.DataFrame:
        located = indices.index.isin(self.table["station"])
        if indices[located].isna().all().any():
            raise FloodbookError(
                f"No station with a full year of records in {daily} is in {file_name(self._settings)}. "
                "Give stations the same names in both."
            )
        skipped = indices.index[~located | indices.isna().any(axis="columns")]
        if len(skipped):
            note(
                f"{len(skipped)} stations of the daily records ({listing(skipped)}) are left out of "
                f"some climate indices: they have no position, or under {LEAST_DAYS} days on record in some month."
            )
        return indices


def station_errors(landscape: "Landscape") -> pd.DataFrame:
    """Each station field's leave-one-out error beside its mean and standard deviation; empty without stations."""
    names = landscape.weather.names if landscape.study.stations else []
    rows = [{"factor": name, **landscape.weather.errors(name)} for name in names]
    return pd.DataFrame(rows, columns=["factor", "stations", "mean", "deviation", "bias", "mae", "rmse"])
