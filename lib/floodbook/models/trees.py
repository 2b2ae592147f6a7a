"""A random forest or a booster, tuned on inner spatial folds; but for XGBoost's, the ranges are the Vietnam study's."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from floodbook.messages import suggest
from floodbook.models.base import Classifier, ModelError, Seed, Table
from floodbook.models.compiled import library_of, matrix_predictor
from floodbook.models.compiled_trees import CompiledForest
from floodbook.models.encoding import fitted_encoder
from floodbook.models.tuning import (
    Fold,
    Parameters,
    check_by,
    check_trials,
    draw_candidates,
    halving_search,
    inner_folds,
)
from floodbook.parallel import threads

SEARCH_FOLDS = 3
SEARCH_TREES = 40
FOREST_ERROR = 0.02
"""A tuned forest has enough trees for this standard error, at most, in a typical cell's score."""

DEPTHS = range(2, 41, 2)
LEARNING_RATES = [step / 100 for step in range(1, 11)]
SHARES = [step / 10 for step in range(5, 11)]


@dataclass(frozen=True)
class Library:
    """What tuning needs to know of one library's parameters."""

    trees: str
    seed: str
    ranges: Mapping[str, Sequence[Any]]
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """The other names of those parameters, with spaces between them."""

    def spelt(self, name: str) -> str:
        """A parameter's name as it is written here."""
        return next((own for own, others in self.synonyms.items() if name in others.split()), name)


LIBRARIES = {
    "forest": Library("n_estimators", "random_state", {"max_depth": DEPTHS}),
    "lightgbm": Library(
        "n_estimators",
        "random_state",
        {
            "learning_rate": LEARNING_RATES,
            "max_depth": DEPTHS,
            "num_leaves": range(20, 301, 20),
            "min_child_samples": range(5, 101, 5),
        },
        {
            "n_estimators": "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
            "num_boost_round max_iter",
            "learning_rate": "eta shrinkage_rate",
            "num_leaves": "num_leaf max_leaves max_leaf max_leaf_nodes",
            "min_child_samples": "min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
            "random_state": "seed random_seed",
        },
    ),
    "catboost": Library(
        "iterations",
        "random_seed",
        {  # the study's printed ranges of depth and L2 are unusable, and these stand for them
            "learning_rate": LEARNING_RATES,
            "depth": range(2, 11),
            "leaf_estimation_iterations": range(1, 11),
            "l2_leaf_reg": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0],
        },
        {
            "iterations": "n_estimators num_boost_round num_trees",
            "learning_rate": "eta",
            "depth": "max_depth",
            "l2_leaf_reg": "reg_lambda",
            "random_seed": "random_state",
        },
    ),
    "xgboost": Library(
        "n_estimators",
        "random_state",
        {
            "learning_rate": LEARNING_RATES,
            "max_depth": range(2, 11),
            "min_child_weight": [0.5, 1, 2, 3, 5, 10],
            "subsample": SHARES,
            "colsample_bytree": SHARES,
        },
        {"n_estimators": "num_boost_round num_round nrounds", "learning_rate": "eta", "random_state": "seed"},
    ),
}


