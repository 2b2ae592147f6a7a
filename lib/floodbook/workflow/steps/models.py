"""The fitted models of a run folder, and their maps."""

import hashlib
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from floodbook.evaluation.validation import Fit, Fits, Models, Trial
from floodbook.io.stack import Stack
from floodbook.mapping import map_area
from floodbook.messages import FloodbookError
from floodbook.plot.maps import score_sheet
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.step import Step
from floodbook.workflow.runs.steps import NAMES, models_of
from floodbook.workflow.steps.factors import basemap_of, new_rasters, open_map, open_stack
from floodbook.workflow.steps.facts import model_facts, parameter_text
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.plan import leading_model


def label_of(name: str) -> str:
    """A model's name in figures."""
    return MODELS[name].label if name in MODELS else name


def listed_models(step: Step) -> dict[str, dict]:
    """The study's models that belong to this notebook, each with its parameters."""
    return {name: dict(step.study.models[name]) for name in models_of(step.number, step.study)}


def factors_of(trial: Trial, name: str, fit: Fit) -> list[str]:
    """The factors that a mapped model reads."""
    if name in MODELS and MODELS[name].family == "baseline":
        return list(MODELS[name].extra_factors)
    return list(getattr(fit.estimator, "factors_", trial.context_of(trial.final).predictors))


def save_models(step: Step, trial: Trial, models: Models, fits: Fits) -> dict[str, Fit]:
    """Keep the fits for notebook 08, map the random split's over the whole area, and return those."""
    listed = {name: dict(given) if isinstance(given, Mapping) else None for name, given in models.items()}
    step.save_facts(**{f"fitted in {step.number}": {"models": listed, "checksum": _checksum(fits)}})
    step.run.cached(f"fits {step.number}", [_checksum(fits), step.run.steps["03"].stamp], lambda: fits)
    finals = {name: own[trial.final.name] for name, own in fits.items()}
    if finals:
        stack = open_stack(step.run)
        save_maps(step, stack, trial, finals, leading_model(step.study))
        sheet = score_sheet(basemap_of(stack), {label_of(name): open_map(step.run, name) for name in finals})
        step.save_figure(f"scores_{step.number}", sheet, "Each model's score over the whole area.")
    return finals


def save_maps(step: Step, stack: Stack, trial: Trial, finals: Mapping[str, Fit], lead: str) -> None:
    """Save `maps/<model>.tif`; and, if the leading model is an ensemble, its members' spread as `uncertainty.tif`.

    What each model was made from is kept for the report.
    """
    used = {name: factors_of(trial, name, fit) for name, fit in finals.items()}
    step.save_facts(**{f"model {name}": model_facts(trial, name, fit, used[name]) for name, fit in finals.items()})
    main = finals[lead].estimator if lead in finals else None
    spread = hasattr(main, "predict_spread") and getattr(main, "members", None) != 1

    def predict(table: pd.DataFrame) -> dict[str, np.ndarray]:
        layers = {name: fit.predict(table) for name, fit in finals.items() if not (spread and name == lead)}
        if spread:
            layers[lead], layers["uncertainty"] = finals[lead].estimator.predict_spread(table)
        return layers

    needed = [factor for factors in used.values() for factor in factors]
    with new_rasters(step, [*finals, *["uncertainty"] * spread]) as paths:
        map_area(stack.only(needed), predict, paths)


def parameter_table(finals: Mapping[str, Fit]) -> pd.DataFrame:
    """The parameters that each model was fitted with, whether given, tuned or by default."""
    rows = [
        (name, ", ".join(f"{key} = {parameter_text(value)}" for key, value in own.items()))
        for name, fit in finals.items()
        if (own := getattr(fit.estimator, "parameters_", None))
    ]
    return pd.DataFrame(rows, columns=["model", "parameters"])


def open_fits(run: Run, trial: Trial) -> Fits:
    """The fits of notebooks 04 to 07, in the study's order. Any that the cache has lost are made again."""
    fits: Fits = {}
    for number in NAMES:
        if fitted := run.facts.get(f"fitted in {number}"):
            key = [fitted["checksum"], run.steps["03"].stamp]
            fits |= run.cached(f"fits {number}", key, partial(_refit, trial, fitted, number))
    return {name: fits[name] for name in dict.fromkeys([*run.study.models, *fits]) if name in fits}


def _refit(trial: Trial, fitted: dict, number: str) -> Fits:
    fits = trial.validate({name: given for name, given in fitted["models"].items() if given is not None})
    if _checksum(fits) != fitted["checksum"]:
        raise FloodbookError(
            f"The models behind the maps of {NAMES[number]} are no longer in the cache, and the settings alone do not "
            "remake them. Run that notebook again, or `floodbook run` with --force."
        )
    return fits


def _checksum(fits: Fits) -> str:
    scores = (values.tobytes() for own in fits.values() for fit in own.values() for values in fit.scores.values())
    return hashlib.sha256(b"".join([*(name.encode() for name in fits), *scores])).hexdigest()[:20]
