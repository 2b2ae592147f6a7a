import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer
from shapely import box

import floodbook as fb
from floodbook.grid import Grid
from floodbook.io.dem import read_dem, read_hand, read_modelled_depths, read_upslope_area
from floodbook.io.sources import Dem, Measurements
from floodbook.messages import FloodbookError, FloodbookWarning


def heights(path, settings=None, **dem):
    """As a study reads them."""
    found = read_dem(Dem(path=path, **dem), clip=False, **(settings or {}))
    return Grid.of(found), found.to_numpy()


def slopes(grid, dem):
    return np.degrees(np.arctan(np.hypot(*np.gradient(dem.astype(float), grid.cell_size))))


def plane(crs, transform, shape=(90, 110)):
    """Ground that falls 0.1 m a metre to the east."""
    rows, columns = np.indices(shape) + 0.5
    longitude, latitude = Transformer.from_crs(crs, 4326, always_xy=True).transform(*(transform @ (columns, rows)))
    local = f"+proj=aeqd +lat_0={latitude[45, 55]} +lon_0={longitude[45, 55]} +datum=WGS84"
    return 500 - 0.1 * Transformer.from_crs(4326, local, always_xy=True).transform(longitude, latitude)[0]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(1 / 3600, 0, 10, 0, -1 / 3600, 0.01)),
        ("EPSG:4326", Affine(1 / 3600, 0, 10, 0, -1 / 3600, 60)),
        ("EPSG:4326", Affine(1 / 3600, 0, 260, 0, -1 / 3600, 45)),
        ("EPSG:4326", Affine(1 / 3600, 0, 179.99, 0, -1 / 3600, -17)),
        ("EPSG:3857", Affine(40, 0, 1_113_000, 0, -40, 8_400_000)),
        ("EPSG:32632", Affine(20, 0, 500_000, 0, -30, 5_000_000)),
        ("EPSG:32632", Affine(20, 0, 500_000, 0, 20, 5_000_000)),
        ("EPSG:32632", Affine(20, 0, 500_000, 0, -20, 5_000_000) @ Affine.rotation(25)),
    ],
    ids=["equator", "60N", "0-360", "antimeridian", "mercator", "oblong", "south-up", "rotated"],
)
def test_a_warped_plane_keeps_its_slope_to_the_rim_without_stripes(raster, crs, transform):
    grid, dem = heights(raster(plane(crs, transform), crs=crs, transform=transform))
    slope = slopes(grid, dem)
    assert np.nanmedian(slope) == pytest.approx(5.71, abs=0.01)
    assert np.nanmax(slope) - np.nanmin(slope) < 0.002
    assert np.nanmax(np.abs(np.diff(dem, 2, axis=1))) < 1e-3


def test_areas_are_ground_areas_and_no_rim_is_lost(raster):
    transform = Affine(40, 0, 1_113_000, 0, -40, 8_400_000)
    grid, dem = heights(raster(plane(3857, transform), crs="EPSG:3857", transform=transform))
    assert np.isfinite(dem).sum() * grid.cell_km2 == pytest.approx(90 * 110 * 20.06**2 / 1e6, rel=0.005)


def test_coarsening_averages_and_keeps_a_plane(raster, grid):
    checks = 5 * (np.indices((90, 110)).sum(axis=0) % 2 - 0.5)
    coarse, dem = heights(raster(plane(grid.crs, grid.transform) + checks), {"cell_size": 27})
    assert slopes(coarse, dem)[2:-2, 2:-2] == pytest.approx(5.71, abs=0.01)


def test_a_good_grid_is_kept_and_south_up_is_only_flipped(raster, grid, hill):
    flipped = raster(hill[::-1], "up.tif", transform=grid.transform @ Affine(1, 0, 0, 0, -1, 40))
    for path in (raster(hill), flipped):
        found, dem = heights(path)
        assert found == grid
        np.testing.assert_array_equal(dem, hill)


def test_feet_need_units_unless_the_crs_gives_them(raster):
    transform, feet = Affine(30, 0, 2_220_000, 0, -30, 390_000), np.tile(900 - 3.0 * np.arange(20), (20, 1))
    path = raster(feet, crs="EPSG:2271", transform=transform)
    with pytest.raises(FloodbookError, match=r"dem\.units"):
        heights(path)
    assert slopes(*heights(path, units="ft")) == pytest.approx(5.71, abs=0.01)
    compound = raster(feet, "compound.tif", crs="EPSG:2271+6360", transform=transform)
    assert slopes(*heights(compound)) == pytest.approx(5.71, abs=0.01)
    with pytest.warns(FloodbookWarning, match="as US survey foot, but `dem.units` overrules it with m"):
        heights(compound, units="m")
    assert heights(raster(feet, "metric.tif", crs="EPSG:26918+6360"))[1][0, 0] == pytest.approx(274.32)


