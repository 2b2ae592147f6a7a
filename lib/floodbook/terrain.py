"""The factors of a DEM and of land cover, from users' own files or rasters."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import xarray as xr
from pyproj import Proj
from rasterio.windows import Window

from floodbook.catalogue import FACTORS, Factor
from floodbook.factors import cover, slopes
from floodbook.factors import relief as valleys
from floodbook.factors import routing as flows
from floodbook.factors.area import Area, find_sea, held
from floodbook.factors.distance import Features
from floodbook.factors.streams import Network, catchment
from floodbook.grid import Grid, Reader, load, same_grid
from floodbook.io.dem import read_hand, read_upslope_area
from floodbook.io.files import file_name
from floodbook.io.layers import read_layer
from floodbook.io.legends import LEGENDS
from floodbook.io.sources import LandCover, Mask, Source, as_source
from floodbook.io.tables import read_curve_numbers
from floodbook.io.units import HEIGHT, STORM, tagged_unit
from floodbook.io.vectors import is_raster, read_area, read_mask, read_shapes
from floodbook.messages import FloodbookError, note, suggest

SeaLevel = float | Literal["none"] | None

WETNESS = {"twi": slopes.twi, "spi": slopes.spi, "log_spi": slopes.log_spi}
WAYS = {"distance_to_road": "roads", "distance_to_railway": "railways"}
OF_STREAMS = ("gfi", "hand", "flow_distance", "distance_to_river", "river_density")
TERRAIN = (
    *OF_STREAMS,
    "flow_direction",
    *WAYS,
    "upslope_area",
    *WETNESS,
    *valleys.RELIEF,
    *slopes.OF_NEIGHBOURS,
    "elevation",
)
"""What `terrain_factors` can make, in the order that it does so: those that need the most room come first."""
USUAL = ("elevation", "slope", "curvature", "twi", "hand", "distance_to_river", "river_height", "valley_height")
SHARES = {"forest_cover": "forest", "impervious_cover": "impervious"}
COVER = ("land_cover", "soil_group", *SHARES, "curve_number", "effective_precipitation")
"""What `cover_factors` can make."""
HEIGHTS_M = (-600, 10_000)
SCALE_ERROR = 0.06


def terrain_factors(
    dem: xr.DataArray,
    names: Iterable[str] = USUAL,
    *,
    rivers: Any = None,
    water: Any = None,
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
        Mapped rivers. They take the place of the streams that the DEM shows.
    water : path, GeoDataFrame or bool raster, optional
        Permanent water. A body that meets a stream, or the DEM's rim, counts as a stream.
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

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "twi", "hand"])
    >>> list(factors), factors.hand.units, float(factors.hand.min())
    (['slope', 'twi', 'hand'], 'm', 0.0)
    """
    names, ways = _known(names, TERRAIN), {"roads": roads, "railways": railways}
    for name in names:
        if name in WAYS and ways[WAYS[name]] is None:
            raise FloodbookError(f"The factor '{name}' needs `{WAYS[name]}`. Give those, or leave the factor out.")
    if routing not in ("d8", "dinf", "mfd") or not stream_area_km2 > 0:
        raise FloodbookError("`routing` must be 'd8', 'dinf' or 'mfd', and `stream_area_km2` must be over 0.")
    dem, inside, sea = prepare_dem(dem, area=area, water=water, sea_level=sea_level)
    grid, heights = Grid.of(dem), dem.to_numpy()
    flow = cache(partial(flows.route, heights, grid.cell_size))
    if outlet is not None:
        inside = within_catchment(inside, flow(), outlet, snap_m)

    @cache
    def upslope_km2() -> np.ndarray:
        if upslope_area is not None:
            return read_upslope_area(upslope_area, dem.where(inside)).to_numpy()
        cells = flow().upslope if routing == "d8" else flows.spread_upslope(flow(), heights, routing)
        km2 = np.multiply(cells, grid.cell_km2, dtype=np.float32)
        return np.maximum(km2, grid.cell_km2, out=km2)  # nodata too, which logarithms pass over

    @cache
    def streams() -> Network:
        mapped = None if rivers is None else replace(read_features(rivers, dem), cells=_cells(rivers, dem))
        drainage = flow() if upslope_area is None else upslope_km2()
        return Network(heights, grid, drainage, stream_area_km2, mapped, _cells(water, dem), sea)

    @cache
    def relief() -> valleys.Relief:
        mapped = [read_mask(source, grid).to_numpy() for source in (rivers, water) if source is not None]
        place, step = grid.transform, valleys.valley_cells(grid, valley_cells)
        corner = math.floor(0.01 - place.f / place.a), math.floor(0.01 + place.c / place.a)
        return valleys.Relief(heights, grid.cell_size, np.any(mapped, axis=0) if mapped else None, sea, step, corner)

    def above_streams() -> np.ndarray:
        if hand is not None:
            return read_hand(hand, dem.where(inside)).to_numpy()
        return flows.hand(flow(), heights, streams().mask)

    def gfi() -> np.ndarray:
        values = flows.stream_value(flow(), streams().mask, streams().area_km2())
        for window in grid.blocks():
            values[window.toslices()] = slopes.gfi(values[window.toslices()], reader("hand")(window))
        return values

    whole_grids: dict[str, Callable[[], np.ndarray]] = {
        "gfi": gfi,
        "hand": above_streams,
        "flow_direction": lambda: flows.ESRI_CODES[flow().directions],
        "flow_distance": lambda: flows.flow_distance(flow(), streams().mask),
        "distance_to_river": lambda: streams().distance(),
        "river_density": lambda: streams().density(),
        "distance_to_road": lambda: read_features(roads, dem).distance(grid),
        "distance_to_railway": lambda: read_features(railways, dem).distance(grid),
        "upslope_area": upslope_km2,
    }

    @cache
    def reader(name: str) -> Reader:
        if name in whole_grids:
            return held(whole_grids[name]())
        if name in valleys.RELIEF:
            return valleys.RELIEF[name](relief())
        if name in WETNESS:
            return partial(_wetness, WETNESS[name], reader("upslope_area"), heights, grid.cell_size)
        return partial(_of_neighbours, name, heights, grid.cell_size)

    def described(name: str) -> Factor:
        files = [ways[WAYS[name]]] if name in WAYS else [dem]
        files += [rivers, water] if name in (*OF_STREAMS, "river_height") else []
        return replace(FACTORS[name], simulated=_simulated(*files))

    cells = Area(inside)
    try:
        rasters = {name: cells.raster(reader(name), described(name)) for name in TERRAIN if name in names}
    finally:
        for kept in flow, upslope_km2, streams, relief, reader:  # their grids would wait for the garbage collector
            kept.cache_clear()
    return xr.Dataset({name: rasters[name] for name in names})


