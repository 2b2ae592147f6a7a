import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.water import patches


@pytest.mark.parametrize("columns", [121, 221], ids=["across the seams", "along a seam"])
def test_patches_give_the_level_of_a_simulated_flood_with_no_step(monkeypatch, columns):
    rows, across = np.indices((330, columns))
    level = 100 - 0.01 * rows + 0.3 * np.sin(rows / 40)
    ground = (
        97 - 0.01 * rows + 0.15 * np.abs(across - columns // 2) + np.random.default_rng(0).normal(0, 0.1, rows.shape)
    )
    grid, wet = Grid(CRS.from_epsg(32632), Affine(30, 0, 500_000, 0, -30, 5_000_000), *rows.shape), ground < level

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
