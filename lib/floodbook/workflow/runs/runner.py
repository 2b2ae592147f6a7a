"""The two ways into a study: `run_study` takes it through its notebooks, and `start` begins one of them."""

import gc
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from floodbook.io.files import look_again
from floodbook.messages import FloodbookError, collected, listening, shell
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.draft import Draft, discard_abandoned
from floodbook.workflow.runs.folder import NEXT, PATIENCE, REPORT, Folder, Manifest, Output, Record, locked
from floodbook.workflow.runs.job import DEFAULT_RUNS, Fingerprints, Job, as_text, code_checksum, typed_overrides
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.session import NOTE_PREFIX
from floodbook.workflow.runs.step import NotReadyError, Step, require_earlier_steps
from floodbook.workflow.study.loading import Overrides, read_overrides
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.plan import needed_factors

if TYPE_CHECKING:
    from floodbook.workflow.runs.kernel import Kernel

_open_step: Step | None = None
_runner: tuple[str, str] | None = None  # in the runner's kernel: the folder that it has locked, and the code's checksum


def _print(line: str) -> None:
    print(line, flush=True)


def run_study(
    study: str | Path,
    runs: str | Path = DEFAULT_RUNS,
    recipe: str | None = None,
    overrides: Overrides = None,
    only: str | Iterable[str] | None = None,
    force: bool = False,
    notebooks: str | Path | None = None,
    scheduler: str | None = None,
    say: Callable[[str], None] = _print,
) -> Run:
    """Bring a study's run folder up to date, as `floodbook run` does, and return it.

    Steps whose settings, input files and code have not changed are skipped. A run that stops leaves the last report
    and maps as they were, and the next one goes on from there.

    Parameters
    ----------
    study : str or Path
        A study file, a folder that holds a `study.yml`, or a shipped study's name, such as "demo".
    runs : str or Path
        The folder of run folders. Results go to `<runs>/<name>`, or with a `recipe` to `<runs>/<name>-<recipe>`.
    recipe : str, optional
        A recipe's name or file, in place of the study's own.
    overrides : str, list or dict, optional
        Settings for this run alone, as "seed=1 sampling.points=400", ["seed=1"] or {"seed": 1}.
    only : str or list of str, optional
        The steps to run, such as "01,02". By default, all that the study asks for.
    force : bool
        Redo steps that are current too.
    notebooks : str or Path, optional
        A folder of edited notebooks to run, in place of Floodbook's own.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers see the same files.
    say : callable
        Is given each line of progress. By default they are printed.

    Returns
    -------
    Run
        The results: `run.table("ranking")`, `run.path("recommended")`, `run.facts` and `run.folder`.

    Raises
    ------
    FloodbookError
        If a setting or a file needs fixing, or a notebook fails.

    Examples
    --------
    >>> import floodbook as fb
    >>> run = fb.run_study("demo", recipe="quick", overrides="grid.cell_size=250")  # doctest: +SKIP
    >>> run.table("ranking")[["label", "auc"]]  # doctest: +SKIP
    """
    job = notebook_job(study, runs, recipe, overrides)
    if notebooks:
        job = _following(job, Path(notebooks), say)
    numbers = None if only is None else _chosen(only.split(",") if isinstance(only, str) else only, job, say)
    Runner(job, Path(notebooks or NOTEBOOKS), scheduler, say).run(numbers, force)
    return Run(job.folder)


def _following(job: Job, notebooks: Path, say: Callable[[str], None]) -> Job:
    """The job under the overrides that are typed in edited notebooks, as well as its own, which beat them."""
    given, typed = job.changes(), dict[str, Any]()
    for path in (notebooks / f"{name}.ipynb" for name in steps.NAMES.values()):
        own = {
            key: value for key, value in (typed_overrides(path) if path.exists() else {}).items() if key not in given
        }
        if clash := [key for key in own if typed.get(key, own[key]) != own[key]]:
            raise FloodbookError(
                f"{path} and an earlier notebook give `overrides` that disagree on {', '.join(clash)}. "
                f"Take them out of the notebooks, and set it in {job.file}."
            )
        if replace(job, typed=own).unkept():
            say(f"{path.name} has the overrides {as_text(own)}, which this run follows in place of {job.file}.")
        typed |= own
    with collected(any_thread=False):
        return Job.load(job.file, job.folder.parent, job.recipe, typed | given) if typed else job


