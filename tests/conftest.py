import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from hypothesis import settings
from rasterio.crs import CRS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODBOOK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("FLOODBOOK_DATA"):
        pytest.skip("FLOODBOOK_DATA does not name the folder of real study areas")
    return Path(os.environ["FLOODBOOK_DATA"]).absolute()


@pytest.fixture(scope="session")
def make_area(tmp_path_factory):
    """Write factor arrays and a raster of labels (1, 0, and -1 for unknown) on 10 m cells, ready for sampling."""
    from floodbook.catalogue import FACTORS, Factor
    from floodbook.grid import Grid
    from floodbook.io.geotiff import write_raster
    from floodbook.io.stack import Stack
    from floodbook.messages import collected
    from floodbook.sampling.samples import draw_samples, read_record
    from floodbook.workflow.steps.samples import build_trial
    from floodbook.workflow.study import Study

    def make(labels, factors=None, described=(), crs="EPSG:32632", size=10, **settings):
        folder = tmp_path_factory.mktemp("area")
        grid = Grid(CRS.from_user_input(crs), Affine(size, 0, 500_000, 0, -size, 5_000_000), *labels.shape)
        arrays = {"elevation": np.ones(grid.shape)} | (factors or {})
        paths = {name: folder / f"{name}.tif" for name in arrays}
        for name, values in arrays.items():
            write_raster(paths[name], values.astype(np.float32), grid)
        write_raster(folder / "flood.tif", np.where(labels < 0, 9, labels).astype(np.uint8), grid)
        known = FACTORS | {factor.name: factor for factor in described}
        stack = Stack(grid, {name: known.get(name, Factor(name, name, direction="falling")) for name in arrays}, paths)
        inventory = {"path": folder / "flood.tif", "flooded": [1], "dry": [0]}
        sampling = {"points": 200, "cells": 2000} | settings.pop("sampling", {})
        study = Study(**{"dem": paths["elevation"], "inventory": inventory, "sampling": sampling} | settings)
        with collected() as notes:
            samples = draw_samples(study, stack, read_record(study, stack))
        trial = build_trial(study, stack, factors or arrays, samples)
        return SimpleNamespace(study=study, grid=grid, stack=stack, samples=samples, trial=trial, notes=notes)

    return make


@pytest.fixture(scope="session")
def valley():
    """The labels and factors of 80 x 90 cells, where a river floods the low ground along the diagonal."""
    random, (rows, columns) = np.random.default_rng(0), np.indices((80, 90))
    distance = 10.0 * np.abs(rows - columns)
    hand = distance / 20 + random.normal(0, 0.7, distance.shape)
    factors = {
        "elevation": 100 + hand + rows / 10,
        "hand": hand,
        "slope": random.uniform(0, 10, hand.shape),
        "distance_to_river": distance,
    }
    return (hand + random.normal(0, 0.5, hand.shape) < 4).astype(int), factors
