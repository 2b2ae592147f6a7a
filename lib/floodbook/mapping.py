"""A model over the whole grid, and from its scores to classes, extents and polygons.

Each function of rasters gives a lazy result if any of them is lazy, and else one in memory.
"""

import zlib
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from rasterio.windows import Window

from floodbook.breaks import Method, class_breaks, classify
from floodbook.catalogue import Factor, describe, described
from floodbook.grid import NO_CLASS, Grid, load, map_blocks, masked, overview, with_classes
from floodbook.io.geotiff import class_key, tally
from floodbook.io.writing import as_bytes
from floodbook.messages import FloodbookError, note, progress

CLASS_NAMES = {1: "very low", 2: "low", 3: "moderate", 4: "high", 5: "very high"}
CLASS_COLOURS = {1: "#ffffcc", 2: "#a1dab4", 3: "#41b6c4", 4: "#2c7fb8", 5: "#253494"}  # ColorBrewer's YlGnBu
CLASS_KEY = {code: (name, CLASS_COLOURS[code]) for code, name in CLASS_NAMES.items()}
WATER = 6
FULL_KEY = CLASS_KEY | {WATER: ("permanent water", "#8c8c8c")}
MASK_COLOURS = {0: "#f0f0f0", 1: "#2c7fb8"}
UNRECORDED, UNLIKE = "outside the record", "unlike the training data"
"""The reasons not to trust a map that hold for some of it, as the classes of `trust_map` name them."""
BREAKS_SIDE = 2500
POLYGON_SIDE = 2048
FOREIGN_CODES = 2**23  # classes that only another area has are numbered from here, within float32's whole numbers

Predictor = Callable[[pd.DataFrame], np.ndarray]


def predict_map(model: Any, factors: xr.Dataset) -> xr.DataArray:
    """Score every cell of the area with a fitted model.

    Forests, boosters and SVMs take a compiled path that gives the library's own scores. Where a factor has no value
    and the model cannot take gaps, the map is left blank, with a warning.

    Parameters
    ----------
    model : estimator
        Any fitted two-class estimator with `predict_proba`. Its factors are found by name. One that was fitted on a
        bare array gets all the factors, in their order.
    factors : xarray.Dataset
        The factors, in the units that the model was fitted with. `elevation` marks the area, if it is among them;
        otherwise the area is where any of the model's factors has a value.

    Returns
    -------
    xarray.DataArray
        The score of the flooded class, from 0 to 1, as float32 with NaN outside the area. It is lazy if the factors
        are. `.rio.to_raster(path)` writes it as a GeoTIFF.

    Examples
    --------
    >>> import floodbook as fb
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> model = RandomForestClassifier(20, random_state=0).fit(samples[["slope", "hand"]], samples.flooded)
    >>> scores = fb.predict_map(model, factors)
    >>> scores.shape == dem.shape, float(scores.max())
    (True, 1.0)
    """
    from floodbook.models.compiled import columns_of, predictor

    if not isinstance(factors, xr.Dataset):
        raise FloodbookError("Give the model, then a Dataset of factors, such as fb.terrain_factors(dem) gives.")
    if any(raster.chunks for raster in factors.values()):
        model = deepcopy(model)  # it may be fitted again before the map is computed
    predict, columns = _around_gaps(predictor(model)), columns_of(model)
    if (classes := list(model.classes_)) not in ([0, 1], [-1, 1]):
        note(f"The model's classes are not 0 and 1. The map shows the score of '{classes[1]}' against '{classes[0]}'.")
    if columns is None:
        predict(pd.DataFrame(columns=list(factors), dtype=np.float32))  # refuses another count now, not when computed
        note(f"The model has no names for its columns, so they are taken to be {', '.join(map(str, factors))}.")
    else:
        spelt = {str(name).replace(" ", "_"): str(name) for name in factors}  # as LightGBM writes them
        columns = [name if name in factors else spelt.get(name, name) for name in columns if name not in ("x", "y")]
        if columns and "elevation" not in factors and set(columns) <= set(factors):
            factors = factors[columns]  # a layer that the model does not read must not widen the area
    scores = map_cells(lambda table: {"score": predict(table)}, factors, ["score"], columns=columns)["score"]
    return scores.rename("susceptibility").assign_attrs(long_name="Susceptibility score")


