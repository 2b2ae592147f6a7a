import re
from pathlib import Path

import matplotlib as mpl
import pytest

from floodbook.catalogue import FACTORS, FAMILIAR
from floodbook.land_cover import COVER
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.terrain import TERRAIN
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import choose_factors
from floodbook.workflow.study.schema import CLASS_SETTINGS


def test_every_factor_has_a_maker_a_colour_map_and_its_line_in_the_manual():
    assert set(FACTORS) == {*TERRAIN, *COVER, *CLASS_SETTINGS, "simulated_depth"}
    manual = (Path(__file__).parents[2] / "docs" / "factors.md").read_text(encoding="utf-8")
    lines = {
        name: (unit.strip(), way.strip()) for name, unit, way in re.findall(r"\| `(\w+)` \|(.*?)\|(.*?)\|", manual)
    }
    for name, factor in (FACTORS | FAMILIAR).items():
        assert factor.colours in mpl.colormaps
        assert lines.get(name) == (factor.unit, factor.direction or ""), name


def test_a_recipe_goes_on_without_what_is_missing():
    wanted = ["slope", "ndvi", "curve_number", "layers", "wetland"]
    study = Study(dem="a.tif", land_cover="b.tif", layers={"wetland": "c.tif"}, default_factors=wanted)
    with pytest.warns(FloodbookWarning, match="ndvi, curve_number"):
        assert choose_factors(study) == ["slope", "wetland"]


def test_layers_that_a_recipe_passes_over_are_named():
    study = Study(dem="a.tif", layers={"NDVI": "b.tif", "storm": "c.tif"}, storm_mm="storm", default_factors=["slope"])
    with pytest.warns(FloodbookWarning, match=r"as factors: NDVI\."):
        assert choose_factors(study) == ["slope"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factors": ["slop"]}, "Did you mean 'slope'"),
        ({"factors": ["distance_to_road"]}, "needs `roads`"),
        ({"factors": ["curve_number"], "land_cover": "b.tif"}, "`land_cover.legend` or `curve_numbers`"),
        ({"factors": ["layers"]}, "no factor"),
        ({"layers": {"Slope": "b.tif"}}, "'Slope' cannot name"),
        ({"layers": {"factor": "b.tif"}}, "'factor' cannot name"),
        ({"layers": {"flooded": "b.tif"}}, "'flooded' cannot name"),
        ({"layers": {"rain": "b.tif"}, "stations": {"path": "c.csv", "fields": ["rain"]}}, "'rain' cannot name"),
        (
            {"default_factors": ["effective_precipitation"], "land_cover": "b", "curve_numbers": "c", "storm_mm": "z"},
            "`storm_mm` is 'z'",
        ),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(FloodbookError, match=message):
        choose_factors(Study(dem="a.tif", **settings))
