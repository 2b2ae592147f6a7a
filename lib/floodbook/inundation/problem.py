"""What the solver is given, as arrays on one grid in stated units, and how that is laid out for the kernels."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from floodbook._kernels.inundation import CHUNK, GRAVITY, LEAVES, Edges, Pores, Reaches, Surface

LEAST_SLOPE = 0.001
MM_PER_HOUR = 1e-3 / 3600  # in m/s


@dataclass(frozen=True)
class Rain:
    """Rain that is steady within each period."""

    hours: np.ndarray
    """The periods' bounds, one more than there are periods."""
    depths_mm: np.ndarray
    """Each period's rain: a number, or a small map that is stretched over the grid."""
    pattern: np.ndarray | float = 1.0
    """A multiplier for each cell."""


@dataclass(frozen=True)
class Inflow:
    """A river that enters from outside. Discharge is linear between its times, and held beyond them."""

    cells: np.ndarray
    """Flat indices of the cells that share the water."""
    hours: np.ndarray
    discharge: np.ndarray
    """m³/s."""


@dataclass(frozen=True)
class Soil:
    """A layer that Green-Ampt infiltration fills, and Darcy flow drains sideways."""

    conductivity_mm_h: np.ndarray | float
    suction_m: float
    deficit: float
    """The share of the soil's volume that is empty pores at the start."""
    thickness_m: float
    lateral_mm_h: float = 0.0


@dataclass(frozen=True)
class Channels:
    """Rectangular channels, narrower than a cell, sunk into the ground."""

    cells: np.ndarray
    """Flat indices, rising."""
    receivers: np.ndarray
    """The flat index of the neighbouring channel cell that each flows to, or -1."""
    width_m: np.ndarray
    depth_m: np.ndarray
    roughness: float


@dataclass(frozen=True)
class Problem:
    """One simulation. Cells without a height are outside; holes among the others are walled."""

    ground: np.ndarray
    """Heights in metres, NaN where there are none."""
    cell_size: float
    hours: float
    roughness: np.ndarray | float
    """Manning's n."""
    rain: Rain | None = None
    inflows: tuple[Inflow, ...] = ()
    soil: Soil | None = None
    channels: Channels | None = None
    walls: np.ndarray | bool = True
    """The cells whose outer edges are closed."""
    edge_slope: float | None = None
    """Water leaves by other edges down this gradient; by default, down the ground's own."""
    edge_level: float | None = None
    """If given, those edges face water that stands at this height instead."""
    initial_depth: np.ndarray | float = 0.0
    gauges: dict[str, tuple[slice, slice]] = field(default_factory=dict)
    """The rows and columns of each gauge's square."""
    flooded_m: float = 0.1
    """The depth that marks a flood's arrival."""


def pad(problem: Problem, values: np.ndarray | float, dtype: type = np.float32) -> np.ndarray:
    """Values in the kernels' layout, with 0 wherever there is no ground."""
    return np.pad(np.where(np.isfinite(problem.ground), values, 0).astype(dtype), 1).ravel()


def padded_cells(problem: Problem, cells: np.ndarray) -> np.ndarray:
    """Flat indices of the problem's grid, in the kernels' layout."""
    width = problem.ground.shape[1]
    return cells + 2 * (cells // width) + width + 3


def lay_surface(problem: Problem) -> Surface:
    row, roughness = problem.ground.shape[1] + 2, pad(problem, problem.roughness)
    east_drag, south_drag = (
        np.where((roughness > 0) & (beside > 0), GRAVITY * (roughness**2 + beside**2) / 2, 0)
        for beside in (np.roll(roughness, -1), np.roll(roughness, -row))
    )
    depth, ahead, peak = (pad(problem, problem.initial_depth) for _ in range(3))
    rain, east, south = np.zeros((3, len(depth)), np.float32)
    ground, water = pad(problem, problem.ground), pad(problem, problem.initial_depth, np.float64)
    return Surface(
        row, float(problem.cell_size), ground, water, depth, ahead, peak, rain, east, south, east_drag, south_drag
    )


def lay_pores(problem: Problem) -> Pores:
    soil = problem.soil
    if soil is None:
        return Pores(np.zeros(0, np.float32), np.zeros(0), np.zeros(0), 0.0, 0.0)
    conductivity = pad(problem, soil.conductivity_mm_h * MM_PER_HOUR)
    soaked, held = np.zeros((2, len(conductivity)))
    return Pores(
        conductivity, soaked, held, float(soil.suction_m * soil.deficit), float(soil.thickness_m * soil.deficit)
    )


def lay_edges(problem: Problem, surface: Surface) -> Edges:
    """Every face between the ground and the outside that is not walled."""
    inside = np.pad(np.isfinite(problem.ground), 1)
    gaps = ndimage.label(~inside)[0].ravel()
    outside, unwalled = gaps == gaps[0], pad(problem, np.logical_not(problem.walls), bool)
    cells, slopes = [], []
    for outward in (-1, 1, -surface.row, surface.row):
        cell = np.flatnonzero(unwalled & np.roll(outside, -outward))
        fall = (surface.ground[cell - outward] - surface.ground[cell]) * inside.flat[cell - outward]
        cells.append(cell)
        slopes.append(_leaving_slope(problem, fall / problem.cell_size))
    cell, slope = np.concatenate(cells), np.concatenate(slopes).astype(np.float64)
    drag = GRAVITY * pad(problem, problem.roughness)[cell] ** 2
    level = problem.edge_level
    return Edges(cell, drag, slope, np.zeros(len(cell), np.float32), level is not None, float(level or 0))


def lay_reaches(problem: Problem, surface: Surface, edges: Edges) -> Reaches:
    """The channels. The strip of a face that a channel crosses is taken from the flow over land."""
    none = np.zeros(0, np.int64)
    channels = problem.channels or Channels(none, none, none, none, 1.0)
    cell, ends = padded_cells(problem, channels.cells), channels.receivers < 0
    below = np.where(ends, np.arange(len(cell)), np.searchsorted(channels.cells, channels.receivers))
    width, bank = channels.width_m.astype(np.float64), channels.depth_m.astype(np.float64)
    apart = np.abs(cell[below] - cell)
    for drag, crosses in ((surface.east_drag, apart == 1), (surface.south_drag, apart == surface.row)):
        taken = np.minimum(width, width[below])[crosses] / problem.cell_size
        drag[np.minimum(cell, cell[below])[crosses]] /= (1 - taken) ** 2
    length = problem.cell_size * np.where(np.isin(apart, [0, 1, surface.row]), 1, np.sqrt(2))
    slope = np.zeros(len(cell))
    np.maximum.at(slope, below, (surface.ground[cell] - surface.ground[cell[below]]) / length)
    slope = _leaving_slope(problem, slope)
    below[ends & np.isin(cell, edges.cell)] = LEAVES
    first = np.searchsorted(cell, np.arange(0, len(surface.water) + CHUNK, CHUNK))
    stage = np.where(surface.water[cell] > 0, bank + surface.water[cell], 0)
    volume, friction = width * length * np.minimum(stage, bank), float(GRAVITY * channels.roughness**2)
    return Reaches(
        cell, first, below, width, bank, length, slope, volume, stage, stage.copy(), np.zeros(len(cell)), friction
    )


def _leaving_slope(problem: Problem, of_ground: np.ndarray) -> np.ndarray:
    return np.full(len(of_ground), problem.edge_slope) if problem.edge_slope else np.maximum(of_ground, LEAST_SLOPE)
