"""The commented study file that `floodbook new` writes."""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from floodbook.io.boxes import Box
from floodbook.io.open_data import MARGIN_KM, products
from floodbook.messages import FloodbookError

_PLAIN: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 1000}

TEMPLATE = """\
# A Floodbook study. Paths are relative to this file; a URL, a folder of tiles or archive.zip/inner.tif works too.
# To use a line, remove its '#'. `floodbook check` lists every problem; docs/study-file.md describes every setting.

{name}
recipe: standard  # or quick (a first look), ontario, canada, brisbane, nigeria, vietnam

{inputs}# inventory: {{path: points.csv, field: flooded, crs: 'EPSG:4326'}}  # a column says flooded or dry
# inventory: {{path: flood.tif, flooded: [2], dry: [0]}}  # a raster of codes; other cells are unknown
# inventory: {{path: depth.tif, flooded: {{above: 0}}, dry: [nodata]}}  # a raster of depths
# inventory: {{path: extent.shp, mapped: surveyed.shp}}  # dry only where someone looked
# table: {{path: samples.csv, label: Flood, classes: [landuse], ignore: [FID]}}  # with factor values
# evaluation.inventory: few_floods.csv  # trains nothing; even a handful of points checks a map made with no record

## Optional layers. A factor whose layer is missing is left out, and the report says so.
# area: boundary.shp  # or {{bounds: [76.8, 8.4, 77.1, 8.7]}}: west, south, east and north in degrees
# rivers: rivers.gpkg  # without them, streams come from the DEM
# main_rivers: {{path: rivers.gpkg, where: "name = 'Ouse'"}}  # if notebook 01 draws the wrong ones
# water: lakes.gpkg  # permanent water, neither sampled nor scored
# roads: roads.gpkg
# railways: railways.gpkg
# land_cover: {{path: land_cover.tif, legend: worldcover}}  # or nlcd, corine
# soil: {{path: soil.gpkg, field: TYPE}}
# soil_group: {{path: soil.gpkg, field: GROUP}}  # A to D, for the curve number
# geology: {{path: geology.shp, field: ROCK}}
# layers: {{ndvi: {{path: ndvi.tif, kind: continuous, direction: falling}}}}  # any factor of your own
## `layers` may also be a folder of ready rasters, or one stack. A name such as slope replaces the derived factor.
# stations: {{path: gauges.csv, fields: [rainfall]}}
# storm_mm: 100  # for effective precipitation

## An AHP map by your own judgements: docs/ahp.md. A higher rank is more flood-prone.
# models: {{ahp: {{matrix: judgements.csv}}}}  # or {{ahp: {{weights: {{slope: 40, hand: 60}}}}}}
# ratings: {{slope: {{breaks: [2, 5, 15, 30], ranks: [5, 4, 3, 2, 1]}}}}

## Optional choices, which replace the recipe's.
# grid: {{crs: 'EPSG:32617', cell_size: 30}}
# routing: d8  # or dinf, mfd
# sampling: {{points: 1700, folds: 5}}
# factors: [slope, twi, hand]
# models: {{recommended: {{}}, random_forest: {{n_estimators: 800}}, ann: {{members: 50}}}}
# models.random_forest: {{n_estimators: 800}}  # one model's parameters; the other models stay
# figures: {{width_mm: 90, labels: {{twi: Wetness index}}}}
# classes: {{method: equal}}  # or quantile, natural
# seed: 0

## Optional notebooks: 09 to 12.
# experiments: {{sizes: [200, 800], jackknife: true}}
# transfer: {{watersheds: 4}}
# inundation: {{rain_mm: 100, rain_hours: 1, hours: 12}}
# rises_m: [0.5, 1, 2]  # floods this much higher than the recorded one
# return_periods: {{10: ten.tif, 100: hundred.shp}}  # two or more floods by years, each written like `inventory`
"""
OWN_FILES = """\
## The elevation model; remove it if all of your factors are ready, as `layers` or in a `table`.
## Any input also takes crs, nodata, layer, where, encoding, sha256 and credit.
## With an `area`, most may be open data in place of a file, such as {source: copernicus}: see docs/open-data.md.
dem: dem.tif  # or {path: dem.tif, units: ft}, if the heights are in feet

## The record of floods. Keep one of these lines; or none, for maps from the terrain that nothing local has checked.
inventory: floods.gpkg  # points, flooded polygons, or a raster of 0 and 1
"""
OPEN_DATA = """\
## The area, and its open data. The first run fetches that into open_data/, and later ones use it offline.
## A file of your own may take the place of any source, as in `dem: lidar.tif`. See docs/open-data.md.
{area}
{chosen}
# layers: {{rainfall: {{source: chelsa}}}}  # the mean of a year, for the overlays and the models that learn
# soil_group: {{source: soilgrids}}  # for the curve number

## The record of floods. With none, the maps come from the terrain, and nothing local has checked them.
# inventory: {{source: gfm, dates: [2024-05-01, 2024-05-20]}}  # what radar saw between these days, since 2015
# inventory: floods.gpkg  # points, flooded polygons, or a raster of 0 and 1
"""
LOWER_48 = [
    *[(-125.5, 48.1), (-122.4, 48.1), (-122.4, 48.9), (-95.5, 48.9), (-94.5, 48.4), (-89, 47.8), (-84.9, 46.4)],
    *[(-82.7, 45), (-82.7, 42.9), (-83.3, 42.4), (-83.3, 41.6), (-80.5, 42.2), (-78.8, 42.8), (-78.9, 43.5)],
    *[(-76.4, 43.8), (-74.7, 44.9), (-71.2, 44.9), (-69.2, 47), (-67.9, 46.9), (-67.9, 45.5), (-66.9, 44.3)],
    *[(-69.5, 41), (-79.8, 26), (-80.2, 24.2), (-83, 24.2), (-97, 26.2), (-99, 26.6), (-101.3, 29.9), (-102.8, 30)],
    *[(-103.2, 29.3), (-104.4, 29.8), (-106.4, 31.9), (-108.4, 31.9), (-108.4, 31.5), (-111, 31.5), (-114.6, 32.9)],
    *[(-118, 32.6), (-121.5, 33.5), (-125.5, 40)],
]
"""An outline that keeps within the land borders of the 48 contiguous United States."""
MOST_CELLS = 50_000_000
"""A DEM that would have more is taken at its coarser resolution."""
MOST_COVER_KM2 = 200_000
"""Land cover is read at 10 m, which takes long for a larger area."""


