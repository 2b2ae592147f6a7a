"""Users' rasters and polygons as factors on the analysis grid."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.features import rasterize
from rasterio.windows import Window

from floodbook.catalogue import FACTORS, FAMILIAR, Factor, look_up
from floodbook.grid import BLOCK, Grid, Reader
from floodbook.io.columns import as_names, as_text, holds_numbers, need_column, numbers
from floodbook.io.coordinates import Like, area_of, cells, grid_of, misses_grid, raster_like, surroundings, transformer
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.legends import describe_classes, recoding
from floodbook.io.measurements import (
    FILL_VALUES,
    PIXEL_CODES,
    check_usual,
    doubtful,
    find_fills,
    note_fills,
    read_column,
    without,
    zero_fills_edge,
    zero_stands_apart,
)
from floodbook.io.rasters import Raster
from floodbook.io.sources import LandCover, Layer, Measurements, Source, reading
from floodbook.io.supplied import CHECKED, RANK, SCORE, Reading, reading_of
from floodbook.io.units import ANY, POPULATION, Quantity, factor_quantity, heading_unit, parse_unit
from floodbook.io.vectors import place_shapes, read_features
from floodbook.io.warping import Method, Warped
from floodbook.messages import FloodbookError, note
from floodbook.parallel import thread_map

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Kind = Literal["continuous", "class"]

DENSEST_KM2 = 100_000
COVER_SIDE = 300
MOST_CLASSES = 1000
SLIVER = 0.01
"""The share of the smaller of two polygons that careless borders may put in both."""
MEASURED = 100
"""Whole numbers with more distinct values than this are measurements, unless `kind` says otherwise."""
_BURNING = threading.Lock()


def read_layer(
    path: Any,
    like: Like,
    *,
    kind: Kind | None = None,
    name: str | None = None,
    field: str | None = None,
    unit: str | None = None,
    legend: str | None = None,
    direction: str | None = None,
    scores: Mapping[Any, float] | None = None,
    storm: bool = False,
    convert: bool = True,
    margin: int | None = None,
    **settings: Any,
) -> xr.DataArray:
    """Read a raster, or polygons with a field, as a factor on the grid of a DEM.

    Measurements are interpolated bilinearly, after averaging if they are finer than the grid. Class codes never are.
    Values that stand for missing data are found even where no tag names them, and doubtful ones are refused.

    Parameters
    ----------
    path : str, Path or GeoDataFrame
        A raster in any CRS, a folder of tiles, polygons, or a zip or URL of these.
    like : xarray.DataArray
        A raster on the analysis grid, such as the DEM. Where it is NaN or false, the result is NaN.
    kind : {"continuous", "class"}, optional
        Whether values are measurements or class codes. A few whole numbers could be either, so they need it.
    name : str, optional
        The factor's name, by default the file's. `rainfall` is converted to mm, `snow` to cm, `temperature` to °C
        and `ndvi` to -1 to 1, and their ranges are checked. `land_cover`, `soil`, `soil_group` and `geology` are
        classes. Under a built-in name, `slope` is converted to degrees, heights and distances to metres and
        `upslope_area` to km², and the factor's direction holds unless the values are ranks or scores.
    field : str, optional
        For polygons, the column that holds the value or class.
    unit : str, optional
        The unit of the file's values, such as ``"in"`` or ``"0.1 mm"``, by default its tag's. `units` means the same.
    legend : {"nlcd", "worldcover", "corine"}, optional
        The legend of land cover that the codes follow, which gives them names and scores.
    direction : {"rising", "falling", "unknown"}, optional
        Whether flooding grows likelier as the value rises or falls. AHP and entropy need this or `scores`. Ranks or
        scores under a built-in name are refused without it; "unknown" lets them pass with no direction.
    scores : dict, optional
        How flood-prone each class is, by code or name; higher is more prone.
    storm : bool
        Whether values are the depth of a storm's rain, to be converted to mm.
    convert : bool
        Whether a layer under a built-in factor's name is converted to that factor's unit.
    margin : int, optional
        Keep the values outside the area, and this many cells past each edge of the grid, as a moving window needs.
    **settings
        `crs` and `nodata` where the file lacks them, `layer` where it has several, `where` and `encoding`.

    Returns
    -------
    xarray.DataArray
        Float32 with NaN for missing, and lazy if it has over four million cells. Its attributes hold its unit, kind,
        direction, class names (as JSON) and scores, and for classes the `codes` that occur in the area.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> fb.read_layer(fb.demo_file("ndvi.tif"), like=dem).long_name
    'NDVI'
    >>> cover = fb.read_layer(fb.demo_file("land_cover.tif"), like=dem, legend="nlcd")
    >>> cover.kind, cover.class_codes[:2], cover.class_names[:37]
    ('class', [21, 22], '["Developed, open", "Developed, low",')
    """
    if margin is not None and not (isinstance(margin, int | np.integer) and margin >= 0):
        raise FloodbookError(f"`margin` must be a whole number of cells, 0 or more, not {margin!r}.")
    unit, ask = unit or settings.pop("units", None), direction != "unknown"
    direction = direction if ask else None
    settings |= {"kind": kind, "field": field, "unit": unit, "legend": legend, "direction": direction, "scores": scores}
    with reading(path, LandCover, settings, "name storm convert margin") as source:
        grid, area = grid_of(like), area_of(like)
        factor = _known_factor(source, name)
        how = Reading(source, factor, factor_quantity(factor.name, storm))
        if name in CHECKED and factor.kind != "class" and not storm:
            how = reading_of(source, factor, *_stored(source, grid), convert, ask)
        source, factor = how.source, how.factor
        method: Method = "nearest" if factor.kind == "circular" else "linear"  # between 359° and 1° is not south
        layer = open_layer(source, grid, _stated_kind(source, factor, storm), how.quantity, area, method)
        if factor.unit not in (RANK, SCORE) and (name not in FACTORS or storm):
            factor = replace(factor, unit=layer.unit or factor.unit)
        if layer.kind == "class":
            read, facts = _classes(layer, factor, source, grid, area)
        else:
            read, facts = lambda at: how.convert(layer.read(at)), _measured(factor, source).attrs
        if not name and factor.label == factor.name.replace("_", " "):  # leave it to its name in a Dataset
            facts = {key: value for key, value in facts.items() if value and key not in ("long_name", "colours")}
        facts |= {"file": file_name(source)}
        if margin is None:
            return raster_like(like, cells(read, grid, area=area), factor.name, facts)
        wide = grid.part(Window(-margin, -margin, grid.width + 2 * margin, grid.height + 2 * margin))
        values = cells(lambda at: read(Window(at.col_off - margin, at.row_off - margin, at.width, at.height)), wide)
        return raster_like(wide if margin else like, values, factor.name, facts)


def _known_factor(source: LandCover, name: str | None) -> Factor:
    """What the settings and the catalogue say of a layer. A file's name is trusted less: `slope` may be in percent."""
    own = str(name or (Path(source.path).stem if source.data is None else source.field or "layer"))
    factor = Factor.named(own)
    if not (name or own in FAMILIAR or (factor.kind == "class" and factor.needs)):
        factor = Factor(own, own.replace("_", " "))
    return replace(factor, direction=source.direction or factor.direction, simulated=source.simulated)


