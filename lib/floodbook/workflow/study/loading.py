"""From a study's name or file to its validated settings: the recipe, under the file, under the overrides."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit
from pydantic import ValidationError

from floodbook.io.open_data import FOLDER, box_folder
from floodbook.io.sources import Inventory, bare_items
from floodbook.messages import FloodbookError, collected, note, suggest
from floodbook.places import PACKAGE, STUDIES, cache_folder
from floodbook.workflow.study.models import mapped_models
from floodbook.workflow.study.open_data import study_box
from floodbook.workflow.study.plan import learns, sparing_named_factors
from floodbook.workflow.study.schema import Study
from floodbook.workflow.study.stacks import with_members

Overrides = dict[str, Any] | list[str] | str | None
MAX_BYTES = 200_000
_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"(?i:true|false)",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]{1,3})",
    "merge": r"<<",
}

RECIPES = PACKAGE / "workflow" / "study" / "recipes"
REPLACED = ("models", "groups", "flooded")  # given whole, never merged with what lies under them


class Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-3` is a number, while `NO`, `007` and dates stay text. No key may come twice."""

    yaml_implicit_resolvers = {None: [(_TAG + kind, re.compile(f"({form})$")) for kind, form in _PLAIN.items()]}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Measure each node with its aliases written out, since a few lines can stand for gigabytes."""
        node: Any = super().compose_node(parent, index)
        if node in self.sizes:
            return node
        if isinstance(node, yaml.ScalarNode):
            if node.tag == _TAG + "float" and _is_name(parent, index):
                node.tag = _TAG + "str"
            node.value = node.value if node.style else re.sub(r"^[“”„‘’]([^“”]*)[“”‘’]$", r"\1", node.value)
            self.sizes[node] = len(node.value) + 1
            return node
        children = [*chain(*node.value)] if isinstance(node, yaml.MappingNode) else node.value
        self.sizes[node] = size = 1 + sum(self.sizes[child] for child in children)
        if size > MAX_BYTES or node.end_mark is None:  # an alias within its own anchor has no end yet
            raise FloodbookError(f"its aliases (*name) stand for over {MAX_BYTES:,} characters. Write them out.")
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := key.value if isinstance(key, yaml.ScalarNode) else key) in seen:
                raise FloodbookError(f"'{name}' is set twice, again on line {key.start_mark.line + 1}. Keep one.")
            seen.add(name)
        return node


def _is_name(parent: yaml.Node | None, key: Any) -> bool:
    """Whether a node is a key, or the value of a setting that names something, so that 1.10 is not 1.1."""
    return isinstance(parent, yaml.MappingNode) and (key is None or key.value in ("name", "layer", "field", "event"))


def read_text(path: Path) -> str:
    """The text of a study or recipe, in whichever encoding an editor saved it."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FloodbookError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise FloodbookError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a study file.")
    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "windows-1252"]).unicode_markup  # it warns of b""
    return text or ""


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a YAML file."""
    return _settings(read_text(path), path)


def _settings(text: str, path: Path) -> dict[str, Any]:
    settings = _parse(text, str(path))
    if not isinstance(settings, dict):
        raise FloodbookError(f"{path} holds no settings. Write lines such as `dem: dem.tif`; see `floodbook new`.")
    return settings


def read_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Dotted keys and their values, from a mapping, a list of `key=value`, or either of them as text.

    >>> read_overrides("seed=1 sampling.points=400")
    [('seed', 1), ('sampling.points', 400)]
    """
    if isinstance(overrides, str):
        pairs = re.match(r"\s*[\w.]+\s*=", overrides)
        overrides = re.split(r"[\s,;]+(?=[a-z][\w.]*\s*=)", overrides) if pairs else _parse(overrides, "The overrides")
    if isinstance(overrides, dict):
        return [(str(key), value) for key, value in overrides.items()]
    return [_pair(str(item)) for item in (overrides if isinstance(overrides, list) else filter(None, [overrides]))]


