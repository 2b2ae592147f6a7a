"""Random forest, LightGBM and CatBoost, under their libraries' own parameter names.

With `context.tuning_trials`, each searches the ranges of Table 2 of the Vietnam study on three inner spatial folds,
with few trees. A parameter that is given is never tuned.
"""

import importlib
import inspect
import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from floodbook.messages import FloodbookError
from floodbook.models.base import LibraryClassifier
from floodbook.models.compiled import CompiledForest, compile_trees
from floodbook.models.encoding import Encoder
from floodbook.models.tuning import Fold, Parameters, draw_candidates, halving_search, inner_folds, two_labels
from floodbook.parallel import threads

SEARCH_FOLDS = 3
SEARCH_TREES = 40
FOREST_ERROR = 0.02
"""A tuned forest has enough trees for this standard error, at most, in a typical cell's score."""

DEPTHS = range(2, 41, 2)
LEARNING_RATES = [step / 100 for step in range(1, 11)]


class TreeModel(LibraryClassifier):
    """What the three share. Floodbook sets the number of threads, whatever is given.

    Attributes
    ----------
    encoder_ : the fitted `Encoder`.
    estimator_ : the library's fitted model, over the encoder's matrix.
    parameters_ : the defaults, overridden by those tuned and those given.
    search_ : a row for each trial of the search; empty without one.
    """

    ranges: ClassVar[dict[str, Sequence[Any]]]
    synonyms: ClassVar[dict[str, str]] = {}
    """A parameter's other names in the library's manual, with spaces between them."""

    def check_values(self) -> None:
        """Refuse text or a list for the number of trees or a tunable parameter. `fit` judges the rest."""
        for name, value in self._given().items():
            if name in ("n_estimators", "iterations", *self.ranges) and isinstance(value, str | list | dict):
                raise FloodbookError(f"models: in {self!r}, {name} must be one number, such as 100 or 0.05.")

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        """Tune if there is a budget, and fit."""
        y = two_labels(y)
        self.encoder_ = Encoder(self.context)
        matrix = self.encoder_.fit_transform(X)
        self.parameters_ = self._defaults(len(y)) | self._given()
        self.search_ = pd.DataFrame()
        if self.context.tuning_trials and (folds := inner_folds(X, y, SEARCH_FOLDS, self.context.seed)):
            self._tune(matrix, y, folds)
        self.estimator_ = self._fit(self.parameters_, matrix, y)
        self.predictor_ = self._predictor(self.estimator_)
        return self

    def susceptibility(self, X: pd.DataFrame) -> np.ndarray:
        """The library's probability of flooding."""
        return self.predictor_(self.encoder_.transform(X))

    def stand_in(self) -> Self:
        """An unfitted model of few trees, with this fitted one's parameters, which ranks cells much as it does."""
        return type(self)(replace(self.context, tuning_trials=0), **self._shortened(self.parameters_))

    def _tune(self, matrix: np.ndarray, y: np.ndarray, folds: list[Fold]) -> None:
        def predict(candidate: Parameters, fold: Fold) -> np.ndarray:
            train, held_out = fold
            estimator = self._fit(self._shortened(self.parameters_ | candidate), matrix[train], y[train])
            return self._predictor(estimator)(matrix[held_out])

        given = self._given()
        if free := {name: values for name, values in self.ranges.items() if name not in given}:
            candidates = draw_candidates(self.parameters_, free, self.context.tuning_trials, self.context.seed)
            self.search_ = halving_search(predict, candidates, y, folds)
            self.parameters_ |= candidates[self.search_["chosen"].argmax()]

    def _fit(self, parameters: Parameters, matrix: np.ndarray, y: np.ndarray) -> Any:
        try:
            return self._estimator(parameters).fit(matrix, y)
        except self._refusals() as error:
            raise FloodbookError(f"models: {self!r} cannot be fitted. Check its parameters. {error}") from error

    def _given(self) -> Parameters:
        """The given parameters, with synonyms changed to the names that the defaults use."""
        names = {other: name for name, others in self.synonyms.items() for other in others.split()}
        given: Parameters = {}
        for written, value in self.given.items():
            if (name := names.get(written, written)) in given:
                raise FloodbookError(f"models: {self!r} sets {name} under two names. Keep one.")
            given[name] = value
        return given

    def _predictor(self, estimator: Any) -> Any:
        return compile_trees(estimator)

    def _refusals(self) -> tuple[type[Exception], ...]:
        """What the library raises for a bad value."""
        return (ValueError, TypeError)

    @abstractmethod
    def _defaults(self, rows: int) -> Parameters: ...

    @abstractmethod
    def _shortened(self, parameters: Parameters) -> Parameters:
        """The parameters of a cheap stand-in."""

    @abstractmethod
    def _estimator(self, parameters: Parameters) -> Any: ...


