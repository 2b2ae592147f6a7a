"""The real areas of the data folder: their DEMs, floods and depths, read as a user would read them."""

from harness import data_folder

import floodbook as fb
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study

SHIPPED = ["york", "muncy", "selinsgrove", "gardiner"]
AREAS = [
    *("red-river", *SHIPPED, "omaha", "trafford", "muncie", "crescent_city", "mission", "jakarta", "jiangbei"),
    *("campo_grande", "antas", "waikanae", "lyons", "fredericton"),
]
PAIRS = [  # an area, a flood, and a larger one
    ("muncy", "rp10", "rp500"),
    ("trafford", "rp30", "rp1000"),
    ("mission", "rp10", "rp200"),
    ("crescent_city", "AASZa", "CSZe"),
    ("muncy", "rp10", "rp100"),
    ("muncy", "rp100", "rp500"),
    ("trafford", "rp100", "rp1000"),
    ("mission", "rp10", "rp1000"),
    ("mission", "rp200", "rp1000"),
    ("crescent_city", "KmSZa", "AASZb"),
    ("crescent_city", "TOHa", "CSZd"),
    ("selinsgrove", "rp100", "rp500"),
]
WITH_DEPTHS = [  # an area, a flood, and the name of its depths
    ("muncy", "rp10", "rp10"),
    ("muncy", "rp100", "rp100"),
    ("muncy", "rp500", "rp500"),
    ("mission", "rp10", "rp10"),
    ("mission", "rp200", "rp200"),
    ("crescent_city", "AASZa", "AASZa"),
    ("crescent_city", "CSZe", "CSZe"),
    ("antas", None, "run"),
    ("waikanae", None, "run"),
    ("jakarta", None, "current"),
    ("jiangbei", None, "storm"),
    ("campo_grande", None, "run"),
]
MUNCY = {"rp10": "10pct", "rp100": "01pct", "rp500": "0_2pct"}
FOOT = 0.3048


def inputs_of(name):
    """The files of an area that is no shipped study, as settings. Those of `benchmark` have no layer but the DEM."""
    if name == "red-river":
        folder = data_folder() / name / "Raw_Data.zip" / "Raw_Data"
        files = {"dem": "DEM_cut_rs.tif", "inventory": "Red_River_rc.tif", "rivers": "Red_River_UTM.shp"}
        return {key: str(folder / file) for key, file in files.items()}
    folder = data_folder() / "benchmark" / name
    return {
        "dem": {"path": str(folder / "dem.tif"), "nodata": -9999},
        "inventory": {"path": str(folder / "labels.tif"), "flooded": [1], "dry": [0]},
    }


def open_study(name):
    """An area and its main flood under the `standard` recipe."""
    if name in SHIPPED:
        return load_study(name, "standard")
    return Study(name=name, default_factors=load_study("york", "standard").default_factors, **inputs_of(name))


def read_dem(name):
    if name in ("muncy", "selinsgrove"):
        return fb.read_dem(load_study(name).dem, cell_size=10)
    return fb.read_dem(data_folder() / "benchmark" / name / "dem.tif", nodata=-9999)


def read_flood(name, event, like):
    """One of an area's floods; its main one if `event` is None."""
    if name == "muncy":
        return fb.read_inventory(_muncy_depths(event), like, flooded={"above": 0}, dry=["nodata"])
    if name == "selinsgrove":
        flooded, dry = ([100], [500, "nodata"]) if event == "rp100" else ([100, 500], ["nodata"])
        return fb.read_inventory(data_folder() / name / "saved_zones_logLin.tif", like, flooded=flooded, dry=dry)
    file = f"labels_{event}.tif" if event else "labels.tif"
    return fb.read_inventory(data_folder() / "benchmark" / name / file, like, flooded=[1], dry=[0])


def read_depths(name, event, like, aligned=True):
    """A flood's modelled depths in metres. Muncy's are published 7.5 m east and 2.5 m south of its DEM's banks."""
    if name == "muncy":
        east, south = (7.5 / FOOT, 2.5 / FOOT) if aligned else (0, 0)
        moved = like.assign_coords(x=like.x + east, y=like.y - south)
        return like.copy(data=fb.read_layer(_muncy_depths(event), moved, kind="continuous").to_numpy() * FOOT)
    file = data_folder() / "benchmark" / name / f"depth_{event}.tif"
    return fb.read_layer(file, like, kind="continuous", nodata=-9999)


def _muncy_depths(event):
    return data_folder() / "muncy" / f"depth_{MUNCY[event]}_projected_clipped.tif"
