"""What is known about each factor: its unit, kind, flood-prone direction and classes."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr

NOT_FACTORS = ("x", "y", "flooded", "fold", "split", "block", "event")
"""The columns of a table of samples that no model takes for a factor."""
RESERVED = (*NOT_FACTORS, "station", "layers", "factor", "self")
RANK, SCORE = "rank", "rescaled"
"""The units of a layer that was reclassified, or stretched between round numbers."""
MOST_RANKS = 10
"""A factor with no more values than this may have been reclassified."""
INLAND_M = 100.0
"""The greatest `sea_height`, which also stands for land that has no coast."""
USUAL_WIDTH_M = 10.0
"""The `channel_width` of a river that is too narrow for the DEM to show, and whose size no map states."""
_ATTRIBUTES = {"long_name": "label", "units": "unit"} | {
    name: name for name in ("kind", "direction", "colours", "logarithmic", "simulated")
}
_BY_CLASS = {"labels": ("class_codes", "class_names"), "scores": ("scored_codes", "class_scores")}
_CURVE_NUMBER = ("land_cover", "land_cover.legend or curve_numbers")


@dataclass(frozen=True)
class Factor:
    """A factor's description. Its values are always float32, class codes too, with NaN for missing."""

    name: str
    label: str
    """The name in figures."""
    unit: str = ""
    kind: Literal["continuous", "class", "circular"] = "continuous"
    """`circular` is degrees clockwise from north, with -1 for flat land."""
    direction: Literal["rising", "falling"] | None = None
    """Whether flooding grows likelier as the value rises or as it falls."""
    colours: str = "viridis"
    logarithmic: bool = False
    """Whether values span orders of magnitude, so that figures need a logarithmic scale."""
    needs: tuple[str, ...] = ()
    """The study's settings, beside `dem`, without which it cannot be made."""
    labels: dict[int, str] = field(default_factory=dict)
    """Class names, by code."""
    scores: dict[int, float] = field(default_factory=dict)
    """How flood-prone each class is, by code; higher is more prone."""
    simulated: bool = False

    def class_name(self, code: float) -> str:
        """A class's name, or else its code."""
        return self.labels.get(int(code), str(int(code)))

    @property
    def attrs(self) -> dict[str, Any]:
        """The description as a raster's attributes, in types that GeoTIFF and NetCDF can hold."""
        attrs = {key: getattr(self, name) for key, name in _ATTRIBUTES.items()}
        attrs |= {"direction": self.direction or "", "logarithmic": +self.logarithmic, "simulated": +self.simulated}
        for key, (codes, values) in _BY_CLASS.items():
            if by_code := getattr(self, key):
                items = list(by_code.values())
                attrs |= {codes: list(by_code), values: json.dumps(items) if key == "labels" else items}
        return attrs

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Factor":
        """The factor whose fields have been through JSON, which makes codes into text."""
        coded = {key: {int(code): value for code, value in fields[key].items()} for key in _BY_CLASS}
        return cls(**{**fields, **coded})

    @classmethod
    def named(cls, name: str, attrs: Mapping[str, Any] | None = None) -> "Factor":
        """What the catalogue knows of this name, overruled by any of a raster's attributes."""
        attrs, factor = attrs or {}, FACTORS.get(name) or FAMILIAR.get(name) or cls(name, name.replace("_", " "))
        given = {field: attrs[key] for key, field in _ATTRIBUTES.items() if key in attrs}
        given |= {key: bool(given[key]) for key in ("logarithmic", "simulated") if key in given}
        for key, (codes, values) in _BY_CLASS.items():
            if codes in attrs:
                given[key] = dict(zip(map(int, listed(attrs, codes)), listed(attrs, values), strict=True))
        given["direction"] = given.get("direction", factor.direction) or None
        return replace(factor, **given)


def listed(attrs: Mapping[str, Any], key: str) -> list:
    """An attribute that is a list. NetCDF holds one of names only as JSON, and gives one of one number back bare."""
    value = attrs.get(key, [])
    value = json.loads(value) if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def look_up(codes: "np.ndarray", table: Mapping[int, float]) -> "np.ndarray":
    """Each code's float32 value in the table; NaN for a code that is missing or not in it."""
    import numpy as np

    keys = np.array([*sorted(table), np.nan], np.float32)
    values = np.array([*(table[key] for key in sorted(table)), np.nan], np.float32)
    places = np.searchsorted(keys, codes)
    return np.where(keys[places] == codes, values[places], np.nan)