class RandomForest(TreeModel):
    """scikit-learn's random forest (Breiman 2001), by default of 200 fully grown trees.

    More trees never score worse, so tuning does not race them: it takes the fewest of 100, 200, ... that meet
    `FOREST_ERROR`, judged from the trees' spread on held-out rows.
    """

    ranges: ClassVar = {"max_depth": DEPTHS}
    predictor_: CompiledForest

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Those of `RandomForestClassifier`."""
        return list(RandomForestClassifier().get_params())

    def check_values(self) -> None:
        """Refuse what `RandomForestClassifier` would."""
        self._check_by(RandomForestClassifier(**self.given))

    def predict_spread(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The score, and the standard deviation of the trees' own scores."""
        return _mean_and_spread(self.predictor_, self.encoder_.transform(X))

    def predict_agreement(self, X: pd.DataFrame) -> np.ndarray:
        """The share of trees that vote with the majority, from 0.5 to 1. An undecided leaf gives half a vote."""
        votes = self.predictor_.means(self.encoder_.transform(X), [lambda score: np.heaviside(score - 0.5, 0.5)])[0]
        return np.maximum(votes, 1 - votes)

    def _tune(self, matrix: np.ndarray, y: np.ndarray, folds: list[Fold]) -> None:
        super()._tune(matrix, y, folds)
        if "n_estimators" not in self.given:
            train, held_out = folds[0]
            forest = CompiledForest(self._fit(self._shortened(self.parameters_), matrix[train], y[train]))
            variance = np.mean(_mean_and_spread(forest, matrix[held_out])[1] ** 2)
            self.parameters_["n_estimators"] = 100 * max(math.ceil(variance / FOREST_ERROR**2 / 100), 1)
            self.search_["n_estimators"] = self.parameters_["n_estimators"]

    def _defaults(self, rows: int) -> Parameters:
        return {"n_estimators": 200, "max_depth": None, "random_state": self.context.seed}

    def _shortened(self, parameters: Parameters) -> Parameters:
        trees = parameters["n_estimators"]
        return parameters | {"n_estimators": min(trees, SEARCH_TREES)} if isinstance(trees, int) else parameters

    def _estimator(self, parameters: Parameters) -> RandomForestClassifier:
        return RandomForestClassifier(**parameters | {"n_jobs": threads()})


