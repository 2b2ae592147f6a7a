"""A box of longitudes and latitudes, which may cross the antimeridian."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

KM_PER_DEGREE = 111.2


class Box(NamedTuple):
    """Bounds in degrees. Across the antimeridian, `east` is over 180."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def of(cls, bounds: Sequence[float]) -> "Box":
        """The box of bounds as a user gives them, or a ValueError that says what is wrong.

        >>> Box.of([179.5, -17, -179.5, -16])
        Box(west=179.5, south=-17, east=180.5, north=-16)
        """
        order = "give west, south, east and north in degrees, such as 76.8, 8.4, 77.1, 8.7"
        if len(bounds) != 4 or not all(abs(value) <= most for value, most in zip(bounds, (360, 90) * 2, strict=True)):
            raise ValueError(f"{order}.")
        west, south, east, north = bounds
        width = (east - west) % 360
        if not (south < north and 0 < width < 180):
            wrong = "west is not west of east" if south < north else "south is not south of north"
            raise ValueError(f"{order}. Here {wrong}.")
        west -= 360 * math.floor((west + 180) / 360)
        return cls(west, south, round(west + width, 9), north)

    def widened(self, km: float) -> "Box":
        """The box with a margin, out to the next hundredth of a degree.

        >>> Box(10, 60, 11, 61).widened(3)
        Box(west=9.94, south=59.97, east=11.06, north=61.03)
        """
        tall = km / KM_PER_DEGREE
        wide = tall / math.cos(math.radians(min(max(-self.south, self.north), 85)))
        west, south = (math.floor(round(100 * edge, 6)) / 100 for edge in (self.west - wide, self.south - tall))
        east, north = (math.ceil(round(100 * edge, 6)) / 100 for edge in (self.east + wide, self.north + tall))
        return Box.of([west, max(south, -90), east, min(north, 90)])

    @property
    def middle(self) -> tuple[float, float]:
        """The longitude and latitude of the centre."""
        return ((self.west + self.east) / 2 + 180) % 360 - 180, (self.south + self.north) / 2

    @property
    def km(self) -> tuple[float, float]:
        """The width and the height."""
        across = (self.east - self.west) * math.cos(math.radians(self.middle[1]))
        return across * KM_PER_DEGREE, (self.north - self.south) * KM_PER_DEGREE

    def pieces(self) -> list["Box"]:
        """The box itself, or its part on each side of the antimeridian, within -180 to 180."""
        if self.east <= 180:
            return [self]
        return [self._replace(east=180), self._replace(west=-180, east=self.east - 360)]

    def squares(self, side: int) -> Iterator["Box"]:
        """The squares of a lattice of whole degrees that it overlaps.

        >>> [square[:2] for square in Box(179.5, -0.5, 180.5, 0).squares(1)]
        [(179, -1), (-180, -1)]
        """
        for piece in self.pieces():
            for column in range(math.floor(piece.west / side), math.ceil(piece.east / side)):
                for row in range(math.floor(piece.south / side), math.ceil(piece.north / side)):
                    yield Box(column * side, row * side, (column + 1) * side, (row + 1) * side)


def overlap(one: Sequence[float], other: Sequence[float]) -> tuple[float, ...] | None:
    """What two bounds in one CRS share, or None."""
    shared = (*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:]))
    return shared if shared[0] < shared[2] and shared[1] < shared[3] else None
