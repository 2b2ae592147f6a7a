"""Streams, their nearness and density, and the catchments that they drain."""

from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.windows import Window
from scipy import ndimage

from floodbook._kernels.drainage import OUTLET, STEP_LENGTHS, bridge_holes, drain
from floodbook.factors.distance import cell_segments, distance_to, line_pieces, shape_segments
from floodbook.factors.routing import Flow, accumulate, carry_up, follow, shore, stream_value
from floodbook.grid import Grid
from floodbook.io.files import file_name, form_of
from floodbook.io.masks import burn, burn_shapes
from floodbook.io.sources import Source
from floodbook.io.vectors import read_shapes
from floodbook.messages import FloodbookError, note

if TYPE_CHECKING:
    from floodbook.factors.landscape import Landscape

if TYPE_CHECKING:
    from floodbook.factors.landscape import Landscape

SMALL_AREA_SHARE = 0.1
DENSITY_METRES = 1000
UNMAPPED_METRES = 1000
_AROUND = np.ones((3, 3), bool)

LEAST_CATCHMENT_CELLS = 25


class Network:
    """The streams of a landscape.

    With `rivers`, they are the mapped cells and the DEM's streams below those, which mends gaps and offsets in the
    map. Without, they are the cells whose upslope area reaches `streams.area_km2`. A body of `water` joins them if
    it meets one or crosses the rim; a pond does not. So does the sea.
    """

    def __init__(self, landscape: "Landscape") -> None:
        self._landscape = landscape
        study, grid, land = landscape.study, landscape.grid, ~np.isnan(landscape.dem)
        self._mapped = _on_land(burn(study.rivers, grid), land) if study.rivers else np.zeros(grid.shape, bool)
        self._rivers = study.rivers if self._mapped.any() else None
        if study.rivers and not self._rivers:
            note(f"No river of {file_name(study.rivers)} crosses the DEM, so HAND rests on the DEM's own streams.")
        area, self.threshold_km2 = self._area_km2(), study.streams.area_km2
        if not self._rivers and landscape.sea is None:
            self.threshold_km2 = _threshold(self.threshold_km2, float(np.nanmax(area)))
        self.mask = land & (area >= np.float32(self.threshold_km2))
        if self._rivers:
            self.mask &= not study.precomputed.upslope_area and accumulate(landscape.flow, self._mapped) > 0
        self._water = landscape.sea
        if study.water:
            water = _on_land(burn(study.water, grid), land)
            water = _largest_of_each(water, self.mask | self._mapped | self._rim()) > 0
            self._water = water if self._water is None else water | self._water
        if self._water is not None:
            self._mapped |= self._water
        self.mask |= self._mapped

    def area_km2(self) -> np.ndarray:
        """The upslope area that each stream cell stands for; never less than the threshold.

        A mapped cell takes the largest area beside it, and a wide river or lake the largest in it. What lies beyond
        the DEM is unknown, so a mapped river that enters takes the largest area of its network all along.
        """
        area = np.fmax(self._area_km2(), np.float32(self.threshold_km2))
        if self._mapped.any():
            np.copyto(area, ndimage.maximum_filter(area, 3), where=self._mapped)
            largest, mouths = _largest_of_each(self._mapped, area)[self._mapped], self._mapped.copy()
            mouths[self._mapped] = area[self._mapped] == largest
            entering = self._entering(mouths)
            area[entering] = largest[entering[self._mapped]]
            wide = ndimage.binary_dilation(self._mapped & ~shore(self._mapped), _AROUND) & self._mapped
            np.copyto(area, _largest_of_each(wide, area), where=wide)
        return area

    def distance(self) -> np.ndarray:
        """Metres to the nearest mapped river, on the grid or off it; without `rivers`, to the nearest stream."""
        landscape = self._landscape
        if not landscape.study.rivers:
            return distance_to(cell_segments(self.mask), self.mask, landscape.grid)
        distances, area = distance_to_source(landscape.study.rivers, landscape.grid, self._water), self._area_km2()
        gap = np.median(distances[area >= np.nanmax(area) / 4])
        if gap > max(UNMAPPED_METRES, 5 * landscape.grid.cell_size):
            note(
                f"The DEM's largest streams lie mostly over {gap:,.0f} m from {file_name(landscape.study.rivers)}, "
                "so `distance_to_river` overlooks them. If that file holds only lakes, give it as `water` instead."
            )
        return distances

    def density(self) -> np.ndarray:
        """Kilometres of river per km² of land, within a square around each cell."""
        grid, land = self._landscape.grid, ~np.isnan(self._landscape.dem)
        side = 2 * max(round(DENSITY_METRES / grid.cell_size / 2), 1) + 1
        if self._rivers and form_of(self._rivers) != "raster":
            lengths = _mapped_lengths(self._rivers, grid)
        else:
            lengths = self._cell_lengths()
        lengths[~land] = 0
        ndimage.uniform_filter(lengths, side, output=lengths, mode="constant")
        shares = ndimage.uniform_filter(land, side, output=np.float32, mode="constant")
        np.divide(lengths, shares, out=lengths, where=land)
        lengths *= 1000 / grid.cell_size
        return np.round(lengths, 5, out=lengths)  # running sums leave specks where there is no river

    def _area_km2(self) -> np.ndarray:
        landscape = self._landscape
        if landscape.study.precomputed.upslope_area:
            return landscape.upslope_km2
        return np.multiply(landscape.flow.upslope, landscape.grid.cell_km2, dtype=np.float32)

    def _rim(self) -> np.ndarray:
        return shore(~np.isnan(bridge_holes(self._landscape.dem)[1:-1, 1:-1]))

    def _entering(self, mouths: np.ndarray) -> np.ndarray:
        """The shortest ways along mapped cells from the rim to their network's mouth."""
        size = self._landscape.grid.cell_size
        directions = drain(np.where(np.pad(self._mapped, 1), np.float32(0), np.float32(np.nan)), size, mouths)
        return follow(directions, self._mapped & self._rim(), size).upslope > 0

    def _cell_lengths(self) -> np.ndarray:
        """The length of stream in each cell, in cells. Mapped cells count as half their outline."""
        lengths, inner = np.zeros(self.mask.shape, np.float32), np.pad(self._mapped, 1, "edge")
        for beside in inner[:-2, 1:-1], inner[2:, 1:-1], inner[1:-1, :-2], inner[1:-1, 2:]:
            lengths[self._mapped & ~beside] += 0.5
        found = self.mask & ~self._mapped
        if self._landscape.study.precomputed.upslope_area:
            lengths[found] = STEP_LENGTHS.mean()
        else:
            lengths[found] = np.append(STEP_LENGTHS, 1)[self._landscape.flow.directions[found]]
        return lengths


