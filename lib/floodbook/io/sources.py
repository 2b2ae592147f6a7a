"""Descriptions of users' files: where each lies, and how to read it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from floodbook.io.boxes import Box
from floodbook.io.open_data import extract_name, products
from floodbook.io.units import DEPTH
from floodbook.messages import FloodbookError, suggest
from floodbook.places import cache_folder

Checksum = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
Extension = Annotated[str, StringConstraints(pattern=r"^\w+(\.\w+)*$")]


def bare_items(text: str) -> list[str]:
    """The items of a list that is written without its brackets."""
    return [item.strip() for item in text.split(",")]


class Settings(BaseModel):
    """Frozen settings that refuse an unknown key and offer the nearest one. A field's docstring is its manual line."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = [str(key) for key in given if key not in cls.model_fields]
            if unknown:
                raise ValueError(
                    " ".join(f"'{key}' is not a setting. {suggest(key, cls.model_fields)}" for key in unknown)
                )
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _from_short_forms(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """A list needs no brackets, and a heading with nothing under it is an empty list or group."""
        try:
            return validate(given)
        except ValidationError as error:
            wanted = {problem["type"] for problem in error.errors()}
            if "list_type" in wanted and isinstance(given, str | int | float | None):
                return validate([] if given is None else bare_items(str(given)))
            if given is None and wanted & {"dict_type", "model_type"}:
                return validate({})
            raise


class Source(Settings):
    """A file, or a `source` of open data. A bare path stands for `{path: ...}`."""

    path: str
    """A file, folder of tiles or URL, relative to the study file. `archive.zip/inner.tif` reaches into a zip."""
    source: str | None = None
    """In place of a path, [open data](open-data.md) for the study's area, such as `copernicus` or `worldcover`."""
    resolution: int | None = None
    """For the source `copernicus`, 30 or 90 metres; for `3dep`, 10 or 30. By default, the finer."""
    dates: list[date] | None = None
    """For the source `gfm`, the first and the last day of a flood, such as `[2024-05-01, 2024-05-20]`."""
    without: list[str] | None = None
    """For the source `gfm`, the file names of scenes to leave out, such as one that its server has lost."""
    crs: str | None = None
    """The CRS, where the file has none or a wrong one."""
    nodata: float | None = None
    """A value that means "no data", where the file does not say so."""
    layer: str | None = Field(None, coerce_numbers_to_str=True)
    """The layer, sheet, variable or band, where the file has several."""
    where: str | None = None
    """An SQL condition that picks features, such as `SFHA_TF = 'T'`."""
    columns: dict[str, str] = Field(default_factory=dict)
    """For a table, your names for the columns that Floodbook looks for, such as `{x: Rechtswert, y: Hochwert}`."""
    decimal: Literal[".", ","] | None = None
    """For a table, the decimal mark, where the numbers do not show it."""
    encoding: str | None = None
    """For a text table or a shapefile, its text encoding where that is not UTF-8, such as `cp1250` or `gb18030`."""
    sha256: Checksum | None = None
    """The file's checksum. Any other file is refused."""
    sidecars: dict[Extension, Checksum] = Field(default_factory=dict)
    """Checksums of the files beside it, by extension, such as a shapefile's `dbf`. A URL fetches these too."""
    credit: str | None = None
    """Who made the data, for the report."""
    licence: str | None = None
    """The terms of the data, for the report."""
    address: str | None = None
    """Where the data is published, for the report. By default a `path` that is a URL, without its query or password."""
    notice: str | None = None
    """A line that its licence requires, which is printed under every map."""
    simulated: bool = False
    """Whether the data is simulated; the report and figures then say so."""

    _data: Any = None
    """A GeoDataFrame or a mask that a script gave in place of a file."""
    _from_keywords: bool = False

    @property
    def data(self) -> Any:
        """What a script gave in place of a file, or None."""
        return self._data

    def worded(self, message: str) -> str:
        """A message that quotes a study's settings, or else the keywords that a script would write in their place."""
        if not self._from_keywords:
            return message

        def keyword(found: re.Match) -> str:
            group, key, value = found.groups()
            key = "file_crs" if key == "crs" and isinstance(self, Dem) and group != "grid" else key
            with suppress(yaml.YAMLError):
                value = value and repr(yaml.safe_load(value))
            return f"`{key}={value}`" if value else f"`{key}`"

        message = re.sub(r"\{path: .*?, (crs: .*?)\}", r"`\1`", message)
        return re.sub(r"`(?:(dem|grid|inventory|land_cover)\.)?(\w+)(?:: ([^`]+))?`", keyword, message)

    @model_validator(mode="before")
    @classmethod
    def _with_path(cls, given: Any, info: ValidationInfo) -> Any:
        """The path of a bare one, of a source's extract, or that stands for `bounds`. Saved settings have one."""
        if not isinstance(given, dict):
            return {"path": str(given)} if isinstance(given, str | Path) else given
        named = [key for key in ("path", "source", "bounds") if given.get(key) is not None and key in cls.model_fields]
        if info.context and named[1:]:
            raise ValueError(f"give `{named[0]}` or `{named[1]}`, not both.")
        if named != ["source"]:
            return given | {"path": "bounds"} if named == ["bounds"] else given
        if (name := str(given["source"]).casefold()) not in products():
            raise ValueError(f"'{given['source']}' is not a source of open data. {suggest(name, products())}")
        product = products()[name]
        if fixed := [
            key for key in ("units", "crs") if given.get(key) not in (None, product.defaults.get(key, product.unit))
        ]:
            raise ValueError(f"{name} is checked for its own `{fixed[0]}`, so take that setting out.")
        defaults = {key: value for key, value in product.defaults.items() if key in cls.model_fields}
        folder = (info.context or {}).get("extracts", Path())
        return {"credit": product.credit} | defaults | given | {"source": name, "path": folder / name}

    @model_validator(mode="after")
    def _name_extract(self) -> Self:
        product = products().get(self.source or "")
        if self.resolution and self.resolution not in (choices := product.resolutions if product else []):
            fix = f"{self.source} has {' or '.join(map(str, choices))}" if choices else "set `grid.cell_size`"
            raise ValueError(f"it has no `resolution` of {self.resolution} m: {fix}.")
        if product and product.dated:
            if not (self.dates and len(self.dates) == 2 and self.dates[0] <= self.dates[1]):
                raise ValueError("give a flood's first and last day, as in `dates: [2024-05-01, 2024-05-20]`.")
            if self.dates[1].year < 2015:
                raise ValueError("the radar's record begins in 2015.")
        elif self.dates or self.without:
            raise ValueError("`dates` and `without` are for the source gfm. Pick a file's features with `where`.")
        if product:
            name = extract_name(str(self.source), self.resolution, self.dates, self.without)
            object.__setattr__(self, "path", str(Path(self.path).with_name(name)))
        return self

    @field_validator("crs", mode="before")
    @classmethod
    def _from_bare_code(cls, crs: Any) -> Any:
        return f"EPSG:{crs}" if isinstance(crs, int) else crs

    @field_validator("path", mode="before")
    @classmethod
    def _make_absolute(cls, path: Any, info: ValidationInfo) -> str:
        text = str(path)
        if text.startswith(("http://", "https://")):
            return text
        if not text.strip() or path is None or min(text) < " ":  # YAML reads "C:\new" as holding a line break
            raise ValueError(f"{path!r} is not a path. Put single quotes, not double ones, around backslashes.")
        text = text.replace("\\", "/")
        if text.startswith("demo:"):
            return str(cache_folder() / "demo" / text.removeprefix("demo:"))
        return str(((info.context or {}).get("folder", Path()) / Path(text).expanduser()).absolute())


class Measurements(Source):
    """A raster of one quantity."""

    units: str | None = None
    """The unit of its values, such as `ft`, `cm` or `0.1 mm`. By default its tag's, else the one that is asked for."""


class Table(Source):
    """A table of measurements."""

    units: dict[str, str] | str | None = None
    """Each column's unit where its heading does not say, such as `{PRCP: 0.1 mm, TMIN: °F}`; or one for all values."""


class Dem(Measurements):
    """The elevation model."""

    units: str | None = None
    """The unit of heights: `m`, `ft`, `dm`, `cm`... By default the file's, else metres; a CRS in feet needs one."""
    sea_level: float | Literal["none"] | None = Field(None, union_mode="left_to_right")
    """The sea's height in metres, where the DEM holds its bed; `none` if all is land. By default 0, off `area`."""
    sea: Literal[0] | None = None
    """0, where the DEM gives the sea exactly that height, as Copernicus does. The sea is then not mapped."""


class Above(Settings):
    """Every value over a bound."""

    above: float
    """The bound, itself excluded."""


class Mask(Source):
    """Shapes, or a raster, that mark some of the land."""

    values: list[float] | Above | None = None
    """A raster's values that count, or `{above: 75}`. A raster of 0 and one other value needs no setting."""
    bounds: list[float] | None = None
    """In place of a path, a box: its west, south, east and north in degrees."""

    @field_validator("bounds")
    @classmethod
    def _refuse_no_box(cls, bounds: list[float] | None) -> list[float] | None:
        return None if bounds is None else list(Box.of(bounds))

    @property
    def data(self) -> Any:
        """What a script gave in place of a file, or the box of `bounds`, or None."""
        if not self.bounds:
            return self._data
        import geopandas
        import shapely

        return geopandas.GeoSeries([shapely.box(*self.bounds)], crs="EPSG:4326")


class Inventory(Source):
    """The record of floods: points, polygons or a raster."""

    flooded: list[float | str] | Above | None = None
    """The flooded values of a raster or of `field`, or `{above: 0}`. Only 0 and 1, or yes and no, need no setting."""
    dry: list[float | str] | None = None
    """The dry values, which may include the word `nodata`. Values in neither list are unknown."""
    field: str | None = None
    """For vectors and tables, the column that says flooded or dry. Without one, every feature is a flood."""
    event: str | None = None
    """The column that names each feature's flood event, for leave-one-event-out scores."""
    mapped: Mask | None = None
    """The area that was surveyed: polygons, or a raster's footprint. By default, the surroundings of the floods."""
    depth: bool | str | None = None
    """The column of measured depths, or `true` for a raster of them. By default, used if plain; `false` uses none."""
    level: bool | str | None = None
    """The column of high-water marks or other water levels, in the DEM's datum; or `true` for a raster of them."""
    units: str | None = None
    """The unit of those depths or levels, such as `ft` or `cm`, where no heading, tag or the DEM shows it."""

    @field_validator("level")
    @classmethod
    def _refuse_two_measures(cls, level: bool | str | None, info: ValidationInfo) -> bool | str | None:
        if level and info.data.get("depth"):
            raise ValueError("`depth` is set too. Keep one of them.")
        return level

    @field_validator("units")
    @classmethod
    def _refuse_other_units(cls, units: str | None) -> str | None:
        if units is not None and not DEPTH.conversion(units):
            raise ValueError(f"'{units}' is not a unit of length. Give one such as m, ft or cm.")
        return units

    @field_validator("flooded", "dry", mode="before")
    @classmethod
    def _from_bare_value(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int | float) else given

    @field_validator("dry")
    @classmethod
    def _refuse_both(cls, dry: list | None, info: ValidationInfo) -> list | None:
        flooded = info.data.get("flooded")
        if isinstance(flooded, list) and set(flooded) & set(dry or ()):
            raise ValueError("it shares a value with `flooded`. List each value in only one of them.")
        return dry


class Layer(Source):
    """A raster, or polygons with a field, that becomes a factor."""

    field: str | None = None
    """For polygons, the column that holds the value or class."""
    kind: Literal["continuous", "class"] | None = None
    """Whether values are measurements or class codes."""
    direction: Literal["rising", "falling"] | None = None
    """Whether flooding grows likelier as the value rises or falls. AHP and entropy need this or `scores`."""
    scores: dict[str, float] | None = None
    """For classes, how flood-prone each is, by code or name; higher is more prone."""
    unit: str = ""
    """The unit of its values, by default its tag's. A storm, rain, snow, temperature and NDVI are converted from it."""
    allow_leak: bool = False
    """Keep the layer although it repeats the record of floods, or its gaps do. The report then says so."""


class LandCover(Layer):
    """Land cover."""

    legend: Literal["nlcd", "worldcover", "corine"] | None = None
    """The built-in legend that the codes follow."""


class Stations(Table):
    """A table of weather stations, interpolated by inverse distance."""

    fields: list[str] = Field(default_factory=list)
    """The columns that become factors."""
    daily: Table | None = None
    """Daily records, from which the eight climate indices are computed."""
    neighbours: int = Field(8, ge=1)
    """How many nearest stations each cell uses."""
    power: float = Field(2, gt=0)
    """The power of distance in the weights."""


Kind = TypeVar("Kind", bound=Source)


@contextmanager
def reading(path: Any, kind: type[Kind], settings: Mapping[str, Any], others: str = "") -> Iterator[Kind]:
    """The source that a reader's arguments describe. Refusals inside the block are `worded` for it."""
    source = as_source(path, kind, settings, others)
    try:
        yield source
    except FloodbookError as error:
        message = source.worded(str(error))
        if kind is Mask and re.search(r"`\w+=", message) and "fb.read_mask" not in message:
            message += " If another function was given the file, give that to fb.read_mask and pass on its result."
        error.args = (message,)
        raise


def as_source(path: Any, kind: type[Kind], settings: Mapping[str, Any], others: str = "") -> Kind:
    """A source from a path, data or another source, and the keywords that are not None.

    `others` lists the reader's remaining keywords, one of which a mistyped one may mean.
    """
    if unknown := [key for key in settings if key not in kind.model_fields]:
        known = [*kind.model_fields, *others.split()]
        raise FloodbookError(" ".join(f"'{key}' is not a keyword. {suggest(key, known)}" for key in unknown))
    given = {key: _plain(value) for key, value in settings.items() if value is not None}
    if given.get("nodata") != given.get("nodata"):  # NaN is always missing
        del given["nodata"]
    if isinstance(path, kind) and not given:
        return path
    data, from_keywords = None, True
    if isinstance(path, Source):
        own = {key: getattr(path, key) for key in path.model_fields_set & set(kind.model_fields)}
        data, from_keywords = path.data, path._from_keywords
    elif isinstance(path, str | os.PathLike):
        own = {"path": os.fspath(path)}
    elif (hasattr(path, "to_crs") and not issubclass(kind, Measurements)) or (
        hasattr(path, "dims") and issubclass(kind, Mask)
    ):
        own, data = {"path": f"your {type(path).__name__}"}, path
    else:
        raise _not_a_source(path, kind)
    source = checked(kind, own | given)
    source._data, source._from_keywords = data, from_keywords
    return source


def _not_a_source(given: Any, kind: type[Source]) -> FloodbookError:
    if issubclass(kind, Mask):
        return FloodbookError(
            "An area, rivers, water or other shapes are given by a path, a GeoDataFrame or a raster of true and false, "
            f"not by a {type(given).__name__}. Put shapes in a GeoDataFrame with their CRS; for settings such as "
            "`values`, call fb.read_mask and pass on its result."
        )
    fix = "Save that as a file first, or for several tiles, name their folder."
    if hasattr(given, "dims"):
        fix = 'Name the file that it came from, or save it first with .rio.to_raster("NAME.tif").'
    elif hasattr(given, "columns") and issubclass(kind, Inventory):
        fix = "Make it a GeoDataFrame, with geopandas.points_from_xy and its CRS, or save it as a CSV file."
    return FloodbookError(f"A file is named by its path or URL, not by a {type(given).__name__}. {fix}")


Group = TypeVar("Group", bound=Settings)


def checked(kind: type[Group], keywords: Mapping[str, Any], context: dict[str, Path] | None = None) -> Group:
    """Settings from keywords, or a refusal that names each wrong one."""
    try:
        return kind.model_validate(dict(keywords), context=context)
    except ValidationError as error:
        wanted: dict[str, list[str]] = {}
        for problem in error.errors():
            text = re.sub(r"^Value error, |^Input |, unable to .*| or instance of \w+|\.$", "", problem["msg"])
            if not problem["loc"]:
                raise FloodbookError(f"{text[0].upper()}{text[1:]}.") from None
            wanted.setdefault(str(problem["loc"][0]), []).append(text)
        lines = [
            f"`{key}={keywords[key]!r:.60}` is not understood: {', or '.join(dict.fromkeys(texts))}."
            for key, texts in wanted.items()
        ]
        raise FloodbookError(" ".join(lines).replace("?.", "?")) from None


def _plain(value: Any) -> Any:
    """NumPy's values and CRS objects as a study file would hold them."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.to_wkt() if hasattr(value, "to_wkt") else value.tolist() if hasattr(value, "tolist") else value
