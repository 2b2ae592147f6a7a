"""What the speed benchmarks share: a clock, a result row and real terrain of any size."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import yaml
from affine import Affine
from scipy import ndimage


@dataclass(frozen=True)
class Comparison:
    step: str
    work: str
    peer: str
    peer_seconds: float
    seconds: float
    target: float
    agreement: str
    agrees: bool

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def timed(function, repeats=1):
    """The shortest time of several calls, and the last result. Warm up anything that compiles beforehand."""
    best = np.inf
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - began)
    return best, result


def data_folder():
    if not os.environ.get("FLOODBOOK_DATA"):
        raise SystemExit("Set FLOODBOOK_DATA to the folder of real study areas.")
    return Path(os.environ["FLOODBOOK_DATA"]).absolute()


def mirrored(array, cells):
    """A square of about this many cells, cut from the array or made by mirroring it."""
    side = round(cells**0.5)
    array = array[:side, :side]
    return np.pad(array, [(0, side - length) for length in array.shape], mode="symmetric")


def real_dem(cells):
    """Float32 heights with no gaps, to be read as 30 m cells: inland Trivandrum's SRTM, mirrored to size."""
    with rasterio.open(data_folder() / "trivandrum" / "dem.tif") as dataset:
        heights = dataset.read(1).astype(np.float32)
    rows, columns = heights.shape
    return mirrored(heights[rows // 5 : rows * 11 // 20, columns * 3 // 10 : columns * 3 // 4], cells)


def write_study(folder, cells, **settings):
    """A `quick` study of real terrain, with a simulated flood: land within a varying height of the valley floor."""
    folder.mkdir()
    heights = real_dem(min(cells, 4_000_000))
    floor = ndimage.uniform_filter(ndimage.minimum_filter(heights, 41), 41)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(heights.shape, np.float32), 5)
    flooded = heights - floor < 6 + 2 * noise / noise.std()
    place = {"crs": "EPSG:32643", "transform": Affine(30, 0, 350_000, 0, -30, 1_200_000), "tiled": True}
    for name, tile, nodata in (("dem", heights, -9999), ("flood", flooded.astype(np.uint8), 255)):
        values = mirrored(tile, cells)
        shape = (*values.shape[::-1], 1)
        with rasterio.open(
            folder / f"{name}.tif", "w", "GTiff", *shape, dtype=values.dtype, nodata=nodata, **place
        ) as raster:
            raster.write(values, 1)
    study = {"recipe": "quick", "dem": "dem.tif", "inventory": {"path": "flood.tif", "simulated": True}} | settings
    (folder / "study.yml").write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    return folder
