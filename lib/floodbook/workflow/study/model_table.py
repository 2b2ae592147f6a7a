"""The one table of models. Classes are imported only when a model is built, so reading the table is quick."""

import importlib
from dataclasses import dataclass, field
from typing import Any, Literal

from floodbook.messages import FloodbookError
from floodbook.models import NO_RECORD_FACTORS, RECOMMENDED_FACTORS

Parameters = dict[str, Any]
Design = Literal["points", "cells"]
NOTEBOOKS = {
    "04": ("baseline", "overlay"),
    "05": ("regression", "network"),
    "06": ("evidence", "svm", "hybrid"),
    "07": ("trees", "stack", "recommended"),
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
        except (OSError, ValueError) as error:  # XGBoost raises the second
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
        defaults={"directions": {}},  # so that none is learned from the labels unasked
    ),
    "entropy": Model(
        "Entropy",
        ".overlay:Entropy",
        "overlay",
        "Factors were rated in natural-breaks classes in their flood-prone direction, and overlaid with weights in "
        "proportion to one minus each factor's normalised Shannon entropy over the area. Upslope area and SPI, if "
        "used, were taken on a logarithmic scale.",
        "Shannon, C. E. (1948). A mathematical theory of communication. Bell System Technical Journal 27, 379–423.",
        defaults={"directions": {}},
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
    "xgboost": Model(
        "XGBoost",
        "xgboost:XGBClassifier",
        "trees",
        "Gradient-boosted decision trees were grown level by level on binned factors, with penalised leaf values.",
        "Chen, T. and Guestrin, C. (2016). XGBoost: a scalable tree boosting system. Proceedings of the 22nd ACM "
        "SIGKDD International Conference on Knowledge Discovery and Data Mining, 785–794.",
        defaults={
            "n_estimators": 200,
            "learning_rate": 0.05,
            "max_depth": 5,
            "min_child_weight": 1,
            "subsample": 0.8,
            "colsample_bytree": 0.8,
        },
    ),
    "stacking": Model(
        "Stacking",
        ".stacking:Stacking",
        "stack",
        "The log odds of several models were combined by a ridge logistic regression with no negative weight.",
        "Wolpert, D. H. (1992). Stacked generalization. Neural Networks 5, 241–259.",
    ),
    "recommended": Model(
        "Recommended",
        ".recommended:Recommended",
        "recommended",
        "Extremely randomised trees, and a ridge logistic regression with weights held to their physical signs, were "
        "each fitted four times, without one part of the training rows, and averaged.",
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

STACKED = ["random_forest", "svm_rbf", "logistic"]
"""The members of a stack that names none."""
