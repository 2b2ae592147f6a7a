"""What a report says, written once: a summary in plain words, more for planners, and then the referee's part.

It is HTML, in which a picture is only named. The page, the PDF and the Word file are all made from it.
"""

import operator
import re
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jinja2
import lxml.html
import yaml
from lxml.html import HtmlElement

from floodbook.evaluation.scores import FEWEST_FLOODS
from floodbook.io.inventory import unknown_share
from floodbook.mapping import FULL_KEY
from floodbook.workflow.runs.report import tables
from floodbook.workflow.runs.report.references import cite
from floodbook.workflow.runs.run import Run
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.papers import changed_settings, paper_of

MOST_ROWS = 1000
MAIN_MAPS = (
    "figures/susceptibility.png",
    "figures/flood_depth.png",
    "figures/rises.png",
    "figures/annual_probability.png",
)
"""The first of these that a run has opens its report."""
SECTIONS = {
    "08": "Scores, maps and checks",
    "12": "The next flood",
    "apply": "Maps",
    "01": "Factors",
    "02": "The flood record and the samples",
    "03": "Screening",
    "04": "Overlays",
    "05": "Networks and logistic regression",
    "06": "Evidence and support vector machines",
    "07": "Tree ensembles",
    "09": "Experiments",
    "10": "Transfer",
    "11": "Simulated inundation",
}
UNSCORED_SECTIONS = {"08": "Maps", "07": "The recommended model"}
UNMAPPED_SECTIONS = {"08": "Scores and checks", "02": "The samples"}

UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""What no XML file can hold."""


@cache
def templates() -> jinja2.Environment:
    """The report's templates, which escape everything that users wrote."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": tables.cell, "share": tables.share, "basename": _basename, "address": _address}
    environment.tests["containing"] = operator.contains
    return environment


def render(template: str, **context: Any) -> str:
    """A template's text, with a space for each control character."""
    return UNWRITABLE.sub(" ", templates().get_template(template).render(context))


def content_of(run: Run) -> HtmlElement:
    """A run's report, with its sections, figures and tables numbered."""
    study, facts, steps = run.study, run.facts, run.steps
    titles = {number: title for number, title in SECTIONS.items() if number != "02" or "design" in facts}
    titles |= UNSCORED_SECTIONS if "unlabelled_cells" in facts else {}
    titles |= UNMAPPED_SECTIONS if "table" in facts and "factors" not in facts else {}
    cited: set[str] = set()
    credits: dict[str, list[str]] = {}
    for key, source in study.sources().items():
        if not getattr(source, "bounds", None):
            credits.setdefault(source.credit or ("simulated" if source.simulated else ""), []).append(key)
    fetched = {key: facts[f"source {key}"] for key in study.sources() if f"source {key}" in facts}
    notes = [f"{source['title']}: {text}" for source in fetched.values() for text in source["remarks"]]
    notes += [text for record in steps.values() for text in record.notes]
    made = datetime.fromisoformat(max(record.started for record in steps.values()))
    recorded = {name: facts[f"model {name}"] for name in facts.get("scored", []) if f"model {name}" in facts}
    html = render(
        "content.html",
        run=run,
        study=study,
        facts=facts,
        date=f"{made.day} {made:%B %Y}",
        main_map=next(filter(run.has, MAIN_MAPS), None),
        classed=run.has(MAIN_MAPS[0]),
        colours={code: colour for code, (_, colour) in FULL_KEY.items()},
        flood="predicted" if facts.get("applied") or facts.get("unchecked") else "recorded",
        sections={titles[number]: steps[number] for number in titles if number in steps},
        notes=list(dict.fromkeys(notes)),
        leaking=any("allow_leak" in text for text in notes),
        fetched=fetched,
        recorded=recorded,
        untrained=facts.get("lead") in recorded and not recorded[facts["lead"]]["trained"],
        shuffled="table" in facts and not facts["table"]["placed"],
        by_hand=[number for number, record in steps.items() if number.isdigit() and not record.code],
        listed_models=MODELS,
        factor_labels={
            factor["name"]: factor["label"] + " (simulated)" * factor["simulated"]
            for factor in facts.get("factors", [])
        },
        paper=paper_of(study.recipe),
        changed=changed_settings(study),
        credits=credits,
        cite=partial(cite, cited),
        cited=cited,
        table=cache(lambda path: run.table(Path(path).stem)),
        tables=tables,
        unknown_share=unknown_share,
        words=tables.labels(facts),
        most_rows=MOST_ROWS,
        fewest_floods=FEWEST_FLOODS,
        settings=yaml.safe_dump(
            _shareable(study.model_dump(mode="json")), sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
    )
    return _numbered(lxml.html.fragment_fromstring(html, create_parent="main"))


def _numbered(content: HtmlElement) -> HtmlElement:
    """Number the referee's sections and list them, and number every figure and table after the summary."""
    for kind, word in ("picture", "Figure"), ("table", "Table"):
        for number, figure in enumerate(content.xpath(f"section[@id!='summary']//figure[@class='{kind}']"), 1):
            figure.set("id", f"{word.lower()}-{number}")
            caption, label = figure.find("figcaption"), lxml.html.Element("b")
            label.text, label.tail, caption.text = f"{word} {number}.", f" {caption.text or ''}", None
            caption.insert(0, label)
    contents = content.find(".//nav/ol")
    for number, heading in enumerate(content.xpath("section[@id='referee']/h2"), 1):
        contents.append(item := lxml.html.Element("li"))
        item.append(link := lxml.html.Element("a", href=f"#{heading.get('id')}"))
        link.text, heading.text = heading.text, f"{number}. {heading.text}"
    return content


def _basename(path: str) -> str:
    return Path(path.split("?")[0]).name


def _address(path: str) -> str:
    """A URL without what may be a password or a token; or "" for a local path.

    >>> _address("https://me:secret@example.org/a.tif?token=1#b"), _address("/home/me/a.tif")
    ('https://example.org/a.tif', '')
    """
    parts = urlsplit(path)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" * (parts.scheme in ("http", "https"))


def _shareable(value: Any, key: str = "") -> Any:
    """Settings with bare file names, since a path may name its user. A file lists only what was set for it."""
    if isinstance(value, dict):
        given = {name: child for name, child in value.items() if "path" not in value or child not in (None, {}, [])}
        return {name: _shareable(child, name) for name, child in given.items()}
    if isinstance(value, list):
        return [_shareable(child, key) for child in value]
    return _basename(value) if key in ("path", "studies", "recipe") and isinstance(value, str) else value
