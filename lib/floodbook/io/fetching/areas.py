"""The box around a user's file, and the boundaries of named places, from geoBoundaries."""

import io
import json
import re
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from pyproj import Geod

from floodbook.io.boxes import Box
from floodbook.io.coordinates import DEGREES, transformer
from floodbook.io.files import file_name, form_of
from floodbook.io.rasters import Raster
from floodbook.io.sources import Source
from floodbook.io.vectors import read_features
from floodbook.io.web import UnavailableError, document
from floodbook.messages import FloodbookError, suggest

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

API = "https://www.geoboundaries.org/api/current/gbOpen"
SEARCHES = (("ADM1", "ADM2"), ("ADM3",))
"""The levels that are searched together, until some hold the name. Lower ones are very large files."""
CREDIT = (
    "geoBoundaries (Runfola, D. et al. 2020, doi:10.1371/journal.pone.0231866), from {boundarySource}; "
    "{boundaryLicense}"
)


def box_around(source: Source) -> Box:
    """The least box that holds a raster or some shapes, whichever way round the Earth that is."""
    if form_of(source) == "raster" and source.data is None:
        raster = Raster(source)
        x, y = transformer(raster.crs, DEGREES).transform(*raster.outline())
    elif form_of(source) == "raster":
        west, south, east, north = source.data.rio.transform_bounds(DEGREES)
        x, y = np.array([west, east]), np.array([south, north])
    else:
        features = read_features(source)
        if source.data is None and not (shapely.get_dimensions(features.geometry.array) == 2).any():
            raise FloodbookError(f"{file_name(source)} must hold polygons, to bound an area.")
        edges = features.geometry if features.crs.is_geographic else features.segmentize(10_000)
        x, y = transformer(features.crs, DEGREES).transform(*edges.get_coordinates().to_numpy().T)
    x = min(x, x % 360, key=np.ptp)
    try:
        return Box.of([float(edge) for edge in (x.min(), y.min(), x.max(), y.max())])
    except ValueError:
        raise FloodbookError(
            f"{file_name(source)} spans no area, or half of the Earth. Check its `crs`, or give `area.bounds`."
        ) from None


def find_place(text: str, level: str | None = None) -> "GeoDataFrame":
    """The boundary of "COUNTRY, NAME", or of a country alone. Its `attrs` hold its `credit`."""
    country, name = (part.strip() for part in [*re.split(r"[,/:]", text, maxsplit=1), ""][:2])
    code, tried = _country_code(country), []
    try:
        levels = document(f"{API}/{code}/ALL/", lambda content: {row["boundaryType"]: row for row in _rows(content)})
    except UnavailableError as error:
        raise FloodbookError(f"{error} {f'Is {code} the code of a country?' * (error.status == 404)}".strip()) from None
    for wanted in [[f"ADM{level.upper().removeprefix('ADM')}"]] if level else SEARCHES if name else [["ADM0"]]:
        tried += [_units(levels[each]) for each in wanted if each in levels]
        units = pd.concat(tried, ignore_index=True) if tried else None
        if units is None:
            continue
        found = units[(units["shapeName"].map(_plain) == _plain(name)) | (units["shapeID"] == name)] if name else units
        if len(found) == 1:
            found.attrs["credit"] = CREDIT.format_map({"boundarySource": "its makers"} | levels[found["level"].item()])
            return found.reset_index(drop=True)
        if len(found):
            raise FloodbookError(
                f"{code} has {len(found)} such places. Choose one with --level, or give its ID as the name:"
                + "".join(_described(row) for row in found.head(30).itertuples())
            )
    if units is None:
        raise FloodbookError(f"geoBoundaries has no such level for {code}. It has {', '.join(levels) or 'none'}.")
    names = set(units["shapeName"].dropna())
    longer = sorted(own for own in names if _plain(name) in _plain(own))[:12]
    offer = f"It has {', '.join(longer)}." if longer else suggest(name, names)
    raise FloodbookError(
        f"{code} has no '{name}' in {', '.join(units['level'].unique())}. {offer if len(offer) < 500 else ''} "
        f"Its levels are {', '.join(levels)}; choose one with --level, or give --bounds."
    )


def _country_code(country: str) -> str:
    if re.fullmatch("[A-Za-z]{3}", country):
        return country.upper()
    codes = document(f"{API}/ALL/ADM0/", lambda text: {row["boundaryName"]: row["boundaryISO"] for row in _rows(text)})
    if found := [code for name, code in codes.items() if _plain(name) == _plain(country)]:
        return found[0]
    offer = suggest(country, [name for name in codes if _plain(country) in _plain(name)] or codes)
    raise FloodbookError(
        f"'{country}' is not a country of geoBoundaries. {offer if len(offer) < 500 else ''} Give the country first, "
        'by its name or its three-letter code, as in --place "IND, Thiruvananthapuram".'
    )


def _rows(content: bytes) -> list[dict[str, Any]]:
    reply = json.loads(content)
    return reply if isinstance(reply, list) else [reply]


def _units(level: dict[str, Any]) -> "GeoDataFrame":
    import pyogrio

    def parse(content: bytes) -> "GeoDataFrame":
        json.loads(content)["features"]  # so that GDAL takes it for nothing else
        return pyogrio.read_dataframe(io.BytesIO(content))[["shapeName", "shapeID", "geometry"]]

    units = document(level.get("simplifiedGeometryGeoJSON") or level["gjDownloadURL"], parse)
    return units.assign(level=level["boundaryType"])


def _described(unit: Any) -> str:
    (x, y), *_ = unit.geometry.representative_point().coords
    km2 = abs(Geod(ellps="WGS84").geometry_area_perimeter(unit.geometry)[0]) / 1e6
    return f"\n- {unit.shapeName}: {unit.level}, {km2:,.0f} km², at {x:.2f}, {y:.2f}; ID {unit.shapeID}"


def _plain(name: Any) -> str:
    """A name without its case, accents, spaces and punctuation.

    >>> _plain("São João-d'Aliança"), _plain("Đà Nẵng") == _plain("da nang")
    ('saojoaodalianca', True)
    """
    letters = unicodedata.normalize("NFKD", str(name).casefold()).translate(str.maketrans("đłøı", "dloi"))
    return "".join(filter(str.isalnum, letters))
