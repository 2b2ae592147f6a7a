"""Flow over a DEM, and what can be carried along it."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from affine import Affine

from floodbook._kernels import flow as kernels
from floodbook._kernels.flow import OUTLET, OUTSIDE, STEP_LENGTHS, neighbour_steps
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError
from floodbook.parallel import thread_map

BYTES_PER_CELL = {"dinf": 150, "mfd": 300}
BAND_CELLS = 1 << 17
CULVERT_METRES = 60
CULVERT_CELLS = (4, 40)
ESRI_CODES = np.pad(np.array([64, 128, 1, 2, 4, 8, 16, 32], np.uint8), (0, 248))
"""The code that GIS tools give each of `Flow.directions`; 0 for an outlet."""


@dataclass(frozen=True, eq=False)
class Flow:
    """Where each cell's water goes. Cells of enclosed holes pass water on, and add none of their own."""

    directions: np.ndarray
    """uint8: 0 to 7 clockwise from north, `OUTLET` where water leaves, `OUTSIDE` on nodata around the land."""
    order: np.ndarray
    """int32 flat indices, each before the cell that it drains to."""
    upslope: np.ndarray
    """int32: how many cells drain through each cell, itself included."""
    cell_size: float
    """In metres."""

    @property
    def steps(self) -> np.ndarray:
        """Flat cell `i` drains to `i + steps[directions.flat[i]]`."""
        return neighbour_steps(self.directions.shape[1])

    def cells_in(self, area_km2: float) -> float:
        """An area as a number of cells, to compare with `upslope`."""
        return area_km2 * 1e6 / self.cell_size**2


def route(dem: np.ndarray, cell_size: float, outlets: np.ndarray | None = None) -> Flow:
    """Route water over a DEM (metres, NaN for nodata) so that every cell drains.

    Water leaves at the cells of the mask `outlets` and nowhere else, but for land that touches none of them, which
    drains to a pit of its own. Without a mask it may leave anywhere on the rim: the grid's edge and the shore of
    the nodata joined to it. It does so where it finds no lower way on.
    """
    return follow(drain(bridge_holes(dem), cell_size, outlets), ~np.isnan(dem), cell_size)


def bridge_holes(dem: np.ndarray) -> np.ndarray:
    """A copy of the DEM with a border of NaN, in which enclosed nodata takes the nearest height."""
    surface = np.pad(dem.astype(np.float32, copy=False), 1, constant_values=np.nan)
    missing = np.count_nonzero(np.isnan(surface))
    if missing > surface.size - dem.size:
        kernels.fill_enclosed(surface.ravel(), neighbour_steps(surface.shape[1]), np.empty(missing, np.int32))
    return surface


def drain(surface: np.ndarray, cell_size: float, outlets: np.ndarray | None) -> np.ndarray:
    """The direction of each cell inside the NaN border of `surface`, which is overwritten. See `route`."""
    heights, steps = surface.ravel(), neighbour_steps(surface.shape[1])
    directions = np.full(surface.shape, OUTSIDE, np.uint8)
    flat = directions.ravel()
    list(thread_map(lambda band: kernels.descend(heights, flat, steps, *band), _bands(flat.size)))
    if outlets is not None:
        directions[1:-1, 1:-1][outlets & (directions[1:-1, 1:-1] != OUTSIDE)] = OUTLET
    open_rim = outlets is None

    scratch = np.empty(flat.size, np.int32)
    closed = kernels.drain_flats(heights, flat, steps, scratch, open_rim)
    reach = int(np.clip(math.ceil(CULVERT_METRES / cell_size), *CULVERT_CELLS))
    kernels.cut_culverts(heights, flat, steps, scratch, closed.copy(), reach)
    pits = kernels.gather_pits(heights, flat, steps, scratch, closed)
    if len(pits):
        _spill_pits(heights, flat, steps, scratch, pits, open_rim)
    return directions[1:-1, 1:-1].copy()


def _spill_pits(
    heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, basins: np.ndarray, pits: np.ndarray, open_rim: bool
) -> None:
    """Turn `directions` so that the cells `pits` drain too. `basins` is int32 room for a number per cell."""
    kernels.label_basins(directions, steps, pits, basins)
    passes = thread_map(lambda band: kernels.find_passes(heights, basins, steps, open_rim, *band), _bands(basins.size))
    levels, cells, ways = map(np.concatenate, zip(*passes, strict=True))
    kernels.spill(directions, steps, basins, len(pits), cells, ways, np.argsort(levels, kind="stable"))


def _bands(size: int) -> list[tuple[int, int]]:
    """The start and stop of runs of cells to share among threads."""
    return [(start, min(start + BAND_CELLS, size)) for start in range(0, size, BAND_CELLS)]


def follow(directions: np.ndarray, sources: np.ndarray, cell_size: float) -> Flow:
    """The flow along these directions, in which the cells of the mask `sources` are counted."""
    upslope = sources.astype(np.int32, order="C")
    order = kernels.sort_and_count(directions.ravel(), neighbour_steps(directions.shape[1]), upslope.ravel())
    return Flow(directions, order, upslope, cell_size)


def accumulate(flow: Flow, weights: np.ndarray) -> np.ndarray:
    """The float32 sum of `weights` over each cell and all that drains through it."""
    totals = weights.astype(np.float32, order="C")
    kernels.carry_down(flow.directions.ravel(), flow.order, flow.steps, totals.ravel())
    return totals


