from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage, stats

from floodbook.catalogue import Factor, describe, described
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, collected
from floodbook.sampling.agreement import check_agreement
from floodbook.sampling.samples import with_factors

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 120, 120)
COVER = Factor("cover", "Cover", kind="class", labels={11: "Open water", 41: "Forest", 82: "Crops"})


@pytest.fixture(scope="module")
def factors():
    """A simulated landscape: smooth heights, their slope and aspect, noisy curvature, and patches of cover."""
    noise = np.random.default_rng(0).standard_normal((3, *GRID.shape))
    heights = 300 + 400 * ndimage.gaussian_filter(noise[0], 6)
    down, across = np.gradient(heights, 10)
    arrays = {
        "elevation": heights,
        "slope": np.degrees(np.arctan(np.hypot(down, across))),
        "aspect": np.degrees(np.arctan2(-across, down)) % 360,
        "curvature": noise[1],
        "cover": np.array([11, 41, 82])[np.digitize(ndimage.gaussian_filter(noise[2], 5), [-0.04, 0.02])],
    }
    facts = {name: COVER if name == "cover" else Factor.named(name) for name in arrays}
    return xr.Dataset({name: GRID.raster(np.float32(arrays[name]), name, facts[name].attrs) for name in arrays})


@pytest.fixture(scope="module")
def samples(factors):
    x, y = GRID.centres(*np.random.default_rng(1).uniform(0, 119, (2, 500)))
    return with_factors(pd.DataFrame({"x": x, "y": y, "flooded": np.resize([0, 1], 500)}), factors)


def named(samples, labels):
    """The samples with names for their cover, numbered in another order."""
    facts = describe(samples) | {"cover": replace(COVER, labels=dict(enumerate(labels, 1)))}
    return described(samples.assign(cover=samples.cover.map({82: 1, 41: 2, 11: 3})), facts)


def test_the_table_reports_spearman_and_the_median_difference(samples, factors):
    rounded = samples.assign(slope=samples.slope.round(), aspect=samples.aspect.round(-1) % 360)
    checked, table = check_agreement(rounded, factors)
    assert table.agreement["slope"] == pytest.approx(stats.spearmanr(rounded.slope, samples.slope).statistic)
    assert table.difference["slope"] == pytest.approx((rounded.slope - samples.slope).abs().median())
    assert table.difference["aspect"] < 3
    assert (table.agreement["cover"], table.points["cover"]) == (1, 500)
    assert checked.slope.equals(rounded.slope)
    assert checked.cover.cat.categories.tolist() == [11, 41, 82]


def test_bilinear_values_with_gaps_agree(samples, factors):
    places = {axis: xr.DataArray(samples[axis].to_numpy()) for axis in "xy"}
    smooth = factors.drop_vars("cover").interp(places)
    table = samples.assign(**{name: np.where(samples.index % 9, smooth[name], np.nan) for name in smooth})
    assert check_agreement(table, factors)[1].points["slope"] == 444


@pytest.mark.parametrize("step", [2, 5])
def test_coarser_rasters_agree(samples, factors, step):
    means, grid = factors.coarsen(x=step, y=step).mean(), GRID.coarser(step)
    arrays = {name: means[name].data for name in means} | {
        "cover": factors.cover.data[step // 2 :: step, step // 2 :: step]
    }
    coarse = xr.Dataset({name: grid.raster(values, name, factors[name].attrs) for name, values in arrays.items()})
    with collected() as notes:
        assert check_agreement(samples, coarse)[1].agreement["curvature"] < 0.6
    assert "only loosely" in notes[0]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("elevation", lambda table: table.elevation / 0.3048, "feet"),
        ("elevation", lambda table: table.elevation + 30, "datum"),
        ("elevation", lambda table: (table.elevation - table.elevation.min()) / np.ptp(table.elevation), "normalised"),
        ("slope", lambda table: 100 * np.tan(np.radians(table.slope)), "percent"),
        ("slope", lambda table: np.ceil(5 * table.slope.rank(pct=True)), "ranks"),
        ("curvature", lambda table: -table.curvature, "the other way"),
        ("curvature", lambda table: 100 * table.curvature, "scale"),
        ("cover", lambda table: table.cover.replace({41: 82, 82: 41}), "the table's (41 is its 82|82 is its 41)"),
        ("cover", lambda table: table.cover.mask(table.index % 10 == 0, 42), "lacks the table's classes 42"),
    ],
)
def test_another_raster_is_refused_with_the_cause(samples, factors, name, change, cause):
    with pytest.raises(FloodbookError, match=f"- {name}: .*{cause}") as refusal:
        check_agreement(samples.assign(**{name: change(samples)}), factors)
    assert str(refusal.value).count("\n- ") == 1


def test_swapped_layers_and_misplaced_points(samples, factors):
    with pytest.raises(FloodbookError, match=r"slope: .* given for elevation, so the layers seem to be swapped"):
        check_agreement(samples.assign(slope=samples.elevation, elevation=samples.slope), factors)
    with pytest.raises(FloodbookError, match="shifted"):
        check_agreement(samples.assign(x=samples.x + 60)[samples.x < 501_100], factors)
    with pytest.raises(FloodbookError, match="100% of the table's points lie off"):
        check_agreement(samples.assign(x=samples.x + 5000), factors)
    with pytest.raises(FloodbookError, match="No raster is given for the table's slope"):
        check_agreement(samples, factors.drop_vars("slope"))


def test_named_classes_take_the_rasters_codes(samples, factors):
    with collected() as notes:
        checked, _ = check_agreement(named(samples, ["Farmland", "forest", "open_water"]), factors)
    assert checked.cover.tolist() == samples.cover.tolist()
    assert describe(checked)["cover"] == COVER
    assert "Farmland is Crops" in notes[0]
    with pytest.raises(FloodbookError, match="other class codes"):
        check_agreement(named(samples, ["Forest", "Crops", "Open water"]), factors)


def test_without_coordinates_ranges_and_codes_are_compared(samples, factors):
    table = samples.drop(columns=["x", "y"])
    with collected() as notes:
        assert (check_agreement(table, factors)[1].agreement == 1).all()
    assert "only its ranges" in notes[0]
    wrong = table.assign(
        elevation=table.elevation / 0.3048, slope=table.slope / table.slope.max(), cover=table.cover // 10
    )
    with pytest.raises(FloodbookError, match=r"(?s)elevation: .*feet.*slope: .*normalised.*cover: it lacks"):
        check_agreement(wrong, factors)


@pytest.mark.parametrize("scale", [0.3048, 1 / 1.8, 1.8])
def test_without_coordinates_another_unit_within_the_rasters_range_is_refused(samples, factors, scale):
    table = samples.drop(columns=["x", "y"]).assign(slope=samples.slope * scale)
    with pytest.raises(FloodbookError, match=r"(?s)slope: it holds.*add the coordinates"):
        check_agreement(table, factors)


def test_without_coordinates_a_reversed_factor_shows_in_its_correlations(factors):
    rasters = xr.Dataset({name: factors.slope.copy().drop_attrs(deep=False) for name in "abc"})
    rasters["c"] = rasters.c.copy(data=np.ceil(5 * stats.rankdata(rasters.c).reshape(GRID.shape) / rasters.c.size))
    table = rasters.to_dataframe()[list("abc")].sample(400, random_state=0).assign(flooded=np.resize([0, 1], 400))
    table = table.reset_index(drop=True).eval("c = 6 - c")
    with pytest.raises(FloodbookError, match="c: it runs the other way"):
        check_agreement(table, rasters)
    with collected():
        assert len(check_agreement(table, rasters, vouched=["c"])[1]) == 3
