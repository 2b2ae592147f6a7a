"""Factors of a cell and its eight neighbours, and the wetness indices."""

from collections.abc import Callable

import numpy as np
from rasterio.windows import Window

from floodbook._kernels.flow import COLUMN_STEPS, ROW_STEPS
from floodbook.tiles.cells import Cells

FLAT = -1
SUN_AZIMUTH, SUN_ALTITUDE = 315, 45
OF_NEIGHBOURS = (
    "slope",
    "aspect",
    "curvature",
    "plan_curvature",
    "profile_curvature",
    "roughness",
    "tri",
    "tpi",
    "hillshade",
)
"""The factors that are methods of `Patch`."""

LEAST_GRADIENT = 0.001
LEAST_HAND = 0.1
GFI_SCALE, GFI_POWER = 0.1035, 0.4057


class Patch:
    """The heights around each cell of a window of a DEM in metres. Every method returns one float32 factor."""

    def __init__(self, dem: Cells, window: Window, cell_size: float) -> None:
        (top, bottom), (left, right) = window.toranges()
        rows, columns = dem.shape
        heights = dem[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        beyond = (int(top == 0), int(bottom == rows)), (int(left == 0), int(right == columns))
        heights = np.pad(heights, beyond, "reflect", reflect_type="odd")  # the surface goes straight on past the edge
        self._heights, self._size = heights, cell_size
        self._gaps = bool(np.isnan(heights).any())
        self._corners = [(-row, -column) for row in (0, 1) for column in (0, 1) if beyond[0][row] and beyond[1][column]]

    def gradient(self) -> np.ndarray:
        """The tangent of the slope."""
        east, north = self._horn()
        return np.sqrt(east * east + north * north)

    def slope(self) -> np.ndarray:
        """Degrees."""
        return np.degrees(np.arctan(self.gradient()))

    def aspect(self) -> np.ndarray:
        """The way the slope faces, in degrees clockwise from north; -1 where it is flat."""
        east, north = self._horn()
        bearing = np.degrees(np.arctan2(east, north)) + 180
        return np.where((east == 0) & (north == 0), FLAT, np.where(bearing >= 360, 0, bearing))

    def hillshade(self) -> np.ndarray:
        """Brightness from 1 to 255 under a sun in the north-west."""
        east, north = self._horn()
        azimuth, altitude = np.radians([SUN_AZIMUTH, SUN_ALTITUDE], dtype=np.float32)
        light = np.sin(altitude) - np.cos(altitude) * (east * np.sin(azimuth) + north * np.cos(azimuth))
        return 1 + 254 * np.maximum(light / np.sqrt(1 + east * east + north * north), 0)

    def roughness(self) -> np.ndarray:
        """The range of the nine heights."""
        rises = self._planar_rises()
        return rises.max(axis=0, initial=0) - rises.min(axis=0, initial=0)

    def tri(self) -> np.ndarray:
        """The mean absolute difference from the neighbours (Wilson et al. 2007)."""
        return np.abs(self._planar_rises()).mean(axis=0)

    def tpi(self) -> np.ndarray:
        """Height above the neighbours' mean."""
        return -self._planar_rises().mean(axis=0)

    def curvature(self) -> np.ndarray:
        """Per 100 m and positive where convex, as are the next two (Zevenbergen and Thorne 1987)."""
        return self._planar_rises()[::2].sum(axis=0) * (-100 / self._size**2)

    def profile_curvature(self) -> np.ndarray:
        """Curvature down the slope."""
        return self._curvature_along(lambda east, north: (east, north))

    def plan_curvature(self) -> np.ndarray:
        """Curvature across the slope."""
        return self._curvature_along(lambda east, north: (north, -east))

    def _curvature_along(self, turn: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        north, north_east, east, south_east, south, south_west, west, north_west = self._planar_rises()
        x, y = turn(east - west, north - south)
        twist = (north_east + south_west - north_west - south_east) / 2
        bend, length = (east + west) * x * x + (north + south) * y * y + twist * x * y, x * x + y * y
        return np.divide(bend, length, out=np.zeros_like(bend), where=length > 0) * (-100 / self._size**2)

    def _rises(self) -> np.ndarray:
        """How far each neighbour lies above the cell, clockwise from north."""
        rows, columns = self._heights.shape[0] - 2, self._heights.shape[1] - 2
        rises = np.empty((8, rows, columns), np.float32)
        for rise, row, column in zip(rises, ROW_STEPS + 1, COLUMN_STEPS + 1, strict=True):
            np.subtract(self._heights[row : row + rows, column : column + columns], self._heights[1:-1, 1:-1], out=rise)
        return rises

    def _planar_rises(self) -> np.ndarray:
        """Rises with missing neighbours on the local plane, so that the shore of nodata is not a crease."""
        rises = self._rises()
        if self._gaps:
            for way in (0, 2, 4, 6):
                gaps = np.isnan(rises[way])
                rises[way][gaps] = np.nan_to_num(-rises[way - 4][gaps])
            for way in (1, 3, 5, 7):
                np.copyto(rises[way], rises[way - 1] + rises[way - 7], where=np.isnan(rises[way]))
        return rises

    def _horn(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient to the east and north (Horn 1981), with the rim as `gdaldem -compute_edges` treats it."""
        rises = self._rises()
        if self._gaps:
            rises[np.isnan(rises)] = 0
        for row, column in self._corners:
            outer = [1, 2, 3] if column else [7, 6, 5]
            rises[outer, row, column] = rises[0, row, column], 0, rises[4, row, column]
        north, north_east, east, south_east, south, south_west, west, north_west = rises
        rising, falling, scale = north_east - south_west, south_east - north_west, 1 / (8 * self._size)
        return (rising + falling + 2 * (east - west)) * scale, (rising - falling + 2 * (north - south)) * scale


def twi(specific_area: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """ln(a / tan β), with a the upslope area per metre of contour, in metres (Beven and Kirkby 1979)."""
    return np.log(specific_area / np.maximum(gradient, LEAST_GRADIENT))


def spi(specific_area: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """a tan β, in metres (Moore, Grayson and Ladson 1991)."""
    return specific_area * np.maximum(gradient, LEAST_GRADIENT)


def log_spi(specific_area: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The natural logarithm of SPI."""
    return np.log(spi(specific_area, gradient))


def gfi(stream_area_km2: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """The logarithm of the stream's likely flood depth over the height above it (Samela, Troy and Manfreda 2017)."""
    return np.log(GFI_SCALE * stream_area_km2**GFI_POWER / np.maximum(hand, LEAST_HAND))
