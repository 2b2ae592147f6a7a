import numpy as np
import pandas as pd
import pytest

import floodbook as fb
from floodbook.catalogue import Factor, described
from floodbook.messages import FloodbookError, FloodbookWarning

SLOPE = {"breaks": [2, 5, 15], "ranks": [5, 4, 2, 1]}
TABLE = pd.DataFrame(
    {
        "slope": [0, 2, 4.9, 5, 15, 40],
        "wet": [0.05, 0.1, 0.7, 0.69, 0.1, 0],
        "soil": ["Clay", "sand", "Clay", "loam", "sand", "loam"],
        "aspect": [-1, 10, 90, 350, 180, 225],
        "zone": [2, 3, 4, 2, 3, 4],
    }
)


def scores(ratings, table=TABLE, **weights):
    return fb.AHP(weights=weights or dict.fromkeys(ratings, 1), ratings=ratings).fit(table).susceptibility(table)


def test_the_whole_sum_is_rescaled_once_by_what_the_ranks_allow():
    ratings = {
        "Slope (°)": SLOPE,
        "wet": {"breaks": [0.1, 0.7], "ranks": [1, 2, 3]},  # in float32, 0.7 is a little under 0.7
        "soil": {"ranks": {"clay": 9, "loam": 4, "sand": 2, "peat": 10}},
    }
    total = 50 * np.array([5, 4, 4, 2, 1, 1]) + 30 * np.array([1, 2, 3, 2, 2, 1]) + 20 * np.array([9, 2, 9, 4, 2, 4])
    lowest, highest = 50 * 1 + 30 * 1 + 20 * 2, 50 * 5 + 30 * 3 + 20 * 10
    found = scores(ratings, Slope="50%", wet="30%", soil="20%")
    np.testing.assert_allclose(found, (total - lowest) / (highest - lowest))


def test_aspect_by_direction_or_degrees_and_a_factor_of_ranks():
    points = dict(zip(["flat", "N", "North-east", "E", "SE", "south", "SW", "W", "NW"], range(9), strict=True))
    assert (8 * scores({"aspect": {"ranks": points}})).tolist() == [0, 1, 3, 1, 5, 6]
    assert scores({"aspect": {"breaks": [0, 180], "ranks": [5, 1, 3]}}).tolist() == [1, 0, 0, 0.5, 0.5, 0.5]
    assert scores({"zone": "as_is"}).tolist() == [0, 0.5, 1, 0, 0.5, 1]


def test_a_name_that_is_a_number_is_not_taken_for_a_code():
    table = described(
        pd.DataFrame({"unit": [1.0, 2]}), {"unit": Factor("unit", "", kind="class", labels={1: "2", 2: "7"})}
    )
    assert scores({"unit": {"ranks": {2: 5, 7: 1}}}, table).tolist() == [1, 0]
    with pytest.raises(FloodbookError, match=r"no rank: 7 \(2\)"):
        scores({"unit": {"ranks": {2: 5}}}, table)


@pytest.mark.parametrize(("ranks", "others"), [([3, 2], [5, 4, 3, 2, 1]), ([9, 1], [9, 7, 5, 3, 1])])
def test_unrated_factors_are_ranked_1_to_5_or_on_a_wider_scale_of_the_users(ranks, others):
    table = pd.DataFrame({"hand": [0, 1, 2, 3, 4], "wet": [0, 0, 0, 1, 1]})
    total = np.array(others) + np.array(ranks)[table.wet]
    found = scores({"wet": {"breaks": [1], "ranks": ranks}}, table, hand=1, wet=1)
    np.testing.assert_allclose(found, (total - total.min()) / np.ptp(total))


def test_breaks_alone_follow_the_direction_and_a_gap_takes_the_average_rank():
    table = pd.DataFrame({"slope": [1, 1, 1, 3, 9, np.nan]})
    model = fb.AHP(ratings={"slope": {"breaks": [2, 5]}}, background=table).fit(table)
    assert model.susceptibility(table) == pytest.approx([1, 1, 1, 0.5, 0, 0.7])


def test_entropy_weighs_the_ranks():
    ratings = {"slope": {"breaks": [1], "ranks": [2, 1]}, "wet": {"breaks": [0.1], "ranks": [1, 2]}}
    diversity = 1 - np.log([1, 4]) / np.log(6)
    model = fb.Entropy(ratings=ratings).fit(TABLE[["slope", "wet"]])
    np.testing.assert_allclose(model.weights_, diversity / diversity.sum())


@pytest.mark.parametrize("kind", [fb.FrequencyRatio, fb.WeightsOfEvidence, fb.EvidentialBelief])
def test_breaks_set_the_classes_of_the_bivariate_models(kind):
    model = kind(TABLE, ratings={"slope": {"breaks": [2, 5]}}).fit(TABLE, [1, 1, 0, 1, 0, 0])
    rows = model.table_.query("factor == 'slope'")[["class", "cells", "floods"]]
    assert rows.to_numpy().tolist() == [["< 2", 1, 1], ["2 to < 5", 2, 1], ["≥ 5", 3, 1]]


