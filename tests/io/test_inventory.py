import json

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from shapely import LineString, MultiPoint, Point, box

from floodbook.io.inventory import reached, read_inventory
from floodbook.io.sources import Inventory
from floodbook.messages import FloodbookError, FloodbookWarning

pytestmark = pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
ROWS, COLUMNS = np.indices((300, 280))
RIVER = np.abs(COLUMNS - 140 - 15 * np.sin(ROWS / 12)) < 5


@pytest.fixture
def read(grid):
    return lambda path, valid=True, **settings: read_inventory(
        Inventory(path=path, **settings), grid.raster(np.broadcast_to(valid, grid.shape))
    )


def labels_of(flood):
    return flood.fillna(-1).to_numpy()


def tally(flood):
    return [int((labels_of(flood) == label).sum()) for label in (1, 0, -1)]


def event_sizes(flood):
    return {name: int((flood.event == code).sum()) for code, name in enumerate(json.loads(flood.events))}


def bands(*values):
    """Equal bands of columns."""
    return np.tile(np.repeat(np.float32(values), 50 // len(values)), (40, 1))


def test_raster_codes(read, raster):
    assert tally(read(raster(bands(0, 0, 0, 1, np.nan)))) == [400, 1200, 400]
    path = raster(bands(0, 0, 1, 2, 9))
    for settings in ({}, {"flooded": [2]}):
        with pytest.raises(FloodbookError, match="the values 0, 1, 2, 9"):
            read(path, **settings)
    assert tally(read(path, flooded=2, dry=0)) == [400, 800, 800]
    assert tally(read(path, flooded={"above": 0})) == [1200, 800, 0]


def test_nodata_is_dry_only_when_said_and_only_inside_the_footprint(read, raster):
    path = raster(bands(0.5, 0, np.nan, np.nan, np.nan)[:30])
    with pytest.raises(FloodbookError, match=r"0, 0\.5 and nodata"):
        read(path, flooded={"above": 0})
    assert tally(read(path, flooded={"above": 0}, dry=[0, "nodata"])) == [300, 1200, 500]
    path = raster(bands(0, 1), nodata=0)
    with pytest.raises(FloodbookError, match="1,000 flooded and 0 dry"):
        read(path)
    assert tally(read(path, dry=[0])) == [1000, 1000, 0]


def test_a_finer_raster_is_classified_and_then_votes(read, raster, grid):
    depths = np.zeros((120, 150), "float32")
    depths[:3, :3], depths[1, 1], depths[4, 4] = 0.1, 0, 50
    flood = read(raster(depths, transform=grid.transform @ Affine.scale(1 / 3)), flooded={"above": 0}, dry=[0])
    assert np.flatnonzero(labels_of(flood)).tolist() == [0]


def test_polygons_with_dry_zones(read, shapes):
    path = shapes([box(0, 0, 10, 40), box(10, 0, 50, 40)], ZONE=["AE", "X"])
    with pytest.raises(FloodbookError, match=r"ZONE holds AE, X.*`where`"):
        read(path)
    with pytest.raises(FloodbookError, match="holds AE, X"):
        read(path, field="zone")
    assert tally(read(path, field="zone", flooded=["ae"], dry=["X"])) == [400, 1600, 0]
    flood = read(path, where="ZONE = 'AE'", mapped=shapes([box(0, 0, 30, 40)], "mapped.gpkg"))
    assert (flood.record, tally(flood)) == ("extent", [400, 800, 800])


def test_labelled_polygons_conflict_and_events(read, shapes):
    boxes = [box(0, 0, 10, 10), box(8, 0, 20, 10), box(30, 30, 32, 32)]
    flood = read(shapes(boxes, wet=[True, False, True], year=[2000, 2000, 2015]), field="wet", event="year")
    assert tally(flood) == [84, 100, 1816] and json.loads(flood.counts)["cells both flooded and dry"] == 20
    assert event_sizes(flood) == {"2000": 80, "2015": 4}


def test_points_are_dropped_and_counted(read, shapes):
    places = [(1.2, 1), (1.7, 1), (5, 5), (9, 9), (9, 9), (-3, 1), (45, 1), (20, 20)]
    labels = ["Yes", "flooded", "non-flood", "1", "no", "yes", "yes", None]
    path = shapes([Point(x + 0.1, y + 0.5) for x, y in places], said=labels)
    with pytest.warns(FloodbookWarning, match="Of the 8 points"):
        flood = read(path, valid=np.arange(50) < 40, field="said")
    assert (flood.record, tally(flood)) == ("points", [1, 1, 1998])
    assert [count for name, count in json.loads(flood.counts).items() if name.startswith("points ")] == [1, 1, 1, 2, 1]


def test_flood_points_alone_are_presence(read, shapes):
    flood = read(shapes([MultiPoint([(1.5, 1.5), (7.5, 3.5)])]), valid=np.arange(50) < 40)
    assert (flood.record, tally(flood)[0]) == ("presence", 2)
    assert (labels_of(flood)[2, 4], labels_of(flood)[30, 30]) == (0, -1)
    assert read(shapes([Point(20.5, 20.5), box(0, 0, 3, 3)], "mixed.gpkg")).record == "presence"


def test_dry_points_are_never_taken_for_floods(read, text):
    rows = "\n9.001,45.152,1\n9.002,45.152,0\n"
    assert read(text("lon,lat,Flooded" + rows)).record == "points"
    for name in ("Flood_Binary", "banjir"):
        with pytest.raises(FloodbookError, match=f"field: {name}"):
            read(text(f"lon,lat,{name}" + rows))
    assert read(text("lon,lat,Flood_Binary" + rows), field="Flood_Binary", flooded=[0, 1]).record == "presence"


@pytest.mark.parametrize(
    ("name", "wet", "dry"),
    [
        ("class", 1, 2),
        ("Flood_obs", 1, -1),
        ("label", "oui", "non"),
        ("inundado", "si", "no"),
        ("depth_m", 0.4, 0),
        ("type", "presence", "absence"),
        ("type", 1, 0),
        ("flood_type", "river", "none"),
        ("flood_event", "Yes", "No"),
        ("flood_level", 1.2, 0),
        ("y", 1, 0),
    ],
)
def test_labels_in_other_codings_are_refused_until_they_are_named(read, text, name, wet, dry):
    path = text(f"lon,lat,{name}\n9.001,45.152,{wet}\n9.002,45.152,{dry}\n")
    with pytest.raises(FloodbookError, match=f"field: {name}"):
        read(path)
    assert tally(read(path, field=name, flooded=[wet], dry=[dry]))[:2] == [1, 1]


def test_a_mask_of_mapped_ground_must_say_what_zero_means(read, raster, shapes):
    flood, mask = shapes([box(0, 0, 2, 2)]), raster(bands(1, 0))
    with pytest.raises(FloodbookError, match=r"values: \[1\]"):
        read(flood, mapped=mask)
    for setting in ({"nodata": 0}, {"values": 1}):
        assert tally(read(flood, mapped={"path": mask} | setting)) == [4, 996, 1000]


def test_a_kind_of_flood_is_not_a_label(read, text):
    assert read(text("lon,lat,flood_type\n9.001,45.152,river\n9.002,45.152,rain\n")).record == "presence"


def test_other_columns_of_polygons_are_not_labels(read, shapes):
    path = shapes([box(0, 0, 2, 2), box(5, 5, 8, 8)], FLOOD_BY=["0", "rain"], FLOOD_ID=[0, 0], TIDAL=["Y", "N"])
    assert tally(read(path))[0] == 13


def test_lines_are_refused(read, shapes):
    with pytest.raises(FloodbookError, match="holds lines"):
        read(shapes([LineString([(0, 0), (9, 9)])]))


def points(text, name, values):
    rows = [f"{500_005 + 10 * (row % 50)},{4_999_995 - 10 * (row // 50)},{value}" for row, value in enumerate(values)]
    return text("\n".join([f"x,y,{name}", *rows]))


@pytest.mark.parametrize("words", [("Yes", "No", "Unknown"), ("Inundated", "Not inundated", "not surveyed")])
def test_unknown_is_unknown(read, text, words):
    flood = read(points(text, "flooded", np.repeat(words, [150, 149, 1])))
    assert (flood.record, tally(flood)) == ("points", [150, 149, 1701])
    assert json.loads(flood.counts)["points without a label"] == 1


@pytest.mark.parametrize("name", ["flooded", "Flood", "état", "FloodStatus"])
@pytest.mark.parametrize("words", [("oui", "non", "oui"), ("Flooded", "Safe", "Unknown"), ("Yes", "No", "Maybe")])
def test_words_that_are_not_known_are_listed(read, text, name, words):
    path = points(text, name, np.repeat(words, [150, 149, 1]))
    with pytest.raises(FloodbookError, match=f"{words[1]}.*field: {name}"):
        read(path)
    assert tally(read(path, field=name, flooded=[words[0]], dry=[words[1]]))[1] == 149


def test_a_blank_is_not_a_flood_where_others_are_marked(read, text):
    flood = read(points(text, "flooded", ["yes", "", "yes", "unknown"]))
    assert (flood.record, labels_of(flood)[0, :4].tolist()) == ("presence", [1, -1, 1, -1])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("FLD_ZONE", ["AE", "X"]),  # FEMA
        ("FLD_ZONE", ["X", "X"]),
        ("FLD_ZONE", ["A", "OPEN WATER"]),
        ("SFHA_TF", ["T", "F"]),
        ("ZONE_SUBTY", ["FLOODWAY", "AREA OF MINIMAL FLOOD HAZARD"]),
        ("notation", ["Flooded area", "River"]),  # Copernicus EMS
        ("event_type", ["5-Flood", "6-Mass Movement"]),
        ("obj_type", ["Image Footprint", "Not Analysed"]),
        ("Water_Clas", [1, 0]),  # UNOSAT
        ("Water_Class", ["Flood Water", "Preflood Water"]),
        ("class", [2, 1]),
        ("affected", ["Yes", "No"]),
        ("water", [1, 0]),
        ("type", ["Flood water", "Lake"]),
        ("Zustand", ["überflutet", "trocken"]),
        ("type", ["Flood", "Control"]),
        ("status", ["Flooded", "No data"]),
        ("prob_4band", ["High", "Very Low"]),  # Environment Agency
        ("flood_zone", ["FZ3", "FZ1"]),
        ("DN", [1, 0]),  # a raster turned into polygons
        ("gridcode", [3, 1]),
        ("depth_m", [0.4, 0]),
        ("descr", ["Flood", "Permanent water"]),
        ("descr", ["water", "Cloud"]),
    ],
)
def test_layers_that_mix_floods_with_other_things_are_refused(read, shapes, name, values):
    path = shapes([box(0, 0, 10, 10), box(20, 20, 30, 30)], OBJECTID=[1, 2], **{name: values})
    with pytest.raises(FloodbookError, match=f"{name} holds {values[0]}"):
        read(path)
    assert tally(read(path, flooded="all"))[0] == 200
    assert tally(read(path, where=f"{name} = {values[0]!r}"))[0] == 100 * values.count(values[0])


