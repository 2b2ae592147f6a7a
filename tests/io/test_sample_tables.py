import json
import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
from pyproj import Geod, Transformer

import floodbook as fb
from floodbook.catalogue import describe
from floodbook.messages import FloodbookError, collected

ROWS, UTM = 120, "EPSG:32632"
FACTORS = ["Slope", "elev", "dist_m"]


@pytest.fixture
def table():
    """Points on `grid`, sorted by label. Whole-metre distances all differ."""
    random = np.random.default_rng(0)
    cells = random.choice(2000, ROWS, replace=False)
    return pd.DataFrame(
        {
            "x": 500_005.0 + 10 * (cells % 50),
            "y": 4_999_995.0 - 10 * (cells // 50),
            "Flood": np.repeat([1, 0], ROWS // 2),
            "Slope": random.uniform(0, 30, ROWS).round(4),
            "elev": random.integers(100, 140, ROWS),
            "dist_m": random.choice(20_000, ROWS, replace=False),
        }
    )


@pytest.fixture
def read(tmp_path):
    """Save a table as CSV and read it. What was said is in `read.notes`."""

    def save_and_read(table, saving=None, **settings):
        path = tmp_path / "samples.csv"
        table.to_csv(path, **{"index": False} | (saving or {}))
        with collected() as notes:
            samples = fb.read_samples(path, **settings)
        save_and_read.notes = " ".join(notes)
        return samples

    return save_and_read


def in_degrees(table):
    return Transformer.from_crs(UTM, 4326, always_xy=True).transform(table.x, table.y)


def assert_same(samples, table, columns=("x", "y", "flooded", *FACTORS)):
    assert list(samples) == list(columns)
    expected = table.rename(columns={"Flood": "flooded"})[list(columns)]
    np.testing.assert_allclose(samples.to_numpy(float), expected.to_numpy(float), rtol=1e-7, atol=1e-3)


def test_a_plain_table_has_the_form_of_samples(read, table):
    samples = read(table)
    assert_same(samples, table)
    assert samples.dtypes.astype(str).tolist() == ["float64", "float64", "int64", *["float32"] * 3]
    assert samples.attrs["rows"] == tuple(range(2, ROWS + 2))
    assert (samples.attrs["crs"], samples.attrs["record"]) == (None, "points")
    assert "taken as metres" in read.notes
    assert pd.concat([samples[:5], samples[5:]]).attrs["rows"] is not None


def test_red_river_needs_no_setting(shared_data):
    with collected():
        samples = fb.read_samples(shared_data / "red-river" / "Red_River_Flood_Samples.csv")
    assert samples.shape == (4000, 11)
    assert (samples.attrs["ignored"], samples.attrs["crs"]) == ({"FID": "an identifier"}, "EPSG:32614")
    assert list(samples.select_dtypes("category")) == ["Soil_types", "Land_use_2"]
    assert samples.isna().sum().sum() == 6


@pytest.mark.parametrize("form", ["qgis", "arcgis", "earth engine", "pandas", "r", "excel"])
def test_tables_as_programs_save_them(read, table, grid, form):
    table.loc[3, "Slope"] = np.nan
    (east, north), count, bare = in_degrees(table), np.arange(ROWS), table.drop(columns=["x", "y"])
    points = [json.dumps({"type": "Point", "coordinates": place}) for place in zip(east, north, strict=True)]
    saved, saving = {
        "qgis": (bare.assign(fid=count, WKT=geopandas.points_from_xy(table.x, table.y)), {"na_rep": "NULL"}),
        "arcgis": (bare.assign(OBJECTID=count, CID=count % 3, POINT_X=east, POINT_Y=north), {"na_rep": "<Null>"}),
        "earth engine": (
            bare.assign(**{"system:index": [f"1_{n}" for n in count], "random": east % 1e-4, ".geo": points}),
            {},
        ),
        "pandas": (table, {"index": True}),
        "r": (table.assign(X=count + 1), {"na_rep": "NA", "quoting": 2}),
        "excel": (table.assign(Flood=np.where(table.Flood, "Flood", "Non-flood")), {"sep": ";", "decimal": ","}),
    }[form]
    samples = read(saved, saving, like=grid)
    assert_same(samples, table)
    assert all(name in read.notes for name in samples.attrs["ignored"])
    assert bool(samples.attrs["ignored"]) == (form != "excel")


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "xlsx"])
def test_point_files_and_workbooks(table, tmp_path, suffix):
    path, points = tmp_path / f"samples.{suffix}", geopandas.points_from_xy(table.x, table.y, crs=UTM)
    table = table.assign(visit=pd.date_range("2020-01-01", periods=ROWS).date)
    if suffix == "xlsx":
        table.to_excel(path, startrow=2)
    else:
        geopandas.GeoDataFrame(table.astype({"visit": str}), geometry=points).to_crs(3857).to_file(path)
    with collected():
        samples = fb.read_samples(path)
    assert_same(samples, table)
    assert samples.attrs["ignored"]["visit"] == "a date"


