"""The fitted models of a run folder: their maps, and what the report says of them."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pydantic_core import to_jsonable_python
from sklearn.ensemble import RandomForestClassifier

from floodbook.evaluation.validation import Fit, Fits, final_fits, validate
from floodbook.mapping import map_cells
from floodbook.messages import FloodbookError
from floodbook.models.encoding import Encoded
from floodbook.models.networks import NetworkEnsemble
from floodbook.models.no_record import NoRecord
from floodbook.models.overlay import Baseline
from floodbook.models.recommended import Recommended
from floodbook.models.stacking import Stacking
from floodbook.models.svm import KERNELS, SVM
from floodbook.models.trees import TunedTrees
from floodbook.sampling.splits import FINAL, is_extent
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.step import Step
from floodbook.workflow.runs.steps import NAMES, models_of
from floodbook.workflow.steps.overlays import overlay_facts
from floodbook.workflow.steps.precision import rounded_score
from floodbook.workflow.steps.samples import open_samples, open_splits
from floodbook.workflow.study.models import (
    MODELS,
    NO_RECORD,
    Parameters,
    build_models,
    class_arguments,
    training_designs,
)
from floodbook.workflow.study.overlays import parameters_of

WITH_PARAMETERS = (NetworkEnsemble, Recommended, SVM, TunedTrees)
UNLISTED = ("background", "random_state", "skip_absent", "ratings", "matrix", "weights")
"""Arguments that the report's line of parameters leaves out. The last three have tables of their own."""
ADAM = "Kingma, D. P. and Ba, J. (2015). Adam: a method for stochastic optimization. Proceedings of ICLR 2015."
OWN_FACTORS = (
    " It brings its own factors; one of the study's joined them only if it improved predictions for the parts left out."
)
SHIFT = (
    " Those predictions' residuals were kriged into a regional correction, so the map leans towards the recorded flood "
    "near the training area."
)
CALIBRATED = " The probabilities were calibrated on training rows that were held out of the members' fits."
LEANING = " The log odds were mixed with those of Floodbook's model for areas with no record, which had a weight of "
FAR = " far from the training rows, and none among them."
POINTS = ". The cut-off floods a share of the area between that model's and the one that the points suggest."
TAIL = " The smallest were then ranked by height above the main river."


def label_of(name: str) -> str:
    """A model's name in figures."""
    return MODELS[name].label if name in MODELS else name


def listed_models(step: Step) -> dict[str, Parameters]:
    """The study's models that belong to this notebook, each with the arguments of its class."""
    study, given = step.study, parameters_of(step.study)
    return {name: class_arguments(name, given[name], study.seed) for name in models_of(step.number, study)}


def model_maps(finals: Mapping[str, Fit], factors: xr.Dataset, main: str = "") -> xr.Dataset:
    """Each model's map, in one pass; and, if the main model is an ensemble, its members' spread as `uncertainty`.

    On a large grid they are rounded, but for AHP's, whose scores often lie just on a class's bound.
    """
    spread = main in finals and finals[main].estimator.has_spread

    def predict(table: pd.DataFrame) -> dict[str, np.ndarray]:
        layers = {name: fit.predict(table) for name, fit in finals.items() if not (spread and name == main)}
        if spread:
            layers[main], layers["uncertainty"] = finals[main].estimator.predict_spread(table)
        return layers

    names, columns = [*finals, *["uncertainty"] * spread], [name for fit in finals.values() for name in fit.factors]
    maps = map_cells(predict, factors, names, columns=columns) if finals else xr.Dataset()
    maps = maps.assign({name: rounded_score(maps[name]) for name in names if name != "ahp"})
    return maps.assign_attrs(fits=_mark(finals))


def titled(maps: xr.Dataset) -> dict[str, xr.DataArray]:
    """The models' maps under their names in figures."""
    return {label_of(str(name)): raster for name, raster in maps.items() if name != "uncertainty"}


def parameter_table(finals: Mapping[str, Fit]) -> pd.DataFrame:
    """The parameters that each model was fitted with, whether given, tuned or by default."""
    rows = [
        (name, ", ".join(f"{key} = {parameter_text(value)}" for key, value in fit.estimator.parameters_.items()))
        for name, fit in finals.items()
        if isinstance(fit.estimator, WITH_PARAMETERS)
    ]
    return pd.DataFrame(rows, columns=["model", "parameters"])


