"""Write the pages of the manual that come from the code: `python docs/generate.py`."""

import inspect
import json
import re
import textwrap
import typing
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

import floodbook as fb
from floodbook.io.sources import Settings
from floodbook.workflow.study import Study
from floodbook.workflow.study.papers import paper_of

DOCS = Path(__file__).parent
GENERATED = "<!-- Written by docs/generate.py. Edit the docstrings, and run it. -->"
TABLES = "The functions that make their tables, such as `confusion_table`, are in `floodbook.evaluation`."
TOPICS = {
    "Reading": ["io"],
    "Factors and simulation": ["terrain", "land_cover", "inundation"],
    "Samples and screening": ["sampling", "screening"],
    "Models": ["models"],
    "Scores and maps": ["evaluation", "mapping", "webmap"],
    "Water levels": ["water"],
    "Studies": ["workflow", "messages"],
}
INTRODUCTION = f"""\
# The study file

{GENERATED}

A study is one YAML file. `floodbook new FOLDER` writes a commented one, and `floodbook check FOLDER` lists its
problems. Paths are relative to the file.

Each of these overrides the one before it: the defaults below, the recipe, the study file, and `--set key=value`
(in a notebook, the `overrides` parameter). `--set` takes dotted keys, as in `--set sampling.points=400`.
So does the file: `models.ann.members: 5` changes one parameter, and keeps the other models. An unknown key is refused.

A list needs no brackets (`factors: slope, twi`), and a path may use backslashes unless it is in double quotes. Dates,
codes such as `007`, and the words `yes` and `no` stay text where a setting takes text. Indent with spaces, not tabs.
"""
WORDS = {str: "text", int: "whole number", float: "number", date: "date", bool: "`true`, `false`", Any: "any value"}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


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
    lines += ["", "## plot", "", *_markdown(fb.plot), "", TABLES, "", "| `fb.plot.` | draws |", "|---|---|"]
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
    return re.sub(r"<function .*?>", "...", f"{name}{inspect.Signature(parameters)}")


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


def settings_page() -> str:
    """The page, in Markdown: one table for the study and one for each group of settings."""
    groups: list[type[Settings]] = [Study]
    for group in groups:  # which grows as groups are met
        met = [*group.__bases__, *(kind for field in group.model_fields.values() for kind in _kinds(field.annotation))]
        groups += [kind for kind in dict.fromkeys(met) if _is_group(kind) and kind not in groups]
    return "\n".join([INTRODUCTION, *map(_section, groups)])


def _section(group: type[Settings]) -> str:
    parent = group.__bases__[0]
    inherited = parent.model_fields if _is_group(parent) else {}  # type: ignore[attr-defined]
    opening = _line(group.__doc__) + (f" It also takes every setting of {_kind(parent)}." if inherited else "")
    rows = [_row(name, field) for name, field in group.model_fields.items() if name not in inherited]
    table = ["| setting | takes | default | meaning |", "|---|---|---|---|", *rows]
    return "\n".join([f"## {group.__name__}", "", opening, "", *table, ""])


def _row(name: str, field: FieldInfo) -> str:
    bounds = [
        f"{sign} {getattr(rule, key)}" for rule in field.metadata for key, sign in BOUNDS.items() if hasattr(rule, key)
    ]
    default = field.get_default(call_default_factory=True)
    if field.is_required():
        shown = "required"
    else:
        shown = "" if isinstance(default, Settings) or default in (None, "", [], {}) else f"`{_value(default)}`"
    return f"| `{name}` | {', '.join([_kind(field.annotation), *bounds])} | {shown} | {_line(field.description)} |"


def _kind(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return ", ".join(f"`{_value(choice)}`" for choice in arguments)
    if origin is typing.Annotated:
        return _kind(arguments[0])
    if origin in (list, tuple):
        return f"list of {_kind(arguments[0])}"
    if origin is dict:
        return f"name: {_kind(arguments[1])}"
    if arguments:
        return " or ".join(_kind(member) for member in arguments if member is not type(None))
    return f"[{annotation.__name__}](#{annotation.__name__.lower()})" if _is_group(annotation) else WORDS[annotation]


def _kinds(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _kinds(argument)


def _is_group(kind: Any) -> bool:
    return typing.get_origin(kind) is None and isinstance(kind, type) and Settings in kind.__mro__[1:]


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _line(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", r"\|")


def recipes_page() -> str:
    """The page as it is, with each paper's reference and departures between `<!-- NAME -->` and `<!-- /NAME -->`."""

    def section(found: re.Match) -> str:
        paper = paper_of(found[1])
        assert paper
        rows = [f"| {each.paper} | {each.here} | {each.why} |" for each in paper.departures]
        table = ["| the paper | the recipe | why |", "|---|---|---|", *rows]
        return "\n".join([f"<!-- {found[1]} -->", paper.reference, "", *table, f"<!-- /{found[1]} -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", section, (DOCS / "recipes.md").read_text("utf-8"), flags=re.DOTALL)


PAGES = {"reference.md": library_page, "study-file.md": settings_page, "recipes.md": recipes_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8", newline="\n")
