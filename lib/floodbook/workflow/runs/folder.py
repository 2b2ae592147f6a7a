"""A run folder: its manifest, its lock, and changes to it that are made whole or not at all."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_json

from floodbook.checksums import Checksum
from floodbook.messages import FloodbookError
from floodbook.places import scratch

FORMAT = 1
MANIFEST = "manifest.json"
REPORT = "report.html"
SUMMARY, DOCUMENT, WORKBOOK, PROJECT, STYLE = "summary.pdf", "report.docx", "tables.xlsx", "project.qgs", ".qml"

WARNING = "OUT_OF_DATE.txt"
SET_ASIDE = "set_aside"
PRIVATE = ".floodbook"  # locks, drafts, and files that are still being written
TILES = "tiles"  # within the private folder of the runner's draft: the workspace of the step under way
NEXT = "next"  # the runner's draft, which outlives a run that stops
MOVE = f"{PRIVATE}/move"  # there only while results are being replaced, or if that was cut short
CACHE_SUFFIX = ".floodbook.pickle"
LOCK_WAIT_SECONDS = 3
PATIENCE = 20  # times as long: enough for another notebook to save, or for the kernel of a killed run to end
FULL_DISK_BYTES = 2**20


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
    """Whether the report's files are those of steps which are no longer current. The page then says so at its top."""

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

    def reports(self) -> list[str]:
        """The report and the files that are made with it, which belong to no step."""
        claimed = {output.path for record in self.steps.values() for output in record.outputs}
        names = REPORT, SUMMARY, DOCUMENT, WORKBOOK, PROJECT
        return [path for path in self.files if (path in names or path.endswith(STYLE)) and path not in claimed]

    def stamp(self, number: str) -> str:
        """A step's stamp, or "" if it is unfinished or a step that it read has changed since."""
        record = self.steps.get(number)
        if record and record.finished and all(self.stamp(step) == seen for step, seen in record.upstream.items()):
            return record.stamp
        return ""

    def current(self) -> dict[str, Record]:
        """The steps whose results agree with the settings and with each other, in order."""
        return {number: record for number, record in sorted(self.steps.items()) if self.stamp(number)}


@contextlib.contextmanager
def locked(folder: Path, name: str = "run", patience: int = 1) -> Iterator[None]:
    """Hold the lock that lets one process change the folder, or that of a named draft in it.

    The system frees it when its process ends, however that happens.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / PRIVATE / f"{name}.lock", thread_local=False)
    try:
        (folder / PRIVATE).mkdir(parents=True, exist_ok=True)
        lock.acquire(LOCK_WAIT_SECONDS * patience)
    except Timeout:
        raise FloodbookError(
            f"{folder} is locked: another run is writing it. Wait for it to end, or choose another folder with --runs."
        ) from None
    except OSError as error:
        raise FloodbookError(f"{folder} cannot be written: {error.strerror}. Choose another with --runs.") from None
    try:
        if name == "run":
            _undo_moves(folder)
        yield
    finally:
        lock.release()


def settle(folder: Path) -> None:
    """If results are being replaced, wait for that; if that was cut short, put the earlier ones back."""
    if (folder / MOVE / MANIFEST).exists():
        try:
            with locked(folder):
                pass
        except FloodbookError:
            if (folder / MOVE / MANIFEST).exists():
                raise


def inside(folder: Path, relative: str) -> Path:
    """The place of a result, refused if it would lie outside the run folder or among its records."""
    if not _stays_within(relative) or PureWindowsPath(relative).parts[0] in (MANIFEST, WARNING, PRIVATE, SET_ASIDE):
        raise FloodbookError(f"'{relative}' cannot name a result. Give a path within the run folder, without '..'.")
    return folder / relative


def _stays_within(relative: str) -> bool:
    path = PureWindowsPath(relative)  # which splits at either slash, and knows drives
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def home_of(folder: Path) -> Path:
    """The run folder that a draft belongs to, or the folder itself."""
    return folder.parents[1] if folder.parent.name == PRIVATE else folder


@contextlib.contextmanager
def partial(folder: Path, name: str) -> Iterator[Path]:
    """A temporary path on the run folder's disk, for a file that is moved into place once it is whole."""
    try:
        with scratch(folder / PRIVATE) as parent:
            try:
                yield parent / name
            except Exception:
                refuse_full_disk(folder)
                raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise _full_disk(folder) from None
        raise


