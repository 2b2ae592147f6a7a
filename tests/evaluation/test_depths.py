from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.evaluation.depths import depth_bounds, reference_flood, shared_origin
from floodbook.factors.landscape import Landscape
from floodbook.grid import Grid
from floodbook.io.geotiff import NO_CLASS, write_raster
from floodbook.messages import FloodbookWarning
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import Inundation

GRID = Grid(CRS.from_epsg(32631), Affine(100, 0, 500_000, 0, -100, 5_000_000), 10, 10)
DEPTH = np.tile(np.float32([3, 1.5, 0.7, 0.3, 0.1, 0, 0, 0, 0, 0]), (10, 1))


@pytest.fixture
def raster(tmp_path):
    def write(name, values, grid=GRID):
        write_raster(tmp_path / name, values, grid)
        return tmp_path / name

    return write


def reference(raster, **settings):
    landscape = Landscape(Study(dem=raster("dem.tif", 50 - DEPTH), **settings))
    return reference_flood(landscape, SimpleNamespace(peak_depth=DEPTH))


def test_a_map_is_scored_at_its_cutoff_on_the_cells_that_both_cover(raster):
    scores = np.tile(np.float32([0.1, 0.9, 0.9, 0.6, 0.6, 0.7, 0.1, 0.1, 0.1, 0.1]), (10, 1))
    scores[0] = np.nan
    row = reference(raster).agreement({"mine": raster("map.tif", scores)}, {"mine": 0.6}).iloc[0]
    assert list(row[["hits", "misses", "false_alarms", "correct_negatives"]]) == [27, 9, 18, 36]
    assert list(row[["csi", "hit_rate", "false_alarm_ratio", "bias"]]) == pytest.approx([0.5, 0.75, 0.4, 1.25])


def test_class_areas_stand_side_by_side(raster):
    classes = np.where(DEPTH > 1, 5, 2).astype(np.uint8)
    areas = reference(raster).class_areas({"mine": raster("classes.tif", classes)}, GRID.cell_km2)
    assert list(areas["area_km2"]) == pytest.approx([0, 0.8, 0, 0, 0.2, 0.6, 0.1, 0.1, 0.1, 0.1])


def test_depth_classes_start_at_the_depth_of_a_flood():
    assert list(depth_bounds(Inundation())) == [0.15, 0.5, 1, 2]
    assert list(depth_bounds(Inundation(flooded_m=1))) == [1, 2, 4, 8]


def test_own_depths_in_feet_are_dry_on_nodata_and_unknown_beyond_their_frame(raster):
    feet = np.where(DEPTH > 0, DEPTH / 0.3048, np.nan)[:6]
    own = {"path": raster("own.tif", feet, GRID.part(Window(0, 0, 10, 6))), "units": "ft"}
    with pytest.warns(FloodbookWarning, match="40% of the area"):
        found = reference(raster, inundation={"depth": own})
    np.testing.assert_allclose(found.depth[:6], DEPTH[:6], rtol=1e-5)
    assert (found.classes[6:] == NO_CLASS).all()


@pytest.mark.parametrize(
    ("settings", "shared"),
    [
        ({"inventory": "flood.tif"}, False),
        ({"inventory": "simulation"}, True),
        ({"inventory": {"path": "flood.tif", "simulated": True}}, True),
        ({"inventory": "flood.tif", "factors": ["slope", "simulated_depth"]}, True),
        ({"inventory": "flood.tif", "inundation": {"calibration": {}}}, True),
        ({"inventory": "flood.tif", "inundation": {"depth": "flood.tif"}}, True),
        ({"inventory": "simulation", "inundation": {"depth": "hec_ras.tif"}}, False),
    ],
)
def test_agreement_with_what_trained_the_maps_is_recognised(settings, shared):
    assert bool(shared_origin(Study(dem="dem.tif", **settings))) == shared


def test_such_agreement_is_noted_and_captioned(raster):
    with pytest.warns(FloodbookWarning, match="not validation"):
        assert "not validation" in reference(raster, inventory="simulation").caveat
