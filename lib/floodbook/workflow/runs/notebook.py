"""How a notebook starts its step, whether the runner, papermill or a reader runs it."""

import gc
import sys
from pathlib import Path

from floodbook.io import downloads
from floodbook.messages import FloodbookError, collected
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.job import DEFAULT_RUNS, Job
from floodbook.workflow.runs.step import NotReadyError, Step
from floodbook.workflow.study.loading import Overrides
from floodbook.workflow.study.models import check_models

_open_step: Step | None = None
_runner: tuple[str, str] | None = None  # in the runner's kernel: the folder that it has locked, and the code's checksum


def start(
    number: str,
    study: str | Path = "demo",
    runs: str | Path = DEFAULT_RUNS,
    recipe: str | None = None,
    overrides: Overrides = None,
    catch_up: bool = False,
) -> Step:
    """Load the study, check that the earlier steps are current, and record notes from here on.

    No result changes until `step.finish()`.
    With `catch_up=True`, earlier steps that are not current are run first. It ends any step that this kernel has open.
    """
    global _open_step
    from floodbook.workflow.runs.runner import Runner

    number = number if number == steps.APPLY else steps.step_number(number)
    with collected() as notes:
        job = notebook_job(study, runs, recipe, overrides)
    check_models(job.study.models)
    if steps.lacks_inventory(number, job.study):
        raise FloodbookError(f"{steps.NAMES[number]} needs a record of floods. Add `inventory` to {job.file}.")
    code = _runner[1] if _runner and _runner[0] == str(job.folder) else ""
    if catch_up and not code:
        beside = Path.cwd() if _among_notebooks() else NOTEBOOKS
        Runner(job, beside, keep_edits=True).run(steps.needs(number, job.study))
    try:
        _open_step = Step(number, job, code)
    except NotReadyError as error:
        raise FloodbookError(f"{error} Or add catch_up=True to this start(...) call to have that done.") from None
    for text in notes:
        _open_step.note(text)
    return _open_step


def notebook_job(study: str | Path, runs: str | Path, recipe: str | None, overrides: Overrides) -> Job:
    """The job that a notebook's parameters name, once any step that it has open is closed.

    A notebook opened in notebooks/ takes relative paths from the folder above, where the commands are typed.
    """
    close_step()
    if not _runner:
        downloads.look_again()
    passed = session.passed_parameters()
    if _among_notebooks():
        above = Path.cwd().parent
        runs = runs if "runs" in passed else above / Path(runs).expanduser()
        study = above / str(study) if not Path(str(study)).exists() and (above / str(study)).exists() else study
    return Job.load(study, runs, recipe, overrides)


def close_step() -> None:
    """End the step that this process has open, finished or not."""
    global _open_step
    if _open_step:
        _open_step.close()
        _open_step = None


def reset_kernel(folder: str, code: str) -> None:
    """Ready the runner's kernel for its next notebook: forget all but the imports, and write to the runner's draft."""
    global _runner
    close_step()
    _runner = folder, code
    session.shell().reset()
    gc.collect()
    gc.freeze()  # what is left is the libraries, which later collections need not walk again
    if sys.platform == "linux":  # glibc keeps freed memory unless it is asked
        import ctypes

        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def _among_notebooks() -> bool:
    return bool(session.shell()) and any(Path(f"{name}.ipynb").exists() for name in steps.NAMES.values())
