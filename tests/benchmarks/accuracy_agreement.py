"""How often the check of rasters against a table refuses honest ones, and lets wrong ones pass.

Each area's factors are sampled at balanced points, and each column is checked alone against its raster as a user might
bring it. Run as `python accuracy_agreement.py [AREA ...]`.
"""

import sys
import tempfile
from pathlib import Path

import areas
import numpy as np
import pandas as pd
import xarray as xr
from rasterio.enums import Resampling

import floodbook as fb
from floodbook.grid import Grid
from floodbook.messages import collected
from floodbook.sampling.agreement import check_agreement

NAMES = ["elevation", "slope", "aspect", "curvature", "twi", "spi", "hand", "distance_to_river", "flow_direction"]
AREAS = ["demo", "red-river", "york", "selinsgrove", "jakarta", "lyons", "trafford", "mission"]
SIDE = 600


def open_area(name):
    """An area's factors and flood, on a grid of about `SIDE` cells a side, or on its own if that is smaller."""
    study = None if name == "demo" else areas.open_study(name)
    path, record = (study.dem, study.inventory) if study else (fb.demo_file("dem.tif"), fb.demo_file("flood.tif"))
    dem = fb.read_dem(path)
    if dem.size > 1.5 * SIDE**2:
        dem = fb.read_dem(path, cell_size=Grid.of(dem).cell_size * dem.size**0.5 / SIDE)
    factors = fb.terrain_factors(dem, NAMES)
    if not study:
        factors["land_cover"] = fb.read_layer(fb.demo_file("land_cover.tif"), dem, legend="nlcd")
    return factors.compute(), fb.read_inventory(record, dem)


def read_again(factors, folder, step=1, degrees=False):
    """The factors as files, read onto cells `step` times as wide."""
    grid, layers = Grid.of(factors).coarser(step), {}
    for name, raster in factors.items():
        plain = raster.drop_attrs(deep=False).rio.write_nodata(np.nan, encoded=True)
        plain = plain.rio.reproject(4326, resampling=Resampling.nearest) if degrees else plain
        plain.rio.to_raster(folder / f"{name}.tif")
        kind = "class" if raster.kind == "class" else "continuous"
        legend = "nlcd" if name == "land_cover" else None
        layers[name] = fb.read_layer(folder / f"{name}.tif", grid, name=name, kind=kind, legend=legend, nodata=-9999)
    return xr.Dataset(layers)


def cases(factors, samples, versions):
    """Each case's name, whether it is honest, its factor, the table and the rasters."""
    size, random = Grid.of(factors).transform.a, np.random.default_rng(0)
    x, y = (samples[axis] + size * random.uniform(-0.5, 0.5, len(samples)) for axis in "xy")
    samples = samples.assign(x=x, y=y)
    for name, raster in factors.items():
        table, values = samples[["x", "y", "flooded", name]], samples[name].astype(float)
        wrong = {}
        honest = {"a few gaps": values.mask(random.random(len(values)) < 0.1)}
        if raster.kind == "class":
            codes = values.value_counts().index
            wrong["two codes exchanged"] = values.replace({codes[0]: codes[1], codes[1]: codes[0]})
            wrong["renumbered"] = values.rank(method="dense")
        else:
            honest["bilinear"] = raster.interp(x=xr.DataArray(x.to_numpy()), y=xr.DataArray(y.to_numpy())).to_numpy()
            honest["rounded"] = values.round(
                int(1 - np.floor(np.log10(values[values != 0].sub(values.median()).abs().quantile(0.75) or 1)))
            )
            wrong["normalised"] = (values - values.min()) / (values.max() - values.min())
            wrong["times 3.28"] = values / 0.3048
            wrong["reversed"] = values.max() + values.min() - values
            wrong["ranked"] = np.ceil(5 * values.rank(pct=True))
            wrong["another layer"] = samples["twi" if name != "twi" else "elevation"]
        if name == "slope":
            wrong["percent"] = 100 * np.tan(np.radians(values))
        if name == "elevation":
            honest["whole metres"] = values.round()
        for version, rasters in versions.items():
            yield "as sampled", version, True, name, table, rasters
            for is_honest, changes in ((True, honest), (False, wrong)):
                for case, column in changes.items():
                    yield case, version, is_honest, name, table.assign(**{name: column}), rasters
            if version == "own grid":  # beside the other columns, whose correlations with it are then compared
                unplaced = samples.drop(columns=["x", "y"])
                yield "as sampled", "no coordinates", True, name, unplaced, rasters
                for is_honest, changes in ((True, honest), (False, wrong)):
                    for case, column in changes.items():
                        yield case, "no coordinates", is_honest, name, unplaced.assign(**{name: column}), rasters
            yield "shifted 30 cells", version, False, name, table.assign(x=x + 30 * size), rasters


def measure(name):
    factors, flood = open_area(name)
    with tempfile.TemporaryDirectory() as folder:
        versions = {"own grid": factors, "from degrees": read_again(factors, Path(folder), degrees=True)}
        versions |= {f"{step} times coarser": read_again(factors, Path(folder), step) for step in (3, 8)}
    for points in (200, 2000):
        for case, version, is_honest, factor, table, rasters in cases(
            factors, fb.sample(factors, flood, points), versions
        ):
            try:
                check_agreement(table, rasters, vouched=set(factors) - {factor})
                said = ""
            except fb.FloodbookError as error:
                said = str(error).splitlines()[:2][-1]
            yield name, points, case, version, is_honest, factor, is_honest == bool(said), said


def run(names):
    with collected():
        rows = [row for name in names for row in measure(name)]
    return pd.DataFrame(rows, columns=["area", "points", "case", "rasters", "honest", "factor", "error", "said"])


if __name__ == "__main__":
    results = run(sys.argv[1:] or AREAS)
    print(results.pivot_table("error", ["honest", "case"], "rasters").to_string(float_format="{:.1%}".format))
    by_area = results.groupby(["rasters", "honest", "area"]).error.mean()
    print(by_area.groupby(["rasters", "honest"]).agg(["mean", "max"]).to_string(float_format="{:.1%}".format))