def _chosen(only: Iterable[str], job: Job, say: Callable[[str], None]) -> list[str]:
    numbers = sorted({steps.step_number(given) for given in only})
    for number in numbers:
        if reason := steps.why_unwanted(number, job.study):
            if number not in steps.MODEL_STEPS or steps.lacks_inventory(number, job.study):
                raise FloodbookError(f"{steps.NAMES[number]} cannot run: {reason}. Add it to {job.file}.")
            say(f"{steps.NAMES[number]} is skipped: {reason}.")
    return [number for number in numbers if number in steps.wanted(job.study)]


class Runner:
    """One run of one job. With `keep_edits`, a step stays current whatever cells made it."""

    def __init__(
        self,
        job: Job,
        notebooks: Path,
        scheduler: str | None = None,
        say: Callable[[str], None] = _print,
        keep_edits: bool = False,
    ) -> None:
        self.job, self.notebooks, self.scheduler, self.keep_edits = job, notebooks, scheduler, keep_edits
        self._say, self._said = say, set[str]()
        self._cleanup = ExitStack()

    def run(self, only: list[str] | None = None, force: bool = False) -> None:
        """Run the steps in `only` that are not current; by default all of the study's, and set aside any others."""
        numbers = steps.wanted(self.job.study) if only is None else only
        codes = {number: code_checksum(self._notebook(number)) for number in numbers}
        self._say(f"{self.job.study.name}: {self.job.folder}")
        with locked(self.job.folder), self._cleanup, listening(self._note, any_thread=False):
            discard_abandoned(self.job.folder)
            home, planned = Folder(self.job.folder), Folder(self.job.folder)
            home.clear_partial()
            self.job.claim(planned.manifest, force)
            self._plan(planned, codes, force, prune=only is None)
            same = planned.manifest.steps == home.manifest.steps and all(map(planned.manifest.stamp, codes))
            if same and (planned.is_intact(REPORT) or not any(map(planned.manifest.stamp, steps.REPORT_STEPS))):
                for number in numbers:
                    self._say_skipped(number)
                if only is None:
                    self._draft().discard()
                planned.save()
            else:
                reasons = self._begin_draft(home, planned.manifest, codes, force, prune=only is None)
                (home if home.manifest.steps else planned).save()  # with a warning that a run is under way
                self._renew(codes, reasons, cautious=REPORT in home.manifest.files)
        self._say_what_is_left(Folder(self.job.folder), only)

    def _plan(self, folder: Folder, codes: dict[str, str], force: bool, prune: bool) -> dict[str, str]:
        """Say why each step must be redone, and mark those as unfinished in the manifest, which is not saved."""
        manifest, prints = folder.manifest, Fingerprints(self.job, folder)
        reasons = {number: prints.why_stale(number) for number in codes if prints.of(number)}
        for number in codes:
            require_earlier_steps(number, prints, coming=codes)
        if any("models" in reason or "factors" in reason for reason in reasons.values()):
            needed_factors(self.job.study)  # refuses a misspelt name before any work
        prints.adopt()
        for number in codes.keys() & manifest.steps.keys():
            record = manifest.steps[number]
            edits = "" if self.keep_edits else _why_not_from(record, number, codes[number])
            reasons[number] = "forced" if force else reasons[number] or edits
            record.finished = not reasons[number]
        if prune:
            manifest.steps = {number: record for number, record in manifest.steps.items() if number in codes}
        return reasons

    def _begin_draft(
        self, home: Folder, planned: Manifest, codes: dict[str, str], force: bool, prune: bool
    ) -> dict[str, str]:
        """Fill the draft from the run folder and from what a stopped run left, and say why each step must be redone."""
        with locked(home.path, NEXT, PATIENCE):
            draft = self._draft()
            draft.clear_partial()
            base = home.manifest.model_copy(update={"study_file": planned.study_file, "inputs": planned.inputs})
            draft.rebase(base, keep=self._resumable(draft, home, codes))
            reasons = self._plan(draft, codes, force, prune)
            draft.drop_unclaimed()
            if force and prune:
                shutil.rmtree(draft.path / "cache", ignore_errors=True)
            draft.save()
        return reasons

    def _renew(self, codes: dict[str, str], reasons: dict[str, str], cautious: bool) -> None:
        """Run the draft's unfinished steps, and publish each; or, if `cautious`, none until all have succeeded."""
        try:
            for number, code in codes.items():
                if self._draft().manifest.stamp(number):
                    self._say_skipped(number)
                    continue
                self._run_step(number, code, reasons[number] or "an earlier step changed")
                if not cautious and number != max(codes):
                    self._draft().publish()
            self._cleanup.close()
            self._draft().publish()
        except BaseException:
            if cautious:
                self._say("  The run stopped. The report and maps are as they were before it.")
            raise
        self._draft().discard()
        Folder(self.job.folder).save()

    def _resumable(self, draft: Draft, home: Folder, codes: dict[str, str]) -> list[str]:
        """The steps that a stopped run took to their end and never published, if they hold for this job."""
        prints = Fingerprints(self.job, draft)
        return [
            number
            for number, record in draft.manifest.steps.items()
            if number in codes
            and record.started > home.manifest.steps.get(number, Record()).started
            and not (_why_not_from(record, number, codes[number]) or prints.why_stale(number))
        ]

    def _run_step(self, number: str, code: str, reason: str) -> None:
        from floodbook.workflow.runs.kernel import NotebookError

        job, clock = self.job, time.perf_counter()
        again = number in self._draft().manifest.steps
        self._say(f"  {steps.NAMES[number]}: running" + (f" again ({reason})" if again else ""))
        reset = f"__import__('importlib').import_module({__name__!r}).reset_kernel({str(job.folder)!r}, {code!r})"
        failed = f"notebooks/{steps.NAMES[number]}.failed.ipynb"
        (job.folder / failed).unlink(missing_ok=True)
        try:
            text = self._kernel.execute(self._notebook(number), job.parameters(), reset)
            draft = self._draft()
            record = draft.manifest.steps.get(number)
            if not (record and record.finished and record.code == code):
                raise NotebookError(
                    f"{self._notebook(number)} did not finish step {number} of {job.folder}. It must pass its "
                    "parameters to start(...), and end with step.save(...).",
                    text,
                )
        except NotebookError as error:
            if error.executed:
                Folder(job.folder).write_text(failed, error.executed)
            raise FloodbookError(str(error)) from None
        record.outputs.append(Output(path=_executed(number)))  # which shows that the notebook ran to its end
        draft.add_text(_executed(number), text)
        draft.save()
        self._say(f"    done in {time.perf_counter() - clock:.1f} s")

    def _say_skipped(self, number: str) -> None:
        self._say(f"  {steps.NAMES[number]}: current, skipped")

    def _say_what_is_left(self, folder: Folder, only: list[str] | None) -> None:
        behind = [number for number in sorted(folder.manifest.steps) if not folder.manifest.stamp(number)]
        if behind and not self.keep_edits:
            self._say(f"  Out of date now: {', '.join(behind)}. Run without --only to renew them.")
        if only is None and self.job.study.inventory is None:
            self._say(f"  No model was fitted: {steps.why_unwanted('02', self.job.study)}.")

    @cached_property
    def _kernel(self) -> "Kernel":
        from floodbook.workflow.runs.kernel import Kernel

        return self._cleanup.enter_context(closing(Kernel(self._say_once, self.scheduler)))

    def _draft(self) -> Draft:
        """The runner's draft as it is now: the kernel writes it too."""
        return Draft(self.job.folder, NEXT)

    def _notebook(self, number: str) -> Path:
        return self.notebooks / f"{steps.NAMES[number]}.ipynb"

    def _note(self, text: str) -> None:
        self._say_once(f"    {NOTE_PREFIX}{text}")

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._say(line)