def prepare_dem(
    dem: xr.DataArray, *, area: Any = None, water: Any = None, sea_level: SeaLevel = None
) -> tuple[xr.DataArray, xr.DataArray, np.ndarray | None]:
    """The whole DEM in float32 with the sea at its surface, the cells to map, and the sea's mask if there is one."""
    if isinstance(sea_level, str) and sea_level != "none":
        raise FloodbookError(f"`sea_level` must be a height in metres or 'none', not '{sea_level}'.")
    dem = _in_metres(dem)
    land = None if area is None else read_area(area, Grid.of(dem)).to_numpy()
    if "surroundings" in dem.coords:
        around, dem = dem["surroundings"].to_numpy(), dem.drop_vars("surroundings")
        land = ~np.isnan(dem.to_numpy()) & (True if land is None else land)
        dem = dem.copy(data=np.where(np.isnan(dem), around, dem))
    heights, sea = dem.to_numpy(), None
    valid = ~np.isnan(heights) & (True if land is None else land)
    if not valid.any():
        raise FloodbookError("No cell with a height is left inside `area`. Check that it overlaps the DEM.")
    if sea_level != "none" and np.nanmin(heights) < (sea_level or 0):
        dry = land
        if water is not None and (land is not None or sea_level is None):
            dry = ~read_mask(water, Grid.of(dem)).to_numpy() & (True if land is None else land)
        sea = find_sea(heights, dry, sea_level, dem.attrs.get("file", "the DEM"))
    if sea is not None:
        dem = dem.copy(data=np.where(sea, np.float32(sea_level or 0), heights))
        if land is None and sea_level is not None:
            valid &= ~sea
    if not valid.any():
        raise FloodbookError(f"All of the DEM lies under the `sea_level` of {sea_level} m. Check that, and its unit.")
    return dem, xr.DataArray(valid, dem.coords, dem.dims, "area"), sea


