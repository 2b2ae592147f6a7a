import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from floodbook.io import units
from floodbook.io.layers import open_measurements, read_population
from floodbook.io.measurements import read_column
from floodbook.io.sources import Measurements, Table
from floodbook.messages import FloodbookError, FloodbookWarning, collected

ROWS, COLUMNS = np.indices((40, 50))
DISC = np.hypot(ROWS - 20, COLUMNS - 25) < 18
RAIN = np.float32(1200 + 240 * (ROWS * 50 + COLUMNS) / 1999)


def read(path, grid, quantity=units.ANY, valid=None, **settings):
    valid = np.ones(grid.shape, bool) if valid is None else valid
    return open_measurements(Measurements(path=path, **settings), quantity, grid, valid).overview


def column(values, quantity=units.ANY, unit="", **settings):
    with collected():
        return read_column(pd.Series(values, name="value"), Table(path="t.csv", **settings), quantity, unit).tolist()


def test_a_storm_in_metres_is_converted_or_questioned(raster, grid):
    metres = np.full(grid.shape, 0.1, np.float32)
    assert read(raster(metres, units=["m"]), grid, units.STORM) == pytest.approx(100)
    assert read(raster(metres), grid, units.STORM, units="m") == pytest.approx(100)
    with pytest.raises(FloodbookError, match=r"states no unit.*0\.1 is unlikely.*`units: m`"):
        read(raster(metres), grid, units.STORM)
    with pytest.raises(FloodbookError, match="'mm/hr'"):
        read(raster(metres, units=["mm/hr"]), grid, units.STORM)
    with pytest.raises(FloodbookError, match="runs from 0 to 5,000 mm"):
        read(raster(metres * 1000, units=["m"]), grid, units.STORM)


@pytest.mark.parametrize("quantity", [units.ANY, units.RAINFALL])
@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_zero_around_a_disc_needs_nodata_or_an_area(raster, grid, quantity, dtype):
    path, expected = raster((RAIN * DISC).astype(dtype)), np.where(DISC, RAIN.astype(dtype), np.nan)
    with pytest.raises(FloodbookError, match="`nodata: 0`"):
        read(path, grid, quantity)
    np.testing.assert_array_equal(read(path, grid, quantity, nodata=0), expected)
    assert (read(path, grid, quantity, nodata=-9999)[~DISC] == 0).all()
    with pytest.warns(FloodbookWarning, match="no data: 0"):
        np.testing.assert_array_equal(read(path, grid, quantity, np.hypot(ROWS - 20, COLUMNS - 25) < 19), expected)


def test_a_patch_of_zero_is_questioned_in_ndvi_though_values_lie_on_both_sides(raster, grid):
    with pytest.raises(FloodbookError, match="`nodata: 0`"):
        read(raster((RAIN - 1260) / 200 * DISC), grid, units.NDVI)


@pytest.mark.parametrize(
    "values",
    [
        np.maximum(RAIN - 1300, 0),  # a storm that fades out
        np.uint8(DISC),
        np.uint8(DISC * (ROWS * COLUMNS % 100)),  # sealed ground, in percent
        np.uint8(ROWS * COLUMNS % 256),
        np.uint8(np.minimum(COLUMNS * 6, 255)),  # saturated
        np.float32(30 * np.hypot(np.maximum(ROWS - 9, 0), np.maximum(COLUMNS - 9, 0))),  # distances
        np.int16(ROWS * 50 + COLUMNS - 1500),  # through -999, -888, -99 and 255
        np.uint16(ROWS * 50 + COLUMNS + 32000),
    ],
)
@pytest.mark.filterwarnings("error")
def test_true_zeros_and_values_that_look_like_codes_stay(raster, grid, values):
    np.testing.assert_array_equal(read(raster(values), grid), values)


@pytest.mark.parametrize(
    ("fill", "dtype", "top"),
    [(255, "uint8", 100), (255, "uint8", 200), (-128, "int8", 100), (-888, "int16", 3000), (9999, "float32", 100)],
)
def test_untagged_codes_are_missing(raster, grid, fill, dtype, top):
    values = np.where(DISC, (ROWS * 50 + COLUMNS) % top, fill).astype(dtype)
    with pytest.warns(FloodbookWarning, match=f"no data: {fill}"):
        np.testing.assert_array_equal(read(raster(values), grid), np.where(DISC, values, np.nan))