def _pair(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise FloodbookError(f"The override '{text}' must be written key=value, such as sampling.points=400.")
    return key.strip(), _parse(value, f"The override '{text}'")


def spaced(text: str) -> str:
    """The text with plain spaces for a word processor's hard spaces and tabs. Only tabs that indent are left."""
    return re.sub(r"(?m)\xa0|(?<=\S) *\t[ \t]*|^ *\t[ \t]*(?=#|\r?$)", " ", text)


def _parse(text: str, origin: str) -> Any:
    try:
        return yaml.load(spaced(text), Loader)
    except FloodbookError as error:
        raise FloodbookError(f"{origin}: {error}") from None
    except (RecursionError, ValueError):
        raise FloodbookError(f"{origin} holds brackets too deep, or a number too long, for any setting.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise FloodbookError(
            f"{origin}{place}: {getattr(error, 'problem', error)}. Indent with spaces, not tabs, and put single "
            "quotes around text that holds a colon, a brace or a backslash."
        ) from error


def study_file(study: str | Path, folder: Path = Path()) -> Path:
    """The file behind a YAML path, a folder or a shipped study's name. Paths are relative to `folder`."""
    path = folder / Path(study).expanduser()
    for candidate in (path, path / "study.yml", path / "study.yaml", STUDIES / str(study) / "study.yml"):
        if candidate.is_file():
            return candidate.resolve()
    if path.is_dir():
        raise FloodbookError(f"{path.absolute()} holds no study.yml. Write one with `floodbook new {study}`.")
    shipped = [file.parent.name for file in STUDIES.glob("*/study.yml")]
    raise FloodbookError(f"'{study}' is not a study file, a folder or a shipped study. {suggest(str(study), shipped)}")


def load_study(study: str | Path, recipe: str | None = None, overrides: Overrides = None) -> Study:
    """Read and check a study. A `recipe` replaces the file's, and `overrides` change single settings."""
    path = study_file(study)
    return study_from(read_text(path), path, recipe, overrides)


def study_from(text: str, path: Path, recipe: str | None = None, overrides: Overrides = None) -> Study:
    """The study that a file at `path` with this text describes. Its dotted keys change single settings."""
    written, dotted = _written(text, path)
    for key in dotted:
        if _is_set(written, _parts(key)):
            raise FloodbookError(f"{path}: '{key}' is set twice, once under '{key.split('.')[0]}'. Keep one.")
    given = {"name": path.parent.name if path.stem == "study" else path.stem} | written
    changes = [*dotted.items(), *read_overrides(overrides)]
    recipe = str(recipe or dict(changes).get("recipe") or given.get("recipe") or "standard")
    defaults = read_settings(_recipe_file(recipe, path.parent))
    settings = _changed(_merge(_possible(defaults, _changed(given, changes)), given), changes)
    loaded = _with_record(sparing_named_factors(_with_members(settings | {"recipe": recipe}, path)))
    if "models" not in given | dict(changes) and loaded.models and not mapped_models(loaded):  # they need a record
        loaded = loaded.model_copy(update={"models": loaded.models | {"recommended" if loaded.dem else "ahp": {}}})
    loaded = _with_check(loaded)
    if loaded.transfer:
        others = [str(study_file(other.replace("\\", "/"), path.parent)) for other in loaded.transfer.studies]
        loaded = loaded.model_copy(update={"transfer": loaded.transfer.model_copy(update={"studies": others})})
    if any(Path(source.path).parent == cache_folder() / "demo" for source in loaded.sources().values()):
        from floodbook.workflow.demo import ensure_demo

        ensure_demo()
    return loaded


def _possible(recipe: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A recipe without the parts that need a DEM which the study lacks, or an inventory where it has a table."""
    barred = ["inundation", "transfer"] * (not given.get("dem"))
    barred += ["experiments", "transfer"] * bool(given.get("table"))
    if lost := [f"`{key}`" for key in recipe if key in barred and key not in given]:
        lacks = "an `inventory`" if given.get("table") else "a `dem`"
        note(f"Without {lacks}, the study goes without its recipe's {' and '.join(lost)}.")
    return {key: value for key, value in recipe.items() if key not in barred}


def sound_part(path: Path, overrides: Overrides) -> Study | None:
    """The valid settings of a study that does not load, so that a misspelt key does not hide a missing file."""
    written, dotted = _written(read_text(path), path)
    given = _changed(written, [*dotted.items(), *read_overrides(overrides)])
    study, kept = None, {"dem": given["dem"]} if "dem" in given else {"layers": given.get("layers")}
    for key, value in given.items():
        with suppress(FloodbookError), collected():
            study = _with_members(kept | {key: value}, path)
            kept[key] = value
    return study


def _with_members(settings: dict[str, Any], path: Path) -> Study:
    def validate(own: dict[str, Any]) -> Study:
        """Where extracts lie depends on the area, which is known only once the rest is valid."""
        study = _validate(own, path, path.parent / FOLDER)
        box = study_box(study)
        return _validate(own, path, box_folder(path.parent / FOLDER, box)) if box else study

    return with_members(settings, validate)


def _with_record(study: Study) -> Study:
    """The study with the rarest of its `return_periods` as its `inventory`, if it has no other."""
    if study.inventory is not None or not study.return_periods:
        return study
    years, flood = [*study.return_periods.items()][-1]
    note(f"'{study.name}' has no `inventory`, so its rarest flood, of {years} years, is taken as the recorded flood.")
    return study.model_copy(update={"inventory": flood})


def _with_check(study: Study) -> Study:
    """The study with its `inventory` as `evaluation.inventory`, if no model learns and its points are too few."""
    if learns(study) or not isinstance(study.inventory, Inventory) or study.evaluation.inventory:
        return study
    from floodbook.io.inventory import count_points
    from floodbook.sampling.samples import FEWEST

    with suppress(FloodbookError), collected(any_thread=False):  # notebook 02 says what is wrong with the file
        if 0 < count_points(study.inventory) < FEWEST:
            checks = study.evaluation.model_copy(update={"inventory": study.inventory})
            return study.model_copy(update={"inventory": None, "evaluation": checks})
    return study


def _parts(key: str) -> list[str]:
    """The names in a dotted key. The point in a number, as in `return_periods.2.5`, parts nothing."""
    return re.split(r"(?<!\d)\.|\.(?!\d)", key)


def _own_key(settings: dict, key: Any) -> Any:
    """A key as the settings have it: YAML reads 10 as a number, where a dotted key has it as text."""
    return next((own for own in settings if str(own) == str(key)), key)


def _is_set(settings: Any, keys: list[str]) -> bool:
    if not keys:
        return settings is not None and not isinstance(settings, dict)
    return isinstance(settings, dict) and _is_set(settings.get(_own_key(settings, keys[0])), keys[1:])


def _recipe_file(recipe: str, folder: Path) -> Path:
    shipped = {file.stem: file for file in RECIPES.glob("*.yml")}
    if recipe.lower() in shipped:
        return shipped[recipe.lower()]
    for candidate in (folder / recipe, Path(recipe)):
        if candidate.is_file():
            return candidate
    raise FloodbookError(f"'{recipe}' is not a recipe or a recipe's file. {suggest(recipe, shipped)}")


def _written(text: str, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A file's plain and dotted settings, without any heading such as `sampling:` whose lines are commented out."""
    groups = [key for key, field in Study.model_fields.items() if field.default is not None]
    given = {key: value for key, value in _settings(text, path).items() if value is not None or key not in groups}
    dotted = {key: given.pop(key) for key in list(given) if isinstance(key, str) and "." in key}
    return given, dotted


def _changed(settings: dict[str, Any], changes: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, value in changes:
        settings = _change(settings, _parts(key), value)
    return settings


def _merge(under: Any, over: Any, key: str = "") -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)) or key in REPLACED:
        return over
    over = {_own_key(under, name): value for name, value in over.items()}
    return under | {name: _merge(under.get(name), value, name) for name, value in over.items()}


def _change(settings: Any, keys: list[str], value: Any, parent: str = "") -> dict[str, Any]:
    """Set a dotted key, spelling out on the way a bare path or a bare list of models."""
    if parent == "models" and isinstance(settings, str | list):
        settings = dict.fromkeys(bare_items(settings) if isinstance(settings, str) else map(str, settings))
    elif not isinstance(settings, dict):
        settings = {"path": settings} if isinstance(settings, str | Path) else {}
    key, rest = _own_key(settings, keys[0]), keys[1:]
    under = settings.get(key)
    return settings | {key: _change(under, rest, value, key) if rest else _merge(under, value, key)}


def _validate(settings: dict[str, Any], path: Path, extracts: Path) -> Study:
    try:
        return Study.model_validate(settings, context={"folder": path.parent, "extracts": extracts})
    except ValidationError as error:
        found = [(_setting(settings, problem), problem) for problem in error.errors()]
        problems: dict[str, str] = {}
        for key, problem in sorted(found, key=lambda pair: _is_other_form(pair[1])):
            if not (_is_other_form(problem) and any(other.startswith(f"{key}.") for other, _ in found)):
                problems.setdefault(key, _explain(problem))
        lines = "".join(f"\n- {key}: {text}" if key else f"\n- {text}" for key, text in problems.items())
        raise FloodbookError(f"The settings of {path} need fixing:{lines}") from None


def _is_other_form(problem: Any) -> bool:
    """A setting with several forms fails in each, and those that the user never meant say least."""
    return bool(problem["type"].endswith(("_type", "literal_error")))


def _setting(settings: Any, problem: Any) -> str:
    """The dotted key of a pydantic error, without the names of union members."""
    keys = []
    for part in problem["loc"]:
        if isinstance(settings, dict) and (own := _own_key(settings, part)) in settings:
            settings = settings[own]
            keys.append(str(part))
    return ".".join([*keys, problem["loc"][-1]] if problem["type"] == "missing" else keys)


def _explain(problem: Any) -> str:
    kind, given = problem["type"], problem["input"]
    if kind == "missing":
        return "this setting is required."
    if kind == "value_error":
        return str(problem["ctx"]["error"])
    wanted = "should be a group of `key: value` settings" if kind in ("model_type", "dict_type") else problem["msg"]
    wanted = wanted.replace("Input should", "should").partition(", unable to")[0]
    fix = " Write numbers with a decimal point and no commas." * (kind.endswith("_parsing") and "," in given)
    return f"{wanted}, not {'empty' if given is None else f'{given!r:.60}'}.{fix}"
