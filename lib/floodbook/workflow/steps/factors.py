"""The factor rasters and maps of a run folder."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.factors.landscape import Landscape, groups
from floodbook.io.geotiff import raster_grid, read_overview
from floodbook.io.stack import Stack
from floodbook.mapping import write_blocks
from floodbook.messages import FloodbookError, note
from floodbook.plot.maps import Basemap
from floodbook.workflow.runs.job import folder_name
from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.step import Step

SHEET_SIDE = 500  # cells across one panel of a sheet of maps
PAGE_SIDE = 1400  # and across a map that fills the page


def raster_path(folder: Path, name: str, kind: str = "maps") -> Path:
    """Where a map or a factor lies in a run folder."""
    return folder / kind / f"{folder_name(name)}.tif"


@contextmanager
def new_rasters(step: Step, names: Iterable[str], kind: str = "maps") -> Iterator[dict[str, Path]]:
    """Yield paths to write these rasters to. They take their places in the run folder if the block succeeds."""
    with ExitStack() as outputs:
        yield {name: outputs.enter_context(step.output(raster_path(Path(), name, kind).as_posix())) for name in names}


def write_factors(landscape: Landscape, paths: Mapping[str, Path]) -> Stack:
    """Write factors block by block, a few at a time so that few whole grids are in memory at once."""
    covered: list[tuple[str, int]] = []

    def read(names: list[str], window: Window) -> dict[str, np.ndarray]:
        layers = {name: landscape.read(name, window) for name in names}
        covered.extend([(name, int(np.isfinite(values).sum())) for name, values in layers.items()])
        return layers

    for group in groups(paths):
        landscape.prepare(group)
        write_blocks(landscape.grid, partial(read, group), {name: paths[name] for name in group}, local=True)
        landscape.release()
    gaps = 1 - pd.DataFrame(covered).groupby(0, sort=False)[1].sum() / np.count_nonzero(landscape.valid)
    if empty := list(gaps.index[gaps == 1]):
        raise FloodbookError(f"{', '.join(empty)} has no value in the study area. Check its file's `crs` and `nodata`.")
    if partly := [f"{name} ({100 * gap:.2g}%)" for name, gap in gaps.items() if gap]:
        note(f"These factors have no value in part of the area, where models take a typical one: {', '.join(partly)}.")
    return Stack(landscape.grid, {name: landscape.describe(name) for name in paths}, dict(paths))


def save_factors(step: Step, landscape: Landscape, names: list[str], helpers: Iterable[str] = ()) -> Stack:
    """Save the study's factors, and any `helpers` that only some models need, as `factors/<name>.tif`."""
    with new_rasters(step, dict.fromkeys([*names, *helpers, "elevation"]), "factors") as paths:
        written = write_factors(landscape, paths)
    cells = int(np.count_nonzero(landscape.valid))
    step.save_facts(factors=[asdict(factor) for factor in written.factors.values()], predictors=names)
    step.save_facts(grid=str(landscape.grid), area_cells=cells, area_km2=cells * landscape.grid.cell_km2)
    return open_stack(step.run)


def open_stack(run: Run) -> Stack:
    """The factors that notebook 01 saved."""
    factors = {}
    for fields in run.facts["factors"]:
        coded = {key: {int(code): value for code, value in fields[key].items()} for key in ("labels", "scores")}
        factors[fields["name"]] = Factor(**fields | coded | {"needs": tuple(fields["needs"])})
    paths = {name: raster_path(run.folder, name, "factors") for name in factors}
    return Stack(raster_grid(paths["elevation"]), factors, paths)


def basemap_of(stack: Stack, side: int = SHEET_SIDE) -> Basemap:
    """The hillshade that overviews of this `side` are drawn on."""
    return Basemap(stack.grid, stack.overview("elevation", side))


def open_map(run: Run, name: str, side: int = SHEET_SIDE) -> np.ndarray:
    """An overview of `maps/<name>.tif`."""
    return read_overview(raster_path(run.folder, name), side)


def factor_table(stack: Stack, overviews: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each factor's description, with the spread of its values and the share of the area that has one."""
    inside, rows = ~np.isnan(stack.overview("elevation", SHEET_SIDE)), []
    for name, overview in overviews.items():
        factor, values = stack.factors[name], pd.Series(overview[inside], dtype=float)
        spread = values.quantile([0.01, 0.5, 0.99]) if factor.kind == "continuous" else [np.nan] * 3
        prone = factor.direction or ("by class" if factor.scores else "")
        rows.append((name, factor.unit, factor.kind, prone, *spread, values.notna().mean(), factor.simulated))
    columns = ["factor", "unit", "kind", "flood_prone", "percentile_1", "median", "percentile_99", "cover", "simulated"]
    return pd.DataFrame(rows, columns=columns)
