"""The reaches of HydroRIVERS within a box."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import shapely

from floodbook.io.boxes import Box
from floodbook.io.coordinates import DEGREES, crs_name
from floodbook.io.fetching.tiles import Found
from floodbook.io.files import listing
from floodbook.io.rivers import COARSE_COLUMNS, write_rivers

ID, KM2 = COARSE_COLUMNS
NEARBY_KM = 20
GREAT_KM2, FAR_LARGER = 5000, 10
"""A river outside the box is remarked on if it drains this much, and this many times more than any within it."""


def write_reaches(regions: list[Found], box: Box, path: Path) -> tuple[str, list[str]]:
    """Write the reaches that meet the box, and give what they are, and any remarks."""
    none = geopandas.GeoDataFrame({name: np.empty(0) for name in COARSE_COLUMNS}, geometry=[], crs=DEGREES)
    tables = (_read(region, piece) for region in regions for piece in box.widened(NEARBY_KM).pieces())
    nearby = pd.concat([table for table in tables if len(table)] or [none]).drop_duplicates(ID).sort_values(ID)
    reaches = nearby[nearby.intersects(shapely.multipolygons(shapely.box(*np.transpose(box.pieces()))))]
    write_rivers(reaches.reset_index(drop=True), path)
    largest, beyond = (np.max(table[KM2].to_numpy(), initial=0) for table in (reaches, nearby))
    remarks = ["It has no river here, so the main rivers are found from the elevation model alone."] * reaches.empty
    if beyond >= max(GREAT_KM2, FAR_LARGER * largest):
        remarks.append(
            f"A river that drains {beyond:,.0f} km² passes within {NEARBY_KM} km, outside the elevation model, so its "
            f"floods are not mapped. If they could reach the area, set `grid.margin_km` to {NEARBY_KM + 5}."
        )
    return f"{len(reaches):,} reaches" + f", of which the largest drains {largest:,.0f} km²" * bool(largest), remarks


def _read(region: Found, box: Box) -> geopandas.GeoDataFrame:
    try:
        reaches = pyogrio.read_dataframe(region.file("vector"), bbox=tuple(box))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise region.surprise(f"its shapes cannot be read ({error})") from None
    if not (reaches.crs and reaches.crs.equals(DEGREES, ignore_axis_order=True)):
        raise region.surprise(f"its CRS is {reaches.crs and crs_name(reaches.crs)}, and not EPSG:4326")
    if lacking := [name for name in COARSE_COLUMNS if name not in reaches.select_dtypes("number")]:
        raise region.surprise(f"it has no column of numbers named {listing(lacking)}")
    if not (reaches[KM2].between(0, 1e7).all() and (shapely.get_dimensions(reaches.geometry.array) == 1).all()):
        raise region.surprise("it holds other shapes than lines, or areas that no river drains")
    return reaches
