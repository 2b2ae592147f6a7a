"""A study's ready table of samples, and what the report says of it."""

from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS, Factor, describe, described, meant_factor
from floodbook.io.files import file_name
from floodbook.io.samples import read_samples
from floodbook.messages import FloodbookError, note
from floodbook.sampling.samples import leaks_in, sample_background, with_factors
from floodbook.sampling.splits import Split, make_splits, with_design
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.factors import open_factors
from floodbook.workflow.study import Study
from floodbook.workflow.study.table import factor_names, table_factors


def study_table(study: Study, like: xr.DataArray | None = None) -> pd.DataFrame:
    """`read_samples` for the study's table, with just its `factors`, under their rasters' names and by `row`.

    A column that repeats the label is refused.
    """
    samples = read_samples(study.table, like)
    columns = describe(samples)
    names = factor_names(study, columns)
    _refuse_leaks(samples, [name for name in names if not _is_terrain(name)], study)
    samples = samples.drop(columns=columns.keys() - names).rename(columns=names)
    samples.index = pd.Index(samples.attrs["rows"], name="row")
    return described(samples, {name: replace(columns[column], name=name) for column, name in names.items()})


def kept_factors(study: Study) -> list[str]:
    """The factors whose columns `table.keep` vouches for."""
    assert study.table
    names = table_factors(study)
    return [name for column in study.table.keep if (name := meant_factor(column, names))]


def table_design(study: Study) -> dict[str, Any]:
    """The study's `sampling` as arguments of `split_table`. Unless `points` is set, as many rows train as can."""
    return study.sampling.model_dump(exclude={"dry", "buffer_m", *{"points"} - study.sampling.model_fields_set})


def table_background(factors: xr.Dataset, samples: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Cells from the whole area with the columns of a table's samples, so with no x and y if those have none."""
    background = with_factors(sample_background(factors, seed=seed), factors[list(describe(samples))])
    return background[[name for name in background if name in samples]]


def saved_table(run: Run) -> tuple[pd.DataFrame, pd.DataFrame, Any, list[Split]]:
    """The points, cells, background and splits of notebook 02, from the run folder alone."""
    facts = run.facts
    factors = {name: Factor.named(name, attrs) for name, attrs in facts["table"]["columns"].items()}
    types = dict.fromkeys(factors, "float32")
    tables = [described(run.table(name).set_index("row").astype(types), factors) for name in ("samples", "cells")]
    design = tables[0].attrs | facts["design"] | {key: facts["table"][key] for key in ("crs", "metres_per_unit")}
    points, cells = with_design(*tables, record="points", **design)
    background = table_background(open_factors(run), points, run.study.seed) if run.study.has_rasters else None
    return points, cells, background, make_splits(points, cells, facts["predictors"])


def table_facts(study: Study, samples: pd.DataFrame) -> dict[str, Any]:
    """What was read from the table, and what was left out."""
    read = {key: samples.attrs[key] for key in ("crs", "metres_per_unit", "ignored", "counts")}
    columns = {name: factor.attrs for name, factor in describe(samples).items()}
    return {"table": read | {"placed": "x" in samples, "columns": columns}, "predictors": list(columns)}


def _is_terrain(column: str) -> bool:
    """What a DEM alone gives cannot carry the flood, however well it separates."""
    return (name := meant_factor(column, FACTORS)) is not None and not (FACTORS[name].needs or FACTORS[name].simulated)


def _refuse_leaks(samples: pd.DataFrame, columns: list[str], study: Study) -> None:
    assert study.table
    factors, problems = describe(samples), []
    numbers = samples.astype(dict.fromkeys(columns, float))
    for name, leak in leaks_in(numbers, [factors[name] for name in columns]).items():
        if name in (meant_factor(kept, columns) for kept in study.table.keep):
            note(f"The column {name} {leak}. It is kept, as by `allow_leak`, so the scores may be no test at all.")
        else:
            problems.append(
                f"table: the column {name} of {file_name(study.table)} {leak}. That is a leak: a model would read the "
                "answer from it. List it under `table.ignore`; or, if it owes nothing to the floods, `table.keep`."
            )
    if problems:
        raise FloodbookError("\n".join(problems))
