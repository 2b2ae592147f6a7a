"""Spatial folds, and which rows train and which are tested in each split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

from floodbook.messages import FloodbookError, note
from floodbook.parallel import threads
from floodbook.workflow.study.schema import Sampling

FLOODS_PER_FOLD = 5
DISTRICTS = 4
FEWEST_TO_TRAIN = 3  # of each class
MEASURED = 2000  # so many samples of a stratum, or blocks, stand for them all
FAINT = 0.1  # the correlation at one range


@dataclass(frozen=True)
class Folds:
    """Each sample's block and fold (from 1), and the lengths behind them, in metres."""

    blocks: np.ndarray
    folds: np.ndarray
    range_m: float
    block_m: float
    buffer_m: float


def spatial_folds(
    places: np.ndarray, flooded: np.ndarray, tables: list[np.ndarray], settings: Sampling, seed: int
) -> Folds:
    """Folds for samples at `places` (x and y in metres). Each mask in `tables` gets both classes in every fold.

    A block is four correlation ranges wide, or as near to that as lets every fold have both classes.
    The buffer is one range, or as near to that as leaves enough to train on.
    """
    random = np.random.default_rng(seed)
    strata = [random.permutation(np.flatnonzero(table & (flooded == wet))) for table in tables for wet in (True, False)]
    rarest = min(map(len, strata))
    count = min(settings.folds, max(rarest // FLOODS_PER_FOLD, 2))
    if count < settings.folds:
        note(f"With only {rarest} samples of one class there are {count} spatial folds, not {settings.folds}.")
    reach = correlation_range(places, flooded, random)
    for side in [settings.block_m] if settings.block_m else _block_sides(places, strata, count, reach):
        blocks = _blocks(places - places.min(axis=0), side)
        folds = _deal(blocks, strata, count, random)
        tallies = np.array([np.bincount(folds[rows] - 1, minlength=count) for rows in strata])
        if tallies.min() > 0 and (tallies.sum(axis=1) - tallies.max(axis=1)).min() >= FEWEST_TO_TRAIN:
            break
    else:
        raise FloodbookError(
            f"Blocks of {side:,.0f} m leave a spatial fold without flooded or dry samples to test or to train on. "
            "Lower sampling.block_m or sampling.folds."
        )
    return Folds(blocks, folds, reach, side, _buffer(settings.fold_buffer_m, reach, buffer_room(places, strata, folds)))


def correlation_range(places: np.ndarray, flooded: np.ndarray, random: np.random.Generator, most: int = 8000) -> float:
    """The distance at which a flood tells little about another place: their labels' correlation is under `FAINT`."""
    anchors = random.permutation(np.flatnonzero(flooded))[:400]
    others = random.permutation(len(places))[:most]
    distances = cdist(places[anchors], places[others])
    apart = distances > 0
    edges = np.geomspace(np.quantile(distances[apart][::7], 0.0005), distances.max(), 32)
    bins = np.searchsorted(edges[:-1], distances[apart])
    pairs = np.bincount(bins, minlength=len(edges))
    both = np.bincount(bins, np.broadcast_to(flooded[others], distances.shape)[apart], len(edges))
    prevalence = flooded[others].mean()
    faint = (pairs > 0) & (both <= pairs * (prevalence + FAINT * (1 - prevalence)))
    return float(edges[faint.argmax()] if faint.any() else edges[-1])


def independent_places(places: np.ndarray, flooded: np.ndarray) -> tuple[float, float]:
    """How many independent places the flooded samples amount to, and how many the dry ones.

    This is the effective sample size, one over the mean correlation of all pairs, where correlation falls off
    with distance as a bell curve. Lone points count one each; a compact patch counts about two, whatever its cells.
    """
    random = np.random.default_rng(0)
    reach = correlation_range(places, flooded, random, MEASURED)

    def count(own: np.ndarray) -> float:
        distances = pdist(own[random.permutation(len(own))[: MEASURED // 2]])
        correlation = np.mean(FAINT ** ((distances / reach) ** 2)) if len(distances) else 0
        return float(len(own) / (1 + (len(own) - 1) * correlation))

    return count(places[flooded]), count(places[~flooded])


def effective_blocks(blocks: np.ndarray) -> float:
    """How many equally full blocks some samples amount to (Kish's effective size).

    >>> effective_blocks(np.array([1, 1, 1, 7]))
    1.6
    """
    sizes = np.unique(blocks, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))


def inner_districts(places: np.ndarray, flooded: np.ndarray) -> np.ndarray:
    """Four districts with equal shares of the flood, from cutting it in two across its longest axis, twice.

    Where that leaves too little to train on, as with a handful of points, rows are dealt out in turn instead.
    """
    districts = np.zeros(len(places), int)
    for _ in range(2 if flooded.sum() >= 2 * DISTRICTS else 0):
        halves = districts * 2
        for district in np.unique(districts[flooded]):
            inside = districts == district
            centred = places[inside] - places[inside & flooded].mean(axis=0)
            floods = centred[flooded[inside]]
            along = centred @ np.linalg.eigh(floods.T @ floods)[1][:, -1]
            halves[inside] += along > np.median(along[flooded[inside]])
        districts = halves
    shares = [
        np.bincount(districts[flooded == label], minlength=DISTRICTS) / np.sum(flooded == label) for label in (1, 0)
    ]
    if shares[0].min() == 0 or np.max(shares) > 0.97:
        districts[np.argsort(flooded, kind="stable")] = np.arange(len(places)) % DISTRICTS
    return districts


def distance_to(places: np.ndarray, others: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Each place's distance from the nearest of the others; infinite where that is over `limit`."""
    tree = KDTree(others, leafsize=32, balanced_tree=False)
    return tree.query(places, distance_upper_bound=limit, workers=threads())[0]


def _blocks(offsets: np.ndarray, side: float) -> np.ndarray:
    across, up = (offsets // side).astype(np.int64).T
    return np.unique(up * (across.max() + 1) + across, return_inverse=True)[1]


def _block_sides(places: np.ndarray, strata: list[np.ndarray], count: int, reach: float) -> Iterator[float]:
    """Ever smaller sides that spread each stratum over many blocks, none with more than half of it."""
    span, corner = float(np.ptp(places, axis=0).max()), places.min(axis=0)
    offsets = [places[rows[:MEASURED]] - corner for rows in strata]
    for side in min(max(4 * reach, span / 12), span / 2) * 0.9 ** np.arange(150):
        tallies = [np.bincount(_blocks(own, side)) for own in offsets]
        spread = all(len(tally) >= min(2 * count, tally.sum() // 2) for tally in tallies)
        if spread and all(tally.max() <= np.ceil(tally.sum() / 2) for tally in tallies):
            yield float(side)


def _deal(blocks: np.ndarray, strata: list[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    """Give each block, the weightiest first, to the fold that most lacks what it holds; slight ones go in turn."""
    shares = np.column_stack([np.bincount(blocks[rows], minlength=blocks.max() + 1) / len(rows) for rows in strata])
    shuffled = random.permutation(len(shares))
    order = shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]
    held, owners = np.zeros((count, len(strata))), np.argsort(order) % count
    for block in order[:MEASURED]:
        owners[block] = (held @ shares[block]).argmin()
        held[owners[block]] += shares[block]
    return owners[blocks] + 1


def _buffer(asked: float | None, reach: float, room: float) -> float:
    if asked is not None and asked > room:
        raise FloodbookError(
            f"A buffer over {room:,.0f} m leaves too little to train on. Lower sampling.fold_buffer_m."
        )
    if asked is None and room < reach / 2:
        note(
            f"Floods here are correlated over {reach:,.0f} m, but there is room for only {room:,.0f} m between "
            "training and test ground, so even the spatial scores may flatter the models."
        )
    return min(reach, room) if asked is None else asked


def buffer_room(places: np.ndarray, strata: list[np.ndarray], folds: np.ndarray) -> float:
    """The widest buffer that leaves every fold two fifths of its training samples in each stratum."""
    widest = np.inf
    for fold in range(1, folds.max() + 1):
        training = [rows[folds[rows] != fold][:MEASURED] for rows in strata]
        distances = distance_to(places[np.concatenate(training)], places[folds == fold])
        for own in np.split(distances, np.cumsum([len(rows) for rows in training])[:-1]):
            widest = min(widest, np.sort(own)[::-1][max(len(own) * 2 // 5, FEWEST_TO_TRAIN - 1)])
    return float(widest) * (1 - 1e-6)  # lest rounding cost the samples at just that distance


@dataclass(frozen=True)
class Split:
    """One training set, and the cells that test whatever is fitted to it."""

    name: str
    training: dict[str, np.ndarray]
    """Row numbers in the table of `points` and in that of `cells`."""
    tests: dict[str, np.ndarray]
    """Row numbers in the table of cells, under the name that their scores get, such as `spatial`."""


def make_splits(tables: dict[str, pd.DataFrame], buffer: float) -> list[Split]:
    """The random split, whose fits make the maps, then each spatial fold and each event. `buffer` is in x's unit."""
    cells = tables["cells"]
    sides = {"random": "test", "holdout": "holdout", "independent": "independent"}
    tests = {name: np.flatnonzero(cells["split"] == side) for name, side in sides.items()}
    training = {design: np.flatnonzero(table["split"] == "train") for design, table in tables.items()}
    splits = [Split("random", training, {name: rows for name, rows in tests.items() if len(rows)})]
    for fold in sorted(set(cells["fold"]) - {0}):
        tested = np.flatnonzero(cells["fold"] == fold)
        training = {
            design: _clear_of(table, cells.iloc[tested], buffer, ~table["fold"].isin([0, fold]))
            for design, table in tables.items()
        }
        splits.append(Split(f"fold {fold}", training, {"spatial": tested}))
    for event in sorted(cells["event"].dropna().unique()) if "event" in cells else []:
        training = {
            design: np.flatnonzero((table["event"] != event) & (table["fold"] > 0)) for design, table in tables.items()
        }
        splits.append(Split(f"event {event}", training, {"event": np.flatnonzero(cells["event"] == event)}))
    return splits


def near_holdout(places: np.ndarray, strata: list[np.ndarray], holdout: np.ndarray, buffer_m: float) -> np.ndarray:
    """Which places (x and y in metres) lie within the buffer round the hold-out's cells, and so must not train.

    Each of `strata` masks training samples, of which two fifths are always left.
    """
    sides = np.repeat([0, 1], [len(places), len(holdout)])
    rows = [np.random.default_rng(0).permutation(np.flatnonzero(stratum)) for stratum in strata]
    room = buffer_room(np.vstack([places, holdout]), rows, sides)
    if room < buffer_m:
        note(
            f"There is room for only {room:,.0f} m between the hold-out area and the training ground, not "
            f"{buffer_m:,.0f} m, so its scores may flatter the models."
        )
    return distance_to(places, holdout, buffer_m) < min(room, buffer_m)


def join_splits(points: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Give further points the sides, folds and events of their nearest cells, so that no test cell ever trains."""
    drawn = cells[cells["fold"] > 0]
    nearest = KDTree(drawn[["x", "y"]]).query(points[["x", "y"]])[1]
    points = points.join(drawn.filter(["split", "fold", "block", "event"]).iloc[nearest].set_axis(points.index))
    independent = points.set_index(["x", "y"]).index.isin(cells[cells["fold"] == 0].set_index(["x", "y"]).index)
    return points.assign(split=points["split"].mask(independent, "test"))


def _clear_of(table: pd.DataFrame, tested: pd.DataFrame, buffer: float, allowed: pd.Series) -> np.ndarray:
    rows = np.flatnonzero(allowed)
    distances = distance_to(table[["x", "y"]].to_numpy()[rows], tested[["x", "y"]].to_numpy(), buffer)
    return rows[distances >= buffer]
