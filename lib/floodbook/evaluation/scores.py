"""How well scores and calls agree with what flooded, how sure that is, and which model does best.

Intervals follow the number of independent floods, and not the number of cells. Drawing whole blocks again and again
shows how a score varies over the floods that were recorded. It cannot show a kind of flood that a small record missed,
and gives no spread at all where every draw is perfect. So an interval is never narrower than the number of independent
places allows (as Korn and Graubard 1998 do for clustered surveys).
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit

from floodbook._kernels.evaluation import sweep_scores
from floodbook.confusion import Confusion, ratio
from floodbook.messages import FloodbookError, suggest
from floodbook.models.tuning import equal_flood_blocks
from floodbook.parallel import thread_map
from floodbook.sampling.folds import effective_blocks, independent_places

METRICS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "csi": "Critical success index",
    "accuracy": "Accuracy",
    "threshold_averaged_accuracy": "Threshold-averaged accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "kappa": "Cohen's kappa",
    "mcc": "Matthews correlation coefficient",
    "f1": "F1",
    "tss": "True skill statistic",
    "balanced_accuracy": "Balanced accuracy",
    "mse": "Mean squared error of the score",
    "rmse": "Root mean squared error of the score",
}
POINT_METRICS = ("auc", "recall", "specificity", "tss", "balanced_accuracy")
"""Those that stay the same however many dry cells go with each flood, which points do not tell."""
SAMPLE_METRICS = ("accuracy", "precision", "f1", "kappa", "mcc")
"""What a record of flooded and dry points gets as well. They hold for that sample's share of floods only."""
BALANCED_METRICS = ("balanced_kappa", "balanced_mcc")
"""What stands in for those where the number of dry rows was ours to choose: the two classes are weighted alike."""
POINT_COUNTERPARTS = {"csi": "tss", "accuracy": "balanced_accuracy", "threshold_averaged_accuracy": "balanced_accuracy"}
THRESHOLDS = np.arange(101) / 100
"""The one set of thresholds over which every map's accuracy is averaged."""
COMPARED = ("auc", "average_precision", "csi")
TAIL = 0.025
FEWEST_FLOODS = 15
"""With fewer independent flooded places, no difference between two models counts as clear."""
REGIONS_ACROSS = 4
MOST_BLOCKS = 2000
"""More blocks are drawn in so many random groups, which gives the same variance for less work."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One split's pooled predictions, with a row for each cell and a column for each model."""

    flooded: np.ndarray
    blocks: np.ndarray
    """Each cell's spatial block: the unit that the bootstrap draws."""
    scores: pd.DataFrame
    calls: pd.DataFrame
    """Whether each model calls the cell flooded, at a cut-off chosen on training cells."""
    extent: bool = True
    """Whether the cells have the area's own share of floods, as those of a mapped extent do and points do not."""
    folds: np.ndarray | None = None
    """The name of the split that tested each cell."""
    places: np.ndarray | None = None
    """Each cell's x and y."""
    labelled: bool = False
    """Whether the rows are a record's own flooded and dry points, and not floods beside cells that were drawn."""

    @property
    def metric_names(self) -> list[str]:
        """The metrics that mean something on these rows."""
        return [*METRICS] if self.extent else [*POINT_METRICS, *(SAMPLE_METRICS if self.labelled else BALANCED_METRICS)]

    @cached_property
    def independent(self) -> tuple[float, float]:
        """How many independent flooded places the cells amount to, and how many dry. Without `places`, blocks count."""
        flooded = np.asarray(self.flooded, bool)
        if self.places is None or flooded.all() or not flooded.any():
            return effective_blocks(self.blocks[flooded]), effective_blocks(self.blocks[~flooded])
        if self.extent or self.labelled:
            return independent_places(self.places, flooded)
        # How far floods are correlated shows only beside about as many background cells, not thousands more.
        kept = flooded | (np.random.default_rng(0).random(len(flooded)) < flooded.sum() / (~flooded).sum())
        return independent_places(self.places[kept], flooded[kept])[0], effective_blocks(self.blocks[~flooded])

    def metrics(self, model: str, rows: Any = slice(None)) -> dict[str, float]:
        """Every metric of one model that these cells support, on all of them or on some `rows`."""
        scores, calls = self.scores[model].to_numpy()[rows], self.calls[model].to_numpy()[rows]
        return _score(self.flooded[rows], scores, calls, self.metric_names)


def main_test(tests: Iterable[str]) -> str:
    """The kind of test to quote: "spatial", or "shuffled" for samples that have no coordinates.

    >>> main_test(["random", "shuffled"])
    'shuffled'
    """
    names = list(tests)
    return next((name for name in ("spatial", "shuffled") if name in names), names[0])


