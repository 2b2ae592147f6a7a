"""Profiles of a straight valley that falls to the south, and whose eastern side is twice as steep."""

import geopandas
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from matplotlib import pyplot as plt
from rasterio.crs import CRS
from shapely import LineString

import floodbook as fb
from floodbook.grid import Grid

ROWS, COLUMNS = np.indices((60, 81), np.float32)
ABOVE = np.maximum(COLUMNS - 40, (40 - COLUMNS) / 2) / 2
UPSTREAM = LineString([(405, -595), (405, -5)])


def valley(epsg=32632):
    grid = Grid(CRS.from_epsg(epsg), Affine(10, 0, 0, 0, -10, 0), *ABOVE.shape)
    layers = {
        "water_level": 102 - ROWS / 10,
        "freeboard": ABOVE - 2,
        "recorded_depth": (2 - ABOVE).clip(0),
        "freeboard_error": 0.3 + 0 * ABOVE,
    }
    return xr.Dataset({name: grid.raster(values) for name, values in layers.items()})


@pytest.mark.parametrize(("epsg", "unit"), [(32632, 1), (2271, 0.3048)])
def test_a_long_profile_runs_downstream_in_metres(epsg, unit):
    table = fb.long_profile(valley(epsg), UPSTREAM, {1: fb.raise_flood(valley(epsg), 1)})
    assert table.distance_m.to_numpy() == pytest.approx(10 * unit * np.arange(60), rel=1e-4)
    assert table.ground_m.to_numpy() == pytest.approx(100 - np.arange(60) / 10, abs=0.21)
    assert (table.depth_m == 2).all() and (table.depth_rise_1_m == 3).all()


def test_the_river_with_most_flooding_is_taken_and_its_pieces_are_joined():
    pieces = [[(5, -5), (5, -595), (95, -595)], [(405, -5), (405, -305)], [(405, -9000), (405, -305)]]
    table = fb.long_profile(valley(), geopandas.GeoSeries(map(LineString, pieces), crs=32632))
    assert (table.depth_m == 2).all() and table.distance_m.max() == pytest.approx(590, abs=10)


def test_a_section_looks_downstream_and_ends_on_high_ground():
    table = fb.cross_section(valley(), UPSTREAM, at_m=100).set_index("distance_m")
    assert table.ground_m[[-40, 0, 40]].tolist() == pytest.approx([101, 99, 100])
    assert -160 < table.index[0] < -100 and 200 < table.index[-1] < 260


def test_a_line_or_a_place_off_the_map_is_refused():
    with pytest.raises(fb.FloodbookError, match="CRS"):
        fb.long_profile(valley(), LineString([(9000, 0), (9000, 50)]))
    with pytest.raises(fb.FloodbookError, match="from 0 to 590"):
        fb.cross_section(valley(), UPSTREAM, at_m=600)


def test_a_higher_flood_is_drawn_at_its_level_as_far_as_it_reaches():
    axes = fb.plot.cross_section(fb.cross_section(valley(), UPSTREAM, {1: fb.raise_flood(valley(), 1)}, at_m=100))
    x, level = next(line for line in axes.lines if line.get_label() == "1 m higher").get_xydata().T
    assert (x[level == 102].min(), x[level == 102].max()) == (-60, 120)
    plt.close(axes.figure)


def test_the_legend_of_annual_probability_is_in_years_and_calls_nothing_safe():
    surface = valley()
    rarer = surface.assign(freeboard=surface.freeboard - 3, recorded_depth=fb.raise_flood(surface, 3))
    figure = fb.plot.annual_probability(fb.annual_probability({30: surface, 100: rarer})).figure
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["30 or less", "30 to 50", "50 to 100", "over 100: not estimated"]
    plt.close(figure)
