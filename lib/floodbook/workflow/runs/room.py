"""Whether the disk can hold a study, known before any work is done."""

import math
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from floodbook.grid import fitting_cell_size, square_cells
from floodbook.messages import FloodbookError, collected
from floodbook.workflow.runs import steps
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import baselines, needed_factors

BYTES_PER_RASTER = 1.0
"""For each cell of land. Measured on rough terrain, which takes the most."""
SCRATCH_BYTES = {"01": (18, 125), "08": (12, 90), "12": (12, 90)}
"""For each cell of the grid, and for each square of the valley's surfaces, while a step runs."""


def disk_needed(study: Study, numbers: Collection[str], land: float, cells: float, cell_size: float) -> float:
    """About how many bytes these steps need at once, on a grid of which the share `land` is mapped."""
    square = (study.grid.valley_cells or square_cells(cell_size)) ** 2
    models = {number: steps.models_of(number, study) for number in steps.MODEL_STEPS}
    rasters: dict[str, float] = {number: len(names) + 4 * ("ebf" in names) for number, names in models.items()}
    rasters |= {"01": len(needed_factors(study)), "12": 1}
    rasters["08"] = 6 + 1.2 * len(baselines(study)) + 0.2 * sum(map(len, models.values()))
    held, most = 0.0, 0.0
    for number in sorted(numbers):
        held += BYTES_PER_RASTER * land * rasters.get(number, 0)
        per_cell, per_square = SCRATCH_BYTES.get(number, (0, 0)) if study.dem else (0, 0)
        most = max(most, held + per_cell + per_square / square)
    return cells * most


def require_room(study: Study, numbers: Collection[str], folder: Path, facts: dict[str, Any], begun: int = 0) -> None:
    """Refuse steps whose rasters the folder's disk cannot hold, beside the bytes that a stopped run has `begun`."""
    free = shutil.disk_usage(folder).free + begun
    cells, land, needed = facts.get("area_cells", 0), 1.0, 0.0
    metres = 1000 * math.sqrt(facts["area_km2"] / cells) if cells else 1
    with suppress(FloodbookError), collected(any_thread=False):  # notebook 01 says what is wrong with the files
        if "01" in numbers:
            from floodbook.io.dem import land_share
            from floodbook.workflow.study.extent import study_grid

            grid = study_grid(study)
            cells, metres = grid.height * grid.width, grid.cell_size
            if study.dem and disk_needed(study, numbers, land, cells, metres) > free:
                land = land_share(study.dem, grid, study.area)
        need = partial(disk_needed, study, numbers, land)
        needed = need(cells, metres) if cells else 0
    if needed > free:
        raise FloodbookError(
            f"The study needs about {needed / 1e9:.3g} GB more for its {cells:,} cells, and the disk of {folder} has "
            f"{free / 1e9:.3g} GB free. Free some space, give --runs a folder on a larger disk, list fewer `models`, "
            f"or set `grid.cell_size` to {fitting_cell_size(need, cells, metres, free)} or more."
        )
