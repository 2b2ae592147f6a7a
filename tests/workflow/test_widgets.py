from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from matplotlib import pyplot as plt
from rasterio.crs import CRS

from floodbook.catalogue import FACTORS
from floodbook.evaluation.scores import HeldOut
from floodbook.grid import Grid
from floodbook.io.geotiff import open_raster, write_rasters
from floodbook.mapping import classify_map
from floodbook.workflow.widgets import cutoff_slider, map_explorer, rise_slider

GRID = Grid(CRS.from_epsg(32632), Affine(10, 0, 500_000, 0, -10, 5_000_000), 40, 600)
SCORES = GRID.raster(np.random.default_rng(0).random(GRID.shape, np.float32))


@pytest.fixture
def run(tmp_path):
    def save(rasters):
        for path in rasters:
            (tmp_path / path).parent.mkdir(exist_ok=True)
        write_rasters({tmp_path / path: raster for path, raster in rasters.items()})
        run.outputs.update(rasters)

    run = SimpleNamespace(
        folder=tmp_path, outputs={}, save=save, path=lambda name, kind: tmp_path / kind / f"{name}.tif"
    )
    run.has, run.study = run.outputs.__contains__, SimpleNamespace(sources=dict)
    run.facts = {"lead": "b", "factors": [asdict(FACTORS["elevation"])]}
    save({"factors/elevation.tif": SCORES * 9, "maps/a.tif": SCORES, "maps/b_classes.tif": classify_map(SCORES)})
    figures = plt.get_fignums()
    yield run
    assert plt.get_fignums() == figures


def test_each_view_of_the_explorer_opens_the_run_as_it_then_is(run):
    explorer, replies = map_explorer(run), []
    explorer.send = replies.append

    def titles():
        explorer._handle_custom_msg({"view": "v", "number": 0, "question": "outline"}, [])
        return replies[-1].get("error") or [layer["title"] for layer in replies[-1]["answer"]["layers"]]

    assert titles() == ["Flood susceptibility", "A", "Elevation"]
    run.save({"maps/new.tif": SCORES})
    assert "New" in titles()
    run.outputs.clear()
    assert "no current maps" in titles()


def test_the_slider_counts_and_never_shows_a_replaced_map(run):
    table = pd.DataFrame({"a": [0.1, 0.4, 0.6, 0.9]})
    cells = HeldOut(np.array([0, 1, 0, 1], bool), np.arange(4), table, table > 0.5)
    widget = cutoff_slider(open_raster(run.path("a", "maps")), SCORES, cells, "a", 0.5)
    widget.children[0].click()
    slider = widget.children[0].children[0]
    slider.value = 0.3
    assert "true positive rate 1.000, false positive rate 0.500" in widget.children[1].value
    run.save({"maps/a.tif": SCORES * 0})
    slider.value = 0.7
    assert "replaced" in widget.children[-1].value


def test_the_rise_slider_counts_the_land_that_floods():
    freeboard = GRID.raster(np.tile(np.arange(600, dtype=np.float32) / 100 - 0.995, (40, 1)))
    surface = xr.Dataset({"freeboard": freeboard, "recorded_depth": (-freeboard).clip(0)})
    widget = rise_slider(surface, freeboard, freeboard.where(freeboard > -0.5))
    widget.children[0].click()
    before = bytes(widget.children[-1].value)
    widget.children[0].children[0].value = 2
    assert "1.00 km² of land floods, against 0.20" in widget.children[1].value
    assert bytes(widget.children[-1].value) != before