def within_catchment(area: xr.DataArray, flow: flows.Flow, outlet: tuple[float, float], snap_m: float) -> xr.DataArray:
    """The cells of the mask `area` that drain to a point."""
    inside = area & catchment(flow, Grid.of(area), *outlet, snap_m)
    if not inside.any():
        raise FloodbookError("No cell with a height is left inside `area` and `outlet`. Check that they overlap.")
    return inside


def read_features(source: Any, like: xr.DataArray | Grid) -> Features:
    """Rivers, roads or railways to measure distances to, from a file, a GeoDataFrame or a mask."""
    name = file_name(as_source(source, Mask, {}))
    if is_raster(source):
        return Features(name, cells=read_mask(source, like).to_numpy())
    return Features(name, shapes=read_shapes(source, like).to_numpy())


def cover_factors(
    land_cover: Any,
    like: xr.DataArray,
    names: Iterable[str] = ("land_cover", "curve_number"),
    *,
    legend: str | None = None,
    soil_group: Any = None,
    curve_numbers: Any = None,
    storm_mm: float | xr.DataArray | None = None,
) -> xr.Dataset:
    """Derive the factors of land cover and soil: shares of cover, curve numbers and a storm's runoff.

    Parameters
    ----------
    land_cover : path
        A raster of class codes, or polygons.
    like : xarray.DataArray
        A raster on the grid. The factors are NaN where it is NaN or False.
    names : list of str
        Any of `land_cover`, `soil_group`, `forest_cover`, `impervious_cover`, `curve_number` and
        `effective_precipitation`.
    legend : {"nlcd", "worldcover", "corine"}, optional
        The legend that the codes follow. The shares need one; curve numbers need one or `curve_numbers`.
    soil_group : path, optional
        Hydrologic soil groups, A to D or 1 to 4. Without them, group C is assumed.
    curve_numbers : path, optional
        A table with the columns code, A, B, C and D. It overrules the legend.
    storm_mm : float or xarray.DataArray, optional
        The depth of rain, in mm, whose runoff is `effective_precipitation`.

    Returns
    -------
    xarray.Dataset
        A float32 raster for each name; lazy on a large grid.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> cover = fb.cover_factors(fb.demo_file("land_cover.tif"), dem, ["forest_cover"], legend="nlcd")
    >>> float(cover.forest_cover.max())
    100.0
    """
    names, cells = _known(names, COVER), Area(like)
    legend = legend or (land_cover.legend if isinstance(land_cover, LandCover) else None)
    given = {"land_cover": land_cover, "soil_group": soil_group, "curve_numbers": curve_numbers, "storm_mm": storm_mm}
    for name in names:
        for need in (need.replace("land_cover.", "").split(" or ") for need in FACTORS[name].needs):
            if all((given | {"legend": legend})[key] is None for key in need):
                raise FloodbookError(f"The factor '{name}' needs `{'` or `'.join(need)}`. Give that, or leave it out.")
    rated, readers, factors = {"curve_number", "effective_precipitation"} & set(names), {}, {}

    def add(name: str, read: Reader, *inputs: Any) -> None:
        readers[name], factors[name] = read, replace(FACTORS[name], simulated=_simulated(*inputs))

    if soil_group is not None and (rated or "soil_group" in names):
        groups = read_layer(soil_group, like, name="soil_group")
        readers["soil_group"], factors["soil_group"] = _reader(groups), Factor.named("soil_group", groups.attrs)
    if set(names) - {"soil_group"}:
        reach = cover.share_reach(cells.grid.cell_size)
        classes = read_layer(land_cover, like, name="land_cover", legend=legend, margin=reach)
        wide, kinds = _reader(classes), {code: kind for code, (_, kind) in LEGENDS.get(legend or "", {}).items()}

        def codes(at: Window) -> np.ndarray:
            return wide(Window(at.col_off + reach, at.row_off + reach, at.width, at.height))

        def share(kind: str, at: Window) -> np.ndarray:
            around = wide(Window(at.col_off, at.row_off, at.width + 2 * reach, at.height + 2 * reach))
            return cover.cover_share(around, {code: getattr(own, kind) for code, own in kinds.items()}, reach)

        readers["land_cover"], factors["land_cover"] = codes, Factor.named("land_cover", classes.attrs)
        for name, kind in SHARES.items():
            add(name, partial(share, kind), land_cover)
    if rated:
        rows = _curve_number_rows(classes, {code: kind.curve_numbers for code, kind in kinds.items()}, curve_numbers)
        if soil_group is None:
            note("There is no `soil_group`, so curve numbers assume group C, slow infiltration, everywhere.")
        soils = readers.get("soil_group", lambda at: None)
        add("curve_number", lambda at: cover.curve_number(codes(at), rows, soils(at)), land_cover, soil_group)
    if "effective_precipitation" in names:
        depths, numbers = _storm(storm_mm, like), readers["curve_number"]
        add(
            "effective_precipitation",
            lambda at: cover.effective_precipitation(depths(at), numbers(at)),
            land_cover,
            soil_group,
            storm_mm,
        )
    return xr.Dataset({name: cells.raster(readers[name], factors[name]) for name in names})


