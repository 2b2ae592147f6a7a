"""The level that threatens dry land: the highest of the water that it drains to, the waters around, and the nearest.

The second puts the land behind a levee under the river's level, however its ditches run. The third serves the banks
of a steep valley, which drain to a reach far downstream.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import carry_up, pass_heights
from floodbook.factors.spreading import spread
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.masks import AROUND, joined_to, over_bodies
from floodbook.tiles.picking import count, highest
from floodbook.water.smoothing import Levels

POND_SHARE = 0.05
BANK_METRES = 300
LEVEE_METRES = 450
"""A barrier this narrow, such as a levee, an embankment or a row of dunes, is no ridge."""


def over_land(rivers: Rivers, waters: Levels, depths: Cells, brooks: Cells, ridges: Cells) -> Levels:
    """Levels in every square, from those of the flood and the main rivers, their `depths`, and the `brooks`' levels.

    `ridges` are the heights `without_levees`.
    """
    coarse, level = rivers.coarse, waters.level
    sources = _without_ponds(~np.isnan(level), rivers.main | ~np.isnan(brooks))
    around, error, deep = spread(np.where(sources, level, np.nan), waters.error, depths, weights=depths)
    shelter, most = kept(_shelter(ridges - around, sources)), deep / 2 + 1
    around = around - shelter
    reach = int(BANK_METRES / coarse.cell_size) + 6
    banks = local(partial(_banks, coarse.cell_size), level, rivers.main, sources, margin=reach) - shelter

    level = kept(np.where(np.isnan(level), np.maximum(brooks, _drained_to(rivers, level, around)), level))
    level = _drained_to(rivers, level, around)
    level = level + np.maximum(_credible(around - level, most), 0)
    return Levels(kept(np.fmax(level, coarse.mean + _credible(banks - coarse.mean, most))), error)


def beyond_ridges(ridges: Cells, level: Cells, flooded: Cells) -> Cells:
    """The squares that a ridge parts from all the `flooded` ones."""
    return ~joined_to(flooded, flooded | (ridges <= level))


def without_levees(rivers: Rivers) -> Cells:
    """The squares' heights, with their narrow barriers taken away."""
    filled, side = np.nan_to_num(rivers.heights, nan=highest(rivers.heights)), rivers.coarse.side(LEVEE_METRES)
    return kept(np.minimum(local(partial(ndimage.grey_opening, size=side), filled, margin=side - 1), rivers.heights))


def _banks(cell_size: float, level: np.ndarray, main: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The level of the nearest main river or wide water, on its banks; NaN elsewhere."""
    waters = main | ndimage.binary_opening(sources, AROUND)
    if not waters.any():
        return np.full_like(level, np.nan)
    gaps, nearest = ndimage.distance_transform_edt(~waters, cell_size, return_indices=True)
    return np.where(gaps <= BANK_METRES, ndimage.uniform_filter(level[tuple(nearest)], 3), np.nan)


def _credible(rises: Cells, most: Cells) -> Cells:
    """The part of each rise that water from beside could bring. A far greater one is a stream on the hills above."""
    return np.minimum(np.minimum(rises, most), 3 * most - rises)


def _without_ponds(water: Cells, channels: Cells) -> Cells:
    """The bodies of water that are large or lie on a channel. A pond on a hill is no threat to the slopes below."""
    least = POND_SHARE * count(water)
    return over_bodies(water, channels, water, decide=lambda on_channel, squares: (on_channel > 0) | (squares > least))


def _shelter(rises: Cells, sources: Cells) -> Cells:
    """How far to lower a level behind a ridge, so that water from the sources has to rise as far as its pass."""
    passes = pass_heights(rises, sources)
    return np.where(passes > 0, np.fmax(passes - rises, 0), 0)


def _drained_to(rivers: Rivers, level: Cells, otherwise: Cells) -> Cells:
    """The first level that each square meets on its way downhill."""
    known = ~np.isnan(level)
    return carry_up(rivers.flow, known, np.where(known, level, otherwise))