def _around_gaps(predict: Predictor) -> Predictor:
    """A predictor that gives NaN for the rows whose gaps `predict` refuses, and says so once for each factor."""
    told: set[str] = set()

    def attempt(table: pd.DataFrame) -> np.ndarray:
        try:
            return predict(table)
        except Exception:  # each library has its own; any other fault shows in rows without gaps
            if not table.isna().any(axis=None):
                raise
            return np.full(len(table), np.nan)

    def guarded(table: pd.DataFrame) -> np.ndarray:
        scores = attempt(table)
        if not np.isnan(scores).any():
            return scores
        gaps = table.isna()
        for rows in sorted(gaps.groupby(list(gaps)).indices.values(), key=lambda rows: gaps.iloc[rows[0]].sum()):
            scores[rows], lacking = attempt(table.iloc[rows]), set(gaps.columns[gaps.iloc[rows[0]]])
            if np.isnan(scores[rows]).any() and lacking and not lacking & told:
                told.update(lacking)
                note(
                    f"The model cannot take gaps, so its map is blank where {' or '.join(sorted(lacking))} has no "
                    "value. To score those cells too, put fb.FactorEncoder() or an imputer before it in a Pipeline."
                )
        return scores

    return guarded


def map_cells(
    function: Callable[[pd.DataFrame], Any],
    factors: xr.Dataset,
    names: Iterable[str],
    *,
    columns: Iterable[str] | None = None,
) -> xr.Dataset:
    """Map the layers `names`, which `function` gives by name for a table of cells, reading each block once.

    The table has the factors in `columns` (by default all) as float32, then x and y, for the cells of the area.
    """
    grid, names, known = Grid.of(factors), list(names), describe(factors)
    read = list(dict.fromkeys(known if columns is None else columns))
    if missing := [name for name in read if name not in known]:
        raise FloodbookError(
            f"The model needs {', '.join(map(str, missing))}, but the factors are {', '.join(known)}. "
            "Add what is missing to them, or fit the model without it."
        )
    marks, facts = ["elevation"] if "elevation" in known else list(known), {name: known[name] for name in read}
    needed = list(dict.fromkeys([*read, *marks]))

    def layers(window: Window, *blocks: np.ndarray) -> list[np.ndarray]:
        by_name = dict(zip(needed, blocks, strict=True))
        inside = ~np.logical_and.reduce([np.isnan(by_name[name]) for name in marks])
        places, maps = np.flatnonzero(inside), [np.full(inside.shape, np.nan, np.float32) for _ in names]
        if len(places):
            values = np.empty((len(read), len(places)), np.float32)
            for name, row in zip(read, values, strict=True):
                by_name[name].astype(np.float32, copy=False).take(places, out=row, mode="clip")
            rows, across = np.divmod(places, window.width)
            x, y = grid.part(window).centres(rows, across)
            given = function(described(pd.DataFrame(values.T, columns=read, copy=False).assign(x=x, y=y), facts))
            for name, layer in zip(names, maps, strict=True):
                layer[inside] = given[name]
        return maps

    return xr.Dataset(map_blocks(layers, [factors[name] for name in needed], names))


def coded_like(factors: xr.Dataset, other: xr.Dataset | Mapping[str, Factor]) -> xr.Dataset:
    """The factors with their named classes numbered as another area numbers them, so that its models can read them."""
    known, recoded = describe(other) if isinstance(other, xr.Dataset) else other, {}
    for name, own in describe(factors).items():
        if own.labels and name in known and known[name].labels:
            codes = _codes_in(known[name].labels, own.labels)
            labels = {codes[code]: label for code, label in own.labels.items()}
            scores = {codes.get(code, code): score for code, score in own.scores.items()}
            attrs = factors[name].attrs | replace(own, labels=labels, scores=scores).attrs
            recoded[name] = _cell_by_cell(partial(_recode, codes), [factors[name]], name).assign_attrs(attrs)
    return factors.assign({name: raster.variable for name, raster in recoded.items()})


def _codes_in(known: dict[int, str], labels: dict[int, str]) -> dict[int, int]:
    """Each class's code in the `known` legend; one that it lacks gets the same foreign code in every area."""
    codes = {label: code for code, label in known.items()}
    return {
        code: code
        if known.get(code) == label
        else codes.get(label, FOREIGN_CODES + zlib.crc32(label.encode()) % FOREIGN_CODES)
        for code, label in labels.items()
    }


def _recode(codes: dict[int, int], block: np.ndarray) -> np.ndarray:
    values = pd.Series(block.ravel())
    return values.map(codes).fillna(values).to_numpy().reshape(block.shape)


def class_bounds(scores: xr.DataArray | ArrayLike, method: Method = "equal") -> np.ndarray:
    """The four bounds between five classes, from all of a map's cells, or an even lattice of six million of them.

    Equal intervals divide 0 to 1, so they mean the same on every map.
    """
    if method == "equal":
        scores = [0, 1]
    elif isinstance(scores, xr.DataArray):
        scores = masked(overview(scores, BREAKS_SIDE)).to_numpy()
    return class_breaks(scores, len(CLASS_NAMES), method)


