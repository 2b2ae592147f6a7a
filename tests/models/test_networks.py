import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from floodbook._kernels.networks import Ensemble
from floodbook.messages import FloodbookError
from floodbook.models import networks as resampling
from floodbook.models.encoding import FactorEncoder
from floodbook.models.networks import NetworkEnsemble
from floodbook.parallel import thread_map

NIGERIA = {"members": 1, "hidden": [64] * 8, "activation": "logistic", "solver": "adam", "smote": False}
SHAPES = [((7, 10, 1), "tanh"), ((2, 5, 9, 3, 1), "logistic")]


@pytest.fixture(scope="module")
def fitted(make_samples):
    return NetworkEnsemble(members=10).fit(*make_samples(800))


def plain_log_odds(ensemble, matrix):
    values = matrix.T.astype(float)
    for weights, biases in ensemble.layers():
        total = weights @ values + biases
        values = np.tanh(total) if ensemble.activation == "tanh" else expit(total)
    return total[:, 0].T


def banded(table):
    """A flood that no linear model finds: middling slopes only."""
    return table["slope"].between(3, 8).to_numpy(np.int8)


@pytest.mark.parametrize(("sizes", "activation"), SHAPES)
def test_the_kernel_and_the_slopes_agree_with_plain_numpy(sizes, activation):
    random = np.random.default_rng(0)
    ensemble = Ensemble.start(sizes, activation, 3, random)
    matrix = np.float32(random.normal(size=(700, sizes[0])) * random.lognormal(size=(700, 1)))
    assert np.allclose(ensemble.log_odds(matrix), plain_log_odds(ensemble, matrix), atol=2e-5)
    nudged = [plain_log_odds(ensemble, matrix + step) for step in 1e-6 * np.eye(sizes[0])]
    expected = (np.array(nudged) - plain_log_odds(ensemble, matrix)).mean(axis=2).T / 1e-6
    assert np.allclose(ensemble.slopes(matrix), expected, atol=1e-4)


@pytest.mark.parametrize(("sizes", "activation"), SHAPES)
def test_the_gradient_agrees_with_finite_differences(sizes, activation, monkeypatch):
    from floodbook.models import network_training as gradient

    monkeypatch.setattr(gradient, "PIECE_ROWS", 200)
    monkeypatch.setattr(gradient, "CACHED_VALUES", 1)
    random = np.random.default_rng(0)
    ensemble = Ensemble.start(sizes, activation, 3, random)
    matrix, labels = np.float32(random.normal(size=(450, sizes[0]))), random.integers(2, size=450)
    rows, members = gradient.Rows(matrix, labels, resampling.bootstrap(450, 3, random)), np.array([0, 2])

    def loss_at(parameters):
        z = plain_log_odds(replace(ensemble, parameters=parameters), matrix).T
        return np.average(np.logaddexp(0, z) - labels * z, axis=1, weights=rows.weights[members])

    start = ensemble.parameters[members].astype(float)
    loss, found = gradient.cross_entropy(ensemble, start, members, rows)
    expected = [(loss_at(start + step) - loss_at(start)) / 1e-6 for step in 1e-6 * np.eye(start.shape[1])]
    assert np.allclose(loss, loss_at(start), atol=1e-5)
    assert np.allclose(found, np.transpose(expected), atol=1e-4)


def test_scg_finds_the_minimum_that_scipy_finds():
    from scipy.optimize import minimize

    from floodbook.models.network_training import Rows, ScaledConjugateGradient, cross_entropy

    random = np.random.default_rng(0)
    matrix = np.float32(random.normal(size=(500, 3)))
    rows = Rows(matrix, random.logistic(size=500) < 3 * np.tanh(matrix @ [2, -1, 0]), np.ones((2, 500)))
    ensemble = Ensemble.start((3, 1, 1), "tanh", 2, random)
    solver, losses = ScaledConjugateGradient(ensemble, rows), []
    for _ in range(40):
        solver.advance(np.flatnonzero(~solver.settled()))
        losses.append(solver.loss.copy())
        if solver.settled().all():
            break

    def objective(parameters):
        return [part[0] for part in cross_entropy(ensemble, parameters[None], np.array([0]), rows)]

    assert (np.diff(losses, axis=0) <= 0).all()
    assert losses[-1] == pytest.approx(minimize(objective, ensemble.parameters[0], jac=True).fun, abs=1e-4)


@pytest.mark.parametrize("parameters", [{"members": 5}, NIGERIA], ids=["ontario", "nigeria"])
def test_networks_learn_what_a_line_cannot(make_samples, parameters):
    table, unseen = make_samples(800)[0], make_samples(1000, seed=1)[0]
    model = NetworkEnsemble(**parameters).fit(table, banded(table))
    assert roc_auc_score(banded(unseen), model.susceptibility(unseen)) > 0.97


def test_many_rows_are_reached_in_stages(make_samples):
    table = make_samples(41_000)[0]
    model = NetworkEnsemble(members=2, hidden=3, smote=False).fit(table[["slope"]], banded(table))
    assert model.history_["rows"].unique().tolist() == [4100, 32_800]
    assert (model.history_.groupby("member")["epoch"].diff().dropna() > 0).all()
    assert roc_auc_score(banded(table), model.susceptibility(table)) > 0.99