def _stored(source: LandCover, grid: Grid) -> tuple[np.ndarray, str]:
    """A sample of a layer's values as its file has them, and the unit that the file states."""
    if form_of(source) == "raster":
        raster = Raster(source)
        return np.where(np.isin(raster.overview, raster.odd_codes), np.nan, raster.overview), raster.unit
    table = read_features(source, grid).drop(columns="geometry")
    column = table[need_column(table, source, source.field)] if source.field else table.squeeze("columns")
    if column.ndim == 1 and holds_numbers(column):
        return _polygon_values(table, source, "continuous")[0].to_numpy(), ""
    return np.empty(0), ""


def _stated_kind(source: LandCover, factor: Factor, storm: bool) -> Kind | None:
    """The kind that the settings or the name give or imply."""
    if storm and source.kind == "class":
        raise FloodbookError(f"The storm '{factor.name}' must hold depths of rain, but has `kind: class`. Remove that.")
    if storm or source.kind:
        return source.kind or "continuous"
    if factor.kind == "class" or source.legend or source.scores:
        return "class"
    return "continuous" if source.direction or source.unit else None


class Opened(NamedTuple):
    """A layer, ready to be read."""

    read: Reader
    """Float32 with NaN for missing. The window may reach past the grid."""
    kind: Kind
    labels: Mapping[int, str]
    """Names of the classes of polygons, by code. Text is numbered from 1, in alphabetical order."""
    unit: str
    """The unit of what is read, or "" if the layer states none."""