def score_method(method: str) -> Any:
    """How scores are cut under a study's `classes.method`. Freeboard classes one map, and leaves the rest equal."""
    return "equal" if method == "freeboard" else method


def bounds_around(cutoff: float) -> np.ndarray:
    """Bounds for a score whose scale means nothing: three equal classes under its cut-off, and two over it."""
    return np.array([cutoff / 3, cutoff * 2 / 3, cutoff, (1 + cutoff) / 2], np.float32)


def classify_map(
    scores: xr.DataArray, method: Method | ArrayLike = "equal", *, bounds: ArrayLike | None = None, water: Any = None
) -> xr.DataArray:
    """Cut a map of scores into five classes of susceptibility, from 1 (very low) to 5 (very high).

    Parameters
    ----------
    scores : xarray.DataArray
        Scores from 0 to 1, as `predict_map` gives them.
    method : {"equal", "quantile", "natural"} or array of 4 floats
        Equal intervals of 0 to 1, which mean the same on every map; classes of equal area; Jenks's natural breaks;
        or the bounds themselves.
    bounds : array of 4 floats, optional
        The bounds, rising, in place of `method`. A score on a bound is in the class below it.
    water : str, Path, GeoDataFrame or xarray.DataArray, optional
        Permanent water, as `read_mask` takes or gives it. It becomes class 6, and does not move the bounds.

    Returns
    -------
    xarray.DataArray
        The classes as float32, with NaN where the scores are. Its `attrs` hold the `bounds` and the classes' names and
        colours. It is lazy if the scores are.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> classes = fb.classify_map(1 - dem / dem.max(), "quantile")
    >>> round(float((classes == 5).sum() / classes.count()), 1)
    0.2
    """
    equal = bounds is None and isinstance(method, str) and method == "equal"
    if bounds is None:
        bounds = class_bounds(scores, method) if isinstance(method, str) else method  # type: ignore[arg-type]
    limits = np.asarray(bounds, float)
    if limits.shape != (len(CLASS_NAMES) - 1,) or not (np.diff(limits) >= 0).all():
        raise FloodbookError(f"Five classes need four rising bounds, not {limits.tolist()}.")

    def classes(block: np.ndarray) -> np.ndarray:
        if equal and (np.fmin.reduce(block, None) < -0.001 or np.fmax.reduce(block, None) > 1.001):
            raise FloodbookError("Equal intervals divide 0 to 1, but some scores lie outside. Choose another method.")
        return np.where(np.isnan(block), np.float32(np.nan), classify(block, limits))

    land = with_classes(_cell_by_cell(classes, [scores], "classes"), CLASS_KEY)
    return with_water(land, water).assign_attrs(bounds=limits.tolist())


def with_water(classes: xr.DataArray, water: Any) -> xr.DataArray:
    """A class map with any permanent water in its area as class 6."""
    if water is None:
        return classes
    from floodbook.io.vectors import read_mask

    def mark(codes: np.ndarray, wet: np.ndarray) -> np.ndarray:
        return np.where((wet > 0) & ~np.isnan(codes), np.float32(WATER), codes)

    is_mask = isinstance(water, xr.DataArray) and (water.dtype == bool or "class_colours" in water.attrs)
    marked = _cell_by_cell(mark, [classes, water if is_mask else read_mask(water, Grid.of(classes))], "classes")
    return with_classes(marked, {**class_key(classes), WATER: FULL_KEY[WATER]})


def class_meanings(classes: xr.DataArray) -> dict[int, str]:
    """What a map's legend says after each class's plain name, such as its metres. Classes of scores say nothing."""
    parts = {code: name.partition(": ") for code, (name, _) in class_key(classes).items()}
    return {code: meaning for code, (name, _, meaning) in parts.items() if meaning and name == CLASS_NAMES.get(code)}


def doubts_of(trust: xr.DataArray) -> dict[str, list[int]]:
    """Each reason for doubt that holds somewhere on a map of trust, with its codes."""
    key, counts = class_key(trust), count_codes(trust)
    codes = {why: [code for code, (name, _) in key.items() if why in name] for why in (UNRECORDED, UNLIKE)}
    return {why: own for why, own in codes.items() if counts[own].any()}


def named_classes(table: pd.DataFrame, classes: xr.DataArray) -> pd.DataFrame:
    """A table of a map's `class` codes, with their plain `name` and, where the legend gives it, their `meaning`."""
    table = table.assign(name=table["class"].map({code: name for code, (name, _) in FULL_KEY.items()}))
    return table.assign(meaning=table["class"].map(meanings)) if (meanings := class_meanings(classes)) else table


