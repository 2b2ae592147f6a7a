import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from floodbook.io.columns import as_names, numbers
from floodbook.io.sources import Source, Stations
from floodbook.io.tables import match_stations, read_daily, read_points, read_stations, read_table
from floodbook.messages import FloodbookError, FloodbookWarning

CLEAN = "name,lon,lat,depth\nMühle,9.0025,45.1525,1234.5\nCafé,9.005,45.15,2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
PLACES = np.transpose(Transformer.from_crs(4326, 32632, always_xy=True).transform([9.0025, 9.005], [45.1525, 45.15]))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", " "), "utf-8"),
        (SEMICOLONS.replace("\n", "\r\n"), "cp1252"),
        (CLEAN, "utf-16-le"),
        ("sep=;\n" + SEMICOLONS.replace("1234", "1.234"), "utf-8"),
        (CLEAN.replace("1234.5", '"1,234.5"'), "utf-8"),
        ("Floods, 2020\n\n" + CLEAN.replace("\n", "\n,,,\n") + "Total,18,90,1236.5\nSource: the town\n", "utf-8"),
        (CLEAN.replace("lon,lat", "POINT_X, POINT_Y"), "utf-8"),
        (CLEAN.replace("lon,lat", "Longitude (°),LATITUDE"), "utf-8"),
        (CLEAN.replace("9.0025", "9°0'9\"E").replace("45.1525", "45° 9.15' N").replace("9.005", "E 9.005"), "cp1252"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*sum up the others")
def test_points_as_people_save_them(text, grid, content, encoding):
    source = Source(path=text(content, encoding=encoding))
    points = read_points(source, grid)
    np.testing.assert_allclose(points[["x", "y"]], PLACES, atol=1e-3, rtol=0)
    assert numbers(points.depth, source).tolist() == [1234.5, 2]
    if encoding == "cp1252":
        points = read_points(Source(path=source.path, encoding=encoding), grid)
    assert as_names(points.name).tolist() == ["Mühle", "Café"]


def test_workbooks(text, grid, tmp_path):
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Hello"], "by": ["me"]}).to_excel(book, sheet_name="notes")
        pd.read_csv(text(CLEAN)).to_excel(book, sheet_name="floods", startrow=3, startcol=1)
    with pytest.raises(FloodbookError, match="notes, floods"):
        read_points(Source(path=path), grid)
    np.testing.assert_allclose(read_points(Source(path=path, layer="floods"), grid)[["x", "y"]], PLACES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("lon,lat", "lat,lon"), "exchanged"),
        ("x,y\n4999900,500100\n", "exchanged"),
        ("x,y\n300100,200900\n", "`crs` setting"),
        ("lon,lat\n9.0025 W,45.15\n", r"spans x -9\.0025.*DEM spans"),
        (CLEAN.replace("9.005", "nine"), "row 3, the column lon holds 'nine'"),
        (CLEAN.replace("lon", "a"), "`columns"),
        (CLEAN.replace("1234.5", "1,234.5"), "row 2 has more values"),
        (CLEAN.replace("depth", "lat"), "two columns named lat"),
        ("lon,lat\n", "no rows"),
        ("", "no rows"),
    ],
)
@pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
def test_refusals(text, grid, content, message):
    with pytest.raises(FloodbookError, match=message):
        read_points(Source(path=text(content)), grid)


def test_projected_points(text, grid):
    path = text("Rechts,Hoch,lon,lat,kind\n500100,4999900,0,0,a\n,,0,0,a\n500200,4999900,0,0,b\n")
    source = Source(path=path, crs=32632, columns={"x": "Rechts", "y": "Hoch"}, where="kind = 'a'")
    with pytest.warns(FloodbookWarning, match="1 rows"):
        assert read_points(source, grid).x.tolist() == [500100]
    with pytest.warns(FloodbookWarning, match="fit the grid"):
        assert read_points(Source(path=text("x,y\n500100,4999900\n")), grid).y.tolist() == [4999900]


