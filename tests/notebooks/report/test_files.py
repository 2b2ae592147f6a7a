"""The report of an extent, and the files that are handed on with it."""

import re
import shutil
from xml.etree import ElementTree

import docx
import lxml.html
import numpy as np
import openpyxl
import pandas as pd
import pypdfium2
import pytest
import rasterio
import yaml
from pyproj import Transformer

from floodbook.runs import Run, run_study
from floodbook.workflow.runs.report.content import content_of
from floodbook.workflow.runs.report.pdf import summary_pdf

HANDED = "report.html", "summary.pdf", "report.docx", "tables.xlsx", "project.qgs", "maps/freeboard.qml"


@pytest.fixture(scope="module")
def page(town):
    return lxml.html.parse(town.folder / "report.html").getroot()


@pytest.fixture(scope="module")
def names(town):
    return town.table("sites")["name"].tolist()


def pages_of(pdf):
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pypdfium2.PdfDocument(pdf)]


def test_the_summary_counts_what_the_rasters_and_predictions_hold(town, page, raster, words_of):
    classes, said = raster(town, "maps/logistic_classes.tif"), words_of(town, "summary")
    for code, row in zip((5, 4, 3, 2, 1), page.xpath("//table[@class='classes']//tr[td]"), strict=True):
        cells = (classes == code).sum()
        assert (row[2].text, row[4].text) == (f"{cells * 0.0009:.2f}", f"{2 * cells:,}")
    tested = town.table("predictions").query("split == 'spatial'")
    assert f"found {tested.called[tested.flooded == 1].mean():.0%} of the land that flooded" in said
    assert f"{tested.flooded[tested.called == 1].mean():.0%} did flood" in said
    assert "says nothing of 20% of the area" in said and "lies under the level of the recorded flood" in said


def test_the_referee_has_contents_numbers_settings_and_sources(town, page, words_of):
    headings = page.xpath("//section[@id='referee']/h2")
    assert [f"#{own.get('id')}" for own in headings] == page.xpath("//nav//a/@href")
    for word in "Figure", "Table":
        numbers = [own.text for own in page.xpath("//figcaption/b") if own.text.startswith(word)]
        assert len(numbers) > 8 and numbers == [f"{word} {count + 1}." for count in range(len(numbers))]
    assert yaml.safe_load(page.findtext(".//pre")).keys() == town.study.model_dump().keys()
    said = words_of(town)
    assert "The county. Licence: CC0. Address: https://example.org/f" in said and "Roberts, D. R." in said
    assert re.search(r"Made on \d+ [A-Z][a-z]+ 20\d\d", said) and not re.search(r"\d\d\.000\b", said)


def test_sites_keep_their_own_columns_and_rows(town, raster):
    sites = pd.read_csv(town.folder / "tables/sites.csv", dtype={"code": str})
    added = ["longitude", "latitude", "class", "class_name", "freeboard", "freeboard_error", "recorded_depth", "trust"]
    assert list(sites)[:11] == ["code", "name", "class_given", *added]
    assert sites.code.tolist() == ["007", "1e3", "03", "4", "5"] and sites.name[0].startswith("'=")
    placed = sites[:4]
    degrees = Transformer.from_crs(32617, 4326, always_xy=True).transform(placed.x, placed.y)
    assert np.allclose([placed.longitude, placed.latitude], degrees, rtol=0, atol=1e-6)
    for column, name in {"class": "logistic_classes", "freeboard": "freeboard"}.items():
        with rasterio.open(town.path(name)) as file:
            assert np.allclose(sites[column][:3], np.ravel([*file.sample(sites[["x", "y"]].to_numpy()[:3])]))
    assert sites.trust[0] == "within the record" and "outside" in sites.trust[2] and sites.trust[3:].isna().all()


def test_the_pdf_has_a_full_page_map_and_the_users_words(town, names):
    pages = pages_of(town.folder / "summary.pdf")
    assert 2 <= len(pages) <= 6 and all(f"{count + 1} of {len(pages)}" in own for count, own in enumerate(pages))
    assert town.study.name in pages[0] and "says nothing of 20%" in pages[0] and "The county" in pages[1]
    assert all(text in " ".join(pages) for text in (names[0], names[1], "北京市"))
    sheet = pypdfium2.PdfDocument(town.folder / "summary.pdf")[1]
    (image,) = sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    left, bottom, right, top = image.get_bounds()
    assert (right - left) * (top - bottom) > 0.55 * np.prod(sheet.get_size())


def test_the_pdf_keeps_to_six_pages_and_says_what_it_leaves_out(town, monkeypatch):
    many, table = pd.concat([town.table("sites").assign(name="A long name " * 40)] * 300, ignore_index=True), Run.table
    monkeypatch.setattr(Run, "table", lambda run, name: many if name == "sites" else table(run, name))
    pages = pages_of(summary_pdf(town, content_of(town)))
    assert len(pages) <= 6 and re.search(r"\d more", " ".join(pages))


def test_word_has_every_figure_and_the_users_words(town, page, names):
    document = docx.Document(town.folder / "report.docx")
    texts = [own.text for own in document.paragraphs]
    assert texts[0].startswith(town.study.name) and "2. Methods" in texts
    assert len(document.inline_shapes) == len(page.xpath("//img"))
    assert set(names) == {cell.text for cell in document.tables[1].columns[0].cells[1:]}


def test_the_workbook_has_whole_numbers_and_no_formula(town, names):
    book = openpyxl.load_workbook(town.folder / "tables.xlsx")
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type in "fe"]
    assert [cell.value for cell in book["sites"]["B"]][1:] == names and book["sites"]["A2"].value == "007"
    assert book["ranking"]["B2"].value == pytest.approx(town.table("ranking").auc[0], rel=1e-12)
    assert {cell.value for cell in book["Contents"]["A"]} >= set(book.sheetnames[1:])


def test_the_qgis_project_names_each_raster_by_a_relative_path_and_in_its_own_colours(town):
    project = ElementTree.parse(town.folder / "project.qgs")
    sources = {own.text.partition("|")[0].removeprefix("./") for own in project.iter("datasource")}
    assert sources == {path for path in town.outputs if path.endswith((".tif", ".gpkg"))}
    assert project.findtext("title").startswith(town.study.name)
    style = ElementTree.parse(town.folder / "maps/logistic_classes.qml")
    with rasterio.open(town.path("logistic_classes")) as file:
        expected = ["#{:02x}{:02x}{:02x}".format(*file.colormap(1)[code]) for code in range(1, 6)]
    assert [own.get("color").lower() for own in style.iter("paletteEntry")][:5] == expected


def test_a_lost_file_is_made_again_an_edited_one_is_kept_and_stale_ones_are_listed(town, tmp_path):
    copy, study = shutil.copytree(town.folder, tmp_path / town.folder.name), town.folder.parents[1] / "town"
    (copy / "summary.pdf").unlink()
    (copy / "report.docx").write_text("my draft")
    run = run_study(study, tmp_path)
    assert all(map(run.has, HANDED)) and (copy / "report.kept-1.docx").read_text() == "my draft"
    run = run_study(study, tmp_path, overrides={"factors": ["slope"]}, only="01")
    assert not any(map(run.has, HANDED)) and all(name in (copy / "OUT_OF_DATE.txt").read_text() for name in HANDED[:5])
