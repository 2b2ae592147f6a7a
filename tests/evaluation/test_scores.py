from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.metrics import roc_auc_score

from floodbook.confusion import Confusion, best_cutoff
from floodbook.evaluation.scores import (
    METRICS,
    THRESHOLDS,
    HeldOut,
    baseline_verdict,
    confusion_table,
    fold_table,
    paired_differences,
    prediction_table,
    rank_models,
    relative_decrease,
    score_all,
    score_table,
    score_weighted,
)
from floodbook.messages import FloodbookError
from floodbook.workflow.runs.tables import write_table

pytestmark = pytest.mark.filterwarnings("error")


def cells(seed, decimals, count=300):
    random = np.random.default_rng(seed)
    flooded = random.random(count) < 0.3
    return flooded, (0.3 * flooded + 0.7 * random.random(count)).round(decimals)


def by_scikit_learn(flooded, scores, calls):
    return {
        "auc": metrics.roc_auc_score(flooded, scores),
        "average_precision": metrics.average_precision_score(flooded, scores),
        "csi": metrics.jaccard_score(flooded, calls),
        "accuracy": metrics.accuracy_score(flooded, calls),
        "threshold_averaged_accuracy": np.mean([(scores >= cutoff) == flooded for cutoff in THRESHOLDS]),
        "precision": metrics.precision_score(flooded, calls),
        "recall": metrics.recall_score(flooded, calls),
        "specificity": metrics.recall_score(~flooded, ~calls),
        "kappa": metrics.cohen_kappa_score(flooded, calls),
        "mcc": metrics.matthews_corrcoef(flooded, calls),
        "f1": metrics.f1_score(flooded, calls),
        "tss": metrics.balanced_accuracy_score(flooded, calls, adjusted=True),
        "balanced_accuracy": metrics.balanced_accuracy_score(flooded, calls),
        "mse": metrics.mean_squared_error(flooded, scores),
        "rmse": metrics.root_mean_squared_error(flooded, scores),
    }


@given(st.integers(0, 999), st.sampled_from([0, 1, 2, 9]))
def test_metrics_agree_with_scikit_learn_whatever_the_ties(seed, decimals):
    flooded, scores = cells(seed, decimals)
    calls = scores >= 0.5
    expected = by_scikit_learn(flooded, scores, calls)
    assert score_all(flooded, scores, calls) == pytest.approx(expected)
    assert list(expected) == list(METRICS)


@given(st.integers(0, 999), st.sampled_from([1, 2, 9]))
def test_weighting_a_block_is_repeating_its_cells(seed, decimals):
    flooded, scores = cells(seed, decimals)
    blocks = np.arange(len(scores)) % 12
    weights = np.random.default_rng(seed).integers(0, 4, (12, 3), dtype=np.int32)
    weighted = score_weighted(flooded, scores, scores > 0.5, blocks, weights)
    for draw in range(3):
        rows = np.repeat(np.arange(len(scores)), weights[blocks, draw])
        repeated = score_all(flooded[rows], scores[rows], scores[rows] > 0.5)
        assert {name: values[draw] for name, values in weighted.items()} == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("flooded", "scores"), [([0, 0], [0.1, 0.9]), ([1, 1], [0.1, 0.9]), ([], []), ([0, 1], [0.1, np.nan])]
)
def test_one_class_or_a_missing_score_gives_nan(flooded, scores):
    assert np.isnan(list(score_all(flooded, scores, flooded).values())).all()


def test_accuracy_averaged_over_a_maps_own_values_is_near_a_half():
    flooded, scores = cells(0, 9, 20_000)
    result = score_all(flooded, pd.Series(scores).rank(pct=True), flooded)
    share = flooded.mean()
    expected = 0.5 + 2 * share * (1 - share) * (result["auc"] - 0.5)
    assert result["threshold_averaged_accuracy"] == pytest.approx(expected, abs=0.003)


