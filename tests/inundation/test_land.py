import numpy as np
import pytest

from floodbook.inundation.land import ROUGHNESS, Domain, cut_barriers, find_channels, read_land
from floodbook.io.legends import LEGENDS


def test_every_built_in_cover_has_a_roughness():
    known = {cover for covers in ROUGHNESS.values() for cover in covers}
    assert {cover for legend in LEGENDS.values() for _, cover in legend.values()} <= known


def test_cover_and_soil_group_set_roughness_and_conductivity(valley):
    cover, groups = np.full((2, *valley.grid.shape), [[[41]], [[1]]], np.uint8)
    cover[:, 20:], cover[:, 40:], groups[10:] = 81, 23, 4
    layers = {"land_cover": {"path": valley.raster("cover.tif", cover), "legend": "nlcd"}}
    landscape = valley.landscape({}, soil_group=valley.raster("groups.tif", groups), **layers)
    settings = landscape.study.inundation
    roughness, soil = read_land(Domain(landscape, settings), settings)
    np.testing.assert_allclose(roughness[0, ::20], [0.12, 0.04, 0.12])
    np.testing.assert_allclose(soil.conductivity_mm_h[::20, ::20], [[10, 10, 3.5], [0.6, 0.6, 0.21]], rtol=1e-6)


def test_channels_grow_with_their_upslope_area(valley):
    landscape = valley.landscape({}, streams={"area_km2": 0.1})
    channels = find_channels(Domain(landscape, landscape.study.inundation), landscape.study.inundation)
    assert set(channels.cells // 60) == {10}
    assert list(channels.receivers) == [*channels.cells[1:], -1]
    area_km2 = valley.area_m2 / 1e6
    assert [channels.width_m[-1], channels.depth_m[-1]] == pytest.approx(
        [5 * area_km2**0.35, 0.95 * area_km2**0.2], rel=1e-4
    )


@pytest.mark.parametrize(
    ("bed", "cut"), [([9, 8, 15, 14, 6, 5], [9, 8, 8, 8, 6, 5]), ([9, -20, 8, 7, 6, 5], [9, -20, 6, 5, 6, 5])]
)
def test_an_embankment_is_cut_and_a_quarry_digs_no_trench(bed, cut):
    assert list(cut_barriers(np.array(bed, float), np.array([1, 2, 3, 4, 5, 5]), 2)) == cut
