"""A study's own layers as factors, each held against the derived factor that it replaces."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS, meant_factor
from floodbook.grid import overview
from floodbook.io.layers import read_layer
from floodbook.io.sources import Layer
from floodbook.io.supplied import RANK, SCORE, unknown_direction
from floodbook.messages import FloodbookError, note
from floodbook.models import NO_RECORD_FACTORS
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import mapped_models
from floodbook.workflow.study.plan import storms

RELATED, ALIKE = 0.5, 0.8
"""The rank correlations from which a layer shows its direction, and its unit."""
SAME_SIZE = 1.2
OTHER_UNITS: dict[str, dict[str, Callable]] = {
    "m": {"ft": lambda m: m / 0.3048, "km": lambda m: m / 1000, "cm": lambda m: m * 100},
    "°": {"percent": lambda degrees: 100 * np.tan(np.radians(degrees)), "radians": np.radians},
}


def layer_options(study: Study, name: str, file: Layer) -> dict[str, Any]:
    """Keywords of `read_layer`. A layer keeps its values where the user's breaks or table are written in them."""
    options: dict[str, Any] = {"storm": name in storms(study)}
    if study.table and not (file.kind or file.scores) and (name not in FACTORS or FACTORS[name].kind != "class"):
        options["kind"] = "class" if meant_factor(name, study.table.classes) else "continuous"
    if study.table or meant_factor(name, study.ratings):
        options |= {"convert": False, "direction": file.direction or "unknown"}
    return options


def study_layers(
    study: Study, files: Mapping[str, Layer], area: xr.DataArray, derived: Mapping | None = None
) -> dict[str, xr.DataArray]:
    """These layers within the mask `area`. One that replaces a `derived` factor is compared with it."""
    return {name: _layer(study, name, file, area, (derived or {}).get(name)) for name, file in files.items()}


def _layer(study: Study, name: str, file: Layer, area: xr.DataArray, derived: xr.DataArray | None) -> xr.DataArray:
    options = layer_options(study, name, file)
    if derived is None:
        return read_layer(file, area, name=name, **options)
    options["direction"] = file.direction or "unknown"
    layer = read_layer(file, area, name=name, **options)
    if not study.table and FACTORS[name].kind == "continuous":
        layer = layer.assign_attrs(_shown(layer, derived, file, rated="convert" in options))
    if name in NO_RECORD_FACTORS and "recommended" in mapped_models(study) and layer.attrs["units"] != "m":
        raise FloodbookError(
            f"`recommended` reads {name} in metres, and nothing shows that {layer.attrs['file']} is. Give its `unit`, "
            "and no `ratings` in another; or if it holds ranks or scores, give the layer another name."
        )
    return layer


def _shown(layer: xr.DataArray, derived: xr.DataArray, file: Layer, rated: bool) -> dict[str, str]:
    """The direction and unit that a layer's likeness to the derived factor shows, where it does not state them."""
    factor, unit, what = FACTORS[str(layer.name)], layer.attrs["units"], layer.attrs["file"]
    pairs = pd.DataFrame({key: overview(own, 300).to_numpy().ravel() for key, own in enumerate([layer, derived])})
    pairs = pairs.dropna().astype(float)
    likeness, shown = np.nan_to_num(pairs.corr("spearman").loc[0, 1]), {}
    evidence = f"its rank correlation with the {factor.name} of the DEM is {likeness:.2f}"
    if factor.direction and not (file.direction or file.scores or layer.attrs["direction"]):
        if abs(likeness) >= RELATED:
            shown["direction"] = "rising" if (likeness > 0) == (factor.direction == "rising") else "falling"
            note(f"{what} is taken to be more flood-prone where it is {_side(shown['direction'])}, since {evidence}.")
        elif unit in (RANK, SCORE) and not rated:
            raise unknown_direction(factor.name, what, pairs[0].to_numpy())
    elif likeness <= -RELATED and factor.direction and not (file.direction or file.scores):
        raise FloodbookError(
            f"{what} runs the wrong way for its name: {evidence}. If that is meant, say whether its high values are "
            "the flood-prone ones (`direction: rising`) or its low ones (`direction: falling`)."
        )
    if unit or likeness < ALIKE:
        return shown
    if _same_size(pairs[0], pairs[1]):
        return shown | {"units": factor.unit}
    for other, convert in OTHER_UNITS.get(factor.unit, {}).items():
        if _same_size(pairs[0], convert(pairs[1])) and not rated:
            raise FloodbookError(
                f"{what} states no unit, and beside the {factor.name} of the DEM it seems to be in {other}. "
                f"Give it `unit: {other}`, or whichever it is in."
            )
    return shown


def _same_size(values: pd.Series, others: pd.Series) -> bool:
    size, other = values.abs().mean(), others.abs().mean()
    return bool(other / SAME_SIZE <= size <= other * SAME_SIZE)


def _side(direction: str) -> str:
    return "high" if direction == "rising" else "low"
