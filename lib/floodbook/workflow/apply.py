"""`floodbook apply`: a finished run's models on another area, or on the same one under changed layers."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

from floodbook import mapping, plot
from floodbook.catalogue import describe
from floodbook.evaluation.applicability import AreaOfApplicability
from floodbook.evaluation.experiments import MAP_SIDE, near_training, note_cell_sizes, portable
from floodbook.evaluation.explanations import permutation_importance
from floodbook.evaluation.exposure import exposure_table
from floodbook.evaluation.scores import COMPARED, score_all, supported
from floodbook.evaluation.sites import ANSWERS, site_scores
from floodbook.evaluation.trust import trust_map
from floodbook.evaluation.validation import Fit, final_fits, training_rows, validate
from floodbook.grid import Grid, overview, values_at
from floodbook.io.rivers import write_rivers
from floodbook.messages import FloodbookError, note
from floodbook.sampling.samples import FEWEST, sample_cells, with_factors
from floodbook.sampling.splits import Split, is_extent
from floodbook.terrain import main_rivers
from floodbook.water.classes import classify_freeboard
from floodbook.workflow import releases, scenarios
from floodbook.workflow.runs.folder import MANIFEST, Manifest
from floodbook.workflow.runs.job import Job, folder_name
from floodbook.workflow.runs.run import RIVERS, Run
from floodbook.workflow.runs.step import Step
from floodbook.workflow.runs.steps import APPLY, ASKED_BY
from floodbook.workflow.steps.evaluation import (
    class_bounds,
    class_labels,
    labels_of,
    map_title,
    method_facts,
    outside_share,
)
from floodbook.workflow.steps.experiments import screened
from floodbook.workflow.steps.factors import backdrop, factor_facts, open_factors, study_factors
from floodbook.workflow.steps.layers import read_study_dem
from floodbook.workflow.steps.mapped import map_files, study_landmarks, study_record
from floodbook.workflow.steps.models import model_maps
from floodbook.workflow.steps.samples import open_samples, open_splits, refuse_leaks, study_inventory
from floodbook.workflow.steps.supplied import refuse_other_scales
from floodbook.workflow.steps.water import permanent_water, predicted_surface, surface_maps, surface_options
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import Overrides
from floodbook.workflow.study.models import build_models, training_designs
from floodbook.workflow.study.plan import check_portable, choose_factors, helper_factors, like, main_model

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def apply_run(
    folder: str | Path, study: str | Path, runs: str | Path, overrides: Overrides = None, keep_elevation: bool = False
) -> Run:
    """Map a study with the models of the run in `folder`, fitted again from that run's samples and settings.

    On the run's own area this is a scenario, and its difference from today is mapped too. On another, the models go
    without absolute elevation unless `keep_elevation` is set.
    """
    source = Run(folder)
    if "08" not in source.steps:
        raise FloodbookError(f"{source.folder} is not a finished run. Finish it with `floodbook run` first.")
    if source.study.table:
        raise FloodbookError(
            f"{source.folder} learned from a table. To map another area with that, give the same `table` to a study of "
            "the area's `layers`, and use `floodbook run`."
        )
    if source.study.inventory is None:
        raise FloodbookError(
            f"{source.folder} has no record of floods, so its models learned nothing there to apply. Map the other "
            "study with `floodbook run`; for a scenario, give it a `name` of its own and compare the two runs."
        )
    source.verify(path for path in source.outputs if path.startswith(("factors/", "tables/samples.", "tables/cells.")))
    given, figures = Job.load(study, runs, None, overrides), set(plt.get_fignums())
    try:
        with Step(APPLY, _job(source, given), learned_from=source) as step:
            asked = [name for names in ASKED_BY.values() for name in names if getattr(given.study, name)]
            if left := [f"`{name}`" for name in asked if not getattr(step.study, name)]:
                note(f"`floodbook apply` leaves these settings to `floodbook run`: {', '.join(left)}.")
            return _apply(source, step, keep_elevation)
    finally:
        for number in set(plt.get_fignums()) - figures:
            plt.close(number)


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


def _apply(source: Run, step: Step, keep_elevation: bool) -> Run:
    study, today, predictors = step.study, open_factors(source), source.facts["predictors"]
    (points, cells, background), split = open_samples(source), open_splits(source)[0]
    names, main = choose_factors(study), main_model(source.study)
    check_portable(source.study, study, source.study.models)
    helpers = [name for name in helper_factors(source.study) if study.dem or name in study.layers]
    made = study_factors(study, dict.fromkeys([*names, *helpers]))
    made = step.cache(releases.with_stored_factors(made, today, source, step.run))
    refuse_other_scales(made, today)
    facts, factors = factor_facts(made, names, study), mapping.coded_like(made, today)

    changed = scenarios.changed_background(factors, today, background)
    scenario = changed is not None
    releases.check_release(source, step.run, scenario)
    if changed is None:
        note_cell_sizes(Grid.of(today), Grid.of(factors))
        (split,), _ = screened(study, points, [portable(split, predictors, names, keep_elevation)])
    else:
        split = scenarios.with_changed_factors(split, predictors, background, changed)
    models = build_models(source.study, background=background, extent=is_extent(cells), elsewhere=not scenario)
    designs = training_designs(study)
    fits = final_fits(
        validate(models, points, cells, [split], background=background, train_on=designs, seed=study.seed)
    )
    for text in source.steps["02"].notes:
        if "allow_leak" in text:
            note(f"In {source.study.name}: {text}")

    samples = cells if fits[main].design == "cells" else points
    rivers = main_rivers(read_study_dem(study), **surface_options(study)) if study.dem else None
    rises = source.facts.get("freeboard_m") if scenario else study.classes.freeboard_m  # a scenario keeps its legend
    record = False if scenario else study_record(study, backdrop(factors))
    maps, figures, areas, of_water = _map(step, source.study, fits, factors, rivers, rises, samples, record, scenario)
    tables = {"class_areas": areas, **_exposure(study, maps, main, fits)}
    if changed is not None:
        before = step.cache(model_maps(fits, today))
        differences = scenarios.differences(maps, before)
        maps |= {f"{name}_difference": raster for name, raster in differences.items()}
        figures["differences"] = scenarios.difference_sheet(differences, backdrop(today))
        counted = fits[main].cutoff, maps[f"{main}_classes"], study.exposure.population
        facts["scenario"] = {
            "changes": scenarios.changes(background, changed),
            "contrary": scenarios.contrary_models(fits, predictors, background, changed),
            "today": scenarios.flooded(before[main], *counted),
            "then": scenarios.flooded(maps[main], *counted),
        }
    elif study.inventory:
        tables["transfer"] = _scores(study, fits, factors, points, cells, split, Grid.of(today))
    groups = {"trained on": background, "applied to": _lattice(factors)}
    figures["factor_densities"] = plot.factor_densities(groups, {name: describe(cells)[name] for name in names})

    facts |= {
        **method_facts(fits, points, cells, background),
        "applied": {"source": source.study.name, "scenario": scenario, "elevation": keep_elevation or scenario},
        "simulated_record": source.study.simulated_record,
        **of_water,
        "main_rivers_given": study.main_rivers is not None,
        "lead": main,
        "scored": list(fits),
        "labels": labels_of(fits),
        "outside_share": outside_share(maps["applicability"]),
    }
    dem, drawn = backdrop(factors), {"trust": maps["trust"], "rivers": rivers}
    drawn["title"] = figures["susceptibility"].get_title()
    files = map_files(maps[f"{main}_classes"], dem, study_landmarks(study, dem, facts), **drawn)
    files[RIVERS] = None if rivers is None else partial(write_rivers, rivers)
    return step.save(factors=made, maps=maps, tables=tables, figures=figures, files=files, facts=facts)


def _map(
    step: Step,
    source: Study,
    fits: Mapping[str, Fit],
    factors: xr.Dataset,
    rivers: "GeoDataFrame | None",
    rises: list[float] | None,
    samples: pd.DataFrame,
    record: xr.DataArray | bool,
    scenario: bool,
) -> tuple[dict[str, xr.DataArray], dict[str, Any], pd.DataFrame, dict[str, Any]]:
    """The maps as notebook 08 names them, their figures, the classes' areas, and the facts of any water surface.

    `samples` of the `source` study trained the main model, and `rises` bound its classes of freeboard.
    """
    main, method, dem = main_model(source), step.study.classes.method, backdrop(factors)
    method = method if step.study.dem else mapping.score_method(method)
    maps = {str(name): raster for name, raster in step.cache(model_maps(fits, factors, main)).items()}
    maps[f"{main}_extent"] = extent = mapping.flood_extent(maps[main], fits[main].cutoff)
    maps["applicability"] = step.cache(_applicability(fits[main], samples, step.study.seed).map(factors))
    figures: dict[str, Any] = {}
    water, facts = step.cache(permanent_water(step.study, dem)), {}
    bounds = {name: class_bounds(name, maps[name], method, fit.cutoff) for name, fit in fits.items()}
    classes = {name: mapping.classify_map(maps[name], bounds[name], water=water) for name in fits}
    if method == "freeboard":
        surface = step.cache(predicted_surface(step.study, extent, water, rivers))
        classes[main] = classify_freeboard(surface, rises, predicted=extent, water=water)
        maps |= surface_maps(surface, "predicted")
        figures["water_surface"] = plot.surface_sheet(surface, dem, "predicted")
        facts = {"water_surface": surface.attrs, "freeboard_m": classes[main].attrs["freeboard_m"]}
    classes = step.cache(classes)
    maps |= {f"{name}_classes": raster for name, raster in classes.items()}

    areas, labels = mapping.class_areas(classes), class_labels(labels_of(fits), classes)
    maps["trust"] = trust = step.cache(trust_map(classes[main], maps["applicability"], record))
    title = map_title(main, source.simulated_record, method, "predicted") + " (scenario)" * scenario
    figures |= {
        "susceptibility": plot.susceptibility(classes[main], dem, trust=trust, rivers=rivers, title=title),
        "classes": plot.class_sheet({labels[name]: classes[name] for name in fits}, dem, label="Susceptibility"),
        "class_areas": plot.class_shares(areas, labels),
    }
    return maps, figures, areas, facts


def _exposure(study: Study, maps: Mapping[str, xr.DataArray], main: str, models: Iterable[str]) -> dict[str, Any]:
    """What lies in each class, and the study's sites, as notebook 08 gives them."""
    given, classes = study.exposure, maps[f"{main}_classes"]
    at_stake = {"population": given.population, "buildings": given.buildings, "districts": given.districts}
    asked = {name: maps[name] for name in (*ANSWERS, *models) if name in maps}
    return {
        "exposure": exposure_table(classes, roads=study.roads, **at_stake),
        "sites": site_scores(given.points, {"class": classes} | asked) if given.points else None,
    }


