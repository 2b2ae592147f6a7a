import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import floodbook as fb
from floodbook.catalogue import Factor, describe
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, FloodbookWarning, collected
from floodbook.sampling.samples import ENOUGH_FLOODS, FEWEST, draw, draw_cells, find_leak, sample_cells


@pytest.fixture(scope="module")
def area(make_area, valley):
    soil = Factor("soil", "Soil", kind="class", labels={11: "sand", 42: "clay"})
    codes = np.resize([11.0, 42, 11, 7, 42, 42, 11], valley[0].shape)
    codes[::40] = np.nan
    return make_area(valley[0], valley[1] | {"soil": codes}, [soil], sampling={"cells": 60_000})


def test_draws_are_even_and_come_from_the_mask():
    random = np.random.default_rng(0)
    mask = np.tri(12, 9, -2, bool)
    np.testing.assert_array_equal(draw(mask, 999, random), np.flatnonzero(mask))
    assert draw(mask & False, 5, random).size == 0
    counts = np.bincount(np.concatenate([draw(mask, 27, random) for _ in range(400)]), minlength=mask.size)
    assert not counts[~mask.ravel()].any()
    np.testing.assert_allclose(counts[mask.ravel()], 400 * 27 / mask.sum(), rtol=0.2)


@pytest.mark.parametrize("floods", [300_000, 10_000, 500, 999_000])
def test_cells_have_the_natural_prevalence_and_enough_of_the_rarer_class(floods):
    labels = (np.arange(10**6) < floods).astype(np.int8).reshape(1000, 1000)
    drawn = labels.ravel()[draw_cells(labels, "extent", 2000, np.random.default_rng(0), "")]
    assert drawn.mean() == pytest.approx(floods / 10**6, 0.01)
    assert np.bincount(drawn).min() >= ENOUGH_FLOODS


def test_too_few_floods_are_over_sampled_with_a_note_or_refused():
    labels = (np.arange(10**6) < FEWEST).astype(np.int8).reshape(1000, 1000)
    with pytest.warns(FloodbookWarning, match="over-sampled"):
        assert labels.ravel()[draw_cells(labels, "extent", 2000, np.random.default_rng(0), "")].sum() == FEWEST
    labels[0, 0] = 0
    with pytest.raises(FloodbookError, match="The record has 9 flooded"):
        draw_cells(labels, "extent", 2000, np.random.default_rng(0), "The record")


def test_buffered_dry_points_keep_their_distance_in_metres(make_area, valley):
    area = make_area(*valley, crs="EPSG:2272", sampling={"dry": "buffered", "buffer_m": 60})
    dry = area.points.query("flooded == 0")
    gaps = ndimage.distance_transform_edt(valley[0] == 0)[area.grid.cells(dry.x, dry.y)] * 3.048
    assert len(dry) == 100
    assert 60 <= gaps.min() < 65
    with pytest.raises(FloodbookError, match=r"Lower sampling\.buffer_m"):
        make_area(*valley, sampling={"dry": "buffered", "buffer_m": 5000})


def test_matched_dry_points_lie_as_near_the_river_as_the_floods(make_area, valley):
    labels = valley[0] * (np.indices(valley[0].shape)[0] < 30)
    means = {}
    for design in ("random", "matched"):
        points = make_area(labels, valley[1], sampling={"dry": design}).points
        assert points.flooded.value_counts().tolist() == [100, 100]
        assert not points.duplicated(["x", "y"]).any()
        means[design] = points.groupby("flooded").distance_to_river.mean()
    assert means["matched"][0] == pytest.approx(means["matched"][1], abs=5)
    assert means["random"][0] > 5 * means["random"][1]


def test_each_point_has_its_cells_label_and_factors(area, valley):
    samples = fb.sample(area.factors, area.flood, points=200)
    assert list(samples) == ["x", "y", "flooded", *area.factors]
    assert samples.flooded.value_counts().tolist() == [100, 100]
    assert samples.index.equals(pd.RangeIndex(200))
    rows, columns = ((5_000_000 - samples.y) // 10).astype(int), ((samples.x - 500_000) // 10).astype(int)
    np.testing.assert_array_equal(samples.flooded, valley[0][rows, columns])
    for name, raster in area.factors.items():
        np.testing.assert_array_equal(samples[name].astype(np.float32), raster.to_numpy()[rows, columns])
    assert samples.soil.cat.categories.tolist() == [7, 11, 42]
    assert describe(samples[["hand", "soil"]])["soil"].labels == {11: "sand", 42: "clay"}
    assert samples.attrs["record"] == "points"


def test_a_script_draws_the_points_of_a_study_with_the_same_seed(area):
    samples = fb.sample(area.factors, area.flood, points=200)
    assert samples[["x", "y", "flooded"]].equals(area.points[["x", "y", "flooded"]])
    assert not samples.equals(fb.sample(area.factors, area.flood, points=200, seed=1))


def test_a_plain_forest_takes_the_table_with_its_classes_and_gaps(area):
    samples = fb.sample(area.factors, area.flood, points=400)
    X, y = samples[list(area.factors)], samples.flooded
    assert X.soil.isna().any()
    forest = RandomForestClassifier(10, random_state=0)
    assert cross_val_score(forest, X, y, cv=fb.SpatialFolds(samples), scoring="roc_auc").min() > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda flood: flood == 1,
        lambda flood: flood.astype(np.uint8),
        lambda flood: flood.chunk(32),
        lambda flood: flood.T,
        lambda flood: flood.expand_dims(band=[1]),
        lambda flood: xr.DataArray(flood.to_numpy(), {"y": flood.y.to_numpy(), "x": flood.x.to_numpy()}),
    ],
)
def test_any_raster_of_ones_and_zeros_on_the_grid_is_a_record(area, change):
    assert fb.sample(area.factors, change(area.flood), 100).equals(fb.sample(area.factors, area.flood, 100))


