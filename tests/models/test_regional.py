import numpy as np
import pytest

from floodbook.models.recommended import Lattice


@pytest.fixture(scope="module")
def fitted():
    """Simulated cells in the western half. A model says 0.3 for all, but 0.7 of those in the south flood."""
    random = np.random.default_rng(0)
    places = random.uniform(0, [5000, 10_000], (20_000, 2))
    flooded = random.random(len(places)) < np.where(places[:, 1] < 5000, 0.7, 0.3)
    lattice = Lattice(np.array([[0, 0], [10_000, 10_000]]))
    return lattice, places, lattice.krige(places, flooded, np.full(len(places), 0.3))


def test_the_shift_mends_the_wrong_district_and_fades_beyond_it(fitted):
    lattice, _, table = fitted
    places = np.array([[2500, 2500], [2500, 7500], [5400, 2500], [9900, 2500], [1e6, 1e6]])
    wrong, right, near, far, outside = lattice.shifted(table, places, np.full(5, 0.3))
    assert [wrong, right, far] == pytest.approx([0.7, 0.3, 0.3], abs=0.08)
    assert wrong > near > 0.45
    assert outside == 0.3


@pytest.mark.parametrize("sign", [1, -1])
def test_the_shift_keeps_order_and_leaves_certain_cells_alone(fitted, sign):
    lattice, _, table = fitted
    shifted = lattice.shifted(sign * table, np.full((101, 2), 2500), np.linspace(0, 1, 101))
    assert (np.diff(shifted) > 0).all()
    assert (shifted[0], shifted[-1]) == (0, 1)


def test_only_ground_among_the_places_is_covered(fitted):
    lattice, places, _ = fitted
    covered = lattice.covered(places)
    assert covered[5:25, 5:-5].mean() > 0.99
    assert covered[36:].max() < 1e-9
