import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from floodbook.catalogue import describe
from floodbook.messages import FloodbookError
from floodbook.plot.factors import screening_bars
from floodbook.screening.selection import VSURF, FactorScreen

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def run(planted):
    return lambda X, **settings: FactorScreen(**settings, light=True).fit(X, planted[1][: len(X)])


def reasons(selection):
    return {row.factor: row.reason for row in selection.table_.itertuples() if row.reason}


def test_constants_gaps_and_later_copies_go(planted, run):
    X, _ = planted
    selection = run(X.assign(copy=X["a"], level=1, empty=np.nan))
    assert selection.kept_ == list(X)
    assert reasons(selection) == {
        "copy": "VIF ∞ before screening is over 10",
        "level": "constant",
        "empty": "no values",
    }
    assert selection.table_["final_vif"].max() < 1.1


@pytest.mark.parametrize("settings", [{"vif": 3}, {"vif": None, "correlation": 0.7}])
def test_with_no_labels_the_later_of_a_pair_goes(planted, settings):
    X = planted[0].assign(blurred=lambda X: X["a"] + 0.5 * X.pop("noise_0"))
    screen = FactorScreen(**settings).fit(X)
    assert list(reasons(screen)) == ["blurred"] and len(screening_bars(screen.table_).axes) == 2
    assert list(reasons(FactorScreen(**settings).fit(X.iloc[:, ::-1]))) == ["a"]
    with pytest.raises(ValueError, match="requires y"):
        FactorScreen(gain_ratio=0.05).fit(X)


@pytest.mark.parametrize("settings", [{"vif": 3}, {"vif": None, "correlation": 0.7}])
def test_the_less_informative_of_a_pair_goes_in_either_order(planted, run, settings):
    X = planted[0].assign(blurred=lambda X: X["a"] + 0.5 * X.pop("noise_0"))
    assert list(reasons(run(X, **settings))) == list(reasons(run(X.iloc[:, ::-1], **settings))) == ["blurred"]


def test_a_class_factor_that_renames_another_goes(planted, run):
    X = planted[0].assign(rock=lambda X: X["soil"] * 7 % 13)
    assert reasons(run(X, vif=None, correlation=0.7)) == {"rock": "correlation 1.00 with soil is over 0.7"}


@pytest.mark.parametrize("settings", [{"gain_ratio": 0.015}, {"vsurf": "interpretation"}])
def test_noise_goes(planted, run, settings):
    assert run(planted[0], **settings).kept_ == ["a", "b", "soil"]


@pytest.mark.parametrize("rows", [6, 800])
@pytest.mark.parametrize("columns", [1, 2, 9])
def test_two_factors_outlast_any_limits(planted, run, rows, columns):
    X = planted[0].iloc[:rows, :columns]
    assert len(run(X, gain_ratio=5, correlation=0.001, vif=1.0001, vsurf="prediction").kept_) == min(columns, 2)


def test_limits_can_be_reported_without_dropping(planted, run):
    X = planted[0].assign(copy=lambda X: X["a"])
    selection = run(X, drop=False)
    assert selection.kept_ == list(X)
    assert reasons(selection) == dict.fromkeys(["a", "copy"], "VIF ∞ after screening is over 10")


def test_nothing_but_constants_is_refused(planted, run):
    with pytest.raises(FloodbookError, match="None of the factors"):
        run(planted[0] * 0)


def test_the_most_informative_factor_stays_though_its_vif_is_highest(planted, run):
    X = planted[0].assign(both=lambda X: 1.5 * X["a"] + X["b"] + 0.3 * X.pop("noise_0"))
    selection = run(X)
    assert selection.table_.set_index("factor")["vif"].idxmax() == "both"
    assert list(reasons(selection)) == ["a"]
    assert selection.table_["final_vif"].max() < 10


@pytest.mark.parametrize("limit", [{"vif": 10}, {"correlation": 0.7}, {"gain_ratio": 0.5}, {"vsurf": "prediction"}])
def test_a_kept_factor_outlasts_each_limit_and_is_reported(planted, run, limit):
    X = planted[0].assign(mine=lambda X: X["noise_0"] + 0.1 * X["noise_1"], theirs=lambda X: X["mine"])
    selection = run(X, **{"vif": None} | limit, keep=["mine", "theirs"])
    assert {"mine", "theirs"} <= set(selection.kept_) & set(selection.reasons(kept=True))
    assert "noise_0" in selection.reasons(kept=False)


def test_what_only_the_vif_spares_still_goes_by_another_limit(planted, run):
    X = planted[0].assign(copy=lambda X: X["a"])
    assert run(X, vif_keep="all").kept_ == list(X)
    assert run(X, vif_keep="all", gain_ratio=0.015).kept_ == ["a", "b", "soil", "copy"]
    assert run(X, vif_keep=["copy"]).kept_ == list(X)  # and the most informative factor stays too


