import io
import itertools
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from affine import Affine
from matplotlib import pyplot as plt
from PIL import Image
from pyproj import Proj, Transformer
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.io.coasts import is_land
from floodbook.messages import FloodbookError, collected
from floodbook.plot.graticule import graticule, north_at
from floodbook.plot.options import Options, current
from floodbook.sampling.splits import Split
from floodbook.workflow.runs.figures import printed, vectors
from floodbook.workflow.study.figures import Figures

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

PLACES = {
    "York": (27700, -1.08, 53.96, 100),
    "100 m of Brisbane": (32756, 153, -27.5, 1),
    "feet": (2271, -76.8, 41.2, 300),
    "across 180°": (32760, 180, -16.8, 300),
    "north to the left": (3413, 45, 78, 3000),
    "Europe": (3035, 10, 52, 30_000),
    "the equator at Greenwich": (32631, 0, 0, 500),
    "grads from Paris": (27572, 2.3, 48.8, 100),
}


def grid_at(code, longitude, latitude, size):
    x, y = Transformer.from_crs(4326, code, always_xy=True).transform(longitude, latitude)
    return Grid(CRS.from_epsg(code), Affine(size, 0, x - 50 * size, 0, -size, y + 50 * size), 100, 100)


GRID = grid_at(*PLACES["York"])
ROWS, COLUMNS = np.indices(GRID.shape, np.float32)
DEM = GRID.raster(ROWS + COLUMNS, "elevation")
SCORES = GRID.raster(COLUMNS / 99)


def words(drawn):
    drawn.figure.draw_without_rendering()
    return re.findall(r">([^<]+)</text>", vectors(drawn.figure).decode())


@pytest.mark.parametrize("place", PLACES)
def test_each_label_of_the_graticule_stands_at_its_degree(place):
    grid = grid_at(*PLACES[place])
    (west, south, *_), found = grid.bounds, graticule(grid, 6)
    degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    assert len(found.bottom) >= 2 and len(found.left) >= 2
    ticks = [(x, south, text) for x, text in found.bottom.items()] + [(west, y, text) for y, text in found.left.items()]
    for x, y, text in ticks:
        number, side = text.split("°")
        here, beside = np.array(degrees.transform(x, y)), degrees.transform(x + grid.transform.a, y + grid.transform.a)
        errors = np.abs((here - float(number) * (-1 if side in ("S", "W") else 1) + 180) % 360 - 180)
        error = errors.min() if not side else errors[int(side in "NS")]
        assert error < np.abs(here - beside).max() / 10 and float(number) <= 180


@pytest.mark.parametrize("place", ["feet", "across 180°", "north to the left", "Europe"])
def test_north_is_true_north(place):
    code, longitude, latitude, _ = PLACES[place]
    local = Proj(code)
    east, north = north_at(grid_at(*PLACES[place]), *local(longitude + 1, latitude))
    convergence = local.get_factors(longitude + 1, latitude).meridian_convergence
    assert np.degrees(np.arctan2(east, north)) == pytest.approx(-convergence, abs=0.01)


def test_the_world_has_its_land_where_it_is():
    land = [(-1.08, 53.96), (77, 8.6), (178, -17.8), (-179, 67), (0, -90), (57.55, -20.3)]
    sea = [(3, 55), (0, 0), (180, 0), (0, 90), (51, 42)]
    assert is_land(*np.array(land).T).all() and not is_land(*np.array(sea).T).any()


def test_the_inset_hides_no_land():
    for dem, within in ((DEM, False), (DEM.where(ROWS > COLUMNS), True)):
        axes = fb.plot.susceptibility(SCORES, dem)
        axes.figure.draw_without_rendering()
        box = axes.child_axes[0].get_window_extent().transformed(axes.transAxes.inverted())
        assert box.x0 + box.y0 > 1 and (box.x0 < 1) == within
    with fb.plot.settings(inset=False):
        assert not fb.plot.susceptibility(SCORES, DEM).child_axes


def test_the_inset_can_be_the_users_region(tmp_path):
    shapes = gpd.GeoDataFrame(geometry=[shapely.box(-3, 53, 0, 55), shapely.Point(0, 0)], crs=4326)
    shapes.to_file(tmp_path / "county.gpkg")
    with fb.plot.settings(inset=tmp_path / "county.gpkg"), collected() as notes:
        inset = fb.plot.susceptibility(SCORES).child_axes[0]
        assert not notes and np.ptp(inset.get_ylim()) == pytest.approx(1.1 * 2 * 111_200, rel=0.02)
        fb.plot.susceptibility(grid_at(*PLACES["feet"]).raster(COLUMNS / 99))
        assert "outside county.gpkg" in notes[0]
    with fb.plot.settings(inset=shapes[1:]), pytest.raises(FloodbookError, match="polygons"):
        fb.plot.susceptibility(SCORES)


