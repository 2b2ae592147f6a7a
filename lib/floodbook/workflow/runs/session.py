"""What a step needs from the IPython kernel that it runs in, if it runs in one."""

import ast
import html
import sys
from typing import Any

from floodbook.messages import FloodbookError, suggest

NOTE_PREFIX = "Note: "
NOTE_STYLE = "border-left:4px solid #E69F00;padding:2px 8px"


def shell() -> Any:
    """The running IPython shell, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def show_note(text: str) -> None:
    """Show a note under the cell, or else in the terminal."""
    if shell():
        styled = f'<div style="{NOTE_STYLE}">{html.escape(text)}</div>'
        shell().display_pub.publish({"text/plain": NOTE_PREFIX + text, "text/html": styled})
    else:
        print(NOTE_PREFIX + text, file=sys.stderr)


def show_picture(png: bytes, caption: str) -> None:
    """Show a picture and its caption under the cell."""
    from IPython.display import HTML, Image, display

    display(Image(png, alt=caption), HTML(f"<small>{html.escape(caption)}</small>"))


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


def assigned_names(cell: str) -> list[str]:
    """The names that a cell's own assignments set."""
    try:
        statements = [line for line in ast.parse(cell).body if isinstance(line, ast.Assign | ast.AnnAssign)]
    except SyntaxError:
        return []
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
