"""What class codes mean: the built-in legends of land cover, soil groups, and the user's own names and scores."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from floodbook.catalogue import Factor
from floodbook.io.files import file_name, listing
from floodbook.io.sources import LandCover
from floodbook.messages import FloodbookError, suggest


@dataclass(frozen=True)
class Cover:
    """What a kind of cover does to water."""

    kind: str
    curve_numbers: tuple[int, int, int, int]
    """For soil groups A to D, from USDA TR-55 (1986), Table 2-2."""
    score: int
    """How flood-prone it is, from 1 to 5."""
    impervious: int = 0
    """Percent."""
    forest: int = 0
    """Percent."""


WATER = Cover("water", (100, 100, 100, 100), 5)
ICE = Cover("ice", (98, 98, 98, 98), 1)
PAVED = Cover("paved", (98, 98, 98, 98), 4, impervious=100)
COMMERCIAL = Cover("commercial", (89, 92, 94, 95), 4, impervious=85)
INDUSTRIAL = Cover("industrial", (81, 88, 91, 93), 4, impervious=72)
TOWN = Cover("town", (77, 85, 90, 92), 4, impervious=65)
SUBURB = Cover("suburb", (61, 75, 83, 87), 4, impervious=38)
PARK = Cover("park", (49, 69, 79, 84), 3, impervious=10)  # open space in fair condition
BARE = Cover("bare", (77, 86, 91, 94), 3)
SPARSE = Cover("sparse", (68, 79, 86, 89), 3)  # range in poor condition
CROPS = Cover("crops", (67, 78, 85, 89), 3)  # straight rows in good condition
ORCHARD = Cover("orchard", (43, 65, 76, 82), 2)  # woods and grass in fair condition
PASTURE = Cover("pasture", (49, 69, 79, 84), 3)  # in fair condition, as are brush and woods
MEADOW = Cover("meadow", (30, 58, 71, 78), 2)
BRUSH = Cover("brush", (35, 56, 70, 77), 2)
WOODS = Cover("woods", (36, 60, 73, 79), 1, forest=100)
# TR-55 has no wetlands. Their water table is high, which is group D on any soil.
SWAMP = Cover("swamp", (79, 79, 79, 79), 5, forest=100)
MARSH = Cover("marsh", (78, 78, 78, 78), 5)
PADDY = Cover("paddy", (89, 89, 89, 89), 5)

Legend = dict[int, tuple[str, Cover]]

NLCD: Legend = {
    11: ("Open water", WATER),
    12: ("Ice and snow", ICE),
    21: ("Developed, open", PARK),
    22: ("Developed, low", SUBURB),
    23: ("Developed, medium", TOWN),
    24: ("Developed, high", COMMERCIAL),
    31: ("Barren", BARE),
    41: ("Deciduous forest", WOODS),
    42: ("Evergreen forest", WOODS),
    43: ("Mixed forest", WOODS),
    51: ("Dwarf scrub", BRUSH),
    52: ("Shrub", BRUSH),
    71: ("Grassland", MEADOW),
    72: ("Sedge", MEADOW),
    73: ("Lichens", SPARSE),
    74: ("Moss", SPARSE),
    81: ("Pasture and hay", PASTURE),
    82: ("Crops", CROPS),
    90: ("Woody wetland", SWAMP),
    95: ("Herbaceous wetland", MARSH),
}

WORLDCOVER: Legend = {
    10: ("Trees", WOODS),
    20: ("Shrubland", BRUSH),
    30: ("Grassland", PASTURE),
    40: ("Cropland", CROPS),
    50: ("Built-up", COMMERCIAL),
    60: ("Bare or sparse", BARE),
    70: ("Snow and ice", ICE),
    80: ("Permanent water", WATER),
    90: ("Herbaceous wetland", MARSH),
    95: ("Mangroves", SWAMP),
    100: ("Moss and lichen", SPARSE),
}

CORINE: Legend = {
    111: ("Continuous urban", COMMERCIAL),
    112: ("Discontinuous urban", TOWN),
    121: ("Industry and commerce", INDUSTRIAL),
    122: ("Roads and railways", PAVED),
    123: ("Ports", COMMERCIAL),
    124: ("Airports", INDUSTRIAL),
    131: ("Mines and quarries", BARE),
    132: ("Dumps", BARE),
    133: ("Construction sites", BARE),
    141: ("Green urban areas", PARK),
    142: ("Sport and leisure", PARK),
    211: ("Arable, not irrigated", CROPS),
    212: ("Arable, irrigated", CROPS),
    213: ("Rice fields", PADDY),
    221: ("Vineyards", ORCHARD),
    222: ("Fruit and berries", ORCHARD),
    223: ("Olive groves", ORCHARD),
    231: ("Pastures", PASTURE),
    241: ("Annual and permanent crops", CROPS),
    242: ("Complex cultivation", CROPS),
    243: ("Farmland and natural cover", PASTURE),
    244: ("Agro-forestry", ORCHARD),
    311: ("Broad-leaved forest", WOODS),
    312: ("Coniferous forest", WOODS),
    313: ("Mixed forest", WOODS),
    321: ("Natural grassland", MEADOW),
    322: ("Moors and heath", BRUSH),
    323: ("Sclerophyllous vegetation", BRUSH),
    324: ("Woodland and shrub", BRUSH),
    331: ("Beaches and dunes", SPARSE),
    332: ("Bare rock", BARE),
    333: ("Sparse vegetation", SPARSE),
    334: ("Burnt areas", BARE),
    335: ("Glaciers and snow", ICE),
    411: ("Inland marshes", MARSH),
    412: ("Peat bogs", MARSH),
    421: ("Salt marshes", MARSH),
    422: ("Salines", WATER),
    423: ("Intertidal flats", WATER),
    511: ("Water courses", WATER),
    512: ("Water bodies", WATER),
    521: ("Coastal lagoons", WATER),
    522: ("Estuaries", WATER),
    523: ("Sea", WATER),
}

# CORINE's rasters number the same classes from 1 to 44.
LEGENDS = {"nlcd": NLCD, "worldcover": WORLDCOVER, "corine": CORINE | dict(enumerate(CORINE.values(), 1))}
UNCLASSIFIED = {"nlcd": (0, 127, 250, 255), "worldcover": (0,), "corine": (0, 48, 49, 50, 128, 255, 990, 995, 999)}

# Dual groups are taken as undrained. HYSOGs250m numbers them 11 to 14.
SOIL_GROUPS = {"A": 1, "B": 2, "C": 3, "D": 4, "AD": 4, "BD": 4, "CD": 4, "DD": 4}
SOIL_GROUPS |= {"1": 1, "2": 2, "3": 3, "4": 4, "11": 4, "12": 4, "13": 4, "14": 4}


def recoding(name: str, source: LandCover, codes: list[int], labels: Mapping[int, str]) -> dict[int, int] | None:
    """From a layer's codes to those of its legend or of the soil groups, by each class's name or number; or None."""
    if name == "soil_group":
        known, what = SOIL_GROUPS, "soil groups, which are A to D, 1 to 4, or dual such as A/D. Check its `nodata`"
    elif source.legend:
        known = {
            _plain(text): code for code, (label, _) in LEGENDS[source.legend].items() for text in (label, str(code))
        }
        what = f"in the legend '{source.legend}'. Correct `land_cover.legend` or `land_cover.nodata`"
    else:
        return None
    ignored = set(map(str, UNCLASSIFIED.get(source.legend or "", ())))
    names = [labels.get(code, str(code)) for code in codes]
    if unknown := [name for name in names if _plain(name) not in known and name not in ignored]:
        raise FloodbookError(f"{file_name(source)} has the classes {listing(unknown, 50)}, which are not {what}.")
    if labels:
        return {code: known[_plain(name)] for code, name in labels.items() if _plain(name) in known}
    return {int(text): code for text, code in known.items() if text.isdigit()}


def describe_classes(factor: Factor, source: LandCover, codes: list[int], labels: Mapping[int, str]) -> dict[str, Any]:
    """The attributes of a layer with these codes: the factor's, with names and scores from its legend and settings."""
    legend = LEGENDS[source.legend] if source.legend else {}
    labels = factor.labels or {code: legend[code][0] for code in codes if legend} or dict(labels)
    scores = factor.scores or {code: legend[code][1].score for code in codes if legend}
    factor = replace(factor, kind="class", colours="tab20", labels=labels)
    scores = scores | {_code(key, factor, source, codes): score for key, score in (source.scores or {}).items()}
    named = any(label != str(code) for code, label in labels.items())
    if source.direction and named and not scores:
        raise FloodbookError(
            f"The classes of '{factor.name}' ({listing(labels.values(), 4)}) have no order, so `direction` "
            "means nothing. Remove it, and say how flood-prone each class is in `scores`."
        )
    return replace(factor, scores=scores, direction=None if named else factor.direction).attrs | {"codes": codes}


def _code(key: str, factor: Factor, source: LandCover, codes: list[int]) -> int:
    """The class that a key of `scores` names."""
    by_name = {label.casefold(): code for code, label in factor.labels.items()}
    if key.casefold() in by_name:
        return by_name[key.casefold()]
    if re.fullmatch(r"-?\d+", number := key.removesuffix(".0")):
        return next((code for code, label in factor.labels.items() if _plain(label) == _plain(number)), int(number))
    raise FloodbookError(
        f"The `scores` of '{factor.name}' name the class '{key}', which {file_name(source)} lacks. "
        + suggest(key, factor.labels.values() or map(str, codes))
    )


def _plain(text: str) -> str:
    """A name in capitals and without punctuation. A number keeps its sign and point, and loses leading zeros."""
    return re.sub(r"^0+(?=\d)|(?!^-\d|(?<=\d)\.\d)[\W_]", "", text).upper()
