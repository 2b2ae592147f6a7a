"""The study: every setting, validated and frozen."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import Field, StrictStr, field_validator, model_validator

from floodbook.io.open_data import MARGIN_KM
from floodbook.io.samples import SampleTable
from floodbook.io.sources import (
    Dem,
    Inventory,
    LandCover,
    Layer,
    Mask,
    Measurements,
    Settings,
    Source,
    Stations,
    Table,
    bare_items,
)
from floodbook.messages import FloodbookError
from floodbook.water.amounts import by_years, distinct_rises
from floodbook.workflow.study.figures import Figures
from floodbook.workflow.study.ratings import Rating, settling_kinds, with_judgements

DryDesign = Literal["random", "buffered", "matched"]
Limit = Literal["gain_ratio", "correlation", "vif"]

Amount = Annotated[float, Field(ge=0)]
Multiplier = Literal["roughness", "losses", "inflow"]

CLASS_SETTINGS = ("land_cover", "soil", "soil_group", "geology")
"""The study's layers that hold classes, unless their `kind` says otherwise."""
_NOT_WITH_TABLE = ("evaluation.holdout", "evaluation.inventory", "experiments", "transfer", "rises_m", "return_periods")


class GridSettings(Settings):
    """The analysis grid."""

    crs: str | None = None
    """A projected CRS. By default the DEM's own if it is true to scale, else a local one."""
    cell_size: float | None = Field(None, gt=0)
    """The cell's side in metres. By default the DEM's own."""
    valley_cells: int | None = Field(None, ge=1, le=1000)
    """How many cells wide the squares are on which a cell's place in the valley is found. By default 15 to 100 m."""
    margin_km: float = Field(MARGIN_KM, ge=1, le=500)
    """How far beyond `area` open data is fetched, so that rivers enter it properly."""


class Streams(Settings):
    """Which cells count as streams."""

    area_km2: float = Field(1.0, gt=0)
    """The upslope area at which a stream starts."""


class Point(Settings):
    """A place on the map."""

    x: float
    """Easting or longitude."""
    y: float
    """Northing or latitude."""
    crs: str | None = None
    """The point's CRS. By default the DEM's."""


class Outlet(Point):
    """A point whose catchment is the study area."""

    snap_m: float = Field(150, ge=0)
    """How far the point may move to reach the largest stream near it."""


class Precomputed(Settings):
    """Rasters that replace Floodbook's own routing."""

    upslope_area: Measurements | None = None
    """Upslope area, in km² unless its tag or `units` says `m2`, `ha` or `cells`."""
    hand: Measurements | None = None
    """Height above the nearest drainage, in metres unless its tag or `units` says otherwise."""


class Sampling(Settings):
    """Training samples and the splits that test them."""

    points: int = Field(1700, ge=20)
    """How many points, half flooded and half dry. `samples.csv` holds them."""
    cells: int = Field(60_000, ge=1000)
    """How many cells, at natural prevalence, score every model and train some. More are drawn if floods are rare."""
    test_share: float = Field(0.3, gt=0, lt=1)
    """The share that the random split holds out."""
    dry: DryDesign = "random"
    """Where dry points lie: anywhere, at least `buffer_m` from floods, or at the floods' distances from rivers."""
    buffer_m: float = Field(200, gt=0)
    """The gap between floods and `buffered` dry points."""
    folds: int = Field(5, ge=2, le=20)
    """How many spatial folds."""
    block_m: float | None = Field(None, gt=0)
    """The side of the blocks that make up spatial folds. By default, sized from the flood's own correlation range."""
    fold_buffer_m: float | None = Field(None, ge=0)
    """Training cells this near to a test fold are left out. By default, sized with the blocks."""


class Screening(Settings):
    """Which factors are dropped before modelling. A limit that you or a paper's recipe set applies to every factor but
    those in `keep`; one of `null` drops nothing. A factor that fails a limit and stays is reported."""

    correlation: float | None = Field(None, gt=0, le=1)
    """Of a pair whose Spearman correlation (Cramér's V for classes) passes this, the less informative goes."""
    vif: float | None = Field(10, gt=1)
    """Factors whose variance inflation factor passes this go one at a time. Left unset, it drops none that you name."""
    gain_ratio: float | None = Field(None, ge=0)
    """Factors with a lower information gain ratio go."""
    vsurf: Literal["thresholding", "interpretation", "prediction"] | None = None
    """Keep the set of this VSURF step, which comes last."""
    order: list[Limit] = Field(default_factory=lambda: list(get_args(Limit)))
    """The order of the limits. Any left out follow."""
    keep: list[str] = Field(default_factory=list)
    """Factors that no limit drops."""
    vif_keep: list[str] | Literal["all"] = Field(default_factory=list)
    """Further factors that `vif` does not drop. With `vif` unset: your `factors`, layers, station fields and AHP's."""
    drop: bool = True
    """With `false`, the limits are reported and nothing is dropped."""

    def limits(self) -> dict[str, Any]:
        """The limits that are set, in the order that they apply."""
        limits = {name: getattr(self, name) for name in (*self.order, *get_args(Limit), "vsurf")}
        return {name: limit for name, limit in limits.items() if limit is not None}


