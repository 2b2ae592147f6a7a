"""The one table of models. Classes are imported only when a model is built, so reading the table is quick."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from floodbook.messages import FloodbookError, suggest

if TYPE_CHECKING:
    from floodbook.models.base import Context

Design = Literal["points", "cells"]


@dataclass(frozen=True)
class Model:
    """A model's description. Add one to `MODELS` to have a classifier of your own fitted, scored and mapped."""

    label: str
    """The name in figures."""
    source: str
    """The class, as `module:Class`. A module that starts with a dot is in this package."""
    notebook: str
    family: str
    method: str
    """Its sentences in the report's methods section."""
    reference: str
    design: Design = "points"
    """Whether it trains on the balanced points, or on cells at natural prevalence."""
    trained: bool = True
    """Whether it learns from the flood record."""
    extra_factors: tuple[str, ...] = ()
    """Factors that it needs, whatever the study's are."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """Arguments of the class that the model's name settles."""

    def load(self) -> Any:
        """Import the class."""
        module, name = self.source.split(":")
        return getattr(importlib.import_module(module, "floodbook.models"), name)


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
    return Model(
        label,
        ".overlay:Baseline",
        "04",
        "baseline",
        method,
        reference,
        trained=False,
        extra_factors=(factor,),
        fixed={"factor": factor},
    )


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
        ".ahp:Ahp",
        "04",
        "overlay",
        "Factors were rated in natural-breaks classes in their flood-prone direction, and overlaid with weights from "
        "the principal eigenvector of a pairwise comparison matrix whose consistency ratio is at most 0.1. Upslope "
        "area and SPI, if used, were classed on a logarithmic scale.",
        "Saaty, T. L. (1977). A scaling method for priorities in hierarchical structures. Journal of Mathematical "
        "Psychology 15, 234–281.",
        trained=False,
    ),
    "entropy": Model(
        "Entropy",
        ".overlay:Entropy",
        "04",
        "overlay",
        "Factors were rated in natural-breaks classes in their flood-prone direction, and overlaid with weights in "
        "proportion to one minus each factor's normalised Shannon entropy over the area. Upslope area and SPI, if "
        "used, were taken on a logarithmic scale.",
        "Shannon, C. E. (1948). A mathematical theory of communication. Bell System Technical Journal 27, 379–423.",
        trained=False,
    ),
    "logistic": Model(
        "Logistic regression",
        ".logistic:Logistic",
        "05",
        "regression",
        "The log-odds of flooding were fitted as a linear function of the standardised factors, with classes as "
        "indicator columns.",
        "Cox, D. R. (1958). The regression analysis of binary sequences. Journal of the Royal Statistical Society B "
        "20, 215–242.",
    ),
    "ann": Model(
        "ANN ensemble",
        ".networks:Ann",
        "05",
        "network",
        "Feed-forward networks were trained on bootstrap samples to minimise cross-entropy, and stopped early on "
        "validation rows that were set aside before any resampling or SMOTE. The score is the members' median.",
        "Møller, M. F. (1993). A scaled conjugate gradient algorithm for fast supervised learning. Neural Networks 6, "
        "525–533.",
    ),
    "ebf": Model(
        "EBF",
        ".evidence:Ebf",
        "06",
        "evidence",
        "Each factor class was given a belief and a disbelief from its shares of the floods and of the area, and the "
        "factors were combined by Dempster's rule (the evidential belief function).",
        _TEHRANY,
    ),
    "frequency_ratio": Model(
        "Frequency ratio",
        ".evidence:FrequencyRatio",
        "06",
        "evidence",
        "Each factor class was scored by its share of the floods over its share of the area, and the ratios summed.",
        "Lee, S. and Talib, J. A. (2005). Probabilistic landslide susceptibility and factor effect analysis. "
        "Environmental Geology 47, 982–990.",
    ),
    "weights_of_evidence": Model(
        "Weights of evidence",
        ".evidence:WeightsOfEvidence",
        "06",
        "evidence",
        "Each factor class was weighted by the logarithm of its share of the floods over its share of the other "
        "cells, and the weights summed.",
        "Bonham-Carter, G. F. (1994). Geographic Information Systems for Geoscientists: Modelling with GIS. Pergamon.",
    ),
    **{
        f"svm_{name}": Model(
            f"SVM ({label})",
            ".svm:Svm",
            "06",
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
            ".svm:EbfSvm",
            "06",
            "hybrid",
            f"A support vector machine with the {label} kernel was fitted to factors recoded to their EBF belief.",
            _TEHRANY,
            fixed={"kernel": kernel},
        )
        for name, (kernel, label) in _KERNELS.items()
    },
    "random_forest": Model(
        "Random forest",
        ".trees:RandomForest",
        "07",
        "trees",
        "Decision trees were grown on bootstrap samples with random subsets of the factors, and averaged.",
        "Breiman, L. (2001). Random forests. Machine Learning 45, 5–32.",
    ),
    "lightgbm": Model(
        "LightGBM",
        ".trees:LightGBM",
        "07",
        "trees",
        "Gradient-boosted decision trees were grown leaf by leaf on binned factors.",
        "Ke, G. et al. (2017). LightGBM: a highly efficient gradient boosting decision tree. Advances in Neural "
        "Information Processing Systems 30.",
    ),
    "catboost": Model(
        "CatBoost",
        ".trees:CatBoost",
        "07",
        "trees",
        "Gradient-boosted symmetric decision trees were fitted.",
        "Prokhorenkova, L. et al. (2018). CatBoost: unbiased boosting with categorical features. Advances in Neural "
        "Information Processing Systems 31.",
    ),
    "recommended": Model(
        "Recommended",
        ".recommended:Recommended",
        "07",
        "recommended",
        "Extremely randomised trees and ridge logistic regression were fitted on heights above the rivers, nearness to "
        "them and relief at several scales, each four times without one district of the training ground, and averaged. "
        "Other factors were added only if they improved predictions for the districts left out. With a mapped extent, "
        "those predictions' residuals were kriged into a regional correction, so the map leans towards the recorded "
        "flood near training ground. Its factors are made for river floods, not for coastal or surface-water floods.",
        "Geurts, P., Ernst, D. and Wehenkel, L. (2006). Extremely randomized trees. Machine Learning 63, 3–42.",
        design="cells",
        extra_factors=(
            *("river_height", "tributary_height", "stream_height", "brook_height", "valley_height"),
            *("main_river_distance", "tributary_distance", "main_river_density", "dissection"),
            *("position_300m", "position_3km", "position_10km", "slope", "elevation"),
        ),
    ),
}


