"""The regional shift of the recommended model, tabulated on a lattice.

Levees, backwater and errors in the DEM shift a flood over whole regions. A model's residuals on training cells show
those shifts, and simple kriging carries them a short way beyond the training area, fading to nothing further out.
"""

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist

SQUARES = 32
"""Residuals are pooled in squares, this many along the area's longer side."""
REACH = 3.0
"""The distance, in squares, at which two shifts' correlation has fallen to 0.4."""
NUGGET = 0.3
"""The variance that belongs to one square alone, as a share of the shifts' variance."""
STEPS = 2
"""The shift is tabulated this many times along a square's side."""


class Lattice:
    """Squares over the area that holds these places (rows of x and y)."""

    def __init__(self, places: np.ndarray) -> None:
        self.corner, sides = places.min(axis=0), np.ptp(places, axis=0)
        self.side = (sides.max() or 1.0) / SQUARES
        self.shape = tuple(np.ceil(sides / self.side * STEPS).astype(int) + 1)

    def krige(self, places: np.ndarray, flooded: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """A table of the shift that these cells' Pearson residuals suggest."""
        points, leverage = self._scaled(places), _leverage(probability)
        _, squares = np.unique(points.astype(int) @ [SQUARES + 1, 1], return_inverse=True)
        weights = leverage**2 + 1e-12
        totals = np.bincount(squares, weights)
        centres = np.column_stack([np.bincount(squares, axis * weights) / totals for axis in points.T])
        shifts = np.bincount(squares, leverage * (flooded - probability)) / totals
        covariance = _correlation(centres, centres) + np.diag(NUGGET + 1 / totals)
        amounts = linalg.cho_solve(linalg.cho_factor(covariance), shifts)
        nodes = np.indices(self.shape).reshape(2, -1).T / STEPS
        return (_correlation(nodes, centres) @ amounts).reshape(self.shape)

    def covered(self, places: np.ndarray) -> np.ndarray:
        """A table of how far these places surround each node, from 0 to 1."""
        return ndimage.uniform_filter(self._held(places), 3)

    def near(self, places: np.ndarray) -> np.ndarray:
        """A table that is 1 among these places, and fades to 0 well beyond the shift's reach."""
        return np.exp(-((ndimage.distance_transform_edt(1 - self._held(places)) / (2 * STEPS * REACH)) ** 2))

    def at(self, table: np.ndarray, places: np.ndarray) -> np.ndarray:
        """A table's values at these places; 0 beyond the lattice."""
        return ndimage.map_coordinates(table, self._scaled(places).T * STEPS, order=1, mode="grid-constant")

    def shifted(self, table: np.ndarray, places: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """Probabilities after the shift. It moves doubtful cells most, and leaves a hilltop dry."""
        change = self.at(table, places) * _leverage(probability)
        room = np.where(change > 0, 1 - probability, probability)
        return probability + change * room / (np.hypot(room, change) + 1e-30)

    def _held(self, places: np.ndarray) -> np.ndarray:
        held = np.zeros(self.shape)
        held[tuple(np.rint(self._scaled(places) * STEPS).astype(int).T)] = 1
        return held

    def _scaled(self, places: np.ndarray) -> np.ndarray:
        return (places - self.corner) / self.side


def _leverage(probability: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(probability * (1 - probability))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Matérn's function of smoothness 3/2."""
    distance = cdist(first, second) * (2 / REACH)
    return (1 + distance) * np.exp(-distance)
