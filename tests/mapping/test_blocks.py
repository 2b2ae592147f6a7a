import numpy as np

from floodbook.io.geotiff import read_raster
from floodbook.mapping import map_area


def test_the_map_at_a_sample_is_that_samples_prediction(make_area, valley, tmp_path):
    labels, factors = np.tile(valley[0], 12), {name: np.tile(values, 12) for name, values in valley[1].items()}
    factors["elevation"][:, 1024:] = np.nan  # a whole block
    factors["slope"][::3] = np.nan
    area = make_area(labels, factors)
    trial = area.trial
    fits = {name: trial.fit(name, {}, trial.final) for name in ("logistic", "ebf", "svm_rbf", "lightgbm")}
    paths = {name: tmp_path / f"{name}.tif" for name in fits}
    shuffled = area.stack.only(reversed(factors))
    map_area(shuffled, lambda table: {name: fit.predict(table) for name, fit in fits.items()}, paths)
    tested = trial.tables["cells"].iloc[trial.final.tests["random"]]
    for name, fit in fits.items():
        scores = read_raster(paths[name])
        np.testing.assert_array_equal(np.isnan(scores), np.isnan(factors["elevation"]))
        np.testing.assert_allclose(scores[area.grid.cells(tested.x, tested.y)], fit.scores["random"], atol=1e-6)


def test_classes_are_bytes_with_their_own_nodata(make_area, valley, tmp_path):
    elevation = np.where(valley[1]["slope"] > 9, np.nan, valley[1]["elevation"]).astype(np.float32)
    stack, paths = make_area(valley[0], {"elevation": elevation}).stack, {"low": tmp_path / "low.tif"}
    map_area(stack, lambda table: {"low": table.elevation < 110}, paths, {"low": {0: "#ffffff", 1: "#000000"}})
    np.testing.assert_array_equal(read_raster(paths["low"]), np.where(np.isnan(elevation), 255, elevation < 110))
