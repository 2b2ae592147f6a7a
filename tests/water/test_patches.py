import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.water import patches

PLACE = CRS.from_epsg(32632), Affine(30, 0, 500_000, 0, -30, 5_000_000)


@pytest.mark.parametrize("columns", [121, 221], ids=["across the seams", "along a seam"])
def test_patches_give_the_level_of_a_simulated_flood_with_no_step(monkeypatch, columns):
    rows, across = np.indices((330, columns))
    level = 100 - 0.01 * rows + 0.3 * np.sin(rows / 40)
    ground = (
        97 - 0.01 * rows + 0.15 * np.abs(across - columns // 2) + np.random.default_rng(0).normal(0, 0.1, rows.shape)
    )
    grid, wet = Grid(*PLACE, *rows.shape), ground < level

    def fitted():
        return fb.water_surface(grid.raster(np.float32(ground)), grid.raster(np.float32(wet)), valley_cells=1)

    whole = fitted()
    monkeypatch.setattr(patches, "PATCH", 125)
    monkeypatch.setattr(patches, "OVERLAP", 30)
    patched = fitted()
    gaps = (patched.water_level - whole.water_level).to_numpy()
    assert 0 < np.abs(gaps[wet]).max() < 0.03
    assert np.abs(patched.water_level.to_numpy() - level)[wet].mean() < 0.15
    assert patched.attrs == pytest.approx(whole.attrs, abs=0.02)


def test_depths_measured_in_one_patch_correct_the_outline_in_all(monkeypatch):
    monkeypatch.setattr(patches, "PATCH", 100)
    monkeypatch.setattr(patches, "OVERLAP", 20)
    rows, across = np.indices((400, 81))
    level = 100 - 0.01 * rows
    ground, grid = np.float32(level - 4 + 0.15 * np.abs(across - 40)), Grid(*PLACE, *rows.shape)
    marks = np.where((rows < 70) & (np.abs(across - 40) == 9), level - ground, np.nan)
    dem, flood, depths = (grid.raster(np.float32(own)) for own in (ground, ground < level - 1, marks))
    surface = fb.water_surface(dem, flood, depths=depths, valley_cells=1)
    assert surface.water_level[300:380, 40].to_numpy() == pytest.approx(level[300:380, 40], abs=0.1)


def test_a_patch_with_no_shore_takes_the_level_of_those_around_it(monkeypatch):
    monkeypatch.setattr(patches, "PATCH", 50)
    monkeypatch.setattr(patches, "OVERLAP", 8)
    ground = np.float32(90 + np.hypot(*(np.indices((250, 250)) - 125)) / 10)
    dem, flood = (Grid(*PLACE, 250, 250).raster(np.float32(own)) for own in (ground, ground < 101))
    surface = fb.water_surface(dem, flood, valley_cells=1)
    assert np.abs(surface.water_level.to_numpy()[ground < 101] - 101).max() < 0.3
