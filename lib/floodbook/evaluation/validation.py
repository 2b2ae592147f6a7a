"""Fitting any model in every split, and pooling what it predicts for the held-out cells."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils import get_tags

from floodbook.evaluation.scores import COMPARED, HeldOut, supported
from floodbook.messages import FloodbookError, collected, note, progress, steady_warnings, suggest
from floodbook.models.base import PLACE, Classifier, has_places, without_gaps
from floodbook.models.encoding import Encoded
from floodbook.models.overlay import Baseline
from floodbook.models.recommended import Recommended
from floodbook.models.tuning import choose_cutoff, cross_fitted_cutoff
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import SpatialFolds, equal_rows, flooded_of
from floodbook.sampling.splits import FINAL, Split, fold_test, is_extent, rows_of, thinned

CUTOFF_CELLS = 12_000
FEWEST_BACKGROUND = 4000
MARKED_ROWS = 500
DESIGNS = ("points", "cells")
HIGH_SCORE = 0.6
"""Where "high" begins at equal intervals. With no labels, it stands in for the cut-off of a model that brings none."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A model fitted to one split's training rows."""

    estimator: Any
    cutoff: float
    """The score from which a cell is called flooded, chosen on training rows that were held out of the fitting."""
    design: str
    """The table that it was trained on: `points` or `cells`."""
    split: Split
    factors: list[str]
    """The factors that it reads."""
    scores: dict[str, np.ndarray]
    """Its scores for each of the split's tests."""
    tested_on: int | None = None
    """A checksum of the places, in order, of the table whose rows the split's tests name."""
    mark: int = 0
    """A checksum of its scores at some training rows, which tells two fits apart even if they have no tests."""

    def __repr__(self) -> str:
        return f"{self.estimator!r}, fitted to {self.design}, with a cut-off of {self.cutoff:.3f}"

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """The score of each row, as the maps store it."""
        return self.estimator.predict_proba(table)[:, 1].astype(np.float32)


Fits = dict[str, dict[str, Fit]]
"""By model, then by split."""


