"""Fitting any model in every split of a study, and pooling what it predicts for the held-out cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from floodbook.evaluation.intervals import COMPARED, metric_table
from floodbook.evaluation.scores import HeldOut, supported
from floodbook.messages import progress
from floodbook.models.base import Context, without_gaps
from floodbook.models.cutoffs import choose_cutoff, cross_fitted_cutoff
from floodbook.models.encoding import Encoded
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import Split
from floodbook.screening.selection import Selection, screen
from floodbook.workflow.study.models import MODELS, build_model, training_design
from floodbook.workflow.study.schema import Screening

CUTOFF_CELLS = 12_000
FEWEST_BACKGROUND = 4000
Models = Mapping[str, Any]
"""Each model's name, with its parameters or with a scikit-learn classifier of your own."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A model fitted to one split's training rows."""

    estimator: Any
    cutoff: float
    """The score from which a cell is called flooded, chosen on training rows that were held out of the fitting."""
    design: str
    """The table that it was trained on: `points` or `cells`."""
    scores: dict[str, np.ndarray]
    """Its scores for each of the split's tests."""

    def __repr__(self) -> str:
        return f"{self.estimator!r}, fitted to {self.design}, with a cut-off of {self.cutoff:.3f}"

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """The score of each row, as the maps store it."""
        return self.estimator.predict_proba(table)[:, 1].astype(np.float32)


