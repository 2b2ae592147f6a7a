"""The demo's flood, shipped so that no run waits for it. Run this module to make it again."""

from pathlib import Path

import numpy as np

from floodbook.factors.landscape import Landscape
from floodbook.io.geotiff import NO_CLASS, write_raster
from floodbook.places import STUDIES
from floodbook.workflow.steps.inundation import simulated_record
from floodbook.workflow.study.loading import load_study

# A cloudburst of the stations' rainfall on wet soil. Without channels, the flood follows every valley unbroken.
STORM = {
    "rain_mm": "rainfall",
    "rain_hours": 2,
    "hours": 4,
    "soil": {"saturation": 0.9},
    "channels": False,
    "flooded_m": 0.25,
}


def write_flood(path: Path) -> None:
    """Simulate the storm on the demo's ground, and write 1 where it floods and 0 where it does not."""
    landscape = Landscape(load_study(STUDIES / "demo", overrides={"inundation": STORM}))
    labels = simulated_record(landscape).labels
    write_raster(path, np.where(labels < 0, NO_CLASS, labels.astype(np.uint8)), landscape.grid)


if __name__ == "__main__":
    write_flood(STUDIES / "demo" / "flood.tif")
