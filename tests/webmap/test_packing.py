import base64
import zlib

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

import floodbook as fb
from floodbook.catalogue import Factor
from floodbook.grid import Grid
from floodbook.webmap import packing
from floodbook.webmap.legends import legend_of

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 7, 11)


def unpacked(patch):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(patch["bytes"])), np.uint8)
    planes = planes.reshape(-1, patch["width"] * patch["height"]).astype(np.int64)
    zigzag = sum(plane << 8 * place for place, plane in enumerate(planes))
    codes = np.cumsum((zigzag >> 1) ^ -(zigzag & 1)).reshape(patch["height"], patch["width"])
    return np.where(codes, (codes + patch["base"]) / 10 ** patch["digits"], np.nan)


@given(st.integers(0, 99), st.integers(-6, 9), st.sampled_from(["freeboard", "rain"]))
def test_a_raster_arrives_to_its_digits(seed, power, name):
    random = np.random.default_rng(seed)
    values = np.float32(random.normal(size=GRID.shape) * 10.0 ** (min(power, 3) if name == "freeboard" else power))
    raster = GRID.raster(np.where(random.random(GRID.shape) < 0.2, np.float32(np.nan), values), name)
    patch = packing.patch(raster, legend := legend_of(raster))
    assert np.allclose(unpacked(patch), raster, rtol=1e-6, atol=0.51 * 10.0**-legend.digits, equal_nan=True)
    assert name == "freeboard" or 10.0**-legend.digits < 10.0**power / 50


@pytest.mark.parametrize(("name", "worst"), [("freeboard", np.min), ("recorded_depth", np.max)])
def test_each_square_gives_its_worst_cell(name, worst, monkeypatch):
    monkeypatch.setattr(packing, "MOST_CELLS", 9)
    values = np.float32(np.random.default_rng(0).integers(0, 99, GRID.shape))
    patch = packing.patch(raster := GRID.raster(values, name), legend_of(raster))
    expected = [[worst(values[row : row + 3, at : at + 3]) for at in range(0, 11, 3)] for row in range(0, 7, 3)]
    assert patch["step"] == 3 and unpacked(patch).tolist() == expected


def test_land_cover_has_named_classes_whose_colours_do_not_follow_the_view():
    cover = Factor("land_cover", "Land cover", kind="class", labels={11: "Water", 41: "Forest"})
    raster = GRID.raster(np.where(np.indices(GRID.shape)[1] < 5, np.float32(11), np.float32(41)), "c", cover.attrs)
    shown = fb.web_map(raster)
    whole, corner = shown.answer(0), shown.answer(0, [8, 0, 2, 2])
    assert [label for *_, label in whole["legend"]["entries"]] == ["Water", "Forest"]
    assert corner["legend"] == whole["legend"] and (unpacked(corner) == 41).all()


def test_what_is_no_raster_or_is_on_another_grid_is_refused():
    raster = GRID.raster(np.ones(GRID.shape))
    for layers in "map.tif", [], [raster, raster[1:]]:
        with pytest.raises(fb.FloodbookError):
            fb.web_map(layers)
