"""Streams, their nearness and density, and the catchments that they drain."""

import numpy as np
import shapely
from rasterio.windows import Window
from scipy import ndimage

from floodbook._kernels.flow import OUTLET, STEP_LENGTHS
from floodbook.factors.distance import Features, cell_segments, distance_to, line_pieces
from floodbook.factors.routing import Flow, accumulate, bridge_holes, carry_up, drain, follow, shore, stream_value
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, note

SMALL_AREA_SHARE = 0.1
DENSITY_METRES = 1000
UNMAPPED_METRES = 1000
LEAST_CATCHMENT_CELLS = 25
_AROUND = np.ones((3, 3), bool)


class Network:
    """The streams of a DEM in metres. `drainage` is its flow, or else a precomputed upslope area in km².

    With `rivers`, whose `cells` must be given, they are the mapped cells and the DEM's streams below those, which
    fixes gaps and offsets in the map. Without, they are the cells whose upslope area reaches `area_km2`. A body of
    the mask `water` joins them if it meets one or crosses the rim; a pond does not. So does the `sea`.
    """

    def __init__(
        self,
        dem: np.ndarray,
        grid: Grid,
        drainage: Flow | np.ndarray,
        area_km2: float = 1.0,
        rivers: Features | None = None,
        water: np.ndarray | None = None,
        sea: np.ndarray | None = None,
    ) -> None:
        self._dem, self._grid, self._drainage, self._rivers = dem, grid, drainage, rivers
        land, drawn = ~np.isnan(dem), rivers.cells if rivers else None
        self._mapped = np.zeros(grid.shape, bool) if drawn is None else _on_land(drawn, land)
        self._crossed = bool(self._mapped.any())
        if rivers and not self._crossed:
            note(f"No river of {rivers.name} crosses the DEM, so HAND rests on the DEM's own streams.")
        area, self.threshold_km2 = self._area_km2(), area_km2
        if not self._crossed and sea is None:
            self.threshold_km2 = _threshold(area_km2, float(np.nanmax(area)))
        self.mask = land & (area >= np.float32(self.threshold_km2))
        if self._crossed:
            self.mask &= isinstance(drainage, Flow) and accumulate(drainage, self._mapped) > 0
        self._water = sea
        if water is not None:
            water = _largest_of_each(_on_land(water, land), self.mask | self._mapped | self._rim()) > 0
            self._water = water if sea is None else water | sea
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
        if not self._rivers:
            return distance_to(cell_segments(self.mask), self.mask, self._grid)
        distances, area = self._rivers.distance(self._grid, self._water), self._area_km2()
        gap = np.median(distances[area >= np.nanmax(area) / 4])
        if gap > max(UNMAPPED_METRES, 5 * self._grid.cell_size):
            note(
                f"The DEM's largest streams lie mostly over {gap:,.0f} m from {self._rivers.name}, "
                "so `distance_to_river` overlooks them. If that file holds only lakes, give it as `water` instead."
            )
        return distances

    def density(self) -> np.ndarray:
        """Kilometres of river per km² of land, within a square around each cell."""
        size, land = self._grid.cell_size, ~np.isnan(self._dem)
        side = 2 * max(round(DENSITY_METRES / size / 2), 1) + 1
        shapes = self._rivers.shapes if self._rivers and self._crossed else None
        lengths = self._cell_lengths() if shapes is None else _shape_lengths(shapes, self._grid)
        lengths[~land] = 0
        ndimage.uniform_filter(lengths, side, output=lengths, mode="constant")
        shares = ndimage.uniform_filter(land, side, output=np.float32, mode="constant")
        np.divide(lengths, shares, out=lengths, where=land)
        lengths *= 1000 / size
        return np.round(lengths, 5, out=lengths)  # running sums leave specks where there is no river

    def _area_km2(self) -> np.ndarray:
        if isinstance(self._drainage, Flow):
            return np.multiply(self._drainage.upslope, self._grid.cell_km2, dtype=np.float32)
        return self._drainage

    def _rim(self) -> np.ndarray:
        return shore(~np.isnan(bridge_holes(self._dem)[1:-1, 1:-1]))

    def _entering(self, mouths: np.ndarray) -> np.ndarray:
        """The shortest ways along mapped cells from the rim to their network's mouth."""
        size = self._grid.cell_size
        directions = drain(np.where(np.pad(self._mapped, 1), np.float32(0), np.float32(np.nan)), size, mouths)
        return follow(directions, self._mapped & self._rim(), size).upslope > 0

    def _cell_lengths(self) -> np.ndarray:
        """The length of stream in each cell, in cells. Mapped cells count as half their outline."""
        lengths, inner = np.zeros(self.mask.shape, np.float32), np.pad(self._mapped, 1, "edge")
        for beside in inner[:-2, 1:-1], inner[2:, 1:-1], inner[1:-1, :-2], inner[1:-1, 2:]:
            lengths[self._mapped & ~beside] += 0.5
        found = self.mask & ~self._mapped
        if isinstance(self._drainage, Flow):
            lengths[found] = np.append(STEP_LENGTHS, 1)[self._drainage.directions[found]]
        else:
            lengths[found] = STEP_LENGTHS.mean()
        return lengths


def _shape_lengths(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """The length of mapped river in each cell, in cells; a polygon counts as half its outline."""
    lengths = np.zeros(grid.shape, np.float32)
    for dimension, weight in (1, 1.0), (2, 0.5):
        rows, columns, pieces = line_pieces(shapes[shapely.get_dimensions(shapes) == dimension], grid)
        np.add.at(lengths, (rows, columns), weight * pieces)
    return lengths


def _threshold(asked_km2: float, largest_km2: float) -> float:
    if largest_km2 >= asked_km2:
        return asked_km2
    note(
        f"No cell drains the {asked_km2:g} km² that a stream needs, so streams start at "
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
    stop = np.zeros(grid.shape, bool)
    stop[near].flat[np.argmax(counts)] = True
    inside = carry_up(flow, stop, stop.astype(np.float32)) > 0
    if np.any(inside & shore(flow.directions <= OUTLET)):
        note("The catchment of `outlet` reaches the DEM's rim, so part of it may lie beyond the DEM.")
    return inside


def split_watersheds(flow: Flow, valid: np.ndarray, count: int) -> np.ndarray:
    """Split the `valid` cells along its divides into `count` watersheds, numbered from 1 by size, with 0 outside.

    The largest basin is cut in two, at a point on its stream, for as long as that makes the `count` largest more
    even. The small basins that are left join the nearest of those.
    """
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
