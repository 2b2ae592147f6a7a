"""Accuracy on unseen land: prints the tables of docs/accuracy.md, and fails if a target is missed.

FLOODBOOK_DATA=folder python tests/benchmarks/accuracy.py [AREA ...] [--seeds 3] [--only PART]
"""

import argparse
import warnings
from dataclasses import dataclass

import accuracy_probability
import accuracy_water
import numpy as np
import pandas as pd
from areas import open_study

from floodbook.catalogue import describe, described
from floodbook.evaluation.scores import score_all
from floodbook.evaluation.validation import held_out, validate
from floodbook.grid import Grid, values_at
from floodbook.io.inventory import read_inventory
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookWarning
from floodbook.sampling.folds import distance_to
from floodbook.sampling.samples import labels_of
from floodbook.sampling.splits import Split
from floodbook.workflow.steps.factors import study_factors
from floodbook.workflow.study.models import MODELS, build_model
from floodbook.workflow.study.plan import choose_factors

TARGETS = {  # average precision and CSI
    "red-river": (0.69, 0.45),
    "york": (0.94, 0.76),
    "muncy": (0.99, 0.91),
    "selinsgrove": (0.998, 0.97),
    "gardiner": (0.85, 0.62),
}
TRANSFER_PAIR, TRANSFER_TARGET = ("muncy", "selinsgrove"), 0.75
IN_STRIPS = ["gardiner"]  # its river runs diagonally, so two quadrants would hold no flood

PAPERS_FACTORS = ["elevation", "slope", "aspect", "curvature", "twi", "spi", "distance_to_river", "hand"]
PAPERS_MODELS = ["logistic", "svm_rbf", "random_forest", "lightgbm"]
CELLS, TRAINING_CELLS, POINTS, GAP_METRES = 200_000, 60_000, 850, 1000


@dataclass
class Area:
    """Every labelled cell of a study, with its factors and its fold."""

    table: pd.DataFrame
    predictors: list
    metres_per_unit: float

    def draw(self, seed, predictors, gap_metres=0):
        """Cells, and a split for each fold. The seed alone settles the rows, so every model meets the same ones."""
        random = np.random.default_rng(seed)
        cells = self.table.iloc[random.permutation(len(self.table))[:CELLS]]
        places, splits = cells[["x", "y"]].to_numpy() * self.metres_per_unit, []
        for fold in range(4):
            tested = cells["fold"].to_numpy() == fold
            near = distance_to(places, places[tested], gap_metres) < gap_metres if gap_metres else tested
            splits.append(split_of(f"fold {fold}", cells, ~near, {"spatial": np.flatnonzero(tested)}, predictors))
        return cells, splits


def split_of(name, cells, allowed, tests, predictors):
    """Balanced points and cells at natural prevalence, from the allowed rows of a shuffled table."""
    points = [np.flatnonzero(allowed & (cells["flooded"] == label))[:POINTS] for label in (1, 0)]
    training = {"points": np.concatenate(points), "cells": np.flatnonzero(allowed)[:TRAINING_CELLS]}
    return Split(name, training, tests, list(predictors))


def fitted(name, parameters, cells, splits, seed, elsewhere=False):
    model = build_model(name, parameters or {}, background=cells, seed=seed, elsewhere=elsewhere)
    return validate(
        {name: model}, cells, cells, splits, background=cells, train_on={name: MODELS[name].design}, seed=seed
    )


def read_area(name, dem_alone=False):
    study = open_study(name)
    given = study.model_copy(update=dict.fromkeys(["rivers", "water", "roads", "land_cover"])) if dem_alone else study
    predictors = choose_factors(given)
    names = list(dict.fromkeys([*predictors, *PAPERS_FACTORS, *MODELS["recommended"].extra_factors]))
    factors = study_factors(given, names)[names]
    grid, land = Grid.of(factors), factors["elevation"].notnull()
    labels = labels_of(read_inventory(study.inventory, land & ~read_mask(study.water, grid) if study.water else land))
    rows, columns = np.nonzero(labels >= 0)
    flooded = labels[rows, columns] == 1
    if name in IN_STRIPS:
        folds = np.searchsorted(np.quantile(columns[flooded], [0.25, 0.5, 0.75]), columns)
    else:
        folds = 2 * (rows > np.median(rows[flooded])) + (columns > np.median(columns[flooded]))
    table = values_at(factors, rows, columns).assign(flooded=flooded.astype(int), fold=folds, block=folds)
    table.attrs = {"record": "extent", "area_cells": len(table)}
    return Area(described(table, describe(factors)), predictors, grid.metres_per_unit)


