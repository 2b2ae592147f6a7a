import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import Transformer
from rasterio.crs import CRS

from floodbook.evaluation.exposure import exposure_table
from floodbook.evaluation.sites import site_scores
from floodbook.grid import Grid
from floodbook.io.geotiff import open_raster
from floodbook.io.landmarks import read_landmarks
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.workflow.runs.tables import read_table, write_table

pytestmark = pytest.mark.filterwarnings("error")
WEST, NORTH = 500_000, 4_500_000
GRID = Grid(CRS.from_epsg(32617), Affine(10, 0, WEST, 0, -10, NORTH), 100, 700)


def write_raster(path, values, grid):
    with rasterio.open(
        path, "w", "GTiff", grid.width, grid.height, 1, grid.crs, grid.transform, "float32", np.nan
    ) as file:
        file.write(values, 1)
    return path


@pytest.fixture(params=["in memory", "lazy"])
def classes(tmp_path, request):
    """7 km by 1 km: class 1 for 4 km, class 5 for 2 km over a block's edge, and then 1 km of no data."""
    values = np.tile(np.repeat(np.float32([1, 5, np.nan]), [400, 200, 100]), (100, 1))
    path = write_raster(tmp_path / "classes.tif", values, GRID)
    return open_raster(path) if request.param == "lazy" else GRID.raster(values)


def vectors(path, shapes, **columns):
    """Write shapes given in metres east and south of the grid's corner."""
    placed = shapely.transform(shapes, lambda points: points * [1, -1] + [WEST, NORTH])
    gpd.GeoDataFrame(columns, geometry=placed, crs=GRID.crs).to_file(path)
    return path


def whole_area(classes, column, **exposure):
    return list(exposure_table(classes, **exposure)[column])


def test_area_alone(classes):
    table = exposure_table(classes)
    assert list(table) == ["district", "class", "area_km2"]
    assert list(table["area_km2"]) == pytest.approx([4, 0, 0, 0, 2])


