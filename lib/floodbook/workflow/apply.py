"""`floodbook apply`: a finished run's models on another area, or on the same one under changed layers."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from rasterio.windows import Window

from floodbook.evaluation.scores import score_all, supported
from floodbook.evaluation.transfer import near_training, note_cell_sizes, portable
from floodbook.evaluation.validation import Fit, Trial
from floodbook.factors.landscape import Landscape
from floodbook.grid import Grid
from floodbook.io.geotiff import read_raster
from floodbook.io.stack import Stack
from floodbook.mapping import CLASS_KEY, write_blocks
from floodbook.messages import FloodbookError, note
from floodbook.plot.comparisons import class_shares
from floodbook.plot.factors import factor_densities
from floodbook.plot.maps import class_sheet, score_sheet
from floodbook.sampling.leaks import refuse_leaks
from floodbook.sampling.samples import FEWEST, draw_cells, read_record
from floodbook.workflow.runs.job import Job, folder_name
from floodbook.workflow.runs.manifest import MANIFEST, Manifest
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.step import Step
from floodbook.workflow.runs.steps import APPLY
from floodbook.workflow.steps import evaluation as products
from floodbook.workflow.steps.factors import (
    SHEET_SIDE,
    basemap_of,
    new_rasters,
    open_map,
    open_stack,
    raster_path,
    save_factors,
)
from floodbook.workflow.steps.models import label_of, save_maps
from floodbook.workflow.steps.samples import open_trial
from floodbook.workflow.study.loading import Overrides
from floodbook.workflow.study.plan import choose_factors, leading_model, like, needed_factors


def apply_run(
    folder: str | Path, study: str | Path, runs: str | Path, overrides: Overrides = None, keep_elevation: bool = False
) -> Run:
    """Map a study with the models of the run in `folder`, fitted again from that run's samples and settings.

    On the run's own ground this is a scenario, and its difference from today is mapped too. On other ground, the
    models go without absolute elevation unless `keep_elevation` is set.
    """
    source = Run(folder)
    if "08" not in source.steps:
        raise FloodbookError(f"{source.folder} is not a finished run. Finish it with `floodbook run` first.")
    source.verify(path for path in source.outputs if path.startswith(("factors/", "tables/samples.", "tables/cells.")))
    trial = open_trial(source)
    with Step(APPLY, _job(source, Job.load(study, runs, None, overrides))) as step:
        names = choose_factors(step.study)
        stack = save_factors(step, Landscape(step.study), names, needed_factors(step.study))
        stack = stack.coded_like(trial.context.factors)
        today = open_stack(source)
        scenario = stack.grid == today.grid and _changed_shares(stack, trial)["elevation"] < 0.5  # a dike may rise
        if scenario:
            trial = _with_changed_factors(trial, stack)
        else:
            note_cell_sizes(today.grid, stack.grid)
            trial = portable(trial, set(names), keep_elevation, step.study.screening)
        fitted = replace(trial, splits=[trial.final]).validate(step.study.models)
        fits = {name: own[trial.final.name] for name, own in fitted.items()}
        applied = {"source": source.study.name, "scenario": scenario, "elevation": keep_elevation or scenario}
        step.save_facts(applied=applied, simulated_record=source.study.simulated_record)
        for text in source.steps["02"].notes:
            if "allow_leak" in text:
                note(f"In {source.study.name}: {text}")
        _save_maps(step, stack, trial, fits)
        if scenario:
            _save_differences(step, today, fits)
            _note_contrary_models(stack, trial, fits)
        elif step.study.inventory:
            _save_scores(step, stack, fits, trial, today.grid)
        groups = {"trained on": trial.context.background, "applied to": stack.lattice(SHEET_SIDE)[1]}
        figure = factor_densities(groups, {name: trial.context.factors[name] for name in names})
        step.save_figure("factor_densities", figure, "Each factor where the models were trained, and where applied.")
        step.finish()
    return Run(step.run.folder)


def _job(source: Run, job: Job) -> Job:
    """The study under the run's methods, in its usual folder unless other results, such as a scenario's, are there.

    The folder then belongs to the source run, so that `floodbook run` will not replace what is in it unasked.
    """
    job = replace(job, study=like(job.study, source.study, source.facts["predictors"]), file=source.folder / MANIFEST)
    name, settings = f"{job.study.name}-from-{source.folder.name}", job.study.model_dump(mode="json")
    others = (job.folder.with_name(folder_name(name + f"-{count}" * (count > 1))) for count in itertools.count(1))

    def is_free(folder: Path) -> bool:
        held = Manifest.read(folder)
        return not held.steps or (held.study_file[:1] == [str(job.file)] and held.settings == settings)

    return replace(job, folder=next(filter(is_free, itertools.chain([job.folder], others))))


def _changed_shares(stack: Stack, trial: Trial) -> pd.Series:
    """For each factor on the run's own grid, the share of the run's background cells at which it differs."""
    old = trial.context.background
    new = stack.at(*stack.grid.cells(old["x"], old["y"]))
    new, old = new.align(old, "inner", axis=1)
    return (new.ne(old) & (new.notna() | old.notna())).mean()


def _with_changed_factors(trial: Trial, stack: Stack) -> Trial:
    """The trial with any factor that the scenario changes, even one that screening dropped."""
    predictors, kept = trial.context.predictors, trial.context_of(trial.final).predictors
    if missing := [name for name in predictors if name not in stack.factors]:
        raise FloodbookError(f"A scenario needs all of the run's factors. Add the inputs of: {', '.join(missing)}.")
    changed = _changed_shares(stack, trial)
    shares = [f"{name} ({100 * changed[name]:.3g}% of the area)" for name in stack.factors if changed.get(name)]
    note(f"The scenario differs from the run in: {', '.join(shares) or 'no factor'}.")
    if restored := [name for name in predictors if changed[name] and name not in kept]:
        note(f"The scenario changes {', '.join(restored)}, which screening had dropped. The models take it again.")
    return replace(trial, kept={trial.final.name: [name for name in predictors if name in (*kept, *restored)]})


def _save_maps(step: Step, stack: Stack, trial: Trial, fits: dict[str, Fit]) -> None:
    lead, labels = leading_model(step.study), {name: label_of(name) for name in fits}
    step.save_facts(lead=lead, scored=list(fits), labels=labels)
    save_maps(step, stack, trial, fits, lead)
    areas = products.save_classes(step, stack, fits)
    products.save_extent(step, lead, fits[lead])
    products.save_applicability(step, stack, trial, lead, fits[lead])
    products.save_leading_map(step, stack, lead)
    maps = {label: open_map(step.run, f"{name}_classes") for name, label in labels.items()}
    step.save_figure("classes", class_sheet(basemap_of(stack), maps, CLASS_KEY, "Susceptibility"), "Every model's map.")
    step.save_figure("class_areas", class_shares(areas, labels), "The share of the area in each class.")
    step.save_table("class_areas", areas)


def _save_differences(step: Step, today: Stack, fits: dict[str, Fit]) -> None:
    """Save each map less what the same fit says of today's layers."""
    folder = step.run.folder

    def subtract(window: Window) -> dict[str, np.ndarray]:
        (inside, cells), layers = today.block(window), {}
        for name, fit in fits.items():
            before = np.full(inside.shape, np.nan, np.float32)
            before[inside] = fit.predict(cells) if len(cells) else []
            layers[f"{name}_difference"] = read_raster(raster_path(folder, name), window) - before
        return layers

    with new_rasters(step, [f"{name}_difference" for name in fits]) as paths:
        write_blocks(today.grid, subtract, paths)
    maps = {label_of(name): open_map(step.run, f"{name}_difference") for name in fits}
    if unmoved := [label for label, values in maps.items() if not np.nanmax(np.abs(values)) > 1e-6]:
        note(
            f"These models use no factor that the scenario changes, so their maps stay the same: {', '.join(unmoved)}."
        )
    limit = max(0.01, *(float(np.nanquantile(np.abs(values), 0.995)) for values in maps.values()))
    figure = score_sheet(basemap_of(today), maps, "Scenario less today", "RdBu", CenteredNorm(halfrange=limit))
    step.save_figure("differences", figure, "The change in each model's score under the scenario.")


