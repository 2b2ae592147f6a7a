import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import Factor, described

FACTORS = [
    Factor("hand", "HAND", "m", direction="falling"),
    Factor("slope", "Slope", "°", direction="falling"),
    Factor("upslope_area", "Upslope area", "km²", direction="rising", logarithmic=True),
    Factor("aspect", "Aspect", "°", kind="circular"),
    Factor("soil", "Soil", kind="class", labels={10: "sand", 20: "clay", 30: "loam"}, scores={10: 1, 20: 3, 30: 2}),
]


def simulate(rows, seed=0):
    """Simulated factors and labels: low, gentle land floods, and clay, whose code is the middle one, most."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "hand": random.gamma(2, 4, rows),
            "slope": random.gamma(2, 3, rows),
            "upslope_area": random.lognormal(-4, 3, rows),
            "aspect": np.where(random.random(rows) < 0.1, -1, random.uniform(0, 360, rows)),
            "soil": random.choice([10, 20, 30], rows, p=[0.45, 0.35, 0.2]),
        },
        dtype=np.float32,
    )
    table["x"], table["y"] = random.uniform(0, 10_000, (2, rows))
    log_odds = 4.5 - 0.6 * table["hand"] - 0.2 * table["slope"] + 2.5 * (table["soil"] == 20)
    return described(table, {factor.name: factor for factor in FACTORS}), (
        random.logistic(size=rows) < log_odds
    ).to_numpy(np.int8)


@pytest.fixture(scope="session")
def make_samples():
    """`make_samples(rows, seed)` gives a table and its labels, about half of them flooded."""
    return simulate


@pytest.fixture(scope="session")
def background():
    area = simulate(3000, seed=99)[0]
    area.attrs["area_cells"] = 100_000
    return area
