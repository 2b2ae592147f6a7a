"""The direction in which each cell of a DEM drains, tile by tile.

Flats are settled by passing keys between neighbouring tiles until none changes. Basins spill along the minimum spanning
tree of their passes: each tile finds the part that no other tile can change, and a small graph of the basins at the
tiles' edges gives the rest (after Barnes 2016).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from floodbook._kernels import flow as kernels
from floodbook._kernels.flow import COLUMN_STEPS, OUTLET, OUTSIDE, PIT, ROW_STEPS, neighbour_steps
from floodbook.factors.distance import nearest_value
from floodbook.tiles.cells import Cells, Sweeper, Tile, kept, padded, shape_of, sweep
from floodbook.tiles.masks import over_bodies, shore, touching
from floodbook.tiles.picking import constant, count, inside
from floodbook.tiles.seams import Seams, outline

OVERLAP = 16
"""How far beyond its edge a tile follows a flat. Only a flat that goes farther can cost it a second turn."""
WALL = 1e5
"""A barrier in metres that water crosses only if it has no other way."""


def bridge_holes(dem: Cells) -> Cells:
    """The DEM as float32, in which enclosed nodata takes the nearest height."""
    dem = kept(np.astype(dem, np.float32, copy=False))
    if not count(missing := np.isnan(dem)):
        return dem
    edge = shore(constant(dem.shape, True))
    holes = over_bodies(missing, edge, decide=lambda on_edge: on_edge == 0)
    return kept(np.where(holes, nearest_value(~missing, dem, holes), dem), "Holes") if count(holes) else dem


def drain(surface: Cells, outlets: Cells | None = None, reach: int = 1, barrier: float = 0) -> Cells:
    """The directions over a float32 surface with NaN around it, in which cuts of up to `reach` cells may drain pits.

    Water leaves at the cells of the mask `outlets`, but for land that touches none of them, which drains to its lowest
    cell on the rim. Without a mask it may leave anywhere on the rim, which is the grid's edge and the shore of the
    NaN. It does so where it finds no lower way on, nor one that is less than `barrier` metres higher.
    """
    seams, barrier = Seams(surface.shape), barrier if outlets is None else WALL
    sloping = _settle_flats(surface, outlets, reach, not barrier, seams)
    spilt, edges = sweep(
        "Pits", surface.shape, partial(_spill_within, surface, sloping, reach, barrier, seams), np.uint8
    )
    if len(seams.tiles) == 1:
        return spilt
    cells, ways = _join_basins(edges, seams)
    return sweep("Pits", surface.shape, partial(_spill_across, spilt, cells, ways), np.uint8)[0]


def _settle_flats(surface: Cells, outlets: Cells | None, reach: int, open_rim: bool, seams: Seams) -> Cells:
    """The directions down slopes and across flats, with a `PIT` for each closed flat, and the starts of the cuts."""
    sweeper, known = Sweeper(surface.shape, np.uint8), np.full(len(seams.cells), kernels.UNREACHED)
    margin = OVERLAP + reach + 1

    def settle(tile: Tile) -> tuple:
        heights = padded(surface, tile, margin, np.nan)
        directions, width = np.full(heights.shape, OUTSIDE, np.uint8), heights.shape[1]
        kernels.descend(heights, directions, 1)
        if outlets is not None:
            directions[padded(outlets, tile, margin, False) & (directions != OUTSIDE)] = OUTLET
        flats, inner = np.zeros(heights.shape, bool), np.s_[reach + 1 : -reach - 1, reach + 1 : -reach - 1]
        flats[inner] = directions[inner] == PIT
        nodes, rows, columns = seams.around(tile)
        ring, order = (rows + margin) * width + columns + margin, np.argsort(known[nodes], kind="stable")
        keys = kernels.drain_flats(
            heights.ravel(),
            directions.ravel(),
            neighbour_steps(width),
            np.flatnonzero(flats).astype(np.int32),
            int(seams.flat(tile, np.array(-margin), np.array(-margin))),
            surface.shape[1],
            reach,
            open_rim,
            ring[order],
            known[nodes[order]],
        )
        own = np.s_[margin:-margin, margin:-margin]
        return directions[own], keys.reshape(heights.shape)[own][outline(*shape_of(tile))], keys[ring]

    waiting, assumed = list(range(len(seams.tiles))), {}
    rings = [seams.around(tile)[0] for tile in seams.tiles]
    while waiting:
        results = sweeper.run("Flats", settle, [seams.tiles[index] for index in waiting])
        for index, (own, assumed[index]) in zip(waiting, results, strict=True):
            known[seams.of(seams.tiles[index])] = own
        waiting = [index for index, ring in enumerate(rings) if (known[ring] < assumed[index]).any()]
    return sweeper.grids[0]


class _Passes(NamedTuple):
    """Ways between basins. A place is 16 times the flat index of the earlier cell, plus the direction from it."""

    levels: np.ndarray
    places: np.ndarray
    ones: np.ndarray
    """The earlier cell's basin. Basin 0 is all that drains."""
    others: np.ndarray

    def pick(self, chosen: np.ndarray) -> "_Passes":
        return _Passes(*(column[chosen] for column in self))

    def lowest_first(self) -> "_Passes":
        by_place = np.argsort(self.places, kind="stable")
        bits = (self.levels[by_place] + np.float32(0)).view(np.int32).astype(np.int64)
        rising = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)  # a float's bits, in the order of its value
        return self.pick(by_place[np.sort((rising << 32) + np.arange(len(bits))) & 0xFFFFFFFF])

    def crossings(self, forward: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The cell and direction by which water takes each pass: `forward`, from the earlier cell, or else back."""
        cells, ways = self.places >> 4, self.places & 15
        back = cells + np.append(neighbour_steps(width), 0)[ways]
        return np.where(forward, cells, back), np.where(forward, ways, (ways + 4) % 8)


class _Edge(NamedTuple):
    """What a tile's outermost cells show of it, and its passes between the basins that have such a cell."""

    basins: np.ndarray
    heights: np.ndarray
    directions: np.ndarray
    passes: _Passes


def _spill_within(surface: Cells, sloping: Cells, reach: int, barrier: float, seams: Seams, tile: Tile) -> tuple:
    """A tile's directions after its cuts, and after all basins have spilt but those at its edge, which keep a `PIT`."""
    margin = 2 * reach + 1
    heights, directions = padded(surface, tile, margin, np.nan), padded(sloping, tile, margin, OUTSIDE)
    starts, near = np.zeros(heights.shape, bool), np.s_[reach + 1 : -reach - 1, reach + 1 : -reach - 1]
    starts[near] = (directions[near] > PIT) & (directions[near] != OUTSIDE)
    kernels.cut_culverts(heights.ravel(), directions.ravel(), neighbour_steps(heights.shape[1]), np.flatnonzero(starts))

    ringed = np.s_[margin - 1 : 1 - margin, margin - 1 : 1 - margin]
    heights, directions = heights[ringed].copy(), directions[ringed].copy()
    width, missing = directions.shape[1], directions == OUTSIDE
    steps, codes = neighbour_steps(width), directions.ravel()
    ring, (rows, columns) = np.zeros(directions.shape, bool), outline(*shape_of(tile))
    ring[outline(*ring.shape)] = True
    edge = (rows + 1) * width + columns + 1
    shown, facing = codes[edge], (ring & ~missing).ravel()
    directions[ring] = OUTSIDE
    codes[edge[ring.ravel()[edge + np.pad(steps, (0, 248))[shown]]]] = PIT

    basins, number = kernels.label_basins(codes, steps)
    rim = np.flatnonzero(touching(missing, corners=True) & ~missing)
    levels, places = kernels.find_passes(heights.ravel(), basins, steps, rim, np.float32(barrier))
    cells, ways = places >> 4, places & 15
    beyond = np.where(ways == OUTLET, 0, basins[cells + np.append(steps, 0)[ways]])
    passes = _Passes(levels, places, basins[cells], beyond).lowest_first()
    anchored = np.zeros(number, bool)
    anchored[np.append(basins[edge[facing[edge[:, None] + steps].any(axis=1)]].clip(0), 0)] = True
    fates, groups = kernels.span(passes.ones, passes.others, anchored)
    spills = (fates == kernels.ONE_SPILLS) | (fates == kernels.OTHER_SPILLS)
    kernels.spill(codes, steps, *passes.pick(spills).crossings(fates[spills] == kernels.ONE_SPILLS, width))

    numbers, left = (np.cumsum(anchored, dtype=np.int32) - 1)[groups], passes.pick(fates == kernels.DEFERRED)
    down, across = np.divmod(left.places >> 4, width)
    places = 16 * seams.flat(tile, down - 1, across - 1) + (left.places & 15)
    left = _Passes(left.levels, places, numbers[left.ones], numbers[left.others])
    return directions[1:-1, 1:-1], _Edge(numbers[basins[edge].clip(0)], heights.ravel()[edge], shown, left)


def _join_basins(edges: list[_Edge], seams: Seams) -> tuple[np.ndarray, np.ndarray]:
    """The cell, as a flat index, and the direction by which each basin at a tile's edge spills. The cells rise."""
    parts, numbered, first = [], [], 0
    for edge in edges:
        own, ones, others = (np.where(each > 0, each + first, 0) for each in (edge.basins, *edge.passes[2:]))
        parts.append(edge.passes._replace(ones=ones, others=others))
        numbered.append(own)
        first += int(edge.basins.max())
    basins, heights, directions = (
        np.concatenate(own) for own in (numbered, [edge.heights for edge in edges], [edge.directions for edge in edges])
    )
    edges.clear()
    for way, (ones, others) in enumerate(seams.pairs(zip(ROW_STEPS[2:6], COLUMN_STEPS[2:6], strict=True)), 2):
        levels = np.maximum(heights[ones], heights[others])
        levels[(directions[ones] == way) | (directions[others] == (way + 4) % 8)] = -np.inf  # water goes there already
        parts.append(
            _Passes(levels, 16 * seams.cells[ones] + way, basins[ones], basins[others]).pick(~np.isnan(levels))
        )
    passes = _Passes(*map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    passes = passes.lowest_first()
    passes = passes.pick(kernels.span(passes.ones, passes.others, np.zeros(first + 1, bool))[0] != kernels.REJECTED)
    tree = sparse.csr_array((np.ones(len(passes.ones), bool), (passes.ones, passes.others)), (first + 1, first + 1))
    below = breadth_first_order(tree, 0, directed=False)[1]
    cells, ways = passes.crossings(below[passes.ones] == passes.others, seams.shape[1])
    order = np.argsort(cells)
    return cells[order], ways[order].astype(np.uint8)


def _spill_across(spilt: Cells, cells: np.ndarray, ways: np.ndarray, tile: Tile) -> tuple:
    """A tile's directions once the basins at its edge have spilt too."""
    directions, (chosen, places) = spilt[tile].copy(), inside(cells, tile, spilt.shape[1])
    kernels.spill(directions.ravel(), neighbour_steps(directions.shape[1]), places, ways[chosen].astype(np.int64))
    return (directions,)
