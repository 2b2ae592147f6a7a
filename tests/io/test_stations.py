import pandas as pd
import pytest

from floodbook.io.sources import Stations
from floodbook.io.tables import match_stations, read_daily, read_stations
from floodbook.messages import FloodbookError, FloodbookWarning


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
