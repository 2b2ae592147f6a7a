"""Spatial folds: blocks that are held out together, with a buffer around them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import BaseCrossValidator

from floodbook.catalogue import NOT_FACTORS
from floodbook.messages import FloodbookError, note
from floodbook.parallel import threads

FLOODS_PER_FOLD = 5
FEWEST_TO_TRAIN = 3  # of each class
MEASURED = 2000  # so many samples of a stratum, or blocks, stand for them all
FAINT = 0.1  # the correlation at one range
EARTH_RADIUS_M = 6_371_000


class SpatialFolds(BaseCrossValidator):
    """Cross-validation that holds out whole blocks of land, and trains on nothing in a buffer around them.

    Near places are alike, so ordinary folds reward a model for remembering where the flood was. Use this as the `cv`
    of `cross_val_score`, `GridSearchCV` and their like. Every fold has flooded and dry samples.

    Parameters
    ----------
    samples : DataFrame
        With the columns `x`, `y` and `flooded` (1 or 0), as from `sample`.
    n_splits : int
        How many folds. There are fewer, with a warning, if a fold would have under five samples of a class.
    block_m : float, optional
        The side of a block, in metres. By default four times the range over which floods are correlated, and at
        least a twelfth of the area's width, or as near to that as gives every fold both classes.
    buffer_m : float, optional
        Samples within so many metres of a tested one do not train. By default one range, or as near to that as leaves
        two fifths of each class to train on.
    crs : optional
        The CRS of `x` and `y`, in metres, feet or degrees. A table from `sample` knows its own; any other is taken to
        be in metres.
    random_state : int
        Settles which blocks go together.

    Attributes
    ----------
    folds_, blocks_ : ndarray
        Each sample's fold, from 1, and its block.
    range_m_, block_m_, buffer_m_ : float
        The correlation range, and the block side and buffer in use, in metres.

    Notes
    -----
    `X` may be any rows of `samples` in any order, if it is a DataFrame that keeps their index. Given some of the rows,
    as in nested validation, the folds are made afresh among those. An array must have all of the rows, in order.
    Rows that do not agree with `samples` in their values or labels are refused. Where no column of `X` can be
    recognised, as with principal components, only the labels are checked.

    Examples
    --------
    >>> import floodbook as fb
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.model_selection import cross_val_score
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> X, y = samples[list(factors)], samples.flooded
    >>> cross_val_score(RandomForestClassifier(20), X, y, cv=fb.SpatialFolds(samples), scoring="roc_auc").shape
    (5,)
    """

    def __init__(
        self,
        samples: pd.DataFrame,
        n_splits: int = 5,
        *,
        block_m: float | None = None,
        buffer_m: float | None = None,
        crs: Any = None,
        random_state: int = 0,
    ) -> None:
        if not isinstance(n_splits, int | np.integer) or n_splits < 2:
            raise FloodbookError(f"n_splits must be a whole number of 2 or more, not {n_splits!r}.")
        if (block_m is not None and not block_m > 0) or (buffer_m is not None and not buffer_m >= 0):
            raise FloodbookError("block_m must be over 0, and buffer_m cannot be under 0.")
        self._places, self._flooded = _metres(samples, crs), flooded_of(samples)
        self.samples, self.n_splits, self.crs, self.random_state = samples.copy(), n_splits, crs, random_state
        self.block_m, self.buffer_m = block_m, buffer_m
        self._whole = whole = self._fold(np.arange(len(samples)))
        self.folds_, self.blocks_ = whole.folds, whole.blocks
        self.range_m_, self.block_m_, self.buffer_m_ = whole.range_m, whole.block_m, whole.buffer_m

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions in `X` of each fold's training rows and test rows. `groups` is not used."""
        places, folds, buffer_m = self._match(X, y)
        for fold in range(1, folds.max() + 1):
            yield clear_of(places, folds != fold, places[folds == fold], buffer_m), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """How many folds `split` gives for these rows."""
        return int(self._match(X, y)[1].max())

    def __repr__(self) -> str:
        lengths = f"block_m={self.block_m_:.0f}, buffer_m={self.buffer_m_:.0f}"
        return f"SpatialFolds({len(self.samples):,} samples, n_splits={self.folds_.max()}, {lengths})"

    def _fold(self, rows: np.ndarray) -> "Folds":
        flooded = self._flooded[rows]
        if min(flooded.sum(), (~flooded).sum()) < 2 * FEWEST_TO_TRAIN:
            raise FloodbookError(
                f"Spatial folds need at least {2 * FEWEST_TO_TRAIN} flooded samples and as many dry ones, but there "
                f"are {flooded.sum()} and {(~flooded).sum()}."
            )
        design = self.n_splits, self.block_m, self.buffer_m, self.random_state
        return spatial_folds(self._places[rows], flooded, [np.ones(len(rows), bool)], *design)

    def _match(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, float]:
        """The place and fold of each row of X, and the buffer."""
        rows = np.arange(len(self.samples)) if X is None else _rows_among(self.samples, X, y)
        used, positions = np.unique(rows, return_inverse=True)
        folds = self._whole if len(used) == len(self.samples) else self._fold(used)
        return self._places[rows], folds.folds[positions], folds.buffer_m


