"""Tiny stand-ins for a study, its notebooks and its report, so that the run folder is tested on its own."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio

from floodbook.runs import start
from floodbook.workflow.runs import folder, steps
from floodbook.workflow.runs.starting import close_step

STUDY = """\
name: valley
recipe: quick
dem: dem.tif
inventory: floods.csv
factors: [slope]
models: {logistic: {}, random_forest: {}}
"""
PARAMETERS = 'study = "demo"\nruns = "papermill_runs"\nrecipe = ""\noverrides = ""'
START = 'from floodbook.runs import start\nstep = start("{}", study, runs, recipe, overrides)'
RESULTS = """\
texts, facts, tables = {f"maps/{step.number}.txt": step.number}, {}, {}
"""
SAVE = "step.save(files={n: lambda p, t=t: p.write_text(t) for n, t in texts.items()}, facts=facts, tables=tables)"
REPORT = """\
import sys, types
report = sys.modules["floodbook.workflow.runs.report.files"] = types.ModuleType("files")
report.report_files = lambda run: {"report.html": " ".join(run.steps).encode()}
"""


class Valley:
    def __init__(self, home):
        self.home, self.file, self.runs = home, home / "study.yml", home / "runs"
        self.folder, self.notebooks = self.runs / "valley", home / "notebooks"
        self.notebooks.mkdir(parents=True)
        self.file.write_text(STUDY)
        (home / "floods.csv").write_text("x,y\n500015,4000015\n")
        self.write_dem(1)
        for number in steps.NAMES:
            self.write_notebook(number)

    def write_dem(self, height):
        transform = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_090)
        with rasterio.open(self.home / "dem.tif", "w", "GTiff", 3, 3, 1, "EPSG:32617", transform, "float32") as dem:
            dem.write(np.full((1, 3, 3), height, "float32"))

    def write_notebook(self, number, body="pass", end=SAVE, typed=""):
        cell = {"cell_type": "code", "execution_count": None, "outputs": []}
        cells = [
            cell | {"id": f"c{index}", "source": source, "metadata": {"tags": [] if index else ["parameters"]}}
            for index, source in enumerate(
                [PARAMETERS + f" {typed!r}", START.format(number), REPORT + RESULTS, body, end]
            )
        ]
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        path = self.notebooks / f"{steps.NAMES[number]}.ipynb"
        path.write_text(json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}))
        return path

    def start(self, number, overrides=None):
        return start(number, self.file, self.runs, overrides=overrides)

    @staticmethod
    def save(step, texts, **results):
        files = {name: partial(Path.write_text, data=text) for name, text in texts.items()}
        return step.save(files=files, **results)

    def do(self, *numbers, overrides=None):
        """Take the steps in this process, as a reader would by hand."""
        for number in numbers:
            step = self.start(number, overrides)
            self.save(step, {f"maps/{number}.txt": number})
        close_step()
        return step.run

    def results(self):
        """The bytes of each file that a user sees in the run folder."""
        files = {path.relative_to(self.folder).as_posix(): path for path in self.folder.rglob("*") if path.is_file()}
        return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".floodbook")}

    def command(self, *options):
        places = ["--runs", self.runs, "--notebooks", self.notebooks]
        return [sys.executable, "-m", "floodbook", "run", *map(str, [self.file, *places, *options])]


@pytest.fixture
def valley(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "floodbook.workflow.runs.report.files", None)
    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 0)
    monkeypatch.setattr("floodbook.workflow.runs.kernel.WARM_UP", "pass")
    exec(REPORT)
    yield Valley(tmp_path / "río {x}")
    close_step()