def open_layer(
    source: Layer, grid: Grid, kind: Kind | None, quantity: Quantity, valid: np.ndarray, method: Method = "linear"
) -> Opened:
    """Open a raster or polygons. Measurements are read as the `quantity`."""
    if form_of(source) != "raster":
        return _open_polygons(source, grid, kind, quantity)
    if kind != "continuous":
        codes = Raster(source)
        measured = quantity is not ANY or parse_unit(codes.unit or "?")
        kind = kind or ("class" if codes.has_palette else "continuous" if measured else None)
        if _settle_kind(source, codes.overview, kind) == "class":
            return Opened(Warped(codes, grid, "nearest").read, "class", {}, source.unit)
    raster = open_measurements(source, quantity, grid, valid)
    return Opened(Warped(raster, grid, method).read, "continuous", {}, raster.quantity.label(raster.unit))


def _measured(factor: Factor, source: LandCover) -> Factor:
    if source.scores:
        raise FloodbookError(
            f"'{factor.name}' holds measurements, so it takes a `direction`, not `scores`. Remove those, or "
            "set `kind: class`."
        )
    if source.legend or factor.name == "soil_group":
        raise FloodbookError(f"{file_name(source)} must hold class codes, not measurements. Check its `kind`.")
    return replace(factor, kind="continuous", colours="viridis") if factor.kind == "class" else factor


def _classes(layer: Opened, factor: Factor, source: LandCover, grid: Grid, area: np.ndarray) -> tuple[Reader, dict]:
    """The reader of a layer's classes, in the codes of its legend if it has one, and their attributes."""
    blocks = thread_map(lambda window: pd.unique(layer.read(window)[area[window.toslices()]]), grid.blocks())
    found = np.unique(np.concatenate(list(blocks)))
    codes = [int(code) for code in found[~np.isnan(found)]]
    table = recoding(factor.name, source, codes, layer.labels)
    if table is None:
        return layer.read, describe_classes(factor, source, codes, layer.labels)
    codes = sorted({table[code] for code in codes if code in table})
    return lambda window: look_up(layer.read(window), table), describe_classes(factor, source, codes, {})


def _settle_kind(source: Source, values: np.ndarray, kind: Kind | None) -> Kind:
    found = np.unique(values[~np.isnan(values)])
    whole = (found == found.round()).all()
    if kind == "class" and (not whole or found.size > MOST_CLASSES or (np.abs(found) > 2**24).any()):
        raise FloodbookError(
            f"{file_name(source)} should hold up to {MOST_CLASSES:,} class codes, whole numbers under 16 million, but "
            f"has {listing(found.tolist())}. If it was interpolated, go back to the original; if it holds "
            "measurements, give it `kind: continuous` (in a study, under `layers`)."
        )
    if kind is None and whole and found.size <= MEASURED:
        raise FloodbookError(
            f"{file_name(source)} holds whole numbers ({listing(found.tolist())}), which may be class codes or "
            "measurements. Set its `kind` to class or continuous."
        )
    return kind or "continuous"