def equal_rows(samples: pd.DataFrame) -> np.ndarray:
    """A number from 0 that rows share if they are equal in every factor. With no coordinates they may be one place.

    A twentieth of the rows or more are equal only because the factors have few values, and are numbered apart.
    """
    factors = samples.drop(columns=list(NOT_FACTORS), errors="ignore")
    groups = factors.groupby(list(factors), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    is_common = np.bincount(groups)[groups] >= max(len(groups) / 20, 4)
    return pd.factorize(np.where(is_common, -1 - np.arange(len(groups)), groups))[0]


def flooded_of(samples: pd.DataFrame) -> np.ndarray:
    """Which samples are flooded. Any label but 1 and 0 is refused."""
    if "flooded" not in samples or not samples["flooded"].isin([0, 1]).all():
        raise FloodbookError("The samples need a column `flooded`, with 1 or 0 in every row.")
    return samples["flooded"].to_numpy(bool)


def _metres(samples: pd.DataFrame, crs: Any) -> np.ndarray:
    """The samples' x and y in metres."""
    if not isinstance(samples, pd.DataFrame) or not {"x", "y"} <= set(samples):
        raise FloodbookError("SpatialFolds needs the whole table of samples, with its columns x, y and flooded.")
    places = samples[["x", "y"]].to_numpy(float)
    if not np.isfinite(places).all() or not len(places) or not np.ptp(places, axis=0).any():
        raise FloodbookError("Every sample needs an x and a y, and they cannot all lie in one place.")
    if crs is None:
        if "metres_per_unit" not in samples.attrs and _look_like_degrees(places):
            note("x and y look like degrees, but are taken to be metres. If they are degrees, pass crs=4326.")
        return places * samples.attrs.get("metres_per_unit", 1)
    from pyproj import CRS

    crs = CRS.from_user_input(crs)
    places = places * crs.axis_info[0].unit_conversion_factor  # to metres, or to radians
    if not crs.is_geographic:
        return places
    east = (places[:, 0] - places[0, 0] + np.pi) % (2 * np.pi) - np.pi
    return EARTH_RADIUS_M * np.column_stack([east * np.cos(places[:, 1].mean()), places[:, 1]])


def _look_like_degrees(places: np.ndarray) -> bool:
    """Whether they could be longitudes and latitudes, and in metres would span too little for any flood."""
    return bool((np.abs(places) <= [360, 90]).all() and np.ptp(places, axis=0).max() < 20)


def _rows_among(samples: pd.DataFrame, X: Any, y: Any) -> np.ndarray:
    """The position in `samples` of each row of X: by its index, or for an array by its own position."""
    rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    if isinstance(X, pd.DataFrame | pd.Series) and not X.index.equals(samples.index):
        rows = samples.index.get_indexer(X.index) if samples.index.is_unique else np.full(len(X), -1)
    elif len(rows) != len(samples):
        rows[:] = -1
    if (rows < 0).any() or not _agree(samples.iloc[rows], X, y):
        raise FloodbookError(
            f"SpatialFolds was made for {len(samples):,} samples, and cannot tell which of them these {len(rows):,} "
            "rows are. Pass X as a DataFrame that keeps the samples' own, unique index (no reset_index or to_numpy "
            "after choosing or shuffling rows), or make the folds from just these rows."
        )
    return rows


def _agree(samples: pd.DataFrame, X: Any, y: Any) -> bool:
    """Whether X holds these samples, row for row. An index alone proves nothing, since it may have been reset.

    A column that keeps the order of one of theirs shows that it does, even after scaling. One with the same name, or
    the same values in another order, shows that it does not. Failing both, as with principal components, labels decide.
    """
    own = _varied(samples.drop(columns="flooded"))
    given = _varied(pd.DataFrame(X)) if isinstance(X, pd.DataFrame | pd.Series | np.ndarray) and X.ndim < 3 else {}
    named = [(own[name], values) for name, values in given.items() if name in own]
    pairs = named or [(first, second) for first in own.values() for second in given.values()]
    if any(_in_step(*pair) for pair in pairs):
        return True
    if named or any(_same_values(*pair) for pair in pairs):
        return False
    if y is None:
        return True
    labels = pd.factorize(np.ravel(y))[0]
    return np.array_equal(labels, pd.factorize(samples["flooded"])[0])


def _varied(table: pd.DataFrame) -> dict[Any, np.ndarray]:
    """The numeric columns that have enough values to tell rows apart."""
    numbers = table.select_dtypes("number")
    return {name: column.to_numpy(float, na_value=np.nan) for name, column in numbers.items() if column.nunique() > 9}


def _in_step(first: np.ndarray, second: np.ndarray) -> bool:
    known = ~np.isnan(first + second)
    steps = np.diff(second[known][np.argsort(first[known], kind="stable")])
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _same_values(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two columns hold the same values in any order, but for a linear scaling."""
    first, second = (np.sort(values[np.isfinite(values)]) for values in (first, second))
    return len(first) == len(second) and np.corrcoef(first, second)[0, 1] > 1 - 1e-9


@dataclass(frozen=True)
class Folds:
    """Each sample's block and fold (from 1), and the lengths behind them, in metres."""

    blocks: np.ndarray
    folds: np.ndarray
    range_m: float
    block_m: float
    buffer_m: float


def spatial_folds(
    places: np.ndarray,
    flooded: np.ndarray,
    tables: list[np.ndarray],
    folds: int,
    block_m: float | None,
    buffer_m: float | None,
    seed: int,
    names: tuple[str, str, str] = ("n_splits", "block_m", "buffer_m"),
) -> Folds:
    """Folds for samples at `places` (x and y in metres). Each mask in `tables` gets both classes in every fold.

    A block is four correlation ranges wide, or as near to that as lets every fold have both classes.
    The buffer is one range, or as near to that as leaves enough to train on.
    `names` are what the user calls `folds`, `block_m` and `buffer_m`, for refusals.
    """
    random = np.random.default_rng(seed)
    strata = [random.permutation(np.flatnonzero(table & (flooded == wet))) for table in tables for wet in (True, False)]
    rarest = min(map(len, strata))
    count = min(folds, max(rarest // FLOODS_PER_FOLD, 2))
    if count < folds:
        note(f"With only {rarest} samples of one class there are {count} spatial folds, not {folds}.")
    reach = correlation_range(places, flooded, random)
    side = block_m or reach
    for side in [block_m] if block_m else _block_sides(places, strata, count, reach):
        blocks = _blocks(places - places.min(axis=0), side)
        dealt = _deal(blocks, strata, count, random)
        tallies = np.array([np.bincount(dealt[rows] - 1, minlength=count) for rows in strata])
        if tallies.min() > 0 and (tallies.sum(axis=1) - tallies.max(axis=1)).min() >= FEWEST_TO_TRAIN:
            break
    else:
        raise FloodbookError(
            f"Blocks of {side:,.0f} m leave a spatial fold without flooded or dry samples to test or to train on. "
            f"Lower {names[1]} or {names[0]}."
        )
    room = buffer_room(places, strata, dealt)
    if buffer_m is not None and buffer_m > room:
        raise FloodbookError(f"A buffer over {room:,.0f} m leaves too little to train on. Lower {names[2]}.")
    if buffer_m is None and room < reach / 2:
        note(
            f"Floods here are correlated over {reach:,.0f} m, but there is room for only {room:,.0f} m between "
            "training and test areas, so even the spatial scores may flatter the models."
        )
    return Folds(blocks, dealt, reach, side, min(reach, room) if buffer_m is None else buffer_m)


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


def distance_to(places: np.ndarray, others: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Each place's distance from the nearest of the others; infinite where that is over `limit`."""
    tree = KDTree(others, leafsize=32, balanced_tree=False)
    return tree.query(places, distance_upper_bound=limit, workers=threads())[0]


def clear_of(places: np.ndarray, allowed: np.ndarray, tested: np.ndarray, buffer: float) -> np.ndarray:
    """The positions of the `allowed` places that lie at least `buffer` from every tested one."""
    rows = np.flatnonzero(allowed)
    return rows[distance_to(places[rows], tested, buffer) >= buffer]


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


def buffer_room(places: np.ndarray, strata: list[np.ndarray], folds: np.ndarray) -> float:
    """The widest buffer that leaves every fold two fifths of its training samples in each stratum."""
    widest = np.inf
    for fold in range(1, folds.max() + 1):
        training = [rows[folds[rows] != fold][:MEASURED] for rows in strata]
        distances = distance_to(places[np.concatenate(training)], places[folds == fold])
        for own in np.split(distances, np.cumsum([len(rows) for rows in training])[:-1]):
            widest = min(widest, np.sort(own)[::-1][max(len(own) * 2 // 5, FEWEST_TO_TRAIN - 1)])
    return float(widest) * (1 - 1e-6)  # lest rounding cost the samples at just that distance
