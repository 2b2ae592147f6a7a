"""A run's tables as readers see them: with headings, units and names in words, and as many decimals as they need."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from floodbook.evaluation.exposure import WHOLE_AREA
from floodbook.evaluation.sites import ANSWERS
from floodbook.io.landmarks import name_column
from floodbook.workflow.runs.run import Run
from floodbook.workflow.study.models import MODELS

PEOPLE = "people"
DECIMALS = {"longitude": 5, "latitude": 5, PEOPLE: 0, "freeboard (m)": 2, "its error (m)": 2, "depth (m)": 2}


@cache
def _headings() -> dict[str, str]:
    return dict(yaml.safe_load(Path(__file__).with_name("headings.yml").read_bytes()))


def heading(name: str) -> str:
    """A column's heading.

    >>> heading("auc_sd"), heading("water_level_m"), heading("flood_share")
    ('AUC (SD)', 'water level (m)', 'flood share')
    """
    if name.endswith("_sd"):
        return f"{heading(name[:-3])} (SD)"
    return _headings().get(name) or re.sub(r"_m$", " (m)", name).replace("_", " ")


def labels(facts: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """By the columns that hold them, the words for models, metrics and factors."""
    models = {name: model.label for name, model in MODELS.items()} | facts.get("labels", {})
    factors = {factor["name"]: factor["label"] for factor in facts.get("factors", [])}
    named = {"model": models, "reference": models, "metric": _headings()}
    return named | dict.fromkeys(("factor", "against", "input", "term"), factors)


def readable(table: pd.DataFrame, words: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """A table with headings, and with labels for its models and factors. A user's own columns stay as they are."""
    own = list(table)[: list(table).index("longitude")] if {"longitude", "latitude"} <= set(table) else []
    table = table.drop(columns="label") if {"model", "label"} <= set(table) - set(own) else table
    named = {name: table[name].map(lambda cell, name=name: words[name].get(cell, cell)) for name in {*words} & {*table}}
    scores = {name: f"{words['model'][name]}: score" for name in table if own and name in words["model"]}
    table = table.assign(**{name: column for name, column in named.items() if name not in own})
    return table.rename(columns=lambda name: name if name in own else scores.get(name) or heading(name))


def decimals(column: pd.Series) -> int | None:
    """The decimals that suit all of a column of numbers, or None if each value needs its own.

    >>> [decimals(pd.Series(values)) for values in ([987.0], [0.5, 1], [0.9854, 1], [7.058, 12.3], [0.12, 900])]
    [0, 1, 3, 1, None]
    """
    sizes = np.abs(column.to_numpy(float, na_value=np.nan))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if column.name in DECIMALS or not len(sizes):
        return DECIMALS.get(str(column.name), 0)
    exact = (places for places in (0, 1) if np.allclose(sizes, sizes.round(places), rtol=1e-7, atol=0))
    needed = _decimals_of(sizes.max())
    return next(exact, needed if sizes.min() >= 10.0 ** (1 - needed) or 0.1 < sizes.max() <= 1 else None)


def _decimals_of(size: float) -> int:
    return 0 if size >= 100 else 1 if size >= 10 else 2 if size > 1 else 3


def cell(value: Any, places: int | None = None) -> str:
    """A value as text: to some decimals, or else to about three figures. A small number never passes for zero.

    >>> cell(987.0), cell(12345.6), cell(0.98545), cell(-2.5), cell(3e-7, 3), cell(0.2, 0), cell(-0.001, 2)
    ('987', '12,346', '0.985', '−2.50', '3e−07', '0', '0.00')
    """
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_integer(value):
        return f"{value:,}".replace("-", "−")
    if not pd.api.types.is_float(value):
        return str(value)
    places = _decimals_of(abs(value)) if places is None else places
    return (f"{value:.2g}" if places == 3 and 0 < abs(value) < 0.001 else f"{value:z,.{places}f}").replace("-", "−")


def as_text(table: pd.DataFrame) -> tuple[list[bool], list[tuple[str, ...]]]:
    """Whether each column holds numbers, and each row's cells."""
    numeric = [column.dtype.kind in "iuf" for _, column in table.items()]
    places = [decimals(column) if number else None for number, (_, column) in zip(numeric, table.items(), strict=True)]
    columns = (
        [cell(value, own) for value in column.tolist()] for own, (_, column) in zip(places, table.items(), strict=True)
    )
    return numeric, list(zip(*columns, strict=True))


def share(value: float) -> str:
    """A percentage that is neither none nor all unless it is so.

    >>> [share(value) for value in (0, 0.00004, 0.0257, 0.27, 0.998, 1)]
    ['0%', 'under 0.1%', '2.6%', '27%', 'over 99%', '100%']
    """
    if 0 < value < 0.001 or 0.99 < value < 1 - 1e-9:
        return "under 0.1%" if value < 0.5 else "over 99%"
    return f"{value:.1%}" if 0 < value < 0.0995 else f"{value:.0%}"


def model_scores(metrics: pd.DataFrame, model: str, split: str) -> pd.DataFrame:
    """A model's scores in one test, by metric. A test that was not made has none."""
    return metrics[(metrics["split"] == split) & (metrics["model"] == model)].set_index("metric")


def class_rows(run: Run) -> list[dict[str, Any]]:
    """The main map's classes from the highest, each with its land and any people and buildings; and then water."""
    areas = run.table("class_areas")
    areas = areas[areas["model"] == run.facts["lead"]]
    if run.has("tables/exposure.csv"):
        exposure = run.table("exposure")
        areas = areas.merge(exposure[exposure["district"] == WHOLE_AREA].filter(["class", "population"]), "left")
    return sorted(areas.to_dict("records"), key=lambda row: -(row["class"] % 6))


def district_table(run: Run) -> pd.DataFrame:
    """What lies in each district's high and very high classes, with the most exposed district first."""
    table = run.table("exposure").filter(["district", "class", "area_km2", "population", "buildings", "road_km"])
    table = table[table["district"] != WHOLE_AREA]
    high = table[table["class"].isin([4, 5])].drop(columns="class").groupby("district").sum()
    high.insert(1, "share of its mapped land (%)", 100 * high["area_km2"] / table.groupby("district").area_km2.sum())
    return high.sort_values("population" if "population" in high else "area_km2", ascending=False).reset_index()


def site_table(run: Run) -> pd.DataFrame:
    """Each site's name and what the main map says of it, with the most exposed site first."""
    sites, source = run.table("sites"), run.study.exposure.points
    own = sites.iloc[:, : list(sites).index("longitude")] if "longitude" in sites else sites[[]]
    column = name_column(own, source.columns.get("name") if source else None) or next(iter(own), None)
    table = sites.filter(ANSWERS)
    table = table.rename(columns={"class_name": "class"}).fillna({"class": "not on the map"})
    table.insert(0, "site", own[column] if column else sites.index + 1)
    order = pd.DataFrame({"class": sites["class"], "height": sites.get("freeboard", 0)})
    return table.loc[order.sort_values(["class", "height"], ascending=[False, True], kind="stable").index]