def chosen_sources(box: Box) -> dict[str, tuple[dict[str, Any], str]]:
    """The open data for the main map and the exposure of an area: each setting, its value and a remark."""
    import shapely

    wide = box.widened(MARGIN_KM)
    km2, bare = math.prod(wide.km), shapely.Polygon(LOWER_48).contains(shapely.box(*wide))
    dem: dict[str, Any] = {"source": "3dep" if bare else "copernicus"}
    fine, coarse = products()[dem["source"]].resolutions
    dem |= {"resolution": coarse} if km2 * 1e6 / fine**2 > MOST_CELLS else {}
    chosen = {
        "dem": (dem, "bare earth" if bare else "a surface model: trees and roofs are in its heights"),
        "rivers": ({"source": "hydrorivers"}, "which rivers are main, and how large"),
        "water": ({"source": "jrc_water"}, "permanent water"),
        "land_cover": ({"source": "worldcover"}, "for the overlays and the curve number"),
        "exposure.population": ({"source": "ghs_pop"}, "people in each class"),
    }
    if km2 > MOST_COVER_KM2:
        del chosen["land_cover"]
    reach = {key: products()[value["source"]].latitudes for key, (value, _) in chosen.items()}
    return {key: own for key, own in chosen.items() if reach[key][0] < box.north and box.south < reach[key][1]}


def study_text(name: str, area: Any = None, box: Box | None = None) -> str:
    """A commented study file: of the user's own files, or else of open data for an `area` that lies in the box."""

    def line(key: str, value: Any) -> str:
        flow = isinstance(value, dict) and "credit" not in value
        text = yaml.safe_dump([value] if flow else {key: value}, default_flow_style=flow, **_PLAIN).strip()
        return f"{key}: {text[1:-1]}" if flow else text

    if not box:
        return TEMPLATE.format(name=line("name", name), inputs=OWN_FILES)
    chosen = chosen_sources(box)
    lines = "\n".join(f"{line(key, value)}  # {remark}" for key, (value, remark) in chosen.items())
    rest = re.sub(rf"(?m)^# (area|table|{'|'.join(chosen)}):.*\n", "", TEMPLATE)
    return rest.format(name=line("name", name), inputs=OPEN_DATA.format(area=line("area", area), chosen=lines))


def refuse_existing(folder: Path) -> None:
    """Refuse a folder that has a study file already."""
    if (folder / "study.yml").exists():
        raise FloodbookError(f"{folder / 'study.yml'} is there already. Edit it, or choose another folder.")


def write_template(folder: Path, area: Any = None, box: Box | None = None) -> Path:
    """Write `study_text` as `study.yml` in the folder, named after it, and return its path."""
    folder = folder.expanduser()
    refuse_existing(folder)
    path = folder / "study.yml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(study_text(folder.resolve().name, area, box), encoding="utf-8")
    except OSError as error:
        raise FloodbookError(f"{path} cannot be written: {error.strerror}. Choose another folder.") from None
    return path
