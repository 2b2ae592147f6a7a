"""From a record of floods to tables of samples: balanced points, cells at natural prevalence, and a background."""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage
from scipy.spatial import KDTree

from floodbook.catalogue import FACTORS, NOT_FACTORS, Factor, describe, described
from floodbook.grid import BLOCK, Grid, masked, values_at
from floodbook.messages import FloodbookError, collected, note, suggest
from floodbook.parallel import compute

FEWEST = 10  # of each class
CELLS = 60_000
BACKGROUND_CELLS = 200_000
ENOUGH_FLOODS = 200  # among the cells that score the models
MOST_CELLS = 500_000  # that are drawn to find so many
CANDIDATES = 30  # dry cells considered for each one that a design picks
DRY_DESIGNS = ("random", "buffered", "matched")
_PLACE_IT = "Put it there with fb.read_layer(path, like=dem), or with .rio.reproject_match(dem)."

LEAST_FLOODS = 30
"""With fewer samples, a sound layer may match them by chance."""
LEAST_OVERLAP = 0.85
"""The CSI from which a pattern is the flood's own, allowing for a shifted or coarser copy."""


def sample(
    factors: xr.Dataset | Mapping[str, xr.DataArray],
    flood: xr.DataArray,
    points: int = 1700,
    *,
    dry: str = "random",
    buffer_m: float = 200,
    allow_leak: Collection[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Draw equal numbers of flooded and dry cells, with the value of each factor there.

    Parameters
    ----------
    factors : Dataset
        Rasters on one grid, as from `terrain_factors` and `read_layer`. The area is where `elevation` has a value, or
        without that, where any factor has one.
    flood : DataArray
        1 for flooded, 0 for dry and NaN for unknown, on the same grid, as from `read_inventory`. A mask will do.
    points : int
        How many in all. There are fewer, with a warning, if the record has too few of either class.
    dry : {"random", "buffered", "matched"}
        Where dry points lie: anywhere, at least `buffer_m` from any flood, or as far from rivers as the flooded
        points are, which needs the factor `distance_to_river`.
    buffer_m : float
        The gap for `dry="buffered"`, in metres.
    allow_leak : list of str
        Factors to keep although they redraw the flood, as its depth or an image taken during it does. Any other that
        does is refused, since it would score perfectly and predict nothing. Factors made from the DEM are not tested.
    seed : int
        The same seed draws the same cells.

    Returns
    -------
    DataFrame
        `x` and `y` in the grid's CRS, `flooded` (1 or 0), and a column for each factor: float32 with NaN for gaps, or
        for a class factor a categorical of its codes. `attrs` carry the factors' descriptions and the unit of `x`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> samples = fb.sample(fb.terrain_factors(dem, ["slope", "hand"]), flood, points=200)
    >>> list(samples), int(samples.flooded.sum())
    (['x', 'y', 'flooded', 'slope', 'hand'], 100)
    """
    if not points >= 2 * FEWEST:
        raise FloodbookError(f"`points` must be at least {2 * FEWEST}, not {points}.")
    factors = _aligned(factors)
    grid, facts = Grid.of(factors), describe(factors)
    flood = on_grid(flood, grid, "The flood record")
    labels = labels_of(flood)
    record = record_of(flood, labels)
    labels[~_checked_area(factors)] = -1
    random = np.random.default_rng(seed)
    with collected(any_thread=False):  # these cells only look for leaks, so their prevalence is no news
        cells = draw_cells(labels, record, CELLS, random, "The flood record")
    drawn = draw_points(labels, grid, int(points), random, dry, buffer_m, factors.get("distance_to_river"))
    table = with_factors(labelled(grid, labels, np.concatenate([drawn, cells]), record), factors)
    _refuse_leaks(table[len(drawn) :], [allow_leak] if isinstance(allow_leak, str) else allow_leak)
    table = table[: len(drawn)].reset_index(drop=True)
    table = table.assign(**{name: _categories(table[name]) for name in facts if facts[name].kind == "class"})
    table.attrs["record"] = record_of_points(record)
    if gaps := [f"{name} ({share:.0%})" for name, share in table.isna().mean().items() if share > 0.05]:
        note(
            f"Some factors have no value at many of the points: {', '.join(gaps)}. If their gaps follow the flood, a "
            "model that takes NaN as it is will learn that; fb.validate fills them first."
        )
    return table


def sample_cells(flood: xr.DataArray, count: int = CELLS, seed: int = 0) -> pd.DataFrame:
    """The x, y and `flooded` of about `count` cells at the record's own prevalence."""
    labels = labels_of(flood)
    record = record_of(flood, labels)
    cells = draw_cells(labels, record, count, np.random.default_rng(seed), "The inventory")
    return labelled(Grid.of(flood), labels, cells, record).reset_index(drop=True)


def sample_background(factors: xr.Dataset, count: int = BACKGROUND_CELLS, seed: int = 0) -> pd.DataFrame:
    """The x and y of unlabelled cells drawn evenly from the area, whose number of cells is `attrs["area_cells"]`."""
    grid, area = Grid.of(factors), compute(_area(factors))[0].to_numpy()
    x, y = grid.centres(*np.divmod(draw(area, count, np.random.default_rng(seed)), grid.width))
    table = pd.DataFrame({"x": x, "y": y})
    table.attrs["area_cells"] = int(np.count_nonzero(area))
    return table


def with_factors(table: pd.DataFrame, factors: xr.Dataset) -> pd.DataFrame:
    """The table with each factor's value at its x and y, and their descriptions."""
    return tables_with_factors([table], factors)[0]


def tables_with_factors(tables: list[pd.DataFrame], factors: xr.Dataset) -> list[pd.DataFrame]:
    """As `with_factors` for each of several tables, in one pass over the rasters."""
    facts = describe(factors)
    places = np.vstack([table[["x", "y"]].to_numpy() for table in tables])
    values = values_at(factors, *Grid.of(factors).cells(*places.T))[list(facts)].astype(np.float32)
    joined, start = [], 0
    for table in tables:
        own = values.iloc[start : (start := start + len(table))].set_axis(table.index)
        both = pd.concat([table.drop(columns=list(facts), errors="ignore"), own], axis=1)
        both.attrs = table.attrs
        joined.append(described(both, facts))
    return joined


def labels_of(flood: xr.DataArray) -> np.ndarray:
    """A record as int8, with -1 for unknown. It is read in strips, so that no larger copy is made."""
    labels = np.empty(flood.shape, np.int8)
    for top in range(0, len(labels), BLOCK):
        strip = np.asarray(compute(flood.data[top : top + BLOCK])[0])
        wet, dry = strip == 1, strip == 0
        if (others := ~(wet | dry | pd.isna(strip))).any():
            raise FloodbookError(
                f"A flood record may hold only 1 (flooded), 0 (dry) and NaN (unknown), but this one has "
                f"{strip[others][0]}. Recode it, or read its file with fb.read_inventory(path, like=dem, flooded=...)."
            )
        labels[top : top + BLOCK] = wet.view(np.int8) - ~(wet | dry)
    return labels


def record_of(flood: xr.DataArray, labels: np.ndarray) -> str:
    """`extent`, `points` or `presence`. A raster that does not say is of points if its known cells mostly lie alone."""
    if "record" in flood.attrs:
        return flood.attrs["record"]
    known = labels >= 0
    return "extent" if 2 * np.count_nonzero(known[:, 1:] & known[:, :-1]) > np.count_nonzero(known) else "points"


def record_of_points(record: str) -> str:
    """The kind of record that balanced points are, which never tell what share of the area floods."""
    return "points" if record == "extent" else record


def labelled(grid: Grid, labels: np.ndarray, cells: np.ndarray, record: str) -> pd.DataFrame:
    """The x, y and `flooded` of some cells, under their flat indices."""
    x, y = grid.centres(*np.divmod(cells, grid.width))
    table = pd.DataFrame({"x": x, "y": y, "flooded": labels.ravel()[cells].astype(int)}, index=cells)
    table.attrs = {"record": record, "metres_per_unit": grid.metres_per_unit}
    return table


def draw(mask: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` of a mask's true cells (or all, if there are fewer), in order, with no index of the whole mask."""
    ends = np.cumsum(np.count_nonzero(mask, axis=1))
    ranks = np.sort(random.choice(ends[-1], min(count, ends[-1]), replace=False))
    starts = np.concatenate([[0], ends[:-1]])
    rows = enumerate(np.split(ranks, np.searchsorted(ranks, ends[:-1])))
    found = [row * mask.shape[1] + np.flatnonzero(mask[row])[own - starts[row]] for row, own in rows if len(own)]
    return np.concatenate([np.empty(0, np.int64), *found])


def draw_cells(labels: np.ndarray, record: str, count: int, random: np.random.Generator, where: str) -> np.ndarray:
    """Cells at the record's own prevalence; where it has floods alone, as many background cells as floods."""
    flooded, dry = int(np.count_nonzero(labels == 1)), int(np.count_nonzero(labels == 0))
    if min(flooded, dry) < FEWEST:
        raise FloodbookError(
            f"{where} has {flooded:,} flooded and {dry:,} dry cells to use, and at least {FEWEST} of each are needed. "
            "Add records, or set a smaller cell size (grid.cell_size in a study) if several points share a cell. "
            "Fewer can still check a map that is made with no `inventory`: give them as `evaluation.inventory`."
        )
    if record == "presence":
        floods = others = min(flooded, dry, count // 2)
    else:
        rarer = min(flooded, dry) / (flooded + dry)
        share = min(max(count, min(ENOUGH_FLOODS / rarer, MOST_CELLS)) / (flooded + dry), 1)
        floods, others = (max(round(share * total), FEWEST) for total in (flooded, dry))
        if round(share * min(flooded, dry)) < FEWEST:
            note(f"{where} is so one-sided that its rarer class is over-sampled, which overstates that class's share.")
    return np.concatenate([draw(labels == 1, floods, random), draw(labels == 0, others, random)])


def draw_points(
    labels: np.ndarray,
    grid: Grid,
    points: int,
    random: np.random.Generator,
    design: str,
    buffer_m: float,
    river_distance: xr.DataArray | None,
    setting: str = "buffer_m",
) -> np.ndarray:
    """Equal numbers of flooded and dry cells, the dry ones by one of `DRY_DESIGNS`. `setting` names `buffer_m`."""
    if design not in DRY_DESIGNS:
        raise FloodbookError(f"'{design}' is not a design for dry points. {suggest(str(design), DRY_DESIGNS)}")
    wanted = points // 2
    flooded = draw(labels == 1, wanted, random)
    dry = draw(labels == 0, len(flooded) * (1 if design == "random" else CANDIDATES), random)
    if design == "buffered":
        dry = dry[_distance_to_flood(labels, dry) * grid.cell_size >= buffer_m]
        if len(dry) < FEWEST:
            raise FloodbookError(f"Hardly any dry cell is {buffer_m:g} m from a flood. Lower {setting}.")
    count = min(len(flooded), len(dry))
    flooded = random.permutation(flooded)[:count]
    dry = random.permutation(dry)
    dry = _matched(river_distance, flooded, dry) if design == "matched" else dry[:count]
    if count < wanted:
        note(f"The inventory allows {count:,} flooded and {count:,} dry points, not the {wanted:,} of each asked for.")
    return np.concatenate([np.sort(flooded), np.sort(dry)])


def _distance_to_flood(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    flooded = labels == 1
    shore = np.argwhere(flooded & ~ndimage.binary_erosion(flooded))
    return KDTree(shore).query(np.column_stack(np.divmod(cells, labels.shape[1])))[0]


def _matched(river_distance: xr.DataArray | None, flooded: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each flood in turn, the unused candidate whose distance from a river is most like its own."""
    if river_distance is None:
        raise FloodbookError("Matched dry points need the factor distance_to_river. Add it, or use another design.")
    cells = np.divmod(np.concatenate([flooded, candidates]), river_distance.sizes["x"])
    distances = values_at(river_distance.rename("distance"), *cells)["distance"].to_numpy(float)
    wanted, offered = np.split(distances, [len(flooded)])
    order = np.argsort(offered, kind="stable")
    nearest = np.searchsorted(offered[order], np.sort(wanted))
    steps = np.arange(len(wanted))
    unused = np.minimum(np.maximum.accumulate(nearest - steps), len(offered) - len(wanted)) + steps
    return candidates[order[unused]]


def _aligned(factors: xr.Dataset | Mapping[str, xr.DataArray]) -> xr.Dataset:
    """The factors as a Dataset of plain rasters on one grid."""
    if not isinstance(factors, Mapping) or not factors:
        raise FloodbookError("`factors` must be a Dataset with one raster or more, as from fb.terrain_factors(dem).")
    if taken := [str(name) for name in factors if name in NOT_FACTORS]:
        raise FloodbookError(f"A factor cannot be called {' or '.join(taken)}, which tables of samples use. Rename it.")
    grid = Grid.of(next(iter(factors.values())).squeeze(drop=True))
    return xr.Dataset({name: masked(on_grid(raster, grid, f"The factor {name}")) for name, raster in factors.items()})


def on_grid(raster: xr.DataArray, grid: Grid, what: str) -> xr.DataArray:
    """The raster with the grid's own coordinates, if its cells are the grid's. It need not carry a CRS."""
    if isinstance(raster, xr.DataArray) and set((raster := raster.squeeze(drop=True)).dims) == {"y", "x"}:
        raster = raster.transpose("y", "x")
        centres = grid.centres(np.arange(grid.height), np.arange(grid.width))
        if (
            raster.shape == grid.shape
            and raster.rio.crs in (None, grid.crs)
            and np.allclose(np.r_[raster["x"], raster["y"]], np.concatenate(centres), 0, grid.transform.a / 1000)
        ):
            return grid.raster(raster.data, attrs=raster.attrs)
    raise FloodbookError(f"{what} is not one raster on the factors' grid, which is {grid}. {_PLACE_IT}")


def _area(factors: xr.Dataset) -> xr.DataArray:
    if "elevation" in factors:
        return factors["elevation"].notnull()
    return reduce(or_, (raster.notnull() for raster in factors.values()))


def _checked_area(factors: xr.Dataset) -> np.ndarray:
    """The area's cells. Refuses what xarray leaves of a raster from another grid that was put into a Dataset.

    That is no value at all, or if the two grids share some cell centres, values in every so many columns.
    """
    found, area = compute(factors.notnull().any("y"), _area(factors))
    for name in factors:
        columns = np.flatnonzero(found[name])
        if not len(columns):
            raise FloodbookError(f"The factor {name} has no value. It may have come from another grid. {_PLACE_IT}")
        if len(columns) > 2 and (step := np.gcd.reduce(np.diff(columns))) > 1:
            raise FloodbookError(
                f"The factor {name} has values in only one column of every {step}, so it came from a coarser grid. "
                + _PLACE_IT
            )
    return area.to_numpy()


def _categories(codes: pd.Series) -> pd.Series:
    if (codes.dropna() % 1).any():
        raise FloodbookError(
            f"{codes.name} is a class factor, but its values are not whole codes. If it is a measurement, read it with "
            'kind="continuous"; if it was resampled, use the nearest neighbour.'
        )
    known = np.unique(codes.dropna())
    places = np.where(codes.isna(), -1, known.searchsorted(codes))
    return pd.Series(pd.Categorical.from_codes(places, known.astype(int)), codes.index)


def _refuse_leaks(cells: pd.DataFrame, allowed: Collection[str]) -> None:
    problems = []
    for name, leak in leaks_in(cells, filter(_may_leak, describe(cells).values())).items():
        if name in allowed:
            note(f"The factor {name} {leak}. It is kept by `allow_leak`, so the scores may be no test at all.")
        else:
            problems.append(
                f"The factor {name} {leak}. That is a leak: a model would read the answer from it. Remove it, or use "
                f"one from before the flood. If it owes nothing to the record, pass allow_leak=[{name!r}]."
            )
    if problems:
        raise FloodbookError("\n".join(problems))


def _may_leak(factor: Factor) -> bool:
    """What the DEM alone gives cannot carry the flood, however well it separates; a file of rivers can."""
    return factor.name not in FACTORS or bool(factor.needs) or factor.simulated or factor.name == "distance_to_river"


def leaks_in(cells: pd.DataFrame, factors: Iterable[Factor]) -> dict[str, str]:
    """How each of these factors gives away the labels of cells at natural prevalence, for those that do."""
    flooded, record = cells["flooded"].to_numpy(bool), cells.attrs["record"]
    found = {factor.name: find_leak(cells[factor.name].to_numpy(), flooded, record, factor.kind) for factor in factors}
    return {name: leak for name, leak in found.items() if leak}


def find_leak(values: np.ndarray, flooded: np.ndarray, kind: str = "extent", factor_kind: str = "continuous") -> str:
    """How a factor gives the labels away, or "" if it does not. `kind` is the record's.

    A measurement that merely separates well passes smoothly from flooded to dry values. A copy of the flood does not:
    one value fills one side, as depth is 0 on dry land, or hardly any value lies between the two sides.
    """
    if min(flooded.sum(), (~flooded).sum()) < LEAST_FLOODS:
        return ""
    gaps = np.isnan(values)
    if _is_the_flood(gaps, flooded, kind):
        return "has no value just where it flooded"
    if _is_the_flood(~gaps, flooded, kind):
        return "has values only where it flooded"
    values, flooded = values[~gaps], flooded[~gaps]
    if min(flooded.sum(), (~flooded).sum()) < LEAST_FLOODS:
        return ""
    if factor_kind == "class":
        classes = pd.Series(flooded).groupby(values)
        cut = _best_cut(classes.transform("mean").to_numpy(), flooded, kind)
        copied = cut is not None and len(values) >= 20 * classes.ngroups
    else:
        values = values if np.median(values[flooded]) >= np.median(values[~flooded]) else -values
        cut = _best_cut(values, flooded, kind)
        copied = cut is not None and _is_abrupt(values, flooded, cut)
    return "redraws the recorded flood" if copied else ""


def _is_the_flood(marked: np.ndarray, flooded: np.ndarray, kind: str) -> bool:
    """Points cannot show an overlap, and background points lie in the flood too; but none of theirs may miss it."""
    if kind == "extent":
        overlaps = np.sum(marked & flooded) >= LEAST_OVERLAP * np.sum(marked | flooded)
        return overlaps and marked[~flooded].mean() <= 0.5  # where nearly all flooded, the whole area overlaps it
    most_others = 0.25 if kind == "presence" and flooded.sum() >= 100 else 0.02
    return marked[flooded].mean() >= 0.98 and marked[~flooded].mean() <= most_others


def _best_cut(values: np.ndarray, flooded: np.ndarray, kind: str) -> float | None:
    """The cut with the best CSI, if what lies above it is the flood."""
    levels, places = np.unique(values, return_inverse=True)
    hits, called = (np.cumsum(np.bincount(places, weights)[::-1])[::-1] for weights in (flooded, None))
    best = int(np.argmax(hits / (called + hits[0] - hits)))
    return (levels[best - 1] + levels[best]) / 2 if _is_the_flood(places >= best, flooded, kind) else None


def _is_abrupt(values: np.ndarray, flooded: np.ndarray, cut: float) -> bool:
    sides = values[flooded], values[~flooded]
    ends = np.array([np.median(side) for side in sides])
    if any(np.mean(np.abs(side - end) <= 1e-6 * np.ptp(ends)) >= 0.8 for side, end in zip(sides, ends, strict=True)):
        return True
    near = np.abs(ends - cut).min() / 3
    empty = all(np.mean(np.abs(side - cut) < near) < 0.01 for side in sides)
    return empty and near > np.median(np.diff(np.unique(values)))  # not just the step between whole numbers
