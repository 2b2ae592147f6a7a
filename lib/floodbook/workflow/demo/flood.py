

from floodbook.io.geotiff import write_rasters
from floodbook.mapping import mask_map
from floodbook.places import STUDIES
from floodbook.workflow.steps.inundation import simulated_inventory

    """Simulate the storm on the demo's land, and write 1 where it floods and 0 where it does not."""
    flood = simulated_inventory(load_study(STUDIES / "demo", overrides={"inundation": STORM}))
    write_rasters({path: mask_map(flood)})