def _open_polygons(source: Layer, grid: Grid, kind: Kind | None, quantity: Quantity) -> Opened:
    features = read_features(source, grid)
    values, kind, labels = _polygon_values(features.drop(columns="geometry"), source, kind)
    unit = source.unit
    if kind == "continuous":
        unit = unit or heading_unit(str(values.name), quantity)
        values, unit = read_column(values, source, quantity, unit, "unit: UNIT"), quantity.as_stated(unit).label(unit)
    placed = place_shapes(features[["geometry"]], source, grid)
    placed = placed[placed.geom_type == "Polygon"]
    if placed.empty:
        raise FloodbookError(f"{file_name(source)} must hold polygons. Points with values are a study's `stations`.")
    if not placed.intersects(shapely.box(*grid.bounds)).any():
        raise misses_grid(source, features.crs, features.total_bounds, grid)
    placed = placed.iloc[np.argsort(-placed.area.to_numpy(), kind="stable")]  # of two that overlap, the smaller shows
    shapes, burned = placed.geometry.to_numpy(), values.loc[placed.index].to_numpy(float)
    tree = shapely.STRtree(shapes)

    def read(window: Window) -> np.ndarray:
        part = grid.part(window)
        near = np.sort(tree.query(shapely.box(*part.bounds)))
        pieces = zip(shapely.clip_by_rect(shapes[near], *part.bounds), burned[near], strict=True)
        drawn = [(piece, value) for piece, value in pieces if not (piece.is_empty or np.isnan(value))]
        return _burned(drawn, part)

    return Opened(read, kind, labels, unit)


def _burned(shapes: list[tuple[Any, float]], grid: Grid) -> np.ndarray:
    empty = np.full(grid.shape, np.nan, np.float32)
    with _BURNING:  # rasterio mutes a warning here, which two threads at once would let through
        return rasterize(shapes, out=empty, transform=grid.transform) if shapes else empty


def overlapping_sets(path: Any, grid: Grid) -> list["GeoDataFrame"]:
    """The named polygons that overlap others by more than a sliver, in sets within which none does."""
    with reading(path, LandCover, {}) as source:
        if form_of(source) == "raster":
            return []
        features = read_features(source, grid)
        codes, _, labels = _polygon_values(features.drop(columns="geometry"), source, "class")
        placed = place_shapes(features[["geometry"]].assign(name=codes.map(labels)), source, grid).dropna()
    shapes, names = shapely.clip_by_rect(placed.geometry.to_numpy(), *grid.bounds), placed["name"].to_numpy()
    shapes = shapely.make_valid(shapes)
    pairs = shapely.STRtree(shapes).query(shapes, "intersects")
    pairs = pairs[:, names[pairs[0]] < names[pairs[1]]]
    shared = shapely.area(shapely.intersection(*shapes[pairs])) > SLIVER * shapely.area(shapes[pairs]).min(axis=0)
    rivals: dict[str, set[str]] = defaultdict(set)
    for one, other in names[pairs[:, shared]].T:
        rivals[one].add(other)
        rivals[other].add(one)
    sets: dict[int, set[str]] = defaultdict(set)
    for name, own in rivals.items():
        sets[next(number for number in count() if not sets[number] & own)].add(name)
    return [placed[placed["name"].isin(own)] for own in sets.values()]


