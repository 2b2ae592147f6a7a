"""Flood models as scikit-learn classifiers, one module a family. Importing this package loads none of them."""

NO_RECORD_FACTORS = (
    *("river_height", "tributary_distance", "valley_depth", "channel_width"),
    *("sea_height", "stream_height", "brook_height"),
)
"""The factors that `NoRecord` reads."""

MEMBER_FACTORS = (
    *("river_height", "river_height_150m", "spill_height", "main_river_hand", "main_river_distance"),
    *(
        "tributary_height",
        "tributary_distance",
        "stream_height",
        "brook_height",
        "hand",
        "runoff_height",
        "valley_height",
    ),
    *("main_river_density", "dissection", "sea_distance", "position_100m", "position_300m", "position_3km"),
    *("slope", "slope_500m", "aspect", "elevation"),
)
"""The factors that the members of `Recommended` learn from."""

RECOMMENDED_FACTORS = tuple(dict.fromkeys([*MEMBER_FACTORS, *NO_RECORD_FACTORS]))
"""The factors that `Recommended` is made for."""