def _note_contrary_models(stack: Stack, trial: Trial, fits: dict[str, Fit]) -> None:
    """Name the models whose mean score falls where the changed factors all favour floods, or the reverse."""
    old = trial.context.background[::10]
    new = stack.at(*stack.grid.cells(old["x"], old["y"]))
    signs = {"rising": 1, "falling": -1, None: 0}
    pushes = {
        signs[trial.context.factors[name].direction] * np.sign(np.nanmean(new[name].to_numpy() - old[name].to_numpy()))
        for name in trial.context.predictors
    } - {0}
    if len(pushes) == 1:
        (push,) = pushes
        moves = {name: push * np.mean(fit.predict(new) - fit.predict(old)) for name, fit in fits.items()}
        if contrary := [label_of(name) for name, move in moves.items() if move < -1e-6]:
            note(
                f"The scenario should make floods {'more' if push > 0 else 'less'} likely, but these models move the "
                f"other way, so do not use their differences: {', '.join(contrary)}."
            )


def _save_scores(step: Step, stack: Stack, fits: dict[str, Fit], trial: Trial, home: Grid) -> None:
    """Score the maps on the area's own record, as far as that lies clear of the training ground."""
    record = read_record(step.study, stack)
    cells = draw_cells(record, step.study.sampling.cells, np.random.default_rng(step.study.seed), "The inventory")
    table, flooded = stack.at(*np.divmod(cells, stack.grid.width)), record.labels.ravel()[cells] == 1
    refuse_leaks(table.assign(flooded=flooded), record.kind, stack.factors, step.study)
    if (seen := near_training(trial, home, table, stack.grid)).any():
        note(
            f"{100 * seen.mean():.3g}% of this area's record lies on or beside the training ground, and tests nothing."
        )
        table, flooded = table[~seen], flooded[~seen]
    if min(flooded.sum(), (~flooded).sum()) < FEWEST:
        return
    scores = {name: fit.predict(table) for name, fit in fits.items()}
    extent = record.kind == "extent"
    rows = [{"model": name} | score_all(flooded, own, own >= fits[name].cutoff, extent) for name, own in scores.items()]
    columns = ["model", *supported(["auc", "average_precision", "csi", "precision", "recall"], rows[0])]
    step.save_table("transfer", pd.DataFrame(rows)[columns], "Scores on this area's own floods, which trained nothing.")
