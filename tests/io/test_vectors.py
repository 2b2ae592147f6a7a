import json
import zipfile
from contextlib import nullcontext

import geopandas
import numpy as np
import pytest
from shapely import GeometryCollection, LineString, MultiPolygon, Point, Polygon, box, force_3d, to_geojson

import floodbook as fb
from floodbook.io.inventory import read_inventory
from floodbook.io.sources import Inventory, Source
from floodbook.io.vectors import holds_shapes, place_shapes, read_area, read_features, read_mask, read_shapes
from floodbook.messages import FloodbookError, FloodbookWarning


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson", "a.kml"])
def test_3d_multi_part_and_self_crossing_shapes(shapes, grid, name):
    bow, parts = Polygon([(20, 0), (40, 10), (40, 0), (20, 10)]), MultiPolygon([box(0, 0, 5, 5), box(0, 10, 5, 15)])
    source = Source(path=shapes(force_3d([bow, parts], 9), name, crs="EPSG:4326"))
    found = read_shapes(source, grid)
    assert found.area.sum() == pytest.approx(15_000, rel=1e-4) and found.is_valid.all() and not found.has_z.any()
    assert read_mask(source, grid).sum() == 150


def test_overlapping_parts_leave_no_hole(shapes, grid):
    assert read_mask(Source(path=shapes([MultiPolygon([box(0, 0, 6, 5), box(4, 0, 10, 5)])])), grid).sum() == 50


def test_collections_spikes_and_blank_shapes(shapes, grid):
    spiked = Polygon([(0, 0), (5, 0), (9, 0), (5, 0), (5, 5)])
    path = shapes([spiked, None, Polygon(), GeometryCollection([box(0, 0, 1, 1), Point(1, 1)])])
    with pytest.warns(FloodbookWarning, match="2 features"):
        assert sorted(read_shapes(Source(path=path), grid).geom_type) == ["Point", "Polygon", "Polygon"]


def test_kmz_folders_are_all_read_and_geopackage_layers_are_chosen(shapes, grid, tmp_path):
    mark = "<Folder><name>{}</name><Placemark><Point><coordinates>9,45.15</coordinates></Point></Placemark></Folder>"
    with zipfile.ZipFile(tmp_path / "a.KMZ", "w") as archive:
        archive.writestr("doc.kml", f"<kml><Document>{mark.format('May')}{mark.format('June')}</Document></kml>")
    assert list(read_features(Source(path=tmp_path / "a.KMZ")).folder) == ["May", "June"]
    shapes([box(0, 0, 2, 2)], layer="lakes")
    path = shapes([LineString([(0, 0.5), (49.5, 0.5)])], layer="roads")
    with pytest.raises(FloodbookError, match="lakes, roads"):
        read_mask(Source(path=path), grid)
    assert read_mask(Source(path=path, layer="roads"), grid).sum() == 50


def test_shapefile_sidecars(shapes, grid, tmp_path):
    shapes([box(0, 0, 2, 2)], "a.shp")
    for part in tmp_path.iterdir():
        part.rename(part.with_name(part.name.upper()))
    path = tmp_path / "A.SHP"
    assert read_mask(Source(path=path), grid).sum() == 4
    path.with_suffix(".PRJ").unlink()
    with pytest.raises(FloodbookError, match=r"A\.SHP has no CRS.*`crs`"):
        read_mask(Source(path=path), grid)
    assert read_mask(Source(path=path, crs="EPSG:32632"), grid).sum() == 4
    path.with_suffix(".SHX").unlink()
    with pytest.raises(FloodbookError, match=r"lacks its \.shx"):
        read_mask(Source(path=path), grid)


def test_where(shapes, grid):
    path = shapes([box(0, 0, 2, 2), box(5, 5, 8, 8)], ZONE=["A", "X"])
    assert read_mask(Source(path=path, where="zone = 'X'"), grid).sum() == 9
    for where, message in (
        ("ZONE = 'B'", "ZONE holds A, X"),
        (""""ZOME" != 'A'""", "columns: ZONE"),
        ("1; DROP", "understood"),
    ):
        with pytest.raises(FloodbookError, match=message):
            read_mask(Source(path=path, where=where), grid)


def test_where_on_text_fields(shapes):
    path = shapes([box(0, 0, 2, 2)] * 3, depth=["10", "1.5", None], kind=["", "X", " "])
    assert read_features(Source(path=path, where="depth > 2")).index.tolist() == [0]
    assert read_features(Source(path=path, where="kind <> 'X'")).index.tolist() == [0, 2]


def test_world_sized_shapes_and_near_misses(shapes, text, grid):
    assert read_mask(
        Source(path=text(json.dumps(box(-180, -89, 180, 89).__geo_interface__), "world.geojson")), grid
    ).all()
    assert len(read_shapes(Source(path=shapes([LineString([(60, 0), (60, 40)])])), grid)) == 1


def test_area(shapes, grid):
    with pytest.warns(FloodbookWarning, match="50%"):
        assert read_area(shapes([box(40, 0, 60, 10)]), grid).sum() == 100
    with pytest.raises(FloodbookError, match="must hold polygons"):
        read_area(shapes([box(0, 0, 9, 9).boundary], "ring.gpkg"), grid)


def test_stray_parts_go_from_a_feature_but_a_river_keeps_its_line(shapes, grid):
    line = LineString([(10, 0.5), (19.5, 0.5)])
    nested = GeometryCollection([GeometryCollection([MultiPolygon([box(0, 0, 10, 2)]), Point(30, 30)]), line])
    source = Source(path=shapes([nested, GeometryCollection([line, Point(9, 9)]), Point(5, 5)]))
    placed = place_shapes(read_features(source), source, grid)
    assert placed.geom_type.to_dict() == {0: "Polygon", 1: "LineString", 2: "Point"} and len(placed) == 3
    assert read_shapes(source, grid).loc[0].length.sum() == 240 + 95
    source = Inventory(path=shapes([nested], "flood.gpkg"))
    assert (read_inventory(source, grid) == 1).sum() == 20


