"""The samples and splits of a run folder, and the factors that screening keeps in each."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from floodbook.catalogue import NOT_FACTORS, Factor, describe
from floodbook.evaluation.validation import training_rows
from floodbook.grid import Grid
from floodbook.io.files import file_name
from floodbook.io.inventory import read_inventory
from floodbook.io.sources import Layer, Source
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError, collected, note, progress, steady_warnings
from floodbook.parallel import cluster_map
from floodbook.sampling.samples import (
    DRY_DESIGNS,
    draw_points,
    labelled,
    labels_of,
    leaks_in,
    sample_background,
    tables_with_factors,
    with_factors,
)
from floodbook.sampling.splits import (
    AREA,
    FINAL,
    Split,
    draw_samples,
    join_splits,
    make_splits,
    unlabelled_split,
    with_design,
)
from floodbook.screening.selection import FactorScreen
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.factors import backdrop, open_factors
from floodbook.workflow.steps.inundation import simulated_inventory
from floodbook.workflow.steps.table import saved_table, table_facts
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import check_named_factors

_LENGTHS = ("range_m", "block_m", "buffer_m")


def study_inventory(study: Study, dem: xr.DataArray, teaches: bool = True) -> xr.DataArray:
    """`read_inventory` for the study's record, or else its simulated flood; without permanent water.

    One that `teaches` no model is read as `read_check` does.
    """
    if study.inventory is None:
        raise FloodbookError(f"The study '{study.name}' has no `inventory`. Add a record of floods to its file.")
    if study.inventory != "simulation":
        return (read_inventory if teaches else read_check)(study.inventory, dem, water=study.water)
    flood = simulated_inventory(study)
    return flood.where(~read_mask(study.water, dem)).assign_attrs(flood.attrs) if study.water else flood


def read_check(inventory: Any, dem: xr.DataArray, water: Any = None) -> xr.DataArray:
    """A record that only checks maps. No model can mislearn from it, so flood points are set against the whole area."""
    with collected(any_thread=False):
        whole = read_inventory(inventory, dem, water=water).attrs["record"] == "presence" and not inventory.mapped
    return read_inventory(inventory, dem, water=water, mapped=dem.notnull() if whole else None)


def study_samples(
    study: Study,
    flood: xr.DataArray,
    river_distance: xr.DataArray | None = None,
    independent: xr.DataArray | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`draw_samples` with the study's settings and hold-out area."""
    holdout = read_mask(study.evaluation.holdout, Grid.of(flood)) if study.evaluation.holdout else None
    rasters: dict[str, Any] = {"river_distance": river_distance, "holdout": holdout, "independent": independent}
    return draw_samples(flood, **study.sampling.model_dump(), **rasters, seed=study.seed)


def refuse_leaks(cells: pd.DataFrame, study: Study) -> None:
    """Refuse each factor from a user's file that repeats the record, unless its layer has `allow_leak`."""
    factors, problems = describe(cells), []
    drawn = cells[cells["fold"] > 0] if "fold" in cells else cells
    for name, leak in leaks_in(drawn, [factor for factor in factors.values() if sources_of(factor, study)]).items():
        used = sources_of(factors[name], study)
        setting, source = next(iter(used.items()))
        if any(isinstance(each, Layer) and each.allow_leak for each in used.values()):
            note(f"The factor {name} {leak}. It is kept by `allow_leak`, so the scores may be no test at all.")
        else:
            insist = "set its `allow_leak: true`" if isinstance(source, Layer) else "leave it out of `factors`"
            problems.append(
                f"{setting}: {name}, from {file_name(source)}, {leak}. That is a leak: a model would read the answer "
                f"from it. Remove it, or use one from before the flood. If it owes nothing to the record, {insist}."
            )
    if problems:
        raise FloodbookError("\n".join(problems))


