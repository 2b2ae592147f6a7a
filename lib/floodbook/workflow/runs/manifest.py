"""manifest.json: what a run folder holds, and what it was made from."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_json

from floodbook.checksums import Checksum
from floodbook.messages import FloodbookError

FORMAT = 1
MANIFEST = "manifest.json"
REPORT = "report.html"


def digest(value: Any) -> str:
    """A short checksum of settings, or of any JSON value."""
    return hashlib.sha256(to_json(value)).hexdigest()[:20]


class Output(BaseModel):
    """A step's result, by its path within the run folder."""

    path: str
    caption: str = ""
    types: dict[str, str] = {}
    """For a table, the column types that CSV does not keep."""


class Record(BaseModel):
    """What a step made, and from what."""

    finished: bool = False
    started: str = ""
    seconds: float = 0
    fingerprint: dict[str, str] = {}
    """A checksum of each setting that the step used, the files behind it included."""
    code: str = ""
    """A checksum of the notebook and library that the runner executed; empty if the cells were run by hand."""
    upstream: dict[str, str] = {}
    """The stamps of the steps that it read."""
    stamp: str = ""
    """A checksum of its fingerprint and results."""
    outputs: list[Output] = []
    facts: dict[str, Any] = {}
    notes: list[str] = []


class Manifest(BaseModel, ser_json_inf_nan="null"):
    """The whole record of a run."""

    format: int = FORMAT
    study_file: list[str] = []
    """The study file that the folder belongs to: its absolute path, and its path from the folder."""
    settings: dict[str, Any] = {}
    packages: dict[str, str] = {}
    inputs: dict[str, dict[str, Checksum]] = {}
    """For each setting that names a source, the files behind it."""
    steps: dict[str, Record] = {}
    files: dict[str, Checksum] = {}
    """Every result that the run wrote, and so may replace or set aside."""
    stale_report: bool = False
    """Whether the report is that of steps which are no longer current, and says so at its top."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The folder's manifest, or an empty one if it has none yet."""
        path = folder / MANIFEST
        if not path.exists():
            return cls()
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT:
                raise FloodbookError(
                    f"{path} has format {content['format']}, from a newer Floodbook; this one reads format {FORMAT}. "
                    "Upgrade Floodbook, or choose another folder with --runs."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError):
            raise FloodbookError(
                f"{path} is damaged, or is not Floodbook's. Move that run folder away, or choose another with --runs."
            ) from None

    def text(self) -> str:
        """The manifest as JSON."""
        return self.model_dump_json(indent=1)

    def stamp(self, number: str) -> str:
        """A step's stamp, or "" if it is unfinished or a step that it read has changed since."""
        record = self.steps.get(number)
        if record and record.finished and all(self.stamp(step) == seen for step, seen in record.upstream.items()):
            return record.stamp
        return ""

    def current(self) -> dict[str, Record]:
        """The steps whose results agree with the settings and with each other, in order."""
        return {number: record for number, record in sorted(self.steps.items()) if self.stamp(number)}
