import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from floodbook.evaluation.depths import depth_agreement, depth_bounds, depth_class_areas
from floodbook.grid import Grid
from floodbook.messages import FloodbookError

GRID = Grid(CRS.from_epsg(32631), Affine(100, 0, 500_000, 0, -100, 5_000_000), 10, 10)


def stripes(*values):
    return GRID.raster(np.tile(np.float32(values), (10, 1)))


DEPTH = stripes(3, 1.5, 0.7, 0.3, 0.1, 0, 0, 0, 0, 0)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_map_is_scored_at_its_cutoff_on_the_cells_that_both_cover(lazy):
    scores = stripes(0.1, 0.9, 0.9, 0.6, 0.6, 0.7, 0.1, 0.1, 0.1, 0.1)
    scores[0] = np.nan
    row = depth_agreement({"mine": scores.chunk(512) if lazy else scores}, {"mine": 0.6}, DEPTH).iloc[0]
    assert list(row[["hits", "misses", "false_alarms", "correct_negatives"]]) == [27, 9, 18, 36]
    assert list(row[["csi", "hit_rate", "false_alarm_ratio", "bias"]]) == pytest.approx([0.5, 0.75, 0.4, 1.25])


def test_a_map_of_another_grid_is_refused():
    with pytest.raises(FloodbookError, match="grid"):
        depth_agreement({"mine": DEPTH.assign_coords(x=DEPTH.x + 100)}, {"mine": 0.5}, DEPTH)


def test_class_areas_stand_side_by_side_where_there_are_depths():
    classes, depth = stripes(5, 5, *[2] * 8), DEPTH.where(DEPTH.x < DEPTH.x[-1])
    areas = depth_class_areas({"mine": classes}, depth, depth_bounds())
    assert list(areas["area_km2"]) == pytest.approx([0, 0.7, 0, 0, 0.2, 0.5, 0.1, 0.1, 0.1, 0.1])


def test_the_maps_permanent_water_is_no_class_of_depth():
    areas = depth_class_areas({"mine": stripes(*[2] * 8, 6, 6)}, DEPTH, depth_bounds())
    assert areas.query("name == 'permanent water'").share.tolist() == pytest.approx([0.2, 0.2])


def test_depth_classes_start_at_the_depth_of_a_flood():
    assert list(depth_bounds()) == [0.15, 0.5, 1, 2]
    assert list(depth_bounds(1)) == [1, 2, 4, 8]
