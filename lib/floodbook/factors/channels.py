"""Wide channels: the flat water between steep banks that a DEM shows, or that a map does."""

import numpy as np
from scipy.spatial import KDTree

from floodbook._kernels.channels import best_runs, measure_widths
from floodbook.factors.coarse import Coarse
from floodbook.factors.ways import Ways
from floodbook.parallel import thread_map
from floodbook.tiles.cells import SIDE, Cells, Tile, tiles, widened
from floodbook.tiles.picking import inside

STAGES_METRES = np.array([0.5, 1, 2, 4])
WIDENING = 1.7
"""How much wider a channel may be at four times the stage. A rounded valley is twice as wide, and a V four times."""
LEAST_CELLS, LINE_CELLS = 1.5, 3
"""A flat channel is wider than the first, and mapped water than the second, which a line may cover."""
BLUR_CELLS = 0.75
"""How much wider a sheer bank seems at its top than at its foot, since cells straddle it."""
REACH_METRES = 4000
AS_WIDE, WIDE_METRES = 1 / 3, 100
"""The share of the widest river's width that another needs to rank with it, and the width that always suffices."""
LONG_METRES = 5000
"""A wide river is this long, or a third of the DEM's side. So a pond is none."""
GAP = 2
"""A stretch with no channel, such as a bridge or rapids, cancels this many times its length."""


def channel_widths(coarse: Coarse, ways: Ways, mapped: Cells | None) -> tuple[np.ndarray, np.ndarray]:
    """Along the ways, the width in metres of the flat channel or mapped water (0 if neither), and that of the bed."""
    size = coarse.cell_size / coarse.step
    banks = _widths(coarse, coarse.dem, ways.cells, STAGES_METRES)
    flat = (banks[:, 2:] - BLUR_CELLS < WIDENING * banks[:, :2]) & (banks[:, :2] > LEAST_CELLS)
    widths = np.where(flat, banks[:, :2], np.inf).min(axis=1)
    if mapped is not None:
        near = np.flatnonzero(ways.of(coarse.holds(mapped)))
        shores = np.astype(~mapped, np.uint8)  # as a DEM in which the land stands 1 m over the water
        water = _widths(coarse, shores, ways.cells[near], STAGES_METRES[:1])[:, 0]
        wider = (water > LINE_CELLS) & np.isfinite(water)
        widths[near[wider]] = water[wider]
    return size * np.nan_to_num(widths, posinf=0), size * banks[:, 0]


def _widths(coarse: Coarse, heights: Cells, squares: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """The width in cells of water at each stage in each of these squares."""
    reach, order = REACH_METRES / coarse.cell_size * coarse.step, np.argsort(squares)
    margin, rising = int(reach * 17 / 16) + 2, squares[order]  # the last stride may pass the reach

    def measure(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        chosen, places = inside(rising, tile, coarse.shape[1])
        if not len(chosen):
            return chosen, widths[:0]
        cells = coarse.cells(tile)
        window, own = widened(cells, margin, heights.shape)
        rows, columns = np.divmod(places, tile[1].stop - tile[1].start)
        tops, lefts = own[0].start + coarse.step * rows, own[1].start + coarse.step * columns
        return chosen, measure_widths(heights[window], tops, lefts, coarse.step, stages, reach)

    widths = np.empty((len(squares), len(stages)), np.float32)
    for chosen, own in thread_map(measure, tiles(coarse.shape, -(-max(SIDE, margin) // coarse.step))):
        widths[order[chosen]] = own
    return widths


def widest(ways: Ways, widths: np.ndarray, mouths: np.ndarray) -> tuple[np.ndarray, float]:
    """The heads of the long rivers that rank with the widest, and its width in metres.

    The widest stays so for most of the way down to an outlet or one of the `mouths`, which a lake does not.
    """
    long, width = min(ways.side / 3, LONG_METRES), 0.0
    for least in WIDE_METRES / AS_WIDE / 1.5 ** np.arange(14):
        lasting = ways.integral(np.where(widths >= least, 1, -GAP), mouths)[1] >= 0
        if runs := [run for run in _long_runs(ways, widths >= least, long) if lasting[run[0]]]:
            width = float(np.median(widths[runs[0]]))
            break
    heads, taken = [], np.empty((0, 2))
    for run in _long_runs(ways, widths >= min(AS_WIDE * width, WIDE_METRES), long) if width else []:
        apart = KDTree(taken).query(ways.places[run])[0] > np.maximum(widths[run] / ways.cell_size, 4)
        if ways.lengths[run[apart]].sum() >= long / 2:  # many ways run side by side down one wide channel
            heads.append(run[0])
            taken = np.vstack([taken, ways.places[run]])
    return np.array(heads, int), width


def _long_runs(ways: Ways, channel: np.ndarray, long: float) -> list[np.ndarray]:
    """The channel's nodes in each run of this length, the longest first."""
    heads, sums = best_runs(ways.below, np.where(channel, ways.lengths, -GAP * ways.lengths))
    ends = np.flatnonzero(sums >= long)
    longest = dict.fromkeys(heads[ends[np.argsort(-sums[ends], kind="stable")]].tolist())
    nodes = np.flatnonzero(channel)
    nodes = nodes[np.argsort(heads[nodes], kind="stable")]
    starts, stops = (np.searchsorted(heads[nodes], list(longest), side) for side in ("left", "right"))
    return [nodes[start:stop] for start, stop in zip(starts, stops, strict=True)]