@given(st.integers(0, 999), st.sampled_from([0, 1, 9]))
def test_no_cutoff_beats_the_best(seed, decimals):
    flooded, scores = cells(seed, decimals, 80)
    best = max(Confusion.count(flooded, scores >= cutoff).csi for cutoff in scores)
    assert Confusion.count(flooded, scores >= best_cutoff(flooded, scores)).csi == best


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cutoff_parts_neighbouring_floats(dtype):
    scores = np.array([0.5, np.nextafter(dtype(0.5), dtype(1))], dtype)
    assert list(scores >= best_cutoff([0, 1], scores)) == [False, True]


def test_cutoff_lies_in_the_middle_of_a_gap():
    assert best_cutoff([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]) == pytest.approx(0.5)


def test_confusion_counts_and_forecasters_scores():
    flooded, calls = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [6, 4, 2, 8], axis=1)
    confusion = Confusion.count(flooded, calls)
    assert (confusion.csi, confusion.hit_rate, confusion.false_alarm_ratio, confusion.bias) == (0.5, 0.75, 0.4, 1.25)
    table = confusion_table(HeldOut(flooded, flooded, pd.DataFrame({"a": calls}), pd.DataFrame({"a": calls})))
    assert table.to_numpy().tolist() == [["a", 6, 4, 2, 8]]


def test_brisbane_jackknife_check_value():
    assert relative_decrease(92.11, 83.88) == pytest.approx(9.81, abs=0.005)


@given(st.integers(0, 999))
def test_points_get_exactly_the_metrics_that_more_dry_points_leave_alone(seed):
    flooded, scores = cells(seed, 2)
    rows = np.repeat(np.arange(len(flooded)), np.where(flooded, 1, 7))
    few, many = (score_all(flooded[own], scores[own], scores[own] > 0.5) for own in (slice(None), rows))
    steady = {name: value for name, value in few.items() if value == pytest.approx(many[name], abs=1e-9)}
    assert score_all(flooded, scores, scores > 0.5, extent=False) == steady


def held_out(blocks, flooded=None):
    random = np.random.default_rng(0)
    flooded = random.random(len(blocks)) < 0.3 if flooded is None else flooded
    noise = 0.7 * random.random(len(blocks))
    scores = pd.DataFrame({"good": 0.3 * flooded + noise, "worse": 0.29 * flooded + noise})
    return HeldOut(flooded, blocks, scores, scores >= 0.5)


def row(split, metric, draws=200, seed=0):
    return score_table({"spatial": split}, draws, seed).set_index(["model", "metric"]).loc["good", metric]


def test_interval_agrees_with_scipy_where_each_cell_is_a_block():
    split = held_out(np.arange(500))
    caught = split.calls["good"][split.flooded]
    expected = stats.binomtest(caught.sum(), len(caught)).proportion_ci(method="wilson")
    found = row(split, "recall", 2000)
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.005)
    assert row(split, "auc").value == pytest.approx(roc_auc_score(split.flooded, split.scores["good"]))


def test_copies_of_a_cell_in_its_block_do_not_narrow_the_interval():
    split = held_out(np.arange(100) * 7 - 50)
    rows = np.repeat(np.arange(100), 20)
    copied = HeldOut(split.flooded[rows], split.blocks[rows], split.scores.iloc[rows], split.calls.iloc[rows])
    pd.testing.assert_frame_equal(score_table({"a": split}, 50, 3), score_table({"a": copied}, 50, 3))


