import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import logit
from scipy.stats import spearmanr
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import floodbook as fb
from floodbook.models.encoding import Encoded
from floodbook.models.overlay import Baseline
from floodbook.models.stacking import MARGIN
from floodbook.models.tuning import block_folds


def test_the_weights_are_scikit_learns_on_the_same_folds(make_samples):
    table, labels = make_samples(300)
    members = {
        name: make_pipeline(make_column_transformer(("passthrough", [column])), GaussianNB())
        for name, column in (("hand", 0), ("slope", 1))
    }
    members = {name: Encoded(own) for name, own in members.items()}
    stack, folds = fb.Stacking(members, folds=3).fit(table, labels), block_folds(table, labels, 3)

    def odds(scores):
        return logit(MARGIN + (1 - 2 * MARGIN) * np.column_stack([own[:, 1] for own in scores]).astype(float))

    inner = odds(cross_val_predict(own, table, labels, cv=folds, method="predict_proba") for own in members.values())
    scaler = StandardScaler().fit(inner)
    meta = LogisticRegression(tol=1e-10).fit(scaler.transform(inner), labels)
    np.testing.assert_allclose(stack.weights_, meta.coef_[0] / scaler.scale_, atol=1e-4)
    final = odds(own.fit(table, labels).predict_proba(table) for own in members.values())
    np.testing.assert_allclose(stack.predict_proba(table), meta.predict_proba(scaler.transform(final)), atol=1e-4)


def test_spatial_folds_take_the_weight_from_a_member_that_remembers_its_neighbours():
    random = np.random.default_rng(0)
    fields = np.array([gaussian_filter(random.normal(size=(60, 60)), 3, mode="wrap").ravel() for _ in range(9)])
    table = pd.DataFrame(fields[1:].T / fields.std()).add_prefix("factor ")
    flooded = table["factor 0"] + 1.5 * fields[0] / fields.std() > 0
    table["y"], table["x"] = np.indices((60, 60)).reshape(2, -1)
    stack = fb.Stacking({"memory": KNeighborsClassifier(3), "line": fb.Logistic()}, folds=3)
    weights = stack.fit(table, flooded).weights_
    assert stack.spatial_ and not {"x", "y"} & set(stack.factors_)
    moved = table.assign(x=0, y=0)
    np.testing.assert_array_equal(stack.predict_proba(moved), stack.predict_proba(table.drop(columns=["x", "y"])))
    flattered = stack.fit(table.drop(columns=["x", "y"]), flooded).weights_
    assert not stack.spatial_ and flattered["memory"] > 3 * weights["memory"]


def test_members_are_tuned_once_and_fitted_once_for_each_fold(make_samples, monkeypatch):
    (table, labels), fits = make_samples(200), []
    for kind in (RandomForestClassifier, SVC):
        monkeypatch.setattr(
            kind, "fit", lambda own, X, y, fit=kind.fit: fits.extend([1] * bool(len(y))) or fit(own, X, y)
        )
    members = {"forest": fb.TunedTrees(RandomForestClassifier(5), 2, ["n_estimators"]), "svm": fb.SVM(trials=2)}
    for member in members.values():
        member.fit(table, labels)
    alone = len(fits)
    stack = fb.Stacking(members, folds=3).fit(table, labels)
    assert len(fits) == 2 * alone + 2 * 3
    other = stack.stand_in().fit(table[:100], labels[:100])
    assert len(fits) <= 2 * alone + 2 * 3 + 2
    assert spearmanr(other.susceptibility(table), stack.susceptibility(table)).statistic > 0.8


def test_a_members_own_factor_reaches_no_other(make_samples, background):
    table, labels = make_samples(200)
    members = [("hand", Baseline("hand")), ("ebf", fb.EvidentialBelief()), ("bayes", GaussianNB())]
    stack = fb.Stacking(members, shared_factors=["slope"], background=background).fit(table, labels)
    assert [own.factors_ for own in stack.estimators_.values()] == [["hand"], ["slope"], ["slope"]]
    assert stack.own_factors == ("hand",) and stack.factors_ == ["hand", "slope"]
    assert len(stack.estimators_["ebf"].background) == len(background)
    with pytest.warns(UserWarning, match="without its member hand"):
        assert list(stack.fit(table.drop(columns="hand"), labels).weights_.index) == ["ebf", "bayes"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"estimators": [fb.SVM(), fb.Logistic()]}, "a name"),
        ({"estimators": {"one": fb.SVM()}}, "two members"),
        ({"estimators": [("a", fb.SVM()), ("a", fb.Logistic()), ("b", fb.SVM())]}, "name of its own"),
        ({"estimators": {"a": SVC(), "b": fb.SVM()}}, "no probabilities"),
        ({"folds": 1}, "2 or more"),
    ],
)
def test_mistakes_are_refused(given, message, make_samples):
    with pytest.raises(fb.FloodbookError, match=message):
        fb.Stacking(**given).fit(*make_samples(40))
