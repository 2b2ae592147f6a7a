import numpy as np
import pytest
from shapely import box

from floodbook.io.masks import burn
from floodbook.io.sources import Mask
from floodbook.messages import FloodbookError


def bands(*values):
    return np.tile(np.repeat(np.uint8(values), 50 // len(values)), (40, 1))


def test_occurrence_needs_values(raster, grid):
    occurrence = bands(0, 3, 98, 3, 255)
    path = raster(occurrence)
    with pytest.raises(FloodbookError, match=r"0, 3, 98, 255.*`values"):
        burn(Mask(path=path), grid)
    for values in ({"above": 75}, [98], 98):
        assert (burn(Mask(path=path, values=values), grid) == (occurrence == 98)).all()


@pytest.mark.parametrize("mark", [1, 255])
def test_one_value_beside_zero_needs_no_setting(raster, grid, mark):
    path = raster(bands(0, mark))
    assert burn(Mask(path=path), grid).sum() == burn(Mask(path=path, values={"above": 0}), grid).sum() == 1000


def test_shapes_have_no_values(shapes, grid):
    with pytest.raises(FloodbookError, match="`where`"):
        burn(Mask(path=shapes([box(0, 0, 5, 5)]), values=[1]), grid)
