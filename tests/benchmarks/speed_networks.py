"""Fifty networks, trained and mapped together, against scikit-learn's one at a time.

Only a few of the peer's networks are timed, and their time is scaled to fifty. The factors come from a real DEM; the
flood, which covers about a tenth of it, is simulated.
"""

import numpy as np
import pandas as pd
from harness import Comparison, real_dem, timed
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from floodbook.models.networks import NetworkEnsemble
from floodbook.parallel import thread_map

MEMBERS, PEERS, TEST_ROWS, BLOCK = 50, 3, 100_000, 262_144


def compare(size):
    rows, cells = (50_000, 1_000_000) if size == "small" else (500_000, 6_000_000)
    table, flooded = simulated_flood(rows + TEST_ROWS)
    NetworkEnsemble(members=2).fit(table[:500], flooded[:500]).predict_proba(table[:500])
    seconds, model = timed(lambda: NetworkEnsemble(members=MEMBERS, smote=False).fit(table[:rows], flooded[:rows]))
    matrix = model.encoder_.transform(table)
    peer_seconds, peers = timed(lambda: [_peer(matrix[:rows], flooded[:rows], seed) for seed in range(PEERS)])
    auc = roc_auc_score(flooded[rows:], model.susceptibility(table[rows:]))
    peer_auc = roc_auc_score(flooded[rows:], _median(peers, matrix[rows:]))

    blocks = [table[:BLOCK]] * round(cells / min(BLOCK, len(table)))
    map_seconds, _ = timed(lambda: list(thread_map(model.predict_proba, blocks)))
    peer_map_seconds, _ = timed(lambda: _median(peers, matrix[:BLOCK]), repeats=2)
    peer, scale = f"scikit-learn, scaled from {PEERS} networks", MEMBERS / PEERS
    agreement = f"held-out AUC {auc:.4f} against {peer_auc:.4f}", bool(auc > peer_auc - 0.001)
    mapped = f"{len(blocks) * len(blocks[0]):,} cells"
    return [
        Comparison("Training 50 networks", f"{rows:,} rows", peer, peer_seconds * scale, seconds, 4, *agreement),
        Comparison(
            "Mapping with 50 networks", mapped, peer, peer_map_seconds * scale * len(blocks), map_seconds, 4, *agreement
        ),
    ]


def simulated_flood(rows):
    heights, random = real_dem(1.01 * rows), np.random.default_rng(0)
    factors = {
        "elevation": heights,
        "slope": np.hypot(*np.gradient(heights, 30)),
        "near_height": heights - ndimage.minimum_filter(heights, 9),
        "far_height": heights - ndimage.minimum_filter(heights, 65),
        "near_position": heights - ndimage.uniform_filter(heights, 5),
        "far_position": heights - ndimage.uniform_filter(heights, 33),
    }
    table = pd.DataFrame({name: values.ravel() for name, values in factors.items()}).sample(rows, random_state=0)
    wetness = -2 * np.log1p(table["far_height"]) - np.sqrt(table["near_height"]) * (1 + 5 * table["slope"])
    wetness += np.sin(table["elevation"] / 40) + random.logistic(size=rows)
    return table.reset_index(drop=True), (wetness > wetness.quantile(0.9)).to_numpy(np.int8)


def _peer(matrix, flooded, seed):
    drawn = np.random.default_rng(seed).integers(len(flooded), size=len(flooded))
    network = MLPClassifier((10,), "tanh", early_stopping=True, validation_fraction=0.2, n_iter_no_change=6)
    return network.set_params(random_state=seed).fit(matrix[drawn], flooded[drawn])


def _median(networks, matrix):
    return np.median([network.predict_proba(matrix)[:, 1] for network in networks], axis=0)