class LightGBM(TreeModel):
    """LightGBM (Ke et al. 2017), by default of 150 trees. It is fitted on one thread, which fixes its result."""

    ranges: ClassVar = {
        "learning_rate": LEARNING_RATES,
        "max_depth": DEPTHS,
        "num_leaves": range(20, 301, 20),
        "min_child_samples": range(5, 101, 5),
    }
    synonyms: ClassVar = {
        "n_estimators": "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
        "num_boost_round max_iter",
        "learning_rate": "eta shrinkage_rate",
        "num_leaves": "num_leaf max_leaves max_leaf max_leaf_nodes",
        "min_child_samples": "min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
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
        "random_state": "seed random_seed",
        "bagging_seed": "bagging_fraction_seed",
        "data_random_seed": "data_seed",
        "device_type": "device",
        "n_jobs": "num_threads num_thread nthread nthreads",
        "verbosity": "verbose",
    }

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Those of `LGBMClassifier`, and LightGBM's own with their synonyms."""
        return [*_lightgbm_names(), *" ".join(cls.synonyms.values()).split()]

    def _defaults(self, rows: int) -> Parameters:
        return {
            "n_estimators": 150,
            "learning_rate": 0.05,
            "max_depth": -1,
            "num_leaves": 20,
            "min_child_samples": min(max(rows // 10, 2), 20),  # 20 would allow no split in a very small sample
            "colsample_bytree": 0.8,
            "random_state": self.context.seed,
        }

    def _shortened(self, parameters: Parameters) -> Parameters:
        return _fewer_rounds(parameters, "n_estimators")

    def _estimator(self, parameters: Parameters) -> Any:
        fixed: Parameters = {"n_jobs": 1, "deterministic": True, "verbosity": -1}
        fixed["force_col_wise"] = not parameters.get("force_row_wise")  # or LightGBM chooses by a timed trial
        return _lightgbm().LGBMClassifier(**parameters | fixed)

    def _refusals(self) -> tuple[type[Exception], ...]:
        return (*super()._refusals(), _lightgbm().basic.LightGBMError)


class CatBoost(TreeModel):
    """CatBoost (Prokhorenkova et al. 2018), by default of 200 trees. It prints nothing and writes no files.

    The study's printed ranges of depth and L2 are unusable; depth 2 to 10 and L2 from 0.001 to 30 stand for them.
    """

    ranges: ClassVar = {
        "learning_rate": LEARNING_RATES,
        "depth": range(2, 11),
        "leaf_estimation_iterations": range(1, 11),
        "l2_leaf_reg": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0],
    }
    synonyms: ClassVar = {  # of the defaults; CatBoost settles the rest
        "iterations": "n_estimators num_boost_round num_trees",
        "learning_rate": "eta",
        "depth": "max_depth",
        "l2_leaf_reg": "reg_lambda",
        "border_count": "max_bin",
        "random_seed": "random_state",
    }

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Those of `CatBoostClassifier`."""
        from catboost import CatBoostClassifier

        return list(inspect.signature(CatBoostClassifier).parameters)

    def _given(self) -> Parameters:
        return {name: value for name, value in super()._given().items() if name not in ("verbose", "silent")}

    def _defaults(self, rows: int) -> Parameters:
        return {
            "iterations": 200,
            "learning_rate": 0.06,
            "depth": 6,
            "leaf_estimation_iterations": 2,
            "l2_leaf_reg": 3.0,
            "border_count": 64,
            "random_seed": self.context.seed,
        }

    def _shortened(self, parameters: Parameters) -> Parameters:
        return _fewer_rounds(parameters, "iterations")

    def _estimator(self, parameters: Parameters) -> Any:
        from catboost import CatBoostClassifier

        quiet = {"logging_level": "Silent", "allow_writing_files": False}
        return CatBoostClassifier(**parameters | quiet | {"thread_count": threads()})

    def _predictor(self, estimator: Any) -> Any:
        return _CatBoostPredictor(estimator)

    def _refusals(self) -> tuple[type[Exception], ...]:
        from catboost import CatBoostError

        return (*super()._refusals(), CatBoostError)


class _CatBoostPredictor:
    """CatBoost's own predictor, which reads the encoder's float32 columns without a copy."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self.estimator.predict_proba(matrix, thread_count=threads())[:, 1] if len(matrix) else np.empty(0)


def _mean_and_spread(forest: CompiledForest, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = forest.means(matrix, [np.asarray, np.square])
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))


def _fewer_rounds(parameters: Parameters, rounds: str) -> Parameters:
    """A booster of at most `SEARCH_TREES` rounds that learns about as much in all, by longer steps of at most 0.5."""
    if not all(isinstance(parameters[name], int | float) for name in (rounds, "learning_rate")):
        return parameters  # for the library to judge
    if parameters[rounds] <= SEARCH_TREES:
        return parameters
    rate = parameters["learning_rate"] * parameters[rounds] / SEARCH_TREES
    return parameters | {rounds: SEARCH_TREES, "learning_rate": min(rate, 0.5)}


def _lightgbm() -> ModuleType:
    try:
        return importlib.import_module("lightgbm")
    except OSError as error:
        for library, command in (("libomp", "brew install libomp"), ("libgomp", "apt install libgomp1")):
            if library in str(error):
                raise FloodbookError(f"LightGBM needs {library}: install it with `{command}`.") from None
        raise


@cache
def _lightgbm_names() -> list[str]:
    """The names of `LGBMClassifier`, and LightGBM's own, which it lists in every saved model."""
    smallest = _lightgbm().LGBMClassifier(n_estimators=1, n_jobs=1, verbosity=-1).fit([[0], [1]], [0, 1])
    return [*smallest.get_params(), *re.findall(r"^\[(\w+):", smallest.booster_.model_to_string(), re.MULTILINE)]