@pytest.mark.parametrize(
    ("fill", "tag"),
    [(np.nan, None), (np.inf, None), (-9999, None), (-32768, -9999), (-3.4028235e38, -3.4e38), (-3.4e38, None), (7, 7)],
)
@pytest.mark.parametrize("cell_size", [10, 4])
def test_nodata_is_never_a_height_and_does_not_bleed(raster, hill, fill, tag, cell_size):
    hill[10:20, 10:20] = fill
    grid, dem = heights(raster(hill, nodata=tag), {"cell_size": cell_size})
    assert np.nanmin(dem) > 96 and np.nanmax(dem) < 354
    assert np.isfinite(dem).sum() * grid.cell_size**2 == pytest.approx(1900 * 100, rel=1e-9)


def test_impossible_heights(raster, hill):
    with pytest.raises(FloodbookError, match="units: ft"):
        heights(raster(hill * 40))
    hill[0, 0] = -8888
    with pytest.warns(FloodbookWarning, match="not land"):
        assert np.isnan(heights(raster(hill))[1]).sum() == 1


@pytest.mark.parametrize(("unit", "metres"), [("dm", 0.1), ("mm", 0.001), ("centimeters", 0.01), ("unknown", 1)])
def test_tagged_units_are_converted(raster, hill, unit, metres):
    np.testing.assert_allclose(heights(raster(hill / metres, units=[unit]))[1], hill, rtol=1e-6)


def test_an_unknown_unit_is_refused_until_set(raster, hill):
    with pytest.raises(FloodbookError, match=r"'fathoms'.*`dem\.units"):
        heights(raster(hill, units=["fathoms"]))
    np.testing.assert_array_equal(heights(raster(hill, units=["elevation"]), units="m")[1], hill)


@pytest.mark.parametrize("lowest", [10_000, 32_000])
def test_a_tagged_nodata_is_believed_and_valid_values_stay(raster, lowest):
    stored = np.arange(lowest, lowest + 2000, dtype="uint16").reshape(40, 50)
    stored[0, :3] = 0, 32767, 65535
    dem = heights(raster(stored, nodata=0, scales=[0.01]))[1]
    np.testing.assert_allclose(dem, np.where(stored, stored / 100, np.nan), rtol=1e-6)


def test_a_polder_in_centimetres_keeps_minus_999(raster):
    stored = np.arange(-1200, 800, dtype="int16").reshape(40, 50)
    np.testing.assert_allclose(heights(raster(stored), units="cm")[1], stored / 100, rtol=1e-6)


def test_voids_of_zero_in_high_ground_are_questioned(raster, shapes, hill):
    hill[10:14, 10:14] = 0
    with pytest.raises(FloodbookError, match="`nodata: 0`"):
        heights(raster(hill))
    hill[:, :15] = 0
    with pytest.raises(FloodbookError, match=r"Inside `area`.*`nodata: 0`"):
        heights(raster(hill), {"area": shapes([box(0, 0, 50, 40)])})


def test_scale_offset_and_mask_band(raster, hill):
    path = raster((hill * 8).astype("int16"), scales=[0.125], offsets=[5])
    with rasterio.open(path, "r+") as file:
        file.write_mask(hill > 110)
    np.testing.assert_array_equal(heights(path)[1], np.where(hill > 110, hill + 5, np.nan))