@pytest.mark.parametrize("size", [4, 10, 125, 1000])
def test_an_even_population_is_shared_by_area_on_any_grid(classes, tmp_path, size):
    grid = Grid(GRID.crs, Affine(size, 0, WEST - 330, 0, -size, NORTH + 330), 2000 // size, 8000 // size)
    write_raster(tmp_path / "people.tif", np.full(grid.shape, 1000 * grid.cell_km2, np.float32), grid)
    found = whole_area(classes, "population", population=tmp_path / "people.tif")
    assert found == pytest.approx([4000, 0, 0, 0, 2000], rel=0.005)


def test_a_town_on_a_grid_in_degrees_keeps_its_total(classes, tmp_path):
    longitude, latitude = Transformer.from_crs(GRID.crs, 4326, always_xy=True).transform(WEST + 5100, NORTH - 500)
    grid = Grid(CRS.from_epsg(4326), Affine(0.001, 0, longitude - 0.1, 0, -0.001, latitude + 0.1), 200, 200)
    people = np.full(grid.shape, np.nan, np.float32)
    people[98:102, 98:102], people[100, 80], people[0, 0] = 100, 7, 5000
    write_raster(tmp_path / "people.tif", people, grid)
    assert whole_area(classes, "population", population=tmp_path / "people.tif") == pytest.approx([7, 0, 0, 0, 1600])


def test_a_population_raster_that_misses_the_area_is_reported(classes, tmp_path):
    def count(west):
        grid = Grid(GRID.crs, Affine(1000, 0, west, 0, -1000, NORTH), 1, 3)
        write_raster(tmp_path / f"{west}.tif", np.ones(grid.shape, np.float32), grid)
        return whole_area(classes, "population", population=tmp_path / f"{west}.tif")

    with pytest.warns(FloodbookWarning, match="covers 50%"):
        assert sum(count(WEST)) == pytest.approx(3)
    with pytest.raises(FloodbookError):
        count(WEST + 50_000)


def test_buildings_and_roads_by_district(classes, tmp_path):
    two_wings = shapely.MultiPolygon([shapely.box(10, 10, 20, 20), shapely.box(30, 10, 40, 20)])
    footprints = [two_wings, *(shapely.box(x, 500, x + 10, 510) for x in (4500, 5500, 6500, 9000))]
    exposure = {
        "buildings": vectors(tmp_path / "buildings.gpkg", footprints),
        "districts": vectors(
            tmp_path / "districts.gpkg", shapely.box([0, 3000], 0, [3000, 5000], 1000), name=["=West", "Middle"]
        ),
    }
    roads = vectors(tmp_path / "roads.gpkg", shapely.linestrings([[(-500, 55), (9000, 55)], [(5, 5), (305, 405)]]))
    table = exposure_table(classes, roads=roads, **exposure)
    assert table[table["area_km2"] > 0].round(6).to_numpy().tolist() == [
        ["whole area", 1, 4, 1, 4.5],
        ["whole area", 5, 2, 2, 2],
        ["=West", 1, 3, 1, 3.5],
        ["Middle", 1, 1, 0, 1],
        ["Middle", 5, 1, 1, 1],
        ["in no district", 5, 1, 1, 1],
    ]


def test_shapes_may_be_in_memory_or_all_off_the_map(classes):
    def houses(*east):
        return gpd.GeoDataFrame(geometry=shapely.points(WEST + np.array(east), NORTH - 55), crs=GRID.crs)

    assert whole_area(classes, "buildings", buildings=houses(15, 25, 4500)) == [2, 0, 0, 0, 1]
    assert whole_area(classes, "buildings", buildings=houses(6500)) == [0] * 5


def test_further_classes_are_counted_and_scores_refused(classes):
    assert exposure_table(classes + 2).set_index("class")["area_km2"][[3, 7]].tolist() == pytest.approx([4, 2])
    with pytest.raises(FloodbookError, match="holds scores"):
        exposure_table(classes / 10)


def test_roads_that_are_not_lines_have_no_length(classes, tmp_path):
    with pytest.warns(FloodbookWarning, match="no lines"):
        assert "road_km" not in exposure_table(classes, roads=tmp_path / "classes.tif")


def test_sites_get_each_maps_value_or_a_blank(classes, tmp_path):
    write_raster(tmp_path / "score.tif", np.tile(np.arange(700, dtype=np.float32) / 1000, (100, 1)), GRID)
    sites = {"x": WEST + np.array([5555, 15, 6505, -5]), "y": NORTH - 55, "score": list("abcd")}
    pd.DataFrame(sites).to_csv(tmp_path / "sites.csv", index=False)
    points = Source(path=tmp_path / "sites.csv", crs="EPSG:32617")
    with pytest.warns(FloodbookWarning, match="1 of the sites"):
        table = site_scores(points, {"score": open_raster(tmp_path / "score.tif"), "class": classes})
    np.testing.assert_allclose(table[["score", "class"]].T, [[0.555, 0.001, 0.65, np.nan], [5, 1, np.nan, np.nan]])
    assert list(table["score_given"]) == list("abcd")
    assert list(exposure_table(classes, buildings=points)["buildings"]) == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("form", ["csv", "xlsx", "gpkg"])
@pytest.mark.parametrize("names", [["01554000", "1.10", "Nan"], ["01554000", "1.10", "1.1"], ["NA", "-1.50", "n/a"]])
def test_sites_keep_their_names_through_the_saved_table(classes, tmp_path, form, names):
    path, own = tmp_path / f"sites.{form}", {"name": names, "beds": pd.array([1554000, None, 7])}
    table = pd.DataFrame({"x": WEST + 15, "y": NORTH - 55, **own})
    if form == "gpkg":
        vectors(path, shapely.points([(15, 55)] * 3), **own)
    else:
        getattr(table, "to_csv" if form == "csv" else "to_excel")(path, index=False)
    saved = tmp_path / "saved.csv"
    sites = read_table(saved, write_table(site_scores(Source(path=path, crs="EPSG:32617"), {"class": classes}), saved))
    assert list(sites["name"]) == names and list(sites["beds"].fillna("")) == ["1554000", "", "7"]
    assert [line.split(",")[0] for line in saved.read_text().splitlines()[1:]] == names


def test_sites_with_lists_or_undecoded_names(classes, tmp_path):
    place = '"geometry": {"type": "Point", "coordinates": [-80.99, 40.65]}'
    (tmp_path / "sites.json").write_text(f'{{"type": "Feature", "properties": {{"a": [1], "b": {{"c": 2}}}}, {place}}}')
    sites = site_scores(Source(path=tmp_path / "sites.json"), {"class": classes})
    assert sites.loc[0, ["a", "class"]].tolist() == ["[1]", 1]
    (tmp_path / "sites.csv").write_bytes("name,lon,lat\nŁódź,-80.99,40.65\n".encode("cp1250"))
    with pytest.raises(FloodbookError, match="`encoding`"):
        site_scores(Source(path=tmp_path / "sites.csv"), {"class": classes})


def test_land_in_two_districts_counts_in_both(classes, tmp_path):
    spans = {"Town": (0, 5000), "Centre": (3000, 4500), "Twin": (3000, 4500), "East": (4995, 5500), "Far": (8000, 9000)}
    west, east = zip(*spans.values(), strict=True)
    districts = vectors(tmp_path / "districts.gpkg", shapely.box(west, 0, east, 1000), name=list(spans))
    houses = vectors(tmp_path / "houses.gpkg", shapely.points([(15, 55), (4205, 55)]))
    table = exposure_table(classes, districts=districts, buildings=houses)
    sums = table.groupby("district", sort=False)[["area_km2", "buildings"]].sum().round(1)
    assert dict(zip(sums.index, sums.to_numpy().tolist(), strict=True)) == {
        "whole area": [6, 2],
        "Town": [5, 2],
        "Centre": [1.5, 1],
        "Twin": [1.5, 1],
        "East": [0.5, 0],
        "in no district": [0.5, 0],
    }
    assert list(sums.index[[0, -1]]) == ["whole area", "in no district"]


def test_a_site_with_an_outline_is_read_at_its_worst_cell_and_every_site_has_one_row(classes, tmp_path):
    shapes = {
        "campus": shapely.box(3000, 100, 4002, 200),
        "unplaced": None,
        "road": shapely.LineString([(-900, 55), (100, 55), (4505, 55)]),
        "pumps": shapely.MultiPoint([(15, 55), (4205, 55)]),
        "field": shapely.box(12, 12, 14, 14),
        "well": shapely.MultiPoint([(17, 55)]),
        "beyond": shapely.box(8000, 0, 8100, 100),
    }
    path = vectors(tmp_path / "sites.gpkg", list(shapes.values()), name=list(shapes), recorded_depth=9.9)
    freeboard = GRID.raster(np.tile(400 - np.arange(700, dtype=np.float32), (100, 1))).where(classes.notnull())
    with pytest.warns(FloodbookWarning, match="no usable coordinates"), pytest.warns(match="1 of the sites"):
        table = site_scores(Source(path=path), {"class": classes, "freeboard": freeboard})
    assert list(table["name"]) == list(shapes) and list(table["class"].fillna(0)) == [5, 0, 5, 5, 1, 1, 0]
    np.testing.assert_array_equal(table["freeboard"], [0, np.nan, -50, -20, 399, 399, np.nan])
    assert list(table["x"][[0, 5]] - WEST) == [4005, 17]
    assert "recorded_depth_given" in table and "recorded_depth" not in table
    assert read_landmarks(classes, sites=path).groupby("kind")["name"].agg(set).to_dict() == {
        "site": {"pumps", "well"},
        "site outline": {"campus", "road", "field"},
    }


@pytest.mark.parametrize("head, place", [("x,y", "500015,4499945"), ("wkt", "POINT (500015 4499945)")])
def test_a_site_with_nothing_but_a_name_is_named(classes, tmp_path, head, place):
    (path := tmp_path / "sites.csv").write_text(f"name,{head}\nMill,{place}\nNew school,\nInn,{place}\n")
    with pytest.warns(FloodbookWarning, match="left out as remarks: New school"):
        assert list(site_scores(Source(path=path, crs="EPSG:32617"), {"class": classes})["name"]) == ["Mill", "Inn"]