class Classes(Settings):
    """The five classes of each map. Permanent water is a sixth."""

    method: Literal["freeboard", "equal", "quantile", "natural"] = "freeboard"
    """`freeboard` classes the main map by how much higher the water would have to stand, and the others by equal
    intervals. The rest cut every map's scores: quantiles always paint a fifth of the area "very high"."""
    freeboard_m: list[Annotated[float, Field(allow_inf_nan=False)]] | None = None
    """For `freeboard`, the three rises in metres that end "high", "moderate" and "low". By default, from the depth."""

    @field_validator("freeboard_m")
    @classmethod
    def _rising(cls, bounds: list[float] | None) -> list[float] | None:
        if bounds is not None and not (len(bounds) == 3 and 0 < bounds[0] < bounds[1] < bounds[2]):
            raise ValueError("give three rising heights in metres, all over 0, such as [0.5, 1, 3].")
        return bounds


Check = Literal["importance", "response", "shap", "dry_designs", "thresholds", "rates", "densities"]


class Evaluation(Settings):
    """How the maps are judged."""

    bootstrap: int = Field(200, ge=20)
    """How many block-bootstrap draws make each interval."""
    baselines: bool = True
    """Score the untrained `hand`, `gfi` and `river_height` beside the models."""
    checks: list[Check] = Field(default_factory=list)
    """Further checks: `importance`, `response`, `shap`, `dry_designs`, `thresholds`, `rates`, `densities`."""
    holdout: Mask | None = None
    """Polygons whose cells train nothing and are scored as the split `holdout`."""
    inventory: Inventory | None = None
    """Floods that train nothing, scored as the split `independent`. With no `inventory`, even a few check the maps."""


class Exposure(Settings):
    """What lies in each class of the main model's map."""

    population: Measurements | None = None
    """A raster of people per pixel, or of density if its tag or `units` says `people/km2`."""
    buildings: Source | None = None
    """Building points or footprints."""
    districts: Layer | None = None
    """Polygons to sum by, named by their `field`."""
    points: Source | None = None
    """Your own sites, of any shape, which get their class, freeboard and depth, and every model's score."""
    polygons: bool = False
    """Also write the classes as polygons, in a GeoPackage."""


class Experiments(Settings):
    """Notebook 09."""

    models: list[str] | Literal["all"] | None = None
    """Which of the study's models to experiment on, or `all`. By default its first trained one."""
    repeats: int = Field(3, ge=1)
    """How many seeds each experiment is repeated over."""
    sizes: list[Annotated[int, Field(ge=20)]] = Field(default_factory=list)
    """Training-set sizes to compare."""
    design_points: int | None = Field(None, ge=20)
    """Compare training on all cells with training on this many balanced points."""
    groups: dict[str, list[str]] = Field(default_factory=dict)
    """Nested factor groups: each name, with the factors that it leaves out."""
    jackknife: bool = False
    """Leave each factor out in turn."""


class Transfer(Settings):
    """Notebook 10."""

    watersheds: int | None = Field(None, ge=2)
    """Split the area into about this many watersheds; train on each and test on the others."""
    studies: list[str] = Field(default_factory=list)
    """Other studies to train on and test on: shipped names, or paths relative to the study file."""
    models: list[str] | None = None
    """The models to transfer. By default all of the study's."""
    design_points: int | None = Field(None, ge=20)
    """Also transfer the trained models from only this many balanced points of each area."""
    keep_elevation: bool = False
    """Keep absolute elevation as a factor, though it rarely means the same in two areas."""


class Place(Point):
    """A point on a river."""

    width_m: float = Field(200, gt=0)
    """The side of the square around the point. It should span the river in flood."""