def within(raster: xr.DataArray, area: xr.DataArray) -> xr.DataArray:
    """A raster where `area` has a value, and NaN elsewhere."""

    def inside(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(marks), np.float32(np.nan), values)

    return _cell_by_cell(inside, [raster, area], str(raster.name)).assign_attrs(raster.attrs)


def mask_map(raster: xr.DataArray) -> xr.DataArray:
    """A raster of 1, 0 and NaN as a class map."""
    return with_classes(raster, {0: ("no", MASK_COLOURS[0]), 1: ("yes", MASK_COLOURS[1])})


def flood_extent(scores: xr.DataArray, cutoff: float) -> xr.DataArray:
    """1 where a map reaches its cut-off, and 0 elsewhere in its area."""

    def extent(block: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(block), block, block >= cutoff)

    return mask_map(_cell_by_cell(extent, [scores], "extent"))


def agreement(maps: Mapping[str, xr.DataArray] | xr.Dataset, cutoffs: Mapping[str, float]) -> xr.DataArray:
    """The share of the maps that call each cell flooded, each at its own cut-off."""
    limits = [np.float32(cutoffs[str(name)]) for name in maps]

    def share(*blocks: np.ndarray) -> Any:
        return sum(np.heaviside(block - limit, 1) for block, limit in zip(blocks, limits, strict=True)) / len(limits)

    return _cell_by_cell(share, [*maps.values()], "agreement")


def _cell_by_cell(function: Callable[..., np.ndarray], rasters: Sequence[xr.DataArray], name: str) -> xr.DataArray:
    return map_blocks(lambda _, *blocks: [function(*blocks)], rasters, [name])[name]


def count_codes(classes: xr.DataArray) -> np.ndarray:
    """How many cells of a class map hold each code."""
    return tally(classes, by_code=True)


def class_areas(
    maps: Mapping[str, xr.DataArray] | xr.Dataset,
    bounds: Mapping[str, ArrayLike] | None = None,
    *,
    area_km2: float | None = None,
) -> pd.DataFrame:
    """Each class map's classes, with their areas, and their ranges of score or their `meaning` in metres.

    `bounds` are by default those of `classify_map`. For maps of overviews, `area_km2` gives the true area.
    """
    tables = []
    for name, classes in maps.items():
        counts, own = count_codes(classes), (bounds or {}).get(str(name), classes.attrs.get("bounds"))
        codes = np.array([*CLASS_NAMES, *[WATER] * bool(counts[WATER])])
        edges = pd.Series([] if own is None or class_meanings(classes) else [0, *np.asarray(own), 1], dtype=float)
        cell_km2 = area_km2 / counts.sum() if area_km2 else Grid.of(classes).cell_km2
        table = pd.DataFrame({"model": name, "class": codes, "name": ""})
        table["from_score"], table["to_score"] = (table["class"].sub(1).map(edges[:-1]), table["class"].map(edges))
        table["area_km2"], table["share"] = counts[codes] * cell_km2, counts[codes] / counts.sum()
        tables.append(named_classes(table, classes))
    return pd.concat(tables, ignore_index=True)


def _patches(codes: np.ndarray, grid: Grid) -> dict[str, Any]:
    """Each patch's `class` and `geometry`. Shapely is given all their corners at once, which is far quicker."""
    import shapely
    from rasterio.features import shapes

    corners, ring_ends, patch_ends, found = array("d"), [0], [0], []
    for outline, code in shapes(codes, codes != NO_CLASS, transform=grid.transform):
        for ring in outline["coordinates"]:
            corners.extend(chain.from_iterable(ring))
            ring_ends.append(len(corners) // 2)
        patch_ends.append(len(ring_ends) - 1)
        found.append(int(code))
    ends = np.array(ring_ends), np.array(patch_ends)
    outlines = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.reshape(corners, (-1, 2)), ends)
    return {"class": found, "geometry": outlines}


def write_class_polygons(classes: xr.DataArray, path: Path) -> None:
    """Write a GeoPackage with the `class`, `name`, any `meaning` and `area_km2` of each patch of cells.

    Outlines follow the cells' edges exactly. To bound memory, patches are cut every 2,048 cells.
    """
    from geopandas import GeoDataFrame

    grid, path = Grid.of(classes), Path(path)
    blocks = grid.blocks(POLYGON_SIDE)
    path.unlink(missing_ok=True)
    for window in progress(blocks, "Class polygons", len(blocks)):
        codes = as_bytes(load(classes.transpose("y", "x")[window.toslices()]).to_numpy())
        if (codes == NO_CLASS).all():
            continue
        table = GeoDataFrame(_patches(codes, grid.part(window)), crs=grid.crs)
        table = named_classes(table, classes).assign(area_km2=table.area * grid.metres_per_unit**2 / 1e6)
        table.to_file(path, driver="GPKG", layer="classes", mode="a" if path.exists() else "w")
