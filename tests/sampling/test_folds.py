import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, permutation_test_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import floodbook as fb
from floodbook.messages import FloodbookError, collected
from floodbook.sampling.folds import correlation_range

ROWS, COLUMNS = np.indices((120, 120))
RIVER = abs(ROWS - COLUMNS) < 6
SHAPES = {
    "diagonal river": RIVER,
    "compact patch": np.hypot(ROWS - 20, COLUMNS - 30) < 7,
    "thin line": ROWS == 60,
    "nearly all flooded": np.hypot(ROWS - 20, COLUMNS - 30) > 9,
    "half": ROWS < 60,
    "3,000 cells": RIVER[:50, :60],
    "a strip": np.indices((3, 1000))[1] % 400 < 60,
    "0.05% in two patches": np.pad(np.kron(np.eye(2), np.ones((5, 8))), ((100, 290), (50, 334))) > 0,
}


def check_folds(area):
    cells = area.cells
    assert (cells.groupby("block").fold.nunique() == 1).all()
    folds = area.splits[2:]
    assert sorted(np.concatenate([split.tests["spatial"] for split in folds])) == list(range(len(cells)))
    for split in folds:
        tested = cells.iloc[split.tests["spatial"]]
        assert set(tested.flooded) == {0, 1}
        for design, rows in split.training.items():
            training = getattr(area, design).iloc[rows]
            assert np.bincount(training.flooded, minlength=2).min() >= 3
            gap = KDTree(tested[["x", "y"]]).query(training[["x", "y"]])[0].min() * area.grid.metres_per_unit
            assert gap >= area.cells.attrs["buffer_m"] * (1 - 1e-9) > 0


@pytest.mark.parametrize("shape", SHAPES)
def test_every_fold_has_both_classes_and_its_buffer(make_area, shape):
    area = make_area(SHAPES[shape].astype(int))
    assert len(area.splits) == 7
    check_folds(area)


@pytest.mark.parametrize("seed", range(12))
def test_any_floods_get_sound_folds(make_area, seed):
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=(60, 70)), random.choice([0, 2, 10]))
    labels = field >= np.sort(field, None)[-random.choice([10, 14, 30, 300, 4000])]
    sampling = {"folds": int(random.choice([2, 5, 20])), "points": int(random.choice([20, 1700]))}
    check_folds(make_area(labels.astype(int), sampling=sampling, seed=seed))


def test_feet_give_the_same_design_as_metres(make_area):
    metres, feet = make_area(RIVER.astype(int)), make_area(RIVER.astype(int), crs="EPSG:2272", size=10 / 0.3048006)
    check_folds(feet)
    for length in ("range_m", "block_m", "buffer_m"):
        assert feet.cells.attrs[length] == pytest.approx(metres.cells.attrs[length], 0.1)


def test_few_floods_get_fewer_folds_of_five(make_area):
    area = make_area(((ROWS == COLUMNS) & (ROWS % 8 == 0)).astype(int))
    assert area.cells.groupby("fold").flooded.sum().tolist() == [5, 5, 5]
    assert any("3 spatial folds, not 5" in note for note in area.notes)


def test_your_own_blocks_and_buffer_are_kept_or_refused(make_area):
    area = make_area(RIVER.astype(int), sampling={"block_m": 150, "fold_buffer_m": 40})
    assert (area.cells.attrs["block_m"], area.cells.attrs["buffer_m"]) == (150, 40)
    check_folds(area)
    with pytest.raises(FloodbookError, match=r"Lower sampling\.block_m"):
        make_area(SHAPES["compact patch"].astype(int), sampling={"block_m": 400})
    with pytest.raises(FloodbookError, match=r"Lower sampling\.fold_buffer_m"):
        make_area(RIVER.astype(int), sampling={"fold_buffer_m": 900})


