"""Fitting roughness, losses and inflow to an observed flood, within a budget of runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from floodbook.inundation.problem import Problem
from floodbook.inundation.solver import Solution, solve
from floodbook.messages import FloodbookError, suggest

DOUBLINGS = 2  # a multiplier lies between 1/4 and 4
Target = Callable[[Solution], dict[str, float]]


def nash_sutcliffe(observed: np.ndarray, simulated: np.ndarray) -> float:
    """1 less the mean squared error over the observations' variance: 1 is perfect, and 0 no better than their mean."""
    return float(1 - np.mean((simulated - observed) ** 2) / np.var(observed))


def kling_gupta(observed: np.ndarray, simulated: np.ndarray) -> float:
    """1 less the distance of correlation, spread ratio and mean ratio from (1, 1, 1) (Gupta et al. 2009)."""
    correlation = np.corrcoef(observed, simulated)[0, 1] if np.ptp(simulated) else 0
    ratios = [correlation, np.std(simulated) / np.std(observed), np.mean(simulated) / np.mean(observed)]
    return float(1 - np.linalg.norm(np.subtract(ratios, 1)))


@dataclass(frozen=True)
class HydrographTarget:
    """Scores a simulation by its mean NSE and KGE over the gauges, at the times of their observations."""

    observed: Mapping[str, pd.Series]
    """Each gauge's discharges, by hour."""

    def __call__(self, simulation: Solution) -> dict[str, float]:
        table = simulation.hydrographs
        pairs = [
            (discharge.to_numpy(), np.interp(discharge.index, table["hours"], table[f"{name}_m3_s"]))
            for name, discharge in self.observed.items()
        ]
        scores = {"nse": nash_sutcliffe, "kge": kling_gupta}
        return {name: float(np.mean([score(*pair) for pair in pairs])) for name, score in scores.items()}


@dataclass(frozen=True)
class ExtentTarget:
    """Scores a simulation by its CSI on the half of a flood that it is fitted to, and on the other half."""

    flooded: np.ndarray
    dry: np.ndarray
    """How many of the record's flooded and dry cells lie in each of the simulation's."""
    flooded_m: float
    half: str = "first"

    @property
    def fitted_half(self) -> np.ndarray:
        """Half of the flooded cells, cut across the flood's longer spread. The first is the northern or western."""
        places = np.indices(self.flooded.shape, sparse=True)
        spreads = [np.repeat(place.ravel(), self.flooded.sum(axis=1 - axis)) for axis, place in enumerate(places)]
        axis = int(spreads[1].std() > spreads[0].std())
        first = places[axis] <= np.median(spreads[axis])
        return np.broadcast_to(first if self.half == "first" else ~first, self.flooded.shape)

    def __call__(self, simulation: Solution) -> dict[str, float]:
        called, fitted = np.asarray(simulation.peak_depth) > self.flooded_m, self.fitted_half
        hits, union = self.flooded * called, self.flooded + self.dry * called
        halves = {"csi": fitted, "csi_other_half": ~fitted}
        return {name: float(hits[half].sum() / max(union[half].sum(), 1)) for name, half in halves.items()}


def scaled(problem: Problem, roughness: float = 1, losses: float = 1, inflow: float = 1) -> Problem:
    """The problem with Manning's n (of land and channels), the soil's conductivity and the inflows multiplied."""
    soil, channels = problem.soil, problem.channels
    return replace(
        problem,
        roughness=problem.roughness * roughness,
        channels=channels and replace(channels, roughness=channels.roughness * roughness),
        soil=soil and replace(soil, conductivity_mm_h=soil.conductivity_mm_h * losses),
        inflows=tuple(replace(river, discharge=river.discharge * inflow) for river in problem.inflows),
    )


def free_multipliers(problem: Problem, asked: Sequence[str]) -> list[str]:
    """The multipliers that are asked for, of the parts that are on."""
    present = {"roughness": True, "losses": problem.soil, "inflow": problem.inflows}
    for name in set(asked) - set(present):
        raise FloodbookError(f"A calibration has no multiplier '{name}'. {suggest(name, present)}")
    names = [name for name in present if name in asked and present[name]]
    if not names:
        raise FloodbookError("`calibration.multipliers` names only parts that are off. Add `roughness`.")
    return names


def calibrate(problem: Problem, target: Target, score: str, names: Sequence[str], runs: int) -> Solution:
    """The best of at most `runs` simulations, by Nelder and Mead's search on the multipliers' logarithms.

    The first run is the problem as given. Only `score` steers the search; other scores are just recorded.
    """
    records: list[dict[str, float]] = []
    best: dict[str, Any] = {}

    def misfit(doublings: np.ndarray) -> float:
        run, multipliers = len(records) + 1, dict(zip(names, (2**doublings).tolist(), strict=True))
        solution = solve(scaled(problem, **multipliers), f"Calibrating, run {run} of {runs}")
        scores = target(solution)
        if all(scores[score] > record[score] for record in records):
            best.update(run=run, solution=solution)
        records.append({"run": run, **multipliers, **scores})
        return -scores[score]

    count = len(names)
    simplex = np.vstack([np.zeros(count), 0.7 * np.eye(count)])
    options = {"maxfev": runs, "initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-3}
    optimize.minimize(
        misfit, simplex[0], method="Nelder-Mead", bounds=[(-DOUBLINGS, DOUBLINGS)] * count, options=options
    )
    table = pd.DataFrame(records)
    return replace(best["solution"], calibration=table.assign(chosen=table["run"] == best["run"]))
