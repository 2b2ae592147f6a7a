"""A recorded flood's water surface on the full grid, and the depth and freeboard under and above it."""

from typing import Any

import numpy as np
import xarray as xr

from floodbook.catalogue import Factor
from floodbook.factors.area import Area, held
from floodbook.grid import cells_of, masked, same_grid
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError
from floodbook.sampling.samples import labels_of
from floodbook.terrain import SeaLevel, river_network
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.masks import joined_to
from floodbook.tiles.picking import count, highest, lowest, sampled
from floodbook.water.fitting import BROOK_KM2, fit_levels

LEAST_DEPTH = np.float32(0.01)
"""A cell that flooded is given at least this depth, wherever the surface was fitted."""
DEEPEST = 100

LAYERS = {
    "water_level": "Water level",
    "recorded_depth": "Depth of the recorded flood",
    "freeboard": "Height above the recorded flood",
    "freeboard_error": "Standard error of the freeboard",
}


def water_surface(
    dem: xr.DataArray,
    flood: xr.DataArray,
    *,
    depths: xr.DataArray | None = None,
    rivers: Any = None,
    water: Any = None,
    main_rivers: Any = None,
    area: Any = None,
    sea_level: SeaLevel = None,
    valley_cells: int | None = None,
    clip: bool = True,
) -> xr.Dataset:
    """Fit the level of a recorded flood along its rivers, brooks and coasts, and carry it over the land around them.

    A level surface knows nothing of the flood's volume or speed, or of defences that fail.

    Parameters
    ----------
    dem : xarray.DataArray
        Heights in metres, from `read_dem`.
    flood : xarray.DataArray
        1 for flooded, 0 for dry and NaN for unknown, from `read_inventory`. It is taken as an extent unless its
        `record` attribute says that it holds points.
    depths : xarray.DataArray, optional
        Measured depths in metres, and NaN elsewhere: a few high-water marks, or a whole map. They are kept as they are.
    rivers, water, main_rivers, area, sea_level, valley_cells : optional
        As for `terrain_factors`.
    clip : bool
        With False, the rasters cover the whole DEM, so that a higher flood can come by way of land outside `area`.

    Returns
    -------
    xarray.Dataset
        Float32 rasters in metres, NaN outside the area, and lazy if they are large. `water_level` is in the DEM's
        datum. `freeboard` is the ground's height above it, and is negative under water and behind levees.
        `freeboard_error` is its standard error, from the fit and the DEM. `recorded_depth` is 0 on dry land; where the
        record says nothing, it covers what the water could reach. `dry_reach` is 1 on main rivers in other valleys.
        The `attrs` give the `evidence` ("outline" or "points"), the count of `marks`, the main rivers' typical
        `stage_m`, the brooks' `brook_stage_m`, the share of the main rivers that `borrowed` their stage, the flood's
        `mean_depth_m`, and the `scatter_m` of its shoreline.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> surface = fb.water_surface(dem, flood)
    >>> bool((surface.freeboard.where(flood == 1).max() < 0) & (surface.freeboard.max() > 100))
    True
    """
    maps = {"rivers": rivers, "water": water, "main_rivers": main_rivers, "area": area}
    dem, inside, sea, network = river_network(dem, **maps, sea_level=sea_level, valley_cells=valley_cells)
    grid, ground, coarse = same_grid(dem, flood, depths), cells_of(dem), network.coarse
    record, labels = flood.attrs.get("record", "extent"), kept(labels_of(masked(flood).transpose("y", "x")))
    measured = None if depths is None else _measured(depths, ground, sea)
    labels = labels if measured is None else np.where(np.isnan(measured), labels, np.int8(1))
    labels = kept(np.where(np.isnan(ground), np.int8(-1), labels))
    if not len(under_flood := sampled(ground, labels == 1)):
        raise FloodbookError("A water surface needs a flood, and no flooded cell of this record has a height.")
    lakes = coarse.holds(None if water is None else cells_of(read_mask(water, grid)))
    tidal = sea_level is None and np.quantile(under_flood, 0.9) >= 0
    fit = fit_levels(ground, labels, measured, network, lakes, outline=record == "extent", tidal=bool(tidal))

    flooded, level = labels == 1, coarse.enlarge(fit.around.level)
    if record == "extent":
        level = local(_inside, flooded, *map(coarse.enlarge, (np.nan_to_num(fit.within), ~np.isnan(fit.within))), level)
    if measured is not None:
        level = np.where(np.isnan(measured), level, ground + measured)
    level = kept(np.where(flooded, np.maximum(level, ground + LEAST_DEPTH), level), "Water level")
    freeboard, seeds = ground - level, flooded | (coarse.enlarge(network.streams(BROOK_KM2)) > 0.5)
    wet = joined_to(kept(seeds), (freeboard < 0) & (True if record == "presence" else labels != 0))

    cells = Area(inside if clip else dem)
    grids = level, np.where(wet, -freeboard, np.float32(0)), freeboard, coarse.enlarge(fit.around.error)
    layers = {
        name: cells.raster(held(own), Factor(name, LAYERS[name], "m")) for name, own in zip(LAYERS, grids, strict=True)
    }
    marked = cells.raster(held(coarse.enlarge(network.main & fit.apart) > 0.5), Factor("dry_reach", "Dry reach"))
    return xr.Dataset(layers | {"dry_reach": marked}, attrs=fit.facts)


def _inside(flooded: np.ndarray, sums: np.ndarray, shares: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """In the flood, the level between the flooded squares alone."""
    return np.divide(sums, shares, out=otherwise, where=flooded)


def _measured(depths: xr.DataArray, ground: Cells, sea: Cells | None) -> Cells:
    """The depths that tell a level. One of 0 only says that the cell was dry, and the sea's bed is no longer known."""
    values = cells_of(masked(depths).astype(np.float32, copy=False))
    values = np.where((values == 0) | np.isnan(ground) | (False if sea is None else sea), np.float32(np.nan), values)
    if count(np.abs(values) > DEEPEST):
        raise FloodbookError(
            f"The depths run from {lowest(values):,.4g} to {highest(values):,.4g}, which are not a flood's in "
            "metres. Convert them, set fill values to NaN, and subtract the DEM from water levels."
        )
    return values
