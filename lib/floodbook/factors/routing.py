"""Flow over a DEM, and what can be carried along it.

Each tile says where the water of its outermost cells goes. That small graph is solved whole, and each tile is then
finished with what enters or lies below it (Barnes 2017).
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from affine import Affine

from floodbook._kernels import carrying as kernels
from floodbook._kernels.flow import OUTLET, OUTSIDE, STEP_LENGTHS, neighbour_steps
from floodbook.factors.distance import Nearest, nearest_value
from floodbook.factors.drainage import bridge_holes, drain
from floodbook.machine import memory_bytes
from floodbook.messages import FloodbookError
from floodbook.tiles.cells import Cells, Tile, kept, local, sweep
from floodbook.tiles.seams import Seams, outline

BYTES_PER_CELL = {"dinf": 150, "mfd": 300}
CULVERT_METRES = 60
CULVERT_CELLS = (4, 40)
ESRI_CODES = np.pad(np.array([64, 128, 1, 2, 4, 8, 16, 32], np.uint8), (0, 248))
"""The code that GIS tools give each of `Flow.directions`; 0 for an outlet."""
EXACT = 2.0**20
"""Lengths in cells are rounded to one part in this many, so that their sums are exact in any order."""


@dataclass(frozen=True, eq=False)
class Flow:
    """Where each cell's water goes. Cells of enclosed holes pass water on, and add none of their own."""

    directions: Cells
    """uint8: 0 to 7 clockwise from north, `OUTLET` where water leaves, `OUTSIDE` on nodata around the land."""
    sources: Cells
    """The cells that add water."""
    cell_size: float
    """In metres."""

    @cached_property
    def upslope(self) -> Cells:
        """How many cells drain through each cell, itself included."""
        return accumulate(self, self.sources)

    @property
    def steps(self) -> np.ndarray:
        """Flat cell `i` drains to `i + steps[directions.flat[i]]`."""
        return neighbour_steps(self.directions.shape[1])

    def cells_in(self, area_km2: float) -> float:
        """An area as a number of cells, to compare with `upslope`."""
        return area_km2 * 1e6 / self.cell_size**2


def route(dem: Cells, cell_size: float, outlets: Cells | None = None) -> Flow:
    """Route water over a DEM (metres, NaN for nodata) so that every cell drains. See `drain`."""
    dem, reach = kept(dem), int(np.clip(math.ceil(CULVERT_METRES / cell_size), *CULVERT_CELLS))
    return Flow(drain(bridge_holes(dem), outlets, reach), ~np.isnan(dem), cell_size)


