"""D8 directions under which every cell drains, found without filling the DEM, and what is carried along them.

Steepest descent settles most cells. Flats then drain to their nearest lower edge, pits are cut through narrow
barriers such as embankments, and what remains spills over its lowest pass. No step sorts all cells.

The kernels work on flattened arrays with a border of NaN, so a neighbour is `cell + steps[direction]`.
"""

import heapq
import math

import numpy as np
from numba import njit

# Directions 0 to 7 run clockwise from north.
ROW_STEPS = np.array([-1, -1, 0, 1, 1, 1, 0, -1])
COLUMN_STEPS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
STEP_LENGTHS = np.hypot(ROW_STEPS, COLUMN_STEPS)
OUTLET, UNDECIDED, OUTSIDE = 8, 9, 255

_PAIR_SLOTS = 1 << 14

_STRAIGHT_FIRST = np.array([0, 2, 4, 6, 1, 3, 5, 7])

LEAST_DROP = 1e-6


def neighbour_steps(width: int) -> np.ndarray:
    """How far each direction moves in a flattened array."""
    return ROW_STEPS * width + COLUMN_STEPS


@njit(cache=True, nogil=True)
def label_basins(directions: np.ndarray, steps: np.ndarray, pits: np.ndarray, basins: np.ndarray) -> None:
    """Number each cell by its pit, from 1; cells that already drain get 0, and nodata -1."""
    for cell in range(basins.size):
        basins[cell] = -1 if directions[cell] == OUTSIDE else 0 if directions[cell] == OUTLET else -2
    for index in range(len(pits)):
        basins[pits[index]] = index + 1
    for start in range(basins.size):
        cell = start
        while basins[cell] == -2:
            cell += steps[directions[cell]]
        basin, cell = basins[cell], start
        while basins[cell] == -2:
            basins[cell] = basin
            cell += steps[directions[cell]]


