"""The main rivers of simulated land whose rivers are known, and of real areas at several cell sizes and crops."""

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS
from scipy.spatial import KDTree

import floodbook as fb
from floodbook._kernels.channels import measure_widths
from floodbook.factors.coarse import Coarse
from floodbook.factors.rivers import Rivers
from floodbook.grid import Grid
from floodbook.io.rivers import write_rivers
from floodbook.messages import collected
from floodbook.workflow.check import check_study

ROWS, COLUMNS = np.indices((120, 101))


def crossed(fall=0.01):
    """Simulated land: a river runs south down column 30, from edge to edge."""
    return np.float32(100 - fall * ROWS + 0.5 * np.abs(COLUMNS - 30))


def find(dem, cell_size=30, mapped=None):
    return Rivers(Coarse(dem, cell_size), mapped)


@pytest.mark.parametrize("fall", [0, 0.01, 0.1])
@pytest.mark.parametrize("turns", range(4))
def test_a_river_from_outside_is_found_from_edge_to_edge(fall, turns):
    main = np.rot90(find(np.rot90(crossed(fall), turns)).main, -turns)
    assert main[2:-2, 30].all()
    assert not main[2:-2][COLUMNS[2:-2] != 30].any()


def test_a_bridge_neither_cuts_the_river_nor_lifts_its_level():
    dem = crossed()
    dem[60] += 2.5
    rivers = find(dem)
    assert rivers.main[2:-2, 29:32].any(axis=1).all()
    np.testing.assert_allclose(rivers.level(rivers.main)[:, 30], crossed()[:, 30], atol=0.1)


def test_each_watershed_keeps_its_own_river_and_level():
    west = 100 - 0.5 * ROWS + 4 * np.abs(COLUMNS - 25)
    east = 130 - 0.5 * ROWS[::-1] + 4 * np.abs(COLUMNS - 75)
    dem = np.float32(np.minimum(west, east))
    rivers = find(dem, 200)
    assert rivers.main[60, [25, 75]].all()
    assert not rivers.main[:, 35:65].any()
    np.testing.assert_allclose(rivers.level(rivers.main)[60, [25, 75]], dem[60, [25, 75]], atol=0.5)


def test_a_whole_catchment_has_no_river_over_its_divide():
    dem = np.float32(100 - 2 * ROWS + 3 * np.abs(COLUMNS - 50))
    dem = np.maximum(dem, np.float32(250 - 10 * ROWS))  # the divide
    dem[-1, 10] -= 4  # a dip in the low part of the rim, far from the outlet
    rivers = find(dem)
    assert rivers.main[-20:, 50].all()
    assert not rivers.main[:15].any()


def test_a_gentle_river_that_enters_is_a_tributary():
    dem = np.minimum(crossed(), np.float32(99.2 + 0.03 * np.abs(COLUMNS - 30) + 0.4 * np.abs(ROWS - 80)))
    dem[:, :30] = crossed()[:, :30]
    rivers = find(dem)
    assert rivers.tributaries[80, 33:].all()
    assert not rivers.main[80, 33:].any()


def test_a_creek_in_a_wide_rivers_floodplain_is_a_tributary_though_they_meet_off_the_dem():
    river = np.clip(np.abs(COLUMNS - 70) - 10, 0, 1) * 8
    creek = 1 + 3.5 * np.abs(COLUMNS - 40)
    rivers = find(
        np.float32(100 - 0.01 * ROWS + np.minimum(river, creek) + 2 * np.maximum(np.abs(COLUMNS - 60) - 25, 0))
    )
    assert rivers.main[2:-2, 60:81].any(axis=1).all()
    assert rivers.tributaries[2:-2, 40].all()
    assert not rivers.main[:, :55].any()


def test_mapped_brooks_do_not_become_main_rivers():
    mapped = (ROWS % 10 == 5) | (COLUMNS == 30)
    main = find(crossed(), mapped=mapped).main
    assert main[5:-5, 30].all()
    assert not main[:, 33:].any()


@pytest.mark.parametrize("column", [25, 75])
def test_a_map_settles_which_of_two_valleys_holds_the_river(column):
    dem = np.float32(100 - 0.01 * ROWS + np.minimum(np.abs(COLUMNS - 25), np.abs(COLUMNS - 75)))
    assert find(dem).main[60, [25, 75]].all()
    main = find(dem, mapped=column == COLUMNS).main
    assert np.flatnonzero(main[60]).tolist() == [column]


