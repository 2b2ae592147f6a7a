"""Routing from file to files, in tiles, against Overflow.

Overflow needs GDAL's own bindings and NumPy 1, so it runs in the interpreter that OVERFLOW_PYTHON names:

    conda create -p ./peer -c conda-forge python=3.11 gdal "numpy<2" pip && ./peer/bin/pip install overflow-hydro
"""

import os
import subprocess
import tempfile
from pathlib import Path

import rasterio
from harness import Comparison, timed, write_study
from speed_routing import shared_streams

import floodbook as fb
from floodbook.io.geotiff import write_rasters

CELLS = {"small": 4_000_000, "large": 50_000_000}
PEER = """\
import sys, time, overflow

for folder in sys.argv[1:]:  # the first is for compiling
    began = time.perf_counter()
    overflow.fill(f"{folder}/dem.tif", f"{folder}/filled.tif")
    overflow.flow_direction(f"{folder}/filled.tif", f"{folder}/directions.tif")
    overflow.accumulation(f"{folder}/directions.tif", f"{folder}/theirs.tif")
print(time.perf_counter() - began)
"""


def with_floodbook(folder):
    factors = fb.terrain_factors(fb.read_dem(folder / "dem.tif"), ["flow_direction", "upslope_area"])
    write_rasters({folder / f"{name}.tif": raster for name, raster in factors.items()})


def compare(size):
    if not (python := os.environ.get("OVERFLOW_PYTHON")):
        return []
    with tempfile.TemporaryDirectory() as name:
        first, folder = write_study(Path(name) / "first", 4_300_000), write_study(Path(name) / "timed", CELLS[size])
        activated = os.environ | {"PROJ_DATA": str(Path(python).parents[1] / "share" / "proj")}  # or Overflow hangs
        peer = subprocess.run([python, "-c", PEER, first, folder], env=activated, stdout=subprocess.PIPE, check=True)
        with_floodbook(first)
        seconds, _ = timed(lambda: with_floodbook(folder))
        with rasterio.open(folder / "upslope_area.tif") as ours, rasterio.open(folder / "theirs.tif") as theirs:
            share = shared_streams(ours.read(1) / 0.0009, theirs.read(1))
    step, work, peer_seconds = "Tiled routing, from file to files", f"{CELLS[size]:,} cells", peer.stdout.split()[-1]
    agreement = f"{share:.0%} of streams within two cells"
    return [Comparison(step, work, "Overflow", float(peer_seconds), seconds, 2, agreement, share > 0.6)]
