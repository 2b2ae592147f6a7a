import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.evaluation.overlays import rating_table
from floodbook.grid import Grid
from floodbook.messages import FloodbookError

RATINGS = {"slope": {"breaks": [2, 50], "ranks": [5, 1, 1]}, "cover": {"ranks": {7: 5, 8: 1}}}
CELLS = pd.DataFrame({"slope": [1.0, 1, 9, 9], "cover": [7.0, 8, 7, 8]})
MODEL = fb.AHP(weights={"slope": 70, "cover": 30}, ratings=RATINGS)


def rasters(**values):
    grid = Grid(CRS.from_epsg(32617), Affine(100, 0, 500_000, 0, -100, 4_000_000), 2, 3)
    return xr.Dataset({name: grid.raster(np.float32(own).reshape(2, 3), name) for name, own in values.items()})


def test_sensitivity_against_a_hand_calculation():
    """The scores are 1, w, 1 - w and 0 for slope's weight w: classes 5, 4, 2 and 1 at first."""
    table = fb.weight_sensitivity(MODEL.fit(CELLS), CELLS, [-1, -0.1, 0.5]).query("factor == 'slope'")
    expected = [[0, 0.5, 0.5, 0.25, 0.35], [0.63, 0, 0.5, 0, 0.035], [1, 0.5, 0.5, 0, 0.15]]
    np.testing.assert_allclose(table.iloc[:, 2:], expected, atol=1e-6)
    bars = fb.plot.sensitivity_plot(table).patches
    assert [bar.get_width() for bar in bars] == [-0.5, 0, 0.5]


def test_every_cell_of_the_area_is_counted_with_its_gaps():
    factors = rasters(elevation=[1, 1, 1, 1, 1, np.nan], slope=[1, 2, 9, 9, np.nan, 1], cover=[7, 7, 7, 7, 8, 8])
    table = rating_table(MODEL.fit(CELLS), factors)
    assert table["class"].tolist() == ["< 2", "2 to < 50", "≥ 50", "No value", "7", "8"]
    np.testing.assert_allclose(table.area_km2, [0.01, 0.03, 0, 0.01, 0.04, 0.01])
    np.testing.assert_allclose(table.low, [np.nan, 2, 50, np.nan, 7, 8])
    assert table["rank"].tolist() == [5, 1, 1, 3, 5, 1]


def test_a_class_too_rare_for_the_sample_still_needs_a_rank():
    with pytest.raises(FloodbookError, match="cover has classes with no rank: 9"):
        rating_table(MODEL.fit(CELLS), rasters(slope=[1] * 6, cover=[7, 7, 7, 8, 8, 9]))
