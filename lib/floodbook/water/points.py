"""Stages from flooded points, which have no shoreline: the heights that best part them from the other points."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from floodbook.water.smoothing import Readings
from floodbook.water.stages import Channels, stage_spread

CANDIDATES = 100
GROUP, MOST_GROUPS = 40, 200
"""A reach gets a stage of its own from this many flooded points."""


def point_stages(
    main: Channels, brooks: Channels, flooded: Readings, others: Readings
) -> tuple[Readings, float, float]:
    """Stages along the main rivers, their typical one, and that of the brooks; from the heights of the points."""
    points = flooded + others
    wet = np.arange(len(points.values)) < len(flooded.values)
    above = main.above(points)
    heights = np.stack([above.values, brooks.above(points).values])
    typical, of_brooks = likeliest_stages(heights, wet)

    own = (heights[1] > of_brooks) | (heights[0] <= typical)
    reaches = np.column_stack(np.unravel_index(above.squares, main.mask.shape))
    floods = np.flatnonzero(wet & (heights[0] <= typical))
    groups = min(2 * len(floods) // GROUP, MOST_GROUPS) if len(floods) >= 2 * GROUP else 0
    centres = np.random.default_rng(0).choice(floods, groups, replace=False)
    radii = KDTree(reaches[floods]).query(reaches[centres], [GROUP])[0][:, 0]
    near = KDTree(reaches[own]).query_ball_point(reaches[centres], radii)
    stages = [likeliest_stages(heights[[0, 0]][:, own][:, rows], wet[own][rows]) for rows in near]
    weights = np.full(groups, stage_spread(typical) ** -2)
    return Readings(above.squares[centres], np.array([max(pair) for pair in stages]), weights), typical, of_brooks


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
    fits[1:] -= 1  # each stage must earn its place, as by Akaike's criterion
    fits[:, 1:] -= 2
    first, second = np.unravel_index(np.argmax(fits), fits.shape)
    return max(float(bounds[0][first]), 0), max(float(bounds[1][second]), 0)
