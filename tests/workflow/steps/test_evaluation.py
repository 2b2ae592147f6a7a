import numpy as np
import pytest
from matplotlib.figure import Figure

import floodbook as fb
from floodbook.models.overlay import Baseline
from floodbook.workflow.steps import evaluation


@pytest.fixture(scope="module")
def area(make_area, valley):
    return make_area(*valley)


@pytest.fixture(scope="module")
def fits(area):
    models = {"logistic": fb.Logistic(), "hand": Baseline("hand")}
    return fb.validate(models, area.points, area.cells, area.splits, background=area.background)


def test_probabilities_average_to_the_prevalence_and_a_baseline_has_none(area, fits):
    spatial = fb.held_out(fits, area.cells)["spatial"]
    chances = evaluation.probabilities(fits, spatial, area.cells, 0)
    assert list(chances.scores) == ["logistic"]
    assert chances.scores["logistic"].mean() == pytest.approx(spatial.flooded.mean(), abs=0.01)
    assert evaluation.probabilities({"hand": fits["hand"]}, spatial, area.cells, 0) is None


def test_the_spread_is_that_of_the_folds_maps(area, fits):
    maps = [fb.predict_map(fit.estimator, area.factors) for name, fit in fits["logistic"].items() if "fold" in name]
    np.testing.assert_allclose(evaluation.fold_spread(fits["logistic"], area.factors), np.std(maps, axis=0), atol=1e-6)


def test_a_baselines_high_classes_begin_at_its_cutoff(area):
    scores = area.factors["slope"] / 10
    assert evaluation.class_bounds("hand", scores, "equal", 0.9)[2] == pytest.approx(0.9)
    assert evaluation.class_bounds("mine", scores, "equal", 0.9)[2] == pytest.approx(0.6)
    assert evaluation.class_bounds("hand", scores, "quantile", 0.9)[2] == pytest.approx(0.6, abs=0.02)


def test_land_unlike_the_samples_is_mapped_as_outside(area):
    known = fb.AreaOfApplicability({"slope": 1}).fit(area.points, folds=area.points["fold"])
    factors = area.factors.assign(slope=area.factors["slope"].copy(data=np.full(area.grid.shape, area.points.slope[0])))
    factors["slope"][:20] = 80
    assert evaluation.outside_share(known.map(factors)) == 0.25


def test_results_are_sorted_by_their_kind(area):
    table, figure, raster = area.points[:2], Figure(), area.factors["slope"]
    kinds = evaluation.by_kind({"both": (table, figure), "none": (None, None)}, {"more": {"slope": raster}})
    assert {kind: list(own) for kind, own in kinds.items()} == {
        "tables": ["both"],
        "figures": ["both"],
        "maps": ["slope"],
    }
