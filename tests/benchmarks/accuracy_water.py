"""The water surface, from outlines alone: the classes against a larger flood, depths, and return periods."""

import time
from functools import cache

import numpy as np
from areas import PAIRS, WITH_DEPTHS, read_dem, read_depths, read_flood
from scipy import ndimage

import floodbook as fb

NEXT_FLOOD = {  # the most of the extra ground, and the least of the dry ground, that is "very low"
    ("muncy", "rp10", "rp500"): (0.05, 0.6),
    ("trafford", "rp30", "rp1000"): (0.15, 0.5),
    ("mission", "rp10", "rp200"): (0.05, 0.3),
    ("crescent_city", "AASZa", "CSZe"): (0.05, 0.3),
}
DEPTH_RMSE = {("muncy", "rp10"): 0.45, ("muncy", "rp100"): 0.6, ("muncy", "rp500"): 0.8}
BETWEEN = [  # an area, two floods' years, one between them, and the least CSI
    ("muncy", (10, 500), 100, 0.93),
    ("mission", (10, 1000), 50, None),
    ("mission", (10, 1000), 200, None),
    ("trafford", (30, 1000), 100, None),
]
POINTS = 100


@cache
def fitted(name, event):
    dem = read_dem(name)
    flood = read_flood(name, event, dem)
    return dem, flood, fb.water_surface(dem, flood)


def from_points(dem, flood):
    """The surface from a few flooded cells, with no dry ones."""
    labels = np.where(flood.isnull(), np.nan, 0).astype(np.float32)
    labels.flat[np.random.default_rng(0).choice(np.flatnonzero(flood == 1), POINTS, replace=False)] = 1
    return fb.water_surface(dem, flood.copy(data=labels).assign_attrs(record="presence"))


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def next_flood(pairs):
    heading("recorded flood", "larger flood", '"very low" from', "extra / dry", "target", f"from {POINTS} points")
    for name, small, large in pairs:
        dem, flood, surface = fitted(name, small)
        larger, classes = read_flood(name, large, dem), fb.classify_freeboard(surface)
        shares = [
            [float((own == 1).where((flood == 0) & (larger == wet)).mean()) for wet in (1, 0)]
            for own in (classes, fb.classify_freeboard(from_points(dem, flood)))
        ]
        target = NEXT_FLOOD.get((name, small, large))
        cells = ["{:.0%} / {:.0%}".format(*pair) if pair else "" for pair in (shares[0], target, shares[1])]
        row(f"{name} {small}", large, f"{classes.freeboard_m[-1]:g} m", *cells)
        if target and not (shares[0][0] <= target[0] and shares[0][1] >= target[1]):
            yield f"the next flood at {name}"


def nearest_edge(dem, flood):
    """Depths by FwDET's method (Cohen et al. 2018): each cell takes the height of the nearest cell of the outline."""
    edge = (flood == 1) & ndimage.binary_dilation(flood == 0, np.ones((3, 3)))
    nearest = ndimage.distance_transform_edt(~edge, return_distances=False, return_indices=True)
    return np.maximum(dem[tuple(nearest)] - dem, 0)


def depths(floods):
    heading("flood", "mean depth", "FwDET", "Floodbook", "ratio", "within 2 errors", f"from {POINTS} points", "seconds")
    ratios = []
    for name, event, file in floods:
        dem, flood, surface = fitted(name, event)
        began = time.perf_counter()
        fb.water_surface(dem, flood)
        seconds, truth = time.perf_counter() - began, read_depths(name, file, dem).where(flood == 1)
        guesses = nearest_edge(dem.values, flood.values), surface.recorded_depth, from_points(dem, flood).recorded_depth
        peer, own, pointed = (rmse(guess - truth) for guess in guesses)
        covered = (abs(surface.recorded_depth - truth) < 2 * surface.freeboard_error).sum() / truth.count()
        published = rmse(surface.recorded_depth - read_depths(name, file, dem, aligned=False).where(flood == 1))
        ratios.append(own / peer)
        ours = f"{own:.2f}" + f" ({published:.2f})" * (published != own)
        figures = f"{truth.mean():.2f}", f"{peer:.2f}", ours, f"{own / peer:.2f}", f"{covered:.0%}", f"{pointed:.2f}"
        row(f"{name} {event or ''}".strip(), *figures, f"{seconds:.1f}")
        if own > DEPTH_RMSE.get((name, event), np.inf):
            yield f"the depths of {name} {event}"
    if ratios:
        print(f"\nThe ratio's mean is {np.mean(ratios):.2f}, and its worst {max(ratios):.2f}.")
        yield from ["half of FwDET's error"] * bool(np.mean(ratios) > 0.5)


def rmse(errors):
    return float(np.sqrt((errors**2).mean()))


def return_periods(cases):
    heading("area", "floods given", "flood between", "CSI", "the better of the two given", "target")
    for name, given, years, target in cases:
        surfaces = {each: fitted(name, f"rp{each}")[2] for each in given}
        truth = fitted(name, f"rp{years}")[1]
        own = csi(fb.annual_probability(surfaces) >= np.float32(1 / years), truth)
        plain = max(csi(fitted(name, f"rp{each}")[1] == 1, truth) for each in given)
        row(name, "{} and {}".format(*given), str(years), f"{own:.3f}", f"{plain:.3f}", str(target or ""))
        if own < (target or 0):
            yield f"the {years}-year flood at {name}"


def csi(called, truth):
    return float((called & (truth == 1)).sum() / ((called & (truth == 0)) | (truth == 1)).sum())


def main(names):
    """Print the tables for these areas, or all, and return the targets that are missed."""
    tables = {next_flood: PAIRS, depths: WITH_DEPTHS, return_periods: BETWEEN}
    chosen = {table: [case for case in cases if not names or case[0] in names] for table, cases in tables.items()}
    return [missed for table, cases in chosen.items() if cases for missed in table(cases)]
