"""A study's own layers as factors, each held against the derived factor that it replaces."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS, RANK, SCORE, Factor, describe
from floodbook.grid import overview
from floodbook.io.footprints import naming
from floodbook.io.layers import read_layer
from floodbook.io.sources import Layer
from floodbook.io.supplied import unknown_direction
from floodbook.messages import FloodbookError, note
from floodbook.models import NO_RECORD_FACTORS
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import mapped_models
from floodbook.workflow.study.plan import baselines, rated_layers, storms
from floodbook.workflow.study.table import table_kinds

RELATED, ALIKE = 0.5, 0.8
"""The rank correlations from which a layer shows its direction, and its unit."""
SAME_SIZE = 1.2
LENGTHS = {"ft": 0.3048, "km": 1000, "cm": 0.01}


def layer_options(study: Study, name: str, file: Layer, compared: bool = False) -> dict[str, Any]:
    """Keywords of `read_layer`. A layer keeps its values where the user's breaks or table are written in them.

    Those, and a layer that is to be `compared` with a derived factor, need no `direction` yet.
    """
    options: dict[str, Any] = {"storm": name in storms(study)}
    options["convert"] = not (study.table or name in rated_layers(study))
    if compared or not options["convert"]:
        options["direction"] = file.direction or "unknown"
    if study.table and not (file.kind or file.scores or Factor.named(name).kind == "class"):
        options["kind"] = table_kinds(study).get(name, "continuous")
    return options


def study_layers(
    study: Study, files: Mapping[str, Layer], area: xr.DataArray, derived: Mapping | None = None
) -> dict[str, xr.DataArray]:
    """These layers within the mask `area`. One that replaces a `derived` factor is compared with it."""
    layers = {}
    for name, file in files.items():
        with naming(name, file):
            layers[name] = _layer(study, name, file, area, (derived or {}).get(name))
    return layers


def refuse_other_scales(factors: xr.Dataset, home: xr.Dataset) -> None:
    """Refuse a factor that the models of `home` would misread, since one of the two is a layer on another scale."""
    known = describe(home)
    for name, own in describe(factors).items():
        if name not in known or not (name in FACTORS or {own.unit, known[name].unit} & {RANK, SCORE}):
            continue
        here, there = (_scale(factor) for factor in (own, known[name]))
        if here != there:
            raise FloodbookError(
                f"The models learned {name} {there}, but here it is {here}. Give both studies the same kind of layer, "
                "and state its `unit`; or leave it out of `factors`."
            )


def _scale(factor: Factor) -> str:
    if factor.unit in (RANK, SCORE):
        return f"as ranks or scores ({factor.direction or 'of no direction'})"
    return "as classes" if factor.kind == "class" else f"in {factor.unit or 'no stated unit'}"


def _layer(study: Study, name: str, file: Layer, area: xr.DataArray, derived: xr.DataArray | None) -> xr.DataArray:
    options = layer_options(study, name, file, compared=derived is not None)
    layer = read_layer(file, area, name=name, **options)
    if study.table or name not in FACTORS:
        return layer
    if derived is not None and FACTORS[name].kind == "continuous" and not (file.scores or "class_names" in layer.attrs):
        layer = layer.assign_attrs(_shown(layer, derived, file, rated=not options["convert"]))
    models, turned = mapped_models(study), (layer.attrs["direction"] or None) != FACTORS[name].direction
    if name in NO_RECORD_FACTORS and "recommended" in models and study.dem and (turned or layer.attrs["units"] != "m"):
        raise FloodbookError(
            f"`recommended` reads {name} in metres, and nothing shows that {layer.attrs['file']} is. Give its `unit`, "
            "and no `ratings` in another; or if it holds ranks or scores, give the layer another name."
        )
    if turned and name in (*models, *baselines(study)):
        raise FloodbookError(
            f"{layer.attrs['file']} does not run as {name} does, so it cannot be the baseline of that name. State its "
            f"`direction`, and keep {name} out of `models`."
        )
    return layer


def _shown(layer: xr.DataArray, derived: xr.DataArray, file: Layer, rated: bool) -> dict[str, str]:
    """The direction and unit that a layer's likeness to the derived factor shows, where it does not state them."""
    factor, unit, what = FACTORS[str(layer.name)], layer.attrs["units"], layer.attrs["file"]
    pairs = pd.DataFrame({key: overview(own, 300).to_numpy().ravel() for key, own in enumerate([layer, derived])})
    pairs = pairs.dropna().astype(float)
    likeness, shown = np.nan_to_num(pairs.corr("spearman").loc[0, 1]), {}
    unsettled = not unit or (unit == SCORE and not file.direction)
    if likeness >= ALIKE and unsettled and (likely := _likely_unit(pairs[0], pairs[1], factor.unit)):
        if likely != factor.unit and not rated:
            raise FloodbookError(
                f"{what} states no unit, and beside the {factor.name} of the DEM it seems to be in {likely}. Give it "
                f"`unit: {likely}`, or whichever it is in; or if it holds scores, their `direction`."
            )
        shown["units"] = likely
    if factor.direction and not file.direction:
        direction = "rising" if (likeness > 0) == (factor.direction == "rising") else "falling"
        if abs(likeness) >= RELATED and direction != layer.attrs["direction"]:
            shown["direction"], side = direction, "high" if direction == "rising" else "low"
            note(
                f"The {side} values of {what} {'seem' if rated else 'are taken'} to be the flood-prone ones, since "
                f"its rank correlation with the {factor.name} of the DEM is {likeness:.2f}."
            )
        elif unit in (RANK, SCORE) and not rated:
            raise unknown_direction(factor.name, what, pairs[0].to_numpy())
    return shown


def _likely_unit(values: pd.Series, derived: pd.Series, unit: str) -> str:
    """The unit in which the derived factor, which is in `unit`, has much the size of these values; or ""."""
    sizes = {unit: derived} | {other: derived / metres for other, metres in LENGTHS.items() if unit == "m"}
    if unit == "°":
        sizes |= {"percent": 100 * np.tan(np.radians(derived)), "radians": np.radians(derived)}
    size = values.abs().mean()
    return next((name for name, own in sizes.items() if size / SAME_SIZE <= own.abs().mean() <= size * SAME_SIZE), "")
