import numpy as np
import pytest
from affine import Affine
from rasterio.windows import Window
from scipy import ndimage
from scipy.spatial.distance import cdist
from shapely import LineString

from floodbook.factors.coarse import Coarse
from floodbook.factors.relief import LEAST_RELIEF, RELIEF, Relief
from floodbook.factors.rivers import Rivers
from floodbook.factors.spreading import spread
from floodbook.grid import square_cells
from floodbook.terrain import terrain_factors


def read(dem, name, cell_size=30):
    rivers = Rivers(Coarse(dem, cell_size, square_cells(cell_size)))
    return np.asarray(RELIEF[name](Relief(dem, rivers)))


@pytest.mark.parametrize("side", [101, 701])
def test_heights_and_distances_in_a_straight_valley(side):
    rows, columns = np.indices((side, side))
    across = np.abs(columns - side // 2)
    dem, middle = np.float32(500 - 0.02 * rows + 0.5 * across), (slice(side // 2 - 30, side // 2 + 30),) * 2
    np.testing.assert_allclose(read(dem, "river_height")[middle], 0.5 * across[middle], atol=0.5)
    np.testing.assert_allclose(read(dem, "main_river_distance")[middle], 30 * across[middle], atol=45)


def test_land_behind_a_ridge_is_low_but_the_river_spills_in_only_at_its_crest():
    across = np.abs(np.indices((90, 90))[1] - 20)
    dem = np.float32(100 + np.select([across == 0, across < 10, across < 13, across < 40], [0, 2, 6, 1], 30))
    relief = Relief(dem, Rivers(Coarse(dem, 100), given=across == 0))
    found = {name: RELIEF[name](relief)[45:46, :][0] for name in ("river_height", "spill_height")}
    np.testing.assert_allclose(found["river_height"][[25, 31, 45, 80]], [2, 6, 1, 30], atol=1e-3)
    np.testing.assert_allclose(found["spill_height"][[25, 31, 45, 80]], [2, 6, 6, 30], atol=1e-3)


def test_a_planes_slope_and_its_mean_and_drained_heights():
    rows, columns = np.indices((101, 101))
    across = np.abs(columns - 50)
    dem = np.float32(500 - 0.01 * rows + 10 * across)
    assert read(dem, "slope_500m", 100)[50, 80] == pytest.approx(np.degrees(np.arctan(0.1)), abs=0.01)
    assert read(dem, "river_height_150m", 100)[50, 50] == pytest.approx(20 / 3, abs=0.01)  # over three columns
    assert read(dem, "main_river_hand", 100)[50, 80] == pytest.approx(300, abs=0.5)


def test_runoff_deepens_with_upslope_area_and_fills_a_pit():
    rows, columns = np.indices((61, 61))
    dem = np.float32(500 - rows + 5 * np.abs(columns - 30))
    dem[20, 10] -= 20
    rivers = Rivers(Coarse(dem, 100))
    found = RELIEF["runoff_height"](Relief(dem, rivers))[:, :]
    assert found[40, 15] == pytest.approx(-(rivers.upslope_km2[40, 15] ** 0.35), abs=1e-3)
    assert found[50, 30] == pytest.approx(-(rivers.upslope_km2[50, 30] ** 0.35), abs=1e-3)
    assert -15 < found[20, 10] < -14  # its outlet lies 6 m below where it would be


def test_position_and_valley_height_equal_their_windows_statistics(hills):
    near = hills[35:46, 45:56]
    expected = (hills[40, 50] - near.mean()) / (near.std() + LEAST_RELIEF)
    assert read(hills, "position_300m")[40, 50] == pytest.approx(expected, abs=1e-3)
    assert read(hills, "valley_height", 300)[40, 50] == pytest.approx(hills[40, 50] - near.min())


def test_a_straight_river_has_the_density_of_a_blurred_line():
    rows, columns = np.indices((201, 201))
    density = read(np.float32(500 - 0.01 * rows + np.abs(columns - 100)), "main_river_density", 200)
    assert density[100].sum() * 0.2 == pytest.approx(1, rel=0.02)
    assert density[100].argmax() == 100


def test_dissection_is_the_mean_depth_of_ripples():
    ripples = np.float32(np.tile([2, 2, 2, -2, -2, -2], (120, 20)))
    assert read(ripples, "dissection")[60, 60] == pytest.approx(2, rel=0.15)


def canal(cells_wide, depth=6):
    """A simulated plain of 30 m cells with a straight, flat channel."""
    rows, columns = np.indices((240, 201))
    return np.float32(100 - 0.002 * rows - depth * (np.abs(columns - 100) <= cells_wide // 2))


@pytest.mark.parametrize(("cells", "depth"), [(3, 6), (9, 6), (9, 20)])
def test_a_channel_in_a_plain_has_its_width_and_depth(cells, depth):
    dem = canal(cells, depth)
    np.testing.assert_allclose(read(dem, "channel_width"), 30 * cells + 10, atol=30)
    np.testing.assert_allclose(read(dem, "valley_depth"), depth * (1 - cells / 99) + 0.3, rtol=0.06)


def test_a_river_too_narrow_to_see_has_the_usual_width_or_the_stated_one(files):
    def width(**given):
        return terrain_factors(files.grid().raster(files.valley()), ["channel_width"], **given).channel_width[40, 30]

    def mapped(km2):
        lines = [LineString([(30, -5), (30, 85)]), LineString([(0, 5), (5, 5)])]
        return files.shapes(f"rivers_{km2}", lines, UPLAND_SKM=[km2, 2])

    assert width() == pytest.approx(10)
    assert [width(rivers=mapped(km2)) for km2 in (18, 10_000)] == pytest.approx([3, 70], rel=0.01)
    upslope = np.full((80, 61), 0.01, np.float32)
    upslope[:, 30] = 10_000
    assert width(upslope_area=files.raster("large", upslope)) == pytest.approx(70, rel=0.01)
    upslope[:, 30] = 4  # as a routing of the cropped DEM would give, whatever enters it
    assert width(upslope_area=files.raster("small", upslope)) == pytest.approx(10)


@pytest.mark.parametrize("name", RELIEF)
def test_no_factor_depends_on_the_datum(name, hills):
    hills = np.round(hills * 64) / 64
    np.testing.assert_allclose(read(hills + 2048, name), read(hills, name), atol=2e-3)


def awkward_land():
    random = np.random.default_rng(0)
    islands = random.normal(size=(620, 530))
    islands[random.random(islands.shape) < 0.3] = islands[100:500] = np.nan
    speck = np.full((9, 9), np.nan)
    speck[4, 4] = -3
    return [np.zeros((40, 40)), random.normal(size=(1, 50)), random.normal(size=(2, 2)), speck, islands]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dem", awkward_land(), ids=["level", "row", "tiny", "speck", "islands"])
def test_every_cell_with_a_height_gets_every_factor(dem):
    relief = Relief(np.float32(dem), Rivers(Coarse(np.float32(dem), 30, 3)))
    for name, make in RELIEF.items():
        assert np.isfinite(make(relief)[:, :][~np.isnan(dem)]).all(), name


def test_the_studys_rivers_reach_the_factor(files):
    rows, columns = np.indices((120, 101))
    dem = np.float32(100 - 0.01 * rows + np.minimum(np.abs(columns - 25), np.abs(columns - 75) + 1))
    mapped = files.study(dem, rivers=files.shapes("rivers", [LineString([(75, -5), (75, 125)])]))
    assert files.read(mapped, "river_height")[60, [25, 75]] == pytest.approx([-1, 0], abs=0.1)


def test_a_cells_factors_do_not_change_with_the_dems_extent(files, hills):
    """Simulated land, 40 km long and of over 750,000 cells, against a crop that starts on another row and column."""
    rows, columns = np.indices((1330, 601))
    bumps = np.pad(hills - 200, ((0, 1240), (0, 491)), "reflect") / 10
    dem = np.float32(
        300 - 0.02 * rows + 0.2 * np.abs(columns - 300) + bumps * np.minimum(np.abs(columns - 300) / 50, 1)
    )
    whole = terrain_factors(files.grid(dem.shape).raster(dem), RELIEF).isel(y=slice(640, 690), x=slice(280, 320))
    files.transform @= Affine.translation(1, 412)
    crop = terrain_factors(files.grid((500, 600)).raster(dem[412:912, 1:]), RELIEF)
    for name, values in whole.items():
        exact = name.startswith(("position", "valley_height", "dissection", "main_river_distance"))
        found = crop[name][228:278, 279:319]
        np.testing.assert_allclose(found, values, atol=1e-4 if exact else 0.2 if "brook" in name else 0.1, err_msg=name)


def test_squares_follow_the_cell_size_alone():
    assert [square_cells(size) for size in (1, 5, 10, 30, 50, 90)] == [15, 3, 3, 3, 2, 1]


@pytest.fixture(scope="module")
def plane():
    rows, columns = np.indices((1100, 1001), np.float32)
    return 0.25 * rows + 0.5 * columns


def test_squares_hold_the_lowest_and_mean_of_their_known_cells(plane):
    dem = plane.copy()
    dem[0, 0] = dem[3:6, 3:6] = np.nan
    coarse = Coarse(dem, 10, 3)
    assert (coarse.step, coarse.cell_size, coarse.shape) == (3, 30, (367, 334))
    for square, cells in ((0, 0), dem[:3, :3]), ((-1, -1), dem[1098:, 999:]):
        assert coarse.lowest[square] == np.nanmin(cells)
        assert coarse.mean[square] == pytest.approx(np.nanmean(cells))
    assert np.isnan([coarse.lowest[1, 1], coarse.mean[1, 1]]).all()


@pytest.mark.parametrize("corner", [(0, 0), (-7, 4)])
def test_enlarging_restores_a_plane_whatever_the_window(plane, corner):
    coarse = Coarse(plane, 10, 3, corner)
    whole = coarse.enlarge(coarse.mean)[:, :]
    np.testing.assert_allclose(whole[4:-4, 4:-4], plane[4:-4, 4:-4], atol=1e-3)
    for window in Window(500, 511, 77, 100), Window(1000, 1099, 1, 1):
        np.testing.assert_array_equal(coarse.enlarge(coarse.mean)[window.toslices()], whole[window.toslices()])


def test_average_skips_gaps_and_the_outside(hills):
    hills[np.random.default_rng(0).random(hills.shape) < 0.2] = np.nan
    expected = ndimage.generic_filter(hills[:30, :30], np.nanmean, 7, mode="constant", cval=np.nan)
    np.testing.assert_allclose(Coarse(hills, 30).average(hills[:30, :30], 210), expected, rtol=1e-6)


@pytest.mark.parametrize("count", [2, 5, 40])
def test_spread_equals_inverse_distance_weighting(count, tiled):
    """To a five-hundredth of the values' range, which is what the lattice costs far from them all."""
    random, values = np.random.default_rng(count), np.full((230, 310), np.nan, np.float32)
    values.flat[random.choice(values.size, count)] = random.uniform(500, 510, count)
    known, worth = ~np.isnan(values), random.uniform(1, 3, values.shape)
    weights = worth[known] * (cdist(np.argwhere(np.ones_like(known)), np.argwhere(known), "sqeuclidean") + 0.5) ** -1.5
    (whole,) = spread(values, weights=worth)
    np.testing.assert_allclose(whole.ravel(), weights @ values[known] / weights.sum(axis=1), atol=0.02, rtol=0)
    with tiled(70):
        np.testing.assert_allclose(np.asarray(spread(values, weights=worth)[0]), whole, atol=1e-4, rtol=0)
