"""What a step needs from the IPython kernel that it runs in, if it runs in one."""

import ast
import html
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from floodbook.messages import FloodbookError, shell, suggest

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
