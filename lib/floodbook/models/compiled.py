"""Fast prediction for fitted forests, boosters and SVMs, wherever they lie in a user's pipeline."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from floodbook._kernels.svm import GROUP, POLYNOMIAL, RBF, SIGMOID, write_margins
from floodbook.catalogue import NOT_FACTORS, describe
from floodbook.models.base import FactorReader, ModelError, check_probabilities
from floodbook.models.compiled_trees import CompiledBooster, CompiledForest, CompiledXgboost, as_matrix, spread_rows
from floodbook.parallel import threads

KINDS = {"rbf": RBF, "sigmoid": SIGMOID, "poly": POLYNOMIAL}

BOOSTERS = {"lightgbm": "LGBMClassifier", "catboost": "CatBoostClassifier", "xgboost": "XGBClassifier"}

ROWS_TO_CHECK = 64
Predictor = Callable[[Any], np.ndarray]

SVM_TOLERANCE = 2.5e-5
"""A machine's fast predictor is used only if its scores are this near to scikit-learn's."""


class CompiledSvm:
    """A two-class `SVC`'s `decision_function`.

    Every kernel is a function of offset + weights · row; for the radial one, the row also holds its own squared length.
    A linear model collapses to one vector. A row's result does not depend on the others.
    """

    def __init__(self, svc: SVC) -> None:
        vectors, self.coefficients, self.intercept = svc.support_vectors_, svc.dual_coef_[0], svc.intercept_[0]
        self.kind, self.degree, self.columns = KINDS.get(svc.kernel, POLYNOMIAL), svc.degree, svc.n_features_in_
        gamma = svc._gamma  # the number that "scale" or "auto" came to
        if svc.kernel == "linear":
            weights, offsets = (self.coefficients[:, None] * vectors).sum(axis=0, keepdims=True), np.zeros(1)
            self.coefficients, self.degree = np.ones(1), 1
        elif self.kind == RBF:
            weights = gamma * np.c_[2 * vectors, -np.ones(len(vectors))]
            offsets = -gamma * (vectors**2).sum(axis=1)
        else:
            weights, offsets = gamma * vectors, np.full(len(vectors), svc.coef0)
        self.weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % GROUP)]).astype(np.float32)
        self.offsets, self.coefficients = offsets.astype(np.float32), self.coefficients.copy()

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        if matrix.shape[1] != self.columns:
            raise ValueError(f"The machine was fitted on {self.columns} columns, not {matrix.shape[1]}.")
        columns, margins = np.ascontiguousarray(matrix.T, np.float32), np.empty(len(matrix))
        model = (self.weights, self.offsets, self.coefficients, self.kind, self.degree)
        spread_rows(lambda start, stop: write_margins(columns, *model, margins, start, stop), len(matrix))
        return margins + self.intercept


def predictor(fitted: Any) -> Predictor:
    """A picklable, thread-safe function from a table of factors to any fitted classifier's score for its second class.

    It takes the model's columns from the table by name; or, for a model fitted on an array, the factors in their order.
    Class columns may hold plain codes or be categoricals. Forests, the three boosters and SVCs with probabilities
    take a fast path, also at the end of a Pipeline or inside a search. Any other model gives its own `predict_proba`.
    """
    name = type(fitted).__name__
    check_probabilities(fitted)
    if (classes := getattr(fitted, "classes_", None)) is None or not len(classes):
        raise ModelError(f"This {name} is not fitted yet. Call its `fit` first.")
    if len(classes) != 2 or np.ndim(classes[0]):
        raise ModelError(f"This {name} was fitted to other labels than two. Fit it to flooded and dry.")
    first, columns, predict = _steps(fitted)[0], columns_of(fitted), matrix_predictor(fitted)
    if columns is None:
        count = len(first.feature_names_) if library_of(first) == "catboost" else getattr(first, "n_features_in_", None)
        return partial(_in_order, predict, count)
    return predict if isinstance(first, FactorReader) else partial(_by_name, predict, columns)


def columns_of(fitted: Any) -> list[str] | None:
    """The columns that a fitted estimator reads, or None if it was fitted without their names."""
    first = _steps(fitted)[0]
    names = getattr(first, "feature_names_" if library_of(first) == "catboost" else "feature_names_in_", None)
    if names is None or not len(names):  # scikit-learn's ensembles do not find a CatBoost member's names
        return next(filter(None, map(columns_of, _members(first))), None)
    if names[0] in ("0", "Column_0"):  # the boosters' names for an array's first column
        return None
    return list(first.factors_ if isinstance(first, FactorReader) else names)


def matrix_predictor(fitted: Any) -> Predictor:
    """As `predictor`, for rows that have just the columns of training, in their order."""
    *transformers, last = _steps(fitted)
    library = library_of(last) if type(last).__module__.partition(".")[0] in ("sklearn", *BOOSTERS) else None
    fast: Predictor
    if library == "forest":
        fast = CompiledForest(last)
    elif library == "lightgbm" and not callable(last.objective) and last.booster_.num_model_per_iteration() == 1:
        fast = partial(_lightgbm_scores, CompiledBooster(last))
    elif library == "catboost":
        fast = partial(_catboost_scores, last)
    elif library == "xgboost" and (compiled := CompiledXgboost(last)).is_logistic:
        fast = partial(_xgboost_scores, compiled)
    elif _is_plain_svc(last) and hasattr(last, "predict_proba"):
        fast = partial(_checked, partial(_libsvm_scores, last, CompiledSvm(last)), last)
    elif machines := _calibrated_machines(last):
        fast = partial(_checked, partial(_calibrated_scores, machines), last)
    else:
        return partial(_library_scores, fitted)
    return partial(_transformed, fast, transformers)


def _steps(fitted: Any) -> list[Any]:
    """The estimators that a row passes through, once searches and pipelines are opened."""
    if isinstance(fitted, FrozenEstimator):
        return _steps(fitted.estimator)
    if isinstance(fitted, Pipeline):  # imbalanced-learn's samplers act only in training
        used = [step for _, step in fitted.steps if hasattr(step, "fit") and not hasattr(step, "fit_resample")]
        return [inner for step in used for inner in _steps(step)]
    return _steps(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else [fitted]


def _members(fitted: Any) -> list[Any]:
    """The fitted estimators inside a stack, a vote, a calibration or another wrapper."""
    calibrated = [member.estimator for member in getattr(fitted, "calibrated_classifiers_", ())]
    wrapped = [fitted.estimator_] if hasattr(fitted, "estimator_") and not isinstance(fitted, FactorReader) else []
    return calibrated or list(getattr(fitted, "estimators_", wrapped))


def _by_name(predict: Predictor, names: list[str], table: pd.DataFrame) -> np.ndarray:
    spelt = {str(name).replace(" ", "_"): name for name in table}  # as LightGBM writes them
    if missing := [name for name in names if name not in table and name not in spelt]:
        raise ModelError(f"The model needs columns that this table lacks: {', '.join(missing)}.")
    return predict(table[[name if name in table else spelt[name] for name in names]])


def _in_order(predict: Predictor, count: int | None, table: pd.DataFrame) -> np.ndarray:
    names = [name for name in table if name not in NOT_FACTORS]
    if count not in (None, len(names)):
        raise ModelError(
            f"The model was fitted on {count} columns without names, and there are {len(names)} factors here. "
            "Fit it on a DataFrame, or give it just those factors, in the same order."
        )
    return predict(as_matrix(table[names]))


def _transformed(predict: Predictor, transformers: list[Any], rows: Any) -> np.ndarray:
    if not len(rows):
        return np.empty(0)
    for transformer in transformers:
        rows = transformer.transform(rows)
    return predict(rows)


def _library_scores(fitted: Any, rows: Any) -> np.ndarray:
    """Classes go in as the categoricals that `sample` gives; or as plain codes, to a model that refuses those."""
    if not len(rows):
        return np.empty(0)
    if isinstance(rows, pd.DataFrame) and not isinstance(fitted, FactorReader) and not _misreads_categoricals(fitted):
        classes = [name for name, factor in describe(rows).items() if factor.kind == "class"]
        if coded := [name for name in classes if rows[name].dtype.kind == "f"]:
            with suppress(Exception):  # any fault but that refusal is met again below
                categoricals = {name: _categorical(rows[name]) for name in coded}
                return fitted.predict_proba(rows.assign(**categoricals))[:, 1]
    return fitted.predict_proba(rows)[:, 1]


def _misreads_categoricals(fitted: Any) -> bool:
    """An XGBoost that learned from plain codes would take a categorical's places for them, and raise no error."""
    steps = _steps(fitted)
    if library_of(steps[-1]) == "xgboost":
        return "c" not in (steps[-1].get_booster().feature_types or ())
    return any(map(_misreads_categoricals, _members(steps[-1])))


