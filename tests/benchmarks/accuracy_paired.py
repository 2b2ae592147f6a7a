"""How often paired tests find a difference between two simulated models, whose errors are correlated in space."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.ndimage import gaussian_filter
from scipy.special import expit

import floodbook as fb
from floodbook.evaluation.scores import HeldOut

SIDE, RECORDS, FLOODED_SHARE = 200, 400, 0.15
DESIGNS = {  # the smoothing of floods and of errors, in cells, and how many rows are tested
    "small patches": (2, 2, 8000),
    "large patches": (6, 6, 8000),
    "a few patches": (20, 20, 8000),
    "errors wider than the floods": (2, 10, 8000),
    "400 points": (6, 6, 400),
}
ERRORS = (1.0, 1.5, 2.0)  # the second model's, as multiples of the first's


def field(random, smoothing):
    values = gaussian_filter(random.normal(size=(SIDE, SIDE)), smoothing, mode="wrap").ravel()
    return (values - values.mean()) / values.std()


def record(seed, floods, errors, rows):
    """Cells of an extent, or balanced points, scored by `a` and by a rival for each of `ERRORS`."""
    random = np.random.default_rng(seed)
    wetness = field(random, floods) - stats.norm.isf(FLOODED_SHARE)
    flooded, shared = wetness > 0, wetness + 0.5 * field(random, errors)
    first, second = (0.6 * field(random, errors) for _ in range(2))
    scores = pd.DataFrame({"a": shared + first} | {str(times): shared + times * second for times in ERRORS})
    weights = np.ones(SIDE**2) if rows > 1000 else np.where(flooded, 1 / flooded.sum(), 1 / (~flooded).sum())
    drawn = random.choice(SIDE**2, rows, replace=False, p=weights / weights.sum())
    places = 30.0 * np.column_stack(np.divmod(drawn, SIDE))
    blocks = fb.SpatialFolds(pd.DataFrame(places, columns=["x", "y"]).assign(flooded=flooded[drawn] * 1)).blocks_
    scores = expit(scores.iloc[drawn])
    return HeldOut(flooded[drawn], blocks, scores, scores > 0.5, rows > 1000, places=places)


def delong(flooded, first, second):
    def placements(scores):
        ranks = stats.rankdata(scores)
        return [(ranks[side] - stats.rankdata(scores[side])) / (~side).sum() for side in (flooded, ~flooded)]

    wet, dry = (one - other for one, other in zip(placements(first), placements(second), strict=True))
    return 2 * stats.norm.sf(abs(wet.mean()) / np.hypot(stats.sem(wet), stats.sem(dry)))


def mcnemar(flooded, first, second):
    return stats.binomtest(int(np.sum((first != second) & (first == flooded))), int(np.sum(first != second))).pvalue


def trial(seed, design):
    cells = record(seed, *design)
    tests = fb.paired_differences(cells, "a", seed=seed).set_index(["model", "metric"])
    found = {"floods": cells.independent[0], "worst metric": tests.p_value["1.0"] < 0.05}
    found["DeLong"] = delong(cells.flooded, *cells.scores[["a", "1.0"]].to_numpy().T) < 0.05
    found["McNemar"] = mcnemar(cells.flooded, *cells.calls[["a", "1.0"]].to_numpy().T) < 0.05
    for times in map(str, ERRORS):
        found[f"gap {times}"], found[f"found {times}"] = (
            tests.difference[times, "auc"],
            tests.p_value[times, "auc"] < 0.05,
        )
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, design in DESIGNS.items():
        trials = pd.DataFrame(trial(seed, design) for seed in range(RECORDS))
        worst = pd.DataFrame(list(trials.pop("worst metric"))).mean().max()
        print(name, trials.mean().round(3).to_dict() | {"worst metric": float(worst)}, flush=True)
