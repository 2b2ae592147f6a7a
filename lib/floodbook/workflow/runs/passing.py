"""Passing over the cells of a notebook that need something which the study lacks."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from floodbook.messages import shell
from floodbook.workflow.runs.session import assigned_names
from floodbook.workflow.study import Study

MARK = "# Needs "
"""How such a cell's first line starts. It is a comment, so the cell stays plain Python for linters and exports."""
NEEDS = {
    "a record": ("has_record", "a record of floods, and the study has no inventory"),
    "an inventory": ("inventory", "an inventory, and the study has none"),
    "a table": ("table", "a table of samples, and the study has none"),
    "rasters": ("has_rasters", "rasters, and the study has only a table"),
    "a DEM": ("dem", "a DEM, and the study has none"),
}
"""What a cell may need, joined by "and": the attribute of a study that has it, and what a reader is told if not."""


def pass_over(lines: list[str], lacking: Collection[str]) -> list[str]:
    r"""A cell's lines as they are to run: one that needs what is `lacking` says so, and leaves its results None.

    >>> pass_over(["# Needs a record and rasters\n", "auc, csi = scores()\n"], ["rasters"])[0]
    'auc = csi = None\n'
    """
    needs = lines[0].removeprefix(MARK).strip().split(" and ") if lines and lines[0].startswith(MARK) else []
    if not (unmet := [need for need in needs if need in lacking]):
        return lines
    said = f"Passed over: this needs {NEEDS[unmet[0]][1]}."
    return [" = ".join([*assigned_names("".join(lines)), "None"]) + "\n", f"print({said!r})\n"]


@contextmanager
def passing_over(study: Study) -> Iterator[None]:
    """Have the kernel, if there is one, pass over such cells while they are run within this block."""
    hook = partial(pass_over, lacking=[need for need, (attribute, _) in NEEDS.items() if not getattr(study, attribute)])
    with ExitStack() as hooks:
        if shell():
            shell().input_transformers_post.append(hook)
            hooks.callback(shell().input_transformers_post.remove, hook)
        yield
