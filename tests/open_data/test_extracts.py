"""Each source's extract holds what the simulated Earth does, wherever on it the area lies."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

import floodbook as fb
from floodbook.io.boxes import Box
from floodbook.io.layers import read_population

PLACES = {
    "inland": (-51.23, -30.43, -51.2, -30.4),
    "four tiles": (-60.01, -30.01, -59.99, -29.99),
    "50 north": (9.98, 49.99, 10.02, 50.01),
    "60 south": (-45.52, -59.97, -45.48, -59.95),
    "equator and Greenwich": (-0.01, -0.01, 0.01, 0.01),
    "180": (179.99, -16.81, 180.01, -16.79),
}
HOME = PLACES["inland"]


def fetch(name, bounds=HOME, **options):
    return fb.fetch_open_data(name, bounds, margin_km=1, say=lambda line: None, **options)


def pixels(source):
    """An extract's values, and their longitudes and latitudes, within its box."""
    box = Box(*receipt(source)["bounds"])
    with rasterio.open(source.path) as file:
        values = file.read(1, masked=True).astype(float).filled(np.nan)
        to_own = Transformer.from_crs(4326, file.crs, always_xy=True)
        x, y = np.random.default_rng(0).uniform(np.add(box[:2], 0.009), np.subtract(box[2:], 0.009), (4000, 2)).T
        columns, rows = np.floor(~file.transform @ ((x, y) if file.crs.is_geographic else to_own.transform(x, y)))
        places = file.transform @ (columns + 0.5, rows + 0.5)
        places = places if file.crs.is_geographic else to_own.transform(*places, direction="INVERSE")
    return values[rows.astype(int), columns.astype(int)], *places


def receipt(source):
    return json.loads(Path(source.path).with_suffix(".json").read_text("utf-8"))


@pytest.mark.parametrize("bounds", PLACES.values(), ids=PLACES)
def test_tiles_join_without_a_seam(serve, bounds):
    earth = serve(bounds).earth
    earth.heights = lambda x, y: 500 + 7 * earth.km(x, y)[0] - 11 * earth.km(x, y)[1]
    heights, x, y = pixels(source := fetch("copernicus", bounds))
    assert heights == pytest.approx(earth.heights(x, y), abs=0.25 if bounds is PLACES["50 north"] else 1e-3)
    slope = fb.terrain_factors(fb.read_dem(source, area=source_area(bounds)), ["slope"]).slope
    assert float(slope.median()) == pytest.approx(np.degrees(np.hypot(7, 11) / 1000), rel=0.02)
    assert float(slope.max()) < 1.5 * float(slope.median())
    for name, truth in {"worldcover": earth.cover, "jrc_water": earth.water, "chelsa": earth.rain}.items():
        values, x, y = pixels(fetch(name, bounds))
        assert (values == truth(x, y).astype(int)).mean() > 0.999, name


def source_area(bounds):
    import shapely

    return geopandas.GeoSeries([shapely.box(*bounds)], crs=4326)


@pytest.mark.parametrize("place", ["inland", "equator and Greenwich", "180"])
def test_people_soil_and_rivers_reach_the_grid(serve, place):
    serve(bounds := PLACES[place])
    dem = fb.read_dem(fetch("copernicus", bounds), area=source_area(bounds))
    km2 = int(dem.notnull().sum()) * dem.rio.resolution()[0] ** 2 / 1e6
    people = read_population(fetch("ghs_pop", bounds), dem)
    assert float(people.sum()) == pytest.approx(200 * km2, rel=0.02) and float(people.max()) < 1
    groups = fb.read_layer(fetch("soilgrids", bounds), dem, name="soil_group")
    assert int((groups == 3).sum()) > 0.99 * int(dem.notnull().sum())
    assert list(fb.main_rivers(dem, rivers=fetch("hydrorivers", bounds)).chosen_by) == ["mapped size"]


def test_a_withheld_tile_is_taken_at_90_m_and_credited(serve):
    earth = serve(bounds := PLACES["four tiles"]).earth
    earth.absent, earth.heights = "COG_10_S30_00_W061", lambda x, y: 500 + 7 * earth.km(x, y)[0]
    heights, x, y = pixels(source := fetch("copernicus", bounds))
    assert heights == pytest.approx(earth.heights(x, y), abs=0.4)
    assert "WorldDEM-30 ©" in source.notice and "WorldDEM-90 ©" in source.notice
    assert receipt(source)["remarks"] == ["Of its 4 tiles, 1 are withheld at 30 m, and taken at 90 m."]
    coarse = fetch("copernicus", bounds, resolution=90)
    assert "WorldDEM-30" not in coarse.notice and rasterio.open(coarse.path).res == pytest.approx([1 / 1200] * 2)


def test_the_sea_is_left_out_and_a_polder_is_not(serve):
    earth = serve(bounds := (3.96, 52.4, 4.06, 52.43)).earth
    earth.absent = "E003"
    earth.heights = lambda x, y: np.select([x < 4.01, x < 4.02, x < 4.04], [0, 5 + y - 52, -4 + y - 52], 2 + y - 52)
    dem = fb.read_dem(source := fetch("copernicus", bounds), area=source_area(bounds))
    with pytest.warns(match=r"(49|50).*% of the area is sea"):
        factors = fb.terrain_factors(dem, ["elevation", "sea_distance"])
    assert len(receipt(source)["absent"]) == 1 and not (factors.elevation == 0).any()
    assert float((factors.elevation < -3).sum() / factors.elevation.count()) == pytest.approx(0.4, abs=0.03)
    assert float(factors.sea_distance.max()) == pytest.approx(3400, abs=200)
    with pytest.raises(fb.FloodbookError, match="All of the area is sea"):
        fb.terrain_factors(fb.read_dem(source, area=source_area((3.97, 52.41, 3.99, 52.42))), ["slope"])
    with pytest.raises(fb.FloodbookError, match=r"(?s)copernicus: .* has nothing within .*open sea"):
        fetch("copernicus", (3.5, 52.4, 3.6, 52.5))