def test_lazy_factors_and_a_dictionary_give_the_same_table(area):
    expected = fb.sample(area.factors, area.flood, 100)
    assert all(fb.sample(own, area.flood, 100).equals(expected) for own in (area.factors.chunk(32), dict(area.factors)))


def test_unknown_cells_and_those_outside_the_area_are_never_drawn(area):
    rows = xr.DataArray(np.arange(80), dims="y")
    flood = area.flood.where(rows >= 20)
    samples = fb.sample(area.factors[["hand", "slope"]].where(rows < 60), flood, 400)
    assert set(area.grid.cells(samples.x, samples.y)[0]) == set(range(20, 60))
    assert flood.notnull().sum() == 60 * 90


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda flood: flood.fillna(0) * 255, "has 255"),
        (lambda flood: flood[1:], "not one raster on the factors' grid"),
        (lambda flood: flood[::-1], "not one raster on the factors' grid"),
        (lambda flood: flood.assign_coords(x=flood.x + 5), "not one raster on the factors' grid"),
        (lambda flood: flood.rio.write_crs("EPSG:32633"), "not one raster on the factors' grid"),
        (lambda flood: flood.to_numpy(), "not one raster on the factors' grid"),
        (lambda flood: flood.where(flood == 1), "and 0 dry cells"),
    ],
)
def test_a_record_of_other_values_or_cells_is_refused(area, change, message):
    with pytest.raises(FloodbookError, match=message):
        fb.sample(area.factors, change(area.flood))


def test_a_factor_from_another_grid_is_refused_however_xarray_took_it_in(area):
    slope = area.factors.slope
    coarse = area.grid.coarser(3)
    others = {
        "has no value": slope.assign_coords(x=slope.x + 3),
        "one column of every 3": coarse.raster(np.ones(coarse.shape, np.float32)),
    }
    for message, other in others.items():
        factors = area.factors.copy()
        factors["ndvi"] = other
        with pytest.raises(FloodbookError, match=f"ndvi .*{message}"):
            fb.sample(factors, area.flood)
        with pytest.raises(FloodbookError, match="ndvi is not one raster on the factors' grid"):
            fb.sample({"slope": slope, "ndvi": other}, area.flood)
    with pytest.raises(FloodbookError, match="ndvi is not one raster"):
        fb.sample(area.factors.assign(ndvi=slope.expand_dims(band=2)), area.flood)


def test_mistaken_factors_and_arguments_are_refused(area):
    factors, flood = area.factors, area.flood
    for message, call in {
        "cannot be called flooded": lambda: fb.sample(factors.assign(flooded=flood), flood),
        "must be a Dataset": lambda: fb.sample(factors.slope, flood),
        "not whole codes": lambda: fb.sample(factors.assign(geology=factors.slope.drop_attrs(deep=False)), flood, 50),
        "Did you mean 'buffered'": lambda: fb.sample(factors, flood, dry="bufered"),
        "need the factor distance_to_river": lambda: fb.sample(factors[["hand"]], flood, dry="matched"),
        r"Lower buffer_m": lambda: fb.sample(factors, flood, dry="buffered", buffer_m=1e4),
        "at least 20": lambda: fb.sample(factors, flood, points=4),
    }.items():
        with pytest.raises(FloodbookError, match=message):
            call()


def test_many_gaps_are_noted(area):
    factors = area.factors.assign(ndvi=area.factors.slope.where(area.factors.slope > 5))
    with pytest.warns(FloodbookWarning, match=r"ndvi \(\d\d%\)"):
        fb.sample(factors, area.flood, 200)


def test_cells_alone_keep_the_records_prevalence(area, valley):
    cells = sample_cells(area.flood, 3000)
    assert cells.flooded.mean() == pytest.approx(valley[0].mean(), abs=0.001)
    assert cells.attrs["record"] == "extent"
    scattered = Grid.of(area.flood).raster(np.where(valley[1]["slope"] < 1, valley[0], np.nan))
    assert sample_cells(scattered).attrs["record"] == "points"


