"""The one table of models. Classes are imported only when a model is built, so reading the table is quick."""

import importlib
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from floodbook.messages import FloodbookError, suggest
from floodbook.models import NO_RECORD_FACTORS, RECOMMENDED_FACTORS
from floodbook.workflow.study.overlays import parameters_of

if TYPE_CHECKING:
    import pandas as pd

    from floodbook.workflow.study.schema import Study

Parameters = dict[str, Any]
Design = Literal["points", "cells"]
NOTEBOOKS = {
    "04": ("baseline", "overlay"),
    "05": ("regression", "network"),
    "06": ("evidence", "svm", "hybrid"),
    "07": ("trees", "recommended"),
}
"""The families of models that each notebook fits."""


@dataclass(frozen=True)
class Model:
    """A model's description. A row in `MODELS`, and a cell in its notebook, make a name that study files can use."""

    label: str
    """The name in figures."""
    source: str
    """The class, as `module:Class`. A module that starts with a dot is in `floodbook.models`."""
    family: str
    """One of `NOTEBOOKS`."""
    method: str
    """Its sentences in the report's methods section."""
    reference: str
    design: Design = "points"
    """Whether it trains on the balanced points, or on cells at natural prevalence."""
    extra_factors: tuple[str, ...] = ()
    """Factors that it needs, whatever the study's are."""
    fixed: Parameters = field(default_factory=dict)
    """Arguments of the class that a study file cannot change."""
    defaults: Parameters = field(default_factory=dict)
    """Arguments that it can, where Floodbook's differ from the class's own."""

    @property
    def notebook(self) -> str:
        """The number of the notebook that fits it."""
        return next(number for number, families in NOTEBOOKS.items() if self.family in families)

    @property
    def trained(self) -> bool:
        """Whether it learns from the flood record."""
        return self.notebook != "04"

    def load(self) -> Any:
        """Import the class."""
        module, name = self.source.split(":")
        try:
            return getattr(importlib.import_module(module, "floodbook.models"), name)
        except OSError as error:
            for library, command in (("libomp", "brew install libomp"), ("libgomp", "apt install libgomp1")):
                if library in str(error):
                    raise FloodbookError(f"{self.label} needs {library}: install it with `{command}`.") from None
            raise


_TEHRANY = (
    "Shafapour Tehrany, M., Kumar, L. and Shabani, F. (2019). A novel GIS-based ensemble technique for flood "
    "susceptibility mapping using evidential belief function and support vector machine: Brisbane, Australia. "
    "PeerJ 7, e7653. doi:10.7717/peerj.7653"
)
_NOBRE = (
    "Nobre, A. D. et al. (2011). Height Above the Nearest Drainage: a hydrologically relevant new terrain model. "
    "Journal of Hydrology 404, 13–29."
)
_KERNELS = {
    "linear": ("linear", "linear"),
    "polynomial": ("poly", "polynomial"),
    "rbf": ("rbf", "RBF"),
    "sigmoid": ("sigmoid", "sigmoid"),
}


def _baseline(factor: str, label: str, ranked_by: str, reference: str) -> Model:
    method = f"An untrained baseline: cells were ranked by {ranked_by} alone."
    fixed = {"factor": factor}
    return Model(label, ".overlay:Baseline", "baseline", method, reference, extra_factors=(factor,), fixed=fixed)


