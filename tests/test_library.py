"""The public names, as a script's author meets them."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import floodbook as fb

DOCUMENTED = [name for name in fb.__all__ if name not in ("plot", "FloodbookError")]


def fresh(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


def test_importing_loads_no_heavy_library():
    heavy = {"numpy", "pandas", "xarray", "sklearn", "numba", "matplotlib", "rasterio", "pydantic"}
    assert fresh(f"import sys, floodbook; print({heavy} & set(sys.modules))") == "set()"


def test_using_every_name_changes_no_global_setting_and_loads_no_slow_library():
    code = """
import sys, warnings, matplotlib
before, show = dict(dict.items(matplotlib.rcParams)), warnings.showwarning
import floodbook as fb
[getattr(module, name) for module in (fb, fb.plot) for name in module.__all__]
changed = [key for key, value in dict.items(matplotlib.rcParams) if value != before[key]]
print(changed, warnings.showwarning is show, {"tensorflow", "pysheds"} & set(sys.modules))
"""
    assert fresh(code) == "[] True set()"


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_name_documents_its_parameters_and_has_an_example(name):
    value = getattr(fb, name)
    text = inspect.getdoc(value)
    heads = " ".join(re.findall(r"^(\**\w+(?:, \w+)*)(?: : .*)?\n +\S", text, re.M))
    assert [own for own in inspect.signature(value).parameters if not re.search(rf"\b{own}\b", heads)] == []
    assert f"fb.{name}" in text.partition("Examples\n--------\n")[2]


def test_run_study_is_the_workflows():
    from floodbook.runs import run_study

    assert fb.run_study is run_study


@pytest.mark.parametrize("classes", [False, True])
def test_from_files_to_a_map_in_one_script(classes, tmp_path):
    dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=200)
    factors = fb.terrain_factors(dem, ["slope", "twi", "hand", "river_height"])
    factors["ndvi"] = fb.read_layer(fb.demo_file("ndvi.tif"), like=dem)
    if classes:
        factors["cover"] = fb.read_layer(fb.demo_file("land_cover.tif"), like=dem, kind="class")
    flood = fb.read_inventory(fb.demo_file("flood.tif"), like=dem)

    samples = fb.sample(factors, flood, points=600)
    X, y = samples[list(factors)], samples.flooded
    assert list(samples) == ["x", "y", "flooded", *factors] and y.sum() == 300
    assert cross_val_score(fb.EvidentialBelief(), X, y, cv=fb.SpatialFolds(samples), scoring="roc_auc").min() > 0.75

    model = RandomForestClassifier(30, random_state=0).fit(X, y)
    scores = fb.predict_map(model, factors)
    axes = fb.plot.susceptibility(scores, dem)
    assert len(axes.images) > 0
    scores.rio.to_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as written:
        assert written.crs == dem.rio.crs and (written.read(1, masked=True).mask == dem.isnull()).all()
        found = np.ravel(list(written.sample(zip(samples.x, samples.y, strict=True))))
    assert found == pytest.approx(model.predict_proba(X)[:, 1], abs=1e-6)
