"""Opening every input of a study with the run's own code, to list all its problems at once."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS
from floodbook.grid import Grid, load, overview
from floodbook.io.coordinates import crs_name
from floodbook.io.dem import pixel_metres
from floodbook.io.files import file_name, form_of
from floodbook.io.inventory import read_inventory, unknown_share
from floodbook.io.layers import read_layer, read_population
from floodbook.io.rasters import Raster
from floodbook.io.rivers import read_coarse, read_main_rivers
from floodbook.io.sources import Inventory, Mask, Source
from floodbook.io.tables import read_sites, read_table
from floodbook.io.vectors import open_features, read_area, read_cover, read_features, read_mask
from floodbook.messages import FloodbookError, collected, note
from floodbook.models.ratings import check_ratings
from floodbook.sampling.agreement import check_agreement
from floodbook.sampling.samples import with_factors
from floodbook.sampling.splits import make_splits
from floodbook.sampling.tables import split_table
from floodbook.water.periods import check_order
from floodbook.workflow.steps.factors import backdrop, check_gaps, study_factors
from floodbook.workflow.steps.inundation import check_simulation
from floodbook.workflow.steps.layers import layers_area, read_study_dem, study_dem, study_layer, study_stations
from floodbook.workflow.steps.samples import read_check, refuse_leaks, sources_of, study_samples
from floodbook.workflow.steps.table import kept_factors, study_table, table_design
from floodbook.workflow.steps.water import study_depths
from floodbook.workflow.study import Study
from floodbook.workflow.study.extent import study_grid
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.overlays import parameters_of, study_ratings
from floodbook.workflow.study.plan import (
    check_named_factors,
    choose_factors,
    helper_factors,
    layer_files,
    learns,
    needed_factors,
)
from floodbook.workflow.study.ratings import Judgements

MOST_CELLS = 5_000_000
"""The factors of a larger grid are made on a coarser one."""
COLUMNS = ["setting", "file", "form", "crs", "cell size", "coverage", "contents"]


@dataclass
class Findings:
    """What `check_study` found."""

    layers: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row of text for each input, under COLUMNS. Coverage is the share of the study area that it has values for."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    grid: Grid | None = None
    factors: dict[str, xr.DataArray] = field(default_factory=dict)
    """Those that come from files and could be made; with elevation, unless the DEM or the area is at fault."""
    records: dict[str, xr.DataArray] = field(default_factory=dict)
    """Each inventory that could be read, by its setting."""
    mappable: bool = False
    """Whether `factors` shows the area: by the DEM's elevation, or else by every layer."""

    @property
    def land(self) -> xr.DataArray:
        """The `backdrop` of the factors."""
        return backdrop(xr.Dataset(self.factors))

    @contextmanager
    def gathering(self, setting: str = "") -> Iterator[None]:
        """List a refusal, unless it is listed already, and go on."""
        try:
            yield
        except FloodbookError as error:
            for line in (line.removeprefix("- ") for line in str(error).splitlines()):
                if not any(problem.endswith(line) for problem in self.problems):
                    self.problems.append(f"{setting}: {line}" if setting else line)


def check_study(study: Study) -> Findings:
    """Open every input as a run would, and gather the refusals and notes.

    The factors that come from files are made together. Only if that is refused are they read again, one by one.
    """
    findings, area, rows = Findings(), None, []
    with collected() as notes:
        with findings.gathering("dem" if study.dem else ""):
            findings.grid = study_grid(study) if study.has_rasters else None
        if grid := findings.grid:
            coarse = grid.coarser(math.ceil(math.sqrt(grid.height * grid.width / MOST_CELLS)))
            if study.outlet and coarse != grid:  # a coarser grid moves its streams, and has fewer cells in them
                outlet = study.outlet.model_copy(update={"snap_m": study.outlet.snap_m + 10 * coarse.cell_size})
                study = study.model_copy(update={"outlet": outlet})
            names = _from_files(study)
            with suppress(FloodbookError):
                findings.factors = _made(study, names, coarse)
            findings.mappable = bool(findings.factors)
            area = findings.land.notnull() if findings.factors else _likely_area(study, coarse, findings)
        for setting, source in study.sources().items():
            rows.append(dict.fromkeys(COLUMNS, "") | {"setting": setting, "file": file_name(source)})
            with findings.gathering(setting):
                rows[-1] |= _describe(source)
                if area is not None and setting != "table":
                    rows[-1] |= _examine(setting, source, study, area, findings)
        if grid and not findings.mappable:
            _make_singly(study, names, coarse, findings)
    findings.layers = pd.DataFrame(rows)
    findings.notes = list(dict.fromkeys(notes))
    return findings


