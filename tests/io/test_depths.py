import geopandas
import numpy as np
import pandas as pd
import pytest
from affine import Affine
from shapely import Point, box

import floodbook as fb
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, collected
from floodbook.workflow import study_depths
from floodbook.workflow.check import check_study
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
ROWS, COLUMNS = np.indices((120, 101))
BED = 150 - 0.01 * ROWS
GROUND = BED + np.abs(COLUMNS - 50) / 8 + np.random.default_rng(0).normal(0, 0.03, ROWS.shape)
"""A simulated valley, which floods 4 m deep."""
DEPTH = np.where(BED + 4 > GROUND, BED + 4 - GROUND, np.nan)
LEVEL = GROUND + DEPTH
AT = np.arange(5, 120, 10), np.array([30, 45, 70, 60, 25, 52] * 2)
FOOT = 0.3048


@pytest.fixture
def dem(grid):
    return Grid(grid.crs, grid.transform, *GROUND.shape).raster(GROUND.astype("float32"))


@pytest.fixture
def read(dem):
    """The depths as an array or None, and the notes."""

    def run(path, like=dem, **settings):
        with collected() as notes:
            depths = fb.read_depths(path, like, **settings)
        return None if depths is None else depths.to_numpy(), " ".join(notes)

    return run


@pytest.fixture
def marks(dem, tmp_path):
    def write(columns, at=AT, **options):
        x, y = Grid.of(dem).centres(*at)
        pd.DataFrame({"x": x, "y": y} | columns).to_csv(tmp_path / "marks.csv", index=False, **options)
        return tmp_path / "marks.csv"

    return write


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (DEPTH, "depths in raster.tif, read in m"),
        (np.nan_to_num(DEPTH / FOOT), "depths in raster.tif, read in ft"),
        (np.nan_to_num(np.ceil(DEPTH * 100), nan=9999).astype("int16"), "depths in raster.tif, read in cm"),
        (LEVEL, "levels in raster.tif, read in m"),
        (LEVEL / FOOT, "levels in raster.tif, read in ft"),
    ],
)
def test_the_dem_shows_a_rasters_quantity_and_unit(read, raster, values, said):
    depths, notes = read(raster(values), flooded={"above": 0})
    np.testing.assert_allclose(depths, DEPTH, atol=0.011)
    assert said in notes


@pytest.mark.parametrize(
    "values",
    [
        np.ceil(DEPTH),
        np.ceil(DEPTH / FOOT),
        np.minimum(DEPTH, 1),
        np.minimum(DEPTH, 1) * 100,
        12 - DEPTH,
        np.sqrt(9.8 * DEPTH),
        LEVEL + 30,
    ],
    ids=["classes", "counts", "probability", "percent", "arrival", "speed", "another datum"],
)
def test_other_rasters_are_left_out_with_a_note(read, raster, values):
    depths, notes = read(raster(values), flooded={"above": 0})
    assert depths is None
    assert "`depth=True`" in notes


def test_plain_records_give_no_depths_and_no_note(read, raster, marks, shapes):
    assert read(raster(np.uint8(DEPTH > 0))) == (None, "")
    assert read(raster(np.ceil(DEPTH)), flooded=[1, 2, 3, 4]) == (None, "")
    assert read(raster(DEPTH), depth=False) == (None, "")
    assert read(marks({"elevation_m": GROUND[AT]})) == (None, "")
    bands = shapes([box(20, 0, 40, 120), box(40, 0, 60, 120)], depth_m=[1.0, 3.0])
    assert read(bands) == (None, "")
    with pytest.raises(FloodbookError, match="only polygons"):
        read(bands, depth="depth_m")


def test_a_rasters_settings_are_obeyed_unless_the_dem_contradicts_them(read, raster):
    sheet = np.where(DEPTH > 0, 20 + ROWS % 7, 0).astype("float32")
    np.testing.assert_allclose(read(raster(sheet), depth=True, units="cm")[0][DEPTH > 0], sheet[DEPTH > 0] / 100, 1e-6)
    assert np.nanmax(read(raster(sheet, units=["cm"]), depth=True)[0]) == pytest.approx(0.26)
    for values, settings, message in [
        (sheet, {"depth": True}, "or in which unit"),
        (sheet, {"depth": "depth"}, "has no columns"),
        (DEPTH / FOOT, {"depth": True, "units": "m"}, "to hold depths in ft"),
        (LEVEL, {"depth": True}, "to hold levels in m"),
        (LEVEL + 30, {"level": True, "units": "m"}, "32.0 m above the DEM.*vertical datum"),
        (DEPTH, {"depth": True, "level": True}, "Keep one"),
        (DEPTH, {"units": "hours"}, "not a unit of length"),
    ]:
        with pytest.raises(FloodbookError, match=message):
            read(raster(values), **settings)
    assert read(raster(DEPTH / FOOT, units=["m"]))[0] is None


