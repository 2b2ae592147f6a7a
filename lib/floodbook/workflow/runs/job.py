"""A study with the folder that its results go to, and whether those results still hold for it."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

import floodbook
from floodbook.checksums import Checksum
from floodbook.io.files import input_files
from floodbook.messages import FloodbookError, collected, note, shell
from floodbook.places import PACKAGE, STUDIES
from floodbook.workflow.runs import steps
from floodbook.workflow.runs.folder import Folder, Manifest, digest
from floodbook.workflow.runs.session import passed_parameters, show_note
from floodbook.workflow.study import Study
from floodbook.workflow.study.editing import copy_study, single_settings, write_settings
from floodbook.workflow.study.loading import Overrides, load_study, read_overrides, study_file
from floodbook.workflow.study.open_data import fetch_inputs, used_by
from floodbook.workflow.study.overlays import recipe_factors
from floodbook.workflow.study.plan import helper_factors, learns, main_model, rated_layers

DEFAULT_RUNS = "papermill_runs"

LIBRARY_SUFFIXES = (".py", ".yml", ".html", ".css", ".js", ".typ", ".qgs", ".qml", ".xml")
VERSION = "Floodbook's version"


def folder_name(name: str) -> str:
    """The name itself if every system takes it for one plain folder; else a safe likeness, with a checksum.

    >>> folder_name("Río Négro 2"), folder_name("../x")[:2]
    ('Río Négro 2', 'x-')
    """
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", name).encode()[:150].decode(errors="ignore").strip(". ")
    if safe and safe == name and not re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name):
        return name
    return f"{safe.replace('.', '_').strip('_ ') or 'study'}-{digest(name)[:8]}"


def as_text(changes: dict[str, Any]) -> str:
    """Overrides as a user would type them."""
    return " ".join(f"{key}={value}" for key, value in changes.items())


@dataclass(frozen=True)
class Job:
    """A loaded study, its file and its run folder, with the recipe and overrides that it was loaded under."""

    study: Study
    file: Path
    folder: Path
    recipe: str | None = None
    overrides: Overrides = None
    typed: dict[str, Any] = field(default_factory=dict)
    """Those of the overrides that were typed in a notebook, and that belong in the study file."""
    copy: Path | None = None
    """For a shipped study that was called by its name, the user's copy that this name will find once it is there."""

    @classmethod
    def load(
        cls,
        study: str | Path,
        runs: str | Path = DEFAULT_RUNS,
        recipe: str | None = None,
        overrides: Overrides = None,
        home: Path = Path(),
    ) -> Self:
        """Load a study, whose results go to `runs/<name>`, or with a recipe to `runs/<name>-<recipe>`."""
        file = study_file(str(study), home)
        loaded = load_study(file, recipe or None, overrides or None)
        name = f"{loaded.name}-{Path(recipe).stem}" if recipe else loaded.name
        folder = Path(str(runs) or DEFAULT_RUNS).expanduser().resolve() / folder_name(name)
        shipped = str(study) == file.parent.name and file.is_relative_to(STUDIES.resolve())
        copy = home.resolve() / study / file.name if shipped else None
        return cls(loaded, file, folder, recipe or None, overrides or None, copy=copy)

    def fetch(self, say: Callable[[str], None]) -> None:
        """Fetch the open data that the study, and any that it is transferred to, does not have yet."""
        with collected(any_thread=False):  # the step that reads those studies makes their notes
            others = [load_study(path) for path in self.study.transfer.studies] if self.study.transfer else []
        for study in (self.study, *others):
            fetch_inputs(study, say)

    def changes(self) -> dict[str, Any]:
        """The overrides, by their dotted keys."""
        return dict(read_overrides(self.overrides))

    def own(self) -> Self:
        """The job with a study file that the user can change: a shipped one is copied to their folder."""
        if self.copy and not self.copy.is_file():
            copy_study(self.file, self.copy)
        return self.reloaded()

    def reloaded(self) -> Self:
        """The job as its study file has it now."""
        job = replace(self, file=self.copy) if self.copy and self.copy.is_file() else self
        return replace(job, study=job._study_under(self.overrides))

    def lacks(self, changes: dict[str, Any]) -> bool:
        """Whether these overrides would change the study as its file has it."""
        try:
            return bool(changes) and self._study_under(changes) != self._study_under(None)
        except FloodbookError:  # it may be whole only with them
            return True

    def kept(self) -> Self:
        """Hand the typed overrides over to the study file, so that every notebook and run follows them."""
        job = self
        if self.lacks(self.typed):
            job = self.own()
            write_settings(job.file, dict(single_settings(job.typed)), job._study_under(job.typed).__eq__, job.recipe)
            show_note(
                f"{as_text(job.typed)} is now kept in {job.file}, so later notebooks and `floodbook run` follow it. "
                "To undo that, empty `overrides` here, and edit that file."
            )
        others = {key: value for key, value in job.changes().items() if key not in job.typed}
        return replace(job, overrides=others or None, typed={}) if job.typed else job

    def _study_under(self, overrides: Overrides) -> Study:
        with collected(any_thread=False):  # its notes were made when it was first loaded
            return load_study(self.file, self.recipe, overrides)

    def parameters(self) -> dict[str, Any]:
        """The notebook parameters that name this job."""
        given = {"study": self.file, "runs": self.folder.parent, "recipe": self.recipe, "overrides": self.overrides}
        return {name: to_jsonable_python(value or "") for name, value in given.items()}

    def claim(self, manifest: Manifest, force: bool = False) -> None:
        """Mark the folder as this study's. Refuse one that belongs to another study file, unless that is gone."""
        names = [str(self.file)]
        if self.file.is_relative_to(STUDIES.resolve()):
            names.append(self.file.parent.name)  # the same study, wherever Floodbook is installed
        elif self.file.anchor == self.folder.anchor:
            names.append(os.path.relpath(self.file, self.folder))  # the same study, if both are copied together
        owner = manifest.study_file
        copied = self.file.name == "study.yml" and self.file.parent.name in owner  # the user's copy of a shipped one
        if owner and not (copied or set(owner) & set(names)):
            if Path(owner[0]).exists() and not force:
                raise FloodbookError(
                    f"{self.folder} holds the results of another study of the same name, {owner[0]}. "
                    f"Change `name` in {self.file}, choose another folder with --runs, or replace them with --force."
                )
            note(f"The run folder was made for {owner[0]}. Results that do not hold for this study are replaced.")
        manifest.study_file = names


