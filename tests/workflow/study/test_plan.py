import pytest

from floodbook.messages import FloodbookError
from floodbook.models import NO_RECORD_FACTORS
from floodbook.workflow.runs.steps import wanted
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import baselines, left_out, like, main_model, needed_factors, pick_models


def study(**settings):
    return Study(**{"dem": "d", "inventory": "f", "factors": ["twi", "slope"], "models": ["ahp", "ann"]} | settings)


def test_the_studys_factors_come_first_then_its_helpers():
    assert needed_factors(study()) == ["twi", "slope", "hand", "gfi", "river_height", "elevation"]
    plain = {"evaluation": {"baselines": False}}
    assert needed_factors(study(**plain)) == ["twi", "slope", "elevation"]
    assert "distance_to_river" in needed_factors(study(**plain, sampling={"dry": "matched"}))
    assert "river_height" in needed_factors(study(**plain, models=["recommended"]))
    assert baselines(study(models=["gfi"])) == ["hand", "river_height"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": {}}, "`models` is empty"),
        ({"models": ["logistc"]}, "Did you mean 'logistic'"),
        ({"models": {"svm_rbf": {"c": 1}}}, "Did you mean 'C'"),
        ({"experiments": {"models": ["an"]}}, "experiments.models.*Did you mean 'ann'"),
        ({"transfer": {"models": ["AHP"]}}, "transfer.models.*Did you mean 'ahp'"),
        ({"transfer": {"models": ["lightgbm"]}}, "Add it to `models`"),
        ({"experiments": {"groups": {"flat": ["slop"]}}}, "groups.flat.*Did you mean 'slope'"),
        ({"experiments": {"groups": {"none": ["slope", "twi"]}}}, "leaves out every factor"),
    ],
)
def test_early_refusals(settings, message):
    with pytest.raises(FloodbookError, match=message):
        needed_factors(study(**settings))


def test_what_is_not_refused():
    assert "twi" in needed_factors(study(inventory=None, models={}))
    groups = {"groups": {"dry": ["snow", "Gauge", "mine"]}}
    assert "twi" in needed_factors(
        study(experiments=groups, layers={"mine": "m"}, stations={"path": "s", "fields": ["Gauge"]})
    )


def test_picking_models():
    for everything in (None, "all", ["all"], []):
        assert list(pick_models(study(), everything, "")) == ["ahp", "ann"]
    assert pick_models(study(models={"ahp": {}, "ann": {"members": 2}}), ["ann"], "") == {"ann": {"members": 2}}
    assert (main_model(study()), main_model(study(models=["ann", "recommended"]))) == ("ahp", "recommended")


def test_another_area_keeps_its_files_and_takes_the_methods():
    source = study(seed=5, routing="mfd", evaluation={"holdout": "h", "bootstrap": 50}, transfer={})
    other = study(dem="other", models=["ebf"])
    made = like(other, source, ["slope"])
    assert (made.dem, made.seed, made.routing, made.models) == (other.dem, 5, "mfd", source.models)
    assert (made.evaluation.holdout, made.evaluation.bootstrap, made.transfer) == (None, 50, None)
    assert needed_factors(made)[:2] == ["slope", "hand"]


@pytest.mark.parametrize(
    ("settings", "main", "steps"),
    [
        ("", "recommended", "01 02 03 04 07 08"),
        ("recipe: ontario", "ahp", "01 02 03 04 08"),
        ("recipe: vietnam", "recommended", "01 02 03 07 08 11"),
        ("recipe: canada\nmodels.random_forest.max_depth: 3", "recommended", "01 02 03 07 08"),
        ("models: [random_forest]\ninundation: {}", "", "01 11"),
        ("models: {}", "", "01"),
    ],
)
def test_with_no_record_only_the_models_that_need_none_are_mapped(settings, main, steps, tmp_path):
    (tmp_path / "study.yml").write_text(f"dem: dem.tif\n{settings}")
    loaded = load_study(tmp_path)
    assert (main_model(loaded), wanted(loaded)) == (main, steps.split())


def test_with_no_record_what_needs_one_is_named_and_its_factors_are_not_made():
    bare = study(inventory=None, models=["recommended", "ann"], screening={"gain_ratio": 0.1}, rises_m=[1])
    assert set(needed_factors(bare)) == {"twi", "slope", "elevation", *NO_RECORD_FACTORS}
    assert left_out(bare).endswith("the model ann; and the settings `rises_m`, `screening.gain_ratio`.")
    assert left_out(study()) == left_out(study(inventory=None, models=["ahp"])) == ""
