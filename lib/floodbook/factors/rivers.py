"""The main rivers of a DEM, their tributaries, and the levels of both.

Upslope area alone cannot find them: a great river that enters from outside has none where it enters, and falls to
pieces if water may leave anywhere on the rim. So water leaves only at a few outlets, and a river is recognised by its
size on a map, by its wide channel, or by its valley.
"""

from functools import reduce
from operator import or_

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from floodbook.factors.channels import WIDE_METRES, channel_widths, widest
from floodbook.factors.coarse import Coarse
from floodbook.factors.distance import distance_to
from floodbook.factors.drainage import bridge_holes, drain
from floodbook.factors.routing import Flow, back_up
from floodbook.factors.snapping import heads_along, snapped
from floodbook.factors.spreading import spread
from floodbook.factors.valleys import Valleys
from floodbook.factors.ways import Ways
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.masks import grown, shore
from floodbook.tiles.picking import count, highest, sampled

BARRIER_METRES = (3.0, 15.0)
"""The bounds on how high a bridge, a weir or an error in the DEM may be, and not divide a river in two."""
MAIN_KM2 = (50.0, 250.0)
"""The upslope area that a river needs to rank beside one that crosses the DEM, and the area that always suffices."""
TRIBUTARY_KM2, TRIBUTARY_SCORE = 100.0, 1 / 3
"""The upslope area that makes a large tributary, and the share of the best valley's score that does."""
RIVAL_SCORE = 0.6
"""The share of that score that a tributary of a plainly large river needs, to be main for its height above it."""
BRIDGE_METRES, VALLEY_METRES = 150, 1000
ASTRAY_METRES = 100
"""How far a given river may be drawn from the DEM's channel, and still take its level from there."""
BESIDE_WIDTHS = 3
"""A creek that runs within this many widths of a wide river lies in its floodplain, even if they meet off the DEM."""
NEAR_SQUARES = 5
"""The width of the window in which a mapped river is the DEM's."""
MAIN_WIDTHS = (5, 11)
"""The widths in metres that a map implies for rivers of `MAIN_KM2`."""


