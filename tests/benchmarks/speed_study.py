"""A whole study through `floodbook run`, against one fit and one map of each model by the stock libraries."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from harness import Comparison, timed, write_study
from scipy import ndimage
from sklearn.metrics import roc_auc_score

MODELS = {
    "random_forest": {"n_estimators": 200},
    "lightgbm": {"n_estimators": 150},
    "catboost": {"iterations": 200},
    "svm_rbf": {},
    "svm_linear": {},
    "ann": {"members": 50, "hidden": [10]},
}


def compare(size):
    cells = 500_000 if size == "small" else 6_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _floodbook(write_study(folder / "warm", 40_000, models=MODELS))  # compiled code is cached once for all
        _import_pysheds()
        study = write_study(folder / "study", cells, models=MODELS)
        seconds, _ = timed(lambda: _floodbook(study))
        again, _ = timed(lambda: _floodbook(study), repeats=3)
        run = study / "runs" / "study"
        peer_seconds, _ = timed(lambda: _stock(study, pd.read_csv(run / "tables" / "samples.csv")))
        tested = pd.read_csv(run / "tables" / "cells.csv")
        gap = min(_auc(run / "maps" / f"{name}.tif", tested) - _auc(study / f"{name}.tif", tested) for name in MODELS)
    work, agreement = f"{cells:,} cells, 6 models", f"each map's AUC, less the peer's, is {gap:+.3f} or more"
    return [
        Comparison("Whole study", work, "stock libraries", peer_seconds, seconds, 5, agreement, gap > -0.02),
        Comparison("Re-run", work, "the first run", seconds, again, 20, "nothing is redone", True),
    ]


def _floodbook(study):
    command = [sys.executable, "-m", "floodbook", "run", study, "--runs", study / "runs"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _import_pysheds():
    subprocess.run([sys.executable, "-c", "import pysheds.grid"], check=True)


def _auc(path, cells):
    with rasterio.open(path) as raster:
        return roc_auc_score(
            cells.flooded, raster.read(1)[rasterio.transform.rowcol(raster.transform, cells.x, cells.y)]
        )


def _stock(study, samples):
    """What a careful user would script: factors, one fit on the same points, and one map, for each model."""
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    with rasterio.open(study / "dem.tif") as raster:
        profile, shape = raster.profile | {"compress": "deflate"}, raster.shape
        rows = np.ravel_multi_index(rasterio.transform.rowcol(raster.transform, samples.x, samples.y), shape)
    matrix, flooded = _stock_factors(study), samples.flooded.to_numpy()
    matrix = StandardScaler().fit(matrix[rows]).transform(matrix)
    models = {
        "random_forest": RandomForestClassifier(**MODELS["random_forest"], n_jobs=-1),
        "lightgbm": LGBMClassifier(**MODELS["lightgbm"], verbose=-1),
        "catboost": CatBoostClassifier(**MODELS["catboost"], verbose=0, allow_writing_files=False),
        "svm_rbf": CalibratedClassifierCV(SVC(), ensemble=False),
        "svm_linear": CalibratedClassifierCV(SVC(kernel="linear"), ensemble=False),
    }
    for name in MODELS:
        if name == "ann":
            scores = _stock_networks(matrix, rows, flooded)
        else:
            scores = models[name].fit(matrix[rows], flooded).predict_proba(matrix)[:, 1]
        with rasterio.open(study / f"{name}.tif", "w", **profile) as raster:
            raster.write(scores.reshape(shape).astype(np.float32), 1)


def _stock_factors(study):
    from pysheds.grid import Grid

    grid = Grid.from_raster(str(study / "dem.tif"))
    dem = grid.read_raster(str(study / "dem.tif"))
    directions = grid.flowdir(grid.resolve_flats(grid.fill_depressions(grid.fill_pits(dem))))
    upslope = grid.accumulation(directions)
    streams = upslope * 900 >= 1e6
    hand = np.nan_to_num(np.asarray(grid.compute_hand(directions, dem, streams)))
    heights = np.asarray(dem)
    north, east = np.gradient(heights, 30)
    gradient, aspect = np.maximum(np.hypot(north, east), 1e-3), np.arctan2(-east, north)
    area = np.maximum(np.asarray(upslope), 1) * 30
    local = [np.arctan(gradient), np.sin(aspect), np.cos(aspect), heights - ndimage.uniform_filter(heights, 3)]
    drainage = [
        np.log(area / gradient),
        np.log(area * gradient),
        hand,
        ndimage.distance_transform_edt(~np.asarray(streams)),
    ]
    return np.stack([heights, *local, *drainage], axis=-1, dtype=np.float32).reshape(heights.size, -1)


def _stock_networks(matrix, rows, flooded):
    import keras

    random, members = np.random.default_rng(0), []
    for _ in range(MODELS["ann"]["members"]):
        layers = [keras.Input(matrix.shape[1:]), keras.layers.Dense(10, "tanh"), keras.layers.Dense(1, "sigmoid")]
        network, drawn = keras.Sequential(layers), random.integers(len(rows), size=len(rows))
        network.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
        stop = keras.callbacks.EarlyStopping(patience=6, restore_best_weights=True)
        network.fit(matrix[rows[drawn]], flooded[drawn], 64, 100, 0, [stop], validation_split=0.2)
        members.append(network.predict(matrix, 65_536, verbose=0)[:, 0])
    return np.median(members, axis=0)
