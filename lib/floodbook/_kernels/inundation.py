"""The local-inertial scheme of Bates et al. (2010), with the sub-grid channels of Neal et al. (2012).

Water is counted in float64 and moves only from one store to another, so it is conserved to rounding. Flows are float32,
in loops that the compiler can vectorise. Each cell's result is the same whatever the number of threads.

Grids are padded by one cell and flattened, so a cell's east neighbour is the next and its south one `row` further on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

GRAVITY = np.float32(9.80665)
CHUNK = 2048  # cells to a piece of work
LEAVES = -1
DRY = np.float32(1e-5)  # m; shallower water does not flow
FASTEST = np.float32(10)  # m/s; Manning's law has no limit of its own on a cliff
COURANT = 0.55
FIRST_SPEED = 1e4  # (m/s)², beyond any flood: the first step is short, and measures the true speed
# A face takes at most a quarter of a cell's water in a step, so no depth falls below zero. The step is short enough
# for that not to bind: the flow's speed counts this many times over against the speed of a wave.
HASTE = np.float32(2.4)
# Gradients use levels this share of a step ahead. That damps ripples, and unlike weighting
# neighbouring flows it adds no drag to a steady flow.
FORESIGHT = np.float32(0.2)
ZERO, ONE, TWO, FOUR, THIRD = (np.float32(number) for number in (0, 1, 2, 4, 1 / 3))

kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = njit(
    cache=True, nogil=True, fastmath=True, error_model="numpy"
)


class Surface(NamedTuple):
    row: int
    cell_size: float
    ground: np.ndarray
    water: np.ndarray  # m
    depth: np.ndarray  # the same in float32, as it was when the step began
    ahead: np.ndarray
    peak: np.ndarray
    rain: np.ndarray  # m/s
    east: np.ndarray  # m²/s
    south: np.ndarray
    east_drag: np.ndarray  # g n², and 0 for a wall
    south_drag: np.ndarray


class Pores(NamedTuple):
    conductivity: np.ndarray  # m/s; empty where nothing infiltrates
    soaked: np.ndarray  # m that have entered from above
    held: np.ndarray  # m in the layer now
    pull: float  # suction × deficit, m
    capacity: float  # m


class Edges(NamedTuple):
    cell: np.ndarray
    drag: np.ndarray
    slope: np.ndarray
    flow: np.ndarray  # m²/s, outward
    fixed: bool
    level: float


class Reaches(NamedTuple):
    cell: np.ndarray
    first: np.ndarray  # each chunk's first reach
    below: np.ndarray  # the next reach; or LEAVES; or itself, where the channel ends
    width: np.ndarray
    bank: np.ndarray  # the bank's height over the bed
    length: np.ndarray
    slope: np.ndarray  # where it leaves
    volume: np.ndarray  # m³ within the banks
    stage: np.ndarray  # m over the bed
    ahead: np.ndarray
    flow: np.ndarray  # m³/s
    drag: float


@kernel
def inverse_cube_root(value: np.float32) -> np.float32:
    """Within 2e-5, from a guess made of the float's bits and two of Newton's steps; `**` would not vectorise."""
    bits = np.float32(value).view(np.int32)
    root = np.int32(np.float32(0x54A2FA8C) - np.float32(bits) * THIRD).view(np.float32)
    root *= (FOUR - value * root * root * root) * THIRD
    return root * (FOUR - value * root * root * root) * THIRD


@kernel
def _velocity(
    flow: np.float32, depth: np.float32, radius: np.float32, push: np.float32, drag: np.float32
) -> np.float32:
    """The new velocity from the old flow per metre, where `push` is g·Δt·gradient and `drag` g·n²·Δt.

    Friction is fully implicit (the root of a quadratic), so thin sheets on steep ground settle at Manning's velocity.
    """
    root = inverse_cube_root(radius)
    free = flow / depth + push
    velocity = TWO * free / (ONE + np.sqrt(ONE + FOUR * drag * (root * root) * (root * root) * abs(free)))
    return min(max(velocity, -FASTEST), FASTEST)


@kernel
def _cross_faces(
    surface: Surface, flows: np.ndarray, drags: np.ndarray, start: int, stop: int, apart: int, step: float
) -> np.float32:
    """Update the flows from a run of cells to those `apart` further on; return the greatest squared signal speed."""
    here, there = slice(start, stop), slice(start + apart, stop + apart)
    ground, next_ground = surface.ground[here], surface.ground[there]
    depth, next_depth = surface.depth[here], surface.depth[there]
    ahead, next_ahead = surface.ahead[here], surface.ahead[there]
    flow, drag = flows[here], drags[here]
    seconds, push = np.float32(step), np.float32(GRAVITY * step / surface.cell_size)
    most = np.float32(0.2499 * surface.cell_size / step)
    speed = np.int32(0)  # positive floats sort as their bits do, and only an integer maximum vectorises
    for i in range(stop - start):
        rise = next_ground[i] - ground[i]
        over = max(depth[i] - max(rise, ZERO), next_depth[i] + min(rise, ZERO))
        wet = (over > DRY) & (drag[i] > ZERO)
        over = max(over, DRY)
        velocity = _velocity(flow[i], over, over, push * (ahead[i] - next_ahead[i] - rise), drag[i] * seconds)
        velocity = velocity if wet else ZERO
        flow[i] = min(max(velocity * over, -most * next_depth[i]), most * depth[i])
        signal = max(GRAVITY * over, (HASTE * velocity) * (HASTE * velocity))
        speed = max(speed, np.float32(signal).view(np.int32))
    return np.int32(speed).view(np.float32)


@kernel
def _cross_edges(surface: Surface, edges: Edges, step: float) -> tuple[float, float]:
    """Let water leave, or enter from a fixed level; return the m³ that left and the greatest squared signal speed."""
    left, speed, size = 0.0, 0.0, surface.cell_size
    for i, cell in enumerate(edges.cell):
        depth, slope, beyond = surface.depth[cell], edges.slope[i], 0.0
        if edges.fixed:
            beyond = max(edges.level - surface.ground[cell], 0.0)
            slope = (surface.ahead[cell] - beyond) / size
        over, flow = np.float32(max(depth, beyond)), 0.0
        if over > DRY:
            push, drag = np.float32(GRAVITY * step * slope), np.float32(edges.drag[i] * step)
            velocity = _velocity(edges.flow[i], over, over, push, drag)
            flow = min(float(velocity * over), float(0.2499 * depth * size / step))
            speed = max(speed, float(GRAVITY * over), float(HASTE * velocity) ** 2)
        edges.flow[i] = flow
        surface.water[cell] -= flow * step / size
        left += flow * step * size
    return left, speed


@kernel
def _run_channels(surface: Surface, reaches: Reaches, edges: Edges, step: float) -> tuple[float, float]:
    """Move water along the channels; return the m³ that left the area and the greatest squared signal speed."""
    ground, cell, bank, stage, volume = surface.ground, reaches.cell, reaches.bank, reaches.stage, reaches.volume
    left, speed = 0.0, 0.0
    for i, below in enumerate(reaches.below):
        width, over, slope = reaches.width[i], stage[i], reaches.slope[i]
        if below != LEAVES:
            rise = (ground[cell[below]] - ground[cell[i]]) - (bank[below] - bank[i])
            width = min(width, reaches.width[below])
            over = max(over - max(rise, 0.0), stage[below] + min(rise, 0.0))
            slope = (reaches.ahead[i] - reaches.ahead[below] - rise) / reaches.length[i]
        elif edges.fixed:
            beyond = max(edges.level - ground[cell[i]] + bank[i], 0.0)
            over, slope = max(over, beyond), (reaches.ahead[i] - beyond) / reaches.length[i]
        moved = 0.0
        if over > DRY:
            radius = np.float32(width * over / (width + 2 * min(over, bank[i])))
            push, drag = np.float32(GRAVITY * step * slope), np.float32(reaches.drag * step)
            velocity = _velocity(np.float32(reaches.flow[i] / width), np.float32(over), radius, push, drag)
            moved = min(velocity * over * width * step, volume[i])
            if below == LEAVES:
                left += moved
            else:
                moved = max(moved, -volume[below])
                volume[below] += moved
            volume[i] -= moved
            # A wave counts half as much again: over the banks, a channel adds to the cell's four faces.
            speed = max(speed, 1.5 * GRAVITY * over, (HASTE * velocity) ** 2)
        reaches.flow[i] = moved / step
    return left, speed


@kernel
def _gather(surface: Surface, start: int, stop: int, step: float) -> None:
    water, rain, per_metre = surface.water[start:stop], surface.rain[start:stop], step / surface.cell_size
    east, west = surface.east[start:stop], surface.east[start - 1 : stop - 1]
    south, north = surface.south[start:stop], surface.south[start - surface.row : stop - surface.row]
    for i in range(stop - start):
        water[i] += step * rain[i] + per_metre * (np.float64(west[i]) - east[i] + north[i] - south[i])


@kernel
def _infiltrate(surface: Surface, pores: Pores, start: int, stop: int, step: float) -> None:
    """Green-Ampt, dF/dt = K (1 + pull / F), solved at the step's midpoint, which holds at F = 0 too."""
    water, conductivity = surface.water[start:stop], pores.conductivity[start:stop]
    soaked, held = pores.soaked[start:stop], pores.held[start:stop]
    for i in range(stop - start):
        saturated = conductivity[i] * step
        lag = soaked[i] - 0.5 * saturated
        possible = np.sqrt(lag * lag + 2 * saturated * (soaked[i] + pores.pull)) - lag
        taken = max(min(possible, water[i], pores.capacity - held[i]), 0.0)
        water[i] -= taken
        soaked[i] += taken
        held[i] += taken


