"""What the maps say of the user's own sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.features import rasterize
from rasterio.windows import Window

from floodbook.grid import Grid, same_grid, values_at
from floodbook.io.coordinates import DEGREES, transformer
from floodbook.io.files import file_name
from floodbook.io.geotiff import class_key
from floodbook.io.sources import Source
from floodbook.io.tables import read_sites
from floodbook.io.vectors import holds_shapes, place_shapes, read_features
from floodbook.mapping import WATER
from floodbook.messages import note

ANSWERS = "class_name", "freeboard", "freeboard_error", "recorded_depth", "predicted_depth", "trust"
"""Columns that readers take for the map's answers, even in a study that has no such map."""


def site_scores(path: Source, maps: Mapping[str, xr.DataArray]) -> pd.DataFrame:
    """The sites of a file with their own columns, as written; their degrees; each map's value; and their x and y.

    Values are blank off the map. The map `class` gets a `class_name` too, and `trust` is given in words. A column of
    the user's that has one of these names, and other values, gains `_given`. A polygon, a line or several points
    are read where the `class` is highest, and then the `freeboard` least.
    """
    grid = same_grid(*maps.values())
    sites = read_sites(path, grid)
    if "class" in maps and holds_shapes(path):
        sites.update(_most_exposed(path, maps, grid)[["x", "y"]])
    x, y = sites.pop("x").to_numpy(), sites.pop("y").to_numpy()
    rows, columns = grid.cells(x, y)
    on_grid = grid.contains(rows, columns)
    scores = np.full((len(sites), len(maps)), np.nan, np.float32)
    scores[on_grid] = values_at(xr.Dataset(maps), rows[on_grid], columns[on_grid])[list(maps)]
    if blank := int((np.isnan(scores).all(axis=1) & np.isfinite(x)).sum()):
        note(f"{blank:,} of the sites in {file_name(path)} lie off the map, and have no score.")
    degrees = np.round(transformer(grid.crs, DEGREES).transform(x.tolist(), y.tolist()), 7)
    added: dict[str, Any] = dict(zip(("longitude", "latitude"), np.where(np.isfinite(x), degrees, np.nan), strict=True))
    for name, values in pd.DataFrame(scores, columns=list(maps)).items():
        words = {code: word.partition(": ")[0] for code, (word, _) in class_key(maps[str(name)]).items()}
        added[str(name)] = values.map(words) if name == "trust" else values.astype("Int64") if words else values
        added |= {"class_name": values.map(words)} if name == "class" and words else {}
    added |= {"x": x, "y": y}
    sites = sites.rename(columns={"x (own)": "x", "y (own)": "y"})
    for name in {"longitude", "latitude", "x", "y"}.intersection(sites):
        own = pd.to_numeric(sites[name], errors="coerce")
        if own.count() == sites[name].count() and np.allclose(own, added[name], rtol=0, atol=1e-6, equal_nan=True):
            added[name] = own
            del sites[name]
    sites = sites.rename(columns={name: f"{name}_given" for name in ANSWERS})
    return sites.join(pd.DataFrame(added), suffixes=("_given", ""))


def _most_exposed(source: Source, maps: Mapping[str, xr.DataArray], grid: Grid) -> pd.DataFrame:
    """By the row of each site that is more than a point, the `x` and `y` of the worst cell that it touches."""
    features = read_features(source, grid, whole=True).reset_index(drop=True)
    wide = shapely.get_num_coordinates(features.geometry.array) > 1
    if not wide.any():
        return pd.DataFrame(columns=["x", "y"])
    shapes = place_shapes(features, source, grid).geometry
    found = [np.empty((3, 0), int)]
    for site, shape in shapes[wide[shapes.index] & shapes.intersects(shapely.box(*grid.bounds))].items():
        rows, columns = grid.cells(shape.bounds[::2], shape.bounds[1::2])
        top, left = rows.min() - 1, columns.min() - 1
        window = Window(left, top, np.ptp(columns) + 3, np.ptp(rows) + 3).intersection(grid.whole)
        part = grid.part(window)
        rows, columns = rasterize([shape], part.shape, transform=part.transform, all_touched=True).nonzero()
        found.append(np.array([np.full(len(rows), site), rows + window.row_off, columns + window.col_off], int))
    sites, rows, columns = np.hstack(found)
    cells = values_at(xr.Dataset({name: maps[name] for name in ("class", "freeboard") if name in maps}), rows, columns)
    cells = cells.assign(site=sites, safety=-(cells["class"] % WATER)).dropna(subset="class")
    return cells.sort_values(list(cells.filter(["safety", "freeboard"])), kind="stable").groupby("site").first()
