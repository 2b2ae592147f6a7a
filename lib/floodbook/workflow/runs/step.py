"""One step's writing of a run folder."""

import functools
import html
import json
import platform
import re
import shutil
import weakref
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import floodbook
from floodbook.catalogue import FACTORS
from floodbook.io.sources import Source
from floodbook.machine import limit_libraries
from floodbook.messages import FloodbookError, collected, listening, say_now
from floodbook.places import PACKAGE
from floodbook.plot.options import settings
from floodbook.workflow.runs import session, steps
from floodbook.workflow.runs.cells import Lineage, Sitting
from floodbook.workflow.runs.draft import Draft
from floodbook.workflow.runs.folder import (
    NEXT,
    PATIENCE,
    PRIVATE,
    TILES,
    Manifest,
    Output,
    Record,
    digest,
    locked,
    partial,
)
from floodbook.workflow.runs.job import Fingerprints, Job, differing
from floodbook.workflow.runs.passing import passing_over
from floodbook.workflow.runs.run import Run, raster_name
from floodbook.workflow.runs.tables import write_table
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.open_data import borrowed_sources, map_credit, source_facts, used_by

if TYPE_CHECKING:
    import pandas as pd

CAPTIONS = PACKAGE / "workflow" / "runs" / "report" / "captions"
LABELS_USED = "figure_labels_used"
Rasters = TypeVar("Rasters")


class NotReadyError(FloodbookError):
    """A step that this one builds on is not current."""


