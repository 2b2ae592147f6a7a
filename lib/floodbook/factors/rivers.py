"""The main rivers of a DEM, their tributaries, and the levels of both.

Upslope area alone cannot find them: a great river that enters from outside has none where it enters, and falls to
pieces if water may leave anywhere on the rim. So water leaves only at a few outlets, and a river is recognised where
it enters by its gentle gradient, since gradient falls as a river grows (Flint's law).
"""

import numpy as np
from scipy import ndimage

from floodbook._kernels.flow import OUTLET, OUTSIDE, grow, neighbour_steps
from floodbook.factors.coarse import Coarse
from floodbook.factors.routing import accumulate, bridge_holes, carry_up, follow, shore

BARRIER_METRES = (3.0, 15.0)
"""The bounds on how high a bridge, a weir or an error in the DEM may be, and not divide a river in two."""
MAIN_KM2 = (50.0, 250.0)
"""The upslope area that a river needs to rank beside one that crosses the DEM, and the area that always suffices."""
TRIBUTARY_KM2 = 100.0
AS_GENTLE, TRIBUTARY_GRADIENT = 1.25, 4.0
"""How many times steeper than another a river may be, to rank with it or as its large tributary."""
BRIDGE_METRES = 150
ASTRAY_METRES = 60
"""How far a given river may be drawn from the DEM's channel, and still take its level from there."""


