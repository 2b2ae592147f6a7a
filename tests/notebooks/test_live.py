"""The real notebooks in real kernels, used as a student uses JupyterLab."""

import os
import shutil
import sys

import nbformat
import numpy as np
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from floodbook.places import NOTEBOOKS
from floodbook.runs import Run, run_study

SETTINGS = {
    "name": "valley",
    "factors": ["hand", "slope", "twi", "rainfall"],
    "models": {"logistic": {}, "ahp": {}},
    "sampling": {"points": 200, "cells": 2000, "folds": 2},
    "evaluation": {"baselines": False, "checks": []},
}


class Notebook:
    """An open tab: a notebook's code cells, and a kernel that started in its folder."""

    def __init__(self, folder):
        class Manager(KernelManager):
            kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])

        self.folder, self.manager = folder, Manager(ip="127.0.0.1")
        self.manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder / ".ipython")})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def open(self, number, overrides=""):
        """Take up a notebook, with no variables. A new kernel would differ only in the time that its imports take."""
        (path,) = self.folder.glob(f"{number}_*.ipynb")
        parameters, *rest = (cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
        parameters = parameters.replace('"demo"', '"valley"').replace('overrides = ""', f"overrides = {overrides!r}")
        save = next(index for index, cell in enumerate(rest) if "step.save(" in cell)
        self.first, self.middle, self.last = [parameters, rest[0]], rest[1:save], rest[save]
        self.cells = [*self.first, *self.middle, self.last]
        self.ids = {cell: f"cell-{index}" for index, cell in enumerate(self.cells)}
        self.run("from floodbook.workflow.runs.starting import close_step\nclose_step()\n%reset -f")
        return self

    def edit(self, old, new):
        """The cell that has the `old` text, with the `new` in its place."""
        (cell,) = (cell for cell in self.cells if old in cell)
        self.ids[cell.replace(old, new)] = self.ids[cell]
        return cell.replace(old, new)

    def run(self, *cells, interrupt_at=None):
        """The outputs of the cells. The first error is raised."""
        outputs = []

        def hear(message):
            outputs.append(message["content"])
            if interrupt_at and interrupt_at in message["content"].get("text", ""):
                self.manager.interrupt_kernel()

        for cell in cells:
            self.client.session.metadata = {"cellId": self.ids.get(cell, cell)}
            reply = self.client.execute_interactive(cell, output_hook=hear, stop_on_error=False, timeout=300)["content"]
            if reply["status"] != "ok":
                raise RuntimeError(f"{reply['ename']}: {reply['evalue']}")
        return [output for output in outputs if output.keys() & {"data", "text"}]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


def text_of(outputs):
    return "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in outputs)


def pictures(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


def results(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".floodbook" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files if "cache" not in path.parts}


@pytest.fixture(scope="module")
def desk(tmp_path_factory, make_valley):
    """A student's folder, with two kernels, and the results of notebooks 01 to 04."""
    home = tmp_path_factory.mktemp("desk")
    make_valley(home / "valley", **SETTINGS)
    with (home / "valley/study.yml").open("a") as file:
        file.write("# My own remark.\n")
    tabs = [Notebook(shutil.copytree(NOTEBOOKS, home / "notebooks")), Notebook(home / "notebooks")]
    try:
        for number in ("01", "02", "03", "04"):
            tabs[0].run(*tabs[0].open(number).cells)
        shutil.copytree(home / "papermill_runs", home / "finished")
        yield home, (home / "valley/study.yml").read_text(), tabs
    finally:
        for tab in tabs:
            tab.close()


@pytest.fixture
def lab(desk):
    home, settings, tabs = desk
    (home / "valley/study.yml").write_text(settings)
    for tab in tabs:
        tab.open("04")
    shutil.rmtree(home / "papermill_runs")
    shutil.copytree(home / "finished", home / "papermill_runs", ignore=shutil.ignore_patterns(".floodbook"))
    return home / "valley/study.yml", home / "papermill_runs/valley", *tabs


def test_an_interrupt_loses_nothing_even_while_saving(lab):
    _, folder, tab, _ = lab
    before = results(folder)
    tab.run(*tab.first, *tab.middle, "import time\ndef slow(path):\n    print('writing', flush=True); time.sleep(60)")
    with pytest.raises(RuntimeError, match="KeyboardInterrupt"):
        tab.run("step.save(maps={'ahp': maps['ahp'] / 2}, files={'slow.txt': slow})", interrupt_at="writing")
    assert results(folder) == before
    tab.run(tab.last, tab.last)
    assert results(folder) | {"manifest.json": b""} == before | {"manifest.json": b""} and "04" in Run(folder).steps


def test_skipped_cells_never_count_as_done(lab):
    _, folder, tab, _ = lab
    before = results(folder)
    with pytest.raises(RuntimeError, match="NameError"):
        tab.run(*tab.first, tab.last)
    assert results(folder) == before


def test_results_from_before_a_change_are_refused_by_name(lab):
    study, folder, tab, _ = lab
    tab.run(*tab.cells, "mine = weights")
    notes = Run(folder).steps["04"].notes
    tab.run(*tab.first, tab.last)  # nothing has changed, so they stand, and so do their notes
    assert notes and Run(folder).steps["04"].notes == notes
    before = results(folder)
    study.write_text(study.read_text() + "models.entropy: {}\n")
    with pytest.raises(RuntimeError, match=r"Nothing was saved, because models\.entropy changed"):
        tab.run(tab.last)
    said = text_of(tab.run(*tab.first))
    assert "models.entropy changed" in said and "maps, sheet" in said
    with pytest.raises(RuntimeError, match="name 'maps' is not defined"):
        tab.run(tab.last)
    assert results(folder) == before
    tab.run(*tab.middle, tab.last, "assert len(mine) < len(weights)")
    assert Run(folder).has("maps/entropy.tif")


def test_an_edited_cell_is_saved_only_with_all_that_follows_from_it(lab):
    _, folder, tab, _ = lab
    before, edited = results(folder), tab.edit("fb.AHP(", "fb.AHP({'hand': {'slope': 3}}, ")
    tab.run(*tab.first, *tab.middle, edited)
    below = tab.middle[[tab.ids[cell] for cell in tab.middle].index(tab.ids[edited]) + 1 :]
    (weighing,) = (cell for cell in below if "overlay_weights" in cell)
    for skipped in (below, [weighing]):
        with pytest.raises(RuntimeError, match=r"Nothing was saved, because .*weights.* may be out of date"):
            tab.run(*(cell for cell in below if cell not in skipped), tab.last)
    assert results(folder) == before
    tab.run(*below[below.index(weighing) :], tab.last)
    assert len(Run(folder).table("weights")) == 2


def test_two_open_notebooks_and_a_setting_changed_in_the_first(lab):
    study, folder, first, second = lab
    settings = study.read_text()
    second.run(*second.open("02").first)
    first.open("01", overrides="grid.cell_size=40").run(*first.first, *first.middle)
    assert study.read_text() == settings
    assert "is now kept in" in text_of(first.run(first.last))
    assert study.read_text() == settings.replace("# My own", "grid: {cell_size: 40}\n# My own")
    study.write_text(study.read_text().replace("cell_size: 40", "cell_size: 50"))
    with pytest.raises(RuntimeError, match="Nothing was saved, because grid changed"):
        first.run(first.last)  # which must not put its own value back
    study.write_text(study.read_text().replace("cell_size: 50", "cell_size: 40"))
    with pytest.raises(RuntimeError, match=r"Nothing was saved|replaced"):
        second.run(*second.middle, second.last)
    second.run(*second.cells)
    assert list(Run(folder).steps) == ["01", "02"] and Run(folder).study.grid.cell_size == 40
    with pytest.raises(RuntimeError, match="move seed=1 from `overrides` to"):
        first.run(*first.open("04", overrides="seed=1").first)
    first.open("04").run(first.first[0], first.first[1].replace("overrides)", "overrides, catch_up=True)"))
    assert list(Run(folder).steps) == ["01", "02", "03"] and Run(folder).study.grid.cell_size == 40


def test_figures_show_once_without_their_names_and_progress_leaves_nothing(lab):
    *_, tab, _ = lab
    shown = tab.run(*tab.first, *tab.middle)
    assert pictures(shown) == 3
    for cell in (
        "factors.hand.plot()",
        "fb.plot.susceptibility(maps.ahp)",
        "weights.hist()",
        "weights.plot();",
        "sheet",
    ):
        shown += (own := tab.run(cell))
        assert pictures(own) == len(own) == 1
    assert text_of(tab.run("[1, 2]", "weights.weight.to_numpy()[:0]")) == "[1, 2]\narray([], dtype=float64)"
    assert not any(name in text_of(shown) for name in ("<Figure", "<Axes", "<matplotlib"))
    bar = tab.run("import time\nfrom floodbook.messages import progress\nfor _ in progress([1], 'Slow'): time.sleep(2)")
    assert [output["data"]["text/plain"][:4] for output in bar] == ["Slow", ""]


def test_the_editor_reaches_the_map_of_a_headless_run(lab, raster, tmp_path):
    study, folder, tab, _ = lab
    before = raster(folder, "maps/ahp.tif")
    tab.run(*tab.first, *tab.middle, "editor = workflow.ahp_editor(step, judged, factors)")
    tab.run("old = bytes(editor.picture.value)")
    tab.run("editor.menus['hand', 'twi'].value = '1/9'\nassert editor.button.disabled")
    tab.run("editor.menus['hand', 'twi'].value = 5\nassert bytes(editor.picture.value) != old")
    tab.run(f"editor.button.click()\n__import__('numpy').save({str(tmp_path / 'seen')!r}, editor.scores.values)")
    assert "# My own remark." in study.read_text()
    run = run_study(study, folder.parent, say=print)
    made = raster(run, "maps/ahp.tif").filled(np.nan)
    np.testing.assert_allclose(made, np.load(tmp_path / "seen.npy"), atol=1e-6)
    assert not np.allclose(made, before) and run.has("maps/logistic.tif") and run.facts["ahp"]["given"] == 6
    assert "defaults in 5 of 6 pairs" in (folder / "report.html").read_text(encoding="utf-8")

    executed = "".join(path.read_text(encoding="utf-8") for path in folder.glob("notebooks/*.ipynb"))
    assert "image/png" in executed and "<Figure size" not in executed and "<Axes" not in executed
    (shown,) = tab.run(f"from floodbook.runs import Run\nRun({str(folder)!r})")
    assert 'href="../papermill_runs/valley/report.html"' in shown["data"]["text/html"]


def test_cells_are_passed_over_only_while_the_study_has_no_record(lab):
    file, folder, tab, _ = lab
    settings = file.read_text()
    file.write_text(settings.replace("inventory: flood.tif", ""))
    tab.open("04")
    first = tab.edit("recipe, overrides)", "recipe, overrides, catch_up=True)")
    assert "Passed over" in text_of(tab.run(tab.first[0], first, *tab.middle, tab.last))
    assert Run(folder).has("maps/ahp.tif") and not Run(folder).has("tables/samples.csv")
    file.write_text(settings)
    shown = text_of(tab.run(first, *tab.middle, tab.last))
    assert "Passed over" not in shown and "spatial_auc" in shown
