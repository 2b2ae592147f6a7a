"""Which rows of a table are samples: those with a label and a place that no other has."""

from typing import Self

import numpy as np
import pandas as pd

from floodbook.catalogue import described
from floodbook.io.files import file_name
from floodbook.io.sample_columns import FEW, IDENTIFIER, Columns
from floodbook.io.sample_places import Places
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note

RARE = 0.02
"""Equal rows are one place if chance would give such a row fewer twins than this."""


class _Rows(tuple):
    """Row numbers. pandas would copy them one by one at every selection."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def as_samples(columns: Columns, flooded: pd.Series, places: Places, source: Source) -> pd.DataFrame:
    """The rows that can be learnt from and scored, in the form that `sample` gives."""
    values, points, name = columns.values, places.points, file_name(source)
    faults = {
        "without a label": flooded.isna(),
        "without coordinates": False if points is None else points.x.isna(),
        "without any factor value": values.isna().all(axis=1),
        "that repeat another row": columns.copies & (points is not None or IDENTIFIER in columns.ignored.values()),
    }
    kept, dropped = pd.Series(True, values.index), {}
    for fault, rows in faults.items():
        dropped[fault], kept = int((kept & rows).sum()), kept & ~np.asarray(rows)
    measured = [factor.name for factor in columns.factors.values() if factor.kind != "class"]
    place = _same_by_values(values[kept], measured) if points is None else _groups(points[kept].round(3))
    mixed = flooded[kept].groupby(place).transform("nunique") > 1
    repeated = place.duplicated() & ~mixed
    where = "with the same factor values as" if points is None else "at the same place as"
    dropped |= {f"{where} one of the other label": int(mixed.sum()), f"{where} another": int(repeated.sum())}
    rows = place.index[~mixed & ~repeated]
    reasons = "; ".join(f"{count:,} {fault}" for fault, count in dropped.items() if count)
    left_out = reasons and f"Of the {len(values):,} rows of {name}, some are left out: {reasons}."
    wet = int(flooded[rows].sum())
    if wet in (0, len(rows)):
        raise FloodbookError(
            f"{name} gives {wet:,} flooded and {len(rows) - wet:,} dry samples, and a model needs both. Check `label`, "
            f"`flooded` and `dry`. Flooded points alone are an `inventory`, which needs rasters. {left_out}".strip()
        )
    if left_out:
        note(left_out)
    samples = pd.concat([points, flooded.rename("flooded"), values.astype(np.float32)], axis=1).loc[rows]
    samples = samples.reset_index(drop=True).astype({"flooded": int})
    for factor in columns.factors.keys() - measured:
        samples[factor] = samples[factor].astype("category").cat.rename_categories(int)
    samples.attrs = {
        "record": "points",
        "crs": places.crs and places.crs.to_string(),
        "metres_per_unit": places.crs.axis_info[0].unit_conversion_factor if places.crs else 1.0,
        "rows": _Rows(rows.tolist()),
        "ignored": columns.ignored,
        "counts": {"rows": len(values), **{f"rows {fault}": count for fault, count in dropped.items()}}
        | {"flooded points": wet, "dry points": len(rows) - wet},
    }
    return described(samples, columns.factors)


def _groups(table: pd.DataFrame) -> pd.Series:
    """A number that equal rows share."""
    return pd.util.hash_pandas_object(table + 0.0, index=False)  # adding 0 makes -0 into 0


def _same_by_values(values: pd.DataFrame, measured: list[str]) -> pd.Series:
    """A number that rows share if they are equal, and chance would hardly make them so.

    Only finely measured factors count as evidence, since in classes and ranks different places are often alike; and
    only a row's two rarest values, since flat land is alike in many factors at once.
    """
    groups = _groups(values)
    distinct = values[~groups.duplicated()]
    shares = [np.ones(len(values))] * 2
    for name in measured:
        others = distinct[name].value_counts(dropna=False) - 1
        if len(others) > FEW:  # a value that no other row has could be shared as often as the column's are
            least = max(distinct[name].duplicated(keep=False).mean(), RARE / 2)
            shares.append(values[name].map(others).clip(least).to_numpy() / len(distinct))
    by_chance = len(distinct) * np.sort(shares, axis=0)[:2].prod(axis=0)
    return groups.where(by_chance < RARE, np.arange(len(values), dtype=np.uint64))
