"""The samples and splits of a run folder."""

from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

import numpy as np

from floodbook.evaluation.validation import Trial
from floodbook.io.inventory import Record
from floodbook.io.stack import Stack
from floodbook.messages import FloodbookError, note
from floodbook.models.base import Context
from floodbook.sampling.folds import join_splits, make_splits
from floodbook.sampling.leaks import refuse_leaks
from floodbook.sampling.samples import Samples, draw, draw_points, read_record, training_record
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.step import Step
from floodbook.workflow.steps.factors import open_stack
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import DryDesign

BACKGROUND_CELLS = 200_000


def build_trial(study: Study, stack: Stack, predictors: Iterable[str], samples: Samples) -> Trial:
    """Read the factors at the samples, and at an unlabelled background, in one pass over the rasters."""
    grid, valid = stack.grid, stack.valid()
    spread = np.divmod(draw(valid, BACKGROUND_CELLS, np.random.default_rng(study.seed)), grid.width)
    labelled = {"points": samples.points, "cells": samples.cells}
    places = [*(grid.cells(table["x"], table["y"]) for table in labelled.values()), spread]
    values = stack.at(*np.concatenate(places, axis=1))
    ends = np.cumsum([0, *(len(rows) for rows, _ in places)])
    *parts, background = (values[ends[index] : ends[index + 1]].reset_index(drop=True) for index in range(len(places)))
    tables = {
        design: table.assign(**part[list(stack.factors)])
        for (design, table), part in zip(labelled.items(), parts, strict=True)
    }
    cells = tables["cells"]
    refuse_leaks(cells[cells["fold"] > 0], samples.kind, stack.factors, study)
    context = Context(
        stack.factors,
        tuple(predictors),
        background,
        int(np.count_nonzero(valid)),
        study.seed,
        study.tuning_trials,
        extent=samples.kind == "extent",
    )
    buffer = samples.buffer_m / grid.metres_per_unit
    return Trial(
        tables, make_splits(tables, buffer), context, buffer=buffer, independent_extent=samples.independent_extent
    )


def save_samples(step: Step, record: Record, samples: Samples) -> Trial:
    """Save `samples.csv`, with the factors at each point, and `cells.csv`."""
    predictors = step.run.facts["predictors"]
    trial = build_trial(step.study, open_stack(step.run), predictors, samples)
    step.save_table("samples", trial.tables["points"][[*samples.points, *predictors]])
    step.save_table("cells", samples.cells)
    flooded, dry = (int(np.count_nonzero(record.labels == label)) for label in (1, 0))
    step.save_facts(
        design={
            name: getattr(samples, name) for name in ("kind", "range_m", "block_m", "buffer_m", "independent_extent")
        },
        sample_sizes={"flooded": flooded, "dry": dry, "points": len(samples.points), "cells": len(samples.cells)},
        record_counts=record.counts,
        record_inferred=record.inferred and not getattr(step.study.inventory, "mapped", None),
        simulated_record=step.study.simulated_record,
        folds=int(samples.cells["fold"].max()),
    )
    return step.run.cached("trial", _key(step.run), lambda: trial)


def open_trial(run: Run) -> Trial:
    """The samples that notebook 02 drew, with the factors that notebook 03 kept in each split, if it has run."""
    facts, study = run.facts, run.study

    def rebuild() -> Trial:
        samples = Samples(run.table("samples"), run.table("cells"), **facts["design"])
        return build_trial(study, open_stack(run), facts["predictors"], samples)

    trial = run.cached("trial", _key(run), rebuild)
    return replace(trial, context=replace(trial.context, tuning_trials=study.tuning_trials), kept=facts.get("kept", {}))


def dry_design_trials(study: Study, stack: Stack, trial: Trial) -> dict[str, Trial]:
    """The trial with its dry points redrawn by each design. The cells that test it stay the same."""
    labels, trials = training_record(study, stack.grid, read_record(study, stack)).labels, {}
    cells = trial.tables["cells"]
    for design in get_args(DryDesign):
        settings = study.sampling.model_copy(update={"dry": design})
        try:
            drawn = draw_points(
                labels, stack.grid.cell_size, stack.river_distances, settings, np.random.default_rng(study.seed)
            )
        except FloodbookError as error:
            note(f"The {design} design of dry points is left out of the comparison. {error}")
            continue
        points = stack.at(*np.divmod(drawn, stack.grid.width)).assign(flooded=labels.ravel()[drawn].astype(int))
        tables = {"points": join_splits(points, cells), "cells": cells}
        trials[design] = replace(trial, tables=tables, splits=make_splits(tables, trial.buffer))
    return trials


def _key(run: Run) -> list:
    files = run.manifest.files
    tables = [files[f"tables/{name}.csv"].sha256 for name in ("samples", "cells")]
    return [run.steps["01"].stamp, run.facts["design"], run.study.seed, tables]
