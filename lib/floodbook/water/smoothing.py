"""Levels that vary smoothly over a mask of squares, from noisy readings: a Gaussian Markov random field.

Only neighbouring squares of the mask are tied to each other, so a level follows its own river round a bend, and
never crosses a ridge into the next valley.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from floodbook.tiles.cells import Cells, Tile, shape_of

TAILS = 3
"""The degrees of freedom of Student's t, by which a wild reading, or a step such as a weir, loses its weight."""
DRAWS = 16
MANY_SQUARES, TILE = 100_000, 8
"""In a larger mask, values far from its edge are interpolated between the corners of tiles so many squares wide."""


def tail_weights(squared_errors: np.ndarray) -> np.ndarray:
    """What each reading is worth under Student's t, given its squared error in standard deviations."""
    return (TAILS + 1) / (TAILS + squared_errors)


def quantile(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    """A weighted quantile, by default the median; 0 of nothing."""
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf")) if weights.any() else 0.0


@dataclass(frozen=True)
class Readings:
    """Measurements in squares (flat indices). A weight is the inverse of a variance."""

    squares: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    def __add__(self, other: "Readings") -> "Readings":
        return Readings(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __getitem__(self, chosen: np.ndarray | slice) -> "Readings":
        return Readings(self.squares[chosen], self.values[chosen], self.weights[chosen])

    def within(self, window: Tile, width: int) -> "Readings":
        """Those in a window of a grid this wide, by their squares in the window."""
        (rows, columns), (height, across) = np.divmod(self.squares, width), shape_of(window)
        rows, columns = rows - window[0].start, columns - window[1].start
        own = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < across)
        return Readings((rows * across + columns)[own], self.values[own], self.weights[own])

    def weighed(self, factors: np.ndarray | float) -> "Readings":
        """The same readings, worth so many times as much."""
        return Readings(self.squares, self.values, self.weights * factors)


class Levels(NamedTuple):
    """Water levels and their standard errors in metres, on the coarse squares; NaN where there is no water."""

    level: Cells
    error: Cells


class Field:
    """One unknown for each square of a mask, in the order of `squares`."""

    def __init__(self, mask: np.ndarray) -> None:
        self.shape, self.squares = mask.shape, np.flatnonzero(mask)
        padded, ties = np.pad(mask, 1), []
        east, south, west = padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2]
        corners = padded[2:, 2:] & ~east & ~south, padded[2:, :-2] & ~west & ~south  # only where no side joins them
        width = mask.shape[1]
        for joined, step in zip((east, south, *corners), (1, width, width + 1, width - 1), strict=True):
            first = np.flatnonzero(mask & joined)
            ties.append(np.column_stack([self.places(first), self.places(first + step)]))
        ends = np.vstack(ties)
        self.starts, self.sides = self.squares[ends[:, 0]], np.repeat(np.arange(4), [len(each) for each in ties])
        """Each tie's first square, and which way it runs: east, south, south-east or south-west."""
        signs, starts = np.tile([1.0, -1.0], len(ends)), np.arange(0, ends.size + 1, 2)
        self.steps = sparse.csr_array((signs, ends.ravel(), starts), (len(ends), len(self.squares)))
        """Turns the unknowns into the difference across each tie."""
        self._basis = _basis(mask)

    def places(self, squares: np.ndarray) -> np.ndarray:
        """Where these squares of the mask stand among the unknowns."""
        return np.searchsorted(self.squares, squares)

    def solve(self, readings: Readings, stiffness: np.ndarray | float, falls: np.ndarray | float = 0) -> np.ndarray:
        """The likeliest values, if the drop across each tie has a mean of `falls` and a variance of 1 / `stiffness`."""
        places, count = self.places(readings.squares), len(self.squares)
        self._held = np.bincount(places, readings.weights, count)
        self._stiffness = np.broadcast_to(np.float64(stiffness), self.steps.shape[:1])
        precision = self.steps.T @ sparse.diags_array(self._stiffness) @ self.steps + sparse.diags_array(self._held)
        reduced = (self._basis.T @ precision @ self._basis).tocsc()
        self._factors = splu(reduced, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        pull = np.bincount(places, readings.weights * readings.values, count)
        return self._answer(pull + self.steps.T @ (self._stiffness * falls))

    def errors(self) -> np.ndarray:
        """The standard errors of the last solution, from its answers to seeded noise (Papandreou and Yuille 2010)."""
        random, total = np.random.default_rng(0), np.zeros(len(self.squares))
        for _ in range(DRAWS):
            ties, held = (random.normal(0, np.sqrt(weights)) for weights in (self._stiffness, self._held))
            total += self._answer(self.steps.T @ ties + held) ** 2
        return np.sqrt(total / DRAWS)

    def _answer(self, pull: np.ndarray) -> np.ndarray:
        return self._basis @ self._factors.solve(self._basis.T @ pull)


def _basis(mask: np.ndarray) -> sparse.csr_array:
    """Turns what is solved for into a value for each square. It keeps the cost of a vast flood to that of its shore."""
    squares, (height, width) = np.flatnonzero(mask), np.array(mask.shape) // TILE
    full = mask[: height * TILE, : width * TILE].reshape(height, TILE, width, TILE).all(axis=(1, 3))
    tiled = np.pad(ndimage.binary_erosion(full) & (len(squares) > MANY_SQUARES), (0, 1))
    (rows, down), (columns, across) = (np.divmod(place, TILE) for place in np.divmod(squares, mask.shape[1]))
    inner = tiled[rows, columns]
    places, unknowns = [np.flatnonzero(~inner)], [squares[~inner] - mask.size]
    weights = [np.ones(len(places[0]))]
    for south, east in np.ndindex(2, 2):
        places.append(np.flatnonzero(inner))
        unknowns.append((rows[inner] + south) * (width + 1) + columns[inner] + east)
        weights.append(np.abs((1 - south - down[inner] / TILE) * (1 - east - across[inner] / TILE)))
    numbers = np.unique(np.concatenate(unknowns), return_inverse=True)[1]
    return sparse.csr_array((np.concatenate(weights), (np.concatenate(places), numbers)))
