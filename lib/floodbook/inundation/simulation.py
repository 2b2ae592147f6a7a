"""Rain and rivers on an elevation model: rasters in, rasters and tables out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from inspect import signature
from typing import Any, TypeVar

import joblib
import numpy as np
import pandas as pd
import xarray as xr

from floodbook.inundation.calibration import ExtentTarget, HydrographTarget, Target, calibrate, free_multipliers
from floodbook.inundation.domain import RAIN_SHAPES, Domain, Gauge, River, by_hour, check_amount
from floodbook.inundation.problem import Problem, Rain, Soil
from floodbook.inundation.solver import Solution, frame_step, solve
from floodbook.messages import FloodbookError, note, suggest

Group = TypeVar("Group", "SoilLayer", "Calibration", Gauge, River)
Settings = Mapping[str, Any]

USUAL_STORM_MM, USUAL_ROUGHNESS, USUAL_CONDUCTIVITY = 100.0, 0.06, 3.0
LEVEL_REACH_M = 50


@dataclass(frozen=True)
class SoilLayer:
    """The keys of `soil`."""

    conductivity_mm_h: float | xr.DataArray = USUAL_CONDUCTIVITY
    pervious: float | xr.DataArray = 1.0
    suction_m: float = 0.32
    porosity: float = 0.475
    saturation: float = 0.6
    thickness_m: float = 1.0
    lateral_mm_h: float = 100.0


@dataclass(frozen=True)
class Calibration:
    """The keys of `calibration`."""

    score: str = "csi"
    flood: xr.DataArray | None = None
    half: str = "first"
    multipliers: Sequence[str] = ("roughness", "losses")
    runs: int = 20


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A simulated flood. Depths are metres above the land, so water within a channel's banks is not depth.

    Attributes
    ----------
    peak_depth, final_depth : xarray.DataArray
        Each cell's greatest depth, and its depth at the end, on the DEM's grid.
    arrival_hours : xarray.DataArray
        When each cell first stood deeper than `flooded_m`; NaN if it never did.
    frames : xarray.DataArray
        Small maps of depth along the dimension `hours`, over the whole DEM.
    hydrographs : pandas.DataFrame
        By `hours`: `rain_mm_h`, `inflow_m3_s`, `outlet_m3_s`, and each gauge's `<name>_m3_s` and `<name>_depth_m`.
    observed : dict of pandas.Series
        The gauges' measured discharges within the simulated time.
    balance : pandas.DataFrame
        By `hours`, in m³: what came (initial, rain, inflow), where it is (outflow, surface, channels, soil), and error.
    calibration : pandas.DataFrame or None
        Each run of a calibration: its multipliers and scores, and whether it was `chosen`.
    flooded_m : float
        Deeper water counts as a flood.
    steps : int
        How many time steps it took.
    """

    peak_depth: xr.DataArray
    final_depth: xr.DataArray
    arrival_hours: xr.DataArray
    frames: xr.DataArray
    hydrographs: pd.DataFrame
    observed: dict[str, pd.Series]
    balance: pd.DataFrame
    calibration: pd.DataFrame | None
    flooded_m: float
    steps: int

    def final_balance(self) -> pd.DataFrame:
        """Each term of the water balance at the end, in m³ and as a share of all the water that came."""
        volumes = self.balance.iloc[-1].drop("hours")
        supplied = volumes[["initial", "rain", "inflow"]].sum() + max(-volumes["outflow"], 0)
        table = volumes.rename_axis("term").reset_index(name="volume_m3")
        return table.assign(percent=100 * table["volume_m3"] / (supplied or 1))

    def __repr__(self) -> str:
        hours, deepest = self.balance["hours"].iloc[-1], float(self.peak_depth.max())
        return f"A simulated flood: {hours:g} hours in {self.steps:,} steps, at most {deepest:.2f} m deep."


