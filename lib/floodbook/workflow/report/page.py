"""The report: a summary for planners, methods written from what ran, the sources, and every captioned result."""

import base64
import io
import operator
import re
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml
from PIL import Image

from floodbook.parallel import thread_map
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.papers import changed_settings, paper_of

MOST_ROWS = 48
MAIN_MAP = "figures/susceptibility.png"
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

WORKS = {
    "horn": "Horn, B. K. P. (1981). Hill shading and the reflectance map. Proceedings of the IEEE 69, 14–47.",
    "zevenbergen": "Zevenbergen, L. W. and Thorne, C. R. (1987). Quantitative analysis of land surface topography. "
    "Earth Surface Processes and Landforms 12, 47–56.",
    "roberts": "Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, spatial, "
    "hierarchical, or phylogenetic structure. Ecography 40, 913–929.",
    "cohen": "Cohen, J. (1960). A coefficient of agreement for nominal scales. Educational and Psychological "
    "Measurement 20, 37–46.",
    "matthews": "Matthews, B. W. (1975). Comparison of the predicted and observed secondary structure of T4 phage "
    "lysozyme. Biochimica et Biophysica Acta 405, 442–451.",
    "genuer": "Genuer, R., Poggi, J.-M. and Tuleau-Malot, C. (2015). VSURF: an R package for variable selection using "
    "random forests. The R Journal 7(2), 19–33.",
    "korn": "Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small expected number "
    "of positive counts estimated from survey data. Survey Methodology 24, 193–201.",
    "hirzel": "Hirzel, A. H. et al. (2006). Evaluating the ability of habitat suitability models to predict species "
    "presences. Ecological Modelling 199, 142–152.",
    "meyer": "Meyer, H. and Pebesma, E. (2021). Predicting into unknown space? Estimating the area of applicability "
    "of spatial prediction models. Methods in Ecology and Evolution 12, 1620–1633.",
    "bates": "Bates, P. D., Horritt, M. S. and Fewtrell, T. J. (2010). A simple inertial formulation of the shallow "
    "water equations for efficient two-dimensional flood inundation modelling. Journal of Hydrology 387, 33–45.",
}


def render_report(run: Any) -> str:
    """A `Run`'s page, with its pictures inside it. Everything that users wrote is escaped."""
    study, facts = run.study, run.facts
    shown = [path for path, output in run.outputs.items() if output.caption and path.endswith((".png", ".gif"))]
    pictures = dict(zip(shown, thread_map(_embed, [run.folder / path for path in shown]), strict=True))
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
    notes += [text for record in run.steps.values() for text in record.notes]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "basename": _basename}
    environment.tests["containing"] = operator.contains
    return environment.get_template("report.html").render(
        run=run,
        study=study,
        facts=facts,
        pictures=pictures,
        main_map=MAIN_MAP,
        flood="predicted" if facts.get("applied") or facts.get("unchecked") else "recorded",
        sections={titles[number]: run.steps[number] for number in titles if number in run.steps},
        notes=list(dict.fromkeys(notes)),
        fetched=fetched,
        recorded={name: facts[f"model {name}"] for name in facts.get("scored", []) if f"model {name}" in facts},
        by_hand=[number for number, record in run.steps.items() if number.isdigit() and not record.code],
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
        table=partial(_table, run),
        most_rows=MOST_ROWS,
        settings=yaml.safe_dump(
            _shareable(study.model_dump(mode="json", exclude_none=True)),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )


def _table(run: Any, path: str) -> pd.DataFrame:
    """A table as the report shows it, with people in whole numbers."""
    table = run.table(Path(path).stem)
    if Path(path).stem in ("exposure", "rises", "return_periods") and "population" in table:
        return table.assign(population=table["population"].round().astype("Int64"))
    return table


def _basename(path: str) -> str:
    return Path(path.split("?")[0]).name


def _shareable(value: Any, key: str = "") -> Any:
    """Settings with bare file names, since a path may name its user, and an address may hold a token."""
    if isinstance(value, dict):
        return {name: _shareable(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [_shareable(child, key) for child in value]
    return _basename(value) if key in ("path", "studies", "recipe") and isinstance(value, str) else value


def _embed(path: Path) -> str:
    """A picture as a data URL: an animation as it is, a figure at half its print resolution."""
    if path.suffix == ".gif":
        return f"data:image/gif;base64,{base64.b64encode(path.read_bytes()).decode()}"
    buffer = io.BytesIO()
    with Image.open(path) as image:
        image.reduce(2).save(buffer, "webp", quality=88, method=0)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _cell(value: Any) -> str:
    """A table's value as a reader wants it: three decimals, or three figures of a very small number."""
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_integer(value):
        return f"{value:,}"
    if pd.api.types.is_float(value):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2g}" if abs(value) < 0.001 else f"{value:.3f}"
    return str(value)


def cite(cited: set[str], work: str) -> str:
    """Add a work, given by its key or in full, to those `cited`, and return its authors' surnames and its year.

    >>> cite(set(), "genuer")
    'Genuer, Poggi and Tuleau-Malot (2015)'
    """
    cited.add(reference := WORKS.get(work, work))
    authors, bracket, _ = reference.partition(")")
    return re.sub(r",(?:[ -]\w\.)+", "", authors) + bracket
