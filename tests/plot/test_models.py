import io

import numpy as np
import pandas as pd
import pytest

from floodbook import plot
from floodbook.catalogue import Factor, described
from floodbook.workflow.study.models import build_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"hand": RANDOM.gamma(2, 4, 400), "spi": RANDOM.lognormal(0, 3, 400), "soil": RANDOM.integers(15, size=400)},
    dtype=np.float32,
)
FACTORS = {
    "hand": Factor("hand", "HAND", "m", direction="falling"),
    "spi": Factor("spi", "SPI", direction="rising", logarithmic=True),
    "soil": Factor("soil", "Soil", kind="class", labels={3: "$cheap$ clay"}),
}
TABLE = described(TABLE, FACTORS)
FLOODED = np.int8(TABLE["hand"] + 3 * RANDOM.logistic(size=400) < 7)


def fit(name, **parameters):
    return build_model(name, parameters, background=TABLE).fit(TABLE, FLOODED)


def drawn(result):
    figure = result.figure
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def widths(axes):
    return [bar.get_width() for bar in axes.patches]


def test_overlay_bars_are_the_weights():
    models = {"AHP": fit("ahp"), "Entropy": fit("entropy")}
    (axes,) = drawn(plot.overlay_weights(models))
    assert widths(axes) == pytest.approx([*models["AHP"].weights_, *models["Entropy"].weights_])


@pytest.mark.parametrize(
    ("name", "column"), [("ebf", "belief"), ("frequency_ratio", "ratio"), ("weights_of_evidence", "weight_inside")]
)
def test_evidence_has_a_panel_for_each_factor(name, column):
    model = fit(name)
    hand, _, soil = drawn(plot.class_evidence(model))
    assert widths(hand)[:10] == pytest.approx(model.table_[column][:10].tolist())
    assert (hand.get_title(), soil.get_title()) == ("(a) HAND (m)", "(c) Soil\n12 largest of 15")


def test_shared_scales_cut_nothing_off():
    X = TABLE[["spi", "hand"]]  # the weaker factor first
    ebf, ann = (build_model(name, given).fit(X, FLOODED) for name, given in [("ebf", {}), ("ann", {"members": 1})])
    for axes in [*drawn(plot.class_evidence(ebf)), *drawn(plot.generalised_weights(ann, TABLE))]:
        assert all(axes.viewLim.contains(*corner) for corner in axes.dataLim.corners().round(9))


def test_coefficients_are_labelled():
    (axes,) = drawn(plot.logistic_coefficients(fit("logistic")))
    assert {"HAND", "Soil: $cheap$ clay"} <= {label.get_text() for label in axes.get_yticklabels()}


@pytest.mark.parametrize("members", [1, 4])
def test_network_figures(members):
    model = fit("ann", members=members)
    assert len(drawn(plot.training_curves(model))[0].collections[0].get_segments()) == members
    bars = widths(drawn(plot.connection_importance(model))[0])
    assert bars == pytest.approx(model.importance()["importance"].tolist())
    assert [axes.get_xlabel() for axes in drawn(plot.generalised_weights(model, TABLE))] == ["HAND (m)", "SPI"]
    assert len(drawn(plot.network_diagram(model))[0].collections[0].get_segments()) == 17 * 10
    assert sum(widths(drawn(plot.factor_shares(model))[0])) == pytest.approx(100)
