"""A study's factors: making them, checking them, and opening those of a run folder."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS, Factor, describe
from floodbook.factors.weather import station_factors
from floodbook.grid import Grid, load
from floodbook.io.geotiff import open_raster, tally
from floodbook.io.layers import read_layer
from floodbook.io.sources import Layer
from floodbook.land_cover import COVER, cover_factors
from floodbook.messages import FloodbookError, note
from floodbook.terrain import TERRAIN, terrain_factors
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.layers import locate, read_study_dem, study_dem, study_stations
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import layer_files, storms


class Origins(NamedTuple):
    """The factors to make, sorted by where they come from."""

    terrain: list[str]
    layers: dict[str, Layer]
    weather: list[str]
    cover: list[str]


def factor_origins(study: Study, names: Iterable[str]) -> Origins:
    """Sort these factors, with elevation and any storm that they need, by the function that makes them."""
    names, files = [*names, "elevation"], layer_files(study)
    if "effective_precipitation" in names and isinstance(study.storm_mm, str):
        names.append(study.storm_mm)
    names = list(dict.fromkeys(names))
    return Origins(
        terrain=[name for name in names if name in TERRAIN],
        layers={name: files[name] for name in names if name in files and name not in COVER},
        weather=[name for name in names if name not in FACTORS and name not in files],
        cover=[name for name in names if name in COVER],
    )


def outlet_of(study: Study, dem: xr.DataArray) -> dict[str, Any]:
    """The study's `outlet`, if it has one, as arguments of `terrain_factors`."""
    outlet = study.outlet
    return {"outlet": locate(study, Grid.of(dem), outlet, "outlet"), "snap_m": outlet.snap_m} if outlet else {}


def study_factors(study: Study, names: Iterable[str], grid: Grid | None = None) -> xr.Dataset:
    """These factors of a study and its elevation, as notebook 01 makes them; on another `grid` if one is given."""
    names = list(names)
    dem, wanted = read_study_dem(study, grid), factor_origins(study, names)
    terrain = terrain_factors(
        dem,
        wanted.terrain,
        rivers=study.rivers,
        water=study.water,
        main_rivers=study.main_rivers,
        roads=study.roads,
        railways=study.railways,
        area=study.area,
        sea_level=study.dem.sea_level,
        routing=study.routing,
        stream_area_km2=study.streams.area_km2,
        valley_cells=study.grid.valley_cells,
        upslope_area=study.precomputed.upslope_area,
        hand=study.precomputed.hand,
        **outlet_of(study, dem),
    )
    return join_factors(study, names, terrain, file_factors(study, wanted, load(terrain["elevation"].notnull())))


def join_factors(study: Study, names: Iterable[str], terrain: xr.Dataset, *others: Mapping) -> xr.Dataset:
    """These factors and elevation in one Dataset, from parts. The simulated depth is made here, if it is named."""
    names = list(dict.fromkeys([*names, "elevation"]))
    made = {name: raster for part in (terrain, *others) for name, raster in part.items()}
    if "simulated_depth" in names:
        from floodbook.workflow.steps.inundation import simulated_depth

        made["simulated_depth"] = simulated_depth(study, *study_dem(study, Grid.of(made["elevation"])))
    return xr.Dataset({name: made[name] for name in names}, attrs=terrain.attrs)


def file_factors(study: Study, wanted: Origins, area: xr.DataArray) -> dict[Any, xr.DataArray]:
    """The wanted layers, weather and cover factors, within the mask `area`."""
    made: dict[Any, xr.DataArray] = {
        name: read_layer(file, area, name=name, storm=name in storms(study)) for name, file in wanted.layers.items()
    }
    if wanted.weather and study.stations:
        stations = study_stations(study, Grid.of(area))
        made |= station_factors(stations, area, wanted.weather, study.stations.neighbours, study.stations.power)
    cover = cover_factors(
        study.land_cover,
        area,
        wanted.cover,
        soil_group=study.soil_group,
        curve_numbers=study.curve_numbers,
        storm_mm=made.get(study.storm_mm) if isinstance(study.storm_mm, str) else study.storm_mm,
    )
    return made | dict(cover)


def check_gaps(factors: xr.Dataset) -> int:
    """Refuse a factor that has no value in the area, note those that have gaps, and count the area's cells."""
    counts = pd.Series({name: int(tally(raster)) for name, raster in factors.items()})
    gaps = 1 - counts / counts["elevation"]
    if empty := list(gaps.index[gaps == 1]):
        raise FloodbookError(f"{', '.join(empty)} has no value in the study area. Check its file's `crs` and `nodata`.")
    if partly := [f"{name} ({100 * gap:.2g}%)" for name, gap in gaps.items() if gap]:
        note(f"These factors have no value in part of the area, where models take a typical one: {', '.join(partly)}.")
    return int(counts["elevation"])


def factor_facts(factors: xr.Dataset, names: list[str]) -> dict[str, Any]:
    """What later steps know of these computed factors, of which `names` are the study's own. It checks their gaps."""
    grid, cells = Grid.of(factors), check_gaps(factors)
    described = [asdict(factor) for factor in describe(factors).values()]
    return {
        "factors": described,
        "predictors": names,
        "flow": dict(factors.attrs),
        "grid": str(grid),
        "area_cells": cells,
        "area_km2": cells * grid.cell_km2,
    }


def open_factors(run: Run) -> xr.Dataset:
    """The factors that notebook 01 saved, with the helpers and elevation. Nothing is read until it is used."""
    rasters = {}
    for fields in run.facts["factors"]:
        coded = {key: {int(code): value for code, value in fields[key].items()} for key in ("labels", "scores")}
        factor = Factor(**fields | coded)
        rasters[factor.name] = open_raster(run.path(factor.name, "factors"), factor.name, factor.attrs)
    return xr.Dataset(rasters)


def backdrop(factors: xr.Dataset) -> xr.DataArray:
    """The land under the maps, with NaN outside the area: the elevation, or else level ground."""
    return (
        factors["elevation"]
        if "elevation" in factors
        else xr.zeros_like(first := next(iter(factors.values()))).where(first.notnull())
    )


def factor_table(factors: xr.Dataset, dem: xr.DataArray) -> pd.DataFrame:
    """Each factor's description, the spread of its values, and the share of the DEM's cells that have one."""
    inside, rows = dem.notnull().to_numpy(), []
    for name, factor in describe(factors).items():
        values = pd.Series(factors[name].to_numpy()[inside], dtype=float)
        spread = values.quantile([0.01, 0.5, 0.99]) if factor.kind == "continuous" else [np.nan] * 3
        prone = factor.direction or ("by class" if factor.scores else "")
        rows.append((name, factor.unit, factor.kind, prone, *spread, values.notna().mean(), factor.simulated))
    columns = ["factor", "unit", "kind", "flood_prone", "percentile_1", "median", "percentile_99", "cover", "simulated"]
    return pd.DataFrame(rows, columns=columns)
