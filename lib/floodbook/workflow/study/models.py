"""From a study's `models` to estimators: which can be mapped, their parameters, and the checks of those."""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from floodbook.messages import FloodbookError, suggest
from floodbook.workflow.study.model_table import MODELS, NO_RECORD, STACKED, Design, Model, Parameters
from floodbook.workflow.study.overlays import parameters_of

if TYPE_CHECKING:
    import pandas as pd

    from floodbook.workflow.study.schema import Study

_LIGHTGBM_SYNONYMS = {
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian",
    "min_split_gain": "min_gain_to_split",
    "colsample_bytree": "feature_fraction sub_feature",
    "feature_fraction_bynode": "sub_feature_bynode colsample_bynode",
    "subsample": "bagging_fraction sub_row bagging",
    "pos_bagging_fraction": "pos_sub_row pos_subsample pos_bagging",
    "neg_bagging_fraction": "neg_sub_row neg_subsample neg_bagging",
    "subsample_freq": "bagging_freq",
    "subsample_for_bin": "bin_construct_sample_cnt",
    "reg_alpha": "lambda_l1 l1_regularization",
    "reg_lambda": "lambda_l2 lambda l2_regularization",
    "boosting_type": "boosting boost",
    "objective": "objective_type app application loss",
    "metric": "metrics metric_types",
    "is_unbalance": "unbalance unbalanced_sets",
    "max_bin": "max_bins",
    "max_delta_step": "max_tree_output max_leaf_output",
    "drop_rate": "rate_drop",
    "extra_trees": "extra_tree",
    "linear_tree": "linear_trees",
    "feature_contri": "feature_contrib fc fp feature_penalty",
    "monotone_constraints": "mc monotone_constraint monotonic_cst",
    "monotone_constraints_method": "monotone_constraining_method mc_method",
    "monotone_penalty": "monotone_splits_penalty ms_penalty mc_penalty",
    "bagging_seed": "bagging_fraction_seed",
    "data_random_seed": "data_seed",
    "device_type": "device",
    "n_jobs": "num_threads num_thread nthread nthreads",
    "verbosity": "verbose",
}
_SYNONYMS = {
    "lightgbm": _LIGHTGBM_SYNONYMS,
    "catboost": {"border_count": "max_bin"},
    "xgboost": {"gamma": "min_split_loss", "reg_alpha": "alpha", "reg_lambda": "lambda", "n_jobs": "nthread"},
}
"""A parameter's other names in its library's manual, beside those of the ones that `TunedTrees` changes."""
_NOT_IN_FILES = {"background", "random_state", "extent", "elsewhere", "skip_absent", "estimators", "shared_factors"}
"""Arguments of Floodbook's estimators that a study file does not set."""


def model_in(study: "Study", name: str) -> Model:
    """The model that a name stands for in this study."""
    if name == "stacking":
        needed = [factor for member in members_of(study) for factor in MODELS[member].extra_factors]
        return replace(MODELS[name], extra_factors=tuple(needed))
    return NO_RECORD if name == "recommended" and not study.has_record else MODELS[name]


def members_of(study: "Study") -> list[str]:
    """The models in the study's stack, if it has one. `check_models` refuses what this passes over."""
    names = study.models["stacking"].get("of", STACKED) if "stacking" in study.models else []
    return [name for name in names if str(name) in MODELS] if isinstance(names, list) else []


def needs_record(name: str) -> bool:
    """Whether a model cannot be mapped without a record of floods."""
    return name in MODELS and name != "recommended" and MODELS[name].trained


def mapped_models(study: "Study") -> list[str]:
    """The study's models, less those that need a record of floods or a DEM that it does not have."""

    def is_possible(name: str) -> bool:
        if name in MODELS and (MODELS[name].family == "baseline" or model_in(study, name) is NO_RECORD):
            return bool(study.dem or name in study.layers.keys() - {"recommended"}) and not study.table
        return study.has_record or not needs_record(name)

    return list(filter(is_possible, study.models))


def class_arguments(name: str, given: Mapping[str, Any], seed: int | None = None) -> Parameters:
    """The arguments of one model's class, from its parameters in a study file."""
    model, own = MODELS[name], _own(name, given)
    kind = model.load()
    if model.family in ("svm", "hybrid"):
        named = inspect.signature(kind).parameters.keys() - {"random_state"}
        options = {key: value for key, value in own.items() if key not in named}
        own = {key: own[key] for key in own if key in named} | ({"options": options} if options else {})
    seeded = name == "catboost" or "random_state" in inspect.signature(kind).parameters
    seeds = {"random_seed" if name == "catboost" else "random_state": seed} if seeded and seed is not None else {}
    return model.fixed | model.defaults | seeds | {key: value for key, value in own.items() if key != "of"}


def given_names(study: "Study") -> dict[str, list[str]]:
    """For each of a study's models, the parameters that the study sets, which are never tuned."""
    return {name: list(_own(name, given)) for name, given in study.models.items()}


def build_model(
    name: str,
    given: Mapping[str, Any],
    *,
    background: "pd.DataFrame | None" = None,
    extent: bool = True,
    seed: int | None = None,
    tuning_trials: int = 0,
    elsewhere: bool = False,
    others: Mapping[str, Mapping[str, Any]] | None = None,
) -> Any:
    """An unfitted model, from its name and its parameters in the study file.

    One that is meant for `elsewhere` uses no position, and goes without judged factors that the other area lacks.
    A stack's members take their parameters from `others`, by name, and all train on the stack's rows.
    """
    check_models({name: given})
    model = _estimator(name, given, seed)
    facts: Parameters = {"background": background, "extent": extent, "trials": tuning_trials}
    if name == "stacking":
        extent = extent and training_design(name, given) == "cells"
        build = partial(build_model, extent=extent, seed=seed, tuning_trials=tuning_trials, elsewhere=elsewhere)
        facts["estimators"] = {own: build(own, (others or {}).get(own, {})) for own in given.get("of", STACKED)}
    facts |= {"elsewhere": True, "skip_absent": True} if elsewhere else {}
    return model.set_params(**{key: facts[key] for key in facts.keys() & model.get_params(deep=False).keys()})


