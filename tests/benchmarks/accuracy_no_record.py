"""Fit the model for areas with no record, and score it with each area left out: the table of docs/no-record.md.

FLOODBOOK_DATA=folder python tests/benchmarks/accuracy_no_record.py [--write]
"""

import argparse
import warnings
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import yaml
from areas import AREAS, open_study
from scipy.optimize import minimize
from sklearn.metrics import average_precision_score

from floodbook.confusion import Confusion
from floodbook.evaluation.scores import score_all
from floodbook.grid import Grid, values_at
from floodbook.io.inventory import read_inventory
from floodbook.io.rivers import width_of_area
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookWarning
from floodbook.models import NO_RECORD_FACTORS
from floodbook.models.no_record import FILE, SHIPPED, flood_chance
from floodbook.sampling.samples import labels_of
from floodbook.workflow.steps.factors import study_factors

START = {"gorge_rise_m": 10.0, "half_depth_m": 10.0, "width_exponent": 0.3, "fall_exponent": 0.1, "steepness": 3.0}
"""The numbers that are fitted, and where the search starts."""
ASSUMED = {
    "narrow_exponent": 0.8,
    "linear_within_m": 2.0,
    "sea_rise_m": 3.0,
    "stream_width_m": width_of_area(10),
    "brook_width_m": width_of_area(1),
    "local_chance": 0.25,
}
"""The numbers that the areas cannot settle, since they have one coast, few brooks and no river of a stated size."""
CELLS, FITTED_CELLS, WRONG_LABELS = 200_000, 4000, 0.01
CUTOFFS = np.arange(ASSUMED["local_chance"] * 100 + 1, 96) / 100  # so that no brook makes an extent
BASELINES = {  # the sign that makes a factor rise with flooding, and the cut-offs that are then tried
    "hand": (-1, np.arange(-300, 1) / 10),
    "gfi": (1, np.arange(-160, 41) / 20),
    "river_height": (-1, np.arange(-300, 1) / 10),
}
MODEL = "no record"
GAINS = {"average_precision": 0.03, "csi": 0.06}
"""The target: how far the model's means must pass those of `river_height`."""
HEADER = "# Written by tests/benchmarks/accuracy_no_record.py --write. docs/no-record.md explains each number.\n"


@cache
def read_cells(name):
    """An area's labelled cells in random order, with factors made from its DEM alone."""
    study = open_study(name)
    bare = study.model_copy(update=dict.fromkeys(["rivers", "water", "roads", "land_cover"]))
    names = list(dict.fromkeys([*NO_RECORD_FACTORS, *BASELINES]))
    factors = study_factors(bare, names)[names]
    land = factors["river_height"].notnull()
    if study.water:
        land &= ~read_mask(study.water, Grid.of(factors))
    labels = labels_of(read_inventory(study.inventory, land))
    rows, columns = np.nonzero(labels >= 0)
    cells = values_at(factors, rows, columns).assign(flooded=labels[rows, columns] == 1)
    return cells.iloc[np.random.default_rng(0).permutation(len(cells))[:CELLS]]


def fit_numbers(areas):
    """The numbers under which the areas' labels are likeliest. Each area counts alike."""
    cells = pd.concat([area.iloc[:FITTED_CELLS] for area in areas])
    flooded = cells["flooded"].to_numpy()

    def numbers(logs):
        return dict(zip(START, np.exp(logs).tolist(), strict=True)) | ASSUMED

    def loss(logs):
        chance = WRONG_LABELS + (1 - 2 * WRONG_LABELS) * flood_chance(cells, numbers(logs))
        return -np.log(np.where(flooded, chance, 1 - chance)).mean()

    best = minimize(loss, np.log(list(START.values())), method="L-BFGS-B").x
    return {name: float(f"{value:.3g}") for name, value in numbers(best).items()}