def test_training_stops_early_and_keeps_the_best_weights(fitted, make_samples):
    table, labels = make_samples(800)
    kept, held = resampling.split(labels, np.random.default_rng(0))
    share = 0.5 if fitted.counts_["synthetic"] else labels[kept].mean()
    z = plain_log_odds(fitted.ensemble_, fitted.encoder_.transform(table)[held]).T
    losses = (np.logaddexp(0, z) - labels[held] * z) @ resampling.matching_weights(labels[held], share)
    members = fitted.history_.groupby("member")
    assert losses == pytest.approx(members["validation_loss"].min().to_numpy(), abs=1e-4)
    assert members["epoch"].max().max() < 200


def test_the_score_is_the_median_and_the_spread_a_range_of_members(fitted, make_samples):
    table = make_samples(5000, seed=2)[0]
    chances = expit(plain_log_odds(fitted.ensemble_, fitted.encoder_.transform(table)))
    score, spread = fitted.predict_spread(table)
    assert np.allclose(score, np.median(chances, axis=1), atol=1e-5)
    assert np.allclose(spread, np.ptp(np.quantile(chances, [0.16, 0.84], axis=1), axis=0) / 2, atol=1e-5)


def test_the_seed_alone_settles_the_weights(fitted, make_samples):
    def fit(seed):
        return NetworkEnsemble(members=10, random_state=seed).fit(*make_samples(800)).ensemble_.parameters

    same = [np.array_equal(weights, fitted.ensemble_.parameters) for weights in thread_map(fit, [0, 0, 1])]
    assert same == [True, True, False]


def test_prediction_needs_no_tensorflow(fitted, background, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps((fitted, background)))
    script = "import pickle, sys; m, X = pickle.load(open('model', 'rb')); m.predict(X); "
    subprocess.run([sys.executable, "-c", script + "assert 'tensorflow' not in sys.modules"], cwd=tmp_path, check=True)


def test_importance_finds_the_planted_factors(fitted, make_samples):
    table = fitted.importance().set_index("input")
    assert table["share"].idxmax() == "hand" and table.loc["hand", "high"] < 0 < table.loc["soil: clay", "importance"]
    assert fitted.generalised_weights(make_samples(600)[0]).median().idxmin() == "hand"


def test_cnps_breaks_ties_by_absolute_values(make_samples):
    model = NetworkEnsemble()
    model.encoder_ = FactorEncoder().fit(make_samples(9)[0][["hand", "slope", "upslope_area"]])
    weights = np.array([[-1, 2, 9], [-4, 3, -9], [-2, 4, 9]])
    model.ensemble_ = Ensemble((3, 1, 1), "tanh", np.c_[weights, np.tile([0, 2, 0], (3, 1))])
    table = model.importance()
    assert table["input"].tolist() == ["slope", "hand", "upslope_area"]
    assert np.allclose(table[["importance", "consistency", "stability"]], [[6, 1, 0.5], [-4, 1, 0.25], [18, 2 / 3, 1]])


@pytest.mark.parametrize(("floods", "added"), [(40, 100), (180, 40), (200, 0), (3, 100), (1, 0), (390, 100)])
def test_smote_adds_a_quarter_short_of_parity_with_real_classes(make_samples, floods, added):
    table, labels = make_samples(400)[0], np.int8(np.arange(400) < floods)
    encoder = FactorEncoder("standard").fit(table)
    matrix, more = resampling.oversample(encoder.transform(table), labels, encoder, np.random.default_rng(0))
    assert np.sort(np.bincount(more)).tolist() == [min(floods, 400 - floods) + added, max(floods, 400 - floods)]
    assert np.isin(matrix[:, -4:], [0, 1]).all() and (matrix[:, -3:].sum(axis=1) == 1).all()


def test_validation_rows_are_set_aside_before_smote(make_samples, monkeypatch):
    table = make_samples(500)[0]
    labels, seen, oversample = np.int8(table["hand"] < 2), [], resampling.oversample
    monkeypatch.setattr(resampling, "oversample", lambda *given: seen.append(given[0]) or oversample(*given))
    model = NetworkEnsemble(members=2).fit(table, labels)
    _, held = resampling.split(labels, np.random.default_rng(0))
    assert model.counts_ == {"training": 500 - len(held), "synthetic": (500 - len(held)) // 4, "validation": len(held)}
    assert not {row.tobytes() for row in seen[0]} & {row.tobytes() for row in model.encoder_.transform(table)[held]}


@pytest.mark.parametrize(
    "parameters", [{"members": 0}, {"hidden": []}, {"solver": "sgd"}, {"learning_rate": -1}, {"hidden": [1000] * 2}]
)
def test_bad_parameters_are_named(make_samples, parameters):
    with pytest.raises(FloodbookError, match=next(iter(parameters))):
        NetworkEnsemble(**parameters).fit(*make_samples(50))


def test_an_input_never_seen_in_training_has_no_weight(make_samples):
    table, labels = make_samples(200)
    model = NetworkEnsemble(members=3).fit(table.assign(aspect=table["aspect"].abs()), labels)
    assert model.importance().iloc[-1][["input", "importance", "stability"]].tolist() == ["aspect_flat", 0, 0]


def test_a_factors_share_is_the_sum_of_its_inputs(fitted):
    inputs, shares = fitted.importance(), fitted.factor_shares().set_index("factor")
    assert set(shares.index) == set(fitted.factors_) and shares["share"].sum() == pytest.approx(1)
    soils = inputs[inputs["input"].str.startswith("soil: ")]
    assert shares.loc["soil"].tolist() == pytest.approx([soils["share"].sum(), len(soils)])
