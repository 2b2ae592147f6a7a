import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from hypothesis import settings
from rasterio.crs import CRS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("FLOODBOOK_DATA"):
        pytest.skip("FLOODBOOK_DATA does not name the folder of real study areas")
    return Path(os.environ["FLOODBOOK_DATA"]).absolute()


@pytest.fixture
def tiled():
    """Within it, grids are cut into tiles of this side, and wait on disk however small they are."""

    @contextmanager
    def in_tiles(side, on_disk=True, threads=2):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("floodbook.tiles.cells.SIDE", int(side))
            patch.setattr("floodbook.tiles.cells.MEMORY_CELLS", 0 if on_disk else 2**22)
            patch.setattr("floodbook.parallel.cores", lambda: threads)
            yield

    return in_tiles


@pytest.fixture(scope="session")
def make_area():
    """Sample factor arrays and labels (1, 0, and -1 for unknown) on 10 m cells, as notebook 02 samples a study."""
    import xarray as xr

    from floodbook.catalogue import FACTORS, Factor
    from floodbook.grid import Grid
    from floodbook.messages import collected
    from floodbook.sampling.samples import sample_background, tables_with_factors
    from floodbook.sampling.splits import draw_samples, make_splits

    def make(labels, factors=None, described=(), crs="EPSG:32632", size=10, seed=0, sampling=None):
        grid = Grid(CRS.from_user_input(crs), Affine(size, 0, 500_000, 0, -size, 5_000_000), *labels.shape)
        arrays = {"elevation": np.ones(grid.shape)} | (factors or {})
        known = {name: Factor(name, name, direction="falling") for name in arrays} | FACTORS
        known |= {factor.name: factor for factor in described}
        rasters = xr.Dataset(
            {name: grid.raster(values.astype(np.float32), name, known[name].attrs) for name, values in arrays.items()}
        )
        flood = np.where((labels < 0) | np.isnan(arrays["elevation"]), np.nan, labels).astype(np.float32)
        flood = grid.raster(flood, "flooded", {"record": "extent"})
        with collected() as notes:
            settings = {"points": 200, "cells": 2000} | (sampling or {})
            drawn = draw_samples(flood, river_distance=rasters.get("distance_to_river"), seed=seed, **settings)
        points, cells, background = tables_with_factors([*drawn, sample_background(rasters, seed=seed)], rasters)
        predictors = list(factors or arrays)
        return SimpleNamespace(
            grid=grid,
            factors=rasters,
            flood=flood,
            points=points,
            cells=cells,
            background=background,
            splits=make_splits(points, cells, predictors),
            predictors=predictors,
            seed=seed,
            notes=notes,
        )

    return make


@pytest.fixture(scope="session")
def valley():
    """The labels and factors of 80 x 90 cells, where a river floods the low ground along the diagonal."""
    random, (rows, columns) = np.random.default_rng(0), np.indices((80, 90))
    distance = 10.0 * np.abs(rows - columns)
    hand = distance / 20 + random.normal(0, 0.7, distance.shape)
    factors = {
        "elevation": 100 + hand + rows / 10,
        "hand": hand,
        "slope": random.uniform(0, 10, hand.shape),
        "distance_to_river": distance,
    }
    return (hand + random.normal(0, 0.5, hand.shape) < 4).astype(int), factors


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


class Tab:
    """A page with a web map. Whatever it asks of another machine is listed in `requests`, and goes nowhere."""

    def __init__(self, context, address):
        self.page, self.requests, self.errors = context.new_page(), [], []
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), self._refuse)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(address)
        self.map, self.view = self.page.locator(".fb-map"), self.page.locator(".fb-view")

    def _refuse(self, route):
        self.requests.append(route.request.url)
        route.abort()

    def wait(self):
        self.map.get_by_label("Online base map").wait_for(timeout=120_000)
        return self

    def ask(self, action):
        """The rows of the answer that an action brings, and its degrees as `where`."""
        self.page.evaluate("document.querySelectorAll('.fb-answer').forEach(old => old.classList.add('old'))")
        action()
        (answer := self.map.locator(".fb-answer:not(.old)")).wait_for()
        rows = dict(zip(*(answer.locator(tag).all_inner_texts() for tag in ("th", "td")), strict=True))
        return rows | {"where": answer.locator("div").first.inner_text(), "name": answer.locator("b").text_content()}

    def type(self, text):
        self.map.get_by_label("Find a place").fill(text)
        self.map.get_by_label("Find a place").press("Enter")

    def find(self, text):
        return self.ask(lambda: self.type(text))

    def metres_a_pixel(self):
        self.page.wait_for_timeout(600)  # for a zoom to end
        bar = self.map.locator(".leaflet-control-scale-line")
        number, unit = bar.inner_text().split()
        return float(number) * (1000 if unit == "km" else 1) / bar.bounding_box()["width"]


@pytest.fixture
def open_tab(chromium):
    """Opens a file or an address, as on a desktop or a phone. No script may fail there."""
    tabs = []

    def open_(address, phone=False, **options):
        size = {"width": 390, "height": 844} if phone else {"width": 1366, "height": 768}
        context = chromium.new_context(viewport=size, has_touch=phone, is_mobile=phone, **options)
        tabs.append(Tab(context, address if isinstance(address, str) else address.as_uri()))
        return tabs[-1]

    yield open_
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []
