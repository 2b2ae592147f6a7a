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


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("FLOODBOOK_DATA"):
        pytest.skip("FLOODBOOK_DATA does not name the folder of real study areas")
    return Path(os.environ["FLOODBOOK_DATA"]).absolute()


@pytest.fixture(scope="session")
def make_area():
    """Sample factor arrays and labels (1, 0, and -1 for unknown) on 10 m cells, as notebook 02 samples a study."""
    import xarray as xr

    from floodbook.catalogue import FACTORS, Factor
    from floodbook.grid import Grid
    from floodbook.messages import collected
    from floodbook.sampling.samples import sample_background, tables_with_factors
    from floodbook.sampling.splits import draw_samples, make_splits

    def make(labels, factors=None, described=(), crs="EPSG:32632", size=10, seed=0, sampling=None):
        grid = Grid(CRS.from_user_input(crs), Affine(size, 0, 500_000, 0, -size, 5_000_000), *labels.shape)
        arrays = {"elevation": np.ones(grid.shape)} | (factors or {})
        known = {name: Factor(name, name, direction="falling") for name in arrays} | FACTORS
        known |= {factor.name: factor for factor in described}
        rasters = xr.Dataset(
            {name: grid.raster(values.astype(np.float32), name, known[name].attrs) for name, values in arrays.items()}
        )
        flood = np.where((labels < 0) | np.isnan(arrays["elevation"]), np.nan, labels).astype(np.float32)
        flood = grid.raster(flood, "flooded", {"record": "extent"})
        with collected() as notes:
            settings = {"points": 200, "cells": 2000} | (sampling or {})
            drawn = draw_samples(flood, river_distance=rasters.get("distance_to_river"), seed=seed, **settings)
        points, cells, background = tables_with_factors([*drawn, sample_background(rasters, seed=seed)], rasters)
        predictors = list(factors or arrays)
        return SimpleNamespace(
            grid=grid,
            factors=rasters,
            flood=flood,
            points=points,
            cells=cells,
            background=background,
            splits=make_splits(points, cells, predictors),
            predictors=predictors,
            seed=seed,
            notes=notes,
        )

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
