import warnings

import numpy as np
import pytest
from affine import Affine
from scipy import ndimage

from floodbook._kernels import flow as kernels
from floodbook._kernels.flow import OUTLET, OUTSIDE
from floodbook.factors.routing import (
    ESRI_CODES,
    accumulate,
    back_up,
    draining_surface,
    flow_distance,
    hand,
    pass_heights,
    route,
    spread_upslope,
    stream_value,
)


def path(flow, row, column):
    cells = [row * flow.directions.shape[1] + column]
    while flow.directions.flat[cells[-1]] != OUTLET:
        cells.append(cells[-1] + flow.steps[flow.directions.flat[cells[-1]]])
    return np.array(cells)


@pytest.mark.parametrize("seed", range(40))
def test_every_cell_of_any_land_drains_over_the_rim(seed):
    random = np.random.default_rng(seed)
    dem = np.float32(random.integers(-3, random.integers(-2, 30), random.integers(1, 50, 2)))
    dem[random.random(dem.shape) < random.choice([0, 0.05, 0.3])] = np.nan
    flow = route(dem, random.choice([2, 30]))
    outlets, land = flow.directions == OUTLET, flow.directions != OUTSIDE
    assert flow.upslope[outlets].sum() == np.isfinite(dem).sum()
    assert np.array_equal(accumulate(flow, np.isfinite(dem)), flow.upslope)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(land, 1), (3, 3))
    assert not around[outlets].all(axis=(1, 2)).any()
    assert np.array_equal(hand(flow, dem, flow.upslope > 20) >= 0, np.isfinite(dem))


def test_given_outlets_take_everything(hills):
    outlets = np.zeros(hills.shape, bool)
    outlets[0, 5] = True
    assert route(hills, 30, outlets).upslope[0, 5] == hills.size


def test_a_long_flat_channel_drains_to_its_low_end():
    dem = np.full((7, 1502), 20, np.float32)
    dem[1:6, :-1], dem[3, -1] = 10, 9
    assert route(dem, 30).upslope[3, -1] == dem.size


def test_a_wide_pit_spills_over_its_lowest_pass():
    row, column = np.indices((41, 41))
    dem = np.float32(np.hypot(row - 20, column - 20))
    dem[20, 33:] = 12.5
    assert route(dem, 30).upslope[20, -1] == dem.size


@pytest.mark.parametrize(("cell_size", "width"), [(30, 2), (5, 9)])
def test_a_stream_passes_an_embankment_that_is_higher_than_its_source(files, cell_size, width):
    dem = files.valley()
    dammed = dem.copy()
    dammed[20 : 20 + width] = np.maximum(dem[20 : 20 + width], 105)
    flow = route(dammed, cell_size)
    assert (path(flow, 0, 30) % 61 == 30).all()
    assert flow.upslope[-1, 30] == dem.size
    streams = flow.upslope > 50
    np.testing.assert_allclose(hand(flow, dammed, streams)[5:18], dem[5:18] - dem[5:18, 30:31], atol=1e-4)


def test_a_hole_neither_swallows_a_river_nor_becomes_one(files):
    dem = files.valley()
    dem[30:42, 25:36] = dem[10:14, 5:9] = np.nan
    flow = route(dem, 30)
    heights = hand(flow, dem, flow.upslope > 500)
    assert flow.upslope[-1, 30] == np.isfinite(dem).sum()
    assert np.array_equal(np.isnan(heights), np.isnan(dem))
    assert np.nanmin(heights[9:15, 4:10]) > 50
    assert heights[31:41, 24].min() > 15


def test_hand_distance_and_stream_values_in_a_valley(files):
    dem = files.valley()
    flow, (rows, columns) = route(dem, 30), np.indices(dem.shape)
    streams = columns == 30
    np.testing.assert_allclose(hand(flow, dem, streams), 3 * np.abs(columns - 30), atol=1e-4)
    np.testing.assert_allclose(flow_distance(flow, streams), 30 * np.abs(columns - 30))
    assert np.array_equal(stream_value(flow, streams, rows), rows)


def test_a_hillside_that_the_edge_cuts_off_is_measured_from_the_nearest_stream():
    dem = np.tile(np.float32([0, 10, 20, 30, 40, 50, 45, 42]), (6, 1))
    flow, streams = route(dem, 30), dem == 0
    assert np.array_equal(hand(flow, dem, streams), dem)
    assert flow_distance(flow, streams)[3, -2] == 30 + 7 * 30
    dem[:, -1] = -5
    assert hand(route(dem, 30), dem, streams)[3, -2] == 50


@pytest.mark.parametrize("seed", range(6))
def test_pass_heights_are_the_levels_at_which_water_first_joins_a_source(seed):
    random = np.random.default_rng(seed)
    heights, sources = np.float32(random.integers(0, 12, (25, 30))), random.random((25, 30)) < 0.004
    heights[:, 20] = np.nan
    expected = heights.copy()
    for level in range(11, -1, -1):
        expected[ndimage.binary_propagation(sources & (heights <= level), np.ones((3, 3)), heights <= level)] = level
    np.testing.assert_array_equal(pass_heights(heights, sources), expected)


