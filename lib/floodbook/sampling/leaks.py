"""Layers that give the answer away: the flood itself under another name, or gaps in its shape."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from floodbook.catalogue import Factor
from floodbook.io.files import file_name
from floodbook.io.sources import Layer, Source
from floodbook.messages import FloodbookError, note
from floodbook.workflow.study import Study

LEAST_FLOODS = 30
"""With fewer samples, a sound layer may match them by chance."""
LEAST_OVERLAP = 0.85
"""The CSI from which a pattern is the flood's own, allowing for a shifted or coarser copy."""


def refuse_leaks(samples: pd.DataFrame, kind: str, factors: Mapping[str, Factor], study: Study) -> None:
    """Refuse each factor from a user's file that repeats the record, unless its layer has `allow_leak`."""
    problems = []
    for name, factor in factors.items():
        used = sources_of(factor, study)
        leak = used and find_leak(samples[name].to_numpy(), samples["flooded"].to_numpy(bool), kind, factor.kind)
        if not leak:
            continue
        setting, source = next(iter(used.items()))
        if any(isinstance(each, Layer) and each.allow_leak for each in used.values()):
            note(f"The factor {name} {leak}. It is kept by `allow_leak`, so the scores may be no test at all.")
        else:
            insist = "set its `allow_leak: true`" if isinstance(source, Layer) else "leave it out of `factors`"
            problems.append(
                f"{setting}: {name}, from {file_name(source)}, {leak}. That is a leak: a model would read the answer "
                f"from it. Remove it, or use one from before the flood. If it owes nothing to the record, {insist}."
            )
    if problems:
        raise FloodbookError("\n".join(problems))


def sources_of(factor: Factor, study: Study) -> dict[str, Source]:
    """The files that could carry the flood into a factor, by their settings. The DEM and stations cannot."""
    needs = [option.split(".")[0] for need in factor.needs for option in need.split(" or ")]
    settings = (f"layers.{factor.name}", *needs, *["rivers"] * (factor.name == "distance_to_river"))
    return {
        setting: source for setting, source in study.sources().items() if setting in settings and setting != "stations"
    }


def find_leak(values: np.ndarray, flooded: np.ndarray, kind: str = "extent", factor_kind: str = "continuous") -> str:
    """How a factor gives the labels away, or "" if it does not. `kind` is the record's.

    A measurement that merely separates well passes smoothly from flooded to dry values. A copy of the flood does not:
    one value fills one side, as depth is 0 on dry ground, or hardly any value lies between the two sides.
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