def best_cutoff(areas, score, cutoffs):
    """The cut-off with the best mean CSI."""
    each = [Confusion.at(area["flooded"].to_numpy(), score(area), cutoffs).csi for area in areas]
    return float(cutoffs[np.mean(each, axis=0).argmax()])


def fitted_without(name):
    """A context in which the model's numbers and cut-off owe nothing to this area."""
    others = [read_cells(other) for other in AREAS if other != name]
    numbers = fit_numbers(others)
    cutoff = best_cutoff(others, lambda cells: flood_chance(cells, numbers), CUTOFFS)
    return mock.patch.dict(SHIPPED, numbers=numbers, cutoff=cutoff)


def left_out(areas, name):
    """For each baseline and the model, its scores in one area, by numbers and a cut-off from all the others."""
    others, flooded = [area for other, area in areas.items() if other != name], areas[name]["flooded"].to_numpy()
    numbers = fit_numbers(others)
    methods = {
        factor: (lambda area, factor=factor, sign=sign: sign * area[factor].to_numpy(), cutoffs)
        for factor, (sign, cutoffs) in BASELINES.items()
    } | {MODEL: (lambda area: flood_chance(area, numbers), CUTOFFS)}
    results = {}
    for method, (score, cutoffs) in methods.items():
        scores = score(areas[name])
        results[method, "average_precision"] = average_precision_score(flooded, scores)
        at_cutoff = score_all(flooded, scores, scores >= best_cutoff(others, score, cutoffs))
        results |= {(method, metric): at_cutoff[metric] for metric in ("csi", "recall", "precision")}
    return results


def print_table(results):
    methods = [*BASELINES, MODEL]
    print(f"\n| AP / CSI, with no record | {' | '.join(f'`{name}`' for name in BASELINES)} | `NoRecord` |")
    print("|---" * (len(methods) + 1) + "|")
    for name, row in [*results.iterrows(), ("**mean**", results.mean()), ("**worst**", results.min())]:
        cells = [f"{row[method, 'average_precision']:.3f} / {row[method, 'csi']:.3f}" for method in methods]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def contents(areas, results):
    """What no_record.yml holds: the numbers and cut-off from all the areas, and the scores with each left out."""
    numbers, mean, worst = fit_numbers(areas.values()), results.mean(), results.min()
    scores = {metric: mean[MODEL, metric] for metric in (*GAINS, "recall", "precision")}
    scores |= {f"worst_{metric}": worst[MODEL, metric] for metric in GAINS}
    scores |= {f"river_height_{metric}": mean["river_height", metric] for metric in GAINS}
    return {
        "numbers": numbers,
        "cutoff": best_cutoff(areas.values(), lambda area: flood_chance(area, numbers), CUTOFFS),
        "scores_elsewhere": {"areas": len(results)} | {name: round(float(value), 3) for name, value in scores.items()},
    }


def main(names=(), write=False):
    """Print the table for these areas, or all, and return the targets that are missed. All the others are fitted to."""
    if not (chosen := [name for name in AREAS if not names or name in names]):
        return []
    areas = {name: read_cells(name) for name in AREAS}
    results = pd.DataFrame([pd.Series(left_out(areas, name)) for name in chosen], chosen)
    print_table(results)
    if chosen != AREAS:
        return []
    gains, fitted = results[MODEL].mean() - results["river_height"].mean(), contents(areas, results)
    missed = [f"the mean {metric} with no record" for metric, gain in GAINS.items() if gains[metric] < gain]
    if write:
        FILE.write_text(HEADER + yaml.safe_dump(fitted, sort_keys=False), "utf-8")
    elif not all(np.allclose(pd.Series(fitted[key]), pd.Series(SHIPPED[key]), rtol=0.03) for key in fitted):
        missed.append(f"{FILE.name} is out of date")
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help=f"replace {FILE.name}")
    warnings.simplefilter("ignore", FloodbookWarning)
    if missed := main(write=parser.parse_args().write):
        raise SystemExit(f"\nTargets missed: {', '.join(missed)}.")
