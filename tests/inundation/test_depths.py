import numpy as np
import pytest
import rasterio

from floodbook.inundation.depths import read_depths
from floodbook.messages import FloodbookError
from floodbook.workflow.study.schema import Depths


def test_depths_follow_their_tag_before_the_dems_unit(valley):
    dem, land = valley.landscape({}).study.dem, np.ones(valley.grid.shape, bool)
    metres = np.maximum(50 - valley.ground, 0)
    source = Depths(path=valley.raster("depth.tif", metres * 100))
    with pytest.raises(FloodbookError, match="`units: cm`"):
        read_depths(source, dem, valley.grid, land)
    with rasterio.open(source.path, "r+") as file:
        file.units = ["cm"]
    np.testing.assert_allclose(read_depths(source, dem, valley.grid, land), metres, atol=1e-5)
    feet = Depths(path=valley.raster("feet.tif", metres / 0.3048))
    in_feet = dem.model_copy(update={"units": "ft"})
    np.testing.assert_allclose(read_depths(feet, in_feet, valley.grid, land), metres, atol=1e-5)
