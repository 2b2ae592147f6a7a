"""One step's writing of a run folder."""

import html
import json
import platform
import re
import threading
import time
import weakref
from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import floodbook
from floodbook.checksums import Checksum
from floodbook.machine import limit_libraries
from floodbook.messages import FloodbookError, collected, listening
from floodbook.places import PACKAGE
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.draft import Draft
from floodbook.workflow.runs.folder import NEXT, PATIENCE, Manifest, Output, Record, digest, inside, locked, partial
from floodbook.workflow.runs.job import Fingerprints, Job
from floodbook.workflow.runs.run import Run, raster_name, write_table

if TYPE_CHECKING:
    import pandas as pd

CAPTIONS = PACKAGE / "workflow" / "report" / "captions"
Rasters = TypeVar("Rasters")


class NotReadyError(FloodbookError):
    """A step that this one builds on is not current."""


class Step:
    """A step under way, as `start` returns it. Nothing in the run folder changes until `save`.

    Outside a notebook, use it in a `with` block. `code` is given by the runner alone, which has a draft of its own.

    Attributes
    ----------
    study : Study
        The settings.
    run : Run
        The results of the other steps; after `save`, this one's too.
    headless : bool
        Whether `floodbook run` is running the notebook, so that nobody will use a widget.
    """

    def __init__(self, number: str, job: Job, code: str = "") -> None:
        self.number, self.study, self.job = number, job.study, job
        self.headless = bool(code)
        self._clock, self._seconds = time.perf_counter(), 0.0
        self._notes: list[str] = []
        self._saved_notes: list[str] | None = None
        self._earlier_notes: list[str] = []
        self._variables = session.Variables()
        self._mutex = threading.Lock()
        limit_libraries()
        with ExitStack() as held:
            if code:
                held.enter_context(locked(job.folder, NEXT))
            self._draft = Draft(job.folder, NEXT) if code else held.enter_context(Draft.temporary(job.folder))
            held.enter_context(listening(self.note))
            self._begun = self._begin(code)
            self._held = held.pop_all()
        self._release = weakref.finalize(self, self._held.close)
        self.run = Run(self._draft.path)

    def note(self, text: str) -> None:
        """Record a note and show it, once."""
        with self._mutex:
            if text not in self._notes:
                self._notes.append(text)
                session.show_note(text)

    def cache(self, rasters: Rasters) -> Rasters:
        """Compute lazy rasters now, in one pass, so that drawing and saving them do not compute them again.

        Parameters
        ----------
        rasters : DataArray, Dataset or dict of DataArray
            Any that is in memory, or None, is left as it is.

        Returns
        -------
        The same, read lazily from scratch files that last as long as this step.
        """
        import xarray as xr

        from floodbook.io.geotiff import open_raster, write_rasters

        if rasters is None:
            return rasters
        self._require_open()
        given: Any = {"": rasters} if isinstance(rasters, xr.DataArray) else rasters
        lazy = {name: raster for name, raster in given.items() if raster is not None and raster.chunks}
        with ExitStack() as scratch:
            paths = {name: scratch.enter_context(partial(self._draft.path, "cached.tif")) for name in lazy}
            write_rasters({paths[name]: raster for name, raster in lazy.items()})
            self._held.push(scratch.pop_all())
        opened = {name: open_raster(paths[name], raster.name, raster.attrs) for name, raster in lazy.items()}
        for name, raster in opened.items():
            opened[name] = raster.assign_coords(lazy[name].coords).rename(lazy[name].name)
        cached: Any = given.assign(opened) if isinstance(given, xr.Dataset) else {**given, **opened}
        return cached[""] if isinstance(rasters, xr.DataArray) else cached

    def save(
        self,
        *,
        tables: Mapping[str, "pd.DataFrame | None"] | None = None,
        figures: Mapping[str, Any] | None = None,
        maps: Mapping[Any, Any] | None = None,
        factors: Mapping[Any, Any] | None = None,
        files: Mapping[str, Callable[[Path], object] | None] | None = None,
        facts: Mapping[str, Any] | None = None,
        fits: Any = None,
        captions: Mapping[str, str] | None = None,
    ) -> Run:
        """Replace all of this step's results, and the report, in one move. If anything fails, nothing changes.

        A result that is None is left out. Earlier results that are not made again are moved to `set_aside/`.

        Parameters
        ----------
        tables : dict of DataFrame
            Saved as `tables/<name>.csv`, without the index.
        figures : dict of Figure or Axes
            Saved as `figures/<name>.png`, at 300 dots an inch, and `figures/<name>.svg`.
        maps, factors : Dataset or dict of DataArray
            Saved as `maps/<name>.tif` and `factors/<name>.tif`.
        files : dict of callable
            For each path within the run folder, a function that writes that file to the path that it is given.
        facts : dict
            Small JSON values for later steps and the report. NaN becomes None.
        fits : object
            Fitted models, which `Run.fits` gives back.
        captions : dict of str
            By keys such as `tables/<name>`, for results that have no caption yet. The report shows those with one.

        Returns
        -------
        Run
        """
        self._require_open()
        job = self._job_now()
        draft, record = self._draft, self._begun.model_copy(deep=True)
        draft.manifest.steps[self.number] = record
        draft.save()
        text = json.dumps(dict(facts or {}), default=lambda value: value.tolist())  # NumPy's numbers and arrays
        record.facts = json.loads(text, parse_constant=lambda _: None)
        outputs = [
            *self._write_figures(_present(figures)),
            *self._write_rasters(maps=_present(maps), factors=_present(factors)),
            *self._write_tables(_present(tables)),
            *(self._write(relative, write) for relative, write in _present(files).items()),
        ]
        known = Run(draft.path).facts | record.facts
        record.outputs = _captioned(outputs, self.number, captions or {}, {**known, "facts": known, "study": job.study})
        draft.drop_unclaimed()
        results = sorted((output.path, draft.manifest.files[output.path].sha256) for output in outputs)
        record.stamp = digest([record.fingerprint, record.upstream, record.facts, results])
        if fits is not None:
            Run(draft.path).keep_fits(self.number, record.stamp, fits)
        record.notes = list(dict.fromkeys([*self._earlier_notes * self._variables.any_carried(), *self._notes]))
        record.seconds = self._seconds = self._seconds or round(time.perf_counter() - self._clock, 2)
        record.finished = True
        if self.headless:  # the runner publishes its draft itself
            draft.save()
        else:
            self._publish(job)
            self.run = Run(job.folder)
        self._saved_notes = record.notes
        self._variables.settle()
        return self.run

    def follow(self, earlier: "Step") -> "Step":
        """The step to go on with, when a notebook's first cell is run again.

        That is the `earlier` one if what it has computed still holds. If not, its results are cleared by name.
        """
        changed = self._differences(earlier)
        if changed:
            earlier.close()
            if cleared := earlier._variables.clear():
                why = f"{changed} changed, so these no longer hold, and were cleared"
                session.show_note(f"{why}: {', '.join(cleared)}. Run the cells below again.")
            self._variables = session.Variables()
            return self
        self.close()
        earlier.job, earlier.study, earlier._clock, earlier._seconds = self.job, self.study, self._clock, 0
        saved = earlier._saved_notes
        earlier._earlier_notes = [*earlier._earlier_notes, *earlier._notes] if saved is None else saved
        earlier._notes, earlier._saved_notes = self._notes, None
        earlier._variables.carry()
        return earlier

    def close(self) -> None:
        """Stop recording notes, and discard whatever `save` has not kept."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Step {self.number} of '{self.study.name}', in {self.job.folder}"

    def _repr_html_(self) -> str:
        return f"<p>Step {html.escape(self.number)}</p>{self.study._repr_html_()}{self.run._repr_html_()}"

    def _begin(self, code: str) -> Record:
        manifest = self._draft.manifest
        self.job.claim(manifest)
        prints = Fingerprints(self.job, self._draft)
        require_earlier_steps(self.number, prints)
        record = Record(started=datetime.now(UTC).isoformat(), code=code, fingerprint=prints.of(self.number))
        prints.adopt()
        record.upstream = {number: manifest.stamp(number) for number in steps.follows(self.number, self.study)}
        manifest.steps[self.number] = record
        manifest.packages = _packages()
        self._draft.drop_unclaimed()
        self._draft.save()
        return record

    def _differences(self, other: "Step") -> str:
        """What this step starts from that the other did not, or ""."""
        if (self.number, self.job.folder) != (other.number, other.job.folder) or not other._is_open():
            return "The step or its run folder"
        now, then = (step._begun.fingerprint for step in (self, other))
        settings = [name for name in now | then if now.get(name) != then.get(name)]
        earlier = [step for step, stamp in self._begun.upstream.items() if other._begun.upstream.get(step) != stamp]
        return ", ".join(settings or [steps.NAMES[number] for number in earlier])

    def _is_open(self) -> bool:
        return self._release.alive and self._draft.path.exists()  # the run folder may have been deleted

    def _require_open(self) -> None:
        if not self._is_open():
            raise FloodbookError(f"Step {self.number} has ended. Run the notebook again from the top.")

    def _job_now(self) -> Job:
        """The job as its study file has it now. Under the runner, a run keeps the settings that it began with."""
        if self.headless or self.number == steps.APPLY:
            return self.job
        with collected(any_thread=False):  # any note of this was made at the start
            return self.job.reloaded()

    def _publish(self, job: Job) -> None:
        """Join the draft to the run folder as it is now, unless what this step read has changed meanwhile."""
        draft = self._draft
        with locked(draft.home, patience=PATIENCE), listening(session.show_note, any_thread=False):
            Draft(draft.home, NEXT).clear_partial()
            base = Manifest.read(draft.home)
            with collected(any_thread=False):
                job.claim(base)
            base.inputs |= draft.manifest.inputs
            base.packages = _packages()
            draft.rebase(base, keep=[self.number])
            prints = Fingerprints(job, draft)
            reason = prints.why_stale(self.number)
            prints.adopt()
            if not draft.manifest.stamp(self.number):
                raise FloodbookError(
                    f"Nothing was saved, because {reason or 'an earlier step changed'} since this notebook started. "
                    "Run it again from the top."
                )
            job.kept().claim(draft.manifest)
            draft.publish()

    def _write(self, relative: str, write: Callable[[Path], object]) -> Output:
        with partial(self._draft.path, inside(self._draft.path, relative).name) as written:
            write(written)
            self._draft.add(written, relative, Checksum.of(written))
        return Output(path=relative)

    def _write_tables(self, tables: dict[str, "pd.DataFrame"]) -> list[Output]:
        outputs = []
        for name, frame in tables.items():
            relative = f"tables/{name}.csv"
            with partial(self._draft.path, inside(self._draft.path, relative).name) as written:
                outputs.append(Output(path=relative, types=write_table(frame, written)))
                self._draft.add(written, relative, Checksum.of(written))
        return outputs

    def _write_figures(self, given: dict[str, Any]) -> list[Output]:
        if not given:
            return []
        from floodbook.workflow.runs.figures import printed, vectors

        figures = {name: drawn.get_figure(root=True) for name, drawn in given.items()}
        pixels = {name: printed(figure) for name, figure in figures.items()}
        outputs = []
        for name, figure in figures.items():
            for suffix, data in (("svg", vectors(figure)), ("png", pixels[name].result())):
                outputs.append(self._write(f"figures/{name}.{suffix}", methodcaller("write_bytes", data)))
        return outputs

    def _write_rasters(self, **kinds: dict[str, Any]) -> list[Output]:
        rasters = {raster_name(name, kind): raster for kind, own in kinds.items() for name, raster in own.items()}
        if not rasters:
            return []
        from floodbook.io.geotiff import write_rasters

        with ExitStack() as scratch:
            paths = {relative: scratch.enter_context(partial(self._draft.path, "new.tif")) for relative in rasters}
            write_rasters({paths[relative]: raster for relative, raster in rasters.items()})
            for relative, written in paths.items():
                self._draft.add(written, relative, Checksum.of(written))
        return [Output(path=relative) for relative in rasters]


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


def _present(results: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {str(name): value for name, value in ({} if results is None else results).items() if value is not None}


def _captioned(outputs: list[Output], number: str, given: Mapping[str, str], context: dict[str, Any]) -> list[Output]:
    """The outputs with their captions, in the order of the step's file of captions. The others come last."""
    import jinja2
    import yaml

    path = CAPTIONS / f"{number}.yml"
    texts: dict[str, str] = (yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    patterns = {key: re.escape(key).replace(r"\*", "(.*)") for key in texts}
    environment, places = jinja2.Environment(undefined=jinja2.StrictUndefined), {}
    for output in outputs:
        name = re.sub(r"\.(csv|png|svg)$", "", output.path)
        matches = {
            key: found
            for key, pattern in patterns.items()
            if (found := re.fullmatch(pattern, name) or re.fullmatch(pattern, output.path))
        }
        key = min(matches, key=lambda key: "*" in key, default=None)
        places[output.path] = len(texts) if key is None else list(texts).index(key)
        if name in given or output.path in given:
            output.caption = given.get(name) or given.get(output.path, "")
        elif key is not None:
            own = {"name": name.partition("/")[2], "match": next(iter(matches[key].groups()), "")}
            output.caption = " ".join(environment.from_string(texts[key] or "").render(context | own).split())
    return sorted(outputs, key=lambda output: places[output.path])


@cache
def _packages() -> dict[str, str]:
    """The versions of Python, Floodbook and what it depends on, read without importing any."""
    from importlib import metadata

    needed = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("floodbook") or [] if "extra ==" not in line]
    found = {name: package.version for name in needed for package in metadata.distributions(name=name)}
    return {"python": platform.python_version(), "floodbook": floodbook.__version__, **found}