def routed(dem, cell_size, outlets=None):
    flow = route(dem, cell_size, outlets)
    streams = flow.upslope > 8
    grids = hand(flow, dem, streams), flow_distance(flow, streams), back_up(flow, np.nan_to_num(dem))
    return [
        np.asarray(grid) for grid in (flow.directions, flow.upslope, *grids, pass_heights(dem, np.asarray(streams)))
    ]


@pytest.mark.parametrize("seed", range(30))
def test_no_result_depends_on_the_tiles(seed, tiled):
    """Rough or smooth land in whole metres, so full of flats, pits and ties, with holes and a ragged rim."""
    random = np.random.default_rng(seed)
    dem = np.float32(random.integers(-3, random.integers(-2, 30), random.integers(1, 70, 2)))
    if seed % 2:
        dem = np.round(ndimage.gaussian_filter(dem, random.choice([1, 3, 6])) * random.choice([0.5, 2, 10]))
    dem[random.random(dem.shape) < random.choice([0, 0.05, 0.3])] = np.nan
    given = dem, random.choice([5, 30]), None if seed % 3 else random.random(dem.shape) < 0.002
    whole = routed(*given)
    with tiled(random.choice([9, 16, 31]), on_disk=seed % 4 > 1, threads=1 + seed % 3):
        np.testing.assert_equal(routed(*given), whole)


def test_flats_drain_alike_past_two_to_the_32_cells():
    heights = np.pad(np.float32(np.random.default_rng(0).integers(0, 3, (40, 40))), 6, constant_values=np.nan)

    def drained(corner, width):
        directions, none = np.full(heights.shape, OUTSIDE, np.uint8), np.zeros(0, np.int64)
        kernels.descend(heights, directions, 1)
        flats = np.flatnonzero(directions == kernels.PIT).astype(np.int32)
        steps = kernels.neighbour_steps(heights.shape[1])
        kernels.drain_flats(heights.ravel(), directions.ravel(), steps, flats, corner, width, 4, False, none, none)
        return directions

    assert np.array_equal(drained(2**34, 200_000), drained(0, heights.shape[1]))


def winding_flat():
    """A level channel that winds to and fro through high ground, and is lower only at its end."""
    dem = np.full((81, 120), 20, np.float32)
    dem[1::8, 1:-1] = 10
    for turn, row in enumerate(range(1, 73, 8)):
        dem[row : row + 8, (-2, 1)[turn % 2]] = 10
    dem[73, 0] = 9
    return dem, (73, 0)


def wide_pit():
    dem = np.float32(np.hypot(*(np.indices((101, 101)) - 50)))
    dem[50, 90:] = 39.5
    return dem, (50, 100)


def river_through_a_hole_and_a_dam():
    rows, columns = np.indices((120, 101))
    dem = np.float32(100 - 0.3 * rows + 3 * np.abs(columns - 50))
    dem[35:60, 35:66], dem[95:97] = np.nan, np.maximum(dem[95:97], 105)
    return dem, (119, 50)


@pytest.mark.parametrize("land", [winding_flat, wide_pit, river_through_a_hole_and_a_dam])
def test_all_water_reaches_the_mouth_across_many_tiles(land, tiled):
    dem, mouth = land()
    whole = routed(dem, 30)
    with tiled(24):
        np.testing.assert_equal(routed(dem, 30), whole)
    assert whole[1][mouth] >= 0.9 * np.isfinite(dem).sum()


def test_d8_equals_pysheds_on_land_without_pits_or_flats(hills):
    surface = np.float32(hills + 10 * np.arange(len(hills))[:, None])
    with warnings.catch_warnings(action="ignore"):
        from pysheds.grid import Grid
        from pysheds.sview import Raster, ViewFinder

        view = ViewFinder(Affine.scale(30, -30), surface.shape, nodata=np.float64(np.nan))
        theirs = Grid(viewfinder=view).flowdir(Raster(surface.astype(float), view), nodata_out=np.int64(0))
    assert np.array_equal(ESRI_CODES[route(surface, 30).directions][1:], theirs[1:])


@pytest.mark.parametrize("method", ["dinf", "mfd"])
def test_spread_flow_loses_nothing_in_pits_flats_or_holes(hills, method):
    dem = np.round(hills)
    dem[40:45, 50:60] = dem[:10, :10] = np.nan
    outlets = np.zeros(dem.shape, bool)
    outlets[-1, 70] = True
    flow = route(dem, 30, outlets)
    assert draining_surface(flow, dem)[flow.directions == OUTLET] == np.nanmin(draining_surface(flow, dem))
    counts = spread_upslope(flow, dem, method)
    assert counts[-1, 70] == pytest.approx(np.isfinite(dem).sum(), rel=1e-4)
    assert counts[np.isfinite(dem)].min() >= 1


@pytest.mark.parametrize("method", ["dinf", "mfd"])
def test_a_cone_spreads_flow_more_evenly_than_d8(files, method):
    radius = np.hypot(*(np.indices((61, 61)) - 30))
    dem, ring = np.float32(100 - radius), np.abs(radius - 24) < 1
    spread, single = (files.read(files.study(dem, routing=way), "upslope_area")[ring] for way in (method, "d8"))
    assert spread.std() / spread.mean() < 0.7 * single.std() / single.mean()
