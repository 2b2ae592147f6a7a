"""The record of floods as a label for each cell."""

import json
import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from pyproj import CRS
from rasterio.features import rasterize

from floodbook.grid import Grid
from floodbook.io.columns import as_names, loosely, need_column, plain
from floodbook.io.coordinates import Like, area_of, grid_of, misses_grid, raster_like
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.labels import label_pixels, label_rows, words_of
from floodbook.io.marks import HEADINGS, LIKELY
from floodbook.io.rasters import Raster
from floodbook.io.sample_columns import likely_factors
from floodbook.io.sources import Inventory, Mask, as_source, reading
from floodbook.io.tables import read_points, read_table
from floodbook.io.vectors import (
    burn_shapes,
    holds_shapes,
    place_shapes,
    read_cover,
    read_features,
    read_mask,
    values_found,
)
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note

LEAST_DRY_SHARE = 0.01
BUILDING_M2 = 1000

LATTICE = 256
"""Floods are outlined on a lattice with at most this many squares a side."""


class _Record(NamedTuple):
    """What a file says of each cell."""

    labels: np.ndarray
    """int8: 1 flooded, 0 dry, -1 unknown."""
    kind: Literal["extent", "points", "presence"]
    events: dict[str, np.ndarray]
    counts: dict[str, int]
    inferred: bool


def read_inventory(
    path: Any,
    like: Like,
    *,
    flooded: Any = None,
    dry: Any = None,
    field: str | None = None,
    event: str | None = None,
    mapped: Any = None,
    water: Any = None,
    **settings: Any,
) -> xr.DataArray:
    """Read a record of floods as 1 for flooded, 0 for dry and NaN for unknown.

    A file that may mix floods with other things, such as dry zones or lakes, is refused until you say which count.

    Parameters
    ----------
    path : str, Path or GeoDataFrame
        A raster, polygons, or points in a vector file or a table.
    like : xarray.DataArray
        A raster on the analysis grid, such as the DEM. Where it is NaN or false, the result is NaN.
    flooded : list or dict, optional
        The flooded values of a raster or of `field`, or ``{"above": 0}``, or ``"all"`` for every feature. Only 0 and
        1, or yes and no, need none.
    dry : list, optional
        The dry values, which may include ``"nodata"``. Values in neither list are unknown.
    field : str, optional
        For shapes and tables, the column that says flooded or dry. Without one, every feature is a flood.
    event : str, optional
        The column that names each feature's flood event.
    mapped : str, Path, GeoDataFrame or xarray.DataArray, optional
        The area that was surveyed: polygons, a raster's footprint or a mask. By default, the floods' surroundings.
    water : str, Path, GeoDataFrame or xarray.DataArray, optional
        Permanent water, as `read_mask` takes or gives it. It is neither flooded nor dry.
    **settings
        `crs` and `nodata` where the file lacks them, `layer`, `where`, `columns`, `decimal` and `encoding`.

    Returns
    -------
    xarray.DataArray
        Float32. The attribute `record` is ``"extent"`` for flooded and dry areas, ``"points"`` for flooded and dry
        points, or ``"presence"`` for flooded sites alone, where 0 marks the background. `inferred` is 1 if the file
        holds only floods, so that 0 is the lack of one. `counts` tells, as JSON, what was kept and dropped. With
        `event`, `events` lists their names as JSON, and the coordinate `event` has the place in that list of the
        smallest event that flooded each cell, or -1.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> flood.record, float(flood.min()), float(flood.max())
    ('extent', 0.0, 1.0)
    """
    mapped = None if mapped is None else as_source(mapped, Mask, {})
    settings |= {"flooded": flooded, "dry": dry, "field": field, "event": event, "mapped": mapped}
    with reading(path, Inventory, settings, "water") as inventory:
        grid, valid = grid_of(like), area_of(like)
        land = valid if water is None else valid & ~read_mask(water, grid).to_numpy()
        labels, kind, events, counts, inferred = _read_record(inventory, grid, valid, land)
    values = grid.from_blocks(lambda window: np.array([0, 1, np.nan], np.float32)[labels[window.toslices()]]).data
    facts = {"record": kind, "inferred": int(inferred), "counts": json.dumps(counts), "file": file_name(inventory)}
    flood = raster_like(like, values, "flooded", facts)
    return _with_events(flood, events) if events else flood


