"""What a step needs from the IPython kernel that it runs in, if it runs in one."""

import ast
import html
import inspect
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from floodbook.messages import FloodbookError, shell, suggest

PARAMETERS = ("study", "runs", "recipe", "overrides")
LAB_VARIABLE = "FLOODBOOK_LAB_PARAMETERS"
NOTE_PREFIX = "Note: "
NOTE_STYLE = "border-left:4px solid #E69F00;padding:2px 8px"


def show_note(text: str) -> None:
    """Show a note under the cell, or else in the terminal."""
    if shell():
        styled = f'<div style="{NOTE_STYLE}">{html.escape(text)}</div>'
        shell().display_pub.publish({"text/plain": NOTE_PREFIX + text, "text/html": styled})
    else:
        print(NOTE_PREFIX + text, file=sys.stderr)


def link(path: Path, text: str) -> str:
    """HTML for a link to a file. It is relative to the notebook, so that JupyterLab opens the file in a tab."""
    try:
        address = quote(Path(os.path.relpath(path)).as_posix())
    except ValueError:  # on another drive
        address = path.as_uri()
    return f'<a href="{address}">{html.escape(text)}</a>'


def show_link(before: str, path: Path) -> None:
    """Show a link to a file under the cell."""
    shell().display_pub.publish({"text/plain": f"{before} {path}", "text/html": f"{before} {link(path, str(path))}"})


class Made(NamedTuple):
    """The names of the variables that a notebook's cells have made, their notes, and how long they took."""

    names: list[str]
    notes: list[str]
    seconds: float


class Sitting:
    """What a notebook's cells make after its first one is run, with the `earlier` results that still hold.

    Variables that are first made once it is `saved`, as in an exercise, are the reader's own, and are left alone.
    """

    def __init__(self, earlier: Made | None = None) -> None:
        self.saved: Made | None = None
        self._namespace: dict[str, Any] = shell().user_ns if shell() else {}
        self._before, self._earlier = dict(self._namespace), earlier or Made([], [], 0)
        self._notes: list[str] = []
        self._clock, self._mutex = time.perf_counter(), threading.Lock()

    def note(self, text: str) -> None:
        """Record a note and show it, once."""
        with self._mutex:
            if text not in self._notes:
                self._notes.append(text)
                show_note(text)

    def made(self) -> Made:
        """All that is made so far. Earlier notes stand until every earlier result has been made again."""
        results = {name: value for name, value in self._namespace.items() if _is_result(name, value)}
        same = {name for name, value in results.items() if name in self._before and self._before[name] is value}
        carried = same.intersection(self._earlier.names)
        standing = any(not isinstance(results[name], str | int | float | None) for name in carried)
        notes = [*self._earlier.notes, *self._notes] if standing else self._notes
        seconds = self.saved.seconds if self.saved else round(time.perf_counter() - self._clock, 2)
        return Made([name for name in results if name not in same - carried], list(dict.fromkeys(notes)), seconds)

    def clear(self, changed: str) -> None:
        """Delete the results, and say that this is because of what has `changed`."""
        names = [name for name in (self.saved or self.made()).names if name in self._namespace]
        for name in names:
            del self._namespace[name]
        if names:
            why = f"{changed} changed, so these no longer hold, and were cleared"
            show_note(f"{why}: {', '.join(names)}. Run the cells below again.")


def _is_result(name: str, value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    return not (is_code or name.startswith("_") or name in (*PARAMETERS, "step"))


def lab_parameters() -> dict[str, Any]:
    """The study, runs, recipe and overrides that `floodbook lab` was given, in one of its kernels."""
    return dict(json.loads(os.environ.get(LAB_VARIABLE, "{}")))


def passed_parameters() -> list[str]:
    """The names that papermill passed. One that no earlier cell sets is refused, where papermill only warns."""
    declared: list[str] = []
    passed: list[str] = []
    for cell in shell().history_manager.input_hist_parsed if shell() else []:
        names = assigned_names(cell)
        if cell.startswith("# Parameters\n"):
            passed = names
            if declared and (unknown := [name for name in names if name not in declared]):
                problems = " ".join(f"'{name}' is not a parameter. {suggest(name, declared)}" for name in unknown)
                raise FloodbookError(f'{problems} Change a setting with -p overrides "key=value".')
        declared += names
    return passed


def assigned_names(cell: str) -> list[str]:
    """The names that a cell's own assignments set."""
    try:
        statements = [line for line in ast.parse(cell).body if isinstance(line, ast.Assign | ast.AnnAssign)]
    except SyntaxError:
        return []
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
