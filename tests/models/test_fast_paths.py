import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from floodbook.messages import FloodbookWarning
from floodbook.models.compiled_trees import PIECE_ROWS, CompiledBooster, CompiledForest

pytestmark = pytest.mark.filterwarnings("error")  # the kernel warns if it has to give way to the library


def samples(rows, seed=0):
    """Smooth, tied, two-valued and constant columns, and a noisy label."""
    random = np.random.default_rng(seed)
    smooth = random.normal(size=(rows, 3))
    matrix = np.c_[smooth, random.integers(-2, 3, rows), random.integers(0, 2, rows), np.ones(rows)]
    return matrix.astype(np.float32), (matrix[:, [0, 3, 4]].sum(axis=1) > random.logistic(size=rows)).astype(int)


def booster(**parameters):
    return LGBMClassifier(**{"n_estimators": 15, "n_jobs": 1, "verbosity": -1} | parameters)


def compile_trees(estimator):
    return (CompiledBooster if isinstance(estimator, LGBMClassifier) else CompiledForest)(estimator)


def assert_exact(estimator, matrix):
    np.testing.assert_allclose(compile_trees(estimator)(matrix), estimator.predict_proba(matrix)[:, 1], atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(8, random_state=0),
        RandomForestClassifier(8, max_depth=1, class_weight="balanced", random_state=0),
        RandomForestClassifier(3, min_samples_split=10**6, random_state=0),
        ExtraTreesClassifier(8, random_state=0),
        ExtraTreesClassifier(8, min_samples_leaf=4, monotonic_cst=[1, 0, 0, 0, 0, 0], random_state=0),
        booster(),
        booster(num_leaves=300, min_child_samples=1),
        booster(min_child_samples=10**6),
        booster(monotone_constraints=[1, 0, 0, 0, 0, 0]),
        booster(boosting_type="dart"),
    ],
)
def test_the_kernel_equals_the_library(estimator):
    estimator.fit(*samples(3000))
    assert compile_trees(estimator).layout is not None
    assert_exact(estimator, samples(1500, seed=1)[0])


@given(st.integers(1, 1100), st.integers(2, 400), st.sampled_from("CF"))
def test_any_number_of_rows_and_leaves(rows, leaves, order):
    forest = ExtraTreesClassifier(2, max_leaf_nodes=leaves, random_state=rows).fit(*samples(800))
    assert_exact(forest, np.asarray(samples(rows, seed=leaves)[0], order=order))


@pytest.mark.parametrize("estimator", [RandomForestClassifier(5, random_state=0), booster()])
def test_values_on_and_beside_the_thresholds(estimator):
    estimator.fit(*samples(500))
    layout = compile_trees(estimator).layout
    random, matrix = np.random.default_rng(0), samples(3000)[0]
    for column, thresholds in enumerate(np.split(layout.thresholds, layout.column_starts[1:-1])[:3]):
        on = random.choice(thresholds[:-1], len(matrix))
        matrix[:, column] = np.nextafter(on, on + random.integers(-1, 2, len(on)).astype(np.float32))
    assert_exact(estimator, matrix)


@pytest.mark.parametrize("estimator", [RandomForestClassifier(5, random_state=0), booster()])
def test_gaps_go_the_librarys_way(estimator):
    matrix, labels = samples(600)
    matrix[::7, 0] = matrix[labels == 1, 1] = np.nan
    assert_exact(estimator.fit(matrix, labels), matrix)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({"linear_tree": True}, {}),
        ({"zero_as_missing": True}, {}),
        ({"sigmoid": 2}, {}),
        ({"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}, {}),
        ({}, {"categorical_feature": [4]}),
    ],
)
def test_other_boosters_are_left_to_lightgbm(parameters, options):
    estimator = booster(**parameters).fit(*samples(600), **options)
    assert compile_trees(estimator).layout is None
    assert_exact(estimator, samples(200, seed=1)[0])


def test_a_disagreement_is_reported_and_the_library_wins():
    matrix, labels = samples(300)
    forest = RandomForestClassifier(3, random_state=0).fit(matrix, labels)
    compiled = compile_trees(forest)
    compiled.layout.leaves[:] += 0.01
    with pytest.warns(FloodbookWarning, match="disagreed"):
        np.testing.assert_allclose(compiled(matrix), forest.predict_proba(matrix)[:, 1])


def test_a_pickled_predictor_gives_each_row_the_same_score_in_any_company():
    compiled = compile_trees(booster().fit(*samples(600)))
    matrix = samples(2 * PIECE_ROWS + 77)[0]
    whole = pickle.loads(pickle.dumps(compiled))(matrix)
    for part in (slice(0, 0), slice(5, 9), slice(-700, None)):
        np.testing.assert_array_equal(compiled(matrix[part]), whole[part])
    with pytest.raises(ValueError, match="6 columns"):
        compiled(matrix[:, :4])


def test_float64_values_between_a_threshold_and_its_float32_neighbour():
    matrix, labels = samples(500)
    estimator, random = booster().fit(matrix / np.float64(3), labels), np.random.default_rng(0)
    layout, matrix = compile_trees(estimator).layout, samples(3000)[0].astype(float)
    matrix[:, 0] = random.choice(layout.thresholds[: layout.column_starts[1] - 1], 3000) * random.normal(1, 1e-7, 3000)
    assert_exact(estimator, matrix)
