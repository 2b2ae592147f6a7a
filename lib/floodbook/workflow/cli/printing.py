"""`floodbook run`, and what it prints. A run with nothing to do imports nothing heavy."""

import csv
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from floodbook.messages import FloodbookError
from floodbook.parallel import SCHEDULER_VARIABLE, cluster_map, connect
from floodbook.workflow.runs.folder import REPORT
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.runner import run_study
from floodbook.workflow.study.loading import study_file

RANKING = "tables/ranking.csv"
SCORES = {"average_precision": "Avg. precision", "csi": "CSI", "tss": "TSS", "random_auc": "AUC, random split"}


def aligned(rows: list[list[str]]) -> str:
    """The rows as lines of left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def run_studies(studies: list[str], scheduler: str | None, **options: Any) -> None:
    """Run each study, whether or not those before it fail. On a cluster, several studies are a task each."""
    say = partial(print, flush=True)
    if scheduler:
        connect(scheduler)  # to refuse a wrong address before any work
    if len(studies) == 1:
        say(summary(run_study(studies[0], scheduler=scheduler, say=say, **options)))
        return
    if scheduler:
        os.environ[SCHEDULER_VARIABLE] = scheduler
        if options["recipe"] and Path(options["recipe"]).is_file():  # a worker has its own working folder
            options["recipe"] = str(Path(options["recipe"]).absolute())
        outcomes = cluster_map(partial(_run_quietly, options), list(map(_anywhere, studies)))
    else:
        outcomes = (("", _attempt(options, study, say)) for study in studies)
    failed = []
    for study, (printed, problem) in zip(studies, outcomes, strict=True):
        say(printed)
        if problem:
            print(f"Error in {study}: {problem}\n", file=sys.stderr, flush=True)
            failed.append(study)
    if failed:
        raise FloodbookError(f"{len(failed)} of {len(studies)} studies failed: {', '.join(failed)}.")


def summary(run: Run) -> str:
    """The ranking of the models, if there is one, and where the report is."""
    lines = [""]
    if run.has(RANKING):
        folds = run.facts.get("folds_kind", "spatial")
        with (run.folder / RANKING).open(encoding="utf-8-sig", newline="") as file:  # pandas is slow to import
            rows = [_cells(row, folds) for row in csv.DictReader(file)]
        lines.append(aligned([list(rows[0]), *(list(row.values()) for row in rows)]))
    return "\n".join([*lines, f"Report: {run.folder / REPORT}" if run.has(REPORT) else f"Results: {run.folder}"])


def _cells(row: dict[str, str], folds: str) -> dict[str, str]:
    """A model's scores by their headings. Which of them there are depends on the inventory."""

    def number(key: str) -> str:
        return f"{float(row[key]):.3f}" if row[key] else "-"

    cells = {"Model": row["label"].removeprefix("'")}
    auc = "Spatial AUC" if folds == "spatial" else "AUC in random folds"
    cells[f"{auc} (interval)"] = f"{number('auc')} ({number('low')} to {number('high')})"
    if "worst_fold" in row:
        cells["Between folds"] = f"{number('worst_fold')} to {number('best_fold')}"
    return cells | {heading: number(key) for key, heading in SCORES.items() if key in row}


def _attempt(options: dict[str, Any], study: str, say: Callable[[str], None]) -> str:
    """Run a study, and return what stopped it, or ""."""
    try:
        say(summary(run_study(study, say=say, **options)))
    except FloodbookError as error:
        return str(error)
    except Exception as error:  # even a fault of ours in one study must not cost the others their night
        return repr(error)
    return ""


def _run_quietly(options: dict[str, Any], study: str) -> tuple[str, str]:
    lines: list[str] = []
    problem = _attempt(options, study, lines.append)
    return "\n".join([*lines, ""]), problem


def _anywhere(study: str) -> str:
    """The study's absolute path. A missing one is left for its own task to report."""
    try:
        return str(study_file(study))
    except FloodbookError:
        return str(Path(study).absolute())