def distance_to_source(source: Source, grid: Grid, cells: np.ndarray | None = None) -> np.ndarray:
    """Metres to the nearest feature of a file, or to the mask `cells` if that is nearer; 0 inside polygons."""
    if form_of(source) == "raster":
        inside = burn(source, grid)
        segments = cell_segments(inside)
    else:
        shapes = read_shapes(source, grid).geometry.to_numpy()
        segments, inside = shape_segments(shapes, grid), burn_shapes(shapes[shapely.get_dimensions(shapes) == 2], grid)
    if not len(segments):
        raise FloodbookError(f"{file_name(source)} marks no cell to measure a distance to. Mark them with 1, not 0.")
    if cells is not None:
        segments, inside = np.vstack([segments, cell_segments(cells)]), inside | cells
    return distance_to(segments, inside, grid)


def _mapped_lengths(source: Source, grid: Grid) -> np.ndarray:
    """The length of mapped river in each cell, in cells; a polygon counts as half its outline."""
    shapes, lengths = read_shapes(source, grid).geometry.to_numpy(), np.zeros(grid.shape, np.float32)
    for dimension, weight in (1, 1.0), (2, 0.5):
        rows, columns, pieces = line_pieces(shapes[shapely.get_dimensions(shapes) == dimension], grid)
        np.add.at(lengths, (rows, columns), weight * pieces)
    return lengths


