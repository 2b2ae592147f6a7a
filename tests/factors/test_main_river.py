import numpy as np
import pytest

from floodbook.factors.relief import Coarse, Rivers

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
    dem[-1, 10] -= 4  # a dip in the low part of the rim, far from the outlet
    rivers = find(dem)
    assert rivers.main[-20:, 50].all()
    assert not rivers.main[:15].any()


def test_a_gentle_river_that_enters_is_a_tributary():
    dem = np.minimum(crossed(), np.float32(99.6 + 0.02 * np.abs(COLUMNS - 30) + 0.5 * np.abs(ROWS - 40)))
    dem[:, :30] = crossed()[:, :30]
    rivers = find(dem)
    assert rivers.tributaries[40, 33:].all()
    assert not rivers.main[40, 33:].any()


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