MODELS: dict[str, Model] = {
    "hand": _baseline("hand", "HAND alone", "their height above the nearest drainage", _NOBRE),
    "gfi": _baseline(
        "gfi",
        "GFI alone",
        "the geomorphic flood index",
        "Samela, C., Troy, T. J. and Manfreda, S. (2017). Geomorphic classifiers for flood-prone areas delineation "
        "for data-scarce environments. Advances in Water Resources 102, 13–28.",
    ),
    "river_height": _baseline(
        "river_height", "River height alone", "their height above the main river's interpolated level", _NOBRE
    ),
    "ahp": Model(
        "AHP",
        ".ahp:AHP",
        "overlay",
        "Factors were rated in natural-breaks classes in their flood-prone direction, and overlaid with weights from "
        "the principal eigenvector of a pairwise comparison matrix whose consistency ratio is at most 0.1. Upslope "
        "area and SPI, if used, were classed on a logarithmic scale.",
        "Saaty, T. L. (1977). A scaling method for priorities in hierarchical structures. Journal of Mathematical "
        "Psychology 15, 234–281.",
        fixed={"directions": {}},  # a study's overlays never learn them from the labels
    ),
    "entropy": Model(
        "Entropy",
        ".overlay:Entropy",
        "overlay",
        "Factors were rated in natural-breaks classes in their flood-prone direction, and overlaid with weights in "
        "proportion to one minus each factor's normalised Shannon entropy over the area. Upslope area and SPI, if "
        "used, were taken on a logarithmic scale.",
        "Shannon, C. E. (1948). A mathematical theory of communication. Bell System Technical Journal 27, 379–423.",
        fixed={"directions": {}},
    ),
    "logistic": Model(
        "Logistic regression",
        ".logistic:Logistic",
        "regression",
        "The log-odds of flooding were fitted as a linear function of the standardised factors, with classes as "
        "indicator columns.",
        "Cox, D. R. (1958). The regression analysis of binary sequences. Journal of the Royal Statistical Society B "
        "20, 215–242.",
    ),
    "ann": Model(
        "ANN ensemble",
        ".networks:NetworkEnsemble",
        "network",
        "Feed-forward networks were trained on bootstrap samples to minimise cross-entropy, and stopped early on "
        "validation rows that were set aside before any resampling or SMOTE. The score is the members' median.",
        "Møller, M. F. (1993). A scaled conjugate gradient algorithm for fast supervised learning. Neural Networks 6, "
        "525–533.",
    ),
    "ebf": Model(
        "EBF",
        ".evidence:EvidentialBelief",
        "evidence",
        "Each factor class was given a belief and a disbelief from its shares of the floods and of the area, and the "
        "factors were combined by Dempster's rule (the evidential belief function).",
        _TEHRANY,
    ),
    "frequency_ratio": Model(
        "Frequency ratio",
        ".evidence:FrequencyRatio",
        "evidence",
        "Each factor class was scored by its share of the floods over its share of the area, and the ratios summed.",
        "Lee, S. and Talib, J. A. (2005). Probabilistic landslide susceptibility and factor effect analysis. "
        "Environmental Geology 47, 982–990.",
    ),
    "weights_of_evidence": Model(
        "Weights of evidence",
        ".evidence:WeightsOfEvidence",
        "evidence",
        "Each factor class was weighted by the logarithm of its share of the floods over its share of the other "
        "cells, and the weights summed.",
        "Bonham-Carter, G. F. (1994). Geographic Information Systems for Geoscientists: Modelling with GIS. Pergamon.",
    ),
    **{
        f"svm_{name}": Model(
            f"SVM ({label})",
            ".svm:SVM",
            "svm",
            f"A support vector machine with the {label} kernel was fitted to the standardised factors.",
            "Cortes, C. and Vapnik, V. (1995). Support-vector networks. Machine Learning 20, 273–297.",
            fixed={"kernel": kernel},
        )
        for name, (kernel, label) in _KERNELS.items()
    },
    **{
        f"ebf_svm_{name}": Model(
            f"EBF-SVM ({label})",
            ".svm:SVM",
            "hybrid",
            f"A support vector machine with the {label} kernel was fitted to factors recoded to their EBF belief.",
            _TEHRANY,
            fixed={"kernel": kernel, "beliefs": True},
        )
        for name, (kernel, label) in _KERNELS.items()
    },
    "random_forest": Model(
        "Random forest",
        "sklearn.ensemble:RandomForestClassifier",
        "trees",
        "Decision trees were grown on bootstrap samples with random subsets of the factors, and averaged.",
        "Breiman, L. (2001). Random forests. Machine Learning 45, 5–32.",
        defaults={"n_estimators": 200, "max_depth": None},
    ),
    "lightgbm": Model(
        "LightGBM",
        "lightgbm:LGBMClassifier",
        "trees",
        "Gradient-boosted decision trees were grown leaf by leaf on binned factors.",
        "Ke, G. et al. (2017). LightGBM: a highly efficient gradient boosting decision tree. Advances in Neural "
        "Information Processing Systems 30.",
        defaults={"n_estimators": 150, "learning_rate": 0.05, "num_leaves": 20, "colsample_bytree": 0.8},
    ),
    "catboost": Model(
        "CatBoost",
        "catboost:CatBoostClassifier",
        "trees",
        "Gradient-boosted symmetric decision trees were fitted.",
        "Prokhorenkova, L. et al. (2018). CatBoost: unbiased boosting with categorical features. Advances in Neural "
        "Information Processing Systems 31.",
        defaults={
            "iterations": 200,
            "learning_rate": 0.06,
            "depth": 6,
            "leaf_estimation_iterations": 2,
            "l2_leaf_reg": 3.0,
            "border_count": 64,
        },
    ),
    "recommended": Model(
        "Recommended",
        ".recommended:Recommended",
        "recommended",
        "Extremely randomised trees, and a ridge logistic regression with weights held to their physical signs, were "
        "each fitted four times, without one part of the training rows, and averaged. It brings its own factors; one "
        "of the study's joined them only if it improved predictions for the parts left out.",
        "Geurts, P., Ernst, D. and Wehenkel, L. (2006). Extremely randomized trees. Machine Learning 63, 3–42.",
        design="cells",
        extra_factors=RECOMMENDED_FACTORS,
    ),
}
NO_RECORD = Model(
    "Recommended",
    ".no_record:NoRecord",
    "recommended",
    "Floodbook's model for areas with no record of floods, which reads the terrain alone. It estimated how high each "
    "main river rises from the depth of its valley and the width of its channel, and scored each cell by its height "
    "against that rise, or against that of the sea or a lesser stream. Its numbers and its cut-off were set on floods "
    "in other areas, and are the same everywhere.",
    "",
    extra_factors=NO_RECORD_FACTORS,
)
"""What `recommended` stands for in a study with no inventory. It takes no parameters."""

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
_SYNONYMS = {"lightgbm": _LIGHTGBM_SYNONYMS, "catboost": {"border_count": "max_bin"}}
"""A parameter's other names in its library's manual, beside those of the ones that `TunedTrees` changes."""
_NOT_IN_FILES = {"background", "random_state", "extent", "elsewhere", "skip_absent"}
"""Arguments of Floodbook's estimators that a study file does not set."""


