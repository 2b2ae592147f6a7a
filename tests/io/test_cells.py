import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodbook.io import sheets as cells
from floodbook.io.columns import as_names, as_written, need_column, numbers
from floodbook.io.sources import Source
from floodbook.io.tables import read_points, read_table
from floodbook.messages import FloodbookError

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
    monkeypatch.setattr(cells, "MOST_CELLS", 3)
    with pytest.raises(FloodbookError, match="2 rows and 2 columns, over the limit"):
        read_table(workbook(["hours", "rain"], [1, 2.5]))
    monkeypatch.setattr(cells, "TABLE_LIMIT_MB", 1e-5)
    with pytest.raises(FloodbookError, match="over the limit"):
        read_table(Source(path=text("lon,lat\n9,45\n")))
