"""Susceptibility maps against flood depths, simulated here or by the user's own hydraulic model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from floodbook.confusion import Confusion
from floodbook.factors.landscape import Landscape
from floodbook.inundation.depths import read_depths
from floodbook.inundation.problem import Simulation
from floodbook.io.geotiff import NO_CLASS, read_raster
from floodbook.io.masks import without_water
from floodbook.io.sources import Inventory
from floodbook.mapping import CLASS_NAMES
from floodbook.messages import note
from floodbook.workflow.steps.inundation import is_fitted_to_inventory, settings_of
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import Inundation

OUTCOMES = {0: ("both dry", "#f0f0f0"), 1: ("false alarm", "#E69F00"), 2: ("miss", "#CC79A7"), 3: ("hit", "#0072B2")}


def depth_bounds(settings: Inundation) -> np.ndarray:
    """The four depths in metres that part five classes: the least that is a flood, then the next of 0.5, 1, 2, 4..."""
    ladder = 0.5 * 2.0 ** np.arange(64)
    return np.append(settings.flooded_m, ladder[ladder > settings.flooded_m][:3])


@dataclass(frozen=True, eq=False)
class Reference:
    """A flood's depths, against which maps are compared on the cells that both cover."""

    name: str
    """What the depths are, in a sentence."""
    depth: np.ndarray
    """Metres on the analysis grid; NaN where nothing is compared."""
    bounds: np.ndarray
    caveat: str
    """What agreement does and does not show. Every caption of a comparison should carry it."""

    @cached_property
    def classes(self) -> np.ndarray:
        """1 where dry, and 2 to 5 by depth."""
        codes = 1 + np.digitize(self.depth, self.bounds, right=True)
        return np.where(np.isnan(self.depth), NO_CLASS, codes).astype(np.uint8)

    def outcomes(self, scores: Path, cutoff: float) -> np.ndarray:
        """Each cell's code in `OUTCOMES`, for a map that calls a flood where its score reaches the cut-off."""
        values = read_raster(scores)
        codes = np.uint8(2) * (self.classes > 1) + (values >= cutoff)
        return np.where(np.isnan(values) | (self.classes == NO_CLASS), np.uint8(NO_CLASS), codes)

    def agreement(self, maps: Mapping[str, Path], cutoffs: Mapping[str, float]) -> pd.DataFrame:
        """Each map's CSI, hit rate, false-alarm ratio, bias and counts."""
        rows = []
        for name, path in maps.items():
            dry, false_alarms, misses, hits = np.bincount(self.outcomes(path, cutoffs[name]).ravel(), minlength=4)[:4]
            counts = Confusion(hits, false_alarms, misses, dry)
            scores = {key: float(getattr(counts, key)) for key in ("csi", "hit_rate", "false_alarm_ratio", "bias")}
            rows.append({"model": name, "cutoff": cutoffs[name], **scores, **vars(counts)})
        return pd.DataFrame(rows)

    def class_areas(self, class_maps: Mapping[str, Path], cell_km2: float) -> pd.DataFrame:
        """The area in each class of each map, and last, as `flood_depth`, in each class of depth."""
        compared = self.classes != NO_CLASS
        counts = {name: np.bincount(read_raster(path)[compared], minlength=6) for name, path in class_maps.items()}
        counts["flood_depth"] = np.bincount(self.classes[compared], minlength=6)
        rows = [
            (name, code, label, own[code] * cell_km2, own[code] / own.sum())
            for name, own in counts.items()
            for code, label in CLASS_NAMES.items()
        ]
        return pd.DataFrame(rows, columns=["model", "class", "name", "area_km2", "share"])


def reference_flood(landscape: Landscape, simulation: Simulation) -> Reference:
    """The study's own `inundation.depth` if it has one, else the simulation's peak; without permanent water."""
    settings, land = settings_of(landscape.study), without_water(landscape.study, landscape.grid, landscape.valid)
    if settings.depth:
        name, depth = "the given depth raster", read_depths(settings.depth, landscape.study.dem, landscape.grid, land)
        if (beyond := np.isnan(depth[land]).mean()) > 0.01:
            note(f"`inundation.depth` does not cover {beyond:.0%} of the area, which is left out of the comparison.")
    else:
        name, depth = "the simulated depth", np.where(land, simulation.peak_depth, np.nan)
    caveat = "Agreement between two models shows that they are consistent, not that either is right."
    if reason := shared_origin(landscape.study):
        caveat = f"This agreement is not validation: {reason}."
        note(f"The maps' agreement with the flood depths is not validation: {reason}.")
    return Reference(name, depth, depth_bounds(settings), caveat)


def shared_origin(study: Study) -> str:
    """Why the maps and the depths are not independent, or "" if they are."""
    own, inventory = settings_of(study).depth, study.inventory
    if isinstance(inventory, Inventory) and own and own.path == inventory.path:
        return "the models were trained on the same raster"
    if isinstance(inventory, Inventory) and inventory.simulated:
        return "the models were trained on a simulated flood"
    if own:
        return ""
    if inventory == "simulation":
        return "the models were trained on this same simulation"
    if "simulated_depth" in (study.factors or study.default_factors):
        return "the simulated depth is one of the models' factors"
    return "the simulation was calibrated on the flood that the models were trained on" * is_fitted_to_inventory(study)