def notebook_job(study: str | Path, runs: str | Path, recipe: str | None, overrides: Overrides) -> Job:
    """The job that a notebook's parameters name.

    A notebook opened in notebooks/ takes relative paths from the folder above, where the commands are typed.
    """
    passed, home = passed_parameters(), Path()
    if among_notebooks():
        above = Path.cwd().parent
        runs = runs if "runs" in passed else above / Path(runs).expanduser()
        home = home if Path(str(study)).expanduser().exists() else above
    return Job.load(study, runs, recipe, overrides, home)


def among_notebooks() -> bool:
    """Whether this is a kernel that was started in a folder of the steps' notebooks."""
    return bool(shell()) and any(steps.notebook(Path(), number).exists() for number in steps.NAMES)


@cache
def library_checksum() -> str:
    """A checksum of the library's code, recipes and templates."""
    files = sorted(path for path in PACKAGE.rglob("*") if path.suffix in LIBRARY_SUFFIXES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def code_checksum(notebook: Path) -> str:
    """A checksum of a notebook's code cells and of the library. Prose and saved outputs do not count."""
    sources = [source for source, _ in _code_cells(notebook)]
    if any(re.search(r"(?m)^[^#]*\bstep\.(finish|save_(table|figure|facts))\(", source) for source in sources):
        raise FloodbookError(
            f"{notebook} was written for an earlier Floodbook. `floodbook lab` puts this release's notebooks in a new "
            "folder beside yours, and overwrites nothing. Make your edits again there, and give that folder to "
            "--notebooks; or leave --notebooks out."
        )
    return digest([library_checksum(), *sources])


def typed_overrides(notebook: Path, but: Container[str]) -> dict[str, Any]:
    """The `overrides` that are typed in a notebook's cell of parameters, `but` for some keys."""
    typed = None
    try:
        for source in (source for source, tags in _code_cells(notebook) if "parameters" in tags):
            for line in ast.parse(source).body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "overrides":
                    typed = ast.literal_eval(line.value)
    except (SyntaxError, ValueError):
        raise FloodbookError(
            f'The parameters of {notebook} cannot be read. Give `overrides` as plain text, such as "seed=1".'
        ) from None
    return {key: value for key, value in read_overrides(typed) if key not in but}


def _code_cells(notebook: Path) -> list[tuple[str, list[str]]]:
    try:
        cells = [cell for cell in json.loads(notebook.read_bytes())["cells"] if cell["cell_type"] == "code"]
        return [("".join(cell["source"]), cell["metadata"].get("tags", [])) for cell in cells]
    except (OSError, ValueError, KeyError) as error:
        raise FloodbookError(
            f"{notebook} cannot be read as a notebook ({error}). `floodbook lab` copies any that are missing."
        ) from None


def differing(now: dict[str, str], then: dict[str, str]) -> list[str]:
    """The names whose checksums differ."""
    return [name for name in now | then if now.get(name) != then.get(name)]


class Fingerprints:
    """Compares a job with what its folder holds. Input checksums are kept in the folder's manifest."""

    def __init__(self, job: Job, folder: Folder) -> None:
        self.job, self.folder = job, folder
        self._made: dict[str, dict[str, str]] = {}

    def of(self, number: str) -> dict[str, str]:
        """A checksum of each thing that a step's results depend on, by a name that a user would know it by."""
        if number not in self._made:
            with collected(any_thread=False):  # the step itself makes these notes
                self._made[number] = self._make(number)
        return self._made[number]

    def why_stale(self, number: str) -> str:
        """Why a step's own results do not hold for this job, or "" if they do. Earlier steps are not looked at."""
        record = self.folder.manifest.steps.get(number)
        if record is None:
            return "it has not been run"
        changed = differing(self.of(number), record.fingerprint)
        if VERSION in changed:  # whose new settings would make the others seem changed too
            return f"{VERSION} changed"
        if changed:
            return f"{', '.join(changed)} changed"
        if not record.finished:
            return "it is unfinished"
        damaged = (output.path for output in record.outputs if not self.folder.is_intact(output.path))
        return next((f"{path} is missing or altered" for path in damaged), "")

    def why_not_current(self, number: str) -> str:
        """As `why_stale`, but also where a step that this one read has changed."""
        return self.why_stale(number) or ("" if self.folder.manifest.stamp(number) else "an earlier step changed")

    def adopt(self) -> None:
        """Make the job's settings the folder's, and mark every step that they leave behind as unfinished."""
        manifest = self.folder.manifest
        for number, record in manifest.steps.items():
            try:
                record.finished = record.finished and not self.why_stale(number)
            except FloodbookError:  # an input of that step has gone, which it will say for itself
                record.finished = False
        manifest.settings = self.job.study.model_dump(mode="json")
        sources, others = self.job.study.sources(), self.job.study.transfer
        manifest.inputs = {
            key: files for key, files in manifest.inputs.items() if key in sources or (others and "transfer." in key)
        }

    def _make(self, number: str) -> dict[str, str]:
        study, manifest = self.job.study, self.folder.manifest
        made = {VERSION: floodbook.__version__}
        for setting in steps.settings_used(number, study):
            made[setting] = _setting_checksum(study, setting, self.job.file.parent, manifest)
        if number == "01":
            listed = study.factors or recipe_factors(study)
            if rated := rated_layers(study):
                made["the list of rated layers"] = digest(rated)
            made["the list of factors"] = digest([listed, sorted(set(helper_factors(study)) - set(listed))])
        if number == "02" and study.inventory and not learns(study):
            made["the use of the record"] = "a check"
        if steps.models_of(number, study) and main_model(study) in steps.models_of(number, study):
            made["the main model"] = main_model(study)  # whose step also maps the uncertainty
        if number == "10" and study.transfer:
            for index, path in enumerate(study.transfer.studies):
                other, prefix = load_study(path), f"transfer.studies.{index}."
                parts = [_setting_checksum(other, key, Path(path).parent, manifest, prefix) for key in dict(other)]
                made[prefix.rstrip(".")] = digest(parts)
        return made


def _setting_checksum(study: Study, setting: str, home: Path, manifest: Manifest, prefix: str = "") -> str:
    """A checksum of a setting's value and of the files that it names, whichever folder the study is moved to."""
    head, _, rest = setting.partition(".")
    value = study.model_dump(mode="json", include={head})[head]
    contents = []
    for key, source in used_by(study, [setting]).items():
        known = manifest.inputs.get(prefix + key, {})
        files = {str(path): Checksum.of_input(path, known.get(str(path))) for path in input_files(source)}
        manifest.inputs[prefix + key] = files
        contents += [checksum.sha256 for checksum in files.values()]
    text = json.dumps(value[rest] if rest else value).replace(json.dumps(f"{home}{os.sep}")[:-1], '"')
    return digest([text, contents])