def stack_table(finals: Mapping[str, Fit]) -> pd.DataFrame | None:
    """Each `member` of each mapped stack, if there is any, with its `weight` and its AUC on the inner folds."""
    tables = {
        name: pd.DataFrame({"weight": fit.estimator.weights_, "inner_auc": fit.estimator.inner_auc_})
        for name, fit in finals.items()
        if isinstance(fit.estimator, Stacking)
    }
    return pd.concat(tables, names=["model", "member"]).reset_index() if tables else None


def parameter_text(value: Any) -> str:
    """A parameter's value, to four figures if it is a float."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def fit_facts(step: Step, fits: Fits, maps: xr.Dataset | None) -> dict[str, Any]:
    """The facts that a notebook saves with its fits and their `model_maps`. It refuses any that would mislead."""
    listed, finals = models_of(step.number, step.study), final_fits(fits)
    if missing := [name for name in listed if name not in fits]:
        raise FloodbookError(
            f"Nothing was saved, because the study lists {', '.join(missing)}, which this notebook has not fitted. "
            "Run every cell from the top, or take what you do not want out of the study's `models`."
        )
    if maps is not None and maps.attrs.get("fits") != _mark(finals):
        raise FloodbookError(
            "Nothing was saved, because the maps are of earlier fits. Run the cells below the fit again."
        )
    for name, fit in finals.items():
        _check_name(step, name, fit.estimator)
    points, cells, background = open_samples(step.run)
    given = {name: to_jsonable_python(step.study.models[name]) if name in listed else None for name in fits}
    facts: dict[str, Any] = {f"fitted in {step.number}": {"models": given, "checksum": _checksum(fits)}}
    for name in dict.fromkeys([*listed, *finals]):
        fit = finals[name]
        table = (points if fit.design == "points" else cells).iloc[fit.split.training[fit.design]]
        facts[f"model {name}"] = model_facts(name, fit, table, background, is_extent(cells))
    for key, value in overlay_facts(finals).items():
        facts[key] = facts[key] | value if key in facts else value
    return facts


def model_facts(name: str, fit: Fit, table: pd.DataFrame, background: pd.DataFrame, extent: bool) -> dict[str, Any]:
    """A mapped model's method, its factors and parameters, and how many of its training rows, `table`, it took."""
    model = fit.estimator
    listed = NO_RECORD if isinstance(model, NoRecord) else MODELS.get(name)
    method, reference = (listed.method, listed.reference) if listed else ("A classifier of the user's own.", "")
    if isinstance(model, NetworkEnsemble):
        method, reference = _network_method(model), ADAM if model.solver == "adam" else MODELS["ann"].reference
    elif isinstance(model, Recommended):
        method = MODELS["recommended"].method + OWN_FACTORS * model.brought_factors_ + SHIFT * bool(model.lattice_)
        method += CALIBRATED + TAIL * bool(model.tail_) if model.extent_ else ""
        where = FAR if model.lattice_ else "." if model.extent_ else POINTS
        method += f"{LEANING}{model.lean_:.2f}{where}" if model.lean_ else ""
    elif isinstance(model, Stacking):
        method = _stack_method(model)
    parameters, tuned = _parameters(name, model)
    return {
        "method": getattr(model, "method_", None) or method,
        "reference": reference,
        "factors": fit.factors,
        "gaps": any(rows[fit.factors].isna().any(axis=None) for rows in (table, background) if rows is not None),
        "trained": listed.trained and listed is not NO_RECORD if listed else "flooded" in table,
        "extent": extent,
        "design": fit.design,
        "rows": len(table),
        "floods": table["flooded"].sum() if "flooded" in table else None,
        "fitted_rows": model.rows_ if isinstance(model, Recommended | SVM) else len(table),
        "parameters": {key: parameter_text(value) for key, value in parameters.items()},
        "tuned": tuned,
        "cutoff": fit.cutoff,
    }


def open_fits(run: Run) -> Fits:
    """The fits of notebooks 04 to 07, in the study's order. Any that the cache has lost are made again."""
    fits: Fits = {}
    for number in NAMES:
        if fitted := run.facts.get(f"fitted in {number}"):
            fits |= run.fits(number, partial(_refit, run, fitted, number))
    return {name: fits[name] for name in dict.fromkeys([*run.study.models, *fits]) if name in fits}


