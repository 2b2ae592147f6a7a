"""D8 directions under which every cell of a tile drains, found without filling the DEM.

Steepest descent settles most cells. Flats then drain to their nearest lower edge, pits are cut through narrow
barriers such as embankments, and what remains spills over its lowest pass. No step sorts all cells, and every tie is
broken by the cells' places in the whole grid, so a cell's direction does not depend on the tile that holds it.

The kernels work on flattened arrays with a margin, so a neighbour is `cell + steps[direction]`.
"""

import math

import numpy as np
from numba import njit

# Directions 0 to 7 run clockwise from north.
ROW_STEPS = np.array([-1, -1, 0, 1, 1, 1, 0, -1])
COLUMN_STEPS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
STEP_LENGTHS = np.hypot(ROW_STEPS, COLUMN_STEPS)
OUTLET, PIT, OUTSIDE = 8, 9, 255
"""A cell that is to be cut through to lower land holds `PIT` plus the cut's length."""

# The key of a flat's cell holds, from the highest bits: the rank of its way out, that way's cell, and the steps to it.
# Rank 0 is lower land, 1 the rim, 2 and up a cut of that length, and `_CLOSED` none.
_RANK, _CELL, _CLOSED = 57, 22, 62
UNREACHED = np.int64(63) << _RANK

REJECTED, ONE_SPILLS, OTHER_SPILLS, DEFERRED = range(4)

_PAIR_SLOTS = 1 << 14
_STRAIGHT_FIRST = np.array([0, 2, 4, 6, 1, 3, 5, 7])


def neighbour_steps(width: int) -> np.ndarray:
    """How far each direction moves in a flattened array."""
    return ROW_STEPS * width + COLUMN_STEPS


@njit(cache=True, nogil=True)
def descend(heights: np.ndarray, directions: np.ndarray, margin: int) -> None:
    """Point each cell within the margin down its steepest slope, or else mark it as a `PIT`."""
    width = heights.shape[1] - 2 * margin
    for row in range(margin, heights.shape[0] - margin):
        own, ways = heights[row, margin : margin + width], directions[row, margin : margin + width]
        steepest, best = np.zeros(width, np.float32), np.full(width, PIT, np.int32)
        for way in range(8):
            first, scale = margin + COLUMN_STEPS[way], np.float32(1 / STEP_LENGTHS[way])
            others = heights[row + ROW_STEPS[way], first : first + width]
            for column in range(width):
                gradient = (own[column] - others[column]) * scale
                steeper = gradient > steepest[column]
                best[column] = way if steeper else best[column]
                steepest[column] = gradient if steeper else steepest[column]
        for column in range(width):
            ways[column] = best[column] if own[column] == own[column] else OUTSIDE


@njit(cache=True, nogil=True)
def drain_flats(
    heights: np.ndarray,
    directions: np.ndarray,
    steps: np.ndarray,
    flats: np.ndarray,
    corner: int,
    grid_width: int,
    reach: int,
    open_rim: bool,
    given: np.ndarray,
    given_keys: np.ndarray,
) -> np.ndarray:
    """Point the `flats`, which have no lower neighbour, along the shortest way to the best way out of their flat.

    `corner` is the first cell's flat index in the whole grid, and the cells `given` have keys from other tiles.
    It returns each cell's key, which is 0 off the flats.
    """
    keys, queue, width = np.zeros(heights.size, np.int64), np.empty(len(flats), np.int32), steps[4]
    keys[flats] = UNREACHED
    seeds, count = np.empty(len(flats), np.int32), 0
    for cell in flats:
        for way in range(8):
            other = np.uint64(cell + steps[way])
            if heights[other] == heights[cell] and directions[other] <= OUTLET:
                keys[cell], seeds[count] = 1, cell
                count += 1
                break
    _spread(heights, steps, keys, seeds[:count], queue)

    waiting = flats
    for rank in range(1 if open_rim else 2, reach + 2):
        waiting, count, rank = waiting[keys[waiting] == UNREACHED], 0, rank if rank <= reach else _CLOSED
        for cell in waiting:
            if rank == _CLOSED or _is_way_out(heights, directions, steps, cell, rank):
                place = corner + cell // width * grid_width + cell % width if rank > 1 else 0
                keys[cell], seeds[count] = (np.int64(rank) << _RANK) + (place << _CELL), cell
                count += 1
        _spread(heights, steps, keys, seeds[:count], queue)

    better = given_keys < keys[given]
    keys[given[better]] = given_keys[better]
    _spread(heights, steps, keys, given[better].astype(np.int32), queue)

    for cell in flats:
        key = keys[cell]
        if key & ((1 << _CELL) - 1) == 0:
            way_out = key >> _RANK
            directions[cell] = OUTLET if way_out == 1 else PIT if way_out == _CLOSED else PIT + way_out
        else:
            for way in _STRAIGHT_FIRST:
                other = np.uint64(cell + steps[way])
                if keys[other] == key - 1 and heights[other] == heights[cell]:
                    directions[cell] = way
                    break
    return keys


