"""Rasters, shapes and a grid's place on Earth, in the forms that the browser's side reads (`static/grid.js`)."""

import base64
import json
import math
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
import xarray as xr
from numpy.polynomial.chebyshev import chebvander2d
from rasterio.windows import Window

from floodbook.grid import Grid, load, masked, overview, pooled
from floodbook.io.coordinates import DEGREES, transformer
from floodbook.mapping import CLASS_NAMES, WATER
from floodbook.messages import FloodbookError
from floodbook.plot.basemap import hillshade
from floodbook.webmap.legends import Legend

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MOST_CLASS_CELLS, MOST_CELLS = 8_000_000, 1_000_000
"""Classes take far fewer bytes than measurements, so more of them are sent."""
MOST_CORNERS = 200_000
DEGREE = 9


def placement(grid: Grid) -> dict[str, Any]:
    """Chebyshev series from Web Mercator to the grid's columns and rows, and back, so that any CRS needs no library.

    Both are of coordinates that run from -1 to 1 over the grid's bounds and a margin.
    """
    nodes = np.cos(np.linspace(0, np.pi, 3 * DEGREE))
    u, v = (each.ravel() for each in np.meshgrid(nodes, nodes))
    terms, cells = chebvander2d(u, v, [DEGREE] * 2), np.array([[-1, -1], [grid.width + 1, grid.height + 1]])
    longitudes, latitudes = transformer(grid.crs, DEGREES).transform(*(grid.transform @ _spread(cells, u, v)))
    longitudes = (longitudes - longitudes[0] + 180) % 360 - 180 + longitudes[0]
    world = np.column_stack([longitudes / 360 + 0.5, 0.5 - np.arcsinh(np.tan(np.radians(latitudes))) / (2 * np.pi)])
    box = np.array([world.min(axis=0), world.max(axis=0)])
    x, y = _spread(box, u, v)
    degrees = 360 * x - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * y))))
    places = np.column_stack(~grid.transform @ transformer(DEGREES, grid.crs).transform(*degrees))
    solve = np.linalg.pinv(terms)
    if not np.abs(terms @ (solve @ places) - places).max() < 0.5:
        raise FloodbookError("The area lies too near a pole, or too far from its CRS's own, for a web map.")
    return {
        "toCells": {"box": box.tolist(), "series": (solve @ places).T.tolist()},
        "toWorld": {"box": cells.tolist(), "series": (solve @ world).T.tolist()},
        "width": grid.width,
        "height": grid.height,
        "metres": grid.cell_size,
        "corner": [grid.transform.c, grid.transform.f, grid.transform.a],
    }


def _spread(box: np.ndarray, u: np.ndarray, v: np.ndarray) -> Any:
    return np.interp(u, [-1, 1], box[:, 0]), np.interp(v, [-1, 1], box[:, 1])


def patch(raster: xr.DataArray, legend: Legend, window: Window | None = None) -> dict[str, Any]:
    """A raster, or a window of it. Where it has too many cells, each square of them gives its worst, if it has one."""
    window = window or Grid.of(raster).whole
    part = masked(raster.transpose("y", "x")[window.toslices()])
    step = math.ceil(math.sqrt(part.size / (MOST_CLASS_CELLS if legend.classes else MOST_CELLS)))
    if step == 1:
        values = load(part).to_numpy()
    elif not legend.worst:
        values = masked(overview(raster, step=step, window=window)).to_numpy()
    elif legend.classes and legend.entries[0].label.startswith(CLASS_NAMES[1]):  # water must hide no land
        values = pooled(part.where(part != WATER, 0), step, np.fmax)
        values[values == 0] = WATER
    else:
        values = pooled(part, step, np.fmax if legend.worst > 0 else np.fmin)
    return _packed(values, legend.digits) | {"column": window.col_off, "row": window.row_off, "step": step}


def relief(dem: xr.DataArray) -> dict[str, Any]:
    """How much darker than level ground each place is drawn, in hundredths."""
    step = math.ceil(math.sqrt(dem.size / MOST_CELLS))
    heights = masked(overview(dem, step=step)).to_numpy()
    shadow = np.where(np.isnan(heights), np.nan, np.round(50 * (1 - hillshade(heights))) * 2)
    return _packed(shadow, 0) | {"column": 0, "row": 0, "step": step}


def _packed(values: np.ndarray, digits: int) -> dict[str, Any]:
    """Whole numbers from 1, with 0 for none; as each one's zigzag difference from the last; a plane for each byte."""
    whole = np.rint(values * np.float64(10.0**digits)) if digits else np.rint(values, dtype=np.float32)
    known = np.isfinite(whole)
    base = int(whole.min(where=known, initial=2**62)) - 1 if known.any() else 0
    steps = np.diff(np.where(known, whole - base, 0).clip(0, 2**30).astype(np.int32).ravel(), prepend=np.int32(0))
    zigzag = ((steps << 1) ^ (steps >> 31)).astype("<u4")
    planes = zigzag.view(np.uint8).reshape(-1, 4)[:, : max(-(-int(zigzag.max()).bit_length() // 8), 1)].T
    sizes = {"width": values.shape[1], "height": values.shape[0], "base": base, "digits": digits}
    return sizes | {"bytes": _deflated(planes.tobytes())}


def shapes(landmarks: "GeoDataFrame", grid: Grid) -> dict[str, Any]:
    """Each landmark's kind, name and corners, in hundredths of a cell. Past a limit, short and unnamed lines go."""
    landmarks = landmarks.to_crs(grid.crs).explode(ignore_index=True)
    simple = shapely.simplify(landmarks.geometry.to_numpy(), grid.transform.a / 4, preserve_topology=False)
    minor = landmarks["kind"].isin(["road", "river", "railway"]).to_numpy()
    order = np.lexsort([-shapely.length(simple), landmarks["name"] == "", minor])
    kept = order[np.cumsum(shapely.get_num_coordinates(simple[order])) <= MOST_CORNERS]
    corners, owners = shapely.get_coordinates(simple[kept], return_index=True)
    cells = np.rint(100 * np.column_stack(~grid.transform @ corners.T)).astype(int)
    each = np.split(cells, np.searchsorted(owners, np.arange(1, len(kept))))
    names = landmarks.iloc[kept][["kind", "name"]].itertuples(index=False)
    rows = [[*named, own.ravel().tolist()] for named, own in zip(names, each, strict=False) if len(own)]
    return {"bytes": _deflated(json.dumps(rows, separators=(",", ":")).encode()), "leftOut": len(order) - len(kept)}


def _deflated(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
