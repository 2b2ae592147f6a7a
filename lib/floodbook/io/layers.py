"""Users' rasters and polygons as factors on the analysis grid."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from rasterio.features import rasterize
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.grid import Grid
from floodbook.io.columns import need_column
from floodbook.io.coordinates import misses_grid
from floodbook.io.files import file_name, form_of, listing
from floodbook.io.gaps import FILL_VALUES
from floodbook.io.legends import LEGENDS, UNCLASSIFIED, Legend
from floodbook.io.measurements import open_measurements, read_column
from floodbook.io.rasters import Raster
from floodbook.io.sources import LandCover, Layer, Source
from floodbook.io.spelling import as_names, as_text, holds_numbers, numbers
from floodbook.io.units import ANY, Quantity, factor_quantity, heading_unit, parse_unit
from floodbook.io.vectors import place_shapes, read_features
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, suggest
from floodbook.parallel import thread_map
from floodbook.workflow.study.schema import CLASS_SETTINGS

Kind = Literal["continuous", "class"]

MOST_CLASSES = 1000
MEASURED = 100
"""Whole numbers with more distinct values than this are measurements, unless `kind` says otherwise."""

# Dual groups are taken as undrained. HYSOGs250m numbers them 11 to 14.
SOIL_GROUPS = {"A": 1, "B": 2, "C": 3, "D": 4, "AD": 4, "BD": 4, "CD": 4, "DD": 4}
SOIL_GROUPS |= {"1": 1, "2": 2, "3": 3, "4": 4, "11": 4, "12": 4, "13": 4, "14": 4}


@dataclass(frozen=True)
class OpenLayer:
    """A layer on the grid."""

    read: Callable[[Window], np.ndarray]
    """The float32 values of a window, which may reach past the grid, with NaN for missing. Thread-safe."""
    kind: Kind
    labels: dict[int, str] = field(default_factory=dict)
    """Names of the classes of polygons, by code. Text is numbered from 1, in alphabetical order."""
    unit: str = ""
    """The unit of what is read, or "" if the layer states none."""


def open_layer(
    source: Source, grid: Grid, kind: Kind | None = None, quantity: Quantity = ANY, valid: np.ndarray | None = None
) -> OpenLayer:
    """Open a raster or polygons. Class codes are never interpolated.

    Measurements are interpolated bilinearly, once `open_measurements` has read them as the `quantity`.
    """
    kind = kind or _stated_kind(source)
    if form_of(source) != "raster":
        return _open_polygons(source, grid, kind, quantity)
    if kind != "continuous":
        codes = Raster(source)
        measured = quantity is not ANY or parse_unit(codes.unit or "?")
        kind = kind or ("class" if codes.has_palette else "continuous" if measured else None)
        if _settle_kind(source, codes.overview, kind) == "class":
            return OpenLayer(Warped(codes, grid, "nearest").read, "class", unit=dict(source).get("unit", ""))
    raster = open_measurements(source, quantity, grid, valid)
    return OpenLayer(Warped(raster, grid, "linear").read, "continuous", unit=raster.quantity.label(raster.unit))


def _stated_kind(source: Source) -> Kind | None:
    settings = dict(source)
    if settings.get("kind"):
        return settings["kind"]
    if settings.get("legend") or settings.get("scores"):
        return "class"
    return "continuous" if settings.get("direction") or settings.get("unit") else None


def _settle_kind(source: Source, values: np.ndarray, kind: Kind | None) -> Kind:
    found = np.unique(values[~np.isnan(values)])
    whole = (found == found.round()).all()
    if kind == "class" and (not whole or found.size > MOST_CLASSES or (np.abs(found) > 2**24).any()):
        raise FloodbookError(
            f"{file_name(source)} should hold up to {MOST_CLASSES:,} class codes, whole numbers under 16 million, but "
            f"has {listing(found.tolist())}. If it was interpolated, go back to the original; if it holds "
            "measurements, list it under `layers` with `kind: continuous`."
        )
    if kind is None and whole and found.size <= MEASURED:
        raise FloodbookError(
            f"{file_name(source)} holds whole numbers ({listing(found.tolist())}), which may be class codes or "
            "measurements. Set its `kind` to class or continuous."
        )
    return kind or "continuous"


def _open_polygons(source: Source, grid: Grid, kind: Kind | None, quantity: Quantity) -> OpenLayer:
    features = read_features(source, grid)
    values, kind, labels = _polygon_values(features.drop(columns="geometry"), source, kind)
    unit = dict(source).get("unit", "")
    if kind == "continuous":
        unit = unit or heading_unit(str(values.name), quantity)
        values, unit = read_column(values, source, quantity, unit, "unit: UNIT"), quantity.as_stated(unit).label(unit)
    placed = place_shapes(features[["geometry"]], source, grid)
    placed = placed[placed.geom_type == "Polygon"]
    if placed.empty:
        raise FloodbookError(f"{file_name(source)} must hold polygons. Points with values belong under `stations`.")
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
        cells = np.full(part.shape, np.nan, np.float32)
        return rasterize(drawn, out=cells, transform=part.transform) if drawn else cells

    return OpenLayer(read, kind, labels, unit)


def _polygon_values(table: pd.DataFrame, source: Source, kind: Kind | None) -> tuple[pd.Series, Kind, dict[int, str]]:
    name = dict(source).get("field")
    if name is None and table.shape[1] != 1:
        raise FloodbookError(f"{file_name(source)} has the columns {listing(table)}. Name one of them in `field`.")
    column = table[need_column(table, source, name or table.columns[0])]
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


class FactorLayer:
    """One of a study's layers on the grid, under the name of its factor."""

    def __init__(self, name: str, source: Layer, grid: Grid, valid: np.ndarray, is_storm: bool = False) -> None:
        self.source, self._grid, self._valid = source, grid, valid
        if is_storm and source.kind == "class":
            raise FloodbookError(f"The storm '{name}' must hold depths of rain, but has `kind: class`. Remove that.")
        kind = "continuous" if is_storm else source.kind or ("class" if name in CLASS_SETTINGS else None)
        self._layer = open_layer(source, grid, kind, factor_quantity(name, is_storm), valid)
        legend = source.legend if isinstance(source, LandCover) else None
        self.legend: Legend = LEGENDS[legend] if legend else {}
        self._unclassified = UNCLASSIFIED[legend] if legend else ()
        self._recoding: dict[int, int] = {}
        self.labels = dict(self._layer.labels)
        if name == "soil_group":
            self._recode(SOIL_GROUPS, "soil groups, which are A to D, 1 to 4, or dual such as A/D. Check its `nodata`")
        elif legend:
            known = {_plain(text): code for code, (label, _) in self.legend.items() for text in (label, str(code))}
            self._recode(known, f"in the legend '{legend}'. Correct `land_cover.legend` or `land_cover.nodata`")
            self.labels = {code: self.legend[code][0] for code in self.codes}

    def read(self, window: Window) -> np.ndarray:
        """Float32 values, with NaN where there are none. The window may reach past the grid."""
        values = self._layer.read(window)
        return look_up(values, self._recoding) if self._recoding else values

    @cached_property
    def codes(self) -> list[int]:
        """The class codes that occur in the area."""

        def find(window: Window) -> np.ndarray:
            return np.unique(self.read(window)[self._valid[window.toslices()]])

        found = np.unique(np.concatenate(list(thread_map(find, self._grid.blocks()))))
        return [int(code) for code in found[~np.isnan(found)]]

    def describe(self, base: Factor) -> Factor:
        """The factor, with what the layer and its settings add to `base`."""
        source = self.source
        factor = replace(base, unit=self._layer.unit or base.unit, direction=source.direction or base.direction)
        if self._layer.kind != "class":
            if source.scores:
                raise FloodbookError(
                    f"'{base.name}' holds measurements, so it takes a `direction`, not `scores`. Remove those, or "
                    "set `kind: class`."
                )
            colours = "viridis" if base.kind == "class" else base.colours
            return replace(factor, kind="continuous", colours=colours)
        factor = replace(factor, kind="class", colours="tab20", labels=base.labels or self.labels)
        scores = base.scores or {code: self.legend[code][1].score for code in self.labels if self.legend}
        given = {self._code(key, factor): score for key, score in (source.scores or {}).items()}
        named = any(label != str(code) for code, label in factor.labels.items())
        if source.direction and named and not (scores or given):
            raise FloodbookError(
                f"The classes of '{base.name}' ({listing(factor.labels.values(), 4)}) have no order, so `direction` "
                "means nothing. Remove it, and say how flood-prone each class is in `scores`."
            )
        return replace(factor, scores={**scores, **given}, direction=None if named else factor.direction)

    def _code(self, key: str, factor: Factor) -> int:
        """The class that a key of `scores` names."""
        by_name = {label.casefold(): code for code, label in factor.labels.items()}
        if key.casefold() in by_name:
            return by_name[key.casefold()]
        if re.fullmatch(r"-?\d+", key):
            return next((code for code, label in factor.labels.items() if _plain(label) == _plain(key)), int(key))
        raise FloodbookError(
            f"The `scores` of '{factor.name}' name the class '{key}', which {file_name(self.source)} lacks. "
            + suggest(key, factor.labels.values() or map(str, self.codes))
        )

    def _recode(self, known: Mapping[str, int], what: str) -> None:
        """From now on, give each class the code that `known` has for its name or number."""
        names = {code: self.labels.get(code, str(code)) for code in self.codes}
        ignored = set(map(str, self._unclassified))
        if unknown := [name for name in names.values() if _plain(name) not in known and name not in ignored]:
            classes = listing(unknown, 50)
            raise FloodbookError(f"{file_name(self.source)} has the classes {classes}, which are not {what}.")
        self._recoding = {int(text): code for text, code in known.items() if text.isdigit() and not self.labels}
        self._recoding |= {code: known[_plain(name)] for code, name in self.labels.items() if _plain(name) in known}
        self.codes = sorted({self._recoding[code] for code in names if code in self._recoding})


def look_up(codes: np.ndarray, table: Mapping[int, float]) -> np.ndarray:
    """Each code's float32 value in the table; NaN for a code that is missing or not in it."""
    keys = np.array([*sorted(table), np.nan], np.float32)
    values = np.array([*(table[key] for key in sorted(table)), np.nan], np.float32)
    places = np.searchsorted(keys, codes)
    return np.where(keys[places] == codes, values[places], np.nan)


def _plain(text: str) -> str:
    """A name in capitals and without punctuation. A number keeps its sign and point, and loses leading zeros."""
    return re.sub(r"^0+(?=\d)|(?!^-\d|(?<=\d)\.\d)[\W_]", "", text).upper()