def build_models(study: "Study", names: Iterable[str] | None = None, **facts: Any) -> dict[str, Any]:
    """The study's models, or these, with its seed and its budget for tuning. `facts` are as in `build_model`."""
    given = parameters_of(study.model_copy(update={"models": {name: {} for name in members_of(study)} | study.models}))
    facts = {"seed": study.seed, "tuning_trials": study.tuning_trials} | facts
    return {
        name: NO_RECORD.load()()
        if model_in(study, name) is NO_RECORD
        else build_model(name, given.get(name, {}), others=given, **facts)
        for name in (mapped_models(study) if names is None else names)
    }


def stack_members(study: "Study", extent: bool) -> dict[str, Any]:
    """The unfitted members of the study's stack, each with the parameters that the study gives that model."""
    return build_models(study, ["stacking"], extent=extent)["stacking"].estimators


def training_design(name: str, given: Mapping[str, Any]) -> Design:
    """Whether a model trains on the balanced points or on cells. Any model takes `train_on` to change its own."""
    design = given.get("train_on", MODELS[name].design)
    if design not in ("points", "cells"):
        raise FloodbookError(f"models.{name}.train_on is '{design}'. Write points or cells.")
    return design


def training_designs(study: "Study") -> dict[str, Design]:
    """What each of a study's models trains on."""
    return {name: training_design(name, given) for name, given in study.models.items()}


def check_models(models: Mapping[str, Mapping[str, Any]]) -> None:
    """Refuse every unknown model or parameter name, offering the nearest, and every plainly wrong value, at once."""
    problems = []
    for name, given in models.items():
        if name in MODELS:
            training_design(name, given)
            problems += _parameter_problems(name, given)
        else:
            problems.append(f"models: '{name}' is not a model. {suggest(name, MODELS)}")
    if problems:
        raise FloodbookError("\n".join(problems))


def _estimator(name: str, given: Mapping[str, Any], seed: int | None) -> Any:
    estimator = MODELS[name].load()(**class_arguments(name, given, seed))
    if MODELS[name].family != "trees":
        return estimator
    from floodbook.models.trees import TunedTrees

    return TunedTrees(estimator, keep=list(_own(name, given)), random_state=seed)


def _synonyms(name: str) -> dict[str, str]:
    """Each other name of a model's parameters, with the one that is used here."""
    if name not in _SYNONYMS:
        return {}
    from floodbook.models.trees import LIBRARIES

    tables = (LIBRARIES[name].synonyms, _SYNONYMS[name])
    return {other: own for table in tables for own, others in table.items() for other in others.split()}


def _own(name: str, given: Mapping[str, Any]) -> Parameters:
    """The parameters that are the class's, each under its usual name."""
    synonyms, own = _synonyms(name), {}
    for written, value in given.items():
        if (key := synonyms.get(written, written)) in own:
            raise FloodbookError(f"It sets {key} under two names. Keep one.")
        own[key] = value
    return {key: value for key, value in own.items() if key != "train_on"}


@cache
def _parameter_names(name: str) -> set[str]:
    model = MODELS[name]
    names = set(inspect.signature(model.load()).parameters)
    if name == "lightgbm":  # it lists its own names in every saved model
        smallest = model.load()(n_estimators=1, n_jobs=1, verbosity=-1).fit([[0], [1]], [0, 1])
        names = {*smallest.get_params(), *re.findall(r"^\[(\w+):", smallest.booster_.model_to_string(), re.MULTILINE)}
    elif name == "xgboost":  # these two need rows to test on
        names = set(model.load()().get_params()) - {"early_stopping_rounds", "callbacks"}
    elif model.family in ("svm", "hybrid"):
        from sklearn.svm import SVC

        names = set(SVC().get_params()) - {"probability"} | ({"ratings"} if model.family == "hybrid" else set())
    elif model.source.startswith("."):
        names = names - _NOT_IN_FILES | ({"of"} if name == "stacking" else set())
    return {*names, *_synonyms(name), "train_on"} - set(model.fixed)


def _parameter_problems(name: str, given: Mapping[str, Any]) -> list[str]:
    if not given.keys() - {"train_on"}:  # nothing to import the class for
        return []
    known = _parameter_names(name)
    if unknown := [key for key in given if key not in known]:
        return [f"models.{name}: '{key}' is not a parameter. {suggest(str(key), known)}" for key in unknown]
    try:
        _check_members(given.get("of", STACKED))
        _estimator(name, given, None).check_parameters()
    except FloodbookError as error:
        return [f"models.{name}: {line.removeprefix('AHP: ')}" for line in str(error).splitlines()]
    return []


def _check_members(names: Any) -> None:
    known = [name for name in MODELS if name != "stacking"]
    if not isinstance(names, list) or len(names) < 2 or len(set(map(str, names))) < len(names):
        raise FloodbookError(f"`of` must list two or more different models, such as [{', '.join(STACKED)}].")
    for name in names:
        if name not in known:
            hint = "Leave it out." if name == "stacking" else suggest(str(name), known)
            raise FloodbookError(f"`of`: '{name}' is not a model that can be stacked. {hint}")
