"""A flood that stands higher than the recorded one."""

from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.grid import cells_from, map_blocks
from floodbook.messages import FloodbookError
from floodbook.tiles.masks import joined_to
from floodbook.water.amounts import rise_metres

SEED, OPEN = 2, 1
HELD_M = 0.5
"""What kept land dry under the recorded flood's level, and does not show in the DEM, holds for less than this rise."""


def raise_flood(surface: xr.Dataset, metres: float) -> xr.DataArray:
    """The depth of a flood that stands some metres higher than the recorded one, on the land that it can reach.

    Water spreads from the recorded flood, from cell to cell, by their sides and corners. So a closed hollow, or the
    land behind an unbroken levee, stays dry until its rim is overtopped, and then fills to the river's level.

    Some land beside the flood stayed dry though it lies under the fitted level: the fit is too high there, or the DEM
    misses a wall. Such land floods once the rise passes its depth under that level, and at 0.5 m at the latest.
    From then on, a main river in another valley floods too, from the stage that it borrows.

    Water does not cross cells that are NaN. Where it could come by way of land outside your area, fit the surface with
    `clip=False`, and mask the depths afterwards. A level surface knows nothing of volume, speed or defences that fail.

    Parameters
    ----------
    surface : xarray.Dataset
        From `water_surface`.
    metres : float
        The rise, from 0 to 30. It is the same on every river, brook and coast.

    Returns
    -------
    xarray.DataArray
        Depths in metres as float32: 0 on dry land, and NaN outside the area. It is lazy if the surface is.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> surface = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    >>> depth = fb.raise_flood(surface, 2)
    >>> bool((depth > 0).sum() > (surface.recorded_depth > 0).sum())
    True
    """
    rise, rasters = rise_metres(metres), layers_of(surface)
    rasters += [surface["dry_reach"]] if rise >= HELD_M and "dry_reach" in surface else []

    def codes(freeboard: np.ndarray, recorded: np.ndarray, river: Any = 0) -> np.ndarray:
        sill = np.abs(freeboard) if rise < HELD_M else freeboard
        return np.where((recorded > 0) | (river > 0), np.uint8(SEED), np.uint8(OPEN)) * ((recorded > 0) | (sill < rise))

    kinds = cells_from(codes, rasters, np.uint8)
    reached = joined_to(kinds == SEED, kinds > 0)

    def depth(window: Window, freeboard: np.ndarray) -> list[np.ndarray]:
        return [(rise - freeboard).clip(0) * reached[window.toslices()]]

    factor = Factor(f"depth_rise_{rise:g}", f"Depth of a flood {rise:g} m higher", "m")
    return map_blocks(depth, rasters[:1], [factor.name])[factor.name].assign_attrs(factor.attrs)


def layers_of(surface: Any) -> list[xr.DataArray]:
    """A surface's freeboard and recorded depth."""
    if not (isinstance(surface, xr.Dataset) and {"freeboard", "recorded_depth"} <= set(surface)):
        raise FloodbookError(
            f"A flood's water surface is needed, not this {type(surface).__name__}. "
            "Fit one with fb.water_surface(dem, flood), and pass all of it."
        )
    return [surface["freeboard"], surface["recorded_depth"]]
