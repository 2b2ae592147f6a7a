"""Passing over the cells of a notebook that need a record of floods, in a study that has none."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from floodbook.messages import shell
from floodbook.workflow.runs.session import assigned_names

MARK = "# Needs a record"
"""The first line of such a cell. It is a comment, so the cell stays plain Python for linters and exports."""
PASSED = "Passed over: this needs a record of floods, and the study has no inventory."


def pass_over(lines: list[str]) -> list[str]:
    r"""A cell's lines as they are to run: a marked one only says so, and leaves each of its results None.

    >>> pass_over(["# Needs a record\n", "auc, csi = scores()\n"])[0]
    'auc = csi = None\n'
    """
    if not (lines and lines[0].startswith(MARK)):
        return lines
    return [" = ".join([*assigned_names("".join(lines)), "None"]) + "\n", f"print({PASSED!r})\n"]


@contextmanager
def passing_over() -> Iterator[None]:
    """Have the kernel, if there is one, pass over the marked cells that are run within this block."""
    with ExitStack() as hooks:
        if shell():
            shell().input_transformers_post.append(pass_over)
            hooks.callback(shell().input_transformers_post.remove, pass_over)
        yield
