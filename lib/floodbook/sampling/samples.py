"""From a record of floods to tables of samples: balanced points, and cells at natural prevalence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree

from floodbook.grid import Grid
from floodbook.io.inventory import Record, read_inventory
from floodbook.io.masks import burn, read_water, without_water
from floodbook.io.sources import Inventory
from floodbook.io.stack import Stack
from floodbook.messages import FloodbookError, note
from floodbook.sampling.folds import FEWEST_TO_TRAIN, FLOODS_PER_FOLD, near_holdout, spatial_folds
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import Sampling

FEWEST = 10  # of each class
ENOUGH_FLOODS = 200  # among the cells that score the models
MOST_CELLS = 500_000  # that are drawn to find so many
CANDIDATES = 30  # dry cells considered for each one that a design picks
Distances = Callable[[np.ndarray], np.ndarray]
"""From cells to their distances from a river."""

MOST_EVENT_FOLDS = 10


def draw(mask: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` of a mask's true cells (or all, if there are fewer), in order, with no index of the whole mask."""
    ends = np.cumsum(np.count_nonzero(mask, axis=1))
    ranks = np.sort(random.choice(ends[-1], min(count, ends[-1]), replace=False))
    starts = np.concatenate([[0], ends[:-1]])
    rows = enumerate(np.split(ranks, np.searchsorted(ranks, ends[:-1])))
    found = [row * mask.shape[1] + np.flatnonzero(mask[row])[own - starts[row]] for row, own in rows if len(own)]
    return np.concatenate([np.empty(0, np.int64), *found])


def count_classes(labels: np.ndarray, where: str) -> tuple[int, int]:
    """How many cells are flooded and dry; too few of either is refused."""
    flooded, dry = int(np.count_nonzero(labels == 1)), int(np.count_nonzero(labels == 0))
    if min(flooded, dry) < FEWEST:
        raise FloodbookError(
            f"{where} has {flooded:,} flooded and {dry:,} dry cells to use, and at least {FEWEST} of each are needed. "
            "Add records, or set a smaller grid.cell_size if several points share a cell."
        )
    return flooded, dry


