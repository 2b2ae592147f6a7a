"""Which cells a file covers."""

import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio.features import rasterize

from floodbook.grid import Grid
from floodbook.io.coordinates import misses_grid
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.rasters import Raster
from floodbook.io.sources import Above, Source
from floodbook.io.vectors import read_shapes
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note
from floodbook.workflow.study import Study


def burn(source: Source, grid: Grid) -> np.ndarray:
    """The cells on a source's lines or points, with their centres in its polygons, or among its raster's `values`."""
    if form_of(source) == "raster":
        return _marked_cells(source, grid)
    _refuse_values(source)
    return burn_shapes(read_shapes(source, grid).geometry, grid)


def burn_shapes(shapes: ArrayLike, grid: Grid) -> np.ndarray:
    """As `burn`, for shapes in the grid's CRS."""
    shapes = np.asarray(shapes)
    shapes = shapes[shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds))]
    if not shapes.size:
        return np.zeros(grid.shape, bool)
    return rasterize(shapes, grid.shape, transform=grid.transform, dtype="uint8").view(bool)


def read_area(study: Study, grid: Grid) -> np.ndarray | None:
    """The cells inside the study's `area`, if it has one."""
    if study.area is None:
        return None
    return burn(study.area, grid) if form_of(study.area) == "raster" else read_cover(study.area, grid, whole=True)


def read_cover(source: Source, grid: Grid, whole: bool = False) -> np.ndarray:
    """The cells inside polygons, or where a raster has data or `values`. `whole` notes what lies beyond the grid."""
    if form_of(source) == "raster":
        if dict(source).get("values"):
            return _marked_cells(source, grid)
        return Warped(Raster(source), grid, "nearest").read_all(bool, np.isfinite)
    _refuse_values(source)
    shapes = read_shapes(source, grid)
    polygons = shapes[shapes.geom_type == "Polygon"]
    if polygons.empty:
        raise FloodbookError(f"{file_name(source)} must hold polygons, but has only lines or points. Convert them.")
    cells = burn_shapes(polygons.geometry, grid)
    if not cells.any():
        raise misses_grid(source, shapes.crs, shapes.total_bounds, grid)
    beyond = 1 - polygons.clip_by_rect(*grid.bounds).area.sum() / polygons.area.sum()
    if whole and beyond > 0.01:
        note(f"At least {beyond:.0%} of {file_name(source)} lies beyond the DEM, and is not mapped.")
    return cells


def read_water(study: Study, grid: Grid) -> np.ndarray | None:
    """The cells of permanent water, if the study maps it."""
    return burn(study.water, grid) if study.water else None


def without_water(study: Study, grid: Grid, valid: np.ndarray) -> np.ndarray:
    """The valid cells on which floods are sampled and compared: all but permanent water."""
    return valid & ~burn(study.water, grid) if study.water else valid


def values_found(values: np.ndarray) -> str:
    """A raster's values, for a message."""
    found = np.unique(values[~np.isnan(values)]).tolist()
    text = f"values from {found[0]:g} to {found[-1]:g}" if len(found) > 20 else f"the values {listing(found, 20)}"
    return (text + (" and nodata" if np.isnan(values).any() else "")) if found else "only nodata"


def _marked_cells(source: Source, grid: Grid) -> np.ndarray:
    """The cells among a raster's `values`. Without those, it must hold one value beside 0."""
    raster, rule, seen = Raster(source), dict(source).get("values"), set[float]()

    def marked(values: np.ndarray) -> np.ndarray:
        if isinstance(rule, Above):
            return raster.over(values, rule.above)
        if rule:
            return np.isin(values, np.float32(rule))
        cells = np.abs(values) > 0
        seen.update((values[cells].min(), values[cells].max()) if cells.any() else ())
        if len(seen) > 1:
            raise FloodbookError(
                f"{raster.name} holds {values_found(np.append(raster.overview, values))}. Say which of them count, as "
                "in `values: [1]` or `values: {above: 75}`."
            )
        return cells

    cells = Warped(raster, grid, "nearest").read_all(bool, marked)
    if rule and not cells.any():
        note(f"No cell of {raster.name} on the DEM is among its `values`. It holds {values_found(raster.overview)}.")
    return cells


def _refuse_values(source: Source) -> None:
    if dict(source).get("values"):
        raise FloodbookError(f"`values` is for rasters, and {file_name(source)} holds shapes. Pick them with `where`.")
