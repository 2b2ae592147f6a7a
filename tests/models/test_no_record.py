"""The model for areas with no record, on tables and on simulated land."""

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from rasterio.crs import CRS
from sklearn.base import clone

import floodbook as fb
from floodbook.grid import Grid
from floodbook.models import NO_RECORD_FACTORS
from floodbook.models.no_record import SHIPPED, river_rise

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
NUMBERS, CUTOFF = SHIPPED["numbers"], SHIPPED["cutoff"]
HILLSIDE = dict.fromkeys(NO_RECORD_FACTORS, 500.0) | {"valley_depth": 10.0, "channel_width": 10.0, "sea_height": 100.0}


def table(**columns):
    columns = HILLSIDE | {"brook_height": columns.get("river_height", 500.0)} | columns
    return pd.DataFrame(
        dict(zip(columns, np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True)), dtype=np.float32
    )


def scores(**columns):
    rows = table(**columns)
    return fb.NoRecord().fit(rows).susceptibility(rows)


def mapped(heights, cell_size=30, **options):
    grid = Grid(CRS.from_epsg(32617), Affine(cell_size, 0, 500_000, 0, -cell_size, 4_000_000), *heights.shape)
    factors = fb.terrain_factors(grid.raster(np.float32(heights)), NO_RECORD_FACTORS, **options)
    return fb.predict_map(fb.NoRecord().fit(table(river_height=1)), factors).to_numpy()


def valley(cell_size=30):
    """A valley 3.6 km square, whose sides rise 1 in 50."""
    south, east = (np.indices((3600 // cell_size,) * 2) + 0.5) * cell_size
    return 200 - south / 1000 + np.abs(east - 1845) / 50


def test_the_chance_is_even_at_the_height_to_which_the_water_rises():
    assert scores(river_height=river_rise(10, 10, NUMBERS), tributary_distance=0) == pytest.approx(0.5)
    assert scores(sea_height=NUMBERS["sea_rise_m"], valley_depth=1) == pytest.approx(0.5)


def test_water_stands_lower_away_from_its_channel():
    height = river_rise(10, 10, NUMBERS) * 11 ** -NUMBERS["fall_exponent"]
    assert scores(river_height=height, tributary_distance=1000) == pytest.approx(0.5)


def test_a_river_rises_further_in_a_deeper_valley_and_a_wider_channel_up_to_a_limit():
    rises = river_rise(np.geomspace(0.3, 3000, 30)[:, None], np.geomspace(1, 4000, 30), NUMBERS)
    assert (np.diff(rises, axis=0) > 0).all() and (np.diff(rises, axis=1) > 0).all()
    assert river_rise(1e6, 10, NUMBERS) == pytest.approx(NUMBERS["gorge_rise_m"], rel=1e-3)


def test_scores_fall_strictly_with_height_even_in_float32():
    heights = np.append(np.linspace(-2, 20, 100), np.geomspace(21, 5000, 300))
    found = np.float32(scores(river_height=heights, stream_height=heights, brook_height=heights))
    assert (np.diff(found) < 0).all() and found[-1] > 0


def test_the_banks_of_lesser_streams_rank_over_hillsides():
    assert scores(stream_height=0) > scores(brook_height=0) > 0.1 > 1e-6 > scores(river_height=500)


def test_no_stream_or_brook_makes_an_extent_however_far_a_cell_lies_below_it():
    assert scores(stream_height=-100, brook_height=-100) < CUTOFF


def test_a_lower_valley_floods_only_near_its_own_brook_but_a_perched_rivers_plain_does():
    hillside, floor, plain = scores(river_height=[-35, -35, -6], brook_height=[25, 1, 3], tributary_distance=0)
    assert hillside < 0.01 and min(floor, plain) > 0.9


def test_scaled_factors_are_refused():
    with pytest.raises(fb.FloodbookError, match="Do not scale"):
        fb.NoRecord().fit(table(valley_depth=[0, 1]))


def test_no_row_or_label_changes_the_model():
    rows, others = table(river_height=[0, 3, np.nan, 9]), table(river_height=[40, 50]).assign(slope=1.0)
    model = fb.NoRecord().fit(rows)
    other = clone(model).fit(others, [1, 1])
    assert np.array_equal(model.susceptibility(rows), other.susceptibility(rows))
    assert other.factors_ == list(other.own_factors) and other.cutoff_ == CUTOFF and not other.uses_labels


@pytest.mark.parametrize("name", NO_RECORD_FACTORS)
def test_a_gap_gets_a_score_and_a_missing_factor_is_refused(name):
    assert 0 < scores(**{name: np.nan}) < CUTOFF
    with pytest.raises(fb.FloodbookError, match=f"lacks: {name}. Make them"):
        fb.NoRecord().fit(table(river_height=1).drop(columns=name))


def test_the_file_states_what_the_model_scored_elsewhere():
    found = fb.NoRecord.scores_elsewhere
    for metric in "average_precision", "csi":
        assert 0 < found[f"worst_{metric}"] < found[f"river_height_{metric}"] < found[metric] < 1
    assert found["areas"] > 1 and min(found["recall"], found["precision"]) > found["csi"]


def test_the_extent_holds_across_cell_sizes_and_crops():
    shares = [np.mean(mapped(valley(size), size) >= CUTOFF) for size in (10, 30, 90)]
    assert 0.1 < shares[0] < 0.3 and shares == pytest.approx([shares[0]] * 3, rel=0.2)
    assert np.mean(mapped(valley()[20:100]) >= CUTOFF) == pytest.approx(shares[1], rel=0.1)


def test_a_basin_below_sea_level_is_mapped_as_it_would_be_above_it():
    np.testing.assert_allclose(mapped(valley() - 400), mapped(valley()), atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"sea_level": 0}], ids=["by default", "stated"])
@pytest.mark.parametrize("fall", [0.1, 2], ids=["shallow", "deep"])
def test_a_low_shore_floods_and_the_hill_behind_it_does_not(fall, options):
    east = np.indices((60, 200))[1] - 59.5
    heights = np.where(east > 0, 0.2 * east, fall * east)
    found = mapped(heights, **options)
    assert (found[(heights > 0) & (heights < 2)] > 0.5).all() and (found[heights > 20] < CUTOFF).all()


def test_level_land_floods_and_a_lone_hill_stays_dry():
    level = mapped(np.full((50, 50), 40))
    assert level.min() > CUTOFF and level.max() < 0.7
    hill = 300 - 3 * np.hypot(*(np.indices((80, 80)) - 39.5))
    assert np.mean(mapped(hill) >= CUTOFF) < 0.15
