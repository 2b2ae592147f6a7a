"""Scenarios: a run's own area under changed layers. What they change, and how far each map moves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from floodbook import plot
from floodbook.catalogue import describe
from floodbook.evaluation.experiments import MAP_SIDE
from floodbook.evaluation.exposure import exposure_table
from floodbook.evaluation.validation import Fit
from floodbook.grid import Grid, overview
from floodbook.mapping import WATER, flood_extent
from floodbook.messages import FloodbookError, note
from floodbook.sampling.samples import with_factors
from floodbook.sampling.splits import Split
from floodbook.workflow.steps.models import label_of
from floodbook.workflow.steps.water import without

SIGNS = {"rising": 1, "falling": -1, None: 0}


def changed_background(factors: xr.Dataset, today: xr.Dataset, background: pd.DataFrame) -> pd.DataFrame | None:
    """The factors at the run's background cells, or None if they are those of another area or grid than today's."""
    if Grid.of(factors) != Grid.of(today):
        return None
    changed = with_factors(background[["x", "y"]], factors)
    return changed if changed_shares(background, changed).get("elevation", 0) < 0.5 else None  # a dike may rise


def changed_shares(background: pd.DataFrame, changed: pd.DataFrame) -> pd.Series:
    """For each column that both have, the share of the cells at which it differs."""
    new, old = changed.align(background, "inner", axis=1)
    return (new.ne(old) & (new.notna() | old.notna())).mean()


def changes(background: pd.DataFrame, changed: pd.DataFrame) -> dict[str, float]:
    """Each factor that the scenario changes, and over what share of the area."""
    shares = changed_shares(background, changed)
    return {name: float(shares[name]) for name in describe(changed) if shares.get(name)}


def with_changed_factors(
    split: Split, predictors: Sequence[str], background: pd.DataFrame, changed: pd.DataFrame
) -> Split:
    """The split with any of the predictors that the scenario changes, even one that screening dropped."""
    if missing := [name for name in predictors if name not in changed]:
        raise FloodbookError(f"A scenario needs all of the run's factors. Add the inputs of: {', '.join(missing)}.")
    shares, kept = changes(background, changed), split.factors or predictors
    listed = [f"{name} ({100 * share:.3g}% of the area)" for name, share in shares.items()]
    note(f"The scenario differs from the run in: {', '.join(listed) or 'no factor'}.")
    if restored := [name for name in predictors if name in shares and name not in kept]:
        note(f"The scenario changes {', '.join(restored)}, which screening had dropped. The models take it again.")
    return replace(split, factors=[name for name in predictors if name in (*kept, *restored)])


def differences(maps: Mapping[str, xr.DataArray], before: xr.Dataset) -> dict[str, xr.DataArray]:
    """Each model's map less what the same fit said `before`, of today's factors."""
    return {str(name): Grid.of(own).raster(maps[str(name)].data - own.data) for name, own in before.items()}


def flooded(scores: xr.DataArray, cutoff: float, classes: xr.DataArray, population: Any) -> dict[str, float]:
    """The land and people where scores reach their cut-off, outside the permanent water of `classes`."""
    table = exposure_table(without(flood_extent(scores, cutoff), classes == WATER), population=population)
    return table.set_index("class").filter(["area_km2", "population"]).loc[1].to_dict()


def difference_sheet(maps: Mapping[str, xr.DataArray], dem: xr.DataArray) -> Figure:
    """Each model's difference on one scale, with a note of those that have none."""
    small = {label_of(name): overview(raster, MAP_SIDE) for name, raster in maps.items()}
    if unmoved := [label for label, values in small.items() if not abs(values).max() > 1e-6]:
        note(
            f"These models use no factor that the scenario changes, so their maps stay the same: {', '.join(unmoved)}."
        )
    limit = max(0.01, *(float(np.nanquantile(np.abs(values.to_numpy()), 0.995)) for values in small.values()))
    return plot.score_sheet(small, dem, "Scenario less today", "RdBu", CenteredNorm(halfrange=limit))


def contrary_models(
    fits: Mapping[str, Fit], predictors: Sequence[str], background: pd.DataFrame, changed: pd.DataFrame
) -> list[str]:
    """The models whose mean score falls where the changed factors all favour floods, or the reverse; with a note."""
    old, new, factors = background[::10], changed[::10], describe(background)
    pushes = {SIGNS[factors[name].direction] * np.sign((new[name] - old[name]).mean()) for name in predictors} - {0}
    if len(pushes) != 1:
        return []
    (push,) = pushes
    contrary = [name for name, fit in fits.items() if push * np.mean(fit.predict(new) - fit.predict(old)) < -1e-6]
    if contrary:
        note(
            f"The scenario should make floods {'more' if push > 0 else 'less'} likely, but these models move the "
            f"other way, so do not use their differences: {', '.join(map(label_of, contrary))}."
        )
    return contrary