def test_a_hybrid_takes_them_and_a_selector_may_drop_a_rated_factor(make_samples, background):
    table, labels = make_samples(120)
    ratings = {"slope": SLOPE, "hand": {"breaks": [3]}}
    model = fb.SVM(beliefs=True, folds=0, ratings=ratings, background=background).fit(table[["hand"]], labels)
    assert model.encoder_.ebf_.table_["class"].tolist() == ["< 3", "≥ 3"]


def test_breaks_in_another_unit_are_pointed_out():
    table = pd.DataFrame({"distance_to_river": np.arange(0.0, 300, 30)})
    with pytest.warns(FloodbookWarning, match="90% of the area in one class .* from 0 to 270 m"):
        scores({"distance_to_river": {"breaks": [0.1, 0.5, 1], "ranks": [5, 4, 2, 1]}}, table)


@pytest.mark.parametrize(
    ("ratings", "words"),
    [
        ({"slpoe": SLOPE}, "Did you mean 'slope'"),
        ({"slope": SLOPE, "Slope": SLOPE}, "rated twice"),
        ({"slope": {"breaks": [0, 2, 90], "ranks": [5, 1]}}, "Leave the lowest and the highest"),
        ({"slope": {"breaks": [5, 2], "ranks": [1, 3, 5]}}, "must rise"),
        ({"slope": {"breaks": [2], "ranks": [1, np.nan]}}, "must be numbers"),
        ({"slope": {"ranks": [5, 4, 3, 2, 1]}}, "give `breaks`"),
        ({"slope": {"break": [2]}}, "has 'break'"),
        ({"slope": "as_is"}, "holds measurements"),
        ({"soil": "as_is"}, "not all ranks"),
        ({"soil": SLOPE}, "takes no `breaks`"),
        ({"soil": {"ranks": {"clay": 5, "snad": 1}}}, "no rank: loam .*, sand"),
    ],
)
def test_refusals(ratings, words):
    with pytest.raises(FloodbookError, match=words):
        fb.AHP(ratings=ratings).fit(TABLE)


def test_a_zero_in_a_raster_of_ranks_is_not_taken_for_safe_land():
    with pytest.raises(FloodbookError, match="`nodata`"):
        scores({"zone": "as_is"}, TABLE.assign(zone=[0, 1, 2, 3, 4, 5]))


def test_breaks_in_degrees_are_refused_for_a_factor_that_is_ranked_already():
    ranked = pd.DataFrame({"steep": np.resize([1, 2, 3, 4, 5], 100)})
    with pytest.raises(fb.FloodbookError, match=r"steep holds 1 to 5.*as_is"):
        fb.Entropy(ratings={"steep": {"breaks": [2, 5, 15, 30], "ranks": [5, 4, 3, 2, 1]}}).fit(ranked)


def ranked_layers(**columns):
    table = pd.DataFrame({name: np.resize(ranks, 60) for name, (ranks, _) in columns.items()})
    return described(table, {name: Factor(name, name, "rank", direction=way) for name, (_, way) in columns.items()})


def test_ranks_that_are_used_as_they_are_share_one_scale():
    table = ranked_layers(a=([1, 2, 3, 4, 5], "rising"), b=([2, 3, 4], None))
    ahp = fb.AHP(weights={"a": 1, "b": 1}, ratings={"a": "as_is", "b": "as_is"}).fit(table)
    np.testing.assert_allclose(ahp.susceptibility(table), (table.mean(axis=1) - 1) / 4, atol=1e-6)


@pytest.mark.parametrize(
    ("layer", "said"), [(([1, 2, 3], "falling"), "ranks: {1: 3, 2: 2, 3: 1}"), (([1, 2, 3, 5, 15], None), "holds 15")]
)
def test_as_is_refuses_falling_ranks_and_a_likely_fill(layer, said):
    with pytest.raises(fb.FloodbookError, match=said):
        fb.AHP(weights={"a": 1}, ratings={"a": "as_is"}).fit(ranked_layers(a=layer))


def test_an_unrated_layer_of_ranks_keeps_their_spacing():
    found = fb.Entropy().fit(ranked_layers(a=([1, 2, 4, 5], "falling"))).table_
    assert found["class"].tolist() == ["1", "2", "4", "5"] and found["rank"].tolist() == [5, 4, 2, 1]


def test_a_unit_in_a_ratings_name_must_be_the_factors():
    table, rating = pd.DataFrame({"slope": np.linspace(0, 9, 50)}), {"breaks": [2], "ranks": [5, 1]}
    assert list(fb.Entropy(ratings={"Slope (degrees)": rating}).fit(table).rated_) == ["slope"]
    with pytest.raises(fb.FloodbookError, match="is in percent, but the factor is in degrees"):
        fb.Entropy(ratings={"Slope (%)": rating}).fit(table)
