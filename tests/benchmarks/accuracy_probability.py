"""The recommended model's probabilities: how true they are, and how they rank dry ground for a larger flood."""

from functools import cache

import numpy as np
import pandas as pd
from accuracy_water import heading, row
from areas import PAIRS, read_dem, read_flood
from sklearn.metrics import average_precision_score, roc_auc_score

import floodbook as fb
from floodbook import sampling, workflow
from floodbook.models import RECOMMENDED_FACTORS
from floodbook.workflow.steps.layers import read_study_dem
from floodbook.workflow.study.loading import load_study

STUDIES = ["york", "gardiner"]
FLOODS = {"muncy": "rp100", "selinsgrove": "rp100"} | dict.fromkeys(
    [
        *("omaha", "trafford", "muncie", "crescent_city", "mission", "jakarta", "jiangbei", "campo_grande"),
        *("antas", "waikanae", "lyons", "fredericton"),
    ]
)
GAP = 0.05
NOISE = {"AUC": 0, "AP": 0.015}  # another seed moves AP by about 0.01
WELL_FILLED = 0.005  # of the cells


@cache
def terrain(name):
    dem = read_study_dem(load_study(name)) if name in STUDIES else read_dem(name)
    return dem, fb.terrain_factors(dem, list(RECOMMENDED_FACTORS)).compute()


def validated(name, event, folds):
    """As a run does: the flood, the map as it is stored, and the spatial folds' predictions if `folds`."""
    dem, factors = terrain(name)
    flood = workflow.study_inventory(load_study(name), dem) if name in STUDIES else read_flood(name, event, dem)
    drawn = [*sampling.draw_samples(flood), sampling.sample_background(factors)]
    points, cells, background = sampling.tables_with_factors(drawn, factors)
    final, _, *others = sampling.make_splits(points, cells)
    models, splits = {"model": fb.Recommended(extent=True)}, [final, *(others if folds else [])]
    fits = fb.validate(models, points, cells, splits, background=background, train_on={"model": "cells"})
    mapped = fb.predict_map(fits["model"]["all"].estimator, factors)
    return flood.to_numpy(), mapped.to_numpy(), fb.held_out(fits, cells).get("spatial")


def gaps(flooded, probability, blocks=0):
    """The mean gap of the tenths, by their cells; the worst well-filled tenth's; and its error, from whole blocks."""
    cells = pd.DataFrame({"gap": flooded - probability.astype(float), "block": blocks})
    tenths = cells.groupby(np.minimum(probability * 10, 9).astype(int))
    sizes, shares = tenths["gap"].mean().abs(), tenths.size() / len(cells)
    worst = tenths.get_group(sizes[shares >= WELL_FILLED].idxmax())
    sums = (worst["gap"] - worst["gap"].mean()).groupby(worst["block"]).sum()
    return sizes @ shares, abs(worst["gap"].mean()), np.sqrt((sums**2).sum()) / len(worst)


def calibration(names):
    heading("area", "map: mean gap", "worst tenth", "spatial folds: mean gap", "worst tenth", "its standard error")
    table = {}
    for name in names:
        flood, mapped, spatial = validated(name, FLOODS.get(name), folds=True)
        known = np.isfinite(flood + mapped)
        unseen = gaps(spatial.flooded, spatial.scores["model"].to_numpy(), spatial.blocks)
        table[name] = figures = [*gaps(flood[known], mapped[known])[:2], *unseen]
        row(name, *(f"{figure:.3f}" for figure in figures))
        if figures[0] > GAP:
            yield f"the map's mean gap at {name}"
        if name == "york":
            beyond_chance = unseen[1] - 2 * unseen[2]
            kinds = {"map's worst tenth": figures[1], "folds' mean gap": unseen[0], "folds' worst tenth": beyond_chance}
            yield from (f"the {kind} at york" for kind, gap in kinds.items() if gap > GAP)
    row("mean", *(f"{figure:.3f}" for figure in np.mean(list(table.values()), axis=0)))


def dry_ground(pairs):
    heading("recorded flood", "larger flood", "`river_height`: AUC / AP", "recommended: AUC / AP")
    for name, small, large in pairs:
        (dem, factors), (flood, mapped, _) = terrain(name), validated(name, small, folds=False)
        larger = read_flood(name, large, dem).to_numpy()
        dry = (flood == 0) & np.isfinite(larger + mapped)
        height, own = (
            [round(metric(larger[dry], scores[dry]), 3) for metric in (roc_auc_score, average_precision_score)]
            for scores in (-factors["river_height"].to_numpy(), mapped)
        )
        row(f"{name} {small}", large, *("{:.3f} / {:.3f}".format(*pair) for pair in (height, own)))
        for metric, theirs, ours in zip(("AUC", "AP"), height, own, strict=True):
            if ours < theirs - NOISE[metric]:
                yield f"the dry ground's {metric} at {name}, {small} to {large}"


def main(names):
    """Print the tables for these areas, or all, and return the targets that are missed."""
    areas = [name for name in (*STUDIES, *FLOODS) if not names or name in names]
    pairs = [pair for pair in PAIRS if pair[0] in areas]
    return [*(calibration(areas) if areas else []), *(dry_ground(pairs) if pairs else [])]