def _categorical(codes: pd.Series) -> pd.Series:
    categorical = codes.astype("category")
    whole = (categorical.cat.categories % 1 == 0).all()
    return categorical.cat.rename_categories(int) if whole else categorical


def _lightgbm_scores(compiled: CompiledBooster, rows: Any) -> np.ndarray:
    """LightGBM knows a categorical's class by its place among the categories of training."""
    if isinstance(rows, pd.DataFrame) and (trained := compiled.booster.pandas_categorical):
        guesses = (
            [name for name, dtype in rows.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)],
            rows.columns[compiled.booster.params.get("categorical_column", [])],
            [name for name, factor in describe(rows).items() if factor.kind == "class"],
        )
        if (names := next((guess for guess in guesses if len(guess) == len(trained)), None)) is None:
            raise ModelError("LightGBM was fitted on categorical columns. Give the same ones as categoricals here.")
        rows = rows.copy(deep=False)
        for name, categories in zip(names, trained, strict=True):
            places = pd.Index(categories).get_indexer(rows[name])
            rows[name] = np.where(places < 0, np.nan, places).astype(np.float32)
    return compiled(as_matrix(rows))


def _xgboost_scores(compiled: CompiledXgboost, rows: Any) -> np.ndarray:
    """XGBoost, too, knows a class by its place in training. It takes a sparse matrix's zeros for gaps."""
    if issparse(rows):
        return expit(compiled.margins(rows), dtype=float)
    if compiled.categories:
        rows = pd.DataFrame(rows).copy(deep=False)
        for column, categories in compiled.categories.items():
            places = categories.get_indexer(rows.iloc[:, column])
            rows.isetitem(column, np.where(places < 0, np.nan, places).astype(np.float32))
    return compiled(as_matrix(rows))


