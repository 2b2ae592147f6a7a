"""Rivers that enter a DEM from outside, known by their long, deep and gentle valleys."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from floodbook.factors.channels import LONG_METRES
from floodbook.factors.ways import Ways
from floodbook.tiles.cells import Cells

LEAST_DEPTH = 0.25
"""Metres added to a valley's depth, so that length and fall decide on a plain."""
OPEN = 0.25
"""The share of its mean depth that a valley keeps where the rim cuts it. One that starts at a divide has less."""
AS_LARGE, AS_LARGE_A_BRANCH = 0.5, 0.75
"""The share of the best score that ranks a river with that one: if it has its own outlet, and if it joins another."""
MAPPED_SHARE = 0.8
STRANDED_METRES, DEEP_METRES = 15, 4
"""A height above the main river at which another's banks would seem safe, and the mean depth of a marked valley."""


class Valleys:
    """The valleys along the ways. It is made from grids, and then works with a value for each node.

    Parameters
    ----------
    floors, passes : the ground's height, and the highest on the way out.
    around : the mean height of the land around.
    notches : where a river could enter.
    mapped : whether mapped water is near.
    lowland, barrier : the height under which any notch is an entry, and how high a bridge or an error may be.
    """

    def __init__(
        self,
        ways: Ways,
        floors: Cells,
        passes: Cells,
        around: Cells,
        notches: Cells,
        mapped: Cells,
        lowland: float,
        barrier: float,
    ) -> None:
        self.ways, self.lowland, self.barrier = ways, lowland, barrier
        self.floors, self.passes, self.notches, self.mapped = map(ways.of, (floors, passes, notches, mapped))
        self.depths = np.fmax(ways.of(around) - self.passes, 0)

    def reaches(self, stops: np.ndarray, starts: np.ndarray | None = None) -> pd.DataFrame:
        """By node, the way from each of `starts` (by default, each notch) to its `end`, the first stop or outlet.

        Its `score` grows with its length and depth and shrinks with its fall, since a river grows gentler as it grows
        (Flint's law). It `enters` if it starts in the lowland, in a valley that the rim cuts, or at mapped water.
        """
        ways, nodes = self.ways, np.flatnonzero((self.notches if starts is None else starts) & ~stops)
        ends, lengths = (part[nodes] for part in ways.integral(1, stops))
        lengths = np.maximum(lengths, ways.cell_size)
        depths, sizes, mapped = (
            ways.integral(values, stops)[1][nodes] / lengths
            for values in (self.depths, np.sqrt(self.depths + LEAST_DEPTH), self.mapped)
        )
        falls = np.maximum(self.passes[nodes] - self.floors[ends], 0) + self.barrier  # so no way is quite level
        low = self.passes[nodes] <= np.maximum(self.lowland, self.floors[ends] + self.barrier)
        columns = {
            "end": ends,
            "span": np.maximum(np.hypot(*(ways.places[nodes] - ways.places[ends]).T), 1) * ways.cell_size,
            "fall": falls,
            "score": sizes * lengths / np.sqrt(falls),
            "depth": depths,
            "enters": low | (self.depths[nodes] >= OPEN * depths) | self.mapped[nodes],
            "mapped": mapped >= MAPPED_SHARE,
        }
        return pd.DataFrame(columns, nodes)

    def continued(self, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of these rivers, carried on up to the rim by the best reach; and of those that start near it."""
        ways, rivers, close = self.ways, self.ways.down_from(heads), self.ways.side / 20
        at_rim = KDTree(ways.places[self.notches]).query(ways.places[heads])[0] * ways.cell_size <= close
        left, tops = ways.integral(1, np.zeros_like(rivers))[1], np.full(len(rivers), -1)
        for head in heads[~at_rim]:
            tops[ways.down_from(head) & (left >= left[head] - close)] = head
        reaches = self.reaches(rivers)
        above = _best(reaches.assign(end=tops[reaches["end"]]).query("enters and end >= 0"))
        entering = np.append(heads[at_rim], above.index[above["span"] < ways.side / 4])
        return rivers | ways.down_from(above.index), ways.down_from(entering)

    def crossing(self, fed: float, known: np.ndarray, sea: np.ndarray) -> pd.DataFrame:
        """The reaches that enter, run far and score best, to outlets or the `sea` and then to those or `known` rivers.

        If a map shows any of them all along, only such count. If not, each must rank with `fed`, the best score of a
        river that the DEM itself feeds. A short and shallow one does not rank with the sea. With twice the weight on
        the fall another may be best, and it counts too: so a long creek does not hide a gentler river's last bend.
        """
        likely = self._far(sea)
        if shown := likely["mapped"].any():
            likely = likely[likely["mapped"]]
        else:
            likely = likely[likely["score"] >= AS_LARGE_A_BRANCH * fed]
        if sea.any():
            likely = likely[(likely["depth"] >= self.barrier) | (likely["span"] >= LONG_METRES)]
        best = likely["score"].max()
        gentle = likely.assign(score=likely["score"] / np.sqrt(likely["fall"]))
        picks = [_best(one[one["score"] >= AS_LARGE * one["score"].max()]).index for one in (likely, gentle)]
        trunks = likely.loc[np.union1d(*picks)]
        rivers = known | self.ways.down_from(trunks.index)
        branches = self.joining(rivers, AS_LARGE_A_BRANCH * best)
        return pd.concat([trunks, branches[branches["mapped"] | (not shown)]])

    def joining(self, rivers: np.ndarray, least: float) -> pd.DataFrame:
        """The reaches that enter, run far to one of these rivers, and score this much."""
        reaches = self._far(rivers)
        return _best(reaches[rivers[reaches["end"]] & (reaches["score"] >= least)])

    def stranded(self, rivers: np.ndarray, heights: np.ndarray, least: np.ndarray) -> pd.DataFrame:
        """The reaches that run far in a deep valley, score their node's `least`, and enter high above these rivers.

        One with twice that score needs half the height.
        """
        reaches, places = self._far(rivers), self.ways.places
        reaches = _best(reaches[(reaches["score"] >= least[reaches.index]) & (reaches["depth"] >= DEEP_METRES)])
        nearest = KDTree(places[rivers]).query(places[reaches.index])[1]
        above = heights[reaches.index] - np.append(heights[rivers], np.inf)[nearest]
        return reaches[above * reaches["score"] > STRANDED_METRES * least[reaches.index]]

    def _far(self, stops: np.ndarray) -> pd.DataFrame:
        reaches = self.reaches(stops)
        return reaches[reaches["enters"] & (reaches["span"] >= self.ways.side / 3)]


def _best(reaches: pd.DataFrame) -> pd.DataFrame:
    """The reach with the highest score to each end."""
    return reaches.sort_values("score", ascending=False, kind="stable").drop_duplicates("end")
