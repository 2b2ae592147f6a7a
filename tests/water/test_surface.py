"""Simulated valleys, whose water surfaces are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.crs import CRS
from scipy import ndimage

import floodbook as fb
from floodbook.grid import Grid
from floodbook.water.points import likeliest_stages


def fitted(ground, labels, cell=10, record="extent", **options):
    grid = Grid(CRS.from_epsg(32632), Affine(cell, 0, 500_000, 0, -cell, 5_000_000), *ground.shape)
    options = {name: grid.raster(own) if isinstance(own, np.ndarray) else own for name, own in options.items()}
    flood = grid.raster(np.asarray(labels, np.float32), attrs={"record": record})
    return fb.water_surface(grid.raster(ground.astype(np.float32)), flood, **options)


def river(cell=10, fall=0.002, width=25, stage=3.0, shape=(150, 240), seed=0):
    """A winding valley that falls to the east, and is flooded `width` cells to each side."""
    rows, columns = np.indices(shape)
    across = rows - shape[0] / 2 - 10 * np.sin(columns / 25)
    bed = 300 - fall * cell * columns
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2) / 2
    ground = bed + stage * (np.abs(across) / width) ** 1.5 + noise
    return SimpleNamespace(ground=ground, level=bed + stage, wet=ground < bed + stage, across=across, columns=columns)


def miss(surface, level, where):
    return float(np.sqrt(np.mean((surface.water_level.to_numpy() - level)[where] ** 2)))


@settings(max_examples=12)
@given(st.sampled_from([2, 10, 30, 90]), st.floats(0, 0.02), st.integers(10, 45), st.integers(0, 99))
def test_the_level_is_found_on_any_fall_and_cell_size(cell, fall, width, seed):
    fall = min(fall, 0.3 / cell)
    valley = river(cell, fall, width, seed=seed)
    surface = fitted(valley.ground, valley.wet, cell)
    assert miss(surface, valley.level, valley.wet) < 0.35
    assert np.array_equal(surface.recorded_depth > 0, valley.wet)
    np.testing.assert_allclose(surface.freeboard + surface.water_level, valley.ground, atol=1e-3)
    np.testing.assert_allclose(surface.recorded_depth.values[valley.wet], -surface.freeboard.values[valley.wet])


def displaced(valley):
    return np.roll(valley.wet, 2, axis=0)


def speckled(valley):
    return valley.wet ^ (np.random.default_rng(1).random(valley.wet.shape) < 0.004)


def with_the_river_left_dry(valley):
    return valley.wet & (np.abs(valley.across) > 5)


def cut_off(valley):
    return valley.wet & (valley.columns < 150)


def one_bank(valley):
    return valley.wet & (valley.across < 0)


def clouded(valley):
    return np.where(np.hypot(valley.across - 15, valley.columns - 100) < 25, np.nan, valley.wet)


def without_dry_land(valley):
    return np.where(valley.wet, 1, np.nan)


@pytest.mark.parametrize(
    "spoil", [displaced, speckled, with_the_river_left_dry, cut_off, one_bank, clouded, without_dry_land]
)
def test_a_flawed_outline_gives_much_the_same_level(spoil):
    valley = river()
    labels = spoil(valley)
    surface = fitted(valley.ground, labels)
    assert miss(surface, valley.level, valley.wet) < 0.4
    assert (fb.classify_freeboard(surface).values[labels == 1] == 5).all()


def test_false_water_on_a_hillside_does_not_put_the_slope_below_it_under_water():
    valley = river()
    pond = np.hypot(valley.across - 55, valley.columns - 100) < 4
    surface = fitted(valley.ground, valley.wet | pond)
    assert miss(surface, valley.level, (valley.across > 25) & (valley.across < 48)) < 0.4


def test_a_reach_with_no_record_borrows_its_stage_and_is_less_sure():
    valley = river(30, 0.001)
    main = np.abs(valley.across) < 1
    surface = fitted(valley.ground, np.where(valley.columns < 80, valley.wet, np.nan), 30, main_rivers=main)
    far, error = valley.wet & (valley.columns > 160), surface.freeboard_error.to_numpy()
    assert miss(surface, valley.level, far) < 0.6
    assert (surface.recorded_depth.values[far] > 0).mean() > 0.9
    assert error[far].min() > 2 * np.median(error[valley.wet & (valley.columns < 60)])
    assert surface.stage_m == pytest.approx(3, abs=0.4)
    assert 0.3 < surface.borrowed < 0.67


def test_land_behind_a_levee_lies_under_the_flood_though_it_stayed_dry():
    valley = river()
    levee, behind = np.abs(valley.across - 9) < 1.5, valley.wet & (valley.across >= 10.5)
    surface = fitted(np.where(levee, valley.level + 4, valley.ground), valley.wet & ~levee & ~behind)
    assert not surface.recorded_depth.values[behind].any()
    assert miss(surface, valley.level, behind) < 0.5
    assert (fb.classify_freeboard(surface).values[behind] >= 4).all()


def test_a_lower_valley_beyond_a_ridge_does_not_take_the_level():
    valley, other = river(), river(seed=1)
    ground = np.vstack([valley.ground, other.ground[::-1] - 8 + 2 * np.exp(-np.arange(150) / 9)[:, None]])
    main = np.vstack([np.abs(valley.across) < 1, np.zeros_like(other.wet)])
    surface = fitted(ground, np.vstack([valley.wet, np.zeros_like(other.wet)]), main_rivers=main)
    assert (surface.freeboard.values[150:] < -0.5).mean() < 0.01


def test_a_main_river_that_stayed_dry_floods_in_a_higher_flood():
    valley = river()
    ground, main = np.vstack([valley.ground] * 2), np.vstack([np.abs(valley.across) < 1] * 2)
    surface = fitted(ground, np.vstack([valley.wet, np.zeros_like(valley.wet)]), main_rivers=main)
    assert not surface.recorded_depth[150:].any()
    assert (fb.raise_flood(surface, 1).values[150:][valley.wet] > 0).all()


def test_a_broad_dike_hides_nothing_of_the_depth_behind_it():
    valley = river()
    bed = valley.level - 3
    ground = bed + np.interp(np.abs(valley.across), [0, 4, 14, 16, 41, 43, 70, 85], [0, 0, 2, 5, 5, -1, -1, 15])
    surface, polder = fitted(ground, valley.wet & (np.abs(valley.across) < 15)), np.abs(np.abs(valley.across) - 55) < 8
    assert not fb.raise_flood(surface, 0.5).values[polder].any()
    assert np.median(fb.raise_flood(surface, 3).values[polder]) == pytest.approx(7, abs=0.8)


def test_the_banks_of_a_steep_valley_take_the_level_beside_them():
    valley = river(fall=0.03, stage=1.5)
    classes = fb.classify_freeboard(fitted(valley.ground, valley.wet)).to_numpy()
    assert (classes[~valley.wet & (valley.ground < valley.level + 1)] == 1).mean() < 0.02


def with_brooks(stage):
    """A river in the south, and four brooks that fall to it and flood to this stage."""
    rows, columns = np.indices((200, 240))
    bed = 100 + 0.3 * np.maximum(180 - rows, 0) - 0.01 * columns
    ground = bed + np.where(rows < 180, 0.3 * np.abs(columns % 60 - 30) * np.clip((180 - rows) / 10, 0, 1), 0)
    ground += 0.15 * np.abs(np.maximum(rows, 180) - 190)
    return ground, np.where(rows < 180, bed + 1.5 + stage, bed + 1.5), rows, columns


def test_a_brook_has_its_own_level_and_lends_it_to_one_with_no_record():
    ground, level, rows, columns = with_brooks(1.2)
    surface = fitted(ground, np.where(columns < 180, ground < level, np.nan), 30, main_rivers=rows == 190)
    brooks = (ground < level) & (rows > 60) & (rows < 160)
    assert miss(surface, level, brooks & (columns < 180)) < 0.3
    assert miss(surface, level, brooks & (columns >= 180)) < 0.7
    assert miss(surface, level, (ground < level) & (rows > 180)) < 0.4  # the steep brooks do not tilt the river
    assert surface.brook_stage_m == pytest.approx(1.2, abs=0.5)


def test_a_torrent_in_the_hills_is_shallow_and_does_not_put_the_plain_below_under_water():
    rows, columns = np.indices((160, 120))
    hills = np.maximum(80 - rows, 0) * 8 + np.abs(columns % 30 - 15) * 12 * np.clip((80 - rows) / 10, 0, 1)
    ground = 100 + hills + 0.3 * np.abs(rows - 150) - 0.02 * columns
    torrents = (columns % 30 == 15) & (rows < 70)
    surface = fitted(ground, torrents | (ground < 101 - 0.02 * columns), 90, main_rivers=rows == 150)
    assert surface.recorded_depth.values[torrents].mean() < 1.5
    assert surface.freeboard.values[80:140].min() > -2


def test_the_floor_of_a_brook_that_stayed_dry_is_not_very_low():
    ground, level, rows, columns = with_brooks(-1)
    classes = fb.classify_freeboard(fitted(ground, ground < level, 30, main_rivers=rows == 190)).to_numpy()
    upland = (rows > 60) & (rows < 140)
    assert (classes[upland & (columns % 60 == 30)] >= 3).all()
    assert (classes[upland & (columns % 60 == 0)] == 1).all()


@pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
@pytest.mark.parametrize(("sea", "sea_level"), [("bed", None), ("bed", 0), ("flat", None), ("nodata", None)])
def test_a_coast_floods_to_one_level_however_the_dem_holds_the_sea(sea, sea_level):
    rows, columns = np.indices((150, 200))
    land = (110 - rows + 12 * np.sin(columns / 15)) / 10
    ground = np.where(land < 0, {"bed": 3 * land, "flat": 0, "nodata": np.nan}[sea], land)
    labels = np.where((land < 0) | (columns > 140), np.nan, land < 2.5)
    surface = fitted(ground, labels, sea_level=sea_level)
    assert miss(surface, 2.5, (land > 0) & (land < 5) & (columns <= 140)) < 0.3
    assert (fb.classify_freeboard(surface).values[(land > 0) & (land < 2.5)] >= 4).all()
    points = np.where((labels == 1) & (np.random.default_rng(0).random(land.shape) < 0.02), 1, labels * 0)
    assert miss(fitted(ground, points, record="presence", sea_level=sea_level), 2.5, labels == 1) < 0.6
    depths = np.where(ground < 2.5, 2.5 - ground, np.nan)
    assert miss(fitted(ground, labels, sea_level=sea_level, depths=depths), 2.5, (land > 0) & (land < 5)) < 0.3


def test_a_record_of_puddles_does_not_call_the_banks_of_the_main_river_safe():
    valley = river()
    classes = fb.classify_freeboard(fitted(valley.ground, np.hypot(valley.across - 55, valley.columns - 100) < 2))
    assert (classes.values[valley.wet] > 1).all()


def as_points(valley, record, count=60, misplaced=3):
    random, labels = np.random.default_rng(0), np.full(valley.wet.shape, 0 if record == "presence" else np.nan)
    labels.flat[random.choice(np.flatnonzero(~valley.wet), count)] = 0
    labels.flat[random.choice(np.flatnonzero(valley.wet), count)] = 1
    labels.flat[random.choice(np.flatnonzero(valley.ground > valley.level + 4), misplaced)] = 1
    return labels


@pytest.mark.parametrize("record", ["points", "presence"])
def test_flooded_points_give_the_stage_though_some_are_misplaced(record):
    valley = river()
    labels = as_points(valley, record)
    surface = fitted(valley.ground, labels, record=record)
    wet = surface.recorded_depth.to_numpy() > 0
    assert surface.evidence == "points"
    assert miss(surface, valley.level, valley.wet) < 0.5
    assert (wet & valley.wet).sum() / (wet | valley.wet).sum() > 0.88
    assert (fb.classify_freeboard(surface).values[labels == 1] == 5).all()


def test_points_that_no_surface_explains_are_noted_and_widen_the_error():
    valley = river()
    labels = np.random.default_rng(0).random(valley.wet.shape) < 0.002
    with pytest.warns(match="of the flooded points lie over 1 m above"):
        surface = fitted(
            valley.ground, labels | (np.abs(valley.across) < 2) & (valley.columns % 20 == 0), record="presence"
        )
    assert surface.freeboard_error.min() > 2


def test_many_points_show_a_stage_that_changes_along_the_river():
    valley = river(90, 0.0003)
    valley.level = valley.level + (valley.columns - 120) / 80
    valley.wet = valley.ground < valley.level
    surface = fitted(valley.ground, as_points(valley, "points", 600), 90, "points")
    assert miss(surface, valley.level, valley.wet) < 0.5  # one stage would miss by 0.85


def test_two_stages_are_told_apart():
    heights = np.random.default_rng(0).uniform(0, [[40], [10]], (2, 4000))
    assert likeliest_stages(heights, (heights[0] < 5) | (heights[1] < 1)) == pytest.approx((5, 1), rel=0.2)
    assert likeliest_stages(heights, heights[1] < 1) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize("record", ["extent", "presence"])
def test_a_few_marks_correct_a_record_that_missed_the_peak(record):
    valley = river()
    depths, chosen = np.full(valley.wet.shape, np.nan), np.random.default_rng(0).choice(np.flatnonzero(valley.wet), 12)
    depths.flat[chosen] = (valley.level + 1 - valley.ground).flat[chosen]
    labels = valley.wet if record == "extent" else as_points(valley, record)
    surface = fitted(valley.ground, labels, record=record, depths=depths)
    assert miss(surface, valley.level + 1, valley.wet) < 0.3
    assert surface.recorded_depth.values.flat[chosen] == pytest.approx(depths.flat[chosen], abs=1e-3)


def test_permanent_water_changes_neither_the_level_nor_the_classes():
    valley = river()
    water = np.abs(valley.across) < 10
    whole, parted = (
        fitted(valley.ground, valley.wet),
        fitted(valley.ground, np.where(water, np.nan, valley.wet), water=water),
    )
    assert miss(parted, valley.level, valley.wet) < 0.3
    assert parted.mean_depth_m == pytest.approx(whole.mean_depth_m, abs=0.15)


def test_a_lazy_surface_equals_one_in_memory(monkeypatch):
    valley = river(shape=(60, 600))
    labels, area = clouded(valley), valley.columns > 20
    eager = fitted(valley.ground, labels, area=area)
    monkeypatch.setattr("floodbook.factors.area.LARGE_CELLS", 100)
    lazy = fitted(valley.ground, labels, area=area)
    assert lazy.recorded_depth.chunks
    assert lazy.compute().identical(eager)
    assert np.array_equal(eager.freeboard.notnull(), area)
    assert fitted(valley.ground, labels, area=area, clip=False).freeboard.notnull().all()


@pytest.mark.parametrize("record", ["extent", "points", "presence"])
@pytest.mark.parametrize("shape", [(4, 5), (40, 40)])
@pytest.mark.parametrize("flood", ["one cell", "all"])
def test_the_smallest_and_the_largest_floods_have_a_surface(record, shape, flood):
    labels = np.full(shape, float(flood == "all"))
    labels[2, 2] = 1
    surface = fitted(np.full(shape, 50.0), labels, record=record)
    assert surface.to_dataarray().notnull().all()
    assert 0 < surface.recorded_depth[2, 2] < 0.5


def test_bad_input_is_refused():
    valley = river(shape=(60, 60))
    with pytest.raises(fb.FloodbookError, match="needs a flood"):
        fitted(valley.ground, np.zeros((60, 60)))
    with pytest.raises(fb.FloodbookError, match="subtract the DEM"):
        fitted(valley.ground, valley.wet, depths=valley.level)
    with pytest.raises(fb.FloodbookError, match="only 1"):
        fitted(valley.ground, 2 * valley.wet)


def test_classes_follow_the_freeboard_less_its_error():
    surface = fitted(np.full((3, 8), 50.0), np.ones((3, 8)))
    surface["freeboard"][:] = [-2, -0.01, 0.1, 0.7, 0.9, 1.4, 3.2, 3.4]
    surface["freeboard_error"][:] = 0.3
    assert fb.classify_freeboard(surface, [0.5, 1, 3])[0].values.tolist() == [5, 5, 4, 4, 3, 2, 2, 1]
    predicted = surface.freeboard * 0 + 1
    assert fb.classify_freeboard(surface, predicted=predicted)[0].values.tolist() == [5, 5] + [4] * 6
    with pytest.raises(fb.FloodbookError, match="three rising"):
        fb.classify_freeboard(surface, [1, 0.5, 3])