class _Part:
    """The flow in one tile, within a ring of the cells around it, where its water may end. Arrays are flat."""

    def __init__(self, directions: np.ndarray, tile: Tile, seams: Seams) -> None:
        codes, self._tile, self._seams = np.pad(directions, 1, constant_values=OUTSIDE), tile, seams
        self.shape, self._width = codes.shape, codes.shape[1]
        self.below = kernels.receivers(codes.ravel(), np.pad(neighbour_steps(self._width), (0, 248)))
        self.edges = self._flat(*outline(*directions.shape))

    def spread(self, values: np.ndarray, dtype: type, ring: float = 0) -> np.ndarray:
        """The tile's values within the ring."""
        around: np.ndarray = np.full(self.shape, ring, dtype)
        around[1:-1, 1:-1] = values
        return around.ravel()

    def inner(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.shape)[1:-1, 1:-1]

    def ring(self) -> tuple[np.ndarray, np.ndarray]:
        """The ring's nodes among the seams, and its cells here."""
        nodes, rows, columns = self._seams.around(self._tile)
        return nodes, self._flat(rows, columns)

    def follow_edges(self, amounts: np.ndarray, highest: bool = False) -> np.ndarray:
        """Gather the amounts from each edge cell down, and give the node at which its water enters another tile.

        That is its own node if it enters none.
        """
        kernels.gather_below(self.below, self.edges, amounts, highest)
        (nodes, cells), own, ends = self.ring(), self._seams.of(self._tile), self.below[self.edges]
        places = np.searchsorted(cells, ends).clip(max=len(cells) - 1)
        return np.where(cells[places] == ends, nodes[places], np.arange(own.start, own.stop)).astype(np.uint32)

    def _flat(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return ((rows + 1) * self._width + columns + 1).astype(np.uint32)


def accumulate(flow: Flow, mask: Cells) -> Cells:
    """How many of a mask's cells drain through each cell, itself included."""
    seams = Seams(flow.directions.shape)
    whole, inflow = np.int32 if mask.size < 2**31 else np.int64, np.zeros(len(seams.cells), np.int64)

    def count(tile: Tile) -> tuple[_Part, np.ndarray]:
        part = _Part(flow.directions[tile], tile, seams)
        totals = part.spread(mask[tile], whole)
        totals[part.edges] += inflow[seams.of(tile)]
        kernels.carry_down(part.below, totals)
        return part, totals

    def outflow(tile: Tile) -> tuple:
        part, totals = count(tile)
        nodes, cells = part.ring()
        passed = totals[cells]
        return nodes[passed > 0], passed[passed > 0], part.follow_edges(np.zeros(len(totals), np.float32))

    def finish(tile: Tile) -> tuple:
        part, totals = count(tile)
        return (part.inner(totals),)

    if len(seams.tiles) > 1:
        nodes, passed, below = map(np.concatenate, sweep("Upslope area", mask.shape, outflow))
        np.add.at(inflow, nodes, passed)
        kernels.carry_down(below, inflow)
    return sweep("Upslope area", mask.shape, finish, whole)[0]


def _gather(directions: Cells, amounts: Cells, highest: bool = False) -> Cells:
    """The sum, or else the highest, of the amounts on the way from each cell to its outlet, both included."""
    seams, nothing = Seams(directions.shape), -np.inf if highest else 0
    dtype = np.float64 if amounts.dtype == np.float64 else np.float32

    def begin(tile: Tile) -> tuple[_Part, np.ndarray]:
        part = _Part(directions[tile], tile, seams)
        return part, part.spread(amounts[tile], dtype, nothing)

    def from_edges(tile: Tile) -> tuple:
        part, totals = begin(tile)
        return part.follow_edges(totals, highest), totals[part.edges]

    def finish(tile: Tile) -> tuple:
        part, totals = begin(tile)
        nodes, cells = part.ring()
        totals[cells] = beyond[nodes]
        kernels.gather_below(part.below, np.arange(len(totals), dtype=np.uint32), totals, highest)
        return (part.inner(totals),)

    beyond = np.zeros(0, dtype)
    if len(seams.tiles) > 1:
        below, beyond = map(np.concatenate, sweep("Flow paths", seams.shape, from_edges))
        kernels.gather_below(below, np.arange(len(below), dtype=np.uint32), beyond, highest)
    return sweep("Flow paths", seams.shape, finish, np.float32)[0]


def carry_up(flow: Flow, stops: Cells, values: Cells) -> Cells:
    """Give each cell the float32 value of the first stop or outlet at or below it."""
    directions = np.where(stops, np.uint8(OUTLET), flow.directions)
    return _gather(directions, np.where(directions < OUTLET, np.float32(0), np.astype(values, np.float32, copy=False)))


def back_up(flow: Flow, levels: Cells) -> Cells:
    """The highest of the `levels` at or below each cell, as float32: water stands no lower than it does downstream."""
    return _gather(flow.directions, np.astype(levels, np.float32, copy=False), highest=True)


def pass_heights(heights: Cells, sources: Cells) -> Cells:
    """The highest point on the lowest way from the mask `sources` to each cell; its own height if there is no way."""
    heights = kept(np.astype(heights, np.float32, copy=False))
    directions = drain(heights, sources)
    passes = _gather(directions, np.where((directions == OUTLET) & ~sources, np.float32(np.inf), heights), highest=True)
    return np.where(np.isinf(passes), heights, passes)


def stream_value(flow: Flow, streams: Cells, values: Cells) -> Cells:
    """The float32 value at the stream cell that each cell reaches by flowing downhill.

    Water that leaves the DEM first takes the stream cell nearest to where it leaves.
    """
    nearest = nearest_value(streams, values, _stranded(flow, streams))
    return carry_up(flow, streams, np.where(np.isnan(nearest), values, nearest))


def hand(flow: Flow, dem: Cells, streams: Cells) -> Cells:
    """Height above the stream cell reached, in metres and never below 0 (Rennó et al. 2008), on the unfilled DEM.

    Water that leaves the DEM first is measured from the stream cell nearest to where it leaves, or from that exit
    if it is lower. So a hillside that the edge cuts off does not pass for a valley floor.
    """
    streams = kept(streams & ~np.isnan(dem))
    levels = np.fmin(dem, nearest_value(streams, dem, _stranded(flow, streams)))
    return np.maximum(dem - carry_up(flow, streams, levels), np.float32(0))


def flow_distance(flow: Flow, streams: Cells) -> Cells:
    """The length of the flow path to a stream, in metres; from an exit, it goes straight on to the nearest one."""
    directions = np.where(streams, np.uint8(OUTLET), flow.directions)
    steps = local(np.append(STEP_LENGTHS, [0, *[np.nan] * 247]).take, directions)
    gaps = np.nan_to_num(Nearest.of(streams).distance(_stranded(flow, streams)))
    return _gather(directions, np.rint((steps + gaps) * EXACT)) * np.float32(flow.cell_size / EXACT)


def _stranded(flow: Flow, streams: Cells) -> Cells:
    """The outlets that are not streams."""
    return (flow.directions == OUTLET) & ~streams


def spread_upslope(flow: Flow, dem: Cells, method: str) -> np.ndarray:
    """How many cells drain through each cell, as float32, by pysheds' `dinf` or `mfd`."""
    needed, memory = dem.size * BYTES_PER_CELL[method], memory_bytes()
    if needed > memory:
        raise FloodbookError(
            f"The routing '{method}' needs about {needed / 1e9:.0f} GB for {dem.size:,} cells, and this machine has "
            f"{memory / 1e9:.0f} GB. Set `routing` to d8, use larger cells, or give a precomputed `upslope_area`."
        )
    dem = np.asarray(dem)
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
    surface = np.array(bridge_holes(dem), np.float64, order="C")
    below = kernels.receivers(np.asarray(flow.directions).ravel(), np.pad(flow.steps, (0, 248)))
    kernels.carve(below, kernels.carry_down(below, np.zeros(len(below), np.int32)), surface.ravel())
    return surface
