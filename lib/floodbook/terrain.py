"""The factors of a DEM, with the rivers, water and roads that users have as files, shapes or masks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import shapely
import xarray as xr
from rasterio.windows import Window

from floodbook.catalogue import FACTORS, Factor
from floodbook.factors import routing as flows
from floodbook.factors import slopes
from floodbook.factors.area import Area, find_sea, held, known_names, level_sea, whole_dem
from floodbook.factors.coarse import Coarse
from floodbook.factors.courses import centre_lines
from floodbook.factors.distance import Features
from floodbook.factors.relief import RELIEF, Relief
from floodbook.factors.river_size import channel_width
from floodbook.factors.rivers import Rivers
from floodbook.factors.streams import Network, catchment
from floodbook.grid import Grid, Reader, cells_of, square_cells
from floodbook.io.dem import read_hand, read_upslope_area
from floodbook.io.files import file_name
from floodbook.io.rivers import read_coarse, read_main_rivers, read_rivers, width_of_area
from floodbook.io.sources import Mask, Source, as_source
from floodbook.io.units import HEIGHT, tagged_unit
from floodbook.io.vectors import is_raster, read_area, read_mask, read_shapes
from floodbook.messages import FloodbookError
from floodbook.tiles.cells import Cells, kept, local
from floodbook.tiles.picking import count, lowest, take

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

SeaLevel = float | Literal["none"] | None

WETNESS = {"twi": slopes.twi, "spi": slopes.spi, "log_spi": slopes.log_spi}
WAYS = {"distance_to_road": "roads", "distance_to_railway": "railways"}
OF_STREAMS = ("gfi", "hand", "flow_distance", "distance_to_river", "river_density")
OF_MAIN_RIVERS = (
    "river_height",
    "river_height_150m",
    "spill_height",
    "main_river_hand",
    "valley_depth",
    "channel_width",
)
TERRAIN = (
    *OF_STREAMS,
    "flow_direction",
    *WAYS,
    "upslope_area",
    *WETNESS,
    *RELIEF,
    *slopes.OF_NEIGHBOURS,
    "elevation",
)
"""What `terrain_factors` can make, in the order that it does so: those that need the most room come first."""
USUAL = ("elevation", "slope", "curvature", "twi", "hand", "distance_to_river", "river_height", "valley_height")


def terrain_factors(
    dem: xr.DataArray,
    names: Iterable[str] = USUAL,
    *,
    rivers: Any = None,
    water: Any = None,
    main_rivers: Any = None,
    roads: Any = None,
    railways: Any = None,
    area: Any = None,
    outlet: tuple[float, float] | None = None,
    snap_m: float = 150,
    routing: Literal["d8", "dinf", "mfd"] = "d8",
    stream_area_km2: float = 1.0,
    sea_level: SeaLevel = None,
    valley_cells: int | None = None,
    upslope_area: Any = None,
    hand: Any = None,
) -> xr.Dataset:
    """Derive flood conditioning factors from an elevation model.

    Water is routed once, over the whole DEM, before the area is cut out, so ask for all factors in one call.

    Parameters
    ----------
    dem : xarray.DataArray
        Heights in metres, from `read_dem`. A raster of your own needs square cells in a projected CRS that is true
        to scale. If that CRS is in feet, confirm that the heights are not with ``dem.attrs["units"] = "m"``.
    names : list of str
        The factors to make. By default `elevation`, `slope`, `curvature`, `twi`, `hand`, `distance_to_river`,
        `river_height` and `valley_height`. `floodbook.terrain.TERRAIN` lists all, and the manual defines them.
    rivers : path, GeoDataFrame or bool raster, optional
        Mapped rivers. They take the place of the streams that the DEM shows, but for those of HydroRIVERS, which are
        too coarse for that, and only tell which rivers are main and how large.
    water : path, GeoDataFrame or bool raster, optional
        Permanent water. A body that meets a stream, or the DEM's rim, counts as a stream.
    main_rivers : path, GeoDataFrame or bool raster, optional
        The rivers that `river_height` is measured from: these and no others. By default, those that
        `fb.main_rivers` finds.
    roads, railways : path, GeoDataFrame or bool raster, optional
        What `distance_to_road` and `distance_to_railway` are measured to.
    area : path, GeoDataFrame or bool raster, optional
        The cells to map. The factors are NaN elsewhere.
    outlet : (x, y), optional
        A point in the CRS of `dem`. Only the cells that drain to it are mapped.
    snap_m : float
        How far `outlet` may move to reach the largest stream near it, in metres.
    routing : {"d8", "dinf", "mfd"}
        How water spreads, for `upslope_area`, `twi`, `spi` and `log_spi`. Streams always follow D8.
    stream_area_km2 : float
        The upslope area at which a stream starts, in km².
    sea_level : float or "none", optional
        The sea's height in metres, where the DEM holds its bed; heights are then measured from its surface. By
        default, what lies under 0 m and outside `area`, or in `water`, is the sea. With "none", all is land.
    valley_cells : int, optional
        The width in cells of the squares on which a cell's place in the valley is found. By default 15 to 100 m.
    upslope_area, hand : path, optional
        Rasters that replace Floodbook's own routing, in km² and metres.

    Returns
    -------
    xarray.Dataset
        A float32 raster for each name, whose `attrs` give its unit and its flood-prone direction. Over about a
        million cells they are lazy, in chunks, and the routed grids wait in scratch files in Floodbook's cache.
        The Dataset's own `attrs` record `routing` and `stream_area_km2`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "twi", "hand"])
    >>> list(factors), factors.hand.units, float(factors.hand.min())
    (['slope', 'twi', 'hand'], 'm', 0.0)
    """
    names = known_names(names, TERRAIN)
    maps = {"rivers": rivers, "water": water, "main_rivers": main_rivers, "roads": roads, "railways": railways}
    for name in names:
        if name in WAYS and maps[WAYS[name]] is None:
            raise FloodbookError(f"The factor '{name}' needs `{WAYS[name]}`. Give those, or leave the factor out.")
    _check_options(routing, stream_area_km2, snap_m)
    _check_squares(valley_cells)
    dem, inside, sea = prepare_dem(dem, area=area, water=water, sea_level=sea_level)
    terrain = _Terrain(dem, inside, sea, sea_level, maps, routing, stream_area_km2, valley_cells, upslope_area, hand)
    if outlet is not None:
        terrain.inside = within_catchment(inside, terrain.flow, outlet, snap_m)
    cells = Area(terrain.inside)
    rasters = {name: cells.raster(terrain.reader(name), terrain.describe(name)) for name in TERRAIN if name in names}
    attrs = {"routing": routing, "stream_area_km2": float(stream_area_km2)}
    attrs |= {"coarse_rivers": 1} if terrain.coarse_rivers else {}
    return xr.Dataset({name: rasters[name] for name in names}, attrs=attrs)


def _check_options(routing: str, stream_area_km2: float, snap_m: float) -> None:
    if routing not in ("d8", "dinf", "mfd"):
        raise FloodbookError(f"`routing` must be 'd8', 'dinf' or 'mfd', not {routing!r}.")
    if not stream_area_km2 > 0:
        raise FloodbookError(f"`stream_area_km2` must be over 0, not {stream_area_km2}.")
    if not snap_m >= 0:
        raise FloodbookError(f"`snap_m` must be 0 or more, not {snap_m}.")


def _check_squares(valley_cells: int | None) -> None:
    if valley_cells is not None and not (isinstance(valley_cells, Integral) and valley_cells > 0):
        raise FloodbookError(f"`valley_cells` must be a whole number over 0, not {valley_cells}.")


def main_rivers(
    dem: xr.DataArray,
    *,
    rivers: Any = None,
    water: Any = None,
    main_rivers: Any = None,
    area: Any = None,
    sea_level: SeaLevel = None,
    valley_cells: int | None = None,
) -> "GeoDataFrame":
    """Find the main rivers and the coast, from which `river_height` is measured.

    Look at them before you trust a map. If they are wrong, give the right ones as `main_rivers`.

    Parameters
    ----------
    dem : xarray.DataArray
        Heights in metres, from `read_dem`.
    rivers, water : path, GeoDataFrame or bool raster, optional
        Mapped rivers of any size, and permanent water. Their courses, their widths and any column of
        upstream area, discharge or stream order are evidence of where the main rivers run.
    main_rivers : path, GeoDataFrame or bool raster, optional
        The main rivers themselves, as lines or polygons: these and no others.
    area, sea_level, valley_cells : optional
        As for `terrain_factors`. Rivers are found over the whole DEM, and `area` only tells the land from the sea.

    Returns
    -------
    geopandas.GeoDataFrame
        A line for each river or coast, the longest first, in the CRS of `dem`. `kind` is "river" or "coast",
        `length_km` its length on the DEM, and `chosen_by` the evidence for it, or "given". Given lines are kept as
        they are, and a polygon becomes its centre line.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> lines = fb.main_rivers(dem)
    >>> list(lines), set(lines.kind)
    (['kind', 'length_km', 'chosen_by', 'geometry'], {'river'})
    """
    import geopandas

    maps = {"rivers": rivers, "water": water, "main_rivers": main_rivers, "area": area}
    dem, _, _, network = river_network(dem, **maps, sea_level=sea_level, valley_cells=valley_cells)
    grid, rows = Grid.of(dem), []
    untraced = network.main
    if main_rivers is not None:
        given = read_main_rivers(main_rivers, dem)
        rows += [("river", "given", line) for line in given.lines]
        untraced = untraced & (given.stray | network.coarse.holds(given.areas))
    for kind, mask in ("river", untraced & ~network.coast), ("coast", untraced & network.coast):
        courses = centre_lines(mask, network.upslope_km2 if kind == "river" and main_rivers is None else None)
        heads = np.array([np.ravel_multi_index(squares[0], mask.shape) for squares in courses], int)
        reasons = np.array(list(network.reasons))[np.argmax([take(own, heads) for own in network.reasons.values()], 0)]
        for squares, reason in zip(courses, reasons.tolist(), strict=True):
            rows.append((kind, reason, shapely.linestrings(*grid.centres(*network.coarse.centres(*squares.T)))))
    lines = geopandas.GeoDataFrame(rows, columns=["kind", "chosen_by", "geometry"], crs=grid.crs)
    lines.insert(1, "length_km", lines.length * grid.metres_per_unit / 1000)
    return lines.sort_values("length_km", ascending=False, ignore_index=True)


def river_network(
    dem: xr.DataArray,
    *,
    rivers: Any = None,
    water: Any = None,
    main_rivers: Any = None,
    area: Any = None,
    sea_level: SeaLevel = None,
    valley_cells: int | None = None,
) -> tuple[xr.DataArray, xr.DataArray, Cells | None, Rivers]:
    """What `prepare_dem` gives, and the rivers that `terrain_factors` measures from."""
    _check_squares(valley_cells)
    dem, inside, sea = prepare_dem(dem, area=area, water=water, sea_level=sea_level)
    return dem, inside, sea, _find_rivers(dem, sea, valley_cells, rivers, water, main_rivers)


def _find_rivers(dem: xr.DataArray, sea: Cells | None, step: int | None, rivers: Any, water: Any, main: Any) -> Rivers:
    grid = Grid.of(dem)
    place, step = grid.transform, step or square_cells(grid.cell_size)
    corner = math.floor(0.01 - place.f / place.a), math.floor(0.01 + place.c / place.a)
    mapped, sizes = (None, None) if rivers is None else read_rivers(rivers, grid)
    stray = mapped is None and sizes is not None
    if water is not None:
        mapped = cells_of(read_mask(water, grid)) | (False if mapped is None else mapped)
    given = None if main is None else read_main_rivers(main, dem)
    coarse = Coarse(cells_of(dem), grid.cell_size, step, corner)
    return Rivers(coarse, mapped, sea, given and given.cells, sizes, bool(given and given.stray), stray)


def prepare_dem(
    dem: xr.DataArray, *, area: Any = None, water: Any = None, sea_level: SeaLevel = None
) -> tuple[xr.DataArray, xr.DataArray, Cells | None]:
    """The whole DEM in float32 with the sea at its surface, the cells to map, and the sea's mask if there is one."""
    if isinstance(sea_level, str) and sea_level != "none":
        raise FloodbookError(f"`sea_level` must be a height in metres or 'none', not '{sea_level}'.")
    dem, land = whole_dem(dem, _plain_unit)
    if area is not None:
        land = cells_of(read_area(area, Grid.of(dem))) & (True if land is None else land)
    grid, heights, sea = Grid.of(dem), cells_of(dem), None
    valid = ~np.isnan(heights) & (True if land is None else land)
    if not count(valid):
        raise FloodbookError("No cell with a height is left inside `area`. Check that it overlaps the DEM.")
    if sea_level == "none":
        dem = dem.drop_attrs(deep=False).assign_attrs({key: own for key, own in dem.attrs.items() if key != "sea"})
    level = "sea" in dem.attrs
    if level and (sea := level_sea(heights, valid)) is not None:
        valid &= ~sea
    elif sea_level != "none" and not (level and sea_level is None) and lowest(heights) < (sea_level or 0):
        dry = land
        if water is not None and (land is not None or sea_level is None):
            dry = ~cells_of(read_mask(water, grid)) & (True if land is None else land)
        sea = find_sea(heights, dry, sea_level, dem.attrs.get("file", "the DEM"))
    if sea is not None:
        dem = dem.copy(data=grid.of_cells(kept(np.where(sea, np.float32(sea_level or 0), heights))))
        if land is None and sea_level is not None:
            valid &= ~sea
    if not count(valid):
        raise FloodbookError(f"All of the DEM lies under the `sea_level` of {sea_level} m. Check that, and its unit.")
    return dem, xr.DataArray(grid.of_cells(kept(valid)), dem.coords, dem.dims, "area"), sea


