"""A study's files as the arguments of `simulate_flood`. One run is shared, through the cache, by all who ask for it."""

import hashlib
import json
from typing import Any

import joblib
import numpy as np
import pandas as pd
import xarray as xr

from floodbook.catalogue import FACTORS, look_up
from floodbook.grid import Grid
from floodbook.inundation.domain import rain_between_stations, simulation_step
from floodbook.inundation.problem import Rain
from floodbook.inundation.simulation import (
    USUAL_CONDUCTIVITY,
    USUAL_ROUGHNESS,
    USUAL_STORM_MM,
    Simulation,
    pose,
    simulate_flood,
)
from floodbook.io.dem import read_modelled_depths
from floodbook.io.hydrology import read_hydrograph, read_hyetograph
from floodbook.io.inventory import read_inventory
from floodbook.io.legends import LEGENDS
from floodbook.io.sources import Inventory, Source
from floodbook.io.tables import read_stations
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError, note
from floodbook.places import PACKAGE, cache_folder
from floodbook.workflow.steps.layers import dem_of, locate, study_dem, study_layer
from floodbook.workflow.study import Study
from floodbook.workflow.study.extent import study_grid
from floodbook.workflow.study.plan import check_storm
from floodbook.workflow.study.schema import Inundation, Place

CACHE_LIMIT = "1G"
ROUGHNESS = {
    0.02: ["ice", "paved"],
    0.03: ["water", "bare"],
    0.04: ["park", "sparse", "pasture", "meadow"],
    0.05: ["crops", "paddy"],
    0.07: ["marsh", "orchard"],
    0.08: ["brush", "suburb"],
    0.12: ["woods", "swamp", "town", "industrial", "commercial"],
}
"""Manning's n of a floodplain, for each kind of cover."""
CONDUCTIVITY = {1: 10.0, 2: 5.7, 3: 2.5, 4: 0.6}
"""In mm/h, for soil groups A to D: within USDA TR-55's ranges of water transmission."""
AS_NAMED = {"rain_hours", "rain_shape", "infiltration", "channels", "channel_roughness", "boundary", "edge_slope"}
AS_NAMED |= {"level_m", "cell_size", "flooded_m"}


def settings_of(study: Study) -> Inundation:
    """The study's settings for the simulation, or the defaults."""
    return study.inundation or Inundation.model_validate({})


def simulation_dem(study: Study, grid: Grid | None = None) -> tuple[xr.DataArray, xr.DataArray]:
    """As `study_dem`, but a simulation that is too large is refused before any height is read."""
    grid = grid or study_grid(study)
    _simulation_step(study, grid)
    return study_dem(study, grid)


def study_rain(study: Study, area: xr.DataArray) -> float | xr.DataArray | pd.Series | Rain | None:
    """`rain_mm`: the hyetograph if there is one, else the design storm's depth. None if only rivers bring water."""
    settings, grid = settings_of(study), Grid.of(area)
    if settings.hyetograph:
        if not (stations := study.stations):
            return read_hyetograph(settings.hyetograph)
        places = read_stations(stations.model_copy(update={"fields": [], "units": None}), grid)
        places = places.drop_duplicates("station").set_index("station")
        depths = read_hyetograph(settings.hyetograph, places.index)
        if isinstance(depths, pd.Series):
            return depths
        points = places.loc[depths.columns, ["x", "y"]].to_numpy(float)
        return rain_between_stations(depths, points, grid, stations.neighbours, stations.power)
    depth = settings.rain_mm
    if depth is None and not settings.inflows:
        depth, hours = study.storm_mm or USUAL_STORM_MM, settings.rain_hours or settings.hours / 2
        storm = f"'{depth}'" if isinstance(depth, str) else f"{depth:g} mm"
        note(f"`inundation.rain_mm` is not set, so the simulation assumes a storm of {storm} in {hours:g} h.")
    if depth:
        check_storm(study, depth, "storm_mm" if settings.rain_mm is None else "inundation.rain_mm")
    return study_layer(study, depth, area).rename(depth) if isinstance(depth, str) else depth


