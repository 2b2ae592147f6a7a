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
from floodbook.io.sources import Layer
from floodbook.land_cover import COVER, cover_factors
from floodbook.messages import FloodbookError, note
from floodbook.terrain import TERRAIN, WAYS, terrain_factors
from floodbook.workflow.runs.run import Run
from floodbook.workflow.steps.layers import layers_area, locate, read_study_dem, study_dem, study_stations
from floodbook.workflow.steps.precision import rounded_factor
from floodbook.workflow.steps.supplied import study_layers
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import layer_files, supplied_factors


class Origins(NamedTuple):
    """The factors to make, sorted by where they come from."""

    terrain: list[str]
    layers: dict[str, Layer]
    weather: list[str]
    cover: list[str]


def factor_origins(study: Study, names: Iterable[str]) -> Origins:
    """Sort these factors, with a DEM's elevation and any storm that they need, by the function that makes them.

    A terrain factor that a layer replaces is in both lists, so that the two can be compared.
    """
    names = [*names, *["elevation"] * bool(study.dem)]
    if "effective_precipitation" in set(names) - set(study.layers) and isinstance(study.storm_mm, str):
        names.append(study.storm_mm)
    names, supplied = list(dict.fromkeys(names)), supplied_factors(study)
    files = layer_files(study)
    files = {name: files[name] for name in names if name in files and (name not in COVER or name in supplied)}
    derived = [name for name in names if name not in files or (name in supplied and name not in WAYS)]
    return Origins(
        terrain=[name for name in derived if name in TERRAIN and study.dem],
        layers=files,
        weather=[name for name in names if name not in FACTORS and name not in files],
        cover=[name for name in names if name in COVER and name not in files],
    )


def outlet_of(study: Study, dem: xr.DataArray) -> dict[str, Any]:
    """The study's `outlet`, if it has one, as arguments of `terrain_factors`."""
    outlet = study.outlet
    return {"outlet": locate(study, Grid.of(dem), outlet, "outlet"), "snap_m": outlet.snap_m} if outlet else {}


def study_factors(study: Study, names: Iterable[str], grid: Grid | None = None) -> xr.Dataset:
    """These factors of a study and its elevation, as notebook 01 makes them; on another `grid` if one is given."""
    names = list(names)
    wanted = factor_origins(study, names)
    if not study.dem:
        return join_factors(study, names, None, file_factors(study, wanted, layers_area(study, grid)))
    dem = read_study_dem(study, grid)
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
    area = load(terrain["elevation"].notnull())
    return join_factors(study, names, terrain, file_factors(study, wanted, area, terrain))


def join_factors(study: Study, names: Iterable[str], terrain: xr.Dataset | None, *others: Mapping) -> xr.Dataset:
    """These factors and a DEM's elevation in one Dataset, from parts, of which a later one replaces an earlier.

    The simulated depth is made here, if it is named. On a large grid, what was derived from the DEM is rounded.
    """
    names = list(dict.fromkeys([*names, *["elevation"] * bool(study.dem)]))
    made = {name: raster if name == "elevation" else rounded_factor(raster) for name, raster in (terrain or {}).items()}
    made |= {name: raster for part in others for name, raster in part.items()}
    if "simulated_depth" in set(names) - set(made):
        from floodbook.workflow.steps.inundation import simulated_depth

        made["simulated_depth"] = simulated_depth(study, *study_dem(study, Grid.of(made["elevation"])))
    return xr.Dataset({name: made[name] for name in names}, attrs=terrain.attrs if terrain else {})


def file_factors(
    study: Study, wanted: Origins, area: xr.DataArray, terrain: xr.Dataset | None = None
) -> dict[Any, xr.DataArray]:
    """The wanted layers, weather and cover factors, within the mask `area`."""
    made: dict[Any, xr.DataArray] = study_layers(study, wanted.layers, area, terrain)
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
    cells = counts.get("elevation", counts.max())
    gaps = 1 - counts / cells
    if empty := list(gaps.index[gaps == 1]):
        raise FloodbookError(f"{', '.join(empty)} has no value in the study area. Check its file's `crs` and `nodata`.")
    if partly := [f"{name} ({100 * gap:.2g}%)" for name, gap in gaps.items() if gap]:
        note(f"These factors have no value in part of the area, where models take a typical one: {', '.join(partly)}.")
    return int(cells)


def factor_facts(factors: xr.Dataset, names: list[str], study: Study | None = None) -> dict[str, Any]:
    """What later steps know of these computed factors, of which `names` are the study's own. It checks their gaps."""
    grid, cells = Grid.of(factors), check_gaps(factors)
    described = [asdict(factor) for factor in describe(factors).values()]
    return {
        "factors": described,
        "predictors": names,
        "supplied": [name for name in supplied_factors(study) if name in factors] if study else [],
        "flow": dict(factors.attrs),
        "grid": str(grid),
        "area_cells": cells,
        "area_km2": cells * grid.cell_km2,
    }


def open_factors(run: Run) -> xr.Dataset:
    """The factors that notebook 01 saved, with the helpers and elevation. Nothing is read until it is used."""
    factors = map(Factor.of, run.facts["factors"])
    return xr.Dataset({own.name: open_raster(run.path(own.name, "factors"), own.name, own.attrs) for own in factors})


def backdrop(factors: xr.Dataset) -> xr.DataArray:
    """The land under the maps, with NaN outside the area: the elevation, or else level ground.

    With no DEM, every factor has the area's outline, since that is where all layers have a value.
    """
    if "elevation" in factors:
        return factors["elevation"]
    first = next(iter(factors.values()))
    return first.copy(data=first.data * 0).drop_attrs(deep=False).rename("land")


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
