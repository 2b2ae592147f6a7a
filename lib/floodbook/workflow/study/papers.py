"""The papers behind the recipes."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from floodbook.workflow.study.schema import Study

FOLDER = Path(__file__).parent


class Departure(BaseModel, frozen=True, extra="forbid"):
    """What the `paper` does, what the recipe does `here`, and `why`."""

    paper: str
    here: str
    why: str


class Paper(BaseModel, frozen=True, extra="forbid"):
    """A published study: how to `cite` it in text, its full `reference`, and its recipe's `departures` from it."""

    cite: str
    reference: str
    departures: tuple[Departure, ...]


def paper_of(recipe: str) -> Paper | None:
    """The paper that a shipped recipe follows; `None` for any other recipe.

    >>> paper_of("canada").cite
    'McGrath and Gohl (2022)'
    """
    return _papers().get(recipe.lower())


def changed_settings(study: Study) -> list[str]:
    """The dotted names of the settings in which a study differs from its paper's recipe; none without a paper."""
    if not paper_of(study.recipe):
        return []
    written = yaml.safe_load((FOLDER / "recipes" / f"{study.recipe.lower()}.yml").read_bytes())
    method = {*written, "factors", "routing", "sampling", "screening", "tuning_trials", "classes"}
    recipe = Study.model_validate(written | {"dem": "any"}).model_dump(include=method)
    return _differences(recipe, study.model_dump(include=method))


@cache
def _papers() -> dict[str, Paper]:
    return {name: Paper(**given) for name, given in yaml.safe_load((FOLDER / "papers.yml").read_bytes()).items()}


def _differences(recipe: dict[str, Any], study: dict[str, Any]) -> list[str]:
    names = []
    for name in recipe | study:
        theirs, ours = recipe.get(name), study.get(name)
        if isinstance(theirs, dict) and isinstance(ours, dict):
            names += [f"{name}.{inner}" for inner in _differences(theirs, ours)]
        elif theirs != ours:
            names.append(name)
    return names
