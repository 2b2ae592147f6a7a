"""A recorded flood's water surface on the full grid, and the depth and freeboard under and above it."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.factors.area import Area, held
from floodbook.grid import Reader, load, masked, same_grid
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError
from floodbook.sampling.samples import labels_of
from floodbook.terrain import SeaLevel, river_network
from floodbook.water.fitting import BROOK_KM2, fit_levels
from floodbook.water.land import beyond_ridges
from floodbook.water.reach import OPEN, SEED, reachable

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
    grid, ground, coarse = same_grid(dem, flood, depths), dem.to_numpy(), network.coarse
    record, labels = flood.attrs.get("record", "extent"), labels_of(masked(flood).transpose("y", "x"))
    measured = np.broadcast_to(np.float32(np.nan), grid.shape) if depths is None else _measured(depths, ground, sea)
    labels[~np.isnan(measured)] = 1
    labels[np.isnan(ground)] = -1
    if not (labels == 1).any():
        raise FloodbookError("A water surface needs a flood, and no flooded cell of this record has a height.")
    lakes = np.zeros(coarse.shape) if water is None else coarse.pool(read_mask(water, grid).to_numpy(), np.maximum)
    tidal = sea_level is None and np.quantile(ground[labels == 1], 0.9) >= 0
    fit = fit_levels(ground, labels, measured, network, lakes > 0, outline=record == "extent", tidal=bool(tidal))
    if record == "presence":
        labels[labels == 0] = -1

    in_flood, within = (~np.isnan(fit.within)).astype(np.float32), np.nan_to_num(fit.within)
    apart = beyond_ridges(network, fit.around.level, coarse.pool(labels == 1, np.maximum) > 0)
    channels, dry_reaches = (mask.astype(np.float32) for mask in (network.streams(BROOK_KM2), network.main & apart))

    def fitted(window: Window) -> np.ndarray:
        cells, levels = window.toslices(), coarse.enlarge(fit.around.level, window)
        wet = labels[cells] == 1
        if record == "extent" and wet.any():
            np.divide(coarse.enlarge(within, window), coarse.enlarge(in_flood, window), out=levels, where=wet)
        np.add(ground[cells], measured[cells], out=levels, where=~np.isnan(measured[cells]))
        return np.maximum(levels, ground[cells] + LEAST_DEPTH, out=levels, where=wet)

    level = held(grid.gather(fitted))

    def freeboard(window: Window) -> np.ndarray:
        return ground[window.toslices()] - level(window)

    def open_to_water(window: Window) -> np.ndarray:
        said, under = labels[window.toslices()], freeboard(window) < 0
        source = (said == 1) | (coarse.enlarge(channels, window) > 0.5)
        return np.where(source, SEED, OPEN) * (under & (said != 0))

    wet, cells = reachable(grid, open_to_water), Area(inside if clip else dem)
    readers: dict[str, Reader] = {
        "water_level": level,
        "recorded_depth": lambda window: np.where(wet(window), -freeboard(window), 0),
        "freeboard": freeboard,
        "freeboard_error": partial(coarse.enlarge, fit.around.error),
    }
    layers = {name: cells.raster(read, Factor(name, LAYERS[name], "m")) for name, read in readers.items()}
    marked = cells.raster(lambda window: coarse.enlarge(dry_reaches, window) > 0.5, Factor("dry_reach", "Dry reach"))
    return xr.Dataset(layers | {"dry_reach": marked}, attrs=fit.facts)


def _measured(depths: xr.DataArray, ground: np.ndarray, sea: np.ndarray | None) -> np.ndarray:
    """The depths that tell a level. One of 0 only says that the cell was dry, and the sea's bed is no longer known."""
    values = load(masked(depths)).to_numpy().astype(np.float32, copy=not depths.chunks)
    values[(values == 0) | np.isnan(ground) | (False if sea is None else sea)] = np.nan
    if (values > DEEPEST).any() or (values < -DEEPEST).any():
        raise FloodbookError(
            f"The depths run from {np.nanmin(values):,.4g} to {np.nanmax(values):,.4g}, which are not a flood's in "
            "metres. Convert them, set fill values to NaN, and subtract the DEM from water levels."
        )
    return values
