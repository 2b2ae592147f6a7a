import csv

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from floodbook.workflow.runs.run import read_table, write_table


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
