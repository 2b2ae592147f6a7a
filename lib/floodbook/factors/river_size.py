"""How large the main rivers are, by their valleys and their channels, as surfaces on the coarse squares."""

import numpy as np
from scipy import ndimage

from floodbook.catalogue import USUAL_WIDTH_M
from floodbook.factors.rivers import Rivers
from floodbook.factors.spreading import spread
from floodbook.tiles.cells import Cells, kept

VALLEY_METRES, LEAST_DEPTH = 3000, 0.3
"""The width of the land that a valley's depth is measured from, and the metres added so that no depth is 0."""
REACH_METRES = 20_000
"""A river's valley and width are averaged over this length, since its flood changes far more slowly than they do."""
STATED_METRES = 1500
"""The width of the window in which a river's stated size is looked for. Global maps of rivers stray by 500 m."""


def valley_depth(rivers: Rivers) -> Cells:
    """How far the main rivers lie below the land around them, in metres. A coast has no valley."""
    depths = np.fmax(rivers.coarse.average(rivers.coarse.mean, VALLEY_METRES) - rivers.beds(rivers.main), 0)
    return _spread(rivers, _along(rivers, depths + LEAST_DEPTH), LEAST_DEPTH)


def channel_width(rivers: Rivers, least: Cells | None = None) -> Cells:
    """The main rivers' width in metres: as seen, or as a map states, and no less than the squares' `least`."""
    widths, coarse = _along(rivers, rivers.widths + USUAL_WIDTH_M), rivers.coarse
    if rivers.sizes is not None:
        stated = coarse.filtered(ndimage.maximum_filter, rivers.sizes, STATED_METRES)
        widths = np.where(stated > 0, np.maximum(stated, widths - USUAL_WIDTH_M), widths)
    if least is not None:
        widths = np.maximum(widths, coarse.filtered(ndimage.maximum_filter, np.nan_to_num(least), STATED_METRES))
    return _spread(rivers, widths, USUAL_WIDTH_M)


def _along(rivers: Rivers, values: Cells) -> Cells:
    """The geometric mean of the values on the main rivers nearby."""
    logs = np.where(rivers.main & ~rivers.coast, np.log(values), np.nan)
    return np.exp(rivers.coarse.average(rivers.coarse.average(logs, REACH_METRES), REACH_METRES))


def _spread(rivers: Rivers, values: Cells, at_coast: float) -> Cells:
    """Positive values on the main rivers, spread over the land as their levels are."""
    logs = np.log(np.where(rivers.coast, at_coast, values))
    return np.exp(spread(kept(np.astype(np.where(rivers.main, logs, np.nan), np.float32)))[0])
