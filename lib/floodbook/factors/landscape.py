"""A study's ground on the analysis grid, and every factor of it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from rasterio.windows import Window

from floodbook.catalogue import FACTORS, FAMILIAR, Factor, Reader
from floodbook.factors.makers import LOCAL, WHOLE_GRID, sliced
from floodbook.factors.relief import Relief, valley_cells
from floodbook.factors.routing import Flow, route, spread_upslope
from floodbook.factors.sea import level_sea
from floodbook.factors.streams import Network, catchment
from floodbook.factors.weather import Weather
from floodbook.grid import Grid
from floodbook.io.coordinates import parse_crs, transformer
from floodbook.io.dem import analysis_grid, read_dem, stored_unit
from floodbook.io.files import file_name
from floodbook.io.layers import FactorLayer, open_layer
from floodbook.io.masks import burn, read_area
from floodbook.io.rasters import Raster
from floodbook.io.sources import Source
from floodbook.io.units import HAND, UPSLOPE_AREA, Quantity
from floodbook.messages import FloodbookError
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import own_factors, require, storms
from floodbook.workflow.study.schema import CLASS_SETTINGS, Point

GRIDS_AT_ONCE = 3
PATCH_CELLS = 8
_OF_STREAMS = ["hand", "gfi", "flow_distance", "distance_to_river", "river_density", "river_height"]
_SOURCES = {name: ["dem", "rivers", "water"] for name in _OF_STREAMS} | {"curve_number": ["land_cover", "soil_group"]}


class Landscape:
    """The factors of a study. Nothing is read or routed until something needs it.

    Call `prepare` from the main thread; after that, any thread may `read` those factors.
    """

    def __init__(self, study: Study, grid: Grid | None = None) -> None:
        self.study = study
        self.grid = grid or analysis_grid(study)
        self._readers: dict[str, Reader] = {}
        self._layers: dict[str, FactorLayer] = {}

    @property
    def dem(self) -> np.ndarray:
        """Float32 heights in metres over the whole grid, with NaN for nodata, and the sea at its surface."""
        return self._surface[0]

    @property
    def sea(self) -> np.ndarray | None:
        """The mask of the sea, if the DEM holds its bed."""
        return self._surface[1]

    @cached_property
    def _surface(self) -> tuple[np.ndarray, np.ndarray | None]:
        study, dem = self.study, read_dem(self.study, self.grid)
        level = study.dem.sea_level
        if level == "none" or np.nanmin(dem) >= (level or 0):
            return dem, None
        land = read_area(study, self.grid)
        if study.water and (land is not None or level is None):
            land = ~burn(study.water, self.grid) & (True if land is None else land)
        return dem, level_sea(dem, land, level, file_name(study.dem))

    @cached_property
    def valid(self) -> np.ndarray:
        """The cells that have a height, lie in `area`, and drain to `outlet`."""
        valid, area = ~np.isnan(self.dem), read_area(self.study, self.grid)
        if area is not None:
            valid &= area
        elif self.sea is not None and self.study.dem.sea_level is not None:
            valid &= ~self.sea
        if outlet := self.study.outlet:
            valid &= catchment(self.flow, self.grid, *self.locate(outlet, "outlet"), outlet.snap_m)
        if not valid.any():
            raise FloodbookError("No cell with a height is left inside `area` and `outlet`. Check that they overlap.")
        return valid

    @cached_property
    def flow(self) -> Flow:
        """D8 flow over the whole DEM, whatever the area."""
        return route(self.dem, self.grid.cell_size)

    @cached_property
    def upslope_km2(self) -> np.ndarray:
        """Upslope area under the study's `routing`, or as precomputed."""
        if given := self.study.precomputed.upslope_area:
            area = self._precomputed(given, UPSLOPE_AREA, least=self.grid.cell_km2)
            if np.count_nonzero(area >= max(1, 20 * self.grid.cell_km2)) > np.count_nonzero(area >= 0) / 2:
                raise FloodbookError(
                    f"By {file_name(given)}, most cells drain 1 km² or more, so it seems to count cells or m². "
                    "Set `precomputed.upslope_area.units` to cells or m2."
                )
            return area
        method = self.study.routing
        cells = self.flow.upslope if method == "d8" else spread_upslope(self.flow, self.dem, method)
        area = np.multiply(cells, self.grid.cell_km2, dtype=np.float32)
        return np.maximum(area, self.grid.cell_km2, out=area)  # nodata too, which logarithms pass over

    @cached_property
    def network(self) -> Network:
        return Network(self)

    @property
    def streams(self) -> np.ndarray:
        """The mask of stream cells."""
        return self.network.mask

    @cached_property
    def relief(self) -> Relief:
        """The main rivers, and the coarse surfaces that heights are measured from."""
        mapped = [burn(source, self.grid) for source in (self.study.rivers, self.study.water) if source]
        place, step = self.grid.transform, valley_cells(self.grid, self.study.grid.valley_cells)
        corner = math.floor(0.01 - place.f / place.a), math.floor(0.01 + place.c / place.a)
        return Relief(self.dem, self.grid.cell_size, np.any(mapped, axis=0) if mapped else None, self.sea, step, corner)

    @cached_property
    def weather(self) -> Weather:
        assert self.study.stations
        return Weather(self.study.stations, self.grid, storms(self.study))

    def describe(self, name: str) -> Factor:
        """A factor's label, unit, kind, direction and classes, as this study has them."""
        require(self.study, name, self._own)
        factor = FACTORS.get(name) or FAMILIAR.get(name) or Factor(name, name.replace("_", " "))
        if self._is_layer(name):
            factor = self.layer(name).describe(factor)
        elif self.study.stations and name in self.study.stations.fields:
            factor = replace(factor, unit=self.weather.units[name] or factor.unit)
        return replace(factor, simulated=factor.simulated or self._is_simulated(name))

    def prepare(self, names: Iterable[str]) -> None:
        """Do the work on the whole grid that these factors need."""
        self.valid  # noqa: B018 (settled now, before threads share it)
        for name in names:
            self.reader(name)

    def read(self, name: str, window: Window) -> np.ndarray:
        """A factor's float32 values over a window of the grid, with NaN outside the valid cells."""
        valid = self.valid[window.toslices()]
        values = np.full(valid.shape, np.nan, np.float32)
        if valid.any():
            np.copyto(values, self.reader(name)(window), where=valid)
        return values

    def release(self) -> None:
        """Free the grids that `prepare` made. The DEM, flow and streams stay."""
        self._readers.clear()

    def reader(self, name: str) -> Reader:
        """The function from a window to a factor's values, valid or not."""
        if name not in self._readers:
            require(self.study, name, self._own)
            if name in LOCAL:
                self._readers[name] = LOCAL[name](self)
            elif name in WHOLE_GRID:
                self._readers[name] = sliced(WHOLE_GRID[name](self))
            elif self._is_layer(name):
                self._readers[name] = self.layer(name).read
            else:
                self._readers[name] = partial(self.weather.read, name)
        return self._readers[name]

    def layer(self, name: str) -> FactorLayer:
        """Land cover, soil, soil group, geology or one of `layers`."""
        if name not in self._layers:
            source = self.study.layers.get(name) or getattr(self.study, name)
            self._layers[name] = FactorLayer(name, source, self.grid, self.valid, name in storms(self.study))
        return self._layers[name]

    def precomputed_hand(self, source: Source) -> np.ndarray:
        """A raster that stands in for HAND. Beside a DEM that is not in metres, it must state its unit."""
        metric = HAND.conversion(stored_unit(self.study.dem)) == (1, 0, False)
        return self._precomputed(source, HAND if metric else replace(HAND, assumed=None), least=0)

    def locate(self, point: Point, setting: str) -> tuple[float, float]:
        """A setting's point in the grid's CRS. One that cannot be projected lands far off the grid."""
        crs = parse_crs(point.crs, f"`{setting}.crs`") if point.crs else Raster(self.study.dem).crs
        x, y = np.nan_to_num(transformer(crs, self.grid.crs).transform(point.x, point.y), posinf=-1e15)
        return x, y

    @cached_property
    def _own(self) -> list[str]:
        return own_factors(self.study)

    def _precomputed(self, source: Source, quantity: Quantity, least: float) -> np.ndarray:
        """A raster that stands in for routing, with no value under `least`. Only level water is 0 over wide ground."""
        values = self.grid.gather(open_layer(source, self.grid, "continuous", quantity).read)
        if source.nodata is None:
            height, width = (length // PATCH_CELLS * PATCH_CELLS for length in values.shape)
            squares = height // PATCH_CELLS, PATCH_CELLS, width // PATCH_CELLS, PATCH_CELLS
            zero = ((values == 0) & self.valid)[:height, :width].reshape(squares).all(axis=(1, 3))
            heights = self.dem[:height, :width].reshape(squares).swapaxes(1, 2)[zero]
            if (np.ptp(heights, axis=(1, 2)) > 2).sum() > max(len(heights) / 2, zero.size / 100):
                raise FloodbookError(
                    f"{file_name(source)} is 0 over whole hillsides, which looks like a fill for missing data. If it "
                    "is, export it with a nodata value; if it is meant, give the file `nodata: -9999`."
                )
        return np.maximum(values, least, out=values)

    def _is_layer(self, name: str) -> bool:
        return name in CLASS_SETTINGS or name in self.study.layers

    def _is_simulated(self, name: str) -> bool:
        """Whether any file behind a factor is marked as simulated."""
        study = self.study
        if name in study.layers:
            return study.layers[name].simulated
        if name not in FACTORS:
            settings = (
                ["stations"] if study.stations and name in study.stations.fields else ["stations", "stations.daily"]
            )
        elif name == "effective_precipitation":
            return any(self._is_simulated(part) for part in ("curve_number", study.storm_mm) if isinstance(part, str))
        else:
            settings = _SOURCES.get(name) or [need.split(".")[0] for need in FACTORS[name].needs] or ["dem"]
        return any(source.simulated for key, source in study.sources().items() if key in settings)


def groups(names: Iterable[str]) -> list[list[str]]:
    """The factors in groups to prepare together, so that few whole grids are held at once."""
    names = list(names)
    local, whole = [name for name in names if name not in WHOLE_GRID], [name for name in WHOLE_GRID if name in names]
    held = [whole[start : start + GRIDS_AT_ONCE] for start in range(0, len(whole), GRIDS_AT_ONCE)]
    return [local, *held] if local else held
