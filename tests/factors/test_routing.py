import warnings

import numpy as np
import pytest
from affine import Affine

from floodbook._kernels.flow import OUTLET, OUTSIDE
from floodbook.factors.routing import (
    ESRI_CODES,
    accumulate,
    draining_surface,
    flow_distance,
    hand,
    route,
    shore,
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
    assert np.array_equal(np.sort(flow.order), np.flatnonzero(land))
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


def test_the_shore_of_a_block():
    assert shore(np.pad(np.ones((4, 5), bool), 1)).sum() == 14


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