class RiverInflow(Place):
    """A river that enters from outside. Its water is shared among the lowest quarter of the square's cells."""

    discharge: Amount | Table
    """A steady discharge in m³/s, or a table with the columns `hours` and `discharge`."""
    closed_m: float | None = Field(None, ge=0)
    """Edges this near are closed, lest the river run back out. By default a fifth of the grid's longer side."""


class Gauge(Place):
    """Where a hydrograph is recorded: the discharge out of the square, and the greatest depth within it."""

    observed: Table | None = None
    """The measured hydrograph: a table with the columns `hours` and `discharge` (m³/s)."""


class SoilLayer(Settings):
    """The soil that takes in rain."""

    conductivity_mm_h: Amount | None = None
    """Saturated vertical conductivity. By default from `soil_group` (else 3), less the land cover's sealed share."""
    suction_m: Amount = 0.32
    """The suction at the wetting front."""
    porosity: float = Field(0.475, gt=0, le=1)
    """The share of the soil's volume that is pores."""
    saturation: float = Field(0.6, ge=0, le=1)
    """The share of the pores that are full at the start."""
    thickness_m: float = Field(1, gt=0)
    """The layer's thickness. A full layer takes no more."""
    lateral_mm_h: Amount = 100
    """The conductivity for flow through the layer, down its water table; 0 turns that flow off."""


class Calibration(Settings):
    """A search for the multipliers, each from 1/4 to 4, that best match what was observed."""

    score: Literal["csi", "nse", "kge"] = "csi"
    """`csi` matches half of the inventory's extent and tests on the other; `nse` and `kge` match `observed` gauges."""
    half: Literal["first", "second"] = "first"
    """The half that `csi` matches: `first` is the northern or western one. Choose the one nearer the outflow."""
    multipliers: list[Multiplier] = Field(["roughness", "losses"], min_length=1)
    """What to scale: `roughness`, `losses` (the soil's vertical conductivity) or `inflow`."""
    runs: int = Field(20, ge=4, le=1000)
    """The budget: at most this many simulations."""


class Depths(Measurements):
    """Your own raster of flood depths, from HEC-RAS, RRI or the like. Its nodata is dry."""

    units: str | None = None
    """The unit of depths. By default its tag's, else that of the DEM's heights."""


