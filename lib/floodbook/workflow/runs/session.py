"""What a step needs from the IPython kernel that it runs in, if it runs in one."""

import ast
import html
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any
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


class Variables:
    """The variables that a notebook's cells make from here on, so that outdated ones can be cleared.

    Those that are first made after the step is saved, as in an exercise, are the reader's own, and are left alone.
    """

    def __init__(self) -> None:
        self._namespace: dict[str, Any] = shell().user_ns if shell() else {}
        self._given = dict(self._namespace)
        self._settled: list[str] | None = None
        self._carried: dict[str, Any] = {}

    def settle(self) -> None:
        """Take the variables made so far for the step's results."""
        self._settled = self._made()

    def carry(self) -> None:
        """Begin again, with the results made so far still standing."""
        self._carried = {name: self._namespace[name] for name in self._results()}
        self._given = {name: value for name, value in self._namespace.items() if name not in self._carried}
        self._settled = None

    def any_carried(self) -> bool:
        """Whether any result has not been made again since `carry`."""
        objects = {name: old for name, old in self._carried.items() if not isinstance(old, str | int | float | None)}
        return any(self._namespace.get(name) is old for name, old in objects.items())

    def clear(self) -> list[str]:
        """Delete the results, and return their names."""
        names = self._results()
        for name in names:
            del self._namespace[name]
        return names

    def _results(self) -> list[str]:
        return [name for name in (self._made() if self._settled is None else self._settled) if name in self._namespace]

    def _made(self) -> list[str]:
        return [
            name
            for name, value in self._namespace.items()
            if not (name in self._given and self._given[name] is value)
            and not (name.startswith("_") or name in (*PARAMETERS, "step"))
            and not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value))
        ]


def show_link(before: str, path: Path) -> None:
    """Show a link to a file under the cell."""
    shell().display_pub.publish({"text/plain": f"{before} {path}", "text/html": f"{before} {link(path, str(path))}"})


def lab_parameters() -> dict[str, Any]:
    """The study, runs, recipe and overrides that `floodbook lab` was given, in one of its kernels."""
    return dict(json.loads(os.environ.get(LAB_VARIABLE, "{}")))


def passed_parameters() -> list[str]:
    """The names that papermill passed. One that no earlier cell sets is refused, where papermill only warns."""
    declared: list[str] = []
    for cell in shell().history_manager.input_hist_parsed if shell() else []:
        names = assigned_names(cell)
        if cell.startswith("# Parameters\n") and declared:
            unknown = [name for name in names if name not in declared]
            if unknown:
                problems = " ".join(f"'{name}' is not a parameter. {suggest(name, declared)}" for name in unknown)
                raise FloodbookError(f'{problems} Change a setting with -p overrides "key=value".')
            return names
        declared += names
    return []


def overrides_were_passed() -> bool:
    """Whether papermill set `overrides`, even in a notebook that has no cell of parameters."""
    cells = shell().history_manager.input_hist_parsed
    return any(cell.startswith("# Parameters\n") and "overrides" in assigned_names(cell) for cell in cells)


def assigned_names(cell: str) -> list[str]:
    """The names that a cell's own assignments set."""
    try:
        statements = [line for line in ast.parse(cell).body if isinstance(line, ast.Assign | ast.AnnAssign)]
    except SyntaxError:
        return []
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
