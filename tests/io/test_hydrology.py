import numpy as np
import pytest

from floodbook.io.hydrology import read_hydrograph, read_hyetograph
from floodbook.io.sources import Table


@pytest.mark.parametrize(("heading", "units"), [("Flow (cfs)", None), ("flow", "cfs"), ("flow", {"discharge": "cfs"})])
def test_a_hydrograph_in_other_units_is_converted(tmp_path, heading, units):
    (tmp_path / "river.csv").write_text(f"hours (days),{heading}\n0,0\n0.25,\n0.5,1000\n")
    assert read_hydrograph(Table(path=tmp_path / "river.csv", units=units)).to_dict() == pytest.approx(
        {0: 0, 12: 28.316847}
    )


def test_a_hyetograph_has_a_column_for_each_station(tmp_path):
    (tmp_path / "rain.csv").write_text("hours,WEST,East (cm),Remarks\n0.5,5,8.5,hail\n1,5,,\n")
    rain = read_hyetograph(Table(path=tmp_path / "rain.csv"), ["East", "West"])
    assert list(rain) == ["West", "East"]
    np.testing.assert_allclose(rain.reset_index(), [[0.5, 5, 85], [1, 5, np.nan]])
