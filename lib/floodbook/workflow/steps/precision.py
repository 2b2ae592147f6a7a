"""The precision at which a large study keeps its rasters. The digits beyond it are noise, and most of a file's size.

Each raster is rounded before anything is made from it, so maps, classes and tables agree with the files. One of
`SMALL` cells or fewer takes too little room to be worth it.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import xarray as xr

from floodbook.grid import SMALL, map_blocks

SCORE_BITS, TAIL_BITS, METRE_BITS = 8, 4, 7


def rounded_factor(raster: xr.DataArray) -> xr.DataArray:
    """To a float's upper two bytes, which is within 0.8%, but for whole numbers.

    It rounds down, or up where that keeps a cell on its side of a number of two significant digits: a rating's break.
    """

    def shortened(values: np.ndarray) -> np.ndarray:
        bits, (breaks, below, above) = values.view(np.uint32), _short_floats()
        codes = (bits + (bits >> 31) * np.uint32(0xFFFF)) >> 16
        short = np.where(values >= breaks.take(codes), above.take(codes), below.take(codes))
        return np.where((values == np.rint(values)) | np.isnan(values), values, short)

    return _rounded(raster, shortened)


@cache
def _short_floats() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each float of two bytes: any break before the next higher one, or else infinity; itself; and that one."""
    codes = np.arange(2**16)
    below, above = (
        (own.astype(np.uint32) << 16).view(np.float32) for own in (codes, codes + np.where(codes >> 15, -1, 1))
    )
    sizes = np.outer(10.0 ** np.arange(-12, 12), np.arange(10, 100)).ravel().astype(np.float32)
    breaks = np.hstack([-sizes[::-1], sizes, np.float32(np.inf)])
    following = breaks[np.searchsorted(breaks[:-1], below, "right")]
    return np.where(following < above, following, np.float32(np.inf)), below, above


def rounded_score(raster: xr.DataArray, up: bool = True) -> xr.DataArray:
    """By less than 0.004, and near 0 and 1 by an eighth of the gap: `up`, so that none falls under a cut-off."""

    def stepped(values: np.ndarray) -> np.ndarray:
        steps = _steps(np.minimum(values, 1 - values), SCORE_BITS)
        return (np.ceil if up else np.rint)(values / steps) * steps

    return _rounded(raster, stepped)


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