def test_a_map_of_a_pond_alone_changes_nothing():
    pond = np.hypot(ROWS - 60, COLUMNS - 80) < 4
    np.testing.assert_array_equal(find(crossed(), mapped=pond).main, find(crossed()).main)


def test_a_hole_in_the_dem_does_not_swallow_the_river():
    dem = crossed()
    dem[50:60, 27:34] = np.nan
    assert find(dem).main[2:-2].any(axis=1).all()


def test_widths_are_those_of_a_known_section():
    """A bed of 11 cells, between banks that rise 0.5 m a cell. On a slope, or on a plain, no bank holds the water."""
    trough = np.float32(0.5 * (np.abs(COLUMNS - 50) - 5).clip(0))
    place, stages = (np.array([60]), np.array([47])), np.array([0.5, 2, 15])
    np.testing.assert_allclose(measure_widths(trough, *place, 1, stages, 100)[0], [12, 18, 70])
    for land in 0 * trough, np.float32(COLUMNS):
        assert np.isinf(measure_widths(land, *place, 1, stages, 100)).all()


GRID = Grid(CRS.from_epsg(32617), Affine(10, 0, 500_000, 0, -10, 4_005_400), 540, 540)
_ALONG = np.linspace(-100, 5500, 281)


def course(x, y):
    return shapely.linestrings(500_000 + x, 4_000_000 + y)


RIVER = course(_ALONG, 3600 + 250 * np.sin(_ALONG / 450))
"""From the west edge up to the east edge."""
CREEK = course(1200 + 80 * np.sin(_ALONG[:191] / 200), _ALONG[:191]).reverse()
"""From the river up to the south edge."""


def valley(line, mouth, gradient, width):
    """Simulated ground beside a line: flat water of this width, banks of 3 m, and then slopes of 6%."""
    along = np.arange(0, line.length, 4.0)
    places = np.column_stack([part.ravel() for part in GRID.centres(*np.indices(GRID.shape))])
    away, nearest = KDTree(shapely.get_coordinates(line.interpolate(along)), 64).query(places, eps=0.001)
    dry = (away - width / 2).clip(0)
    return (mouth + gradient * along[nearest] + np.minimum(0.3 * dry, 3) + 0.06 * dry).reshape(GRID.shape)


def land(*valleys, noise=0.05):
    errors = np.random.default_rng(0).normal(0, noise, GRID.shape)
    return GRID.raster(np.float32(np.min(valleys, axis=0) + errors)).assign_attrs(units="m")


@pytest.fixture(scope="module")
def creek():
    return valley(CREEK, 111.5, 0.0005, 0)


@pytest.fixture(scope="module")
def city(creek):
    """A river 90 m wide falls 48 m from the east. A creek with no width joins it at a sixteenth of that gradient."""
    return land(valley(RIVER, 100, 0.008, 90), creek)


@pytest.fixture(scope="module")
def blurred(creek):
    """The same, but the DEM shows no channel."""
    return land(valley(RIVER, 100, 0.008, 0), creek)


def shapes(*lines, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(lines), crs=GRID.crs)


def share(line, found, dem, metres=130):
    """How much of a line, where it lies on the DEM, is near the lines found."""
    part = line.intersection(shapely.box(*Grid.of(dem).bounds))
    return part.intersection(found.union_all().buffer(metres)).length / part.length


