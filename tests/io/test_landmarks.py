import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 100, 100)
LIKE = GRID.raster(np.ones(GRID.shape))


@pytest.mark.parametrize("column", ["name", "NAME_EN", "Название", "ref"])
def test_lines_are_named_and_cut_to_the_grid(column, tmp_path):
    lines = [shapely.LineString([(499_000, y), (502_000, y)]) for y in (4_999_500, 4_999_600, 5_100_000)]
    roads = geopandas.GeoDataFrame({"lanes": 2, column: ["長安街", None, "Far"]}, geometry=lines, crs=32632)
    roads.to_crs(4326).to_file(tmp_path / "roads.gpkg")
    found = fb.read_landmarks(LIKE, roads=tmp_path / "roads.gpkg")
    assert found.name.tolist() == ["長安街", ""] and found.length.tolist() == pytest.approx([1000, 1000])


def test_a_district_gives_its_outline_and_a_site_its_first_column(tmp_path):
    square = shapely.box(500_100, 4_999_100, 500_300, 4_999_300)
    (tmp_path / "sites.csv").write_text("school,x,y\n007,500500,4999500\nunplaced,,\n")
    districts = geopandas.GeoDataFrame({"name": ["Ward"]}, geometry=[square], crs=32632)
    found = fb.read_landmarks(LIKE, districts=districts, sites=tmp_path / "sites.csv")
    assert found[["kind", "name"]].to_numpy().tolist() == [["district", "Ward"], ["site", "007"]]
    assert found.length.tolist() == [800, 0]
