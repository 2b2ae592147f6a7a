"""One step's writing of a run folder."""

import html
import json
import platform
import re
import threading
import time
import weakref
from collections.abc import Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import floodbook
from floodbook.checksums import Checksum
from floodbook.messages import FloodbookError, collected, listening
from floodbook.parallel import limit_libraries
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.draft import Draft
from floodbook.workflow.runs.fingerprints import Fingerprints
from floodbook.workflow.runs.folder import NEXT, PATIENCE, inside, locked, partial
from floodbook.workflow.runs.job import Job
from floodbook.workflow.runs.manifest import Manifest, Output, Record, digest
from floodbook.workflow.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from PIL.Image import Image


class NotReadyError(FloodbookError):
    """A step that this one builds on is not current."""


class Step:
    """A step under way. What it saves goes to a draft, which replaces the step's results at `finish()`.

    Outside a notebook, use it in a `with` block. `code` is given by the runner alone, which has a draft of its own.
    """

    def __init__(self, number: str, job: Job, code: str = "") -> None:
        self.number, self.study, self._job = number, job.study, job
        self._clock = time.perf_counter()
        self._record = Record(started=datetime.now(UTC).isoformat(), code=code)
        self._mutex = threading.RLock()
        self._encoding: Future[None] | None = None
        limit_libraries()
        with ExitStack() as held:
            if code:
                held.enter_context(locked(job.folder, NEXT))
            self._draft = Draft(job.folder, NEXT) if code else held.enter_context(Draft.temporary(job.folder))
            held.enter_context(listening(self.note))
            self._begin()
            self._release = weakref.finalize(self, held.pop_all().close)
        self._drafted = Run(self._draft.path, writing=number)

    @property
    def run(self) -> Run:
        """The run with what this step has saved so far. Until `finish()`, its `folder` is the draft's."""
        return Run(self._job.folder) if self._record.finished and not self._record.code else self._drafted

    def note(self, text: str) -> None:
        """Record a note and show it, once."""
        with self._mutex:
            if text not in self._record.notes:
                self._record.notes.append(text)
                session.show_note(text)

    @contextmanager
    def output(self, relative: str, caption: str = "") -> Iterator[Path]:
        """Yield a temporary path for any result, such as `maps/ahp.tif`. It takes its place if the block succeeds."""
        with self._output(Output(path=relative, caption=caption)) as written:
            yield written

    def save_table(self, name: str, frame: "pd.DataFrame", caption: str = "") -> "pd.DataFrame":
        """Save `tables/<name>.csv`, without the index, and return the frame."""
        from floodbook.workflow.runs.tables import write_table

        output = Output(path=f"tables/{name}.csv", caption=caption)
        with self._output(output) as written:
            output.types = write_table(frame, written)
        return frame

    def save_figure(self, name: str, figure: "Figure", caption: str = "") -> None:
        """Save `figures/<name>.png` at print resolution and `figures/<name>.svg`, and show the figure in the cell."""
        from floodbook.workflow.runs import pictures

        image = pictures.draw(figure)
        if session.shell():
            session.show_picture(pictures.preview(image), caption)
        self._wait()
        with self.output(f"figures/{name}.svg", caption) as written:
            pictures.write_svg(figure, written)
        output = Output(path=f"figures/{name}.png", caption=caption)
        if self._record.finished:
            self._save_png(output, image)
        else:
            with self._mutex:
                self._list(output)  # now, to keep its place in the order
            self._encoding = _background().submit(self._save_png, output, image)

    def save_facts(self, **facts: Any) -> None:
        """Keep small JSON values in the manifest, for later steps and the report. NaN becomes None."""
        text = json.dumps(facts, default=lambda value: value.tolist())  # NumPy's numbers and arrays
        merged = self._record.facts | json.loads(text, parse_constant=lambda _: None)
        with self._mutex:
            if merged != self._record.facts:
                self._reopen()
                self._record.facts = merged
                self._draft.save()

    def finish(self) -> None:
        """Replace the step's results and the report with the new ones, and set aside any that were not made again."""
        self._wait()
        with self._mutex:
            record, files = self._record, self._draft.manifest.files
            record.outputs = [output for output in record.outputs if output.path in files]
            results = {output.path: files[output.path].sha256 for output in record.outputs}
            record.stamp = digest([record.fingerprint, record.upstream, record.facts, sorted(results.items())])
            record.seconds = record.seconds or round(time.perf_counter() - self._clock, 2)
            record.finished = True
            try:
                if not record.code:  # the runner publishes its draft itself
                    self._publish()
            except BaseException:
                record.finished = False
                raise
            finally:
                self._draft.save()

    def close(self) -> None:
        """Stop recording notes, and discard whatever `finish()` has not kept."""
        if self._encoding:
            self._encoding.exception()  # waits
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Step {self.number} of '{self.study.name}', in {self._job.folder}"

    def _repr_html_(self) -> str:
        return f"<p>Step {html.escape(self.number)}</p>{self.study._repr_html_()}{self.run._repr_html_()}"

    def _begin(self) -> None:
        manifest, record = self._draft.manifest, self._record
        self._job.claim(manifest)
        prints = Fingerprints(self._job, self._draft)
        require_earlier_steps(self.number, prints)
        record.fingerprint = prints.of(self.number)
        prints.adopt()
        record.upstream = {number: manifest.stamp(number) for number in steps.follows(self.number, self.study)}
        manifest.steps[self.number] = record
        manifest.packages = _packages()
        self._draft.drop_unclaimed()
        self._draft.save()

    def _publish(self) -> None:
        """Join the draft to the run folder as it is now, unless what this step read has changed meanwhile."""
        draft = self._draft
        with locked(draft.home, patience=PATIENCE), listening(session.show_note, any_thread=False):
            Draft(draft.home, NEXT).clear_partial()
            base = Manifest.read(draft.home)
            with collected(any_thread=False):  # any note of this was made at the start
                self._job.claim(base)
            base.inputs |= draft.manifest.inputs
            base.packages = _packages()
            draft.rebase(base, keep=[self.number])
            prints = Fingerprints(self._job, draft)
            reason = prints.why_stale(self.number)
            prints.adopt()
            if not draft.manifest.stamp(self.number):
                raise FloodbookError(
                    f"Nothing was saved, because {reason or 'an earlier step changed'} since this notebook started. "
                    "Run it again from the top."
                )
            draft.publish()

    @contextmanager
    def _output(self, output: Output) -> Iterator[Path]:
        draft = self._draft
        with partial(draft.path, inside(draft.path, output.path).name) as written:
            yield written
            checksum = Checksum.of(written)
            with self._mutex:
                same = draft.is_intact(output.path) and draft.manifest.files[output.path].sha256 == checksum.sha256
                if not (same and output in self._record.outputs and self._record.finished):
                    self._reopen()
                    self._list(output)
                    draft.add(written, output.path, checksum)

    def _list(self, output: Output) -> None:
        self._record.outputs = list({each.path: each for each in [*self._record.outputs, output]}.values())

    def _reopen(self) -> None:
        """A change after `finish()` waits in the draft, since the step's other results may no longer agree with it."""
        if self._record.finished:
            self._record.finished = False
            session.show_note("This change is not saved yet. Run the cells below it too, down to step.finish().")

    def _save_png(self, output: Output, image: "Image") -> None:
        from floodbook.workflow.runs.pictures import write_png

        with self._output(output) as written:
            write_png(image, written)

    def _wait(self) -> None:
        if self._encoding:
            self._encoding.result()


def require_earlier_steps(number: str, prints: Fingerprints, coming: Container[str] = ()) -> None:
    """Refuse to go on unless every step that this one builds on is current, or is `coming` before it."""
    earlier = [step for step in steps.needs(number, prints.job.study) if step not in coming]
    reasons = {step: prints.why_not_current(step) for step in earlier}
    first = next((step for step in earlier if reasons[step]), None)
    if first:
        behind = [step for step in earlier if reasons[step] or first in steps.needs(step, prints.job.study)]
        raise NotReadyError(
            f"{steps.NAMES[number]} builds on {steps.NAMES[first]}, which is not current in {prints.job.folder}: "
            f"{reasons[first]}. Run {', '.join(behind)} first."
        )


@cache
def _background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


@cache
def _packages() -> dict[str, str]:
    """The versions of Python, Floodbook and what it depends on, read without importing any."""
    from importlib import metadata

    needed = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("floodbook") or [] if "extra ==" not in line]
    found = {name: package.version for name in needed for package in metadata.distributions(name=name)}
    return {"python": platform.python_version(), "floodbook": floodbook.__version__, **found}
