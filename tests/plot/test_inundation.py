import io

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

from floodbook.grid import Grid
from floodbook.inundation.problem import Problem, Rain
from floodbook.inundation.solver import solve
from floodbook.plot import inundation
from floodbook.plot.maps import Basemap

BOUNDS = np.array([0.15, 0.5, 1, 2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rain_mm", [0.0, 200.0])
def test_a_flood_or_none_is_drawn_with_units(rain_mm, tmp_path):
    ground = np.hypot(*np.mgrid[-10:10, -15:15]).astype(np.float32)
    basemap = Basemap(Grid(CRS.from_epsg(32631), Affine(20, 0, 0, 0, -20, 0), 20, 30), ground)
    rain, gauges = Rain(np.array([0, 1.0]), np.array([rain_mm])), {"_mill $1": np.s_[2:5, 2:5]}
    flood = solve(Problem(ground, 20, 1, 0.05, rain, gauges=gauges))
    flows = inundation.hydrographs(flood, {"_mill $1": (np.array([0.2, 0.4]), np.array([1, 2]))})
    maps = inundation.depth_maps(basemap, flood, BOUNDS), inundation.arrival_map(basemap, flood)
    for figure in (flows, *maps, inundation.water_balance(flood)):
        figure.savefig(io.BytesIO(), dpi=30)
        assert any("(" in axes.get_xlabel() + axes.get_ylabel() for axes in figure.axes)
    assert len(flows.legends[0].get_texts()) == 3
    if rain_mm:
        inundation.write_animation(tmp_path / "flood.gif", basemap, flood, BOUNDS)
        with Image.open(tmp_path / "flood.gif") as animation:
            assert animation.n_frames == len(flood.frames)


def test_each_multiplier_of_a_calibration_has_a_panel():
    trials = pd.DataFrame(
        {"run": [1, 2], "roughness": [1, 2], "losses": 1, "nse": [0.2, 0.6], "kge": 0.5, "chosen": [False, True]}
    )
    labels = [axes.get_xlabel() for axes in inundation.calibration_trials(trials).axes]
    assert labels == ["Multiplier of roughness", "Multiplier of losses"]
