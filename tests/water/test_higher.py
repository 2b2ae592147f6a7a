"""Higher floods and return periods, on valleys whose answers are known."""

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.messages import collected
from floodbook.water.amounts import by_years

BANK = np.arange(0.05, 10, 0.1)
LEVEE = np.array([0, 0, 3, 0.5, 0.5, 6, 0, 9, np.nan])


def surface(ground, level, wet=None, rows=3):
    """A valley's side with the river in the first column. By default, the flood stops at the first dry cell."""
    freeboard = np.float32(ground - level)
    wet = np.logical_and.accumulate(freeboard < 0) if wet is None else wet
    grid = Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), rows, len(ground))
    layers = {"freeboard": freeboard, "recorded_depth": -freeboard * wet}
    return xr.Dataset({name: grid.raster(np.tile(row, (rows, 1))) for name, row in layers.items()})


@pytest.mark.parametrize(
    ("rise", "depths"),
    [
        (0, [1, 1, 0, 0, 0, 0, 0, 0]),
        (1.5, [2.5, 2.5, 0, 0, 0, 0, 0, 0]),
        (2.5, [3.5, 3.5, 0.5, 3, 3, 0, 0, 0]),
        (6, [7, 7, 4, 6.5, 6.5, 1, 7, 0]),
    ],
)
def test_a_levee_and_a_hollow_stay_dry_until_they_are_overtopped(rise, depths):
    depth = fb.raise_flood(surface(LEVEE, 1), rise)
    assert depth[1].values == pytest.approx([*depths, np.nan], nan_ok=True)
    assert (depth.name, depth.dtype, depth.units) == (f"depth_rise_{rise}", np.float32, "m")


def test_a_wall_that_the_dem_misses_holds_for_a_small_rise_only():
    walled = surface(np.array([0, 1.8, 0, 9]), 2, wet=np.array([1, 0, 0, 0]))
    assert [int((fb.raise_flood(walled, rise)[0] > 0).sum()) for rise in (0.1, 0.3, 0.5)] == [1, 2, 3]


def test_lazy_surfaces_give_the_same_maps_lazily():
    ground = np.linspace(0, 9, 1200) + np.sin(np.arange(1200) / 9)
    small, large = surface(ground, 1.5, rows=520), surface(ground, 7, rows=520)
    for make in (lambda one, _: fb.raise_flood(one, 5)), (lambda one, two: fb.annual_probability({5: one, 50: two})):
        lazy = make(small.chunk(300), large)
        assert lazy.chunks and lazy[-1, 600] > 0 and lazy.compute().identical(make(small, large))


@pytest.mark.parametrize("rise", [-1, np.nan, np.inf, 50, "1", [1, 2], True, None])
def test_an_impossible_rise_is_refused(rise):
    with pytest.raises(fb.FloodbookError, match="A rise"):
        fb.raise_flood(surface(BANK, 1), rise)


def test_an_outline_is_not_taken_for_a_surface():
    with pytest.raises(fb.FloodbookError, match="water_surface"):
        fb.raise_flood(surface(BANK, 1).recorded_depth > 0, 1)


def test_levels_rise_with_the_logarithm_of_the_return_period_and_stop_at_the_rarest():
    chance = fb.annual_probability({1000: surface(BANK, 8), "10": surface(BANK, 2), 100: surface(BANK, 3)})
    expected = 10 ** -np.interp(BANK, [2, 3, 8], [1, 2, 3], right=np.nan)
    assert chance[0].values == pytest.approx(expected, rel=1e-5, nan_ok=True)
    assert chance.return_periods == [10, 100, 1000]


def test_land_behind_a_levee_lies_between_the_floods_that_it_was_dry_and_wet_in():
    chance = fb.annual_probability({10: surface(LEVEE, 1), 100: surface(LEVEE, 4)})[0].values
    assert ((chance[2:5] > 0.01) & (chance[2:5] < 0.1)).all() and np.isnan(chance[5:]).all()


def test_a_small_crossing_keeps_the_higher_probability():
    holed = surface(BANK, 8, wet=(BANK < 8) & (BANK > 0.3))
    with collected() as notes:
        chance = fb.annual_probability({10: surface(BANK, 6), 100: holed})
    assert chance[0, 0] == np.float32(0.1) and "5% of the 10-year flood is dry" in notes[0]


def test_floods_in_the_wrong_order_are_refused_and_twins_noted():
    with pytest.raises(fb.FloodbookError, match="smaller of the two"):
        fb.annual_probability({10: surface(BANK, 6), 100: surface(BANK, 5.7)})
    with collected() as notes:
        fb.annual_probability({10: surface(BANK, 6), 100: surface(BANK, 6)})
    assert "no more land" in notes[0]


@pytest.mark.parametrize(
    "key", [100, 100.0, np.int64(100), "100", "100-year", "100 years", "100yr", "RP100", "1 in 100"]
)
def test_years_are_read_as_people_write_them(key):
    assert by_years({key: "rare", 1.5: "common"}) == {1.5: "common", 100: "rare"}


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (0.01, "write 100"),
        (1, "over 1 year"),
        (-5, "over 1 year"),
        (1e9, "at most"),
        ("1%", "plain number"),
        ("2,333", "plain number"),
        (np.nan, "plain number"),
        ("10-year", "twice"),
        (10, "two or more"),
    ],
)
def test_other_keys_are_refused(key, message):
    with pytest.raises(fb.FloodbookError, match=message):
        by_years({10: "one", key: "other"})