def count_points(inventory: Inventory) -> int:
    """How many points a record lists, wherever they lie and whatever their labels; 0 if it holds anything else."""
    if (form := form_of(inventory)) == "raster":
        return 0
    if form == "table" and not holds_shapes(inventory):
        return len(read_table(inventory))
    shapes = read_features(inventory).geometry.array
    return 0 if shapely.get_dimensions(shapes).any() else int(shapely.get_num_geometries(shapes).sum())


def unknown_share(counts: dict[str, int]) -> float:
    """The share of the land of which a record says nothing, from its `counts`."""
    land = sum(counts.get(f"{label} cells", 0) for label in ("flooded", "dry", "background", "unknown"))
    return counts["unknown cells"] / land


def _with_events(flood: xr.DataArray, events: dict[str, np.ndarray]) -> xr.DataArray:
    """Events travel as a coordinate, so that they stay with their cells when the raster is cut."""
    codes = np.full(flood.shape, -1, np.min_scalar_type(-len(events)))
    for code, flat in sorted(enumerate(events.values()), key=lambda event: -len(event[1])):
        codes.flat[flat] = code
    return flood.assign_coords(event=(flood.dims, codes)).assign_attrs(events=json.dumps(list(events)))


def _read_record(inventory: Inventory, grid: Grid, valid: np.ndarray, land: np.ndarray) -> _Record:
    """Only `land`, the valid cells that are not permanent water, gets a label."""
    form = form_of(inventory)
    if form == "raster":
        record = _from_raster(inventory, grid)
    else:
        record = (_from_shapes if holds_shapes(inventory) else _from_points)(inventory, grid, land)
    labels, name = record.labels, file_name(inventory)
    lost = _lost_floods(labels == 1, valid, land, name)
    labels[~land] = -1
    if inventory.mapped and (form != "raster" or inventory.mapped.path != inventory.path):
        labels[(labels == 0) & ~_mapped(inventory.mapped, grid)] = -1
    elif record.inferred:
        labels[(labels == 0) & ~reached(labels == 1, are_sites=record.kind == "presence")] = -1
    flooded, dry = int(np.count_nonzero(labels == 1)), int(np.count_nonzero(labels == 0))
    unknown = int(np.count_nonzero(land)) - flooded - dry
    if not flooded or dry < max(LEAST_DRY_SHARE * flooded, 1):
        raise _one_sided(inventory, flooded, dry)
    if record.kind != "points" and (share := unknown / (flooded + dry + unknown)) > 0.01:
        why = " That part lies beyond its floods; if it was surveyed and stayed dry, say so in `inventory.mapped`."
        note(
            f"{name} says nothing of {share:.0%} of the area, which is mapped but neither sampled nor scored."
            + inventory.worded(why) * (record.inferred and not inventory.mapped)
        )
    events = {event: flat[labels.flat[flat] == 1] for event, flat in record.events.items()}
    others = {"background cells" if record.kind == "presence" else "dry cells": dry, "unknown cells": unknown}
    counts = {"flooded cells": flooded, **others, **lost, **record.counts}
    return record._replace(events={event: flat for event, flat in events.items() if flat.size}, counts=counts)


def _lost_floods(flooded: np.ndarray, valid: np.ndarray, land: np.ndarray, name: str) -> dict[str, int]:
    """How many flooded cells get no label, by cause."""
    total, inside, kept = (int(np.count_nonzero(flooded & mask)) for mask in (True, valid, land))
    lost = {"on the DEM's nodata or outside the area": total - inside, "on permanent water": inside - kept}
    if reasons := [f"{count:,} ({100 * count / total:.3g}%) {cause}" for cause, count in lost.items() if count]:
        note(f"Of the {total:,} flooded cells in {name}, some are left out: {'; '.join(reasons)}.")
    return {f"flooded cells {cause}": count for cause, count in lost.items()}


