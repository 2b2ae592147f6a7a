"""The map of a script, in Chromium: what it says and draws at a place is what the raster holds there."""

import io

import numpy as np
import pytest
from affine import Affine
from matplotlib.colors import to_hex
from PIL import Image
from playwright.sync_api import expect
from pyproj import Transformer
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid, with_classes
from floodbook.mapping import CLASS_NAMES, FULL_KEY
from floodbook.webmap import packing

PLACES = {
    "britain": (27700, 20, 455_000, 456_000),
    "over 180°": (32760, 500, 790_000, 8_150_000),
    "feet": (2271, 100, 2_200_000, 420_000),
    "a continent": (3035, 20_000, 3_000_000, 4_500_000),
    "svalbard": (32633, 200, 500_000, 8_700_000),
}


def layers_on(code, size, west, north):
    grid, random = Grid(CRS.from_epsg(code), Affine(size, 0, west, 0, -size, north), 90, 120), np.random.default_rng(0)
    classes = with_classes(grid.raster(np.float32(random.integers(1, 6, grid.shape)), "classes"), FULL_KEY)
    freeboard = grid.raster(np.float32(random.integers(-900, 90_000, grid.shape) / 100), "freeboard")
    return grid, {"Class": classes, "Freeboard": freeboard}


def degrees_of(grid, row, column):
    return Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*(grid.transform @ (column, row)))[::-1]


def picture(tab):
    return np.asarray(Image.open(io.BytesIO(tab.view.screenshot())).convert("RGB")).astype(int)


@pytest.mark.parametrize("place", PLACES)
def test_typed_degrees_give_their_own_cell_and_its_colour(place, open_tab, tmp_path):
    grid, layers = layers_on(*PLACES[place])
    fb.web_map(layers).save(tmp_path / "map.html")
    tab = open_tab(tmp_path / "map.html").wait()
    tab.page.add_style_tag(content=".leaflet-popup, .fb-view::after { opacity: 0 !important; }")
    for row, column in (0.1, 0.1), (89.9, 119.9), (45.05, 7.95), (30.5, 110.5):
        told = tab.find("{:.8f}, {:.8f}".format(*degrees_of(grid, row, column)))
        code, height = (raster.to_numpy()[int(row), int(column)] for raster in layers.values())
        assert told["Class"] == CLASS_NAMES[code]
        assert float(told["Freeboard"].removesuffix(" m").replace("−", "-")) == pytest.approx(height, abs=1e-4)
    tab.page.wait_for_timeout(500)
    seen = picture(tab)
    assert to_hex(seen[seen.shape[0] // 2, seen.shape[1] // 2] / 255) == FULL_KEY[code][1].lower()
    assert not tab.requests


def test_coordinates_are_read_as_people_type_them(open_tab, tmp_path):
    fb.web_map(layers_on(*PLACES["britain"])[1]).save(tmp_path / "map.html")
    tab = open_tab(tmp_path / "map.html").wait()
    typed = "53.99, -1.15|(53.99 −1.15)|-1.15;53.99|53,99 -1,15|53.99N 1.15W|N53.99 W1.15|53°59′24″N, 1° 9' 0\" W"
    assert {tab.find(text)["where"] for text in typed.split("|")} == {"53.99000° N, 1.15000° W"}
    assert tab.find("455830, 455170")["where"].startswith("53.9")
    for text, words in {"53.99, 1.15": "outside the mapped area", "Minster": "Nothing on this map"}.items():
        tab.type(text)
        expect(tab.map.locator(".fb-message")).to_contain_text(words)


def test_a_coarser_grid_is_named_and_hides_no_danger(open_tab, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MOST_CLASS_CELLS", 1200)
    grid, layers = layers_on(*PLACES["britain"])
    codes = np.ones(grid.shape, np.float32)
    codes[31, 31], codes[32, 32] = 5, 6
    fb.web_map({"Class": layers["Class"].copy(data=codes)}).save(tmp_path / "map.html")
    tab = open_tab(tmp_path / "map.html").wait()
    expect(tab.map.locator(".fb-small")).to_contain_text("squares of 60 m, each as the worst of its 20 m cells")
    told = tab.find("{}, {}".format(*degrees_of(grid, 31.5, 31.5)))
    assert told["Class"] == "very high (the worst in a square of 60 m)"


def test_one_doubtful_cell_shows_among_a_million(open_tab, tmp_path):
    grid = Grid(CRS.from_epsg(27700), Affine(20, 0, 455_000, 0, -20, 456_000), 1000, 1000)
    classes, like = with_classes(grid.raster(np.ones(grid.shape, np.float32)), FULL_KEY), np.ones(grid.shape)
    like[501, 333] = 0
    fb.web_map(classes, trust=fb.trust_map(classes, grid.raster(like), True)).save(tmp_path / "map.html")
    tab = open_tab(tmp_path / "map.html").wait()
    tab.page.wait_for_timeout(500)
    marked = picture(tab)
    tab.map.get_by_label("Doubtful land").uncheck()
    assert 2 <= (np.abs(picture(tab) - marked).max(axis=2) > 40).sum() < 100
