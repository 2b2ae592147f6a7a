import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from floodbook.models.logistic import Logistic
from floodbook.models.tuning import cross_fitted_cutoff, draw_candidates, halving_search, inner_folds, inner_quarters


def test_folds_hold_out_every_row_once_in_blocks(make_samples):
    table, labels = make_samples(2000)
    folds = inner_folds(table, labels, 3, seed=0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(2000))
    places = table[["x", "y"]].to_numpy()
    neighbour = KDTree(places).query(places, k=2)[1][:, 1]
    for train, held_out in folds:
        assert not set(train) & set(held_out)
        assert np.isin(neighbour[held_out], held_out).mean() > 0.9
        assert labels[held_out].sum() == pytest.approx(labels.sum() / 3, rel=0.05)


@pytest.mark.parametrize(("floods", "count"), [(1, 0), (2, 2), (8, 5), (60, 5)])
def test_few_floods_in_one_place_still_give_folds_with_both_labels(make_samples, floods, count):
    table, labels = make_samples(200)[0], (np.arange(200) < floods).astype(int)
    table.loc[labels == 1, ["x", "y"]] = 0.0
    folds = inner_folds(table, labels, 5, seed=0)
    assert len(folds) == count
    assert all(set(labels[rows]) == {0, 1} for fold in folds for rows in fold)


def test_candidates_start_from_the_defaults_and_span_the_ranges():
    first, *drawn = draw_candidates({"a": -1, "b": -1, "c": 0}, {"a": range(7), "b": range(70)}, 8, seed=0)
    assert first == {"a": -1, "b": -1}
    assert sorted(candidate["a"] for candidate in drawn) == list(range(7))
    assert sorted(candidate["b"] // 10 for candidate in drawn) == list(range(7))
    assert draw_candidates({"a": 1}, {"a": [1]}, 5, seed=0) == draw_candidates({"a": 1}, {"a": [2]}, 1, seed=0)


def test_halving_finds_the_best_and_drops_the_worst_early(make_samples):
    table, labels = make_samples(600)
    noise = np.random.default_rng(0).normal(size=600)
    candidates = [{"noise": level} for level in (9, 5, 0.5, 3, 2, 1, 4, 7)]
    search = halving_search(
        lambda candidate, fold: (labels + candidate["noise"] * noise)[fold[1]],
        candidates,
        labels,
        inner_folds(table, labels, 3, seed=0),
    )
    assert search.loc[search["chosen"], "noise"].tolist() == [0.5]
    assert search["folds"].tolist() == [3, 1, 3, 2, 2, 3, 1, 1]


def test_without_places_the_folds_are_random(make_samples):
    table, labels = make_samples(90)
    assert [len(held_out) for _, held_out in inner_folds(table[["hand"]], labels, 3, seed=0)] == [30, 30, 30]


def test_quarters_share_the_flood_along_its_length():
    places = np.c_[np.arange(400.0), np.random.default_rng(0).random(400)]
    flooded = np.arange(400) % 5 == 0
    quarters = inner_quarters(places, flooded)
    assert np.bincount(quarters[flooded]).tolist() == [20] * 4 and np.count_nonzero(np.diff(quarters)) == 3
    for few in (inner_quarters(None, flooded)[flooded], inner_quarters(places[:20], flooded[:20])[flooded[:20]]):
        assert np.ptp(np.bincount(few, minlength=4)) == 0


def test_a_cutoff_needs_no_coordinates():
    flooded = np.arange(600) % 2
    table = pd.DataFrame({"hand": np.random.default_rng(0).normal(size=600) - 2 * flooded})
    model = Logistic().fit(table, flooded)
    assert cross_fitted_cutoff(model, (table, flooded), (table, flooded), table, False) == pytest.approx(0.5, abs=0.15)