class Inundation(Settings):
    """The rainfall, runoff and inundation model of notebook 11."""

    hours: float = Field(12, gt=0, le=24 * 90)
    """How long to simulate."""
    rain_mm: Amount | StrictStr | None = None
    """The storm's depth, or a layer or station field of it. By default `storm_mm`, else 100; 0 with `inflows`."""
    rain_hours: float | None = Field(None, gt=0)
    """How long the design storm lasts. By default half of `hours`."""
    rain_shape: Literal["uniform", "triangular"] = "uniform"
    """Steady rain, or rain that peaks in the middle at twice its mean."""
    hyetograph: Table | None = None
    """Measured rain instead: a table of `hours` (each period's end) and `rain_mm`, or a column for each station."""
    inflows: dict[str, RiverInflow] = Field(default_factory=dict)
    """Rivers that enter from outside, by name."""
    roughness: float | None = Field(None, ge=0.005, le=2)
    """Manning's n of the land. By default from `land_cover`, else 0.06."""
    infiltration: Literal["green_ampt", "none"] = "green_ampt"
    """`none` also turns the soil layer off."""
    soil: SoilLayer = SoilLayer()
    """The soil layer."""
    channels: bool = True
    """Sink a channel into every stream, 5 A^0.35 m wide and 0.95 A^0.2 m deep, for an upslope area of A km²."""
    channel_roughness: float = Field(0.03, ge=0.005, le=2)
    """Manning's n of the channels."""
    boundary: Literal["open", "closed", "level"] = "open"
    """Whether water runs freely off the DEM's edges, cannot leave, or meets water that stands at `level_m`."""
    edge_slope: float | None = Field(None, gt=0, le=1)
    """The gradient down which water leaves an open edge. By default the land's own there, and at least 0.001."""
    level_m: float | None = None
    """The water level beyond the edges, for `boundary: level`. It is reached in the first quarter of `hours`."""
    gauges: dict[str, Gauge] = Field(default_factory=dict)
    """Where to record hydrographs, by name."""
    cell_size: float | None = Field(None, gt=0)
    """Simulate on coarser cells, in metres, rounded to a whole number of the analysis grid's."""
    flooded_m: float = Field(0.15, gt=0)
    """Deeper water counts as a flood: for arrival, comparisons, calibration and `inventory: simulation`."""
    calibration: Calibration | None = None
    """Fit roughness and losses to an observed flood."""
    depth: Depths | None = None
    """Compare the maps with these depths instead of the simulated ones."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if (self.boundary == "level") != (self.level_m is not None):
            raise ValueError("`boundary: level` and `level_m` go together: give both or neither.")
        if self.hyetograph and (self.rain_mm is not None or self.rain_hours):
            raise ValueError("give either a `hyetograph` or a design storm (`rain_mm`, `rain_hours`), not both.")
        if taken := {"outlet", "inflow"} & set(self.gauges):
            raise ValueError(f"the hydrographs already have one named '{min(taken)}': rename that gauge.")
        observed = any(gauge.observed for gauge in self.gauges.values())
        if self.calibration and self.calibration.score != "csi" and not observed:
            raise ValueError(f"calibration by {self.calibration.score} needs a gauge with an `observed` hydrograph.")
        return self


class Study(Settings):
    """A study area's files, and what to do with them."""

    name: str = Field("study", min_length=1, max_length=120)
    """The title of the report and the name of the run folder. By default, the study folder's name."""
    description: str = ""
    """A few sentences for the top of the report."""
    recipe: str = "standard"
    """The defaults under this file: standard, quick, ontario, canada, brisbane, nigeria, vietnam, or a YAML file."""
    dem: Dem | None = None
    """The elevation model. A study whose factors are all ready, as `layers` or in a `table`, needs none."""
    inventory: Inventory | Literal["simulation"] | None = None
    """The record of floods, or `simulation` for the flood that `inundation` simulates. With none, nothing is scored."""
    table: SampleTable | None = None
    """A ready table of samples with their factors, in place of `inventory`. With `layers`, it is also mapped."""
    area: Mask | None = None
    """Polygons or `bounds` that bound the results. Water is routed over the whole DEM first."""
    outlet: Outlet | None = None
    """A point whose catchment bounds the results."""
    rivers: Mask | None = None
    """Mapped rivers, as lines or polygons. Without them, streams come from the DEM."""
    main_rivers: Mask | None = None
    """The rivers that heights and flood levels are measured from, as lines or polygons. By default, they are found."""
    water: Mask | None = None
    """Permanent water, which is neither sampled nor scored."""
    roads: Mask | None = None
    """Roads."""
    railways: Mask | None = None
    """Railways."""
    land_cover: LandCover | None = None
    """Land cover."""
    soil: Layer | None = None
    """Soil classes."""
    soil_group: Layer | None = None
    """Hydrologic soil groups, A to D or 1 to 4, for the curve number."""
    geology: Layer | None = None
    """Rock classes."""
    curve_numbers: Source | None = None
    """Your own curve numbers: a table with the columns code, A, B, C and D."""
    layers: dict[str, LandCover] = Field(default_factory=dict)
    """Ready factors by name, or a folder or stack of them. A built-in factor's name replaces the derived one."""
    stations: Stations | None = None
    """Weather stations."""
    storm_mm: float | str | None = Field(None, union_mode="left_to_right")
    """The storm depth for effective precipitation: a number, or the name of a layer or station field."""
    precomputed: Precomputed = Precomputed()
    """Upslope area and HAND made elsewhere."""
    grid: GridSettings = GridSettings()
    """The analysis grid."""
    routing: Literal["d8", "dinf", "mfd"] = "d8"
    """How upslope area, TWI and SPI spread flow."""
    streams: Streams = Streams()
    """Which cells count as streams."""
    factors: list[str] | None = Field(None, min_length=1)
    """The factors to use; one that cannot be made is an error. By default the recipe's, as far as the inputs allow."""
    default_factors: list[str] = Field(default_factory=list)
    """A recipe's factors. The word `layers` stands for all of the study's layers and station fields."""
    ratings: dict[str, Rating] = Field(default_factory=dict)
    """Your own classes and ranks, by factor, for the overlays, frequency ratio, weights of evidence and EBF."""
    sampling: Sampling = Sampling()
    """Samples and splits."""
    screening: Screening = Screening()
    """Factor selection."""
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each model and its parameters, which are not tuned. It replaces the recipe's list; `models.ann:` adds to it."""
    tuning_trials: int = Field(0, ge=0)
    """How many parameter sets the SVMs and tree models try inside each training set; 0 keeps fixed ones."""
    classes: Classes = Classes()
    """Map classes."""
    evaluation: Evaluation = Evaluation()
    """Scores and checks."""
    exposure: Exposure = Exposure()
    """People and things by class."""
    figures: Figures = Figures()
    """The figures' size and words."""
    experiments: Experiments | None = None
    """Asks for notebook 09."""
    transfer: Transfer | None = None
    """Asks for notebook 10."""
    inundation: Inundation | None = None
    """Asks for notebook 11."""
    rises_m: list[float] | None = Field(None, max_length=20)
    """Asks for notebook 12: the depth and exposure of floods that stand this many metres above the recorded one."""
    return_periods: dict[str, Inventory] | None = None
    """Asks for notebook 12: annual probability, from two or more floods by years. The rarest is the default record."""
    seed: int = Field(0, ge=0, lt=2**31 - 10_000)
    """The seed of everything random."""

    @field_validator("models", mode="before")
    @classmethod
    def _from_bare_names(cls, given: Any) -> Any:
        given = bare_items(given) if isinstance(given, str) else given
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        return {name: parameters or {} for name, parameters in given.items()} if isinstance(given, dict) else given

    @field_validator("models")
    @classmethod
    def _from_yes_and_no(cls, models: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Parameters have no declared types, and the word `no` would count as true."""
        words = {"yes": True, "on": True, "no": False, "off": False}
        return {
            name: {key: words.get(str(value).lower(), value) for key, value in parameters.items()}
            for name, parameters in models.items()
        }

    _read_judgements = field_validator("models")(with_judgements)
    _settle_kinds = field_validator("ratings")(settling_kinds)

    @field_validator("rises_m")
    @classmethod
    def _refuse_idle_rises(cls, rises: list[float] | None) -> list[float] | None:
        with _as_value_error():
            return distinct_rises(rises) if rises else None

    @field_validator("return_periods", mode="before")
    @classmethod
    def _by_plain_years(cls, given: Any) -> Any:
        with _as_value_error():
            return None if given is None else {f"{years:g}": flood for years, flood in by_years(given).items()}

    @model_validator(mode="after")
    def _refuse_no_factors(self) -> Self:
        if not (self.has_rasters or self.table):
            raise ValueError("give a `dem`; or else ready factors, as rasters under `layers` or as a `table`.")
        if self.table and self.inventory:
            raise ValueError("`table` and `inventory` are both a record of floods. Keep one.")
        return self

    @model_validator(mode="after")
    def _refuse_beside_table(self) -> Self:
        idle = [name for name in _NOT_WITH_TABLE if self.table and attrgetter(name)(self)]
        if idle:
            raise ValueError(f"`{idle[0]}` needs an `inventory`, and cannot go with a `table`. Remove one of them.")
        unused = [key for key in self.sources() if not key.startswith(("table", "models.", "figures."))]
        if unused and not self.has_rasters:
            raise ValueError(f"`{unused[0]}` needs a map. Give `layers` for the table's factors, or remove it.")
        return self

    @property
    def has_record(self) -> bool:
        """Whether there are floods to learn from."""
        return bool(self.inventory or self.table)

    @property
    def has_rasters(self) -> bool:
        """Whether there is anything to map."""
        return bool(self.dem or self.layers or any(getattr(self, name) for name in CLASS_SETTINGS))

    @property
    def simulated_record(self) -> bool:
        """Whether the record of floods is simulated, so that no score on it is a validation."""
        return self.inventory == "simulation" or getattr(self.inventory or self.table, "simulated", False)

    def sources(self) -> dict[str, Source]:
        """Every file that the study names, by its setting, such as `layers.ndvi`."""
        return dict(_sources(self, ""))

    def _repr_html_(self) -> str:
        text = yaml.safe_dump(self.model_dump(mode="json", exclude_defaults=True), sort_keys=False, allow_unicode=True)
        summary = f"<summary><b>{html.escape(self.name)}</b>: settings</summary>"
        return f"<details>{summary}<pre>{html.escape(text)}</pre></details>"


@contextmanager
def _as_value_error() -> Iterator[None]:
    """Have pydantic list a refusal under its setting, beside the study's other problems."""
    try:
        yield
    except FloodbookError as error:
        raise ValueError(str(error)) from None


def _sources(value: Any, key: str) -> Iterator[tuple[str, Source]]:
    if isinstance(value, Source):
        yield key, value
    if isinstance(value, Settings | dict | list):
        children = enumerate(value) if isinstance(value, list) else dict(value).items()
        for name, child in children:
            yield from _sources(child, f"{key}.{name}" if key else str(name))
