import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import FAMILIAR
from floodbook.factors.weather import INDICES, climate_indices, idw, leave_one_out, station_errors
from floodbook.messages import FloodbookWarning
from floodbook.workflow.steps.factors import study_factors
from floodbook.workflow.steps.layers import study_stations
from floodbook.workflow.study.plan import choose_factors


def records(station, start="2001-01-01", end="2004-12-31"):
    """A cold, snowy January, and 12 mm of rain on each day of July and 30 mm on each of August."""
    dates = pd.date_range(start, end)
    january, rain = dates.month == 1, 12.0 * (dates.month == 7) + 30 * (dates.month == 8)
    columns = {"rain": rain, "precipitation": rain + january, "snow": 2.0 * january, "snow_depth": 60.0 * january}
    temperatures = {"temperature": 10.0 - 20 * january, "minimum_temperature": 5.0 - 20 * january}
    return pd.DataFrame({"station": station, "date": dates, **columns, **temperatures})


def test_gaps_and_incomplete_years_bias_no_index():
    patchy = records("patchy", "2001-07-01", "2003-08-31").sample(frac=0.8, random_state=0)
    indices = climate_indices(pd.concat([records("whole"), patchy, records("summer", "2001-06-01", "2001-09-01")]))
    expected = [43 * 31, 10 - 20 * 31 / 365.25, 62, 62, 31, 31, 31, 92]
    assert list(indices) == list(INDICES)
    assert set(INDICES) < set(FAMILIAR)
    assert indices.loc["whole"].tolist() == pytest.approx(expected)
    assert indices.loc["patchy"].tolist() == pytest.approx(expected)
    assert indices.loc["summer"].isna().all()


def test_fields_and_indices_become_factors(files):
    x, y = files.place(np.array([10, 20, 40]), np.array([5, 5, 5]))
    sites = pd.DataFrame({"station": list("abc"), "x": x, "y": y, "rainfall": [10, 20, 40]})
    daily = pd.concat(
        [records("a", end="2002-06-01"), records("A.", "2002-06-02"), records("b"), records("c", end="2001-02-01")]
    )[["station", "date", "snow"]]
    stations = {"path": files.table("sites", sites), "crs": files.crs, "fields": ["rainfall"]}
    study = files.study(stations={**stations, "daily": files.table("daily", daily)}, factors=["layers"])
    assert choose_factors(study) == ["rainfall", "snow"]
    with pytest.warns(FloodbookWarning, match=r"\(c\) are left out"):
        factors, stations = study_factors(study, ["snow", "rainfall"]), study_stations(study, files.grid())
    assert factors.snow.values == pytest.approx(62)
    assert factors.rainfall.values[5, [10, 20, 40]] == pytest.approx([10, 20, 40])
    errors = station_errors(stations).set_index("factor")
    assert errors["stations"].tolist() == [3, 2]
    assert errors.loc["rainfall", "mae"] == pytest.approx((12 + 4 + 40 - 220 / 13) / 3)


@pytest.mark.parametrize(
    ("count", "neighbours", "power"), [(1, 8, 2), (5, 8, 2), (200, 8, 2), (200, 3, 1.5), (50, 1, 2)]
)
def test_equals_the_formula(count, neighbours, power):
    random = np.random.default_rng(count)
    points, values = random.uniform(0, 100, (count, 2)), random.normal(size=count)
    targets = np.mgrid[-10:110:40j, -10:110:150j].reshape(2, -1).T
    gaps = np.linalg.norm(targets[:, None] - points, axis=2)
    nearest = np.argsort(gaps, axis=1)[:, :neighbours]
    expected = np.average(values[nearest], axis=1, weights=np.take_along_axis(gaps, nearest, 1) ** -power)
    np.testing.assert_allclose(idw(points, values, targets, neighbours, power), expected, atol=1e-6)
    np.testing.assert_allclose(idw(points, values, points, neighbours, power), values, atol=1e-6)


def test_leave_one_out_sees_only_the_others():
    points = np.array([[0, 0], [1, 0], [3, 0]])
    assert leave_one_out(points, np.array([10, 20, 40]), 8, 2) == pytest.approx([22, 16, (10 / 9 + 5) / (13 / 36)])