def study_land(study: Study, area: xr.DataArray) -> tuple[float | xr.DataArray, dict[str, Any]]:
    """`roughness` and `soil`: as given, or from land cover and soil group, or usual values with a note."""
    settings, grid, assumed = settings_of(study), Grid.of(area), []
    legend = LEGENDS[study.land_cover.legend] if study.land_cover and study.land_cover.legend else {}
    codes = study_layer(study, "land_cover", area).to_numpy() if legend else None

    def per_cell(classes: np.ndarray | None, table: dict[int, float], otherwise: float) -> float | xr.DataArray:
        return otherwise if classes is None else grid.raster(np.nan_to_num(look_up(classes, table), nan=otherwise))

    by_kind = {kind: value for value, kinds in ROUGHNESS.items() for kind in kinds}
    by_code = {code: by_kind[cover.kind] for code, (_, cover) in legend.items()}
    roughness = settings.roughness or per_cell(codes, by_code, USUAL_ROUGHNESS)
    if not (settings.roughness or legend):
        assumed.append(f"a Manning's n of {USUAL_ROUGHNESS:g} (there is no `land_cover` with a legend)")
    soil = settings.soil.model_dump(exclude_none=True)
    if settings.infiltration != "none" and settings.soil.conductivity_mm_h is None:
        groups = study_layer(study, "soil_group", area).to_numpy() if study.soil_group else None
        soil["conductivity_mm_h"] = per_cell(groups, CONDUCTIVITY, USUAL_CONDUCTIVITY)
        soil["pervious"] = per_cell(codes, {code: 1 - cover.impervious / 100 for code, (_, cover) in legend.items()}, 1)
        if groups is None:
            assumed.append(f"a soil conductivity of {USUAL_CONDUCTIVITY:g} mm/h (there is no `soil_group`)")
    if assumed:
        note(f"The simulation assumes {' and '.join(assumed)}.")
    return roughness, soil


def study_options(study: Study, area: xr.DataArray) -> dict[str, Any]:
    """The other options of `simulate_flood`, with their points on the grid and their tables read."""
    settings, grid = settings_of(study), Grid.of(area)

    def placed(place: Place, setting: str) -> dict[str, Any]:
        x, y = locate(study, grid, place, setting)
        read = {key: read_hydrograph(value) for key, value in place if isinstance(value, Source)}
        return place.model_dump(exclude={"crs"}) | read | {"x": x, "y": y}

    inflows = {name: placed(river, f"inundation.inflows.{name}") for name, river in settings.inflows.items()}
    gauges = {name: placed(gauge, f"inundation.gauges.{name}") for name, gauge in settings.gauges.items()}
    if outlet := study.outlet:
        width_m = 2 * max(outlet.snap_m, grid.coarser(_simulation_step(study, grid)).cell_size)
        place = Place(x=outlet.x, y=outlet.y, crs=outlet.crs, width_m=width_m)
        gauges = {"catchment": placed(place, "outlet")} | gauges
    calibration = settings.calibration.model_dump() if settings.calibration else None
    if calibration and _is_fitted_to_inventory(study) and isinstance(study.inventory, Inventory):
        calibration["flood"] = read_inventory(study.inventory, area, water=study.water)
        if study.inventory.simulated:
            note("The simulation is calibrated on a flood that is itself simulated, so its CSI is not validation.")
    others = {"inflows": inflows, "gauges": gauges, "calibration": calibration, "area": area}
    return settings.model_dump(include=AS_NAMED) | others | {"stream_area_km2": study.streams.area_km2}


def shared_runs() -> joblib.Memory:
    """The cache of simulations by this version of the solver."""
    sources = [*sorted((PACKAGE / "inundation").glob("*.py")), PACKAGE / "_kernels" / "inundation.py"]
    folder, code = cache_folder() / "simulations", hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    joblib.Memory(folder, verbose=0).reduce_size(CACHE_LIMIT)
    return joblib.Memory(folder / f"solver-{code.hexdigest()[:16]}", verbose=0)


def simulate_study(study: Study, dem: xr.DataArray, area: xr.DataArray) -> Simulation:
    """Simulate the study's flood as notebook 11 does, on the rasters of `study_dem`."""
    return simulate_flood(dem, **_arguments(study, area), memory=shared_runs())


def check_simulation(study: Study, grid: Grid | None = None) -> None:
    """Read everything that the study's simulation, if any, reads, and refuse what it would, without simulating."""
    if not (study.inundation or _is_factor(study) or study.inventory == "simulation"):
        return
    if _is_factor(study):
        _refuse_fitted_factor(study)
    settings, (dem, area) = settings_of(study), simulation_dem(study, grid)
    arguments = _arguments(study, area)
    arguments["channels"] = False  # they refuse nothing, and take routing
    pose(dem, **arguments)
    if settings.depth:
        read_modelled_depths(settings.depth, area, dem_of(study))


