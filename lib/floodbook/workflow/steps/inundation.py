"""A study's simulated flood: one run, shared through the cache by every notebook that asks for it."""

from dataclasses import replace

import joblib
import numpy as np

from floodbook.factors.landscape import Landscape
from floodbook.inundation.calibration import ExtentTarget, HydrographTarget, Target, calibrate, free_multipliers
from floodbook.inundation.depths import read_depths
from floodbook.inundation.forcing import read_hydrograph, read_inflows, read_rain
from floodbook.inundation.land import Domain, find_channels, read_land
from floodbook.inundation.problem import Problem, Simulation
from floodbook.inundation.solver import solve
from floodbook.io.inventory import Record, read_inventory
from floodbook.io.masks import read_water
from floodbook.io.sources import Inventory
from floodbook.io.units import LEAST_FLOOD, SOIL_DEPTH, SUCTION
from floodbook.messages import FloodbookError, note
from floodbook.places import PACKAGE, cache_folder
from floodbook.workflow.study import Study
from floodbook.workflow.study.schema import Calibration, Inundation, Place

CACHE_LIMIT = "1G"
LEVEL_REACH_M = 50


def settings_of(study: Study) -> Inundation:
    """The study's settings for the simulation, or the defaults."""
    return study.inundation or Inundation.model_validate({})


def simulate_study(landscape: Landscape) -> Simulation:
    """Simulate the study's flood, calibrated if it asks for that, with maps on the analysis grid."""
    settings = settings_of(landscape.study)
    domain = Domain(landscape, settings)
    problem = pose(domain, settings)
    target = settings.calibration and _target(domain, settings, settings.calibration)
    code = [path.read_bytes() for path in sorted((PACKAGE / "inundation").glob("*.py"))]
    key = joblib.hash([problem, target, settings.calibration and settings.calibration.model_dump_json(), code])
    memory = joblib.Memory(cache_folder() / "simulations", verbose=0)
    memory.reduce_size(CACHE_LIMIT)
    flood = memory.cache(_run, ignore=["problem", "target", "calibration"])(key, problem, target, settings.calibration)
    maps = {name: domain.refine(getattr(flood, name)) for name in ("peak_depth", "final_depth", "arrival_hours")}
    return replace(flood, **maps)


def check_simulation(landscape: Landscape) -> None:
    """Read everything that the study's simulation, if any, reads, and refuse what it would, without simulating."""
    study, settings = landscape.study, settings_of(landscape.study)
    is_factor = "simulated_depth" in (study.factors or study.default_factors)
    if not (study.inundation or is_factor or study.inventory == "simulation"):
        return
    if is_factor:
        _refuse_fitted_factor(study)
    domain = Domain(landscape, settings)
    problem = pose(domain, settings.model_copy(update={"channels": False}))
    observed_hydrographs(settings)
    if settings.calibration:
        free_multipliers(problem, settings.calibration)
        _target(domain, settings, settings.calibration)
    if settings.depth:
        read_depths(settings.depth, study.dem, landscape.grid, landscape.valid)


def pose(domain: Domain, settings: Inundation) -> Problem:
    """The arrays and numbers that the settings stand for. The DEM is not filled."""
    _check_amounts(domain, settings)
    rain, (inflows, near_inflows) = read_rain(domain, settings), read_inflows(domain, settings)
    gauges = {name: domain.square(gauge, f"inundation.gauges.{name}") for name, gauge in settings.gauges.items()}
    if outlet := domain.landscape.study.outlet:
        place = Place(x=outlet.x, y=outlet.y, crs=outlet.crs, width_m=2 * max(outlet.snap_m, domain.grid.cell_size))
        gauges = {"catchment": domain.square(place, "outlet")} | gauges
    roughness, soil = read_land(domain, settings)
    return Problem(
        ground=domain.ground,
        cell_size=domain.grid.cell_size,
        hours=settings.hours,
        roughness=roughness,
        rain=rain,
        inflows=inflows,
        soil=soil,
        channels=find_channels(domain, settings) if settings.channels else None,
        walls=near_inflows | (settings.boundary == "closed"),
        edge_slope=settings.edge_slope,
        edge_level=settings.level_m,
        gauges=gauges,
        flooded_m=settings.flooded_m,
    )


