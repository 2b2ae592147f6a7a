import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floodbook.io.inventory import reached

ROWS, COLUMNS = np.indices((300, 280))
RIVER = np.abs(COLUMNS - 140 - 15 * np.sin(ROWS / 12)) < 5


def test_the_river_beyond_the_record_is_not_reached_but_its_banks_are():
    ground = reached(RIVER & (ROWS >= 200))
    assert not ground[:195].any() and ground[235:270, 130:150].all()


def test_the_river_between_two_surveys_is_not_reached():
    assert not reached(RIVER & ((ROWS < 60) | (ROWS >= 240)))[70:230].any()


def test_sites_along_a_straight_valley_get_the_hills_as_background():
    assert reached((COLUMNS == 140) & (ROWS % 10 == 0), are_sites=True)[:, 75:205].all()


@given(st.integers(0, 1000), st.integers(3, 900), st.booleans())
def test_every_flood_is_reached(seed, height, are_sites):
    flooded = np.random.default_rng(seed).random((height, 70)) < 3 / height / 70
    assert reached(flooded, are_sites)[flooded].all()
