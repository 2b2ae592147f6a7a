from dataclasses import replace

import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.runs.job import Job
from floodbook.workflow.study.editing import single_settings, with_setting, write_settings
from floodbook.workflow.study.loading import load_study, study_file

TEXT = """\
# Río
name: 007
recipe: quick
dem: dem.tif   # in feet
description: >-
  Two
  lines.

sampling:
  points: 300  # few
  # folds: 3
# Then the grid.
grid: {crs: 'EPSG:32617'}
factors:
- slope
- hand
# The end.
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "study.yml").write_text(TEXT, encoding="utf-8")
    return tmp_path / "study.yml"


@pytest.mark.parametrize(
    ("key", "value", "before", "after"),
    [
        ("sampling.points", 400, "300", "400"),
        ("sampling.folds", 3, "# few\n", "# few\n  folds: 3\n"),
        ("grid.cell_size", 30, "32617'", "32617', cell_size: 30"),
        ("description", "a: b, c", ">-\n  Two\n  lines.", "'a: b, c'"),
        ("factors", ["twi"], "\n- slope\n- hand", " [twi]"),
        ("classes.method", "natural", "- hand\n", "- hand\nclasses: {method: natural}\n"),
        ("dem.units", "ft", "- hand\n", "- hand\ndem.units: ft\n"),
        ("models.ann.members", 3, "- hand\n", "- hand\nmodels.ann.members: 3\n"),
    ],
)
def test_one_setting_changes_and_nothing_else(file, key, value, before, after):
    wanted = load_study(file, overrides={key: value})
    write_settings(file, {key: value}, wanted.__eq__)
    assert file.read_text(encoding="utf-8") == TEXT.replace(before, after)


@pytest.mark.parametrize(
    "models", ["", "models:", "models: [ann, ahp]", "models: {ann: , ahp: {}}", "models:\n  ann:\n  ahp:\n    x: 1"]
)
def test_one_models_parameters_leave_the_other_models(file, models):
    file.write_text(f"dem: dem.tif\n{models}")
    before = load_study(file).models
    for first in ("hand", "twi"):
        pairs = {f"{first} {row}": {f"factor {column}": "1/3" for column in range(9)} for row in range(3)}
        write_settings(file, {"models.ahp.comparisons": pairs}, bool)
    assert load_study(file).models == before | {"ahp": before["ahp"] | {"comparisons": pairs}}


def test_a_dotted_key_is_like_an_override_and_may_not_be_set_twice(file):
    wanted = load_study(file, overrides="models.ann.members=3")
    file.write_text(f"{TEXT}models.ann: {{members: 3}}", encoding="utf-8")
    assert load_study(file) == wanted and len(wanted.models) > 5
    assert load_study(file, overrides="models.ann.members=4").models["ann"] == {"members": 4}
    assert with_setting("dem: a\ndem.units: ft\n", "dem", "b").split() == ["dem:", "b"]
    file.write_text(f"{TEXT}sampling.points: 9", encoding="utf-8")
    with pytest.raises(FloodbookError, match=r"'sampling\.points' is set twice"):
        load_study(file)


def test_a_change_that_would_alter_another_setting_is_refused(file):
    text = "dem: dem.tif\nsampling: {points: &n 1000, cells: *n}\n"
    file.write_text(text)
    wanted = load_study(file, overrides="sampling.cells=2000")
    with pytest.raises(FloodbookError, match=r"Write it there yourself: sampling\.cells: 2000"):
        write_settings(file, {"sampling.cells": 2000}, wanted.__eq__)
    assert file.read_text() == text and list(file.parent.iterdir()) == [file]


def test_windows_line_ends_stay(file):
    file.write_bytes("dem: río.tif\r\n".encode("utf-16"))
    write_settings(file, dict(single_settings({"grid": {"cell_size": 30}})), bool)
    assert file.read_bytes() == "dem: río.tif\r\ngrid: {cell_size: 30}\r\n".encode()


def test_a_shipped_study_is_copied_before_it_is_changed(tmp_path):
    shipped = study_file("york")
    before, job = shipped.read_bytes(), Job.load("york", tmp_path / "runs", overrides="seed=3", home=tmp_path)
    assert job.kept() is job and not list(tmp_path.iterdir())  # nothing was typed
    kept = replace(job, typed={"seed": 3}).kept()
    assert kept.file == study_file("york", tmp_path) == tmp_path / "york/study.yml"
    assert load_study(kept.file) == job.study and shipped.read_bytes() == before
