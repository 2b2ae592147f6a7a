import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodbook.io import sheets
from floodbook.io.columns import as_names, as_written, need_column, numbers
from floodbook.io.sheets import read_rows
from floodbook.io.sources import Source
from floodbook.io.tables import read_points, read_table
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


LANGUAGES = [
    ("cp1250", "Miejscowość", "Łódź"),
    ("cp1251", "Название", "Крымск"),
    ("gb18030", "名称", "郑州"),
    ("shift_jis", "名前", "表参道"),
    ("cp1252", "Straße", "Café – Süd"),
]


@pytest.mark.parametrize(("encoding", "heading", "name"), LANGUAGES)
def test_a_code_page_is_needed_only_for_text_that_is_used(text, grid, encoding, heading, name):
    path = text(f"{heading};lon;lat;{heading[::-1]};town\n{name};9,0025;45,1525;{name};{name}\n", encoding=encoding)
    assert read_table(Source(path=path, encoding=encoding))[heading].item() == name
    points = read_points(Source(path=path), grid)
    assert points.x.item() == pytest.approx(500196.5, abs=0.1)
    for column in (heading, "town"):
        with pytest.raises(FloodbookError, match="`encoding`"):
            need_column(points, Source(path=path), column)
    for setting in ({"where": f"town <> '{name}'"}, {"encoding": "utf-8"}, {"encoding": "cp9999"}):
        with pytest.raises(FloodbookError, match="`encoding`"):
            read_table(Source(path=path, **setting))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["−", "≥ 1 m", "Łódź", "Крымск", "郑州", "6 ㎡"])
def test_unicode_needs_no_setting(text, encoding, name):
    source = Source(path=text(f"name,level\n{name},−1.5\n", encoding=encoding))
    table = read_table(source)
    assert (table.name.item(), numbers(table.level, source).item()) == (name, -1.5)


@pytest.mark.parametrize("later", ["Site 30", '6" pipe', 'Mill"', '"Bridge', '"Bridge, north"'])
def test_a_stray_quote_swallows_no_rows(text, later):
    names = [f"Site {number}" for number in range(40)]
    names[5], names[30] = '"Old mill', later
    table = read_table(Source(path=text("lon,name,lat\n" + "".join(f"9.{n},{names[n]},45\n" for n in range(40)))))
    assert table.lon.tolist() == [f"9.{number}" for number in range(40)]
    assert table.name[7] == '"Old mill' and (table.lat == "45").all()


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ('9.1,45.1,3,"deep\n9.2,45.2,,ok\n9.3,45.3,,up to 6"\n', 3),
        (',,?,"not found\n9.2,45.2,,ok\n9.3,45.3,,up to 6"\n', 3),
        ('9.1,45.1,3,"Flat 2\n12, High Street, York, UK"\n', 1),
    ],
)
def test_a_quote_that_joins_rows_is_told_from_a_cell_of_several_lines(text, rows, count):
    assert len(read_table(Source(path=text("lon,lat,depth,remark\n" + rows + "9,45,1,a\n" * 2)))) == count + 2


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('ab ,;"\n', max_size=12).map("a{}b".format), min_size=2, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, remarks, separator):
    path, content = tmp_path_factory.mktemp("table") / "t.csv", io.StringIO()
    rows = [[str(number), remark, "45.5"] for number, remark in enumerate(remarks)]
    csv.writer(content, delimiter=separator).writerows([["lon", "remark", "lat"], *rows])
    path.write_bytes(content.getvalue().encode())
    assert read_table(Source(path=path)).to_numpy().tolist() == rows


@pytest.fixture
def workbook(tmp_path):
    def write(*rows, **extra):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for place, (value, form) in extra.items():
            book.active[place], book.active[place].number_format = value, form
        book.save(tmp_path / "book.xlsx")
        return Source(path=tmp_path / "book.xlsx")

    return write


@pytest.mark.parametrize("stray", [" ", "x"])
def test_a_stray_cell_in_a_workbooks_far_corner(workbook, stray):
    source = workbook(["hours", "rain"], [1, 2.5], XFD1048576=(stray, "@"))
    assert read_table(source).to_numpy().tolist() == [[1, 2.5]]


def test_a_workbooks_names_numbers_and_dates(workbook):
    day = datetime.datetime(2020, 1, 2)
    rows = [["site", "rain", "date"], [0, 950, day], ["1.10", 1.234, day], ["Nan", "2,5", day], [7, "#DIV/0!", day]]
    source = workbook(*rows, A2=(1554000, "00000000"))
    table = read_table(source)
    assert as_names(table.site).tolist() == ["01554000", "1.10", "Nan", "7"]
    assert numbers(table.rain, source).fillna(-1).tolist() == [950, 1.234, 2.5, -1]
    assert set(as_written(table.date)) == {"2020-01-02"}


def test_limits_and_broken_workbooks(text, workbook, monkeypatch):
    with pytest.raises(FloodbookError, match="cannot be read as a table"):
        read_table(Source(path=text("lon,lat\n9,45\n", "renamed.xlsx")))
    monkeypatch.setattr(sheets, "MOST_CELLS", 3)
    with pytest.raises(FloodbookError, match="2 rows and 2 columns, over the limit"):
        read_table(workbook(["hours", "rain"], [1, 2.5]))
    monkeypatch.setattr(sheets, "TABLE_LIMIT_MB", 1e-5)
    with pytest.raises(FloodbookError, match="over the limit"):
        read_table(Source(path=text("lon,lat\n9,45\n")))