def test_only_a_rasters_flooded_land_has_depths(read, raster, dem):
    river = dem.copy(data=COLUMNS == 50)
    depths, _ = read(raster(DEPTH), flooded={"above": 0.5}, water=river)
    np.testing.assert_array_equal(~np.isnan(depths), (DEPTH > 0.5) & ~river)


def test_a_finer_raster_is_averaged_and_a_large_result_is_lazy(raster, dem, monkeypatch):
    monkeypatch.setattr("floodbook.grid.SMALL", 100)
    path = raster(DEPTH.repeat(2, 0).repeat(2, 1), transform=dem.rio.transform() @ Affine.scale(0.5))
    depths = fb.read_depths(path, dem)
    assert depths.chunks
    np.testing.assert_allclose(depths, DEPTH, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"Depth (cm)": DEPTH[AT] * 100}, {}),
        ({"water_depth_ft": DEPTH[AT] / FOOT}, {}),
        ({"flood depth m": DEPTH[AT], "snow depth (m)": 1, "wse": LEVEL[AT] + 1}, {}),
        ({"MaxDepthCm": DEPTH[AT] * 100}, {}),
        ({"depth": DEPTH[AT] / FOOT}, {"units": "ft"}),
        ({"Tiefe": DEPTH[AT]}, {"depth": "tiefe", "units": "m"}),
        ({"wse": LEVEL[AT] / FOOT}, {}),
        ({"Water level (m AOD)": LEVEL[AT]}, {}),
        ({"peak": LEVEL[AT]}, {"level": "peak"}),
        ({"hwm_id": range(12), "elev_ft": LEVEL[AT] / FOOT, "height_above_gnd": DEPTH[AT] / FOOT}, {}),
    ],
)
def test_marks_are_read_as_metres_above_the_ground(read, marks, columns, settings):
    depths, notes = read(marks(columns, sep=";", decimal=","), **settings)
    np.testing.assert_allclose(depths[AT], DEPTH[AT], atol=1e-4)
    assert np.isfinite(depths).sum() == 12
    assert "The water surface uses 12 " in notes


@pytest.mark.parametrize(
    ("columns", "setting", "message"),
    [
        ({"depth": DEPTH[AT]}, {"depth": True}, "does not show its unit"),
        ({"depth_m": DEPTH[AT] * 100}, {"depth": "depth_m"}, "above the DEM. Check `units`"),
        ({"depth_m": ["knee", "waist"] * 6}, {"depth": True}, "holds 'knee'"),
        ({"depth_m": DEPTH[AT], "max_depth_m": DEPTH[AT] + 1}, {"depth": True}, "Several columns"),
        ({"depth_2019_m": DEPTH[AT]}, {"depth": True}, "If depth_2019_m holds"),
        ({"wse_m": LEVEL[AT] - 30}, {"level": True}, "under the DEM.*vertical datum"),
        ({"wse_m": LEVEL[AT] + 8}, {"level": True}, "above the DEM.*vertical datum"),
        ({"water_level_m": DEPTH[AT]}, {"level": True}, "set `depth='water_level_m'`"),
    ],
)
def test_doubtful_columns_are_left_out_or_if_stated_refused(read, marks, columns, setting, message):
    depths, notes = read(marks(columns))
    assert depths is None
    assert message.split(".*")[0] in notes
    with pytest.raises(FloodbookError, match=message):
        read(marks(columns), **setting)


def test_by_the_sea_levels_may_be_depths_or_feet(read, marks, dem):
    low = dem - 149
    for heading, message in ("water_level_m", "may hold levels"), ("wse", "does not show its unit"):
        depths, notes = read(marks({heading: np.full(12, 8.0)}), low)
        assert depths is None
        assert message in notes
    depths, _ = read(marks({"water_level_m": LEVEL[AT] - 149}), low, level=True)
    np.testing.assert_allclose(depths[AT], DEPTH[AT], atol=1e-4)
    with pytest.raises(FloodbookError, match="headed cm, but `units` says m"):
        read(marks({"depth_cm": DEPTH[AT]}), units="m")