def simulate_flood(
    dem: xr.DataArray,
    rain_mm: float | xr.DataArray | pd.Series | Rain | None = None,
    hours: float = 12,
    roughness: float | xr.DataArray = USUAL_ROUGHNESS,
    *,
    memory: joblib.Memory | None = None,
    **options: Any,
) -> Simulation:
    """Pour rain and rivers on an elevation model, and follow the water in two dimensions.

    Water runs over the unfilled DEM by the local-inertial equations (Bates et al. 2010), soaks in by Green and Ampt's,
    and fills channels narrower than a cell (Neal et al. 2012). Rain alone cannot flood a valley whose river rises
    beyond the DEM: give such a river in `inflows`. A run that loses water or turns unstable is refused.

    Parameters
    ----------
    dem : xarray.DataArray
        Heights in metres, from `read_dem`. Water also runs over any that it holds outside its area.
    rain_mm : float, xarray.DataArray or pandas.Series, optional
        A design storm's depth in mm, or a raster of it; or measured depths, indexed by the hour at which each period
        ends. By default 100, or none with `inflows`.
    hours : float, default 12
        How long to simulate.
    roughness : float or xarray.DataArray, default 0.06
        Manning's n of the land, from about 0.02 for pavement to 0.12 for forest.
    memory : joblib.Memory, optional
        A cache in which to look for the same run, and to keep this one.
    **options
        Any of the following.

    Returns
    -------
    Simulation
        The rasters `peak_depth`, `final_depth` (metres) and `arrival_hours` on the DEM's grid, small `frames` by hour,
        and the tables `hydrographs` (m³/s), `balance` (m³), `final_balance()` and `calibration`.

    Other Parameters
    ----------------
    rain_hours : float, optional
        How long the design storm lasts. By default half of `hours`.
    rain_shape : {"uniform", "triangular"}, default "uniform"
        Steady rain, or rain that peaks in the middle at twice its mean.
    inflows : dict of dict, optional
        Rivers that enter, by name. Each has `x` and `y` in the CRS of `dem`, and `discharge` in m³/s: a number, or a
        Series by hour. It enters a square `width_m` (200) wide. Edges within `closed_m` (a fifth of the grid's longer
        side) are closed, lest it run back out.
    gauges : dict of dict, optional
        Where to record hydrographs, by name: `x`, `y`, `width_m`, and any `observed` m³/s as a Series by hour.
    infiltration : {"green_ampt", "none"}, default "green_ampt"
        Whether the soil takes in water.
    soil : dict, optional
        Any of `conductivity_mm_h` (3) and the share of the land that is `pervious` (1), as numbers or rasters;
        `suction_m` (0.32), `porosity` (0.475), initial `saturation` (0.6), `thickness_m` (1), `lateral_mm_h` (100).
    channels : bool, default True
        Sink a channel into every stream, 5 A^0.35 m wide and 0.95 A^0.2 m deep, for an upslope area of A km².
    stream_area_km2 : float, default 1
        The upslope area at which a stream starts.
    channel_roughness : float, default 0.03
        Manning's n of the channels.
    boundary : {"open", "closed", "level"}, default "open"
        Whether water runs freely off the DEM's edges, cannot leave, or meets water that stands at `level_m`.
    edge_slope : float, optional
        The gradient down which water leaves an open edge. By default the land's own there, and at least 0.001.
    level_m : float, optional
        The water's height beyond the edges, in metres. It is reached in the first quarter of `hours`.
    cell_size : float, optional
        Simulate on coarser cells, in metres. Doubling it makes the run about eight times shorter.
    flooded_m : float, default 0.15
        Deeper water counts as a flood.
    area : xarray.DataArray of bool, optional
        The cells that the rasters report.
    calibration : dict, optional
        Scale the `multipliers` (of "roughness", "losses" and "inflow"; by default the first two) between 1/4 and 4,
        in at most `runs` (20) simulations. The `score` "nse" or "kge" matches the observed gauges. "csi", the default,
        matches one `half` ("first", the northern or western, or "second") of `flood`, a raster of 1, 0 and NaN.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> flood = fb.simulate_flood(dem, rain_mm=80, hours=2, infiltration="none", channels=False, boundary="closed")
    >>> round(float(flood.final_depth.mean()), 3)
    0.08
    >>> list(flood.hydrographs)
    ['hours', 'rain_mm_h', 'inflow_m3_s', 'outlet_m3_s']
    """
    keywords = list(signature(pose).parameters)
    for key in options:
        if key not in keywords:
            raise FloodbookError(f"'{key}' is not a keyword. {suggest(key, keywords)}")
    domain, problem, observed, search = pose(dem, rain_mm, hours, roughness, **options)
    run: Callable[..., Solution] = calibrate if search else solve
    solution = (memory.cache(run) if memory else run)(problem, *search)
    small = domain.grid.coarser(frame_step(domain.grid.shape))
    frames = [small.raster(depth.astype(np.float32), "depth", {"units": "m"}) for depth in solution.frames.values()]
    return Simulation(
        peak_depth=domain.raster(solution.peak_depth, "peak_depth", "Peak depth", "m"),
        final_depth=domain.raster(solution.final_depth, "final_depth", "Final depth", "m"),
        arrival_hours=domain.raster(solution.arrival_hours, "arrival_hours", "Arrival", "hours"),
        frames=xr.concat(frames, pd.Index(list(solution.frames), name="hours")),
        hydrographs=solution.hydrographs,
        observed=observed,
        balance=solution.balance,
        calibration=solution.calibration,
        flooded_m=problem.flooded_m,
        steps=solution.steps,
    )