@njit(cache=True, nogil=True)
def _spread(heights: np.ndarray, steps: np.ndarray, keys: np.ndarray, seeds: np.ndarray, queue: np.ndarray) -> None:
    """Lower the keys of the flats around the seeds, whose own keys rise, breadth first."""
    firsts, seed, head, tail = keys[seeds], 0, 0, 0
    while seed < len(seeds) or head < tail:
        if head < tail and (seed == len(seeds) or keys[queue[head]] <= firsts[seed]):
            cell = queue[head]
            head += 1
        else:
            cell = seeds[seed]
            seed += 1
            if keys[cell] < firsts[seed - 1]:
                continue
        key, height = keys[cell] + 1, heights[cell]
        for way in range(8):
            other = np.uint64(cell + steps[way])
            if keys[other] > key and heights[other] == height:
                keys[other], queue[tail] = key, other
                tail += 1


@njit(cache=True, nogil=True)
def _is_way_out(heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, cell: int, rank: int) -> bool:
    """Whether a flat's cell lies on the rim, for rank 1; or on its shore, where a cut of this length can drain it."""
    shore = False
    for way in range(8):
        beside = heights[cell + steps[way]]
        shore |= np.isnan(beside) if rank == 1 else beside > heights[cell]
    if rank == 1 or not shore:
        return shore
    down, right = _lower_land(heights, steps[4], cell, rank)
    for index in range(1, rank):
        other = cell + round(index * down / rank) * steps[4] + round(index * right / rank)
        if directions[other] == OUTLET or not heights[other] >= heights[cell]:
            return False
    return down != 0 or right != 0


@njit(cache=True, nogil=True)
def _lower_land(heights: np.ndarray, width: int, cell: int, radius: int) -> tuple[int, int]:
    """The rows and columns to the cell, so many steps away, that lies most steeply below; or zeros."""
    steepest, best_down, best_right = 0.0, 0, 0
    for down in range(-radius, radius + 1):
        for right in range(-radius, radius + 1, 1 if abs(down) == radius else 2 * radius):
            drop = heights[cell] - heights[cell + down * width + right]
            if drop > 0 and drop / math.sqrt(down**2 + right**2) > steepest:
                steepest, best_down, best_right = drop / math.sqrt(down**2 + right**2), down, right
    return best_down, best_right


@njit(cache=True, nogil=True)
def cut_culverts(heights: np.ndarray, directions: np.ndarray, steps: np.ndarray, pits: np.ndarray) -> None:
    """Lower a straight line of cells from each pit to its level, and point them along it.

    Where cuts cross, a cell follows the lowest, and then the one that ends soonest. So no way comes back on itself.
    """
    width, cuts = steps[4], np.empty((len(pits), 3), np.int64)
    levels, left = heights[pits], np.full(heights.size, 255, np.uint8)
    for index, pit in enumerate(pits):
        length = int(directions[pit]) - PIT
        cuts[index, 0], (cuts[index, 1], cuts[index, 2]) = length, _lower_land(heights, width, pit, length)
    for index, pit in enumerate(pits):
        length, down, right = cuts[index]
        cell, level = pit, levels[index]
        for step in range(1, length + 1):
            after = pit + round(step * down / length) * width + round(step * right / length)
            if level < heights[cell] or (level == heights[cell] and length - step < left[cell]):
                heights[cell], left[cell] = level, length - step
                for way in range(8):
                    if cell + steps[way] == after:
                        directions[cell] = way
            cell = after


@njit(cache=True, nogil=True)
def label_basins(directions: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, int]:
    """Number each cell by its `PIT`, from 1, and count those numbers. Cells that reach an outlet get 0, nodata -1."""
    basins, count = np.empty(directions.size, np.int32), 1
    for cell in range(basins.size):
        way = directions[cell]
        basins[cell] = -2 if way < OUTLET else count if way == PIT else 0 if way == OUTLET else -1
        count += way == PIT
    path = np.empty(directions.size, np.uint32)
    for start in range(basins.size):
        end, length = np.uint32(start), 0
        while basins[end] == -2:
            path[length] = end
            end, length = np.uint32(end + steps[directions[end]]), length + 1
        for index in range(length):
            basins[path[index]] = basins[end]
    return basins, count


