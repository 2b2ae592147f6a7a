"""The settings `rises_m` and `return_periods`."""

import pytest

from floodbook.messages import FloodbookError, collected
from floodbook.workflow.runs import steps
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import like

FLOODS = "return_periods:\n  500-year: rare.shp\n  10: {path: ten.tif, flooded: {above: 0}}\n  2.5: often.tif\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text, overrides=None):
        (tmp_path / "study.yml").write_text(f"dem: dem.tif\n{text}")
        with collected() as loaded.notes:
            return load_study(tmp_path, overrides=overrides)

    return loaded


def test_the_rarest_flood_is_the_record_unless_there_is_one(load, tmp_path):
    study = load(FLOODS)
    assert study.inventory.path == study.sources()["return_periods.500"].path == str(tmp_path / "rare.shp")
    assert "of 500 years" in load.notes[0] and {"02", "08", "12"} <= set(steps.wanted(study))
    assert Study.model_validate(study.model_dump(mode="json")).return_periods == study.return_periods
    assert load(f"{FLOODS}inventory: own.tif").inventory.path.endswith("own.tif") and not load.notes


@pytest.mark.parametrize(
    "overrides",
    [
        "return_periods.10.path=a.tif return_periods.2.5=b.tif",
        {"return_periods": {"10": {"path": "a.tif"}, 2.5: "b.tif"}},
    ],
)
def test_one_flood_is_changed_by_its_years(load, tmp_path, overrides):
    floods = load(FLOODS, overrides).return_periods
    assert list(floods) == ["2.5", "10", "500"] and floods["10"].flooded.above == 0
    assert (floods["10"].path, floods["2.5"].path) == (str(tmp_path / "a.tif"), str(tmp_path / "b.tif"))


def test_another_area_keeps_its_own_floods(load):
    source = load(f"{FLOODS}rises_m: 1")
    other = like(load(""), source, ["slope"])
    assert (other.inventory, other.return_periods, other.rises_m) == (None, None, None)


@pytest.mark.parametrize(("written", "rises"), [("2, 0.5", [0.5, 2]), ("1", [1]), ("[]", None)])
def test_rises_ask_for_the_step(load, written, rises):
    study = load(f"inventory: flood.tif\nrises_m: {written}")
    assert study.rises_m == rises and ("12" in steps.wanted(study)) == bool(rises)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rises_m: [-1]", "rises_m: .*above the recorded flood"),
        ("rises_m: [0,5]", "recorded flood itself.*comma"),
        ("rises_m: [1, 1.0]", "twice"),
        ("rises_m: [50]", "centimetres"),
        ("return_periods: {100: a.tif}", "return_periods: .*two or more"),
        ("return_periods: [a.tif, b.tif]", "under its return period"),
        ("return_periods: {0.1: a.tif, 0.01: b.tif}", "write 10"),
        ("return_periods: {10: a.tif, 100: {paht: b.tif}}", "return_periods.100: 'paht'"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(FloodbookError, match=message):
        load(text)
