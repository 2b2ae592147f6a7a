"""`report.html`: the content, with its pictures and its map inside it."""

import base64
import copy
import io
from contextlib import suppress
from pathlib import Path

import lxml.html
from lxml.html import HtmlElement
from markupsafe import Markup
from PIL import Image

from floodbook.messages import FloodbookError
from floodbook.parallel import thread_map
from floodbook.webmap.page import Layer
from floodbook.workflow.runs.report.content import content_of, render
from floodbook.workflow.runs.report.maps import run_map
from floodbook.workflow.runs.run import Run

MAP = '<div id="map"></div>'
SCREEN_DPI = 96


def render_report(run: Run, content: HtmlElement | None = None, layers: dict[str, Layer] | None = None) -> str:
    """A run's page, which needs no other file. Where no web map can be made, the still one stays."""
    content = content_of(run) if content is None else copy.deepcopy(content)
    images = content.findall(".//img")
    paths = list(dict.fromkeys(image.get("src") for image in images))
    embedded = dict(zip(paths, thread_map(_embedded, [run.folder / path for path in paths]), strict=True))
    for image in images:
        image.attrib.update(embedded[image.get("src")])
    body = lxml.html.tostring(content, encoding="unicode")
    page = render("report.html", title=content.findtext(".//h1"), body=Markup("{body}")).rpartition("{body}")
    if MAP in body:
        with suppress(FloodbookError):
            body = body.replace(MAP, run_map(run, layers).html())
    return page[0] + body + page[2]


def _embedded(path: Path) -> dict[str, str]:
    """A picture's attributes: an animation as it is, and a figure at half its print resolution but at its true size."""
    with Image.open(path) as image:
        if path.suffix == ".gif":
            kind, content, scale = "gif", path.read_bytes(), 1.0
        else:
            image.reduce(2).save(buffer := io.BytesIO(), "webp", quality=82, method=0)
            kind, content, scale = "webp", buffer.getvalue(), 1.1 * SCREEN_DPI / 300
    sizes = {"width": str(round(image.width * scale)), "height": str(round(image.height * scale))}
    return sizes | {"src": f"data:image/{kind};base64,{base64.b64encode(content).decode()}"}
