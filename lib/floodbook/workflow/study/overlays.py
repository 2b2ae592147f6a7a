"""The user's own ratings and AHP judgements, as a study gives them to its models."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from floodbook.catalogue import FACTORS, FAMILIAR, bracketed, meant_factor
from floodbook.messages import FloodbookError, collected, suggest
from floodbook.workflow.study.ratings import Judgements
from floodbook.workflow.study.schema import CLASS_SETTINGS, Study
from floodbook.workflow.study.table import table_factors

RATED_MODELS = ("ahp", "entropy", "ebf", "frequency_ratio", "weights_of_evidence")
"""How the names of the models that take `ratings` start. The hybrids are `ebf_svm_*`."""


def parameters_of(study: Study) -> dict[str, dict[str, Any]]:
    """Each of a study's models with its parameters, as its class takes them."""
    models = study.models | ({"ahp": _ahp_parameters(study)} if "ahp" in study.models else {})
    if study.table:  # whose headings seldom say which way a factor runs
        models |= {name: {"directions": "learn"} | models[name] for name in ("ahp", "entropy") if name in models}
    ratings = {"ratings": study_ratings(study)} if study.ratings else {}
    return {name: ratings | given if name.startswith(RATED_MODELS) else given for name, given in models.items()}


def recipe_factors(study: Study) -> list[str]:
    """The factors of a study that lists none: its recipe's, and those judged or rated. A lone AHP needs only those."""
    if not (named := judged_factors(study)):
        return study.default_factors
    known = _known_factors(study)
    if list(study.models) == ["ahp"] and _judged(study) and set(named) <= set(known):
        return named
    return list(dict.fromkeys([*study.default_factors, *(name for name in named if name in known)]))


def judged_factors(study: Study) -> list[str]:
    """The factors in the AHP judgements and the `ratings`. `parameters_of` and the model refuse what is wrong there."""
    with suppress(FloodbookError):
        return list(dict.fromkeys([*_judged(study), *_spelt(study, study.ratings, "ratings")]))
    return []


def _judged(study: Study) -> list[str]:
    given = _ahp_parameters(study)
    pairs, order, weights = given.get("comparisons"), given.get("order"), given.get("weights")
    rows = pairs.items() if isinstance(pairs, Mapping) else ()
    names = [name for first, row in rows if isinstance(row, Mapping) for name in (first, *row)]
    return names + [name for listed in (order, weights) if isinstance(listed, list | Mapping) for name in listed]


def _ahp_parameters(study: Study) -> dict[str, Any]:
    """AHP's parameters, with a file's matrix written out and every factor under its own name."""
    given = dict(study.models.get("ahp", {}))
    if isinstance(file := given.get("matrix"), Judgements):
        if given.get("order"):
            raise FloodbookError("models.ahp: a file of judgements names its own factors. Remove `order`.")
        given |= {
            "order": list(file.pairs),
            "matrix": [[row[name] for name in file.pairs] for row in file.pairs.values()],
        }

    def respelt(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return _spelt(study, value, "models.ahp") if isinstance(value, list) else value
        return dict(zip(_spelt(study, value, "models.ahp"), map(respelt, value.values()), strict=True))

    return given | {key: respelt(given[key]) for key in ("comparisons", "order", "weights") if key in given}


def study_ratings(study: Study) -> dict[str, dict[str, Any]]:
    """The study's `ratings` under its factors' own names, with any unit that they were written in."""
    names, known = _spelt(study, study.ratings, "ratings"), _known_factors(study)
    for name in names:
        if name not in known:
            hint = f"Give its file under `{name if name in CLASS_SETTINGS else 'layers'}`."
            hint = hint if name in FACTORS | FAMILIAR and not study.table else suggest(name, known)
            raise FloodbookError(f"ratings: '{name}' is not one of this study's factors. {hint}")
        if study.factors and name not in study.factors and not (name in study.layers and "layers" in study.factors):
            raise FloodbookError(f"ratings: '{name}' is not listed under `factors`. List it, or remove its rating.")
    units = ["" if bracketed(name) else bracketed(written) for name, written in zip(names, study.ratings, strict=True)]
    keys = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]
    return {key: own.model_dump(exclude_none=True) for key, own in zip(keys, study.ratings.values(), strict=True)}


def _spelt(study: Study, written: Iterable[Any], setting: str) -> list[str]:
    """The factor that each name stands for. Unless it is a built-in one's very name, the study's own come first."""
    texts = list(map(str, written))
    own = _own_factors(study) if texts else []
    exact = own if study.table else [*own, *FACTORS]
    names = [text if text in exact else meant_factor(text, own) or meant_factor(text) or text for text in texts]
    for place, name in enumerate(names):
        if (first := texts[names.index(name)]) != texts[place]:
            raise FloodbookError(f"{setting}: '{first}' and '{texts[place]}' both stand for {name}. Keep one.")
    return names


def _own_factors(study: Study) -> list[str]:
    if study.table:
        with collected(any_thread=False):  # the steps that read the table make its notes
            return table_factors(study)
    files = [name for name in CLASS_SETTINGS if getattr(study, name)]
    return [*study.layers, *files, *(study.stations.fields if study.stations else [])]


def _known_factors(study: Study) -> list[str]:
    derived = [] if study.table else [name for name in FACTORS if name not in CLASS_SETTINGS]
    return [*_own_factors(study), *derived, *(FAMILIAR if study.stations and study.stations.daily else ())]