def test_zones_under_any_name_are_refused_where_they_cover_most_ground(read, shapes):
    path = shapes([box(0, 0, 10, 40), box(10, 0, 37, 40)], strefa=["b", "c"], county=[7, 7])
    for settings in ({}, {"where": "county = 7"}):
        with pytest.raises(FloodbookError, match="strefa holds b, c"):
            read(path, **settings)


@pytest.mark.parametrize(
    "columns",
    [
        {"FLD_ZONE": ["A", "AE"], "SFHA_TF": ["T", "T"], "ZONE_SUBTY": [None, "FLOODWAY"], "DEPTH": [-9999, -9999]},
        {"notation": ["Flooded area", "Flood trace"], "event_type": ["5-Flood"] * 2, "dmg_src_id": [1, 2]},
        {"NAME": ["Dry Creek", "St Cloud"], "FLOOD_SRC": ["main river", "sewer"], "FLUVIAL_IN": [1, 0]},
        {"status": ["confirmed", "reported"], "category": ["minor", "major"], "zone": ["north", "south"]},
        {"observer": ["Ann", "Bob"], "source": ["Fire", "Police"], "cause": ["flash flood", "burst pipe"]},
        {"Id": [0, 1], "DN": [1, 1], "flood_year": [2000, 2015], "flood_depth": [0.2, 1.5], "district": ["N", "S"]},
    ],
)
def test_files_of_floods_alone_pass(read, shapes, columns):
    assert tally(read(shapes([box(0, 0, 10, 10), box(20, 20, 30, 30)], **columns)))[0] == 200


