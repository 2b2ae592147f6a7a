import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodbook.io.columns import as_names, as_text, as_written, numbers
from floodbook.io.sources import Source
from floodbook.io.tables import read_table
from floodbook.messages import FloodbookError


def rain(text, separator, other, values, decimal=None):
    """Read a column of rain that stands beside another column."""
    content = f"other{separator}rain\n" + "".join(f'"{other}"{separator}"{value}"\n' for value in values.split())
    source = Source(path=text(content), decimal=decimal)
    return numbers(read_table(source).rain, source).tolist()


@pytest.mark.parametrize(
    ("separator", "other", "values"),
    [
        (";", "7", "950 1.020 1.234"),
        (";", "45.1525", "950 1.020 1.234"),
        (",", "45.1525", "950 1.020 1.234"),
        ("\t", "7", "1.020 1.234"),
        (";", "7", "1,020 1,234"),
        (",", "7", "1,020 1,234"),
        (";", "45,1525", "950 1,020 1,234"),
    ],
)
def test_a_mark_that_may_group_thousands_needs_decimal(text, separator, other, values):
    with pytest.raises(FloodbookError, match=r"in 1.020 \(rain\).*`decimal`"):
        rain(text, separator, other, values)
    mark, grouping = ".," if "." in values else ",."
    assert rain(text, separator, other, values, mark)[-2:] == [1.02, 1.234]
    assert rain(text, separator, other, values, grouping)[-2:] == [1020, 1234]


@pytest.mark.parametrize(
    ("separator", "other", "values", "expected"),
    [
        (";", "45,1525", "950 1.020 1.234", [950, 1020, 1234]),
        (",", "45.1525", "950 1,020", [950, 1020]),
        (";", "7", "0.950 1.020", [0.95, 1.02]),
        (";", "7", "1.020 1.234,5", [1020, 1234.5]),
        (",", "7", "0 1.020 120 340.125", [0, 1.02, 120, 340.125]),
        (";", "1,234", "12 1'020", [12, 1020]),
    ],
)
def test_marks_that_the_table_settles(text, separator, other, values, expected):
    assert rain(text, separator, other, values) == expected


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1),
    st.sampled_from([0, 1, 2, 4]),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_formatted_numbers_are_read_right_or_refused(values, decimals, signs):
    values = [value / 10**decimals for value in values]
    column = pd.Series([f"{value:,.{decimals}f}".translate(str.maketrans(",.", signs)) for value in values])
    assert numbers(column, Source(path="t.csv", decimal=signs[1])).tolist() == values
    try:
        assert numbers(column, Source(path="t.csv")).tolist() == values
    except FloodbookError:
        assert decimals == 0


def test_names_keep_their_text():
    names = ["01554000", "1.10", "Nan", "NA", "None", "6 ㎡", "a  b", "7.0", "1.0e+00"]
    column = pd.Series([*names, "n/a", " ", None])
    assert as_written(column).dropna().tolist() == [*names, "n/a"]
    assert as_names(column).dropna().tolist() == names
    assert as_text(column).dropna().tolist() == ["1554000", "1.10", "None", "6 m2", "a b", "7", "1"]
