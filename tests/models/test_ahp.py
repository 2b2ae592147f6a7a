import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from floodbook.messages import FloodbookError
from floodbook.models.ahp import AHP, TIERS, default_matrix, describe_judgements, judgements, priorities

ONTARIO = ["distance_to_river", "hand", "slope", "curve_number", "effective_precipitation", "twi"]
CIRCULAR = "{matrix: [[1, 3, 1/2], [1/3, 1, 4], [2, 1/4, 1]], order: [hand, slope, soil]}"


def fit(table, text, **more):
    return AHP(**yaml.safe_load(text), **more).fit(table)


def test_the_default_for_ontarios_factors_is_its_matrix():
    found = priorities(default_matrix(ONTARIO))
    assert default_matrix(ONTARIO).iloc[0].tolist() == [1, 2, 2, 3, 3, 4]
    assert found.weights.tolist() == pytest.approx([0.3327, 0.1947, 0.1947, 0.1072, 0.1072, 0.0636], abs=5e-5)
    assert found.consistency_index == pytest.approx(0.0074, abs=5e-5)


@given(st.sets(st.sampled_from([name for names in TIERS.values() for name in names]), min_size=1), st.integers(0, 40))
def test_the_default_is_consistent_for_any_factors(names, layers):
    found = priorities(default_matrix([*sorted(names), *(f"layer_{k}" for k in range(layers))]))
    assert found.consistent and found.weights.min() > 0 and found.weights.sum() == pytest.approx(1)


def test_a_circular_matrix_is_measured_and_refused(background):
    found = priorities(judgements({"a": {"b": 3, "c": "1/2"}, "b": {"c": 4}}))
    assert (found.eigenvalue, found.consistency_ratio) == pytest.approx((4.2312, 1.061), abs=5e-4)
    with pytest.raises(FloodbookError, match=r"ratio 1\.061.*slope against soil: it is 4, .* about 1/6"):
        fit(background, CIRCULAR)
    with pytest.raises(FloodbookError, match="contradict"):
        fit(background[["hand", "slope"]], CIRCULAR)


def test_the_one_wrong_judgement_is_named():
    matrix = default_matrix(ONTARIO)
    matrix.loc["twi", "hand"], matrix.loc["hand", "twi"] = 7, 1 / 7
    assert "twi against hand: it is 7" in priorities(matrix).conflict


def test_the_ratio_beyond_saatys_table():
    found = priorities(default_matrix([*ONTARIO, *"abcdefghijklmn"]))
    assert found.consistency_ratio == pytest.approx((found.eigenvalue - 20) / (1.7699 * 20 - 4.3513))


def test_pairs_left_out_follow_from_those_given_and_are_reported(background):
    model = fit(background, "comparisons: {soil: {slope: 2}, slope: {hand: 3}}")
    assert model.weights_.to_dict() == pytest.approx({"soil": 0.6, "slope": 0.3, "hand": 0.1})
    assert model.pairs_["source"].tolist() == ["given", "derived", "given"]
    derived, unjudged = describe_judgements(model)
    assert "2 of AHP's 3 pairs" in derived and "soil against hand 6." in derived
    assert unjudged.endswith("leaves out upslope_area.")


@given(st.lists(st.floats(1, 3), min_size=2, max_size=9), st.randoms(use_true_random=False))
def test_any_tree_of_judgements_gives_back_their_weights(weights, random):
    against = {row: random.randrange(row) for row in range(1, len(weights))}
    pairs = {f"f{row}": {f"f{other}": weights[row] / weights[other]} for row, other in against.items()}
    found = priorities(judgements(pairs)).weights.sort_index()
    assert found.tolist() == pytest.approx(np.divide(weights, sum(weights)))


def test_the_default_judgements_are_owned_up_to_and_a_whole_matrix_needs_no_word(background):
    (said,) = describe_judgements(fit(background, "{}"))
    assert "default judgements" in said
    assert describe_judgements(fit(background[["hand", "slope"]], "comparisons: {hand: {slope: 2}}")) == []


