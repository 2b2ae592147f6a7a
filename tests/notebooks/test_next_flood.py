"""Notebook 12 on a straight valley with three simulated floods, and a town that does not touch its river."""

import geopandas
import numpy as np
import pytest
import rasterio
from affine import Affine
from shapely import box

from floodbook.messages import collected
from floodbook.runs import run_study
from floodbook.workflow.check import check_plan, check_study
from floodbook.workflow.study.loading import load_study

ROWS, COLUMNS = np.mgrid[:90, :101]
ABOVE = 0.2 * np.abs(COLUMNS - 50)
ABOVE[60:80, 60:] = np.minimum(ABOVE[60:80, 60:], 5.5)  # a terrace, of which the area holds only the far end
STUDY = """
dem: dem.tif
area: area.gpkg
water: water.tif
factors: [slope]
rises_m: [1]
return_periods: {10: small.tif, 1000: large.tif}
exposure: {buildings: houses.gpkg}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, crs = tmp_path_factory.mktemp("valley"), "EPSG:32617"
    rasters = {"dem": 100 + ABOVE - 0.01 * ROWS, "small": ABOVE < 1.1, "large": ABOVE < 5.1, "water": ABOVE == 0}
    place = {"crs": crs, "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000), "dtype": "float32"}
    for name, values in rasters.items():
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", 101, 90, 1, **place) as file:
            file.write(np.float32(values), 1)
    parts = [box(500_000, 3_998_500, 503_030, 4_000_000), box(502_700, 3_997_600, 503_030, 3_998_200)]
    geopandas.GeoSeries(parts, crs=crs).to_file(folder / "area.gpkg")
    houses = geopandas.points_from_xy(500_015 + 30 * np.array([52, 62, 78, 99]), [3_999_685] * 4)
    geopandas.GeoSeries(houses, crs=crs).to_file(folder / "houses.gpkg")
    (folder / "study.yml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return run_study(folder, folder / "runs", only=["01", "12"])


def test_the_rarest_flood_is_raised_and_reaches_the_town_by_land_outside_the_area(run, raster):
    depth = raster(run, "maps/depth_rise_1.tif")
    assert depth[25].data == pytest.approx((6.15 - ABOVE[25]).clip(0), abs=0.2)
    assert depth.mask[70, 85] and depth[70, 95] > 0
    assert run.table("rises").set_index("rise_m").buildings.to_dict() == {0: 2, 1: 3}


def test_the_100_year_flood_lies_halfway_and_permanent_water_is_not_flooded_land(run, raster):
    chance = raster(run, "maps/annual_probability.tif")
    assert (chance.mask[:50] == (ABOVE[:50] > 5.1)).all() and chance.max() == np.float32(0.1)
    areas = run.table("return_periods").set_index("years").area_km2
    assert (areas[[10, 100, 1000]] / (50 * 0.03**2)).tolist() == pytest.approx([10, 30, 50], abs=1.5)


def test_the_report_names_the_floods_and_the_limits(run):
    page = " ".join((run.folder / "report.html").read_text(encoding="utf-8").split())
    for words in (
        "rarest flood, of 1000 years",
        "floods of 10 and 1000 years",
        "land of the more frequent floods, so it may differ",
        "defences that fail",
        "<code>small.tif</code> has the SHA-256",
    ):
        assert words in page


@pytest.mark.parametrize(
    ("change", "problem"),
    [("return_periods={10: large.tif, 1000: small.tif}", "smaller of the two"), ("return_periods.50=no.tif", "no.tif")],
)
def test_check_reads_each_flood(folder, change, problem):
    with collected():
        study = load_study(folder, overrides=[change])
        check_plan(study, findings := check_study(study))
    assert len(findings.problems) == 1 and problem in findings.problems[0]