def test_pairing_shows_a_gap_that_overlapping_intervals_hide():
    split = held_out(np.arange(4000) // 10)
    gap = paired_differences(split, "good", 200, 0).set_index("metric").loc["auc"]
    good = row(split, "auc")
    assert good.low < good.value + gap.difference
    assert gap.low < gap.difference < gap.high < 0 and gap.clear


def test_draws_of_one_class_are_left_out():
    found = row(held_out(np.arange(60) // 20, np.arange(60) < 20), "auc")
    assert 0 < found.low < found.value < found.high <= 1


def test_one_class_has_no_score():
    splits = {"dry": held_out(np.arange(50), np.zeros(50, bool)), "empty": held_out(np.arange(0))}
    assert score_table(splits, 20, 0)[["value", "low", "high"]].isna().all(axis=None)


def record(patches, side, seed=0, rivals=0):
    """Simulated square floods of `side` cells, far apart, each in a frame of dry land.

    A frame is one block; but under ten are cut into four each, as the folds would have to cut them.

    Scores are normal with variance 1, of which half is shared by a whole flood, or by a whole frame. The model
    `good` is blind to a tenth of the floods and puts the others 4 above dry land; each rival puts all 1 above it.
    """
    random, (rows, columns) = np.random.default_rng(seed), np.indices((4 * side, 4 * side)).reshape(2, -1)
    patch, inside = (
        np.repeat(np.arange(patches), len(rows)),
        np.maximum(*np.abs([rows - 2 * side + 0.25, columns - 2 * side + 0.25])) < side / 2,
    )
    flooded = np.tile(inside, patches)
    places = np.column_stack([np.tile(columns, patches) + 20 * side * patch, np.tile(rows, patches)]).astype(float)
    blocks = 4 * patch + np.tile(2 * (rows >= 2 * side) + (columns >= 2 * side), patches) * (patches < 10)
    lifts = {"good": 4 * (random.random(patches) > 0.1)[patch]} | {f"rival {index}": 1 for index in range(rivals)}
    scores = pd.DataFrame(
        {
            name: expit(
                lift * flooded
                + (random.normal(size=(patches, 2))[patch, flooded * 1] + random.normal(size=len(patch))) / 2**0.5
            )
            for name, lift in lifts.items()
        }
    )
    return HeldOut(flooded, blocks, scores, scores > expit(2), places=places)


@pytest.mark.parametrize(("patches", "side", "floods"), [(1, 10, (1, 2.5)), (12, 1, (10, 12)), (12, 4, (12, 24))])
def test_a_perfect_score_on_few_floods_has_a_wide_interval(patches, side, floods):
    split = record(patches, side, rivals=1)
    perfect = replace(
        split, scores=split.scores.assign(good=split.flooded * 1.0), calls=split.calls.assign(good=split.flooded)
    )
    assert floods[0] <= perfect.independent[0] <= floods[1]
    assert row(perfect, "auc", 20).value == row(perfect, "csi", 20).value == 1
    if floods[1] <= 12:
        assert row(perfect, "auc", 20).low < 0.87 and row(perfect, "csi", 20).low < 0.76
        assert not paired_differences(perfect, "rival 0", 20, 0).clear.any()


@pytest.mark.parametrize(("patches", "side"), [(3, 3), (12, 1), (30, 2)])
def test_intervals_cover_the_truth(patches, side):
    truth = {
        "auc": 0.9 * stats.norm.cdf(4 / 2**0.5) + 0.05,
        "recall": 0.9 * stats.norm.cdf(2) + 0.1 * stats.norm.cdf(-2),
    }
    tables = pd.concat(score_table({"spatial": record(patches, side, seed)}, 40, seed) for seed in range(60))
    for metric, value in truth.items():
        own = tables[tables.metric == metric]
        assert ((own.low <= value) & (value <= own.high)).mean() >= 0.9, metric


def test_among_many_equal_models_hardly_any_study_finds_a_clear_winner():
    found = []
    for seed in range(30):
        split = record(25, 1, seed, rivals=10)
        gaps = paired_differences(replace(split, scores=split.scores.drop(columns="good")), "rival 0", 40, seed)
        found.append(gaps[gaps.metric == "auc"].clear.any())
    assert sum(found) <= 3


FLOODED = np.arange(2000) % 4 == 0
NOISE = np.random.default_rng(0).normal(size=2000)
HAND = FLOODED + NOISE


def scored(**scores):
    return HeldOut(FLOODED, np.arange(2000) // 40, pd.DataFrame(scores), pd.DataFrame(scores) > 0.5)


def ranked(spatial, random=None):
    table = score_table({"spatial": spatial, "random": random or spatial}, 50, 0)
    return rank_models(table, {name: name.upper() for name in spatial.scores})


def test_the_spatial_score_sets_the_order():
    ranking = ranked(scored(ann=NOISE, ebf=HAND), scored(ann=FLOODED * 1.0, ebf=HAND))
    assert ranking.label.tolist() == ["EBF", "ANN"]
    np.testing.assert_allclose(ranking.auc, [roc_auc_score(FLOODED, HAND), roc_auc_score(FLOODED, NOISE)])
    assert ranking.random_auc[1] == 1
    assert ranking.auc.between(ranking.low, ranking.high).all()


@pytest.mark.parametrize(
    ("ann", "start", "end"),
    [
        (HAND + FLOODED, "In unseen areas, these models clearly beat", ": ANN."),
        (HAND + FLOODED * (np.arange(2000) < 100) * 3 - FLOODED * 0.05, "No model clearly beats", ": ANN."),
        (HAND, "No model beats", "baseline's map."),
    ],
)
def test_the_verdict_against_the_best_baseline(ann, start, end):
    spatial = scored(gfi=NOISE, hand=HAND, ann=ann, mine=HAND - 0.5 * FLOODED)
    verdict = baseline_verdict(ranked(spatial), spatial, ["hand", "gfi"], 100, 0)
    assert verdict.startswith(f"{start} the best untrained baseline, HAND")
    assert verdict.endswith(end)


def test_no_verdict_without_both_sides():
    for spatial in (scored(ann=HAND), scored(hand=HAND, gfi=NOISE)):
        assert baseline_verdict(ranked(spatial), spatial, ["hand", "gfi"], 20, 0) == ""


def test_the_spread_between_folds_stands_beside_the_pooled_score():
    folds = np.repeat(["fold 1", "fold 2"], 1000)
    spatial = replace(scored(ann=np.where(folds == "fold 1", HAND, NOISE)), folds=folds)
    table = score_table({"spatial": spatial, "random": spatial}, 20, 0)
    ann = rank_models(table, {"ann": "ANN"}, fold_table(spatial)).iloc[0]
    assert ann.best_fold == pytest.approx(roc_auc_score(FLOODED[:1000], HAND[:1000]))
    assert ann.worst_fold == pytest.approx(roc_auc_score(FLOODED[1000:], NOISE[1000:]))


def test_points_are_ranked_and_judged_without_a_prevalence():
    spatial = replace(scored(hand=HAND, ann=HAND + FLOODED), extent=False)
    ranking = ranked(spatial)
    assert list(ranking) == ["model", "label", "auc", "low", "high", "tss", "random_auc"]
    assert "clearly beat the best untrained baseline, HAND (AUC 0.7" in baseline_verdict(
        ranking, spatial, ["hand", "gfi"], 50, 0
    )


def test_a_gap_that_is_clear_alone_is_not_among_twenty():
    def verdict(lift, others):
        spatial = scored(hand=HAND, ann=HAND + lift * FLOODED, **{f"other {index}": NOISE for index in range(others)})
        return baseline_verdict(ranked(spatial), spatial, ["hand", "gfi"], 50, 0)

    least = next(lift for lift in np.arange(0.02, 0.5, 0.02) if verdict(lift, 0).startswith("In unseen areas"))
    assert verdict(least, 19).startswith("No model clearly beats")


def test_beside_drawn_cells_kappa_and_mcc_weigh_the_classes_alike():
    split = replace(held_out(np.arange(500)), extent=False)
    flooded, calls, found = split.flooded, split.calls["good"], split.metrics("good")
    weights = np.where(flooded, 1 / flooded.sum(), 1 / (~flooded).sum())
    assert found["balanced_kappa"] == pytest.approx(metrics.cohen_kappa_score(flooded, calls, sample_weight=weights))
    assert found["balanced_mcc"] == pytest.approx(metrics.matthews_corrcoef(flooded, calls, sample_weight=weights))
    assert not {"kappa", "mcc", "accuracy", "precision", "f1"} & set(found)
    assert Confusion.count(flooded, calls | True).mcc == metrics.matthews_corrcoef(flooded, calls | True)


def test_every_pair_is_tested_and_p_values_agree_with_the_intervals():
    spatial = scored(hand=HAND, ann=HAND + FLOODED, twin=HAND, near=HAND + 0.02 * FLOODED)
    pairs, one = paired_differences({"random": None, "spatial": spatial}), paired_differences(spatial, "hand")
    assert len(pairs) == 6 * 3 and 0 < pairs.clear.sum() < len(pairs)
    assert pairs.clear.equals(pairs.p_adjusted < 0.05) and pairs.clear.equals(pairs.low * pairs.high > 0)
    assert pairs.p_value[: len(one)].equals(one.p_value)
    assert (one.p_value[one.model == "twin"] == 1).all()
    with pytest.raises(FloodbookError, match="hand"):
        paired_differences(spatial, "hnad")


def test_independent_rows_get_the_p_value_of_a_paired_t_test_however_many_they_are():
    random, flooded = np.random.default_rng(1), np.arange(40_000) % 2 == 0
    scores = pd.DataFrame({name: flooded + random.normal(size=len(flooded)) for name in "ab"})
    split = HeldOut(flooded, np.arange(len(flooded)), scores, scores > 0.5, extent=False)
    expected = stats.ttest_rel(*(split.calls[name].eq(flooded) * 1.0 for name in "ab")).pvalue
    found = paired_differences(split, "a", 1000).set_index("metric").p_value["tss"]
    assert stats.norm.isf(found / 2) == pytest.approx(stats.norm.isf(expected / 2), rel=0.08)


def test_samples_without_coordinates_are_ranked_on_shuffled_folds_and_claim_no_unseen_area():
    rows = scored(hand=HAND, ann=HAND + FLOODED)
    ranking = rank_models(score_table({"random": scored(hand=HAND, ann=NOISE), "shuffled": rows}, 50), {"ann": "ANN"})
    assert ranking.model[0] == "ann"
    assert baseline_verdict(ranking, rows, ["hand"], 50).startswith("On held-out rows, these models clearly beat")


@pytest.mark.parametrize("extent", [True, False])
def test_every_score_follows_from_the_saved_predictions(tmp_path, extent):
    flooded, fine = cells(0, 9)
    scores = pd.DataFrame({"fine": fine, "tied": fine.round(2)}, dtype=np.float32)
    folds, places = np.repeat(["fold 1", "fold 2"], 150), np.random.default_rng(0).random((300, 2))
    spatial = HeldOut(flooded, np.arange(300) // 10, scores, scores > 0.45, extent, folds, places, not extent)
    trained = [replace(spatial, scores=scores[[name]] ** 2, folds=None, places=None) for name in scores]
    write_table(prediction_table({"spatial": spatial, "train": trained}), tmp_path / "predictions.csv")
    saved = pd.read_csv(tmp_path / "predictions.csv")

    def again(**which):
        rows = saved[(saved[list(which)] == pd.Series(which)).all(axis=1)]
        return by_scikit_learn(rows.flooded == 1, rows.score, rows.called == 1)

    table = pd.concat([score_table({"spatial": spatial}, 5), *(score_table({"train": own}, 5) for own in trained)])
    for (model, split), own in table.groupby(["model", "split"]):
        assert own.value.tolist() == pytest.approx(own.metric.map(again(model=model, split=split)).tolist(), abs=1e-12)
    for own in fold_table(spatial).to_dict("records"):
        expected = again(model=own["model"], fold=own["fold"])
        assert all(own[name] == pytest.approx(expected[name], abs=1e-12) for name in spatial.metric_names)
    for model, *counts in confusion_table(spatial).to_numpy():
        rows = saved[(saved.split == "spatial") & (saved.model == model)]
        assert metrics.confusion_matrix(rows.flooded, rows.called).ravel()[[3, 1, 2, 0]].tolist() == counts
    assert saved.x.isna().equals(saved.split == "train")


def test_a_lead_that_changes_sides_over_wide_tracts_is_not_clear_however_small_the_blocks():
    places = np.random.default_rng(0).random((4000, 2))
    flooded, noise = np.arange(4000) % 2 == 0, np.random.default_rng(1).normal(size=4000)
    scores = pd.DataFrame({"a": flooded + noise, "b": np.where(places[:, 0] < 0.65, 1.8, 0.2) * flooded + noise})
    split = HeldOut(flooded, (places * 30).astype(int) @ [30, 1], scores, scores > 0.5, False, places=places)
    assert paired_differences(replace(split, places=None)).clear[0]
    assert paired_differences(split).p_value[0] > 0.05
