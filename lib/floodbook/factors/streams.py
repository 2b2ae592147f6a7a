"""Streams, their nearness and density, and the catchments that they drain."""

from functools import partial

import numpy as np
import shapely
from rasterio.windows import Window
from scipy import ndimage

from floodbook._kernels.flow import OUTLET, OUTSIDE, STEP_LENGTHS
from floodbook.factors.distance import Features, distance_to, line_pieces
from floodbook.factors.drainage import bridge_holes, drain
from floodbook.factors.routing import Flow, accumulate, carry_up, stream_value
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, note
from floodbook.tiles.cells import Cells, each_tile, kept, local
from floodbook.tiles.masks import grown, joined_to, over_bodies, shore
from floodbook.tiles.picking import constant, count, highest, lowest, marked, sampled, scattered

SMALL_AREA_SHARE = 0.1
DENSITY_METRES = 1000
UNMAPPED_METRES = 1000
LEAST_CATCHMENT_CELLS = 25


class Network:
    """The streams of a DEM in metres. `drainage` is its flow, or else a precomputed upslope area in km².

    With `rivers`, whose `cells` must be given, they are the mapped cells and the DEM's streams below those, which
    fixes gaps and offsets in the map. Without, they are the cells whose upslope area reaches `area_km2`. A body of
    the mask `water` joins them if it meets one or crosses the rim; a pond does not. So does the `sea`.
    """

    def __init__(
        self,
        dem: Cells,
        grid: Grid,
        drainage: Flow | Cells,
        area_km2: float = 1.0,
        rivers: Features | None = None,
        water: Cells | None = None,
        sea: Cells | None = None,
    ) -> None:
        self._dem, self._grid, self._drainage, self._rivers = dem, grid, drainage, rivers
        land, drawn = ~np.isnan(dem), rivers.cells if rivers else None
        self._mapped = constant(grid.shape, False) if drawn is None else kept(_on_land(drawn, land))
        self._crossed = drawn is not None and count(self._mapped) > 0
        if rivers and not self._crossed:
            note(f"No river of {rivers.name} crosses the DEM, so HAND rests on the DEM's own streams.")
        area, self.threshold_km2 = self._area_km2(), area_km2
        if not self._crossed and sea is None:
            self.threshold_km2 = _threshold(area_km2, float(highest(area)))
        mask = land & (area >= np.float32(self.threshold_km2))
        if self._crossed:
            mask &= isinstance(drainage, Flow) and accumulate(drainage, self._mapped) > 0
        self._water = sea
        if water is not None:
            water = joined_to(mask | self._mapped | self._rim(), _on_land(water, land))
            self._water = water if sea is None else water | sea
        if self._water is not None:
            self._mapped = kept(self._mapped | self._water)
        self.mask = kept(mask | self._mapped, "Streams")

    def area_km2(self) -> Cells:
        """The upslope area that each stream cell stands for; never less than the threshold.

        A mapped cell takes the largest area beside it, and a wide river or lake the largest in it. What lies beyond
        the DEM is unknown, so a mapped river that enters takes the largest area of its network all along.
        """
        area, mapped = np.fmax(self._area_km2(), np.float32(self.threshold_km2)), self._mapped
        if count(mapped):
            area = kept(np.where(mapped, local(partial(ndimage.maximum_filter, size=3), area, margin=1), area))
            largest = _largest_of_each(mapped, area)
            area = kept(np.where(self._entering(mapped & (area == largest)), largest, area))
            wide = grown(mapped & ~shore(mapped), corners=True) & mapped
            area = np.where(wide, _largest_of_each(wide, area), area)
        return area

    def distance(self) -> Cells:
        """Metres to the nearest mapped river, on the grid or off it; without `rivers`, to the nearest stream."""
        if not self._rivers:
            return distance_to(self.mask, self._grid.cell_size)
        distances, area = kept(self._rivers.distance(self._grid, self._water), "Distances"), self._area_km2()
        gap = np.median(sampled(distances, area >= highest(area) / 4))
        if gap > max(UNMAPPED_METRES, 5 * self._grid.cell_size):
            note(
                f"The DEM's largest streams lie mostly over {gap:,.0f} m from {self._rivers.name}, "
                "so `distance_to_river` overlooks them. If that file holds only lakes, give it as `water` instead."
            )
        return distances

    def density(self) -> Cells:
        """Kilometres of river per km² of land, within a square around each cell."""
        size, reach = self._grid.cell_size, max(round(DENSITY_METRES / self._grid.cell_size / 2), 1)
        shapes = self._rivers.shapes if self._rivers and self._crossed else None

        def per_km2(lengths: np.ndarray, land: np.ndarray) -> np.ndarray:
            mean = partial(ndimage.uniform_filter, size=2 * reach + 1, output=np.float32, mode="constant")
            density = mean(np.where(land, lengths, 0)) / np.where(land, mean(land), 1) * (1000 / size)
            return np.round(density, 5)  # running sums leave specks where there is no river

        lengths = self._cell_lengths() if shapes is None else _shape_lengths(shapes, self._grid)
        return local(per_km2, lengths, ~np.isnan(self._dem), margin=reach)

    def _area_km2(self) -> Cells:
        if isinstance(self._drainage, Flow):
            return np.multiply(self._drainage.upslope, self._grid.cell_km2, dtype=np.float32)
        return self._drainage

    def _rim(self) -> Cells:
        if isinstance(self._drainage, Flow):
            return shore(self._drainage.directions != OUTSIDE)
        return shore(~np.isnan(bridge_holes(self._dem)))

    def _entering(self, mouths: Cells) -> Cells:
        """The shortest ways along mapped cells from the rim to their network's mouth."""
        directions = drain(np.where(self._mapped, np.float32(0), np.float32(np.nan)), kept(mouths))
        return Flow(directions, self._mapped & self._rim(), self._grid.cell_size).upslope > 0

    def _cell_lengths(self) -> Cells:
        """The length of stream in each cell, in cells. Mapped cells count as half their outline."""

        def half_outline(mapped: np.ndarray) -> Cells:
            inner = np.pad(mapped, 1, "edge")
            sides = inner[:-2, 1:-1], inner[2:, 1:-1], inner[1:-1, :-2], inner[1:-1, 2:]
            return np.sum([mapped & ~beside for beside in sides], axis=0, dtype=np.float32) / 2

        steps = np.float32(STEP_LENGTHS.mean())
        if isinstance(self._drainage, Flow):
            steps = local(
                np.pad(STEP_LENGTHS, (0, 248), constant_values=1).astype("f4").take, self._drainage.directions
            )
        return np.where(self.mask & ~self._mapped, steps, local(half_outline, self._mapped, margin=1))


