"""The record of floods as a label for each cell."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from rasterio.features import rasterize

from floodbook.grid import Grid
from floodbook.io.columns import need_column
from floodbook.io.coordinates import misses_grid
from floodbook.io.files import file_name, form_of
from floodbook.io.labels import label_pixels, label_rows
from floodbook.io.masks import burn_shapes, read_cover, values_found
from floodbook.io.rasters import Raster
from floodbook.io.sources import Inventory, Mask
from floodbook.io.spelling import as_names
from floodbook.io.tables import read_points
from floodbook.io.vectors import holds_shapes, place_shapes, read_features
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note

LEAST_DRY_SHARE = 0.01
BUILDING_M2 = 1000

LATTICE = 256
"""Floods are outlined on a lattice with at most this many squares a side."""


@dataclass(frozen=True)
class Record:
    """What is known of each cell."""

    labels: np.ndarray
    """int8: 1 flooded, 0 dry, -1 unknown or invalid."""
    kind: Literal["extent", "points", "presence"]
    """Flooded and dry ground; flooded and dry points; or floods only, with 0 where pseudo-absences may be drawn."""
    events: dict[str, np.ndarray] = field(default_factory=dict)
    """The flat indices of each event's flooded cells."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many valid cells are flooded, dry and unknown, and what was dropped."""
    inferred: bool = False
    """Whether the file holds floods alone, so that 0 is only the lack of one."""


def read_inventory(inventory: Inventory, grid: Grid, valid: np.ndarray, water: np.ndarray | None = None) -> Record:
    """Read points, polygons or a raster. Only `valid` cells that are not permanent `water` get a label."""
    form, land = form_of(inventory), valid if water is None else valid & ~water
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
        why = " That ground lies beyond its floods; if it was surveyed and stayed dry, say so in `inventory.mapped`."
        note(
            f"{name} says nothing of {share:.0%} of the area, which is mapped but neither sampled nor scored."
            + why * (record.inferred and not inventory.mapped)
        )
    events = {event: cells[labels.flat[cells] == 1] for event, cells in record.events.items()}
    others = {"background cells" if record.kind == "presence" else "dry cells": dry, "unknown cells": unknown}
    counts = {"flooded cells": flooded, **others, **lost, **record.counts}
    return replace(record, events={event: cells for event, cells in events.items() if cells.size}, counts=counts)


def _lost_floods(flooded: np.ndarray, valid: np.ndarray, land: np.ndarray, name: str) -> dict[str, int]:
    """How many flooded cells get no label, by cause."""
    total, inside, kept = (int(np.count_nonzero(flooded & mask)) for mask in (True, valid, land))
    lost = {"on the DEM's nodata or outside the area": total - inside, "on permanent water": inside - kept}
    if reasons := [f"{count:,} ({100 * count / total:.3g}%) {cause}" for cause, count in lost.items() if count]:
        note(f"Of the {total:,} flooded cells in {name}, some are left out: {'; '.join(reasons)}.")
    return {f"flooded cells {cause}": count for cause, count in lost.items()}


def _mapped(source: Mask, grid: Grid) -> np.ndarray:
    """The cells that someone looked at. A mask of 1 and 0 could mean where it is 1, or all of it."""
    if source.nodata is None and not source.values and form_of(source) == "raster":
        values = Raster(source).overview
        if np.unique(values).tolist() == [0, 1]:
            raise FloodbookError(
                f"`mapped` is wherever {file_name(source)} has data, and that is everywhere: it holds 0 and 1. If 0 "
                "means not mapped, give it `values: [1]`. If all of it was mapped, give it `nodata: -9999`."
            )
    return read_cover(source, grid)


def _one_sided(inventory: Inventory, flooded: int, dry: int) -> FloodbookError:
    if form_of(inventory) == "raster":
        mend = (
            f"It holds {values_found(Raster(inventory).overview)}. Check `flooded` and `dry`, which may hold nodata. "
            "With `above`, all the rest is dry unless `dry` lists values."
        )
    elif flooded:
        mend = "If some of its features are dry zones, pick the floods with `where` or name the label in `field`."
    else:
        mend = "Check `field`, `where` and `crs`, and that the floods lie in the study area and not on `water`."
    return FloodbookError(
        f"{file_name(inventory)} gives {flooded:,} flooded and {dry:,} dry cells, and a model needs both. {mend}"
    )


def _from_raster(inventory: Inventory, grid: Grid) -> Record:
    raster = Raster(inventory)
    if inventory.event or inventory.field:
        raise FloodbookError(f"{raster.name} is a raster, which has no columns. Remove `field` and `event`.")
    shares = Warped(raster, grid, "majority", lambda values: label_pixels(values, raster, inventory))
    return Record(shares.read_all(np.int8, lambda share: np.where(np.isnan(share), -1, share >= 0.5)), "extent")


def _from_points(inventory: Inventory, grid: Grid, valid: np.ndarray) -> Record:
    points = read_points(inventory, grid)
    said = label_rows(points.drop(columns=["x", "y"]), inventory, are_points=True)
    rows, columns = grid.cells(points.x, points.y)
    inside = grid.contains(rows, columns)
    if not inside.any():
        raise misses_grid(inventory, CRS(grid.crs), (*points[["x", "y"]].min(), *points[["x", "y"]].max()), grid)
    cells = np.where(inside, rows * grid.width + columns, 0)
    on_ground = inside & valid.flat[cells]
    usable = on_ground & ~np.isnan(said)
    conflicting = usable & np.isin(cells, np.intersect1d(cells[usable & (said == 1)], cells[usable & (said == 0)]))
    kept = usable & ~conflicting
    dropped = {
        "outside the DEM": (~inside).sum(),
        "on nodata, on water or outside the area": (inside & ~on_ground).sum(),
        "without a label": (on_ground & ~usable).sum(),
        "in a cell that is both flooded and dry": conflicting.sum(),
        "in the same cell as another": kept.sum() - np.unique(cells[kept]).size,
    }
    if reasons := [f"{count:,} {reason}" for reason, count in dropped.items() if count]:
        note(f"Of the {len(points):,} points in {file_name(inventory)}, some are left out: {'; '.join(reasons)}.")
    has_dry = (said == 0).any()
    labels = np.full(grid.shape, -1 if has_dry else 0, np.int8)
    labels.flat[cells[on_ground & ~kept]] = -1
    labels.flat[cells[kept]] = said[kept]
    events = {name: np.unique(cells[kept & chosen]) for name, chosen in _events(points, inventory, said).items()}
    counts = {"points": len(points)} | {f"points {reason}": int(count) for reason, count in dropped.items()}
    return Record(labels, "points" if has_dry else "presence", events, counts, inferred=not has_dry)


def _from_shapes(inventory: Inventory, grid: Grid, valid: np.ndarray) -> Record:
    features = read_features(inventory, grid)
    if not shapely.get_dimensions(features.geometry.array).any():
        return _from_points(inventory, grid, valid)
    placed = place_shapes(features, inventory, grid)
    shapes = placed.geometry.to_numpy()
    dimensions = shapely.get_dimensions(shapes)
    if (dimensions == 1).any():
        raise FloodbookError(
            f"{file_name(inventory)} holds lines, which do not say what ground was flooded. Turn outlines into "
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
            "flooded sites: other ground is not known to have stayed dry."
        )
    events = _events(table, inventory, said)
    return Record(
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
    """Whether a quarter of the flooded ground lies in many polygons no larger than a building or a cell."""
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
    names = names.groupby(names.str.normalize("NFKC").str.casefold().str.rstrip(".")).transform("first")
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