def _check_name(step: Step, name: str, model: Any) -> None:
    """A name stands for one map, and for one method in the report."""
    saved = [number for number in NAMES if name in step.run.facts.get(f"fitted in {number}", {}).get("models", ())]
    owners = [MODELS[name].notebook] if name in MODELS else saved
    if others := [number for number in owners if number != step.number]:
        taken = f"a model of notebook {others[0]}"
    elif name in MODELS and _kind(model) != _kind(build_models(step.study, [name])[name]):
        taken = f"another kind of model, {MODELS[name].label}"
    elif name == "uncertainty":
        taken = "the main model's spread"
    else:
        return
    raise FloodbookError(f"Nothing was saved, because '{name}' is the name of {taken}. Give yours a new name.")


def _kind(model: Any) -> Any:
    if isinstance(model, SVM):
        return KERNELS[model.kernel], model.beliefs
    if isinstance(model, Encoded | TunedTrees):
        return RandomForestClassifier if model.estimator is None else type(model.estimator)
    return model.factor if isinstance(model, Baseline) else type(model)


def _parameters(name: str, model: Any) -> tuple[Parameters, list[str]]:
    """The parameters to report, and which of them were tuned. A stack's are those of its members."""
    if isinstance(model, Stacking):
        parts = {member: _parameters(member, own) for member, own in model.estimators_.items()}
        tuned = [f"{member}.{key}" for member, (_, keys) in parts.items() for key in keys]
        return {f"{member}.{key}": value for member, (own, _) in parts.items() for key, value in own.items()}, tuned
    if isinstance(model, WITH_PARAMETERS):
        given = {key: value for key, value in model.parameters_.items() if key != "ratings"}
    else:
        given = {key: value for key, value in model.get_params(deep=False).items() if value is not None}
        given = {key: value for key, value in given.items() if key not in UNLISTED}
    given = {key: value for key, value in given.items() if not (name in MODELS and key in MODELS[name].fixed)}
    return given, [key for key in given if isinstance(model, SVM | TunedTrees) and key in model.search_]


def _stack_method(model: Stacking) -> str:
    weights = ", ".join(f"{label_of(name)} {weight:.2f}" for name, weight in model.weights_.items())
    if not model.folds_:
        return f"The rows were too few for inner folds, so the members' log odds were averaged: {weights}."
    folds = "spatial inner folds" if model.spatial_ else "random inner folds"
    why = (
        "" if model.spatial_ else " Spatial folds were not possible, so the weights may favour a member that overfits."
    )
    return (
        f"{MODELS['stacking'].method} It was fitted to their scores on {model.folds_} {folds} of the training rows, "
        f"each scored by fits to the others.{why} The weights were: {weights}; "
        f"the intercept was {model.intercept_:.2f}."
    )


def _network_method(model: NetworkEnsemble) -> str:
    counts, solver = model.counts_, "Adam" if model.solver == "adam" else "the scaled conjugate gradient"
    several = f"The score is the median of {model.members} feed-forward networks, each trained on a bootstrap sample"
    return (
        f"{several if model.members > 1 else 'One feed-forward network was trained'} by {solver} to minimise "
        f"cross-entropy. Training stopped early on {counts['validation']:,} validation rows that were set aside "
        f"first, and SMOTE added {format(counts['synthetic'], ',') if counts['synthetic'] else 'no'} rows to the "
        f"other {counts['training']:,}."
    )


def _refit(run: Run, fitted: dict, number: str) -> Fits:
    study, (points, cells, background) = run.study, open_samples(run)
    names = [name for name, given in fitted["models"].items() if given is not None]
    models = build_models(study, names, background=background, extent=is_extent(cells))
    splits, designs = open_splits(run), training_designs(study)
    fits = validate(models, points, cells, splits, background=background, train_on=designs, seed=study.seed)
    if _checksum(fits) != fitted["checksum"]:
        raise FloodbookError(
            f"The models behind the maps of {NAMES[number]} are no longer in the cache, and the settings alone do not "
            "remake them. Run that notebook again, or `floodbook run` with --force."
        )
    return fits


def _checksum(fits: Fits) -> str:
    scores = (values.tobytes() for own in fits.values() for fit in own.values() for values in fit.scores.values())
    mapped = _mark({name: own[FINAL] for name, own in fits.items() if FINAL in own}).encode()
    return hashlib.sha256(b"".join([*(name.encode() for name in fits), *scores, mapped])).hexdigest()[:20]


def _mark(finals: Mapping[str, Fit]) -> str:
    return " ".join(f"{name} {fit.mark}" for name, fit in finals.items())