@pytest.mark.parametrize("content", ["lon;lat\n9.003;45.151\n", "lon;lat\n9,003;45,151\n", "x;y\n500.236;4.999.725\n"])
@pytest.mark.filterwarnings("ignore:.*fit the grid")
def test_coordinates_with_three_digits_after_the_mark(text, grid, content):
    np.testing.assert_allclose(read_points(Source(path=text(content)), grid)[["x", "y"]], [[500236, 4999725]], atol=1)


@pytest.mark.parametrize(
    ("header", "form", "separator"),
    [
        ("WKT", "POINT ({} {})", ","),
        ("wkt_geom", "Point Z ({} {} 7)", "\t"),
        ("the_geom", "SRID=4326;POINT({} {})", ","),
        ("Ort", '"MultiPoint (({} {}))"', ";"),
        (".geo", '"{{""geodesic"":false,""type"":""Point"",""coordinates"":[{},{}]}}"', ","),
    ],
)
@pytest.mark.parametrize("others", [(), ("flooded", "1", "0")])
def test_points_as_wkt_or_geojson(text, grid, header, form, separator, others):
    shapes = [header, form.format(9.0025, 45.1525), form.format(9.005, 45.15)]
    lines = map(separator.join, zip(shapes, others, strict=True)) if others else shapes
    points = read_points(Source(path=text("\n".join(lines))), grid)
    np.testing.assert_allclose(points[["x", "y"]], PLACES, atol=1e-3, rtol=0)
    assert points.iloc[:, 2:].to_numpy().ravel().tolist() == list(others[1:])


def test_coordinates_win_over_earth_engines_empty_shapes(text, grid):
    path = text('lon,lat,.geo\n9.0025,45.1525,"{""type"":""MultiPoint"",""coordinates"":[]}"\n')
    np.testing.assert_allclose(read_points(Source(path=path), grid)[["x", "y"]], PLACES[:1])


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("site = '1.10'", [2]),
        ("site IN ('01554000', '1.1')", [3, 4]),
        ("site LIKE '015%'", [4]),
        ("site = 1554000", [4]),
        ("substr(site, 1, 1) = '0' OR depth > 9", [2, 4]),
        ("province = 'Nan' AND depth < 9", [3]),
        ("depth IS NULL", [4]),
        ('"depth (m)" BETWEEN 2 AND 3', [3]),
    ],
)
def test_where_takes_quoted_values_as_names_and_bare_ones_as_numbers(text, where, rows):
    path = text("site;province;depth (m)\n1.10;Nan;10,5\n1.1;Nan;2,5\n01554000;Tak;n/a\n")
    assert read_table(Source(path=path, where=where)).index.tolist() == rows


def test_where_does_not_rank_words_among_numbers(text):
    with pytest.raises(FloodbookError, match=r"row 3.*deep"):
        read_table(Source(path=text("id,depth\n1,0.5\n2,deep\n3,10\n"), where="depth > 2"))


def daily(text, content, **settings):
    return read_daily(Stations(path="stations.csv", daily={"path": text(content), **settings}))


def test_gaps_are_skipped_and_reported(text, grid):
    path = text("ID,lon,lat,Rain (mm)\n007,9,45,800\nB,9.1,45,-999\nC,9.2,45,\nD,9.3,45,n/a\n")
    with pytest.warns(FloodbookWarning, match="skipped: B, C, D"):
        stations = read_stations(Stations(path=path, fields=["rain"]), grid)
    assert stations.dropna()[["station", "rain"]].to_numpy().tolist() == [["007", 800]]
    with pytest.raises(FloodbookError, match=r"no column 'snow'.*Rain"):
        read_stations(Stations(path=path, fields=["snow"]), grid)


def test_inches_are_not_taken_for_millimetres(text, grid):
    path = text("ID,lon,lat,Rain (in)\nA,9,45,4.5\nB,9.1,45,-99\nC,9.2,45,9999\n")
    with pytest.warns(FloodbookWarning, match="skipped: B, C"):
        assert read_stations(Stations(path=path, fields=["rain"]), grid).rain[0] == pytest.approx(114.3)
    with pytest.warns(FloodbookWarning, match="skipped: B, C"):
        assert read_stations(Stations(path=path, fields=["Rain (in)"]), grid)["Rain (in)"][0] == 4.5


