import numpy as np
import pandas as pd
import pytest
import shapely

import floodbook as fb
from floodbook.factors.cover import effective_precipitation
from floodbook.messages import FloodbookError, FloodbookWarning

pytestmark = pytest.mark.filterwarnings("ignore:There is no `soil_group`")


def halves(files, west, east, **settings):
    codes = np.where(np.indices((80, 61))[1] < 30, west, east).astype(np.int16)
    return {"path": files.raster("cover", codes), **settings}


def test_effective_precipitation_has_the_published_values():
    runoff = effective_precipitation(np.array([100.0, 10, 40, 0]), np.array([80.0, 60, 100, 100]))
    assert runoff == pytest.approx([50.54, 0, 40, 0], abs=0.005)


@pytest.mark.parametrize(
    ("legend", "woods", "town"), [("nlcd", 41, 24), ("worldcover", 10, 50), ("corine", 311, 111), ("corine", 23, 1)]
)
def test_built_in_legends(files, legend, woods, town):
    study = files.study(land_cover=halves(files, woods, town, legend=legend), storm_mm=100)
    with pytest.warns(FloodbookWarning, match="group C"):
        assert files.read(study, "curve_number")[0, [0, -1]].tolist() == [73, 94]
    assert files.read(study, "effective_precipitation")[0, 0] == pytest.approx(37.65, abs=0.01)
    assert files.read(study, "forest_cover")[0, [0, 29, -1]] == pytest.approx([100, 600 / 11, 0])
    assert files.read(study, "impervious_cover")[40, [0, -1]].tolist() == [0, 85]
    factor = files.describe(study, "land_cover")
    assert set(factor.labels) == {woods, town}
    assert factor.scores[town] > factor.scores[woods]


@pytest.mark.parametrize("code", [49, 50, 990, 995])
def test_corines_unclassified_land_is_missing(files, code):
    study = files.study(land_cover=halves(files, 311, code, legend="corine"))
    assert np.isnan(files.read(study, "land_cover")[:, 30:]).all()


def test_curve_numbers_as_a_spreadsheet_writes_them(files):
    path = files.folder / "numbers.csv"
    path.write_text("code;A;B;C;D\n011;60;70;77,5;80\n12.0;1;2;3;4\n")
    study = files.study(land_cover=halves(files, 11, 12), curve_numbers=path)
    assert files.read(study, "curve_number")[0, [0, -1]].tolist() == [77.5, 3]
    path.write_text("code,A,B,C,D\n11,0.6,0.7,0.77,0.8\n12,0.3,0.5,0.7,0.8\n")
    with pytest.raises(FloodbookError, match="fractions"):
        files.read(files.study(land_cover=halves(files, 11, 12), curve_numbers=path), "curve_number")


def test_unclassified_cover_is_missing(files):
    study = files.study(land_cover=halves(files, 41, 0, legend="nlcd"))
    assert np.isnan(files.read(study, "land_cover")[:, 30:]).all()
    assert files.read(study, "forest_cover")[5, 29] == 100


def test_soil_groups_by_letter_with_a_dual_group_and_a_gap(files):
    strips = [shapely.box(-1, top - 0.5, 70, top + 19.5) for top in (0, 20, 40)]
    soils = {"path": files.shapes("soil", strips, group=["B", "a/d", "A"]), "field": "group"}
    storm = {"path": files.raster("storm", np.full((80, 61), 100, np.float32)), "kind": "continuous"}
    cover = halves(files, 82, 82, legend="nlcd")
    study = files.study(land_cover=cover, soil_group=soils, layers={"storm": storm}, storm_mm="storm")
    np.testing.assert_array_equal(files.read(study, "soil_group")[10::20, 0], [2, 4, 1, np.nan])
    assert files.read(study, "curve_number")[10::20, 0].tolist() == [78, 89, 67, 85]
    assert files.read(study, "effective_precipitation")[10, 0] == pytest.approx(46.66, abs=0.01)
    assert files.describe(study, "soil_group").scores == {1: 1, 2: 2, 3: 3, 4: 4}


