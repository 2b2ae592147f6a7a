"""A study's design: its points and cells, and which of their rows train and which are tested in each split."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from floodbook.catalogue import NOT_FACTORS
from floodbook.grid import Grid
from floodbook.messages import FloodbookError, note
from floodbook.sampling.folds import FEWEST_TO_TRAIN, FLOODS_PER_FOLD, buffer_room, clear_of, distance_to, spatial_folds
from floodbook.sampling.samples import (
    CELLS,
    draw,
    draw_cells,
    draw_points,
    labelled,
    labels_of,
    on_grid,
    record_of,
    record_of_points,
)

FINAL = "all"
"""The name of the split whose fits make the maps."""
AREA = "area"
"""The `split` of the further background cells against which a record of floods alone is scored. They never train."""
AREA_CELLS = 20_000
MOST_EVENT_FOLDS = 10
FOLD_SETTINGS = ("sampling.folds", "sampling.block_m", "sampling.fold_buffer_m")


@dataclass(frozen=True, eq=False)
class Split:
    """One training set, and the cells that test whatever is fitted to it."""

    name: str
    training: dict[str, np.ndarray]
    """Row numbers in the table of `points` and in that of `cells`."""
    tests: dict[str, np.ndarray]
    """Row numbers in the table of cells, under the name that their scores get, such as `spatial`."""
    factors: list[str] | None = None
    """The factors that models get, such as those that screening kept here; None for all that the tables have."""
    barred: frozenset[str] = frozenset()
    """Factors that even a model which brings its own must not use: `elevation`, in a transfer."""

    def factors_in(self, table: pd.DataFrame) -> list[str]:
        """The factors that models get here, from a table of samples."""
        names = [name for name in table if name not in NOT_FACTORS] if self.factors is None else self.factors
        return [name for name in names if name not in self.barred]

    def without(self, names: Iterable[str]) -> Self:
        """The same split with these factors barred from every model."""
        barred = self.barred | set(names)
        kept = None if self.factors is None else [name for name in self.factors if name not in barred]
        return replace(self, factors=kept, barred=barred)

    def __repr__(self) -> str:
        training, tests = ({name: len(rows) for name, rows in own.items()} for own in (self.training, self.tests))
        return f"Split({self.name!r}, training={training}, tests={tests}, factors={self.factors})"


def draw_samples(
    flood: xr.DataArray,
    *,
    points: int = 1700,
    cells: int = CELLS,
    test_share: float = 0.3,
    dry: str = "random",
    buffer_m: float = 200,
    folds: int = 5,
    block_m: float | None = None,
    fold_buffer_m: float | None = None,
    river_distance: xr.DataArray | None = None,
    holdout: xr.DataArray | None = None,
    independent: xr.DataArray | None = None,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw balanced points and cells at natural prevalence, each with its side of the random split and its fold.

    Parameters
    ----------
    flood : DataArray
        1, 0 and NaN, as from `read_inventory`.
    points, cells : int
        How many of each. More cells are drawn if floods are rare.
    test_share : float
        The share that the random split holds out.
    dry, buffer_m
        As in `sample`. `dry="matched"` needs the raster `river_distance`.
    folds, block_m, fold_buffer_m
        As `n_splits`, `block_m` and `buffer_m` of `SpatialFolds`.
    holdout : DataArray of bool, optional
        An area that trains nothing, and is tested apart.
    independent : DataArray, optional
        A second record, which only tests.

    Returns
    -------
    points, cells : DataFrame
        With x, y, flooded, split, fold and block, and event where the record has events. `split` is `train`, `test`,
        or `buffer` beside the hold-out area; among the cells also `holdout`, `independent` or `area`, whose fold is 0.
        A cell that is in both tables is on the same side of every split in both. The cells' `attrs` have the kind of
        `record` and of `independent_record`, the folds' `range_m`, `block_m` and `buffer_m`, and `test_share`, `dry`
        and `dry_buffer_m` as they were given.
    """
    grid, random, labels = Grid.of(flood), np.random.default_rng(seed), labels_of(flood)
    record, others = record_of(flood, labels), {}
    if holdout is not None:
        inside = on_grid(holdout, grid, "The hold-out area").to_numpy()
        others["holdout"] = np.where(inside, labels, np.int8(-1)), record
        labels[inside] = -1
    where = "The inventory" + ", less `evaluation.holdout`," * (holdout is not None)
    drawn_cells = draw_cells(labels, record, cells, random, where)
    drawn_points = draw_points(labels, grid, points, random, dry, buffer_m, river_distance, "sampling.buffer_m")
    table = labelled(grid, labels, np.union1d(drawn_cells, drawn_points), record)
    is_point, is_cell = table.index.isin(drawn_points), table.index.isin(drawn_cells)
    places, flooded = table[["x", "y"]].to_numpy() * grid.metres_per_unit, table["flooded"].to_numpy(bool)
    dealt = spatial_folds(places, flooded, [is_point, is_cell], folds, block_m, fold_buffer_m, seed, FOLD_SETTINGS)
    tested = stratified_share(flooded * 2 + is_point, is_cell, test_share, random)
    table = table.assign(split=np.where(tested, "test", "train"), fold=dealt.folds, block=dealt.blocks)
    if len(names := json.loads(flood.attrs.get("events", "[]"))) > 1:
        codes = flood["event"].to_numpy().flat[table.index.to_numpy()]
        events = {name: table.index[codes == code].to_numpy() for code, name in enumerate(names)}
        table = _with_events(table, events, [is_point, is_cell], random)
    check_sides(table[is_point])
    check_sides(table[is_cell])

    second = None
    if independent is not None:
        own = labels_of(on_grid(independent, grid, "The independent inventory"))
        others["independent"] = own, (second := record_of(independent, own))
        own.flat[table.index[~tested].to_numpy()] = -1
    further = _further_tests(others, grid, cells, dealt.block_m, seed)
    if holdout is not None:
        trains, held_out = ~tested, further[0][["x", "y"]].to_numpy() * grid.metres_per_unit
        strata = [trains & own & (flooded == wet) for own in (is_point, is_cell) for wet in (True, False)]
        table.loc[trains & near_holdout(places, strata, held_out, dealt.buffer_m), "split"] = "buffer"
    if record == "presence":
        further.append(_area_cells(grid, labels, table[is_cell], table.index, min(cells, AREA_CELLS), seed))
    return with_design(
        table.loc[drawn_points].reset_index(drop=True),
        pd.concat([table[is_cell], *further], ignore_index=True),
        record=record,
        independent_record=second,
        metres_per_unit=grid.metres_per_unit,
        range_m=dealt.range_m,
        block_m=dealt.block_m,
        buffer_m=dealt.buffer_m,
        test_share=test_share,
        dry=dry,
        dry_buffer_m=buffer_m,
    )


