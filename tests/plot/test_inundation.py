import io

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rain_mm", [0.0, 200.0])
def test_a_flood_or_none_is_drawn_with_units(rain_mm):
    grid = Grid(CRS.from_epsg(32631), Affine(20, 0, 0, 0, -20, 0), 20, 30)
    dem = grid.raster(np.hypot(*np.mgrid[-10:10, -15:15]).astype(np.float32))
    gauge = {"x": 70, "y": -70, "width_m": 40, "observed": pd.Series({0.2: 1, 0.4: 2})}
    flood = fb.simulate_flood(dem, rain_mm, 1, gauges={"_mill $1": gauge})
    flows, depths = fb.plot.hydrographs(flood), fb.plot.depth_maps(flood, dem)
    for figure in (flows, depths, fb.plot.arrival_map(flood, dem).figure, fb.plot.water_balance(flood).figure):
        figure.savefig(io.BytesIO(), dpi=30)
        assert any("(" in axes.get_xlabel() + axes.get_ylabel() for axes in figure.axes)
    assert len(flows.legends[0].get_texts()) == 3
    if rain_mm:
        with Image.open(io.BytesIO(fb.plot.flood_animation(flood, dem))) as animation:
            assert animation.n_frames == len(flood.frames)


def test_each_multiplier_of_a_calibration_has_a_panel():
    runs = pd.DataFrame(
        {"run": [1, 2], "roughness": [1, 2], "losses": 1, "nse": [0.2, 0.6], "kge": 0.5, "chosen": [False, True]}
    )
    labels = [axes.get_xlabel() for axes in fb.plot.calibration_runs(runs).axes]
    assert labels == ["Multiplier of roughness", "Multiplier of losses"]
