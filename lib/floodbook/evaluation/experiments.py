"""Experiments: the same models under changed training rows or factors, scored on the same cells, over several seeds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from floodbook.evaluation.scores import supported
from floodbook.evaluation.validation import Fit, Models, Trial
from floodbook.messages import FloodbookError, note, progress
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import Split
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.plan import pick_models
from floodbook.workflow.study.schema import Experiments

TEST_CELLS = 20_000
REDRAWN = 0.9  # the share of the training rows that each repeat draws, so that steady models show a spread too


@dataclass(frozen=True)
class Variant:
    """One arm of an experiment."""

    trial: Trial
    train_on: str | None = None
    """`points` or `cells`, in place of each model's own design."""
    points: int | None = None
    """How many balanced points train."""


@dataclass(frozen=True)
class Outcome:
    """What an experiment found."""

    scores: pd.DataFrame
    """One row for each variant, model, repeat and split, with a column for each metric."""
    fits: dict[tuple[str, str], Fit]
    """The first repeat's fit on the random split, by variant and model: for maps."""
    curves: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]
    """The first repeat's labels and scores on the spatial split, by variant and model."""

    def summary(
        self, metrics: tuple[str, ...] = ("auc", "average_precision", "csi", "accuracy", "f1", "tss")
    ) -> pd.DataFrame:
        """The mean and standard deviation over the repeats of each metric that the record supports."""
        groups = self.scores.groupby(["variant", "model", "split"], sort=False)
        table = groups[supported(metrics, self.scores.columns)].agg(["mean", "std"])
        table.columns = [metric if part == "mean" else f"{metric}_sd" for metric, part in table.columns]
        return table.reset_index()


def plan(study: Study) -> tuple[Experiments, dict[str, dict]]:
    """The experiments that a study asks for, or else sizes and the jackknife; and the models to run them on."""
    settings = study.experiments or Experiments()
    if not (settings.sizes or settings.design_points or settings.groups or settings.jackknife):
        settings = settings.model_copy(update={"sizes": [30, 100, 300, 1000], "jackknife": True})
    first = [name for name in study.models if MODELS[name].trained][:1] or list(study.models)[:1]
    return settings, pick_models(study, settings.models or first, "experiments.models")


def size_variants(trial: Trial, sizes: list[int]) -> dict[str, Variant]:
    """Balanced training sets of each size. A spatial fold that has fewer points uses all of them."""
    most = len(trial.final.training["points"])
    if max(sizes) > most:
        note(f"There are {most:,} training points, so no larger training set is tried.")
    return {f"{size} points": Variant(trial, "points", size) for size in sorted({min(size, most) for size in sizes})}


def design_variants(trial: Trial, points: int) -> dict[str, Variant]:
    """Training on all cells, against training on an inventory of a few balanced points."""
    points = min(points, len(trial.final.training["points"]))
    everything = "all cells" if trial.context.extent else "the whole record"
    return {everything: Variant(trial, "cells"), f"{points} points": Variant(trial, "points", points)}


def group_trials(trial: Trial, groups: dict[str, list[str]]) -> dict[str, Trial]:
    """A trial for each group, without the factors that it leaves out, and not yet screened."""
    trials: dict[str, Trial] = {}
    for name, left_out in groups.items():
        context = trial.context.without(set(left_out) & set(trial.context.factors))
        same = [other for other, own in trials.items() if own.context.barred == context.barred]
        if same:
            note(f"With this study's inputs, the factor group '{name}' is the same as '{same[0]}', so it is skipped.")
        else:
            trials[name] = replace(trial, context=context, kept={})
    return trials


def jackknife_variants(trial: Trial) -> dict[str, Variant]:
    """All factors, then all but each one in turn."""
    names = trial.context_of(trial.final).predictors
    if len(names) < 2:
        raise FloodbookError("The jackknife needs two factors or more. Add some, or set experiments.jackknife: false.")
    without = {f"without {name}": Variant(replace(trial, context=trial.context.without([name]))) for name in names}
    return {"all factors": Variant(trial), **without}


def run_experiment(variants: dict[str, Variant], models: Models, repeats: int) -> Outcome:
    """Fit each model to each variant on the random and the spatial split. Parameters are not tuned."""
    jobs = [(label, name, repeat) for label in variants for name in models for repeat in range(repeats)]

    def run(job: tuple[str, str, int]) -> tuple[list[dict], Fit | None, tuple[np.ndarray, np.ndarray]]:
        label, name, repeat = job
        variant = variants[label]
        trial = _repeat(variant, repeat)
        given = {**models[name], "train_on": variant.train_on} if variant.train_on else models[name]
        fits = {split.name: trial.fit(name, given, split) for split in trial.splits}
        pooled = trial.held_out({name: fits})
        rows = [
            {"variant": label, "model": name, "repeat": repeat, "split": split} | cells.metrics(name)
            for split, cells in pooled.items()
        ]
        spatial = pooled["spatial"]
        return rows, None if repeat else fits[trial.final.name], (spatial.flooded, spatial.scores[name].to_numpy())

    scores, fits, curves = [], {}, {}
    for job, (rows, fit, curve) in zip(jobs, progress(cluster_map(run, jobs), "Experiment", len(jobs)), strict=True):
        scores += rows
        if fit:
            fits[job[:2]], curves[job[:2]] = fit, curve
    return Outcome(pd.DataFrame(scores), fits, curves)


def draw_training(trial: Trial, split: Split, points: int | None, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Most of a split's training rows; or only so many balanced `points`, which are then all that is known."""
    training = {
        design: _redraw(trial.tables[design], rows, points if design == "points" else None, random)
        for design, rows in split.training.items()
    }
    return training | {"cells": training["cells"][:0]} if points else training


def _repeat(variant: Variant, repeat: int) -> Trial:
    """The variant's trial with this repeat's seed and training rows. The test cells are the same in every repeat."""
    trial, splits = variant.trial, []
    random = np.random.default_rng([trial.context.seed, repeat])
    folds = sum("spatial" in split.tests for split in trial.splits)
    for split in trial.splits[: 1 + folds]:
        test, most = ("spatial", TEST_CELLS // folds) if "spatial" in split.tests else ("random", TEST_CELLS)
        training = draw_training(trial, split, variant.points, random)
        splits.append(Split(split.name, training, {test: trial.thinned(split.tests[test], most)}))
    context = replace(trial.context, seed=trial.context.seed + repeat, tuning_trials=0)
    return replace(trial, splits=splits, context=context)


def _redraw(table: pd.DataFrame, rows: np.ndarray, count: int | None, random: np.random.Generator) -> np.ndarray:
    flooded = table["flooded"].to_numpy(bool)[rows]
    classes = [random.permutation(rows[members]) for members in (flooded, ~flooded)]
    return np.sort(np.concatenate([own[: -(-count // 2) if count else round(REDRAWN * len(own))] for own in classes]))
