import pytest

from floodbook.io.sheets import read_rows
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, FloodbookWarning

HEADER, ROWS = "name,lon,lat,rain\n", "A,9.1,45.1,30\nB,9.2,45.2,40\n"


def read(text, content, **settings):
    table = read_rows(Source(path=text(content), **settings))
    return "\n".join(map(",".join, [table.columns, *table.fillna("").to_numpy()])) + "\n"


@pytest.mark.parametrize(
    "above",
    [
        "Source,Environment Agency,Licence,Open\n",
        "Station,York,Date,today\n\n",
        "Latitude,45.1,Longitude,9.1\n",
        "Exported by,the town,for,the province,in,May\n",
        "latitude,longitude,height,zone\n45.1,9.1,80,1\n\n",
        "Gauge,Position,,Weather\n",
        "# Provisional; subject to change\n" * 70,
    ],
)
def test_rows_above_the_header(text, above):
    assert read(text, above + HEADER + ROWS) == HEADER + ROWS


@pytest.mark.parametrize(
    ("units", "names"),
    [
        (",deg,deg,in", "name,lon (deg),lat (deg),rain (in)"),
        ("text,[°E],[°N],(0.1 mm)", "name (text),lon (°E),lat (°N),rain (0.1 mm)"),
        (",,,in", "name,lon,lat,rain (in)"),
        ("-,-,-,-", "name,lon,lat,rain"),
    ],
)
def test_a_row_of_units_joins_the_names(text, units, names):
    block = f"{HEADER}{units}\n{ROWS}"
    assert read(text, "Source,the town,Licence,Open\n" + block + block) == f"{names}\n{ROWS}{ROWS}"


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "C,,,0\n" + ROWS,
        HEADER + "C,about 9,45.3,\n" + ROWS,
        HEADER + "Total,9.3,45.3,50\n" + ROWS,
        "station,date,rain\nA,2 Jan 2020,T\nA,3 Jan 2020,4\nA,4 Jan 2020,5\n",
        "hours,01554000,1.10\n1,2,3\n2,0,0\n",
        "id,zone,flooded,WKT\n1,X,Y,POINT (9 45)\n",
    ],
)
def test_rows_that_only_look_like_headings_or_totals_stay(text, content):
    assert read(text, content) == content


def test_a_name_that_spans_two_header_rows(text):
    assert read(text, "name,Position,,rain\n,lon,lat,\n" + ROWS) == HEADER + ROWS


def test_the_settings_name_the_header(text):
    content = "Rechts,Hoch\n1,2\n"
    assert read(text, "Quelle,Amt\n" + content, columns={"x": "Rechts", "y": "Hoch"}) == content


def test_totals_and_means_go(text):
    with pytest.warns(FloodbookWarning, match="Row 7.*'Mean'"):
        found = read(
            text, f"{HEADER}{ROWS}Subtotal,,,70\n{ROWS}Mean,9.15,45.15,35\nSource,the town,Licence,Open\n* May\n"
        )
    assert found == HEADER + ROWS + ROWS


def test_a_second_table_does_not_hide_the_first(text):
    with pytest.raises(FloodbookError, match="above row 5"):
        read(text, f"{HEADER}{ROWS}\nstation,lon,lat,rain\n{ROWS}")
