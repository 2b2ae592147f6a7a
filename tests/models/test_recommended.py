import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, jaccard_score, roc_auc_score

from floodbook.factors.coarse import Coarse
from floodbook.factors.relief import RELIEF, Relief
from floodbook.factors.rivers import Rivers
from floodbook.messages import FloodbookError
from floodbook.models import recommended
from floodbook.models.lattice import Lattice
from floodbook.models.members import signed_ridge
from floodbook.models.no_record import NoRecord
from floodbook.models.recommended import Recommended
from floodbook.parallel import thread_map

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def valley():
    """A simulated valley, in shuffled rows, with a soil and a roughness that have nothing to do with its shape."""
    random = np.random.default_rng(0)
    rows, columns = np.indices((110, 110))
    bumps = ndimage.gaussian_filter(random.normal(size=rows.shape), 3)
    dem = np.float32(100 - 0.03 * rows + 0.25 * np.abs(columns - 55) + 4 * bumps)
    relief = Relief(dem, Rivers(Coarse(dem, 30)))
    layers = {name: make(relief)[:, :] for name, make in RELIEF.items()}
    layers |= {"elevation": dem, "slope": np.hypot(*np.gradient(dem))}
    layers |= {"soil": random.choice([7, 3, 5], dem.shape), "roughness": random.random(dem.shape)}
    table = pd.DataFrame({name: values.ravel() for name, values in layers.items()}, dtype=np.float32)
    table = table.assign(x=30.0 * columns.ravel(), y=-30.0 * rows.ravel())
    return table.sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def area(valley):
    return {"extent": True, "background": valley}


@pytest.fixture(scope="module")
def truth(valley):
    return expit(1.5 * (3 - valley["river_height"].to_numpy(float)))


@pytest.fixture(scope="module")
def south(valley):
    return (valley["y"] < -2300).to_numpy()


@pytest.fixture(scope="module")
def model(valley, area, truth, south):
    return Recommended(**area).fit(valley[~south], drawn(truth)[~south])


def drawn(probability, seed=1):
    return (np.random.default_rng(seed).random(len(probability)) < probability).astype(int)


def test_probabilities_on_unseen_land_are_near_the_true_ones(model, valley, truth, south):
    assert np.abs(model.susceptibility(valley[south]) - truth[south]).mean() < 0.04


def test_the_cutoff_is_nearly_the_best_on_unseen_land(model, valley, truth, south):
    probability, flooded = model.susceptibility(valley[south]), drawn(truth)[south] == 1

    def csi(calls):
        return (calls & flooded).sum() / (calls | flooded).sum()

    best = max(csi(probability >= cutoff) for cutoff in np.linspace(0, 1, 51))
    assert csi(probability >= model.cutoff_) > best - 0.02


def test_the_map_of_the_recorded_land_is_calibrated(valley, truth):
    flooded, whole = drawn(truth), valley.copy()
    whole.attrs["area_cells"] = len(valley)
    probability = Recommended(extent=True, background=whole).fit(valley, flooded).susceptibility(valley)
    for low, high in (0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1):
        inside = (probability > low) & (probability <= high)
        assert flooded[inside].mean() == pytest.approx(probability[inside].mean(), abs=0.05)


def test_dry_ground_is_ranked_for_a_larger_flood_as_float32(valley, area):
    height = valley["river_height"].to_numpy()
    stored = np.float32(Recommended(**area).fit(valley[:4000], height[:4000] < 2).susceptibility(valley))
    dry = height >= 2
    assert roc_auc_score(height[dry] < 9, stored[dry]) > 0.9999
    assert stored.min() > 0 and stored[height > 9].max() < 0.001


def test_thinning_the_dry_cells_keeps_the_prevalence(valley, area, monkeypatch):
    monkeypatch.setattr(recommended, "MOST_ROWS", 2000)
    flooded = drawn(0.2 * expit(2 - valley["river_height"]))
    fitted = Recommended(regional=False, **area).fit(valley[:8000], flooded[:8000])
    assert fitted.odds_ < 0.5
    assert fitted.susceptibility(valley[8000:]).mean() == pytest.approx(flooded.mean(), rel=0.2)


def test_noise_labels_score_a_half_on_unseen_land(valley, area, south):
    flooded = drawn(np.full(len(valley), 0.2))
    fitted = Recommended(**area).fit(valley[~south], flooded[~south])
    assert roc_auc_score(flooded[south], fitted.susceptibility(valley[south])) == pytest.approx(0.5, abs=0.04)


