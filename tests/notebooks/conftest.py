import re

import lxml.html
import numpy as np
import pytest
import rasterio
import yaml
from affine import Affine
from scipy import ndimage


def _write(path, values, west):
    place = {"crs": "EPSG:32617", "transform": Affine(30, 0, west, 0, -30, 4_000_000)}
    rows, columns = values.shape
    with rasterio.open(path, "w", "GTiff", columns, rows, 1, dtype=values.dtype, **place) as raster:
        raster.write(values, 1)


@pytest.fixture(scope="session")
def make_valley():
    """Writes a study of a simulated winding valley, flooded to about 4 m over its river."""

    def make(folder, seed=0, base=100, west=500_000, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        rows, columns = np.mgrid[:110, :90]
        noise, rain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 110, 90)), (0, 4, 4)) * 12
        rain += 100
        above = 0.5 * np.abs(columns - 45 - 14 * np.sin(rows / 15 + seed)) * (1 + 0.15 * noise)
        _write(folder / "dem.tif", (base + above - 0.03 * rows).astype(np.float32), west)
        _write(folder / "rain.tif", rain.astype(np.float32), west)
        _write(folder / "wetter.tif", (rain + 1).astype(np.float32), west)
        _write(folder / "flood.tif", (above < 4 + 1.2 * (rain - 100)).astype(np.uint8), west)
        rainfall = {"path": "rain.tif", "kind": "continuous", "direction": "rising"}
        study = {"dem": "dem.tif", "inventory": "flood.tif", "layers": {"rainfall": rainfall}, "recipe": "quick"}
        (folder / "study.yml").write_text(yaml.safe_dump(study | settings, sort_keys=False), encoding="utf-8")
        return folder

    return make


@pytest.fixture(scope="session")
def raster():
    def read(run, relative):
        with rasterio.open(getattr(run, "folder", run) / relative) as dataset:
            return dataset.read(1, masked=True)

    return read


@pytest.fixture(scope="session")
def words_of():
    def read(run, part=None):
        """What the report or a part of it says, without its pictures and its settings. Its summary has no jargon."""
        page = lxml.html.parse(run.folder / "report.html").getroot()
        texts = ".//text()[not(ancestor::style or ancestor::script or ancestor::pre)]"
        said = " ".join(" ".join((page.get_element_by_id(part) if part else page.body).xpath(texts)).split())
        assert part != "summary" or not re.search(r"(?i)\b(AUC|CSI|folds?|precision|recall|applicability)\b", said)
        return said

    return read
