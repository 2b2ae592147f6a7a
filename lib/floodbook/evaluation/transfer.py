"""Transfer: train in one watershed or study area, and test in every other."""

from dataclasses import replace

import numpy as np
import pandas as pd

from floodbook.evaluation.experiments import draw_training
from floodbook.evaluation.scores import score_all
from floodbook.evaluation.validation import Fit, Models, Trial
from floodbook.grid import Grid
from floodbook.io.coordinates import transformer
from floodbook.messages import note, progress
from floodbook.parallel import cluster_map
from floodbook.sampling.folds import Split, distance_to
from floodbook.sampling.samples import FEWEST
from floodbook.workflow.study.schema import Screening

TEST_CELLS = 60_000


def watershed_trials(trial: Trial, watersheds: np.ndarray, grid: Grid) -> dict[str, Trial]:
    """A trial for each watershed that has enough of both classes, with its own rows and its own background."""

    def owners(table: pd.DataFrame) -> np.ndarray:
        return watersheds[grid.cells(table["x"], table["y"])]

    trials, background = {}, trial.context.background
    for number in range(1, watersheds.max() + 1):
        tables = {
            design: table[(owners(table) == number) & (table["fold"] > 0)] for design, table in trial.tables.items()
        }
        training = {design: np.flatnonzero(table["split"] == "train") for design, table in tables.items()}
        counts = [np.bincount(tables[design]["flooded"].iloc[rows], minlength=2) for design, rows in training.items()]
        if np.min(counts) < FEWEST:
            note(f"Watershed {number} has under {FEWEST} flooded or dry samples, so it is left out of the transfer.")
            continue
        split = Split("random", training, {"random": np.flatnonzero(tables["cells"]["split"] == "test")})
        cells = int(np.count_nonzero(watersheds == number))
        context = replace(trial.context, background=background[owners(background) == number], area_cells=cells)
        trials[f"watershed {number}"] = Trial(tables, [split], context)
    return trials


def note_cell_sizes(source: Grid, target: Grid) -> None:
    """Say so if two areas' cells differ enough to change what slope, curvature and wetness mean."""
    if not 2 / 3 <= target.cell_size / source.cell_size <= 3 / 2:
        note(
            f"The cells here are {target.cell_size:.3g} m, against {source.cell_size:.3g} m in the other area, and "
            "slope, curvature and wetness depend on that. Give both the same grid.cell_size for a fair transfer."
        )


def near_training(trial: Trial, home: Grid, table: pd.DataFrame, grid: Grid) -> np.ndarray:
    """Which cells of a table on another grid lie within the folds' buffer of the rows that trained a trial's maps."""
    trained = np.vstack(
        [trial.tables[design][["x", "y"]].to_numpy()[rows] for design, rows in trial.final.training.items()]
    )
    places = np.column_stack(transformer(grid.crs, home.crs).transform(table["x"].to_numpy(), table["y"].to_numpy()))
    reach = max(trial.buffer, 2 * home.transform.a)
    return distance_to(np.nan_to_num(places, posinf=1e15), trained, reach) < reach


def portable(trial: Trial, available: set[str], keep_elevation: bool, screening: Screening) -> Trial:
    """The random split of a trial, screened afresh among the factors that mean the same in another area."""
    missing = [name for name in trial.context.predictors if name not in available]
    if missing:
        note(f"These factors are not in every area, so the transferred models go without: {', '.join(missing)}.")
    context = trial.context.without([*missing, *([] if keep_elevation else ["elevation"])])
    trial = replace(trial, splits=[trial.final], context=replace(context, elsewhere=True), kept={})
    return trial.keeping(trial.screen(screening))


def transfer_matrix(areas: dict[str, Trial], models: Models) -> tuple[pd.DataFrame, dict[tuple[str, str], Fit]]:
    """Score each area's models on every area, and return the fits by area and model.

    Scaling, screening and the cut-off all come from the training area. On its own ground a model is scored on the
    random split's test cells, which flatters it.
    """
    jobs = [(source, name) for source in areas for name in models]

    def run(job: tuple[str, str]) -> tuple[Fit, list[dict]]:
        source, name = job
        fit, rows = areas[source].fit(name, models[name], areas[source].final), []
        for target, trial in areas.items():
            cells = trial.final.tests["random"] if target == source else np.flatnonzero(trial.tables["cells"]["fold"])
            table, flooded = trial.rows("cells", trial.thinned(cells, TEST_CELLS))
            scores = fit.predict(table)
            names = {"model": name, "trained_on": source, "tested_on": target}
            rows.append(names | score_all(flooded == 1, scores, scores >= fit.cutoff, trial.context.extent))
        return fit, rows

    done = list(progress(cluster_map(run, jobs), "Transfer", len(jobs)))
    return pd.DataFrame([row for _, rows in done for row in rows]), {
        job: fit for job, (fit, _) in zip(jobs, done, strict=True)
    }


def transfer_from_points(areas: dict[str, Trial], models: Models, points: int) -> pd.DataFrame:
    """The scores of `transfer_matrix`, had each area only so many balanced points, with the `points` that it used."""
    few = {}
    for name, trial in areas.items():
        training = draw_training(trial, trial.final, points, np.random.default_rng(trial.context.seed))
        few[name] = replace(trial, splits=[replace(trial.final, training=training)])
    scores, _ = transfer_matrix(few, {name: {**given, "train_on": "points"} for name, given in models.items()})
    return scores.assign(points=[len(few[name].final.training["points"]) for name in scores["trained_on"]])
