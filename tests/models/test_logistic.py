import numpy as np
import pytest
import statsmodels.api as sm

from floodbook.models.logistic import Logistic

pytestmark = pytest.mark.filterwarnings("error")


def test_coefficients_agree_with_statsmodels(make_samples):
    table, labels = make_samples(1500)
    model = Logistic().fit(table, labels)
    ours = model.coefficients()
    assert ours.loc[ours["remark"] != "", ["term", "remark"]].to_numpy().tolist() == [["soil: sand", "reference class"]]
    design = sm.add_constant(model.encoder_.transform(table)[:, model.used_].astype(float))
    theirs, ours = sm.Logit(labels, design).fit(disp=0), ours.dropna()
    for column, expected in {"estimate": theirs.params, "standard_error": theirs.bse, "p": theirs.pvalues}.items():
        assert ours[column].tolist() == pytest.approx(expected, abs=5e-3)
    assert model.susceptibility(table) == pytest.approx(theirs.predict(), abs=1e-3)


def test_separation_gives_finite_estimates_and_no_test(make_samples):
    table, labels = make_samples(600)
    for separated, term in [(table["hand"] < 6, "hand"), (labels & (table["soil"] != 30), "soil: loam")]:
        row = Logistic().fit(table, np.int8(separated)).coefficients().set_index("term").loc[term]
        assert -200 < row["estimate"] < -3 and np.isnan(row["p"]) and "separate" in row["remark"]


def test_a_copy_and_a_constant_change_nothing(make_samples):
    table, labels = make_samples(600)
    table = table.assign(copy=3 * table["hand"] + 1, constant=np.float32(2))
    model = Logistic().fit(table, labels)
    assert model.coefficients()["remark"][-2:].str.startswith("left out").all()
    assert model.susceptibility(table) == pytest.approx(
        Logistic().fit(table.iloc[:, :-2], labels).susceptibility(table)
    )


def test_a_strong_effect_is_no_separation(make_samples):
    table, _ = make_samples(300)
    standard = (table["hand"] - table["hand"].median()) / table["hand"].std()
    labels = np.int8(np.random.default_rng(0).logistic(size=300) > 16 * standard)
    model = Logistic().fit(table, labels)
    design = sm.add_constant(model.encoder_.transform(table)[:, model.used_].astype(float))
    assert model.coefficients().p.dropna().tolist() == pytest.approx(
        sm.Logit(labels, design).fit(disp=0).pvalues, abs=5e-3
    )
