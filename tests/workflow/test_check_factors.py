import numpy as np
import pandas as pd
import pytest

from floodbook.workflow.check import factor_problems

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


def problems(ground, step=1, **settings):
    landscape = ground.landscape(**settings)
    return factor_problems(landscape.study, landscape.grid.coarser(step))


@pytest.mark.parametrize("step", [1, 3])
def test_a_sound_study_has_none(ground, step):
    cover = {"path": ground.raster("cover", np.full((80, 61), 41, np.uint8)), "legend": "nlcd"}
    outlet = dict(zip("xy", ground.place(30, 70), strict=True))
    settings = {"land_cover": cover, "storm_mm": 80, "outlet": outlet, "factors": ["slope", "effective_precipitation"]}
    assert problems(ground, step, **settings) == []


def test_every_problem_is_listed_once(ground):
    ones, (x, y) = np.ones((80, 61), np.float32), ground.place(np.array([10, 40]), 5)
    stations = ground.table("stations", pd.DataFrame({"x": x, "y": y, "temperature": [281, 283]}))
    found = problems(
        ground,
        land_cover=ground.raster("cover", np.full((80, 61), 7, np.uint8)),
        curve_numbers=ground.table("numbers", pd.DataFrame([[1, 30, 55, 70, 77]], columns=["code", *"ABCD"])),
        layers={"storm": ground.raster("storm", ones / 10)},
        storm_mm="storm",
        stations={"path": stations, "crs": ground.crs, "fields": ["temperature"]},
        roads=ground.raster("roads", np.zeros((80, 61), np.uint8)),
        precomputed={"upslope_area": ground.raster("cells", ones * 50)},
        outlet={"x": 0, "y": 0},
        factors=["effective_precipitation", "temperature", "distance_to_road"],
    )
    said = ["off the DEM", "`unit: m`", "land-cover codes 7", "283", "roads.tif", "cells or m2"]
    assert sorted(sum(part in problem for problem in found) for part in said) == [1] * len(found) == [1] * len(said)
