"""Factors from weather stations: climate indices, and interpolation by inverse distance (Shepard 1968)."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from rasterio.windows import Window
from scipy.spatial import KDTree

from floodbook._kernels.nearest import weigh
from floodbook.catalogue import Factor
from floodbook.factors.area import Area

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


def station_factors(
    stations: pd.DataFrame, like: xr.DataArray, names: Iterable[str], neighbours: int = 8, power: float = 2
) -> xr.Dataset:
    """Spread stations' values over an area by inverse distance.

    Parameters
    ----------
    stations : pandas.DataFrame
        `x` and `y` in the CRS of `like`, and a column for each field, with NaN for gaps. Its `attrs` may give the
        fields' `units`, by name, and list those that are `simulated`.
    like : xarray.DataArray
        A raster on the grid. The results are NaN where it is NaN or False.
    names : list of str
        The fields to spread.
    neighbours : int
        How many of the nearest stations a cell uses.
    power : float
        The power of distance in the weights.

    Returns
    -------
    xarray.Dataset
        A raster for each field.
    """
    area, rasters = Area(like), {}

    def read(points: np.ndarray, values: np.ndarray, window: Window) -> np.ndarray:
        part = area.grid.part(window)
        targets = np.stack(part.centres(*np.indices(part.shape)), axis=-1).reshape(-1, 2)
        return idw(points, values, targets, neighbours, power).reshape(part.shape)

    for name in names:
        factor, unit = Factor.named(name), stations.attrs.get("units", {}).get(name)
        factor = replace(factor, unit=unit or factor.unit, simulated=name in stations.attrs.get("simulated", ()))
        rasters[name] = area.raster(partial(read, *_known(stations, name)), factor)
    return xr.Dataset(rasters)


def station_errors(stations: pd.DataFrame, neighbours: int = 8, power: float = 2) -> pd.DataFrame:
    """How well each field is estimated at each station from the others, beside its mean and standard deviation."""
    rows = []
    for name in stations.columns.drop(["station", "x", "y"], errors="ignore"):
        points, values = _known(stations, name)
        misses = leave_one_out(points, values, neighbours, power) - values if len(values) > 1 else np.array([np.nan])
        sizes = misses.mean(), np.abs(misses).mean(), np.sqrt(np.mean(misses**2))
        rows.append((name, len(values), values.mean(), values.std(), *sizes))
    return pd.DataFrame(rows, columns=["factor", "stations", "mean", "deviation", "bias", "mae", "rmse"])


def _known(stations: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    known = stations.dropna(subset=name)
    return known[["x", "y"]].to_numpy(float), known[name].to_numpy(float)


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
    return weigh(points, values, targets, candidates, bounds, run, neighbours, float(power), leave_out)