def pose(
    dem: xr.DataArray,
    rain_mm: float | xr.DataArray | pd.Series | Rain | None,
    hours: float,
    roughness: float | xr.DataArray,
    *,
    rain_hours: float | None = None,
    rain_shape: str = "uniform",
    inflows: Mapping[str, Settings] | None = None,
    gauges: Mapping[str, Settings] | None = None,
    infiltration: str = "green_ampt",
    soil: Settings | None = None,
    channels: bool = True,
    stream_area_km2: float = 1.0,
    channel_roughness: float = 0.03,
    boundary: str = "open",
    edge_slope: float | None = None,
    level_m: float | None = None,
    cell_size: float | None = None,
    flooded_m: float = 0.15,
    area: xr.DataArray | None = None,
    calibration: Settings | None = None,
) -> tuple[Domain, Problem, dict[str, pd.Series], tuple]:
    """Check the arguments of `simulate_flood`, and turn them into arrays without simulating.

    With the domain and the problem come the observed hydrographs, and the other arguments of `calibrate`, if any.
    """
    _choose("rain_shape", rain_shape, RAIN_SHAPES)
    _choose("infiltration", infiltration, ["green_ampt", "none"])
    _choose("boundary", boundary, ["open", "closed", "level"])
    amounts = {"hours": hours, "rain_hours": rain_hours, "edge_slope": edge_slope, "flooded_m": flooded_m}
    amounts |= {"channel_roughness": channel_roughness, "stream_area_km2": stream_area_km2}
    for name, amount in amounts.items():
        if amount is not None:
            check_amount(name, amount)
    fitting = None if calibration is None else _group(Calibration, "calibration", calibration)
    domain = Domain(dem, area, cell_size, hours * (fitting.runs if fitting else 1))
    _check_level(boundary, level_m, np.nanmin(domain.ground))

    rain = None
    if rain_mm is not None or not inflows:
        rain = domain.rain(USUAL_STORM_MM if rain_mm is None else rain_mm, rain_hours or hours / 2, rain_shape)
        if rain.depths_mm[rain.hours[1:] > hours + 1e-9].any():
            note(f"The simulation ends after {hours:g} hours, before the rain does. Raise its `hours`.")
    rivers, near_rivers = domain.inflows(
        {name: _group(River, f"inflows.{name}", river) for name, river in (inflows or {}).items()}
    )
    places = {name: _group(Gauge, f"gauges.{name}", gauge) for name, gauge in (gauges or {}).items()}
    if taken := {"outlet", "inflow"} & set(places):
        raise FloodbookError(f"The hydrographs already have one named '{min(taken)}': rename that gauge.")
    layer = _soil(domain, _group(SoilLayer, "soil", soil or {}))
    problem = Problem(
        ground=domain.ground,
        cell_size=domain.grid.cell_size,
        hours=float(hours),
        roughness=domain.amounts("roughness", roughness),
        rain=rain,
        inflows=rivers,
        soil=None if infiltration == "none" else layer,
        channels=domain.channels(stream_area_km2, channel_roughness) if channels else None,
        walls=near_rivers | (boundary == "closed"),
        edge_slope=edge_slope,
        edge_level=level_m,
        gauges={name: domain.square(gauge, f"gauges.{name}") for name, gauge in places.items()},
        flooded_m=flooded_m,
    )
    observed = {
        name: _observed(name, gauge.observed, hours) for name, gauge in places.items() if gauge.observed is not None
    }
    if not fitting:
        return domain, problem, observed, ()
    multipliers = free_multipliers(problem, fitting.multipliers)
    target = _target(domain, fitting, observed, flooded_m)
    return domain, problem, observed, (target, fitting.score, multipliers, fitting.runs)


