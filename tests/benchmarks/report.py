"""What the report costs: `python tests/benchmarks/report.py [STUDY ...]`, or `report.py large` for a large web map."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine
from playwright.sync_api import sync_playwright
from rasterio.crs import CRS

import floodbook as fb
from floodbook import workflow
from floodbook.grid import Grid
from floodbook.io.geotiff import open_raster, write_rasters
from floodbook.workflow.runs.report.files import report_files
from floodbook.workflow.runs.report.page import render_report
from floodbook.workflow.runs.run import PAGE_MAP


def timed(function, *given):
    start = time.perf_counter()
    return function(*given), time.perf_counter() - start


def page_map(run, folder):
    dem, classes = workflow.open_factors(run)["elevation"], open_raster(run.path(f"{run.facts['lead']}_classes"))
    landmarks = workflow.study_landmarks(run.study, dem, run.facts)
    workflow.map_files(classes, dem, landmarks, trust=open_raster(run.path("trust")))[PAGE_MAP](folder / "map.png")


def study(name, folder):
    """Imports are not counted: a run makes them while its notebooks work."""
    run, whole = timed(lambda: fb.run_study(name, folder, say=lambda _: None))
    page_map(run, folder)
    report_files(run)
    page, alone = timed(render_report, run)
    handed = timed(report_files, run)[1] - alone + timed(page_map, run, folder)[1]
    print(f"{name}, {whole:.0f} s: page {alone / whole:.1%} ({len(page) / 1e6:.1f} MB), others {handed / whole:.1%}")


def large(folder, side=10_000):
    """The demo's terrain and simulated flood, mirrored to 100 million cells."""
    dem = fb.read_dem(fb.demo_file("dem.tif"))
    surface = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    rasters = xr.Dataset({"dem": dem, "classes": fb.classify_freeboard(surface), **surface})
    grid = Grid(CRS.from_epsg(32616), Affine(30, 0, 350_000, 0, -30, 4_200_000), side, side)
    names = "dem", "classes", "freeboard", "recorded_depth"
    for name in names:
        values = np.pad(rasters[name].to_numpy(), [(0, side - size) for size in dem.shape], "symmetric")
        write_rasters({folder / f"{name}.tif": grid.raster(values, name, rasters[name].attrs)})
    dem, *layers = (open_raster(folder / f"{name}.tif", name) for name in names)
    shown, page = fb.web_map(layers, dem), folder / "map.html"
    print(f"Written in {timed(shown.save, page)[1]:.1f} s, as {page.stat().st_size / 1e6:.1f} MB")
    print(
        f"A kernel gives a view of 1,000 × 1,000 cells in {timed(shown.answer, 0, [4000, 4000, 1000, 1000])[1]:.2f} s"
    )
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        tab = browser.new_page()
        opening = timed(lambda: (tab.goto(page.as_uri()), tab.get_by_label("Online base map").wait_for()))[1]
        asking = timed(lambda: (tab.locator(".fb-view").click(), tab.locator(".fb-answer").wait_for()))[1]
        print(f"Chromium opens it in {opening:.1f} s, and answers the first click in {asking:.1f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["demo", "york", "trivandrum"]:
        with tempfile.TemporaryDirectory() as scratch:
            large(Path(scratch)) if name == "large" else study(name, Path(scratch))
