"""Opening every input of a study, to list all its problems at once."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from floodbook.catalogue import FACTORS
from floodbook.factors.landscape import Landscape
from floodbook.factors.relief import RELIEF, valley_cells
from floodbook.factors.streams import distance_to_source
from floodbook.grid import Grid
from floodbook.io.coordinates import crs_name
from floodbook.io.dem import analysis_grid, pixel_metres, read_dem
from floodbook.io.files import file_name, form_of
from floodbook.io.inventory import Record, read_inventory
from floodbook.io.layers import open_layer, open_population
from floodbook.io.rasters import Raster
from floodbook.io.sources import Inventory, Layer, Source, Stations
from floodbook.io.tables import read_daily, read_sites, read_stations, read_table
from floodbook.io.units import factor_quantity
from floodbook.io.vectors import burn, read_area, read_cover, read_features, read_water
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, collected, note
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import choose_factors, storms
from floodbook.workflow.study.schema import CLASS_SETTINGS

MOST_CELLS = 5_000_000
"""Coverage on a larger grid is estimated from evenly spaced cells."""
COLUMNS = ["setting", "file", "form", "crs", "cell size", "coverage", "contents"]


@dataclass
class Findings:
    """What `check_study` found."""

    layers: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row of text for each input, under COLUMNS. Coverage is the share of the study area that it has values for."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    grid: Grid | None = None
    ground: "Ground | None" = None
    records: dict[str, Record] = field(default_factory=dict)
    """Each inventory that could be read, by its setting."""


@dataclass
class Ground:
    """The study area, on a grid that takes every `step`th cell of the analysis grid."""

    grid: Grid
    step: int
    coarse: Grid
    valid: np.ndarray


def check_study(study: Study) -> Findings:
    """Open every input as a run would, and gather the refusals and notes."""
    findings, rows = Findings(), []
    with collected() as notes:
        ground = findings.ground = _find_ground(study, findings)
        for setting, source in study.sources().items():
            row = dict.fromkeys(COLUMNS, "") | {"setting": setting, "file": file_name(source)}
            with _gathering(findings, setting):
                row |= _describe(source)
                if ground and isinstance(source, Inventory):
                    findings.records[setting] = _read_record(source, study, ground)
                    row |= _describe_record(findings.records[setting])
                elif ground:
                    row |= _examine(setting, source, study, ground)
            rows.append(row)
    findings.layers = pd.DataFrame(rows)
    findings.notes = list(dict.fromkeys(notes))
    return findings


@contextmanager
def _gathering(findings: Findings, setting: str) -> Iterator[None]:
    try:
        yield
    except FloodbookError as error:
        if not any(problem.endswith(str(error)) for problem in findings.problems):
            findings.problems.append(f"{setting}: {error}")


def _find_ground(study: Study, findings: Findings) -> Ground | None:
    with _gathering(findings, "dem"):
        findings.grid = analysis_grid(study)
    if (grid := findings.grid) is None:
        return None
    step = math.ceil(math.sqrt(grid.height * grid.width / MOST_CELLS))
    coarse = grid.coarser(step)
    valid = np.ones(coarse.shape, bool)
    with _gathering(findings, "dem"):
        valid = ~np.isnan(read_dem(study, coarse, rough=True))
    with _gathering(findings, "area"):
        if study.area and (area := read_area(study, coarse)) is not None:
            if not (valid & area).any():
                raise FloodbookError(f"The DEM has no heights inside {file_name(study.area)}. Check both files.")
            valid &= area
    return Ground(grid, step, coarse, valid)


def _describe(source: Source) -> dict[str, str]:
    """What a file says of itself."""
    form = form_of(source)
    if form == "raster":
        raster = Raster(source)
        size = " × ".join(
            dict.fromkeys(f"{side:,.3g}" if side < 999 else f"{side:,.0f}" for side in pixel_metres(raster))
        )
        contents = f"{raster.height:,} × {raster.width:,} pixels"
        return {"form": form, "crs": crs_name(raster.crs), "cell size": f"{size} m", "contents": contents}
    if form == "table":
        return {"form": form, "crs": source.crs or "", "contents": f"{len(read_table(source)):,} rows"}
    features = read_features(source)
    return {"form": form, "crs": crs_name(features.crs), "contents": f"{len(features):,} features"}


def _examine(setting: str, source: Source, study: Study, ground: Ground) -> dict[str, str]:
    """Read a file for the part that it plays."""
    grid, form = ground.coarse, form_of(source)
    if isinstance(source, Stations):
        return {"contents": f"{len(read_stations(source, grid, storms(study))):,} stations"}
    if isinstance(source, Layer):
        name = setting.removeprefix("layers.")
        storm, classes = name in storms(study), setting in (*CLASS_SETTINGS, "exposure.districts")
        kind = "continuous" if storm else source.kind or ("class" if classes else None)
        layer = open_layer(source, grid, kind, factor_quantity(name, storm), ground.valid)
        return _coverage(source, ~np.isnan(layer.read(grid.whole)), ground)
    if setting == "stations.daily" and study.stations:
        read_daily(study.stations)
    elif setting == "exposure.points":
        read_sites(source, grid)
    elif setting.endswith((".mapped", ".holdout")):
        cells = read_cover(source, grid) if setting.endswith(".mapped") else burn(source, grid)
        return {"coverage": f"{cells[ground.valid].mean():.1%}"}
    elif setting in ("rivers", "water", "roads", "railways"):
        if not burn(source, grid).any():
            note(f"Nothing in {file_name(source)} lies on the DEM itself.")
    elif form == "raster" and setting != "area":
        raster = open_population(source, grid) if setting == "exposure.population" else Raster(source)
        return _coverage(source, Warped(raster, grid, "nearest").read_all(bool, np.isfinite), ground)
    return {}


def _coverage(source: Source, covered: np.ndarray, ground: Ground) -> dict[str, str]:
    share = covered[ground.valid].mean()
    if not share:
        raise FloodbookError(f"{file_name(source)} has no values in the study area. Check its `crs` and `nodata`.")
    if share < 0.999:
        note(f"{file_name(source)} has no values for {1 - share:.1%} of the study area.")
    return {"coverage": f"{share:.1%}"}


def _read_record(inventory: Inventory, study: Study, ground: Ground) -> Record:
    water, (height, width) = None, ground.grid.shape
    with suppress(FloodbookError):  # reported under its own setting
        water = read_water(study, ground.grid)
    valid = ground.valid.repeat(ground.step, axis=0).repeat(ground.step, axis=1)[:height, :width]
    return read_inventory(inventory, ground.grid, valid, water)


def _describe_record(record: Record) -> dict[str, str]:
    counts = ", ".join(f"{count:,} {name}" for name, count in record.counts.items() if count)
    known = np.count_nonzero(record.labels >= 0)
    coverage = f"{known / (known + record.counts['unknown cells']):.1%}" if record.kind != "points" else ""
    return {"coverage": coverage, "contents": f"{record.kind}: {counts}"}


def factor_problems(study: Study, grid: Grid, helpers: Collection[str] = ()) -> list[str]:
    """Every refusal that the study's factors and `helpers` would meet, on the analysis grid or a coarser copy of it."""
    problems: dict[str, None] = {}

    def passes(check: Callable[[], object]) -> bool:
        try:
            check()
        except FloodbookError as error:
            problems[str(error)] = None
            return False
        return True

    whole = analysis_grid(study)
    if study.outlet and grid != whole:  # a coarser grid moves its streams, and has fewer cells in them
        outlet = study.outlet.model_copy(update={"snap_m": study.outlet.snap_m + 10 * grid.cell_size})
        study = study.model_copy(update={"outlet": outlet})
    landscape, names = Landscape(study, grid), list[str]()
    passes(lambda: names.extend(choose_factors(study)))
    if not passes(lambda: landscape.valid):
        landscape.valid = np.ones(grid.shape, bool)
    checks: list[Callable[[], object]] = [
        partial(landscape.describe, name) for name in (*CLASS_SETTINGS, *study.layers) if _is_given(study, name)
    ]
    checks += [partial(_need_values, landscape, name) for name in names if name not in FACTORS or FACTORS[name].needs]
    if set(RELIEF) & {*names, *helpers}:
        checks.append(partial(valley_cells, whole, study.grid.valley_cells))
    if study.stations:
        checks.append(lambda: landscape.weather)
    if study.curve_numbers and study.land_cover:
        checks.append(partial(landscape.reader, "curve_number"))
    if study.precomputed.upslope_area:
        checks.append(partial(_need_values, landscape, "upslope_area"))
    if study.precomputed.hand:
        checks.append(partial(_need_values, landscape, "hand"))
    if study.rivers and "distance_to_river" in {*names, *helpers}:
        checks.append(partial(distance_to_source, study.rivers, grid))
    for check in checks:
        passes(check)
    return list(problems)


def _is_given(study: Study, name: str) -> bool:
    return name in study.layers or getattr(study, name) is not None


def _need_values(landscape: Landscape, name: str) -> None:
    if not any(np.isfinite(landscape.read(name, window)).any() for window in landscape.grid.blocks()):
        raise FloodbookError(f"{name} has no value in the study area. Check its file's `crs` and `nodata`.")