def _why_not_from(record: Record, number: str, code: str) -> str:
    """Why a step's results cannot be taken for those of this code, run to its end; or "" if they can."""
    if record.code != code:
        return "its code changed" if record.code else "it was last run outside `floodbook run`"
    return "" if _executed(number) in [output.path for output in record.outputs] else "it is unfinished"


def _executed(number: str) -> str:
    return f"notebooks/{steps.NAMES[number]}.ipynb"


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
        The step, from "01" to "11".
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
        job = _with_typed(notebook_job(study, runs, recipe, overrides))
    check_models(job.study.models)
    if steps.lacks_inventory(number, job.study):
        raise FloodbookError(f"{steps.NAMES[number]} needs a record of floods. Add `inventory` to {job.file}.")
    code = _runner[1] if _runner and _runner[0] == str(job.folder) else ""
    if code:
        close_step()  # which holds the lock of the runner's draft
    elif catch_up:
        job = _catch_up(job, number)
    try:
        step = Step(number, job, code)
    except NotReadyError as error:
        first = f" Before that, move {as_text(job.typed)} from `overrides` to {job.file}." if job.unkept() else ""
        raise FloodbookError(
            f"{error}{first} Or add catch_up=True to this start(...) call to have that done."
        ) from None
    _open_step = step.follow(_open_step) if _open_step else step
    for text in notes:
        _open_step.note(text)
    _welcome(job)
    return _open_step