def check_plan(study: Study, findings: Findings, whole: bool = True) -> None:
    """Add what the choice of factors and models, the simulation and the sampling refuse.

    Unless the study is `whole`, some of its settings were left out, so only the names that it gives are checked.
    """
    sound = not findings.problems
    with findings.gathering():
        if whole or study.factors:
            choose_factors(study)
    with findings.gathering():
        check_models(parameters_of(study))
    if not whole:
        return
    with findings.gathering():
        needed = needed_factors(study)
        with findings.gathering():
            check_named_factors(study, needed)
    if study.table and sound:
        with findings.gathering():
            _check_table(study, findings)
    if not findings.mappable:
        return
    with findings.gathering(), collected():  # each file's gaps are noted already
        if sound:
            check_gaps(xr.Dataset(findings.factors))
    with findings.gathering():
        if study.ratings:
            check_ratings(study_ratings(study), {name: overview(own) for name, own in findings.factors.items()})
    with findings.gathering():
        if study.dem:
            check_simulation(study, findings.grid)
    with findings.gathering("return_periods"):
        floods = {float(years): findings.records.get(f"return_periods.{years}") for years in study.return_periods or {}}
        check_order({years: flood for years, flood in floods.items() if flood is not None})
    if (flood := findings.records.get("inventory")) is not None:
        with findings.gathering():
            points, cells = study_samples(
                study, flood, xr.zeros_like(flood), findings.records.get("evaluation.inventory")
            )
            make_splits(points, cells)
            chosen = [name for name in (*choose_factors(study), *helper_factors(study)) if name in findings.factors]
            refuse_leaks(with_factors(cells, xr.Dataset(findings.factors)[list(dict.fromkeys(chosen))]), study)


def _check_table(study: Study, findings: Findings) -> None:
    """Read the table and split it. Its rasters are compared with it if they were made on the analysis grid itself."""
    samples = study_table(study, findings.land if findings.mappable else None)
    if findings.mappable and Grid.of(findings.land) == findings.grid:
        samples = check_agreement(samples, xr.Dataset(findings.factors), kept_factors(study))[0]
    make_splits(*split_table(samples, **table_design(study), seed=study.seed))


def _from_files(study: Study) -> list[str]:
    """The factors that read a file other than the DEM and the stations, even if the study leaves its file unused."""
    needed = []
    with suppress(FloodbookError), collected():  # `check_plan` says all this
        needed = needed_factors(study)
    if study.table:  # whose columns are compared with all of them
        return needed
    if not study.dem:  # whose area depends on which layers it uses
        return [name for name in needed if name in FACTORS or name in study.layers] or list(layer_files(study))
    derived = [name for name in needed if name in FACTORS and sources_of(FACTORS[name], study)]
    rated = ["curve_number"] if study.curve_numbers and study.land_cover else []
    precomputed = [name for name, source in study.precomputed if source]
    return list(dict.fromkeys([*layer_files(study), *derived, *rated, *precomputed]))


def _made(study: Study, names: list[str], grid: Grid) -> dict[str, xr.DataArray]:
    return {str(name): raster for name, raster in load(study_factors(study, names, grid)).items()}


def _make_singly(study: Study, names: list[str], grid: Grid, findings: Findings) -> None:
    """Find the refusal of each factor that is not simply a layer. A wrong outlet hides none of them."""
    with findings.gathering():
        findings.factors |= _made(study, [] if study.dem else names, grid)
        findings.mappable = True
    if not findings.mappable:
        study = study.model_copy(update={"outlet": None})
    for name in names if study.dem else ():
        if name not in layer_files(study) or (name in study.layers and name in FACTORS):
            with findings.gathering():
                findings.factors[name] = _made(study, [name], grid)[name]


