"""`summary.pdf`: the planner's part of the content, and a full-page map, set by Typst."""

import json
import shutil
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import matplotlib as mpl
import typst
from lxml.html import HtmlElement
from PIL import Image

from floodbook.messages import note
from floodbook.plot.fonts import family_with, spare_fonts
from floodbook.workflow.runs.report.blocks import Block, Runs, blocks_of
from floodbook.workflow.runs.run import PAGE_MAP, Run

TEMPLATE = Path(__file__).with_name("templates") / "summary.typ"
MOST_PAGES = 6
LIMITS = (40, 1500), (15, 700), (6, 300), (3, 120)
"""The most rows or items, and the most letters in one text. The first that keep to the pages are taken."""


def summary_pdf(run: Run, content: HtmlElement) -> bytes:
    """The PDF. Users' words reach Typst as data, and never as its code."""
    first, rest = (list(blocks_of(content.xpath(path))) for path in ("header|*[@id='summary']", "*[@id='planners']"))
    given: dict[str, Any] = {"title": content.findtext(".//h1"), "footer": content.findtext(".//*[@id='made']")}
    with tempfile.TemporaryDirectory() as folder:
        if still := next((block for block in first if block["kind"] == "picture"), None):
            first.remove(still)
            path = run.folder / (PAGE_MAP if run.has(PAGE_MAP) else still["path"])
            with Image.open(shutil.copyfile(path, Path(folder, "map.png"))) as image:
                given["map"] = {"wide": image.width > 1.3 * image.height, "alt": still["alt"]}
            given["map"]["credits"] = textwrap.shorten(content.findtext(".//*[@id='credits']"), 900, placeholder="…")
        fonts = _fonts(json.dumps([given, first, rest], ensure_ascii=False))
        compiler = typst.Compiler(shutil.copy(TEMPLATE, folder), folder, fonts)
        for limits in LIMITS:
            given |= {"first": [_cut(own, *limits) for own in first], "rest": [_cut(own, *limits) for own in rest]}
            pdf: Any = compiler.compile(format="pdf", sys_inputs={"content": json.dumps(given)})
            if int(compiler.query("<pages>", field="value", one=True)) <= MOST_PAGES:
                break
    return bytes(pdf)


def _fonts(text: str) -> typst.Fonts:
    """Matplotlib's fonts and the spare ones. The machine's are slow to list, so they are only a last resort."""
    letters = {letter for letter in text if letter > "ſ" and letter.isalnum()}
    families = {letter: family_with(letter) for letter in letters}
    if lacking := sorted(letter for letter, family in families.items() if not family):
        note(f"No font on this machine has the letters {' '.join(lacking[:8])}. Install one, for summary.pdf.")
    folders = {Path(mpl.get_data_path(), "fonts", "ttf"), *(path.parent for path in spare_fonts())}
    own = typst.Fonts(False, False, list(map(str, sorted(folders))))
    found = set(filter(None, families.values())) <= set(own.families())
    return own if found else typst.Fonts(True, False, list(map(str, sorted(folders))))


def _cut(block: Block, rows: int, letters: int) -> Block:
    """A block within the limits, which says what it leaves out."""

    def short(text: str, most: int = letters) -> str:
        return text if len(text) <= most else f"{text[:most]}…"

    def shorter(runs: Runs) -> Runs:
        return [(short(text, max(letters, 700)), style) for text, style in runs]

    cut = block | {"runs": shorter(block.get("runs", [])), "more": 0}
    if block["kind"] == "list":
        rows = max(rows, 8)  # which holds every warning of the summary
        return cut | {"items": list(map(shorter, block["items"][:rows])), "more": len(block["items"][rows:])}
    if block["kind"] == "table":
        rows = len(block["rows"]) if any(block["colours"]) else rows + 1
        kept = [[short(text, max(letters // 8, 90)) for text in row] for row in block["rows"][:rows]]
        return cut | {"rows": kept, "more": len(block["rows"][rows:])}
    return cut
