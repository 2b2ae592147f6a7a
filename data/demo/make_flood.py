"""The demo's flood, shipped so that no run waits for it. Run this script to make it again."""

from pathlib import Path

from floodbook.io.geotiff import write_rasters
from floodbook.mapping import mask_map
from floodbook.places import STUDIES
from floodbook.workflow.steps.inundation import simulated_inventory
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
    """Simulate the storm on the demo's land, and write 1 where it floods and 0 where it does not."""
    flood = simulated_inventory(load_study(STUDIES / "demo", overrides={"inundation": STORM}))
    write_rasters({path: mask_map(flood)})


if __name__ == "__main__":
    write_flood(STUDIES / "demo" / "flood.tif")
