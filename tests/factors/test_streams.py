import numpy as np
import pytest
import shapely

from floodbook._kernels.flow import OUTLET
from floodbook.factors.distance import Features
from floodbook.factors.routing import route
from floodbook.factors.streams import Network, split_watersheds
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.steps.layers import study_dem

ACROSS = 30 * np.abs(np.arange(61) - 30)


def network(files, dem=None, rivers=None):
    dem = files.valley() if dem is None else dem
    grid = files.grid(dem.shape)
    return Network(
        dem, grid, route(dem, 30), rivers=rivers and Features("rivers", cells=read_mask(rivers, grid).values)
    )


def test_streams_start_at_the_threshold(files):
    study = files.study()
    first = int(1e6 / 900 / 61)
    assert np.array_equal(np.argwhere(network(files).mask), [(row, 30) for row in range(first, 80)])
    np.testing.assert_allclose(files.read(study, "distance_to_river")[50], ACROSS)
    np.testing.assert_allclose(files.read(study, "flow_distance")[50], ACROSS)
    area = 51 * 61 * 900 / 1e6
    assert files.read(study, "gfi")[50, 32] == pytest.approx(np.log(0.1035 * area**0.4057 / 6), abs=1e-4)
    assert files.read(study, "river_density")[50, [30, 0]] == pytest.approx([1000 / (35 * 30), 0], abs=1e-4)


def test_a_small_area_lowers_the_threshold(files):
    with pytest.warns(FloodbookWarning, match="a tenth"):
        assert network(files, files.valley(20, 21)).mask[2:, 10].all()


@pytest.mark.parametrize(
    ("setting", "shape"),
    [("rivers", shapely.LineString([(30, -50), (30, 150)])), ("water", shapely.box(27.6, -50, 32.4, 150))],
)
def test_a_river_from_outside_is_a_river_all_along(files, setting, shape):
    study = files.study(**{setting: files.shapes("river", [shape])})
    for name in "hand", "distance_to_river":
        assert files.read(study, name)[:, 30] == pytest.approx(0, abs=1e-6)
    gfi = files.read(study, "gfi")
    np.testing.assert_allclose(gfi[0], gfi[-1], atol=1e-3)


def test_a_tributary_that_rises_inside_keeps_its_own_area(files):
    rivers = [shapely.LineString([(30, -5), (30, 90)]), shapely.LineString([(10, 40), (30, 40)])]
    study = files.study(rivers=files.shapes("rivers", rivers))
    assert network(files, rivers=study.rivers).area_km2()[[40, 0], [15, 30]] == pytest.approx([1, 80 * 61 * 900 / 1e6])
    assert files.read(study, "river_density")[5, 30] == pytest.approx(1000 / (35 * 30), rel=0.03)


def test_rivers_as_a_raster(files):
    study = files.study(rivers=files.raster("rivers", np.tile(np.uint8(ACROSS == 0), (80, 1))))
    np.testing.assert_allclose(files.read(study, "distance_to_river")[0], ACROSS)
    assert files.read(study, "river_density")[40, 30] == pytest.approx(1000 / (35 * 30), abs=1e-4)


def test_a_map_that_lacks_the_main_river_is_reported(files):
    study = files.study(rivers=files.shapes("lake", [shapely.box(1, 1, 4, 4)]))
    with pytest.warns(FloodbookWarning, match="give it as `water`"):
        files.read(study, "distance_to_river")


def test_a_pond_on_a_hill_is_no_river(files):
    study = files.study(water=files.shapes("pond", [shapely.box(5, 40, 9, 44)]))
    assert files.read(study, "hand")[42, 7] == pytest.approx(69)


def test_a_mapped_river_goes_on_below_its_end(files):
    study = files.study(rivers=files.shapes("river", [shapely.LineString([(31, 5), (31, 40)])]))
    assert network(files, rivers=study.rivers).mask[40:, 30].all()


def test_the_banks_stand_in_for_a_river_that_the_dem_leaves_out(files):
    dem = files.valley()
    dem[:, 29:32] = np.nan
    study = files.study(dem, rivers=files.shapes("river", [shapely.box(28.6, -5, 31.4, 90)]))
    assert files.read(study, "hand")[:, 20] == pytest.approx(24, abs=1e-3)


def test_an_outlet_snaps_to_the_stream_and_bounds_the_area(files):
    x, y = files.place(32, 39)
    study = files.study(outlet={"x": x, "y": y, "snap_m": 60})
    with pytest.warns(FloodbookWarning, match="reaches the DEM's rim"):
        valid, slope = study_dem(study)[1], files.read(study, "slope")
    np.testing.assert_array_equal(np.isfinite(slope), valid)
    assert valid[:40].all()
    assert not valid[40:].any()


@pytest.mark.parametrize(("column", "message"), [(-20, "off the DEM"), (2, "Move it onto the stream")])
def test_a_misplaced_outlet_is_refused(files, column, message):
    x, y = files.place(column, 39)
    with pytest.raises(FloodbookError, match=message):
        study_dem(files.study(outlet={"x": x, "y": y}))


def test_two_valleys_part_at_their_divide(files):
    dem = np.hstack([files.valley(), files.valley(columns=51)[:, 1:] + 15])
    labels = split_watersheds(route(dem, 30), np.isfinite(dem), 2)
    assert (labels[:, :59] == 1).all()
    assert (labels[:, 62:] == 2).all()


@pytest.mark.parametrize("count", [1, 3, 6])
def test_water_crosses_between_watersheds_only_at_their_mouths(hills, count):
    hills[:8, :8] = np.nan
    flow = route(hills, 30)
    labels = split_watersheds(flow, np.isfinite(hills), count)
    sizes = np.bincount(labels.ravel())
    assert (len(sizes), sizes[0]) == (count + 1, 64)
    assert (np.diff(sizes[1:]) <= 0).all()
    assert sizes[-1] > sizes[1] / 5
    cells = np.flatnonzero(flow.directions < OUTLET)
    assert np.sum(labels.flat[cells] != labels.flat[cells + flow.steps[flow.directions.flat[cells]]]) <= count


def test_a_cell_on_a_mapped_line_keeps_its_distance_to_the_line(files):
    study = files.study(rivers=files.shapes("river", [shapely.LineString([(30.3, -5), (30.3, 90)])]))
    assert files.read(study, "distance_to_river")[40, 29:32] == pytest.approx([39, 9, 21], abs=1e-3)
