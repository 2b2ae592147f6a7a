"""A notebook's first cell: `start`, which begins its step, and the overrides that are typed there."""

import gc
import sys
from dataclasses import replace
from pathlib import Path

from floodbook.io.files import look_again
from floodbook.messages import FloodbookError, collected, shell
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.job import DEFAULT_RUNS, Job, among_notebooks, as_text, notebook_job, typed_overrides
from floodbook.workflow.runs.runner import Runner
from floodbook.workflow.runs.step import NotReadyError, Step
from floodbook.workflow.study.loading import Overrides, read_overrides
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.overlays import parameters_of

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
    """Begin a notebook's step: load the study, check that the earlier steps are current, and record notes from here on.

    No result changes until `step.save(...)`. If this is called again after the settings, the input files or an
    earlier step have changed, the variables that the notebook has computed are cleared, since they no longer hold.

    Parameters
    ----------
    number : str
        The step, from "01" to "12".
    study, runs, recipe
        As for `run_study`.
    overrides : str, list or dict, optional
        Settings to change. Those that are typed in a notebook are written to the study file when the step is saved,
        so that later notebooks and runs follow them. Those from papermill or from `--set` are not.
    catch_up : bool
        First run any earlier step that is not current.

    Returns
    -------
    Step
    """
    global _open_step
    number = number if number == steps.APPLY else steps.step_number(number)
    with collected() as notes:
        job = _load(study, runs, recipe, overrides)
    if steps.lacks_inventory(number, job.study) or (number == "01" and not job.study.has_rasters):
        reason = steps.why_unwanted(number, job.study)
        raise FloodbookError(f"{steps.NAMES[number]} cannot run: {reason}. Edit {job.file}.")
    code = _runner[1] if _runner and _runner[0] == str(job.folder) else ""
    if code:
        close_step()  # which holds the lock of the runner's draft
    elif catch_up:
        job = _catch_up(job, number)
    try:
        step = Step(number, job, code)
    except NotReadyError as error:
        first = f" Before that, move {as_text(job.typed)} from `overrides` to {job.file}." * job.lacks(job.typed)
        raise FloodbookError(
            f"{error}{first} Or add catch_up=True to this start(...) call to have that done."
        ) from None
    _open_step = step.follow(_open_step) if _open_step else step
    for text in notes:
        _open_step.note(text)
    _welcome(job)
    return _open_step


def keep_overrides(study: str | Path, overrides: Overrides, recipe: str | None = None) -> None:
    """Write the overrides that are typed in a notebook to the study file, and show a link to that file.

    This is for a notebook that has no step: `step.save` does it by itself.
    Overrides from papermill or from `--set` are not written.
    """
    with collected():
        job = _load(study, DEFAULT_RUNS, recipe, overrides)
    _welcome(job.kept())


def _welcome(job: Job) -> None:
    """In a notebook, show where the settings are, and have figures show under their cells from here on."""
    if shell():
        from floodbook.workflow.runs.figures import show_inline

        show_inline()
        session.show_link("Settings:", job.file)


def _load(study: str | Path, runs: str | Path, recipe: str | None, overrides: Overrides) -> Job:
    """The notebook's job, knowing which of its overrides a reader has typed."""
    if not _runner:
        look_again()
    job = notebook_job(study, runs, recipe, overrides)
    check_models(parameters_of(job.study))
    if _runner or not shell() or "overrides" in session.passed_parameters():
        return job
    given, lab = job.changes(), dict(read_overrides(session.lab_parameters().get("overrides")))
    if clash := [key for key in lab if given.get(key, lab[key]) != lab[key]]:
        raise FloodbookError(
            f"`floodbook lab --set` fixes {', '.join(clash)} for every notebook. Start it without that to change it."
        )
    job = replace(job, typed={key: value for key, value in given.items() if key not in lab})
    return job if job.lacks(job.typed) else job.kept()


def _catch_up(job: Job, number: str) -> Job:
    """Run the steps that this one builds on, with the reader's own notebooks if this is one of them."""
    notebooks, earlier = Path.cwd() if among_notebooks() else NOTEBOOKS, steps.needs(number, job.study)
    for path in (steps.notebook(notebooks, step) for step in earlier):
        if job.lacks(own := typed_overrides(path, but=job.typed)):
            session.show_note(
                f"{path.name} has the overrides {as_text(own)}, which {job.file} does not hold, so they are not "
                "followed here. Run that notebook to keep them."
            )
    Runner(job, notebooks, earlier, keep_edits=True).run()
    return job.kept()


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
    shell().reset()
    gc.collect()
    gc.freeze()  # what is left is the libraries, which later collections need not walk again
    if sys.platform == "linux":  # glibc keeps freed memory unless it is asked
        import ctypes

        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
