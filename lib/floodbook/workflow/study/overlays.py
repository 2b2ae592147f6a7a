"""The user's own ratings and AHP judgements, as a study gives them to its models."""

from collections.abc import Mapping
from typing import Any

from floodbook.workflow.study.schema import Study


def parameters_of(study: Study) -> dict[str, dict[str, Any]]:
    """Each of a study's models with its parameters, as its class takes them."""
    return study.models


def recipe_factors(study: Study) -> list[str]:
    """The factors of a study that lists none."""
    return study.default_factors


def judged_factors(study: Study) -> list[str]:
    """The factors in the AHP judgements. The model itself refuses judgements of the wrong shape."""
    given = study.models.get("ahp", {})
    pairs, order = given.get("comparisons"), given.get("order")
    rows = pairs.items() if isinstance(pairs, Mapping) else ()
    names = [name for first, row in rows if isinstance(row, Mapping) for name in (first, *row)]
    return [str(name) for name in names + (order if isinstance(order, list) else [])]