def test_each_building_marks_a_cell(read, shapes):
    cells = [(row, column) for row in range(3, 38, 5) for column in range(2, 48, 9)]
    houses = [box(column + 0.6, row + 0.6, column + 1.2, row + 1.2) for row, column in cells]
    flood = read(shapes(houses))
    assert flood.record == "presence" and np.argwhere(labels_of(flood) == 1).tolist() == list(map(list, cells))
    flood = read(shapes(houses, "surveyed.gpkg", flooded=["yes", "no"] * 21))
    assert (flood.record, tally(flood)) == ("points", [21, 21, 1958])


def test_squares_that_join_up_are_an_extent(read, shapes):
    flood = read(shapes([box(column, row, column + 1, row + 1) for row in range(40) for column in range(20, 25)]))
    assert (flood.record, tally(flood)[0]) == ("extent", 200)


def test_a_narrow_flood_marks_the_cells_along_it(read, shapes):
    flood = read(shapes([box(5.1, 10.1, 44.9, 10.3)]))
    assert flood.record == "extent" and np.argwhere(labels_of(flood) == 1).tolist() == [[10, c] for c in range(5, 45)]


def test_a_flooded_building_in_a_dry_zone_counts(read, shapes):
    flood = read(shapes([box(0, 0, 50, 40), box(7.1, 7.1, 7.3, 7.3)], flooded=[0, 1]))
    assert tally(flood) == [1, 1999, 0]