@pytest.mark.parametrize(
    "days",
    [
        ("date", "2020-01-02", "2020-01-13"),
        ("Date", "02/01/2020", "13/01/2020"),
        ("Date", "1/2/2020", "1/13/2020"),
        ("DATE", "20200102", "20200113"),
        ("Date/Time", "2020-01-02T23:00:00-05:00", "2020-01-13 09:00"),
        ("date", "2 Jan 2020", "13 Jan 2020"),
        ("date", "43832", "43843"),
        ("Year,Month,Day", "2020,1,2", "2020,1,13"),
    ],
)
def test_daily_records(text, days):
    records = daily(text, "station,{},Total Precip (mm),TMIN\n7,{},T,-9999\n7,{},4.5,-12\n".format(*days))
    assert records.date.dt.day_of_year.tolist() == [2, 13]
    assert records.precipitation.tolist() == [0, 4.5]
    assert records.minimum_temperature.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rain\nA,01/02/2020,1\n", "day or month first"),
        ("rain\nA,13/01/2020,1\nA,01/14/2020,1\n", "a date like the others"),
        ("rain\nA,2020-01-01,1\nA,2020-01-01,2\n", "second, different record"),
        ("rain\nA,2020-01-01,-7\n", "`nodata`"),
        ("rain\nA,2020-01-01,lots\n", "row 2.*lots"),
        ("rain (pints)\nA,2020-01-01,1\n", "cannot convert"),
        ("temperature\nA,2020-01-01,280\n", "°C"),
        ("wind\nA,2020-01-01,1\n", "none of the columns"),
    ],
)
def test_doubtful_records_are_refused(text, content, message):
    with pytest.raises(FloodbookError, match=message):
        daily(text, "station,date," + content)


def test_ghcn_headings_need_their_units(text):
    content = "STATION,DATE,PRCP,SNOW,SNWD,TMIN\nUS1,2020-01-01,  96,30,600,-55\n"
    with pytest.raises(FloodbookError, match=r"`units: {PRCP: 0.1 mm, SNOW: mm, SNWD: mm, TMIN: 0.1 °C}`"):
        daily(text, content)
    records = daily(text, content, units={"PRCP": "0.1 mm", "SNOW": "mm", "snow_depth": "mm", "TMIN": "0.1 °C"})
    assert records.iloc[0, 2:].tolist() == pytest.approx([9.6, 3, 60, -5.5])
    with pytest.raises(FloodbookError, match="Did you mean 'PRCP'"):
        daily(text, content, units={"PCRP": "mm"})


def test_units_in_daily_headings_are_converted(text):
    records = daily(text, "station,date,prcp (mm/day),Rain (in),snow (mm),TMIN (°F)\nA,2020-01-01,4,0.5,20,14\n")
    assert records.iloc[0, 2:].tolist() == pytest.approx([4, 12.7, 2, -10])


@pytest.mark.parametrize(
    ("name", "value"), [("precipitation", 75), ("precipitation", 0.3), ("snow_depth", 400), ("temperature", 48)]
)
def test_a_year_of_unlikely_values_is_questioned_until_its_unit_is_given(text, name, value):
    content = pd.DataFrame({"station": "A", "date": pd.date_range("2020", "2021"), name: value}).to_csv(index=False)
    with pytest.raises(FloodbookError, match=f"unlikely.*`units: {{{name}: "):
        daily(text, content)
    unit = {"precipitation": "mm", "snow_depth": "cm", "temperature": "°C"}[name]
    assert (daily(text, content, units=unit)[name] == value).all()


def test_stations_match_as_written_or_else_without_leading_zeros():
    matches = match_stations(["7", "01", "1", "001", "1.10", "Nan", ""], ["007", "1", "01", "1.1", "Nan"])
    assert matches == {"7": "007", "01": "01", "1": "1", "Nan": "Nan"}


def test_a_unit_may_end_a_daily_heading(text):
    records = daily(text, "station,date,precipitation_in,temperature\nA,2020-01-01,0.5,3\n")
    assert records.iloc[0, 2:].tolist() == pytest.approx([12.7, 3])
    with pytest.raises(FloodbookError, match="headings TMIN"):
        daily(text, "STATION,DATE,TMIN\nUS1,2020-01-01,25\n")