def sources_of(factor: Factor, study: Study) -> dict[str, Source]:
    """The files that could carry the flood into a factor, by their settings. The DEM and stations cannot."""
    needs = [option.split(".")[0] for need in factor.needs for option in need.split(" or ")]
    needs += ["rivers"] * (factor.name == "distance_to_river")
    settings = [f"layers.{factor.name}"] if factor.name in study.layers else needs
    return {
        setting: source for setting, source in study.sources().items() if setting in settings and setting != "stations"
    }


def sample_tables(points: pd.DataFrame, cells: pd.DataFrame, predictors: list[str]) -> dict[str, pd.DataFrame]:
    """`samples.csv`, with the study's factors at each point, and `cells.csv`, with none that a raster has."""
    design = [name for name in cells if name in NOT_FACTORS]
    if cells.index.name == "row":  # of the user's table
        columns = [*design, *predictors]
        return {"samples": points[columns].reset_index(), "cells": cells[columns].reset_index()}
    return {"samples": points[[*design, *predictors]], "cells": cells[design]}


def sample_facts(
    study: Study, record: xr.DataArray | pd.DataFrame, points: pd.DataFrame, cells: pd.DataFrame
) -> dict[str, Any]:
    """What the report says of the inventory or the table and of the design, and what `open_samples` needs."""
    if isinstance(record, pd.DataFrame):
        labels, own = record["flooded"].to_numpy(), table_facts(study, record)
    else:
        labels, counts = labels_of(record), json.loads(record.attrs["counts"])
        hull = record.attrs.get("inferred") and not getattr(study.inventory, "mapped", None)
        own = {"record_counts": counts, "record_inferred": bool(hull and counts.get("unknown cells"))}
    design, (flooded, dry) = cells.attrs, (int(np.count_nonzero(labels == label)) for label in (1, 0))
    area = int((cells["split"] == AREA).sum())
    return own | {
        "design": {
            "kind": design["record"],
            **{name: design[name] for name in _LENGTHS},
            "independent_extent": design["independent_record"] == "extent",
            "independent_kind": design["independent_record"],
        },
        "drawn": {"test_share": design["test_share"], "dry": design.get("dry"), "buffer_m": design.get("dry_buffer_m")},
        "sample_sizes": {"flooded": flooded, "dry": dry, "points": len(points), "cells": len(cells), "area": area},
        "simulated_record": study.simulated_record,
        "folds": int(cells["fold"].max()),
    }


def open_samples(run: Run) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The points, cells and background of notebook 02, with every factor.

    With no record, all are the background. With no rasters, the background is None.
    """
    return _saved(run)[:3]


def open_splits(run: Run, screened: bool = True) -> list[Split]:
    """The splits of those samples, each with the factors that notebook 03 kept in it, or else all of the study's."""
    splits, kept = _saved(run)[3], run.facts.get("kept", {})
    if kept and FINAL not in kept:  # up to release 0.3, the random split's fits made the maps
        final, random, *folds = splits
        splits = [replace(random, tests=random.tests | final.tests), *folds]
    return [replace(split, factors=kept.get(split.name, split.factors)) if screened else split for split in splits]


def dry_designs(
    study: Study, factors: xr.Dataset, cells: pd.DataFrame, splits: list[Split]
) -> dict[str, tuple[pd.DataFrame, list[Split]]]:
    """The points and splits with the dry points redrawn by each design. The cells that test them stay the same."""
    grid, labels, tables = Grid.of(factors), labels_of(study_inventory(study, backdrop(factors))), {}
    if study.evaluation.holdout:
        labels[read_mask(study.evaluation.holdout, grid).to_numpy()] = -1
    count, rest = study.sampling.points, (study.sampling.buffer_m, factors.get("distance_to_river"))
    for design in DRY_DESIGNS:
        try:
            drawn = draw_points(
                labels, grid, count, np.random.default_rng(study.seed), design, *rest, "sampling.buffer_m"
            )
        except FloodbookError as error:
            note(f"The {design} design of dry points is left out of the comparison. {error}")
        else:
            tables[design] = join_splits(labelled(grid, labels, drawn, "points").reset_index(drop=True), cells)
    designs = {}
    for design, points in zip(tables, tables_with_factors(list(tables.values()), factors), strict=True):
        training = {split.name: split.training for split in make_splits(points, cells)}
        if all(points["flooded"].iloc[rows["points"]].nunique() == 2 for rows in training.values()):
            designs[design] = points, [replace(split, training=training[split.name]) for split in splits]
        else:
            note(f"The {design} design of dry points is left out of the comparison, since a fold has none to train on.")
    return designs