def draw_cells(record: Record, count: int, random: np.random.Generator, where: str) -> np.ndarray:
    """Cells at the record's own prevalence; where it has floods alone, as many background cells as floods."""
    flooded, dry = count_classes(record.labels, where)
    if record.kind == "presence":
        floods = others = min(flooded, dry, count // 2)
    else:
        rarer = min(flooded, dry) / (flooded + dry)
        share = min(max(count, min(ENOUGH_FLOODS / rarer, MOST_CELLS)) / (flooded + dry), 1)
        floods, others = (max(round(share * total), FEWEST) for total in (flooded, dry))
        if round(share * min(flooded, dry)) < FEWEST:
            note(f"{where} is so one-sided that its rarer class is over-sampled, which overstates that class's share.")
    return np.concatenate([draw(record.labels == 1, floods, random), draw(record.labels == 0, others, random)])


def draw_points(
    labels: np.ndarray, cell_size: float, river_distances: Distances, settings: Sampling, random: np.random.Generator
) -> np.ndarray:
    """Equal numbers of flooded and dry cells, the dry ones by the design that `settings.dry` names."""
    wanted = settings.points // 2
    flooded = draw(labels == 1, wanted, random)
    dry = draw(labels == 0, len(flooded) * (1 if settings.dry == "random" else CANDIDATES), random)
    if settings.dry == "buffered":
        dry = dry[_distance_to_flood(labels, dry) * cell_size >= settings.buffer_m]
        if len(dry) < FEWEST:
            raise FloodbookError(
                f"Hardly any dry cell is {settings.buffer_m:g} m from a flood. Lower sampling.buffer_m."
            )
    count = min(len(flooded), len(dry))
    flooded = random.permutation(flooded)[:count]
    dry = random.permutation(dry)
    dry = _matched(river_distances, flooded, dry) if settings.dry == "matched" else dry[:count]
    if count < wanted:
        note(f"The inventory allows {count:,} flooded and {count:,} dry points, not the {wanted:,} of each asked for.")
    return np.concatenate([np.sort(flooded), np.sort(dry)])


def _distance_to_flood(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    flooded = labels == 1
    shore = np.argwhere(flooded & ~ndimage.binary_erosion(flooded))
    return KDTree(shore).query(np.column_stack(np.divmod(cells, labels.shape[1])))[0]


def _matched(river_distances: Distances, flooded: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each flood in turn, the unused candidate whose distance from a river is most like its own."""
    wanted, offered = np.split(river_distances(np.concatenate([flooded, candidates])), [len(flooded)])
    order = np.argsort(offered, kind="stable")
    nearest = np.searchsorted(offered[order], np.sort(wanted))
    steps = np.arange(len(wanted))
    unused = np.minimum(np.maximum.accumulate(nearest - steps), len(offered) - len(wanted)) + steps
    return candidates[order[unused]]


@dataclass(frozen=True)
class Samples:
    """Both tables have the columns x, y, flooded, split, fold and block, and event where the record has events.

    `split` is `train`, `test`, or `buffer` beside the hold-out area; among the cells also `holdout` or `independent`,
    whose fold is 0. A cell that is in both tables is on the same side of every split in both.
    """

    points: pd.DataFrame
    cells: pd.DataFrame
    kind: str
    range_m: float
    block_m: float
    buffer_m: float
    independent_extent: bool = False
    """Whether `evaluation.inventory` is an extent."""


def read_record(study: Study, stack: Stack) -> Record:
    """The study's inventory on the grid, without permanent water."""
    if study.inventory is None:
        raise FloodbookError(f"The study '{study.name}' has no `inventory`. Add a record of floods to its file.")
    if study.inventory == "simulation":
        from floodbook.factors.landscape import Landscape
        from floodbook.workflow.steps.inundation import simulated_record

        record = simulated_record(Landscape(study))
        return _without(record, ~without_water(study, stack.grid, stack.valid()))
    return _read(study.inventory, study, stack)


def training_record(study: Study, grid: Grid, record: Record) -> Record:
    """The record without the hold-out area."""
    return _without(record, burn(study.evaluation.holdout, grid)) if study.evaluation.holdout else record


def draw_samples(study: Study, stack: Stack, record: Record) -> Samples:
    """Draw the points and cells, and give each its side of the random split, its spatial fold and its event."""
    independent = _read(study.evaluation.inventory, study, stack) if study.evaluation.inventory else None
    return split_record(study, stack.grid, record, independent, stack.river_distances)


def split_record(
    study: Study, grid: Grid, record: Record, independent: Record | None, river_distances: Distances
) -> Samples:
    """As `draw_samples`, with no need of the factors: `floodbook check` rehearses the run with it."""
    random, settings = np.random.default_rng(study.seed), study.sampling
    usable = training_record(study, grid, record)
    cells = draw_cells(
        usable,
        settings.cells,
        random,
        "The inventory" + ", less `evaluation.holdout`," * bool(study.evaluation.holdout),
    )
    points = draw_points(usable.labels, grid.cell_size, river_distances, settings, random)
    table = _table(grid, usable, np.union1d(cells, points))
    is_point, is_cell, flooded = table.index.isin(points), table.index.isin(cells), table["flooded"].to_numpy(bool)
    places = table[["x", "y"]].to_numpy() * grid.metres_per_unit
    folds = spatial_folds(places, flooded, [is_point, is_cell], settings, study.seed)
    tested = _stratified_share(flooded * 2 + is_point, is_cell, settings.test_share, random)
    table = table.assign(split=np.where(tested, "test", "train"), fold=folds.folds, block=folds.blocks)
    if len(usable.events) > 1:
        table = _with_events(table, usable, [is_point, is_cell], random)
    _check_sides(table[is_point])
    _check_sides(table[is_cell])
    further = _further_tests(study, grid, record, usable, independent, table, folds.block_m)
    if study.evaluation.holdout:
        trains, held_out = ~tested, further[0][["x", "y"]].to_numpy() * grid.metres_per_unit
        strata = [trains & own & (flooded == wet) for own in (is_point, is_cell) for wet in (True, False)]
        table.loc[trains & near_holdout(places, strata, held_out, folds.buffer_m), "split"] = "buffer"
    cells_table = pd.concat([table[is_cell], *further], ignore_index=True)
    points_table = table.loc[points].reset_index(drop=True)
    is_extent = independent is not None and independent.kind == "extent"
    return Samples(points_table, cells_table, record.kind, folds.range_m, folds.block_m, folds.buffer_m, is_extent)


def _read(inventory: Inventory, study: Study, stack: Stack) -> Record:
    return read_inventory(inventory, stack.grid, stack.valid(), read_water(study, stack.grid))


def _without(record: Record, mask: np.ndarray) -> Record:
    return replace(record, labels=np.where(mask, np.int8(-1), record.labels))


def _table(grid: Grid, record: Record, cells: np.ndarray) -> pd.DataFrame:
    x, y = grid.centres(*np.divmod(cells, grid.width))
    return pd.DataFrame({"x": x, "y": y, "flooded": record.labels.ravel()[cells].astype(int)}, index=cells)


def _stratified_share(strata: np.ndarray, parts: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A random share of each stratum, spread evenly over the parts that it is made of."""
    chosen = np.zeros(len(strata), bool)
    for stratum in range(strata.max() + 1):
        members = random.permutation(np.flatnonzero(strata == stratum))
        members = members[np.argsort(parts[members], kind="stable")]
        chosen[members] = np.diff(np.round(share * np.arange(len(members) + 1))) > 0
    return chosen


def _check_sides(table: pd.DataFrame) -> None:
    counts = table.groupby(["split", "flooded"]).size()
    if len(counts) < 4 or counts["train"].min() < FEWEST_TO_TRAIN:
        raise FloodbookError("One side of the random split has too few samples. Bring sampling.test_share nearer 0.3.")


def _with_events(
    table: pd.DataFrame, record: Record, tables: list[np.ndarray], random: np.random.Generator
) -> pd.DataFrame:
    """A flooded cell belongs to the smallest event that reached it; dry cells are shared out in proportion."""
    events = pd.Series(None, table.index, object)
    flooded = table["flooded"] == 1
    for name, cells in sorted(record.events.items(), key=lambda event: -len(event[1])):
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
    study: Study, grid: Grid, record: Record, usable: Record, second: Record | None, drawn: pd.DataFrame, block_m: float
) -> list[pd.DataFrame]:
    """Cells of the hold-out area and of the independent inventory, none of which trains anything."""
    records = {}
    if study.evaluation.holdout:
        records["holdout"] = _without(record, usable.labels >= 0)
    if second:
        records["independent"] = replace(second, labels=second.labels.copy())
        records["independent"].labels.flat[drawn.index[drawn["split"] == "train"].to_numpy()] = -1
    random, tables = np.random.default_rng([study.seed, 1]), []
    for split, other in records.items():
        where = "evaluation.holdout" if split == "holdout" else "evaluation.inventory, less the training cells,"
        table = _table(grid, other, draw_cells(other, study.sampling.cells, random, where))
        squares = table[["x", "y"]] * grid.metres_per_unit // (block_m / 2)
        tables.append(table.assign(split=split, fold=0, block=squares.groupby(["x", "y"]).ngroup()))
    return tables
