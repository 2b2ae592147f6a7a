import csv

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from floodbook.workflow.runs.tables import read_table, write_table


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame(
        {"=name": ["=1+1", "@é"], "n": [-1.5, 2], "mixed": [-3, "+x"], "c": pd.Categorical(["-a", "b"])}
    )
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert rows == [["'=name", "n", "mixed", "c"], ["'=1+1", "-1.5", "-3", "'-a"], ["'@é", "2.0", "'+x", "b"]]
    assert frame.iloc[0, 0] == "=1+1"


@given(st.lists(st.text("=+-@'\",; \t\r\nNA01.é", min_size=1, max_size=5), min_size=1, max_size=4))
@example(["NA", "None", "nan"])
@example(["007", "1.50"])
def test_a_table_reads_back_as_it_was(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    numbers = np.random.default_rng(len(texts)).normal(size=len(texts) + 1)
    frame = pd.DataFrame({texts[0]: [*texts, None], "wide": numbers, "narrow": numbers.astype("float32"), "yes": True})
    pd.testing.assert_frame_equal(read_table(path, write_table(frame, path)), frame, check_exact=True)


def test_empty_tables(tmp_path):
    for frame in (pd.DataFrame(), pd.DataFrame(columns=["a", "b"])):
        read = read_table(tmp_path / "t.csv", write_table(frame, tmp_path / "t.csv"))
        assert read.empty and list(read.columns) == list(frame.columns)


def test_a_table_is_written_as_pandas_would(tmp_path):
    frame = pd.DataFrame(
        {
            "wide": [0.1, np.nan, 2.0],
            "narrow": np.array([0.1, np.nan, 2], np.float32),
            "count": pd.array([1, None, 3], "Int64"),
            "mixed": [1, True, [1.0, 2]],
            "day": pd.to_datetime(["2020-01-02", None, "2020-01-03"]),
            "class": pd.Categorical([3, None, 3]),
            'a "b", c': ["x,y", None, "two\nlines"],
        }
    )
    for table in (frame, frame[["wide"]], frame[["mixed"]].reindex([0, 5])):
        write_table(table, tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_bytes().decode() == table.to_csv(index=False, lineterminator="\r\n")
