"""Whether a few flood points make the map any worse than it is with no record."""

import numpy as np
import pandas as pd
from accuracy_models import read_area
from accuracy_no_record import fitted_without
from accuracy_water import heading, row
from areas import AREAS
from scipy.spatial import KDTree

import floodbook as fb
from floodbook.evaluation.scores import score_all

COUNTS, DRAWS, TESTED, BACKGROUND = (10, 30, 100), 5, 30_000, 10_000
FEW = 30  # up to so many points, no mean may be a loss
TOWNS, ASTRAY_METRES = 3, 20
METRICS = ["average_precision", "csi"]


def anywhere(cells, count, random):
    return cells[cells["flooded"] == 1].sample(count, random_state=random)


def as_reported(cells, count, random):
    """Flooded cells round a few places, within about an eighth of the area's side, and then misplaced."""
    places = cells[["x", "y"]].to_numpy()
    floods, reach = places[cells["flooded"] == 1], np.ptp(places, axis=0).max() / 8
    gaps = np.linalg.norm(floods[:, None] - random.choice(floods, TOWNS), axis=2)
    nearness = np.exp(-((gaps / reach) ** 2) / 2).sum(axis=1) + 1e-9
    reported = random.choice(floods, count, False, nearness / nearness.sum())
    return cells.iloc[KDTree(places).query(reported + random.normal(0, ASTRAY_METRES, reported.shape))[1]]


def in_one_street(cells, count, random):
    """The flooded cells nearest to one of them."""
    floods = cells[cells["flooded"] == 1]
    places = floods[["x", "y"]].to_numpy()
    return floods.iloc[KDTree(places).query(random.choice(places), count)[1]]


def gains(area):
    """By design and count, what the points add to the AP and CSI of the model for no record, as the draws' mean."""
    cells = area.table.sample(frac=1, random_state=0).iloc[: 3 * TESTED]
    cells = cells.assign(x=cells["x"] * area.metres_per_unit, y=cells["y"] * area.metres_per_unit)
    tested, others = cells.iloc[: len(cells) // 3], cells.iloc[len(cells) // 3 :]

    def scored(model):
        scores = model.susceptibility(tested)
        return pd.Series(score_all(tested["flooded"] == 1, scores, scores >= model.cutoff_))[METRICS]

    def from_points(design, count, seed):
        random = np.random.default_rng(seed)
        points = pd.concat([design(others, count, random), others.sample(count, random_state=random)])
        model = fb.Recommended(extent=False, background=others.iloc[:BACKGROUND], random_state=seed)
        return scored(model.fit(points, np.repeat([1, 0], count)))

    none = scored(fb.NoRecord().fit(tested))
    designs = {"anywhere": anywhere, "as reported": as_reported, "in one street": in_one_street}
    return pd.concat(
        {
            (name, count): sum(from_points(design, count, seed) for seed in range(DRAWS)) / DRAWS - none
            for name, design in designs.items()
            for count in COUNTS
        }
    )


def main(names):
    """Print the table for these areas, or all, and return the targets that are missed."""
    table = {}
    for name in names or AREAS:
        with fitted_without(name):
            table[name] = gains(read_area(name))
    summary = pd.DataFrame(table).agg(["mean", "min"], axis="columns").stack().unstack([2, 3], sort=False)
    heading("flood points", "how many", "gain in AP: mean", "worst area", "gain in CSI: mean", "worst area")
    for (design, count), figures in summary.iterrows():
        row(design, str(count), *(f"{figures[metric, kind]:+.3f}" for metric in METRICS for kind in ("mean", "min")))
    worse = summary.xs("mean", axis="columns", level=1).stack() < 0
    return [
        f"the {metric} from {count} points {design}" for design, count, metric in worse.index[worse] if count <= FEW
    ]
