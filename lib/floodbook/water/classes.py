"""Classes that say how much higher the water would have to stand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.grid import map_blocks, with_classes
from floodbook.mapping import CLASS_KEY, with_water
from floodbook.messages import FloodbookError

SAFE_METRES = (2.5, 10.0)
"""The bounds on how far above the flood "very low" begins."""
HIGH = 4


def freeboard_bounds(mean_depth_m: float) -> list[float]:
    """The rises that end "high", "moderate" and "low". Deep floods vary most, so the last is twice the mean depth.

    >>> freeboard_bounds(0.4), freeboard_bounds(3.3)
    ([0.5, 1.0, 2.5], [1.0, 2.5, 6.5])
    """
    last = float(np.clip(2 * mean_depth_m, *SAFE_METRES))
    return [max(round(2 * last * share) / 2, 0.5) for share in (0.15, 0.4, 1)]


def classify_freeboard(
    surface: xr.Dataset,
    bounds: Sequence[float] | None = None,
    *,
    predicted: xr.DataArray | None = None,
    water: Any = None,
) -> xr.DataArray:
    """Cut a flood's freeboard into five classes of susceptibility, by how much higher the water would have to stand.

    Land under the flood's level is "very high" (5), even if a levee kept it dry. Above that, one standard error is
    taken off the freeboard first, so that doubtful land falls in the higher class.

    Parameters
    ----------
    surface : xarray.Dataset
        From `water_surface`.
    bounds : three floats, optional
        The rises in metres up to which land is "high" (4), "moderate" (3) and "low" (2). Land above the last is "very
        low" (1). By default that is twice the flood's mean depth, within 2.5 to 10 m.
    predicted : xarray.DataArray, optional
        1 where a model calls the land flooded. Such land is "high" at least, since rain or groundwater may flood what
        no surface reaches.
    water : str, Path, GeoDataFrame or xarray.DataArray, optional
        Permanent water, as `read_mask` takes or gives it. It becomes class 6.

    Returns
    -------
    xarray.DataArray
        The classes as float32, with NaN outside the area. Its `attrs` hold the bounds as `freeboard_m`, and the
        classes' colours and names, which give the metres. It is lazy if the surface is.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> classes = fb.classify_freeboard(fb.water_surface(dem, flood), [0.5, 1, 3])
    >>> float(classes.where(flood == 1).min()), classes.freeboard_m
    (5.0, [0.5, 1.0, 3.0])
    """
    limits = np.asarray(freeboard_bounds(surface.attrs["mean_depth_m"]) if bounds is None else bounds, float)
    if limits.shape != (3,) or not (np.diff(limits, prepend=0) > 0).all():
        raise FloodbookError(f"The classes need three rising heights in metres, all over 0, not {limits.tolist()}.")

    def classes(_: Window, freeboard: np.ndarray, error: np.ndarray, called: Any = 0) -> list[np.ndarray]:
        codes = np.where(freeboard < 0, HIGH + 1, HIGH - np.searchsorted(limits, freeboard - error))
        return [np.where(np.isnan(freeboard), np.nan, np.maximum(codes, HIGH * (called == 1)))]

    rasters = [surface["freeboard"], surface["freeboard_error"], *([] if predicted is None else [predicted])]
    near, middle, far = (f"{limit:g}" for limit in limits)
    spans = f"over {far}", f"{middle} to {far}", f"{near} to {middle}", f"up to {near}"
    meanings = [*(f"{span} m above the flood" for span in spans), "under the flood's level"]
    meanings[HIGH - 1] += ", or flooded in the model" * (predicted is not None)
    key = {code: (f"{name}: {meanings[code - 1]}", colour) for code, (name, colour) in CLASS_KEY.items()}
    land = with_classes(map_blocks(classes, rasters, ["classes"])["classes"], key)
    return with_water(land, water).assign_attrs(freeboard_m=limits.tolist())