def _threshold(asked_km2: float, largest_km2: float) -> float:
    if largest_km2 >= asked_km2:
        return asked_km2
    note(
        f"No cell drains the {asked_km2:g} km² of `streams.area_km2`, so streams start at "
        f"{SMALL_AREA_SHARE * largest_km2:.2g} km², a tenth of the largest upslope area."
    )
    return SMALL_AREA_SHARE * largest_km2


def _on_land(mapped: np.ndarray, land: np.ndarray) -> np.ndarray:
    """Mapped cells that have a height. Where the DEM leaves the water out, its banks stand in for it."""
    missing = mapped & ~land
    return land & (mapped | ndimage.binary_dilation(missing) if missing.any() else mapped)


def _largest_of_each(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Over each connected body of the mask, its largest value; 0 elsewhere."""
    bodies, count = ndimage.label(mask, _AROUND)
    largest = np.zeros(count + 1, values.dtype)
    np.maximum.at(largest, bodies[mask], values[mask])
    return largest[bodies]


def catchment(flow: Flow, grid: Grid, x: float, y: float, snap_m: float) -> np.ndarray:
    """The mask of what drains through the largest stream within `snap_m` of a point in the grid's CRS."""
    row, column = grid.cells(x, y)
    reach = int(min(snap_m / grid.cell_size, max(grid.shape)))
    if not grid.contains(row, column):
        west, south, east, north = grid.bounds
        raise FloodbookError(
            f"`outlet` lies off the DEM: at {x:.0f}, {y:.0f} on a grid from {west:.0f}, {south:.0f} to {east:.0f}, "
            f"{north:.0f}. Check `outlet.crs`, and that x is the easting or longitude."
        )
    near = Window(column - reach, row - reach, 2 * reach + 1, 2 * reach + 1).intersection(grid.whole).toslices()
    rows, columns = np.ogrid[near]
    gaps = np.hypot(rows - row, columns - column) * grid.cell_size
    counts = np.where(gaps <= snap_m, flow.upslope[near], 0)
    if counts.max() < LEAST_CATCHMENT_CELLS:
        raise FloodbookError(
            f"Only {counts.max()} cells drain to `outlet`. Move it onto the stream, or raise `outlet.snap_m`."
        )
    stop = np.zeros(grid.shape, bool)
    stop[near].flat[np.argmax(counts)] = True
    inside = carry_up(flow, stop, stop.astype(np.float32)) > 0
    if np.any(inside & shore(flow.directions <= OUTLET)):
        note("The catchment of `outlet` reaches the DEM's rim, so part of it may lie beyond the DEM.")
    return inside


def split_watersheds(landscape: "Landscape", count: int) -> np.ndarray:
    """Split the area along its divides into `count` watersheds, numbered from 1 by size, with 0 outside.

    The largest basin is cut in two, at a point on its stream, for as long as that makes the `count` largest more
    even. The small basins that are left join the nearest of those.
    """
    flow, valid = landscape.flow, landscape.valid
    mouths = flow.directions == OUTLET
    for cuts in range(count + 1):
        cells = np.flatnonzero(mouths)
        numbers = np.zeros(valid.shape, np.float32)
        numbers.flat[cells] = np.arange(1, len(cells) + 1)
        basins = carry_up(flow, mouths, numbers).astype(np.int32)
        sizes = np.bincount(basins[valid], minlength=len(cells) + count + 1)
        largest = np.argsort(-sizes, kind="stable")[:count]
        if cuts == count or sizes[largest[0]] <= 2 * sizes[largest[-1]]:
            break
        inside = basins == largest[0]
        imbalance = np.abs(accumulate(flow, inside & valid) - sizes[largest[0]] / 2)
        mouths.flat[np.argmin(np.where(inside & ~mouths, imbalance, np.inf))] = True
    if not sizes[largest[-1]]:
        raise FloodbookError(f"The area is too small to split into {count} watersheds. Ask for fewer.")
    ranks = np.zeros(len(sizes), np.int32)
    ranks[largest] = np.arange(1, count + 1)
    chosen = ranks[basins]
    joined = np.where(valid, stream_value(flow, chosen > 0, chosen), 0).astype(np.int32)
    by_size = np.argsort(np.argsort(-np.bincount(joined[valid])[1:], kind="stable")) + 1
    return np.append(0, by_size).astype(np.int32)[joined]
