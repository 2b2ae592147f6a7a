"""The content as a flat list of blocks, for the writers of pages."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from lxml.html import HtmlElement

Block = dict[str, Any]
Runs = list[tuple[str, str]]
"""Pieces of text, each with its style: "", "b", "i" or "code"."""


def blocks_of(elements: Iterable[HtmlElement], caution: bool = False) -> Iterator[Block]:
    """Each heading, paragraph, list, table, picture and listing. Whatever is only for a screen is left out."""
    for element in elements:
        classes, tag = set(element.classes), element.tag
        within = caution or "caution" in classes
        if "screen" in classes:
            continue
        if tag in ("h1", "h2", "h3"):
            yield {"kind": "heading", "level": int(tag[1]), "runs": runs_of(element)}
        elif tag == "p" and (runs := runs_of(element)):
            yield {"kind": "paragraph", "runs": runs, "caution": within}
        elif tag in ("ul", "ol"):
            yield {"kind": "list", "items": [runs_of(item) for item in element], "numbered": tag == "ol"}
        elif tag == "pre":
            yield {"kind": "listing", "text": element.text_content()}
        elif tag == "figure":
            caption = element.find("figcaption")
            yield _figure(element) | {"runs": [] if caption is None else runs_of(caption)}
        elif tag != "p":
            yield from blocks_of(element, within)


def _figure(figure: HtmlElement) -> Block:
    if (image := figure.find(".//img")) is not None:
        return {"kind": "picture", "path": image.get("src"), "alt": image.get("alt")}
    rows = figure.findall(".//tr")
    return {
        "kind": "table",
        "numeric": [cell.get("class") == "number" for cell in rows[0]],
        "rows": [[" ".join(cell.text_content().split()) for cell in row] for row in rows],
        "colours": [row.get("data-colour") for row in rows],
    }


def runs_of(element: HtmlElement) -> Runs:
    """An element's text, with its white space as a browser shows it."""
    runs, spaced = [], True
    for text in element.xpath(".//text()"):
        owner = text.getparent().getparent() if text.is_tail else text.getparent()
        words = re.sub(r"[ \t\r\n]+", " ", text)
        if words := words.lstrip(" ") if spaced else words:
            runs.append((words, owner.tag if owner.tag in ("b", "i", "code") else ""))
            spaced = words.endswith(" ")
    return runs
