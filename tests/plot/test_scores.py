"""The figures of screening, scores and explanations, at their smallest and their most crowded."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import floodbook as fb
from floodbook import plot
from floodbook.catalogue import FACTORS
from floodbook.evaluation import curves, scores
from floodbook.evaluation.explanations import permutation_importance, response_curves, shap_table
from floodbook.screening.collinearity import correlations
from floodbook.workflow.study.models import MODELS

pytestmark = pytest.mark.filterwarnings("error")


def model_figures(count):
    random = np.random.default_rng(0)
    labels = {name: model.label for name, model in list(MODELS.items())[::-1][:count]}
    flooded = random.random(3000) < 0.15
    signal = {name: 4 * 0.93**rank * flooded + random.normal(-3, 1.5, 3000) for rank, name in enumerate(labels)}
    table = 1 / (1 + np.exp(-pd.DataFrame(signal)))
    spatial = scores.HeldOut(flooded, np.arange(3000) // 100, table, table > 0.4)
    splits = {"random": scores.HeldOut(flooded[:900], spatial.blocks[:900], table[:900], table[:900] > 0.4)}
    splits["spatial"] = spatial
    differences = scores.paired_differences(spatial, next(iter(labels)), 20, 0)
    rates = curves.rate_curves({"success": table[flooded][::2], "prediction": table[flooded][1::2]}, table)
    return {
        "ranking": plot.ranking_dots(scores.score_table(splits, 20, 0), labels),
        "differences": plot.difference_dots(differences, labels),
        "confusion": plot.confusion_matrices(scores.confusion_table(spatial), labels),
        "roc": plot.roc_and_precision(splits, labels),
        "thresholds": plot.threshold_curves(curves.threshold_counts(spatial), labels),
        "densities": plot.score_densities(spatial, labels),
        "rates": plot.rate_plots(rates, labels),
        "reliability": plot.reliability_plot(curves.reliability_table(spatial), labels),
        "boyce": plot.boyce_plot(curves.boyce_curves(table[flooded], table), labels),
    }


def factor_figures(count):
    random = np.random.default_rng(0)
    factors = dict(list(FACTORS.items())[:count])
    X = pd.DataFrame(np.exp(random.normal(size=(400, len(factors))) / 2), columns=list(factors), dtype=np.float32)
    X = X.round({name: 0 for name, factor in factors.items() if factor.kind == "class"})
    X["slope"] = X["elevation"] + 0.1 * X["slope"]
    y = (X.to_numpy() @ 0.8 ** np.arange(len(factors))).argsort().argsort() < 150
    screen = fb.FactorScreen(vif=None, gain_ratio=0.002, vsurf="interpretation", light=True).fit(X, y)
    model = fb.TunedTrees(RandomForestClassifier(10), trials=0).fit(X[:200], y[:200])
    fits = [(model, X[200:300], y[200:300]), (model, X[300:], y[300:])]
    return {
        "correlation": plot.correlation_map(correlations(X), factors, "Pearson's r"),
        "densities": plot.factor_densities({"flooded": X[y], "dry": X[~y]}),
        "bars": plot.screening_bars(screen.table_, X, vif=10, gain_ratio=0.002),
        "vsurf": plot.vsurf_steps(screen.vsurf_.table_, screen.vsurf_.threshold_),
        "importance": plot.importance_dots(permutation_importance(fits), factors),
        "response": plot.response_plots(response_curves(fits), factors),
        "shap": plot.shap_summary(shap_table(fits, 0), factors),
    }


def texts(figure):
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


def test_model_figures_name_the_best_and_print_no_markup():
    for name, figure in model_figures(2).items():
        text = texts(figure)
        assert list(MODELS.values())[-1].label in text, name
        assert "mathdefault" not in text, name


def test_a_crowd_of_models_is_drawn_whole_with_a_short_legend():
    figure = model_figures(len(MODELS))["roc"]
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert len(figure.axes[0].lines) == len(MODELS) + 1
    assert {model.label for model in MODELS.values() if model.family == "baseline"} <= set(legend)
    assert f"{len(MODELS) - 9} more" in legend


def test_a_model_that_is_named_for_a_factor_is_no_baseline():
    names = ["slope", "twi", "spi", "tpi", "hand"]
    table = pd.DataFrame({"model": names, "score": 0.5, "ratio": 1.0, "boyce": 0.0})
    lines = plot.boyce_plot(table).lines
    assert [line.get_label() for line in lines if line.get_color() == "black"] == ["hand: 0.000"]


def test_factor_figures_name_the_factors_and_print_no_markup():
    for name, figure in factor_figures(3).items():
        text = texts(figure)
        assert FACTORS["elevation"].label in text, name
        assert "mathdefault" not in text, name
