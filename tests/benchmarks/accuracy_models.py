"""The recommended model on unseen land, beside the papers' practice: by quadrants, and from one area to another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from accuracy_no_record import fitted_without
from accuracy_water import heading, row
from areas import AREAS, open_study

from floodbook.catalogue import describe, described
from floodbook.evaluation.scores import score_all
from floodbook.evaluation.validation import held_out, validate
from floodbook.grid import Grid, values_at
from floodbook.io.inventory import read_inventory
from floodbook.io.vectors import read_mask
from floodbook.sampling.folds import distance_to
from floodbook.sampling.samples import labels_of
from floodbook.sampling.splits import Split
from floodbook.workflow.steps.factors import study_factors
from floodbook.workflow.study.models import MODELS, build_model
from floodbook.workflow.study.plan import choose_factors

MOST_ERROR, SLACK = 0.5, 0.01
"""The targets: the mean error as a share of the papers' practice, and how far AP may fall short of a rival's."""
PAPERS, HEIGHT = "papers' practice", "`river_height` alone"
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


def compare(name, seeds):
    area, bare = read_area(name), read_area(name, dem_alone=True)
    versions = [bare] if bare.table.equals(area.table) else [bare, area]
    results = {
        PAPERS: max(pooled(one, seeds, model, PAPERS_FACTORS) for one in versions for model in PAPERS_MODELS),
        HEIGHT: pooled(area, seeds, "river_height", area.predictors),
        "recommended": pooled(area, seeds, "recommended", area.predictors),
        "`regional: false`": pooled(area, seeds, "recommended", area.predictors, {"regional": False}),
    }
    if name == "red-river":  # the one area that is wide enough, and where the regional correction matters most
        results["with a gap"] = pooled(area, seeds, "recommended", area.predictors, gap_metres=GAP_METRES)
    return results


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
        PAPERS: max(transfer(source, target, seeds, model, PAPERS_FACTORS) for model in PAPERS_MODELS),
        HEIGHT: transfer(source, target, seeds, "river_height", shared),
        "recommended": transfer(source, target, seeds, "recommended", shared, ["elevation"]),
    }


def pair(scores):
    return "{:.3f} / {:.3f}".format(*scores)


def quadrants(names, seeds):
    columns, table = [PAPERS, HEIGHT, "recommended", "`regional: false`"], {}
    heading("AP / CSI", *columns, "error ratio")

    def show(name, results, ratio):
        row(name, *(pair(results[column]) for column in columns), f"{ratio:.2f}")

    def error_ratio(results):
        return (1 - results["recommended"][0]) / (1 - results[PAPERS][0])

    for name in names:
        with fitted_without(name):
            table[name] = results = compare(name, seeds)
        show(name, results, error_ratio(results))
        for rival in PAPERS, HEIGHT:
            if results["recommended"][0] < results[rival][0] - SLACK:
                yield f"the AP at {name}, against {rival}"
    ratios = [error_ratio(results) for results in table.values()]
    means, worst = ({key: of([own[key] for own in table.values()], 0) for key in columns} for of in (np.mean, np.min))
    show("**mean**", means, np.mean(ratios))
    show("**worst**", worst, max(ratios))
    print(f"\nThe ratio of the mean errors is {error_ratio(means):.2f}.")
    if "red-river" in table:
        print(f"With a gap of {GAP_METRES} m, red-river scores {pair(table['red-river']['with a gap'])}.")
    if names == AREAS and error_ratio(means) > MOST_ERROR:
        yield "the mean error"


def transfers(seeds):
    heading("AP / CSI", PAPERS, HEIGHT, "recommended")
    areas = {name: read_area(name) for name in TRANSFER_PAIR}
    for one, other in TRANSFER_PAIR, TRANSFER_PAIR[::-1]:
        with fitted_without(other):
            results = compare_transfer(areas[one], areas[other], seeds)
        row(f"{one} to {other}", *map(pair, results.values()))
        if results["recommended"][1] < TRANSFER_TARGET:
            yield f"the transfer from {one}"


def main(names, seeds):
    """Print the tables for these areas, or all, and return the targets that are missed."""
    areas = [name for name in AREAS if not names or name in names]
    return [*quadrants(areas, seeds), *(transfers(seeds) if set(TRANSFER_PAIR) <= set(areas) else [])]