def _mapped(source: Mask, grid: Grid) -> np.ndarray:
    """The cells that someone looked at. A mask of 1 and 0 could mean where it is 1, or all of it."""
    if source.nodata is None and not source.values and source.data is None and form_of(source) == "raster":
        values = Raster(source).overview
        if np.unique(values).tolist() == [0, 1]:
            raise FloodbookError(
                f"`mapped` is wherever {file_name(source)} has data, and that is everywhere: it holds 0 and 1. If 0 "
                "means not mapped, give it `values: [1]`. If all of it was mapped, give it `nodata: -9999`."
            )
    return read_cover(source, grid)


def _one_sided(inventory: Inventory, flooded: int, dry: int) -> FloodbookError:
    if inventory.source:
        fix = f"The radar saw no {'dry ground' if flooded else 'flood'} here. Try other `dates`, or a wider `area`."
    elif form_of(inventory) == "raster":
        fix = (
            f"It holds {values_found(Raster(inventory).overview)}. Check `flooded` and `dry`, which may hold nodata. "
            "With `above`, all the rest is dry unless `dry` lists values."
        )
    elif flooded:
        fix = "If some of its features are dry zones, pick the floods with `where` or name the label in `field`."
    else:
        fix = "Check `field`, `where` and `crs`, and that the floods lie in the study area and not on `water`."
    return FloodbookError(
        f"{file_name(inventory)} gives {flooded:,} flooded and {dry:,} dry cells, and a model needs both. {fix}"
    )


def _from_raster(inventory: Inventory, grid: Grid) -> _Record:
    raster = Raster(inventory)
    if inventory.event or inventory.field:
        raise FloodbookError(f"{raster.name} is a raster, which has no columns. Remove `field` and `event`.")
    shares = Warped(raster, grid, "majority", lambda values: label_pixels(values, raster, inventory))
    return _Record(
        shares.read_all(np.int8, lambda share: np.where(np.isnan(share), -1, share >= 0.5)), "extent", {}, {}, False
    )


def _from_points(inventory: Inventory, grid: Grid, valid: np.ndarray) -> _Record:
    points = read_points(inventory, grid)
    said = label_rows(points.drop(columns=["x", "y"]), inventory, are_points=True)
    _note_factor_columns(points.drop(columns=["x", "y"]), inventory, said)
    rows, columns = grid.cells(points.x, points.y)
    inside = grid.contains(rows, columns)
    if not inside.any():
        raise misses_grid(inventory, CRS(grid.crs), (*points[["x", "y"]].min(), *points[["x", "y"]].max()), grid)
    flat = np.where(inside, rows * grid.width + columns, 0)
    on_land = inside & valid.flat[flat]
    usable = on_land & ~np.isnan(said)
    conflicting = usable & np.isin(flat, np.intersect1d(flat[usable & (said == 1)], flat[usable & (said == 0)]))
    kept = usable & ~conflicting
    dropped = {
        "outside the DEM": (~inside).sum(),
        "on nodata, on water or outside the area": (inside & ~on_land).sum(),
        "without a label": (on_land & ~usable).sum(),
        "in a cell that is both flooded and dry": conflicting.sum(),
        "in the same cell as another": kept.sum() - np.unique(flat[kept]).size,
    }
    if reasons := [f"{count:,} {reason}" for reason, count in dropped.items() if count]:
        note(f"Of the {len(points):,} points in {file_name(inventory)}, some are left out: {'; '.join(reasons)}.")
    has_dry = (said == 0).any()
    labels = np.full(grid.shape, -1 if has_dry else 0, np.int8)
    labels.flat[flat[on_land & ~kept]] = -1
    labels.flat[flat[kept]] = said[kept]
    events = {name: np.unique(flat[kept & chosen]) for name, chosen in _events(points, inventory, said).items()}
    counts = {"points": len(points)} | {f"points {reason}": int(count) for reason, count in dropped.items()}
    return _Record(labels, "points" if has_dry else "presence", events, counts, inferred=not has_dry)


