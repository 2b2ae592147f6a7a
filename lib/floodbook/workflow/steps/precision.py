"""The precision at which a large study keeps its rasters. The digits beyond it are noise, and most of a file's size.

Each raster is rounded before anything is made from it, so maps, classes and tables agree with the files. One of
`SMALL` cells or fewer takes too little room to be worth it.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from floodbook.grid import SMALL, map_blocks

FACTOR_BITS, SCORE_BITS, TAIL_BITS, METRE_BITS = 8, 8, 4, 7
"""With 8 significant bits, two of a float's four bytes are 0."""


def rounded_factor(raster: xr.DataArray) -> xr.DataArray:
    """Cut to `FACTOR_BITS` significant bits, or 0.8%, but for whole numbers. So none rises over a rating's break."""

    def cut(values: np.ndarray) -> np.ndarray:
        short = (values.view(np.uint32) & np.uint32(2**32 - 2 ** (24 - FACTOR_BITS))).view(np.float32)
        return np.where(values == np.rint(values), values, short)

    return _rounded(raster, cut)


def rounded_score(raster: xr.DataArray) -> xr.DataArray:
    """Raised by less than 0.004, and near 0 and 1 by an eighth of the gap. So none falls under a cut-off."""

    def raised(values: np.ndarray) -> np.ndarray:
        steps = _steps(np.minimum(values, 1 - values), SCORE_BITS)
        return np.ceil(values / steps) * steps

    return _rounded(raster, raised)


def rounded_metres(raster: xr.DataArray) -> xr.DataArray:
    """To within 4 mm, and more finely near 0. So no cell changes from wet to dry."""

    def nearest(values: np.ndarray) -> np.ndarray:
        steps = _steps(values, METRE_BITS)
        return np.rint(values / steps) * steps

    return _rounded(raster, nearest)


def _steps(gaps: np.ndarray, bits: int) -> np.ndarray:
    """Powers of two: 2 to the minus `bits`, or less if that leaves the gaps under `TAIL_BITS` significant bits."""
    powers = (gaps.view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    return (powers * np.float32(2.0 ** (1 - TAIL_BITS))).clip(np.float32(2.0**-100), np.float32(2.0**-bits))


def _rounded(raster: xr.DataArray, function: Callable[[np.ndarray], np.ndarray]) -> xr.DataArray:
    if raster.size <= SMALL:
        return raster
    made = map_blocks(lambda _, block: [function(block.astype(np.float32, copy=False))], [raster], ["rounded"])
    return raster.copy(deep=False, data=made["rounded"].data)