class Step:
    """A step under way, as `start` returns it. Nothing in the run folder changes until `save`.

    Outside a notebook, use it in a `with` block. `code` is given by the runner alone, which has a draft of its own,
    and `learned_from` by `apply`, whose maps must credit that run's sources too.

    Attributes
    ----------
    study : Study
        The settings.
    run : Run
        The results of the other steps; after `save`, this one's too.
    headless : bool
        Whether `floodbook run` is running the notebook, so that nobody will use a widget.
    """

    def __init__(self, number: str, job: Job, code: str = "", learned_from: Run | None = None) -> None:
        self.number, self.study, self.job = number, job.study, job
        self.headless = bool(code)
        self._sitting, self._lineage = Sitting(), Lineage()
        self._linked = set[Path]()
        limit_libraries()
        job.fetch(say_now)
        self._borrowed = borrowed_sources(learned_from.study, learned_from.facts) if learned_from else []
        with collected(any_thread=False):  # the notebook loads them again
            for other in map(load_study, job.study.transfer.studies if number == "10" and job.study.transfer else ()):
                self._borrowed += borrowed_sources(other, source_facts(other.sources()))
        with ExitStack() as held:
            if code:
                held.enter_context(locked(job.folder, NEXT))
            self._draft = Draft(job.folder, NEXT) if code else held.enter_context(Draft.temporary(job.folder))
            held.enter_context(listening(self.note))
            held.enter_context(self._lineage.watching())
            held.enter_context(passing_over(job.study))
            chosen = dict(job.study.figures)
            chosen["labels"] = {_shown(key): word for key, word in chosen["labels"].items()}
            credit = map_credit(self._inputs([*steps.needs(number, job.study), number]).values(), self._borrowed)
            self._figures = held.enter_context(settings(**chosen, credit=credit))
            self._begun = self._begin(code)
            held.enter_context(self._room())
            self._held = held.pop_all()
        self._release = weakref.finalize(self, self._held.close)
        self.run = Run(self._draft.path)

    def note(self, text: str) -> None:
        """Record a note and show it, once."""
        self._sitting.note(text)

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

        from floodbook.io.geotiff import open_raster

        if rasters is None:
            return rasters
        self._require_open()
        given: Any = {"": rasters} if isinstance(rasters, xr.DataArray) else rasters
        lazy = {name: raster for name, raster in given.items() if raster is not None and raster.chunks}
        with ExitStack() as scratch:
            paths = self._write_to_scratch(lazy, scratch)
            self._held.push(scratch.pop_all())
        opened = {
            name: open_raster(paths[name], raster.name, raster.attrs).assign_coords(raster.coords).rename(raster.name)
            for name, raster in lazy.items()
        }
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
        self._lineage.require_fresh()
        # Under the runner, a run keeps the settings that it began with.
        job = self.job if self.headless or self.number == steps.APPLY else self.job.reloaded()
        draft, record = self._draft, self._begun.model_copy(deep=True)
        draft.manifest.steps[self.number] = record
        draft.save()
        text = json.dumps(dict(facts or {}), default=lambda value: value.tolist())  # NumPy's numbers and arrays
        record.facts = json.loads(text, parse_constant=lambda _: None) | source_facts(self._inputs([self.number]))
        record.facts |= {"borrowed": self._borrowed} if self._borrowed else {}
        paths = [*self._add_figures(_present(figures)), *self._add_rasters(_present(maps), _present(factors))]
        if job.study.figures.labels:
            record.facts[LABELS_USED] = sorted(self._figures.used)
            self._note_unused_labels()
        outputs = [Output(path=relative) for relative in paths]
        for name, frame in _present(tables).items():
            relative = f"tables/{name}.csv"
            outputs.append(Output(path=relative, types=draft.add(relative, functools.partial(write_table, frame))))
        for relative, write in _present(files).items():
            draft.add(relative, write)
            outputs.append(Output(path=relative))
        known = Run(draft.path).facts | record.facts
        record.outputs = _captioned(outputs, self.number, captions or {}, {**known, "facts": known, "study": job.study})
        draft.drop_unclaimed()
        results = sorted((output.path, draft.manifest.files[output.path].sha256) for output in outputs)
        record.stamp = digest([record.fingerprint, record.upstream, record.facts, results])
        if fits is not None:
            Run(draft.path).keep_fits(self.number, record.stamp, fits)
        made = self._sitting.made()
        record.notes, record.seconds, record.finished = made.notes, made.seconds, True
        if self.headless:  # the runner publishes its draft itself
            draft.save()
        else:
            self._publish(job)
            self.run = Run(job.folder)
        self._sitting.saved = made
        return self.run

    def follow(self, earlier: "Step") -> "Step":
        """The step to go on with, when a notebook's first cell is run again.

        That is the `earlier` one if what it has computed still holds. If not, its results are cleared by name.
        """
        if changed := self._differences(earlier):
            earlier.close()
            earlier._sitting.clear(changed)
            self._sitting = Sitting()
            return self
        self.close()
        earlier.job, earlier.study = self.job, self.study
        earlier._sitting = Sitting(earlier._sitting.saved or earlier._sitting.made())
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

    def _inputs(self, numbers: list[str]) -> dict[str, Source]:
        return used_by(self.study, (name for number in numbers for name in steps.settings_used(number, self.study)))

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

    def _room(self) -> AbstractContextManager:
        """Refuse a study that the disk cannot hold; and under the runner, take up the tiles of a run that stopped."""
        from floodbook.tiles.scratch import workspace
        from floodbook.workflow.runs.room import require_room

        record, manifest = self._begun, self._draft.manifest
        key = digest([self.number, record.code, record.fingerprint, record.upstream, manifest.packages])
        own = self._draft.path / PRIVATE / TILES / key[:16]
        for other in set(own.parent.glob("*")) - {own}:
            shutil.rmtree(other, ignore_errors=True)
        if self.number != steps.APPLY:
            coming = [
                number for number in steps.wanted(self.study) if number >= self.number and not manifest.stamp(number)
            ]
            begun = sum(path.stat().st_size for path in own.glob("*"))
            require_room(self.study, coming, self.job.folder, Run(self._draft.path).facts, begun)
        return workspace(own) if self.headless else nullcontext()

    def _differences(self, other: "Step") -> str:
        """What this step starts from that the other did not, or ""."""
        if (self.number, self.job.folder) != (other.number, other.job.folder) or not other._is_open():
            return "The step or its run folder"
        earlier = [steps.NAMES[number] for number in differing(self._begun.upstream, other._begun.upstream)]
        return ", ".join(differing(self._begun.fingerprint, other._begun.fingerprint) or earlier)

    def _is_open(self) -> bool:
        return self._release.alive and self._draft.path.exists()  # the run folder may have been deleted

    def _require_open(self) -> None:
        if not self._is_open():
            raise FloodbookError(f"Step {self.number} has ended. Run the notebook again from the top.")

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
            self.job = job.kept()
            self.job.claim(draft.manifest)
            draft.publish()

    def _add_figures(self, given: dict[str, Any]) -> Iterator[str]:
        if not given:
            return
        from floodbook.workflow.runs.figures import printed, vectors

        figures = {name: drawn.get_figure(root=True) for name, drawn in given.items()}
        pixels = {name: printed(figure) for name, figure in figures.items()}
        for name, figure in figures.items():
            for suffix, data in (("svg", vectors(figure)), ("png", pixels[name].result())):
                self._draft.add(relative := f"figures/{name}.{suffix}", methodcaller("write_bytes", data))
                yield relative

    def _note_unused_labels(self) -> None:
        """Once the study's last step has drawn its figures, and every other has too."""
        manifest, wanted = self._draft.manifest, steps.wanted(self.study)
        if self.number == wanted[-1] and all(manifest.stamp(number) for number in wanted[:-1]):
            used = {key for number in wanted for key in manifest.steps[number].facts.get(LABELS_USED, [])}
            if unused := [key for key in self.study.figures.labels if _shown(key) not in used]:
                self.note(
                    f"In `figures.labels`, {', '.join(map(repr, unused))} renamed nothing. Give a factor's or a "
                    "model's name, or a text as a figure shows it."
                )

    def _add_rasters(self, maps: dict[str, Any], factors: dict[str, Any]) -> list[str]:
        rasters = {raster_name(name): raster for name, raster in maps.items()}
        rasters |= {raster_name(name, "factors"): raster for name, raster in factors.items()}
        if rasters:
            with ExitStack() as scratch:
                for relative, written in self._write_to_scratch(rasters, scratch).items():
                    self._draft.add(relative, written.replace)
        return list(rasters)

    def _write_to_scratch(self, rasters: dict[str, Any], scratch: ExitStack) -> dict[str, Path]:
        """Write the rasters in one pass. One that `cache` has written, and no result shares yet, is only linked."""
        from floodbook.io.geotiff import file_of, write_rasters

        paths = {name: scratch.enter_context(partial(self._draft.path, "raster.tif")) for name in rasters}
        for name, path in paths.items():
            source = file_of(rasters[name])
            if source and source.parent.parent == path.parent.parent and source not in self._linked:
                self._linked.add(source)
                with suppress(OSError):  # a disk with no links
                    path.hardlink_to(source)
        write_rasters({path: rasters[name] for name, path in paths.items() if not path.exists()})
        return paths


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


def _shown(key: str) -> str:
    """A key of `figures.labels`, with a model's name as figures show it. `hand` and its like are factors first."""
    return MODELS[key].label if key in MODELS and key not in FACTORS else key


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


@functools.cache
def _packages() -> dict[str, str]:
    """The versions of Python, Floodbook and what it depends on, read without importing any."""
    from importlib import metadata

    needed = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("floodbook") or [] if "extra ==" not in line]
    found = {name: package.version for name in needed for package in metadata.distributions(name=name)}
    return {"python": platform.python_version(), "floodbook": floodbook.__version__, **found}