def model_in(study: "Study", name: str) -> Model:
    """The model that a name stands for in this study."""
    return NO_RECORD if name == "recommended" and not study.has_record else MODELS[name]


def needs_record(name: str) -> bool:
    """Whether a model cannot be mapped without a record of floods."""
    return name in MODELS and name != "recommended" and MODELS[name].trained


def mapped_models(study: "Study") -> list[str]:
    """The study's models, less those that need a record of floods or a DEM that it does not have."""

    def is_possible(name: str) -> bool:
        if name in MODELS and (MODELS[name].family == "baseline" or model_in(study, name) is NO_RECORD):
            return bool(study.dem) and not study.table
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
    return model.fixed | model.defaults | seeds | own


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
) -> Any:
    """An unfitted model, from its name and its parameters in the study file.

    One that is meant for `elsewhere` uses no position, and goes without judged factors that the other area lacks.
    """
    check_models({name: given})
    model = _estimator(name, given, seed)
    facts = {"background": background, "extent": extent, "trials": tuning_trials}
    facts |= {"elsewhere": True, "skip_absent": True} if elsewhere else {}
    return model.set_params(**{key: facts[key] for key in facts.keys() & model.get_params(deep=False).keys()})


def build_models(study: "Study", names: Iterable[str] | None = None, **facts: Any) -> dict[str, Any]:
    """The study's models, or these, with its seed and its budget for tuning. `facts` are as in `build_model`."""
    facts = {"seed": study.seed, "tuning_trials": study.tuning_trials} | facts
    return {
        name: NO_RECORD.load()()
        if model_in(study, name) is NO_RECORD
        else build_model(name, parameters_of(study).get(name, {}), **facts)
        for name in (mapped_models(study) if names is None else names)
    }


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
    elif model.family in ("svm", "hybrid"):
        from sklearn.svm import SVC

        names = set(SVC().get_params()) - {"probability"}
    elif model.source.startswith("."):
        names -= _NOT_IN_FILES
    return {*names, *_synonyms(name), "train_on"} - set(model.fixed)


def _parameter_problems(name: str, given: Mapping[str, Any]) -> list[str]:
    if not given.keys() - {"train_on"}:  # nothing to import the class for
        return []
    known = _parameter_names(name)
    if unknown := [key for key in given if key not in known]:
        return [f"models.{name}: '{key}' is not a parameter. {suggest(str(key), known)}" for key in unknown]
    try:
        _estimator(name, given, None).check_parameters()
    except FloodbookError as error:
        return [f"models.{name}: {line.removeprefix('AHP: ')}" for line in str(error).splitlines()]
    return []
