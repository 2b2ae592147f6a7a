import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import papermill
import psutil
import pytest

from floodbook.messages import FloodbookError
from floodbook.runs import Run, run_study
from floodbook.workflow.cli.printing import run_studies
from floodbook.workflow.runs import folder
from floodbook.workflow.runs.job import library_checksum

RANKING = """\
import os, pandas
from floodbook.messages import note
note("Something was assumed.")
columns = "model label auc low high worst_fold best_fold tss random_auc".split()
tables["ranking"] = pandas.DataFrame([["m", "Río", 0.9, 0.8, 0.95, 0.5, 1, None, 0.99]], columns=columns)
facts = {"last": os.getpid(), "leaked": "secret" in dir()}
"""
HANG = """\
import os, pathlib, time
def hang(path):
    path.write_text(str(os.getpid()))
    pathlib.Path(study).with_name("pid").symlink_to(path)
    time.sleep(300)
step.save(files={"maps/half.txt": hang})
"""
SEEDED = 'texts[f"maps/seed {step.number}.txt"] = str(step.study.seed)'
STOPS = """\
import os, pathlib, floodbook.messages
if (stop := pathlib.Path(study).with_name("stop")).exists():
    if stop.read_text() == "die":
        os._exit(9)
    raise floodbook.messages.FloodbookError("Too few floods.")
"""


def run(valley, **options):
    """The steps that a run executes."""
    lines = []
    run_study(valley.file, valley.runs, notebooks=valley.notebooks, say=lines.append, **options)
    return " ".join(line.split()[0][:2] for line in lines if ": running" in line)


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def test_a_study_runs_in_one_kernel_and_only_changes_are_redone(valley, capsys):
    valley.write_notebook("01", "import os\nsecret = 1\nfacts['first'] = os.getpid()")
    valley.write_notebook("08", RANKING)
    run_studies([str(valley.file)], None, runs=valley.runs, notebooks=valley.notebooks)
    printed, result = capsys.readouterr().out, Run(valley.folder)
    assert list(result.steps) == ["01", "02", "03", "05", "07", "08"]
    assert result.facts["first"] == result.facts["last"] and not result.facts["leaked"]
    assert not psutil.pid_exists(result.facts["first"])
    assert "Note: Something was assumed." in printed and "0.900 (0.800 to 0.950)" in printed
    assert "0.500 to 1.000" in printed and "TSS" in printed and "CSI" not in printed
    assert printed.strip().endswith(str(valley.folder / "report.html"))
    executed = json.loads((valley.folder / "notebooks/08_evaluation_figures.ipynb").read_text(encoding="utf-8"))
    assert executed["metadata"]["papermill"]["parameters"]["study"] == str(valley.file)

    (valley.folder / "report.html").unlink()
    assert run(valley) == "" and result.has("report.html")
    with pytest.raises(FloodbookError, match="Did you mean 'n_estimators'"):
        run(valley, overrides="models.random_forest.n_estimator=5")
    assert result.has("report.html")

    valley.do("02")  # by hand, so perhaps with other cells
    valley.write_notebook("03", "edited = True")
    (valley.folder / "maps/mine.txt").write_text("mine")
    assert run(valley, overrides="models=[random_forest]") == "02 03 07 08"  # 07 now fits the main model
    assert sorted(path.stem for path in (valley.folder / "maps").iterdir()) == ["01", "02", "03", "07", "08", "mine"]
    assert (valley.folder / "set_aside/maps/05.txt").read_text() == "05"
    assert not (valley.folder / "notebooks/05_ann_lr.ipynb").exists()


def test_a_rerun_that_stops_changes_nothing_and_resumes(valley):
    for number in ("02", "05", "08"):
        valley.write_notebook(number, SEEDED)
    valley.write_notebook("07", STOPS)
    run(valley)
    before = valley.results()
    for way, message in [("refuse", "Too few floods"), ("die", "ended abruptly")]:
        (valley.home / "stop").write_text(way)
        with pytest.raises(FloodbookError, match=message):
            run(valley, overrides="seed=1")
        assert valley.results().items() >= before.items()
        assert "has not finished" in (valley.folder / "OUT_OF_DATE.txt").read_text()
        assert Run(valley.folder).has("report.html") and Run(valley.folder).study.seed == 0
    (valley.home / "stop").unlink()
    assert run(valley, overrides="seed=1") == "07 08"
    after = valley.results()
    assert after.keys() == before.keys() and after["maps/seed 02.txt"] == after["maps/seed 08.txt"] == b"1"
    assert not list((valley.folder / ".floodbook").glob("*/"))

    (valley.home / "stop").write_text("refuse")
    with pytest.raises(FloodbookError, match="Too few floods"):
        run(valley, overrides="seed=2")
    assert run(valley, overrides="seed=1") == "" and not (valley.folder / "OUT_OF_DATE.txt").exists()


def test_results_that_no_longer_belong_are_named_and_set_aside(valley):
    run(valley)
    before, lines = valley.results(), []
    run_study(valley.file, valley.runs, overrides="inventory=null", notebooks=valley.notebooks, say=lines.append)
    after = valley.results()
    assert [path for path in after if path.startswith(("maps", "report"))] == ["maps/01.txt"]
    for path in ("report.html", "maps/05.txt", "maps/08.txt"):
        assert after[f"set_aside/{path}"] == before[path] and path in "".join(lines)


def test_overrides_typed_in_edited_notebooks_are_followed_and_no_run_changes_the_study_file(valley, caplog):
    valley.write_notebook("01", typed="grid.cell_size=150 seed=4")
    before, lines = valley.file.read_bytes(), []
    found = run_study(valley.file, valley.runs, None, "seed=2", "01,02", notebooks=valley.notebooks, say=lines.append)
    assert (found.study.grid.cell_size, found.study.seed) == (150, 2) and "grid.cell_size=150" in lines[0]
    assert valley.file.read_bytes() == before and not caplog.records
    valley.write_notebook("03", typed="seed=5")
    with pytest.raises(FloodbookError, match="disagree on seed"):
        run(valley)