def refuse_full_disk(folder: Path) -> None:
    """Stop if the disk is full. GDAL does not always say so, and leaves a short file instead."""
    if shutil.disk_usage(folder).free < FULL_DISK_BYTES:
        raise _full_disk(folder)


def _full_disk(folder: Path) -> FloodbookError:
    return FloodbookError(
        f"The disk of {home_of(folder)} is full. Free some space and run again; finished steps are kept."
    )


def move(source: Path, target: Path) -> None:
    """Rename a file, making the folder that it goes to."""
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


class Folder:
    """A run folder and its manifest. Change it only under its lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest.read(path)

    def save(self) -> None:
        """Write the manifest, and beside it a warning if any results are not current."""
        good = {output.path for record in self.manifest.current().values() for output in record.outputs}
        stale = sorted(
            self.manifest.files.keys() - good - set([] if self.manifest.stale_report else self.manifest.reports())
        )
        warning = ""
        if (self.path / PRIVATE / NEXT).exists():
            warning += "The latest run has not finished, so the results here may not be those that it asked for.\n"
        if stale:
            warning += "\n".join(["These results are out of date. Run the study again to renew them.\n", *stale, ""])
        if warning:
            self.write_text(WARNING, warning)
        self.write_text(MANIFEST, self.manifest.text())
        if not warning:
            (self.path / WARNING).unlink(missing_ok=True)

    def is_intact(self, relative: str) -> bool:
        """Whether the file is there as the run wrote it."""
        path, known = inside(self.path, relative), self.manifest.files.get(relative)
        if known is None or not path.is_file() or path.stat().st_size != known.size:
            return False
        found = Checksum.of(path, known)
        if found.sha256 == known.sha256:
            self.manifest.files[relative] = found  # a copied folder is read through only once
        return found.sha256 == known.sha256

    def redate(self, relatives: Iterable[str]) -> None:
        """Take note that files were just moved, or lost a link, so that they are not read through again for that."""
        for relative in relatives:
            changed = (self.path / relative).stat().st_ctime_ns
            self.manifest.files[relative] = self.manifest.files[relative].model_copy(update={"changed": changed})

    def change(self, moves: list[tuple[Path, Path]], manifest: Manifest) -> None:
        """Move files to free places and take a new manifest: all of that, or none of it.

        The moves are listed first, and undone if they fail. If this process is killed, the next to come undoes them.
        """
        journal = self.path / MOVE
        try:
            listed = [[path.relative_to(self.path).as_posix() for path in pair] for pair in moves]
            self.write_text(f"{MOVE}/moves.json", json.dumps(listed))
            self.write_text(f"{MOVE}/{MANIFEST}", manifest.text())
            self.write_text(WARNING, "These results are half replaced. Run the study again to make them whole.\n")
            for source, target in moves:
                move(source, target)
            (journal / MANIFEST).replace(self.path / MANIFEST)
        except PermissionError as error:
            raise FloodbookError(
                f"{error.filename} cannot be replaced. Close any program that has it open, and run again."
            ) from None
        finally:
            _undo_moves(self.path)
        self.manifest = manifest

    def clear_partial(self) -> None:
        """Delete what a killed run left half-written."""
        for leftover in (self.path / PRIVATE).glob("partial-*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def write_text(self, relative: str, text: str) -> None:
        """Write a file that is not a result, whole or not at all."""
        with partial(self.path, "text") as written:
            written.write_text(text, encoding="utf-8")
            move(written, self.path / relative)


def _undo_moves(folder: Path) -> None:
    """Undo a change whose manifest never took its place, and clear away its journal in any case."""
    journal = folder / MOVE
    if (journal / MANIFEST).exists():
        for pair in reversed(json.loads((journal / "moves.json").read_bytes())):
            source, target = (folder / relative for relative in pair)
            if all(map(_stays_within, pair)) and os.path.lexists(target) and not os.path.lexists(source):
                move(target, source)
        Folder(folder).save()
        (journal / MANIFEST).unlink()
    shutil.rmtree(journal, ignore_errors=True)
