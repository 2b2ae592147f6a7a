"""Results are replaced whole, or not at all."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from floodbook.messages import FloodbookError
from floodbook.runs import Run, Step
from floodbook.workflow.runs import folder
from floodbook.workflow.runs.job import Job

ALL = ("01", "02", "03", "05", "07", "08")
KILLED_WHILE_SAVING = """\
import os, sys
from floodbook.workflow.runs import folder
from floodbook.runs import start
step = start("05", *sys.argv[1:])
move = folder.move
home = step.job.folder
folder.move = lambda source, target: os._exit(9) if target == home / "maps/more.txt" else move(source, target)
step.save(files={f"maps/{name}.txt": lambda path: path.write_text("new") for name in ("05", "more")})
"""


def save(step, text, *names):
    return step.save(files={f"maps/{name}.txt": lambda path: path.write_text(text) for name in names})


@pytest.fixture(params=["links", "no links"])
def disk(request, monkeypatch):
    def refuse(*_):
        raise OSError("Operation not supported")

    if request.param == "no links":
        monkeypatch.setattr(Path, "symlink_to", refuse)
        monkeypatch.setattr(Path, "hardlink_to", refuse)


def test_an_unsaved_step_sees_earlier_results_and_changes_nothing(valley, disk):
    run, before = valley.do(*ALL), valley.results()
    step = valley.start("02", "seed=1")
    assert not step.run.has("maps/02.txt") and not (step.run.folder / "maps/02.txt").exists()
    assert step.run.cached("fits", 1, lambda: 5) == 5
    assert (step.run.folder / "maps/01.txt").read_text() == "01"
    assert list(step.run.steps) == ["01"] and tuple(run.steps) == ALL
    step.close()
    assert valley.results() == before and not list((valley.folder / ".floodbook").glob("*/"))


def test_paths_taken_before_finishing_still_serve_after_it(valley, disk):
    step = valley.start("01")
    early = step.run.folder
    (early / "mine.txt").write_text("mine")
    step.run.cached("fits", 1, lambda: 5)
    save(step, "new", "01")
    assert step.run.folder == valley.folder and (early / "maps/01.txt").read_text() == "new"
    assert (valley.folder / "mine.txt").read_text() == "mine" and step.run.cached("fits", 1, lambda: 6) == 5


def test_what_a_changed_step_leaves_behind_is_kept_and_marked(valley, disk):
    run, before = valley.do(*ALL), valley.results()
    valley.do("02")  # with the same results
    assert tuple(run.steps) == ALL and run.has("report.html") and valley.results().keys() == before.keys()
    for text in ("other", "results"):
        step = valley.start("05")
        save(step, text, "05")
    after = valley.results()
    assert tuple(run.steps) == ALL[:-1] and not run.has("report.html") and not run.has("maps/08.txt")
    assert after["maps/08.txt"] == b"08" and after["OUT_OF_DATE.txt"].split()[-2:] == [b"maps/08.txt", b"report.html"]
    assert after["report.html"].count(b"out of date") == 1 and after["report.html"].endswith(before["report.html"])
    valley.do("05")
    assert run.has("report.html") and valley.results()["report.html"] == before["report.html"]
    assert valley.results().keys() == before.keys()


def test_one_copy_of_each_dropped_result_is_set_aside(valley, capsys):
    for text in ("first", "second"):
        step = valley.start("01")
        save(step, text, "01", "extra")
        (valley.folder / "maps/01.txt.ovr").write_text("a GIS's overviews of the old map")
        valley.do("01")
    results = valley.results()
    assert results.keys() == {"manifest.json", "maps/01.txt", "set_aside/maps/extra.txt", "set_aside/maps/01.txt.ovr"}
    assert results["set_aside/maps/extra.txt"] == b"second" and "maps/extra.txt" in capsys.readouterr().err


def test_any_number_of_steps_may_be_open(valley, disk):
    valley.do("01", "02", "03")
    job = Job.load(valley.file, valley.runs)
    with Step("05", job) as first, Step("07", job) as second, Step("02", job) as earlier:
        save(second, "new", "07")
        save(first, "new", "05")
        assert tuple(Run(valley.folder).steps) == ALL[:-1]
        save(earlier, "new", "02")
        with pytest.raises(FloodbookError, match="an earlier step changed since this notebook started"):
            save(first, "newer", "05")
    assert list(Run(valley.folder).steps) == ["01", "02"] and (valley.folder / "maps/05.txt").read_text() == "new"


def test_a_step_cannot_replace_another_steps_result(valley):
    valley.do(*ALL)
    before = valley.results()
    with pytest.raises(FloodbookError, match=r"maps/05\.txt is step 05's"):
        save(valley.start("07"), "new", "07", "05")
    assert valley.results() == before


def test_an_input_that_changes_under_a_step_is_refused(valley):
    step = valley.start("01")
    valley.write_dem(2)
    with pytest.raises(FloodbookError, match="dem changed since"):
        step.save()


def test_a_setting_that_changes_under_a_step_is_refused_only_if_the_step_uses_it(valley):
    step, settings = valley.start("01"), valley.file.read_text()
    valley.file.write_text(settings + "routing: mfd")
    with pytest.raises(FloodbookError, match="routing changed since"):
        step.save()
    valley.file.write_text(settings + "seed: 3")
    assert step.save().study.seed == 3


def test_a_step_can_save_once_the_folder_is_free(valley):
    step = valley.start("01")
    with folder.locked(valley.folder), pytest.raises(FloodbookError, match="is locked"):
        step.save()
    step.save()
    assert list(Run(valley.folder).steps) == ["01"]


def test_a_report_that_cannot_be_written_costs_nothing(valley, monkeypatch):
    valley.do(*ALL)
    before, step = valley.results(), valley.start("08")
    report = sys.modules["floodbook.workflow.runs.report.files"]
    monkeypatch.setattr(report, "report_files", lambda run: run.facts["lead"])
    with pytest.raises(KeyError):
        step.save()
    assert valley.results() == before


@pytest.mark.parametrize("failing", range(5))  # the old map and report leave; two maps and the marked report arrive
def test_a_move_that_fails_is_undone(valley, monkeypatch, failing):
    valley.do(*ALL)
    before, step, moves, move = valley.results(), valley.start("05"), [], folder.move

    def in_use(source, target):
        if not source.parent.name.startswith("partial-"):
            moves.append(source)
            if len(moves) == failing + 1:
                raise PermissionError(13, "In use", str(source))
        move(source, target)

    monkeypatch.setattr(folder, "move", in_use)
    with pytest.raises(FloodbookError, match="Close any program"):
        save(step, "new", "other", "more")
    assert valley.results() == before
    save(step, "new", "other", "more")
    assert {"maps/other.txt", "maps/more.txt", "set_aside/maps/05.txt"} <= valley.results().keys()


def test_a_move_that_is_killed_is_undone_by_the_next_reader(valley):
    valley.do(*ALL)
    before = valley.results()
    assert subprocess.call([sys.executable, "-c", KILLED_WHILE_SAVING, valley.file, valley.runs]) == 9
    assert valley.results()["maps/05.txt"] == b"new" and b"half replaced" in valley.results()["OUT_OF_DATE.txt"]
    assert tuple(Run(valley.folder).steps) == ALL
    assert {**valley.results(), "manifest.json": b""} == {**before, "manifest.json": b""}
    valley.do("08")
    assert not list((valley.folder / ".floodbook").glob("draft-*"))


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_a_group_can_share_a_run_folder(valley):
    usual = os.umask(0o002)
    try:
        valley.do(*ALL)
        valley.start("08")
    finally:
        os.umask(usual)
    assert {path.stat().st_mode & 0o777 for path in valley.folder.rglob("*")} == {0o664, 0o775}