def test_an_older_releases_notebook_is_refused_with_the_way_to_upgrade(valley):
    valley.write_notebook("02", end="step.finish()")
    with pytest.raises(FloodbookError, match=r"02_inventory_sampling.ipynb was written for an earlier.*floodbook lab"):
        run(valley)
    assert not valley.folder.exists()


def test_only_and_force(valley):
    with pytest.raises(FloodbookError, match="Run 01 first"):
        run(valley, only="02")
    with pytest.raises(FloodbookError, match="no `experiments` setting"):
        run(valley, only="9")
    with pytest.raises(FloodbookError, match="'13' is not a step"):
        run(valley, only="13")
    assert run(valley, only="04") == ""
    assert run(valley, only="2,1") == "01 02"
    assert run(valley, only=["01"], force=True) == "01"


def test_a_run_with_nothing_to_do_imports_nothing_heavy(valley):
    overrides = ["inventory=null", "models.random_forest.n_estimators=5"]
    assert run(valley, overrides=overrides) == "01"
    arguments = [*valley.command()[3:], *(f"--set={change}" for change in overrides)]
    script = f"""if True:
        import atexit, sys, floodbook.workflow.cli, floodbook.workflow.runs.job as prints
        prints.library_checksum = lambda: {library_checksum()!r}  # even if a developer saves a file meanwhile
        atexit.register(lambda: print(*sys.modules))
        floodbook.workflow.cli.main()"""
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments]).decode(errors="replace")
    assert "current, skipped" in printed and "No model was fitted" in printed
    assert not {"numpy", "pandas", "rasterio", "sklearn", "matplotlib", "papermill", "zmq"} & set(printed.split())


def test_a_mistake_ends_in_its_message_and_other_studies_go_on(valley):
    mistake = "from floodbook.messages import FloodbookError\nraise FloodbookError('Fix the DEM.')"
    valley.write_notebook("01", mistake)
    done = subprocess.run([*valley.command("--only", "01"), "yorkk"], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stdout + done.stderr
    assert "Fix the DEM." in done.stderr and "'yorkk' is not a study" in done.stderr and "2 of 2" in done.stderr
    assert not Run(valley.folder).steps


@pytest.mark.parametrize(
    ("body", "end", "message"),
    [
        ("step.save()", "import os; os._exit(9)", "out of memory"),
        ("step.save()", "1 / 0", "(?s)failed in cell.*ZeroDivisionError"),
        ("pass", "pass", "did not finish step 01"),
    ],
)
def test_a_broken_notebook_is_explained_and_not_current(valley, body, end, message):
    valley.write_notebook("01", body, end)
    with pytest.raises(FloodbookError, match=message):
        run(valley, only="01")
    assert not Run(valley.folder).steps
    assert (valley.folder / "notebooks/01_factor_preparation.failed.ipynb").exists() == ("_exit" not in end)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_no_kernel_and_resumes(valley, name, monkeypatch):
    if signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        pytest.skip("Ctrl-C is ignored in a background job, and so in its children")
    valley.write_notebook("02", HANG)
    with subprocess.Popen(
        valley.command("--only", "01,02"), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as runner:
        try:
            wait_for((valley.home / "pid").exists)
            kernel = psutil.Process(int((valley.home / "pid").read_text()))
            with pytest.raises(FloodbookError, match="is locked"):
                run(valley)
        finally:
            runner.send_signal(getattr(signal, name))
        assert b"Traceback" not in runner.stderr.read()
    assert runner.returncode != 0
    wait_for(lambda: not kernel.is_running() or kernel.status() == psutil.STATUS_ZOMBIE)
    assert list(Run(valley.folder).steps) == ["01"] and not (valley.folder / "maps/half.txt").exists()
    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 30)
    valley.do("02")
    assert not list(valley.folder.rglob("half.txt"))


def test_plain_papermill_refuses_a_misspelt_parameter(valley):

    with pytest.MonkeyPatch.context() as patch, pytest.raises(papermill.PapermillExecutionError, match="mean 'study'"):
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.chdir(valley.notebooks)
        papermill.execute_notebook("01_factor_preparation.ipynb", None, {"stduy": "york"}, progress_bar=False)


def test_plain_papermill_follows_overrides_without_keeping_them(valley, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(valley.notebooks)
    before, given = valley.file.read_bytes(), {"study": "study.yml", "runs": "../runs", "overrides": "seed=3"}
    papermill.execute_notebook("01_factor_preparation.ipynb", None, given, progress_bar=False)
    assert Run(valley.folder).study.seed == 3 and valley.file.read_bytes() == before


def test_a_reader_in_the_notebooks_folder(valley):
    """Relative paths, catching up, and a failed cell, in the shell that JupyterLab runs."""
    cells = [
        "from floodbook.runs import Step, start\nfrom floodbook.workflow.runs.job import Job",
        "step = start('02', 'study.yml', 'runs', catch_up=True)",
        "1 / 0",
        "Step('11', Job.load('../study.yml', '../runs')).close()",  # another notebook is not locked out
        "step.save()",
    ]
    script = f"from IPython import InteractiveShell as S\nprint([S.instance().run_cell(c).success for c in {cells}])"
    done = subprocess.run([sys.executable, "-c", script], cwd=valley.notebooks, capture_output=True, text=True)
    assert done.stdout.strip().endswith("[True, True, False, True, True]"), done.stdout + done.stderr
    assert list(Run(valley.folder).steps) == ["01", "02"]
