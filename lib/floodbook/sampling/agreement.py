"""Whether rasters are the ones that a table's factor values were taken from.

A model that learnt from the table and maps other values gives a map that looks sound and is not. Yet honest values
differ too, by rounding and resampling. So each raster is held to its own standard: it must agree with the table about
as well as it does with itself one cell away.
"""

from collections.abc import Collection
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import MOST_RANKS, Factor, describe, described, listed, look_up
from floodbook.grid import Grid, overview, values_at
from floodbook.messages import FloodbookError, note

MOST_POINTS = 5000
FEWEST_POINTS = 10
AROUND = np.array(sorted(product((-1, 0, 1), repeat=2), key=np.count_nonzero))
"""Steps in rows and columns: a cell, the four at its sides, and the four at its corners."""
LOOSE = 0.7
"""An agreement under this is noted."""
SCALE = 1.2
"""The ratio that counts as another unit."""
REVERSED = "it runs the other way, as reversed ranks or a changed sign do"
UNRELATED = "its values do not follow the table's"


class _Verdict(NamedTuple):
    points: int
    measure: str
    agreement: float
    difference: float
    fault: str


def check_agreement(
    samples: pd.DataFrame, factors: xr.Dataset, vouched: Collection[str] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Refuse rasters that do not hold a table's factor values at its points, before they are mapped with its model.

    Parameters
    ----------
    samples : DataFrame
        As from `read_samples`, with the rasters as its `like`. Without `x` and `y`, the dry rows must look like a
        sample of the rasters' cells.
    factors : Dataset
        A raster for each of the table's factors, under the same name.
    vouched : list of str, optional
        The factors whose dry rows may be unlike the area, since you know that column and raster share one scale.

    Returns
    -------
    samples : DataFrame
        The samples with the rasters' class codes and descriptions.
    agreement : DataFrame
        For each factor, the `points` compared, the `measure` (Spearman's rank correlation, or for classes the share
        that are equal), its value as `agreement`, and the median absolute `difference` in the factor's unit.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> samples, agreement = check_agreement(samples, factors)
    >>> float(agreement.loc["slope", "difference"])
    0.0
    """
    own = describe(samples)
    if lacking := [name for name in own if name not in factors]:
        raise FloodbookError(
            f"No raster is given for the table's {', '.join(lacking)}. Give each factor one under its name, or leave "
            "its column out with `ignore`."
        )
    factors = factors[list(own)]
    facts, placed = describe(factors), "x" in samples
    some = np.sort(np.random.default_rng(0).permutation(len(samples))[:MOST_POINTS])
    cells = _cells_around(samples.iloc[some], factors) if placed else {}
    area = pd.DataFrame({} if placed else {name: overview(factors[name]).to_numpy().ravel() for name in facts})
    dry = samples["flooded"].to_numpy()[some] == 0
    values = {name: samples[name].astype(float).to_numpy() for name in own}
    verdicts = {}
    for name, factor in facts.items():
        fault, codes = _other_kind(values[name], own[name], factor), listed(factors[name].attrs, "codes")
        if own[name].labels not in ({}, factor.labels) and not fault:
            under = (values[name][some], cells[name][0]) if placed else None
            values[name], fault = _recoded(values[name], own[name], factor, under)
        if fault:
            verdicts[name] = _Verdict(0, "", np.nan, np.nan, fault)
        elif placed:
            verdicts[name] = _compare(values[name][some], cells[name], dry, factor, codes)
        else:
            verdicts[name] = _compare_range(values[name], area[name].to_numpy(), factor, codes)
    if not placed:
        amounts = [name for name in facts if facts[name].kind == "continuous" and not verdicts[name].fault]
        dry_rows = pd.DataFrame(values)[amounts].iloc[some[dry]]
        for name, fault in _unlike(dry_rows, area[amounts].dropna(how="all")).items():
            verdicts[name] = verdicts[name]._replace(fault="" if name in vouched else fault)
    if faults := {name: verdict.fault for name, verdict in verdicts.items() if verdict.fault}:
        raise _refusal(faults, {name: column[some] for name, column in values.items()}, cells, dry, facts)
    if not placed:
        note(
            "The table has no coordinates, so only its ranges, correlations and class codes were compared with the "
            "rasters'. Make sure that they are the very rasters that it was taken from: other codes may not show."
        )
    elif loose := [f"{name} ({each.agreement:.2f})" for name, each in verdicts.items() if each.agreement < LOOSE]:
        note(
            f"These rasters agree only loosely with the table, as resampled ones do: {', '.join(loose)}. The map may "
            "be poorer than the scores; cells of the size that the table was taken at would avoid that."
        )
    columns = {name: pd.Series(column, samples.index, np.float32, name) for name, column in values.items()}
    columns |= {
        name: columns[name].astype("category").cat.rename_categories(int)
        for name in facts
        if facts[name].kind == "class"
    }
    table = pd.DataFrame(verdicts.values(), pd.Index(verdicts, name="factor")).drop(columns="fault")
    return described(samples.assign(**columns), facts), table


def _cells_around(samples: pd.DataFrame, factors: xr.Dataset) -> dict[str, np.ndarray]:
    """Each raster's values at the points, with a row for each step of `AROUND`, and NaN off the grid."""
    grid = Grid.of(factors)
    rows, columns = np.array(grid.cells(samples.x, samples.y))[:, None] + AROUND.T[:, :, None]
    inside = grid.contains(rows, columns)
    cells = {str(name): np.full(rows.shape, np.nan) for name in factors}
    if inside.any():
        found = values_at(factors, rows[inside], columns[inside])
        for name, values in cells.items():
            values[inside] = found[name]
    off = np.isnan([values[0] for values in cells.values()]).all(axis=0).mean()
    if off > 0.5:
        raise FloodbookError(
            f"{off:.0%} of the table's points lie off the rasters, or where they have no value. Check the table's "
            "`crs` and coordinates, and that the rasters cover its area."
        )
    if off > 0.01:
        note(f"{off:.0%} of the table's points lie off the rasters. They train and score the models all the same.")
    return cells


def _other_kind(values: np.ndarray, own: Factor, raster: Factor) -> str:
    if raster.kind != "class":
        return "it holds amounts, and the table the names of classes" if own.labels and own.kind == "class" else ""
    return "it holds class codes, and the table fractions" if (np.nan_to_num(values) % 1).any() else ""


def _recoded(
    values: np.ndarray, own: Factor, raster: Factor, under: tuple[np.ndarray, np.ndarray] | None
) -> tuple[np.ndarray, str]:
    """Named classes in the raster's codes: by their names, or else by the code that most of their points lie on."""

    def spelt(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    if raster.kind != "class":
        return values, ""
    named = {spelt(name): code for code, name in raster.labels.items()}
    codes = {code: named[spelt(name)] for code, name in own.labels.items() if spelt(name) in named}
    counts = pd.Series(values).value_counts()
    found = {}
    if under is not None:
        pairs = pd.DataFrame({"own": under[0], "other": under[1]}).dropna()
        for (code, other), count in pairs.value_counts().items():
            if code not in codes and other not in codes.values() and count > (pairs.own == code).sum() / 2:
                codes[int(code)] = found[own.class_name(code)] = int(other)
    lost = counts[~counts.index.isin(list(codes))]
    names = ", ".join(map(own.class_name, lost.index[:12]))
    if lost.sum() > 0.01 * counts.sum():
        return values, f"none of its classes is the table's {names}; put the raster's codes in the table"
    if found:
        matches = ", ".join(f"{name} is {raster.class_name(code)}" for name, code in found.items())
        note(f"The table's classes of {own.name} are matched to the raster's by where their points lie: {matches}.")
    if len(lost):
        note(f"The raster of {own.name} has no class for {names}, so {lost.sum():,} samples have a gap there.")
    return look_up(values, codes).astype(float), ""


def _compare(values: np.ndarray, cells: np.ndarray, dry: np.ndarray, factor: Factor, codes: list) -> _Verdict:
    both = ~np.isnan(values + cells[0])
    if both.sum() < min(FEWEST_POINTS, np.isfinite(values).sum()) or both.sum() <= np.isfinite(values).sum() / 4:
        return _Verdict(int(both.sum()), "", np.nan, np.nan, "it has no value at most of the points")
    values, cells = values[both], cells[:, both]
    cells = np.where(np.isnan(cells), cells[0], cells)
    if factor.kind == "class":
        return _Verdict(
            len(values), "share equal", np.mean(values == cells[0]), np.nan, _class_fault(values, cells, codes)
        )
    differences = np.abs(values - cells[0])
    if factor.kind == "circular" or (
        values.min() >= -1 and 350 < values.max() <= 360 and "aspect" in factor.name.lower()
    ):
        differences = np.minimum(differences, np.abs(360 - differences))
    agreement = _rank_correlation(values, cells[0])
    return _Verdict(
        len(values), "rank correlation", agreement, np.median(differences), _amount_fault(values, cells, dry[both])
    )


def _is_close(agreement: float, with_itself: list[float], count: int) -> bool:
    """Whether a correlation or kappa is clearly over 0, and not far under that between neighbouring cells."""
    return bool(agreement > 0.1 and 1 - agreement <= 2 * (1 - np.mean(with_itself)) + 0.02 + 3 / count)


def _class_fault(values: np.ndarray, cells: np.ndarray, codes: list) -> str:
    def kappa(first: np.ndarray, second: np.ndarray) -> float:
        shares = [pd.Series(each).value_counts(normalize=True) for each in (first, second)]
        chance = (shares[0] * shares[1]).sum()
        return (np.mean(first == second) - chance) / (1 - chance) if chance < 1 else 1

    pairs = pd.DataFrame({"own": values, "other": cells[0]}).value_counts()
    totals = [pairs.groupby(level=level).transform("sum") for level in (0, 1)]
    mutual = pairs[(pairs >= 5) & (pairs > 0.6 * np.maximum(*totals))]
    if changed := [f"{own:g} is its {other:g}" for own, other in mutual.index if own != other]:
        return f"it has other class codes: the table's {', '.join(changed[:5])}"
    if absent := _absent(values, np.append(codes, cells)):
        return absent
    with_itself = [kappa(corner, cells[0]) for corner in cells[5:]]
    return "" if _is_close(kappa(values, cells[0]), with_itself, len(values)) else UNRELATED


def _absent(values: np.ndarray, codes: np.ndarray) -> str:
    """The table's common classes that a raster lacks. A rare one may be lost in resampling."""
    counts = pd.Series(values).value_counts()
    absent = counts[~counts.index.isin(codes) & (counts >= max(5, 0.02 * counts.sum()))]
    return f"it lacks the table's classes {', '.join(f'{code:g}' for code in absent.index[:12])}" if len(absent) else ""


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    ranks = pd.DataFrame({"first": first, "second": second}).rank()
    return float(ranks.corr().iloc[0, 1]) if ranks.std().all() else float(np.array_equal(first, second))


def _step(values: np.ndarray) -> float:
    """What the values were rounded to, or 0."""
    steps = 10.0 ** -np.arange(5)
    return next((step for step in steps if np.allclose(values / step, np.round(values / step), rtol=2e-7, atol=0)), 0)


def _amount_fault(values: np.ndarray, cells: np.ndarray, dry: np.ndarray) -> str:
    step, correlation = max(_step(values), _step(cells[0])), _rank_correlation(values, cells[0])
    own, around = (np.round(each / step) * step if step else each for each in (values, cells))
    own = np.where(np.abs(values - cells[0]) < 0.999 * step, around[0], own)  # rounded either way
    with_itself = [_rank_correlation(corner, around[0]) for corner in around[5:]]
    follows = _is_close(_rank_correlation(own, around[0]), with_itself, len(own))
    if correlation < -0.3:
        return REVERSED
    if not (follows or correlation > 0.995 or _are_ranks(values, cells[0])):
        return UNRELATED
    fits = follows and not _are_ranks(values, cells[0]) and _same_scale(values, cells, dry, step, correlation)
    return "" if fits else _other_scale(values, cells[0])


def _are_ranks(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one has a few values and the other many, over a wider range than rounding explains."""
    few, many = sorted((first, second), key=lambda each: len(np.unique(each)))
    beyond = (many < few.min() - _step(few) / 2) | (many > few.max() + _step(few))
    return bool(len(np.unique(few)) <= MOST_RANKS < len(np.unique(many)) and beyond.mean() > 0.1)


def _same_scale(values: np.ndarray, cells: np.ndarray, dry: np.ndarray, step: float, correlation: float) -> bool:
    """Whether the two are alike in level and in slope. Values that span orders of magnitude are compared as logarithms.

    Averaging narrows a raster's spread, but leaves the regression of the finer values on the coarser near 1. So neither
    regression may be clearly steeper than that. The less the two correlate, the less that tells.
    """
    sizes = np.abs(cells[0][cells[0] != 0])
    if dry.sum() >= 5 * FEWEST_POINTS:  # floods keep to the low corners of a coarse cell
        values, cells = values[dry], cells[:, dry]
    if len(sizes) and np.quantile(sizes, 0.99) > 30 * (usual := max(np.median(sizes), step)):
        values, cells, step = np.arcsinh(values / usual), np.arcsinh(cells / usual), step / usual
    elif min(values.min(), cells[0].min()) >= 0:  # averaging keeps an amount's mean
        less, more = sorted([values.mean(), cells[0].mean()])
        if more - 3 * (values - cells[0]).std() / np.sqrt(len(values)) - step / 2 > SCALE * less:
            return False
    own, other = (np.clip(each, *np.quantile(each, [0.01, 0.99])) for each in (values, cells[0]))
    nearby = np.abs(np.clip(cells[1:], other.min(), other.max()) - other).mean()
    scatter = np.abs(own - other - np.median(own - other)).mean()
    rounding = min(0.6 * step, 0.5 * min(own.std(), other.std()) + 0.01 * abs(other.mean()))
    slack = min(1.5 * nearby, 1.2 * scatter) + rounding + 0.05 * other.std() + 1e-6 * abs(other.mean())
    steepest = max(_least_slope(own, other), _least_slope(other, own))
    return bool(abs(own.mean() - other.mean()) <= slack and steepest <= SCALE + 1.5 * (1 - correlation))


def _least_slope(x: np.ndarray, y: np.ndarray) -> float:
    """The slope of y on x, less three of its standard errors (White's, since the scatter is uneven)."""
    x, y = x - x.mean(), y - y.mean()
    spread = x @ x or np.inf
    slope = x @ y / spread
    return slope - 3 * np.linalg.norm(x * (y - slope * x)) / spread


def _other_scale(own: np.ndarray, other: np.ndarray) -> str:
    """Both ranges, and what most likely sets them apart."""
    ranges = "it holds {:.4g} to {:.4g} where the table has {:.4g} to {:.4g}".format(*_ends(other), *_ends(own))
    small, large = sorted((own, other), key=lambda each: np.abs(each).mean())
    ratio = np.abs(large).mean() / (np.abs(small).mean() or np.nan)
    if (len(np.unique(own)) <= MOST_RANKS) != (len(np.unique(other)) <= MOST_RANKS):
        cause = "one is reclassified into ranks"
    elif abs(ratio * 0.3048 - 1) < 0.05:
        cause = "one is in feet, and the other in metres"
    elif small.min() >= 0 and small.max() <= 1 < large.max():
        cause = "one is normalised from 0 to 1"
    elif 1.65 < ratio < 2.3 and small.min() >= 0 and small.max() <= 90:
        cause = "one has another unit, such as a slope in percent for one in degrees"
    else:
        cause = "one has another unit, scale or datum"
    return f"{ranges}, as if {cause}"


def _ends(values: np.ndarray) -> tuple[float, float]:
    return values.min(), values.max()


def _compare_range(values: np.ndarray, cells: np.ndarray, factor: Factor, codes: list) -> _Verdict:
    """What can be told with no coordinates: that the table's values are among the raster's, and span some of them."""
    values, cells = values[~np.isnan(values)], cells[~np.isnan(cells)]
    if not (len(cells) and len(values)):
        return _Verdict(0, "", np.nan, np.nan, "it has no value to compare")
    if factor.kind == "class":
        held = np.append(codes, np.unique(cells))
        return _Verdict(
            len(values), "share among its codes", np.isin(values, held).mean(), np.nan, _absent(values, held)
        )
    slack = 0.05 * np.ptp(cells) + _step(values) / 2
    within = np.mean((values >= cells.min() - slack) & (values <= cells.max() + slack))
    fits = within >= 0.8 and np.ptp(values) >= 0.2 * np.ptp(np.quantile(cells, [0.05, 0.95]))
    return _Verdict(len(values), "share within its range", within, np.nan, "" if fits else _other_scale(values, cells))


def _unlike(dry: pd.DataFrame, area: pd.DataFrame) -> dict[str, str]:
    """The columns whose dry rows are no likely sample of the area, in their level, large values or correlations.

    Floods take little from the large values of a factor, and a reversed factor turns all of its correlations.
    """
    area, faults = area.iloc[:: len(area) // (10 * MOST_POINTS) + 1], {}
    turned = (dry.corr("spearman") * area.corr("spearman")).sum() - 1
    for name in dry:
        own, cells = dry[name].dropna().to_numpy(), area[name].dropna().to_numpy()
        if len(own) < FEWEST_POINTS:
            continue
        share = max(0.85, 1 - np.mean(cells != 0) / 2)
        margin, step = np.sqrt(share * (1 - share) / len(own)), _step(own)
        low, high = np.quantile(np.abs(cells), np.clip([share - margin, share + margin], 0, 1))
        lowest, highest = np.quantile(cells, [0.15, 0.9])
        is_level = lowest - step / 2 <= np.median(own) <= highest + step / 2
        if not (is_level and low / SCALE - step <= np.quantile(np.abs(own), share) <= high * SCALE + step):
            faults[name] = _other_scale(own, cells)
        elif turned[name] < -0.05 - 2 * len(dry.columns) / len(own) and turned[name] == turned.min():
            faults[name] = REVERSED
    return faults


def _refusal(
    faults: dict[str, str],
    values: dict[str, np.ndarray],
    cells: dict[str, np.ndarray],
    dry: np.ndarray,
    facts: dict[str, Factor],
) -> FloodbookError:
    for name in faults if cells else ():
        fitting = (
            other
            for other in faults
            if other != name and not _compare(values[name], cells[other], dry, facts[other], []).fault
        )
        if other := next(fitting, None):
            faults[name] = f"the table's column fits the raster given for {other}, so the layers seem to be swapped"
    unrelated = list(faults.values()).count(UNRELATED)
    fix = "Give the rasters that the table was taken from, or extract the table again from these."
    if unrelated >= len(facts) / 3:
        fix += " The points may be shifted: check the `crs` of the table and of the rasters."
    if unrelated:
        fix += " If the grid's cells are much larger than the rasters', make them smaller."
    opening = "These rasters do not agree with the table, so a map made from them would be wrong."
    if not cells:
        opening = "The table has no coordinates, and its values are unlike these rasters', so their map may be wrong."
        fix += (
            " If its dry points come from only part of the area, add the coordinates; or list under `table.keep` "
            "the columns that you know to be on their rasters' scale."
        )
    lines = [f"- {name}: {fault}." for name, fault in faults.items()]
    return FloodbookError("\n".join([opening, *lines, fix]))
