"""Flood models as scikit-learn classifiers, one module a family. Importing this package loads none of them."""

RECOMMENDED_FACTORS = (
    *("river_height", "tributary_height", "stream_height", "brook_height", "valley_height"),
    *("main_river_distance", "tributary_distance", "main_river_density", "dissection"),
    *("position_300m", "position_3km", "position_10km", "slope", "elevation"),
)
"""The factors that `Recommended` is made for."""

NO_RECORD_FACTORS = ("river_height", "valley_depth", "channel_width", "sea_height", "stream_height", "brook_height")
"""The factors that `NoRecord` reads."""