def test_judged_factors_are_asked_for_and_may_be_absent_only_in_another_area(background):
    text = "{matrix: [[1, 3, 6], [0.33, 1, 2], [1/6, 1/2, 1]], order: [hand, slope, soil]}"
    model = fit(background, text)
    assert model.own_factors == ("hand", "slope", "soil")
    assert model.weights_.tolist() == pytest.approx([6 / 9, 2 / 9, 1 / 9])
    fewer = fit(background.drop(columns="slope"), text, skip_absent=True)
    assert fewer.weights_.to_dict() == pytest.approx({"hand": 6 / 7, "soil": 1 / 7})
    with pytest.raises(FloodbookError, match="every judged factor"):
        fit(background[["aspect"]], text, skip_absent=True)
    with pytest.raises(FloodbookError, match="'slope' is not one of the factors"):
        fit(background.drop(columns="slope"), text)


def test_weights_and_a_labelled_matrix_are_other_ways_to_judge(background):
    model = fit(background, "weights: {hand: 95, slope: 5, soil: 0}")
    assert model.weights_.to_dict() == pytest.approx({"hand": 0.95, "slope": 0.05})
    matrix = judgements({"soil": {"slope": 2}, "slope": {"hand": 3}})
    model = AHP(matrix=matrix.iloc[:, ::-1]).fit(background)
    assert model.weights_.to_dict() == pytest.approx({"soil": 0.6, "slope": 0.3, "hand": 0.1})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("comparisons: {hand: {slop: 3}}", "mean 'slope'"),
        ("comparisons: {hand: {slope: 3}, soil: {upslope_area: 2}}", "groups .*: hand, slope; soil, upslope_area"),
        ("comparisons: {hand: {aspect: 3}}", "judges 'aspect', but .* cannot be rated"),
        ("comparisons: {hand: {slope: 12}}", "from 1/9 to 9"),
        ("comparisons: {hand: {slope: 1/0}}", "from 1/9 to 9"),
        ("comparisons: {hand: {slope: high}}", "from 1/9 to 9"),
        ("comparisons: {hand: {slope: 3}, slope: {hand: 3}}", "must be 1/3"),
        ("comparisons: {hand: {hand: 2}}", "must be 1"),
        ("comparisons: {hand: 3}", "must list pairs"),
        ("matrix: [[1, 2], [1/2, 1]]", "`order` must list"),
        ("{matrix: [[1, 2], [1]], order: [hand, slope]}", "a row and a column"),
        ("{matrix: [[1, 1], [1, 1]], order: [hand, hand]}", "each factor once"),
        ("{matrix: [[1]], order: [hand], comparisons: {hand: {slope: 2}}}", "only one"),
        ("weights: {hand: -1, slope: 2}", "from 0 up"),
        ("weights: [1, 2]", "from 0 up"),
    ],
)
def test_mistakes_are_named(background, text, words):
    with pytest.raises(FloodbookError, match=words):
        fit(background, text)


def test_the_overlay_runs_from_the_safest_cell_to_the_most_prone(background):
    model = fit(background, "{}")
    ends = background[:2].assign(hand=[99, 0], slope=[99, 0], upslope_area=[0, 1e9], soil=[10, 20])
    assert model.susceptibility(ends) == pytest.approx([0, 1], abs=1e-6)
    assert model.left_out_ == ["aspect"]
    assert np.allclose(model.table_.groupby("factor")["area_share"].sum(), 1)


def test_a_class_without_a_score_takes_the_areas_average(background):
    model = fit(background[["soil"]], "{}")
    average = model.susceptibility(background).mean()
    assert model.susceptibility(background[:2].assign(soil=[15, np.nan])) == pytest.approx(average, abs=1e-6)


def test_no_rated_factor_is_refused(background):
    with pytest.raises(FloodbookError, match="direction"):
        fit(background[["aspect"]], "{}")
