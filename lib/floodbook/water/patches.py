"""Levels over a large area, fitted in overlapping patches and blended, so that no fit grows with the area.

The patches belong to the method, and are the same whatever the size of the tiles. Most areas are one patch.
"""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from floodbook.messages import progress
from floodbook.parallel import thread_map
from floodbook.tiles.cells import Tile, shape_of, widened
from floodbook.tiles.picking import inside, scattered
from floodbook.water.smoothing import Field, Levels

PATCH, OVERLAP = 1024, 64
"""The most squares that a patch is wide, and how many more it reaches into its neighbours."""


def fit_patches(shape: tuple[int, ...], squares: np.ndarray, fit: Callable[[Tile, Field], Levels]) -> Levels:
    """The levels at some rising flat indices, from `fit`, which gives them for the field of those in a window.

    Where patches overlap, each counts by the inverse of its variance, and fades out towards its own edge.
    """
    edges = (np.linspace(0, length, -(-length // PATCH) + 1).astype(int).tolist() for length in shape)
    cores = product(*([slice(*pair) for pair in pairwise(own)] for own in edges))
    windows = [widened(core, OVERLAP, shape)[0] for core in cores]  # type: ignore[arg-type]

    def weighed(window: Tile) -> tuple[np.ndarray, np.ndarray]:
        chosen, places = inside(squares, window, shape[1])
        if not len(chosen):
            return chosen, np.zeros((3, 0))
        mask = np.zeros(shape_of(window), bool)
        mask.flat[places] = True
        level, error = fit(window, Field(mask))
        weights = np.outer(*map(_fading, window, shape)).flat[places] / error**2
        return chosen, weights * np.array([level, error, np.ones(len(chosen))])

    sums = np.zeros((3, len(squares)))
    for chosen, own in progress(thread_map(weighed, windows), "Water levels", len(windows)):
        sums[:, chosen] += own
    return Levels(*(scattered(shape, squares, np.float32(total / sums[2]), np.nan) for total in sums[:2]))


def _fading(part: slice, length: int) -> np.ndarray:
    """The weight of each row or column of a window: 1, but for where it overlaps the next."""
    places = np.arange(part.start, part.stop) + 0.5
    gaps = [places - part.start] * (part.start > 0) + [part.stop - places] * (part.stop < length)
    return (np.min([*gaps, np.full(len(places), 2 * OVERLAP)], axis=0) / (2 * OVERLAP)) ** 2
