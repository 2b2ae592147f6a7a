"""A study together with the folder that its results go to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from floodbook.messages import FloodbookError, note
from floodbook.places import STUDIES
from floodbook.workflow.runs.manifest import Manifest, digest
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import Overrides, load_study, study_file

DEFAULT_RUNS = "papermill_runs"


def folder_name(name: str) -> str:
    """The name itself if every system takes it for one plain folder; else a safe likeness, with a checksum.

    >>> folder_name("Río Négro 2"), folder_name("../x")[:2]
    ('Río Négro 2', 'x-')
    """
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", name).encode()[:150].decode(errors="ignore").strip(". ")
    if safe and safe == name and not re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name):
        return name
    return f"{safe.replace('.', '_').strip('_ ') or 'study'}-{digest(name)[:8]}"


@dataclass(frozen=True)
class Job:
    """A loaded study, its file and its run folder, with the recipe and overrides that it was loaded under."""

    study: Study
    file: Path
    folder: Path
    recipe: str | None = None
    overrides: Overrides = None

    @classmethod
    def load(
        cls, study: str | Path, runs: str | Path = DEFAULT_RUNS, recipe: str | None = None, overrides: Overrides = None
    ) -> Self:
        """Load a study, whose results go to `runs/<name>`, or with a recipe to `runs/<name>-<recipe>`."""
        file = study_file(str(study))
        loaded = load_study(file, recipe or None, overrides or None)
        name = f"{loaded.name}-{Path(recipe).stem}" if recipe else loaded.name
        folder = Path(str(runs) or DEFAULT_RUNS).expanduser().resolve() / folder_name(name)
        return cls(loaded, file, folder, recipe or None, overrides or None)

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
        if owner and not set(owner) & set(names):
            if Path(owner[0]).exists() and not force:
                raise FloodbookError(
                    f"{self.folder} holds the results of another study of the same name, {owner[0]}. "
                    f"Change `name` in {self.file}, choose another folder with --runs, or replace them with --force."
                )
            note(f"The run folder was made for {owner[0]}. Results that do not hold for this study are replaced.")
        manifest.study_file = names
