"""Where on Earth the land is.

`land.png` is Natural Earth's 1:10m land (version 4.1.0, public domain, naturalearthdata.com), rasterised to cells of
0.05° from 180°W and 90°N. It has coasts and no borders.
"""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image


def is_land(longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """Whether each place is on land, to about 5 km."""
    rows = np.clip((90 - latitudes) * 20, 0, 3599).astype(int)
    columns = ((longitudes + 180) * 20).astype(int) % 7200
    return (_land()[rows, columns // 8] >> (7 - columns % 8) & 1).astype(bool)


@cache
def _land() -> np.ndarray:
    with Image.open(Path(__file__).with_name("land.png")) as image:
        return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, -1)  # eight cells to a byte
