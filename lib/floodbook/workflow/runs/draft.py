"""A draft of a run folder, where results are made without touching the finished ones."""

import contextlib
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from floodbook.checksums import Checksum
from floodbook.io.files import listing
from floodbook.messages import FloodbookError, note
from floodbook.workflow.runs import steps
from floodbook.workflow.runs.folder import (
    MANIFEST,
    MOVE,
    PRIVATE,
    REPORT,
    SET_ASIDE,
    STYLE,
    Folder,
    Manifest,
    inside,
    locked,
    move,
    partial,
    refuse_full_disk,
    settle,
)
from floodbook.workflow.runs.run import Run

Value = TypeVar("Value")

SIDECARS = (".ovr", ".aux.xml", "-wal", "-shm")  # what a GIS keeps beside a map, and would show in place of a new one
BANNER = (
    '<p style="border:3px solid #D55E00;padding:12px;font-weight:bold">This report is out of date. Part of the study '
    "has changed since it was written, and the files beside it may differ. Run the study again to renew it.</p>"
)


class Draft(Folder):
    """A run folder within a run folder, its `home`. It holds new results, and links to the home's other ones."""

    def __init__(self, home: Path, name: str) -> None:
        super().__init__(home / PRIVATE / name)
        self.home = home

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, home: Path) -> Iterator[Self]:
        """A new draft that is deleted after the block. Any number may be open."""
        settle(home)
        discard_abandoned(home)
        draft = cls(home, f"draft-{secrets.token_hex(4)}")
        try:
            with locked(home, draft.path.name):
                draft.rebase(Manifest.read(home))
                yield draft
        finally:
            draft.discard()

    def save(self) -> None:
        """Write the manifest."""
        self.write_text(MANIFEST, self.manifest.text())

    def discard(self) -> None:
        """Delete the draft, whose lock must be free."""
        shutil.rmtree(self.path, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.with_suffix(".lock").unlink()

    def rebase(self, base: Manifest, keep: Iterable[str] = ()) -> None:
        """Show what the home's manifest, `base`, lists, except for the steps to `keep` from this draft."""
        before, self.manifest = self.manifest, base.model_copy(deep=True)
        kept = {number: before.steps[number] for number in keep}
        paths = {output.path for record in kept.values() for output in record.outputs}
        own = {relative: checksum for relative, checksum in before.files.items() if relative in paths}
        self.manifest.steps |= kept
        self.manifest.files |= own
        self.drop_unclaimed()
        for relative in (before.files | self.manifest.files).keys() - own.keys():
            inside(self.path, relative).unlink(missing_ok=True)
            if relative in self.manifest.files:
                self._link(relative)
        for pickle in (self.home / "cache").glob("*"):
            self._link(f"cache/{pickle.name}")
        self.save()

    def drop_unclaimed(self) -> None:
        """Take out the files that belong to no step any more."""
        claimed = {output.path for record in self.manifest.steps.values() for output in record.outputs}
        for relative in self.manifest.files.keys() - claimed - set(self.manifest.reports()):
            inside(self.path, relative).unlink(missing_ok=True)
            del self.manifest.files[relative]

    def add(self, relative: str, write: Callable[[Path], Value]) -> Value:
        """Have a result written, and move it in. If this is cut short, the manifest stays true or calls it altered."""
        path = inside(self.path, relative)
        for number, record in self.manifest.current().items():
            if any(output.path == relative for output in record.outputs):
                raise FloodbookError(f"Nothing was saved, because {relative} is step {number}'s. Choose another name.")
        with partial(self.path, path.name) as written:
            returned = write(written)
            refuse_full_disk(self.path)
            self.manifest.files[relative] = Checksum.of(written)
            self.save()
            move(written, path)
        self.redate([relative])
        return returned

    def add_text(self, relative: str, text: str) -> None:
        """Add a result that is text."""
        self.add(relative, lambda path: path.write_text(text, encoding="utf-8"))

    def publish(self) -> None:
        """Renew the report, then make the home what this draft is, in one move. The caller holds the home's lock."""
        self._renew_report()
        self.save()
        home, files = Folder(self.home), self.manifest.files
        same = {path for path, old in home.manifest.files.items() if path in files and old.sha256 == files[path].sha256}
        same = set(filter(home.is_intact, same))
        new = [relative for relative in list(files) if relative not in same and self.is_intact(relative)]
        files |= {relative: home.manifest.files[relative] for relative in same}
        moves, notes = _make_way(home, new, dropped=home.manifest.files.keys() - files.keys())
        home.change([*moves, *((self.path / relative, self.home / relative) for relative in new)], self.manifest)
        home.redate(new)
        home.save()
        for relative in [*new, *self._pass_on_unlisted()]:
            self._link(relative)
        self.save()
        for text in notes:
            note(text)

    def _renew_report(self) -> None:
        """Write the current steps' report; or mark the last one as out of date; or drop it with its steps."""
        manifest = self.manifest
        if any(map(manifest.stamp, steps.REPORT_STEPS)):
            from floodbook.workflow.runs.report.files import report_files

            self.save()
            self._replace_reports(report_files(Run(self.path)))
            manifest.stale_report = False
        elif not (manifest.steps.keys() & set(steps.REPORT_STEPS) and self.is_intact(REPORT)):
            self._replace_reports({})
        elif not manifest.stale_report:
            page = (self.path / REPORT).read_text(encoding="utf-8")
            self.add_text(REPORT, re.sub(r"(?s)^(.*?<body[^>]*>)?", rf"\1{BANNER}", page, count=1))
            manifest.stale_report = True

    def _replace_reports(self, files: dict[str, bytes]) -> None:
        """A step's own file of the same name stays. Most are tiny, so the manifest is not saved for each."""
        for relative in self.manifest.reports():
            (self.path / relative).unlink(missing_ok=True)
            del self.manifest.files[relative]
        self.save()
        with partial(self.path, "report") as written:
            for relative in files.keys() - self.manifest.files.keys():
                written.write_bytes(files[relative])
                move(written, self.path / relative)
                self.manifest.files[relative] = Checksum.of(self.path / relative)

    def _pass_on_unlisted(self) -> list[str]:
        """Move home what is no result: the cache, and any file that a cell has put in `step.run.folder` itself."""
        found = [path for path in self.path.rglob("*") if path.is_file() and not path.is_symlink()]
        relatives = {path.relative_to(self.path).as_posix() for path in found} - {MANIFEST, *self.manifest.files}
        unlisted = [relative for relative in relatives if not relative.startswith(PRIVATE)]
        for relative in unlisted:
            move(self.path / relative, self.home / relative)
        return [relative for relative in unlisted if relative.startswith("cache/")]

    def _link(self, relative: str) -> None:
        source, link = self.home / relative, self.path / relative
        if source.is_file() and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                if os.name == "nt":  # where a symbolic link takes a privilege
                    link.hardlink_to(source)
                else:
                    link.symlink_to(os.path.relpath(source, link.parent))
            except OSError:  # a disk with no links, such as a memory stick
                shutil.copy2(source, link)


def discard_abandoned(home: Path) -> None:
    """Delete the drafts of notebooks whose kernels have ended."""
    for path in (home / PRIVATE).glob("draft-*/"):
        with contextlib.suppress(FloodbookError):
            with locked(home, path.name, patience=0):
                pass
            Draft(home, path.name).discard()


def _make_way(home: Folder, new: list[str], dropped: set[str]) -> tuple[list[tuple[Path, Path]], list[str]]:
    """The moves that free the places of `new` results and clear away `dropped` ones, and the notes that say so.

    Only a result that is as the run wrote it, and that has a replacement, is deleted.
    """
    moves, notes, aside = [], [], []
    deleted = (home.path / MOVE / str(count) for count in itertools.count())
    maps_go, reports = any(relative.startswith("maps/") for relative in dropped), home.manifest.reports()
    for relative in sorted({*new, *dropped}):
        path = inside(home.path, relative)
        aside += [relative + suffix for suffix in SIDECARS if os.path.lexists(f"{path}{suffix}")]
        if not os.path.lexists(path):
            continue
        if not home.is_intact(relative):
            names = (path.with_stem(f"{path.stem}.kept-{count}") for count in itertools.count(1))
            kept = next(name for name in names if not os.path.lexists(name))
            moves.append((path, kept))
            notes.append(f"{relative} was not as Floodbook wrote it, so it was kept as {kept.name}.")
        elif relative in dropped or (maps_go and relative in reports and not relative.endswith(STYLE)):
            aside.append(relative)
        else:
            moves.append((path, next(deleted)))
    for relative in aside:
        place = home.path / SET_ASIDE / relative
        moves += [(place, next(deleted))] * os.path.lexists(place) + [(home.path / relative, place)]
    if aside:
        chief = [relative for relative in aside if re.fullmatch(rf"{REPORT}|maps/.*(?<!{STYLE})", relative)]
        named = listing(dict.fromkeys([*chief, *aside]), most=len(chief) + 8)
        notes.append(f"These results no longer belong, and were moved to {home.path / SET_ASIDE}: {named}.")
    return moves, notes
