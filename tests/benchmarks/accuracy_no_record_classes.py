"""The main map's classes with no record: how much of each real flood they call "very low" or "low"."""

import numpy as np
import pandas as pd
from accuracy_no_record import fitted_without
from accuracy_water import heading, row
from areas import AREAS, PAIRS, open_study, read_flood

import floodbook as fb
from floodbook import mapping, sampling, workflow
from floodbook.grid import load
from floodbook.workflow.steps.factors import study_factors

MOST_VERY_LOW = 0.05
COLUMNS = ['flooded, "very low"', 'flooded, "low"', 'dry, "very low"', 'dry, "high" or more', "error of the level (m)"]


def predicted(study):
    """The area's elevation, and the surface and classes that notebook 08 gives it from the terrain alone."""
    model = fb.NoRecord()
    factors = load(study_factors(study, model.own_factors))
    model.fit(sampling.with_factors(sampling.sample_background(factors, 100), factors))
    extent = load(mapping.flood_extent(fb.predict_map(model, factors), model.cutoff_))
    water = workflow.permanent_water(study, factors.elevation)
    rivers = fb.main_rivers(workflow.read_study_dem(study), **workflow.surface_options(study))
    surface = load(workflow.predicted_surface(study, extent, water, rivers, workflow.LEVEL_ERROR_M))
    return factors.elevation, surface, fb.classify_freeboard(surface, predicted=extent, water=water).to_numpy()


def shares(study, flood, surface, classes):
    """The figures of `COLUMNS`. The level's error is its median gap from the level that the flood's outline gives."""
    wet, dry = (classes[(flood.to_numpy() == label) & (classes < mapping.WATER)] for label in (1, 0))
    fitted = fb.water_surface(workflow.read_study_dem(study), flood, **workflow.surface_options(study))
    gaps = (surface.water_level.to_numpy() - fitted.water_level.to_numpy())[flood.to_numpy() == 1]
    return np.mean(wet == 1), np.mean(wet == 2), np.mean(dry == 1), np.mean(dry >= 4), abs(np.nanmedian(gaps))


def print_table(corner, rows):
    table = pd.DataFrame(rows, COLUMNS).T
    worst = table.max().mask(table.columns == COLUMNS[2], table.min())
    heading(corner, *COLUMNS)
    for name, own in [*table.iterrows(), ("**mean**", table.mean()), ("**worst**", worst)]:
        row(name, *(f"{share:.1%}" for share in own.iloc[:-1]), f"{own.iloc[-1]:.1f}")
    near = (table.iloc[:, -1] <= workflow.LEVEL_ERROR_M).sum()
    print(f"\nThe level is within {workflow.LEVEL_ERROR_M:g} m for {near} of {len(table)}.")
    return table.iloc[:, 0].mean()


def main(names):
    """Print the tables for these areas, or all, and return the targets that are missed."""
    tables = {"main flood": {}, "larger flood": {}}
    for name in names or AREAS:
        study = open_study(name)
        with fitted_without(name):
            dem, *made = predicted(study)
        tables["main flood"][name] = shares(study, workflow.study_inventory(study, dem), *made)
        for event in dict.fromkeys(large for area, _, large in PAIRS if area == name):
            tables["larger flood"][f"{name} {event}"] = shares(study, read_flood(name, event, dem), *made)
    means = {corner: print_table(corner, rows) for corner, rows in tables.items() if rows}
    return [f'"very low" under the {corner}' for corner, mean in means.items() if mean > MOST_VERY_LOW]
