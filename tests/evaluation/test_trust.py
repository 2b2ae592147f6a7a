import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 2, 6)
NONE = np.nan


def row(*values, **attrs):
    return GRID.raster(np.float32([values] * 2), attrs=attrs)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (row(1, NONE, 0, NONE, 1, 1), [1, 2, 3, 4]),
        (row(1, NONE, NONE, NONE, 1, 1, record="points"), [1, 1, 3, 3]),
        (True, [1, 1, 3, 3]),
        (False, [2, 2, 4, 4]),
    ],
)
def test_each_reason_has_its_code_and_water_has_none(record, expected):
    trust = fb.trust_map(row(5, 1, 2, 3, 6, NONE), row(1, 1, 0, 0, 0, 0), record)
    np.testing.assert_array_equal(trust[0], [*expected, NONE, NONE])
