import pandas as pd
import pytest

from floodbook.plot.comparisons import exposure_bars


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [5, 6])
def test_bars_show_the_whole_area_and_the_most_exposed_districts(classes):
    rows = [(f"District {size}", code, size * code) for size in range(20) for code in range(1, classes + 1)]
    districts = pd.DataFrame(rows, columns=["district", "class", "area_km2"])
    whole = districts.groupby("class", as_index=False)["area_km2"].sum().assign(district="whole area")
    above, below = exposure_bars(pd.concat([whole, districts])).axes
    assert [bar.get_width() for bar in above.patches] == list(whole["area_km2"])
    assert [label.get_text() for label in below.get_yticklabels()] == [f"District {size}" for size in range(19, 4, -1)]
    assert len(exposure_bars(whole.assign(buildings=0)).axes) == 2
