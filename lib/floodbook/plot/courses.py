"""The main rivers, over any map."""

from typing import TYPE_CHECKING

import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from floodbook.plot.style import styled

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@styled
def rivers(lines: "GeoDataFrame", ax: Axes) -> list[LineCollection]:
    """Draw the lines of `fb.main_rivers` over a map in their CRS, and return the handles for its legend."""
    handles = []
    for kind, label, dashes in ("river", "main river", "solid"), ("coast", "coast", "dashed"):
        if courses := [shapely.get_coordinates(line) for line in lines.geometry[lines["kind"] == kind]]:
            drawn = LineCollection(courses, colors="black", linewidths=1, linestyles=dashes, label=label)
            drawn.set_path_effects([withStroke(linewidth=2.4, foreground="white")])
            ax.add_collection(drawn, autolim=False)
            handles.append(drawn)
    return handles
