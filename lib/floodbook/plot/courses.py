"""The main rivers and other landmarks, over any map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from floodbook.plot.style import shorten, styled

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

LANDMARKS: dict[str, tuple[str, float, tuple[int, ...]]] = {
    "district": ("#6a3d9a", 1.0, (6, 2, 1, 2)),
    "river": ("#0057b8", 0.6, ()),
    "railway": ("#222222", 0.8, (4, 3)),
    "road": ("#4d3b2f", 0.5, ()),
    "main river": ("#e7298a", 0.8, ()),
    "coast": ("#e7298a", 0.8, (4, 2)),
    "site outline": ("#b58900", 1.2, ()),
    "site": ("#ffd400", 4, ()),
}
"""The colour, the width in points and the dashes of each kind, from the bottom up, on every sort of map."""
MOST_NAMES = 40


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


@styled
def landmarks(shapes: "GeoDataFrame", ax: Axes) -> list[Artist]:
    """Draw the shapes of `fb.read_landmarks` over a map in their CRS, with as many names as fit; give their handles."""
    handles: list[Artist] = []
    for kind, (colour, width, dashes) in LANDMARKS.items():
        own = shapes.geometry[shapes["kind"] == kind].to_numpy()
        if len(own) and kind == "site":
            dots: dict[str, Any] = {
                "markeredgecolor": "black",
                "markeredgewidth": 0.6,
                "scalex": False,
                "scaley": False,
            }
            handles += ax.plot(*shapely.get_coordinates(own).T, "o", color=colour, markersize=width, label=kind, **dots)
        elif len(own):
            corners, owners = shapely.get_coordinates(own, return_index=True)
            path = np.insert(corners, np.flatnonzero(np.diff(owners)) + 1, np.nan, axis=0)  # far quicker than many
            look: dict[str, Any] = {"linestyle": (0, dashes) if dashes else "-", "scalex": False, "scaley": False}
            look["path_effects"] = [withStroke(linewidth=width + 0.8, foreground=(1, 1, 1, 0.6))]
            handles += ax.plot(*path.T, color=colour, linewidth=width, label=kind, **look)
    _name(shapes[shapes["name"] != ""], ax)
    return handles


def _name(shapes: "GeoDataFrame", ax: Axes) -> None:
    """Sites first, and then the longest lines. A name is left out if it would cover another, or cross the frame."""
    (west, east), (south, north) = ax.get_xlim(), ax.get_ylim()
    point = (
        max((east - west) / ax.figure.bbox.width, (north - south) / ax.figure.bbox.height) * ax.figure.dpi / 72 * 1.2
    )
    ranked = shapes.assign(size=np.where(shapes["kind"] == "site", np.inf, shapes.length))
    ranked = ranked.sort_values("size", ascending=False, kind="stable")
    ranked = ranked[(ranked["kind"] == "site") | ~ranked.duplicated(["kind", "name"])].head(10 * MOST_NAMES)
    frame, taken = shapely.box(west, south, east, north), list[Any]()
    for kind, name, shape in ranked[["kind", "name", "geometry"]].itertuples(index=False):
        if kind == "district":
            shape = shapely.multilinestrings(shapes.geometry[(shapes["kind"] == kind) & (shapes["name"] == name)])
        place = shape.centroid if kind in ("site", "district") else shape.interpolate(0.5, normalized=True)
        text = shorten(" ".join(name.split()), 32)
        half = point * sum(3.4 if letter > "\u2e80" else 2 for letter in text)
        x = float(np.clip(place.x, west + 1.01 * half, east - 1.01 * half))
        box = shapely.box(x - half, place.y - 2 * point, x + half, place.y + 11 * point)
        if len(taken) < MOST_NAMES and frame.contains(box) and not shapely.intersects(box, taken).any():
            taken.append(box)
            look: dict[str, Any] = {"ha": "center", "va": "bottom", "fontsize": 6.5, "in_layout": False}
            look |= {"path_effects": [withStroke(linewidth=2, foreground="white")], "textcoords": "offset points"}
            ax.annotate(text, (x, place.y), (0, 3), color="black" if kind == "site" else LANDMARKS[kind][0], **look)
