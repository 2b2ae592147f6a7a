"""Run a problem period by period: feed in rain and rivers, keep the records, and stop if anything goes wrong."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import pandas as pd

from floodbook._kernels.inundation import COURANT, FIRST_SPEED, GRAVITY, LEAVES, advance
from floodbook.inundation.problem import (
    MM_PER_HOUR,
    Problem,
    lay_edges,
    lay_pores,
    lay_reaches,
    lay_surface,
    pad,
    padded_cells,
)
from floodbook.messages import FloodbookError, progress
from floodbook.parallel import threads

PERIODS = 144
LONGEST_PERIOD_HOURS = 0.25
LONGEST_STEP_SECONDS = 20.0
RISING_SHARE = 0.25  # of the simulated time
FRAMES, FRAME_SIDE = 24, 480
DEEPEST_M = 500
TOLERANCE = 1e-3

CELLS_PER_THREAD = 8000
PATIENCE = 20  # the slower choice is tried again after this many times as long as its last try took


@dataclass(frozen=True)
class Solution:
    """What `simulation.Simulation` describes, as arrays on the problem's grid."""

    peak_depth: np.ndarray
    final_depth: np.ndarray
    arrival_hours: np.ndarray
    hydrographs: pd.DataFrame
    balance: pd.DataFrame
    frames: dict[float, np.ndarray]
    steps: int
    calibration: pd.DataFrame | None = None


def solve(problem: Problem, label: str = "Simulating the flood") -> Solution:
    """Simulate a flood. An unstable result is refused, never returned."""
    model, times = _Model(problem), _record_times(problem)
    shown = times[np.linspace(0, len(times) - 1, FRAMES + 1).round().astype(int)[1:]]
    arrival = np.where(model.surface.peak > problem.flooded_m, np.float32(0), np.nan)
    flows, volumes, frames = [model.flows(0)], [model.volumes(0)], {}
    for start, end in progress(pairwise(times), label, len(times) - 1):
        model.run(start, end)
        flows.append(model.flows(end))
        volumes.append(model.volumes(end))
        _check(volumes[-1], model.surface.peak.max())
        arrival[np.isnan(arrival) & (model.surface.peak > problem.flooded_m)] = end
        if end in shown:
            frames[float(end)] = _thumbnail(model.grid(model.surface.depth))
    maps = (model.surface.peak, model.surface.depth, arrival)
    peak, final, arrival = (np.where(np.isfinite(problem.ground), model.grid(values), np.nan) for values in maps)
    return Solution(peak, final, arrival, pd.DataFrame(flows), pd.DataFrame(volumes), frames, model.steps)


def _record_times(problem: Problem) -> np.ndarray:
    """Even times, and every time at which rain or a river changes its course, so that their volumes are exact."""
    count = max(PERIODS, int(np.ceil(problem.hours / LONGEST_PERIOD_HOURS)))
    changes = [source.hours for source in (problem.rain, *problem.inflows) if source]
    times = np.concatenate([np.linspace(0, problem.hours, count + 1), *changes])
    return np.unique(times.clip(0, problem.hours).round(9))


