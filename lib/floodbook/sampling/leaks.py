"""Layers that give the answer away: the flood itself under another name, or gaps in its shape."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from floodbook.catalogue import Factor

LEAST_FLOODS = 30
"""With fewer samples, a sound layer may match them by chance."""
LEAST_OVERLAP = 0.85
"""The CSI from which a pattern is the flood's own, allowing for a shifted or coarser copy."""


def leaks_in(cells: pd.DataFrame, factors: Iterable[Factor]) -> dict[str, str]:
    """How each of these factors gives away the labels of cells at natural prevalence, for those that do."""
    flooded, record = cells["flooded"].to_numpy(bool), cells.attrs["record"]
    found = {factor.name: find_leak(cells[factor.name].to_numpy(), flooded, record, factor.kind) for factor in factors}
    return {name: leak for name, leak in found.items() if leak}


def find_leak(values: np.ndarray, flooded: np.ndarray, kind: str = "extent", factor_kind: str = "continuous") -> str:
    """How a factor gives the labels away, or "" if it does not. `kind` is the record's.

    A measurement that merely separates well passes smoothly from flooded to dry values. A copy of the flood does not:
    one value fills one side, as depth is 0 on dry land, or hardly any value lies between the two sides.
    """
    if min(flooded.sum(), (~flooded).sum()) < LEAST_FLOODS:
        return ""
    gaps = np.isnan(values)
    if _is_the_flood(gaps, flooded, kind):
        return "has no value just where it flooded"
    if _is_the_flood(~gaps, flooded, kind):
        return "has values only where it flooded"
    values, flooded = values[~gaps], flooded[~gaps]
    if min(flooded.sum(), (~flooded).sum()) < LEAST_FLOODS:
        return ""
    if factor_kind == "class":
        classes = pd.Series(flooded).groupby(values)
        cut = _best_cut(classes.transform("mean").to_numpy(), flooded, kind)
        copied = cut is not None and len(values) >= 20 * classes.ngroups
    else:
        values = values if np.median(values[flooded]) >= np.median(values[~flooded]) else -values
        cut = _best_cut(values, flooded, kind)
        copied = cut is not None and _is_abrupt(values, flooded, cut)
    return "redraws the recorded flood" if copied else ""


def _is_the_flood(marked: np.ndarray, flooded: np.ndarray, kind: str) -> bool:
    """Points cannot show an overlap, and background points lie in the flood too; but none of theirs may miss it."""
    if kind == "extent":
        return np.sum(marked & flooded) >= LEAST_OVERLAP * np.sum(marked | flooded)
    most_others = 0.25 if kind == "presence" and flooded.sum() >= 100 else 0.02
    return marked[flooded].mean() >= 0.98 and marked[~flooded].mean() <= most_others


def _best_cut(values: np.ndarray, flooded: np.ndarray, kind: str) -> float | None:
    """The cut with the best CSI, if what lies above it is the flood."""
    levels, places = np.unique(values, return_inverse=True)
    hits, called = (np.cumsum(np.bincount(places, weights)[::-1])[::-1] for weights in (flooded, None))
    best = int(np.argmax(hits / (called + hits[0] - hits)))
    return (levels[best - 1] + levels[best]) / 2 if _is_the_flood(places >= best, flooded, kind) else None


def _is_abrupt(values: np.ndarray, flooded: np.ndarray, cut: float) -> bool:
    sides = values[flooded], values[~flooded]
    ends = np.array([np.median(side) for side in sides])
    if any(np.mean(np.abs(side - end) <= 1e-6 * np.ptp(ends)) >= 0.8 for side, end in zip(sides, ends, strict=True)):
        return True
    near = np.abs(ends - cut).min() / 3
    empty = all(np.mean(np.abs(side - cut) < near) < 0.01 for side in sides)
    return empty and near > np.median(np.diff(np.unique(values)))  # not just the step between whole numbers
