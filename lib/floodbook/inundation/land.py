"""The simulation's grid, and what its land does to water: roughness, soil and channels."""

import math

import numpy as np

from floodbook._kernels.drainage import OUTLET
from floodbook._kernels.inundation import COURANT
from floodbook.factors.landscape import Landscape
from floodbook.factors.routing import route
from floodbook.grid import Grid
from floodbook.inundation.problem import Channels, Soil
from floodbook.io import legends
from floodbook.io.layers import look_up
from floodbook.messages import FloodbookError, note
from floodbook.workflow.study.schema import Inundation, Place

MOST_CELLS = 20_000_000
MOST_CELL_STEPS = 10**12
USUAL_SPEED = 7.0  # m/s: that of a wave in 5 m of water

USUAL_ROUGHNESS = 0.06
ROUGHNESS = {
    0.02: [legends.ICE, legends.PAVED],
    0.03: [legends.WATER, legends.BARE],
    0.04: [legends.PARK, legends.SPARSE, legends.PASTURE, legends.MEADOW],
    0.05: [legends.CROPS, legends.PADDY],
    0.07: [legends.MARSH, legends.ORCHARD],
    0.08: [legends.BRUSH, legends.SUBURB],
    0.12: [legends.WOODS, legends.SWAMP, legends.TOWN, legends.INDUSTRIAL, legends.COMMERCIAL],
}
"""Manning's n of a floodplain, for each kind of cover."""
USUAL_CONDUCTIVITY = 3.0
CONDUCTIVITY = {1: 10.0, 2: 5.7, 3: 2.5, 4: 0.6}
"""In mm/h, for soil groups A to D: within USDA TR-55's ranges of water transmission."""
WIDEST = 0.9  # of a cell
BARRIER_METRES = 1000