@pytest.mark.parametrize(("dtype", "fill"), [("float32", -9999), ("float32", -3.4e38), ("uint8", 255)])
def test_a_factors_declared_nodata_is_a_gap(make_area, valley, dtype, fill):
    area = make_area(*valley)
    slope = area.factors["slope"]
    factors = area.factors.assign(slope=slope.where(slope > 2, fill).astype(dtype).assign_attrs(_FillValue=fill))
    with collected() as notes:
        samples = fb.sample(factors, area.flood, 400)
    expected = fb.sample(area.factors, area.flood, 400).slope
    np.testing.assert_array_equal(samples.slope.isna(), expected <= 2)
    assert "no value at many of the points: slope" in notes[0]


RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.indices((150, 160))
HEIGHT = np.abs(COLUMNS - 80 - 20 * np.sin(ROWS / 15)) / 4 + RANDOM.normal(0, 0.02, ROWS.shape)
FLOOD, NOISE = HEIGHT < 3, RANDOM.normal(size=ROWS.shape)
LEAKS = {
    "mask": FLOOD * 1.0,
    "shifted mask": np.roll(FLOOD, 1, axis=1) * 1.0,
    "blurred mask": ndimage.uniform_filter(FLOOD * 1.0, 3),
    "depth": np.maximum(3 - HEIGHT, 0),
    "depth with nodata": np.where(FLOOD, 3 - HEIGHT, np.nan),
    "distance to the flood": ndimage.distance_transform_edt(~FLOOD),
    "radar during the flood": NOISE - 12 * FLOOD,
    "noise with gaps": np.where(FLOOD, np.nan, NOISE),
}
SOUND = {
    "height, which separates perfectly": HEIGHT,
    "height in whole metres": np.floor(HEIGHT),
    "its logarithm": np.log(HEIGHT + 0.1),
    "a wider floodplain": (HEIGHT < 4.5) * 1.0,
    "noise with gaps on the river": np.where(HEIGHT < 1, np.nan, NOISE),
    "a constant": np.ones(ROWS.shape),
}


@pytest.mark.parametrize("name", [*LEAKS, *SOUND])
def test_copies_of_the_flood_are_told_from_good_factors(name):
    assert bool(find_leak((LEAKS | SOUND)[name].ravel(), FLOOD.ravel())) == (name in LEAKS)


def test_classes():
    cover = RANDOM.integers(1, 6, ROWS.shape) * 1.0
    assert find_leak(np.where(FLOOD, 7 + cover % 2, cover).ravel(), FLOOD.ravel(), factor_kind="class")
    assert not find_leak(np.where(HEIGHT < 5, 7, cover).ravel(), FLOOD.ravel(), factor_kind="class")


@pytest.mark.parametrize("kind", ["points", "presence"])
def test_points_drawn_from_the_layer(kind):
    others = np.flatnonzero(~FLOOD | (kind == "presence"))
    cells = np.r_[RANDOM.choice(np.flatnonzero(FLOOD), 200), RANDOM.choice(others, 200)]
    assert find_leak(LEAKS["depth"].flat[cells], np.arange(400) < 200, kind)
    assert not find_leak(HEIGHT.flat[cells], np.arange(400) < 200, kind)


@pytest.mark.parametrize("name", [*LEAKS, *SOUND])
def test_sample_refuses_a_leak_unless_the_user_insists(make_area, name):
    area = make_area(FLOOD * 1, {"extra": (LEAKS | SOUND)[name]})
    if name in LEAKS:
        with pytest.raises(FloodbookError, match=r"factor extra .* leak.*allow_leak=\['extra'\]"):
            fb.sample(area.factors, area.flood)
    with collected() as notes:
        fb.sample(area.factors, area.flood, allow_leak=["extra"])
    assert any("kept by `allow_leak`" in note for note in notes) == (name in LEAKS)


def test_what_the_dem_gives_is_no_leak_even_on_a_dead_flat_floodplain(make_area):
    area = make_area(FLOOD * 1, {"slope": np.maximum(HEIGHT - 3, 0)})
    assert len(fb.sample(area.factors, area.flood)) == 1700


@pytest.mark.parametrize("name", ["depth", "noise with gaps"])
def test_a_study_is_refused_unless_the_user_insists(make_area, name):
    from floodbook.workflow.steps.samples import refuse_leaks
    from floodbook.workflow.study import Study

    cells = make_area(FLOOD * 1, {"extra": LEAKS[name]}).cells
    with pytest.raises(FloodbookError, match=r"layers.extra: .*extra.tif.* leak.*allow_leak"):
        refuse_leaks(cells, Study(dem="dem.tif", layers={"extra": "extra.tif"}))
    with pytest.warns(FloodbookWarning, match="kept by `allow_leak`"):
        refuse_leaks(cells, Study(dem="dem.tif", layers={"extra": {"path": "extra.tif", "allow_leak": True}}))


def test_where_nearly_all_flooded_only_a_copy_is_a_leak():
    flooded, gappy = (HEIGHT < 19).ravel(), np.where(ROWS < 6, np.nan, NOISE).ravel()
    assert flooded.mean() > 0.85
    assert not find_leak(gappy, flooded)
    assert not find_leak(np.floor(gappy) % 3, flooded, factor_kind="class")
    assert find_leak(np.where(flooded, gappy, np.nan), flooded)
    assert find_leak(np.maximum(19 - HEIGHT, 0).ravel(), flooded)