def _catboost_scores(estimator: Any, rows: Any) -> np.ndarray:
    """CatBoost reads float32 columns without a copy. It knows a class by its text, and takes a gap for a new class."""
    if classes := estimator.get_cat_feature_indices():
        rows = pd.DataFrame(rows).copy(deep=False)
        for name in rows.columns[classes]:
            column = _categorical(rows[name]) if rows[name].dtype.kind == "f" else rows[name]
            rows[name] = column.astype(object).fillna("nan").astype(str).astype("category")
    return estimator.predict_proba(rows if classes else as_matrix(rows), thread_count=threads())[:, 1]


def _is_plain_svc(estimator: Any) -> bool:
    known = type(estimator) is SVC and estimator.kernel in ("linear", *KINDS)
    return known and not issparse(estimator.support_vectors_)


def _checked(fast: Predictor, estimator: Any, rows: Any) -> np.ndarray:
    """A machine's fast scores, with the library's where they are NaN, or for all if float32 proves too coarse."""
    scores = fast(rows)
    asked = np.isnan(scores)
    asked[np.argsort(scores)[np.linspace(0, len(scores) - 1, ROWS_TO_CHECK).astype(int)]] = True
    exact = estimator.predict_proba(rows[asked])[:, 1]
    if (np.abs(scores[asked] - exact) > SVM_TOLERANCE).any():
        return estimator.predict_proba(rows)[:, 1]
    scores[asked] = exact
    return scores


def _margins(machine: CompiledSvm, rows: Any) -> np.ndarray:
    matrix = as_matrix(rows)
    return np.where(np.isfinite(matrix).all(axis=1), machine(matrix), np.nan)


def _libsvm_scores(svc: SVC, machine: CompiledSvm, rows: Any) -> np.ndarray:
    """libsvm approaches Platt's probability in steps, and stops early (Wu, Lin and Weng 2004). These are its steps.

    A row is NaN if rounding could change the step at which it stops.
    """
    dry = expit(svc._probA[0] * _margins(machine, rows) - svc._probB[0]).clip(1e-7, 1 - 1e-7)
    score, going = np.where(np.isnan(dry), np.nan, 0.5), np.arange(len(dry))
    while len(going):
        wet, target = score[going], dry[going]
        gap = (1 - target) * (1 - wet) - target * wet
        error = np.maximum(np.abs(gap * (1 - target - gap)), np.abs(gap * (target + gap)))
        wet = wet / (1 + gap * (gap - 1 + target) / (1 - target) ** 2)
        gap = (1 - target) * (1 - wet) - target * wet
        step = gap * (gap + target) / target**2
        score[going] = np.where(error < 0.0025, score[going], (wet + step) / (1 + step))
        score[going[np.abs(error - 0.0025) < 1e-5]] = np.nan
        going = going[error >= 0.0025 + 1e-5]
    return score


def _calibrated_machines(estimator: Any) -> list[tuple[Predictor, Any]]:
    """The margins and the calibrator of each SVC that a CalibratedClassifierCV holds, or none if it holds others."""
    if type(estimator) is not CalibratedClassifierCV or estimator.method != "sigmoid":
        return []
    machines: list[tuple[Predictor, Any]] = []
    for member in estimator.calibrated_classifiers_:
        *transformers, last = _steps(member.estimator)
        if not _is_plain_svc(last):
            return []
        margins = partial(_transformed, partial(_margins, CompiledSvm(last)), transformers)
        machines.append((margins, member.calibrators[0]))
    return machines


def _calibrated_scores(machines: list[tuple[Predictor, Any]], rows: Any) -> np.ndarray:
    return np.mean([calibrator.predict(margins(rows)) for margins, calibrator in machines], axis=0)


def library_of(estimator: Any) -> str | None:
    """Which kind of tree model an estimator is: "forest", or one of `BOOSTERS`, none of which is imported for this."""
    if isinstance(estimator, RandomForestClassifier | ExtraTreesClassifier):
        return "forest"
    for module, name in BOOSTERS.items():
        if isinstance(estimator, getattr(sys.modules.get(module), name, ())):
            return module
    return None
