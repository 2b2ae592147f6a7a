"""The built-in land-cover legends: each code's name, and the kind of cover that it stands for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cover:
    """What a kind of cover does to water."""

    curve_numbers: tuple[int, int, int, int]
    """For soil groups A to D, from USDA TR-55 (1986), Table 2-2."""
    score: int
    """How flood-prone it is, from 1 to 5."""
    impervious: int = 0
    """Percent."""
    forest: int = 0
    """Percent."""


WATER = Cover((100, 100, 100, 100), 5)
ICE = Cover((98, 98, 98, 98), 1)
PAVED = Cover((98, 98, 98, 98), 4, impervious=100)
COMMERCIAL = Cover((89, 92, 94, 95), 4, impervious=85)
INDUSTRIAL = Cover((81, 88, 91, 93), 4, impervious=72)
TOWN = Cover((77, 85, 90, 92), 4, impervious=65)
SUBURB = Cover((61, 75, 83, 87), 4, impervious=38)
PARK = Cover((49, 69, 79, 84), 3, impervious=10)  # open space in fair condition
BARE = Cover((77, 86, 91, 94), 3)
SPARSE = Cover((68, 79, 86, 89), 3)  # range in poor condition
CROPS = Cover((67, 78, 85, 89), 3)  # straight rows in good condition
ORCHARD = Cover((43, 65, 76, 82), 2)  # woods and grass in fair condition
PASTURE = Cover((49, 69, 79, 84), 3)  # in fair condition, as are brush and woods
MEADOW = Cover((30, 58, 71, 78), 2)
BRUSH = Cover((35, 56, 70, 77), 2)
WOODS = Cover((36, 60, 73, 79), 1, forest=100)
# TR-55 has no wetlands. Their water table is high, which is group D on any soil.
SWAMP = Cover((79, 79, 79, 79), 5, forest=100)
MARSH = Cover((78, 78, 78, 78), 5)
PADDY = Cover((89, 89, 89, 89), 5)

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
