import zipfile
from pathlib import Path

import pandas as pd
import pytest

from floodbook.runs import Run
from floodbook.workflow.runs.report.content import content_of
from floodbook.workflow.runs.report.page import render_report


@pytest.fixture
def run(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "runs/format_1.zip") as archive:
        archive.extractall(tmp_path)
    return Run(tmp_path / "runs/valley")


def test_people_are_whole_numbers(run, monkeypatch):
    people = pd.DataFrame({"class": [4, 5], "area_km2": [0.5, 2.0], "population": [989.7, 12345.2]})
    table = run.table
    monkeypatch.setattr(Run, "table", lambda _, name: people if name == "exposure" else table(name))
    page = render_report(run)
    assert all(f">{text}</td>" in page for text in ("990", "12,345", "2.0"))


def test_the_methods_say_what_ran_and_what_was_run_by_hand(run):
    page = render_report(run)
    assert "held out 30%" in page and "by equal intervals" in page and "by hand" not in page
    run.steps["02"].code = ""
    run.steps["02"].facts["drawn"] = {"test_share": 0.5, "dry": "buffered", "buffer_m": 777}
    run.steps["08"].facts |= {"bootstrap": 17, "class_method": "quantile"}
    page = render_report(run)
    assert all(text in page for text in ("held out 50%", "777 m", "17 bootstrap", "by quantiles", "by hand: 02."))


@pytest.mark.parametrize("split", ["independent", "holdout"])
def test_a_further_test_that_failed_opens_the_summary(run, monkeypatch, split):
    scores = {"metric": ["auc", "recall", "specificity"], "value": [0.3, 0.05, 0.8], "low": 0.01}
    failed, table = pd.DataFrame({"model": run.facts["lead"], "split": split, **scores}), run.table
    assert "not clearly better than chance" not in content_of(run).text_content()
    monkeypatch.setattr(Run, "table", lambda _, name: pd.concat([table(name), failed][: 1 + (name == "metrics")]))
    said = " ".join(content_of(run).get_element_by_id("summary").text_content().split())
    assert "not clearly better than chance. Do not plan by it." in said[:400] and "it found 5.0% of the" in said