@kernel
def _share_with_channels(surface: Surface, reaches: Reaches, chunk: int) -> None:
    """A cell's water fills its channel first, and the rest spreads over the whole cell."""
    area = surface.cell_size**2
    for i in range(reaches.first[chunk], reaches.first[chunk + 1]):
        cell, plan = reaches.cell[i], reaches.width[i] * reaches.length[i]
        total = reaches.volume[i] + surface.water[cell] * area
        reaches.volume[i] = min(total, plan * reaches.bank[i])
        surface.water[cell] = (total - reaches.volume[i]) / area
        stage = reaches.volume[i] / plan + surface.water[cell]
        reaches.ahead[i] = stage + FORESIGHT * (stage - reaches.stage[i])
        reaches.stage[i] = stage


@kernel
def _settle(surface: Surface, start: int, stop: int) -> None:
    water, depth = surface.water[start:stop], surface.depth[start:stop]
    ahead, peak = surface.ahead[start:stop], surface.peak[start:stop]
    for i in range(stop - start):
        now = max(np.float32(water[i]), ZERO)
        ahead[i] = now + FORESIGHT * (now - depth[i])
        depth[i] = now
        peak[i] = max(peak[i], now)


@kernel
def _span(surface: Surface, chunk: int) -> tuple[int, int]:
    """A chunk's cells, leaving out the first and last rows of padding."""
    return max(chunk * CHUNK, surface.row), max(min((chunk + 1) * CHUNK, len(surface.water) - surface.row), surface.row)