@njit(cache=True, nogil=True)
def find_passes(
    heights: np.ndarray, basins: np.ndarray, steps: np.ndarray, open_rim: bool, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The level, cell and direction of the lowest pass between neighbouring basins. A pair may be listed twice."""
    room = 8 * (stop - start)
    levels, cells, ways = np.empty(room, np.float32), np.empty(room, np.int32), np.empty(room, np.uint8)
    pairs, places = np.zeros(_PAIR_SLOTS, np.int64), np.zeros(_PAIR_SLOTS, np.int64)
    count = 0
    for cell in range(start, stop):
        basin = basins[cell]
        if basin <= 0:
            continue
        for way in range(8):
            other = np.uint64(cell + steps[way])
            beyond = basins[other]
            if beyond >= basin or (beyond < 0 and not open_rim):
                continue
            level = heights[cell] if beyond < 0 else max(heights[cell], heights[other])
            pair, slot = (np.int64(basin) << 32) + beyond, (basin * 40503 + beyond) & (_PAIR_SLOTS - 1)
            if pairs[slot] != pair:
                pairs[slot], places[slot], levels[count] = pair, count, np.inf
                count += 1
            place = places[slot]
            if level < levels[place]:
                levels[place], cells[place], ways[place] = level, cell, way
    return levels[:count].copy(), cells[:count].copy(), ways[:count].copy()


@njit(cache=True, nogil=True)
def spill(
    directions: np.ndarray,
    steps: np.ndarray,
    basins: np.ndarray,
    count: int,
    cells: np.ndarray,
    ways: np.ndarray,
    lowest_first: np.ndarray,
) -> None:
    """Join basins by Kruskal's method, reversing the path from each pass down to the smaller side's pit."""
    leaders, sizes = np.arange(count + 1), np.ones(count + 1, np.int64)
    sizes[0] = count + 1  # what already drains is never reversed
    for index in lowest_first:
        cell, way = np.int64(cells[index]), np.int64(ways[index])
        other = cell + steps[way]
        near, far = basins[cell], max(basins[other], 0)
        while leaders[near] != near:
            near = leaders[near]
        while leaders[far] != far:
            far = leaders[far]
        if near == far:
            continue
        if basins[other] < 0:
            way = np.int64(OUTLET)
        elif sizes[near] > sizes[far]:
            cell, way, near, far = other, (way + 4) % 8, far, near
        leaders[near] = far
        sizes[far] += sizes[near]
        while directions[cell] != OUTLET:
            former = directions[cell]
            directions[cell] = way
            cell, way = cell + steps[former], (former + 4) % 8
        directions[cell] = way


@njit(cache=True, nogil=True)
def fill_enclosed(heights: np.ndarray, steps: np.ndarray, queue: np.ndarray) -> None:
    seen = np.zeros(heights.size, np.bool_)
    seen[0], queue[0], head, tail = True, 0, 0, 1
    while head < tail:  # the nodata that is joined to the border
        for step in steps:
            other = queue[head] + step
            if 0 <= other < heights.size and np.isnan(heights[other]) and not seen[other]:
                seen[other], queue[tail] = True, other
                tail += 1
        head += 1
    head = tail = 0
    for cell in range(heights.size):  # the shores of the holes, which stay unseen until all are found
        if np.isnan(heights[cell]) and not seen[cell]:
            for way in range(0, 8, 2):
                other = cell + steps[way]
                if not seen[other] and not np.isnan(heights[other]) and not heights[cell] <= heights[other]:
                    heights[cell] = heights[other]
            if not np.isnan(heights[cell]):
                seen[cell], queue[tail] = True, cell
                tail += 1
    while head < tail:
        for way in range(0, 8, 2):
            other = queue[head] + steps[way]
            if np.isnan(heights[other]):
                heights[other], queue[tail] = heights[queue[head]], other
                tail += 1
        head += 1


@njit(cache=True, nogil=True)
def descend(heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, start: int, stop: int) -> None:
    for cell in range(start, stop):
        height = np.float64(heights[cell])
        if not np.isnan(height):
            steepest, best = 0.0, UNDECIDED
            for way in range(8):
                gradient = (height - heights[np.uint64(cell + steps[way])]) * (1 / STEP_LENGTHS[way])
                best = way if gradient > steepest else best
                steepest = gradient if gradient > steepest else steepest
            directions[cell] = best


@njit(cache=True, nogil=True)
def _spread(heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, queue: np.ndarray, tail: np.int64) -> None:
    """Point the undecided cells that are level with the queued ones at them, breadth first."""
    head = 0
    while head < tail:
        cell = queue[head]
        head += 1
        for way in _STRAIGHT_FIRST:
            other = cell + steps[way]
            if directions[other] == UNDECIDED and heights[other] == heights[cell]:
                directions[other], queue[tail] = (way + 4) % 8, other
                tail += 1


@njit(cache=True, nogil=True)
def drain_flats(
    heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, queue: np.ndarray, open_rim: bool
) -> np.ndarray:
    """Drain flats to lower land or, failing that, over the rim. Return the cells of closed pits and flats."""
    tail = np.int64(0)
    for cell in range(heights.size):
        if directions[cell] == UNDECIDED:
            for way in _STRAIGHT_FIRST:
                other = cell + steps[way]
                if heights[other] == heights[cell] and directions[other] <= OUTLET:
                    directions[cell], queue[tail] = UNDECIDED + 1 + way, cell  # not yet a way out for its neighbours
                    tail += 1
                    break
    for index in range(tail):
        directions[queue[index]] -= UNDECIDED + 1
    _spread(heights, directions, steps, queue, tail)
    tail = np.int64(0)
    for cell in range(heights.size if open_rim else 0):
        if directions[cell] == UNDECIDED:
            for way in range(8):
                if directions[cell + steps[way]] == OUTSIDE:
                    directions[cell], queue[tail] = OUTLET, cell
                    tail += 1
                    break
    _spread(heights, directions, steps, queue, tail)
    tail = np.int64(0)
    for cell in range(heights.size):
        if directions[cell] == UNDECIDED:
            queue[tail] = cell
            tail += 1
    return queue[:tail].copy()


@njit(cache=True, nogil=True)
def cut_culverts(
    heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, queue: np.ndarray, cells: np.ndarray, reach: int
) -> None:
    """Join pits, and the shores of closed flats, to lower land within `reach` cells: shortest cuts first."""
    width, count = steps[4], len(cells)
    for radius in range(1, reach + 1):
        waiting = 0
        for cell in cells[:count]:
            if directions[cell] != UNDECIDED:
                continue
            row, column = divmod(cell, width)
            level, shore = heights[cell], radius > 1
            steepest, best_down, best_right = 0.0, 0, 0
            for down in range(max(-radius, -row), min(radius + 1, heights.size // width - row)):
                for right in range(-radius, radius + 1, 1 if abs(down) == radius else 2 * radius):
                    if 0 <= column + right < width:
                        drop = level - heights[cell + down * width + right]
                        shore |= drop < 0
                        if drop > 0 and drop / math.sqrt(down**2 + right**2) > steepest:
                            steepest, best_down, best_right = drop / math.sqrt(down**2 + right**2), down, right
            if steepest > 0:
                _cut(heights, directions, steps, queue, cell, best_down, best_right)
            elif shore:
                cells[waiting] = cell
                waiting += 1
        count = waiting


@njit(cache=True, nogil=True)
def _cut(
    heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, queue: np.ndarray, pit: int, down: int, right: int
) -> None:
    """Lower a straight line of cells to the pit's level and point them along it, unless it leaves the land."""
    length, width = max(abs(down), abs(right)), steps[4]
    for index in range(length + 1):
        queue[index] = pit + round(index * down / length) * width + round(index * right / length)
        blocked = directions[queue[index]] in (OUTLET, OUTSIDE) or heights[queue[index]] < heights[pit]
        if blocked and index < length:
            return
    for index in range(length):
        heights[queue[index]] = heights[pit]
        for way in range(8):
            if queue[index] + steps[way] == queue[index + 1]:
                directions[queue[index]] = way
    _spread(heights, directions, steps, queue, np.int64(length))


@njit(cache=True, nogil=True)
def gather_pits(
    heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, queue: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Make one cell of each closed flat its outlet for now, and return those cells."""
    count = 0
    for cell in cells:
        if directions[cell] == UNDECIDED:
            directions[cell], queue[0], cells[count] = OUTLET, cell, cell
            count += 1
            _spread(heights, directions, steps, queue, np.int64(1))
    return cells[:count].copy()


@njit(cache=True, nogil=True)
def sort_and_count(directions: np.ndarray, steps: np.ndarray, upslope: np.ndarray) -> np.ndarray:
    waiting = np.zeros(directions.size, np.uint8)
    for cell in range(directions.size):
        if directions[cell] < OUTLET:
            waiting[cell + steps[directions[cell]]] += 1
    order, count = np.empty(directions.size, np.int32), 0
    for start in range(directions.size):
        cell = start
        while cell <= start and waiting[cell] == 0 and directions[cell] != OUTSIDE:
            order[count] = cell
            count += 1
            if directions[cell] == OUTLET:
                break
            below = cell + steps[directions[cell]]
            upslope[below] += upslope[cell]
            waiting[below] -= 1
            cell = below
    return order[:count]


@njit(cache=True, nogil=True)
def carry_down(directions: np.ndarray, order: np.ndarray, steps: np.ndarray, totals: np.ndarray) -> None:
    for cell in order:
        if directions[cell] < OUTLET:
            totals[cell + steps[directions[cell]]] += totals[cell]


@njit(cache=True, nogil=True)
def carry_up(
    directions: np.ndarray, order: np.ndarray, steps: np.ndarray, stops: np.ndarray, values: np.ndarray, add: np.ndarray
) -> None:
    for cell in order[::-1]:
        way = directions[cell]
        if way < OUTLET and not stops[cell]:
            values[cell] = values[cell + steps[way]] + add[way]


@njit(cache=True, nogil=True)
def back_up(directions: np.ndarray, order: np.ndarray, steps: np.ndarray, levels: np.ndarray) -> None:
    for cell in order[::-1]:
        if directions[cell] < OUTLET:
            levels[cell] = max(levels[cell], levels[cell + steps[directions[cell]]])


@njit(cache=True, nogil=True)
def carve(directions: np.ndarray, order: np.ndarray, steps: np.ndarray, heights: np.ndarray) -> None:
    for cell in order:
        if directions[cell] < OUTLET:
            below = cell + steps[directions[cell]]
            heights[below] = min(heights[below], heights[cell] - LEAST_DROP)


@njit(cache=True, nogil=True)
def grow(
    heights: np.ndarray, rim: np.ndarray, barrier: float, steps: np.ndarray, directions: np.ndarray, passes: np.ndarray
) -> None:
    """Grow drainage uphill, lowest cell first, so that it follows channels through their pits (a least-cost search).

    A rim cell becomes an outlet only if no other outlet's drainage reaches it before rising `barrier` above it.
    `passes` becomes the highest point on each cell's way out.
    """
    waiting = [(np.float64(heights[cell]) + barrier, 0, cell) for cell in rim]
    heapq.heapify(waiting)
    turn = 0
    while waiting:
        _, reached, cell = heapq.heappop(waiting)
        if not reached:
            if directions[cell] != OUTSIDE:
                continue
            directions[cell] = OUTLET
        for way in (0, 2, 4, 6, 1, 3, 5, 7):
            other = cell + steps[way]
            if directions[other] == OUTSIDE and not np.isnan(heights[other]):
                directions[other], passes[other] = (way + 4) % 8, max(passes[other], passes[cell])
                turn += 1
                heapq.heappush(waiting, (np.float64(heights[other]), turn, other))
