"""How each built-in factor is made. A new factor needs a line here, one in the catalogue and one in the manual."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from floodbook.catalogue import Reader
from floodbook.factors import cover, routing
from floodbook.factors import terrain as wetness
from floodbook.factors.relief import RELIEF
from floodbook.factors.streams import distance_to_source
from floodbook.factors.terrain import Patch

if TYPE_CHECKING:
    from floodbook.factors.landscape import Landscape

TERRAIN = [
    "slope",
    "aspect",
    "curvature",
    "plan_curvature",
    "profile_curvature",
    "roughness",
    "tri",
    "tpi",
    "hillshade",
]
ESRI_CODES = np.pad(np.array([64, 128, 1, 2, 4, 8, 16, 32], np.uint8), (0, 248))


def sliced(array: np.ndarray) -> Reader:
    """The reader of a whole grid."""
    return lambda window: array[window.toslices()]


def _terrain(name: str, landscape: "Landscape") -> Reader:
    return lambda window: getattr(Patch(landscape.dem, window, landscape.grid.cell_size), name)()


def _wetness(index: Callable[[np.ndarray, np.ndarray], np.ndarray], landscape: "Landscape") -> Reader:
    area, gradient = sliced(landscape.upslope_km2), _terrain("gradient", landscape)
    return lambda window: index(area(window) * (1e6 / landscape.grid.cell_size), gradient(window))


def _relief(name: str, landscape: "Landscape") -> Reader:
    return RELIEF[name](landscape.relief)


def _share(kind: str, landscape: "Landscape") -> Reader:
    layer = landscape.layer("land_cover")
    percents = {code: getattr(entry, kind) for code, (_, entry) in layer.legend.items()}
    return lambda window: cover.cover_share(layer, percents, window, landscape.grid.cell_size)


def _curve_number(landscape: "Landscape") -> Reader:
    soil_group = landscape.layer("soil_group") if landscape.study.soil_group else None
    return cover.CurveNumbers(landscape.layer("land_cover"), soil_group, landscape.study.curve_numbers).read


def _effective_precipitation(landscape: "Landscape") -> Reader:
    storm, numbers = landscape.study.storm_mm or 0.0, landscape.reader("curve_number")
    depths = landscape.reader(storm) if isinstance(storm, str) else lambda window: storm
    return lambda window: cover.effective_precipitation(depths(window), numbers(window))


def _hand(landscape: "Landscape") -> np.ndarray:
    if given := landscape.study.precomputed.hand:
        return landscape.precomputed_hand(given)
    return routing.hand(landscape.flow, landscape.dem, landscape.streams)


def _gfi(landscape: "Landscape") -> np.ndarray:
    values = routing.stream_value(landscape.flow, landscape.streams, landscape.network.area_km2())
    hand = landscape.reader("hand")
    for window in landscape.grid.blocks():
        values[window.toslices()] = wetness.gfi(values[window.toslices()], hand(window))
    return values


def _distance(setting: str, landscape: "Landscape") -> np.ndarray:
    return distance_to_source(getattr(landscape.study, setting), landscape.grid)


def _simulated_depth(landscape: "Landscape") -> np.ndarray:
    from floodbook.workflow.steps.inundation import simulated_depth

    return simulated_depth(landscape)


LOCAL: dict[str, Callable[["Landscape"], Reader]] = {
    "elevation": lambda landscape: sliced(landscape.dem),
    **{name: partial(_terrain, name) for name in TERRAIN},
    **{name: partial(_relief, name) for name in RELIEF},
    "upslope_area": lambda landscape: sliced(landscape.upslope_km2),
    "twi": partial(_wetness, wetness.twi),
    "spi": partial(_wetness, wetness.spi),
    "log_spi": partial(_wetness, wetness.log_spi),
    "forest_cover": partial(_share, "forest"),
    "impervious_cover": partial(_share, "impervious"),
    "curve_number": _curve_number,
    "effective_precipitation": _effective_precipitation,
}
"""Factors that are worked out for each window, and hold no grid of their own."""

WHOLE_GRID: dict[str, Callable[["Landscape"], np.ndarray]] = {
    "gfi": _gfi,  # first, since it needs the most room
    "hand": _hand,
    "flow_direction": lambda landscape: ESRI_CODES[landscape.flow.directions],
    "flow_distance": lambda landscape: routing.flow_distance(landscape.flow, landscape.streams),
    "distance_to_river": lambda landscape: landscape.network.distance(),
    "distance_to_road": partial(_distance, "roads"),
    "distance_to_railway": partial(_distance, "railways"),
    "river_density": lambda landscape: landscape.network.density(),
    "simulated_depth": _simulated_depth,
}
"""Factors that are made at once, and held until they are released."""