def _note_factor_columns(table: pd.DataFrame, inventory: Inventory, said: np.ndarray) -> None:
    """Say that points' own factor values are not used. Their label, event, depths and levels are not among those."""
    named = [plain(name) for name in (inventory.field, inventory.event, inventory.depth, inventory.level) if name]
    marks = "|".join([LIKELY, *(f"^({heading})$" for heading in HEADINGS.values())])
    others = [name for name in table if plain(name) not in named and not re.search(marks, words_of(name))]
    if names := likely_factors(table[others], pd.Series(said, table.index), inventory):
        note(
            f"The columns {listing(names, 30)} of {file_name(inventory)} are not used: an inventory gives only places "
            "and labels. If they hold factor values to learn from, give the file as a study's `table`, in "
            "place of its inventory, or to fb.read_samples."
        )


def _from_shapes(inventory: Inventory, grid: Grid, valid: np.ndarray) -> _Record:
    features = read_features(inventory, grid)
    if not shapely.get_dimensions(features.geometry.array).any():
        return _from_points(inventory, grid, valid)
    placed = place_shapes(features, inventory, grid)
    shapes = placed.geometry.to_numpy()
    dimensions = shapely.get_dimensions(shapes)
    if (dimensions == 1).any():
        raise FloodbookError(
            f"{file_name(inventory)} holds lines, which do not say what area was flooded. Turn outlines into "
            "polygons, or leave the lines out with `where` or `layer`."
        )
    if not shapely.intersects(shapes, shapely.box(*grid.bounds)).any():
        raise misses_grid(inventory, features.crs, features.total_bounds, grid)
    table = placed.drop(columns="geometry")
    cover = np.count_nonzero(burn_shapes(shapes, grid) & valid) / max(int(valid.sum()), 1)
    said = label_rows(table, inventory, are_points=False, cover=cover)
    shapes, thin = _with_slivers_kept(shapes, grid)
    has_dry = (said == 0).any()
    labels = np.full(grid.shape, -1 if has_dry and not inventory.mapped else 0, np.int8)
    labels[burn_shapes(shapes[np.isnan(said)], grid)] = -1
    conflicts = np.zeros(grid.shape, bool)
    for size in (~thin, thin):  # a flooded house in a dry zone marks its cell; a dry one in a flood does not
        flooded, dry = (burn_shapes(shapes[size & (said == label)], grid) for label in (1, 0))
        flooded, dry = flooded & (labels != 1), dry & (labels != 1)
        labels[dry], labels[flooded] = 0, 1
        conflicts |= flooded & dry
    labels[conflicts] = -1
    if count := int(np.count_nonzero(conflicts & valid)):
        note(f"{count:,} cells that {file_name(inventory)} calls both flooded and dry are left out.")
    are_sites = (dimensions == 0).any() or _are_sites(placed.geometry.to_numpy()[said == 1], grid)
    if are_sites and not has_dry:
        note(
            f"{file_name(inventory)} holds points or shapes the size of buildings, so it is read as a record of "
            "flooded sites: other land is not known to have stayed dry."
        )
    events = _events(table, inventory, said)
    return _Record(
        labels,
        ("points" if has_dry else "presence") if are_sites else "extent",
        {name: np.flatnonzero(burn_shapes(shapes[chosen], grid)) for name, chosen in events.items()},
        {"features": len(features), "cells both flooded and dry": count},
        inferred=not has_dry,
    )