def _polygon_values(table: pd.DataFrame, source: Layer, kind: Kind | None) -> tuple[pd.Series, Kind, dict[int, str]]:
    if source.field is None and table.shape[1] != 1:
        names = listing(table) or "(none)"
        raise FloodbookError(f"{file_name(source)} has the columns {names}. Name one of them in `field`.")
    column = table[need_column(table, source, source.field or table.columns[0])]
    fills = [f"{fill:.15g}" for fill in (*FILL_VALUES, source.nodata) if fill is not None]
    text = as_names(column).mask(as_text(column).isin(fills))
    are_names = kind == "class" and not text.dropna().str.fullmatch(r"-?(0|[1-9]\d{0,6})(\.0+)?").all()
    if holds_numbers(column) and not are_names:
        values = numbers(column, source).mask(text.isna())
        kind = _settle_kind(source, values.to_numpy(), kind)
        return values, kind, {int(code): f"{code:.0f}" for code in values.dropna().unique() if kind == "class"}
    spellings = text.groupby(text.str.casefold()).first()
    if kind == "continuous" or len(spellings) > MOST_CLASSES:
        raise FloodbookError(
            f"The column {column.name} of {file_name(source)} holds text ({listing(spellings, 4)}), which can only be "
            f"up to {MOST_CLASSES:,} classes. Check `field` and `kind`."
        )
    codes = {key: code for code, key in enumerate(spellings.index, 1)}
    return text.str.casefold().map(codes).astype(float), "class", dict(enumerate(spellings, 1))


def open_measurements(source: Source, quantity: Quantity, grid: Grid, valid: np.ndarray | None = None) -> Raster:
    """A raster whose values around the grid have been checked, and whose fills read as NaN.

    A 0 that looks like a fill counts as one if it keeps to the rim of the `valid` cells, and is refused among them.
    """
    raster = Raster(source, quantity)
    sample = raster.sample(raster.around(grid))
    fills = raster_fills(raster, sample)
    sample = without(sample, fills, raster.quantity)
    if source.nodata is None and _is_zero_a_fill(sample, raster.quantity):
        rim = max(2, round(1.5 * math.sqrt(raster.usual_km2(grid) / grid.cell_km2)))
        if valid is not None and zeros_within(raster, grid, valid, rim).any():
            raise doubtful(0, sample, raster.name)
        note_fills(np.zeros(1), raster.name)
        fills = np.append(fills, np.float32(0))
    if not raster.unit:
        check_usual(sample, raster.quantity, raster.name, raster.unit_setting)
    raster.clean_with(lambda values: without(values, fills, raster.quantity))
    return raster


def raster_fills(raster: Raster, sample: np.ndarray) -> np.ndarray:
    """The values that mean no data, as a sample shows. A file that names its nodata has no possible value taken."""
    quantity = raster.quantity
    fills = find_fills(sample, raster.unpack(PIXEL_CODES), quantity, raster.name, raster.unit_setting)
    if all(band.fills for band in raster.bands):
        negative = raster.unpack(code for code in PIXEL_CODES if code < -128)
        possible = ~quantity.impossible(fills) & ~(np.isin(fills, negative) & (quantity.low < 0))
        unsure = fills[possible & np.isin(fills, sample)]
        if len(unsure) and quantity.high == np.inf and raster.source.nodata is None:
            raise doubtful(unsure[0], sample, raster.name)
        fills = fills[~possible]
    note_fills(np.setdiff1d(fills[np.isin(fills, sample)], raster.unpack(FILL_VALUES)), raster.name)
    return fills


def zeros_within(raster: Raster, grid: Grid, area: np.ndarray, rim: int) -> np.ndarray:
    """The area's cells that hold 0, but for a `rim` of cells along its boundary, which a clip never quite meets."""
    from scipy import ndimage

    return raster.marks(grid, lambda values: values == 0) & ndimage.minimum_filter(area, 2 * rim + 1)


def _is_zero_a_fill(sample: np.ndarray, quantity: Quantity) -> bool:
    """An amount is often 0 over wide areas. What can be negative, such as temperature or NDVI, never is."""
    signed = -np.inf < quantity.low < 0 and not quantity.zero_is_plain and (np.abs(sample) > 0).any()
    return zero_stands_apart(sample, quantity) or bool(signed and zero_fills_edge(sample))