def with_design(points: pd.DataFrame, cells: pd.DataFrame, **design: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two tables, with the facts of their design as `attrs`."""
    points.attrs, cells.attrs = design | {"record": record_of_points(design["record"])}, design
    return points, cells


def is_extent(cells: pd.DataFrame) -> bool:
    """Whether the cells have the area's own share of floods, as those of a mapped extent do and points do not."""
    return cells.attrs.get("record") == "extent"


def final_split(points: pd.DataFrame, cells: pd.DataFrame, factors: Iterable[str] | None = None) -> Split:
    """The split whose fits make the maps: both sides of the random split train, and only what lies apart tests.

    That is any hold-out area, from which it keeps as far as the random split does, and any independent inventory,
    whose cells it leaves out.
    """
    tables = {"points": points, "cells": cells}
    places = {design: table.filter(["x", "y"]).to_numpy() for design, table in tables.items()}
    tests = {name: rows for name in ("holdout", "independent") if len(rows := np.flatnonzero(cells["split"] == name))}
    trains = {design: table["split"].isin(["train", "test"]).to_numpy() for design, table in tables.items()}
    if "holdout" in tests:
        held, buffer = places["cells"][tests["holdout"]], cells.attrs["buffer_m"] / cells.attrs["metres_per_unit"]
        away = {design: distance_to(own, held, buffer) for design, own in places.items()}
        gap = min(buffer, *(away[design][table["split"] == "train"].min() for design, table in tables.items()))
        trains = {design: own & (away[design] >= gap) for design, own in trains.items()}
    if "independent" in tests:
        tested = cells.iloc[tests["independent"]]
        trains = {design: own & ~_among(tables[design], tested) for design, own in trains.items()}
    training = {design: np.flatnonzero(own) for design, own in trains.items()}
    return Split(FINAL, training, tests, None if factors is None else list(factors))


def random_split(points: pd.DataFrame, cells: pd.DataFrame, factors: Iterable[str] | None = None) -> Split:
    """The split that tests on a share of the cells, drawn from among those that train."""
    tests = {"random": np.flatnonzero(cells["split"].isin(["test", AREA]))}
    training = {
        "points": np.flatnonzero(points["split"] == "train"),
        "cells": np.flatnonzero(cells["split"] == "train"),
    }
    return Split("random", training, tests, None if factors is None else list(factors))


def make_splits(points: pd.DataFrame, cells: pd.DataFrame, factors: Iterable[str] | None = None) -> list[Split]:
    """For the tables of `draw_samples`: `all`, which makes the maps; the random split; each spatial fold and event."""
    tables, names = {"points": points, "cells": cells}, None if factors is None else list(factors)
    splits = [final_split(points, cells, names), random_split(points, cells, names)]
    for fold in sorted(set(cells["fold"]) - {0}):
        own = cells["fold"] == fold
        training = {design: _apart(table, fold, cells[own]) for design, table in tables.items()}
        tested = own | (cells["split"] == AREA) & cells["block"].isin(cells["block"][own])
        splits.append(Split(f"fold {fold}", training, {fold_test(cells): np.flatnonzero(tested)}, names))
    for event in sorted(cells["event"].dropna().unique()) if "event" in cells else []:
        training = {
            design: np.flatnonzero((table["event"] != event) & (table["fold"] > 0)) for design, table in tables.items()
        }
        splits.append(Split(f"event {event}", training, {"event": np.flatnonzero(cells["event"] == event)}, names))
    return splits


def fold_test(cells: pd.DataFrame) -> str:
    """The name that the folds' scores get: `spatial`, or `shuffled` if the rows have no coordinates."""
    return "spatial" if "x" in cells else "shuffled"


def unlabelled_split(background: pd.DataFrame, factors: Iterable[str] | None = None) -> Split:
    """The one split of an area with no record: every row of the background is fitted to, and none can test."""
    rows = dict.fromkeys(("points", "cells"), np.arange(len(background)))
    return Split(FINAL, rows, {}, None if factors is None else list(factors))


def split_sizes(splits: list[Split], cells: pd.DataFrame) -> pd.DataFrame:
    """How many rows train and test in each split."""
    flooded = cells["flooded"].to_numpy()
    counts = [
        (split.name, test, len(split.training["points"]), len(split.training["cells"]), len(rows), flooded[rows].sum())
        for split in splits
        for test, rows in (split.tests or {"not scored": np.arange(0)}).items()
    ]
    return pd.DataFrame(
        counts, columns=["split", "scored_as", "training_points", "training_cells", "test_cells", "test_floods"]
    )


def rows_of(table: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> tuple[pd.DataFrame, Any]:
    """Some rows of a table as a model sees them, with the factors and any x and y; and their labels, if it has any."""
    seen = table[[*(name for name in table.columns if name not in NOT_FACTORS), *filter(table.__contains__, "xy")]]
    seen.attrs = {key: seen.attrs[key] for key in ("factors", "record") if key in seen.attrs}  # each use copies them
    return seen.iloc[rows], table["flooded"].to_numpy()[rows] if "flooded" in table else None


def thinned(cells: pd.DataFrame, rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """About `count` of some rows, at their prevalence; more if the rarer class would have under 100."""
    flooded = cells["flooded"].to_numpy()[rows]
    rarer = min(flooded.sum(), len(rows) - flooded.sum())
    share = max(count / max(len(rows), 1), 100 / max(rarer, 1))
    return rows[np.random.default_rng(seed).random(len(rows)) < share]


def join_splits(points: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Give further points the sides, folds and events of their nearest cells, so that no test cell ever trains."""
    drawn = cells[cells["fold"] > 0]
    nearest = KDTree(drawn[["x", "y"]]).query(points[["x", "y"]])[1]
    points = points.assign(**drawn.filter(["split", "fold", "block", "event"]).iloc[nearest].set_axis(points.index))
    return points.assign(split=points["split"].mask(_among(points, cells[cells["fold"] == 0]), "test"))


def near_holdout(places: np.ndarray, strata: list[np.ndarray], holdout: np.ndarray, buffer_m: float) -> np.ndarray:
    """Which places (x and y in metres) lie within the buffer round the hold-out's cells, and so must not train.

    Each of `strata` masks training samples, of which two fifths are always left.
    """
    sides = np.repeat([0, 1], [len(places), len(holdout)])
    rows = [np.random.default_rng(0).permutation(np.flatnonzero(stratum)) for stratum in strata]
    room = buffer_room(np.vstack([places, holdout]), rows, sides)
    if room < buffer_m:
        note(
            f"There is room for only {room:,.0f} m between the hold-out area and the training area, not "
            f"{buffer_m:,.0f} m, so its scores may flatter the models."
        )
    return distance_to(places, holdout, buffer_m) < min(room, buffer_m)


def _apart(table: pd.DataFrame, fold: int, tested: pd.DataFrame) -> np.ndarray:
    """The positions of the rows that train in a fold: those of the other folds, outside the buffer."""
    allowed = ~table["fold"].isin([0, fold]).to_numpy()
    if "x" not in table:
        return np.flatnonzero(allowed)
    buffer = tested.attrs["buffer_m"] / tested.attrs["metres_per_unit"]
    return clear_of(table[["x", "y"]].to_numpy(), allowed, tested[["x", "y"]].to_numpy(), buffer)


def _area_cells(
    grid: Grid, labels: np.ndarray, cells: pd.DataFrame, used: pd.Index, count: int, seed: int
) -> pd.DataFrame:
    """Background cells beside those `used`, to make `count` in all. Each takes the nearest cell's block and event."""
    wanted = max(count - int((cells["flooded"] == 0).sum()), 0)
    drawn = np.setdiff1d(draw(labels == 0, wanted, np.random.default_rng([seed, 2])), used)
    return join_splits(labelled(grid, labels, drawn, "presence"), cells).assign(split=AREA, fold=0)


def _among(table: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Which rows of a table lie at the same place as a row of another."""
    return table.set_index(["x", "y"]).index.isin(others.set_index(["x", "y"]).index)


def stratified_share(strata: np.ndarray, parts: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A random share of each stratum, spread evenly over the parts that it is made of."""
    chosen = np.zeros(len(strata), bool)
    for stratum in range(strata.max() + 1):
        members = random.permutation(np.flatnonzero(strata == stratum))
        members = members[np.argsort(parts[members], kind="stable")]
        chosen[members] = np.diff(np.round(share * np.arange(len(members) + 1))) > 0
    return chosen


def check_sides(table: pd.DataFrame) -> None:
    """Refuse a random split with too few samples of a class on either side."""
    counts = table.groupby(["split", "flooded"]).size()
    if len(counts) < 4 or counts["train"].min() < FEWEST_TO_TRAIN:
        raise FloodbookError("One side of the random split has too few samples. Bring sampling.test_share nearer 0.3.")


def _with_events(
    table: pd.DataFrame, floods: Mapping[str, np.ndarray], tables: list[np.ndarray], random: np.random.Generator
) -> pd.DataFrame:
    """A flooded cell belongs to the smallest event that reached it; dry cells are shared out in proportion."""
    events = pd.Series(None, table.index, object)
    flooded = table["flooded"] == 1
    for name, cells in sorted(floods.items(), key=lambda event: -len(event[1])):
        events[flooded & table.index.isin(cells)] = name
    names = events.value_counts().index
    if len(names) > MOST_EVENT_FOLDS:
        note(f"The {len(names)} flood events are left out in {MOST_EVENT_FOLDS} groups, not one at a time.")
        events = events.map({name: f"group {rank % MOST_EVENT_FOLDS + 1}" for rank, name in enumerate(names)})
    events[~flooded] = random.choice(events[flooded].to_numpy(), (~flooded).sum())
    sides = [events[own & (flooded == wet)] for own in tables for wet in (True, False)]
    if len(names) < 2 or any((side != name).sum() < FLOODS_PER_FOLD for side in sides for name in side.mode()):
        note("One event holds nearly all sampled floods, so there are no leave-one-event-out scores.")
        return table
    return table.assign(event=events)


def _further_tests(
    records: dict[str, tuple[np.ndarray, str]], grid: Grid, count: int, block_m: float, seed: int
) -> list[pd.DataFrame]:
    """Cells of the hold-out area and of the independent inventory, from the labels and the kind of each."""
    random, tables = np.random.default_rng([seed, 1]), []
    for split, (labels, record) in records.items():
        where = "evaluation.holdout" if split == "holdout" else "evaluation.inventory, less the training cells,"
        table = labelled(grid, labels, draw_cells(labels, record, count, random, where), record)
        squares = table[["x", "y"]] * grid.metres_per_unit // (block_m / 2)
        tables.append(table.assign(split=split, fold=0, block=squares.groupby(["x", "y"]).ngroup()))
    return tables