@pytest.mark.parametrize("limit", [{"vif": 5}, {"vif": None, "correlation": 0.7}])
@pytest.mark.parametrize("informative", [False, True])
@pytest.mark.parametrize("stray", [0, 2])
def test_a_class_factor_stays_though_a_mask_repeats_one_of_its_classes(planted, limit, informative, stray):
    X, y = planted
    X["mask"] = (X["soil"] == 42) ^ (np.arange(len(X)) < stray)
    X, y = X.astype(float), X["mask"].to_numpy(int) if informative else y
    assert "soil" in FactorScreen(**limit).fit(X, y).kept_
    selection = FactorScreen(**limit, keep=["mask"]).fit(X, y)
    assert selection.kept_ == list(X) and "mask" in selection.reasons(kept=True)


def test_a_class_factor_that_wholly_repeats_another_goes_by_vif(planted, run):
    assert list(reasons(run(planted[0].assign(rock=lambda X: X["soil"] * 7 % 13)))) == ["rock"]


def test_the_limits_apply_in_the_order_asked(planted, run):
    X = planted[0].assign(copy=lambda X: X["noise_0"])
    assert reasons(run(X, gain_ratio=0.015))["copy"].startswith("gain ratio")
    assert reasons(run(X, gain_ratio=0.015, order=["vif"]))["copy"].startswith("VIF")


def test_notes_table_and_figure_give_the_same_vifs(planted, run):
    X = planted[0].assign(**{f"mix_{n}": planted[0]["b"] + 0.1 * planted[0][f"noise_{n}"] ** 2 for n in range(4)})
    selection = run(X, keep=["mix_0", "mix_1"])
    table = selection.table_.set_index("factor")
    assert len(selection.reasons(kept=False)) > 1 and len(selection.reasons(kept=True)) > 1
    panels = screening_bars(selection.table_, describe(X), vif=10).axes
    for name, reason in reasons(selection).items():
        value, when = re.search(r"VIF (\S+) (\w+) screening", reason).groups()
        assert value == f"{table.loc[name, {'before': 'vif', 'after': 'final_vif'}[when]]:,.1f}"
        (panel,) = [axes for axes in panels if when in axes.get_xlabel()]
        assert value in [text.get_text() for text in panel.texts]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(st.integers(0, 99), st.sets(st.sampled_from(["a", "b", "soil", "mix_0", "mix_1"])))
def test_every_factor_over_a_limit_is_dropped_or_reported(planted, run, seed, keep):
    X, random = planted[0].iloc[:200], np.random.default_rng(seed)
    X = X.assign(**{f"mix_{n}": X.iloc[:, :4] @ random.normal(size=4) ** 3 for n in range(3)})
    selection = run(X, vif=3, correlation=0.8, keep=list(keep))
    table = selection.table_.set_index("factor")
    assert keep <= set(selection.kept_)
    assert (table["reason"][~table["kept"] | (table["final_vif"] > 3)] != "").all()


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([FactorScreen(), VSURF(light=True)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_other_columns_than_those_fitted_are_refused():
    check_dataframe_column_names_consistency("FactorScreen", FactorScreen())


@pytest.mark.parametrize("as_array", [False, True])
def test_each_fold_of_a_pipeline_chooses_from_its_own_rows(planted, as_array):
    X, y = (
        planted[0][["a", "b", "noise_0"]].assign(copy=lambda X: X["a"].mask(X.index < 400, X.pop("noise_0"))),
        planted[1],
    )
    folds = [(np.arange(400), np.arange(400, 800)), (np.arange(400, 800), np.arange(400))]
    pipeline = make_pipeline(FactorScreen(), LogisticRegression())
    fitted = cross_validate(pipeline, X.to_numpy() if as_array else X, y, cv=folds, return_estimator=True)["estimator"]
    assert [own[0].get_support().tolist() for own in fitted] == [[True, True, True], [True, True, False]]


@pytest.mark.parametrize("names", [int, str])
def test_a_table_keeps_its_classes_places_and_descriptions_but_not_its_labels(planted, run, names):
    X, y = planted
    table = X.assign(soil=X["soil"].astype(names).astype("category"), x=X["a"], y=X["b"], flooded=y)
    screen = run(table, gain_ratio=0.015)
    assert screen.table_["vif"].tolist() == pytest.approx(run(X).table_["vif"].tolist())
    kept = screen.transform(table)
    assert list(kept) == list(screen.get_feature_names_out()) == ["a", "b", "soil", "x", "y"]
    assert kept["soil"].dtype == "category" and kept.attrs == X.attrs


def test_one_name_to_keep_is_not_read_as_its_letters(planted, run):
    assert run(planted[0], gain_ratio=0.015, keep="noise_0").kept_ == ["a", "b", "noise_0", "soil"]


@pytest.mark.parametrize("settings", [{"order": ["viff"]}, {"vsurf": "predict"}])
def test_a_misspelt_limit_or_step_is_refused(planted, run, settings):
    with pytest.raises(FloodbookError, match="Did you mean"):
        run(planted[0], **settings)


@pytest.mark.parametrize("limits", [{"vif": 10}, {"vif": None, "correlation": 0.8}])
def test_with_no_labels_hand_stays_before_an_elevation_that_repeats_it(limits):
    X = pd.DataFrame(np.random.default_rng(0).random((200, 4)), columns=["elevation", "slope", "twi", "hand"])
    X["elevation"] = X.hand + 0.1 * X.elevation
    assert FactorScreen(**limits).fit(X).kept_ == ["slope", "twi", "hand"]