def simulated_depth(study: Study, dem: xr.DataArray, area: xr.DataArray) -> xr.DataArray:
    """The peak depth, as a factor."""
    _refuse_fitted_factor(study)
    note(
        "The simulated depth is both a factor and the inventory, so the models copy it and their scores mean nothing."
        if study.inventory == "simulation"
        else "The factor 'simulated_depth' comes from Floodbook's own flood simulation, so agreement between the maps "
        "and that simulation is not validation."
    )
    depth = simulate_study(study, dem, area).peak_depth
    return depth.rename("simulated_depth").assign_attrs(FACTORS["simulated_depth"].attrs)


def simulated_inventory(study: Study) -> xr.DataArray:
    """The simulated flood as an inventory: 1 where its peak passes `flooded_m`, and 0 elsewhere in the area."""
    limit = settings_of(study).flooded_m
    depth = simulate_study(study, *simulation_dem(study)).peak_depth
    labels = np.where(depth.isnull(), np.float32("nan"), depth > limit)
    flooded, dry = (int(np.count_nonzero(labels == label)) for label in (1, 0))
    if not (flooded and dry):
        raise FloodbookError(
            f"The simulation leaves {flooded:,} cells deeper than {limit:g} m and {dry:,} dry, so it "
            "cannot be the inventory. Change `inundation.rain_mm` or `inundation.flooded_m`."
        )
    note(
        f"The inventory is a simulated flood (deeper than {limit:g} m), not an observed one. Scores show how well the "
        "models imitate the simulation, and are not validation."
    )
    counts = {"flooded cells": flooded, "dry cells": dry, "unknown cells": 0}
    return Grid.of(depth).raster(labels, "flooded", {"record": "extent", "inferred": 0, "counts": json.dumps(counts)})


def reference_depth(study: Study, simulated: xr.DataArray) -> xr.DataArray:
    """What maps are compared with: the study's own `inundation.depth`, else `simulated`; without permanent water.

    Its `attrs["reference"]` says what the depths are, and what agreement with them does and does not show.
    """
    name = "the simulated depth"
    depth = simulated.where(~read_mask(study.water, simulated)) if study.water else simulated
    if given := settings_of(study).depth:
        land = depth.notnull()
        name, depth = "the given depth raster", read_modelled_depths(given, land, dem_of(study))
        if (beyond := np.isnan(depth.to_numpy()[land.to_numpy()]).mean()) > 0.01:
            note(f"`inundation.depth` does not cover {beyond:.0%} of the area, which is left out of the comparison.")
    caveat = "Even where two models agree, that does not show that either is right."
    if reason := shared_origin(study):
        caveat = f"This agreement is not validation: {reason}."
        note(f"The maps' agreement with the flood depths is not validation: {reason}.")
    return depth.assign_attrs(reference={"name": name, "caveat": caveat})


def shared_origin(study: Study) -> str:
    """Why the maps and the depths are not independent, or "" if they are."""
    own, inventory = settings_of(study).depth, study.inventory
    if isinstance(inventory, Inventory) and own and own.path == inventory.path:
        return "the models were trained on the same raster"
    if isinstance(inventory, Inventory) and inventory.simulated:
        return "the models were trained on a simulated flood"
    if own:
        return ""
    if inventory == "simulation":
        return "the models were trained on this same simulation"
    if _is_factor(study):
        return "the simulated depth is one of the models' factors"
    return "the simulation was calibrated on the flood that the models were trained on" * _is_fitted_to_inventory(study)


def _simulation_step(study: Study, grid: Grid) -> int:
    settings = settings_of(study)
    runs = settings.calibration.runs if settings.calibration else 1
    return simulation_step(grid, settings.cell_size, settings.hours * runs)


def _arguments(study: Study, area: xr.DataArray) -> dict[str, Any]:
    rain_mm, (roughness, soil) = study_rain(study, area), study_land(study, area)
    named = {"rain_mm": rain_mm, "hours": settings_of(study).hours, "roughness": roughness, "soil": soil}
    return named | study_options(study, area)


def _is_factor(study: Study) -> bool:
    return "simulated_depth" in (study.factors or study.default_factors)


def _is_fitted_to_inventory(study: Study) -> bool:
    """Whether the simulation has seen the record of floods that the models are scored on."""
    calibration = settings_of(study).calibration
    return calibration is not None and calibration.score == "csi"


def _refuse_fitted_factor(study: Study) -> None:
    if _is_fitted_to_inventory(study):
        raise FloodbookError(
            "The factor 'simulated_depth' cannot come from a simulation that is calibrated on the inventory: the test "
            "cells would leak into it. Leave the factor out, or remove `inundation.calibration`, or use a gauge for it."
        )
