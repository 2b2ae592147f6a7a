import numpy as np
import pytest

from floodbook.catalogue import Factor
from floodbook.io.stack import FOREIGN_CODES


def test_cells_come_in_the_order_asked_across_blocks(make_area):
    numbers = np.arange(520.0 * 530).reshape(520, 530)
    area = make_area((numbers % 7 == 0).astype(int), {"number": numbers})
    rows, columns = np.array([[519, 0, 512, 511, 0], [529, 520, 3, 511, 520]])
    table = area.stack.at(rows, columns)
    np.testing.assert_array_equal(
        table[["number", "x", "y"]].T, [numbers[rows, columns], *area.grid.centres(rows, columns)]
    )
    np.testing.assert_array_equal(area.stack.lattice(100)[1].number, numbers[::6, ::6].ravel())
    assert area.stack.at(rows[:0], columns[:0]).columns.tolist() == ["elevation", "number", "x", "y"]
    with pytest.raises(IndexError):
        area.stack.at(rows, columns + 1)


def test_classes_take_another_areas_codes_with_their_names_and_scores(make_area, valley):
    own = Factor("soil", "Soil", kind="class", labels={0: "sand", 1: "clay", 2: "peat", 3: "sand"}, scores={0: 1, 1: 9})
    other = Factor("soil", "Soil", kind="class", labels={0: "clay", 3: "sand", 4: "sand"})
    soil = np.resize([0, 1, 2, 3, np.nan], valley[0].shape)
    stack = make_area(valley[0], {"soil": soil}, [own]).stack.coded_like({"soil": other})
    sand, clay, peat, same, gap = stack.at(np.zeros(5, int), np.arange(5)).soil
    assert (sand, clay, same, peat >= FOREIGN_CODES, np.isnan(gap)) == (4, 0, 3, True, True)
    assert stack.factors["soil"].labels == {4: "sand", 0: "clay", peat: "peat", 3: "sand"}
    assert stack.factors["soil"].scores == {4: 1, 0: 9}