def test_another_layer_is_used_only_if_it_helps(model, valley, area):
    assert not {"soil", "roughness"} & set(model.factors_)
    flooded = drawn(expit(3 - valley["river_height"] + 4 * (valley["soil"] == 5)))
    assert {"soil", "roughness"} & set(Recommended(**area).fit(valley[:4000], flooded[:4000]).factors_) == {"soil"}


def test_without_elevation_neither_height_nor_position_matters(valley, area, truth):
    fitted = Recommended(regional=False, **area).fit(valley[:3000].drop(columns="elevation"), drawn(truth)[:3000])
    moved = valley.assign(elevation=valley["elevation"] + 500, x=valley["y"], y=valley["x"])
    np.testing.assert_array_equal(fitted.susceptibility(moved), fitted.susceptibility(valley))


def test_the_regional_shift_learns_a_levee_that_the_dem_lacks(valley, area, truth):
    protected = ((valley["x"] > 1650) & valley["y"].between(-2000, -1000)).to_numpy()
    flooded, unseen = drawn(truth * ~protected), valley["y"].between(-1600, -1400).to_numpy()
    errors = []
    for regional in True, False:
        fitted = Recommended(regional, **area).fit(valley[~unseen][:4000], flooded[~unseen][:4000])
        errors.append(np.mean((fitted.susceptibility(valley[unseen]) - flooded[unseen]) ** 2))
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("each", [3, 20])
def test_a_few_points_are_enough(valley, area, truth, each):
    flooded = drawn(truth)
    rows = np.concatenate([np.flatnonzero(flooded == label)[:each] for label in (0, 1)])
    fitted = Recommended(extent=False).fit(valley.iloc[rows], flooded[rows])
    assert average_precision_score(flooded, fitted.susceptibility(valley)) > 0.9 * average_precision_score(
        flooded, truth
    )


@pytest.mark.parametrize("seed", range(4))
def test_ten_points_do_no_worse_than_none(valley, truth, seed):
    flooded, random, prior = drawn(truth) == 1, np.random.default_rng(seed), NoRecord().fit(valley)
    rows = np.append(random.choice(np.flatnonzero(flooded), 10), random.choice(len(valley), 10))
    fitted = Recommended(extent=False, background=valley).fit(valley.iloc[rows], np.arange(20) < 10)
    ours, theirs = (model.susceptibility(valley) for model in (fitted, prior))
    assert average_precision_score(flooded, ours) > average_precision_score(flooded, theirs) - 0.02
    assert jaccard_score(flooded, ours >= fitted.cutoff_) > jaccard_score(flooded, theirs >= prior.cutoff_) - 0.1


def test_points_in_one_street_do_not_shrink_the_extent(valley, truth):
    flooded, prior = truth > 0.5, NoRecord().fit(valley)
    street = np.argsort(np.hypot(valley["x"] - 1650, valley["y"] + 1500).to_numpy())[:30]
    for background in valley, valley[["x", "y"]]:
        fitted = Recommended(extent=False, background=background)
        fitted.fit(valley.iloc[np.append(street, np.arange(30))], np.arange(60) < 30)
        ours, theirs = (np.mean(own.susceptibility(valley[flooded]) >= own.cutoff_) for own in (fitted, prior))
        assert ours > 0.8 * theirs


@pytest.mark.parametrize("options", [{}, {"elsewhere": True}])
def test_a_flood_that_the_model_for_no_record_cannot_rank_does_not_lean_on_it(valley, area, options):
    table = valley[:2000]
    river, upland = (
        Recommended(**area, **options).fit(table, side * table["river_height"] < 3 * side) for side in (1, -1)
    )
    assert upland.lean_ == 0 and river.lean_ > 0.2


def test_many_points_overrule_the_model_for_no_record(valley):
    flooded = valley["position_100m"].to_numpy() < valley["position_100m"].quantile(0.1)  # hollows, on hillsides too
    rows = np.append(np.flatnonzero(flooded)[:800], np.arange(800))
    fitted = Recommended(extent=False, background=valley).fit(valley.iloc[rows], np.arange(1600) < 800)
    assert jaccard_score(flooded, fitted.susceptibility(valley) >= fitted.cutoff_) > 0.7