def test_ground_beyond_the_floods_is_unknown_unless_it_was_mapped(read, shapes, raster, hill):
    path = shapes([box(22, 28, 26, 40)])
    with pytest.warns(FloodbookWarning, match="says nothing of .* `inventory.mapped`"):
        labels = labels_of(read(path))
    assert (labels[:25] == -1).all() and (labels[29:39, 19:22] == 0).all()
    assert tally(read(path, mapped=raster(hill))) == [48, 1952, 0]


def test_a_file_may_be_its_own_mapped_ground(read, shapes):
    path = shapes([box(0, 0, 10, 40), box(10, 0, 30, 40)], ZONE=["AE", "X"])
    assert tally(read(path, where="ZONE = 'AE'", mapped=path)) == [400, 800, 800]


def test_floods_on_nodata_and_on_water_are_counted(grid, raster):
    columns = np.broadcast_to(np.arange(50), grid.shape)
    with pytest.warns(FloodbookWarning, match=r"800 flooded cells .* 200 \(25%\) on the DEM's nodata.* 40 \(5%\) on"):
        flood = read_inventory(
            Inventory(path=raster(bands(1, 1, 0, 0, 0))), grid.raster(columns >= 5), water=grid.raster(columns == 9)
        )
    assert list(json.loads(flood.counts).values()) == [560, 1200, 0, 200, 40]


@pytest.mark.parametrize("fill", [255, 999, 9999])
def test_an_untagged_fill_is_no_depth(read, raster, fill):
    path = raster(bands(0, 0, 1, 3, fill))
    assert tally(read(path, flooded={"above": 0}, dry=[0])) == [800, 800, 400]
    assert tally(read(raster(bands(0, 255).astype("uint8")), flooded={"above": 0})) == [1000, 1000, 0]