Fits = dict[str, dict[str, Fit]]
"""By model, then by split."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A study's samples with their factor values, its splits, and the factors that each split keeps."""

    tables: dict[str, pd.DataFrame]
    splits: list[Split]
    context: Context
    kept: dict[str, list[str]] = field(default_factory=dict)
    buffer: float = 0
    """The gap around each spatial fold, in the unit of x and y."""
    independent_extent: bool = False
    """Whether the independent inventory, if there is one, maps flooded and dry ground."""

    @property
    def final(self) -> Split:
        """The random split, whose fits make the maps."""
        return self.splits[0]

    def rows(self, design: str, rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Some rows of the points or cells, as a model sees them, and their labels."""
        table = self.tables[design].iloc[rows]
        return table[[*self.context.factors, "x", "y"]], table["flooded"].to_numpy()

    def filled(self, design: str, rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Rows to learn from, whose gaps are filled so that they cannot tell the label."""
        table, flooded = self.rows(design, rows)
        return without_gaps(table, self.context.seed), flooded

    def training(self, design: str = "points") -> tuple[pd.DataFrame, np.ndarray]:
        """The rows that train the mapped models."""
        return self.filled(design, self.final.training[design])

    def context_of(self, split: Split) -> Context:
        """The context with the factors that screening kept in this split."""
        return self.context.only(self.kept.get(split.name, self.context.predictors))

    def screen(self, settings: Screening) -> dict[str, Selection]:
        """Choose factors in each split, from its training points alone."""
        factors = {name: self.context.factors[name] for name in self.context.predictors}

        def choose(split: Split) -> Selection:
            table, flooded = self.filled("points", split.training["points"])
            light = split.name != self.final.name
            return screen(table[list(factors)], flooded, factors, settings, self.context.seed, light=light)

        chosen = progress(cluster_map(choose, self.splits), "Screening", len(self.splits))
        return {split.name: selection for split, selection in zip(self.splits, chosen, strict=True)}

    def keeping(self, selections: dict[str, Selection]) -> "Trial":
        """The same trial with the factors that `screen` chose."""
        return replace(self, kept={split: selection.kept for split, selection in selections.items()})

    def fit(self, name: str, given: Any, split: Split) -> Fit:
        """Fit one model to one split, choose its cut-off there, and only then score the split's tests."""
        context = self.context_of(split)
        design = training_design(name, given) if isinstance(given, Mapping) else "points"

        def build(context: Context) -> Any:
            return build_model(name, given, context) if isinstance(given, Mapping) else Encoded(context, given)

        fit = Fit(build(context).fit(*self.filled(design, split.training[design])), 0.5, design, {})
        learns = not isinstance(given, Mapping) or MODELS[name].trained
        stand_in = getattr(fit.estimator, "stand_in", lambda: build(replace(context, tuning_trials=0)))
        cutoff = self._cutoff(fit, split, stand_in if learns else None)
        scores = {test: fit.predict(self.rows("cells", rows)[0]) for test, rows in split.tests.items()}
        return replace(fit, cutoff=cutoff, scores=scores)

    def _cutoff(self, fit: Fit, split: Split, stand_in: Callable[[], Any] | None) -> float:
        """A model that holds rows out itself brings its cut-off, and to one that learns nothing every row is unseen."""
        if hasattr(fit.estimator, "cutoff_") and fit.design == "cells":
            return float(fit.estimator.cutoff_)
        cells, own = self.thinned(split.training["cells"], CUTOFF_CELLS), split.training[fit.design]
        table, flooded = self.rows("cells", cells) if len(cells) else self.rows(fit.design, own)
        extent = self.context.extent and len(cells) > 0
        if stand_in is None:
            return choose_cutoff(flooded == 1, fit.predict(table), extent)
        training = self.filled(fit.design, cells if fit.design == "cells" else own)
        area = self.context.background[table.columns]
        area = area.iloc[:: max(len(area) // max(len(table) // 2, FEWEST_BACKGROUND), 1)]
        return cross_fitted_cutoff(fit.estimator, stand_in, training, (table, flooded), area, extent)

    def validate(self, models: Models) -> Fits:
        """Fit every model in every split."""
        jobs = [(name, split) for name in models for split in self.splits]
        done = cluster_map(lambda job: self.fit(job[0], models[job[0]], job[1]), jobs)
        fits: Fits = {name: {} for name in models}
        for (name, split), fit in zip(jobs, progress(done, "Fitting", len(jobs)), strict=True):
            fits[name][split.name] = fit
        return fits

    def thinned(self, rows: np.ndarray, count: int) -> np.ndarray:
        """About `count` of some cells, at their prevalence; more if the rarer class would have under 100."""
        flooded = self.tables["cells"]["flooded"].to_numpy()[rows]
        rarer = min(flooded.sum(), len(rows) - flooded.sum())
        share = max(count / max(len(rows), 1), 100 / max(rarer, 1))
        return rows[np.random.default_rng(self.context.seed).random(len(rows)) < share]

    def held_out(self, fits: Fits) -> dict[str, HeldOut]:
        """Every model's predictions for the same cells, pooled over the folds of each kind of test."""
        pooled = {}
        for test in dict.fromkeys(test for split in self.splits for test in split.tests):
            splits = [split for split in self.splits if test in split.tests]
            parts = {
                name: [(own[split.name], own[split.name].scores[test]) for split in splits]
                for name, own in fits.items()
            }
            rows = np.concatenate([split.tests[test] for split in splits])
            extent = self.independent_extent if test == "independent" else self.context.extent
            folds = np.repeat([split.name for split in splits], [len(split.tests[test]) for split in splits])
            pooled[test] = _pool(self.tables["cells"].iloc[rows], parts, extent, folds)
        return pooled

    def metrics(self, fits: Fits, draws: int) -> pd.DataFrame:
        """Scores with 95% intervals. Those of the split `train` are on each model's own training rows."""
        tables = [metric_table(self.held_out(fits), draws, self.context.seed)]
        for design, rows in self.final.training.items():
            rows = self.thinned(rows, CUTOFF_CELLS) if design == "cells" else rows
            finals = {name: own[self.final.name] for name, own in fits.items() if own[self.final.name].design == design}
            parts = {name: [(fit, fit.predict(self.rows(design, rows)[0]))] for name, fit in finals.items()}
            if parts:
                own_rows = _pool(self.tables[design].iloc[rows], parts, self.context.extent and design == "cells")
                tables.append(metric_table({"train": own_rows}, draws, self.context.seed))
        return pd.concat(tables, ignore_index=True)

    def summary(self, fits: Fits) -> pd.DataFrame:
        """Each model's main scores on the random and the spatial split, without intervals."""
        pooled, rows = self.held_out(fits), {}
        for name in fits:
            scores = {split: pooled[split].metrics(name) for split in ("random", "spatial")}
            metrics = supported(COMPARED, scores["spatial"])
            rows[name] = {f"{split}_{key}": own[key] for key in metrics for split, own in scores.items()}
        return pd.DataFrame.from_dict(rows, "index").round(3)

    def final_scores(self, finals: Mapping[str, Fit]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The mapped models' scores at the training floods, at the test floods, and over the area."""
        cells, background = self.tables["cells"], self.context.background
        sides = [cells[(cells["split"] == side) & (cells["flooded"] == 1)] for side in ("train", "test")]
        tables = [
            table.iloc[:: -(-len(table) // (2 * CUTOFF_CELLS))][background.columns] for table in (*sides, background)
        ]
        trained, tested, area = (
            pd.DataFrame({name: fit.predict(table) for name, fit in finals.items()}) for table in tables
        )
        return trained, tested, area

    def folds(self, fits: dict[str, Fit]) -> list[tuple[Any, pd.DataFrame, np.ndarray]]:
        """One model's estimator in each spatial fold, with the cells that it never saw and their labels."""
        spatial = [split for split in self.splits if "spatial" in split.tests]
        return [(fits[split.name].estimator, *self.rows("cells", split.tests["spatial"])) for split in spatial]

    def sizes(self) -> pd.DataFrame:
        """How many rows train and test in each split."""
        flooded = self.tables["cells"]["flooded"].to_numpy()
        counts = [
            (
                split.name,
                test,
                len(split.training["points"]),
                len(split.training["cells"]),
                len(rows),
                flooded[rows].sum(),
            )
            for split in self.splits
            for test, rows in split.tests.items()
        ]
        return pd.DataFrame(
            counts, columns=["split", "scored_as", "training_points", "training_cells", "test_cells", "test_floods"]
        )

    def _repr_html_(self) -> str:
        return self.sizes().to_html(index=False)


def _pool(
    cells: pd.DataFrame, parts: dict[str, list[tuple[Fit, np.ndarray]]], extent: bool, folds: np.ndarray | None = None
) -> HeldOut:
    scores = pd.DataFrame({name: np.concatenate([score for _, score in own]) for name, own in parts.items()})
    calls = {name: np.concatenate([score >= fit.cutoff for fit, score in own]) for name, own in parts.items()}
    flooded, places = cells["flooded"].to_numpy(bool), cells[["x", "y"]].to_numpy(float)
    return HeldOut(flooded, cells["block"].to_numpy(), scores, pd.DataFrame(calls), extent, folds, places)
