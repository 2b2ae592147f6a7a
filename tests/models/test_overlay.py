import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from floodbook.catalogue import Factor, described
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.models.ahp import AHP
from floodbook.models.overlay import Baseline, Entropy, entropy_weights

WEIGHTS = [0.1830, 0.6766, 0.1404]


def test_known_weights():
    scaled = pd.DataFrame({"a": [0, 1 / 3, 2 / 3, 1], "b": [0, 0, 0, 1], "c": [0, 1, 1, 1]})
    assert entropy_weights(scaled).tolist() == pytest.approx(WEIGHTS, abs=5e-5)


def test_factors_are_scaled_in_their_direction_and_a_constant_one_has_no_weight():
    area = pd.DataFrame({"a": [2, 3, 4, 5], "b": [9, 9, 9, 4], "c": [7, 3, 3, 3], "d": 5}, dtype=np.float32)
    factors = {
        "a": Factor("a", "A", direction="rising"),
        "b": Factor("b", "B", direction="falling"),
        "c": Factor("c", "C", kind="class", scores={7: 2, 3: 5}),
        "d": Factor("d", "D", direction="rising"),
    }
    model = Entropy().fit(described(area, factors))
    assert model.weights_.tolist() == pytest.approx([*WEIGHTS, 0], abs=5e-5)
    assert model.susceptibility(area)[[0, -1]] == pytest.approx([0, 1], abs=1e-6)


def test_all_constant_factors_share_the_weight():
    assert entropy_weights(pd.DataFrame({"a": [0, 0], "b": [1, 1]})).tolist() == [0.5, 0.5]


def test_a_long_tailed_factor_fills_all_five_classes(background):
    model = Entropy().fit(background[["upslope_area", "soil"]])
    assert model.table_.query("factor == 'upslope_area'")["area_share"].min() > 0.03
    assert model.weights_["upslope_area"] < 0.5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hand", np.arange(3000, 0, -0.01)),
        ("river_height", np.arange(3000, -100, -0.01)),
        ("gfi", np.arange(-15, 10, 0.001)),
    ],
)
def test_a_baselines_ranking_survives_float32(name, values):
    table = pd.DataFrame({name: values}, dtype=np.float32)
    model = Baseline(name).fit(table)
    scores = np.float32(model.predict_proba(table)[:, 1])
    assert (np.diff(scores) > 0).all() and 0 < scores[0] < 0.1 and 0.8 < scores[-1] < 1


@pytest.mark.parametrize("kind", [AHP, Entropy])
def test_a_bare_array_has_its_directions_learned_with_a_note(kind, make_samples):
    table, labels = make_samples(400)
    matrix = np.c_[table["hand"], -table["slope"]]
    with pytest.warns(FloodbookWarning, match="learned them from the labels"):
        model = kind().fit(matrix, labels)
    assert [factor.direction for factor in model.descriptions_.values()] == ["falling", "rising"]
    assert model.uses_labels and roc_auc_score(labels, model.susceptibility(matrix)) > 0.7
    for refused in (lambda: kind(directions={}).fit(matrix, labels), lambda: kind().fit(matrix)):
        with pytest.raises(FloodbookError, match="flood-prone direction"):
            refused()


@pytest.mark.filterwarnings("error")
def test_given_directions_overrule_the_facts():
    table = pd.DataFrame({"hand": [0, 1, 2, 3, 4], "cover": ["marsh", "marsh", "field", "wood", "wood"]})
    model = AHP(weights={"hand": 1}, directions={"hand": "rising"}).fit(table)
    assert model.susceptibility(table).tolist() == [0, 0.25, 0.5, 0.75, 1]
    model = AHP(weights={"cover": 1}, directions={"cover": {"marsh": 5, "field": 3, "wood": 1}}).fit(table)
    assert model.susceptibility(table).tolist() == [1, 1, 0.5, 0, 0]
    for wrong, words in [
        ({"hnad": "rising"}, "mean 'hand'"),
        ({"hand": "up"}, "rising"),
        ({"cover": {"march": 1}}, "marsh"),
    ]:
        with pytest.raises(FloodbookError, match=words):
            Entropy(wrong).fit(table)


def test_known_class_names_keep_their_scores_and_others_get_none():
    table = pd.DataFrame({"soil_group": ["D", "B", "A"], "slope": ["flat", "steep", "gentle"]})
    model = Entropy().fit(table)
    assert model.left_out_ == ["slope"] and model.susceptibility(table) == pytest.approx([1, 1 / 3, 0])


def test_with_a_background_the_labels_have_no_say(make_samples, background):
    table, labels = make_samples(200)
    first, second = (Entropy(background=background).fit(table, own) for own in (labels, 1 - labels))
    assert not first.uses_labels and first.weights_.equals(second.weights_)


def test_labels_that_sort_the_wrong_way_round_are_pointed_out(make_samples):
    table, labels = make_samples(200)
    with pytest.warns(FloodbookWarning, match="takes 'no flood' to mean flooded"):
        AHP().fit(table, np.where(labels, "flood", "no flood"))