class Rivers:
    """The rivers of a coarse DEM, as masks.

    On the full grid, `mapped` marks mapped rivers and permanent water, and `given` the main rivers if they are known.

    Attributes
    ----------
    main : rivers that cross the DEM, and those with a quarter of the largest upslope area, within `MAIN_KM2`.
        A map guides their course and removes those it lacks, but makes no small stream a main river.
        The shore of the `sea` is one too.
    coast : the squares of `main` that are the sea's shore.
    reasons : for each way in which main rivers were chosen, their squares.
    tributaries : the main rivers, the gentle rivers that enter the DEM to join them, and lesser large ones.
    upslope_km2 : the area within the DEM that drains through each cell.
    """

    def __init__(
        self,
        coarse: Coarse,
        mapped: np.ndarray | None = None,
        sea: np.ndarray | None = None,
        given: np.ndarray | None = None,
    ) -> None:
        self.coarse = coarse
        self.heights = bridge_holes(coarse.lowest)[1:-1, 1:-1]
        land = ~np.isnan(self.heights)
        drawn, wet, chosen = (
            np.zeros_like(land) if mask is None else coarse.pool(mask, np.maximum) > 0 for mask in (mapped, sea, given)
        )
        drawn |= chosen
        bottom, self.lowland, middle = np.percentile(self.heights[land], [1, 25, 50])
        self.barrier = float(np.clip((middle - bottom) / 4, *BARRIER_METRES))
        self._route(self.heights - np.float32(self.barrier / 2) * drawn)

        quarter = self.upslope_km2.max() / 4
        crossing, gradient = self._crossing(self.upslope_km2 >= quarter, drawn)
        least = MAIN_KM2[0] if crossing.any() or sea is not None else 0
        large = self.upslope_km2 >= np.clip(quarter, least, MAIN_KM2[1])
        coast = wet & ndimage.binary_dilation(land & ~wet)
        coast = coast if coast.any() else wet
        self._beds = self.heights
        if given is None:
            found = _confirmed(crossing | large, drawn) & ~wet
            self.reasons = {"sea shore": coast, "gentle gradient": found & crossing, "upslope area": found & large}
        else:
            self.reasons = {"given": chosen & land}
            near = ndimage.minimum_filter(np.where(land, self.heights, np.inf), coarse.side(2 * ASTRAY_METRES))
            self._beds = np.where(chosen & land, near, self.heights)
        self.main: np.ndarray = np.any(list(self.reasons.values()), axis=0)
        self.coast: np.ndarray = self.main & coast
        lesser = self._joining(TRIBUTARY_GRADIENT * gradient) | (self.upslope_km2 >= min(quarter, TRIBUTARY_KM2))
        self.tributaries: np.ndarray = self.main | coast | lesser

    def streams(self, area_km2: float) -> np.ndarray:
        """The main rivers, and every stream with this upslope area."""
        return self.main | (self.upslope_km2 >= area_km2)

    def level(self, channels: np.ndarray) -> np.ndarray:
        """A surface through the `beds` of these channels."""
        return self.coarse.spread(self.beds(channels))

    def beds(self, channels: np.ndarray) -> np.ndarray:
        """The heights of these channels in metres, from which bridges have been removed; NaN elsewhere."""
        side = self.coarse.side(BRIDGE_METRES)
        eroded = ndimage.minimum_filter(np.where(channels, self._beds, np.inf), side)
        opened = ndimage.maximum_filter(np.where(channels, eroded, -np.inf), side)
        return np.where(channels, opened, np.nan)

    def distance(self, channels: np.ndarray) -> np.ndarray:
        """The straight distance to these channels, in metres."""
        return ndimage.distance_transform_edt(~channels) * self.coarse.cell_size

    def _route(self, surface: np.ndarray) -> None:
        """Route water to a few outlets, and mark the rim's notches, where a river could enter."""
        bordered = np.pad(surface, 1, constant_values=np.nan)
        directions, passes = np.full(bordered.shape, OUTSIDE, np.uint8), bordered.copy()
        rim, steps = shore(~np.isnan(surface)), neighbour_steps(bordered.shape[1])
        self.notches = rim & (surface == ndimage.minimum_filter(np.where(rim, surface, np.inf), 3))
        grow(bordered.ravel(), np.flatnonzero(np.pad(rim, 1)), self.barrier, steps, directions.ravel(), passes.ravel())
        self.flow = follow(directions[1:-1, 1:-1].copy(), ~np.isnan(surface), self.coarse.cell_size)
        self.surface, self.passes = surface, passes[1:-1, 1:-1]
        self.upslope_km2 = self.flow.upslope / self.flow.cells_in(1)

    def _crossing(self, large: np.ndarray, drawn: np.ndarray) -> tuple[np.ndarray, float]:
        """The rivers that cross the DEM, and their gradient.

        Such a river enters in the lowland or where one is mapped, runs far to an outlet, and is not much steeper than
        the `large` rivers that the DEM itself feeds.
        """
        entries, ends, lengths, gradients = self._to_outlets(self.notches)
        low = self.passes.flat[entries] <= np.maximum(self.lowland, self.surface.flat[ends] + self.barrier)
        far = lengths >= np.sqrt(len(self.flow.order)) * self.coarse.cell_size / 3
        likely = far & (low | drawn.flat[entries]) & (gradients <= AS_GENTLE * self._to_outlets(large)[-1].min())
        if not likely.any():
            return np.zeros_like(drawn), 0.0
        gentlest = float(gradients[likely].min())
        return self._courses(entries[likely], ends[likely], gradients[likely], AS_GENTLE * gentlest), gentlest

    def _joining(self, steepest: float) -> np.ndarray:
        """Rivers that run from the rim to a main river, at no more than this gradient."""
        entries, ends = self._mouths(self.notches & ~self.main, self.main)
        entries, ends = entries[self.main.flat[ends]], ends[self.main.flat[ends]]
        gradients = self._drops(entries, ends) / self.distance(self.main).flat[entries]
        return self._courses(entries, ends, gradients, steepest)

    def _to_outlets(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A mask's cells, their outlets, the straight distances between them, and the gradients over those."""
        starts, ends = self._mouths(cells, self.flow.directions == OUTLET)
        apart = np.subtract(np.unravel_index(starts, cells.shape), np.unravel_index(ends, cells.shape))
        lengths = np.maximum(np.hypot(*apart), 1) * self.coarse.cell_size
        return starts, ends, lengths, self._drops(starts, ends) / lengths

    def _mouths(self, cells: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mask's cells, and the stop or outlet that each drains to, as flat indices."""
        ends = np.flatnonzero(stops | (self.flow.directions == OUTLET))
        numbers = np.zeros(stops.shape, np.float32)
        numbers.flat[ends] = np.arange(len(ends))
        return np.flatnonzero(cells), ends[carry_up(self.flow, stops, numbers)[cells].astype(int)]

    def _drops(self, entries: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The fall from each way's highest point. Adding a barrier makes the longer of two level ways the gentler."""
        return np.maximum(self.passes.flat[entries] - self.surface.flat[ends], 0) + self.barrier

    def _courses(self, entries: np.ndarray, ends: np.ndarray, gradients: np.ndarray, steepest: float) -> np.ndarray:
        """The way down from the gentlest entry of each end, unless even that is too steep."""
        order = np.argsort(gradients, kind="stable")
        gentlest = order[np.unique(ends[order], return_index=True)[1]]
        springs = np.zeros(self.surface.shape, bool)
        springs.flat[entries[gentlest[gradients[gentlest] <= steepest]]] = True
        return accumulate(self.flow, springs) > 0


def _confirmed(found: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The found networks that run beside mapped water for a quarter of their length; all, if the map shows none."""
    networks, count = ndimage.label(found, np.ones((3, 3)))
    numbers = np.arange(1, count + 1)
    shown = numbers[ndimage.mean(ndimage.maximum_filter(drawn, 5), networks, numbers) >= 0.25]
    return np.isin(networks, shown) if len(shown) else found