def test_earth_engine_without_geometries_has_no_places(read, table):
    empty = '{"geodesic":false,"type":"MultiPoint","coordinates":[]}'
    assert_same(read(table.drop(columns=["x", "y"]).assign(**{".geo": empty})), table, ["flooded", *FACTORS])


@pytest.mark.parametrize(("west", "south", "span"), [(10, 60, 0.5), (179.8, -17, 0.4), (-10, 40, 20)])
def test_degrees_become_true_metres(read, table, west, south, span):
    east, north = np.random.default_rng(1).uniform(0, span, (2, ROWS)) + np.array([[west], [south]])
    east = (east + 180) % 360 - 180
    samples = read(table.assign(x=east, y=north))
    true = Geod(ellps="WGS84").inv(east[1:], north[1:], east[:-1], north[:-1])[2]
    np.testing.assert_allclose(np.hypot(np.diff(samples.x), np.diff(samples.y)), true, rtol=0.01)


def test_exchanged_coordinates_are_refused(read, table, grid):
    east, north = in_degrees(table)
    with pytest.raises(FloodbookError, match="exchanged"):
        read(table.assign(x=north, y=east), like=grid)
    with pytest.raises(FloodbookError, match="exchanged"):
        read(table.assign(x=north, y=east + 100))


def test_coordinates_are_never_factors(read, table):
    east, north = in_degrees(table)
    others = {"Long_deg": east, "breite": north, "col": table.x // 10, "j": (5e6 - table.y) // 10}
    assert read(table.assign(**others)).attrs["ignored"] == dict.fromkeys(others, "a coordinate")
    assert list(read(table.drop(columns="x"))) == ["flooded", *FACTORS]
    assert_same(read(table.rename(columns={"x": "X_UTM32", "y": "Y_UTM32"})), table)
    unnamed = table.rename(columns={"x": "oost", "y": "noord"})
    with pytest.raises(FloodbookError, match=r"oost and noord .* look like coordinates"):
        read(unnamed)
    assert_same(read(unnamed, columns={"x": "oost", "y": "noord"}), table)


def test_factors_that_are_only_named_like_coordinates_stay(read, table):
    more = {"North": table.elev % 2, "East": table.dist_m % 2, "X1": table.Slope, "X2": table.elev}
    samples = read(table.drop(columns=["x", "y"]).assign(**more).rename(columns={"Flood": "y"}))
    assert list(samples) == ["flooded", *FACTORS, *more]


def test_counters_are_caught_under_any_name(read, table):
    random, count = np.random.default_rng(2), np.arange(ROWS)
    counters = {
        "a1": random.permutation(count),
        "a2": random.choice(4 * ROWS, ROWS, replace=False) + 7000,  # rows were deleted
        "a3": count % (ROWS // 2),  # two files were joined
        "a4": np.sort(random.choice(10**6, ROWS, replace=False)),
        "a5": 10 * random.permutation(count),
        "a6": [f"P{number}" for number in count],
    }
    samples = read(table.assign(**counters))
    assert samples.attrs["ignored"] == dict.fromkeys(counters, "an identifier")
    assert list(read(table.assign(**counters), keep="A1"))[3:] == [*FACTORS, "a1"]


def test_measurements_are_not_taken_for_counters(read, table):
    random = np.random.default_rng(3)
    spans = np.geomspace(30, 1e6, 40)
    columns = {f"b{number}": random.gamma(2, span / 6, ROWS).round() for number, span in enumerate(spans)}
    assert not read(table.assign(**columns)).attrs["ignored"]


def test_what_gives_the_label_away_is_left_out(read, table):
    leaks = {
        "layer_2": np.where(table.Flood, "wet_points", "random_points"),
        "inverse": 1 - table.Flood,
        "h": table.Flood * (table.Slope + 1),
        "w": table.Slope.where(table.Flood == 1),
        "Flood depth (m)": table.Slope,
        "part": np.resize(["train", "test", "train"], ROWS),
        "is_train": np.resize([0, 1], ROWS),
        "same": 4,
        "nothing": np.nan,
    }
    samples = read(table.assign(**leaks, soil_depth=table.elev % 7, floodplain=table.elev % 2))
    assert list(samples.attrs["ignored"]) == list(leaks)
    assert read.notes.count("not used as factors") == 1


def test_a_label_that_is_not_plain_is_refused(read, table):
    with pytest.raises(FloodbookError, match="urban holds 0, 1"):
        read(table.rename(columns={"Flood": "urban"}))
    with pytest.raises(FloodbookError, match="non_flood holds 0, 1"):
        read(table.rename(columns={"Flood": "non_flood"}))
    with pytest.raises(FloodbookError, match="Flood holds 0, 1; Flood_2011 holds"):
        read(table.assign(Flood_2011=table.elev % 2))
    with pytest.raises(FloodbookError, match="Flood holds 1, 2"):
        read(table.assign(Flood=2 - table.Flood))
    assert_same(read(table.assign(Flood=2 - table.Flood), flooded=1, dry=2), table)
    assert_same(read(table.assign(Flood=table.Flood * table.Slope), label="flood", flooded={"above": 0}), table)
    with pytest.raises(FloodbookError, match="60 flooded and 0 dry"):
        read(table[:60])


@pytest.mark.parametrize("setting", ["label", "classes", "ignore", "keep"])
def test_a_misspelt_column_gets_the_nearest(read, table, setting):
    with pytest.raises(FloodbookError, match=f"`{setting}` names 'Slpe'.*Did you mean 'Slope'"):
        read(table, **{setting: "Slpe"})


def test_classes_and_gaps(read, table):
    codes = np.resize([11, 41, 82], ROWS)
    table = table.assign(LULC=codes, unit=codes, rock=np.resize(["Shale", "granite", "shale. ", "NA"], ROWS))
    table.loc[:4, "LULC"] = [-9999, -32768, 255, 11, 41]
    table.loc[:3, "Slope"] = [-9999, -3.4028235e38, np.inf, -32768]
    samples = read(table)
    assert samples.LULC.cat.categories.tolist() == [11, 41, 82]
    assert (samples.LULC.isna().sum(), samples.Slope.isna().sum()) == (3, 4)
    assert describe(samples)["rock"].labels == {1: "granite", 2: "Shale"}
    assert samples.rock[:4].astype(float).fillna(0).tolist() == [2, 1, 2, 0]
    assert samples.unit.dtype == "float32"
    assert "of LULC are taken as class codes" in read.notes
    assert "of unit are taken as amounts" in read.notes
    assert list(read(table, classes="unit", keep="lulc").select_dtypes("category")) == ["unit", "rock"]
    with pytest.raises(FloodbookError, match="not whole codes"):
        read(table, classes="Slope")


def test_a_slip_among_numbers_is_refused_with_its_row(read, table):
    table = table.astype({"Slope": object})
    table.loc[5, "Slope"] = "1.2x"
    with pytest.raises(FloodbookError, match="row 7, the column Slope"):
        read(table)
    with pytest.raises(FloodbookError, match="row 2, the column Slope"):
        read(table.assign(Slope=[f"{value}%" for value in table.dist_m]))


def test_descriptions_claim_only_what_the_table_shows(read, table):
    more = {
        "Elevation (ft)": table.Slope,
        "twi": table.elev % 5 + 1,
        "aspect1": table.Slope * 12,
        "rain/yr": table.Slope,
    }
    facts = describe(read(table.assign(**more, Factor=table.Slope, slope=table.Slope)))
    assert (facts["Slope"].unit, facts["Slope"].direction, facts["slope_"].label) == ("", "falling", "slope")
    assert (facts["Elevation (ft)"].unit, facts["twi"].direction, facts["aspect1"].kind) == ("ft", None, "circular")
    assert (facts["rain_yr"].label, facts["Factor_"].label) == ("rain/yr", "Factor")


def test_no_place_is_kept_twice(read, table):
    table = table.assign(n=np.arange(ROWS))
    extra = [
        table[:3],
        table[3:5].assign(n=[200, 201]),
        table[5:6].assign(Flood=0, n=202),
        table[6:7].assign(Flood=None),
    ]
    samples = read(pd.concat([table, *extra]))
    assert samples.attrs["rows"] == tuple(row + 2 for row in range(ROWS) if row != 5)
    counts = [count for name, count in samples.attrs["counts"].items() if name.startswith("rows") and count]
    assert counts == [ROWS + 7, 1, 3, 2, 2]


def test_with_no_coordinates_equal_rows_stay_and_gaps_are_counted(read, table):
    table.loc[:29, FACTORS], table.loc[100:101, "Slope"] = 0, np.nan
    assert len(read(table.drop(columns=["x", "y"]))) == ROWS
    assert "has no coordinates" in read.notes and "no value for Slope (2)" in read.notes


def test_rs_names_for_coordinates_are_known(read, table):
    assert_same(read(table.rename(columns={"x": "coords.x1", "y": "coords.x2"})), table)


def test_rows_without_coordinates_are_counted(read, table):
    table.loc[:2, ["x", "y"]] = [[np.nan, 5e6], [0, 0], [-9999, -9999]]
    assert read(table).attrs["counts"]["rows without coordinates"] == 3


def test_an_inventory_names_its_unused_factor_columns(table, tmp_path, grid):
    table = table.assign(FID=range(ROWS), year=2000 + table.elev % 5, depth_m=table.Slope / 10, town="Aby")
    for dropped, said in (([], ["The columns Slope, elev, dist_m of points.csv are not used"]), (FACTORS, [])):
        table.drop(columns=dropped).to_csv(tmp_path / "points.csv", index=False)
        with collected() as notes:
            fb.read_inventory(tmp_path / "points.csv", grid, crs=UTM)
        assert [text.split(":")[0] for text in notes if "`table`" in text] == said


def test_the_setting_loads_without_pandas():
    code = "import sys, floodbook.io.samples; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