def _shape_lengths(shapes: np.ndarray, grid: Grid) -> Cells:
    """The length of mapped river in each cell, in cells; a polygon counts as half its outline."""
    lines, outlines = (line_pieces(shapes[shapely.get_dimensions(shapes) == dimension], grid) for dimension in (1, 2))
    rows, columns, pieces = map(np.append, lines, (*outlines[:2], outlines[2] / 2))
    cells, owners = np.unique(rows * grid.width + columns, return_inverse=True)
    return scattered(grid.shape, cells, np.bincount(owners, pieces).astype(np.float32))


def _threshold(asked_km2: float, largest_km2: float) -> float:
    if largest_km2 >= asked_km2:
        return asked_km2
    note(
        f"No cell drains the {asked_km2:g} km² that a stream needs, so streams start at "
        f"{SMALL_AREA_SHARE * largest_km2:.2g} km², a tenth of the largest upslope area."
    )
    return SMALL_AREA_SHARE * largest_km2


def _on_land(mapped: Cells, land: Cells) -> Cells:
    """Mapped cells that have a height. Where the DEM leaves the water out, its banks stand in for it."""
    return land & (mapped | grown(mapped & ~land))


def _largest_of_each(mask: Cells, values: Cells) -> Cells:
    """Over each connected body of the mask, its largest value; 0 elsewhere."""
    return over_bodies(mask, values, decide=np.float32, combine=np.maximum)