def _saved(run: Run) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, list[Split]]:
    def rebuild() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, list[Split]]:
        if "table" in run.facts:
            return saved_table(run)
        factors, design = open_factors(run), run.facts.get("design")
        unlabelled = sample_background(factors, seed=run.study.seed)
        if design is None:
            background = with_factors(unlabelled, factors)
            return background, background, background, [unlabelled_split(background, run.facts["predictors"])]
        drawn = with_design(
            run.table("samples"),
            run.table("cells"),
            record=design["kind"],
            independent_record="extent" if design.get("independent_extent") else design.get("independent_kind"),
            metres_per_unit=Grid.of(factors).metres_per_unit,
            **{name: design[name] for name in _LENGTHS},
        )
        points, cells, background = tables_with_factors([*drawn, unlabelled], factors)
        return points, cells, background, make_splits(points, cells, run.facts["predictors"])

    return run.fits("02", rebuild)


def screen_settings(study: Study, points: pd.DataFrame) -> dict[str, Any]:
    """A study's `screening` as the arguments of `FactorScreen`, once the factors that it names are found.

    The limits that read the labels are off if the points have none.
    """
    check_named_factors(study, describe(points))
    return study.screening.model_dump() | ({} if "flooded" in points else {"gain_ratio": None, "vsurf": None})


@steady_warnings()
def screen_splits(screen: FactorScreen, points: pd.DataFrame, splits: Sequence[Split]) -> dict[str, FactorScreen]:
    """Fit a copy of the selector to each split's `factors`, at its training points alone.

    VSURF grows all of its trees only in the first split, whose fits make the maps.
    """

    def fit(split: Split) -> FactorScreen:
        X, y = training_rows(points, split.training["points"], screen.random_state or 0)
        own = clone(screen).set_params(light=screen.light or split.name != splits[0].name)
        return own.fit(X[list(describe(X) if split.factors is None else split.factors)], y)

    fitted = progress(cluster_map(fit, splits), "Screening", len(splits))
    return {split.name: own for split, own in zip(splits, fitted, strict=True)}


def note_screening(screen: FactorScreen) -> None:
    """Say which factors went, and which stayed although they fail a limit."""
    dropped, over = (
        "; ".join(f"{name} ({reason})" for name, reason in screen.reasons(kept).items()) for kept in (False, True)
    )
    if dropped:
        note(f"Screening dropped {dropped}. No limit drops a factor that is listed in `screening.keep`.")
    if over:
        note(f"These factors fail a screening limit and were kept, so read their importances with care: {over}.")


def screening_facts(screens: Mapping[str, FactorScreen], points: int) -> dict[str, Any]:
    """What each split kept, what screening did to the first split's `points`, and which factors came and went."""
    kept, first = {split: screen.kept_ for split, screen in screens.items()}, next(iter(screens.values()))
    spared = {name for test in first.limits() for name in first.spared(test, first.kept_)}
    summary = {
        "limits": list(first.limits().items()),
        "dropped": first.reasons(kept=False),
        "over_limit": first.reasons(kept=True),
        "protected": [name for name in first.kept_ if name in spared],
        "unsteady": [name for name in first.table_["factor"] if len({name in own for own in kept.values()}) > 1],
        "points": points,
    }
    return {"kept": kept, "screening": summary}
