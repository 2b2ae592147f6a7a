"""Reading a run folder."""

import html
import pickle
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from floodbook.checksums import Checksum
from floodbook.messages import FloodbookError, collected, note, suggest
from floodbook.workflow.runs.folder import (
    CACHE_SUFFIX,
    MANIFEST,
    NEXT,
    PRIVATE,
    REPORT,
    Manifest,
    Output,
    Record,
    digest,
    home_of,
    inside,
    move,
    partial,
    settle,
)
from floodbook.workflow.runs.job import folder_name, library_checksum
from floodbook.workflow.runs.session import link
from floodbook.workflow.runs.steps import NAMES, REPORT_STEPS
from floodbook.workflow.runs.tables import read_table
from floodbook.workflow.study import Study

if TYPE_CHECKING:
    import pandas as pd

Value = TypeVar("Value")

RIVERS, LANDMARKS, PAGE_MAP = "maps/main_rivers.gpkg", "maps/landmarks.gpkg", "figures/full_page_map.png"


class Run:
    """The current results in a run folder. Those of an unfinished or outdated step are not offered.

    Parameters
    ----------
    folder : str or Path
        A run folder, such as `papermill_runs/demo`.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if not (self.folder / MANIFEST).is_file():
            raise FloodbookError(
                f"{self.folder} is not a run folder: it has no {MANIFEST}. Give one such as papermill_runs/demo."
            )
        settle(self.folder)
        self._last = (b"", Manifest.read(self.folder))

    @property
    def manifest(self) -> Manifest:
        """The manifest as it is on disk now."""
        content = (self.folder / MANIFEST).read_bytes()
        if content != self._last[0]:
            self._last = (content, Manifest.read(self.folder))
        return self._last[1]

    @property
    def study(self) -> Study:
        """The settings that the run was made with."""
        return Study.model_validate(self.manifest.settings)

    @property
    def steps(self) -> dict[str, Record]:
        """Each current step's record, in order, with its `outputs`, `notes`, `facts` and `seconds`."""
        return self.manifest.current()

    @property
    def facts(self) -> dict[str, Any]:
        """The small values that the steps saved, such as `lead`, the name of the main model."""
        return {name: value for record in self.steps.values() for name, value in record.facts.items()}

    @property
    def inputs(self) -> dict[str, dict[str, str]]:
        """For each setting that names a source, such as `layers.ndvi`, the SHA-256 of each file behind it."""
        inputs = self.manifest.inputs
        return {key: {path: found.sha256 for path, found in files.items()} for key, files in inputs.items()}

    @property
    def packages(self) -> dict[str, str]:
        """The versions of Python and of the packages that the run was made with."""
        return self.manifest.packages

    @property
    def outputs(self) -> dict[str, Output]:
        """Every current result, by its path within the folder."""
        return {output.path: output for record in self.steps.values() for output in record.outputs}

    def has(self, relative: str) -> bool:
        """Whether this file, such as `maps/ahp.tif`, is a current result."""
        known = relative in self.outputs or (not self.manifest.stale_report and relative in self.manifest.reports())
        return known and (self.folder / relative).is_file()

    def path(self, name: str, kind: str = "maps") -> Path:
        """The GeoTIFF of a map, or with `kind="factors"` of a factor."""
        return self.folder / raster_name(name, kind)

    def verify(self, paths: Iterable[str]) -> None:
        """Refuse unless these results, such as `factors/slope.tif`, have the checksums that the manifest gives."""
        files = self.manifest.files
        for relative in paths:
            path = inside(self.folder, relative)
            if not (relative in files and path.is_file() and Checksum.of(path).sha256 == files[relative].sha256):
                raise FloodbookError(
                    f"{home_of(self.folder) / relative} is missing or altered: it does not have the checksum in "
                    f"{MANIFEST}. Restore it, or run that study again to remake it."
                )

    def table(self, name: str) -> "pd.DataFrame":
        """The table that a step saved under this name."""

        relative = f"tables/{name}.csv"
        if not self.has(relative):
            names = [Path(path).stem for path in self.outputs if path.startswith("tables/") and self.has(path)]
            offer = suggest(name, names) if names else ""
            raise FloodbookError(
                f"{home_of(self.folder)} has no current table '{name}'. Run the step that makes it. {offer}"
            )
        self.verify([relative])
        return read_table(self.folder / relative, self.outputs[relative].types)

    def cached(self, name: str, key: Any, compute: Callable[[], Value]) -> Value:
        """The value of `compute()`, kept under cache/ for as long as `key` (settings or JSON) and the library stand.

        Its notes are repeated with it. The file is a pickle: do not open the runs of someone you do not trust.
        """
        path, label = self._cache_entry(name, key)
        kept = _read_pickle(path, label)
        if kept is None:
            with collected() as notes:
                kept = compute(), notes
            with suppress(OSError):  # another's run may be read-only
                self._write_pickle(path, label, kept)
        for text in kept[1]:
            note(text)
        return kept[0]

    def fits(self, number: str, refit: Callable[[], Value]) -> Value:
        """The fitted models that a step saved. If the cache has lost them, `refit()` makes them again."""
        return self.cached(f"fits {number}", self.steps[number].stamp, refit)

    def keep_fits(self, number: str, stamp: str, fits: Any) -> None:
        """Put a step's fitted models where `fits` finds them, for as long as the step has this stamp."""
        self._write_pickle(*self._cache_entry(f"fits {number}", stamp), (fits, []))

    def _cache_entry(self, name: str, key: Any) -> tuple[Path, bytes]:
        path = self.folder / "cache" / (re.sub(r"\W", "_", name)[:60] + f"-{digest(name)[:6]}{CACHE_SUFFIX}")
        return path, digest([key, library_checksum(), self.packages]).encode()

    def _write_pickle(self, path: Path, label: bytes, value: Any) -> None:
        with partial(self.folder, path.name) as written:
            with written.open("wb") as file:
                file.write(label)
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
            move(written, path)

    def __repr__(self) -> str:
        return f"Run({str(home_of(self.folder))!r})"

    def _repr_html_(self) -> str:
        manifest, rows = self.manifest, []
        for number, record in sorted(manifest.steps.items()):
            state = f"done in {record.seconds:.0f} s" if manifest.stamp(number) else "unfinished or out of date"
            lists = _listed("results", [output.path for output in record.outputs]), _listed("notes", record.notes)
            cells = "".join(
                f'<td style="text-align:left">{cell}</td>'
                for cell in (html.escape(NAMES.get(number, number)), state, *lists)
            )
            rows.append(f"<tr>{cells}</tr>")
        home, report = home_of(self.folder), ""
        if self.has(REPORT):
            report = link(home / REPORT, "Open the report")
        if self.folder == home / PRIVATE / NEXT and any(map(manifest.stamp, REPORT_STEPS)):
            report = f'<a href="../{REPORT}">Open the report</a>'  # from the executed notebook in the run folder
        title = f"<b>{html.escape(self.study.name)}</b>, in <code>{html.escape(str(home))}</code>"
        return f"<p>{title} {report}</p><table>{''.join(rows)}</table>"


def raster_name(name: str, kind: str = "maps") -> str:
    """Where a map or a factor lies within a run folder."""
    return f"{kind}/{folder_name(name)}.tif"


def _read_pickle(path: Path, label: bytes) -> Any:
    try:
        with path.open("rb") as file:
            return pickle.load(file) if file.read(len(label)) == label else None
    except (OSError, EOFError, pickle.UnpicklingError):
        return None


def _listed(title: str, lines: list[str]) -> str:
    items = "<br>".join(map(html.escape, lines))
    return f"<details><summary>{title}: {len(lines)}</summary>{items}</details>" if lines else ""
