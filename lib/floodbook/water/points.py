"""Stages from flooded points, which have no shoreline: the heights that best part them from the other points."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from floodbook.water.smoothing import Readings, quantile
from floodbook.water.stages import Channels, Stages, stage_spread

CANDIDATES = 100
PENALTY = 2
"""The gain in log-likelihood by which a second kind of water earns its place."""
GROUP, MOST_GROUPS = 40, 200
"""A reach gets a stage of its own from this many flooded points."""
FEWEST_MARKS = 3


def point_stages(
    main: Channels, brooks: Channels, flooded: Readings, others: Readings, marks: Readings, under: Readings
) -> tuple[Stages, Stages]:
    """The main rivers' and the brooks' stages, from the heights of the points and the levels measured at `marks`.

    `under` is the ground at each mark, which is a main river's if that could have reached it, and else a brook's.
    """
    points = flooded + others
    wet, above = np.arange(len(points.values)) < len(flooded.values), main.above(points)
    heights = np.stack([above.values, brooks.above(points).values])
    typical, of_brooks = likeliest_stages(heights, wet)

    own = (heights[1] > of_brooks) | (heights[0] <= typical)
    reaches = _reach_stages(above[own], wet[own], typical, main.shape)
    at_marks = main.above(marks)
    reached = main.above(under).values <= typical + stage_spread(typical)
    return (
        _with_marks(Stages(reaches, typical), at_marks[reached]),
        _with_marks(Stages(reaches[:0], of_brooks), brooks.above(marks[~reached])),
    )


def _reach_stages(above: Readings, wet: np.ndarray, typical: float, shape: tuple[int, ...]) -> Readings:
    """The stage around each of some flooded points, from the points beside the same reach."""
    reaches, floods = (
        np.column_stack(np.unravel_index(above.squares, shape)),
        np.flatnonzero(wet & (above.values <= typical)),
    )
    if len(floods) < 2 * GROUP:
        return above[:0]
    centres = np.random.default_rng(0).choice(floods, min(2 * len(floods) // GROUP, MOST_GROUPS), replace=False)
    radii = KDTree(reaches[floods]).query(reaches[centres], [GROUP])[0][:, 0]
    groups = KDTree(reaches).query_ball_point(reaches[centres], radii)
    stages = [max(likeliest_stages(np.tile(above.values[rows], (2, 1)), wet[rows])) for rows in groups]
    return Readings(above.squares[centres], np.array(stages), np.full(len(centres), stage_spread(typical) ** -2))


def _with_marks(stages: Stages, marks: Readings) -> Stages:
    enough = len(marks.values) >= FEWEST_MARKS
    return Stages(stages.readings + marks, max(quantile(marks.values, marks.weights), 0) if enough else stages.typical)


def likeliest_stages(heights: np.ndarray, flooded: np.ndarray) -> tuple[float, float]:
    """The two stages that best explain which points flooded, given two rows of heights above two kinds of channel.

    Land under either stage floods at one rate, and the rest at a lower one, which allows for misplaced points.
    """
    shares = np.linspace(0, 1, CANDIDATES)
    bounds = [np.unique([-np.inf, *np.quantile(own[flooded], shares, method="higher")]) for own in heights]
    places = [np.searchsorted(candidates, own) for candidates, own in zip(bounds, heights, strict=True)]

    def above_both(chosen: np.ndarray | slice) -> np.ndarray:
        counts = np.zeros([len(candidates) + 1 for candidates in bounds])
        np.add.at(counts, (places[0][chosen], places[1][chosen]), 1)
        return counts[:0:-1, :0:-1].cumsum(0).cumsum(1)[::-1, ::-1]

    def likelihood(floods: np.ndarray, points: np.ndarray) -> np.ndarray:
        rate = floods / np.maximum(points, 1)
        return xlogy(floods, rate) + xlogy(points - floods, 1 - rate)

    missed, outside = above_both(flooded), above_both(slice(None))
    caught, inside = flooded.sum() - missed, len(flooded) - outside
    fits = likelihood(caught, inside) + likelihood(missed, outside)
    fits[caught * outside < missed * inside] = -np.inf
    fits[1:] -= PENALTY / 2
    fits[:, 1:] -= PENALTY
    first, second = np.unravel_index(np.argmax(fits), fits.shape)
    return max(float(bounds[0][first]), 0), max(float(bounds[1][second]), 0)
