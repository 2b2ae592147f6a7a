"""The chance of flooding in a year, between floods whose return periods are known."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.grid import each_block, map_blocks
from floodbook.messages import FloodbookError, note
from floodbook.water.amounts import by_years
from floodbook.water.rises import layers_of
from floodbook.water.surface import LEAST_DEPTH

CROSSING = 0.02
"""The share of a flood that may be dry in a rarer one, as no more than a difference between two surveys."""


def annual_probability(floods: Mapping[Any, xr.Dataset]) -> xr.DataArray:
    """Each cell's chance of flooding in a year, from the water surfaces of floods with known return periods.

    Between two floods, the water's level is taken to rise evenly with the logarithm of the return period. A cell that
    is dry in one, with a freeboard of f1, and wet in the next, with f2, floods |f1| / (|f1| + |f2|) of the way between
    them. So the map keeps to every outline given, also behind a levee. Where outlines cross, the more frequent counts.

    Parameters
    ----------
    floods : dict of xarray.Dataset
        Two or more results of `water_surface` on one grid, by return period in years: a number over 1, or text such as
        "100-year". A rarer flood that is clearly the smaller is refused.

    Returns
    -------
    xarray.DataArray
        Probabilities as float32, lazy if the surfaces are. Nothing is extrapolated. Within the most frequent flood the
        value is 1 / its years, which means *at least* that. Above the rarest it is NaN: less likely than that flood,
        but not safe. Its `attrs` hold the years as `return_periods`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> small = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    >>> large = fb.water_surface(dem, (fb.raise_flood(small, 3) > 0).where(dem.notnull()))
    >>> chance = fb.annual_probability({10: small, 500: large})
    >>> round(float(chance.max()), 3), round(float(chance.min()), 3)
    (0.1, 0.002)
    """
    surfaces = {years: layers_of(surface) for years, surface in by_years(floods).items()}
    check_order({years: depth for years, (_, depth) in surfaces.items()})
    periods = list(surfaces)

    def chance(_: Window, *layers: np.ndarray) -> list[np.ndarray]:
        gaps, depths = [np.abs(freeboard).clip(LEAST_DEPTH) for freeboard in layers[::2]], layers[1::2]
        years = np.where(depths[0] > 0, periods[0], np.nan)
        for (frequent, rare), (above, under), depth in zip(pairwise(periods), pairwise(gaps), depths[1:], strict=True):
            new = np.isnan(years) & (depth > 0)
            years[new] = frequent * (rare / frequent) ** (above[new] / (above[new] + under[new]))
        return [(1 / years).astype(np.float32)]

    factor = Factor("annual_probability", "Annual probability of flooding")
    made = map_blocks(chance, [layer for layers in surfaces.values() for layer in layers], [factor.name])
    return made[factor.name].assign_attrs(factor.attrs, return_periods=periods)


def check_order(floods: Mapping[float, xr.DataArray]) -> None:
    """Refuse a flood that is clearly smaller than the more frequent one before it. Each is over 0 where wet, else 0."""
    for (frequent, one), (rare, other) in pairwise(floods.items()):
        counts = np.zeros(3, int)
        for _, (small, large) in each_block([one, other], local=True):
            kinds = (small > 0) & (large >= 0), (small > 0) & (large == 0), (small == 0) & (large > 0)
            counts += [np.count_nonzero(cells) for cells in kinds]
        wet, lost, gained = counts
        crossing = f"{lost / max(wet, 1):.0%} of the {frequent:g}-year flood is dry in the {rare:g}-year flood"
        if lost > max(CROSSING * wet, 2 * gained):
            raise FloodbookError(
                f"{crossing}, which is the smaller of the two. A rarer flood must be larger: check which flood has "
                "which return period, and that each holds its whole extent, not only the band beyond the last."
            )
        if lost > CROSSING * wet:
            note(f"{crossing}. That land keeps the higher probability. Check that both maps show the same rivers.")
        elif not gained:
            note(f"The {rare:g}-year flood covers no more land than the {frequent:g}-year flood. Check their files.")