class _Facts(dict):
    """Each column's attributes. pandas would copy them at every selection, which costs more than the selection."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


_rising, _falling = partial(Factor, direction="rising"), partial(Factor, direction="falling")
_classes = partial(Factor, kind="class", colours="tab20")
_curvature = partial(_falling, unit="1/100 m", colours="RdBu_r")
_height = partial(_falling, unit="m", colours="YlGnBu_r")


def _by_name(*factors: Factor) -> dict[str, Factor]:
    return {factor.name: factor for factor in factors}


FACTORS = _by_name(
    _falling("elevation", "Elevation", "m", colours="cividis"),
    _falling("slope", "Slope", "°", colours="YlOrBr"),
    Factor("aspect", "Aspect", "°", kind="circular", colours="twilight"),
    _curvature("curvature", "Curvature"),
    _curvature("plan_curvature", "Plan curvature"),
    _curvature("profile_curvature", "Profile curvature"),
    _falling("roughness", "Roughness", "m", colours="YlOrBr"),
    _falling("tri", "TRI", "m", colours="YlOrBr"),
    _falling("tpi", "TPI", "m", colours="RdBu_r"),
    Factor("hillshade", "Hillshade", colours="gray"),
    _classes(
        "flow_direction",
        "Flow direction",
        labels={0: "Outlet", 1: "E", 2: "SE", 4: "S", 8: "SW", 16: "W", 32: "NW", 64: "N", 128: "NE"},
    ),
    _rising("upslope_area", "Upslope area", "km²", colours="Blues", logarithmic=True),
    _rising("twi", "TWI", colours="YlGnBu"),
    _rising("spi", "SPI", "m", colours="PuBu", logarithmic=True),
    _rising("log_spi", "Log SPI", colours="PuBu"),
    _falling("hand", "HAND", "m", colours="YlGnBu_r"),
    _falling("flow_distance", "Flow distance", "m", colours="YlGnBu_r"),
    _rising("gfi", "GFI", colours="YlGnBu"),
    _height("river_height", "Height above main river"),
    _height("river_height_150m", "Mean height above main river within 150 m"),
    _height("spill_height", "Rise at which the main river spills in"),
    _height("main_river_hand", "HAND to main river"),
    _height("runoff_height", "Height above runoff"),
    _falling("sea_distance", "Distance to sea", "m", colours="Blues_r"),
    _height("tributary_height", "Height above tributaries"),
    _height("stream_height", "Height above streams"),
    _height("brook_height", "Height above brooks"),
    _height("valley_height", "Height above valley floor"),
    _height("sea_height", "Height above the sea"),
    Factor("valley_depth", "Depth of main valley", "m", colours="YlOrBr"),
    _rising("channel_width", "Width of main river", "m", colours="Blues"),
    _falling("main_river_distance", "Distance to main river", "m", colours="Blues_r"),
    _falling("tributary_distance", "Distance to tributaries", "m", colours="Blues_r"),
    _rising("main_river_density", "Main river density", "km/km²", colours="Blues"),
    _falling("dissection", "Dissection", "m", colours="YlOrBr"),
    _falling("slope_500m", "Slope within 500 m", "°", colours="YlOrBr"),
    _falling("position_100m", "Position within 100 m", colours="RdBu_r"),
    _falling("position_300m", "Position within 300 m", colours="RdBu_r"),
    _falling("position_3km", "Position within 3 km", colours="RdBu_r"),
    _falling("position_10km", "Position within 10 km", colours="RdBu_r"),
    _falling("distance_to_river", "Distance to river", "m", colours="Blues_r"),
    _falling("distance_to_road", "Distance to road", "m", colours="magma", needs=("roads",)),
    _falling("distance_to_railway", "Distance to railway", "m", colours="magma", needs=("railways",)),
    _rising("river_density", "River density", "km/km²", colours="Blues"),
    _classes("land_cover", "Land cover", needs=("land_cover",)),
    _classes("soil", "Soil", needs=("soil",)),
    _classes(
        "soil_group",
        "Soil group",
        needs=("soil_group",),
        labels={1: "A", 2: "B", 3: "C", 4: "D"},
        scores={1: 1, 2: 2, 3: 3, 4: 4},
    ),
    _classes("geology", "Geology", needs=("geology",)),
    _falling("forest_cover", "Forest cover", "%", colours="Greens", needs=("land_cover.legend",)),
    _rising("impervious_cover", "Impervious cover", "%", colours="Reds", needs=("land_cover.legend",)),
    _rising("curve_number", "Curve number", colours="YlOrRd", needs=_CURVE_NUMBER),
    _rising(
        "effective_precipitation", "Effective precipitation", "mm", colours="PuBu", needs=(*_CURVE_NUMBER, "storm_mm")
    ),
    _rising("simulated_depth", "Flood depth", "m", colours="Blues", simulated=True),
)

FAMILIAR = _by_name(
    Factor("ndvi", "NDVI", colours="YlGn"),
    _rising("rainfall", "Rainfall", "mm", colours="PuBu"),
    _rising("precipitation", "Precipitation", "mm/year", colours="PuBu"),
    Factor("temperature", "Temperature", "°C", colours="coolwarm"),
    _rising("snow", "Snow", "cm/year", colours="BuPu"),
    _rising("days_rain_10mm", "Rain over 10 mm", "days/year", colours="PuBu"),
    _rising("days_rain_25mm", "Rain over 25 mm", "days/year", colours="PuBu"),
    Factor("days_frost", "Minimum under -10 °C", "days/year", colours="BuPu"),
    _rising("days_deep_snow", "Snow over 50 cm", "days/year", colours="BuPu"),
    Factor("days_spring_thaw", "Spring thaw", "days/year", colours="YlOrRd"),
)
"""How a layer, station field or climate index of one of these names is described, unless its settings say otherwise."""


_BRACKETS = re.compile(r"\s*[(\[](.*)[)\]]\s*$")
_OTHER_NAMES = {
    "elevation": "dem, dtm, altitude, elev, height",
    "slope": "slope angle, slope gradient",
    "aspect": "slope aspect",
    "twi": "topographic wetness index, wetness index",
    "spi": "stream power index",
    "tpi": "topographic position index",
    "tri": "terrain ruggedness index",
    "hand": "height above nearest drainage",
    "upslope_area": "flow accumulation, contributing area",
    "distance_to_river": "river distance, distance to stream, distance to drainage, distance to channel, dist river",
    "distance_to_road": "road distance, dist road",
    "river_density": "drainage density, stream density",
    "land_cover": "land use, lulc, land use land cover",
    "soil": "soil type, soil texture",
    "soil_group": "hydrologic soil group, hydrological soil group, hsg",
    "geology": "lithology",
    "curve_number": "cn",
    "rainfall": "rain, annual rainfall",
}


def bracketed(text: str) -> str:
    """What stands in brackets at the end of a name, as a unit does; or "".

    >>> bracketed("Slope (%)"), bracketed("Slope")
    ('%', '')
    """
    return found[1] if (found := _BRACKETS.search(text)) else ""


def _spelling(text: str) -> str:
    """What is left of a name without its case, punctuation, plurals, small words and any unit in brackets."""
    words = re.findall(r"[^\W_]+", _BRACKETS.sub("", text).casefold() or text)
    words = [{"from": "to", "proximity": "distance", "dist": "distance"}.get(word, word) for word in words]
    return "".join(word.removesuffix("s") for word in words if word not in ("the", "and", "of"))


_SPELLINGS = {
    _spelling(other): name
    for name, factor in (FACTORS | FAMILIAR).items()
    for other in (name, factor.label, *filter(None, _OTHER_NAMES.get(name, "").split(", ")))
}


def meant_factor(text: str, names: Iterable[str] = (*FACTORS, *FAMILIAR)) -> str | None:
    """The one of these factors that a user means, by its name as written, as spelt otherwise, or by another name.

    >>> meant_factor("Distance from the rivers (m)"), meant_factor("Land use", ["slope", "LULC"]), meant_factor("ID")
    ('distance_to_river', 'LULC', None)
    """
    names = list(names)
    for key in (str, _spelling, lambda name: _SPELLINGS.get(_spelling(name), name)):
        if found := [name for name in names if key(name) == key(text)]:
            return found[0] if len(found) == 1 else None
    return None


def describe(data: "xr.Dataset | pd.DataFrame") -> dict[str, Factor]:
    """Each factor of a Dataset or a table, in order.

    A table from `sample` carries its rasters' attributes. In any other, a column is known by its name and its type.
    """
    if hasattr(data, "data_vars"):
        return {str(name): Factor.named(str(name), raster.attrs) for name, raster in data.data_vars.items()}
    facts, names = data.attrs.get("factors", {}), [name for name in data.columns if name not in NOT_FACTORS]
    return {name: Factor.named(name, facts[name]) if name in facts else _guessed(name, data[name]) for name in names}


def described(table: "pd.DataFrame", factors: Mapping[str, Factor]) -> "pd.DataFrame":
    """The table, carrying these descriptions of its columns through selections and splits."""
    table = table.copy(deep=False)
    table.attrs["factors"] = _Facts({name: factor.attrs for name, factor in factors.items()})
    return table


def _guessed(name: str, column: "pd.Series") -> Factor:
    """A name makes classes or compass directions only of values that look like them, which scaled ones do not."""
    factor = Factor.named(str(name))
    if column.dtype.kind not in "iuf":
        return replace(factor, kind="class")
    fits = {
        "continuous": lambda values: True,
        "class": lambda values: (values % 1 == 0).all(),
        "circular": lambda values: values.min() >= -1 and 10 < values.max() <= 360,
    }
    return factor if fits[factor.kind](column.dropna()) else replace(factor, kind="continuous", labels={}, scores={})