def test_an_extent_leans_on_the_model_for_no_record_only_far_from_its_rows(model, valley):
    changes = model.susceptibility(valley.assign(channel_width=1000)) - model.susceptibility(valley)
    assert np.abs(changes[valley["y"].between(-2000, -100) & valley["x"].between(100, 3100)]).max() < 1e-3
    assert changes[valley["y"] < -3000].min() >= 0 and changes[valley["y"] < -3000].max() > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_the_signed_ridge_is_scikit_learns_without_the_columns_that_go_against_their_signs(seed):
    matrix = np.random.default_rng(seed).normal(size=(500, 4))
    flooded = drawn(expit(matrix @ [2, -1, 1, -3] - 1))
    stock = LogisticRegression(C=0.5, tol=1e-10).fit(matrix[:, [0, 1, 3]], flooded)
    expected = np.insert([*stock.intercept_, *stock.coef_[0]], 3, 0)
    np.testing.assert_allclose(signed_ridge(matrix, flooded, [1, -1, -1, 0], 2), expected, atol=1e-4)


def test_one_flood_is_refused(valley, area):
    with pytest.raises(FloodbookError, match="two flooded"):
        Recommended(**area).fit(valley[:50], np.arange(50) == 0)


def test_gaps_and_extremes_get_a_probability_and_rows_are_independent(model, valley):
    table = valley[:300].copy()
    for row, value in enumerate(np.float32([np.nan, 1e30, -1e30])):
        table.iloc[row, :-2] = value
    probability, spread = model.predict_spread(table)
    assert ((probability >= 0) & (probability <= 1) & (spread >= 0) & (spread <= 0.5)).all()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).susceptibility(table[:7]), probability[:7], atol=1e-9)


def test_members_disagree_most_where_the_flood_is_in_doubt(model, valley, truth):
    spread = model.predict_spread(valley)[1]
    assert spread[np.abs(truth - 0.5) < 0.3].mean() > 5 * spread[truth < 0.001].mean()


def test_threads_do_not_change_the_result(valley, area, truth):
    def predict(_):
        return Recommended(**area).fit(valley[:1500], drawn(truth)[:1500]).susceptibility(valley)

    for probability in thread_map(predict, range(2)):
        np.testing.assert_allclose(probability, predict(0), atol=1e-9)


def test_with_few_of_its_own_factors_it_uses_all_that_there_are(valley, truth):
    names = ["slope", "roughness", "soil", "river_height"]
    fitted = Recommended().fit(valley[names][:1000], drawn(truth)[:1000])
    assert fitted.factors_ == names and roc_auc_score(drawn(truth), fitted.susceptibility(valley)) > 0.9


def test_the_shift_is_for_extents_and_then_needs_places(model, valley, truth):
    table = valley[:500].copy()
    for record in ("points", "extent"):
        table.attrs["record"] = record
        assert Recommended().fit(table, drawn(truth)[:500]).parameters_["regional"] == (record == "extent")
    with pytest.raises(FloodbookError, match="lacks: x, y"):
        model.predict_proba(valley.drop(columns=["x", "y"]))


@pytest.fixture(scope="module")
def kriged():
    """Simulated cells in the western half. A model says 0.3 for all, but 0.7 of those in the south flood."""
    random = np.random.default_rng(0)
    places = random.uniform(0, [5000, 10_000], (20_000, 2))
    flooded = random.random(len(places)) < np.where(places[:, 1] < 5000, 0.7, 0.3)
    lattice = Lattice(np.array([[0, 0], [10_000, 10_000]]))
    return lattice, places, lattice.krige(places, flooded, np.full(len(places), 0.3))


def test_the_shift_fixes_the_wrong_region_and_fades_beyond_it(kriged):
    lattice, _, table = kriged
    places = np.array([[2500, 2500], [2500, 7500], [5400, 2500], [9900, 2500], [1e6, 1e6]])
    wrong, right, near, far, outside = lattice.shifted(table, places, np.full(5, 0.3))
    assert [wrong, right, far] == pytest.approx([0.7, 0.3, 0.3], abs=0.08)
    assert wrong > near > 0.45
    assert outside == 0.3


@pytest.mark.parametrize("sign", [1, -1])
def test_the_shift_keeps_order_and_leaves_certain_cells_alone(kriged, sign):
    lattice, _, table = kriged
    shifted = lattice.shifted(sign * table, np.full((101, 2), 2500), np.linspace(0, 1, 101))
    assert (np.diff(shifted) > 0).all()
    assert (shifted[0], shifted[-1]) == (0, 1)


def test_only_land_among_the_places_is_covered(kriged):
    lattice, places, _ = kriged
    covered = lattice.covered(places)
    assert covered[5:25, 5:-5].mean() > 0.99
    assert covered[36:].max() < 1e-9