def _applicability(fit: Fit, samples: pd.DataFrame, seed: int) -> AreaOfApplicability:
    rows = fit.split.training[fit.design]
    X, y = training_rows(samples, rows, seed)
    weights = permutation_importance([(fit.estimator, X, y)], fit.factors, seed).set_index("factor")["importance"]
    return AreaOfApplicability(weights, random_state=seed).fit(X, folds=samples["fold"].iloc[rows])


def _lattice(factors: xr.Dataset) -> pd.DataFrame:
    """The factors at evenly spread cells of the area."""
    lattice = overview(factors, MAP_SIDE)
    return values_at(lattice, *backdrop(lattice).notnull().to_numpy().nonzero())


def _scores(
    study: Study,
    fits: Mapping[str, Fit],
    factors: xr.Dataset,
    points: pd.DataFrame,
    cells: pd.DataFrame,
    split: Split,
    home: Grid,
) -> pd.DataFrame | None:
    """Score the maps on the area's own record, as far as that lies clear of the split's training rows."""
    record = study_inventory(study, backdrop(factors))
    table = with_factors(sample_cells(record, study.sampling.cells, study.seed), factors)
    refuse_leaks(table, study)
    if (seen := near_training(points, cells, split, home, table, Grid.of(factors))).any():
        note(f"{100 * seen.mean():.3g}% of this area's record lies on or beside the training area, and tests nothing.")
        table = table[~seen]
    flooded, extent = table["flooded"].to_numpy() == 1, is_extent(table)
    if min(flooded.sum(), (~flooded).sum()) < FEWEST:
        return None
    scores = {name: fit.predict(table) for name, fit in fits.items()}
    rows = [{"model": name} | score_all(flooded, own, own >= fits[name].cutoff, extent) for name, own in scores.items()]
    return pd.DataFrame(rows)[["model", *supported([*COMPARED, "precision", "recall"], rows[0])]]