class Rivers:
    """The rivers of a coarse DEM, as masks.

    On the full grid, `mapped` marks mapped rivers and permanent water, `sizes` holds the widths in metres that a map
    states or implies, and `given` marks the main rivers if they are known. Either of those two may stray: it then comes
    from a global map, which shows every river, but only roughly where it runs.

    Attributes
    ----------
    main : the given rivers; or else the largest by each kind of evidence, and the shore of the `sea`.
    coast : the squares of `main` that are the sea's shore.
    reasons : for each way in which main rivers were chosen, their squares.
    tributaries : the main rivers, the lesser rivers that enter the DEM to join them, and lesser large ones.
    upslope_km2 : the area within the DEM that drains through each cell.
    widths : the width in metres of the flat channel or mapped water on each way that a river could take; 0 elsewhere.
    sizes : the greatest of the given `sizes` in each square, or None.
    """

    def __init__(
        self,
        coarse: Coarse,
        mapped: Cells | None = None,
        sea: Cells | None = None,
        given: Cells | None = None,
        sizes: Cells | None = None,
        given_strays: bool = False,
        sizes_stray: bool = False,
    ) -> None:
        self.coarse = coarse
        self.heights = self._beds = bridge_holes(coarse.lowest)
        land, (drawn, wet, chosen) = kept(~np.isnan(self.heights)), map(coarse.holds, (mapped, sea, given))
        self.sizes = None if sizes is None else coarse.pool(sizes, np.maximum)
        valleys = self._route(land, drawn if given_strays else drawn | chosen)
        ways = valleys.ways
        found, lesser = self._find(valleys, ways.of(wet), mapped, sizes_stray)
        coast = kept(wet & grown(land & ~wet))
        coast = coast if count(coast) else wet
        self.reasons = {"sea shore": coast} | {why: mask & ~wet for why, mask in found.items()}
        rivers = reduce(or_, self.reasons.values())
        if given_strays:
            nodes = snapped(ways, self.heights, chosen)
            nodes |= heads_along(ways, chosen, nodes, ways.of(rivers | lesser))
            self.reasons = {"given": ways.grid(nodes) & ~wet}
        elif given is not None:
            self.reasons = {"given": chosen & land}
            beside = _opened(np.where(land, self.heights, np.inf), chosen & land, coarse.side(2 * ASTRAY_METRES))
            self._beds = kept(np.where(chosen & land, beside, self.heights))
        self.main = kept(reduce(or_, self.reasons.values()))
        self.coast = self.main & coast
        large = self.upslope_km2 >= min(highest(self.upslope_km2) / 4, TRIBUTARY_KM2)
        self.tributaries = kept(self.main | rivers | (lesser & ~wet) | large)

    def streams(self, area_km2: float) -> Cells:
        """The main rivers, and every stream with this upslope area."""
        return self.main | (self.upslope_km2 >= area_km2)

    def level(self, channels: Cells) -> Cells:
        """A surface through the `beds` of these channels."""
        return spread(self.beds(channels))[0]

    def beds(self, channels: Cells) -> Cells:
        """The heights of these channels in metres, from which bridges have been removed; NaN elsewhere."""
        return _opened(np.where(channels, self._beds, np.inf), channels, self.coarse.side(BRIDGE_METRES))

    def distance(self, channels: Cells) -> Cells:
        """The straight distance to these channels, in metres."""
        return distance_to(channels, self.coarse.cell_size)

    def _route(self, land: Cells, drawn: Cells) -> Valleys:
        """Route water to a few outlets, along `drawn` squares by choice, and give the valleys of rivers that may be."""
        coarse, (bottom, lowland, middle) = self.coarse, np.percentile(sampled(self.heights, land), [1, 25, 50])
        barrier = float(np.clip((middle - bottom) / 4, *BARRIER_METRES))
        surface, rim = kept(self.heights - np.float32(barrier / 2) * drawn), shore(land)
        self.flow = Flow(drain(surface, barrier=barrier), land, coarse.cell_size)
        self.upslope_km2 = self.flow.upslope / self.flow.cells_in(1)

        least = local(lambda own: ndimage.minimum_filter(own, 3), np.where(rim, surface, np.inf), margin=1)
        notches = kept(rim & (surface == least))
        ways = Ways(self.flow, notches | (self.upslope_km2 >= min(highest(self.upslope_km2) / 4, 1)))
        around, near = coarse.average(coarse.mean, VALLEY_METRES), _largest_near(drawn)
        return Valleys(ways, surface, back_up(self.flow, surface), around, notches, near, lowland, barrier)

    def _find(
        self, valleys: Valleys, sea: np.ndarray, mapped: Cells | None, stray: bool
    ) -> tuple[dict[str, Cells], Cells]:
        """The main rivers by their evidence, the surest first; and the lesser rivers that enter the DEM."""
        ways, km2 = valleys.ways, valleys.ways.of(self.upslope_km2)
        quarter, sized = km2.max() / 4, np.zeros_like(sea)
        if self.sizes is not None and stray:
            lines = self.sizes >= np.clip(highest(self.sizes) / 2, *MAIN_WIDTHS)
            sized = snapped(ways, self.heights, lines) & ~sea
        elif self.sizes is not None:
            stated = ways.of(_largest_near(self.sizes))
            sized = ways.down_from(widest(ways, stated, stated > 0)[0])

        widths, beds = channel_widths(self.coarse, ways, mapped)
        self.widths = ways.grid(widths.astype(np.float32))
        heights = ways.of(self.heights)
        open_water = sea | ((heights <= heights[ways.outlets]) & np.isinf(beds))
        heads, width = widest(ways, np.where(sea, 0, widths), open_water)
        wide, entering = valleys.continued(heads)
        outranked = (entering | sized)[ways.integral(1, sea)[0]]  # all that shares an outlet with such a river

        fed = np.max(valleys.reaches(sea, km2 >= quarter)["score"].to_numpy(), initial=0)
        crossing = valleys.crossing(fed, wide | sized, sea)
        narrow = np.inf if sized.any() else min(width / 2, WIDE_METRES)
        beside = KDTree(ways.places[wide]).query(ways.places)[0] * ways.cell_size <= BESIDE_WIDTHS * width
        gentle = np.zeros_like(sea)
        for entry in crossing.index:
            own = ways.down_from(entry) & ~wide & ~sized
            if own.any() and not ((outranked[entry] or beside[own].mean() > 0.5) and np.median(beds[own]) <= narrow):
                gentle |= ways.down_from(entry)

        least = MAIN_KM2[0] if (crossing["score"] >= fed).any() or outranked.any() or sea.any() else 0
        large = km2 >= np.where(outranked, MAIN_KM2[1], np.clip(quarter, least, MAIN_KM2[1]))
        if crossing["mapped"].any():
            large &= ways.down_from(large & valleys.mapped)
        shown = _confirmed(ways, gentle | large, valleys.mapped)
        found = {"mapped size": sized, "wide channel": wide, "valley": gentle & shown, "upslope area": large & shown}
        best = np.max(crossing["score"].to_numpy(), initial=fed)
        rivers = np.any([sea, *found.values()], axis=0)
        shares = np.where(outranked & (sized.any() or width >= WIDE_METRES), RIVAL_SCORE, TRIBUTARY_SCORE)
        found["valley"] |= ways.down_from(valleys.stranded(rivers, heights, shares * best).index)
        joining = valleys.joining(rivers, TRIBUTARY_SCORE * best)
        lesser = ways.down_from(np.append(crossing.index, joining.index))
        if stray and sized.any():  # a valley is only a guess at what the map states
            lesser |= found.pop("valley")
            found["mapped size"] = sized | heads_along(ways, lines, sized, lesser)
        return {why: ways.grid(nodes) for why, nodes in found.items()}, ways.grid(lesser)


def _confirmed(ways: Ways, found: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """The found networks that run beside mapped water for a quarter of their length; all, if the map shows none."""
    shown = found & (np.bincount(ways.outlets, found * (mapped - 0.25))[ways.outlets] >= 0)
    return shown if shown.any() else found


def _largest_near(values: Cells) -> Cells:
    return local(lambda own: ndimage.maximum_filter(own, NEAR_SQUARES), values, margin=NEAR_SQUARES // 2)


def _opened(heights: Cells, channels: Cells, side: int) -> Cells:
    """Along the channels, the heights without rises narrower than `side` (an opening); NaN elsewhere."""

    def opening(own: np.ndarray, along: np.ndarray) -> np.ndarray:
        if not along.any():
            return np.full_like(own, np.nan)
        eroded = np.where(along, ndimage.minimum_filter(own, side), -np.inf)
        return np.where(along, ndimage.maximum_filter(eroded, side), np.nan)

    return kept(local(opening, heights, channels, margin=side - 1), "River beds")
