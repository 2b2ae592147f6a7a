import numpy as np
import pandas as pd
import pytest

from floodbook.catalogue import FAMILIAR
from floodbook.factors.weather import INDICES, climate_indices, station_errors
from floodbook.messages import FloodbookWarning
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


def test_fields_and_indices_become_factors(ground):
    x, y = ground.place(np.array([10, 20, 40]), np.array([5, 5, 5]))
    sites = pd.DataFrame({"station": list("abc"), "x": x, "y": y, "rainfall": [10, 20, 40]})
    daily = pd.concat(
        [records("a", end="2002-06-01"), records("A.", "2002-06-02"), records("b"), records("c", end="2001-02-01")]
    )[["station", "date", "snow"]]
    stations = {"path": ground.table("sites", sites), "crs": ground.crs, "fields": ["rainfall"]}
    landscape = ground.landscape(stations={**stations, "daily": ground.table("daily", daily)}, factors=["layers"])
    assert choose_factors(landscape.study) == ["rainfall", "snow"]
    with pytest.warns(FloodbookWarning, match=r"\(c\) are left out"):
        assert ground.read(landscape, "snow") == pytest.approx(62)
    assert ground.read(landscape, "rainfall")[5, [10, 20, 40]] == pytest.approx([10, 20, 40])
    errors = station_errors(landscape).set_index("factor")
    assert errors["stations"].tolist() == [3, 2]
    assert errors.loc["rainfall", "mae"] == pytest.approx((12 + 4 + 40 - 220 / 13) / 3)
    assert station_errors(ground.landscape()).empty