def observed_hydrographs(settings: Inundation) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The hours and discharges measured at each gauge that has them, within the simulated time."""
    observed = {}
    for name, gauge in settings.gauges.items():
        if gauge.observed:
            hours, discharge = read_hydrograph(gauge.observed)
            within = hours <= settings.hours
            if len(set(discharge[within])) < 2:
                raise FloodbookError(
                    f"{gauge.observed.path} needs discharges that vary within the {settings.hours:g} simulated hours. "
                    "Count its `hours` from the simulation's start."
                )
            observed[name] = hours[within], discharge[within]
    return observed


def is_fitted_to_inventory(study: Study) -> bool:
    """Whether the simulation has seen the record of floods that the models are scored on."""
    calibration = settings_of(study).calibration
    return calibration is not None and calibration.score == "csi"


def simulated_depth(landscape: Landscape) -> np.ndarray:
    """The peak depth, as a factor."""
    study = landscape.study
    _refuse_fitted_factor(study)
    note(
        "The simulated depth is both a factor and the inventory, so the models copy it and their scores mean nothing."
        if study.inventory == "simulation"
        else "The factor 'simulated_depth' comes from Floodbook's own flood simulation, so agreement between the maps "
        "and that simulation is not validation."
    )
    return simulate_study(landscape).peak_depth


def simulated_record(landscape: Landscape) -> Record:
    """The simulated flood as an inventory: flooded where its peak passes `flooded_m`, and dry elsewhere."""
    limit = settings_of(landscape.study).flooded_m
    labels = np.where(landscape.valid, simulate_study(landscape).peak_depth > limit, -1).astype(np.int8)
    flooded, dry = int(np.count_nonzero(labels == 1)), int(np.count_nonzero(labels == 0))
    if not (flooded and dry):
        raise FloodbookError(
            f"The simulation leaves {flooded:,} cells deeper than {limit:g} m and {dry:,} dry, so it "
            "cannot be the inventory. Change `inundation.rain_mm` or `inundation.flooded_m`."
        )
    note(
        f"The inventory is a simulated flood (deeper than {limit:g} m), not an observed one. Scores show how well the "
        "models imitate the simulation, and are not validation."
    )
    return Record(labels, "extent", counts={"flooded cells": flooded, "dry cells": dry, "unknown cells": 0})


def _refuse_fitted_factor(study: Study) -> None:
    if is_fitted_to_inventory(study):
        raise FloodbookError(
            "The factor 'simulated_depth' cannot come from a simulation that is calibrated on the inventory: the test "
            "cells would leak into it. Leave the factor out, or remove `inundation.calibration`, or use a gauge for it."
        )


def _check_amounts(domain: Domain, settings: Inundation) -> None:
    """Refuse settings that can only be in other units."""
    SUCTION.check(settings.soil.suction_m, "inundation.soil.suction_m")
    SOIL_DEPTH.check(settings.soil.thickness_m, "inundation.soil.thickness_m")
    LEAST_FLOOD.check(settings.flooded_m, "inundation.flooded_m")
    lowest = np.nanmin(domain.ground)
    if settings.level_m is not None and abs(settings.level_m - lowest) > LEVEL_REACH_M:
        raise FloodbookError(
            f"`inundation.level_m` is {settings.level_m:g}, and the lowest ground is at {lowest:,.1f} m. Give the "
            f"water's height in metres above the DEM's datum, within {LEVEL_REACH_M} m of that."
        )


def _run(key: str, problem: Problem, target: Target | None, calibration: Calibration | None) -> Simulation:
    """The cache files the result under `key` alone."""
    return calibrate(problem, target, calibration) if target and calibration else solve(problem)


def _target(domain: Domain, settings: Inundation, calibration: Calibration) -> Target:
    landscape = domain.landscape
    if not is_fitted_to_inventory(landscape.study):
        return HydrographTarget(observed_hydrographs(settings))
    inventory = landscape.study.inventory
    record = (
        read_inventory(inventory, landscape.grid, landscape.valid, read_water(landscape.study, landscape.grid))
        if isinstance(inventory, Inventory)
        else None
    )
    if record is None or record.kind != "extent":
        raise FloodbookError(
            "Calibration by CSI needs an `inventory` that is an observed extent: a raster or polygons. Give one, or "
            "calibrate on a gauge (`score: nse`), or remove `inundation.calibration`."
        )
    if isinstance(inventory, Inventory) and inventory.simulated:
        note("The simulation is calibrated on a flood that is itself simulated, so its CSI is not validation.")
    flooded, dry = (domain.total(record.labels == label) for label in (1, 0))
    return ExtentTarget(flooded, dry, settings.flooded_m, calibration.half)
