"""The commented study file that `floodbook new` writes."""

from pathlib import Path

import yaml

from floodbook.messages import FloodbookError

TEMPLATE = """\
# A Floodbook study. Paths are relative to this file; a URL, a folder of tiles or archive.zip/inner.tif works too.
# To use a line, remove its '#'. `floodbook check` lists every problem; docs/study-file.md describes every setting.

{name}
recipe: standard  # or quick (a first look), ontario, canada, brisbane, nigeria, vietnam

## The elevation model; remove it if all of your factors are ready, as `layers` or in a `table`.
## Any input also takes crs, nodata, layer, where, encoding, sha256 and credit.
dem: dem.tif  # or {{path: dem.tif, units: ft}}, if the heights are in feet

## The record of floods. Keep one of these lines; or none, for maps from the terrain that nothing local has checked.
inventory: floods.gpkg  # points, flooded polygons, or a raster of 0 and 1
# inventory: {{path: points.csv, field: flooded, crs: 'EPSG:4326'}}  # a column says flooded or dry
# inventory: {{path: flood.tif, flooded: [2], dry: [0]}}  # a raster of codes; other cells are unknown
# inventory: {{path: depth.tif, flooded: {{above: 0}}, dry: [nodata]}}  # a raster of depths
# inventory: {{path: extent.shp, mapped: surveyed.shp}}  # dry only where someone looked
# table: {{path: samples.csv, label: Flood, classes: [landuse], ignore: [FID]}}  # with factor values
# evaluation.inventory: few_floods.csv  # trains nothing; even a handful of points checks a map made with no record

## Optional layers. A factor whose layer is missing is left out, and the report says so.
# area: boundary.shp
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


def write_template(folder: Path) -> Path:
    """Write `study.yml` in the folder, named after it, and return its path. An existing one is refused."""
    folder = folder.expanduser()
    name = yaml.safe_dump({"name": folder.resolve().name}, allow_unicode=True, width=1000).strip()
    path = folder / "study.yml"
    if path.exists():
        raise FloodbookError(f"{path} is there already. Edit it, or choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(TEMPLATE.format(name=name), encoding="utf-8")
    except OSError as error:
        raise FloodbookError(f"{path} cannot be written: {error.strerror}. Choose another folder.") from None
    return path
