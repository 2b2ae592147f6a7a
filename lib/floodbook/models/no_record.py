"""The model for an area with no record of floods. Its numbers were fitted elsewhere, and are in `no_record.yml`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit
from sklearn.utils import Tags

from floodbook.catalogue import INLAND_M, USUAL_WIDTH_M
from floodbook.models import NO_RECORD_FACTORS
from floodbook.models.base import Classifier, ModelError, Seed

Numbers = Mapping[str, float]

FILE = Path(__file__).with_suffix(".yml")
SHIPPED = yaml.safe_load(FILE.read_text("utf-8"))
GAPS = dict.fromkeys(NO_RECORD_FACTORS, np.inf) | {
    "river_height": 10.0,
    "tributary_distance": 0.0,
    "valley_depth": 10.0,
    "channel_width": USUAL_WIDTH_M,
}
"""What stands for a missing value: a usual river well below the cell, and no other water."""
PERCHED_METRES = 3
"""How far a main river may run above the brooks around it. Land whose brooks lie lower still is in another valley."""
BANK_METRES = 100
"""A flood loses height as it leaves its channel, by a power of the distance once that is well over this."""


class NoRecord(Classifier):
    """Flood susceptibility from a DEM alone, by a model that was fitted to floods in other areas.

    It estimates how high each main river rises from the depth of its valley and the width of its channel, and adds
    the sea and lesser streams. A score is a rough probability of lying under a large flood of no stated return period.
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
        if not can_score(table):
            raise ModelError(
                "NoRecord needs its factors in metres, but `valley_depth` is 0 or less. Do not scale them."
            )
        self.factors_, self.cutoff_ = list(NO_RECORD_FACTORS), float(SHIPPED["cutoff"])

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return flood_chance(table, SHIPPED["numbers"])


def can_score(table: pd.DataFrame) -> bool:
    """Whether a table has the model's factors, and in metres: a scaler leaves some `valley_depth` at 0 or less."""
    return set(NO_RECORD_FACTORS) <= set(table) and not (table["valley_depth"] <= 0).any()


def river_rise(valley_depth: np.ndarray, channel_width: np.ndarray | float, numbers: Numbers) -> np.ndarray:
    """How many metres a river rises in a large flood.

    It fills a share of a shallow valley, and nears a limit in a gorge. A wider river rises further.
    """
    filled = numbers["gorge_rise_m"] * valley_depth / (valley_depth + numbers["half_depth_m"])
    size = channel_width / USUAL_WIDTH_M
    return filled * size ** np.where(size < 1, numbers["narrow_exponent"], numbers["width_exponent"])


def flood_chance(factors: pd.DataFrame, numbers: Numbers) -> np.ndarray:
    """For each row, the greatest of the chances that the main river, the sea, a stream or a brook reaches it."""
    columns = {name: factors[name].to_numpy(np.float64) for name in NO_RECORD_FACTORS}
    values = {name: np.where(np.isfinite(column), column, GAPS[name]) for name, column in columns.items()}

    def reached(height: np.ndarray, rise: np.ndarray | float) -> np.ndarray:
        """A logistic curve of the rise's ratio to the height, or of their difference where both are small."""
        scale = numbers["linear_within_m"]
        return expit(numbers["steepness"] * (np.arcsinh(rise / scale) - np.arcsinh(height / scale)))

    sea = np.where(values["sea_height"] < INLAND_M, values["sea_height"], np.inf)
    depth, width = np.maximum(values["valley_depth"], 0), np.maximum(values["channel_width"], 0)
    kept = (1 + np.maximum(values["tributary_distance"], 0) / BANK_METRES) ** -numbers["fall_exponent"]
    local = np.nan_to_num(values["brook_height"], posinf=-np.inf) - PERCHED_METRES
    river = np.maximum(values["river_height"], local)
    water = np.minimum(river, sea)  # a bed may lie under the sea, but no river's surface does
    chances = [reached(water, kept * river_rise(depth, width, numbers)), reached(sea, numbers["sea_rise_m"])]
    for kind in "stream", "brook":
        rise = river_rise(depth, numbers[f"{kind}_width_m"], numbers)
        chances.append(numbers["local_chance"] * reached(values[f"{kind}_height"], rise))
    return np.max(chances, axis=0)
