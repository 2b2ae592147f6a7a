"""A simulated valley whose record stops short of its south, with people, roads and sites under awkward names."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from floodbook.runs import run_study

NAME = "Łąka <b>&amp; #image(1) $x$"
SITES = ['=HYPERLINK("x")', "</script><img src=x onerror=alert(1)>", "北京市 स्कूल", "Far away", "Unplaced"]
CELLS = [(20, 59), (20, 3), (100, 50), (20, 900)]
"""The rows and columns of the sites that have a place."""


@pytest.fixture(scope="session")
def town(make_valley, tmp_path_factory):
    settings = {
        "name": NAME,
        "inventory": {
            "path": "flood.tif",
            "credit": "The county",
            "licence": "CC0",
            "address": "https://example.org/f",
        },
        "roads": "roads.gpkg",
        "factors": ["slope", "hand"],
        "models": {"logistic": {}},
        "sampling": {"points": 200, "folds": 2, "cells": 2000},
        "evaluation": {"bootstrap": 20, "baselines": False, "checks": []},
        "exposure": {"population": "people.tif", "points": {"path": "sites.csv", "crs": "EPSG:32617"}},
        "rises_m": [1],
    }
    folder = make_valley(tmp_path_factory.mktemp("report") / "town", **settings)
    with rasterio.open(folder / "flood.tif", "r+") as flood, rasterio.open(folder / "dem.tif") as dem:
        flood.nodata = 255
        flood.write(np.where(np.indices(flood.shape)[0] < 88, flood.read(1), 255), 1)
        with rasterio.open(folder / "people.tif", "w", **dem.profile) as people:
            people.write(np.full(dem.shape, 2, np.float32), 1)
    road = shapely.LineString([(500_100, 3_998_500), (502_600, 3_998_400)])
    geopandas.GeoDataFrame({"name": ["Rue de l'Église"]}, geometry=[road], crs=32617).to_file(folder / "roads.gpkg")
    places = pd.DataFrame([(500_015 + 30 * column, 3_999_985 - 30 * row) for row, column in CELLS], columns=["x", "y"])
    own = pd.DataFrame({"code": ["007", "1e3", "03", "4", "5"], "name": SITES, "class": list("ABCDE")})
    own.join(places).to_csv(folder / "sites.csv", index=False)
    return run_study(folder, folder.parent / "runs")