def _choose(name: str, word: str, words: Collection[str]) -> None:
    if word not in words:
        raise FloodbookError(f"The simulation's `{name}` cannot take '{word}'. {suggest(str(word), words)}")


def _group(kind: type[Group], name: str, given: Settings) -> Group:
    defaults = {field.name: field.default for field in fields(kind)}
    for key in given:
        _choose(name, key, defaults)
    if lacking := [key for key, default in defaults.items() if default is MISSING and key not in given]:
        raise FloodbookError(f"The simulation's `{name}` needs `{lacking[0]}`.")
    return kind(**given)


def _check_level(boundary: str, level_m: float | None, lowest: float) -> None:
    if (boundary == "level") != (level_m is not None):
        raise FloodbookError('`boundary="level"` and `level_m` go together: give both or neither.')
    if level_m is not None and not abs(level_m - lowest) <= LEVEL_REACH_M:
        raise FloodbookError(
            f"The simulation's `level_m` is {level_m:g}, and the lowest land is at {lowest:,.1f} m. Give the "
            f"water's height in metres above the DEM's datum, within {LEVEL_REACH_M} m of that."
        )


def _soil(domain: Domain, layer: SoilLayer) -> Soil:
    amounts = {name: domain.amounts(f"soil.{name}", given) for name, given in vars(layer).items()}
    conductivity, deficit = amounts["conductivity_mm_h"] * amounts["pervious"], layer.porosity * (1 - layer.saturation)
    return Soil(conductivity, layer.suction_m, deficit, layer.thickness_m, layer.lateral_mm_h)


def _observed(gauge: str, discharge: pd.Series, hours: float) -> pd.Series:
    """A gauge's discharges within the simulated time."""
    known = discharge.dropna()
    times, _ = by_hour(f"gauges.{gauge}.observed.discharge", known)
    if known[times <= hours].nunique() < 2:
        raise FloodbookError(
            f"`gauges.{gauge}.observed` needs discharges that vary within the {hours:g} simulated hours. "
            "Count its hours from the simulation's start."
        )
    return known[times <= hours]


def _target(domain: Domain, fitting: Calibration, observed: dict[str, pd.Series], flooded_m: float) -> Target:
    check_amount("calibration.runs", fitting.runs)
    _choose("calibration.score", fitting.score, ["csi", "nse", "kge"])
    _choose("calibration.half", fitting.half, ["first", "second"])
    if fitting.score != "csi":
        if not observed:
            raise FloodbookError(f"Calibration by {fitting.score} needs a gauge with an `observed` hydrograph.")
        return HydrographTarget(observed)
    if fitting.flood is None or fitting.flood.attrs.get("record", "extent") != "extent":
        raise FloodbookError(
            "Calibration by CSI needs an inventory that is an observed extent: a raster or polygons. Give one, or "
            "calibrate on a gauge (the `score` nse), or leave `calibration` out."
        )
    labels = domain.read(fitting.flood)
    if not (labels == 1).any():
        raise FloodbookError("Calibration by CSI needs a flood, and no cell of `calibration.flood` is 1.")
    return ExtentTarget(domain.total(labels == 1), domain.total(labels == 0), flooded_m, fitting.half)