def read_population(path: Any, like: Like, **settings: Any) -> xr.DataArray:
    """People in each cell of the area, as float64. They are spread evenly within each pixel, so totals are kept.

    Counts that would outdo the densest cities are suspected of being people per km².
    """
    with reading(path, Measurements, settings) as source:
        grid, area = grid_of(like), area_of(like)
        most = max(DENSEST_KM2 * Raster(source).usual_km2(grid), 50)
        raster = open_measurements(source, replace(POPULATION, usual=(0, most)), grid)
        _check_cover(raster, grid, area)
        people = cells(partial(_people, raster, _pixel_sides(raster, grid), grid), grid, float, area)
    return raster_like(like, people, "population", {"long_name": "Population", "units": "people"})


def _pixel_sides(raster: Raster, grid: Grid) -> np.ndarray:
    """How many cells a pixel spans, across and down. Of a few pixels, some may lie off the edge of a world map."""
    shares = np.array([0.3, 0.5, 0.7])
    x, y = transformer(grid.crs, raster.crs).transform(*grid.centres(shares * grid.height, shares * grid.width))
    corners = np.array(~raster.transform @ (x, y))[:, None] + np.array([[0, 1, 0], [0, 0, 1]])[..., None]
    x, y = np.ma.masked_invalid(transformer(raster.crs, grid.crs).transform(*(raster.transform @ tuple(corners))))
    sides = np.ma.median(np.hypot(x[1:] - x[0], y[1:] - y[0]), axis=1) / grid.transform.a
    return np.ceil(sides.filled(1) - 1e-6).astype(int)


def _people(raster: Raster, parts: np.ndarray, grid: Grid, window: Window) -> np.ndarray:
    """The people in a window's cells. Each pixel is cut into equal `parts`, across and down, no wider than a cell."""
    box, sums = _box(raster, grid.part(window)), np.zeros(window.height * window.width)
    firsts = np.floor(box.min(axis=1).clip(0) * parts).astype(int)
    ends = np.ceil(np.minimum(box.max(axis=1), [raster.width, raster.height]) * parts).astype(int)
    for corner in product(*map(partial(np.arange, step=2 * BLOCK), firsts, ends)):
        columns, rows = (
            (np.arange(first, min(first + 2 * BLOCK, end)) + 0.5) / count
            for first, end, count in zip(corner, ends, parts, strict=True)
        )
        left, top = int(columns[0]), int(rows[0])
        pixels = raster.read(Window(left, top, int(columns[-1]) + 1 - left, int(rows[-1]) + 1 - top))
        people = pixels[np.ix_(rows.astype(int) - top, columns.astype(int) - left)].astype(float) / parts.prod()
        down, across = np.nonzero(people > 0)
        x, y = raster.transform @ (columns[across], rows[down])
        row, column = np.subtract(
            grid.cells(*transformer(raster.crs, grid.crs).transform(x, y)), [[window.row_off], [window.col_off]]
        )
        inside = grid.part(window).contains(row, column)
        sums += np.bincount((row * window.width + column)[inside], people[down, across][inside], len(sums))
    return sums.reshape(window.height, window.width)


def _box(raster: Raster, grid: Grid) -> np.ndarray:
    """The raster's columns and rows at the corners of a box around the grid."""
    west, south, east, north = surroundings(grid, raster.crs, grid.cell_size)
    return np.array(~raster.transform @ (np.array([west, west, east, east]), np.array([south, north] * 2)))


def _check_cover(raster: Raster, grid: Grid, area: np.ndarray) -> None:
    step = math.ceil(max(grid.shape) / COVER_SIDE)
    rows, columns = np.nonzero(area[::step, ::step])
    x, y = transformer(grid.crs, raster.crs).transform(*grid.centres(rows * step, columns * step))
    across, down = ~raster.transform @ (x, y)
    covered = np.mean((across >= 0) & (across <= raster.width) & (down >= 0) & (down <= raster.height))
    if not covered:
        raise misses_grid(raster.source, raster.crs, raster.bounds, grid)
    if covered < 0.99:
        note(f"{raster.name} covers {covered:.0%} of the area. People in the rest are not counted.")