def views(dem):
    """A DEM as it is, with cells twice and three times as wide, and without a fifth on two sides."""
    rows, columns = (length // 5 for length in dem.shape)
    coarser = [dem.coarsen(x=step, y=step, boundary="trim").mean() for step in (2, 3)]
    return [dem, *coarser, dem[rows:, :-columns], dem[:-rows, columns // 2 :]]


def test_a_wide_steep_river_outranks_a_gentle_creek_at_any_cell_size_and_crop(city):
    for dem in views(city):
        found = fb.main_rivers(dem)
        assert list(found.chosen_by) == ["wide channel"]
        assert share(RIVER, found, dem) > 0.97
        assert share(CREEK, found, dem) < 0.1
        x, y = RIVER.interpolate(4000).coords[0]
        assert fb.terrain_factors(dem, ["river_height"]).river_height.sel(x=x, y=y, method="nearest") < 1


@pytest.mark.parametrize("rivers", [None, shapes(RIVER, CREEK), shapes(CREEK)], ids=["no map", "both", "creek"])
@pytest.mark.parametrize("flaw", ["noise", "whole metres"])
def test_a_steep_river_is_kept_though_the_dem_hides_its_channel(city, flaw, rivers):
    dem = land(city, noise=0.5) if flaw == "noise" else land(city, noise=0.2).round().assign_attrs(units="m")
    for part in dem, dem[:, :-100]:
        assert share(RIVER, fb.main_rivers(part, rivers=rivers), part) > 0.95


@pytest.mark.parametrize("gradient", [0.001, 0.008])
def test_a_reservoir_on_the_creek_does_not_hide_the_river(gradient):
    mouth = 100 + 1440 * gradient
    dem = land(valley(RIVER, 100, gradient, 60), valley(CREEK, mouth, 0.0005, 0))
    dem[320:, :250] = dem[320:, :250].clip(mouth + 12)
    assert share(RIVER, fb.main_rivers(dem), dem) > 0.95


def test_two_wide_rivers_are_both_main():
    for dem in views(land(valley(RIVER, 100, 0.004, 150), valley(CREEK, 105.5, 0.001, 90))):
        found = fb.main_rivers(dem)
        assert min(share(RIVER, found, dem), share(CREEK, found, dem)) > 0.95


@pytest.mark.parametrize(
    "maps",
    [
        {"rivers": shapes(RIVER)},
        {"rivers": shapes(RIVER, CREEK, waterway=["river", "stream"], width=[None, "3"])},
        {"rivers": shapes(RIVER, CREEK, ORD_STRA=[6, 3])},
        {"rivers": shapes(RIVER, CREEK, UPLAND_SKM=[9000, 200], ORD_STRA=[4, 4])},
        {"rivers": shapes(RIVER, CREEK, DSContArea=[9e8, 2e7])},
        {"rivers": shapes(RIVER.buffer(45), CREEK)},
        {"rivers": shapes(RIVER, CREEK), "water": shapes(RIVER.buffer(45))},
    ],
    ids=["alone", "waterway", "order", "area", "m2", "polygon", "water"],
)
def test_a_map_tells_the_river_from_the_creek(blurred, maps):
    found = fb.main_rivers(blurred, **maps)
    assert share(RIVER, found, blurred) > 0.97
    assert share(CREEK, found, blurred) < 0.1


def test_a_map_that_lacks_the_wide_river_does_not_hide_it(city):
    assert share(RIVER, fb.main_rivers(city, rivers=shapes(CREEK)), city) > 0.97


def test_a_coast_is_drawn_with_the_river_that_reaches_it():
    dem = land(valley(RIVER, 100, 0.008, 90))
    dem[:, :60] = 80
    with collected():
        found = fb.main_rivers(dem, sea_level=100).set_index("kind")
    assert sorted(found.index) == ["coast", "river"]
    assert found.length_km["coast"] == pytest.approx(5.4, abs=0.1)
    assert found.geometry["coast"].centroid.x == pytest.approx(500_600, abs=30)


def test_given_lines_are_the_main_rivers_and_no_others(city):
    given = shapes(CREEK, shapely.transform(RIVER, lambda points: np.add(points, [0, 9000])))
    found = fb.main_rivers(city, main_rivers=given)
    assert list(found.chosen_by) == ["given"]
    assert found.geometry[0].hausdorff_distance(CREEK.intersection(shapely.box(*GRID.bounds))) < 1e-6
    factors = fb.terrain_factors(city, ["river_height", "main_river_distance"], main_rivers=given)
    bank = shapely.Point(505_000, 4_003_350)
    there = factors.sel(x=bank.x, y=bank.y, method="nearest")
    assert there.main_river_distance == pytest.approx(CREEK.distance(bank), abs=30)
    assert there.river_height > 25


@pytest.mark.parametrize(
    "given",
    [
        [RIVER.buffer(70)],
        [RIVER.buffer(2)],
        [RIVER.offset_curve(80)],
        [RIVER.offset_curve(30), RIVER.offset_curve(-30)],
        list(shapely.get_parts(RIVER.difference(shapely.box(502_000, 0, 502_150, 5e6)))),
    ],
    ids=["polygon", "thin polygon", "on the bank", "braided", "broken"],
)
def test_a_given_river_takes_its_level_from_the_channel(city, given):
    heights = fb.terrain_factors(city, ["river_height"], main_rivers=shapes(*given)).river_height.to_numpy()
    x, y = shapely.get_coordinates(RIVER.interpolate(np.arange(500, 5500, 50))).T
    assert np.abs(heights[GRID.cells(x, y)]).max() < 1.1  # it falls 1.2 m where it is broken
    found = fb.main_rivers(city, main_rivers=shapes(*given))
    assert len(found) == len(given)
    assert share(RIVER, found, city, 90) > 0.97


def test_saved_rivers_have_the_same_bytes_and_can_be_given_back(city, tmp_path):
    paths = [tmp_path / folder / "main_rivers.gpkg" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        write_rivers(fb.main_rivers(city), path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    found, given = (fb.terrain_factors(city, ["main_river_distance"], main_rivers=one) for one in (None, paths[0]))
    assert np.abs(found - given).main_river_distance.max() <= 45


@pytest.mark.parametrize(
    ("shape", "message"),
    [(course(_ALONG, 0 * _ALONG + 9000), "No river of .* crosses the DEM"), (RIVER.centroid, "only points")],
)
def test_given_rivers_that_cannot_be_are_refused(city, shape, message):
    with pytest.raises(fb.FloodbookError, match=message):
        fb.main_rivers(city, main_rivers=shapes(shape))


@pytest.mark.parametrize(
    ("name", "on_river", "on_creek"),
    [
        ("muncie", [(0.46, 0.33), (0.74, 0.64)], (0.25, 0.48)),
        ("jakarta", [(0.40, 0.50), (0.65, 0.32)], (0.50, 0.79)),
        ("omaha", [(0.69, 0.48)], (0.20, 0.38)),
    ],
)
def test_real_rivers_hold_across_cell_sizes_and_crops(name, on_river, on_creek, shared_data):
    """Places are shares of the DEM's height and width."""
    whole = fb.read_dem(shared_data / "benchmark" / name / "dem.tif", nodata=-9999)
    grid = Grid.of(whole)
    places = shapely.points(*grid.centres(*np.multiply([*on_river, on_creek], grid.shape).T))
    for dem in views(whole):
        *near, far = fb.main_rivers(dem).union_all().distance(places) / (grid.width * grid.cell_size)
        assert max(near) < 0.04 < far


def test_check_refuses_main_rivers_that_miss_the_dem(files):
    study = files.study(main_rivers=files.shapes("far", [shapely.LineString([(300, 0), (300, 80)])]))
    (problem,) = check_study(study).problems
    assert problem.startswith("main_rivers: No river of far.gpkg")


def test_rivers_are_drawn_without_moving_the_map(city):
    axes = fb.plot.layer(city)
    limits = axes.axis()
    (handle,) = fb.plot.rivers(shapes(RIVER, kind=["river"]), axes)
    assert (handle.get_label(), axes.axis()) == ("main river", limits)
    np.testing.assert_array_equal(handle.get_segments()[0], shapely.get_coordinates(RIVER))


def two_valleys():
    """Simulated land with a deep, gentle valley down column 50, and a plainer one down column 200; and their lines."""
    rows, columns = np.indices((300, 260))
    gentle, plain = 100 - 0.01 * rows + np.abs(columns - 50), 130 - 0.1 * rows + 0.3 * np.abs(columns - 200)
    grid = Grid(CRS.from_epsg(32617), Affine(30, 0, 500_000, 0, -30, 4_000_000), 300, 260)
    lines = [shapely.LineString([(x, 4_000_500), (x, 3_990_000)]) for x in (501_515 - 450, 506_015 + 450)]
    return grid.raster(np.float32(np.minimum(gentle, plain))), geopandas.GeoSeries(lines, crs=grid.crs)


@pytest.mark.parametrize(("km2", "main"), [((20, 9000), [200]), ((9000, 20), [50]), ((300, 90_000), [50, 200])])
def test_hydrorivers_settles_which_rivers_are_main_and_how_large_but_not_where(km2, main):
    dem, lines = two_valleys()
    rivers = geopandas.GeoDataFrame({"HYRIV_ID": [1, 2], "UPLAND_SKM": km2}, geometry=lines)
    for found in fb.main_rivers(dem, rivers=rivers), fb.main_rivers(dem, main_rivers=rivers[rivers.UPLAND_SKM > 99]):
        assert sorted((found.centroid.x - 500_015) / 30) == pytest.approx(main, abs=2)
        assert found.length_km.min() > 8.3
    factors = fb.terrain_factors(dem, ["hand", "channel_width", "distance_to_river"], rivers=rivers)
    assert float(factors.channel_width[150, main[-1]]) == pytest.approx(0.7 * max(km2) ** 0.5, rel=0.05)
    assert factors.hand.equals(fb.terrain_factors(dem, ["hand"]).hand) and factors.hand[150, 215] > 4