@steady_warnings()
def validate(
    models: Mapping[str, Any],
    points: pd.DataFrame,
    cells: pd.DataFrame | None = None,
    splits: Any = None,
    *,
    background: pd.DataFrame | None = None,
    train_on: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Fits:
    """Fit a copy of every model in every split, choose its cut-off on the training rows, and score the test rows.

    Unlike `cross_val_score`, this keeps each fit and its predictions, for `held_out` to pool. Gaps in the training
    rows are filled at random, so that no model can learn the flood from where they are.

    Parameters
    ----------
    models : dict
        Each classifier by a name. One that is not Floodbook's gets its factors standardised and its classes as 0/1
        columns, so its fit's `estimator` is a wrapper that holds it as `estimator_`.
    points : DataFrame
        Samples, as from `sample` or `read_samples`: any x and y, flooded, and factors in all other columns.
    cells : DataFrame, optional
        A second table on which models are scored, such as a study's cells at natural prevalence. By default, `points`.
    splits : int, scikit-learn splitter or list of Split, optional
        A number is so many `SpatialFolds`, or with no x and y random folds; by default five. A splitter gives the
        splits `fold 1`, `fold 2` and so on, after `all`, which trains on every row and is the one to map. With `cells`,
        pass a study's list of splits.
    background : DataFrame, optional
        Unlabelled cells of the whole area, over which cut-offs are carried from one fit to another. Floodbook's
        models that take a `background` get this one if they have none.
    train_on : dict, optional
        "points" (the default) or "cells", by a model's name.
    seed : int
        For the gaps, the cells that choose a cut-off, and any `random_state` that is None.

    Returns
    -------
    dict
        By model and then by split, a `Fit` with `estimator`, `cutoff`, `design`, `split`, `factors` and `scores`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> samples = fb.sample(fb.terrain_factors(dem, ["slope", "hand"]), flood, points=200)
    >>> fits = fb.validate({"logistic": fb.Logistic()}, samples, splits=fb.SpatialFolds(samples, 3))
    >>> list(fits["logistic"])
    ['all', 'fold 1', 'fold 2', 'fold 3']
    """
    if not isinstance(models, Mapping):
        raise FloodbookError('Give each model a name, as in validate({"forest": RandomForestClassifier()}, samples).')
    if not isinstance(splits, Sequence) or not all(isinstance(split, Split) for split in splits):
        if cells is not None and cells is not points:
            raise FloodbookError("A splitter divides one table. Leave out `cells`, or pass the splits of both tables.")
        if splits is None or isinstance(splits, int | np.integer):
            count = 5 if splits is None else int(splits)
            if has_places(points):
                splits = SpatialFolds(points, count, random_state=seed)
            else:
                note("The samples have no x and y, so the folds are random, and their scores flatter the models.")
                folds = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
                splits = list(folds.split(points, flooded_of(points), equal_rows(points)))
        splits = _folds_as_splits(splits, points)
    tested, designs = points if cells is None else cells, train_on or {}

    def fit(job: tuple[str, Split]) -> Fit:
        design = designs.get(job[0], "points")
        return fit_split(models[job[0]], points, tested, job[1], background=background, design=design, seed=seed)

    jobs = [(name, split) for name in models for split in splits]
    fits: Fits = {name: {} for name in models}
    for (name, split), done in zip(jobs, progress(cluster_map(fit, jobs), "Fitting", len(jobs)), strict=True):
        fits[name][split.name] = done
    return fits


def fit_split(
    estimator: Any,
    points: pd.DataFrame,
    cells: pd.DataFrame,
    split: Split,
    *,
    background: pd.DataFrame | None = None,
    design: str = "points",
    seed: int = 0,
) -> Fit:
    """Fit a copy of one model to one split, choose its cut-off there, and only then score the split's tests."""
    if design not in DESIGNS:
        raise FloodbookError(f"A model cannot train on '{design}'. {suggest(str(design), DESIGNS)}")
    model = clone(estimator) if isinstance(estimator, Classifier) else Encoded(estimator, random_state=seed)
    unset = {name for name, value in model.get_params(deep=False).items() if value is None}
    source = points if design == "points" else cells
    offered = {"background": background, "random_state": seed, "shared_factors": split.factors_in(source)}
    model.set_params(**{name: own for name, own in offered.items() if name in unset})
    columns = [*_factors_for(model, source, split), *source.filter(PLACE)]

    def training(rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        table, flooded = training_rows(source, rows, seed)
        return table[columns], flooded

    own = training(split.training[design])
    if own[1] is None and get_tags(model).target_tags.required:
        raise FloodbookError(f"{type(estimator).__name__} learns from a record of floods, and these rows have none.")
    fit = Fit(model.fit(*own), 0.5, design, split, list(model.factors_), {}, _checksum(cells))
    if own[1] is None:
        return replace(fit, cutoff=float(getattr(model, "cutoff_", HIGH_SCORE)), mark=_mark(fit, own[0]))
    rows = thinned(cells, split.training["cells"], CUTOFF_CELLS, seed)
    table, flooded = rows_of(cells, rows) if len(rows) else rows_of(source, split.training[design])
    extent = is_extent(cells) and len(rows) > 0
    if isinstance(model, Recommended) and design == "cells":  # it holds rows out itself
        cutoff = float(model.cutoff_)
    elif not model.uses_labels:  # so every row is unseen
        cutoff = choose_cutoff(flooded == 1, fit.predict(table), extent)
    else:
        area = table if background is None else background
        area = area.iloc[:: max(len(area) // max(len(table) // 2, FEWEST_BACKGROUND), 1)]
        cutoff = cross_fitted_cutoff(
            model, training(rows) if design == "cells" else own, (table, flooded), area, extent
        )
    scores = {test: fit.predict(rows_of(cells, rows)[0]) for test, rows in split.tests.items()}
    return replace(fit, cutoff=cutoff, scores=scores, mark=_mark(fit, table))


def training_rows(table: pd.DataFrame, rows: np.ndarray, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows to learn from, whose gaps are filled so that they cannot tell the label; and their labels."""
    factors, flooded = rows_of(table, rows)
    return without_gaps(factors, seed), flooded


def held_out(fits: Fits, cells: pd.DataFrame) -> dict[str, HeldOut]:
    """Every model's predictions for the rows that it never saw, pooled over the folds of each kind of test.

    Parameters
    ----------
    fits : dict
        From `validate`, with the same splits for every model.
    cells : DataFrame
        The table that they were tested on: `validate`'s `cells`, or else its `points`, in the same order.

    Returns
    -------
    dict
        A `HeldOut` for each kind of test, such as "spatial" or "random", for `score_table`. It has the rows' labels
        as `flooded`, and a column for each model in `scores` and in `calls` (at each fit's own cut-off).

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)
    >>> samples = fb.sample(fb.terrain_factors(dem, ["slope", "hand"]), flood, points=200)
    >>> fits = fb.validate({"logistic": fb.Logistic()}, samples)
    >>> fb.held_out(fits, samples)["spatial"].scores.shape
    (200, 1)
    """
    splits = _shared_splits(fits)
    if {fit.tested_on for own in fits.values() for fit in own.values()} - {None, _checksum(cells)}:
        raise FloodbookError(
            "These are not the rows that the models were tested on, or not in the same order. Pass the very table "
            "that validate was given: its `cells`, or else its `points`."
        )
    if splits and "block" not in cells:
        with collected(any_thread=False):  # only the blocks are used, for intervals
            cells = cells.assign(block=SpatialFolds(cells).blocks_ if has_places(cells) else equal_rows(cells))
    pooled, ordered = {}, sorted(splits, key=lambda split: split.name == FINAL)  # the study's own record comes first
    for test in dict.fromkeys(test for split in ordered for test in split.tests):
        folds = [split for split in splits if test in split.tests]
        parts = {
            name: [(own[split.name], own[split.name].scores[test]) for split in folds] for name, own in fits.items()
        }
        rows = np.concatenate([split.tests[test] for split in folds])
        record = cells.attrs.get("independent_record") if test == "independent" else cells.attrs.get("record", "points")
        names = np.repeat([split.name for split in folds], [len(split.tests[test]) for split in folds])
        pooled[test] = _pool(cells.iloc[rows], parts, record, names)
    return pooled


def held_in(fits: Fits, points: pd.DataFrame, cells: pd.DataFrame, seed: int = 0) -> list[HeldOut]:
    """The mapped fits' predictions for their own training rows: first those trained on points, then on cells."""
    pooled = []
    for design, table in zip(DESIGNS, (points, cells), strict=True):
        if finals := {name: fit for name, fit in final_fits(fits).items() if fit.design == design}:
            rows = next(iter(finals.values())).split.training[design]
            rows = thinned(cells, rows, CUTOFF_CELLS, seed) if design == "cells" else rows
            parts = {name: [(fit, fit.predict(rows_of(table, rows)[0]))] for name, fit in finals.items()}
            record = None if design == "points" and is_extent(cells) else cells.attrs.get("record", "points")
            pooled.append(_pool(table.iloc[rows], parts, record))
    return pooled


def summary(fits: Fits, cells: pd.DataFrame) -> pd.DataFrame:
    """Each model's main scores on the random and the spatial split, without intervals."""
    pooled, rows = held_out(fits, cells), {}
    for name in fits:
        scores = {split: pooled[split].metrics(name) for split in ("random", fold_test(cells)) if split in pooled}
        metrics = supported(COMPARED, [key for own in scores.values() for key in own])
        rows[name] = {f"{split}_{key}": own[key] for key in metrics for split, own in scores.items()}
    return pd.DataFrame.from_dict(rows, "index").round(3)


def final_fits(fits: Fits) -> dict[str, Fit]:
    """Each model's fit to its first split, `all`, which is the one that makes its map."""
    return {name: next(iter(own.values())) for name, own in fits.items()}


def final_scores(
    fits: Mapping[str, Fit], cells: pd.DataFrame, background: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The scores of the random split's fits at its training floods, at its test floods, and over the area."""
    if any("random" not in fit.split.tests for fit in fits.values()):
        raise FloodbookError('Other fits have seen these test floods. Pass each model\'s fit to the split "random".')
    sides = [cells[(cells["split"] == side) & (cells["flooded"] == 1)] for side in ("train", "test")]
    tables = [table.iloc[:: -(-len(table) // (2 * CUTOFF_CELLS))] for table in (*sides, background)]
    trained, tested, area = (pd.DataFrame({name: fit.predict(table) for name, fit in fits.items()}) for table in tables)
    return trained, tested, area


def fold_tests(fits: Mapping[str, Fit], cells: pd.DataFrame) -> list[tuple[Any, pd.DataFrame, np.ndarray]]:
    """One model's estimator in each spatial fold, with the cells that it never saw and their labels."""
    folds = [fit for fit in fits.values() if fold_test(cells) in fit.split.tests]
    return [(fit.estimator, *rows_of(cells, fit.split.tests[fold_test(cells)])) for fit in folds]


def _folds_as_splits(splitter: Any, points: pd.DataFrame) -> list[Split]:
    flooded, test = flooded_of(points), "spatial" if isinstance(splitter, SpatialFolds) else "random"
    folds = splitter.split(points, flooded) if hasattr(splitter, "split") else splitter
    return [
        Split(FINAL, dict.fromkeys(DESIGNS, np.arange(len(points))), {}),
        *(
            Split(f"fold {n}", dict.fromkeys(DESIGNS, rows), {test: tested})
            for n, (rows, tested) in enumerate(folds, 1)
        ),
    ]


def _factors_for(model: Classifier, table: pd.DataFrame, split: Split) -> list[str]:
    """The split's factors, then the model's own. A baseline is nothing without its one factor, so none is barred."""
    names = split.factors_in(table)
    if missing := [name for name in names if name not in table]:
        raise FloodbookError(f"The samples have no factor '{missing[0]}'. {suggest(missing[0], table.columns)}")
    barred = () if isinstance(model, Baseline) else split.barred
    return [*names, *(name for name in model.own_factors if name in table and name not in (*names, *barred))]


def _mark(fit: Fit, table: pd.DataFrame) -> int:
    return zlib.crc32(fit.predict(table.iloc[:: -(-len(table) // MARKED_ROWS)]).tobytes())


def _checksum(table: pd.DataFrame) -> int:
    marks = (
        [table["x"], table["y"]]
        if has_places(table)
        else [table.index.to_series().factorize(sort=True)[0], table["flooded"]]
    )
    return zlib.crc32(np.array(marks, np.float64).round(6).tobytes())  # a CSV may cost the last digit


def _shared_splits(fits: Fits) -> list[Split]:
    """The splits of the first model. Scores are compared row for row, so every model must have met the same tests."""
    first, *others = [[fit.split for fit in own.values()] for own in fits.values()] or [[]]

    def tests(splits: list[Split]) -> list:
        return [
            (split.name, test, np.asarray(rows).tobytes()) for split in splits for test, rows in split.tests.items()
        ]

    if any(tests(own) != tests(first) for own in others):
        raise FloodbookError("These models were tested on different rows. Validate them with the same splits.")
    return first


def _pool(
    cells: pd.DataFrame,
    parts: dict[str, list[tuple[Fit, np.ndarray]]],
    record: str | None,
    folds: np.ndarray | None = None,
) -> HeldOut:
    scores = pd.DataFrame({name: np.concatenate([score for _, score in own]) for name, own in parts.items()})
    calls = {name: np.concatenate([score >= fit.cutoff for fit, score in own]) for name, own in parts.items()}
    flooded, places = cells["flooded"].to_numpy(bool), cells[PLACE].to_numpy(float) if has_places(cells) else None
    extent, labelled = record == "extent", record == "points"
    return HeldOut(flooded, cells["block"].to_numpy(), scores, pd.DataFrame(calls), extent, folds, places, labelled)
