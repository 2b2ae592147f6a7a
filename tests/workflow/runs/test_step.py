import json
import shutil
import threading
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from floodbook.messages import FloodbookError, note
from floodbook.plot.style import panels
from floodbook.runs import Run, Step, start
from floodbook.workflow.runs.job import Job


def write(step, relative, text):
    with step.output(relative) as path:
        path.write_text(text)


def test_a_finished_step_is_read_back(valley):
    step = valley.start("01")
    step.save_table("t", pd.DataFrame({"a": [1, 2]}), "A table")
    step.save_facts(count=np.int64(3), shares=np.array([0.5, np.nan]))
    assert step.run.has("tables/t.csv") and (step.run.folder / "tables/t.csv").exists() and not valley.results()
    step.finish()
    run = Run(valley.folder)
    assert run.table("t")["a"].tolist() == [1, 2]
    assert run.facts == {"count": 3, "shares": [0.5, None]}
    assert [(output.path, output.caption) for output in run.steps["01"].outputs] == [("tables/t.csv", "A table")]
    assert run.study == step.study
    assert list(run.inputs["dem"]) == [str(valley.home / "dem.tif")]
    assert run.packages["numpy"] == np.__version__
    with pytest.raises(FloodbookError, match="Did you mean 't'"):
        run.table("tt")
    (valley.folder / "tables/t.csv").write_bytes(b"a\r\n1\r\n3\r\n")
    with pytest.raises(FloodbookError, match=r"t\.csv is missing or altered"):
        run.table("t")


def test_notes_from_any_thread_are_recorded_once(valley, capsys):
    step = valley.start("01")
    thread = threading.Thread(target=note, args=["From a thread."])
    thread.start()
    thread.join()
    note("Twice.")
    note("Twice.")
    step.finish()
    assert Run(valley.folder).steps["01"].notes == ["From a thread.", "Twice."]
    assert capsys.readouterr().err.count("Twice.") == 1


def test_a_figure_is_saved_for_print_and_as_vectors_in_the_same_bytes(valley):
    saved = []
    for _ in range(2):
        step = valley.start("01")
        figure, (axes,) = panels(width=2, height=1)
        axes.imshow(np.eye(3))
        step.save_figure("eye", figure, "An eye")
        write(step, "later.txt", "x")
        step.finish()
        saved.append([(valley.folder / output.path).read_bytes() for output in step.run.steps["01"].outputs])
    assert list(step.run.outputs) == ["figures/eye.svg", "figures/eye.png", "later.txt"]
    assert Image.open(valley.folder / "figures/eye.png").size == (600, 300)
    assert saved[0] == saved[1]


def test_a_failed_write_leaves_nothing(valley):
    step = valley.start("01")
    with pytest.raises(ZeroDivisionError), step.output("maps/half.tif") as path:
        path.write_text("half")
        raise ZeroDivisionError
    assert not list(valley.folder.rglob("half.tif"))


def test_a_full_disk_is_explained_even_if_the_writer_says_nothing(valley, monkeypatch):
    step = valley.start("01")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    with pytest.raises(FloodbookError, match="is full"):
        write(step, "maps/short.tif", "cut off")
    assert not list(valley.folder.rglob("short.tif"))


@pytest.mark.parametrize("path", ["../x", "maps/../../x", "/x", "C:x", "..\\x", "manifest.json", ""])
def test_a_result_cannot_leave_the_folder(valley, path):
    with pytest.raises(FloodbookError, match="cannot name a result"):
        write(valley.start("01"), path, "x")


def test_only_the_runs_own_files_are_replaced_or_deleted(valley, capsys):
    step = valley.start("01")
    for name in ("old", "edited", "edited-and-dropped"):
        write(step, f"{name}.txt", "ours")
    step.finish()
    for name in ("edited", "edited-and-dropped", "theirs"):
        (valley.folder / f"{name}.txt").write_text("mine")
    step = valley.start("01")
    write(step, "edited.txt", "new")
    write(step, "theirs.txt", "new")
    step.finish()
    assert {path.stem: path.read_text() for path in valley.folder.glob("*.txt")} == {
        "edited": "new",
        "theirs": "new",
        "edited.kept-1": "mine",
        "theirs.kept-1": "mine",
        "edited-and-dropped.kept-1": "mine",
    }
    assert "theirs.kept-1.txt" in capsys.readouterr().err


def test_a_notebook_out_of_order_says_what_to_run(valley):
    valley.do("01")
    with pytest.raises(FloodbookError, match=r"not been run. Run 02, 03 first.*catch_up=True"):
        valley.start("05")
    with pytest.raises(FloodbookError, match="Add `inventory`"):
        valley.start("02", "inventory=null")


def test_a_folder_belongs_to_one_study_file(valley, tmp_path):
    valley.do("01")
    other = shutil.copy(valley.file, valley.home / "other.yml")
    with pytest.raises(FloodbookError, match="another study of the same name"):
        start("01", other, valley.runs)
    copy = shutil.copytree(valley.home, tmp_path / "copy")
    start("02", copy, copy / "runs").finish()  # a study copied with its results is still current


def test_a_newer_or_foreign_manifest_is_refused(valley):
    valley.do("01")
    for content, message in [({"format": 2}, "newer Floodbook"), ({"icons": []}, "not Floodbook's")]:
        (valley.folder / "manifest.json").write_text(json.dumps(content))
        with pytest.raises(FloodbookError, match=message):
            valley.start("01")


def test_the_cache_follows_its_key_and_repeats_its_notes(valley):
    calls = []

    def compute():
        note("Reduced.")
        calls.append(1)
        return len(calls)

    for key, expected in [(1, 1), (1, 1), (2, 2)]:
        step = valley.start("01")
        assert step.run.cached("../model", key, compute) == expected
        step.finish()
        assert step.run.steps["01"].notes == ["Reduced."]
    (pickle,) = (valley.folder / "cache").iterdir()
    pickle.write_bytes(pickle.read_bytes()[:-5])
    assert step.run.cached("../model", 2, compute) == 3


def test_apply_is_a_step_with_no_notebook(valley):
    with Step("apply", Job.load(valley.file, valley.runs, overrides="inventory=null")) as step:
        step.finish()
    assert (valley.folder / "report.html").read_text() == "apply"


def test_a_hostile_name_stays_text_in_a_cell(valley):
    step = valley.start("01", {"name": "<script>../x"})
    note("<script>")
    step.finish()
    assert step.run.folder.parent == valley.runs
    assert "<script>" not in step._repr_html_() and "&lt;script&gt;" in step.run._repr_html_()