def test_land_at_and_below_zero_is_valid(raster):
    polder = np.tile(np.arange(50, dtype="int16") // 5 - 4, (40, 1))
    np.testing.assert_array_equal(heights(raster(polder))[1], polder)


def test_zero_fill_needs_nodata_or_area(raster, shapes, hill):
    hill[:, :15] = hill[20, 30] = 0
    path = raster(hill)
    with pytest.raises(FloodbookError, match=r"dem\.nodata.*`area`"):
        heights(path)
    assert np.isnan(heights(path, nodata=0)[1]).sum() == 601
    assert np.isfinite(heights(path, nodata=-9999)[1]).all()
    with pytest.warns(FloodbookWarning, match="outside `area`"):
        dem = heights(path, {"area": shapes([box(14, 0, 45, 40)])})[1]
    assert np.isnan(dem[:, :15]).all() and np.isfinite(dem[:, 15:]).all() and dem[20, 30] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cell_size": 0.001}, r"200,000,000,000 cells.*limit.*grid\.cell_size"),
        ({"cell_size": 400}, "only"),
        ({"crs": "EPSG:3857"}, "lengths are true"),
        ({"crs": "EPSG:4326"}, "lengths are true"),
        ({"crs": "UTM please"}, "not a known CRS"),
    ],
)
def test_bad_grids_are_refused(raster, hill, settings, message):
    with pytest.raises(FloodbookError, match=message):
        heights(raster(hill), settings)


def test_the_heights_outside_the_area_travel_with_it(raster, shapes, hill):
    dem = fb.read_dem(raster(hill), area=shapes([box(0, 0, 20, 40)]))
    np.testing.assert_array_equal(dem, np.where(np.arange(50) < 20, hill, np.nan))
    np.testing.assert_array_equal(dem.surroundings, hill)
    assert (dem.name, dem.units, dem.rio.crs.to_epsg()) == ("elevation", "m", 32632)
    hill[:, :25] = np.nan
    with pytest.raises(FloodbookError, match="no heights inside `area`"):
        fb.read_dem(raster(hill), area=shapes([box(0, 0, 20, 40)]))


def test_crs_is_the_grids_and_never_relabels_the_file(raster, grid, hill):
    moved = fb.read_dem(raster(hill), crs=32633)
    assert moved.rio.crs.to_epsg() == 32633 and moved.x.max() < 40_000
    with pytest.raises(FloodbookError, match="`file_crs='EPSG:32617'`"):
        fb.read_dem(raster(hill, crs=None), crs=32632)
    assert Grid.of(fb.read_dem(raster(hill, crs=None), file_crs=grid.crs)) == grid


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cellsize": 30}, "Did you mean 'cell_size'"),
        ({"cell_size": "30 m"}, "`cell_size='30 m'` is not understood"),
        ({"cell_size": -1}, "greater than 0"),
        ({"cell_size": 400}, "Check `cell_size`"),
        ({"nodata": "none"}, "`nodata='none'` is not understood"),
        ({"units": "fathoms"}, "as in `units='ft'`"),
        ({"area": (8, 45, 9, 46)}, "not by a tuple"),
        ({"sea_level": 2}, "terrain_factors"),
    ],
)
def test_refusals_speak_of_keywords(raster, hill, keywords, message):
    with pytest.raises(FloodbookError, match=message):
        fb.read_dem(raster(hill), **keywords)


def test_hand_beside_a_dem_in_feet_must_state_its_unit(raster, hill):
    path, hand = raster(hill), raster(hill - 101, "hand.tif")
    np.testing.assert_array_equal(read_hand(hand, fb.read_dem(path, nodata=np.nan)), np.maximum(hill - 101, 0))
    with pytest.raises(FloodbookError, match="Give its unit"):
        read_hand(hand, fb.read_dem(path, units="ft"))


def test_upslope_area_in_cells_is_not_taken_for_km2(raster, hill):
    dem, counts = fb.read_dem(raster(hill)), raster(np.full(hill.shape, 50.0), "counts.tif")
    with pytest.raises(FloodbookError, match="cells or m2"):
        read_upslope_area(counts, dem)
    np.testing.assert_allclose(read_upslope_area(Measurements(path=counts, units="cells"), dem), 0.005, rtol=1e-3)


def test_depths_follow_their_tag_before_the_dems_unit(raster, grid, hill):
    dem, metres = Dem(path=raster(hill)), np.maximum(150 - hill, 0) / 10
    with pytest.raises(FloodbookError, match="`units: cm`"):
        read_modelled_depths(Measurements(path=raster(metres * 100, "depth.tif")), grid, dem)
    tagged = Measurements(path=raster(metres * 100, "depth.tif", units=["cm"]))
    np.testing.assert_allclose(read_modelled_depths(tagged, grid, dem), metres, atol=1e-5)
    feet = Measurements(path=raster(metres / 0.3048, "feet.tif"))
    np.testing.assert_allclose(read_modelled_depths(feet, grid, Dem(path=dem.path, units="ft")), metres, atol=1e-5)