def supported(wanted: Iterable[str], scored: Container[str]) -> list[str]:
    """The wanted metrics that were scored, with any other's counterpart for points in its place.

    >>> supported(["auc", "average_precision", "csi", "tss"], POINT_METRICS)
    ['auc', 'tss']
    """
    names = (name if name in scored else POINT_COUNTERPARTS.get(name, name) for name in wanted)
    return [name for name in dict.fromkeys(names) if name in scored]


def score_all(flooded: ArrayLike, scores: ArrayLike, calls: ArrayLike, extent: bool = True) -> dict[str, float]:
    """`METRICS` for cells of an extent, else `POINT_METRICS`. All are NaN without both flooded and dry cells."""
    return _score(flooded, scores, calls, METRICS if extent else POINT_METRICS)


def _score(flooded: ArrayLike, scores: ArrayLike, calls: ArrayLike, names: Iterable[str]) -> dict[str, float]:
    one_block = np.zeros(np.size(flooded), np.intp)
    metrics = score_weighted(flooded, scores, calls, one_block, np.ones((1, 1), np.int32), names)
    return {name: float(values[0]) for name, values in metrics.items()}


def auc(flooded: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a flooded cell outscores a dry one, with ties counted as half."""
    return score_all(flooded, scores, flooded)["auc"]


def score_weighted(
    flooded: ArrayLike,
    scores: ArrayLike,
    calls: ArrayLike,
    blocks: np.ndarray,
    weights: np.ndarray,
    names: Iterable[str] = METRICS,
) -> dict[str, np.ndarray]:
    """The named metrics for each column of `weights`, which says how many times each block (a row) counts."""
    flooded, calls, scores = np.asarray(flooded, bool), np.asarray(calls, bool), np.asarray(scores, np.float64)
    called_share = np.searchsorted(THRESHOLDS, scores, side="right") / len(THRESHOLDS)
    outcomes = [flooded & calls, ~flooded & calls, flooded & ~calls, ~flooded & ~calls]
    errors = [(scores - flooded) ** 2, np.abs(called_share - flooded)]
    by_block = np.array([np.bincount(blocks, values, len(weights)) for values in outcomes + errors], np.float64)
    *counts, squared_error, wrong_share = by_block @ weights
    confusion = Confusion(*counts)
    floods = confusion.hits + confusion.misses
    pairs = floods * (confusion.total - floods)
    order = np.argsort(-scores)
    wrong_pairs, precision_sum = sweep_scores(scores[order], flooded[order], blocks[order], weights)
    mse = ratio(squared_error, confusion.total)
    metrics = {
        "auc": 1 - ratio(wrong_pairs, pairs),
        "average_precision": ratio(precision_sum, floods),
        "csi": confusion.csi,
        "accuracy": confusion.accuracy,
        "threshold_averaged_accuracy": 1 - ratio(wrong_share, confusion.total),
        "precision": confusion.precision,
        "recall": confusion.hit_rate,
        "specificity": 1 - confusion.false_positive_rate,
        "kappa": confusion.kappa,
        "mcc": confusion.mcc,
        "balanced_kappa": confusion.balanced.kappa,
        "balanced_mcc": confusion.balanced.mcc,
        "f1": confusion.f1,
        "tss": confusion.tss,
        "balanced_accuracy": (1 + confusion.tss) / 2,
        "mse": mse,
        "rmse": np.sqrt(mse),
    }
    scorable = (pairs > 0) & np.isfinite(mse)
    return {name: np.where(scorable, metrics[name], np.nan) for name in names}


def confusion_table(held_out: HeldOut) -> pd.DataFrame:
    """Each model's confusion matrix, as a row."""
    return pd.DataFrame(
        {"model": model, **vars(Confusion.count(held_out.flooded, calls))} for model, calls in held_out.calls.items()
    )


def prediction_table(held_out: Mapping[str, HeldOut | Iterable[HeldOut]]) -> pd.DataFrame:
    """A row for each model and tested cell, from which every score can be worked out again.

    A split may hold several `HeldOut`, as the training rows of `held_in` do.
    """
    parts = [
        (split, own) for split, given in held_out.items() for own in ([given] if isinstance(given, HeldOut) else given)
    ]
    models = pd.CategoricalDtype(list(dict.fromkeys(model for _, own in parts for model in own.scores)))
    folds = dict.fromkeys(fold for _, own in parts if own.folds is not None for fold in pd.unique(own.folds))
    tables = []
    for split, own in parts:
        x, y = (np.nan, np.nan) if own.places is None else own.places.T
        shared = pd.DataFrame({"split": split, "x": x, "y": y, "flooded": np.asarray(own.flooded, np.int8)})
        shared = shared.assign(fold=own.folds, block=own.blocks)
        shared = shared.astype({"split": pd.CategoricalDtype(list(held_out)), "fold": pd.CategoricalDtype(list(folds))})
        for model in own.scores:
            name = pd.Categorical([model], dtype=models).repeat(len(shared))
            score, called = own.scores[model].to_numpy(np.float64), own.calls[model].to_numpy(np.int8)
            tables.append(shared.assign(model=name, score=score, called=called))
    columns = ["model", "split", "x", "y", "flooded", "score", "called", "fold", "block"]
    return pd.concat(tables, ignore_index=True)[columns]


def relative_decrease(auc_all: Any, auc_without: Any) -> Any:
    """The jackknife's percentage of relative decrease (PRD), which divides by the AUC without the factor.

    >>> round(relative_decrease(92.11, 83.88), 2)
    9.81
    """
    return 100 * (auc_all - auc_without) / auc_without


def score_table(held_out: Mapping[str, HeldOut], draws: int = 200, seed: int = 0) -> pd.DataFrame:
    """Every metric of every model on every kind of test, with its 95% interval.

    Predictions are pooled over the folds. An interval comes from drawing whole spatial blocks again and again, and is
    never narrower than the number of independent floods allows. Points do not tell how much of the area floods, so they
    get no CSI or average precision. With flooded and dry points, accuracy, precision, F1, kappa and MCC hold for that
    sample's share of floods. With flooded points alone, kappa and MCC weigh the two classes alike.

    Parameters
    ----------
    held_out : dict
        The predictions for each kind of test, such as "spatial", as `held_out` gives them.
    draws : int
        How many bootstrap draws make each interval.
    seed : int
        The seed of the draws, which are the same for every model.

    Returns
    -------
    DataFrame
        A row for each `model`, `split` and `metric`, with its `value` and the interval from `low` to `high`.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> fits = fb.validate({"ebf": fb.EvidentialBelief()}, samples)
    >>> auc = fb.score_table(fb.held_out(fits, samples)).set_index("metric").loc["auc"]
    >>> print(0.5 < auc.low < auc.value < auc.high)
    True
    """
    rows = []
    for split, cells in held_out.items():
        blocks = _flooded_blocks(cells, draws)
        for model, metrics in _bootstrap(cells, draws, seed).items():
            for metric, values in metrics.items():
                rows.append((model, split, metric, values[0], *_interval(metric, values, blocks, *cells.independent)))
    table = pd.DataFrame(rows, columns=["model", "split", "metric", "value", "low", "high"])
    table.attrs["draws"] = draws
    return table


def split_table(metrics: pd.DataFrame, split: str, models: Iterable[str]) -> pd.DataFrame:
    """One split's values from a `score_table`, with a row for each of these models and a column for each metric."""
    own = metrics[metrics["split"] == split]
    table = own.pivot(index="model", columns="metric", values="value")
    return table.loc[list(models), own["metric"].unique()].reset_index()


def paired_differences(
    held_out: HeldOut | Mapping[str, HeldOut], reference: str | None = None, draws: int = 200, seed: int = 0
) -> pd.DataFrame:
    """Test whether models differ in their main scores, by a paired bootstrap of whole spatial blocks.

    Use it in place of DeLong's, McNemar's or Wilcoxon's test on cells, which take neighbours to be independent and so
    find differences that are not there. All models are scored on the same draws, so a gap can be clear although their
    own intervals overlap. Each standard error also allows for one more flood that goes the other way. Where blocks
    are many, the test is repeated on 16 regions, and the weaker result stands.

    Parameters
    ----------
    held_out : HeldOut or dict
        One test's predictions; or all that `held_out` gives, of which the spatial test is taken if there is one.
    reference : str, optional
        The model with which each other one is compared. By default, every pair is compared.
    draws : int
        How many bootstrap draws make each standard error.
    seed : int
        The seed of the draws.

    Returns
    -------
    DataFrame
        A row for each `model`, `reference` and `metric`. `difference` is the model's score less the reference's, and
        `p_value` is two-sided, from Student's t. `p_adjusted` and the 95% interval from `low` to `high` allow for the
        number of pairs (Bonferroni). A gap is `clear` if `p_adjusted` is under 0.05. With fewer than 15 independent
        floods that is NaN, and no gap is clear.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, ["slope", "hand"])
    >>> samples = fb.sample(factors, fb.read_inventory(fb.demo_file("flood.tif"), like=dem), points=200)
    >>> fits = fb.validate({"ebf": fb.EvidentialBelief(), "logistic": fb.Logistic()}, samples)
    >>> tests = fb.paired_differences(fb.held_out(fits, samples))
    >>> tests[["model", "reference", "metric"]].to_numpy().tolist()
    [['logistic', 'ebf', 'auc'], ['logistic', 'ebf', 'tss']]
    >>> print(tests.p_value.between(0, 1).all())
    True
    """
    cells = held_out if isinstance(held_out, HeldOut) else held_out[main_test(held_out)]
    names = list(cells.scores)
    if reference is not None and reference not in names:
        raise FloodbookError(f"No model '{reference}' was scored. {suggest(str(reference), names)}")
    pairs = [*combinations(names, 2)] if reference is None else [(reference, own) for own in names if own != reference]
    floods, rows = cells.independent[0], []
    scales = [(_bootstrap(own, draws, seed), _flooded_blocks(own, draws)) for own in (cells, *_in_regions(cells))]
    freedom = np.array([_freedom(blocks, floods) for _, blocks in scales])
    for base, model in pairs:
        for metric in supported(COMPARED, cells.metric_names):
            drawn = [(models[model][metric] - models[base][metric], blocks) for models, blocks in scales]
            gap, most = drawn[0][0][0], 2 if metric == "tss" else 1
            errors = np.sqrt([_variance(gaps, blocks, floods) + ratio(0.5, floods) ** 2 for gaps, blocks in drawn])
            p_value = 2 * stdtr(freedom, -abs(gap) / errors).max()
            adjusted = np.minimum(p_value * len(pairs), 1) if floods >= FEWEST_FLOODS else np.nan
            reach = (stdtrit(freedom, 1 - TAIL / len(pairs)) * errors).max()
            low, high = np.clip([gap - reach, gap + reach], -most, most)
            rows.append((model, base, metric, gap, low, high, p_value, adjusted, bool(adjusted < 2 * TAIL)))
    columns = ["model", "reference", "metric", "difference", "low", "high", "p_value", "p_adjusted", "clear"]
    return pd.DataFrame(rows, columns=columns)


def _in_regions(held_out: HeldOut) -> list[HeldOut]:
    """The same cells in regions with equal numbers of floods, if those are larger than the blocks.

    Blocks are sized by the floods, but one model may beat another over far wider tracts.
    """
    flooded = np.asarray(held_out.flooded, bool)
    if held_out.places is None or effective_blocks(held_out.blocks[flooded]) <= REGIONS_ACROSS**2:
        return []
    return [replace(held_out, blocks=equal_flood_blocks(held_out.places, flooded, REGIONS_ACROSS))]


def _bootstrap(held_out: HeldOut, draws: int, seed: int) -> dict[str, dict[str, np.ndarray]]:
    """Each model's metrics: first on the cells as they are, then on each draw. One block alone gives no draws."""
    names, blocks = np.unique(held_out.blocks, return_inverse=True)
    count, random = len(names), np.random.default_rng(seed)
    if count > MOST_BLOCKS:
        count, blocks = MOST_BLOCKS, random.permutation(count)[blocks] % MOST_BLOCKS
    weights = np.ones((count, 1 + draws if count > 1 else 1), np.int32)
    for draw in range(1, weights.shape[1]):
        weights[:, draw] = np.bincount(random.integers(count, size=count), minlength=count)

    def score(model: str) -> dict[str, np.ndarray]:
        scores, calls = held_out.scores[model], held_out.calls[model]
        return score_weighted(held_out.flooded, scores, calls, blocks, weights, held_out.metric_names)

    return dict(zip(held_out.scores, thread_map(score, held_out.scores), strict=True))


def _flooded_blocks(held_out: HeldOut, draws: int) -> float:
    """How many values the bootstrap's variance rests on: at least two, and no more than its draws."""
    return float(np.clip(effective_blocks(held_out.blocks[np.asarray(held_out.flooded, bool)]), 2, draws))


def _variance(values: np.ndarray, blocks: float, floods: float) -> float:
    """That of the draws which held both classes, raised where blocks are few, and where they cut floods in pieces."""
    drawn = values[1:][np.isfinite(values[1:])]
    return float(drawn.var() * blocks / (blocks - 1) * max(blocks / floods, 1)) if len(drawn) else np.nan


def _freedom(blocks: float, floods: float) -> float:
    return max(min(blocks, floods) - 1, 1)


def _student(tail: float, blocks: float, floods: float) -> float:
    """How many standard errors leave this chance beyond them, when the error rests on so few blocks or floods."""
    return float(stdtrit(_freedom(blocks, floods), 1 - tail))


def _interval(metric: str, values: np.ndarray, blocks: float, floods: float, dry: float) -> np.ndarray:
    """The interval of any metric, by way of the share from 0 to 1 that it is or follows from."""
    if metric in ("tss", "kappa", "mcc", *BALANCED_METRICS):
        return 2 * _interval("balanced_accuracy", (1 + values) / 2, blocks, floods, dry) - 1
    if metric == "rmse":
        return np.sqrt(_interval("mse", values**2, blocks, floods, dry))
    if not 0 <= (share := values[0]) <= 1:
        return np.full(2, np.nan)
    # A flood that the model knows nothing of still wins half of its pairs, so it costs these two half as much.
    halved = metric in ("auc", "balanced_accuracy")
    size = {"recall": floods, "specificity": dry}.get(metric, min(floods, dry) * (1 + halved))
    z, variance = ndtri(1 - TAIL), _variance(values, blocks, floods)
    if variance > 0 and 0 < share < 1:
        size = min(size, share * (1 - share) / variance * (z / _student(TAIL, blocks, floods)) ** 2)
    reach = z * np.sqrt(share * (1 - share) * size + z**2 / 4)  # Wilson's score interval
    bounds = (share * size + z**2 / 2 + np.array([-reach, reach])) / (size + z**2)
    return bounds.clip([0, share], [share, 1])


def fold_table(held_out: HeldOut) -> pd.DataFrame:
    """Each model's scores within each fold, with how many `floods` were tested there."""
    rows = []
    for fold, inside in pd.Series(held_out.folds).groupby(held_out.folds, sort=False).indices.items():
        floods = np.count_nonzero(held_out.flooded[inside])
        for model in held_out.scores:
            rows.append({"model": model, "fold": fold, "floods": floods} | held_out.metrics(model, inside))
    return pd.DataFrame(rows)


def rank_models(metrics: pd.DataFrame, labels: Mapping[str, str], folds: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each model's main scores on the `main_test`, and its AUC on the random split.

    The pooled AUC comes with its interval and, given a `fold_table`, with that of its worst and its best fold.
    """
    table, test = metrics.set_index(["split", "metric", "model"]).sort_index(), main_test(metrics["split"].unique())
    auc = table.loc[test, "auc"]
    ranking = pd.DataFrame({"label": pd.Series(labels), "auc": auc["value"], "low": auc["low"], "high": auc["high"]})
    if folds is not None:
        ranking = ranking.join(folds.groupby("model")["auc"].agg(worst_fold="min", best_fold="max"))
    for metric in supported(COMPARED[1:], set(metrics.loc[metrics["split"] == test, "metric"])):
        ranking[metric] = table.loc[test, metric]["value"]
    ranking["random_auc"] = table.loc["random", "auc"]["value"]
    ranking.attrs["test"] = test
    return ranking.sort_values("auc", ascending=False, kind="stable").rename_axis("model").reset_index()


def baseline_verdict(
    ranking: pd.DataFrame, spatial: HeldOut, baselines: Container[str], draws: int = 200, seed: int = 0
) -> str:
    """In plain words, whether the models do better in unseen areas than the best of the untrained `baselines`.

    They are judged by average precision, or from points by AUC, with allowance for how many were tried.
    """
    table = ranking.set_index("model")
    untrained = [name for name in table.index if name in baselines]
    if len(untrained) in (0, len(table)):
        return ""
    metric, words = ("average_precision", "average precision") if spatial.extent else ("auc", "AUC")
    best = table.loc[untrained, metric].idxmax()
    baseline = f"the best untrained baseline, {table.label[best]} ({words} {table[metric][best]:.3f})"
    compared = replace(spatial, scores=spatial.scores[[best, *table.index.drop(untrained)]])
    gaps = paired_differences(compared, best, draws, seed).set_index("model")
    gaps = gaps[(gaps["metric"] == metric) & (gaps["difference"] > 0)]
    ahead, clear = (", ".join(table.label[names]) for names in (gaps.index, gaps.index[gaps["clear"]]))
    where = "in unseen areas" if ranking.attrs.get("test", "spatial") == "spatial" else "on held-out rows"
    if clear:
        return f"{where.capitalize()}, these models clearly beat {baseline}: {clear}."
    if ahead:
        return f"No model clearly beats {baseline}, {where}. These are ahead, but perhaps by chance: {ahead}."
    return f"No model beats {baseline}, {where}. The study's models show no gain here over that baseline's map."