def test_nothing_but_0_and_255_is_questioned(raster, grid):
    path = raster(np.uint8(DISC * 255))
    with pytest.raises(FloodbookError, match="`nodata: -9999`"):
        read(path, grid)
    np.testing.assert_array_equal(read(path, grid, nodata=-9999), DISC * 255)


def test_a_second_code_beside_a_tagged_one_is_questioned(raster, grid):
    path = raster(np.where(DISC, COLUMNS, 255).astype("uint8"), nodata=0)
    with pytest.raises(FloodbookError, match="`nodata: 255`"):
        read(path, grid)
    assert np.nanmax(read(path, grid, nodata=255)) < 50


def test_ndvi_must_be_scaled_but_may_have_strays(raster, grid):
    ndvi = (RAIN - 1190) / 300
    with pytest.raises(FloodbookError, match=r"`units: 0\.0001`"):
        read(raster(np.int16(ndvi * 1e4)), grid, units.NDVI)
    np.testing.assert_allclose(read(raster(np.int16(ndvi * 1e4)), grid, units.NDVI, units=0.0001), ndvi, atol=2e-4)
    ndvi[0, :5] = 1.01, 1.3, 7, -2, -1.1
    with pytest.warns(FloodbookWarning):
        assert np.isnan(read(raster(ndvi), grid, units.NDVI)).sum() == 5


def test_only_the_ground_around_the_grid_is_judged(raster, grid):
    wide = np.tile(RAIN / 10, (1, 12))
    wide[:, 400:] = -np.arange(200)
    assert read(raster(wide), grid, units.STORM)[0, 0] == 120


def test_people_per_km2_do_not_pass_for_people_per_pixel(raster, grid):
    path = raster(np.where(DISC, COLUMNS * 100, -1).astype("int16"))
    with pytest.warns(FloodbookWarning, match="no data: -1"):
        with pytest.raises(FloodbookError, match="`units: people/km2`"):
            read_population(Measurements(path=path), grid)
        people = read_population(path, grid, units="people/km2")
    assert np.nansum(people) == pytest.approx(COLUMNS[DISC].sum() / 100, rel=1e-3)


def test_densities_and_counts_of_cells_follow_the_pixels_area(raster, grid):
    degrees = {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 8.9, 0, -0.01, 45.2)}
    path = raster(np.full((20, 20), 100.0), **degrees)
    assert read(path, grid, units.POPULATION, units="people/km²")[0, 0] == pytest.approx(78.57 * 1.1113, rel=1e-3)
    assert read(raster(np.full(grid.shape, 5e3)), grid, units.UPSLOPE_AREA, units="cells") == pytest.approx(0.5, 1e-3)


@pytest.mark.parametrize("quantity", [units.ANY, units.RAINFALL])
@pytest.mark.parametrize("code", [-888, -99.9, -9999, 9999, 99999])
def test_codes_at_stations_are_gaps(quantity, code):
    assert column([300, 950, code, 2400], quantity) == pytest.approx([300, 950, np.nan, 2400], nan_ok=True)


def test_a_station_with_zero_is_questioned_only_if_it_stands_apart():
    with pytest.raises(FloodbookError, match="`nodata: 0`"):
        column([1200, 0, 1310, 1440], units.RAINFALL)
    assert column([20, 0, 31, 64], units.STORM) == [20, 0, 31, 64]


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=30))
def test_no_likely_amount_is_lost_from_a_table(amounts):
    assert column([*amounts, 999, 888, 255], units.RAINFALL) == [*amounts, 999, 888, 255]


def test_a_great_river_may_carry_9999():
    assert column([9000, 9999, 11000], units.DISCHARGE) == [9000, 9999, 11000]


@pytest.mark.parametrize("fill", [-1, -9, -32000])
def test_any_negative_far_under_the_rest_is_a_fill(raster, grid, fill):
    with collected():
        np.testing.assert_array_equal(read(raster(np.where(DISC, RAIN, fill)), grid), np.where(DISC, RAIN, np.nan))
    assert np.isnan(column([900, 950, 1000, fill])[-1]) and column([9, 10, 11, -1])[-1] == -1


@pytest.mark.parametrize("band", [0, 1])
def test_a_unit_in_the_metadata_counts(raster, grid, band):
    path = raster(np.full(grid.shape, 4, np.float32))
    with rasterio.open(path, "r+") as file:
        file.update_tags(band, Units="inches")
    assert read(path, grid, units.STORM) == pytest.approx(101.6)
