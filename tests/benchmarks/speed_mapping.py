"""Mapping with fitted forests, boosters and SVMs, against each library's own predictor on the same fitted model.

Floodbook's time runs from the table of factors, so it includes encoding. The peers start from the encoded matrix,
and use every core where they can: scikit-learn's SVC has no threads.
"""

import numpy as np
import pandas as pd
from harness import Comparison, real_dem, timed
from lightgbm import LGBMClassifier
from rasterio.crs import CRS
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from xgboost import XGBClassifier

import floodbook as fb
from floodbook.catalogue import describe, described
from floodbook.grid import Grid
from floodbook.parallel import threads
from floodbook.workflow.study.models import build_model

FACTORS = ("elevation", "slope", "aspect", "curvature", "tpi", "twi", "spi", "hand", "distance_to_river")
CELLS = {"small": 65_536, "large": 1_048_576}
TRAINING_POINTS = 1250
SCATTERED_CELLS = 60_000


def flooded_area(cells):
    """Every cell's real factors, and a simulated flood: low HAND, with patchy and cell-by-cell noise."""
    dem = real_dem(cells)
    grid = Grid(CRS.from_epsg(32643), from_origin(500_000, 1_000_000, 30, 30), *dem.shape)
    factors = fb.terrain_factors(grid.raster(dem.astype(np.float32), "elevation"), FACTORS)
    table = described(pd.DataFrame({name: factors[name].to_numpy().ravel() for name in FACTORS}), describe(factors))
    table["y"], table["x"] = 30.0 * np.indices(dem.shape).reshape(2, -1)
    random = np.random.default_rng(0)
    patches = gaussian_filter(random.normal(size=dem.shape), 15).ravel()
    depth = 2 + 3 * patches / patches.std() - table["hand"].to_numpy()
    return table, (depth > 2 * random.logistic(size=len(table))).astype(int)


def library_scores(model, matrix):
    if isinstance(model, fb.SVM):
        return expit(model.platt_[0] * model.estimator_.decision_function(matrix) + model.platt_[1])
    if isinstance(model.estimator_, XGBClassifier):  # its quickest way, which makes no DMatrix
        return model.estimator_.set_params(n_jobs=threads()).get_booster().inplace_predict(matrix)
    every_core = (
        {"num_threads": threads()} if isinstance(model.estimator_, LGBMClassifier) else {}
    )  # a forest has n_jobs
    return model.estimator_.predict_proba(matrix, **every_core)[:, 1]


def race(step, model, table, cells, peer, target, tolerance):
    matrix = np.ascontiguousarray(model.encoder_.transform(table))  # row by row, as the peers like it
    model.predict_proba(table[:1000])
    seconds, scores = timed(lambda: model.predict_proba(table)[:, 1], repeats=3)
    peer_seconds, expected = timed(lambda: library_scores(model, matrix))
    error = np.abs(scores - expected).max()
    work = f"{len(table):,} {cells}"
    if isinstance(model, fb.SVM):
        work += f", {len(model.estimator_.support_)} support vectors"
    return Comparison(step, work, peer, peer_seconds, seconds, target, f"within {error:.0e}", bool(error <= tolerance))


def compare(size):
    table, flooded = flooded_area(CELLS[size])
    random = np.random.default_rng(1)
    drawn = np.concatenate([random.choice(np.flatnonzero(flooded == label), TRAINING_POINTS // 2) for label in (0, 1)])
    scattered = table.sample(SCATTERED_CELLS, random_state=1)
    forest = build_model("random_forest", {"n_estimators": 800})
    booster = build_model("lightgbm", {"n_estimators": 100, "num_leaves": 31})
    entries = [
        ("Mapping with a forest of 800 trees", forest, "scikit-learn", 8, 1e-6),
        ("Mapping with LightGBM, 100 trees", booster, "LightGBM", 3, 1e-6),
        ("Mapping with XGBoost, 200 trees", build_model("xgboost", {"n_estimators": 200}), "XGBoost", 5, 1e-6),
        *(
            (f"Mapping with an SVM, {kernel}", fb.SVM(kernel), "scikit-learn", 20, 1e-4)
            for kernel in ("rbf", "linear", "polynomial", "sigmoid")
        ),
    ]
    results = []
    for step, model, *terms in entries:
        model.fit(table.iloc[drawn], flooded[drawn])
        results.append(race(step, model, table, "cells", *terms))
        if not isinstance(model, fb.SVM):
            results.append(race(step, model, scattered, "scattered cells", *terms))
    return results