def _with_slivers_kept(shapes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The shapes, changed so that each marks a cell, and which of them are under two cells wide.

    A polygon that may fall between the cells' centres gains a point inside it. One that is long, and nowhere as wide
    as a cell, gains its outline, and so marks the cells along it.
    """
    side, shapes, outline = grid.transform.a, shapes.copy(), shapely.length(shapes)
    thin = 2 * shapely.area(shapes) <= side * outline
    thin[thin] = shapely.is_empty(shapely.buffer(shapes[thin], -0.71 * side, quad_segs=2))
    long = thin & (outline > 6 * side)
    long[long] = shapely.is_empty(shapely.buffer(shapes[long], -0.49 * side, quad_segs=2))
    marks = np.where(long[thin], shapely.boundary(shapes[thin]), shapely.point_on_surface(shapes[thin]))
    shapes[thin] = shapely.geometrycollections(np.column_stack([shapes[thin], marks]))
    return shapes, thin


def _are_sites(polygons: np.ndarray, grid: Grid) -> bool:
    """Whether a quarter of the flooded area lies in many polygons no larger than a building or a cell."""
    largest = 1.001 * max(BUILDING_M2, grid.cell_size**2) / grid.metres_per_unit**2
    small = polygons[shapely.area(polygons) <= largest]
    areas = shapely.area(shapely.get_parts(shapely.union_all(small)))  # squares that join up are an outline
    sites = areas[areas <= 4 * largest]
    return bool(len(sites) >= 10 and sites.sum() > shapely.area(polygons).sum() / 4)


def _events(table: pd.DataFrame, inventory: Inventory, said: np.ndarray) -> dict[str, np.ndarray]:
    """Which rows are each event's floods, however its name is typed."""
    if not inventory.event:
        return {}
    names = as_names(table[need_column(table, inventory, inventory.event)]).reset_index(drop=True)
    names = names.groupby(loosely(names)).transform("first")
    return {name: (names == name).to_numpy() & (said == 1) for name in sorted(names.dropna().unique())}


def reached(flooded: np.ndarray, are_sites: bool = False) -> np.ndarray:
    """The cells among the floods of a mask. Beyond them, the lack of a flood may only mean that nobody looked.

    Outlines form one group unless a third of the record's length lies between them, and each group reaches its
    convex hull. One that is narrow, or nearly all flood, is widened across its long axis until it is a third as wide
    as it is long and at most a third flooded. It is never lengthened: its ends are where the river goes on.

    Flooded sites need a background to stand out from, so their one hull grows by a quarter of its length all round.
    Terrain has no say, since labels that follow the terrain would flatter every model.
    """
    from scipy import ndimage

    step = -(-max(flooded.shape) // LATTICE)
    counts = np.array([rows.sum(axis=0) for rows in np.split(flooded, range(step, len(flooded), step))])
    counts = np.add.reduceat(counts, np.arange(0, flooded.shape[1], step), axis=1)
    wet = counts > 0
    if not wet.any():
        return np.zeros(flooded.shape, bool)
    places = (np.argwhere(wet)[:, ::-1] + 0.5) * step
    length = np.hypot(*np.ptp(places, axis=0))
    if are_sites:
        hulls = [shapely.multipoints(places).convex_hull.buffer(length / 4 + 2 * step)]
    else:
        groups = ndimage.label(ndimage.distance_transform_edt(~wet) <= length / step / 6 + 1, np.ones((3, 3)))[0][wet]
        members = [groups == group for group in np.unique(groups)]
        hulls = [_widened_hull(places[own], counts[wet][own].sum(), step) for own in members]
    return rasterize(hulls, flooded.shape, dtype="uint8").view(bool) | flooded


def _widened_hull(places: np.ndarray, flooded_cells: int, step: int) -> shapely.Geometry:
    centred = places - places.mean(axis=0)
    across, along = np.linalg.eigh(centred.T @ centred)[1].T
    length, width = (np.ptp(centred @ axis) + step for axis in (along, across))
    area = shapely.multipoints(places).convex_hull.buffer(step / 2).area
    lacking = max(length / 3 - width, (3 * flooded_cells - area) / length, 0)
    return shapely.multipoints(np.vstack([places + side * lacking * across for side in (-0.5, 0.5)])).convex_hull
