import shutil
import subprocess

import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

from floodbook.factors.slopes import Patch


def whole(dem, cell_size=30):
    return Patch(np.float32(dem), Window(0, 0, dem.shape[1], dem.shape[0]), cell_size)


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="gdaldem is not installed")
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("slope", 1e-3), ("aspect", 0.2), ("hillshade", 0.51), ("roughness", 1e-4), ("tri", 1e-4), ("tpi", 1e-4)],
)
def test_agrees_with_gdaldem(files, hills, name, tolerance):
    hills[20:24, 30:40] = hills[:5, 60:70] = np.nan
    horn, result = name in ("slope", "aspect", "hillshade"), files.folder / "gdal.tif"
    options = ["-compute_edges"] if horn else ["-alg", "Wilson"] if name == "tri" else []
    subprocess.run(["gdaldem", name, "-q", files.raster("dem", hills), result, *options], check=True)
    with rasterio.open(result) as file:
        theirs = file.read(1, masked=True)
    assert theirs.count() > 0.9 * hills.size
    assert np.abs(getattr(whole(hills), name)() - theirs).max() < tolerance


def test_a_plane_has_no_curvature_even_beside_nodata():
    row, column = np.indices((12, 12))
    dem = 3.0 * column + 0 * row
    assert whole(dem).slope()[1:-1] == pytest.approx(5.7106, abs=1e-3)
    assert whole(dem).aspect() == pytest.approx(270)
    dem += 2 * row
    dem[4:6, 4:7] = np.nan
    for name in "curvature", "plan_curvature", "profile_curvature", "tpi":
        assert getattr(whole(dem), name)()[~np.isnan(dem)] == pytest.approx(0, abs=1e-6)
    assert (whole(np.zeros((3, 3))).aspect() == -1).all()


def test_curvatures_of_a_quadric_are_its_second_derivatives():
    y, x = np.mgrid[4:-5:-1, -4:5] * 10.0
    patch = whole(0.3 * x + 0.4 * y - 0.001 * x**2 - 0.003 * y**2 + 0.002 * x * y, 10)
    hessian, down, across = np.array([[-0.002, 0.002], [0.002, -0.006]]), np.array([0.6, 0.8]), np.array([0.8, -0.6])
    assert patch.curvature()[4, 4] == pytest.approx(-100 * np.trace(hessian), rel=1e-4)
    assert patch.profile_curvature()[4, 4] == pytest.approx(-100 * down @ hessian @ down, rel=1e-4)
    assert patch.plan_curvature()[4, 4] == pytest.approx(-100 * across @ hessian @ across, rel=1e-4)
