"""A model over the whole grid, and from its scores to classes, extents and polygons."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from rasterio.features import shapes
from rasterio.windows import Window

from floodbook.breaks import Method, class_breaks, classify
from floodbook.grid import Grid
from floodbook.io.geotiff import NO_CLASS, Colours, create_raster, raster_grid, read_overview, read_raster
from floodbook.io.stack import Stack
from floodbook.messages import progress
from floodbook.parallel import cluster_map, thread_map

Layers = Mapping[str, np.ndarray]

CLASS_NAMES = {1: "very low", 2: "low", 3: "moderate", 4: "high", 5: "very high"}
CLASS_COLOURS = {1: "#ffffcc", 2: "#a1dab4", 3: "#41b6c4", 4: "#2c7fb8", 5: "#253494"}  # ColorBrewer's YlGnBu
CLASS_KEY = {code: (name, CLASS_COLOURS[code]) for code, name in CLASS_NAMES.items()}
MASK_COLOURS = {0: "#f0f0f0", 1: "#2c7fb8"}
BREAKS_SIDE = 2500

SIDE = 2048


def write_blocks(
    grid: Grid,
    compute: Callable[[Window], Layers],
    paths: Mapping[str, Path],
    colours: Mapping[str, Colours] | None = None,
    local: bool = False,
) -> None:
    """Write what `compute` gives for each block. Layers with `colours` are classes; `local` keeps off a cluster."""
    colours, blocks = colours or {}, grid.blocks()
    with ExitStack() as files:
        rasters = {
            name: files.enter_context(
                create_raster(path, grid, np.uint8 if name in colours else np.float32, colours.get(name))
            )
            for name, path in paths.items()
        }
        done = (thread_map if local else cluster_map)(compute, blocks)
        for window, layers in zip(blocks, progress(done, "Writing rasters", len(blocks)), strict=True):
            for name, raster in rasters.items():
                raster.write(layers[name], 1, window=window)


def map_area(
    stack: Stack,
    predict: Callable[[pd.DataFrame], Layers],
    paths: Mapping[str, Path],
    colours: Mapping[str, Colours] | None = None,
) -> None:
    """Map every cell of the area. Each block of factors is read once, for all the layers that `predict` gives."""
    blanks = {name: np.uint8(NO_CLASS) if name in (colours or {}) else np.float32(np.nan) for name in paths}

    def compute(window: Window) -> Layers:
        inside, table = stack.block(window)
        layers = {name: np.full(inside.shape, blank) for name, blank in blanks.items()}
        for name, values in predict(table).items() if len(table) else ():
            layers[name][inside] = values
        return layers

    write_blocks(stack.grid, compute, paths, colours)


def bounds_of(scores: np.ndarray, method: Method) -> np.ndarray:
    """The four bounds between five classes. Equal intervals divide 0 to 1, so they mean the same on every map."""
    return class_breaks([0, 1] if method == "equal" else scores, len(CLASS_NAMES), method)


def bounds_around(cutoff: float) -> np.ndarray:
    """Bounds for a score whose scale means nothing: three equal classes under its cut-off, and two over it."""
    return np.array([cutoff / 3, cutoff * 2 / 3, cutoff, (1 + cutoff) / 2], np.float32)


def map_bounds(path: Path, method: Method) -> np.ndarray:
    """A map's class bounds, from all its cells, or an even lattice of six million of them."""
    return bounds_of(np.empty(0) if method == "equal" else read_overview(path, BREAKS_SIDE), method)


def write_classes(maps: Mapping[str, Path], bounds: Mapping[str, np.ndarray], paths: Mapping[str, Path]) -> None:
    """Write each map's classes, 1 to 5."""

    def compute(window: Window) -> Layers:
        return {name: classify(read_raster(path, window), bounds[name]) for name, path in maps.items()}

    write_blocks(raster_grid(next(iter(maps.values()))), compute, paths, dict.fromkeys(paths, CLASS_COLOURS))


def write_extent(scores: Path, cutoff: float, path: Path) -> None:
    """Write 1 where a map reaches its cut-off, and 0 elsewhere."""

    def compute(window: Window) -> Layers:
        values = read_raster(scores, window)
        return {"extent": np.where(np.isnan(values), NO_CLASS, values >= cutoff).astype(np.uint8)}

    write_blocks(raster_grid(scores), compute, {"extent": path}, {"extent": MASK_COLOURS})


def write_agreement(maps: Mapping[str, Path], cutoffs: Mapping[str, float], path: Path) -> None:
    """Write the share of the models that call each cell flooded, each at its own cut-off."""

    def compute(window: Window) -> Layers:
        votes = sum(np.heaviside(read_raster(own, window) - np.float32(cutoffs[name]), 1) for name, own in maps.items())
        return {"agreement": np.asarray(votes / len(maps), np.float32)}

    write_blocks(raster_grid(next(iter(maps.values()))), compute, {"agreement": path})


def count_codes(path: Path) -> np.ndarray:
    """How many cells of a class raster hold each code."""
    blocks = raster_grid(path).blocks(2048)
    counts = thread_map(lambda window: np.bincount(read_raster(path, window).ravel(), minlength=NO_CLASS + 1), blocks)
    return np.sum(list(counts), axis=0)[:NO_CLASS]


def class_table(counts: Mapping[str, np.ndarray], bounds: Mapping[str, np.ndarray], cell_km2: float) -> pd.DataFrame:
    """Each map's classes with their score ranges and areas, from its counts by code."""
    rows = []
    for name, own in counts.items():
        edges = [0, *bounds[name], 1]
        rows += [
            (name, code, label, edges[code - 1], edges[code], own[code] * cell_km2, own[code] / own.sum())
            for code, label in CLASS_NAMES.items()
        ]
    return pd.DataFrame(rows, columns=["model", "class", "name", "from_score", "to_score", "area_km2", "share"])


def write_class_polygons(classes_path: Path, out_path: Path) -> None:
    """Write a GeoPackage with the `class`, `name` and `area_km2` of each patch of cells.

    Outlines follow the cells' edges exactly. To bound memory, patches are cut every 2,048 cells.
    """
    from geopandas import GeoDataFrame

    grid = raster_grid(classes_path)
    blocks = grid.blocks(SIDE)
    out_path.unlink(missing_ok=True)
    for window in progress(blocks, "Class polygons", len(blocks)):
        classes = read_raster(classes_path, window)
        patches = list(shapes(classes, classes != NO_CLASS, transform=grid.part(window).transform))
        if not patches:
            continue
        outlines = [shapely.geometry.shape(outline) for outline, _ in patches]
        table = GeoDataFrame({"class": [int(code) for _, code in patches]}, geometry=outlines, crs=grid.crs)
        table["name"], table["area_km2"] = table["class"].map(CLASS_NAMES), table.area * grid.metres_per_unit**2 / 1e6
        table.to_file(out_path, driver="GPKG", layer="classes", mode="a" if out_path.exists() else "w")