@pytest.mark.filterwarnings("ignore:.*fit the grid")
@pytest.mark.parametrize("form", ["wkt", "ewkt", "geojson", "degrees"])
def test_a_table_of_polygons_and_lines(shapes, grid, tmp_path, form):
    circle = Point(20, 20).buffer(10, quad_segs=2000)  # longer as text than the csv module's longest field
    path = shapes([circle, LineString([(0, 0.5), (49.5, 0.5)]), box(0, 30, 5, 35)], kind=["01", "01", "1"])
    features = read_features(Source(path=path))
    texts = {
        "wkt": features.geometry.to_wkt(),
        "ewkt": "SRID=3857;" + features.geometry.to_crs(3857).to_wkt(),
        "geojson": to_geojson(features.geometry.to_crs(4326).array),
        "degrees": features.geometry.to_crs(4326).to_wkt(),
    }
    features[["kind"]].assign(shape=texts[form]).to_csv(tmp_path / "shapes.csv", index=False)
    source = Source(path=tmp_path / "shapes.csv", where="kind = '01'")
    assert holds_shapes(source)
    np.testing.assert_array_equal(read_mask(source, grid), read_mask(Source(path=path, where="kind = '01'"), grid))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,wkt\n1,POINT (9 45.15)\n2,"POLYGON ((9 45, 9.1 45"\n', "row 3.*whole WKT"),
        ("id,wkt\n1,POINT (300100 200900)\n", "`crs` setting"),
        ("id,wkt\n1,SRID=4326;POINT (9 45.15)\n2,SRID=3857;POINT (9 45)\n", "4326, 3857"),
        ("from,to\nPOINT (9 45),POINT (9 45.15)\n", "columns: {geometry: from}"),
        ("id,wkt\n1,POINT (45.15 9)\n", "exchanged"),
        ("id,name\n1,Point (north)\n", "no shapes"),
    ],
)
def test_refusals_of_shapes_in_a_table(text, grid, content, message):
    with pytest.raises(FloodbookError, match=message):
        read_shapes(Source(path=text(content)), grid)


@pytest.mark.parametrize(("encoding", "name"), [("cp1250", "Łódź"), ("gbk", "郑州"), ("utf-8", "Крымск")])
def test_a_shapefiles_encoding(shapes, tmp_path, encoding, name):
    path = tmp_path / "towns.shp"
    read_features(Source(path=shapes([box(0, 0, 2, 2)], town=[name]))).to_file(path, encoding=encoding)
    assert read_features(Source(path=path)).town.item() == name
    path.with_suffix(".cpg").write_text("1252")
    assert read_features(Source(path=path, encoding=encoding)).town.item() == name
    path.with_suffix(".cpg").unlink()
    source = Source(path=path, where=f"town = '{name}'")
    assert len(read_features(Source(path=path))) == 1
    with nullcontext() if encoding == "utf-8" else pytest.raises(FloodbookError, match="`encoding`"):
        assert len(read_features(source)) == 1


def bands(*values):
    return np.tile(np.repeat(np.uint8(values), 50 // len(values)), (40, 1))


def test_occurrence_needs_values(raster, grid):
    occurrence = bands(0, 3, 98, 3, 255)
    path = raster(occurrence)
    with pytest.raises(FloodbookError, match=r"0, 3, 98, 255.*`values"):
        read_mask(path, grid)
    for values in ({"above": 75}, [98], 98):
        assert (read_mask(path, grid, values=values) == (occurrence == 98)).all()


@pytest.mark.parametrize("mark", [1, 255])
def test_one_value_beside_zero_needs_no_setting(raster, grid, mark):
    path = raster(bands(0, mark))
    assert read_mask(path, grid).sum() == read_mask(path, grid, values={"above": 0}).sum() == 1000


def test_shapes_have_no_values(shapes, grid):
    with pytest.raises(FloodbookError, match="`where`"):
        read_mask(shapes([box(0, 0, 5, 5)]), grid, values=[1])


def test_a_geodataframe_serves_as_its_file_does(shapes, grid):
    path = shapes([box(0, 0, 5, 4), box(10, 0, 13, 3)], zone=["A", "X"])
    frame = geopandas.read_file(path).to_crs(4326).rename_geometry("outline").set_axis([7, 7])
    assert fb.read_mask(frame, grid, where="zone = 'A'").sum() == 20
    assert fb.read_shapes(frame.geometry, grid).area.tolist() == pytest.approx([2000, 900])
    assert json.loads(fb.read_inventory(frame, grid, field="zone", flooded="A", dry="X").counts)["dry cells"] == 9
    assert list(frame) == ["zone", "outline"]
    with pytest.raises(FloodbookError, match="GeoDataFrame has no CRS"):
        fb.read_mask(frame.set_crs(None, allow_override=True), grid)


def test_a_mask_must_be_true_or_false_on_the_same_grid(grid, hill, raster):
    dem = grid.raster(hill)
    assert fb.read_mask((dem < 101).T, dem).sum() == 8
    with pytest.raises(FloodbookError, match="different grids"):
        fb.read_mask((dem < 101)[1:], dem[:-1])
    with pytest.raises(FloodbookError, match="true or false"):
        fb.read_mask(dem, dem)
    with pytest.raises(FloodbookError, match=r"`values=\[1\]`.*fb\.read_mask"):
        fb.read_inventory(raster(np.uint8(hill < 200)), dem, water=raster(hill, "water.tif"))