@njit(cache=True, nogil=True)
def find_passes(
    heights: np.ndarray, basins: np.ndarray, steps: np.ndarray, rim: np.ndarray, barrier: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """The level and the place of the lowest pass between neighbouring basins. A pair may be listed twice.

    A place is 16 times the earlier cell, plus the direction. The cells `rim` have a pass out, `barrier` above them.
    """
    room = 4 * basins.size + len(rim)
    levels, places = np.empty(room, np.float32), np.empty(room, np.int64)
    pairs, slots, count = np.full(_PAIR_SLOTS, -1, np.int64), np.zeros(_PAIR_SLOTS, np.int64), 0
    east, south_east, south, south_west = steps[2], steps[3], steps[4], steps[5]
    for cell in range(basins.size - south_east):
        basin = basins[np.uint64(cell)]
        differs = (basins[np.uint64(cell + east)] ^ basin) | (basins[np.uint64(cell + south_east)] ^ basin)
        differs |= (basins[np.uint64(cell + south)] ^ basin) | (basins[np.uint64(cell + south_west)] ^ basin)
        if differs == 0 or basin < 0:
            continue
        for way in range(2, 6):
            other = np.uint64(cell + steps[way])
            beyond = basins[other]
            if beyond == basin or beyond < 0:
                continue
            low, high = min(basin, beyond), max(basin, beyond)
            pair, slot = (np.int64(high) << 32) + low, np.uint64((high * 40503 + low) & (_PAIR_SLOTS - 1))
            if pairs[slot] != pair:
                pairs[slot], slots[slot], levels[count] = pair, count, np.inf
                count += 1
            level, index = max(heights[cell], heights[other]), np.uint64(slots[slot])
            if level < levels[index]:
                levels[index], places[index] = level, 16 * cell + way
    for cell in rim:
        if basins[cell] > 0:
            levels[count], places[count] = heights[cell] + barrier, 16 * cell + OUTLET
            count += 1
    return levels[:count].copy(), places[:count].copy()


@njit(cache=True, nogil=True)
def span(ones: np.ndarray, others: np.ndarray, anchored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join basins over these passes, the lowest first, by Kruskal's method. Give each pass's fate and basin's group.

    An `anchored` basin may have lower passes that are not among these. So no group with one spills, and a pass between
    two such groups is `DEFERRED`, unless lower ones join them already. Of two other groups, the smaller spills.
    """
    groups, linked, sizes = np.arange(len(anchored)), np.arange(len(anchored)), np.ones(len(anchored), np.int64)
    fates = np.full(len(ones), REJECTED, np.uint8)
    for index in range(len(ones)):
        one, other = _leader(groups, ones[index]), _leader(groups, others[index])
        if one == other:
            continue
        if anchored[one] and anchored[other]:
            one, other = _leader(linked, one), _leader(linked, other)
            linked[one], fates[index] = other, REJECTED if one == other else DEFERRED
        elif anchored[one] or (not anchored[other] and sizes[one] > sizes[other]):
            groups[other], sizes[one], fates[index] = one, sizes[one] + sizes[other], OTHER_SPILLS
        else:
            groups[one], sizes[other], fates[index] = other, sizes[one] + sizes[other], ONE_SPILLS
    for basin in range(len(groups)):
        groups[basin] = _leader(groups, basin)
    return fates, groups


@njit(cache=True, nogil=True)
def _leader(leaders: np.ndarray, member: int) -> int:
    leader = leaders[member]
    while leaders[leader] != leader:
        leaders[leader] = leaders[leaders[leader]]
        leader = leaders[leader]
    return leader


@njit(cache=True, nogil=True)
def spill(directions: np.ndarray, steps: np.ndarray, cells: np.ndarray, ways: np.ndarray) -> None:
    """Point each of the cells its way, in turn, and reverse the path from it down to its pit."""
    for index in range(len(cells)):
        cell, way = np.int64(cells[index]), np.int64(ways[index])
        while directions[cell] != PIT:
            former = np.int64(directions[cell])
            directions[cell] = way
            cell, way = cell + steps[former], (former + 4) % 8
        directions[cell] = way