@pytest.mark.parametrize(("width", "pixels"), [(190, 2244), (90, 1063)])
def test_long_words_fit_an_exact_width(width, pixels):
    long = "Indice topographique d'humidité de Beven et Kirkby, lissé"
    with fb.plot.settings(width_mm=width, labels={"twi": long, "very low": long, "very high": long}):
        classes = fb.classify_map(SCORES)
        figures = [fb.plot.class_sheet(dict.fromkeys(["TWI", "b", "c", "TWI: d"], classes), DEM)]
        figures.append(fb.plot.susceptibility(classes, DEM, title="TWI; TWI").figure)
    for figure in figures:
        assert Image.open(io.BytesIO(printed(figure).result())).width == pixels
        points = float(re.search(r'width="([\d.]+)pt"', vectors(figure).decode())[1])
        assert points * 25.4 / 72 == pytest.approx(width, abs=0.01)
        boxes = [each.get_window_extent() for each in (*figure.legends, *(axes.title for axes in figure.axes))]
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_panels_are_lettered_once_and_colour_bars_never():
    figure = fb.plot.score_sheet({"x": SCORES, "y": SCORES})
    words(figure)
    figure.axes[1].set_title("z")
    assert [text for text in words(figure) if text.startswith("(")] == ["(a) x", "(b) z"]
    with fb.plot.settings(letters=False):
        assert "x" in words(fb.plot.score_sheet({"x": SCORES, "y": SCORES}))


def test_whole_parts_are_renamed_and_nothing_else():
    options = Options(labels={"slope": "Pente", "EBF": "a", "a": "EBF", "High": r"\1 $x$", "SVM (RBF)": "S", "no": ""})
    for text, shown in {
        "Slope (°)": "Pente (°)",
        "without slope": "without Pente",
        "Slope within 500 m": "Slope within 500 m",
        "EBF: 0.91, a": "a: 0.91, EBF",
        "EBF-SVM (RBF)": "EBF-SVM (RBF)",
        "Flood susceptibility: SVM (RBF) (simulated)": "Flood susceptibility: S (simulated)",
        "high: very high": r"\1 $x$: very high",
    }.items():
        assert options.renamed(text) == shown
    assert set(options.labels) - options.used == {"no"}


def test_words_are_renamed_once_wherever_they_stand():
    price, table = r"$5 or \frac$", pd.DataFrame({"factor": ["twi", "hand"], "importance": 1, "low": 0, "high": 2})
    factors = xr.Dataset({"mine": DEM.assign_attrs(long_name="My layer")})
    with fb.plot.settings(labels={"twi": "HAND", "HAND": "twi", "mine": price, "later": price}):
        dots, sheet = fb.plot.importance_dots(table), fb.plot.factor_sheet(factors)
        own = fb.plot.importance_dots(table, ax=plt.subplots()[1])
    dots.figure.legend(dots.lines[:1], ["later"])
    assert price in words(dots) and price in words(sheet) and not current().labels
    for axes in (dots, own):
        assert [label.get_text() for label in axes.get_yticklabels()] == ["HAND", "twi"]


def test_bad_settings_are_refused():
    for given, message in [({"width_mm": 9}, "90 or 190"), ({"labels": {1: "Forest"}}, "number on an axis")]:
        with pytest.raises(FloodbookError, match=message):
            fb.plot.settings(**given)
    with fb.plot.settings(font="DejaVu Serf"), pytest.raises(FloodbookError, match="DejaVu Serif"):
        fb.plot.layer(DEM)


def test_a_study_says_no_to_the_inset_in_a_word():
    assert [Figures(inset=word).inset for word in ("no", "Yes", False)] == [False, True, False]
    assert Figures(inset="no.shp").inset.path.endswith("no.shp")


def test_random_folds_of_a_table_are_never_called_spatial():
    rows = np.arange(20)
    cells = pd.DataFrame({"x": rows * 50.0, "y": rows % 7 * 90.0, "flooded": rows % 2, "fold": rows % 3 + 1})
    fold = Split("fold 1", {"cells": rows[rows % 3 > 0]}, {"shuffled": rows[::3]})
    table = pd.DataFrame({"model": "a", "split": ["random", "shuffled"], "metric": "auc"})
    for figure in (
        fb.plot.split_maps(cells.assign(split="train"), cells, [fold], None),
        fb.plot.ranking_dots(table.assign(value=0.8, low=0.7, high=0.9), metrics=["auc"]),
        fb.plot.experiment_scores(table.assign(variant="all", auc=0.8), metrics=("auc",)),
    ):
        shown = " ".join(words(figure)).lower()
        assert "random folds" in shown and "spatial" not in shown


@pytest.mark.parametrize("width_mm", [90, 190])
def test_a_credit_lies_under_a_map_and_its_legend_and_stays_text(width_mm):
    dem, credit = fb.read_dem(fb.demo_file("dem.tif"), cell_size=500), "Elevation: $x^2$ © the makers of it · " * 9
    with fb.plot.settings(width_mm=width_mm, credit=credit, labels={"elevation": "Altitude"}):
        figure = fb.plot.susceptibility(fb.classify_map(dem / dem.max()), dem).figure
    figure.draw_without_rendering()
    (text,) = (artist for artist in figure.artists if artist.get_gid() == "credit")
    own, legend = text.get_window_extent(), figure.legends[0].get_window_extent()
    assert text.get_text().split() == credit.split() and own.x1 < figure.bbox.x1
    assert 0 < own.y0 < own.y1 < legend.y0 < legend.y1 <= figure.axes[0].get_tightbbox().y0 + 1
