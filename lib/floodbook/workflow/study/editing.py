"""Changing settings in a study file, with its comments, its layout and its other settings left as they are."""

import filecmp
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from floodbook.messages import FloodbookError, collected
from floodbook.places import scratch
from floodbook.workflow.study.loading import REPLACED, Loader, read_text, spaced, study_from
from floodbook.workflow.study.schema import Study


def single_settings(changes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Overrides, with each group that adds to the study's own taken apart.

    >>> dict(single_settings({"grid": {"cell_size": 30}, "models": {"ahp": {}}}))
    {'grid.cell_size': 30, 'models': {'ahp': {}}}
    """
    for key, value in changes.items():
        plain = isinstance(value, dict) and all(isinstance(name, str) and "." not in name for name in value)
        if plain and value and key.rpartition(".")[2] not in REPLACED:
            yield from single_settings({f"{key}.{name}": inner for name, inner in value.items()})
        else:
            yield key, value


def copy_study(file: Path, copy: Path) -> None:
    """Copy a shipped study, with the files beside it, to where the user can change it. Nothing is overwritten."""
    others = [path for path in file.parent.iterdir() if path.is_file() and path != file]
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        for path in [*others, file]:
            if not (target := copy.with_name(path.name)).exists():
                shutil.copyfile(path, target)
            elif path.suffix != ".md" and not filecmp.cmp(path, target, shallow=False):
                raise FloodbookError(f"{target} is in the way of your copy of the study. Move it away.")
    except OSError as error:
        raise FloodbookError(f"{copy} cannot be written: {error.strerror}. Work in a folder of your own.") from None


def write_settings(
    file: Path, changes: Mapping[str, Any], holds: Callable[[Study], bool], recipe: str | None = None
) -> None:
    """Set dotted keys in a study file, if the file then loads as a study for which `holds(study)` is true."""
    text = read_text(file)
    ending = "\r\n" if "\r\n" in text else "\n"
    text = spaced(text.replace("\r\n", "\n"))
    by_hand = f"Write it there yourself: {', '.join(f'{key}: {_flow(value)}' for key, value in changes.items())}"
    try:
        for key, value in changes.items():
            text = with_setting(text, key, value)
        with collected(any_thread=False):
            if not holds(study_from(text, file, recipe)):
                raise FloodbookError("it would not have the same effect there")
        file.open("ab").close()  # refuses one that is read-only
        with scratch(file.parent) as folder:
            (folder / file.name).write_text(text, encoding="utf-8", newline=ending)
            shutil.copymode(file, folder / file.name)
            (folder / file.name).replace(file)
    except (OSError, yaml.YAMLError, FloodbookError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise FloodbookError(f"The change cannot be kept in {file}: {str(reason).rstrip('.')}. {by_hand}") from None


def with_setting(text: str, key: str, value: Any) -> str:
    r"""A study file's text with one setting changed, where it stands, or else added.

    >>> with_setting("grid: {cell_size: 90}  # metres\n", "grid.cell_size", 30)
    'grid: {cell_size: 30}  # metres\n'
    >>> with_setting("models: [ahp, ann]\n", "models.ann.members", 5)
    'models: [ahp, ann]\nmodels.ann.members: 5\n'
    """
    root: Any = yaml.compose(text, Loader)
    for name, node in reversed(root.value):  # dotted keys that the new value replaces
        if name.value.startswith(f"{key}.") and not root.flow_style:
            return with_setting(text[: name.start_mark.index] + text[_end(text, node) :], key, value)
    group, rest = root, key
    while entries := [pair for pair in group.value if f"{rest}.".startswith(f"{pair[0].value}.")]:
        name, node = max(entries, key=lambda pair: len(pair[0].value))
        if name.value == rest:
            colon = text.index(":", name.end_mark.index) + 1
            return f"{text[:colon]} {_flow(value, name.start_mark.column)}{text[max(_end(text, node), colon) :]}"
        if not isinstance(node, yaml.MappingNode):  # a short form, such as a bare path or a list of models
            return _with_entry(text, root, key, value)
        group, rest = node, rest.removeprefix(f"{name.value}.")
    if group is root and key.startswith("models."):  # `models:` would replace the recipe's list
        return _with_entry(text, root, key, value)
    first, *inner = rest.split(".")
    for part in reversed(inner):
        value = {part: value}
    return _with_entry(text, group, first, value)


def _with_entry(text: str, group: Any, key: str, value: Any) -> str:
    if group.flow_style:
        place = _end(text, group.value[-1][1]) if group.value else group.start_mark.index + 1
        return f"{text[:place]}{', ' * bool(group.value)}{key}: {_flow(value, group.start_mark.column)}{text[place:]}"
    text += "\n" * (not text.endswith("\n"))
    column, place = group.value[0][0].start_mark.column, text.index("\n", _end(text, group))
    return f"{text[:place]}\n{' ' * column}{key}: {_flow(value, column)}{text[place:]}"


def _end(text: str, node: Any) -> int:
    """Where a value ends. The parser's own mark of an indented one lies past any comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _flow(value: Any, column: int = 0) -> str:
    """A value as YAML in brackets: on one line, or a long group with a line for each of its entries."""
    plain = to_jsonable_python(value)
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": 10**6}
    line = str(yaml.safe_dump([plain], **options)).strip()[1:-1]
    if len(line) < 80 or not isinstance(plain, dict):
        return line
    rows = (f"\n{' ' * column}  {_flow(name)}: {_flow(inner, column + 2)}" for name, inner in plain.items())
    nested = any(isinstance(inner, dict) for inner in plain.values())
    return f"{{{','.join(rows)}}}" if nested else line
