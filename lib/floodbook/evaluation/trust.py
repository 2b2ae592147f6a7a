"""Where a map has nothing behind it: land that the record does not reach, and land unlike the training data."""

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.grid import map_blocks, with_classes
from floodbook.mapping import UNLIKE, UNRECORDED, WATER


def trust_map(
    classes: xr.DataArray, applicability: xr.DataArray | None = None, record: xr.DataArray | bool = False
) -> xr.DataArray:
    """Class each place by the reasons not to rely on a map there.

    Parameters
    ----------
    classes : xarray.DataArray
        The map, from `classify_map` or `classify_freeboard`. Its permanent water gets no class of trust.
    applicability : xarray.DataArray, optional
        0 where the land is unlike the training data, from `AreaOfApplicability.map`.
    record : xarray.DataArray or bool
        The record that tested the map, from `read_inventory`; True for samples, which have no outline; or False if
        nothing local did.

    Returns
    -------
    xarray.DataArray
        1 where there is no such reason; 2 outside the record, or everywhere if there is none; 3 on land that is unlike
        the training data; and 4 where both hold. Its `attrs` name the classes.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> trust = fb.trust_map(fb.classify_map(1 - dem / dem.max()), dem < 900, flood.where(dem.x < dem.x.mean()))
    >>> trust.to_series().value_counts(normalize=True).sort_index().round(1).to_dict()
    {1.0: 0.5, 2.0: 0.5, 3.0: 0.0, 4.0: 0.0}
    """
    outlined = isinstance(record, xr.DataArray) and record.attrs.get("record") != "points"
    given = {"classes": classes, "applicability": applicability, "record": record if outlined else None}
    rasters = {name: raster for name, raster in given.items() if isinstance(raster, xr.DataArray)}

    def codes(_: Window, *blocks: np.ndarray) -> list[np.ndarray]:
        own = dict(zip(rasters, blocks, strict=True))
        unrecorded = np.isnan(own["record"]) if outlined else record is False
        trust = np.float32(1) + unrecorded + np.float32(2) * (own.get("applicability", 1) == 0)
        return [np.where(own["classes"] < WATER, trust, np.float32(np.nan))]

    beyond = UNRECORDED if outlined else "unchecked"
    best = "within the record" if outlined else "no known doubt" if applicability is None else "like the training data"
    names = [best, beyond, UNLIKE, f"{beyond}, and {UNLIKE}"]
    key = dict(enumerate(zip(names, ("#f7f7f7", "#969696", "#d55e00", "#7f2704"), strict=True), 1))
    possible = [1, 2] if outlined else [2] if record is False else [1]
    possible += [] if applicability is None else [code + 2 for code in possible]
    trust = map_blocks(codes, [*rasters.values()], ["trust"])["trust"].assign_attrs(long_name="Trust")
    return with_classes(trust, {code: key[code] for code in possible})