def test_a_label_with_a_unit_and_events_however_typed(read, text):
    rows = zip(["yes", "yes", "yes", "no"], ["spring", "SPRING.", "1.10", ""], strict=True)
    flood = read(points(text, "flooded (yes/no),event", map(",".join, rows)), event="event")
    assert tally(flood)[:2] == [3, 1] and event_sizes(flood) == {"1.10": 1, "spring": 2}


def test_polygons_as_text_in_a_table(read, text):
    shape = box(500_000, 4_999_900, 500_100, 5_000_000).wkt
    flood = read(text(f'name,WKT\nmeadow,"{shape}"\n'), crs="EPSG:32632")
    assert (flood.record, tally(flood)[0]) == ("extent", 100)


def test_labels_in_another_encoding_are_never_all_floods(read, text, tmp_path):
    content = points(text, "затоплен", ["да", "нет"] * 10).read_text("utf-8")
    with pytest.raises(FloodbookError, match="`encoding`"):
        read(text(content, encoding="cp1251"))


def test_under_a_bound_is_dry(read, raster, text):
    path = raster(bands(0.01, 0.1, 0.5, 2, np.nan))
    assert tally(read(path, flooded={"above": 0.1}, dry=["nodata"])) == [800, 1200, 0]
    assert tally(read(raster(bands(0.05, 0.5)), flooded={"above": 0.1})) == [1000, 1000, 0]
    path = points(text, "depth", [0, 0.05, 0.5, -9999])
    assert labels_of(read(path, field="depth", flooded={"above": 0.1}))[0, :4].tolist() == [0, 0, 1, -1]


def test_a_negative_code_is_not_dry_but_a_negative_index_is(read, raster):
    path = raster(bands(-1, 0, 0, 1, 1))
    with pytest.raises(FloodbookError, match="the values -1, 0, 1"):
        read(path, flooded={"above": 0})
    assert tally(read(path, flooded={"above": 0}, dry=["nodata"])) == [800, 800, 400]
    assert tally(read(raster(bands(-0.4, -0.3, -0.2, -0.1, 0.5)), flooded={"above": 0})) == [400, 1600, 0]


def test_a_where_on_another_column_settles_nothing(read, shapes):
    path = shapes([box(0, 0, 10, 10), box(20, 20, 30, 30)], FLD_ZONE=["AE", "X"], status=["final"] * 2)
    with pytest.raises(FloodbookError, match="FLD_ZONE holds AE, X"):
        read(path, where="status = 'final'")


def test_the_river_beyond_the_record_is_not_reached_but_its_banks_are():
    near = reached(RIVER & (ROWS >= 200))
    assert not near[:195].any() and near[235:270, 130:150].all()


def test_the_river_between_two_surveys_is_not_reached():
    assert not reached(RIVER & ((ROWS < 60) | (ROWS >= 240)))[70:230].any()


def test_sites_along_a_straight_valley_get_the_hills_as_backnear():
    assert reached((COLUMNS == 140) & (ROWS % 10 == 0), are_sites=True)[:, 75:205].all()


@given(st.integers(0, 1000), st.integers(3, 900), st.booleans())
def test_every_flood_is_reached(seed, height, are_sites):
    flooded = np.random.default_rng(seed).random((height, 70)) < 3 / height / 70
    assert reached(flooded, are_sites)[flooded].all()


def test_a_value_cannot_be_both_flooded_and_dry(raster, grid, hill):
    with pytest.raises(FloodbookError, match="shares a value with `flooded`"):
        read_inventory(raster(np.uint8(hill > 200)), grid, flooded=[1], dry=[0, 1])


def test_events_stay_with_their_cells_through_a_cut_and_netcdf(read, shapes, tmp_path):
    flood = read(shapes([box(2, 2, 4, 4), box(0, 0, 10, 10)], when=["1/2/2015", "März"]), event="when")
    flood[3:, 3:].to_netcdf(tmp_path / "flood.nc")
    saved = xr.load_dataarray(tmp_path / "flood.nc", decode_coords="all")
    assert event_sizes(flood) == {"1/2/2015": 4, "März": 96} and event_sizes(saved) == {"1/2/2015": 1, "März": 48}
    assert saved.counts == flood.counts
