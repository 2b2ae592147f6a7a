"""brisbane_ebf.csv is Table 4, less three misprinted factors, of Shafapour Tehrany, Kumar and Shabani (2019),
"A novel GIS-based ensemble technique for flood susceptibility mapping ...: Brisbane, Australia", PeerJ 7, e7653."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodbook.models.evidence import EvidentialBelief, FrequencyRatio, WeightsOfEvidence, class_masses, combine

BRISBANE = pd.read_csv(Path(__file__).with_name("brisbane_ebf.csv"))


def fit_counts(model, cells, floods):
    """Fit on one class factor with these counts, and one dry row in each class that has room for it."""
    codes = np.arange(len(cells), dtype=np.float32)
    background = pd.DataFrame({"soil": codes.repeat(cells)})
    dry = codes[np.greater(cells, floods)]
    table = pd.DataFrame({"soil": np.r_[codes.repeat(floods), dry]})
    return model(background).fit(table, np.repeat([1, 0], [sum(floods), len(dry)])), pd.DataFrame({"soil": codes})


@pytest.mark.parametrize("factor", BRISBANE["factor"].unique())
def test_every_published_row(factor):
    rows = BRISBANE[BRISBANE["factor"] == factor]
    belief, disbelief = class_masses(rows["cells"].to_numpy(), rows["flood_points"].to_numpy())
    assert np.floor(100 * belief + 1e-9).tolist() == rows["belief_percent"].tolist()
    assert np.floor(100 * disbelief + 1e-9).tolist() == rows["disbelief_percent"].tolist()


def test_dempsters_rule():
    assert np.ravel(combine([(0.6, 0.1), (0.5, 0.2)])) == pytest.approx([0.759036, 0.132530, 0.108434], abs=1e-6)


@given(st.lists(st.tuples(st.floats(0, 0.95), st.floats(0, 0.95)), min_size=1, max_size=8))
def test_all_at_once_equals_the_rule_applied_in_turn(draws):
    masses = [(belief, share * (1 - belief)) for belief, share in draws]
    b, d, u = 0, 0, 1
    for b2, d2 in masses:
        u2, k = 1 - b2 - d2, 1 - b * d2 - d * b2
        b, d, u = (b * b2 + b * u2 + u * b2) / k, (d * d2 + d * u2 + u * d2) / k, u * u2 / k
    assert np.ravel(combine(masses)) == pytest.approx([b, d, u], abs=1e-9)


def test_total_conflict_is_total_uncertainty():
    assert np.ravel(combine([(1.0, 0.0), (0.0, 1.0)])).tolist() == [0, 0, 1]


def test_uncertainty_is_never_negative():
    model, _ = fit_counts(EvidentialBelief, [100, 4900, 5000], [20, 79, 1])
    masses = model.table_[["belief", "disbelief", "uncertainty"]]
    assert masses["uncertainty"].min() == pytest.approx(0)
    assert masses.sum(axis=1).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [EvidentialBelief, FrequencyRatio, WeightsOfEvidence])
@pytest.mark.parametrize(("cells", "floods"), [([20, 900, 900], [20, 5, 0]), ([900, 900], [30, 0]), ([50], [9])])
def test_extreme_classes_stay_finite_and_in_order(model, cells, floods):
    fitted, classes = fit_counts(model, cells, floods)
    assert np.isfinite(fitted.table_.select_dtypes("number")).all(axis=None)
    assert (np.diff(fitted.susceptibility(classes)) < 0).all()


def test_a_class_with_all_the_floods_and_nearly_all_the_area_says_little():
    model, classes = fit_counts(EvidentialBelief, [20, 99_900, 80], [0, 106, 0])
    assert model.susceptibility(classes) == pytest.approx(1 / 3, abs=0.03)


def test_strong_agreement_keeps_its_ranking_in_float32(make_samples):
    table, _ = make_samples(3000)
    copies = [f"copy_{k}" for k in range(8)]
    table[copies] = np.tile(table[["hand"]], 8)
    table.attrs["area_cells"] = 10**5
    model = EvidentialBelief(table).fit(table[[*copies, "slope"]], table["hand"] < 1.5)
    floodplain = table[table["hand"] < 1.5]
    assert np.float32(model.masses(floodplain)["belief"]).min() == 1
    assert len(np.unique(np.float32(model.susceptibility(floodplain)))) >= 5


def test_ratios_and_weights_by_hand():
    ratio, classes = fit_counts(FrequencyRatio, [100, 300, 600], [10, 6, 4])
    assert ratio.table_["ratio"].tolist() == pytest.approx([5, 1, 1 / 3])
    assert ratio.susceptibility(classes) == pytest.approx([1, 1 / 7, 0])
    first = fit_counts(WeightsOfEvidence, [100, 300, 600], [10, 6, 4])[0].table_.iloc[0]
    assert first["weight_inside"] == pytest.approx(np.log(0.5 / (90 / 980)))
    assert first["contrast"] == pytest.approx(np.log((10 / 90) / (10 / 890)))


def test_classes_and_their_sizes(make_samples, background):
    table, labels = make_samples(600)
    table["curvature"] = table["slope"] - 5
    model = EvidentialBelief(background.assign(curvature=background["slope"] - 5)).fit(table, labels)
    groups = model.table_.groupby("factor")
    assert groups.size()[["hand", "aspect", "curvature", "soil"]].tolist() == [10, 9, 3, 3]
    assert groups.get_group("hand")["cells"].tolist() == [10_000] * 10
    assert (groups["floods"].sum() == labels.sum()).all()
    north = ((table["aspect"] > 337.5) | table["aspect"].between(0, 22.5))[labels == 1].sum()
    assert groups.get_group("aspect").set_index("class").loc["North", "floods"] == north


def test_beliefs_and_masses_agree_and_an_unseen_class_is_neutral(make_samples, background):
    table, labels = make_samples(600)
    model = EvidentialBelief(background).fit(table, labels)
    masses, beliefs = model.masses(table), model.beliefs(table)
    assert np.allclose(masses[["belief", "disbelief", "uncertainty"]].sum(axis=1), 1)
    assert np.allclose(masses["plausibility"], masses["belief"] + masses["uncertainty"])
    assert np.allclose(masses["belief"], model.susceptibility(table), atol=0.01)
    assert model.beliefs(table.assign(soil=15))[:, -1] == pytest.approx(beliefs[:, -1].mean(), abs=1e-6)


@pytest.mark.parametrize("repeats", [1, 10])
def test_without_a_background_the_samples_share_of_floods_does_not_matter(repeats):
    floods, dry = np.repeat([1, 2], [30, 10]), np.repeat([1, 2], [10, 30]).repeat(repeats)
    table, labels = pd.DataFrame({"soil": np.r_[floods, dry]}), np.repeat([1, 0], [len(floods), len(dry)])
    assert WeightsOfEvidence().fit(table, labels).table_["weight_inside"].tolist() == pytest.approx(np.log([3, 1 / 3]))
    assert FrequencyRatio().fit(table, labels).table_["ratio"].tolist() == pytest.approx([2.73, 0.345], abs=0.02)


def test_without_a_background_classes_are_quantiles_of_the_dry_rows(make_samples):
    table, labels = make_samples(400)
    bounds = EvidentialBelief().fit(table, labels).bins_["hand"].bounds
    assert bounds[4] == pytest.approx(table["hand"][labels == 0].median(), rel=0.02)
