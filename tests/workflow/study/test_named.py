import pytest

from floodbook.messages import FloodbookError
from floodbook.screening.selection import FactorScreen
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import check_named_factors

CANDIDATES = ["slope", "twi", "hand", "soil", "ndvi", "rainfall"]
OWN = "soil: soil.tif\nlayers: {ndvi: ndvi.tif}\nstations: {path: gauges.csv, fields: [rainfall]}\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "study.yml").write_text(f"dem: dem.tif\n{text}")
        return load_study(tmp_path)

    return load


@pytest.mark.parametrize(
    ("text", "spared"),
    [
        ("", []),
        (OWN, ["soil", "ndvi", "rainfall"]),
        (OWN + "screening: {gain_ratio: 0.01, keep: twi}", ["twi", "soil", "ndvi", "rainfall"]),
        ("factors: [slope, twi, hand, soil, layers]", CANDIDATES),
        ("models: {ahp: {comparisons: {hand: {twi: 3}}}}", ["twi", "hand"]),
        ("models: {ahp: {matrix: [[1, 2], [1/2, 1]], order: [hand, slope]}}", ["slope", "hand"]),
        (OWN + "factors: [slope, ndvi]\nscreening: {vif: 10}", []),
        (OWN + "recipe: vietnam\nscreening: {keep: [ndvi]}", ["ndvi"]),
        ("recipe: ontario", CANDIDATES),
    ],
)
def test_the_default_limit_spares_what_is_named_and_a_set_one_only_what_is_kept(load, text, spared):
    study = load(text)
    assert FactorScreen(**study.screening.model_dump()).spared("vif", CANDIDATES) == spared
    assert Study.model_validate(study.model_dump(mode="json")).screening.model_dump() == study.screening.model_dump()


def test_vietnam_screens_in_its_papers_order(load):
    assert list(load("recipe: vietnam").screening.limits()) == ["vif", "gain_ratio", "correlation"]


@pytest.mark.parametrize("text", ["screening: {keep: [slop]}", "models: {ahp: {comparisons: {hand: {slop: 2}}}}"])
def test_a_misspelt_factor_is_refused(load, text):
    with pytest.raises(FloodbookError, match="Did you mean 'slope'"):
        check_named_factors(load(text), CANDIDATES)