def test_one_patch_cannot_be_tested_on_unseen_land_and_says_so(make_area):
    assert any("may flatter" in note for note in make_area(SHAPES["compact patch"].astype(int)).notes)
    assert not make_area((ROWS // 4 % 5 + COLUMNS // 4 % 5 == 0).astype(int)).notes


def test_the_range_grows_with_the_patches():
    random, places = np.random.default_rng(0), np.column_stack([ROWS.ravel(), COLUMNS.ravel()]).astype(float)
    for width in (1.5, 4):  # a Gaussian filter's correlation falls to 0.1 at three times its width
        flooded = ndimage.gaussian_filter(random.normal(size=ROWS.shape), width).ravel() > 0
        assert correlation_range(places, flooded, random) == pytest.approx(3 * width, 0.35)


@pytest.fixture(scope="module")
def samples(make_area):
    """Patches of flood 100 m across, which no factor explains."""
    random = np.random.default_rng(0)
    labels = ndimage.gaussian_filter(random.normal(size=ROWS.shape), 3) > 0.05
    area = make_area(labels.astype(int), {name: random.normal(size=ROWS.shape) for name in ("hand", "slope")})
    return fb.sample(area.factors[["hand", "slope"]], area.flood, 600)


def gaps(table, splits):
    """The distance between each split's training rows and its test rows."""
    places = table[["x", "y"]].to_numpy()
    return [KDTree(places[test]).query(places[train])[0].min() for train, test in splits]


def test_the_splitter_drops_just_the_buffer_from_training():
    line = pd.DataFrame({"x": 10.0 * np.arange(40), "y": 0.0, "flooded": np.arange(40) % 2})
    splits = fb.SpatialFolds(line, 2, block_m=200, buffer_m=35).split(line)
    assert sorted((train.tolist(), test.tolist()) for train, test in splits) == [
        (list(range(17)), list(range(20, 40))),
        (list(range(23, 40)), list(range(20))),
    ]


def test_the_splitter_tests_every_row_once_and_takes_away_a_memory_for_places(samples):
    folds = fb.SpatialFolds(samples)
    splits = list(folds.split(samples[["hand", "slope"]]))
    assert len(splits) == folds.get_n_splits() == 5
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(600))
    assert min(gaps(samples, splits)) >= folds.buffer_m_ > 30
    shuffled = samples.sample(frac=1, random_state=0)
    places, y = shuffled[["x", "y"]], shuffled.flooded
    assert cross_val_score(KNeighborsClassifier(), places, y, scoring="roc_auc").mean() > 0.8
    assert cross_val_score(KNeighborsClassifier(), places, y, cv=folds, scoring="roc_auc").mean() < 0.6


def test_the_splitters_lengths_are_metres_in_any_crs(make_area, samples):
    area = make_area(RIVER.astype(int), crs="EPSG:2272")
    feet = fb.sample(area.factors, area.flood, 600)
    bare = pd.DataFrame(feet.to_dict())
    for folds in (fb.SpatialFolds(feet, buffer_m=20), fb.SpatialFolds(bare, buffer_m=20, crs="EPSG:2272")):
        assert 20 <= min(gaps(feet, folds.split())) * 0.3048 < 23
    degrees = samples.assign(x=(samples.x - 500_000) / 55_597, y=60 + (samples.y - 5_000_000) / 111_195)
    assert 45 <= min(gaps(samples, fb.SpatialFolds(degrees, buffer_m=45, crs="EPSG:4326").split())) < 51


def test_other_rows_are_matched_by_their_index(samples):
    folds = fb.SpatialFolds(samples, buffer_m=40)
    shuffled, some = samples.sample(frac=1, random_state=0), samples.sample(frac=0.6, random_state=0)
    for (_, test), (_, moved) in zip(folds.split(samples), folds.split(shuffled[["hand"]]), strict=True):
        assert set(shuffled.index[moved]) == set(test)
    for rows in (shuffled, some, samples.sample(frac=1, replace=True, random_state=0)):
        splits = list(folds.split(rows[["hand", "slope"]], rows.flooded))
        assert len(splits) == folds.get_n_splits(rows[["hand"]])
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(rows)))
        assert min(gaps(rows, splits)) >= 40


def test_rows_that_cannot_be_matched_are_refused(samples):
    folds, X = fb.SpatialFolds(samples), samples[["hand", "slope"]]
    within_classes = samples.groupby("flooded", sort=False).sample(frac=1, random_state=0).index
    shuffled = X.loc[within_classes]
    for rows, y in [
        (shuffled.reset_index(drop=True), samples.flooded),
        (shuffled.to_numpy(), samples.flooded),
        (StandardScaler().fit_transform(shuffled), samples.flooded),
        (X[100:].reset_index(drop=True), None),
        (X[100:].to_numpy(), None),
        (X.set_axis(X.index + 1), None),
        (np.zeros((600, 1)), samples.flooded.sample(frac=1, random_state=0)),
    ]:
        with pytest.raises(FloodbookError, match="cannot tell which"):
            list(folds.split(rows, y))
    with pytest.raises(FloodbookError, match="unique index"):
        list(fb.SpatialFolds(samples.set_axis(samples.index // 2)).split(X[::2].set_axis(range(300))))


def test_the_splitter_serves_scikit_learns_tools(samples):
    folds, X, y = fb.SpatialFolds(samples, 3), samples[["hand", "slope"]], samples.flooded
    model = LogisticRegression()
    search = GridSearchCV(model, {"C": [0.1, 1]}, cv=folds, error_score="raise")
    assert search.fit(X, y).n_splits_ == 3
    assert len(cross_val_score(search, X, y, cv=folds, error_score="raise")) == 3
    assert len(cross_val_predict(model, X.to_numpy(), y, cv=folds)) == 600
    permutation_test_score(model, X, y, cv=folds, n_permutations=2)
    inner = LogisticRegressionCV(Cs=2, cv=folds, l1_ratios=(0,), scoring="roc_auc", use_legacy_attributes=False)
    for estimator in (
        make_pipeline(StandardScaler(), inner),
        make_pipeline(PCA(), search),
        StackingClassifier([("logistic", model)], cv=folds),
        CalibratedClassifierCV(model, cv=folds),
        RFECV(model, cv=folds),
    ):
        estimator.fit(X, y)


def test_tables_and_lengths_that_allow_no_folds_are_refused(samples):
    for message, (table, settings) in {
        "columns x, y and flooded": (samples[["hand"]], {}),
        "1 or 0 in every row": (samples.assign(flooded=2), {}),
        "needs an x and a y": (samples.assign(x=np.nan), {}),
        "there are 300 and 2": (samples[:302], {}),
        "2 or more": (samples, {"n_splits": 1}),
        "cannot be under 0": (samples, {"buffer_m": -1}),
        "Lower block_m or n_splits": (samples, {"block_m": 5000}),
        "Lower buffer_m": (samples, {"buffer_m": 5000}),
    }.items():
        with pytest.raises(FloodbookError, match=message):
            fb.SpatialFolds(table, **settings)


def test_degrees_without_a_crs_are_pointed_out():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(76.8, 77.1, 200), "y": random.uniform(8.4, 8.7, 200)})
    table["flooded"] = random.integers(2, size=200)
    for crs, warned in ((None, True), (4326, False)):
        with collected() as notes:
            fb.SpatialFolds(table, crs=crs)
        assert any("pass crs=4326" in text for text in notes) == warned