def build_model(name: str, parameters: Mapping[str, Any], context: "Context") -> Any:
    """An unfitted model, from its name and its parameters in the study file."""
    check_models({name: parameters})
    return MODELS[name].load()(context, **MODELS[name].fixed, **_own(parameters))


def training_design(name: str, parameters: Mapping[str, Any]) -> Design:
    """Whether a model trains on the balanced points or on cells. Any model takes `train_on` to change its own."""
    design = parameters.get("train_on", MODELS[name].design)
    if design not in ("points", "cells"):
        raise FloodbookError(f"models.{name}.train_on is '{design}'. Write points or cells.")
    return design


def check_models(models: Mapping[str, Mapping[str, Any]]) -> None:
    """Refuse every unknown model or parameter name, offering the nearest, and every plainly wrong value, at once."""
    problems = []
    for name, parameters in models.items():
        if name in MODELS:
            training_design(name, parameters)
            problems += _parameter_problems(name, _own(parameters))
        else:
            problems.append(f"models: '{name}' is not a model. {suggest(name, MODELS)}")
    if problems:
        raise FloodbookError("\n".join(problems))


def _own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parameters.items() if key != "train_on"}


def _parameter_problems(name: str, given: dict[str, Any]) -> list[str]:
    if not given:  # nothing to import the class for
        return []
    model = MODELS[name]
    known = {*model.load().parameter_names(), "train_on"} - set(model.fixed)
    if unknown := [key for key in given if key not in known]:
        return [f"models.{name}: '{key}' is not a parameter. {suggest(str(key), known)}" for key in unknown]
    try:
        model.load()(None, **model.fixed, **given).check_values()
    except FloodbookError as error:
        return [str(error)]
    return []
