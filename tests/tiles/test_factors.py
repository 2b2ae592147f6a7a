"""The factors and the water surface of the simulated demo, whole and in tiles."""

import cloudpickle
import numpy as np
import pytest
import shapely
import xarray as xr
from geopandas import GeoDataFrame

import floodbook as fb
from floodbook.terrain import TERRAIN, WAYS

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")


@pytest.fixture(scope="module")
def dem():
    """With a hole, and with its lowest land under the sea."""
    heights = fb.read_dem(fb.demo_file("dem.tif"), cell_size=200)
    heights[60:75, 50:80] = np.nan
    return heights.copy(data=heights.to_numpy() - np.nanpercentile(heights, 3))


def maps(dem, kind):
    line = shapely.LineString(np.column_stack([dem.x[[5, 70, -9]], dem.y[[0, 90, -1]]]))
    drawn = GeoDataFrame(geometry=[line], crs=dem.rio.crs)
    return {
        "bare": {},
        "mapped": {"rivers": drawn, "water": (dem > 0) & (dem < 8), "area": dem > 0},
        "given": {"main_rivers": drawn, "sea_level": 0},
    }[kind]


@pytest.mark.parametrize("kind", ["bare", "mapped", "given"])
def test_no_factor_depends_on_the_tiles(dem, kind, tiled):
    def make():
        options = maps(dem, kind) | {"valley_cells": 2}
        factors = fb.terrain_factors(dem, [name for name in TERRAIN if name not in WAYS], **options)
        return factors.compute(), fb.main_rivers(dem, **options)

    whole, lines = make()
    with tiled(37):
        factors, found = make()
    xr.testing.assert_allclose(factors, whole, rtol=1e-5, atol=1e-4)
    assert found.equals(lines)


@pytest.mark.parametrize("record", ["extent", "presence"])
def test_no_water_level_depends_on_the_tiles(dem, record, tiled):
    flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem).assign_attrs(record=record)
    marks = xr.ones_like(dem).where((flood == 1) & (np.random.default_rng(0).random(dem.shape) < 0.01))

    def make():
        surface = fb.water_surface(dem, flood, depths=marks, valley_cells=2, **maps(dem, "mapped"))
        return surface.assign(higher=fb.raise_flood(surface, 2)).compute()

    whole = make()
    with tiled(37):
        surface = make()
    xr.testing.assert_allclose(surface, whole, rtol=1e-5, atol=1e-3)
    assert surface.attrs == pytest.approx(whole.attrs)


def test_factors_on_disk_can_be_sent_to_another_process(dem, tiled, monkeypatch):
    monkeypatch.setattr("floodbook.factors.area.LARGE_CELLS", 0)
    with tiled(64):
        factors = fb.terrain_factors(dem, ["slope", "hand", "river_height"], sea_level="none")
    xr.testing.assert_identical(cloudpickle.loads(cloudpickle.dumps(factors)).compute(), factors.compute())
