"""The model for an area with no record of floods. Its numbers were fitted elsewhere, and are in `no_record.yml`."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit
from sklearn.utils import Tags

from floodbook.models import NO_RECORD_FACTORS
from floodbook.models.base import Classifier, ModelError, Seed

FILE = Path(__file__).with_suffix(".yml")
SHIPPED = yaml.safe_load(FILE.read_text("utf-8"))


class NoRecord(Classifier):
    """Flood susceptibility from a DEM alone, by a model that was fitted to floods in other areas.

    It learns nothing from the rows or labels that it is given, so nothing local has checked its map.

    Parameters
    ----------
    random_state : int, optional
        Has no effect on the scores.

    Attributes
    ----------
    cutoff_ : float
        The score from which a cell counts as flooded. It is the same in every area.
    scores_elsewhere : dict
        What the model scored in the benchmark's areas, each left out of its fitting in turn.

    Examples
    --------
    >>> import floodbook as fb
    >>> model = fb.NoRecord()
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> factors = fb.terrain_factors(dem, model.own_factors)
    >>> scores = fb.predict_map(model.fit(factors.to_dataframe()[list(factors)]), factors)
    >>> bool(0 < (scores >= model.cutoff_).mean() < 0.5)
    True
    """

    scores_elsewhere: ClassVar[dict[str, float]] = SHIPPED["scores_elsewhere"]

    def __init__(self, random_state: Seed = None) -> None:
        self.random_state = random_state

    @property
    def own_factors(self) -> tuple[str, ...]:
        """The factors that it reads."""
        return NO_RECORD_FACTORS

    @property
    def uses_labels(self) -> bool:
        """Never."""
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _labels(self, y: object) -> None:
        self.classes_ = np.array([0, 1])

    def _fit(self, table: pd.DataFrame, flooded: None) -> None:
        if missing := [name for name in NO_RECORD_FACTORS if name not in self.factors_]:
            raise ModelError(
                f"NoRecord needs factors that the table lacks: {', '.join(missing)}. Make them with "
                "fb.terrain_factors(dem, fb.NoRecord().own_factors)."
            )
        self.factors_, self.cutoff_ = list(NO_RECORD_FACTORS), float(SHIPPED["cutoff"])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        numbers = SHIPPED["numbers"]
        heights = np.nan_to_num(table["river_height"].to_numpy(np.float64), nan=numbers["rise_m"])
        return expit(numbers["steepness"] * (np.arcsinh(numbers["rise_m"]) - np.arcsinh(heights)))
