import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import Factor, described

KINDS = {"soil": "class", "rock": "class", "aspect": "circular"}


@pytest.fixture
def planted():
    """Floods that follow `a`, `b` and `soil`, among noise."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(800, 7)), columns=["a", "b", *(f"noise_{n}" for n in range(5))])
    X["soil"], X["aspect"] = random.choice([11, 21, 42, 90], 800), random.uniform(0, 360, 800)
    y = 1.5 * X["a"] + X["b"] + 2 * X["soil"].isin([11, 42]) + random.normal(0, 0.3, 800) > 1
    return described(
        X.astype(np.float32), {name: Factor(name, name, kind=kind) for name, kind in KINDS.items()}
    ), y.to_numpy(int)
