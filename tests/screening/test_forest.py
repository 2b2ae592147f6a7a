import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from floodbook._kernels.forest import grow_forest


def grow(bins, y, unordered=False, trees=200):
    flags = np.full(len(bins), unordered)
    return grow_forest(bins.astype(np.uint8), flags, y.astype(np.uint8), trees, True, np.random.default_rng(0))


def test_error_and_importance_agree_with_scikit_learns_trees():
    random = np.random.default_rng(0)
    bins = random.integers(0, 64, (5, 1000))
    y = 2 * bins[0] + bins[1] + random.normal(0, 15, 1000) > 110
    forest = RandomForestClassifier(150, oob_score=True, random_state=0).fit(bins.T, y)
    expected = np.zeros(5)
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        X, truth = np.delete(bins.T, drawn, axis=0), np.delete(y, drawn)
        for factor in range(5):
            shuffled = X.copy()
            shuffled[:, factor] = random.permutation(X[:, factor])
            expected[factor] += np.mean(tree.predict(shuffled) != truth) - np.mean(tree.predict(X) != truth)
    error, importance = grow(bins, y)
    assert error == pytest.approx(1 - forest.oob_score_, abs=0.012)
    np.testing.assert_allclose(importance, expected / 150, atol=0.008)


def test_classes_split_as_sets_and_noise_classes_gain_nothing():
    bins = np.random.default_rng(0).integers(0, 64, (2, 2000))
    error, importance = grow(bins, bins[0] % 2, unordered=True)
    assert error < 0.01
    assert importance[0] > 0.35
    assert abs(importance[1]) < 0.01


def test_unrelated_labels_are_guessed():
    random = np.random.default_rng(0)
    error, _ = grow(random.integers(0, 64, (4, 1500)), random.integers(0, 2, 1500), unordered=True, trees=50)
    assert error == pytest.approx(0.5, abs=0.05)
