"""`run_study`, which takes a study through its notebooks."""

import importlib
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from floodbook.io.files import look_again
from floodbook.messages import FloodbookError, collected, listening, say_now
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs import steps
from floodbook.workflow.runs.draft import Draft, discard_abandoned
from floodbook.workflow.runs.folder import (
    NEXT,
    PATIENCE,
    PRIVATE,
    REPORT,
    TILES,
    Folder,
    Manifest,
    Output,
    Record,
    locked,
)
from floodbook.workflow.runs.job import (
    DEFAULT_RUNS,
    Fingerprints,
    Job,
    as_text,
    code_checksum,
    notebook_job,
    typed_overrides,
)
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.session import NOTE_PREFIX
from floodbook.workflow.runs.step import require_earlier_steps
from floodbook.workflow.study.loading import Overrides
from floodbook.workflow.study.plan import needed_factors

if TYPE_CHECKING:
    from floodbook.workflow.runs.kernel import Kernel

RESET = "from floodbook.workflow.runs.starting import reset_kernel; reset_kernel({folder!r}, {code!r})"


def run_study(
    study: str | Path,
    runs: str | Path = DEFAULT_RUNS,
    recipe: str | None = None,
    overrides: Overrides = None,
    only: str | Iterable[str] | None = None,
    force: bool = False,
    notebooks: str | Path | None = None,
    scheduler: str | None = None,
    say: Callable[[str], None] = say_now,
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
    look_again()
    with collected(any_thread=False):  # each step makes these notes again, and keeps them
        job = notebook_job(study, runs, recipe, overrides)
    if notebooks:
        job = _following(job, Path(notebooks), say)
    numbers = None if only is None else _chosen(only.split(",") if isinstance(only, str) else only, job, say)
    Runner(job, Path(notebooks or NOTEBOOKS), numbers, force, scheduler, say).run()
    return Run(job.folder)


def _following(job: Job, notebooks: Path, say: Callable[[str], None]) -> Job:
    """The job under the overrides that are typed in edited notebooks, as well as its own, which beat them."""
    given, typed = job.changes(), dict[str, Any]()
    for path in filter(Path.exists, (steps.notebook(notebooks, number) for number in steps.NAMES)):
        own = typed_overrides(path, but=given)
        if clash := [key for key in own if typed.get(key, own[key]) != own[key]]:
            raise FloodbookError(
                f"{path} and an earlier notebook give `overrides` that disagree on {', '.join(clash)}. "
                f"Take them out of the notebooks, and set it in {job.file}."
            )
        if job.lacks(own):
            say(f"{path.name} has the overrides {as_text(own)}, which this run follows in place of {job.file}.")
        typed |= own
    with collected(any_thread=False):
        return Job.load(job.file, job.folder.parent, job.recipe, typed | given) if typed else job


def _chosen(only: Iterable[str], job: Job, say: Callable[[str], None]) -> list[str]:
    numbers = sorted({steps.step_number(given) for given in only})
    for number in numbers:
        if reason := steps.why_unwanted(number, job.study):
            if number not in steps.MODEL_STEPS or steps.lacks_inventory(number, job.study):
                raise FloodbookError(f"{steps.NAMES[number]} cannot run: {reason}. Edit {job.file}.")
            say(f"{steps.NAMES[number]} is skipped: {reason}.")
    return [number for number in numbers if number in steps.wanted(job.study)]


@dataclass
class Runner:
    """One run of one job: of the steps in `only`, or else of all the study's, with any others set aside.

    With `keep_edits`, a step stays current whatever cells made it.
    """

    job: Job
    notebooks: Path
    only: list[str] | None = None
    force: bool = False
    scheduler: str | None = None
    say: Callable[[str], None] = say_now
    keep_edits: bool = False

    def __post_init__(self) -> None:
        numbers = steps.wanted(self.job.study) if self.only is None else self.only
        self._codes = {number: code_checksum(steps.notebook(self.notebooks, number)) for number in numbers}
        self._said, self._cleanup = set[str](), ExitStack()

    def run(self) -> None:
        """Run the steps that are not current."""
        self.say(f"{self.job.study.name}: {self.job.folder}")
        self.job.fetch(lambda line: self.say(f"  {line}"))
        with locked(self.job.folder), self._cleanup, listening(self._note, any_thread=False):
            discard_abandoned(self.job.folder)
            home, planned = Folder(self.job.folder), Folder(self.job.folder)
            home.clear_partial()
            self.job.claim(planned.manifest, self.force)
            self._plan(planned)
            same = planned.manifest.steps == home.manifest.steps and all(map(planned.manifest.stamp, self._codes))
            reported = planned.is_intact(REPORT) and all((home.path / own).exists() for own in home.manifest.reports())
            if same and (reported or not any(map(planned.manifest.stamp, steps.REPORT_STEPS))):
                for number in self._codes:
                    self._say_skipped(number)
                if self.only is None:
                    self._draft().discard()
                planned.save()
            else:
                reasons = self._begin_draft(home, planned.manifest)
                (home if home.manifest.steps else planned).save()  # with a warning that a run is under way
                self._renew(reasons, cautious=REPORT in home.manifest.files)
        self._say_what_is_left(Manifest.read(self.job.folder))

    def _plan(self, folder: Folder) -> dict[str, str]:
        """Say why each step must be redone, and mark those as unfinished in the manifest, which is not saved."""
        manifest, prints = folder.manifest, Fingerprints(self.job, folder)
        reasons = {number: prints.why_stale(number) for number in self._codes if prints.of(number)}
        for number in self._codes:
            require_earlier_steps(number, prints, coming=self._codes)
        if any("models" in reason or "factors" in reason for reason in reasons.values()):
            needed_factors(self.job.study)  # refuses a misspelt name before any work
        prints.adopt()
        for number in self._codes.keys() & manifest.steps.keys():
            record = manifest.steps[number]
            edits = "" if self.keep_edits else _why_not_from(record, number, self._codes[number])
            reasons[number] = "forced" if self.force else reasons[number] or edits
            record.finished = not reasons[number]
        if self.only is None:
            manifest.steps = {number: record for number, record in manifest.steps.items() if number in self._codes}
        return reasons

    def _begin_draft(self, home: Folder, planned: Manifest) -> dict[str, str]:
        """Fill the draft from the run folder and from what a stopped run left, and say why each step must be redone."""
        with locked(home.path, NEXT, PATIENCE):
            draft = self._draft()
            draft.clear_partial()
            base = home.manifest.model_copy(update={"study_file": planned.study_file, "inputs": planned.inputs})
            draft.rebase(base, keep=self._resumable(draft, home))
            reasons = self._plan(draft)
            draft.drop_unclaimed()
            if self.force:
                shutil.rmtree(draft.path / PRIVATE / TILES, ignore_errors=True)
            if self.force and self.only is None:
                shutil.rmtree(draft.path / "cache", ignore_errors=True)
            draft.save()
        return reasons

    def _renew(self, reasons: dict[str, str], cautious: bool) -> None:
        """Run the draft's unfinished steps, and publish each; or, if `cautious`, none until all have succeeded.

        The report is not written just before the last step, which is brief, unless that step fails.
        """
        held_back, warming = False, ThreadPoolExecutor(1)
        try:
            for number, code in self._codes.items():
                if self._draft().manifest.stamp(number):
                    self._say_skipped(number)
                    continue
                self._run_step(number, code, reasons[number] or "an earlier step changed")
                later = [other for other in self._codes if other > number]
                if set(later) & set(steps.REPORT_STEPS):  # this process would else sit idle while they run
                    warming.submit(_prepare_report)
                held_back = not cautious and later == [steps.BRIEF] and number in steps.REPORT_STEPS
                if later and not cautious and not held_back:
                    self._draft().publish()
            self._cleanup.close()
            self._draft().publish()
        except BaseException as error:
            if held_back and isinstance(error, FloodbookError):
                self._draft().publish()
            if cautious:
                self.say("  The run stopped. The report and maps are as they were before it.")
            raise
        self._draft().discard()
        Folder(self.job.folder).save()

    def _resumable(self, draft: Draft, home: Folder) -> list[str]:
        """The steps that a stopped run took to their end and never published, if they hold for this job."""
        prints = Fingerprints(self.job, draft)
        return [
            number
            for number, record in draft.manifest.steps.items()
            if number in self._codes
            and record.started > home.manifest.steps.get(number, Record()).started
            and not (_why_not_from(record, number, self._codes[number]) or prints.why_stale(number))
        ]

    def _run_step(self, number: str, code: str, reason: str) -> None:
        from floodbook.workflow.runs.kernel import NotebookError

        job, notebook, clock = self.job, steps.notebook(self.notebooks, number), time.perf_counter()
        again = number in self._draft().manifest.steps
        self.say(f"  {steps.NAMES[number]}: running" + (f" again ({reason})" if again else ""))
        failed = f"notebooks/{steps.NAMES[number]}.failed.ipynb"
        (job.folder / failed).unlink(missing_ok=True)
        try:
            text = self._kernel.execute(notebook, job.parameters(), RESET.format(folder=str(job.folder), code=code))
            draft = self._draft()
            record = draft.manifest.steps.get(number)
            if not (record and record.finished and record.code == code):
                raise NotebookError(
                    f"{notebook} did not finish step {number} of {job.folder}. It must pass its "
                    "parameters to start(...), and end with step.save(...).",
                    text,
                )
        except NotebookError as error:
            if error.executed:
                Folder(job.folder).write_text(failed, error.executed)
            raise FloodbookError(str(error)) from None
        draft.clear_partial()  # the step's cached rasters, which its results may be links to
        shutil.rmtree(draft.path / PRIVATE / TILES, ignore_errors=True)
        draft.redate(output.path for output in record.outputs if (draft.path / output.path).exists())
        draft.add_text(_executed(number), text)
        record.outputs.append(Output(path=_executed(number)))  # which shows that the notebook ran to its end
        draft.save()
        self.say(f"    done in {time.perf_counter() - clock:.1f} s")

    def _say_skipped(self, number: str) -> None:
        self.say(f"  {steps.NAMES[number]}: current, skipped")

    def _say_what_is_left(self, manifest: Manifest) -> None:
        behind = [number for number in sorted(manifest.steps) if not manifest.stamp(number)]
        if behind and not self.keep_edits:
            self.say(f"  Out of date now: {', '.join(behind)}. Run without --only to renew them.")
        if self.only is None and steps.lacks_inventory("08", self.job.study):
            self.say(f"  No model was fitted: {steps.why_unwanted('08', self.job.study)}.")

    @cached_property
    def _kernel(self) -> "Kernel":
        from floodbook.workflow.runs.kernel import Kernel

        return self._cleanup.enter_context(closing(Kernel(self._say_once, self.scheduler)))

    def _draft(self) -> Draft:
        """The runner's draft as it is now: the kernel writes it too."""
        return Draft(self.job.folder, NEXT)

    def _note(self, text: str) -> None:
        self._say_once(f"    {NOTE_PREFIX}{text}")

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.say(line)


def _why_not_from(record: Record, number: str, code: str) -> str:
    """Why a step's results cannot be taken for those of this code, run to its end; or "" if they can."""
    if record.code != code:
        return "its code changed" if record.code else "it was last run outside `floodbook run`"
    return "" if _executed(number) in [output.path for output in record.outputs] else "it is unfinished"


def _executed(number: str) -> str:
    return f"notebooks/{steps.NAMES[number]}.ipynb"


def _prepare_report() -> None:
    """Import the report's libraries and compile its templates, which takes as long as writing it."""
    from floodbook.workflow.runs.report import content

    for library in f"{content.__package__}.files", "dask.array", "geopandas", "pyogrio", "rioxarray":
        importlib.import_module(library)
    for name in content.templates().list_templates(["html", "qgs", "qml", "xml"]):
        content.templates().get_template(name)