def _known(names: Iterable[str], known: tuple[str, ...]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            makers = {"terrain_factors": TERRAIN, "cover_factors": COVER}
            other = [f"It comes from fb.{maker}." for maker, own in makers.items() if name in own]
            raise FloodbookError(
                f"'{name}' is not a factor that can be made here. {''.join(other) or suggest(name, known)}"
            )
    return names


def _in_metres(dem: xr.DataArray) -> xr.DataArray:
    """A DEM in memory, as float32 with NaN for no data. One whose heights or lengths may not be metres is refused."""
    if not isinstance(dem, xr.DataArray):
        raise FloodbookError(f"The DEM must be a raster, not a {type(dem).__name__}. Read it with fb.read_dem(path).")
    dem = dem.squeeze([name for name, size in dem.sizes.items() if size == 1 and name not in ("y", "x")], drop=True)
    grid, unit = Grid.of(dem), tagged_unit(dem.attrs.get("units"))
    if (HEIGHT.conversion(unit) != (1, 0, False)) if unit else grid.metres_per_unit != 1:
        doubt = f"are in '{unit}'" if unit else "state no unit, and its CRS is not in metres"
        raise FloodbookError(
            f"The DEM's heights {doubt}. Read it with fb.read_dem(path, units=...), or convert it to metres and set "
            "dem.attrs['units'] = 'm'."
        )
    if (dem.attrs.get("scale_factor", 1), dem.attrs.get("add_offset", 0)) != (1, 0):
        raise FloodbookError("The DEM's heights are packed with a scale or an offset. Read it with fb.read_dem(path).")
    projection = Proj(grid.crs.to_wkt())
    scales = projection.get_factors(*projection(*grid.centres(grid.height / 2, grid.width / 2), inverse=True))
    if not max(abs(scales.meridional_scale - 1), abs(scales.parallel_scale - 1)) <= SCALE_ERROR:
        raise FloodbookError(
            "The DEM's projection is not true to scale where it lies, so slopes and areas would be wrong. Read it "
            "with fb.read_dem(path), which chooses one that is."
        )
    dem = load(dem)
    stored, fills = (
        dem.to_numpy(),
        {key: dem.attrs[key] for key in ("_FillValue", "missing_value", "nodata") if key in dem.attrs},
    )
    with np.errstate(over="ignore"):
        heights = np.ascontiguousarray(stored, np.float32)
        for fill in fills.values():
            heights = np.where(heights == np.float32(fill), np.float32(np.nan), heights)
    if np.isnan(heights).all():
        raise FloodbookError("The DEM has no heights: every cell is nodata.")
    low, high = np.nanmin(heights), np.nanmax(heights)
    if low < HEIGHTS_M[0] or high > HEIGHTS_M[1]:
        raise FloodbookError(
            f"The DEM runs from {low:,.6g} to {high:,.6g}, which are not heights of land in metres. Set fill values to "
            "NaN, or read it with fb.read_dem(path)."
        )
    dem = dem.copy(deep=False, data=heights)
    dem.attrs = {key: value for key, value in dem.attrs.items() if key not in fills}
    return dem


def _cells(source: Any, like: xr.DataArray) -> np.ndarray | None:
    return None if source is None else read_mask(source, Grid.of(like)).to_numpy()


def _of_neighbours(name: str, heights: np.ndarray, cell_size: float, window: Window) -> np.ndarray:
    return (
        heights[window.toslices()] if name == "elevation" else getattr(slopes.Patch(heights, window, cell_size), name)()
    )


def _wetness(index: Callable, upslope_km2: Reader, heights: np.ndarray, cell_size: float, window: Window) -> np.ndarray:
    return index(upslope_km2(window) * (1e6 / cell_size), slopes.Patch(heights, window, cell_size).gradient())


def _simulated(*inputs: Any) -> bool:
    """Whether any of these files or rasters is marked as simulated."""
    files = [given.simulated for given in inputs if isinstance(given, Source)]
    return any(files + [given.attrs.get("simulated") for given in inputs if isinstance(given, xr.DataArray)])


def _reader(raster: xr.DataArray) -> Reader:
    return held(load(raster).to_numpy())


def _curve_number_rows(land_cover: xr.DataArray, rows: Mapping[int, tuple], table: Any) -> Mapping[int, tuple]:
    """Each class's curve numbers: from the user's table, by name or code, and else the legend's `rows`."""
    if table is None:
        return rows
    table = as_source(table, Source, {})
    given, factor = read_curve_numbers(table), Factor.named("land_cover", land_cover.attrs)
    names = {int(code): factor.class_name(code) for code in land_cover.attrs.get("codes", ())}
    keys = {code: re.sub(r"^0+(?=\d+$)", "", name).casefold() for code, name in names.items()}
    rows = {code: given.get(str(code), row) for code, row in rows.items()}
    rows |= {code: given[key] for code, key in keys.items() if key in given}
    if lacking := ", ".join(name for code, name in names.items() if code not in rows):
        raise FloodbookError(f"{file_name(table)} has no curve numbers for the land-cover codes {lacking}. Add them.")
    return rows


def _storm(storm_mm: Any, like: xr.DataArray) -> Callable[[Window], Any]:
    if isinstance(storm_mm, xr.DataArray):
        same_grid(storm_mm, like)
        return _reader(storm_mm)
    if not STORM.usual[0] <= storm_mm <= STORM.high:
        raise FloodbookError(f"`storm_mm` is {storm_mm}. Give {STORM.usual[0]} to {STORM.high:,} mm, or a raster.")
    return lambda window: float(storm_mm)