def pooled(area, seeds, model, predictors, parameters=None, gap_metres=0):
    """AP and CSI of the four folds' pooled predictions, as the mean over the seeds."""
    results = []
    for seed in range(seeds):
        cells, splits = area.draw(seed, predictors, gap_metres)
        results.append(held_out(fitted(model, parameters, cells, splits, seed), cells)["spatial"].metrics(model))
    return tuple(pd.DataFrame(results)[["average_precision", "csi"]].mean())


def compare(name, area, seeds):
    bare = read_area(name, dem_alone=True)
    versions = [bare] if bare.table.equals(area.table) else [bare, area]
    recommended = pooled(area, seeds, "recommended", area.predictors)
    row = {
        "papers' practice": max(
            pooled(one, seeds, model, PAPERS_FACTORS) for one in versions for model in PAPERS_MODELS
        ),
        "`river_height` alone": pooled(area, seeds, "river_height", area.predictors),
        "recommended": recommended,
        "target": TARGETS[name],
        "DEM alone": pooled(bare, seeds, "recommended", bare.predictors) if len(versions) > 1 else recommended,
        "`regional: false`": pooled(area, seeds, "recommended", area.predictors, {"regional": False}),
    }
    if name == "red-river":  # the one area that is wide enough, and where the regional correction matters
        row["1 km gap"] = pooled(area, seeds, "recommended", area.predictors, gap_metres=GAP_METRES)
    return row


def transfer(source, target, seeds, model, predictors, barred=()):
    """AP and CSI in one area of a model and a cut-off that come from another."""
    results = []
    for seed in range(seeds):
        cells, tested = source.draw(seed, predictors)[0], target.draw(seed, predictors)[0]
        split = split_of("all", cells, np.ones(len(cells), bool), {}, predictors).without(barred)
        fit = fitted(model, {}, cells, [split], seed, elsewhere=True)[model]["all"]
        scores = fit.predict(tested)
        results.append(score_all(tested["flooded"] == 1, scores, scores >= fit.cutoff))
    return tuple(pd.DataFrame(results)[["average_precision", "csi"]].mean())


def compare_transfer(source, target, seeds):
    shared = [name for name in source.predictors if name in target.predictors]
    return {
        "papers' practice": max(transfer(source, target, seeds, model, PAPERS_FACTORS) for model in PAPERS_MODELS),
        "`river_height` alone": transfer(source, target, seeds, "river_height", shared),
        "recommended": transfer(source, target, seeds, "recommended", shared, ["elevation"]),
    }


def print_table(corner, rows, columns):
    print(f"\n| {corner} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        cells = ["{:.3f} / {:.3f}".format(*row[column]) if column in row else "" for column in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def unseen_land(names, seeds):
    areas = {name: read_area(name) for name in names or TARGETS if name in TARGETS}
    rows = {name: compare(name, area, seeds) for name, area in areas.items()}
    missed = [name for name, row in rows.items() if np.less(row["recommended"], row["target"]).any()]
    models = ["papers' practice", "`river_height` alone", "recommended"]
    print_table("AP / CSI", rows, [*models, "target"])
    print_table("AP / CSI", rows, ["recommended", "DEM alone", "`regional: false`", "1 km gap"])
    if set(TRANSFER_PAIR) <= set(areas):
        pairs = [TRANSFER_PAIR, TRANSFER_PAIR[::-1]]
        rows = {f"{one} to {other}": compare_transfer(areas[one], areas[other], seeds) for one, other in pairs}
        missed += [name for name, row in rows.items() if row["recommended"][1] < TRANSFER_TARGET]
        print_table("AP / CSI", rows, models)
    return missed


def main():
    parts = {
        "water": accuracy_water.main,
        "probabilities": accuracy_probability.main,
        "models": lambda names: unseen_land(names, options.seeds),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("areas", nargs="*", metavar="AREA", help="by default, all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore", FloodbookWarning)
    missed = [name for part, run in parts.items() if options.only in (None, part) for name in run(options.areas)]
    if missed:
        raise SystemExit(f"\nTargets missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