@njit(cache=True, parallel=True)
def _move(surface: Surface, speeds: np.ndarray, step: float) -> None:
    for chunk in prange(len(speeds)):
        start, stop = _span(surface, np.int64(chunk))
        speeds[chunk] = max(
            _cross_faces(surface, surface.east, surface.east_drag, start, stop, np.int64(1), step),
            _cross_faces(surface, surface.south, surface.south_drag, start, stop, surface.row, step),
        )


@njit(cache=True, parallel=True)
def _store(surface: Surface, pores: Pores, reaches: Reaches, step: float) -> None:
    for chunk in prange(len(reaches.first) - 1):
        start, stop = _span(surface, np.int64(chunk))
        _gather(surface, start, stop, step)
        if len(pores.conductivity):
            _infiltrate(surface, pores, start, stop, step)
        _share_with_channels(surface, reaches, np.int64(chunk))
        _settle(surface, start, stop)


@njit(cache=True)
def advance(
    surface: Surface, pores: Pores, edges: Edges, reaches: Reaches, seconds: float, longest: float, speed: float
) -> tuple[int, float, float]:
    """Step through `seconds`, from the last squared signal speed. Return the steps, the m³ that left and that speed."""
    steps, left, speeds = 0, 0.0, np.zeros(len(reaches.first) - 1)
    while seconds > 0:
        stable = COURANT * surface.cell_size / np.sqrt(min(max(speed, 1e-6), FIRST_SPEED))
        step = seconds / np.ceil(seconds / min(stable, longest))
        _move(surface, speeds, step)
        over_edges, edge_speed = _cross_edges(surface, edges, step)
        by_channels, channel_speed = _run_channels(surface, reaches, edges, step)
        _store(surface, pores, reaches, step)
        speed = max(speeds.max(), edge_speed, channel_speed)
        steps, left, seconds = steps + 1, left + over_edges + by_channels, seconds - step
    return steps, left, speed