def test_which_points_count(read, marks, dem):
    at = np.array([10, 10, 20, 30, 40, 50, 60, 70, 80, 90, 130]), np.array([40] * 9 + [50, 40])
    values = [1.0, 1.5, 0, None, -9999, -1, 45, 2, 0.5, 3, 1]
    flooded = ["yes"] * 7 + ["no"] + ["yes"] * 3
    depths, notes = read(marks({"depth_m": values, "flooded": flooded}, at), water=dem.copy(data=COLUMNS == 50))
    assert {tuple(cell): depths[tuple(cell)] for cell in np.argwhere(depths == depths)} == {
        (10, 40): 1.5,
        (80, 40): 0.5,
    }
    assert "leaves out 1 too far from the ground" in notes


def test_a_level_may_lie_a_little_under_the_dem(read, marks):
    depths, _ = read(marks({"wse_m": np.append(GROUND[AT][0] - 0.3, LEVEL[AT][1:])}))
    assert depths[AT][0] == pytest.approx(-0.3, abs=1e-4)


@pytest.mark.parametrize(("heading", "settings"), [("storm", {"event": "storm"}), ("eventName", {})])
def test_the_marks_of_a_lower_flood_are_left_out(read, marks, heading, settings):
    is_lower = np.arange(12) % 3 > 0
    path = marks({"wse_m": LEVEL[AT] - 0.7 * is_lower, heading: np.where(is_lower, "Ida", "Lee")})
    depths, notes = read(path, **settings)
    np.testing.assert_allclose(depths[AT], np.where(is_lower, np.nan, DEPTH[AT]), atol=1e-4)
    assert "leaves out 8 of lower floods" in notes


def test_marks_beside_an_outline_in_one_file(read, shapes):
    depths, _ = read(shapes([box(20, 0, 80, 120), Point(40.5, 10.5)], depth_m=[2.0, 1.25]))
    assert depths[10, 40] == 1.25
    assert np.isfinite(depths).sum() == 1


def test_a_dozen_marks_make_the_depth_from_points_far_better(dem):
    """Only deep flooding is reported, so the points alone put the surface too low."""
    cells = np.random.default_rng(0).permutation(np.argwhere(DEPTH > 1.5))[:40].T
    measured = np.where(np.arange(40) < 12, DEPTH[*cells], np.nan)
    points = geopandas.GeoDataFrame(
        {"depth_m": measured}, geometry=geopandas.points_from_xy(*Grid.of(dem).centres(*cells)), crs=dem.rio.crs
    )
    flood = fb.read_inventory(points, dem)
    without, marked = (
        np.sqrt(np.nanmean((fb.water_surface(dem, flood, depths=depths).recorded_depth.to_numpy() - DEPTH) ** 2))
        for depths in (None, fb.read_depths(points, dem))
    )
    assert marked < 0.25
    assert without > 1


def test_muncys_untagged_depths_are_in_feet(shared_data):
    if not (shared_data / "muncy").is_dir():
        pytest.skip("FLOODBOOK_DATA lacks muncy")
    study = load_study("muncy")
    depths = study_depths(study, fb.read_dem(study.dem, cell_size=30))
    assert "read in ft" in depths.origin
    assert float(depths.mean()) == pytest.approx(4.8, abs=0.2)


def test_a_study_reads_the_depths_of_any_inventory_and_check_reports_them(raster, marks, dem):
    study = Study(dem=raster(GROUND), inventory={"path": marks({"depth": DEPTH[AT]}), "crs": 32632})
    assert study_depths(study, dem) is None
    assert study_depths(Study(dem=study.dem), dem) is None
    findings = check_study(study)
    assert not findings.problems
    assert "as in `units: m`. To use none, set `depth: false`." in " ".join(findings.notes)
    stated = study.inventory.model_copy(update={"units": "m"})
    np.testing.assert_allclose(study_depths(study, dem, stated).to_numpy()[AT], DEPTH[AT], atol=1e-5)
    (problem,) = check_study(Study(dem=study.dem, inventory=stated.model_copy(update={"level": "depth"}))).problems
    assert "under the DEM" in problem
