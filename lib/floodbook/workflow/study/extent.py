"""The grid that a study is mapped on, from the headers of its files."""

from contextlib import suppress

from floodbook.grid import Grid
from floodbook.io.dem import analysis_grid
from floodbook.io.footprints import common_grid
from floodbook.io.sources import Layer
from floodbook.land_cover import RATED, SHARES
from floodbook.messages import FloodbookError, collected
from floodbook.workflow.study.plan import layer_files, needed_factors
from floodbook.workflow.study.schema import Study


def study_grid(study: Study) -> Grid:
    """The analysis grid: the DEM's, or else that of the layers."""
    if study.dem:
        return analysis_grid(study.dem, study.grid.cell_size, study.grid.crs)
    return common_grid(bounding_layers(study).values(), study.grid.cell_size, study.grid.crs)


def bounding_layers(study: Study) -> dict[str, Layer]:
    """The layers that give a study with no DEM its grid and its area."""
    names = []
    with suppress(FloodbookError), collected(any_thread=False):  # whoever lists the factors says all this
        names = needed_factors(study)
    names, files = (
        [*names, *["land_cover"] * bool({*SHARES, *RATED} & set(names) - set(study.layers))],
        layer_files(study),
    )
    return {name: file for name, file in files.items() if name in names} or files