def catchment(flow: Flow, grid: Grid, x: float, y: float, snap_m: float) -> Cells:
    """The mask of what drains through the largest stream within `snap_m` of a point in the grid's CRS."""
    row, column = grid.cells(x, y)
    reach = int(min(snap_m / grid.cell_size, max(grid.shape)))
    if not grid.contains(row, column):
        west, south, east, north = grid.bounds
        raise FloodbookError(
            f"`outlet` lies off the DEM: at {x:.0f}, {y:.0f} on a grid from {west:.0f}, {south:.0f} to {east:.0f}, "
            f"{north:.0f}. Check its CRS, and that x is the easting or longitude."
        )
    near = Window(column - reach, row - reach, 2 * reach + 1, 2 * reach + 1).intersection(grid.whole).toslices()
    rows, columns = np.ogrid[near]
    gaps = np.hypot(rows - row, columns - column) * grid.cell_size
    counts = np.where(gaps <= snap_m, flow.upslope[near], 0)
    if counts.max() < LEAST_CATCHMENT_CELLS:
        raise FloodbookError(
            f"Only {counts.max()} cells drain to `outlet`. Move it onto the stream, or raise its `snap_m`."
        )
    down, across = np.unravel_index(np.argmax(counts), counts.shape)
    stop = scattered(grid.shape, rows[down] * grid.width + columns[0, across])
    inside = kept(carry_up(flow, stop, stop) > 0)
    if count(inside & shore(flow.directions <= OUTLET)):
        note("The catchment of `outlet` reaches the DEM's rim, so part of it may lie beyond the DEM.")
    return inside


def split_watersheds(flow: Flow, valid: Cells, parts: int) -> Cells:
    """Split the `valid` cells along its divides into `parts` watersheds, numbered from 1 by size, with 0 outside.

    The largest basin is cut in two, at a point on its stream, for as long as that makes the `parts` largest more
    even. The small basins that are left join the nearest of those.
    """

    def sizes_of(numbers: Cells, most: int) -> np.ndarray:
        counted = each_tile(lambda own, inside: np.unique_counts(own[inside].astype(int)), numbers, valid)
        found, counts = map(np.concatenate, zip(*counted, strict=True))
        return np.bincount(found, counts, most + 1)

    (cells,) = marked(flow.directions == OUTLET)
    for cuts in range(parts + 1):
        mouths = scattered(valid.shape, cells, np.arange(1, len(cells) + 1, dtype=np.float32))
        basins = carry_up(flow, mouths > 0, mouths)
        sizes = sizes_of(basins, len(cells) + parts)
        largest = np.argsort(-sizes, kind="stable")[:parts]
        if cuts == parts or sizes[largest[0]] <= 2 * sizes[largest[-1]]:
            break
        inside = basins == largest[0]
        imbalance = np.abs(accumulate(flow, inside & valid) - sizes[largest[0]] / 2)
        imbalance = np.where(inside & (mouths == 0), imbalance, np.nan)
        cells = np.union1d(cells, marked(imbalance == lowest(imbalance))[0][:1])
    if not sizes[largest[-1]]:
        raise FloodbookError(f"The area is too small to split into {parts} watersheds. Ask for fewer.")
    ranks = np.zeros(len(sizes), np.int32)
    ranks[largest] = np.arange(1, parts + 1)
    chosen = kept(local(lambda own: ranks[own.astype(int)], basins))
    joined = np.where(valid, stream_value(flow, chosen > 0, chosen), 0)
    by_size = np.append(0, np.argsort(np.argsort(-sizes_of(joined, parts)[1:], kind="stable")) + 1).astype(np.int32)
    return local(lambda own: by_size[own.astype(int)], joined)
