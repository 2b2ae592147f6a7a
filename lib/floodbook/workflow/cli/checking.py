"""`floodbook check`: what each input is, and every problem at once."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from floodbook.factors.landscape import Landscape
from floodbook.io.inventory import Record
from floodbook.messages import FloodbookError, collected
from floodbook.sampling.folds import make_splits
from floodbook.sampling.leaks import refuse_leaks, sources_of
from floodbook.sampling.samples import split_record
from floodbook.workflow.check import Findings, Ground, check_study, factor_problems
from floodbook.workflow.cli.running import aligned
from floodbook.workflow.runs import steps
from floodbook.workflow.steps.inundation import check_simulation
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import Overrides, load_study, read_overrides, read_settings, study_file
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.plan import check_named_factors, choose_factors, helper_factors, needed_factors


def check_and_print(given: str, recipe: str | None, overrides: Overrides) -> None:
    """Print the study's layers, plan and notes, and refuse it with all of its problems if it has any."""
    path = study_file(given)
    with collected() as notes:
        try:
            study = load_study(path, recipe, overrides)
        except FloodbookError as error:
            rest = _sound_part(path, overrides)
            others = _problems(rest, check_study(rest), whole=False) if rest else ""
            raise FloodbookError(f"{error}{others}") from None
        findings = check_study(study)
        problems = _problems(study, findings)
    print(f"{study.name} ({path}), recipe {study.recipe}\n")
    if len(findings.layers):
        print(aligned([list(findings.layers), *findings.layers.to_numpy().tolist()]))
    for text in dict.fromkeys([*findings.notes, *notes]):
        print(f"Note: {text}")
    if problems:
        raise FloodbookError(f"{path} cannot run yet:{problems}")
    with collected():
        print(f"Factors: {', '.join(choose_factors(study))}")
    print(f"Models: {', '.join(study.models) if study.inventory else 'none, since there is no `inventory`'}")
    print(f"Notebooks: {', '.join(steps.wanted(study))}\n\nNo problems found.")


def _problems(study: Study, findings: Findings, whole: bool = True) -> str:
    """The problems of the inputs, the factors and the models, as the lines of a list."""
    problems = list(findings.problems)
    faulty = {problem.split(":")[0] for problem in problems}
    checks: list[Callable[[], object]] = [
        lambda: (whole or study.factors) and choose_factors(study),
        lambda: check_models(study.models),
        lambda: check_named_factors(study, needed_factors(study)) if whole else None,
    ]
    if whole and findings.ground and not faulty & {"dem", "area"}:
        checks.append(partial(_rehearse_factors, study, findings.ground))
        checks.append(partial(check_simulation, Landscape(study, findings.ground.grid)))
        if "inventory" in findings.records and "evaluation.holdout" not in faulty:
            checks.append(partial(_rehearse_sampling, study, findings.ground, findings.records))
    for check in checks:
        try:
            check()
        except FloodbookError as error:
            problems += [line for line in str(error).splitlines() if not any(old.endswith(line) for old in problems)]
    return "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))


def _rehearse_factors(study: Study, ground: Ground) -> None:
    helpers = []
    with suppress(FloodbookError):  # already listed
        helpers = helper_factors(study)
    if problems := factor_problems(study, ground.coarse, helpers):
        raise FloodbookError("\n".join(problems))


def _rehearse_sampling(study: Study, ground: Ground, records: dict[str, Record]) -> None:
    """Draw and split the samples as notebook 02 will, and look for leaks in the factors that come from files."""
    landscape, coarse = Landscape(study, ground.coarse), ground.coarse
    landscape.valid = ground.valid
    samples = split_record(study, ground.grid, records["inventory"], records.get("evaluation.inventory"), np.zeros_like)
    make_splits({"points": samples.points, "cells": samples.cells}, samples.buffer_m / coarse.metres_per_unit)
    cells = samples.cells[samples.cells["fold"] > 0]
    factors = {name: landscape.describe(name) for name in choose_factors(study)}
    factors = {name: factor for name, factor in factors.items() if sources_of(factor, study)}
    places = coarse.cells(cells["x"], cells["y"])
    values = {name: coarse.gather(partial(landscape.read, name))[places] for name in factors}
    refuse_leaks(cells.assign(**values), samples.kind, factors, study)


def _sound_part(path: Path, overrides: Overrides) -> Study | None:
    """The file's settings that are valid and not overridden, so that a misspelt key does not hide a missing file."""
    changed = {key.split(".")[0] for key, _ in read_overrides(overrides)}
    given = {key: value for key, value in read_settings(path).items() if key not in changed}
    study, kept = None, {"dem": given.get("dem")}
    for key, value in given.items():
        with suppress(ValidationError):
            study = Study.model_validate(kept | {key: value}, context={"folder": path.parent})
            kept[key] = value
    return study