def notebook_job(study: str | Path, runs: str | Path, recipe: str | None, overrides: Overrides) -> Job:
    """The job that a notebook's parameters name.

    A notebook opened in notebooks/ takes relative paths from the folder above, where the commands are typed.
    """
    if not _runner:
        look_again()
    passed, home = session.passed_parameters(), Path()
    if _among_notebooks():
        above = Path.cwd().parent
        runs = runs if "runs" in passed else above / Path(runs).expanduser()
        home = home if Path(str(study)).expanduser().exists() else above
    return Job.load(study, runs, recipe, overrides, home)


def keep_overrides(study: str | Path, overrides: Overrides, recipe: str | None = None) -> None:
    """Write the overrides that are typed in a notebook to the study file, and show a link to that file.

    This is for a notebook that has no step: `step.save` does it by itself.
    Overrides from papermill or from `--set` are not written.
    """
    with collected():
        job = _with_typed(notebook_job(study, DEFAULT_RUNS, recipe, overrides))
    check_models(job.study.models)
    _welcome(job.kept())


def _welcome(job: Job) -> None:
    """In a notebook, show where the settings are, and have figures show under their cells from here on."""
    if shell():
        from floodbook.workflow.runs.figures import show_inline

        show_inline()
        session.show_link("Settings:", job.file)


def _with_typed(job: Job) -> Job:
    """The job, knowing which of its overrides a reader has typed."""
    if _runner or not shell() or session.overrides_were_passed():
        return job
    given, lab = job.changes(), dict(read_overrides(session.lab_parameters().get("overrides")))
    if clash := [key for key in lab if given.get(key, lab[key]) != lab[key]]:
        raise FloodbookError(
            f"`floodbook lab --set` fixes {', '.join(clash)} for every notebook. Start it without that to change it."
        )
    return replace(job, typed={key: value for key, value in given.items() if key not in lab})


def _catch_up(job: Job, number: str) -> Job:
    """Run the steps that this one builds on, with the reader's own notebooks if this is one of them."""
    notebooks, earlier = Path.cwd() if _among_notebooks() else NOTEBOOKS, steps.needs(number, job.study)
    for path in (notebooks / f"{steps.NAMES[step]}.ipynb" for step in earlier):
        own = {key: value for key, value in typed_overrides(path).items() if key not in job.typed}
        if replace(job, typed=own).unkept():
            session.show_note(
                f"{path.name} has the overrides {as_text(own)}, which {job.file} does not hold, so they are not "
                "followed here. Run that notebook to keep them."
            )
    Runner(job, notebooks, keep_edits=True).run(earlier)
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


def _among_notebooks() -> bool:
    return bool(shell()) and any(Path(f"{name}.ipynb").exists() for name in steps.NAMES.values())
