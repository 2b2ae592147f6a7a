"""A factor cut into classes, and the quick look-up of each cell's class."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from floodbook.breaks import classify
from floodbook.catalogue import Factor

COMPASS = ["Flat", "North", "Northeast", "East", "Southeast", "South", "Southwest", "West", "Northwest"]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Ranges of a continuous factor. A missing value takes the class of the median."""

    bounds: np.ndarray
    median: float

    @property
    def labels(self) -> list[str]:
        """Each class's range, with as many digits as tell the bounds apart."""
        if not len(self.bounds):
            return ["All"]
        for digits in range(3, 10):
            ends = [np.format_float_positional(bound, digits, fractional=False, trim="-") for bound in self.bounds]
            if len(set(ends)) == len(set(self.bounds)):
                break
        return [f"≤ {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}"]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        return classify(np.where(np.isfinite(values), values, np.float32(self.median)), self.bounds) - np.uint8(1)


@dataclass(frozen=True, eq=False)
class Codes:
    """The classes of a class factor. A missing or unlisted code has the index after the last."""

    codes: np.ndarray
    """In rising order."""
    labels: list[str]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        places = self.codes.searchsorted(values)
        return np.where(np.append(self.codes, np.float32("nan"))[places] == values, places, len(self.codes))


class Compass:
    """Flat land and eight directions. A missing direction has the index after the last."""

    labels = COMPASS

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, from 0."""
        places = np.full(256, len(COMPASS), np.uint8)
        places[1:11] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 1]  # north lies at both ends of the scale
        return places[classify(values, [-1e-6, *np.arange(22.5, 360, 45)])]


Bins = Intervals | Codes | Compass


def known(values: np.ndarray) -> np.ndarray:
    """The values that are not missing, or a single zero where all are."""
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1, np.float32)


def codes(factor: Factor, values: np.ndarray) -> Codes:
    """A class for each code among these values."""
    found = np.unique(values[np.isfinite(values)])
    return Codes(found, [factor.class_name(code) for code in found])
