"""`report.docx`: all of the content, in Word's own styles, with the figures as they are for print."""

import io
from datetime import UTC, datetime
from typing import Any
from xml.sax.saxutils import escape

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor
from lxml.html import HtmlElement
from PIL import Image

from floodbook.workflow.runs.report.blocks import Block, Runs, blocks_of
from floodbook.workflow.runs.run import Run

WIDTH_MM, HEIGHT_MM = 180, 225
MOST_COLUMNS = 9
"""A wider table is set in parts, each with its first columns."""


def word_report(run: Run, content: HtmlElement) -> bytes:
    """The document."""
    document = _blank(content.findtext(".//h1"))
    styles = {style.name: style.style_id for style in document.styles}  # which python-docx would look up each time

    def paragraph(runs: Runs, style: str = "Normal") -> Any:
        added = document.add_paragraph()
        added._p.style = styles[style]
        for text, look in runs:
            piece = added.add_run(text)
            piece.bold, piece.italic = look == "b" or None, look == "i" or None
            piece._r.style = styles["Code"] if look == "code" else None
        return added

    for block in blocks_of(content):
        kind = block["kind"]
        if kind == "heading":
            paragraph(block["runs"], ("Title", "Heading 1", "Heading 2")[block["level"] - 1])
        elif kind == "paragraph":
            paragraph(block["runs"], "Caution" if block["caution"] else "Normal")
        elif kind == "list":
            for item in block["items"]:
                paragraph(item, "List Number" if block["numbered"] else "List Bullet")
        elif kind == "listing":
            paragraph([(block["text"], "code")])
        elif kind == "picture":
            holder = paragraph([], "Figure")
            with Image.open(run.folder / block["path"]) as image:
                millimetres = image.width * 25.4 / image.info.get("dpi", [100])[0]
                width = Mm(min(millimetres, WIDTH_MM, HEIGHT_MM * image.width / image.height))
            picture = holder.add_run().add_picture(str(run.folder / block["path"]), width)
            picture._inline.docPr.set("descr", block["alt"])
            paragraph(block["runs"], "Caption")
        else:
            if block["runs"]:
                paragraph(block["runs"], "Caption").paragraph_format.keep_with_next = True
            for columns in _parts(block):
                paragraph([])._p.addprevious(_table(block, columns))
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _blank(title: str) -> Any:
    """An A4 document with numbered pages, and the styles that Word lacks."""
    document = docx.Document()
    about, page, styles = document.core_properties, document.sections[0], document.styles
    about.title, about.author, about.comments = title[:255], "", "Made with Floodbook"
    about.created = about.modified = datetime.now(UTC)
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = Mm((210 - WIDTH_MM) / 2)
    page.top_margin = page.bottom_margin = Mm(20)
    footer = page.footer.paragraphs[0]
    footer.alignment = 1
    footer._p.append(parse_xml(f'<w:fldSimple {nsdecls("w")} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'))
    figure, caution, cell, code = (
        styles.add_style(name, 2 if name == "Code" else 1) for name in ("Figure", "Caution", "Cell", "Code")
    )
    figure.paragraph_format.keep_with_next, figure.paragraph_format.alignment = True, 1
    caution.base_style = styles["Normal"]
    caution.element.get_or_add_pPr().append(parse_xml(f'<w:shd {nsdecls("w")} w:val="clear" w:fill="FFF4E0"/>'))
    cell.font.size, cell.paragraph_format.space_after, cell.paragraph_format.line_spacing = Pt(8), Pt(1), 1
    code.font.name, code.font.size = "Consolas", Pt(8.5)
    styles["Caption"].font.bold, styles["Caption"].font.color.rgb = False, RGBColor(0x30, 0x38, 0x44)
    return document


def _parts(table: Block) -> list[list[int]]:
    """The columns of each part. Up to three that lead, and are not numbers, name the rows in all of them."""
    count = len(table["numeric"])
    if count <= MOST_COLUMNS:
        return [list(range(count))]
    lead = max([*table["numeric"][:3], True].index(True), 1)
    parts = -(-(count - lead) // (MOST_COLUMNS - lead))
    size = -(-(count - lead) // parts)
    return [[*range(lead), *range(first, min(first + size, count))] for first in range(lead, count, size)]


def _table(table: Block, columns: list[int]) -> Any:
    """A table, as XML: python-docx takes seconds to fill thousands of cells one by one."""
    head, *rows = table["rows"]
    longest = [max([*map(len, head[at].split()), *(min(len(row[at]), 30) for row in rows), 4]) + 4 for at in columns]
    widths = [round(WIDTH_MM * 56.7 * size / sum(longest)) for size in longest]

    def line(row: list[str], colour: str | None, heads: bool) -> str:
        cells = ""
        for at, width in zip(columns, widths, strict=True):
            align, bold = '<w:jc w:val="right"/>' * table["numeric"][at], "<w:rPr><w:b/></w:rPr>" * heads
            rule = f'<w:tcBorders><w:bottom w:val="single" w:sz="{8 if heads else 2}"/></w:tcBorders>'
            swatch = f'<w:r><w:rPr><w:color w:val="{colour[1:]}"/></w:rPr><w:t>██\xa0</w:t></w:r>' if colour else ""
            cells += (
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{rule}</w:tcPr><w:p><w:pPr><w:pStyle w:val="Cell"/>'
                f"{align}</w:pPr>{swatch * (at == 0)}<w:r>{bold}<w:t>{escape(row[at])}</w:t></w:r></w:p></w:tc>"
            )
        return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * heads}</w:trPr>{cells}</w:tr>"

    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    lines = "".join(line(row, colour, row is head) for row, colour in zip(table["rows"], table["colours"], strict=True))
    look = '<w:tblPr><w:tblW w:w="5000" w:type="pct"/><w:tblLayout w:type="fixed"/></w:tblPr>'
    return parse_xml(f"<w:tbl {nsdecls('w')}>{look}<w:tblGrid>{grid}</w:tblGrid>{lines}</w:tbl>")
