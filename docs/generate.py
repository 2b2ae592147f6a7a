"""Write the pages of the manual that come from the code: `python docs/generate.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import floodbook as fb

DOCS = Path(__file__).parent
GENERATED = "<!-- Written by docs/generate.py. Edit the docstrings, and run it. -->"
TOPICS = {
    "Reading": ["io"],
    "Factors and simulation": ["terrain", "inundation"],
    "Samples and screening": ["sampling", "screening"],
    "Models": ["models"],
    "Scores and maps": ["evaluation", "mapping"],
    "Studies": ["workflow", "messages"],
}


def library_page() -> str:
    """Every public name, by topic, with its docstring; then the figures, a line each."""
    public = {name: getattr(fb, name) for name in fb.__all__ if name != "plot"}
    topics = {
        topic: [name for name, value in public.items() if value.__module__.split(".")[1] in parts]
        for topic, parts in TOPICS.items()
    }
    lines = ["# Reference", "", GENERATED, "", "[The library](library.md) shows how these fit together.", ""]
    lines += ["| topic | `fb.` |", "|---|---|"]
    lines += [f"| {topic} | {', '.join(f'[{n}](#{n.lower()})' for n in names)} |" for topic, names in topics.items()]
    lines += ["| Figures | [plot](#plot) |"]
    for topic, names in topics.items():
        lines += ["", f"## {topic}"]
        for name in names:
            lines += ["", f"### {name}", "", f"`fb.{_call(name, public[name])}`", "", *_markdown(public[name])]
    lines += ["", "## plot", "", *_markdown(fb.plot), "", "| `fb.plot.` | draws |", "|---|---|"]
    drawers = {name: getattr(fb.plot, name) for name in fb.plot.__all__}
    for name, draw in drawers.items():
        summary = " ".join((inspect.getdoc(draw) or "").split("\n\n")[0].split())
        lines += [f"| `{_call(name, draw)}` | {summary} |"] * inspect.isfunction(draw)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


def _call(name: str, value: Any) -> str:
    """The signature without its annotations, which the docstring gives in words."""
    if isinstance(value, type) and issubclass(value, Exception):
        return name
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def _markdown(value: Any) -> Iterator[str]:
    """A docstring in NumPy's style."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "", flags=re.M)
    yield summary.strip()
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield from ("", "```pycon", text.strip(), "```")
        elif title in ("Notes", "References"):
            yield from ("", text.strip())
        else:
            yield from ("", f"{title}:", "")
            for entry in re.split(r"\n(?=\S)", text.strip()):
                head, _, meaning = entry.partition("\n")
                names, _, kind = head.partition(" : ")
                head = f"`{names}` ({kind})" if kind else f"`{names}`"
                yield f"- {head}: {' '.join(textwrap.dedent(meaning).split())}".removesuffix(": ")


PAGES = {"reference.md": library_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8", newline="\n")
