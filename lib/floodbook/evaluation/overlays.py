"""What a weighted overlay rests on: the area of each rank, and how far its map moves when its weights do."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.breaks import Method, classify
from floodbook.grid import Grid, each_block, masked, overview
from floodbook.mapping import class_bounds
from floodbook.messages import FloodbookError
from floodbook.models.encoding import Bins, Codes, Intervals, Ranges
from floodbook.models.overlay import Overlay

REMOVED = -1.0
"""The change of a weight that takes its factor out."""
HIGH = 4
SIDE = 600
GAP = "No value"


def weight_sensitivity(
    model: Overlay,
    factors: xr.Dataset | pd.DataFrame,
    changes: Sequence[float] = (REMOVED, -0.5, -0.2, 0.2, 0.5),
    method: Method = "equal",
) -> pd.DataFrame:
    """How far an overlay's map moves when each weight in turn is changed, and the others make up the difference.

    This tells how much the map owes to one judgement. It does not tell whether the map is right.

    Parameters
    ----------
    model : AHP or Entropy
        A fitted overlay of two or more factors.
    factors : xarray.Dataset or pandas.DataFrame
        The factors, of which an even lattice of up to 600 × 600 cells is used; or a table of cells of the area.
    changes : list of float
        Shares of its own size by which a weight is changed: 0.2 is a fifth more, and -1 removes the factor. The others
        keep their proportions, and no weight passes 1.
    method : {"equal", "quantile", "natural"}
        How each map is cut into five classes.

    Returns
    -------
    pandas.DataFrame
        A row for each `factor` and `change`, with the new `weight`; the shares of the area that take another class
        (`class_changed`), that are then high or very high (`high_share`), and that cease to be (`leaves_high`); and the
        mean size of the change in score (`score_shift`).

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> ahp = fb.AHP(weights={"hand": 60, "slope": 40}).fit(factors[["slope", "hand"]].to_dataframe().dropna())
    >>> fb.weight_sensitivity(ahp, factors, [-0.5, 0.5])[["factor", "change", "weight"]]
      factor  change  weight
    0   hand    -0.5     0.3
    1   hand     0.5     0.9
    2  slope    -0.5     0.2
    3  slope     0.5     0.6
    """
    if not isinstance(model, Overlay) or np.count_nonzero(getattr(model, "weights_", ())) < 2:
        raise FloodbookError("Give a fitted AHP or Entropy that weighs two factors or more.")
    if not len(changes) or not all(change >= REMOVED for change in changes):
        raise FloodbookError("`changes` are shares of a weight, from -1 up, such as [-0.2, 0.2].")
    cells = factors
    if isinstance(factors, xr.Dataset):
        cells = pd.concat(_cells(overview(factors[_read(model, factors)], SIDE), model))

    def mapped(weights: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        other = copy(model)
        other.weights_ = weights
        scores = other.susceptibility(cells).astype(np.float32)
        return scores, classify(scores, class_bounds(scores, method))

    (scores, classes), rows = mapped(model.weights_), []
    for name, own in model.weights_.items():
        for change in changes:
            weight = min(own * (1 + change), 1)
            weights = (model.weights_ * (1 - weight) / (1 - own)).mask(model.weights_.index == name, weight)
            new_scores, new = mapped(weights)
            moved = (new != classes, new >= HIGH, (classes >= HIGH) & (new < HIGH), np.abs(new_scores - scores))
            rows.append((name, change, weight, *(float(each.mean()) for each in moved)))
    columns = ["factor", "change", "weight", "class_changed", "high_share", "leaves_high", "score_shift"]
    return pd.DataFrame(rows, columns=columns)


def rating_table(model: Overlay, factors: xr.Dataset | pd.DataFrame) -> pd.DataFrame:
    """Each `factor`'s `class`, its ends `low` and `high`, `rank`, `area_km2` and `share`, and the factor's `weight`.

    Every cell of a Dataset is counted. A table's rows give shares alone. Gaps have a row of their own.
    """
    rasters = isinstance(factors, xr.Dataset)
    counts = {name: np.zeros(len(bins.labels) + 2, int) for name, bins in model.bins_.items()}
    for cells in _cells(factors, model) if isinstance(factors, xr.Dataset) else [model._table(factors)]:
        for name, bins in model.bins_.items():
            values = cells[name].to_numpy()
            places = np.where(np.isnan(values), len(bins.labels) + 1, bins.index(values))
            if name in model.rated_ and len(strays := np.unique(values[places == len(bins.labels)])):
                codes = ", ".join(f"{code:g}" for code in strays[:10])
                raise FloodbookError(f"`ratings`: {name} has classes with no rank: {codes}. Add them to its `ranks`.")
            counts[name] += np.bincount(places, minlength=len(counts[name]))
    tables = []
    for name, bins in model.bins_.items():
        ranks, (low, high) = model.ranks(name), _ends(bins)
        table = pd.DataFrame({"factor": name, "class": [*bins.labels, "Other classes", GAP]})
        table = table.assign(low=low, high=high, rank=[*ranks, *ranks[bins.index(np.full(1, np.nan, np.float32))]])
        table["area_km2"] = counts[name] * (Grid.of(factors).cell_km2 if rasters else np.nan)
        table["share"], table["weight"] = counts[name] / counts[name].sum(), model.weights_[name]
        tables.append(table[(counts[name] > 0) | ((table.index < len(bins.labels)) & isinstance(bins, Ranges))])
    return pd.concat(tables, ignore_index=True)


def _ends(bins: Bins) -> tuple[pd.Series, pd.Series]:
    """The ends of each range, of which the outer ones are open; or each class's code."""
    if isinstance(bins, Intervals | Ranges):
        return pd.Series([np.nan, *bins.bounds]), pd.Series(bins.bounds)
    codes = pd.Series(bins.codes if isinstance(bins, Codes) else [], dtype=float)
    return codes, codes


def _read(model: Overlay, factors: xr.Dataset) -> list[str]:
    """The model's factors, and the elevation, which marks the area."""
    if missing := [name for name in model.factors_ if name not in factors]:
        raise FloodbookError(f"The model needs {', '.join(missing)}, which the factors lack.")
    return list(dict.fromkeys([*model.factors_, *["elevation"] * ("elevation" in factors)]))


def _cells(factors: xr.Dataset, model: Overlay) -> Iterator[pd.DataFrame]:
    """The cells of the area, a block at a time."""
    names = _read(model, factors)
    for _, blocks in each_block([masked(factors[name]) for name in names], local=True):
        by_name = dict(zip(names, blocks, strict=True))
        inside = ~np.isnan([by_name["elevation"]] if "elevation" in by_name else blocks).all(axis=0)
        yield pd.DataFrame({name: by_name[name][inside] for name in model.factors_}, dtype=np.float32, copy=False)
