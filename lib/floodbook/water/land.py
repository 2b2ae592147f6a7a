"""The level that threatens dry land: the highest of the water that it drains to, the waters around, and the nearest.

The second puts the land behind a levee under the river's level, however its ditches run. The third serves the banks
of a steep valley, which drain to a reach far downstream.
"""

import numpy as np
from scipy import ndimage

from floodbook.factors.rivers import Rivers
from floodbook.factors.routing import carry_up, pass_heights
from floodbook.water.smoothing import Levels

POND_SHARE = 0.05
BANK_METRES = 300
LEVEE_METRES = 450
"""A barrier this narrow, such as a levee, an embankment or a row of dunes, is no ridge."""
_AROUND = np.ones((3, 3), bool)


def over_land(rivers: Rivers, waters: Levels, depths: np.ndarray, brooks: np.ndarray) -> Levels:
    """Levels in every square, from those of the flood and the main rivers, their `depths`, and the `brooks`' levels."""
    coarse, level = rivers.coarse, waters.level
    sources = _without_ponds(~np.isnan(level), rivers.main | ~np.isnan(brooks))
    around, error, deep = (
        coarse.spread(np.where(sources, own, np.nan), depths).astype(np.float32) for own in (*waters, depths)
    )
    shelter, most = _shelter(rivers, around, sources), deep / 2 + 1
    around -= shelter
    gaps, nearest = ndimage.distance_transform_edt(
        ~(rivers.main | ndimage.binary_opening(sources, _AROUND)), coarse.cell_size, return_indices=True
    )
    banks = np.where(gaps <= BANK_METRES, ndimage.uniform_filter(level[tuple(nearest)], 3) - shelter, np.nan)

    level = np.where(np.isnan(level), np.maximum(brooks, _drained_to(rivers, level, around)), level)
    level = _drained_to(rivers, level, around)
    level += _credible(around - level, most).clip(0)
    return Levels(np.fmax(level, coarse.mean + _credible(banks - coarse.mean, most)).astype(np.float32), error)


def beyond_ridges(rivers: Rivers, level: np.ndarray, flooded: np.ndarray) -> np.ndarray:
    """The squares that a ridge parts from all the `flooded` ones."""
    return ~ndimage.binary_propagation(flooded, _AROUND, _without_levees(rivers) <= level)


def _without_levees(rivers: Rivers) -> np.ndarray:
    filled = np.nan_to_num(rivers.heights, nan=np.nanmax(rivers.heights))
    return np.minimum(ndimage.grey_opening(filled, rivers.coarse.side(LEVEE_METRES)), rivers.heights)


def _credible(rises: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The part of each rise that water from beside could bring. A far greater one is a stream on the hills above."""
    return np.minimum(np.minimum(rises, most), 3 * most - rises)


def _without_ponds(water: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The bodies of water that are large or lie on a channel. A pond on a hill is no threat to the slopes below."""
    bodies, count = ndimage.label(water, _AROUND)
    on_channel = np.bincount(bodies[channels], minlength=count + 1) > 0
    return water & (on_channel | (np.bincount(bodies.ravel()) > POND_SHARE * water.sum()))[bodies]


def _shelter(rivers: Rivers, level: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """How far to lower a level behind a ridge, so that water from the sources has to rise as far as its pass."""
    rises = _without_levees(rivers) - level
    passes = pass_heights(rises, sources)
    return np.where(passes > 0, np.fmax(passes - rises, 0), 0)


def _drained_to(rivers: Rivers, level: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The first level that each square meets on its way downhill."""
    known = ~np.isnan(level)
    return carry_up(rivers.flow, known, np.where(known, level, otherwise).astype(np.float32))