def carry_up(flow: Flow, stops: np.ndarray, values: np.ndarray, per_cell: float = 0.0) -> np.ndarray:
    """Give each cell the value of the first stop or outlet below it, plus `per_cell` for each cell length on the way.

    `values` is a C-ordered float32 array, and is changed in place.
    """
    kernels.carry_up(
        flow.directions.ravel(), flow.order, flow.steps, stops.ravel(), values.ravel(), STEP_LENGTHS * per_cell
    )
    return values


def back_up(flow: Flow, levels: np.ndarray) -> np.ndarray:
    """The highest of the `levels` at or below each cell, as float32: water stands no lower than it does downstream."""
    backed = levels.astype(np.float32, order="C")
    kernels.back_up(flow.directions.ravel(), flow.order, flow.steps, backed.ravel())
    return backed


def pass_heights(heights: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The highest point on the lowest way from the mask `sources` to each cell; its own height if there is no way."""
    bordered = np.pad(heights.astype(np.float32), 1, constant_values=np.nan)
    seeds, passes = np.flatnonzero(np.pad(sources, 1)), bordered.copy()
    ways = np.full(bordered.size, OUTSIDE, np.uint8)
    kernels.grow(bordered.ravel(), seeds, 0.0, neighbour_steps(bordered.shape[1]), ways, passes.ravel())
    return passes[1:-1, 1:-1]


def stream_value(flow: Flow, streams: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The float32 value at the stream cell that each cell reaches by flowing downhill.

    Water that leaves the DEM first takes the stream cell nearest to where it leaves.
    """
    exits, nearest, _ = _stranded(flow, streams)
    reached = values.astype(np.float32, order="C")
    reached.flat[exits] = reached.flat[nearest]
    return carry_up(flow, streams, reached)


def hand(flow: Flow, dem: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Height above the stream cell reached, in metres and never below 0 (Rennó et al. 2008), on the unfilled DEM.

    Water that leaves the DEM first is measured from the stream cell nearest to where it leaves, or from that exit
    if it is lower. So a hillside that the edge cuts off does not pass for a valley floor.
    """
    streams = streams & ~np.isnan(dem)
    exits, nearest, _ = _stranded(flow, streams)
    levels = dem.astype(np.float32, order="C")
    levels.flat[exits] = np.fmin(levels.flat[exits], levels.flat[nearest])
    heights = np.subtract(dem, carry_up(flow, streams, levels), out=levels)
    return np.maximum(heights, 0, out=heights)


def flow_distance(flow: Flow, streams: np.ndarray) -> np.ndarray:
    """The length of the flow path to a stream, in metres; from an exit, it goes straight on to the nearest one."""
    exits, _, gaps = _stranded(flow, streams)
    lengths = np.where(flow.directions == OUTSIDE, np.float32(np.nan), np.float32(0))
    lengths.flat[exits] = gaps * flow.cell_size
    return carry_up(flow, streams, lengths, flow.cell_size)


def shore(mask: np.ndarray) -> np.ndarray:
    """The cells of a mask that lie on the grid's edge or have a side outside the mask."""
    edge = mask.copy()
    edge[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
    return edge


def _stranded(flow: Flow, streams: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outlets that are not streams, the stream cell nearest to each (itself, if none), and the gap in cells."""
    from scipy.spatial import KDTree

    exits, banks = np.flatnonzero((flow.directions == OUTLET) & ~streams), np.flatnonzero(shore(streams))
    if not len(exits) or not len(banks):
        return exits, exits, np.zeros(len(exits))
    width = streams.shape[1]
    tree = KDTree(np.column_stack(np.divmod(banks, width)), leafsize=64, balanced_tree=False, compact_nodes=False)
    gaps, nearest = tree.query(np.column_stack(np.divmod(exits, width)))
    return exits, banks[nearest], gaps


def spread_upslope(flow: Flow, dem: np.ndarray, method: str) -> np.ndarray:
    """How many cells drain through each cell, as float32, by pysheds' `dinf` or `mfd`."""
    needed, memory = dem.size * BYTES_PER_CELL[method], memory_bytes()
    if needed > memory:
        raise FloodbookError(
            f"The routing '{method}' needs about {needed / 1e9:.0f} GB for {dem.size:,} cells, and this machine has "
            f"{memory / 1e9:.0f} GB. Set `routing` to d8, use larger cells, or give a precomputed `upslope_area`."
        )
    # pysheds gives no direction to the outermost cells, so the land is set inside a wall.
    surface = np.pad(draining_surface(flow, dem), 1, constant_values=np.nan)
    wall = np.isnan(surface)
    surface[wall] = np.nanmax(surface) + 1
    with warnings.catch_warnings(action="ignore"):
        from pysheds.grid import Grid
        from pysheds.sview import Raster, ViewFinder

        view = ViewFinder(Affine.scale(flow.cell_size, -flow.cell_size), surface.shape, nodata=np.float64(np.nan))
        grid = Grid(viewfinder=view)
        nowhere = np.float64(0 if method == "mfd" else np.nan)  # an angle of 0 is east
        directions = grid.flowdir(Raster(surface, view), routing=method, nodata_out=nowhere)
        directions[..., wall] = nowhere
        sources = Raster(np.pad(~np.isnan(dem), 1).astype(np.float64), view)
        counts = grid.accumulation(directions, weights=sources, routing=method, nodata_out=np.float64(0))
    return np.asarray(counts[1:-1, 1:-1], np.float32)


def draining_surface(flow: Flow, dem: np.ndarray) -> np.ndarray:
    """The DEM in float64, cut down along the D8 paths just enough that each of them always falls."""
    surface = bridge_holes(dem)[1:-1, 1:-1].astype(np.float64, order="C")
    kernels.carve(flow.directions.ravel(), flow.order, flow.steps, surface.ravel())
    return surface
