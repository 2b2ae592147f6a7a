"""Which rows of a table are samples: those with a label and a place that no other has."""

from typing import Self

import numpy as np
import pandas as pd

from floodbook.catalogue import described
from floodbook.io.files import file_name, listing
from floodbook.io.sample_columns import IDENTIFIER, Columns
from floodbook.io.sample_places import Places
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note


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
    place = kept.index[kept].to_series() if points is None else points[kept].round(3).groupby(["x", "y"]).ngroup()
    mixed = flooded[kept].groupby(place).transform("nunique") > 1
    repeated = place.duplicated() & ~mixed
    dropped["at the same place as one of the other label"] = int(mixed.sum())
    dropped["at the same place as another"] = int(repeated.sum())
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
    if points is None:
        note(
            f"{name} has no coordinates, so its folds are random, and its scores flatter the models. If two columns "
            "hold them, name those, as in `columns: {x: NAME, y: NAME}`."
        )
    if points is None and (equal := int(values.loc[rows].duplicated().sum())):
        note(f"{equal:,} rows of {name} equal another in every factor. They are kept, since they may be other places.")
    if gaps := [f"{factor} ({count:,})" for factor, count in values.loc[rows].isna().sum().items() if count]:
        note(f"Of the {len(rows):,} samples of {name}, some have no value for {listing(gaps, 30)}. They are kept.")
    samples = pd.concat([points, flooded.rename("flooded"), values.astype(np.float32)], axis=1).loc[rows]
    samples = samples.reset_index(drop=True).astype({"flooded": int})
    for factor in (factor.name for factor in columns.factors.values() if factor.kind == "class"):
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
