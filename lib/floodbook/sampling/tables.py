"""The design of a study whose samples come as a ready table."""

import numpy as np
import pandas as pd

from floodbook.catalogue import describe, described
from floodbook.messages import FloodbookError, note
from floodbook.sampling.folds import FLOODS_PER_FOLD, equal_rows, flooded_of, spatial_folds
from floodbook.sampling.samples import CELLS, FEWEST
from floodbook.sampling.splits import FOLD_SETTINGS, check_sides, stratified_share, with_design

MOST_UNEVEN = 1.5
"""The points hold at most so many rows of the commoner label for each of the rarer."""


def split_table(
    samples: pd.DataFrame,
    *,
    points: int | None = None,
    cells: int = CELLS,
    test_share: float = 0.3,
    folds: int = 5,
    block_m: float | None = None,
    fold_buffer_m: float | None = None,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give each row of a table its side of the random split and its fold, as `draw_samples` does for a raster's cells.

    Parameters
    ----------
    samples : DataFrame
        With `flooded` and the factors, as from `read_samples`. The folds are spatial if it has x and y, else shuffled;
        rows that are equal in every factor then stay together.
    points : int, optional
        How many rows train the models that expect about as many dry as flooded ones. By default, as many as allow that.
    cells : int
        The most rows that are used at all.
    test_share, folds, block_m, fold_buffer_m, seed
        As in `draw_samples`.

    Returns
    -------
    points, cells : DataFrame
        The rows that train such models, and the rows that score every model, under the index of `samples`.
    """
    random, flooded = np.random.default_rng(seed), flooded_of(samples)
    counts, unit = np.bincount(flooded, minlength=2), samples.attrs.get("metres_per_unit", 1)
    if counts.min() < FEWEST:
        raise FloodbookError(
            f"The table has {counts[1]:,} flooded and {counts[0]:,} dry rows, and at least {FEWEST} of each are needed."
        )
    kept = _some(flooded, max(cells - counts.min(), cells // 2), random)
    if not kept.all():
        note(f"{kept.sum():,} of the table's {len(kept):,} rows were drawn at random. Raise `sampling.cells` for more.")
    table, flooded, rarer = samples[kept], flooded[kept], int(np.bincount(flooded[kept]).min())
    is_point = _some(flooded, int(rarer * MOST_UNEVEN) if points is None else min(points // 2, rarer), random)
    if not is_point.all():
        note(
            f"{flooded[is_point].sum():,} flooded and {(~flooded[is_point]).sum():,} dry rows were drawn for the "
            f"models that train on balanced points. All {len(table):,} rows score them."
        )
    strata, design = flooded * 2 + is_point, {"range_m": None, "block_m": None, "buffer_m": None}
    if "x" in table:
        places = table[["x", "y"]].to_numpy() * unit
        tables = [is_point, np.ones(len(table), bool)]
        dealt = spatial_folds(places, flooded, tables, folds, block_m, fold_buffer_m, seed, FOLD_SETTINGS)
        fold, block, design = dealt.folds, dealt.blocks, {name: getattr(dealt, name) for name in design}
        tested = stratified_share(strata, is_point, test_share, random)
    else:
        block = equal_rows(table)
        first = np.unique(block, return_index=True)[1]
        fewest = min(len(np.unique(block[is_point & (flooded == label)])) for label in (True, False))
        if fewest < FEWEST:
            raise FloodbookError(f"Only {fewest} rows of one label differ from each other, and {FEWEST} are needed.")
        order = np.lexsort([random.random(len(first)), strata[first]])
        fold = (np.argsort(order) % min(folds, fewest // FLOODS_PER_FOLD) + 1)[block]
        tested = stratified_share(strata[first], is_point[first], test_share, random)[block]
    factors = describe(table)
    table = table.astype(dict.fromkeys(factors, np.float32))
    table = described(table.assign(split=np.where(tested, "test", "train"), fold=fold, block=block), factors)
    check_sides(table[is_point])
    facts = {"factors": table.attrs["factors"], "crs": samples.attrs.get("crs"), "metres_per_unit": unit}
    return with_design(
        table[is_point], table, record="points", independent_record=None, test_share=test_share, **facts, **design
    )


def _some(flooded: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """A mask of at most so many rows of each label."""
    chosen = np.zeros(len(flooded), bool)
    for label in (True, False):
        chosen[random.permutation(np.flatnonzero(flooded == label))[:most]] = True
    return chosen
