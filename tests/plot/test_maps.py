import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from matplotlib import pyplot as plt
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid, overview, values_at, with_classes
from floodbook.io.geotiff import open_raster, write_rasters
from floodbook.mapping import CLASS_NAMES, UNLIKE, flood_extent
from floodbook.messages import FloodbookError
from floodbook.plot.basemap import HATCHES, Basemap

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 600, 1100)
ROWS, COLUMNS = np.indices(GRID.shape, np.float32)
DEM = GRID.raster(np.where(ROWS < 50, np.nan, np.hypot(ROWS, COLUMNS)), "elevation")
SCORES = GRID.raster(COLUMNS / 1099).where(DEM.notnull())
OUTSIDE = HATCHES[UNLIKE][0]
PRICE = r"$5 or \frac$"  # as mathematics, it would fail to draw


def legend(axes):
    return [text.get_text() for text in (axes.get_legend() or axes.figure.legends[0]).get_texts()]


def words(figure):
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


def test_scores_lie_where_they_belong_and_outside_is_white():
    axes = fb.plot.susceptibility(SCORES.chunk(512), DEM)
    image = axes.images[0].get_array()
    assert axes.images[0].get_extent() == [500_000, 511_000, 4_994_000, 5_000_000]
    assert (image[:50] == 255).all() and image[300, 0].sum() > 3 * image[300, -1].sum()
    assert axes.figure.axes[1].get_ylim() == (0, 1)


def test_classes_keep_their_names_through_a_file(tmp_path):
    write_rasters({tmp_path / "classes.tif": fb.classify_map(SCORES), tmp_path / "extent.tif": flood_extent(SCORES, 1)})
    axes = fb.plot.susceptibility(open_raster(tmp_path / "classes.tif"), DEM, outside=SCORES > 0.9)
    assert legend(axes) == [*CLASS_NAMES.values(), OUTSIDE]
    assert legend(fb.plot.layer(open_raster(tmp_path / "extent.tif"))) == ["no", "yes"]


def test_overviews_parts_and_coarser_grids_are_placed_by_their_coordinates():
    basemap = Basemap(DEM)
    whole = basemap.thin(SCORES)
    np.testing.assert_array_equal(basemap.thin(overview(SCORES, 500)), whole)
    np.testing.assert_array_equal(basemap.thin(SCORES[:, 600:]), np.where(COLUMNS[::3, ::3] < 600, np.nan, whole))
    coarse = GRID.coarser(7).raster(COLUMNS[::7, ::7])
    np.testing.assert_array_equal(basemap.thin(coarse), COLUMNS[::3, ::3] // 7 * 7)
    for elsewhere in (SCORES.rio.write_crs(32633), SCORES.assign_coords(x=SCORES.x + 1e5)):
        with pytest.raises(fb.FloodbookError, match="does not lie over"):
            fb.plot.susceptibility(elsewhere, DEM)


def test_a_site_is_never_thinned_away():
    flood = GRID.raster(((ROWS == 520) & (COLUMNS == 700)).astype(np.float32), attrs={"record": "presence"})
    axes = fb.plot.inventory(flood, DEM)
    assert [list(point) for line in axes.lines[2:] for point in line.get_xydata()] == [[507_005, 4_994_795]]
    assert "background" in legend(axes)


def test_sheets_show_users_text_as_it_is():
    soil = GRID.raster(ROWS // 300, attrs={"kind": "class", "class_codes": [0], "class_names": [PRICE]})
    factors = xr.Dataset({"elevation": DEM, "soil": soil, "aspect": DEM * 0 - 1, "spi": DEM**2})
    assert PRICE in words(fb.plot.factor_sheet(factors, DEM))
    assert PRICE in words(fb.plot.score_sheet({PRICE: SCORES, "b": SCORES}, DEM))
    assert PRICE in words(fb.plot.class_sheet({"a": with_classes(soil, {0: (PRICE, "#000000")})}))
    assert OUTSIDE in words(fb.plot.trust_sheet(SCORES / 5, SCORES, SCORES > 0.5, DEM))


def test_a_users_own_axes_are_drawn_on_and_no_setting_changes():
    figure, (left, middle, right) = plt.subplots(1, 3)
    before, shares = dict(mpl.rcParams), pd.DataFrame({"model": PRICE, "class": range(1, 6), "share": 0.2})
    points = pd.DataFrame({"x": [505_000.0], "y": [4_997_000.0], "side": PRICE})
    assert fb.plot.susceptibility(SCORES, DEM, title=PRICE, ax=left) is left
    assert fb.plot.class_shares(shares, None, middle) is middle
    assert fb.plot.samples(points, DEM, "side", ax=right) is right
    assert words(figure).count(PRICE) == 3
    assert (dict(mpl.rcParams), plt.get_fignums(), figure.legends) == (before, [figure.number], [])


def test_the_look_outlasts_the_call():
    axes = fb.plot.susceptibility(SCORES, DEM)
    axes.figure.draw_without_rendering()
    assert {label.get_fontsize() for each in axes.figure.axes for label in each.get_yticklabels()} == {6.5}


def test_importing_changes_no_setting():
    code = """
import matplotlib as mpl, floodbook as fb
mpl.use("agg")
before = dict(mpl.rcParams)
[getattr(fb.plot, name) for name in fb.plot.__all__]
assert dict(mpl.rcParams) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_cannot_be_drawn_is_refused():
    grid = Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), 10, 10)
    heights = grid.raster(np.arange(100.0).reshape(grid.shape), "elevation")
    table = values_at(heights, *np.indices(grid.shape).reshape(2, -1))
    for draw, message in [
        (lambda: fb.plot.susceptibility(heights, heights / 100), "from 0 to 1"),
        (lambda: fb.plot.layer(heights.to_dataset()), "one raster"),
        (lambda: fb.plot.samples(table, heights, by="fold"), "no column 'fold'"),
        (lambda: fb.plot.samples(table, heights, by="elevation"), "too many values"),
        (lambda: fb.plot.class_evidence(object()), "fitted"),
    ]:
        with pytest.raises(FloodbookError, match=message):
            draw()


def test_samples_with_no_raster_are_drawn_to_scale():
    table = pd.DataFrame({"x": [0.0, 20_000, 40_000], "y": [0.0, 30_000, 100], "flooded": [0, 1, 1]})
    table.attrs["metres_per_unit"] = 0.3048
    axes = fb.plot.samples(table)
    (west, east), (south, north) = axes.get_xlim(), axes.get_ylim()
    assert west < 0 < 40_000 < east and south < 0 < 30_000 < north and axes.get_aspect() == 1
    assert "2 km" in words(axes.figure) and "°" not in words(axes.figure)
    assert np.ptp(axes.lines[0].get_xdata()) * (east - west) * 0.3048 == pytest.approx(2000)
    with pytest.raises(FloodbookError, match="no coordinates"):
        fb.plot.samples(table[["flooded"]])


def test_a_level_backdrop_has_no_shade():
    assert (Basemap(DEM * 0).shade == 1).all()