def frame_step(shape: tuple[int, ...]) -> int:
    """How many of the problem's cells lie along the side of one of a frame's."""
    return -(-max(shape) // FRAME_SIDE)


def _thumbnail(depth: np.ndarray) -> np.ndarray:
    """The greatest depth in each block, so that narrow rivers stay in sight."""
    side = frame_step(depth.shape)
    for axis, length in enumerate(depth.shape):
        depth = np.maximum.reduceat(depth, np.arange(0, length, side), axis)
    return depth.astype(np.float16)


def _check(volumes: dict[str, float], deepest: float) -> None:
    supplied = volumes["initial"] + volumes["rain"] + volumes["inflow"] + abs(volumes["outflow"])
    if not (abs(volumes["error"]) <= TOLERANCE * supplied and deepest < DEEPEST_M):
        raise FloodbookError(
            f"The simulation was stopped at hour {volumes['hours']:.3g}, since it is no longer believable: water is "
            f"{deepest:,.0f} m deep, and {abs(volumes['error']):.3g} of {supplied:.3g} m³ are lost. Check the "
            "DEM for untagged `nodata`, and that rain is in mm, `inflows` are in m³/s and `level_m` is in metres."
        )


class _Model:
    """The water as it stands, and the running totals of what came and went."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.area = problem, problem.cell_size**2
        self.surface, self.pores = lay_surface(problem), lay_pores(problem)
        self.edges = lay_edges(problem, self.surface)
        self.reaches = lay_reaches(problem, self.surface, self.edges)
        self.lowest_edge = (self.surface.ground + self.surface.water)[self.edges.cell].min(initial=np.inf)
        self.inside = pad(problem, True, bool)
        self.steps, self.speed, self.pace = 0, FIRST_SPEED, Pace(problem.ground.size)
        advance(self.surface, self.pores, self.edges, self.reaches, 0.0, 1.0, self.speed)  # compiles, before any timing
        self.rain_period, self.rain, self.rain_flow = -1, np.zeros_like(self.surface.rain), 0.0
        self.totals = {"initial": sum(self._stores().values()), "rain": 0.0, "inflow": 0.0, "outflow": 0.0}

    def grid(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.surface.row)[1:-1, 1:-1]

    def run(self, start: float, end: float) -> None:
        """Advance from one hour to another, between which the sources are steady."""
        seconds, middle, sources = (end - start) * 3600, (start + end) / 2, self.surface.rain
        self._set_rain(middle)
        self._set_level(end)
        sources[:] = self.rain
        for inflow in self.problem.inflows:
            discharge = np.interp(middle, inflow.hours, inflow.discharge)
            sources[padded_cells(self.problem, inflow.cells)] += discharge / len(inflow.cells) / self.area
            self.totals["inflow"] += discharge * seconds
        # The water that one step pours on a dry cell must not outrun that step.
        pouring = ((COURANT**2 * self.area) / (4 * GRAVITY * max(float(sources.max()), 1e-12))) ** (1 / 3)
        longest = min(float(pouring), LONGEST_STEP_SECONDS)
        steps, left, self.speed = self.pace.run(
            advance, self.surface, self.pores, self.edges, self.reaches, seconds, longest, self.speed
        )
        self.steps += steps
        self.totals["rain"] += self.rain_flow * seconds
        self.totals["outflow"] += left
        self._seep(seconds)

    def _set_rain(self, hour: float) -> None:
        rain = self.problem.rain
        if rain is None or (period := int(np.searchsorted(rain.hours, hour)) - 1) == self.rain_period:
            return
        self.rain_period, rate = period, np.zeros((1, 1))
        if period < len(rain.depths_mm):
            rate = np.atleast_2d(rain.depths_mm[period]) / (rain.hours[period + 1] - rain.hours[period]) * MM_PER_HOUR
        nearest = (
            np.arange(many) * few // many for many, few in zip(self.problem.ground.shape, rate.shape, strict=True)
        )
        self.rain = pad(self.problem, rate[np.ix_(*nearest)] * rain.pattern)
        self.rain_flow = float(self.rain.sum(dtype=np.float64)) * self.area

    def _set_level(self, hour: float) -> None:
        """A fixed level rises from the edges' lowest point: all at once, it would surge like a dam break."""
        if (level := self.problem.edge_level) is not None:
            to_come = max(1 - hour / (RISING_SHARE * self.problem.hours), 0)
            self.edges = self.edges._replace(level=float(level - to_come * max(level - self.lowest_edge, 0)))

    def _seep(self, seconds: float) -> None:
        """Darcy flow down the water table's gradient. What a full layer cannot hold returns to the surface."""
        soil, held = self.problem.soil, self.pores.held
        if soil is None or not soil.lateral_mm_h * soil.deficit:
            return
        table = self.surface.ground + held / soil.deficit
        conductance = soil.lateral_mm_h * MM_PER_HOUR * seconds / (soil.deficit * self.area)
        for apart in (1, self.surface.row):
            share = np.clip(conductance * (table[:-apart] - table[apart:]), -0.25, 0.25)
            moved = (
                share * np.where(share > 0, held[:-apart], held[apart:]) * (self.inside[:-apart] & self.inside[apart:])
            )
            held[:-apart] -= moved
            held[apart:] += moved
        returned = np.maximum(held - self.pores.capacity, 0)
        held -= returned
        self.surface.water[:] += returned

    def _stores(self) -> dict[str, float]:
        surface, soil = self.surface.water.sum() * self.area, self.pores.held.sum() * self.area
        return {"surface": surface, "channels": self.reaches.volume.sum(), "soil": soil}

    def volumes(self, hour: float) -> dict[str, float]:
        totals, stores = self.totals, self._stores()
        error = totals["initial"] + totals["rain"] + totals["inflow"] - totals["outflow"] - sum(stores.values())
        return {"hours": hour, **totals, **stores, "error": error}

    def flows(self, hour: float) -> dict[str, float]:
        edges, reaches = self.edges, self.reaches
        record = {
            "hours": hour,
            "rain_mm_h": self.rain_flow / (np.count_nonzero(self.inside) * self.area) / MM_PER_HOUR,
            "inflow_m3_s": sum(np.interp(hour, inflow.hours, inflow.discharge) for inflow in self.problem.inflows),
            "outlet_m3_s": edges.flow.sum() * self.problem.cell_size + reaches.flow[reaches.below == LEAVES].sum(),
        }
        for name, square in self.problem.gauges.items():
            record[f"{name}_m3_s"] = self._leaving(*square)
            record[f"{name}_depth_m"] = self.grid(self.surface.depth)[square].max()
        return {name: float(value) for name, value in record.items()}

    def _leaving(self, rows: slice, columns: slice) -> float:
        """The discharge out of a square by any side, over land and in channels, whichever way its river runs."""
        row, reaches = self.surface.row, self.reaches
        cells = (np.r_[rows][:, None] + 1) * row + np.r_[columns] + 1
        east, south = self.surface.east, self.surface.south
        sides = [east[cells[:, -1]], -east[cells[:, 0] - 1], south[cells[-1]], -south[cells[0] - row]]
        over_land = np.concatenate([*sides, self.edges.flow[np.isin(self.edges.cell, cells)]])
        within = np.isin(reaches.cell, cells).astype(int)
        in_channels = reaches.flow * (within - np.where(reaches.below == LEAVES, 0, within[reaches.below]))
        return over_land.clip(0).sum() * self.problem.cell_size + in_channels.clip(0).sum()


class Pace:
    """Uses every core, or one while that is faster.

    Threads wait for each other twice in a step, so on a busy machine they can be ten times slower than one alone.
    """

    def __init__(self, cells: int) -> None:
        most = min(threads(), numba.get_num_threads(), cells // CELLS_PER_THREAD + 1)
        self._seconds_per_step = dict.fromkeys((most, 1), 0.0)
        self._due = dict.fromkeys((most, 1), 0.0)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Call a compiled kernel whose first result is the number of steps that it took."""
        began, before = time.perf_counter(), numba.get_num_threads()
        overdue = [count for count, due in self._due.items() if due <= began]
        count = min(overdue or self._due, key=self._seconds_per_step.__getitem__)
        numba.set_num_threads(count)
        try:
            result = kernel(*arguments)
        finally:
            numba.set_num_threads(before)
        seconds = time.perf_counter() - began
        self._seconds_per_step[count], self._due[count] = seconds / result[0], began + PATIENCE * seconds
        return result