def within_catchment(area: xr.DataArray, flow: flows.Flow, outlet: tuple[float, float], snap_m: float) -> xr.DataArray:
    """The cells of the mask `area` that drain to a point."""
    grid = Grid.of(area)
    inside = kept(cells_of(area) & catchment(flow, grid, *outlet, snap_m))
    if not count(inside):
        raise FloodbookError("No cell with a height is left inside `area` and `outlet`. Check that they overlap.")
    return area.copy(data=grid.of_cells(inside))


@dataclass(eq=False)
class _Terrain:
    """What the factors of one call share, each part made when it is first needed.

    No reader may refer to it, since a lazy factor would then keep the routed grids in memory.
    """

    dem: xr.DataArray
    inside: xr.DataArray
    sea: Cells | None
    sea_level: SeaLevel
    maps: dict[str, Any]
    routing: str
    stream_area_km2: float
    valley_cells: int | None
    given_upslope: Any
    given_hand: Any
    readers: dict[str, Reader] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.grid, self.heights = Grid.of(self.dem), cells_of(self.dem)

    def describe(self, name: str) -> Factor:
        """A factor is simulated if anything that it is made from is."""
        inputs = [self.maps[WAYS[name]] if name in WAYS else self.dem]
        inputs += [self.maps["rivers"], self.maps["water"]] if name in (*OF_STREAMS, *OF_MAIN_RIVERS) else []
        inputs += [self.maps["main_rivers"]] if name in OF_MAIN_RIVERS else []
        return replace(FACTORS[name], simulated=any(map(_is_simulated, inputs)))

    def reader(self, name: str) -> Reader:
        if name == "channel_width" and self.given_upslope is not None:
            least = width_of_area(self.relief.coarse.pool(self.upslope_km2, np.fmax))
            return held(self.relief.coarse.enlarge(channel_width(self.relief.rivers, least)))
        if name in RELIEF:
            return held(RELIEF[name](self.relief))
        if name in WETNESS:
            return partial(_wetness, WETNESS[name], self.reader("upslope_area"), self.heights, self.grid.cell_size)
        if name in (*slopes.OF_NEIGHBOURS, "elevation"):
            return partial(_of_neighbours, name, self.heights, self.grid.cell_size)
        if name not in self.readers:
            self.readers[name] = held(self.whole_grid(name))
        return self.readers[name]

    def whole_grid(self, name: str) -> Cells:
        """A factor that cannot be made window by window."""
        if name in WAYS:
            return self.features(WAYS[name]).distance(self.grid)
        makers: dict[str, Callable[[], Cells]] = {
            "gfi": self.gfi,
            "hand": lambda: self.hand,
            "flow_direction": lambda: local(flows.ESRI_CODES.take, self.flow.directions),
            "flow_distance": lambda: flows.flow_distance(self.flow, self.streams.mask),
            "distance_to_river": lambda: self.streams.distance(),
            "river_density": lambda: self.streams.density(),
            "upslope_area": lambda: self.upslope_km2,
        }
        return makers[name]()

    @cached_property
    def flow(self) -> flows.Flow:
        return flows.route(self.heights, self.grid.cell_size)

    @cached_property
    def upslope_km2(self) -> Cells:
        if self.given_upslope is not None:
            return cells_of(read_upslope_area(self.given_upslope, self.dem.where(self.inside)))
        flow, cell_km2 = self.flow, self.grid.cell_km2
        cells = flow.upslope if self.routing == "d8" else flows.spread_upslope(flow, self.heights, self.routing)
        km2 = np.multiply(cells, cell_km2, dtype=np.float32)
        return np.maximum(km2, cell_km2)  # nodata too, which logarithms pass over

    @cached_property
    def coarse_rivers(self) -> bool:
        return read_coarse(self.maps["rivers"], self.grid) is not None

    @cached_property
    def streams(self) -> Network:
        cells = None if self.coarse_rivers else self.marked("rivers")
        rivers = None if cells is None else replace(self.features("rivers"), cells=cells)
        drainage = self.flow if self.given_upslope is None else self.upslope_km2
        return Network(self.heights, self.grid, drainage, self.stream_area_km2, rivers, self.marked("water"), self.sea)

    @cached_property
    def relief(self) -> Relief:
        maps = (self.maps[kind] for kind in ("rivers", "water", "main_rivers"))
        level = None if self.sea_level == "none" else self.sea_level or 0
        return Relief(self.heights, _find_rivers(self.dem, self.sea, self.valley_cells, *maps), self.sea, level)

    @cached_property
    def hand(self) -> Cells:
        if self.given_hand is not None:
            return cells_of(read_hand(self.given_hand, self.dem.where(self.inside)))
        return flows.hand(self.flow, self.heights, self.streams.mask)

    def gfi(self) -> Cells:
        areas = flows.stream_value(self.flow, self.streams.mask, self.streams.area_km2())
        return local(slopes.gfi, areas, self.hand)

    def marked(self, kind: str) -> Cells | None:
        """The cells that a map marks; None if it is not given."""
        return None if self.maps[kind] is None else cells_of(read_mask(self.maps[kind], self.grid))

    def features(self, kind: str) -> Features:
        """A map, to measure distances to."""
        source = as_source(self.maps[kind], Mask, {})
        if is_raster(source):
            return Features(file_name(source), cells=self.marked(kind))
        return Features(file_name(source), shapes=read_shapes(self.maps[kind], self.grid).to_numpy())


def _of_neighbours(name: str, heights: Cells, cell_size: float, window: Window) -> np.ndarray:
    return (
        heights[window.toslices()] if name == "elevation" else getattr(slopes.Patch(heights, window, cell_size), name)()
    )


def _wetness(index: Callable, upslope_km2: Reader, heights: Cells, cell_size: float, window: Window) -> np.ndarray:
    return index(upslope_km2(window) * (1e6 / cell_size), slopes.Patch(heights, window, cell_size).gradient())


def _plain_unit(tag: str) -> str:
    unit = tagged_unit(tag)
    return "m" if unit and HEIGHT.conversion(unit) == (1, 0, False) else unit


def _is_simulated(given: Any) -> bool:
    if isinstance(given, xr.DataArray):
        return bool(given.attrs.get("simulated"))
    return isinstance(given, Source) and given.simulated