def _likely_area(study: Study, grid: Grid, findings: Findings) -> xr.DataArray:
    """The cells to map, or as near to them as the files that can be read allow."""
    with suppress(FloodbookError):
        return study_dem(study, grid)[1] if study.dem else layers_area(study, grid)
    area = grid.raster(np.ones(grid.shape, bool))
    with findings.gathering("dem"):
        area = read_study_dem(study, grid).notnull() if study.dem else area
    with suppress(FloodbookError):  # listed under its own setting
        if study.area and (inside := area & read_area(study.area, grid)).any():
            return inside
    return area


def _describe(source: Source) -> dict[str, str]:
    """What a file says of itself."""
    if isinstance(source, Judgements):
        return {"form": "table", "contents": f"{len(source.pairs)} factors"}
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
    features = (open_features if source.source else read_features)(source)  # an extract may hold no river
    return {"form": form, "crs": crs_name(features.crs), "contents": f"{len(features):,} features"}


def _examine(setting: str, source: Source, study: Study, area: xr.DataArray, findings: Findings) -> dict[str, str]:
    """Read a file for the part that it plays, unless its factor is made already."""
    grid, name, made = Grid.of(area), setting.removeprefix("layers.").removeprefix("precomputed."), findings.factors
    if isinstance(source, Inventory):
        findings.records[setting] = _read_record(source, study, area, findings.grid or grid)
        if setting != "evaluation.inventory" and study.dem and "elevation" in made:
            study_depths(study, made["elevation"], source)
        return _describe_record(findings.records[setting])
    is_layer = source is layer_files(study).get(name)
    if is_layer and name not in made:
        made[name] = load(study_layer(study, name, area).where(area))
    if is_layer or (setting.startswith("precomputed.") and name in made):
        return _coverage(source, made[name].notnull(), area)
    if setting == "exposure.districts":
        return _coverage(source, read_layer(source, area, kind="class").notnull(), area)
    if setting.endswith(".holdout"):
        return {"coverage": f"{read_mask(source, grid).to_numpy()[area].mean():.1%}"}
    if isinstance(source, Mask) and setting.endswith(".mapped"):
        return {"coverage": f"{read_cover(source, grid)[area].mean():.1%}"}
    if setting == "stations":
        return {"contents": f"{len(study_stations(study, grid)):,} stations"}
    if setting == "exposure.points":
        read_sites(source, grid)
    elif setting == "area":
        read_area(source, grid)
    elif setting == "main_rivers" and study.dem:
        read_main_rivers(source, read_study_dem(study, grid))
    elif setting in ("rivers", "water", "roads", "railways"):
        if not (setting == "rivers" and read_coarse(source, grid) is not None) and not read_mask(source, grid).any():
            note(f"Nothing in {file_name(source)} lies on the {'DEM' if study.dem else 'grid'} itself.")
    elif setting == "dem" and "elevation" in made:
        return _coverage(source, area, area)
    elif form_of(source) == "raster":
        if setting == "exposure.population":
            read_population(source, area)
        return _coverage(source, Raster(source).marks(grid), area)
    return {}


def _coverage(source: Source, covered: np.ndarray | xr.DataArray, area: xr.DataArray) -> dict[str, str]:
    share = np.asarray(covered)[area].mean()
    if not share:
        raise FloodbookError(f"{file_name(source)} has no values in the study area. Check its `crs` and `nodata`.")
    if share < 0.999:
        note(f"{file_name(source)} has no values for {1 - share:.1%} of the study area.")
    return {"coverage": f"{share:.1%}"}


def _read_record(inventory: Inventory, study: Study, area: xr.DataArray, grid: Grid) -> xr.DataArray:
    """An inventory on the analysis grid itself, since a coarser one would change its counts."""
    water, step = None, round(Grid.of(area).cell_size / grid.cell_size)
    with suppress(FloodbookError):  # listed under its own setting
        water = read_mask(study.water, grid) if study.water else None
    valid = area.to_numpy().repeat(step, axis=0).repeat(step, axis=1)[: grid.height, : grid.width]
    only_checks = not (study.has_record and learns(study)) and inventory in (
        study.inventory,
        study.evaluation.inventory,
    )
    return (read_check if only_checks else read_inventory)(inventory, grid.raster(valid), water=water)


def _describe_record(flood: xr.DataArray) -> dict[str, str]:
    kind, counts = flood.attrs["record"], json.loads(flood.attrs["counts"])
    coverage = f"{1 - unknown_share(counts):.1%}" if kind != "points" else ""
    contents = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return {"coverage": coverage, "contents": f"{kind}: {contents}"}