def test_the_users_table_by_code_or_name(files):
    table = pd.DataFrame({"Code": ["1", "2", "Bog"], "A": 1, "B": 2, "C": [55, 66, 77], "D": 4})
    path = files.table("numbers", table)
    study = files.study(land_cover=halves(files, 1, 2), curve_numbers=path)
    assert files.read(study, "curve_number")[0, [0, -1]].tolist() == [55, 66]
    bog = {"path": files.shapes("bog", [shapely.box(-1, -1, 70, 90)], use=["bog"]), "field": "use"}
    assert (files.read(files.study(land_cover=bog, curve_numbers=path), "curve_number") == 77).all()


def test_unknown_codes_and_faulty_tables_are_refused(files):
    table = pd.DataFrame({"code": [1, 2], "A": 50, "B": 60, "C": 70, "D": 80})
    for settings, name, message in [
        ({"land_cover": halves(files, 7, 8, legend="nlcd")}, "curve_number", "7, 8"),
        ({"land_cover": halves(files, 7, 8), "curve_numbers": files.table("a", table)}, "curve_number", "7, 8"),
        ({"land_cover": halves(files, 7, 8), "curve_numbers": files.table("b", table * 2)}, "curve_number", "100"),
        ({"soil_group": halves(files, 7, 8)}, "soil_group", "7, 8"),
    ]:
        with pytest.raises(FloodbookError, match=message):
            files.read(files.study(**settings), name)


def test_the_tables_columns_may_have_other_names(files):
    path = files.table("a", pd.DataFrame({"Klasse": [7, 8], "a": 50, "b": 60, "c": [70, 75], "d": 80}))
    settings = {"land_cover": halves(files, 7, 8), "curve_numbers": {"path": path, "columns": {"code": "Klasse"}}}
    with pytest.warns(FloodbookWarning, match="group C"):
        assert set(np.unique(files.read(files.study(**settings), "curve_number"))) == {70, 75}


def test_cover_factors_need_no_study(files):
    dem, path = files.grid().raster(files.valley()), files.raster("cover", np.full((80, 61), 41, np.uint8))
    names = ["forest_cover", "curve_number", "effective_precipitation"]
    factors = fb.cover_factors(path, dem.where(dem < 150), names, legend="nlcd", storm_mm=100)
    assert factors.to_array().values[:, 0, 30] == pytest.approx([100, 73, 37.65], abs=0.01)
    assert factors.to_array()[:, 0, 0].isnull().all()
    with pytest.raises(FloodbookError, match="needs `legend` or `curve_numbers`"):
        fb.cover_factors(path, dem)
    with pytest.raises(FloodbookError, match=r"`storm_mm` is 0\.1"):
        fb.cover_factors(path, dem, names, legend="nlcd", storm_mm=0.1)


@pytest.mark.parametrize(("depth", "unit"), [(-9999, "mm"), (1e20, "mm"), (4, "in")])
def test_a_raster_that_is_no_storm_in_millimetres_is_refused(files, depth, unit):
    storm = files.grid().raster(np.full((80, 61), depth, np.float32), attrs={"units": unit})
    with pytest.raises(FloodbookError, match="`storm_mm` runs from"):
        fb.cover_factors(halves(files, 41, 41)["path"], storm, "effective_precipitation", legend="nlcd", storm_mm=storm)


def test_a_stations_storm_in_inches_runs_off_as_in_millimetres(files):
    x, y = files.place(np.array([5, 50, 30]), np.array([5, 10, 70]))
    path = files.table("sites", pd.DataFrame({"x": x, "y": y, "storm (in)": 100 / 25.4}))
    stations = {"path": path, "crs": files.crs, "fields": ["storm"]}
    study = files.study(land_cover=halves(files, 41, 41, legend="nlcd"), stations=stations, storm_mm="storm")
    assert files.read(study, "effective_precipitation") == pytest.approx(37.65, abs=0.01)