class TunedTrees(Classifier):
    """A tree ensemble on encoded factors, whose main parameters are searched for inside its own training rows.

    The search is by successive halving on three folds, with few trees. The folds are spatial if X has columns x and y.
    It tries a forest's `max_depth`; LightGBM's `learning_rate`, `max_depth`, `num_leaves` and `min_child_samples`;
    CatBoost's `learning_rate`, `depth`, `leaf_estimation_iterations` and `l2_leaf_reg`; and XGBoost's `learning_rate`,
    `max_depth`, `min_child_weight`, `subsample` and `colsample_bytree`. The estimator's own values are the first trial,
    and win ties. More trees never make a forest worse, so it gets the fewest hundreds that steady a typical cell's
    score to 0.02. With or without a search, `min_child_samples` is held to a tenth of the rows.

    Floodbook sets the number of threads, so that results do not depend on it, and keeps the boosters quiet.

    Parameters
    ----------
    estimator : RandomForestClassifier, ExtraTreesClassifier, LGBMClassifier, CatBoostClassifier or XGBClassifier
        By default, a random forest of 200 trees.
    trials : int
        How many sets of parameters to try. With 0, the estimator is fitted as it is.
    keep : list of str
        Parameters that must stay as the estimator has them.
    random_state : int, optional
        The seed of the search, and of an estimator that has none. None acts as 0.

    Attributes
    ----------
    estimator_ : estimator
        The library's fitted model, over the matrix that `encoder_` makes.
    parameters_ : dict
        Its main parameters, and any others that were set.
    search_ : DataFrame
        A row for each trial: its parameters, mean `auc`, and whether it was `chosen`. It is empty without a search.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> model = fb.TunedTrees(RandomForestClassifier(20), trials=3, keep=["n_estimators"]).fit(X, y)
    >>> len(model.search_), model.parameters_["n_estimators"]
    (3, 20)
    """

    def __init__(
        self, estimator: Any = None, trials: int = 10, keep: Collection[str] = (), random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.trials = trials
        self.keep = keep
        self.random_state = random_state

    @property
    def has_spread(self) -> bool:
        """Only a forest has."""
        return self._kind() == "forest"

    def check_parameters(self) -> None:
        """Refuse what a forest would, and text or a list for a booster's main parameters. `fit` judges the rest."""
        check_trials(self.trials)
        library, parameters = LIBRARIES[self._kind()], self._given()
        if self._kind() == "forest":
            check_by(self._library_model(parameters))
        for name in (library.trees, *library.ranges):
            if isinstance(value := parameters[name], str | list | dict):
                raise ModelError(f"With {name}={value!r}, {name} must be one number, such as 100 or 0.05.")
        if (trees := parameters[library.trees]) is not None and trees < 1:  # XGBoost would give a flat map
            raise ModelError(f"With {library.trees}={trees}, there would be no tree. Write 1 or more.")
        known = {*parameters, *self._template().get_params()}
        if unknown := [name for name in self.keep if library.spelt(name) not in known]:
            raise ModelError(f"`keep`: '{unknown[0]}' is not a parameter. {suggest(unknown[0], known)}")

    def predict_spread(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """A forest's score, and the standard deviation of its trees' own scores."""
        return _mean_and_spread(*self._forest_and_matrix(X))

    def predict_agreement(self, X: Table) -> np.ndarray:
        """The share of a forest's trees that vote with the majority, from 0.5 to 1. An undecided leaf gives half."""
        forest, matrix = self._forest_and_matrix(X)
        votes = forest.means(matrix, [lambda score: np.heaviside(score - 0.5, 0.5)])[0]
        return np.maximum(votes, 1 - votes)

    def stand_in(self) -> Self:
        """An unfitted model of few trees, with this fitted one's parameters, which ranks cells much as it does."""
        return self._with(self._shortened(self.parameters_))

    def settled(self) -> Self:
        """An unfitted model with this fitted one's parameters, which searches no more."""
        return self._with(self.parameters_)

    def _with(self, parameters: Parameters) -> Self:
        estimator = type(self.estimator_)(**parameters)
        return clone(self).set_params(estimator=estimator, trials=0, keep=list(LIBRARIES[self._kind()].ranges))

    def _fit(self, table: pd.DataFrame, flooded: np.ndarray) -> None:
        library, forest = LIBRARIES[self._kind()], self._kind() == "forest"
        kept = set(map(library.spelt, self.keep))
        self.encoder_ = fitted_encoder(table)
        matrix = self.encoder_.encode(table)
        self.parameters_ = parameters = self._given()
        if parameters[library.seed] is None:
            parameters[library.seed] = self._seed
        if self._kind() == "lightgbm" and "min_child_samples" not in kept:  # or a small sample would allow no split
            parameters["min_child_samples"] = min(max(len(table) // 10, 2), parameters["min_child_samples"])
        self.search_ = pd.DataFrame()
        if self.trials and (folds := inner_folds(table, flooded, SEARCH_FOLDS, self._seed)):
            if free := {name: values for name, values in library.ranges.items() if name not in kept}:
                self._search(free, matrix, flooded, folds)
            if forest and "n_estimators" not in kept:
                self._size_forest(matrix, flooded, folds[0])
        self.estimator_ = self._grown(self.parameters_, matrix, flooded)
        self.predictor_ = CompiledForest(self.estimator_) if forest else matrix_predictor(self.estimator_)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self.predictor_(self.encoder_.encode(table))

    def _search(self, ranges: Parameters, matrix: np.ndarray, y: np.ndarray, folds: list[Fold]) -> None:
        def predict(candidate: Parameters, fold: Fold) -> np.ndarray:
            train, held_out = fold
            estimator = self._grown(self._shortened(self.parameters_ | candidate), matrix[train], y[train])
            return matrix_predictor(estimator)(matrix[held_out])

        candidates = draw_candidates(self.parameters_, ranges, self.trials, self._seed)
        self.search_ = halving_search(predict, candidates, y, folds)
        self.parameters_ |= candidates[self.search_["chosen"].argmax()]

    def _size_forest(self, matrix: np.ndarray, y: np.ndarray, fold: Fold) -> None:
        train, held_out = fold
        forest = CompiledForest(self._grown(self._shortened(self.parameters_), matrix[train], y[train]))
        variance = np.mean(_mean_and_spread(forest, matrix[held_out])[1] ** 2)
        self.parameters_["n_estimators"] = 100 * max(math.ceil(variance / FOREST_ERROR**2 / 100), 1)
        self.search_["n_estimators"] = self.parameters_["n_estimators"]

    def _template(self) -> Any:
        return RandomForestClassifier(200) if self.estimator is None else self.estimator

    def _kind(self) -> str:
        if (kind := library_of(self._template())) is None:
            raise ModelError(
                f"TunedTrees takes a forest, extra trees, LightGBM, CatBoost or XGBoost, not {self.estimator!r}. "
                "Tune any other model with GridSearchCV."
            )
        return kind

    def _given(self) -> Parameters:
        """The estimator's main parameters, any others that are kept or differ from its library's, and its seed."""
        template, library = self._template(), LIBRARIES[self._kind()]
        plain = type(template)().get_params()
        own = {library.spelt(name): value for name, value in template.get_params().items()}
        changed = [name for name, value in own.items() if name not in plain or repr(value) != repr(plain[name])]
        kept = [name for name in map(library.spelt, self.keep) if name in own]
        unlisted = [name for name in changed if name not in kept and name != library.seed]
        return {name: own.get(name) for name in (library.trees, *library.ranges, *unlisted, library.seed, *kept)}

    def _shortened(self, parameters: Parameters) -> Parameters:
        """At most `SEARCH_TREES` trees. A booster learns about as much in all, by longer steps of at most 0.5."""
        name = LIBRARIES[self._kind()].trees
        trees, rate = parameters[name] or 1000, parameters.get("learning_rate")  # a library's own may be None
        if trees <= SEARCH_TREES:
            return parameters
        longer = {"learning_rate": min(rate * trees / SEARCH_TREES, 0.5)} if rate else {}
        return parameters | {name: SEARCH_TREES} | longer

    def _library_model(self, parameters: Parameters) -> Any:
        fixed: dict[str, Parameters] = {
            "forest": {"n_jobs": threads()},
            "lightgbm": {"n_jobs": 1, "deterministic": True, "verbosity": -1},
            "catboost": {"thread_count": threads(), "logging_level": "Silent", "allow_writing_files": False},
            "xgboost": {"n_jobs": 1},
        }
        fixed["lightgbm"]["force_col_wise"] = not parameters.get("force_row_wise")  # or it chooses by a timed trial
        quiet = {name: value for name, value in parameters.items() if name not in ("verbose", "silent")}
        return type(self._template())(**quiet | fixed[self._kind()])

    def _grown(self, parameters: Parameters, matrix: np.ndarray, y: np.ndarray) -> Any:
        try:
            return self._library_model(parameters).fit(matrix, y)
        except MemoryError:
            raise
        except Exception as error:  # each booster refuses a bad value with a class of its own
            listed = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
            name = type(self._template()).__name__
            raise ModelError(f"{name}({listed}) cannot be fitted. Check its parameters. {error}") from error

    def _forest_and_matrix(self, X: Table) -> tuple[CompiledForest, np.ndarray]:
        table = self._table(X)
        if not isinstance(self.predictor_, CompiledForest):
            raise ModelError("Only a forest's trees can be compared: a booster's each correct the ones before.")
        return self.predictor_, self.encoder_.encode(table)


def _mean_and_spread(forest: CompiledForest, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = forest.means(matrix, [np.asarray, np.square])
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))
