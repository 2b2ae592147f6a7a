"""The small map that shows where on Earth, or in the user's region, an area lies."""

from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from pyproj import Proj

from floodbook.grid import Grid
from floodbook.io.coasts import is_land
from floodbook.messages import FloodbookError, note
from floodbook.plot.graticule import to_degrees

SEA, LAND, MARK = (214, 230, 242), (190, 186, 176), "#D55E00"
REACHES_M = 7e5, 1.2e6, 2e6, 3e6, 4.4e6
"""From the area to the inset's edge. The first is taken that shows enough coast to know the place by."""


def draw_location(axes: Axes, grid: Grid, region: Any = True) -> None:
    """Mark the grid among the world's coasts, or among the polygons of a file or a GeoDataFrame."""
    degrees, (west, south, east, north) = to_degrees(grid.crs.to_wkt()), grid.bounds
    longitude, latitude = degrees.transform((west + east) / 2, (south + north) / 2)
    local = Proj(proj="laea", lon_0=longitude, lat_0=latitude, R=6_371_000)
    outline = np.column_stack(local(*degrees.transform([west, east, east, west], [south, south, north, north])))
    (x, y), reach = (_world if region is True else _region)(axes, local, outline, region)
    if np.abs(outline).max() > reach / 20:
        axes.fill(*outline.T, facecolor="none", edgecolor=MARK, linewidth=1, zorder=3)
    else:
        axes.plot(0, 0, "s", color=MARK, markersize=4.5, markeredgecolor="white", markeredgewidth=0.6)
    axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), xticks=[], yticks=[], label="location")
    axes.spines[:].set(visible=True, linewidth=0.5)


def _world(axes: Axes, local: Proj, outline: np.ndarray, _: Any) -> tuple[Any, float]:
    def land(reach: float, cells: int) -> np.ndarray:
        steps = np.linspace(-reach, reach, cells)
        return is_land(*local(*np.meshgrid(steps, -steps), inverse=True))

    fitting = (reach for reach in REACHES_M if reach > 2 * np.abs(outline).max() and 0.1 < land(reach, 30).mean() < 0.7)
    reach = next(fitting, REACHES_M[-1])
    image = np.array([SEA, LAND], np.uint8)[land(reach, 300).astype(int)]
    axes.imshow(image, extent=(-reach, reach, -reach, reach), interpolation="bilinear")
    return (0, 0), reach


def _region(axes: Axes, local: Proj, outline: np.ndarray, region: Any) -> tuple[Any, float]:
    from floodbook.io.files import file_name
    from floodbook.io.sources import Source, reading
    from floodbook.io.vectors import read_features

    with reading(region, Source, {}) as source:
        parts = shapely.get_parts(read_features(source).to_crs(4326).geometry.to_numpy())
    polygons = parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]
    if not len(polygons):
        raise FloodbookError(f"The inset's region, {file_name(source)}, must hold polygons, such as a state's.")
    polygons = shapely.transform(shapely.segmentize(polygons, 0.5), local, interleaved=False)
    if not shapely.intersects(polygons, shapely.Polygon(outline)).any():
        note(f"The area lies outside {file_name(source)}, the region of the location inset. Check the CRS of both.")
    places = np.vstack([shapely.total_bounds(polygons).reshape(2, 2), outline])
    reach = 0.55 * np.ptp(places, axis=0).max()
    polygons = shapely.simplify(polygons[np.argsort(-shapely.area(polygons))], reach / 400)  # enclaves lie on top
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_exterior_ring(polygons)]
    axes.add_collection(PolyCollection(rings, facecolors="0.88", edgecolors="0.4", linewidths=0.3))
    return (places.min(axis=0) + places.max(axis=0)) / 2, reach