class Domain:
    """The whole DEM on the simulation's grid, and the way to and from the analysis grid."""

    def __init__(self, landscape: Landscape, settings: Inundation) -> None:
        self.landscape, fine = landscape, landscape.grid
        wanted = settings.cell_size or fine.cell_size
        self.step = min(max(round(wanted / fine.cell_size), 1), max(fine.shape))
        self.grid = fine.coarser(self.step)
        _refuse_too_large(fine, self.step, settings)
        if self.step > 1 or not math.isclose(wanted, fine.cell_size, rel_tol=0.01):
            note(
                f"The flood is simulated on cells of {self.grid.cell_size:.4g} m, the nearest multiple of the "
                f"analysis grid's {fine.cell_size:.4g} m to `inundation.cell_size`. Finer detail is lost."
            )
        self.ground = self.mean(landscape.dem)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of the analysis grid's values within each cell."""
        for axis, length in enumerate(values.shape):
            values = np.add.reduceat(values, np.arange(0, length, self.step), axis)
        return values

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of those that are not NaN."""
        if self.step == 1:
            return values
        counts = self.total(~np.isnan(values))
        return (self.total(np.nan_to_num(values)) / np.where(counts, counts, np.nan)).astype(np.float32)

    def read(self, name: str) -> np.ndarray:
        """A factor over the whole analysis grid, inside the study's area and out."""
        return self.landscape.grid.gather(self.landscape.reader(name))

    def refine(self, values: np.ndarray) -> np.ndarray:
        """Values on the analysis grid, with NaN outside the study's area."""
        valid = self.landscape.valid
        return np.where(valid, values[np.ix_(*(np.arange(length) // self.step for length in valid.shape))], np.nan)

    def square(self, place: Place, setting: str) -> tuple[slice, slice]:
        """The rows and columns of the square around a point."""
        grid = self.grid
        cell = grid.cells(*self.landscape.locate(place, setting))
        reach = int(place.width_m / 2 / grid.cell_size)
        rows, columns = (
            slice(*np.clip([index - reach, index + reach + 1], 0, length).tolist())
            for index, length in zip(cell, grid.shape, strict=True)
        )
        if np.isnan(self.ground[rows, columns]).all():
            raise FloodbookError(
                f"`{setting}` at {place.x:.9g}, {place.y:.9g} lies off the DEM. Check its `crs`, and that x is the "
                "easting or longitude."
            )
        return rows, columns


def _refuse_too_large(fine: Grid, step: int, settings: Inundation) -> None:
    runs = settings.calibration.runs if settings.calibration else 1

    def size(step: int) -> tuple[int, float]:
        grid = fine.coarser(step)
        cells = grid.height * grid.width
        return cells, cells * runs * settings.hours * 3600 * USUAL_SPEED / (COURANT * grid.cell_size)

    enough = step
    while (needed := size(enough))[0] > MOST_CELLS or needed[1] > MOST_CELL_STEPS:
        enough += 1
    if enough > step:
        cells, work = size(step)
        raise FloodbookError(
            f"The simulation is too large: {cells:,} cells (the limit is {MOST_CELLS:,}) and about {work:.1e} cell "
            f"updates (the limit is {MOST_CELL_STEPS:.0e}). Set `inundation.cell_size` to "
            f"{math.ceil(enough * fine.cell_size)} or more; fewer `hours` or calibration `runs` also cut the updates."
        )


def read_land(domain: Domain, settings: Inundation) -> tuple[np.ndarray | float, Soil | None]:
    """Manning's n and the soil layer: as given, or from land cover and soil group, or usual values with a note."""
    study, soil, assumed = domain.landscape.study, settings.soil, []
    legend = legends.LEGENDS[study.land_cover.legend] if study.land_cover and study.land_cover.legend else {}
    codes = domain.read("land_cover") if legend else None

    def per_cell(classes: np.ndarray | None, table: dict[int, float], otherwise: float) -> np.ndarray | float:
        return otherwise if classes is None else domain.mean(np.nan_to_num(look_up(classes, table), nan=otherwise))

    by_cover = {cover: value for value, covers in ROUGHNESS.items() for cover in covers}
    by_code = {code: by_cover[cover] for code, (_, cover) in legend.items()}
    roughness = settings.roughness or per_cell(codes, by_code, USUAL_ROUGHNESS)
    if not (settings.roughness or legend):
        assumed.append(f"a Manning's n of {USUAL_ROUGHNESS:g} (there is no `land_cover` with a legend)")
    layer, conductivity = None, soil.conductivity_mm_h
    if settings.infiltration != "none":
        groups = domain.read("soil_group") if study.soil_group and conductivity is None else None
        unsealed = per_cell(codes, {code: 1 - cover.impervious / 100 for code, (_, cover) in legend.items()}, 1)
        vertical = (
            per_cell(groups, CONDUCTIVITY, USUAL_CONDUCTIVITY) * unsealed if conductivity is None else conductivity
        )
        layer = Soil(
            vertical, soil.suction_m, soil.porosity * (1 - soil.saturation), soil.thickness_m, soil.lateral_mm_h
        )
        if conductivity is None and groups is None:
            assumed.append(f"a soil conductivity of {USUAL_CONDUCTIVITY:g} mm/h (there is no `soil_group`)")
    if assumed:
        note(f"The simulation assumes {' and '.join(assumed)}.")
    return roughness, layer


def find_channels(domain: Domain, settings: Inundation) -> Channels:
    """A channel along each stream of the DEM, sized from its upslope area as in the Vietnam study."""
    landscape, grid = domain.landscape, domain.grid
    flow = landscape.flow if domain.step == 1 else route(domain.ground, grid.cell_size)
    streams = (flow.upslope >= flow.cells_in(landscape.study.streams.area_km2)) & ~np.isnan(domain.ground)
    cells = np.flatnonzero(streams)
    directions, area_km2 = flow.directions.flat[cells], flow.upslope.flat[cells] * grid.cell_km2
    below = cells + np.append(flow.steps, 0)[directions]
    receivers = np.where((directions < OUTLET) & streams.flat[below], below, -1)
    width = np.minimum(5 * area_km2**0.35, WIDEST * grid.cell_size)
    following = np.where(receivers < 0, np.arange(len(cells)), np.searchsorted(cells, receivers))
    ground = domain.ground.flat[cells]
    bed = cut_barriers(ground - 0.95 * area_km2**0.2, following, round(BARRIER_METRES / grid.cell_size))
    return Channels(cells, receivers, width, ground - bed, settings.channel_roughness)


def cut_barriers(bed: np.ndarray, following: np.ndarray, reach: int) -> np.ndarray:
    """Lower each bed that has lower ones within `reach` cells both upstream and downstream, to the higher of those.

    So a stream passes an embankment, or a gorge that the DEM blurs, while a quarry digs no trench below itself.
    """
    upstream, downstream = bed.copy(), bed
    for _ in range(reach):
        np.minimum.at(upstream, following, upstream.copy())
        downstream = np.minimum(bed, downstream[following])
    return np.maximum(upstream, downstream)
