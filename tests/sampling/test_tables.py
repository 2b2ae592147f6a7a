"""The design of a ready table: sides, folds and balance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import floodbook as fb
from floodbook.messages import FloodbookError, collected
from floodbook.sampling import make_splits, split_table


def table(flooded, dry, placed=True, seed=0):
    random, count = np.random.default_rng(seed), flooded + dry
    rows = pd.DataFrame(random.random((count, 3)) * 10_000, columns=["x", "y", "noise"], index=np.arange(count) + 2)
    return rows.assign(flooded=(np.arange(count) < flooded).astype(int)).drop(columns=[] if placed else ["x", "y"])


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize(
    ("flooded", "dry", "trained"), [(200, 200, 400), (200, 280, 480), (40, 900, 100), (300, 12, 30)]
)
def test_every_row_is_tested_once_by_fits_that_never_saw_it(flooded, dry, trained, placed):
    with collected() as notes:
        points, cells = split_table(table(flooded, dry, placed))
    assert (len(points), len(cells)) == (trained, flooded + dry)
    assert any("balanced points" in text for text in notes) == (trained < flooded + dry)
    final, random, *folds = make_splits(points, cells)
    test = "spatial" if placed else "shuffled"
    assert len(final.training["points"]) == trained and not final.tests
    assert sorted(np.concatenate([fold.tests[test] for fold in folds])) == list(range(len(cells)))
    assert len(random.tests["random"]) == pytest.approx(0.3 * len(cells), abs=2)
    for split in (random, *folds):
        tested = cells.iloc[next(iter(split.tests.values()))]
        seen = points.index[split.training["points"]].union(cells.index[split.training["cells"]])
        assert seen.intersection(tested.index).empty and tested.flooded.nunique() == 2


def test_the_limits_on_rows_are_kept_and_said():
    with collected() as notes:
        points, cells = split_table(table(900, 1500), points=100, cells=1000)
    assert points.flooded.value_counts().tolist() == [50, 50] and len(cells) == 1000
    assert "1,000 of the table's 2,400 rows" in notes[0]
    with pytest.raises(FloodbookError, match="9 flooded and 50 dry"):
        split_table(table(9, 50))


def test_only_spatial_folds_see_through_a_factor_that_is_a_place():
    rows = table(0, 2000)
    patches = np.random.default_rng(1).integers(2, size=(10, 10))
    rows = rows.assign(flooded=patches[(rows.x // 1000).astype(int), (rows.y // 1000).astype(int)], a=rows.x, b=rows.y)

    def auc(own):
        with collected():
            points, cells = split_table(own.drop(columns="noise"))
        fits = fb.validate({"near": KNeighborsClassifier()}, points, cells, make_splits(points, cells))
        return {test: held.metrics("near")["auc"] for test, held in fb.held_out(fits, cells).items()}

    assert auc(rows)["spatial"] < 0.65 < 0.9 < auc(rows.drop(columns=["x", "y"]))["shuffled"]


def test_a_script_can_validate_samples_that_have_no_coordinates():
    rows = table(60, 60, placed=False).eval("noise = noise + 8000 * flooded")
    with collected() as notes:
        fits = fb.validate({"logistic": fb.Logistic()}, rows)
    assert "flatter" in notes[0] and fb.held_out(fits, rows)["random"].metrics("logistic")["auc"] > 0.9
    with pytest.raises(FloodbookError, match="not in the same order"):
        fb.held_out(fits, rows[::-1])


def test_copied_rows_never_lie_on_both_sides_so_noise_scores_as_chance():
    random = np.random.default_rng(2)
    ranks = pd.DataFrame(random.integers(1, 6, (300, 6)), columns=list("abcdef"))
    rows = pd.concat([ranks.assign(flooded=random.integers(2, size=300))] * 4, ignore_index=True)
    points, cells = split_table(rows)
    assert cells.groupby(list("abcdef"))[["split", "fold", "block"]].nunique().eq(1).all(axis=None)
    with collected():
        for design in ((points, cells, make_splits(points, cells)), (rows, rows)):
            fits = fb.validate({"near": KNeighborsClassifier(1)}, *design)
            assert all(held.metrics("near")["auc"] < 0.62 for held in fb.held_out(fits, design[1]).values())


def test_rows_that_are_alike_because_the_factors_have_few_values_are_shared_out():
    rows = table(100, 100, placed=False).eval("noise = noise // 5000")
    assert split_table(rows)[1].groupby(["fold", "flooded"]).size().eq(20).all()
