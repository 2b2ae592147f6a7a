import numpy as np
import pytest
from shapely import box

from floodbook.io import layers as layer_readers
from floodbook.workflow import check
from floodbook.workflow.check import check_plan, check_study
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study


@pytest.mark.parametrize("most_cells", [500, 5000])
def test_every_problem_is_listed_at_once(raster, shapes, text, hill, tmp_path, monkeypatch, most_cells):
    monkeypatch.setattr(check, "MOST_CELLS", most_cells)
    study = Study(
        dem=raster(hill),
        inventory={"path": shapes([box(0, 0, 5, 5)]), "mapped": raster(hill)},
        roads=tmp_path / "absent.shp",
        land_cover=raster(hill, "cover.tif", crs=None),
        layers={"ndvi": raster(hill[:20] / 400, "ndvi.tif")},
        stations={"path": text("lon,lat\n9,45\n"), "fields": ["rain"]},
    )
    findings = check_study(study)
    assert [problem.split(":")[0] for problem in findings.problems] == ["roads", "land_cover", "stations"]
    rows = findings.layers.set_index("setting")
    assert rows.loc["layers.ndvi", ["crs", "cell size", "coverage"]].tolist() == ["EPSG:32632", "10 m", "50.0%"]
    assert "25 flooded cells, 1,975 dry cells" in rows.contents["inventory"]
    assert findings.notes == ["ndvi.tif has no values for 50.0% of the study area."]


def test_other_files_are_checked_without_a_dem(raster, tmp_path):
    findings = check_study(Study(dem=tmp_path / "absent.tif", soil=raster(np.ones((3, 3)), crs=None)))
    assert findings.grid is None and len(findings.problems) == 2


@pytest.mark.parametrize(
    ("name", "flooded"), [("york", "12,636"), ("muncy", "525,266"), ("selinsgrove", "37,723"), ("gardiner", "5,172")]
)
def test_shipped_studies(shared_data, name, flooded):
    if not (shared_data / name).is_dir():
        pytest.skip(f"FLOODBOOK_DATA lacks {name}")
    findings = check_study(load_study(name))
    assert not findings.problems and f"extent: {flooded} flooded" in findings.layers.contents[1]


def test_fema_polygons_need_where(shared_data):
    folder = shared_data / "gardiner"
    (problem,) = check_study(Study(dem=folder / "Gardiner_DEM.tif", inventory=folder / "S_FLD_HAZ_AR.shp")).problems
    assert "FLD_ZONE holds AE, A, X" in problem and "`where`" in problem


def test_red_river(shared_data):
    archive = shared_data / "red-river/Raw_Data.zip"
    assert "Raw_Data/DEM_cut_rs.tif, Raw_Data/Red_River_rc.tif" in check_study(Study(dem=archive)).problems[0]
    points = {"path": archive.with_name("Red_River_Flood_Samples.csv"), "field": "Flood_Binary"}
    for inventory, counts in ((archive / "Raw_Data/Red_River_rc.tif", "177,120"), (points, "2,000")):
        findings = check_study(Study(dem=archive / "Raw_Data/DEM_cut_rs.tif", inventory=inventory))
        assert f"{counts} flooded" in findings.layers.contents[1]


def test_trivandrum(shared_data):
    folder = shared_data / "trivandrum"
    dem, layers = {"path": folder / "dem.tif"}, {"rainfall": folder / "rainfall.tif"}
    assert "dem.nodata: 0" in check_study(Study(dem=dem)).problems[0]
    for settings in ({"dem": dem | {"nodata": 0}}, {"dem": dem, "area": folder / "boundary.shp"}):
        findings = check_study(Study(layers=layers, **settings))
        assert not findings.problems and findings.layers.coverage.iloc[-1] == "100.0%"


def test_a_holdout_raster_covers_what_a_run_holds_out(raster, hill):
    holdout = raster(np.uint8(hill < 162.5), "holdout.tif")
    layers = check_study(Study(dem=raster(hill), evaluation={"holdout": holdout})).layers.set_index("setting")
    assert layers.loc["evaluation.holdout", "coverage"] == "25.0%"


def problems(study):
    findings = check_study(study)
    check_plan(study, findings)
    return findings.problems


@pytest.fixture
def dale(raster):
    """A DEM whose river runs south along column 25."""
    rows, columns = np.indices((40, 50))
    return raster(np.float32(100 + np.abs(columns - 25) - rows / 10), "dem.tif")


@pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
@pytest.mark.parametrize("most_cells", [500, 5000])
def test_a_sound_study_has_each_layer_read_once(dale, raster, hill, monkeypatch, most_cells):
    opened, open_layer = [], layer_readers.open_layer
    monkeypatch.setattr(layer_readers, "open_layer", lambda *given: opened.append(given[0]) or open_layer(*given))
    monkeypatch.setattr(check, "MOST_CELLS", most_cells)
    study = Study(
        dem=dale,
        land_cover={"path": raster(np.full(hill.shape, 41, np.uint8), "cover.tif"), "legend": "nlcd"},
        layers={"storm": raster(hill, "storm.tif")},
        storm_mm="storm",
        outlet={"x": 500_255, "y": 4_999_650},
        factors=["slope", "forest_cover", "effective_precipitation"],
        models={"logistic": {}},
    )
    assert problems(study) == []
    assert sorted(source.path for source in opened) == [study.land_cover.path, study.layers["storm"].path]


@pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
def test_every_problem_of_the_factors_is_listed_once(dale, raster, text):
    ones = np.ones((40, 50), np.float32)
    stations = text("x,y,temperature\n500100,4999950,281\n500400,4999950,283\n", "stations.csv")
    found = problems(
        Study(
            dem=dale,
            land_cover=raster(np.uint8(7 * ones), "cover.tif"),
            curve_numbers=text("code,A,B,C,D\n1,30,55,70,77\n"),
            layers={"storm": raster(ones / 10, "storm.tif")},
            storm_mm="storm",
            stations={"path": stations, "crs": 32632, "fields": ["temperature"]},
            roads=raster(np.uint8(0 * ones), "roads.tif"),
            precomputed={"upslope_area": raster(ones * 50, "cells.tif")},
            outlet={"x": 0, "y": 0},
            factors=["effective_precipitation", "temperature", "distance_to_road"],
            models={"logistic": {}},
        )
    )
    said = ["off the DEM", "`unit: m`", "land-cover codes 7", "283", "roads.tif", "cells or m2"]
    assert sorted(sum(part in problem for problem in found) for part in said) == [1] * len(found) == [1] * len(said)
