"""A run's rasters as named layers, for its web map and its QGIS project."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from floodbook.catalogue import Factor
from floodbook.io.geotiff import open_raster
from floodbook.messages import FloodbookError
from floodbook.webmap.page import Layer, WebMap, with_rivers
from floodbook.workflow.runs.run import LANDMARKS, RIVERS, Run, raster_name
from floodbook.workflow.study.models import MODELS

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MAIN, WATER, CHECKS, OTHERS, FACTORS = "The main map", "Water", "Checks", "Other models", "Factors"
TRUST = raster_name("trust")


def run_layers(run: Run) -> dict[str, Layer]:
    """Every current raster by its path, with the main map first."""
    facts, paths = run.facts, [path for path in run.outputs if path.endswith(".tif")]
    layers: dict[str, Layer] = {}
    for name, (group, title, shown_as, attrs) in _described(facts).items():
        if (path := raster_name(name)) in paths:
            asked = group == MAIN and (name != facts.get("lead") or not facts.get("freeboard_m"))
            asked |= name in ("annual_probability", "flood_depth")
            layers[path] = Layer(title, partial(_open, run.folder / path, shown_as or name, attrs), group, asked)
    factors = {raster_name(own["name"], "factors"): Factor.of(own) for own in facts.get("factors", [])}
    spreads = _percentiles(run)
    for path in (path for path in paths if path not in layers):
        factor = factors.get(path) or Factor(Path(path).stem, Path(path).stem.replace("_", " ").capitalize())
        opened = partial(_open, run.folder / path, factor.name, factor.attrs | {"percentiles": spreads.get(path, [])})
        layers[path] = Layer(factor.label, opened, FACTORS if path in factors else CHECKS)
    order = [MAIN, WATER, CHECKS, OTHERS, FACTORS]
    return dict(sorted(layers.items(), key=lambda item: order.index(item[1].group)))


def _percentiles(run: Run) -> dict[str, list[float]]:
    """Those of notebook 01's table, by the path of each factor that has a spread."""
    if not run.has("tables/factors.csv"):
        return {}
    rows = run.table("factors").reindex(columns=["factor", "percentile_1", "median", "percentile_99"]).to_numpy()
    return {raster_name(name, "factors"): own for name, *own in rows.tolist() if own[0] < own[-1]}


def _open(path: Path, name: str, attrs: dict[str, Any]) -> xr.DataArray:
    return open_raster(path, name, attrs)


def _described(facts: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """By a map's name: its group and title, and any other name and attributes that choose its legend."""
    lead, later = facts.get("lead"), facts.get("next_flood", {})
    flood = "predicted" if facts.get("applied") or facts.get("unchecked") else "recorded"
    said = "simulated" if flood == "recorded" and facts.get("simulated_record") else flood
    simulated = {"flooded_m": facts.get("depth_bounds", [0])[0]}
    error = "Freeboard's margin of error" + ", taken off for the class" * bool(facts.get("freeboard_m"))
    found: dict[str, Any] = {
        f"{lead}_classes": (MAIN, "Flood susceptibility"),
        "freeboard": (MAIN, f"Height above the {said} flood (freeboard)"),
        "freeboard_error": (MAIN, error),
        f"{flood}_depth": (MAIN, f"Depth of the {said} flood"),
        f"{lead}": (MAIN, "The main model's score", "susceptibility"),
        f"{lead}_difference": (MAIN, "Its score in the scenario, less today's", "difference"),
        "trust": (MAIN, "Trust"),
        "annual_probability": (WATER, "Chance of a flood in any year", "", {"return_periods": later.get("years", [])}),
        **{f"depth_rise_{m:g}": (WATER, f"Depth of a flood {m:g} m higher") for m in later.get("rises_m", [])},
        "flood_depth": (WATER, "Peak depth in the simulation", "", simulated),
        "final_depth": (WATER, "Final depth in the simulation", "", simulated),
        "arrival_hours": (WATER, "Arrival in the simulation", "", {"units": "hours", "colours": "plasma"}),
        "water_level": (WATER, f"Water level of the {said} flood", "", {"units": "m", "colours": "Blues"}),
        f"{lead}_extent": (CHECKS, "Called flooded by the main model"),
        f"{lead}_probability": (CHECKS, "The main model's probability", "susceptibility"),
        "applicability": (CHECKS, "Like the training data"),
        "uncertainty": (CHECKS, "Standard deviation of the score", "", {"colours": "Purples"}),
        "agreement": (CHECKS, "Share of the models that call it flooded"),
    }
    for model, label in ({name: own.label for name, own in MODELS.items()} | facts.get("labels", {})).items():
        found.setdefault(f"{model}_classes", (OTHERS, f"{label}: classes"))
        found.setdefault(model, (OTHERS, f"{label}: score", "susceptibility"))
        found.setdefault(f"{model}_difference", (OTHERS, f"{label}: the scenario less today", "difference"))
    for part in ("belief", "disbelief", "uncertainty", "plausibility"):
        found[f"ebf_{part}"] = OTHERS, f"EBF: {part}"
    return {name: (*row, *("", {})[len(row) - 2 :]) for name, row in found.items()}


def run_map(run: Run, layers: dict[str, Layer] | None = None, every: bool = False) -> WebMap:
    """A run's web map: with `every` raster, or else with the main map's and the depths that a planner asks for."""
    layers = dict(layers or run_layers(run))
    dem, trust = layers.get(raster_name("elevation", "factors")), layers.pop(TRUST, None)
    shown = [own for path, own in layers.items() if every or own.asked or own.group == MAIN or "depth_rise" in path]
    if not shown:
        raise FloodbookError("This run has no current maps or factors. Run notebook 01, and then this cell again.")
    relief = dem.raster if dem and dem.raster.shape == shown[0].raster.shape else None
    landmarks = with_rivers(open_shapes(run, LANDMARKS), open_shapes(run, RIVERS))
    return WebMap(shown, relief, trust, landmarks, " · ".join(notices(run)))


def open_shapes(run: Run, path: str) -> "GeoDataFrame | None":
    """Every layer of one of a run's GeoPackages as one table, or None if it has no such file."""
    import pyogrio

    if not run.has(path):
        return None
    layers = pyogrio.list_layers(run.folder / path)[:, 0]
    return pd.concat([pyogrio.read_dataframe(run.folder / path, layer=name) for name in layers], ignore_index=True)


def notices(run: Run) -> list[str]:
    """The lines that the sources' licences want under a map."""
    facts = run.facts
    lines = [facts.get(f"source {key}", {}).get("notice", own.notice) for key, own in run.study.sources().items()]
    lines += [row["notice"] for row in facts.get("borrowed", [])]
    return list(dict.fromkeys(re.sub(r"\s+", " ", line) for line in lines if line))
