"""Everything that needs pysheds."""

import warnings

import numpy as np
import pytest
from affine import Affine

from floodbook._kernels.drainage import OUTLET
from floodbook.factors.makers import ESRI_CODES
from floodbook.factors.routing import draining_surface, route, spread_upslope


def test_d8_equals_pysheds_on_ground_without_pits_or_flats(hills):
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
def test_a_cone_spreads_flow_more_evenly_than_d8(ground, method):
    radius = np.hypot(*(np.indices((61, 61)) - 30))
    dem, ring = np.float32(100 - radius), np.abs(radius - 24) < 1
    spread, single = (ground.read(ground.landscape(dem, routing=way), "upslope_area")[ring] for way in (method, "d8"))
    assert spread.std() / spread.mean() < 0.7 * single.std() / single.mean()
