import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.study.loading import RECIPES, load_study, study_file
from floodbook.workflow.study.plan import needed_factors


@pytest.fixture
def load(tmp_path):
    def load(text="", dem="dem.tif", **options):
        (tmp_path / "study.yml").write_text(f"dem: {dem}\n{text}", encoding="utf-8")
        return load_study(tmp_path, **options)

    return load


def test_overrides_beat_the_file_which_beats_the_recipe(load, tmp_path):
    study = load("recipe: quick\nsampling: {points: 300, test_share: 0.2}", overrides=["sampling.points=400"])
    assert (study.sampling.points, study.sampling.test_share, study.sampling.folds) == (400, 0.2, 4)
    assert (study.name, study.dem.path) == (tmp_path.name, str(tmp_path / "dem.tif"))
    assert load("recipe: quick", recipe="Ontario").sampling.cells == 500_000
    assert load("recipe: quick", overrides="recipe=ontario").sampling.cells == 500_000


def test_a_recipe_of_your_own(load, tmp_path):
    (tmp_path / "ours.yml").write_text("seed: 7")
    assert load("recipe: ours.yml").seed == 7


@pytest.mark.filterwarnings("ignore::floodbook.messages.FloodbookWarning")
@pytest.mark.parametrize("recipe", sorted(file.stem for file in RECIPES.glob("*.yml")))
def test_every_recipe_runs_on_a_dem_and_an_inventory(load, recipe):
    assert "elevation" in needed_factors(load("inventory: flood.tif", recipe=recipe))


@pytest.mark.parametrize("models", ["[ahp, ann]", "ahp, ann", "{ahp: , ann: {}}"])
def test_models_replace_the_recipes_and_take_overrides(load, models):
    assert load(f"models: {models}", overrides="models.ann.members=3").models == {"ahp": {}, "ann": {"members": 3}}


def test_overrides_reach_into_short_forms(load):
    study = load("inventory: {path: f.tif, flooded: [2]}", overrides="dem.units=ft inventory.flooded.above=0")
    assert (study.dem.path.endswith("dem.tif"), study.dem.units, study.inventory.flooded.above) == (True, "ft", 0)


def test_lists_need_no_brackets(load):
    study = load("factors: slope\nexperiments: {sizes: 100, models: ann}", overrides="evaluation.checks=shap,rates")
    assert (study.factors, study.evaluation.checks) == (["slope"], ["shap", "rates"])
    assert (study.experiments.sizes, study.experiments.models) == ([100], ["ann"])


def test_empty_headings(load):
    assert load("recipe: quick\nname:\nsampling:\nmodels:\nlayers:") == load("recipe: quick")
    study = load("evaluation:\n  checks:\ninundation:\n  soil:\n  gauges:")
    assert (study.evaluation.checks, study.inundation.gauges, study.inundation.soil.porosity) == ([], {}, 0.475)
    assert load("recipe: ontario\ntransfer: null").transfer is None


def test_no_is_a_name_or_a_switch_as_the_setting_needs(load):
    study = load("name: 2015-12-26\nsoil: {path: s, field: NO}\nscreening: {drop: no}\nmodels: {ann: {smote: No}}")
    assert (study.name, study.soil.field, study.screening.drop) == ("2015-12-26", "NO", False)
    assert study.models["ann"]["smote"] is False
    assert load("storm_mm: '100'").storm_mm == 100


def test_windows_paths(load, tmp_path):
    assert load(dem=r".\data\new.tif").dem.path == str(tmp_path / "data" / "new.tif")
    with pytest.raises(FloodbookError, match="single quotes"):
        load(dem=r'"data\new.tif"')


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("samplng: {}", "'samplng' is not a setting. Did you mean 'sampling'?"),
        (
            "classes: {freeboard_m: [2, 1, 3]}",
            "classes.freeboard_m: give three rising heights in metres, all over 0, such as [0.5, 1, 3].",
        ),
        ("SEED: 1", "'SEED' is not a setting. Did you mean 'seed'?"),
        ("sampling: {point: 9}", "sampling: 'point' is not a setting. Did you mean 'points'?"),
        ("inventory: {pth: f}", "inventory: 'pth' is not a setting. Did you mean 'path'?"),
        ("inventory: {flooded: [1]}", "inventory.path: this setting is required."),
        (
            "inventory: {path: f, flooded: {abov: 0}}",
            "inventory.flooded: 'abov' is not a setting. Did you mean 'above'?",
        ),
        ("inventory: {path: f, flooded: {above: x}}", "inventory.flooded.above: should be a valid number, not 'x'."),
        ("layers: {ndvi: {path: n, knd: class}}", "layers.ndvi: 'knd' is not a setting. Did you mean 'kind'?"),
        ("routing: d9", "routing: should be 'd8', 'dinf' or 'mfd', not 'd9'."),
        ("sampling: 400", "sampling: should be a group of `key: value` settings, not 400."),
        ("sampling: {points: }", "sampling.points: should be a valid integer, not empty."),
        (
            "grid:\n  cell_size: 2,5",
            "grid.cell_size: should be a valid number, not '2,5'. Write numbers with a decimal point and no commas.",
        ),
    ],
)
def test_one_mistake_gets_one_plain_line(load, text, line):
    with pytest.raises(FloodbookError) as refusal:
        load(text)
    assert str(refusal.value).splitlines()[1:] == [f"- {line}"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": "sampling.pionts=40"}, "Did you mean 'points'"),
        ({"overrides": {"sead": 1}}, "Did you mean 'seed'"),
        ({"overrides": "inventory=f.tif inventory.flooded.abov=0"}, "Did you mean 'above'"),
        ({"overrides": "grid={cell_size: 2,5}"}, "'5' is not a setting"),
        ({"overrides": "seed=-1 routing=x"}, r"(?s)(?=.*- seed)(?=.*- routing)"),
        ({"recipe": "quik"}, "Did you mean 'quick'"),
    ],
)
def test_misspelt_overrides_and_recipes(load, options, message):
    with pytest.raises(FloodbookError, match=message):
        load(**options)


def test_finding_studies(load, tmp_path):
    (tmp_path / "other").mkdir()
    with pytest.raises(FloodbookError, match="floodbook new"):
        study_file(tmp_path / "other")
    with pytest.raises(FloodbookError, match="Did you mean 'york'"):
        study_file("yorck")
    (tmp_path / "other" / "study.yaml").write_text("dem: dem.tif")
    others = load(r"transfer: {studies: [.\other, york]}").transfer.studies
    assert others == [str(tmp_path / "other" / "study.yaml"), str(study_file("york"))]