@pytest.mark.parametrize("resolution", [10, 30])
def test_3dep_is_named_by_its_north_west_corner_and_a_missing_tile_is_no_sea(serve, resolution):
    earth = serve(bounds := (-77.01, 40.99, -76.99, 41.01)).earth
    earth.absent = "n42w077"
    heights, x, y = pixels(source := fetch("3dep", bounds, resolution=resolution))
    there = (x < -76.998) | (y < 41.002)
    assert np.isnan(heights[~there]).all() and (~there).any()
    there = (x < -77) | (y < 41)
    assert heights[there] == pytest.approx(earth.heights(x, y)[there], abs=1e-3)
    assert "no heights for 2" in receipt(source)["remarks"][0]


def test_chelsas_own_scale_is_applied(serve):
    serve(HOME).earth.changes = {"CHELSA": {"scale": 0.1, "values": lambda x, y: np.full(x.shape, 12345)}}
    rain = fb.read_layer(fetch("chelsa"), fb.read_dem(fetch("copernicus"), area=source_area(HOME)), name="rainfall")
    assert (rain.units, float(rain.min()), float(rain.max())) == ("mm", pytest.approx(1234.5), pytest.approx(1234.5))


def test_water_is_what_is_wet_three_quarters_of_the_time(serve):
    earth = serve(HOME).earth
    earth.water = lambda x, y: np.array([0, 74, 75, 100, 255])[np.floor(x * 1000 + 0.01).astype(int) % 5]
    dem = fb.read_dem(fetch("copernicus"))
    assert float(fb.read_mask(fetch("jrc_water"), dem).where(dem.notnull()).mean()) == pytest.approx(0.4, abs=0.02)


def test_soil_takes_the_group_of_its_worst_layer(serve):
    earth = serve(HOME).earth
    textures = [(50, 920), (150, 600), (100, 920), (250, 600), (150, 500), (400, 300), (410, 550), (-32768, -32768)]
    column = lambda x: np.floor(x * 200).astype(int) % len(textures)  # noqa: E731
    earth.soil = lambda grain, depth, x, y: np.where(
        (depth == "60-100cm") | (column(x) == 7),
        np.array(textures)[column(x), int(grain == "sand")],
        {"clay": 50, "sand": 930}[grain],
    )
    groups, x, _ = pixels(fetch("soilgrids"))
    np.testing.assert_array_equal(groups, np.array([1, 2, 2, 3, 3, 3, 4, np.nan])[column(x)])


def test_radar_calls_dry_only_what_it_could_judge(serve):
    earth = serve(HOME).earth
    cases = np.array(
        [  # a scene's flood, exclusion and water; a second scene's flood, with no masks; and the record
            (0, 0, 0, 0, 0),
            (1, 0, 0, 0, 1),
            (0, 0, 0, 1, 1),
            (0, 1, 0, 0, np.nan),
            (1, 1, 0, 255, np.nan),
            (0, 0, 2, 0, np.nan),
            (0, 255, 0, 0, np.nan),
            (255, 0, 0, 0, np.nan),
            (255, 255, 255, 1, 1),
        ]
    )
    part = lambda index: lambda x, y: cases[np.floor(x * 400).astype(int) % len(cases), index]  # noqa: E731
    earth.scenes = {
        "2024-04-01": {"ensemble_flood_extent": lambda x, y: np.ones(x.shape)},
        "2024-05-06": {"ensemble_flood_extent": part(0), "exclusion_mask": part(1), "reference_water_mask": part(2)},
        "2024-05-08": {"ensemble_flood_extent": part(3)},
    }
    record, x, y = pixels(source := fetch("gfm", dates=["2024-05-06", "2024-05-08"]))
    np.testing.assert_array_equal(record, part(4)(x, y))
    with pytest.warns(match="says nothing of 5"):
        assert fb.read_inventory(source, fb.read_dem(fetch("copernicus"), area=source_area(HOME))).record == "extent"
    with pytest.raises(fb.FloodbookError, match="gfm: The radar did not pass"):
        fetch("gfm", dates=["2024-06-01", "2024-06-02"])


def test_no_river_is_no_refusal_and_a_great_one_nearby_is_named(serve):
    earth = serve(HOME).earth
    earth.x += 0.15
    source = fetch("hydrorivers")
    assert [text[:27] for text in receipt(source)["remarks"]] == [
        "It has no river here, so th",
        "A river that drains 5,000 k",
    ]
    earth.x -= 0.15
    assert list(fb.main_rivers(fb.read_dem(fetch("copernicus")), rivers=source).kind) == ["river"]


@given(st.floats(-180, 180), st.floats(-80, 80), st.floats(0.001, 9), st.floats(1, 50), st.sampled_from([1, 3, 10]))
def test_a_widened_boxs_squares_cover_it_once(west, south, width, km, side):
    box = Box.of([west, south, (west + width + 180) % 360 - 180, south + 1]).widened(km)
    assert (west - box.west) % 360 < 5 and box.km[1] > 111 + 2 * km and -180 <= box.west < 180
    shared = [
        max(min(piece.east, square.east) - max(piece.west, square.west), 0)
        * (min(piece.north, square.north) - max(piece.south, square.south))
        for square in box.squares(side)
        for piece in box.pieces()
    ]
    assert sum(shared) == pytest.approx((box.east - box.west) * (box.north - box.south))
