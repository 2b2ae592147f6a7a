import numpy as np
import pandas as pd
import pytest

import floodbook as fb
from floodbook.evaluation.kinds import KINDS


def cells(seed=0):
    """Simulated heights. The streams include the main river, so a cell is never higher above them than above it."""
    table = pd.DataFrame(np.random.default_rng(seed).uniform(0, 20, (5000, len(KINDS))), columns=list(KINDS))
    streams = ["tributary_height", "stream_height", "brook_height"]
    return table.assign(**table[streams].clip(upper=table["river_height"], axis=0))


@pytest.mark.parametrize("name", ["river_height", "sea_height", "runoff_height", "position_100m"])
def test_one_kind_is_named_despite_wrong_labels(name):
    table = cells()
    found = fb.flood_kinds(table, (table[name] < 4) ^ (np.arange(5000) % 50 == 0))
    assert list(found.index) == [KINDS[name], "none of these"] and found.iloc[0] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_shares_of_a_mixed_flood_are_near_the_true_ones(seed):
    table = cells(seed)
    river, brooks, rain = table.river_height < 4, table.brook_height < 2, table.position_100m < 1
    flooded = river | brooks | rain
    counts = {"main rivers": river.sum(), "streams and rain": (flooded & ~river).sum()}
    found = fb.flood_kinds(table, flooded)[list(counts)] * flooded.sum()
    assert found.to_dict() == pytest.approx(counts, abs=0.03 * flooded.sum())


def test_a_surge_is_the_seas_although_the_coast_is_a_main_river_too():
    table = cells().assign(sea_height=lambda table: table.river_height)
    assert fb.flood_kinds(table, table.sea_height < 3).to_dict() == {"the sea or tidal water": 1}


def test_noise_is_no_kind_and_nothing_or_everything_has_no_shares():
    table = cells()
    assert fb.flood_kinds(table, np.arange(5000) % 5 == 0).to_dict() == {"none of these": 1}
    assert fb.flood_kinds(table, np.zeros(5000)).empty and fb.flood_kinds(table, np.ones(5000)).empty


def test_gaps_are_no_kind_and_a_table_without_heights_is_refused():
    table = pd.DataFrame({"river_height": [0, 1, np.nan, 9, 9], "slope": 1})
    assert fb.flood_kinds(table, [1, 1, 1, 0, 0]).round(2).to_dict() == {"main rivers": 0.67, "none of these": 0.33}
    with pytest.raises(fb.FloodbookError, match="at least one of these factors"):
        fb.flood_kinds(table[["slope"]], [1, 1, 1, 0, 0])
